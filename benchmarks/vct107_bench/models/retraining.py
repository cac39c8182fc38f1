"""How dated embeddings are learned. An audit's back-test and `fit` share it, so that both make one model."""

import numpy as np
from numpy.typing import NDArray

from vct107_bench.data.sampling import ranks_within

SHOTS = 200
PROBE = "accumulate"

Rows = NDArray[np.intp]
Codes = NDArray[np.int64]


def within_shots(rows: Rows, label: Codes, period: Codes, shots: int = SHOTS) -> Rows:
    """Return up to `shots` of some rows for each class and period. The draw is the same in every call."""
    cells = period[rows] * (label.max() + 1) + label[rows]
    return rows[ranks_within(cells, np.random.default_rng(0)) < shots]


def batches_for(learner: str, rows: Rows, period: Codes) -> list[Rows]:
    """Split rows into what a learner takes in turn: one period after another, or all at once for the probe.

    The probe would only be fitted again after each period. Its newest rows come first.
    """
    batches = [rows[period[rows] == index] for index in np.unique(period[rows])]
    return [np.concatenate(batches[::-1])] if batches and learner == PROBE else batches
