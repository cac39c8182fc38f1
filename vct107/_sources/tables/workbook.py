"""Spreadsheets: Excel's formats and OpenDocument."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from vct107._errors import InputError
from vct107._settings import clean_text
from vct107._sources.tables.base import (
    MAX_TITLE_ROWS,
    Header,
    Lacking,
    Record,
    Table,
    as_text,
    best_header,
    distinct,
)


class SeveralSheetsError(InputError):
    """More than one sheet of a workbook could be the table. `sheets` names them."""

    sheets: list[str]


class SheetTable(Table):
    """The sheet that is named, or else the only visible one whose header has the needed columns."""

    def __init__(self, file: Path, lacks: Lacking, sheet: str | None) -> None:
        found = [(each, best_header(_possible_headers(each), lacks)) for each in _sheets(file, sheet)]
        if not found:
            raise InputError(
                f"{file} has no sheet with anything in it. Add a header, and a row for each image."
            )
        if len(fitting := [each.name for each, header in found if not lacks(header.cells)]) > 1:
            error = SeveralSheetsError(
                f"{file}: the sheets {' and '.join(map(repr, fitting))} could each be the table. "
                f'Join them, or name one in the recipe\'s [source]: sheet = "{fitting[0]}"'
            )
            error.sheets = fitting
            raise error
        self._sheet, self._header = min(found, key=lambda pair: (len(lacks(pair[1].cells)), -pair[0].height))
        self.name = f"{file}, sheet {self._sheet.name!r}"
        self.headings, self.header_place = self._header.cells, f"row {self._header.number}"

    def records(self) -> Iterator[Record]:
        keys = distinct(self.headings)
        for number, cells in islice(_rows(self._sheet), self._header.number, None):
            if cells != self.headings:  # Tables that were pasted together repeat their header.
                yield Record(f"row {number}", dict(zip(keys, cells, strict=False)))


def _sheets(file: Path, name: str | None) -> list[CalamineSheet]:
    try:
        with CalamineWorkbook.from_path(file) as workbook:
            if name is not None and name not in workbook.sheet_names:
                sheets = ", ".join(map(repr, workbook.sheet_names))
                raise InputError(f"{file} has no sheet {name!r}. Set source.sheet to one of {sheets}.")
            visible = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            found = [workbook.get_sheet_by_name(each) for each in ([name] if name else visible)]
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{file} is not a readable spreadsheet ({error}). Save it again, without a password."
        ) from error
    return [sheet for sheet in found if sheet.height]


def _possible_headers(sheet: CalamineSheet) -> Iterator[Header]:
    for number, cells in islice(_rows(sheet), MAX_TITLE_ROWS + 1):
        yield Header(number, [clean_text(as_text(cell)) for cell in cells])


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[object]]]:
    """Yield each row with its number. A cell that is merged downwards gives its value to all its rows."""
    first_column = sheet.start[1] if sheet.start else 0  # Empty rows above are given; empty columns are not.
    merged = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged[row].append(left - first_column)
    above: list[object] = []
    for row, values in enumerate(sheet.iter_rows()):
        cells: list[object] = list(values)
        for column in merged.get(row, ()):
            if 0 <= column < len(above):
                cells[column] = above[column]
        yield row + 1, cells
        above = cells
