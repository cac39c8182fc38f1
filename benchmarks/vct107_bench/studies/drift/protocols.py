"""How the records of `vct107 bench drift` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol, Term
from vct107_bench.studies.shared.words import CORRELATION, DISTANCES, SHOTS

MATCHED_SAMPLES = Protocol(
    "matched-samples",
    version=4,
    study="drift",
    metrics=("rho_loss", "rho_gap", "share_significant"),
    unscaled=tuple(
        name + ending
        for name in ("rho_loss", "rho_loss_topics", "rho_loss_pooled", "rho_gap")
        for ending in ("", "_raw")
    ),
    report="vct107_bench.studies.drift.report:report",
    title="distances between periods",
    about="Drift is a change in what a class's images look like. It is measured as the distance between "
    "their embeddings in two periods.",
    terms={
        "rho_loss": Term(
            "correlation with the loss",
            f"Whether a class that moves further loses more of its accuracy. {CORRELATION}",
        ),
        "rho_gap": Term("correlation with time", "Whether periods that are further apart differ more."),
        "rho_loss_topics": Term(
            "with the loss, by topic", "The correlation with the loss, for means over a topic's classes."
        ),
        "rho_loss_pooled": Term(
            "with the loss, topic pooled", "The correlation with the loss, with a topic's images as one set."
        ),
        "share_significant": Term(
            "comparisons that differ",
            "The share of the comparisons of a class in two periods that show drift.",
        ),
    },
    explained={
        **DISTANCES,
        "photos": "The images of a class and period that a distance is measured on.",
        "permutations": "How often the owners were shuffled, to see what chance alone gives.",
        **SHOTS,
    },
)

PROTOCOLS = (MATCHED_SAMPLES,)
