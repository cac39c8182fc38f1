"""Give a table's cells their meaning, whether they come from a file or from a DataFrame."""

import re
from collections.abc import Callable
from pathlib import Path

from vct107.sources.base import Request
from vct107.sources.columns import Columns
from vct107.sources.splits import sides_of, split_named
from vct107.sources.table_photos import MISSING_VALUES, ROUNDED_NUMBER, URL
from vct107.utils.console import some
from vct107.utils.settings import clean_text
from vct107_bench.auditing.reading.columns import note_guesses
from vct107_bench.auditing.reading.dates import read_dates
from vct107_bench.auditing.reading.options import ReadOptions
from vct107_bench.auditing.reading.rows import (
    SourceRows,
    distinct,
    first_filled,
    is_filled,
    map_distinct,
)

MAX_OTHER_COLUMNS = 50
_WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]0+")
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
    for role, column in rows.cells.items():
        rows.cells[role] = map_distinct(_CLEANERS.get(role, _without_gap), column)
    rows.others = {heading: map_distinct(_without_gap, column) for heading, column in rows.others.items()}
    _move_urls(rows)
    read_dates(rows, columns, position, options, notes)
    _read_split(rows, columns, notes)
    note_guesses(columns, notes)


def _without_gap(text: str) -> str | None:
    cleaned = clean_text(text)
    return None if cleaned in _GAPS else cleaned


def _without_decimals(text: str) -> str:
    """Read 3.0 as 3. pandas writes a column of whole numbers that has a gap as floats."""
    whole = _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text


def _class_text(text: str) -> str | None:
    return _without_decimals(clean_text(text)) or None


def _owner_text(text: str) -> str | None:
    return _without_gap(_without_decimals(text))


def _id_text(text: str) -> str | None:
    return None if ROUNDED_NUMBER.fullmatch(text) else _without_gap(_without_decimals(text))


def _path_text(text: str) -> str | None:
    """Keep the accents of a path as they were written, which is how the file system knows them."""
    return _without_gap(text) and (text if URL.match(text) else text.replace("\\", "/"))


_CLEANERS = {
    "label": _class_text,
    "predicted": _class_text,
    "id": _id_text,
    "owner": _owner_text,
    "path": _path_text,
}


def _move_urls(rows: SourceRows) -> None:
    """Make a URL in the column of paths the row's `url`."""
    if "path" not in rows.cells:
        return
    urls = map_distinct(lambda path: clean_text(path) if URL.match(path) else None, rows["path"])
    if is_filled(urls).any():
        rows.cells["url"] = first_filled(urls, rows["url"])
        rows.cells["path"][is_filled(urls)] = None


def _read_split(rows: SourceRows, columns: Columns, notes: list[str]) -> None:
    names = distinct(rows["split"])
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
