"""Read text tables whose cells are parted by commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vct107.sources.tables.base import (
    MAX_TITLE_ROWS,
    ColumnBlock,
    Header,
    MissingColumns,
    Record,
    Table,
    best_header,
    could_be_header,
    numbered_lines,
    open_text,
    unique_headings,
)
from vct107.sources.tables.limits import MAX_ROW_CHARACTERS, check_columns, long_row_error
from vct107.utils.errors import InputError
from vct107.utils.settings import clean_text

_BLOCK_CHARACTERS = 2**22


class DelimitedTable(Table):
    """Read a CSV or TSV file, whose delimiter and header line are found by looking."""

    unit = "line"

    def __init__(self, file: Path, lacks: MissingColumns, encoding: str) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        self._file, self._encoding = file, encoding
        with open_text(file, encoding) as text:
            self._header = best_header(_possible_headers(file, text), lacks)
        self.name, self.header_position = str(file), f"line {self._header.number}"
        self.headings = [clean_text(cell) for cell in self._header.cells]
        self.delimiter = self._header.delimiter

    def records(self) -> Iterator[Record]:
        with open_text(self._file, self._encoding) as text:
            lines = islice(numbered_lines(self._file, text), self._header.number, None)
            yield from (record for record, _ in self._records(lines, self._header.number + 1) if record)

    def blocks(self) -> Iterator[ColumnBlock | list[Record]]:
        """Let Arrow parse each block of lines, unless it might read one otherwise than `records` does."""
        if not "".join(self.headings[-1:]):  # Without a last heading, whether a row is sound depends on all.
            yield from super().blocks()
            return
        with open_text(self._file, self._encoding) as text:
            line = 1 + sum(1 for _ in islice(numbered_lines(self._file, text), self._header.number))
            while content := text.read(_BLOCK_CHARACTERS):
                content += text.readline(MAX_ROW_CHARACTERS + 1)
                if block := self._plain_block(content, line):
                    line = block.numbers.stop
                    yield block
                else:
                    records, line = self._records_of_block(content, text, line)
                    yield records

    def _plain_block(self, content: str, line: int) -> ColumnBlock | None:
        """Parse lines of which each is one whole row with sound quotes, or else return None."""
        _, header, delimiter = self._header
        data = content.encode(errors="replace")
        if len(data) > MAX_ROW_CHARACTERS or (b'"' in data and not _has_plain_quotes(data, delimiter)):
            return None
        names = [str(index) for index in range(len(header))]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:  # A row has too few cells, or too many.
            return None
        columns = [column.combine_chunks() for column in table.columns]
        below = zip(columns[1:], header[1:], strict=True)
        if all(pc.any(pc.ends_with(column, heading)).as_py() for column, heading in below):
            return None  # The header may be repeated.
        keys = unique_headings(self.headings)
        return ColumnBlock(range(line, line + len(table)), dict(zip(keys, columns, strict=True)))

    def _records_of_block(self, content: str, text: TextIO, line: int) -> tuple[list[Record], int]:
        """Return a block's records, of which the last may go on in `text`, and the next line's number."""
        lines = list(numbered_lines(self._file, io.StringIO(content, newline=""), line))
        stop, records = line + len(lines), []
        for record, next_line in self._records(chain(lines, numbered_lines(self._file, text, stop)), line):
            if record:
                records.append(record)
            if next_line >= stop:
                break
        return records, next_line

    def _records(self, numbered: Iterator[tuple[int, str]], line: int) -> Iterator[tuple[Record | None, int]]:
        """Yield each row from `line` on, or None for a repeated header, with the number of the next line."""
        _, header, delimiter = self._header
        keys, padding = unique_headings(self.headings), [""] * len(header)
        width = max((index for index, heading in enumerate(header, 1) if heading.strip()), default=0)
        first_line, ragged, overflow_line = line, False, 0

        def lines() -> Iterator[str]:
            """Yield the lines, and limit the size of a row, which starts at `line` and may span many."""
            characters = 0
            for number, content in numbered:
                characters = len(content) if number == line else characters + len(content)
                if characters > MAX_ROW_CHARACTERS:
                    raise long_row_error(self._file, f"line {line}")
                yield content

        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                # Notes in a column without a heading are sound only where a spreadsheet filled out every row.
                ragged |= len(cells) < len(header) and any(cells)
                overflows = len(cells) > width and any(cell.strip() for cell in cells[width:])
                if overflows:
                    overflow_line = line
                if (overflows and len(cells) > len(header)) or (overflow_line and ragged):
                    raise InputError(
                        f"{self.name}, line {overflow_line}: the row has more cells than the header's "
                        f"{width}. Put quotes around a value that holds {delimiter!r}."
                    )
                next_line = first_line + reader.line_num
                if next_line > line + 1 and _swallows_rows(cells, delimiter):
                    raise csv.Error("a quote that opens here closes in a later row")
                record = Record(f"line {line}", dict(zip(keys, cells + padding, strict=False)))
                yield None if _is_repeated_header(header, cells) else record, next_line
                line = next_line
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line}: {error}. "
                "Close each quote, and double a quote that is inside a value."
            ) from error


def _has_plain_quotes(data: bytes, delimiter: str) -> bool:
    """Tell whether quotes stand only around whole cells of one line, or doubled within those."""
    ends = rf"{re.escape(delimiter)}\r\n"
    cell = rf'(?:[^"{ends}]*|"(?:[^"\r\n]|"")*")'
    return bool(pc.match_substring_regex(pa.scalar(data), rf"^(?:{cell}[{ends}])*{cell}$").as_py())


def _is_repeated_header(header: list[str], cells: list[str]) -> bool:
    """Tell whether a row repeats the header, as in joined files. The first cell may differ by a BOM."""
    return cells[1:] == header[1:]


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Tell whether each line of a record could be a row. With commas, that happens to honest prose."""
    lines = delimiter.join(cells).splitlines()
    return delimiter != "," and all(line.count(delimiter) == len(cells) - 1 for line in lines)


def _possible_headers(file: Path, text: TextIO) -> Iterator[Header]:
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|"]  # A heading holds a comma sooner than a tab or a semicolon.
    for number, line in islice(numbered_lines(file, text), MAX_TITLE_ROWS + 1):
        try:
            # The header alone is sniffed: it has no stray commas, where values and titles may.
            delimiter = sniffer.sniff(line[:2000].rstrip("\r\n"), delimiters=",;\t|").delimiter
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue  # A title or an empty line.
        check_columns(f"{file}, line {number}", len(cells))
        if could_be_header(cells):
            yield Header(number, cells, delimiter)
