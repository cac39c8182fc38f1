"""The linear probe of a period, with its L2 strength chosen on that period's validation images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.preprocessing import normalize

from vct107_bench.data.images import LabelledImages
from vct107_bench.learners._probes import NoUpdate, probes_along

C_GRID = (1.0, 10.0, 100.0, 1000.0)


class Labelled(NamedTuple):
    """Embeddings with their labels: the `X` and `y` of a learner."""

    embeddings: NDArray[np.float32]
    labels: NDArray[np.int64]

    @classmethod
    def of(cls, images: LabelledImages) -> "Labelled":
        return cls(images.embeddings(), images.label)


def fit_probe(train: LabelledImages, validation: LabelledImages) -> NoUpdate:
    """Return the linear probe on the embeddings of `train` that does best on those of `validation`."""
    held_out = Labelled.of(validation) if len(validation) else None
    return best_probe(Labelled.of(train), held_out, len(train.classes), train.device)


def best_probe(
    train: Labelled, held_out: Labelled | None, classes: int, device: str, Cs: Sequence[float] = C_GRID
) -> NoUpdate:
    """Return, of a path of L2 strengths, the fit with the lowest held-out log loss, or else the default."""
    if held_out is None or not len(held_out.labels):
        return next(probes_along([NoUpdate().C], *train, classes, device))
    fits = probes_along(Cs, *train, classes, device)
    embeddings = normalize(held_out.embeddings.astype(np.float64))
    return min(fits, key=lambda probe: _balanced_log_loss(probe, embeddings, held_out.labels))


def _balanced_log_loss(probe: NoUpdate, embeddings: NDArray[np.float64], labels: NDArray[np.int64]) -> float:
    """Take embeddings of unit length. Checking them again for each probe would take as long as fitting it."""
    scores = embeddings @ probe.coef_.T + probe.intercept_
    losses = -log_softmax(scores, axis=1)[np.arange(len(labels)), labels]
    return float(np.average(losses, weights=1 / np.bincount(labels)[labels]))
