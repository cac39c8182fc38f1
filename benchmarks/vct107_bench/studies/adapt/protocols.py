"""How the records of `vct107 bench adapt` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol
from vct107_bench.studies.shared.words import TRAINING

# Version 2 weighs classes alike, and applies to periods only. Runs on other data stay at version 1.
NEXT_DOMAIN = Protocol(
    "next-domain",
    version=2,
    study="adapt",
    report="vct107_bench.studies.adapt.report:report",
    title="adapting to the next domain",
    about="Each method learns from earlier periods or domains, and is tested on a new one.",
    explained={
        "plain": "Ordinary training on the past.",
        "reweighting": "Past images weigh more if they look like the target's.",
        "irm": "Invariant risk minimisation, which seeks a classifier that is best in every past domain.",
        "transboost": "Boosted changes of the latest domain's features, under a fixed earlier classifier.",
        "source-only": "That fixed classifier alone.",
        "sees": "The data that a method may use.",
        "penalty": "The weight of the penalty of irm.",
        **TRAINING,
    },
)

PROTOCOLS = (NEXT_DOMAIN,)
