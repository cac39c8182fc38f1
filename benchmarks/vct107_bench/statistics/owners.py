"""The sampling error of a score on images that come in groups, one for each owner.

One owner's images are alike, so a model tends to get them all right or all wrong. Owners, not images, are
therefore the units that were sampled.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vct107.utils.console import count
from vct107_bench.statistics.estimates import Estimate, Variance

MIN_OWNERS = 10

# A small sample may hold no mistake, or no owner who fails outright, and then shows no variance at all. As
# Agresti and Coull do for a proportion, the variance counts a little of each that the sample may have missed.
_UNSEEN_MISTAKES = 2
_UNSEEN_OWNERS = 0.2

Codes = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]


def owner_codes(owners: Sequence[str | None] | NDArray[np.object_]) -> NDArray[np.intp]:
    """Number the owners from 0 up. An image without an owner gets a number of its own."""
    codes: dict[str | int, int] = {}
    return np.array([codes.setdefault(owner or row, len(codes)) for row, owner in enumerate(owners)], np.intp)


def numbered(codes: Codes) -> NDArray[np.intp]:
    """Number the different codes from 0 up, in their order. Unlike `np.unique`, it seldom has to sort."""
    if (codes[1:] > codes[:-1]).all():
        return np.arange(len(codes))
    lowest, highest = int(codes.min()), int(codes.max())
    if highest - lowest > 8 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    offsets, is_used = np.subtract(codes, lowest, dtype=np.intp), np.zeros(highest - lowest + 1, bool)
    is_used[offsets] = True
    return offsets if is_used.all() else (np.cumsum(is_used) - 1)[offsets]


def count_owners(owners: Codes) -> int:
    return int(numbered(owners).max(initial=-1)) + 1


def balanced_weights(cells: Codes) -> Floats:
    """Return weights that sum to 1, and give each cell (such as a class) the same share."""
    cell = numbered(np.asarray(cells))
    sizes = np.bincount(cell)
    return np.asarray(1 / (len(sizes) * sizes))[cell]


def accuracy_of(
    correct: ArrayLike, owners: Codes, labels: Codes | None = None, weights: Floats | None = None
) -> Estimate:
    """Return one model's accuracy with its sampling error. With `labels`, each class weighs the same.

    `weights` are the images' own instead, and sum to 1.
    """
    values = np.asarray(correct, float)
    cells = np.zeros(len(values), int) if labels is None else labels
    weights = balanced_weights(cells) if weights is None else weights
    return Estimate.of(float(weights @ values), owner_variance(values, weights, cells, owners))


def is_guessing(accuracy: Estimate, chance: float) -> bool:
    """Tell whether an accuracy is near `chance`, that of guessing, and is not shown to be above it.

    Near is within a quarter of the way to 100%, so that a good model is not marked for a small test set.
    """
    gain, interval = accuracy.value - chance, accuracy.interval()
    return gain < (1 - chance) / 4 and (interval is None or interval[0] - chance <= 1e-12)


def owner_variance(values: ArrayLike, weights: ArrayLike, cells: Codes, owners: Codes) -> Variance:
    """Return the variance of the score `weights @ values` over samples of other owners.

    It is the cluster-robust variance with the small-sample correction of Bell and McCaffrey (2002).

    Parameters
    ----------
    values : array of shape (n_images,)
        Each image's outcome: whether it was classified correctly, or the difference between two models.
    weights : array of shape (n_images,)
        Each image's weight in the score. They are negative in a period that the score subtracts.
    cells : array of int of shape (n_images,)
        The strata whose total weight is fixed whatever the sample, such as each class in each period.
    owners : array of int of shape (n_images,)
        Each image's owner, from `owner_codes`.
    """
    sample = OwnerSample(weights, cells, owners)
    return sample.variance(sample.totals(values))


class OwnerSample:
    """The part of `owner_variance` that does not depend on the outcomes, for many scores on one test set."""

    def __init__(self, weights: ArrayLike, cells: Codes, owners: Codes) -> None:
        self._counted = slice(None) if np.all(weights) else np.asarray(weights, float) != 0
        self._weight = np.asarray(weights, float)[self._counted]
        self._cell, self._owner = (numbered(codes[self._counted]) for codes in (cells, owners))
        self._why_unknown = _too_few_owners(int(self._owner.max(initial=-1)) + 1, len(self._owner))
        if self._why_unknown:
            return
        weight, cell, owner = np.abs(self._weight), self._cell, self._owner
        self._cell_weight = np.asarray(np.bincount(cell, weight), float)
        self._share = share = _share_of_cell(weight, cell, self._cell_weight, owner)
        # An owner's size is the variance that they would add, if all their images of a cell fared alike.
        image_sizes = weight * share * self._cell_weight[cell]
        sizes = np.asarray(np.bincount(owner, image_sizes), float)
        self._unseen = _UNSEEN_MISTAKES * _typical(weight**2) + _UNSEEN_OWNERS * _typical(sizes)
        # Each cell's mean uses up a degree of freedom, and a few large owners leave fewer than their number.
        used_up = np.bincount(owner, image_sizes * np.where(share < 1, share, 0)) / sizes
        self._degrees_of_freedom = max(1.0, float(sizes.sum() ** 2 / (sizes**2 / (1 - used_up)).sum()))

    def totals(self, values: ArrayLike) -> Floats:
        """Return what each owner adds to a score's error. Those of two scores subtract as the scores do."""
        if self._why_unknown:
            return np.zeros(0)
        outcome = np.asarray(values, float)[self._counted]
        residuals = _residuals(outcome, np.abs(self._weight), self._cell, self._cell_weight, self._share)
        return np.asarray(np.bincount(self._owner, self._weight * residuals), float)

    def variance(self, totals: Floats) -> Variance:
        """Return the variance of a score, from its owners' totals."""
        if self._why_unknown:
            return Variance.unknown(self._why_unknown)
        # Only the part that was seen is uncertain (Satterthwaite).
        seen = float(totals @ totals)
        seen_share = seen / (seen + self._unseen)
        degrees_of_freedom = self._degrees_of_freedom / seen_share**2 if seen_share > 1e-6 else np.inf
        return Variance(seen + self._unseen, degrees_of_freedom)


def _too_few_owners(owners: int, images: int) -> str | None:
    if owners >= MIN_OWNERS:
        return None
    if owners == images:
        return f"it rests on {count(owners, 'image')}, and needs {MIN_OWNERS}"
    return f"the images have {count(owners, 'owner')}, and it needs {MIN_OWNERS}"


def _share_of_cell(weight: Floats, cell: Codes, cell_weight: Floats, owner: Codes) -> Floats:
    """Return, for each image, the share of its cell's weight that its owner has."""
    if owner.max() + 1 < len(owner):
        pair = numbered(owner * len(cell_weight) + cell)
        weight = np.asarray(np.bincount(pair, weight), float)[pair]
    share = weight / cell_weight[cell]
    share[share > 1 - 1e-9] = 1
    return share


def _residuals(outcome: Floats, weight: Floats, cell: Codes, cell_weight: Floats, share: Floats) -> Floats:
    """Return each outcome less its cell's mean, enlarged to undo its owner's own pull on that mean.

    A cell with one owner has nobody else to compare them with, so it is compared with all the cells.
    """
    totals = np.bincount(cell, weight * outcome)
    is_alone = share == 1
    residuals = (outcome - (totals / cell_weight)[cell]) / np.sqrt(1 - share + is_alone)
    residuals[is_alone] = outcome[is_alone] - totals.sum() / cell_weight.sum()
    return np.asarray(residuals)


def _typical(sizes: Floats) -> float:
    """Return the mean size, with each weighing as much as it is large."""
    return float(sizes @ sizes / sizes.sum())
