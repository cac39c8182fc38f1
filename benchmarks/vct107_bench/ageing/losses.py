"""The two losses of the first period's linear probe, by cross-validation, with one control after another.

The loss since training is the probe's accuracy in its own period less that in the last one. The recoverable
loss is what a probe of the last period gains on it there. The first grows when images merely get harder,
and the second when they change while staying as easy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107_bench.data.sampling import draw_rows, ranks_within
from vct107_bench.learners.period_probe import Labelled, best_probe
from vct107_bench.statistics.cross_validation import FOLDS, cross_validated, draw_folds
from vct107_bench.statistics.estimates import Estimate, Variance
from vct107_bench.statistics.owners import MIN_OWNERS, balanced_weights, is_guessing

LOSSES = "loss_since_training", "recoverable_loss"
CONTROL_NAMES = "raw", "owners_apart", "copies_removed", "matched"
MIN_OWNERS_OF_A_CLASS = 2  # In each period: one to train on while the other is tested.

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class TwoPeriods:
    """The images of the first and the last period, of classes that both have."""

    embeddings: NDArray[np.float32]
    label: NDArray[np.int64]
    is_late: Mask
    owner: Rows  # From `owner_codes`.

    def __getitem__(self, rows: Mask) -> "TwoPeriods":
        return TwoPeriods(self.embeddings[rows], self.label[rows], self.is_late[rows], self.owner[rows])

    def __len__(self) -> int:
        return len(self.label)

    @property
    def cell(self) -> NDArray[np.int64]:
        """A number for each class in each period."""
        return 2 * self.label + self.is_late

    def owners_by_cell(self, rows: Rows | slice = slice(None)) -> NDArray[np.intp]:
        """Count the owners of some rows, as (classes, 2 periods)."""
        classes, owners = self.label.max(initial=0) + 1, self.owner.max(initial=0) + 1
        cells = np.unique(self.cell[rows] * owners + self.owner[rows]) // owners
        return np.bincount(cells, minlength=2 * classes).reshape(classes, 2)

    @property
    def has_enough_owners(self) -> Mask:
        """Whether each image is of a class whose owners can be kept apart in both periods."""
        return np.asarray((self.owners_by_cell().min(axis=1) >= MIN_OWNERS_OF_A_CLASS)[self.label])

    def with_enough_owners(self) -> "TwoPeriods":
        return self[self.has_enough_owners]

    def without_owners(self) -> "TwoPeriods":
        return replace(self, owner=np.arange(len(self)))


class Losses(NamedTuple):
    """What one cross-validation found. Accuracies and losses are fractions, and weigh classes alike."""

    loss_since_training: Estimate
    recoverable_loss: Estimate
    accuracy_when_trained: float  # Of the first period's probe in that period.
    is_guessing: bool  # Whether that is near the accuracy of guessing, and not shown to be above it.


@dataclass(frozen=True, kw_only=True)
class Probing:
    """How the probes are fitted and tested."""

    shots: int  # The most training images of a class.
    repeats: int  # Of the whole cross-validation. At least 2.
    device: str = "cpu"


def controlled_losses(
    images: TwoPeriods,
    is_copy: Mask,
    probing: Probing,
    rng: np.random.Generator,
    advance: Callable[[int], None] = lambda steps: None,
) -> dict[str, Losses]:
    """Return the losses under each control, of which each keeps those before it.

    The keys are `CONTROL_NAMES`, or only the first if under two classes have enough owners. `advance` is
    called after each.
    """
    single = images[~is_copy].with_enough_owners()
    if len(np.unique(single.label)) < 2:
        return {"raw": measure_losses(images.without_owners(), probing, rng)}
    images = images[np.isin(images.label, single.label)]  # Every step is on the same classes.
    steps = {"raw": measure_losses(images.without_owners(), probing, rng)}
    advance(1)
    has_owners = len(np.unique(images.owner)) < len(images)
    steps["owners_apart"] = measure_losses(images, probing, rng) if has_owners else steps["raw"]
    advance(1)
    has_copies = len(single) < len(images)
    steps["copies_removed"] = measure_losses(single, probing, rng) if has_copies else steps["owners_apart"]
    advance(1)
    # The loss since training is that of one probe, which has no other to be matched with.
    matched = measure_losses(single, probing, rng, match=True)
    steps["matched"] = steps["copies_removed"]._replace(recoverable_loss=matched.recoverable_loss)
    advance(1)
    return steps


def measure_losses(
    images: TwoPeriods, probing: Probing, rng: np.random.Generator, match: bool = False
) -> Losses:
    """Return the losses of the first period's probe. See `cross_validate_probes` for `match`."""
    probes = cross_validate_probes(images, probing, rng, match)
    early, late = probes.correct
    weights = 2 * balanced_weights(images.cell) * ~images.is_late
    accuracy = cross_validated(early, probes.folds, weights, images.cell, images.owner, probes.trained_share)
    return Losses(
        loss_since_training=probes.estimate(early, np.where(images.is_late, -1, 1)),
        recoverable_loss=probes.estimate(late - early, np.where(images.is_late, 1, 0)),
        accuracy_when_trained=accuracy.value,
        is_guessing=is_guessing(accuracy, chance=1 / len(np.unique(images.label))),
    )


@dataclass(frozen=True)
class ProbeOutcomes:
    """Whether each period's probe got each image right, in repeated cross-validation."""

    images: TwoPeriods
    correct: NDArray[np.float64]  # By the period that trained, the repeat and the image.
    folds: NDArray[np.intp]  # By the repeat and the image.
    trained_share: float  # Of the owners.

    def estimate(self, outcomes: NDArray[np.float64], factors: NDArray[np.int64]) -> Estimate:
        """Return the sum of both periods' class-balanced means of `factors * outcomes`."""
        cells, owners = self.images.cell, self.images.owner
        weights = 2 * balanced_weights(cells)  # They sum to 1 in each period.
        loss = cross_validated(outcomes, self.folds, factors * weights, cells, owners, self.trained_share)
        if why := _too_few_owners(self.images):
            return Estimate.of(loss.value, Variance.unknown(why))
        return loss


def cross_validate_probes(
    images: TwoPeriods, probing: Probing, rng: np.random.Generator, match: bool = False
) -> ProbeOutcomes:
    """Cross-validate a probe of each period, with every owner on one side of each split.

    With `match`, the two probes train on as many owners of each class, and on as many images of each.
    """
    folds = np.array([draw_folds(images.cell, images.owner, rng) for _ in range(probing.repeats)])
    correct = np.zeros((2, *folds.shape))
    owners_trained_on = []
    for repeat, fold in np.ndindex(probing.repeats, FOLDS):
        is_test = folds[repeat] == fold
        candidates = [np.flatnonzero(~is_test & (images.is_late == late)) for late in (False, True)]
        if match:
            candidates = match_training_sets(images, candidates[0], candidates[1], rng)
        trained_on = []
        for period, rows in enumerate(candidates):
            train, validation = hold_out(images, rows, probing.shots, rng)
            predictions = _predictions(images, train, validation, is_test, probing.device)
            correct[period, repeat, is_test] = predictions == images.label[is_test]
            trained_on.append(train)
        owners_trained_on.append(images.owners_by_cell(np.concatenate(trained_on)))
    trained_share = (np.mean(owners_trained_on, axis=0) / images.owners_by_cell().clip(1)).max()
    return ProbeOutcomes(images, correct, folds, float(trained_share))


def match_training_sets(images: TwoPeriods, early: Rows, late: Rows, rng: np.random.Generator) -> list[Rows]:
    """Cut two sets of rows, class by class, to the same number of owners with the same numbers of images."""
    kept: list[list[Rows]] = [[early[:0]], [late[:0]]]
    for label in np.intersect1d(images.label[early], images.label[late]):
        sides = [rows[images.label[rows] == label] for rows in (early, late)]
        owners = [np.unique(images.owner[rows], return_inverse=True)[1] for rows in sides]
        sizes = [np.bincount(owner) for owner in owners]
        drawn = [rng.permutation(len(size))[: min(map(len, sizes))] for size in sizes]
        # Pairing the largest owners with the largest loses the fewest images.
        paired = [own[np.argsort(size[own], kind="stable")] for own, size in zip(drawn, sizes, strict=True)]
        images_each = np.minimum(sizes[0][paired[0]], sizes[1][paired[1]])
        for side in (0, 1):
            allowance = np.zeros(len(sizes[side]), int)
            allowance[paired[side]] = images_each
            kept[side].append(sides[side][ranks_within(owners[side], rng) < allowance[owners[side]]])
    return [np.concatenate(rows) for rows in kept]


def hold_out(images: TwoPeriods, rows: Rows, shots: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Draw a training and a validation set from some rows, as the temporal study does from a period."""

    def owners_of(drawn: Rows) -> Rows:
        return np.unique(images.owner[rows[drawn]], return_inverse=True)[1]

    train, validation = draw_rows(images.label[rows], shots, rng, owners_of)
    return rows[train], rows[validation]


def _predictions(
    images: TwoPeriods, train: Rows, validation: Rows, is_test: Mask, device: str
) -> NDArray[np.int64]:
    if not len(train) or not is_test.any():
        return np.full(is_test.sum(), -1)
    training, held_out = (
        Labelled(images.embeddings[rows], images.label[rows]) for rows in (train, validation)
    )
    probe = best_probe(training, held_out, images.label.max() + 1, device)
    return np.asarray(probe.class_scores(images.embeddings[is_test]).argmax(axis=1))


def _too_few_owners(images: TwoPeriods) -> str | None:
    """Say why the owners are too few to show how much training sets differ, if they are."""
    for name, is_late in (("first", False), ("last", True)):
        if (owners := len(np.unique(images.owner[images.is_late == is_late]))) < MIN_OWNERS:
            return f"the {name} period has {owners} owners, and it needs {MIN_OWNERS}"
    return None
