"""What an audit keeps of how its table was drawn from a larger archive."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vct107_bench.auditing.text_column import Mask, Rows

DEFAULT_MAX_IMAGES = 30_000


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """A stratified random sample. Each array has an entry for each row that was drawn.

    Attributes
    ----------
    stands_for : ndarray
        The rows of the row's stratum in the archive, over those that were drawn.
    lot : ndarray
        Its place, from 0 to 1, in a random order of its stratum. The first were drawn.
    is_trained_on : ndarray
        Whether the whole archive shows that the model may have learned it, or its owner.
    """

    stands_for: NDArray[np.float64]
    lot: NDArray[np.float64]
    is_trained_on: Mask

    def take(self, rows: Rows | Mask) -> Self:
        return type(self)(self.stands_for[rows], self.lot[rows], self.is_trained_on[rows])

    def is_even(self, rows: Rows) -> Mask:
        """Tell which of some rows would have been drawn at the lowest rate among them.

        Those have the archive's own shares, so a test that knows no weights can use them.
        """
        return np.asarray(self.lot[rows] < 1 / self.stands_for[rows].max(initial=1))
