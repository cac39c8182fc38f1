"""Show users messages and progress, which go through `logging`, and tables of results.

The logger is "vct107". Its messages show on standard error until a program sets up its own logging.
"""

import html
import io
import logging
import multiprocessing
import os
import shlex
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from vct107.utils.url_secrets import without_secrets

Advance = Callable[[int], None]

_LOG_EVERY_S = 15.0
_REDRAW_EVERY_S = 0.25

_shown_bars: ContextVar[Progress | None] = ContextVar("shown_bars", default=None)


class _DefaultHandler(logging.Handler):
    """Write to standard error, unless the program's own logging already shows the message."""

    def emit(self, record: logging.LogRecord) -> None:
        streams = (getattr(handler, "stream", None) for handler in logging.root.handlers)
        if not (_logger.propagate and any(stream in (sys.stderr, sys.stdout) for stream in streams)):
            # In one write, since workers share the stream.
            print(f"{record.getMessage()}\n", end="", file=sys.stderr, flush=True)


_logger = logging.getLogger("vct107")
_logger.addHandler(_DefaultHandler())
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def quieten_libraries() -> None:
    """Turn off other libraries' bars and load reports, unless the user has asked for them."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    warnings.filterwarnings("ignore", module=r"PIL\.")  # What is wrong with an image is in its rejection.


def printable(text: str) -> str:
    """Return `text` without URLs' secrets, and with the characters that steer a terminal spelled out."""
    return "".join(
        c if c.isprintable() else c.encode("unicode_escape").decode() for c in without_secrets(text)
    )


def count(n: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, such as "2,000 photos" or "1 photo"."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def some(examples: Sequence[str]) -> str:
    """Return the start of a list, such as "a, b, c, d, e and 20 more"."""
    return ", ".join(examples[:5]) + (f" and {len(examples) - 5:,} more" if len(examples) > 5 else "")


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def shell_word(path: object) -> str:
    """Return a path as it must be typed in a command."""
    return shlex.quote(str(path))


def notice(message: str, level: int = logging.INFO) -> None:
    """Log a message for the user."""
    _logger.log(level, "%s", "\n".join(map(printable, message.split("\n"))))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, align: str) -> None:
    """Print cells as plain text. `align` has an `l` or an `r` for each column."""
    # A pipe has no width, and a figure folded over two lines cannot be searched for.
    Console(width=None if sys.stdout.isatty() else 1000).print(_table(header, rows, align))


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, align: str) -> str:
    """Return a table as plain text that is never folded, for a message."""
    Console(file=(text := io.StringIO()), width=100_000, color_system=None).print(_table(header, rows, align))
    return text.getvalue().rstrip()


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, side in zip(header, align, strict=True):
        table.add_column(Text(printable(name)), justify="left" if side == "l" else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


@contextmanager
def progress(name: str, total: int) -> Iterator[Advance]:
    """Show progress and time left: a bar on a terminal or in a notebook, and a line now and then in a log."""
    if _is_in_notebook() and _logger.isEnabledFor(logging.INFO):
        with _notebook_progress(name, total) as advance:
            yield advance
        return
    is_shown = sys.stderr.isatty() and _logger.isEnabledFor(logging.INFO)
    if not is_shown or multiprocessing.parent_process():  # Workers' bars would garble each other.
        yield _log_progress(name, total)
        return
    with _bars() as bars:
        task = bars.add_task(name, total=total)
        try:
            yield lambda n: bars.advance(task, n)
        finally:
            bars.remove_task(task)


@contextmanager
def _bars() -> Iterator[Progress]:
    """Yield the terminal's display of bars. Bars that run at once share it, and each has a line."""
    if shown := _shown_bars.get():
        yield shown
        return
    name = TextColumn("{task.description}")
    columns = (name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("left"))
    with Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=300) as bars:
        token = _shown_bars.set(bars)
        try:
            yield bars
        finally:
            _shown_bars.reset(token)


def _is_in_notebook() -> bool:
    """Tell whether this process is a Jupyter kernel.

    Only a kernel has loaded these modules, so asking costs no import.
    """
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _notebook_progress(name: str, total: int) -> Iterator[Advance]:
    """Draw an HTML bar, which needs no widgets, from the first step until the work ends."""
    handle = sys.modules["IPython"].display.DisplayHandle()
    done, started, drawn_at = 0, time.monotonic(), None

    def advance(n: int) -> None:
        nonlocal done, drawn_at
        done, now = done + n, time.monotonic()
        if done and (drawn_at is None or now - drawn_at >= _REDRAW_EVERY_S):
            text = (
                f"{done:,} of {total:,}, about {duration((now - started) * max(0, total - done) / done)} left"
            )
            bar = f'{html.escape(name)} <progress value="{done}" max="{total}"></progress> {text}'
            show = handle.display if drawn_at is None else handle.update
            show({"text/html": bar, "text/plain": f"{name}: {text}"}, raw=True)
            drawn_at = now

    try:
        yield advance
    finally:
        if drawn_at is not None:
            handle.update({"text/plain": ""}, raw=True)


def _log_progress(name: str, total: int) -> Advance:
    # The pace is that of the last few minutes, counted from the first step: loading a model is no guide.
    marks: deque[tuple[float, int]] = deque(maxlen=20)
    done = 0

    def advance(n: int) -> None:
        nonlocal done
        done += n
        now = time.monotonic()
        if n and not marks:
            marks.append((now, done))
        elif n and done < total and now - marks[-1][0] >= _LOG_EVERY_S:
            since, done_then = marks[0]
            left = duration((now - since) * (total - done) / (done - done_then))
            notice(f"{name}: {done:,} of {total:,}, about {left} left")
            marks.append((now, done))

    return advance
