"""A model's outcome on each image, and the accuracies and losses that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107_bench.auditing.table import AuditTable, Floats, Predictions, Rows
from vct107_bench.auditing.unlabelled.powered import powered_accuracy, why_not_random
from vct107_bench.statistics.cross_validation import training_variance
from vct107_bench.statistics.estimates import Estimate, Variance
from vct107_bench.statistics.owners import MIN_OWNERS, balanced_weights, count_owners, owner_variance

_THIN_PERIOD = 30  # Labelled images. A month that has just begun should not decide the verdict.
_RARE_CLASS = 30  # Labelled images in a period.
_MAX_WIDENING = 2  # Of a loss's interval, by rare classes.


class Repeats(NamedTuple):
    """The repeats of a probe's cross-validation. The arrays have the shape (n_repeats, n_images)."""

    correct: NDArray[np.bool_]
    folds: NDArray[np.int8]
    trained_share: float  # Of the owners.


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """One model's predictions for a table. `baseline` is the period that later ones are compared with.

    A model that the audit trained itself has `repeats`, and its intervals allow for other training sets.
    """

    table: AuditTable
    predictions: Predictions
    baseline: int
    repeats: Repeats | None = None

    @cached_property
    def correct(self) -> NDArray[Any]:
        """For each image, 1 if the model got it right. For a probe, the share of the repeats that did."""
        if self.repeats:
            return np.asarray(self.repeats.correct.mean(axis=0))
        return np.asarray((self.predictions.predicted == self.table.label) & self.table.is_labelled, np.int8)

    @cached_property
    def rows(self) -> list[Rows]:
        """The rows of each period that are a fair test of the model."""
        return [self.table.scored(period) for period in range(len(self.table.periods))]

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The number of those rows, as (n_periods, n_classes)."""
        classes = len(self.table.classes)
        return np.array([np.bincount(self.table.label[rows], minlength=classes) for rows in self.rows])

    @cached_property
    def data_counts(self) -> Floats:
        """The images of the data that `counts` stand for, which are more if the table is a sample."""
        if self.table.sample is None:
            return self.counts.astype(float)
        table, classes = self.table, len(self.table.classes)
        return np.array(
            [np.bincount(table.label[rows], table.stands_for(rows), classes) for rows in self.rows]
        )

    @cached_property
    def class_accuracies(self) -> Floats:
        """The accuracy as (n_periods, n_classes), with NaN where a class has no image."""
        label, classes = self.table.label, len(self.table.classes)
        sums = np.array([np.bincount(label[rows], self.correct[rows], classes) for rows in self.rows])
        return np.asarray(sums / np.where(self.counts > 0, self.counts, np.nan))

    @cached_property
    def why_biased(self) -> list[str | None]:
        """For each period, why its labelled images are no random sample of it, if they are not."""
        return [
            why_not_random(self.table, self.predictions, period) if self.is_partly_labelled(period) else None
            for period in range(len(self.rows))
        ]

    @cached_property
    def later_periods(self) -> list[int]:
        """The periods after the baseline that can be compared with it."""
        candidates = [
            period
            for period in range(self.baseline + 1, len(self.rows))
            if len(self.shared_classes(period)) >= min(2, np.count_nonzero(self.counts[self.baseline]) or 1)
        ]
        return well_labelled(self.table, candidates)

    @property
    def last(self) -> int | None:
        """The latest period that can be compared with the baseline."""
        return self.later_periods[-1] if self.later_periods else None

    def shared_classes(self, period: int) -> Rows:
        """Return the classes that both the baseline and a period have labelled images of."""
        return np.flatnonzero((self.counts[self.baseline] > 0) & (self.counts[period] > 0))

    def compared_classes(self, period: int) -> Rows:
        """Return the shared classes that a loss is measured on.

        Classes weigh alike, so the noise of one with a few images could hide the collapse of all others.
        The rarest are left out where they would more than double the interval. Only the counts decide.
        """
        shared = self.shared_classes(period)
        if len(shared) <= 2:
            return shared
        counts = self.counts[[self.baseline, period]][:, shared]
        noise = (1 / counts).sum(axis=0)
        order = np.argsort(noise, kind="stable")
        widths = np.sqrt(np.cumsum(noise[order])) / np.arange(1, len(shared) + 1)
        n_kept = 1 + np.flatnonzero(widths <= _MAX_WIDENING * widths[1:].min())[-1]
        is_kept = counts.min(axis=0) >= _RARE_CLASS
        is_kept[order[:n_kept]] = True
        return np.asarray(shared[is_kept])

    def is_partly_labelled(self, period: int) -> bool:
        return 0 < len(self.rows[period]) < len(self.table.held_out(period))

    def accuracy(self, period: int, classes: Rows | None = None, balanced: bool = True) -> Estimate:
        """Return the accuracy in a period that has labels, on some of its classes or on all."""
        rows = self.of_classes(self.rows[period], classes)
        cells = self.table.label[rows] if balanced else np.zeros(len(rows), int)
        weights = balanced_weights(cells) if balanced else self.table.shares(rows)
        if not self.is_partly_labelled(period):
            return self.estimate(rows, weights, cells)
        powered = powered_accuracy(
            self.table, self.predictions, self.correct, period, classes, balanced=balanced
        )
        return Estimate.of(powered.value, powered.variance, *self._training_variance(rows, weights))

    def loss(self, period: int) -> Estimate:
        """Return the accuracy in the baseline less that in a period, on the compared classes."""
        classes = self.compared_classes(period)
        if self.is_partly_labelled(self.baseline) or self.is_partly_labelled(period):
            then, now = (self.accuracy(each, classes) for each in (self.baseline, period))
            return Estimate.of(then.value - now.value, then.variance, now.variance)
        early, late = (self.of_classes(self.rows[each], classes) for each in (self.baseline, period))
        return self.difference(early, late)

    def difference(self, early: Rows, late: Rows, class_weights: Floats | None = None) -> Estimate:
        """Return the accuracy on some rows less that on others, which have the same classes.

        Classes weigh alike, or else as `class_weights`, which has an entry for each class of the table.
        """
        rows = np.concatenate([early, late])
        is_late = np.arange(len(rows)) >= len(early)
        cells = 2 * self.table.label[rows] + is_late
        if class_weights is None:
            weights = 2 * balanced_weights(cells)
        else:
            weights = class_weights[self.table.label[rows]] / np.bincount(cells)[cells]
        loss = self.estimate(rows, np.where(is_late, -weights, weights), cells)
        for period in np.unique(self.table.period[rows]):
            if why := self.why_biased[period]:
                return Estimate.of(loss.value, Variance.unknown(why))
        return loss

    def estimate(self, rows: Rows, weights: Floats, cells: NDArray[np.int64]) -> Estimate:
        """Return a weighted sum of some rows' outcomes. The arguments are those of `owner_variance`."""
        sampling = owner_variance(self.correct[rows], weights, cells, self.table.group[rows])
        return Estimate.of(
            float(weights @ self.correct[rows]), sampling, *self._training_variance(rows, weights)
        )

    def of_classes(self, rows: Rows, classes: Rows | int | None) -> Rows:
        return rows if classes is None else rows[np.isin(self.table.label[rows], classes)]

    def _training_variance(self, rows: Rows, weights: Floats) -> list[Variance]:
        """Return what cross-validation adds to the variance of the test images, if there was any."""
        if (period := self.table.cross_validated_period) is not None:
            # The folds' models share their training images, which about doubles the variance of their mean
            # (Nadeau and Bengio, 2003).
            is_own = self.table.period[rows] == period
            own_weights, cells = weights * is_own, 2 * self.table.label[rows] + is_own
            if is_own.any():
                return [owner_variance(self.correct[rows], own_weights, cells, self.table.group[rows])]
        if not self.repeats:
            return []
        residuals = weights * (self.repeats.correct[:, rows] - self.correct[rows])
        folds = self.repeats.folds[:, rows]
        return [training_variance(residuals, folds, self.table.group[rows], self.repeats.trained_share)]


def own_period(table: AuditTable) -> int:
    """Return a model's own period: of those that score it, the last that it learned, or else the first."""
    if table.cross_validated_period is not None:
        return table.cross_validated_period
    labelled = well_labelled(table, table.periods_of(table.is_scored))
    if not labelled:
        return int(table.period[~table.is_trained_on].min(initial=len(table.periods) - 1))
    last_learned = -1 if table.last_learned_period is None else table.last_learned_period
    return max((period for period in labelled if period <= last_learned), default=labelled[0])


def well_labelled(table: AuditTable, periods: Sequence[int]) -> list[int]:
    """Return the periods with labels enough for an interval, or all that are given if none has."""
    if not periods:
        return []
    sizes = np.array([len(table.scored(period)) for period in range(len(table.periods))])
    enough = min(_THIN_PERIOD, float(np.median(sizes[sizes > 0])) / 2)

    def has_owners(period: int) -> bool:
        return count_owners(table.group[table.scored(period)]) >= MIN_OWNERS

    return [each for each in periods if sizes[each] >= enough and has_owners(each)] or list(periods)
