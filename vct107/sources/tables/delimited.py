"""Read text tables whose cells are parted by commas, semicolons, tabs or bars."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from vct107.sources.tables.base import (
    MAX_TITLE_ROWS,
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


class DelimitedTable(Table):
    """Read a CSV or TSV file, whose delimiter and header line are found by looking."""

    def __init__(self, file: Path, lacks: MissingColumns, encoding: str) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        self._file, self._encoding = file, encoding
        with open_text(file, encoding) as text:
            self._header = best_header(_possible_headers(file, text), lacks)
        self.name, self.header_position = str(file), f"line {self._header.number}"
        self.headings = [clean_text(cell) for cell in self._header.cells]
        self.delimiter = self._header.delimiter

    def records(self) -> Iterator[Record]:
        keys, padding = unique_headings(self.headings), [""] * len(self.headings)
        with open_text(self._file, self._encoding) as text:
            for line, cells in self._rows(text):
                yield Record(f"line {line}", dict(zip(keys, cells + padding, strict=False)))

    def _rows(self, text: TextIO) -> Iterator[tuple[int, list[str]]]:
        """Yield each row below the header, with the number of its first line."""
        header_line, header, delimiter = self._header
        width = max((index for index, heading in enumerate(header, 1) if heading.strip()), default=0)
        line, ragged, overflow_line = header_line + 1, False, 0

        def lines() -> Iterator[str]:
            """Yield the lines, and limit the size of a row, which starts at `line` and may span many."""
            characters = 0
            for number, content in islice(numbered_lines(self._file, text), header_line, None):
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
                if header_line + reader.line_num > line and _swallows_rows(cells, delimiter):
                    raise csv.Error("a quote that opens here closes in a later row")
                if not _is_repeated_header(header, cells):
                    yield line, cells
                line = header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line}: {error}. "
                "Close each quote, and double a quote that is inside a value."
            ) from error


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
