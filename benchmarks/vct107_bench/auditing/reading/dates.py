"""Read a table's column of dates as a build does, quickly enough for a log of millions of different times."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vct107.sources.columns import Columns
from vct107.sources.date_column import DateColumn
from vct107.sources.tables.base import column_name
from vct107.utils.console import count
from vct107.utils.errors import InputError
from vct107_bench.auditing.dates import DAY_LENGTH, SECONDS_IN_A_DAY, Dates
from vct107_bench.auditing.reading.columns import flag
from vct107_bench.auditing.reading.options import ReadOptions, in_flags
from vct107_bench.auditing.text_column import Mask, TextColumn

_MAX_SHARE_WITHOUT_MONTH = 0.25
_DAY = r"\d{1,4}[-/.:]\d\d?[-/.:]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4}"
_DAY_AND_UTC_TIME = re.compile(
    rf"({_DAY})(?:T|,? )([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)?"
    r"(?: ?([AP])M)?(?:Z|\+00:00| UTC)?",
    re.ASCII,
)
# Arrow converts these two forms, in which programs write their logs. One bad date would stop it, so they
# match only days that every year has.
_ISO_TIME = (
    r"^(19|20)\d\d-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z| UTC|[-+](0\d|1[0-4])(:?[0-5]\d)?)?$"
)
_UNIX_TIME = r"^1\d{9}(\.\d+|\d{3}|\d{6}|\d{9})?$"


def read_dates(
    name: str,
    written: Dates,
    others: dict[str, TextColumn],
    columns: Columns,
    position: Callable[[int], str],
    options: ReadOptions,
    notes: list[str],
) -> tuple[Dates, Mask]:
    """Return the dates of rows that have passed `split_times`, and which of them cannot be read."""
    heading = columns.headings["uploaded"]
    year_heading = next((other for other in others if column_name(other) == "year"), None)
    years = TextColumn.empty(len(written))
    if year_heading and "uploaded" in columns.guessed:
        years = others[year_heading].map(lambda year: year if year.isdigit() else None)
    days = written.day.merged

    column = DateColumn(name, heading, options.date_order)
    for day in days.distinct:
        column.survey(day)
    first_rows = pd.Series(days.codes)[days.is_filled].drop_duplicates().index.to_numpy()
    first_row, date_of, bad_days = dict(zip(days[first_rows], first_rows.tolist(), strict=True)), {}, set()
    for (day, year), n_rows in days.counts_with(years).items():
        if day is not None:
            date_of[day], fault = column.read(day, position(first_row[day]), year, n_rows)
            if fault:
                bad_days.add(day)
    try:
        column.check_readable()
    except InputError as error:
        raise InputError(f"{error} If another column has the dates, add --column uploaded=NAME") from error
    if year_heading and column.contradicts_years:
        raise InputError(
            f"{name}: {heading!r} and {year_heading!r} could each hold the date, and they differ. "
            f"Name the right one, as in {flag('uploaded', heading)}"
        )
    _report_dates(name, column, notes)
    return _as_dates(days, date_of, written.second), days.is_in(bad_days)


def _as_dates(days: TextColumn, date_of: dict[str, str | None], seconds: NDArray[np.int32]) -> Dates:
    """Give each row its day's date. A time in an unusual form is still part of that."""
    dates = Dates.of([*map(date_of.get, days.distinct), None]).take(days.codes)
    is_whole_day = dates.day.is_in(day for day in dates.day.distinct if len(day) == DAY_LENGTH)
    return Dates(dates.day, np.where(is_whole_day, dates.second + seconds, 0))


def split_times(written: TextColumn, clean: Callable[[TextColumn], TextColumn]) -> Dates:
    """Part each time of day from its day, which `read_dates` then has to parse only once for all its rows."""
    days, seconds = TextColumn.empty(len(written)), np.zeros(len(written), np.int32)
    is_left = written.is_filled
    for pattern, as_unix in ((_ISO_TIME, _unix_of_iso), (_UNIX_TIME, _unix_of_number)):
        if is_left.any() and (is_found := written.matches(pattern)).any():
            unix = as_unix(written.take(is_found).to_arrow())
            day, seconds[is_found] = np.divmod(unix, SECONDS_IN_A_DAY)
            codes, found_days = pd.factorize(day)
            texts = pa.array(found_days.astype("datetime64[D]")).cast(pa.string())
            days = days.replaced(is_found, TextColumn(codes, [texts]))
            is_left &= ~is_found
    left = clean(written.take(is_left)).merged
    parted = [*map(_day_and_second, left.distinct), (None, 0)]  # An empty cell has the code -1.
    seconds[is_left] = np.array([second for _, second in parted], np.int32)[left.codes]
    return Dates(days.replaced(is_left, TextColumn.of(day for day, _ in parted).take(left.codes)), seconds)


def _unix_of_iso(texts: pa.StringArray) -> NDArray[np.int64]:
    length, ascii_bytes = len("2010-04-03T12:30:00"), texts.view(pa.binary())
    local = pc.binary_slice(ascii_bytes, 0, length).view(pa.string()).cast(pa.timestamp("s"))
    zones = pc.ascii_ltrim(pc.binary_slice(ascii_bytes, length, 99).view(pa.string()), ".0123456789")
    offsets = TextColumn.of_arrow(zones).computed(lambda part: [*map(_offset_s, part.to_pylist())], 0)
    return np.asarray(local.cast(pa.int64()).to_numpy() - offsets)


@cache
def _offset_s(zone: str) -> int:
    if not zone.startswith(("+", "-")):
        return 0
    return int(f"{zone[0]}1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0))


def _unix_of_number(texts: pa.StringArray) -> NDArray[np.int64]:
    return np.asarray(pc.utf8_slice_codeunits(texts, 0, 10).cast(pa.int64()).to_numpy())


def _day_and_second(text: str) -> tuple[str, int]:
    match = _DAY_AND_UTC_TIME.fullmatch(text)
    if not match:
        return text, 0
    day, hour, minute, second, half = match.groups()
    hours = int(hour) % 12 + (12 if half == "P" else 0) if half else int(hour)
    return day, 3600 * hours + 60 * int(minute) + int(second or 0)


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
