"""How the records of `vct107 bench continual` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol, Term
from vct107_bench.studies.shared.words import SHOTS, TRAINING

DOMAIN_INCREMENTAL = Protocol(
    "domain-incremental",
    version=3,
    study="continual",
    metrics=("average_accuracy", "forgetting"),
    weighting="pooled",
    report="vct107_bench.studies.continual.report:report",
    title="learning period by period",
    about="Each learner takes the periods in turn, and is tested on all periods after each.",
    terms={
        "average_accuracy": Term(
            "average accuracy", "The accuracy on all periods' test images, as the mean over those steps."
        ),
        "final_accuracy": Term("final accuracy", "The accuracy on all periods after the last is learned."),
        "forgetting": Term(
            "forgetting",
            "The mean fall in a period's accuracy from just after it was learned to the end.",
            "points",
        ),
        "plain_average_accuracy": Term(
            "plain average", "The average accuracy if images weigh alike, rather than classes."
        ),
    },
    explained={
        "no-update": "It keeps the first period's classifier.",
        "ncm": "Nearest class mean. It keeps each class's mean embedding.",
        "fecam-1": "FeCAM, which keeps the class means and one covariance.",
        "fecam-n": "FeCAM, which keeps a mean and a covariance for each class.",
        "fecam-within": "FeCAM, with one covariance that is measured within the classes.",
        "fecam-n-published": "FeCAM with a covariance for each class, averaged as its authors do.",
        "slda": "Streaming linear discriminant analysis. It keeps the class means and one covariance.",
        "ranpac": "RanPAC, a ridge regression on random projections of the embeddings.",
        "ranpac-adapter": "RanPAC on a backbone that was first adapted to the first period.",
        "replay-20": "It keeps 20 images of each class and period, and trains on them again.",
        "accumulate": "It keeps every image, and trains on them all again.",
        **SHOTS,
        **TRAINING,
    },
)

PROTOCOLS = (DOMAIN_INCREMENTAL,)
