"""Choose the pairs of periods to compare, so that their number grows in line with the periods."""

from collections.abc import Sequence
from itertools import combinations

ALL_PAIRS_UP_TO = 7  # Periods.


def compared_pairs(periods: Sequence[int]) -> list[tuple[int, int]]:
    """Return pairs of these rising periods, in order and with the earlier period first.

    Of many periods, each is compared with six others: set in a ring, those that are one step, a quarter and
    nearly half of the way round from it. So the gaps run from neighbours to the first against the last. Were
    all set against the first, a first period that is merely odd would look like drift that grows with time.
    """
    n = len(periods)
    if n <= ALL_PAIRS_UP_TO:
        return list(combinations(periods, 2))
    ends = [(periods[i], periods[(i + step) % n]) for step in (1, n // 4, (n - 1) // 2) for i in range(n)]
    return sorted((min(pair), max(pair)) for pair in ends)
