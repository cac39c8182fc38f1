"""Fit sentences and tables to the width of a terminal. In a pipe or a file, nothing is broken into lines."""

import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from vct107.utils.console import print_table, printable

_BETWEEN_COLUMNS = 3


def print_text(text: str, style: str = "", indent: int = 0) -> None:
    """Print a paragraph. A terminal gets it in a style of rich's, and broken between words."""
    if sys.stdout.isatty():
        Console().print(Padding.indent(Text(printable(text), style), indent))
    else:
        print(" " * indent + printable(text))


def print_notes(notes: Iterable[str]) -> None:
    """Print explanations as small print."""
    for note in notes:
        print_text(note, "dim", indent=2)


def print_in_parts(header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> None:
    """Print a table, in several parts if it is wider than the terminal. Each repeats the `left` columns."""
    parts = [[*range(len(header))]]
    if sys.stdout.isatty():
        widths = [max(cell_len(printable(row[n])) for row in (header, *rows)) for n in range(len(header))]
        parts = _columns_that_fit(widths, left, Console().width)
    for number, columns in enumerate(parts):
        if number > 0:
            print()
        align = "".join("l" if n < left else "r" for n in columns)
        print_table([header[n] for n in columns], [[row[n] for n in columns] for row in rows], align=align)


def _columns_that_fit(widths: Sequence[int], left: int, room: int) -> list[list[int]]:
    """Return the columns of each part. Long names wrap in a third of the room, so that no number has to."""
    of_names = sum(min(width, room // 3) + _BETWEEN_COLUMNS for width in widths[:left])
    parts, used = [[*range(left)]], of_names
    for column in range(left, len(widths)):
        if used + widths[column] > room and len(parts[-1]) > left:
            parts.append([*range(left)])
            used = of_names
        parts[-1].append(column)
        used += widths[column] + _BETWEEN_COLUMNS
    return parts
