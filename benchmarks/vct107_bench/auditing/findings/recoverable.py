"""The recoverable loss: what retraining would gain in a later period, less what it would in the model's own.

Retraining is a linear probe on the embeddings. Whatever lead that backbone has over the user's model, it has
in both periods, so the difference leaves it out.
"""

import math
from typing import NamedTuple

import numpy as np

from vct107.maths.similarity import unit
from vct107_bench.ageing.losses import MIN_OWNERS_OF_A_CLASS, Probing, TwoPeriods, cross_validate_probes
from vct107_bench.auditing.findings.scores import Scores
from vct107_bench.statistics.estimates import Estimate, Variance


class Recoverable(NamedTuple):
    """The recoverable loss in one period."""

    loss: Estimate
    by_class: dict[int, Estimate]
    lead: float  # What retraining would gain in the model's own period. A probe gains nothing on itself.


def recoverable_loss(scores: Scores, period: int, probing: Probing, rng: np.random.Generator) -> Recoverable:
    """Cross-validate probes of the baseline and of a period, on as many owners and images."""
    table = scores.table
    assert table.embeddings is not None
    rows = np.concatenate([scores.rows[scores.baseline], scores.rows[period]])
    rows = scores.of_classes(rows, scores.compared_classes(period))
    images = TwoPeriods(
        unit(table.embeddings[rows]), table.label[rows], table.period[rows] == period, table.group[rows]
    )
    rows, images = rows[images.has_enough_owners], images.with_enough_owners()
    classes = np.unique(images.label)
    why = scores.why_biased[scores.baseline] or scores.why_biased[period]
    if len(classes) < 2:
        why = f"under two classes have {MIN_OWNERS_OF_A_CLASS} owners in both periods"
    if why:
        return Recoverable(Estimate.of(math.nan, Variance.unknown(why)), {}, math.nan)

    probes = cross_validate_probes(images, probing, rng, match=True)
    early, late = probes.correct
    if scores.repeats:
        gains, signs, lead = late - early, np.where(images.is_late, 1, 0), 0.0
    else:
        gains = np.where(images.is_late, late, early) - scores.correct[rows]
        signs = np.where(images.is_late, 1, -1)
        lead = probes.estimate(gains, np.where(images.is_late, 0, 1)).value
    by_class = {
        int(label): probes.estimate(gains, signs * len(classes) * (images.label == label))
        for label in classes
    }
    return Recoverable(probes.estimate(gains, signs), by_class, lead)
