"""A run's score image by image and seed by seed, and the estimates that follow from it."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vct107_bench.results.records import ResultRecord
from vct107_bench.statistics.estimates import Estimate, Variance, added, seed_variance
from vct107_bench.statistics.owners import Floats, OwnerSample, is_guessing, owner_variance

_OUTSIDE = "outside"  # The backbone of predictions that were made elsewhere.


class SeedScores(NamedTuple):
    """The score of each seed of a run."""

    by_seed: dict[int, float]
    is_deterministic: bool = False  # Whether the method draws nothing at random, so that one seed is enough.
    shares_draws: bool = False  # Whether a seed decides the same draws, such as of images, in other runs.

    @classmethod
    def of(cls, run: Sequence[ResultRecord], scores: Sequence[float] | Floats) -> Self:
        """Give each record of a run its score."""
        return cls(
            {record.seed: float(score) for record, score in zip(run, scores, strict=True)},
            is_deterministic=all(record.details.get("deterministic") for record in run),
            shares_draws=run[0].backbone != _OUTSIDE,
        )

    @property
    def mean(self) -> float:
        return float(np.mean([*self.by_seed.values()]))

    def variance(self) -> Variance:
        """Return the variance of their mean over other seeds."""
        return Variance(0) if self.is_deterministic else seed_variance([*self.by_seed.values()])

    def variance_of_difference(self, other: "SeedScores") -> Variance:
        """Return the variance of the difference of two means. Seeds are paired if both have the same."""
        is_paired = self.shares_draws and other.shares_draws and self.by_seed.keys() == other.by_seed.keys()
        if is_paired and len(self.by_seed) > 1:
            return seed_variance([score - other.by_seed[seed] for seed, score in self.by_seed.items()])
        return added(self.variance(), other.variance())


class RunScore(NamedTuple):
    """A score that is a weighted mean over test images, such as an accuracy or a drop, with its seeds."""

    seeds: SeedScores
    terms: Floats  # What each image adds to the score, on average over the seeds. They sum to `seeds.mean`.
    weights: Floats  # Each image's weight. They sum to 1.
    cells: NDArray[np.int64]  # The strata whose total weight is fixed, such as each class in each period.
    owners: NDArray[np.intp]

    def sampling_variance(self) -> Variance:
        """Return the variance over test sets of other owners."""
        return self._variance_of(self.terms, self.weights)

    def sampling_variance_of_difference(self, other: "RunScore") -> Variance:
        """Return the variance of the difference from a score on the same images, over other owners."""
        return self._variance_of(self.terms - other.terms, np.maximum(self.weights, other.weights))

    def estimate(self) -> Estimate:
        """Return the method's score over owners and seeds. With one seed, it is that one model's score."""
        if len(self.seeds.by_seed) == 1:
            return Estimate.of(self.seeds.mean, self.sampling_variance())
        return Estimate.of(self.seeds.mean, self.sampling_variance(), self.seeds.variance())

    def minus(self, other: "RunScore") -> Estimate:
        """Return the difference from another method on the same images, over owners and seeds."""
        return Estimate.of(
            self.seeds.mean - other.seeds.mean,
            self.sampling_variance_of_difference(other),
            self.seeds.variance_of_difference(other.seeds),
        )

    def is_at_guessing_level(self, guessing_level: float) -> bool:
        """Tell whether the mean accuracy is that of guessing, by the rule of `is_guessing`."""
        variance = self.sampling_variance()
        if variance.why_unknown:  # Independent images are the best case: what fails even then is marked.
            variance = Variance(guessing_level * (1 - guessing_level) * float(self.weights @ self.weights))
        return is_guessing(Estimate.of(self.seeds.mean, variance), guessing_level)

    def _variance_of(self, terms: Floats, weights: Floats) -> Variance:
        return owner_variance(_unweighted(terms, weights), weights, self.cells, self.owners)


def sampling_variances_of_differences(scores: Sequence[RunScore]) -> dict[tuple[int, int], Variance]:
    """Return `sampling_variance_of_difference` for each two scores, without a pass over the images for each.

    The scores of a board weigh their images in only one or two ways.
    """
    first_with: dict[bytes, int] = {}
    ways = [first_with.setdefault(score.weights.tobytes(), index) for index, score in enumerate(scores)]

    @cache
    def sample_of(first: int, second: int) -> tuple[OwnerSample, list[Floats]]:
        weights = np.maximum(scores[first].weights, scores[second].weights)
        sample = OwnerSample(weights, scores[first].cells, scores[first].owners)
        return sample, [sample.totals(_unweighted(score.terms, weights)) for score in scores]

    variances = {}
    for first, second in combinations(range(len(scores)), 2):
        sample, totals = sample_of(ways[first], ways[second])
        variances[first, second] = sample.variance(totals[first] - totals[second])
    return variances


def _unweighted(terms: Floats, weights: Floats) -> Floats:
    return np.divide(terms, weights, out=np.zeros_like(terms), where=weights > 0)
