"""A figure with its uncertainty. Every interval of a mean, and every test of one, comes from `Estimate`.

An estimate's error has several sources, such as the test images and the seeds. Each gives a `Variance`. If
one of them cannot be measured, then the estimate has no interval, and says why.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri
from scipy.stats import t as student

LEVEL = 0.05

Interval = tuple[float, float]


class Variance(NamedTuple):
    """The variance that one source adds to an estimate, and how well it is known."""

    value: float
    degrees_of_freedom: float = math.inf
    why_unknown: str | None = None  # A clause that can follow "there is no interval, since".

    @classmethod
    def unknown(cls, why: str) -> Self:
        return cls(math.nan, math.nan, why)


def added(*variances: Variance) -> Variance:
    """Add up independent sources of error, with the degrees of freedom of Welch and Satterthwaite.

    Their formula weighs each source by its estimate. Two or three seeds that happen to agree would then count
    as well known, and a 95% interval would cover as little as 87%. So each weighs as much as it may well be.
    """
    for variance in variances:
        if variance.why_unknown:
            return variance
    sizes = [_upper_quartile(variance) for variance in variances]
    noise = sum(size**2 / each.degrees_of_freedom for size, each in zip(sizes, variances, strict=True))
    total = sum(variance.value for variance in variances)
    return Variance(total, sum(sizes) ** 2 / noise if noise else math.inf)


def _upper_quartile(variance: Variance) -> float:
    """Return the upper bound of a true variance, with 75% confidence."""
    if math.isinf(variance.degrees_of_freedom):
        return variance.value
    return variance.value * variance.degrees_of_freedom / float(chdtri(variance.degrees_of_freedom, 0.75))


@dataclass(frozen=True)
class Estimate:
    """A figure, with its standard error and Student's degrees of freedom.

    Examples
    --------
    >>> seeds = [0.71, 0.74, 0.72]
    >>> estimate = Estimate.of(np.mean(seeds), seed_variance(seeds))
    >>> np.round(estimate.interval(), 3).tolist()
    [0.685, 0.761]
    >>> Estimate.of(0.71, seed_variance([0.71])).why_no_interval
    'one seed does not show how much seeds differ'
    """

    value: float
    standard_error: float
    degrees_of_freedom: float
    why_no_interval: str | None = None

    @classmethod
    def of(cls, value: float, *variances: Variance) -> Self:
        """Return an estimate whose error has these independent sources."""
        total = added(*variances)
        return cls(float(value), math.sqrt(total.value), total.degrees_of_freedom, total.why_unknown)

    @property
    def variance(self) -> Variance:
        """The estimate's whole error, as one source of the error of a sum."""
        return Variance(self.standard_error**2, self.degrees_of_freedom, self.why_no_interval)

    def interval(self, level: float = LEVEL, within: Interval = (-math.inf, math.inf)) -> Interval | None:
        """Return the two-sided interval that misses the truth with probability `level`, cut to `within`."""
        if self.why_no_interval:
            return None
        reach = float(student.ppf(1 - level / 2, self.degrees_of_freedom)) * self.standard_error
        return max(self.value - reach, within[0]), min(self.value + reach, within[1])

    def p_value(self, null: float = 0) -> float | None:
        """Return the two-sided p-value of the hypothesis that the truth is `null`."""
        if self.why_no_interval:
            return None
        distance = abs(self.value - null)
        if not self.standard_error:
            return float(distance < 1e-12)
        return float(2 * student.sf(distance / self.standard_error, self.degrees_of_freedom))


def seed_variance(values: ArrayLike, noun: str = "seed") -> Variance:
    """Return the variance of the mean of independent repeats, such as the scores of several seeds."""
    repeats = np.asarray(values, float)
    if len(repeats) < 2:
        return Variance.unknown(f"one {noun} does not show how much {noun}s differ")
    return Variance(float(repeats.var(ddof=1)) / len(repeats), len(repeats) - 1)


def mean_of(values: ArrayLike, noun: str = "seed") -> Estimate:
    """Return the mean of independent repeats, whose interval is Student's."""
    return Estimate.of(float(np.mean(np.asarray(values, float))), seed_variance(values, noun))


def jackknife_variance(statistic: Callable[[NDArray[np.intp]], float], units: int, noun: str) -> Variance:
    """Return a statistic's variance over independent units, by leaving out each in turn.

    `statistic` takes the indices of the units that are kept.
    """
    if units < 2:
        return Variance.unknown(f"there is only one {noun}")
    values = np.array([statistic(np.delete(np.arange(units), left_out)) for left_out in range(units)])
    if not np.isfinite(values).all():
        return Variance.unknown(f"the figure rests on a single {noun}")
    return Variance(float((units - 1) * values.var()), units - 1)
