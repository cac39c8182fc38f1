"""The accuracy of a partly labelled period, narrowed by what the model says of the unlabelled images.

This is PPI++ (Angelopoulos, Duchi and Zrnic, 2023) with owners as the units. A forecast of each image's part
in the error is made from its confidence and predicted class. If the labelled images are forecast to be
luckier than the period as a whole, the estimate is lowered by as much as such forecasts have proved right.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vct107_bench.auditing.table import AuditTable, Floats, Mask, Predictions, Rows
from vct107_bench.auditing.unlabelled.selection import PeriodImages, find_selection, selection_weights
from vct107_bench.statistics.estimates import Estimate, Variance
from vct107_bench.statistics.owners import (
    accuracy_of,
    balanced_weights,
    count_owners,
    numbered,
    owner_variance,
)

_FOLDS = 10
_PRIOR_IMAGES = 8  # A predicted class's effect is shrunk as if so many more of its images had shown none.
_MOST_GAIN = 0.9  # No forecast is trusted to explain more of the variance.
_BIAS_OF_HEAVY_LABEL = 0.25  # A ratio's bias is about this much, p(1 - p), of such a label's share.
_FEW_UNLABELLED = 0.05  # Up to this share, the interval can afford to allow for any outcome of theirs.


def powered_accuracy(
    table: AuditTable,
    predictions: Predictions,
    correct: Floats | Mask,
    period: int,
    classes: Sequence[int] | Rows | None = None,
    *,
    balanced: bool = True,
) -> Estimate:
    """Return a period's accuracy from its labelled images, with the help of the others.

    If the labelled images are not a random sample, they are weighted to stand for the period. Where that
    cannot be done, the estimate is that of the labelled images alone, and has no interval.

    Parameters
    ----------
    correct : array of shape (n_images,)
        Each image's outcome, from 0 to 1. Only those of scored images are read.
    period : int
        The index of the period.
    classes : sequence of int, optional
        The classes that count, by default all. One without a label in the period is left out.
    balanced : bool, default=True
        Whether each class weighs the same, and not each image.
    """
    images = PeriodImages.of(table, predictions, period)
    label, outcome = table.label[images.rows], np.asarray(correct[images.rows], float)
    counts = images.is_scored if classes is None else images.is_scored & np.isin(label, classes)
    if not counts.any():
        return Estimate.of(math.nan, Variance.unknown("no image has a label"))
    cells = label[counts] if balanced else np.zeros(counts.sum(), np.int64)
    weights = balanced_weights(cells) if balanced else table.shares(images.rows[counts])
    plain = accuracy_of(outcome[counts], images.owner[counts], cells, weights)
    if table.is_labelled[images.rows].all():
        return plain

    selection = find_selection(images)
    if not selection.why_not_random:
        return _narrowed(plain, images, counts, outcome[counts], cells, weights)
    stands_for = selection_weights(images, selection, outcome)
    if not isinstance(stands_for, str):
        return _weighted(
            outcome[counts], stands_for[counts], images.stands_for[counts], cells, images.owner[counts]
        )
    unlabelled = 1 - images.scored_share
    if unlabelled <= _FEW_UNLABELLED:
        return replace(plain, standard_error=plain.standard_error + unlabelled / 2)
    return Estimate.of(plain.value, Variance.unknown(f"{selection.why_not_random}, and {stands_for}"))


def why_not_random(table: AuditTable, predictions: Predictions, period: int) -> str | None:
    """Return a clause on how a period's labelled images differ from its others, or None if that is not shown.

    A random sample gets such a clause once in a thousand times. A choice that shows in neither the confidence
    nor the predicted class cannot be found.
    """
    return find_selection(PeriodImages.of(table, predictions, period)).why_not_random


def _weighted(outcome: Floats, stands_for: Floats, by_sampling: Floats, cells: Rows, owner: Rows) -> Estimate:
    """Return the accuracy in which each cell weighs the same, and its images by how many they stand for."""
    cell = numbered(cells)
    sizes = np.bincount(cell, stands_for)
    weights = stands_for * by_sampling
    weights /= np.bincount(cell, weights)[cell] * len(sizes)
    # One label of a thinly labelled stratum can outweigh all the others of a small class. Most samples lack
    # it, so the error that it stands for does not show, and does not average out over the classes.
    heavy = stands_for @ stands_for / stands_for.sum()
    bias = _BIAS_OF_HEAVY_LABEL * np.mean((heavy - stands_for.min()) / (heavy + sizes))
    variance = owner_variance(outcome, weights, cell, owner)
    return Estimate.of(float(weights @ outcome), variance, Variance(float(bias) ** 2))


def _narrowed(
    plain: Estimate, images: PeriodImages, counts: Mask, outcome: Floats, cells: Rows, weights: Floats
) -> Estimate:
    """Return the estimate less the part of its error that the forecast explains."""
    if plain.why_no_interval:
        return plain
    cell = numbered(cells)
    errors = np.zeros(len(counts))
    errors[counts] = weights * (
        outcome - (np.bincount(cell, weights * outcome) / np.bincount(cell, weights))[cell]
    )
    # Over all owners, `luck` adds up to the forecast's mean on the labelled images less that on all.
    share = (images.is_scored / images.scored_share - 1) * images.stands_for / images.stands_for.sum()
    luck = np.bincount(images.owner, share * _forecast(images, errors))
    products = np.bincount(images.owner, errors) * luck
    covariance, spread = float(products.sum()), float(luck @ luck)
    if covariance <= 0 or spread <= 1e-24:
        return plain
    # The covariance is itself an estimate, and what its own error could explain is no gain.
    noise = float(products @ products) - covariance**2 / count_owners(images.owner[images.is_scored])
    gain = min(max(0.0, covariance**2 - noise) / spread, _MOST_GAIN * plain.standard_error**2)
    value = float(np.clip(plain.value - covariance / spread * luck.sum(), 0, 1))
    return replace(plain, value=value, standard_error=math.sqrt(plain.standard_error**2 - gain))


def _forecast(images: PeriodImages, errors: Floats) -> Floats:
    """Forecast each image's part in the error, with a line in the confidence and a term for its class.

    An owner's forecasts are fitted to the labels of other owners only, so that they cannot flatter.
    """
    is_known = np.isfinite(images.confidence)
    score = images.rank.copy()
    if is_known.any():
        # The value suits a calibrated model, and the rank one whose confidences crowd near 1.
        score[is_known] += images.confidence[is_known] - images.confidence[is_known].mean()
    fold = np.random.default_rng(0).permutation(images.owner.max() + 1)[images.owner] % _FOLDS
    scored, sizes = np.flatnonzero(images.is_scored), np.bincount(images.predicted)
    slopes, terms = np.zeros(_FOLDS), np.zeros((_FOLDS, len(sizes)))
    for held_out in range(_FOLDS):
        fitted_on = scored[fold[scored] != held_out]
        if not len(fitted_on):
            continue
        x, y = score[fitted_on] - score[fitted_on].mean(), errors[fitted_on] - errors[fitted_on].mean()
        slopes[held_out] = max(0.0, x @ y) / max(x @ x, 1e-12)
        predicted = images.predicted[fitted_on]
        totals = np.bincount(predicted, y - slopes[held_out] * x, len(sizes))
        terms[held_out] = totals / (np.bincount(predicted, minlength=len(sizes)) + _PRIOR_IMAGES)
    terms -= (terms @ sizes / len(score))[:, None]
    return np.asarray(slopes[fold] * (score - score.mean()) + terms[fold, images.predicted])
