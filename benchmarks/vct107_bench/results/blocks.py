"""The parts of a report, and their forms in a terminal, in Markdown and in HTML. Every text stays text."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from pydantic import BaseModel

from vct107.release.card import as_markdown_text
from vct107.utils.console import print_table, printable
from vct107.utils.files import write_bytes
from vct107_bench.results.figure_files import encode, figure_style, is_our_figure
from vct107_bench.results.templates import render_template
from vct107_bench.utils.outputs import check_file


class Heading(NamedTuple):
    """The title of the blocks that follow."""

    text: str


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

    def figure(self) -> Figure:
        """Draw the figure in the style of vct107."""
        with figure_style():
            return self.draw()

    def png(self) -> bytes:
        """Return the figure as a PNG file."""
        return self._encoded("png")

    def save(self, path: Path) -> None:
        """Write the figure in the format that the path ends in. It replaces only a figure of ours."""
        content = self.png() if path.suffix == ".png" else self._encoded(path.suffix[1:])
        check_file(path, "a figure", lambda earlier: earlier == content or is_our_figure(path.name, earlier))
        write_bytes(path, content)

    def _encoded(self, format: str) -> bytes:
        with figure_style():
            return encode(self.draw(), format)


Block = Heading | Table | Plot | str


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


def short(name: str) -> str:
    """Shorten a name so that it fits in a figure."""
    return printable(name if len(name) <= 40 else f"{name[:39]}…")


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print the headings, sentences and tables to standard output."""
    for number, block in enumerate(blocks):
        if isinstance(block, Table):
            print_table(
                block.header, block.rows, align="l" * block.left + "r" * (len(block.header) - block.left)
            )
        elif isinstance(block, Heading):
            if number > 0:
                print()
            print(printable(block.text))
        elif isinstance(block, str):
            print(printable(block))


def as_markdown(blocks: Iterable[Block]) -> str:
    """Return the headings, sentences and tables as Markdown."""
    parts = []
    for block in blocks:
        if isinstance(block, Table):
            lines = [[*map(as_markdown_text, row)] for row in (block.header, *block.rows)]
            lines.insert(1, ["---" if n < block.left else "--:" for n in range(len(block.header))])
            parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
        elif isinstance(block, Heading):
            parts.append(f"## {as_markdown_text(block.text)}")
        elif isinstance(block, str):
            parts.append(as_markdown_text(block))
    return "\n\n".join(parts) + "\n"


def as_html(blocks: Iterable[Block]) -> str:
    """Return a web page that has its figures inside, and no script."""
    return _rendered("report.html.jinja", blocks)


def as_html_fragment(blocks: Iterable[Block]) -> str:
    """Return HTML for the output of a notebook's cell, where a page's own style would change the notebook."""
    # These classes keep a notebook from reading names between dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{_rendered("blocks.html.jinja", blocks)}</div>'


def _rendered(template: str, blocks: Iterable[Block]) -> str:
    return render_template(f"results/{template}", blocks=[(type(block).__name__, block) for block in blocks])
