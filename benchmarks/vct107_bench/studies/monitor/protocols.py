"""How the records of `vct107 bench monitor` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol, Term
from vct107_bench.studies.shared.words import SHOTS

LABEL_BUDGET = Protocol(
    "label-budget",
    version=3,
    study="monitor",
    metrics=("later_accuracy",),
    weighting="later_periods",
    report="vct107_bench.studies.monitor.report:report",
    title="ways to spend new labels",
    about="A classifier learns the first period. In each later one it gets some more labels, and is tested "
    "there.",
    terms={"later_accuracy": Term("later accuracy", "The mean accuracy in the periods after the first.")},
    explained={
        "no-labels": "It gets no new labels.",
        "even": "The labels are spread evenly over the classes.",
        "advised": "The labels go where the monitor command advises, which favours the classes that drift.",
        "budget": "The new labels in each period.",
        **SHOTS,
    },
)

PROTOCOLS = (LABEL_BUDGET,)
