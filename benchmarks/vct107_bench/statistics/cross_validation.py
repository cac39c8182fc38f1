"""Repeated cross-validation by owner, and the error of a score that it gives.

Such a score depends on who was tested, and also on who was trained on. With few owners the second can
outweigh the first, and it does not shrink however often the folds are drawn again.
"""

import numpy as np
from numpy.typing import NDArray

from vct107_bench.statistics.estimates import Estimate, Variance
from vct107_bench.statistics.owners import Codes, Floats, owner_variance

FOLDS = 3


def draw_folds(
    cells: Codes, owners: Codes, rng: np.random.Generator, n_folds: int = FOLDS
) -> NDArray[np.intp]:
    """Return each image's fold. An owner has one fold, and each cell's owners are spread evenly over all.

    An owner who is in several cells is dealt out with the one that has the fewest owners.
    """
    pairs = np.unique(np.stack([owners, cells], axis=1), axis=0)
    owners_in_cell = np.bincount(pairs[:, 1])
    pairs = pairs[np.lexsort([owners_in_cell[pairs[:, 1]], pairs[:, 0]])]
    owner, cell = pairs[np.unique(pairs[:, 0], return_index=True)[1]].T
    order = np.lexsort([rng.random(len(owner)), rng.permutation(len(owners_in_cell))[cell]])
    fold_of_owner = np.zeros(owner.max() + 1, np.intp)
    fold_of_owner[owner[order]] = np.arange(len(owner)) % n_folds
    return fold_of_owner[owners]


def cross_validated(
    outcomes: Floats, folds: Codes, weights: Floats, cells: Codes, owners: Codes, trained_share: float
) -> Estimate:
    """Return the score `weights @ outcomes` of repeated cross-validation, with both its sources of error.

    Parameters
    ----------
    outcomes, folds : array of shape (n_repeats, n_images)
        Each image's outcome under the models that were trained without its fold, and that fold.
    weights, cells, owners : array of shape (n_images,)
        As for `owner_variance`.
    trained_share : float
        The share of the owners that a model is trained on.
    """
    mean_outcomes = outcomes.mean(axis=0)
    return Estimate.of(
        float(weights @ mean_outcomes),
        owner_variance(mean_outcomes, weights, cells, owners),
        training_variance(weights * (outcomes - mean_outcomes), folds, owners, trained_share),
    )


def training_variance(residuals: Floats, folds: Codes, owners: Codes, trained_share: float) -> Variance:
    """Return the variance that the drawing of the training owners adds.

    A lucky training set raises the outcomes of all the owners that are tested with it. So the products of
    two owners' residuals in one fold measure how much models differ, free of the noise of testing. Models
    that each have a share f of the same owners differ by 1 - f of what independent ones would, and their
    mean keeps f of it, as in a delete-d jackknife (Shao and Wu, 1989).
    """
    repeats = len(residuals)
    products, squares = 0.0, 0.0
    for residual, fold in zip(residuals, folds, strict=True):
        by_fold, by_owner = np.bincount(fold, residual), np.bincount(owners, residual)
        products += float(by_fold @ by_fold - by_owner @ by_owner)
        squares += float(by_owner @ by_owner)
    # Products that fall below their own standard error do not show that the models are more alike than that.
    products = max(products, squares * (2 / (FOLDS * repeats)) ** 0.5)
    # Each residual has lost a share 1 / repeats of its model's effect to its image's mean.
    between_models = FOLDS * products / repeats / (1 - 1 / repeats) ** 2
    kept_by_the_mean = trained_share / (1 - trained_share) + 1 / (FOLDS * repeats)
    return Variance(between_models * kept_by_the_mean, (FOLDS - 1) * (repeats - 1))
