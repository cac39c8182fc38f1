"""The dates of an audit's rows, held as a day and a second, since millions of rows share a few days."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vct107_bench.auditing.text_column import Mask, Some, TextColumn
from vct107_bench.data.stores import Texts

SECONDS_IN_A_DAY = 86_400
DAY_LENGTH = len("2010-04-03")


@dataclass(frozen=True, eq=False, repr=False)
class Dates:
    """A date in ISO 8601 for each row, or None. Indexing gives it as text.

    Attributes
    ----------
    day : TextColumn
        The day, or else the month or the year if no more is known.
    second : ndarray of shape (n_rows,)
        The seconds since midnight in UTC, and 0 where there is no time of day.

    Examples
    --------
    >>> dates = Dates.of(["2023", "2023-06-30T08:15:00Z", "2023-07-01"])
    >>> dates[1], dates.may_be_up_to("2023-06").tolist()
    ('2023-06-30T08:15:00Z', [True, True, False])
    """

    day: TextColumn
    second: NDArray[np.int32]

    @staticmethod
    def of(dates: Iterable[str | None]) -> "Dates":
        column = TextColumn.of(dates)
        seconds = column.computed(lambda part: [second_of(date) for date in part.to_pylist()], np.int32(0))
        return Dates(column.map(lambda date: date[:DAY_LENGTH]), seconds)

    @staticmethod
    def joined(blocks: Sequence["Dates"]) -> "Dates":
        return Dates(
            TextColumn.joined([each.day for each in blocks]), np.concatenate([each.second for each in blocks])
        )

    def __len__(self) -> int:
        return len(self.day)

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, rows: Some) -> Texts: ...
    def __getitem__(self, rows: int | np.integer[Any] | Some) -> Any:
        if not isinstance(rows, int | np.integer):
            return self.take(rows).to_arrow().to_numpy(zero_copy_only=False)
        day, second = self.day[rows], int(self.second[rows])
        return f"{day}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}Z" if second else day

    def tolist(self) -> list[Any]:
        return list(self[:])

    def to_arrow(self) -> pa.StringArray:
        day, time = self.day.to_arrow(), pa.array(self.second).cast(pa.time32("s")).cast(pa.string())
        return pc.if_else(self.second > 0, pc.binary_join_element_wise(day, "T", time, "Z", ""), day)

    def take(self, rows: Some) -> "Dates":
        return Dates(self.day.take(rows), self.second[rows])

    @cached_property
    def month(self) -> TextColumn:
        """The month, or else the year."""
        return self.day.map(lambda day: day[:7])

    def order(self) -> NDArray[np.int64]:
        """Return numbers that sort as the dates do, with the missing ones first."""
        return self.day.codes_in(sorted(self.day.distinct)).astype(np.int64) * SECONDS_IN_A_DAY + self.second

    def may_be_up_to(self, until: str) -> Mask:
        """Tell which dates may lie at or before the end of `until`. `2023` may be before `2023-06`."""
        # The tilde sorts after whatever continues a date.
        is_early = self.day.is_in(day for day in self.day.distinct if day <= f"{until}~")
        if len(until) > DAY_LENGTH:
            is_early &= ~(self.day.is_in([until[:DAY_LENGTH]]) & (self.second > second_of(until)))
        return is_early


def second_of(date: str) -> int:
    """Return the seconds since midnight of a date such as 2010-04-03T12:30:00Z."""
    if len(date) <= DAY_LENGTH:
        return 0
    return 3600 * int(date[11:13]) + 60 * int(date[14:16]) + int(date[17:19])
