"""Read a table's column of dates as a build does, quickly enough for a log of a million different times."""

import re
import sys
from collections.abc import Callable

import numpy as np

from vct107.sources.columns import Columns
from vct107.sources.date_column import DateColumn
from vct107.sources.tables.base import column_name
from vct107.utils.console import count
from vct107.utils.errors import InputError
from vct107_bench.auditing.reading.columns import flag
from vct107_bench.auditing.reading.options import ReadOptions, in_flags
from vct107_bench.auditing.reading.rows import SourceRows, map_distinct, texts, where

_MAX_SHARE_WITHOUT_MONTH = 0.25
_DAY = r"\d{1,4}[-/.:]\d\d?[-/.:]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4}"
_DAY_AND_UTC_TIME = re.compile(
    rf"({_DAY})(?:T|,? )([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)?"
    r"(?: ?([AP])M)?(?:Z|\+00:00| UTC)?",
    re.ASCII,
)


def read_dates(
    rows: SourceRows, columns: Columns, position: Callable[[int], str], options: ReadOptions, notes: list[str]
) -> None:
    """Put the rows' dates into ISO 8601, and give a fault to each row whose date cannot be read."""
    heading = columns.headings["uploaded"]
    year_heading = next((other for other in rows.others if column_name(other) == "year"), None)
    years = [None] * len(rows)
    if year_heading and "uploaded" in columns.guessed:
        years = map_distinct(
            lambda year: year if year.isdigit() else None, rows.others[year_heading]
        ).tolist()
    written = [_day_and_time(text or "") for text in rows["uploaded"].tolist()]
    column = DateColumn(rows.name, heading, options.date_order)
    for day in {day for day, _ in written}:
        column.survey(day)
    dates, is_bad = [], np.zeros(len(rows), bool)
    for row, ((day, time), year) in enumerate(zip(written, years, strict=True)):
        date, fault = column.read(day, position(row), year)
        dates.append(date + time if date and len(date) == len("2010-04-03") else date)
        if fault:
            is_bad[row] = True
    try:
        column.check_readable()
    except InputError as error:
        raise InputError(f"{error} If another column has the dates, add --column uploaded=NAME") from error
    if year_heading and column.contradicts_years:
        raise InputError(
            f"{rows.name}: {heading!r} and {year_heading!r} could each hold the date, and they differ. "
            f"Name the right one, as in {flag('uploaded', heading)}"
        )
    _report_dates(rows.name, column, notes)
    rows.cells["uploaded"], rows.faults = texts(dates), where(is_bad, "its date cannot be read")


def _day_and_time(text: str) -> tuple[str, str]:
    """Part a time of day in UTC from its day, which then has to be parsed only once for all its rows."""
    match = _DAY_AND_UTC_TIME.fullmatch(text)
    if not match:
        return text, ""
    day, hour, minute, second, half = match.groups()
    if half:
        hour = str(int(hour) % 12 + (12 if half == "P" else 0))
    time = f"T{hour:0>2}:{minute}:{second or '00'}Z"
    return sys.intern(day), "" if time == "T00:00:00Z" else time


def _report_dates(name: str, column: DateColumn, notes: list[str]) -> None:
    unclear = f"the day and the month of {count(column.without_month, 'date')} could be either way round"
    if column.without_month > _MAX_SHARE_WITHOUT_MONTH * column.readable:
        raise InputError(f"{name}: {unclear}. Add --date-order dmy or --date-order mdy.")
    if column.without_month:
        notes.append(f"Only the year was kept where {unclear}.")
    if column.unreadable:
        position, fault = column.first_faults[0]
        notes.append(
            in_flags(f"{count(column.unreadable, 'date')} cannot be read, as in {position}: {fault}.")
        )
