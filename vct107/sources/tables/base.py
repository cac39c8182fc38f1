"""Define what the readers of all formats share: a table of records, and the search for its header."""

import gzip
import math
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

from vct107.sources.tables.limits import MAX_ROW_CHARACTERS, MAX_TEXT_CHARACTERS, long_row_error
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.settings import clean_text

MAX_TITLE_ROWS = 50
_RECORDS_IN_A_BLOCK = 1024

# Given a row's cells, it returns the columns that are still needed if that row is the header.
MissingColumns = Callable[[Sequence[str]], Sequence[str]]


class Record(NamedTuple):
    """Describe one row of a table, before its columns are given a meaning."""

    position: str  # "line 7" or "row 7"
    cells: Mapping[str, object]  # By heading.
    folder: str = ""  # Where its path starts within a dataset of several tables, such as "train/".
    split: str = ""  # The split of such a dataset that it is in.


class ColumnBlock(NamedTuple):
    """Hold consecutive rows of a table as columns, which is far quicker than a record for each."""

    numbers: range  # Of their lines or rows.
    columns: dict[str, pa.Array]  # By heading.


class EmbeddedImage(NamedTuple):
    """Hold the value of a cell that holds an image file's bytes."""

    path: str  # What the source's `read_image` takes.
    size_bytes: int
    digest: str


class Table(ABC):
    """A table can be read more than once, without being held in memory."""

    name: str  # For messages.
    headings: list[str]
    unit = "row"  # What the numbers of a block count.
    header_position: str | None = None  # Where the header is, in formats that have a row for it.
    image_headings: Sequence[str] = ()  # The columns that hold image files' bytes.

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Yield the rows below the header, in order."""

    def blocks(self) -> Iterator[ColumnBlock | list[Record]]:
        """Yield the same rows, many at a time: as columns where the format allows, and else as records."""
        records = self.records()
        while block := list(islice(records, _RECORDS_IN_A_BLOCK)):
            yield block

    def records_of(self, block: ColumnBlock) -> Iterator[Record]:
        for number, cells in zip(block.numbers, pa.table(block.columns).to_pylist(), strict=True):
            yield Record(f"{self.unit} {number}", cells)

    def text(self, record: Record, heading: str) -> str:
        """Return a cell that must hold a single value, as text."""
        value = record.cells.get(heading)
        if isinstance(value, str):
            if len(value) > MAX_TEXT_CHARACTERS and value.startswith("data:"):
                # Scraped lists have images in the place of URLs. Such a row is rejected like any bad URL.
                return f"{value[:40]}...{digest(value)}"
            if len(value) > MAX_TEXT_CHARACTERS:
                raise InputError(
                    f"{self.name}, {record.position}: {heading} is past the limit of "
                    f"{MAX_TEXT_CHARACTERS:,} characters. Shorten it, or delete the row."
                )
            return value.strip()
        if isinstance(value, list | dict | bytes):
            raise InputError(
                f"{self.name}, {record.position}: {heading} should be one piece of text, not {value!r:.60}."
            )
        return as_text(value)


class Header(NamedTuple):
    """Describe a row that may be a table's header."""

    number: int  # Of its line or row, from 1.
    cells: list[str]
    delimiter: str = ""


def best_header(candidates: Iterable[Header], lacks: MissingColumns) -> Header:
    """Return the first row that lacks no column, or else the likeliest one, for an error to show."""
    nearest, best = Header(1, []), (math.inf, 0)
    for candidate in candidates:
        missing = len(lacks(candidate.cells))
        if not missing:
            return candidate
        # A title fills fewer cells than the header does, and no row below fills more.
        rank = (missing, -sum(bool(cell.strip()) for cell in candidate.cells))
        if rank < best:
            nearest, best = candidate, rank
    return nearest


def unique_headings(headings: Sequence[str]) -> list[str]:
    """Number the headings that are repeated, as in `note`, `note.1`, so that no cell hides another."""
    seen: Counter[str] = Counter()
    keys = []
    for heading in headings:
        keys.append(f"{heading}.{seen[heading]}" if heading and seen[heading] else heading)
        seen[heading] += 1
    return keys


@lru_cache(maxsize=1024)
def column_name(heading: str) -> str:
    """Return a heading without the differences of case and spacing that mean nothing."""
    name = re.sub(r"[\s_-]+", "_", clean_text(heading).lower())
    return {"licence": "license", "pageurl": "page_url"}.get(name, name)


def as_text(value: object) -> str:
    """Spell a number, a date or a truth value the same way, whichever format held it."""
    # pandas writes a column of whole numbers that has a gap as floats and NaN.
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def could_be_header(cells: Iterable[str]) -> bool:
    """Tell whether a row's cells are short enough to be headings."""
    return all(len(cell) <= MAX_TEXT_CHARACTERS for cell in cells)


def numbered_lines(file: Path, text: TextIO, first: int = 1) -> Iterator[tuple[int, str]]:
    """Yield the lines of an open file, with their numbers, without ever holding one that is too long."""
    for number, line in enumerate(iter(partial(text.readline, MAX_ROW_CHARACTERS + 1), ""), first):
        if len(line) > MAX_ROW_CHARACTERS:
            raise long_row_error(file, f"line {number}")
        yield number, line


@contextmanager
def open_text(file: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file, and turn what goes wrong while it is read into an `InputError`."""
    opener: Callable[..., Any] = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(
            file, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=""
        ) as text:
            yield text
    except UnicodeError as error:
        raise InputError(
            f'{file} is not {encoding.upper()} text. Save it as "CSV UTF-8", or name its encoding in a '
            'recipe\'s source.encoding, such as "cp1252" or "utf-16".'
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{file} is not a whole gzip file ({error}). Compress it again.") from error
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}.") from error
