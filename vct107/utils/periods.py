"""A period is a run of months, such as `2007-2009`, `2024`, `2024-Q3`, `2024-07` or `2024-07..2024-12`.

Months are counted from January of the year 0, so that periods and dates are plain ranges of integers.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from itertools import pairwise
from typing import Literal

from vct107.utils.errors import InputError

Periods = str | int | Sequence[str | int]
Unit = Literal["year", "quarter", "month"]
MONTHS_IN: dict[Unit, int] = {"year": 12, "quarter": 3, "month": 1}

_YEAR = "[12][0-9]{3}"
_END = rf"{_YEAR}(?:-Q[1-4]|-0[1-9]|-1[0-2])?"
_PERIOD = rf"{_YEAR}-{_YEAR}|{_END}(?:\.\.{_END})?"
MONTH_OR_YEAR = rf"^{_YEAR}(?:-0[1-9]|-1[0-2])?$"


def normalise_period(period: object) -> str:
    """Return the one spelling of a period as someone typed it, or raise `ValueError` with the fix."""
    text = re.sub(r"\s*[-\u2013\u2014]\s*", "-", str(period).strip().upper())
    text = re.sub(r"\s*\.\.\s*", "..", text)
    text = re.sub(rf"({_YEAR}) ?Q", r"\1-Q", text)
    text = re.sub(rf"^({_YEAR})\.\.({_YEAR})$", r"\1-\2", text)
    if not re.fullmatch(_PERIOD, text):
        raise ValueError(
            f'{period!r} is not a period; write "2007-2009", "2024", "2024-Q3", "2024-07" '
            'or "2024-07..2024-12"'
        )
    if not months_of(text):
        first, last = _ends(text)
        separator = ".." if ".." in text else "-"
        raise ValueError(f'{period!r} ends before it starts; write "{last}{separator}{first}"')
    return text


def periods_among(names: Iterable[str]) -> list[str]:
    """Return those names that are periods, each in its one spelling."""
    periods = []
    for name in names:
        with suppress(ValueError):
            periods.append(normalise_period(name))
    return periods


def in_order(periods: Iterable[str]) -> list[str]:
    """Sort periods by time. Raise `ValueError` if two of them overlap."""
    ordered = sorted(periods, key=lambda period: months_of(period).start)
    for early, late in pairwise(ordered):
        if months_of(late).start < months_of(early).stop:
            raise ValueError(f"{early} and {late} overlap; put each year or month in one period only")
    return ordered


def read_periods(periods: Periods) -> str | list[str]:
    """Read the value of `--periods`. Return "auto", a unit, or the listed periods in order."""
    if isinstance(periods, str) and (word := periods.strip().lower()) in {"auto", *MONTHS_IN}:
        return word
    listed = str(periods).split(",") if isinstance(periods, str | int) else periods
    try:
        names = in_order([normalise_period(period) for period in listed if str(period).strip()])
    except ValueError as error:
        raise InputError(f"--periods: {error}. It may also be auto, year, quarter or month.") from error
    if not names:
        raise InputError(
            "--periods is empty. Write auto, year, quarter, month, or periods such as 2023,2024."
        )
    return names


def months_of(period: str) -> range:
    first, last = _ends(period)
    return range(_months_of_end(first).start, _months_of_end(last).stop)


def years_of(period: str) -> range:
    """Return the years that a period touches."""
    months = months_of(period)
    return range(months[0] // 12, months[-1] // 12 + 1)


def years_in(periods: Iterable[str]) -> list[int]:
    return sorted({year for period in periods for year in years_of(period)})


def months_of_date(iso_date: str) -> range:
    """Return the month of an ISO date, or all twelve where it names only a year."""
    return _months_of_end(iso_date[:7])


def period_name(months: range, unit: Unit) -> str:
    """Name a run of whole years, quarters or months."""
    first, last = _end_name(months[0], unit), _end_name(months[-1], unit)
    if first == last:
        return first
    return f"{first}-{last}" if unit == "year" else f"{first}..{last}"


def last_month_of(period: str) -> str:
    """Return the ISO month with which a period ends, such as `2024-09` for `2024-Q3`."""
    return period_name(months_of(period)[-1:], "month")


def latest_month(iso_dates: Iterable[str]) -> str | None:
    """Return the month of the latest date. It is December if that year's dates have no months."""
    latest = max(iso_dates, default=None)
    return latest and last_month_of(latest[: len("2010-01")])


def decimal_year(iso_date: str) -> float:
    """Return the middle of what a date covers, in years: 2010.5 for `2010`, 2010.04 for `2010-01`."""
    if len(iso_date) < len("2010-01-01"):
        months = months_of_date(iso_date)
        return (months.start + months.stop) / 24
    day = date.fromisoformat(iso_date[:10])
    days_in_year = date(day.year, 12, 31).timetuple().tm_yday
    return day.year + (day.timetuple().tm_yday - 0.5) / days_in_year


class Calendar:
    """Find the period of a date, among periods that are in order and apart."""

    def __init__(self, periods: Sequence[str]) -> None:
        self._periods = periods
        self._months = [months_of(period) for period in periods]
        self._stops = [months.stop for months in self._months]

    def period_of(self, iso_date: str) -> str | None:
        """Return the period that holds all that the date can mean, if there is one."""
        months = months_of_date(iso_date)
        index = self._first_touched(months)
        if index is not None and months[0] in self._months[index] and months[-1] in self._months[index]:
            return self._periods[index]
        return None

    def touches(self, iso_date: str) -> bool:
        """Tell whether the date could be in some period. `2024` touches `2024-Q3`, and is not in it."""
        return self._first_touched(months_of_date(iso_date)) is not None

    def _first_touched(self, months: range) -> int | None:
        index = bisect_right(self._stops, months.start)
        return index if index < len(self._months) and self._months[index].start < months.stop else None


def _ends(period: str) -> tuple[str, str]:
    if re.fullmatch(f"{_YEAR}-{_YEAR}", period):
        return period[:4], period[5:]
    first, _, last = period.partition("..")
    return first, last or first


def _months_of_end(end: str) -> range:
    january, part = 12 * int(end[:4]), end[5:]
    if not part:
        return range(january, january + 12)
    if part.startswith("Q"):
        return range(january + 3 * int(part[1]) - 3, january + 3 * int(part[1]))
    return range(january + int(part) - 1, january + int(part))


def _end_name(month: int, unit: Unit) -> str:
    year, month_of_year = divmod(month, 12)
    if unit == "year":
        return str(year)
    return f"{year}-Q{month_of_year // 3 + 1}" if unit == "quarter" else f"{year}-{month_of_year + 1:02}"
