"""Spending a few labels on a new period: which images to label, and how to learn from them."""

import numpy as np
from numpy.typing import NDArray

from vct107_bench.learners._probes import NoUpdate
from vct107_bench.learners.period_probe import Labelled


def choose_to_label(
    old: Labelled, pool: NDArray[np.float32], budget: int, C: float, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Return the indices of up to `budget` images of a pool, whose labels would teach a probe the most."""
    if len(np.unique(old.labels)) < 2 or len(pool) <= budget:
        return rng.permutation(len(pool))[:budget]
    scores = np.sort(NoUpdate(C=C).fit(*old).class_scores(pool), axis=1)
    return np.argsort(scores[:, -1] - scores[:, -2])[:budget]


def fit_with_few(old: Labelled, new: Labelled, C: float) -> NoUpdate:
    """Return a probe of the old images and a few new ones, which weigh more."""
    embeddings = np.concatenate([old.embeddings, *[new.embeddings] * 4])
    return NoUpdate(C=C).fit(embeddings, np.concatenate([old.labels, *[new.labels] * 4]))
