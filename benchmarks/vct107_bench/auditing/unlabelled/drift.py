"""Whether a period without labels differs from the model's own, in its images or in the model's answers.

Drift is no loss of accuracy: a model may cope with it, and may age without any that shows.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from vct107_bench.auditing.table import ABSTAINED, AuditTable, Floats, Predictions, Rows
from vct107_bench.models.drift import detect_drift
from vct107_bench.models.samples import sort_into_classes
from vct107_bench.statistics.estimates import LEVEL, Estimate, Variance
from vct107_bench.statistics.owners import MIN_OWNERS, count_owners, numbered
from vct107_bench.statistics.permutation import holm

_MAX_IMAGES = 20_000  # Of a period, in the test of embeddings.


class Change(NamedTuple):
    """The mean confidence, or the share of one answer, in the model's own period and in a later one."""

    period: int
    answer: str | None  # A predicted class, "" for abstaining, or None for the confidence.
    before: float
    now: float
    p_value: float | None  # Corrected for all periods and answers. None if there are too few owners.

    @property
    def is_alarm(self) -> bool:
        return self.p_value is not None and self.p_value <= LEVEL


class ClassDrift(NamedTuple):
    """The test of whether the images that look like one class have changed."""

    label: str
    images: int
    p_value: float | None  # Corrected for the number of classes.
    why_untested: str | None

    @property
    def is_alarm(self) -> bool:
        return self.p_value is not None and self.p_value <= LEVEL


def image_drift(table: AuditTable, baseline: int, period: int, rng: np.random.Generator) -> list[ClassDrift]:
    """Test each class for a change in what its images look like, and return the most drifted first.

    The list is empty without embeddings, or without labels in the baseline.
    """
    old = rng.permutation(table.evenly(np.flatnonzero((table.period == baseline) & table.is_labelled)))[
        :_MAX_IMAGES
    ]
    new = rng.permutation(table.evenly(table.in_period(period)))[:_MAX_IMAGES]
    if table.embeddings is None or not len(old):
        return []
    samples = sort_into_classes(
        table.embeddings[old], table.label[old], table.embeddings[new], table.owner[old], table.owner[new]
    )
    return [
        ClassDrift(table.classes[drift.label], len(drift.rows), drift.p_value, drift.why_untested)
        for drift in detect_drift(samples, rng)
    ]


def answer_drift(
    table: AuditTable, predictions: Predictions, baseline: int, periods: list[int]
) -> list[Change]:
    """Test each period for a change in the model's confidence, and in how often it gives each answer.

    The probability of any false alarm, over all the periods and answers, is at most 5%. The confidence has
    half of that, since it would drown among a hundred classes.
    """
    old = table.evenly(table.held_out(baseline))
    of_confidence, of_shares = [], []
    for period in periods:
        new = table.evenly(table.held_out(period))
        if not len(old) or not len(new):
            continue
        if predictions.confidence is not None:
            of_confidence += _confidence_change(table, predictions.confidence, period, old, new)
        of_shares += _share_changes(table, predictions, period, old, new)
    families = [family for family in (of_confidence, of_shares) if family]
    return [change for family in families for change in _corrected(family, len(families))]


def _confidence_change(
    table: AuditTable, confidence: Floats, period: int, old: Rows, new: Rows
) -> list[Change]:
    """Compare the ranks, since confidences crowd near 1 and a few low ones would decide a mean."""
    old, new = old[np.isfinite(confidence[old])], new[np.isfinite(confidence[new])]
    if not len(old) or not len(new):
        return []
    rows = np.concatenate([old, new])
    p_value = _Comparison(table.group[rows], len(old)).p_value(rankdata(confidence[rows]) / len(rows))
    return [Change(period, None, float(confidence[old].mean()), float(confidence[new].mean()), p_value)]


def _share_changes(
    table: AuditTable, predictions: Predictions, period: int, old: Rows, new: Rows
) -> list[Change]:
    rows = np.concatenate([old, new])
    comparison, predicted = _Comparison(table.group[rows], len(old)), predictions.predicted[rows]
    changes = []
    for index in np.unique(predicted):
        is_answer = (predicted == index).astype(float)
        before, now = float(is_answer[: len(old)].mean()), float(is_answer[len(old) :].mean())
        name = "" if index == ABSTAINED else predictions.names[index]
        changes.append(Change(period, name, before, now, comparison.p_value(is_answer)))
    return changes


class _Comparison:
    """A test of whether a mean differs between the first `n_old` images and the rest, over owners."""

    def __init__(self, groups: Rows, n_old: int) -> None:
        self._owner = numbered(groups)
        self._side = (np.arange(len(groups)) >= n_old).astype(np.intp)
        self._sizes = np.bincount(self._side)
        self._weights = (np.array([-1, 1]) / self._sizes)[self._side]
        fewest = min(count_owners(self._owner[self._side == side]) for side in (0, 1))
        self._is_possible = fewest >= MIN_OWNERS
        # The variance of the difference, for each unit of an image's, if an owner's images were all alike.
        self._of_owners = float((np.bincount(self._owner, self._weights) ** 2).sum())
        self._of_images = float(self._weights @ self._weights)
        # A few large owners leave fewer degrees of freedom than their number.
        parts = np.bincount(self._owner, np.abs(self._weights)) ** 2
        self._degrees_of_freedom = max(1.0, float(parts.sum() ** 2 / (parts @ parts)) - 1)
        sizes = np.bincount(self._owner)
        self._pairs = float(sizes @ (sizes - 1))

    def p_value(self, values: Floats) -> float | None:
        """Return the two-sided p-value, with the larger of two variances.

        One is measured in each period, and is too small if a period happens to lack a rare answer. The other
        is what it would be if both periods were alike, and is too small if the smaller one has a few more.
        """
        if not self._is_possible:
            return None
        centred = values - values.mean()
        spread = float(centred.var())
        if spread < 1e-12:
            return 1.0
        together = (np.bincount(self._owner, centred) ** 2).sum() - centred @ centred
        likeness = float(np.clip(together / (self._pairs * spread), 0, 1)) if self._pairs else 0.0
        if_alike = spread * ((1 - likeness) * self._of_images + likeness * self._of_owners)
        residuals = values - (np.bincount(self._side, values) / self._sizes)[self._side]
        measured = float((np.bincount(self._owner, self._weights * residuals) ** 2).sum())
        variance = Variance(max(if_alike, measured), self._degrees_of_freedom)
        return Estimate.of(float(self._weights @ values), variance).p_value()


def _corrected(changes: list[Change], families: int) -> list[Change]:
    tested = np.array([change.p_value for change in changes if change.p_value is not None])
    corrected = iter((holm(tested) * families).clip(max=1).tolist())
    return [each if each.p_value is None else each._replace(p_value=next(corrected)) for each in changes]
