"""A distance between two periods, beside the distances that the same images give with owners shuffled.

No distance is zero between two samples, even of one distribution. The shuffles show how much of it is that
sampling bias.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107_bench.distances import Distance
from vct107_bench.statistics.permutation import (
    Sides,
    are_enough_ways,
    matched,
    permutation_p,
    shuffled_sides,
    size_strata,
    ways_to_shuffle,
)

SUBSAMPLES = 3
_TRIES_FOR_FULL_SAMPLES = 20


class Shift(NamedTuple):
    """The distance between two samples, and its value in each shuffle of their owners."""

    distance: float
    shuffled: NDArray[np.float64]
    is_testable: bool  # False where the owners are too few for any p-value to reach the level.
    least_p_value: float = 0  # That of a second test, where the shift must pass two.
    by_owner: bool = True  # False where lookalikes stood in for owners.

    @property
    def null(self) -> float:
        """The distance to expect if nothing but the owners differs between the samples."""
        return float(self.shuffled.mean())

    @property
    def p_value(self) -> float:
        return max(permutation_p(self.distance, self.shuffled), self.least_p_value)


def shift_test(
    distance: Distance,
    embeddings: NDArray[np.float32],
    owners: NDArray[np.intp],
    sides: Sides,
    size: int,
    shuffles: int,
    rng: np.random.Generator,
) -> Shift:
    """Measure the distance between `size` images of each side, as the mean of a few draws, and its null.

    The distance must not change when the embeddings are rotated.
    """
    embeddings = _in_own_span(embeddings)

    def measure(assigned: Sides) -> float:
        return sum(matched(distance, embeddings, assigned, size, rng) for _ in range(SUBSAMPLES)) / SUBSAMPLES

    observed = measure(sides)
    shuffled = [measure(each) for each in islice(shuffled_samples(owners, sides, size, rng), shuffles)]
    ways = math.prod(ways_to_shuffle(owners[rows], sides[rows]) for rows in _rows_by_stratum(owners))
    return Shift(observed, np.array(shuffled), are_enough_ways(ways))


def shuffled_samples(
    owners: NDArray[np.intp], sides: Sides, size: int, rng: np.random.Generator
) -> Iterator[Sides]:
    """Yield an endless series of assignments in which owners of a similar size have traded sides.

    A side with under `size` images would have a larger distance for that reason, so it is drawn again.
    """
    strata = [(rows, shuffled_sides(owners[rows], sides[rows], rng)) for rows in _rows_by_stratum(owners)]
    while True:
        assigned = sides.copy()
        for _ in range(_TRIES_FOR_FULL_SAMPLES):
            for rows, shuffles in strata:
                assigned[rows] = next(shuffles)
            if size <= assigned.sum() <= len(assigned) - size:
                break
        yield assigned


def _in_own_span(embeddings: NDArray[Any]) -> NDArray[Any]:
    """Rotate a few wide embeddings so that they need no more features than there are of them."""
    if 2 * len(embeddings) > embeddings.shape[1]:  # The rotation would cost more than it saves.
        return embeddings
    triangle = np.asarray(np.linalg.qr(embeddings.T.astype(np.float64), mode="r"))
    return np.ascontiguousarray(triangle.T)


def _rows_by_stratum(owners: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    strata = size_strata(owners)
    return [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
