"""Decide which of a board's entries can be told apart, at a level that holds for all pairs together."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from statistics import median

import numpy as np
from scipy.special import chdtri, ndtri

from vct107_bench.results.leaderboard.run_scores import (
    RunScore,
    SeedScores,
    sampling_variances_of_differences,
)
from vct107_bench.statistics.estimates import LEVEL, Estimate, Interval, Variance, added

# One seed does not show how much a method's seeds differ. Rather than never rank it, the board takes them to
# have this standard deviation, or the largest that it has measured for another method if that is more.
ONE_SEED_SD = 0.03

Pair = tuple[int, int]
Differences = dict[Pair, Estimate]  # The first entry's score less the second's.


def ranks(differences: Differences, entries: int) -> list[int]:
    """Return each entry's rank: one more than the number of entries that are shown to beat it.

    With Holm's correction, the chance that any entry gets a worse rank than it deserves is at most `LEVEL`.
    """
    p_values = {pair: p for pair, each in differences.items() if (p := each.p_value()) is not None}
    ranked = [1] * entries
    for step, (first, second) in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[first, second] > LEVEL / (len(p_values) - step):
            break
        ranked[second if differences[first, second].value > 0 else first] += 1
    return ranked


def gap_interval(differences: Differences, first: int, second: int) -> Interval | None:
    """Return the interval of one accuracy less another, at a level that holds for all pairs at once.

    It therefore also holds for a pair that was picked for its scores, such as the best and another.
    """
    gap = differences[min(first, second), max(first, second)]
    if first > second:
        gap = replace(gap, value=-gap.value)
    return gap.interval(LEVEL / len(differences), within=(-1, 1))


def differences_of_accuracies(scores: Sequence[RunScore]) -> Differences:
    """Return the difference of each two accuracies, over owners and seeds."""
    seeds = [score.seeds for score in scores]
    largest = max(
        (np.var([*each.by_seed.values()], ddof=1) for each in seeds if len(each.by_seed) > 1), default=0
    )
    of_one_seed = Variance(max(ONE_SEED_SD**2, float(largest)))
    own = [of_one_seed if each.variance().why_unknown else each.variance() for each in seeds]
    means, over_owners = [each.mean for each in seeds], sampling_variances_of_differences(scores)
    differences = {}
    for (first, second), over_seeds in _seed_variances(seeds).items():
        if over_seeds.why_unknown:
            over_seeds = added(own[first], own[second])
        differences[first, second] = Estimate.of(
            means[first] - means[second], over_owners[first, second], over_seeds
        )
    return differences


def differences_over_seeds(seeds: Sequence[SeedScores]) -> Differences:
    """Return the difference of each two scores that are known only seed by seed."""
    return {
        (first, second): Estimate.of(seeds[first].mean - seeds[second].mean, variance)
        for (first, second), variance in _seed_variances(seeds).items()
    }


def differences_of_intervals(values: Sequence[float], intervals: Sequence[Interval | None]) -> Differences:
    """Return the difference of each two scores that came with a 95% interval.

    Nothing says how their errors are related, so the two add up, as if they pointed in opposite directions.
    """
    reach_of_unit_error = float(ndtri(1 - LEVEL / 2))
    differences = {}
    for better, worse in combinations(np.argsort(values)[::-1].tolist(), 2):
        if (above := intervals[better]) and (below := intervals[worse]):
            reach = max(0, values[better] - above[0]) + max(0, below[1] - values[worse])
            variance = Variance((reach / reach_of_unit_error) ** 2)
            differences[better, worse] = Estimate.of(values[better] - values[worse], variance)
    return differences


def _seed_variances(seeds: Sequence[SeedScores]) -> dict[Pair, Variance]:
    """Return the variance over seeds of each pair's difference, helped by what the other pairs show.

    Three seeds say so little about their variance that, among many pairs, hardly any gap would count. So, as
    in Tukey's test, the typical variance is estimated from the whole board. No pair gets less than that, and
    what a pair has beyond it is known only as well as its own seeds tell.
    """
    pairs = combinations(range(len(seeds)), 2)
    own = {(first, second): seeds[first].variance_of_difference(seeds[second]) for first, second in pairs}
    measured = [variance for variance in own.values() if variance.value > 0]
    varying = [variance for each in seeds if (variance := each.variance()).value > 0]
    if len(varying) < 3 or not measured:
        return own
    # These are few where some runs vary far more than others, since then no variance is typical.
    degrees_of_freedom = added(*varying).degrees_of_freedom * (len(varying) - 1) / len(varying)
    typical = Variance(median(map(_scaled_for_median, measured)), degrees_of_freedom)
    return {
        pair: added(typical, variance._replace(value=max(0, variance.value - typical.value)))
        if variance.value > 0
        else variance
        for pair, variance in own.items()
    }


def _scaled_for_median(variance: Variance) -> float:
    """Scale an estimate so that it is as often above the true variance as below it."""
    return variance.value * variance.degrees_of_freedom / float(chdtri(variance.degrees_of_freedom, 0.5))
