"""When a model's accuracy fell, overall or in one class, at one false-alarm rate for all the searches.

Each *window*, which is one period or all periods from one on, is compared with all periods before it. The
test is Cochran, Mantel and Haenszel's, within classes, so a change of class shares cannot raise it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import norm

from vct107_bench.auditing.table import Floats
from vct107_bench.statistics.estimates import LEVEL
from vct107_bench.statistics.owners import MIN_OWNERS, Codes, numbered

# The other half is the verdict's, since an "ageing" verdict gives an onset too.
ONSET_LEVEL = LEVEL / 2


class Outcomes(NamedTuple):
    """Each image's outcome from 0 to 1, with its class, its period counted from 0, and its owner."""

    correct: Floats
    label: Codes
    period: Codes
    owner: Codes


class Fall(NamedTuple):
    """A fall of accuracy that lasts from the period `start` up to `stop`, which it does not include."""

    start: int
    stop: int
    before: float
    during: float


class Falls(NamedTuple):
    """The falls that were shown."""

    onset: int | None  # The first period of any.
    by_class: dict[int, Fall]
    likeliest: int  # Where a lasting fall of the overall accuracy would have begun, shown or not.


def find_falls(outcomes: Outcomes, tolerance: float) -> Falls:
    """Search two or more periods for falls of over `tolerance`."""
    search = _Search(outcomes, tolerance)
    n_periods, n_classes = search.images.shape
    threshold = float(norm.isf(ONSET_LEVEL / (len(_windows(n_periods)) * (n_classes + 1))))
    every_series: list[int | None] = [None, *range(n_classes)]
    first = search.earliest_fall(every_series, threshold)
    by_class = {}
    for label in range(n_classes):
        fall = search.earliest_fall([label], threshold)
        # One class dates its fall loosely, so the earliest of many would be too early.
        if fall and first and fall.start < first.start < fall.stop:
            fall = search.evidence(label, first.start, fall.stop)[1]
        if fall and search.matters(fall):
            by_class[label] = fall
    starts = [fall.start for fall in (first, *by_class.values()) if fall]
    lasting = [search.evidence(None, start, n_periods)[0] for start in range(1, n_periods)]
    return Falls(min(starts, default=None), by_class, 1 + int(np.argmax(lasting)))


def _windows(n_periods: int) -> list[tuple[int, int]]:
    return sorted({(start, stop) for start in range(1, n_periods) for stop in (start + 1, n_periods)})


class _Search:
    """The counts of images and mistakes by period and class, and the tests on them."""

    def __init__(self, outcomes: Outcomes, tolerance: float) -> None:
        self._tolerance = tolerance
        shape = int(outcomes.period.max()) + 1, int(outcomes.label.max()) + 1
        self.images, self._mistakes = np.zeros(shape), np.zeros(shape)
        spreads, companions = [], []
        for label, own in enumerate(_by_class(outcomes)):
            self.images[:, label] = np.bincount(own.period, minlength=shape[0])
            self._mistakes[:, label] = np.bincount(own.period, 1 - own.correct, shape[0])
            spreads.append(_Spread.of(own))
            companions.append(_companions(own, shape[0]))
        overall = _Spread(*np.sum(spreads, axis=0)).likeness(unknown=1)
        self._design_effects: dict[int | None, _DesignEffect] = {
            None: _DesignEffect(self.images.sum(axis=1), _companions(outcomes, shape[0]), overall)
        }
        for label, spread in enumerate(spreads):
            likeness = max(overall, spread.likeness(unknown=0))
            self._design_effects[label] = _DesignEffect(self.images[:, label], companions[label], likeness)

    def earliest_fall(self, series: list[int | None], threshold: float) -> Fall | None:
        """Find the clearest fall in any of the series, and then search the periods before it again."""
        found, n_periods = None, len(self.images)
        while n_periods > 1:
            tests = [self.evidence(label, *window) for label in series for window in _windows(n_periods)]
            z, fall = max(tests, key=lambda test: test[0] if self.matters(test[1]) else -np.inf)
            if z <= threshold or not self.matters(fall):
                break
            found = fall._replace(stop=found.stop) if found and fall.stop == found.start else fall
            n_periods = fall.start
        return found

    def evidence(self, label: int | None, start: int, stop: int) -> tuple[float, Fall]:
        """Return a standard normal score for a fall in one class, or in all for None."""
        classes = slice(None) if label is None else slice(label, label + 1)
        images, mistakes = (
            np.array([counts[:start, classes].sum(axis=0), counts[start:stop, classes].sum(axis=0)])
            for counts in (self.images, self._mistakes)
        )
        is_shared = images.min(axis=0) > 0
        if not is_shared.any():
            return -np.inf, Fall(start, stop, np.nan, np.nan)
        images, mistakes = images[:, is_shared], mistakes[:, is_shared]
        before, during = 1 - (mistakes / images).mean(axis=1)
        z = _excess_of_mistakes(images, mistakes, self._design_effects[label](start, stop))
        return z, Fall(start, stop, float(before), float(during))

    def matters(self, fall: Fall) -> bool:
        return fall.before - fall.during > self._tolerance


def _excess_of_mistakes(images: Floats, mistakes: Floats, design_effect: float) -> float:
    """Compare the second row's mistakes with the first's. Both arrays have the shape (2, n_classes).

    Rare mistakes are skewed, and would reach far tails much more often than a normal score says. Wilson and
    Hilferty's cube root corrects that.
    """
    total = images.sum(axis=0)
    share, rate = images[1] / total, mistakes.sum(axis=0) / total
    variances = total**2 / (total - 1) * share * (1 - share) * rate * (1 - rate)
    variance = design_effect * float(variances.sum())
    if variance < 1e-12:
        return 0.0
    z = (float((mistakes[1] - images[1] * rate).sum()) - design_effect / 2) / variance**0.5
    skewness = design_effect**2 * float(variances @ ((1 - 2 * share) * (1 - 2 * rate))) / variance**1.5
    if skewness < 1e-6 or z < 0:
        return float(z)
    return float(6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + skewness / 6)


class _DesignEffect(NamedTuple):
    """How many images it takes to say as much as one would, if an owner's images were not alike (Kish)."""

    images: Floats  # In each period.
    pairs: Floats  # From `_companions`.
    likeness: float

    def __call__(self, start: int, stop: int) -> float:
        """Return it for a window against the periods before. The smaller side counts for more."""
        sides = slice(0, start), slice(start, stop)
        images = np.array([self.images[side].sum() for side in sides])
        companions = np.array([self.pairs[side, side].sum() for side in sides]) / images
        return 1 + self.likeness * float(np.average(companions, weights=1 / images))


def _by_class(outcomes: Outcomes) -> Iterator[Outcomes]:
    sizes = np.bincount(outcomes.label)
    in_order = np.argsort(outcomes.label.astype(np.min_scalar_type(len(sizes))), kind="stable")
    for rows in np.split(in_order, np.cumsum(sizes)[:-1]):
        yield Outcomes._make(column[rows] for column in outcomes)


def _companions(outcomes: Outcomes, n_periods: int) -> Floats:
    """Count the ordered pairs of different images that have one owner, by the periods of the two."""
    owner = numbered(outcomes.owner)
    if owner.max(initial=-1) + 1 == len(owner):
        return np.zeros((n_periods, n_periods))
    counts = csr_array((np.ones(len(owner)), (owner, outcomes.period)), (owner.max() + 1, n_periods))
    return np.asarray((counts.T @ counts).toarray() - np.diag(counts.sum(axis=0)))


class _Spread(NamedTuple):
    """An analysis of variance between and within owners. Those of several classes add up.

    It is measured within each class and period, so that a fall does not pass for a difference of owners.
    """

    between_squares: float
    within_squares: float
    between_df: float
    within_df: float
    sizes: float  # An owner's typical number of images, times `between_df`.

    @classmethod
    def of(cls, one_class: Outcomes) -> "_Spread":
        correct, cell = one_class.correct, numbered(one_class.period)
        cell_sizes = np.bincount(cell)
        member = numbered(one_class.owner * len(cell_sizes) + cell)
        sizes = np.bincount(member)
        means = (np.bincount(member, correct) / sizes)[member]
        cell_means = (np.bincount(cell, correct) / cell_sizes)[cell]
        return cls(
            between_squares=float(((means - cell_means) ** 2).sum()),
            within_squares=float(((correct - means) ** 2).sum()),
            between_df=len(sizes) - len(cell_sizes),
            within_df=len(member) - len(sizes),
            sizes=len(member) - float((sizes[member] / cell_sizes[cell]).sum()),
        )

    def likeness(self, unknown: float) -> float:
        """Return the correlation between the outcomes of one owner's images, erring high."""
        if min(self.between_df, self.within_df) < MIN_OWNERS:
            return unknown
        within = self.within_squares / self.within_df
        between = self.between_squares / self.between_df * (1 + (2 / self.between_df) ** 0.5)
        if between <= within:
            return 0
        return float((between - within) / (between + (self.sizes / self.between_df - 1) * within))
