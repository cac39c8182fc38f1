"""The parts of a report, and their forms in a terminal, in Markdown and in HTML. Every text stays text."""

import statistics
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pydantic import BaseModel
from rich.cells import cell_len

from vct107.release.card import as_markdown_text
from vct107.utils.console import printable
from vct107.utils.files import write_bytes
from vct107_bench.results.colours import ColourScale
from vct107_bench.results.figure_files import encode, encode_for_page, figure_style, is_our_figure
from vct107_bench.results.templates import render_template
from vct107_bench.results.terminal import print_in_parts, print_notes, print_text
from vct107_bench.utils.outputs import check_file

_LONGEST_IN_A_FIGURE = 300  # In characters. A label may have thousands, which no figure has room for.


class Heading(NamedTuple):
    """The title of the blocks that follow."""

    text: str


class Answer(NamedTuple):
    """What a study found, in a sentence or a few. Wherever a report yields it, it is shown first."""

    text: str
    note: str = ""  # It explains the terms that the text uses.
    tone: Literal["", "good", "bad", "unsure"] = ""  # A page colours the answer by it.


class Detail(NamedTuple):
    """The title of the blocks up to the next detail or heading. A page folds them away under it."""

    text: str
    is_long: bool = False  # Then only the page and LaTeX have the blocks, and a terminal is spared them.


class Terms(NamedTuple):
    """What the words of a table or a figure mean."""

    meanings: Mapping[str, str]

    def lines(self) -> list[str]:
        return [f"{term}: {meaning}" for term, meaning in self.meanings.items()]


class HeatMap(NamedTuple):
    """Values in colour, which a page shows as a table. A value of NaN is grey."""

    title: str
    row_label: str
    column_label: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: NDArray[np.float64]
    scale: ColourScale

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values).any())


class Table(NamedTuple):
    """A table of texts. Its first `left` columns hold words and align left, and the others hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    name: str = ""  # It goes into the name of the table's file. By default, the first column's name does.

    def with_column(self, name: str, cells: Iterable[str]) -> "Table":
        """Return the table with one more column at its end."""
        rows = [[*row, cell] for row, cell in zip(self.rows, cells, strict=True)]
        return self._replace(header=[*self.header, name], rows=rows)


class Plot(NamedTuple):
    """A figure that is drawn only when it is shown or saved."""

    name: str  # It says what the figure shows, and goes into the name of its file.
    caption: str
    draw: Callable[[], Figure]
    key: str = ""  # It tells this figure from one of the same name that shows other runs.
    maps: Sequence[HeatMap] = ()  # If the figure draws these, a page shows them in its place.

    def figure(self) -> Figure:
        """Draw the figure in the style of vct107."""
        with figure_style():
            return self.draw()

    def png(self) -> bytes:
        """Return the figure as a PNG file."""
        return self._encoded("png")

    def svg_for_page(self) -> bytes:
        """Return the figure as an SVG whose text a browser draws, in whichever script it is."""
        with figure_style():
            return encode_for_page(self.draw())

    def save(self, path: Path) -> None:
        """Write the figure in the format that the path ends in. It replaces only a figure of ours."""
        content = self.png() if path.suffix == ".png" else self._encoded(path.suffix[1:])
        check_file(path, "a figure", lambda earlier: earlier == content or is_our_figure(path.name, earlier))
        write_bytes(path, content)

    def _encoded(self, format: str) -> bytes:
        with figure_style():
            return encode(self.draw(), format)


Block = Heading | Answer | Detail | Terms | Table | HeatMap | Plot | str


class Spread(BaseModel):
    """A mean across seeds with its standard deviation. As text, it is in percent."""

    mean: float
    sd: float | None  # A single seed has none.

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread":
        values = [float(value) for value in values]
        return cls(mean=statistics.fmean(values), sd=statistics.stdev(values) if len(values) > 1 else None)

    def __str__(self) -> str:
        return points(self.mean) + ("" if self.sd is None else f" ± {100 * self.sd:.1f}")


def points(share: float) -> str:
    """Format a fraction as percentage points, with one decimal."""
    return f"{100 * share:z.1f}"


def hundredths(value: float) -> str:
    """Format a number with two decimals."""
    return f"{value:z.2f}"


def with_interval(
    value: float, interval: Sequence[float] | None, show: Callable[[float], str] = points
) -> str:
    """Format a value, followed by its interval in brackets if it has one."""
    return show(value) + (f" ({show(interval[0])} to {show(interval[1])})" if interval else "")


def figures(value: float) -> str:
    """Format an estimate to three significant figures, or as a whole number if it has more digits."""
    return f"{value:,.0f}" if value >= 99.95 else np.format_float_positional(value, 3, False, False, "-")


def wrapped(name: str, width: int = 40) -> str:
    """Break a name into lines for a figure. With wide characters, as in Chinese, they hold half as many."""
    if len(name) > _LONGEST_IN_A_FIGURE:
        name = f"{name[:_LONGEST_IN_A_FIGURE]}…"
    name = printable(name)
    return textwrap.fill(name, width // 2 if cell_len(name) > len(name) else width)


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print the headings, sentences and tables to standard output. A term is explained once."""
    printed_terms: list[str] = []
    for number, block in enumerate(_without_long_details(blocks)):
        if isinstance(block, Table):
            print_in_parts(block.header, block.rows, block.left)
        elif isinstance(block, Heading | Detail):
            if number > 0:
                print()
            print_text(block.text, "bold underline" if isinstance(block, Heading) else "underline")
        elif isinstance(block, Answer):
            print_text(block.text, "bold")
            print_notes([block.note] if block.note else [])
        elif isinstance(block, Terms):
            print_notes(line for line in block.lines() if line not in printed_terms)
            printed_terms += block.lines()
        elif isinstance(block, str):
            print_text(block)


def as_markdown(blocks: Iterable[Block]) -> str:
    """Return the headings, sentences and tables as Markdown."""
    parts = []
    for block in _without_long_details(blocks):
        if isinstance(block, Table):
            lines = [[*map(as_markdown_text, row)] for row in (block.header, *block.rows)]
            lines.insert(1, ["---" if n < block.left else "--:" for n in range(len(block.header))])
            parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
        elif isinstance(block, Heading | Detail):
            parts.append(f"{'##' if isinstance(block, Heading) else '###'} {as_markdown_text(block.text)}")
        elif isinstance(block, Answer):
            parts += map(as_markdown_text, [block.text, block.note])
        elif isinstance(block, Terms):
            parts.append("\n".join(f"- {as_markdown_text(line)}" for line in block.lines()))
        elif isinstance(block, str):
            parts.append(as_markdown_text(block))
    return "\n\n".join(filter(None, parts)) + "\n"


def as_html_fragment(blocks: Iterable[Block]) -> str:
    """Return HTML for the output of a notebook's cell, where a page's own style would change the notebook."""
    html = render_template("results/blocks.html.jinja", blocks=[*_without_long_details(blocks)])
    # These classes keep a notebook from reading names between dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _without_long_details(blocks: Iterable[Block]) -> Iterator[Block]:
    is_shown = True
    for block in blocks:
        if isinstance(block, Heading | Detail):
            is_shown = isinstance(block, Heading) or not block.is_long
        if is_shown:
            yield block
