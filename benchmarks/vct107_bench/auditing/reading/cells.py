"""Give a table's cells their meaning, whether they come from a file or from a DataFrame."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from vct107.sources.base import Request
from vct107.sources.columns import Columns, owner_columns
from vct107.sources.owners import OwnerSpellings, without_decimals
from vct107.sources.splits import sides_of, split_in_name, split_named
from vct107.sources.table_photos import GAPS, ROUNDED_NUMBER, URL
from vct107.sources.tables.base import as_text
from vct107.utils.console import some
from vct107.utils.errors import InputError
from vct107.utils.settings import clean_text
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.columns import flag, note_guesses
from vct107_bench.auditing.reading.dates import read_dates, split_times
from vct107_bench.auditing.reading.options import ReadOptions
from vct107_bench.auditing.reading.rows import SourceRows
from vct107_bench.auditing.text_column import TextColumn

MAX_OTHER_COLUMNS = 50
# No cleaner changes any other text. Gaps have up to four characters.
_MAY_NEED_CLEANING = r"[^ -~]|^ | $|\\|^.{0,4}$|^-?\d+[.,]0+$|[eE]\+\d\d$"


def other_headings(headings: list[str], columns: Columns, notes: list[str]) -> list[str]:
    """Return the headings of the columns that have no role and are kept."""
    used = {"", *columns.headings.values()}
    others = [heading for heading in headings if heading not in used]
    if len(others) > MAX_OTHER_COLUMNS:
        notes.append(f"Of {len(others):,} other columns, only the first {MAX_OTHER_COLUMNS} were read.")
    return others[:MAX_OTHER_COLUMNS]


def as_texts(values: pa.Array) -> pa.StringArray:
    """Spell Arrow's values as `as_text` does, but times in UTC. Python sees only those of rare kinds."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_texts(values.dictionary_decode())
    if pa.types.is_timestamp(kind):
        texts = values.cast(pa.timestamp(kind.unit)).cast(pa.string())
        is_whole = pc.ends_with(
            texts, {"ms": ".000", "us": ".000000", "ns": ".000000000"}.get(kind.unit, ".")
        )
        return pc.if_else(is_whole, pc.binary_slice(texts.view(pa.binary()), 0, 19).view(pa.string()), texts)
    if pa.types.is_floating(kind):
        numbers = values.cast(pa.float64())
        sizes = pc.abs(numbers)
        is_odd = pc.invert(pc.and_(pc.greater_equal(sizes, 1e-4), pc.less(sizes, 1e10))).fill_null(False)
        return pc.replace_with_mask(numbers.cast(pa.string()), is_odd, _spelled(numbers.filter(is_odd)))
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.bool_()) or pa.types.is_integer(kind):
        return values.cast(pa.string())
    return _spelled(values)


def _spelled(values: pa.Array) -> pa.StringArray:
    if pa.types.is_null(values.type):
        return values.cast(pa.string())
    coded = values.dictionary_encode()
    return pa.array(map(as_text, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def written_dates(column: TextColumn) -> Dates:
    """Return a block's dates for `interpret`, in a fraction of the memory that their text takes."""
    return split_times(column, lambda cells: _cleaned(cells, _without_gap))


def interpret(
    name: str,
    dates: Dates,
    cells: dict[str, TextColumn],
    others: dict[str, TextColumn],
    columns: Columns,
    position: Callable[[int], str],
    options: ReadOptions,
    notes: list[str],
) -> SourceRows:
    """Turn the cells as they were written, by role and by heading, into those that `SourceRows` describes."""
    for role, column in cells.items():
        cells[role] = _cleaned(column, _CLEANERS.get(role, _without_gap))
    if "owner" in cells:
        cells["owner"] = cells["owner"].map(OwnerSpellings().settled)
    for heading, column in others.items():
        others[heading] = _cleaned(column, _without_gap)
    dates, is_bad = read_dates(name, dates, others, columns, position, options, notes)
    faults = TextColumn.where(is_bad, "its date cannot be read")
    rows = SourceRows(name=name, dates=dates, cells=cells, others=others, faults=faults)
    _move_urls(rows)
    _check_owners(rows, columns)
    _read_split(rows, columns, notes)
    note_guesses(columns, notes)
    return rows


def _cleaned(column: TextColumn, clean: Callable[[str], str | None]) -> TextColumn:
    return column.map_matching(_MAY_NEED_CLEANING, lambda text: clean(text.strip()))


def _without_gap(text: str) -> str | None:
    cleaned = clean_text(text)
    return None if cleaned in GAPS else cleaned


def _class_text(text: str) -> str | None:
    return without_decimals(clean_text(text)) or None


def _owner_text(text: str) -> str | None:
    return _without_gap(without_decimals(text))


def _id_text(text: str) -> str | None:
    return None if ROUNDED_NUMBER.fullmatch(text) else _without_gap(without_decimals(text))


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
    if (is_url := rows["path"].matches(f"(?i)^{URL.pattern}")).any():
        rows.cells["url"] = _cleaned(rows["path"].only(is_url), clean_text).or_else(rows["url"])
        rows.cells["path"] = rows["path"].only(~is_url)


def _check_owners(rows: SourceRows, columns: Columns) -> None:
    """Refuse an empty column of owners beside a filled one, which the intervals would then ignore."""
    filled = [heading for heading in owner_columns(rows.others) if rows.others[heading].is_filled.any()]
    if filled and "owner" in columns.headings and not rows["owner"].is_filled.any():
        raise InputError(
            f"{rows.name}: {columns.headings['owner']!r} is empty, and {filled[0]!r} may hold the owner. "
            f"Add {flag('owner', filled[0])}, or --column owner= to read no owners."
        )


def _read_split(rows: SourceRows, columns: Columns, notes: list[str]) -> None:
    names = rows["split"].distinct
    unknown = [name for name in names if not split_named(name)]
    # A column named `set` may hold anything.
    if unknown and "split" in columns.guessed and not any(map(split_in_name, names)):
        rows.others[columns.headings.pop("split")] = rows.cells.pop("split")
        return
    # A dataset without splits calls it all `train`.
    if "split" in columns.turned_off or (len(names) == 1 and "split" not in columns.headings):
        rows.cells.pop("split", None)
        return
    if unknown:
        notes.append(f"These splits count as neither train nor test: {some([*map(repr, unknown)])}.")
    sides = sides_of(names, Request(Path(), notes=notes))
    rows.cells["split"] = rows["split"].map(lambda name: sides.get(name, name))
