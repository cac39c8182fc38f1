"""Explain in words what a report's metrics, methods and settings are."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from typing import Protocol as Interface

from vct107_bench.results.blocks import Terms
from vct107_bench.results.protocols import Protocol

COMMON_TERMS = Terms(
    {
        "period": "A span of time, such as a year, by which the images are grouped.",
        "class": "One of the labels that a model chooses from.",
        "accuracy": "The share of test images that a model labels correctly. It never trained on them.",
        "balanced accuracy": "The mean of the classes' accuracies, so that a rare class counts in full.",
        "points": "Percentage points of accuracy: from 80% to 75% is a loss of 5 points.",
        "95% interval": "The range in brackets after a figure. Such a range holds the true value 95% of the "
        "time. Where that of a difference includes 0, the data leave its sign open.",
        "seed": "One repeat of a run, with other random draws. After ± stands the standard deviation "
        "across seeds.",
        "owner": "Whoever took an image. One owner's images are alike, so intervals count owners.",
        "backbone": "The pretrained network that turns an image into an embedding, which is a list of "
        "numbers. With precomputed, the embeddings came with the data.",
        "linear probe": "A simple classifier that is trained on embeddings, while the backbone stays fixed.",
        "release": "One version of the dataset, with its split into training and test images.",
    }
)


class Named(Interface):
    """A record, or an entry of a board."""

    @property
    def method(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def settings(self) -> dict[str, Any]: ...


def metric_terms(protocol: Protocol, metrics: Iterable[str]) -> Terms:
    """Explain those of the metrics for which the protocol has words."""
    terms = [protocol.term(metric) for metric in metrics]
    return Terms({term.title: term.meaning for term in terms if term.meaning})


def method_terms(protocol: Protocol, runs: Sequence[Named]) -> Terms:
    """Explain those of the runs' methods and settings for which the protocol has words."""
    names = [*(run.method for run in runs), *(name for run in runs for name in run.settings)]
    return Terms({name: meaning for name in names if (meaning := protocol.explained.get(name))})


def names_of(runs: Sequence[Named]) -> tuple[list[str], str]:
    """Return a name for each run that tells it from the others, and a sentence with what they all share."""
    # After the method, a title has the backbone with its precision, and then each setting as name=value.
    parts = [re.split(r" (?=\w+=)", run.title.removeprefix(run.method).strip()) for run in runs]
    shared = [part for part in parts[0] if all(part in own for own in parts)]
    names = [
        " ".join([run.method, *(part for part in own if part not in shared)])
        for run, own in zip(runs, parts, strict=True)
    ]
    return names, f"The backbone and settings of every row: {', '.join(shared)}." if any(
        shared
    ) else "Each row names its backbone and settings."
