"""Give a table's cells their meaning, whether they come from a file or from a DataFrame."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from vct107.sources.base import Request
from vct107.sources.columns import Columns
from vct107.sources.date_column import DateColumn
from vct107.sources.splits import sides_of, split_named
from vct107.sources.table_photos import MISSING_VALUES, ROUNDED_NUMBER, URL
from vct107.sources.tables.base import column_name
from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107.utils.settings import clean_text
from vct107_bench.auditing.reading.columns import flag, note_guesses
from vct107_bench.auditing.reading.options import ReadOptions, in_flags
from vct107_bench.auditing.reading.rows import (
    SourceRows,
    distinct,
    first_filled,
    is_filled,
    map_distinct,
    texts,
    where,
)
from vct107_bench.data.stores import Texts

MAX_OTHER_COLUMNS = 50
_MAX_SHARE_WITHOUT_MONTH = 0.25
_GAPS = MISSING_VALUES | {"", "-"}


def other_headings(headings: list[str], columns: Columns, notes: list[str]) -> list[str]:
    """Return the headings of the columns that have no role and are kept."""
    used = {"", *columns.headings.values()}
    others = [heading for heading in headings if heading not in used]
    if len(others) > MAX_OTHER_COLUMNS:
        notes.append(f"Of {len(others):,} other columns, only the first {MAX_OTHER_COLUMNS} were read.")
    return others[:MAX_OTHER_COLUMNS]


def interpret(
    rows: SourceRows, columns: Columns, position: Callable[[int], str], options: ReadOptions, notes: list[str]
) -> None:
    """Turn the cells as they were written into those that `SourceRows` describes."""
    if not len(rows):
        raise InputError(f"{rows.name} has no rows.")
    for role, column in rows.cells.items():
        rows.cells[role] = map_distinct(_CLEANERS.get(role, _without_gap), column)
    rows.others = {heading: map_distinct(_without_gap, column) for heading, column in rows.others.items()}
    _move_urls(rows)
    _read_dates(rows, columns, position, options, notes)
    _read_split(rows, columns, notes)
    note_guesses(columns, notes)


def _without_gap(text: str) -> str | None:
    cleaned = clean_text(text)
    return None if cleaned in _GAPS else cleaned


def _class_text(text: str) -> str | None:
    return clean_text(text) or None


def _id_text(text: str) -> str | None:
    return None if ROUNDED_NUMBER.fullmatch(text) else _without_gap(text)


def _path_text(text: str) -> str | None:
    """Keep the accents of a path as they were written, which is how the file system knows them."""
    return _without_gap(text) and (text if URL.match(text) else text.replace("\\", "/"))


_CLEANERS = {"label": _class_text, "predicted": _class_text, "id": _id_text, "path": _path_text}


def _move_urls(rows: SourceRows) -> None:
    """Make a URL in the column of paths the row's `url`."""
    if "path" not in rows.cells:
        return
    urls = map_distinct(lambda path: clean_text(path) if URL.match(path) else None, rows["path"])
    if is_filled(urls).any():
        rows.cells["url"] = first_filled(urls, rows["url"])
        rows.cells["path"][is_filled(urls)] = None


def _read_dates(
    rows: SourceRows, columns: Columns, position: Callable[[int], str], options: ReadOptions, notes: list[str]
) -> None:
    heading, written = columns.headings["uploaded"], rows["uploaded"]
    year_heading = next((other for other in rows.others if column_name(other) == "year"), None)
    years: Texts = np.full(len(rows), None, object)
    if year_heading and "uploaded" in columns.guessed:
        years = map_distinct(lambda year: year if year.isdigit() else None, rows.others[year_heading])
    column = DateColumn(rows.name, heading, options.date_order)
    for text in distinct(written):
        column.survey(text)
    dates, is_bad = [], np.zeros(len(rows), bool)
    for row, (text, year) in enumerate(zip(written.tolist(), years.tolist(), strict=True)):
        date, fault = column.read(text or "", position(row), year)
        dates.append(date)
        if fault:
            is_bad[row] = True
    column.check_readable()
    if year_heading and column.contradicts_years:
        raise InputError(
            f"{rows.name}: {heading!r} and {year_heading!r} could each hold the date, and they differ. "
            f"Name the right one, as in {flag('uploaded', heading)}"
        )
    _report_dates(rows.name, column, notes)
    rows.cells["uploaded"], rows.faults = texts(dates), where(is_bad, "its date cannot be read")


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


def _read_split(rows: SourceRows, columns: Columns, notes: list[str]) -> None:
    names = Counter(distinct(rows["split"]))
    unknown = [repr(name) for name in names if not split_named(name)]
    if unknown and "split" in columns.guessed:  # A column named `set` may hold anything.
        rows.others[columns.headings.pop("split")] = rows.cells.pop("split")
        return
    if len(names) == 1 and "split" not in columns.headings:  # A dataset without splits calls it all `train`.
        del rows.cells["split"]
        return
    if unknown:
        notes.append(f"These splits count as neither train nor test: {some(unknown)}.")
    sides = sides_of(names, Request(Path(), notes=notes))
    rows.cells["split"] = map_distinct(sides.get, rows["split"])
