"""Parse a table's column of dates, of which a few may be unreadable and most may not."""

from functools import lru_cache

from vct107.sources.base import Request
from vct107.sources.columns import recipe_line
from vct107.sources.dates import ORDERS, DateOrder, needs_order, possible_orders, read_date
from vct107.utils.console import count, notice, some
from vct107.utils.errors import InputError

_MAX_SHARE_IN_ANOTHER_YEAR = 0.05  # Time zones move a few dates across New Year.

_possible_orders = lru_cache(maxsize=2**15)(possible_orders)
_read_date = lru_cache(maxsize=2**15)(read_date)


class DateColumn:
    """Parse a column of dates, and infer from all of them whether the day or the month comes first.

    Call `survey` with every date, then `read` with each, and then `finish`.
    """

    def __init__(self, table_name: str, heading: str, order: DateOrder | None) -> None:
        self._table_name, self._heading, self._order = table_name, heading, order
        self._orders = frozenset([order] if order else ORDERS)
        self.readable = self.unreadable = self.without_month = self._in_another_year = 0
        self.first_faults: list[tuple[str, str]] = []

    def survey(self, text: str) -> None:
        """Rule out the orders of day and month in which this date cannot be written."""
        if not self._order:
            self._orders &= _possible_orders(text)

    def read(
        self, text: str, position: str, year: str | None, rows: int = 1
    ) -> tuple[str | None, str | None]:
        """Return the ISO date of some rows, or else what is wrong with it.

        `position` is that of the first, and `year` is theirs in a column of years.
        """
        try:
            date = _read_date(text, self._orders, self._heading)
        except ValueError as error:
            if self._order and self._order not in _possible_orders(text):
                # The order is then likely wrong for the dates that can be read in it, too.
                raise InputError(f"{self._table_name}, {position}: {error}.") from error
            self.unreadable += rows
            if len(self.first_faults) < 5:
                self.first_faults.append((position, str(error)))
            return None, f"{position}: {error}"
        if date:
            self.readable += rows
            self.without_month += rows * (len(date) == 4 and needs_order(text))
            self._in_another_year += rows * (bool(year) and year != date[:4])
        return date, None

    @property
    def contradicts_years(self) -> bool:
        """Whether too many dates are in another year than the column of years says."""
        return self._in_another_year > _MAX_SHARE_IN_ANOTHER_YEAR * self.readable

    def check_readable(self) -> None:
        """Raise `InputError` if most dates cannot be read."""
        if self.unreadable > self.readable:
            position, fault = self.first_faults[0]
            raise InputError(
                f"{self._table_name}, {position}: {fault}. "
                f"{self.unreadable:,} of {count(self.unreadable + self.readable, 'date')} cannot be read."
            )

    def finish(self, request: Request, year_heading: str | None) -> None:
        """Stop the build if the column as a whole cannot be trusted, and say what was lost otherwise."""
        self.check_readable()
        if year_heading and self.contradicts_years:
            raise InputError(
                f"{self._table_name}: {self._heading!r} and {year_heading!r} could each hold the date, and "
                f"they differ in {count(self._in_another_year, 'row')}. Name the right one in the recipe:\n"
                f"[source.columns]\n{recipe_line('uploaded', [self._heading, year_heading])}"
            )
        if self.unreadable:
            positions = some([position for position, _ in self.first_faults])
            notice(
                f"collect: {count(self.unreadable, 'date')} in {self._table_name} cannot be read, "
                f"starting with {positions}. Such rows are rejected as bad_date: {self.first_faults[0][1]}."
            )
        if self.without_month:
            request.notes.append(
                f"Only the year is kept of {count(self.without_month, 'date')} in which day and month could "
                'be either way round. Set source.date_order to "dmy" or "mdy" to keep them whole.'
            )
