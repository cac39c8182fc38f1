"""Gather a table's cells into columns of text, a block of rows at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vct107.sources.columns import Columns
from vct107.sources.huggingface_table import DatasetTable
from vct107.sources.table_photos import FOOTER, MAX_CELL_CHARACTERS, URL, is_footer
from vct107.sources.tables.base import ColumnBlock, EmbeddedImage, Record, Table, as_text, unique_headings
from vct107.utils.errors import InputError
from vct107.utils.threads import map_ahead
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.cells import as_texts, interpret, other_headings, written_dates
from vct107_bench.auditing.reading.options import ReadOptions
from vct107_bench.auditing.reading.rows import SourceRows
from vct107_bench.auditing.text_column import Mask, TextColumn

_NESTED = (list, dict, bytes)
_MAY_BE_BLANK = "[^!-~]*"


class _Block(NamedTuple):
    """Some consecutive rows."""

    cells: dict[str, TextColumn]  # By role.
    others: dict[str, TextColumn]  # By heading.
    positions: Sequence[str] | range  # Each row's, or its number in the table's `unit`.


def read_records(table: Table, columns: Columns, options: ReadOptions, notes: list[str]) -> SourceRows:
    others = other_headings(unique_headings(table.headings), columns, notes)

    def gather(rows: ColumnBlock | list[Record]) -> tuple[Dates, _Block]:
        block = None if isinstance(rows, list) else _of_columns(rows, columns.headings, others)
        if block is None:
            records = rows if isinstance(rows, list) else list(table.records_of(rows))
            block = _of_records(table, records, columns.headings, others)
        return written_dates(block.cells.pop("uploaded")), block

    gathered = list(map_ahead(gather, table.blocks(), 2))  # Meanwhile, this thread parses the next.
    blocks = [block for _, block in gathered]
    positions = [block.positions for block in blocks]
    starts = np.cumsum([0, *map(len, positions)]).tolist()
    if not starts[-1]:
        raise InputError(f"{table.name} has no rows.")

    def position(row: int) -> str:
        block = bisect_right(starts, row) - 1
        place = positions[block][row - starts[block]]
        return place if isinstance(place, str) else f"{table.unit} {place}"

    dates = Dates.joined([each for each, _ in gathered])
    gathered.clear()
    cells, other_cells = _joined([each.cells for each in blocks]), _joined([each.others for each in blocks])
    return interpret(table.name, dates, cells, other_cells, columns, position, options, notes)


def _joined(blocks: list[dict[str, TextColumn]]) -> dict[str, TextColumn]:
    """Return the whole columns. It empties the blocks, so that no column is held twice."""
    return {name: TextColumn.joined([block.pop(name) for block in blocks]) for name in list(blocks[0])}


def _of_columns(block: ColumnBlock, roles: dict[str, str], others: list[str]) -> _Block | None:
    """Take a block whole, or return None if a row may be empty or a total, or a cell is unusual."""
    n_rows, texts = len(block.numbers), {}
    for heading, values in block.columns.items():
        if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
            if any(heading == its and role != "confidence" for role, its in roles.items()):
                return None
            texts[heading] = TextColumn.empty(n_rows)
        elif heading in others or heading in roles.values() or not texts:
            try:
                cells = as_texts(values)
            except (pa.ArrowException, OverflowError, ValueError):  # The table's records name the fault.
                return None
            if (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_CELL_CHARACTERS:
                return None
            texts[heading] = TextColumn.of_arrow(cells)
    cells = {role: texts[heading] for role, heading in roles.items()}
    if not _all_rows_count([texts.get(heading) for heading in block.columns], list(cells.values())):
        return None
    return _Block(cells, {heading: texts[heading] for heading in others}, block.numbers)


def _all_rows_count(in_order: list[TextColumn | None], of_roles: list[TextColumn]) -> bool:
    """Tell whether each row surely fills a role, and starts with no word such as `Total`."""

    def is_blank(column: TextColumn) -> Mask:
        return ~column.matches("[!-~]")

    rows = np.arange(len(of_roles[0]))
    empty = rows
    for column in of_roles:
        empty = empty[is_blank(column.take(empty))]
    for first in in_order:
        if not len(rows):
            break
        if (
            first is None
            or first.take(rows).matches(f"(?i)^{_MAY_BE_BLANK}({FOOTER.pattern}){_MAY_BE_BLANK}$").any()
        ):
            return False
        rows = rows[is_blank(first.take(rows))]
    return not len(empty)


def _of_records(table: Table, records: list[Record], roles: dict[str, str], others: list[str]) -> _Block:
    cells = {role: _column(table, records, role, heading) for role, heading in roles.items()}
    counts = _rows_that_count(records, cells)
    records = list(compress(records, counts))
    kept = {role: TextColumn.of(compress(column, counts)) for role, column in cells.items()}
    if isinstance(table, DatasetTable) and "split" not in cells:
        kept["split"] = TextColumn.of(record.split for record in records)
    return _Block(
        kept,
        {name: TextColumn.of(_other_text(record.cells.get(name)) for record in records) for name in others},
        [record.position for record in records],
    )


def _column(table: Table, records: list[Record], role: str, heading: str) -> list[str]:
    if role == "path" and isinstance(table, DatasetTable):
        return [_path(table, record, heading) for record in records]
    if role == "confidence":  # A list of all classes' scores is no reason to refuse the log.
        return [_other_text(record.cells.get(heading)) for record in records]
    return [table.text(record, heading) for record in records]


def _rows_that_count(records: list[Record], cells: dict[str, list[str]]) -> list[bool]:
    """Tell which records are rows. As in a build, empty ones and totals are not."""
    return [
        all(row) or (any(row) and not is_footer(record, list(compress(cells, row))))
        for record, row in zip(records, zip(*cells.values(), strict=True), strict=True)
    ]


def _path(table: Table, record: Record, heading: str) -> str:
    if isinstance(cell := record.cells.get(heading), EmbeddedImage):
        return cell.path
    path = table.text(record, heading)
    starts_in_folder = record.folder and path and not (path.startswith("/") or URL.match(path))
    return record.folder + path if starts_in_folder else path


def _other_text(cell: object) -> str:
    if isinstance(cell, _NESTED):
        return ""
    text = cell.strip() if isinstance(cell, str) else as_text(cell)
    return text if len(text) <= MAX_CELL_CHARACTERS else ""
