"""Helpers for reports of periods: the classes that were left out, and tables and axes for many periods."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from matplotlib.axis import Axis

from vct107.utils.console import count, some
from vct107_bench.data.coverage import GONE, NEW, TOO_RARE
from vct107_bench.results.blocks import Block, Detail, Table
from vct107_bench.results.classes import in_class_order

_COLUMNS_AT_ONCE = 6
_MOST_CLASSES_LISTED = 30
_MOST_TICKS = 24


def classes_left_out(details: Mapping[str, Any], consequence: str) -> Iterator[Block]:
    """Name the periods and classes that a record leaves out. `consequence` says what follows from it."""
    thin, left_out = details.get("thin_periods"), details.get("left_out")
    if thin:
        yield f"Left out, since fewer than two classes have enough images there: {some(thin)}."
    if not left_out:
        return
    periods, enough = details["periods"], details["enough"]
    needed = " and ".join(
        f"{n} {side}" for side, n in (("training", enough["train"]), ("test", enough["test"])) if n
    )
    yield (
        f"{len(left_out):,} of {count(details['classes_in_all'], 'class', 'classes')} lack the {needed} "
        f"images that a class needs to count in a period. {consequence}"
    )
    # Classes that come or go are the news, so they are listed rather than a long tail of rare ones.
    labels = sorted(left_out, key=lambda label: {*left_out[label].values()} == {TOO_RARE})
    listed = in_class_order(labels[:_MOST_CLASSES_LISTED])
    rows = [[label, _status(left_out[label], periods)] for label in listed]
    yield Table(["class", "left out because it is"], rows, left=2, name="classes-left-out")
    if more := len(labels) - len(rows):
        yield f"The result records name {more:,} more, under details.left_out."


def left_out_detail(details: Mapping[str, Any], consequence: str) -> Iterator[Block]:
    """Yield `classes_left_out` under a title of its own, if a record leaves anything out."""
    if blocks := [*classes_left_out(details, consequence)]:
        yield Detail("What is left out for want of images")
        yield from blocks


def in_parts(table: Table) -> Iterator[Table]:
    """Cut a table with a column for each period into tables that fit a terminal."""
    for start in range(1, len(table.header), _COLUMNS_AT_ONCE):
        header, *rows = ([r[0], *r[start : start + _COLUMNS_AT_ONCE]] for r in (table.header, *table.rows))
        yield table._replace(header=header, rows=rows)


def label_periods(axis: Axis, periods: Sequence[str]) -> None:
    """Name the periods along an axis: slanted where they would touch, and only some where they are many."""
    step = -(-len(periods) // _MOST_TICKS)
    axis.set_ticks(range(0, len(periods), step), periods[::step])
    if axis.axis_name == "x" and len(periods) * max(map(len, periods)) > 30:  # type: ignore[attr-defined]
        for label in axis.get_ticklabels():
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")


def _status(reasons: Mapping[str, str], periods: Sequence[str]) -> str:
    """Describe a class, as in "new in 2024-Q3; too rare in 2025-Q1"."""
    there = [period for period in periods if reasons.get(period) not in {NEW, GONE}]
    rare = [
        [*run] for is_rare, run in groupby(periods, lambda period: reasons.get(period) == TOO_RARE) if is_rare
    ]
    if len(there) == 1 and rare:
        return f"only in {there[0]}, and too rare there"
    parts = []
    if NEW in reasons.values():
        parts.append(f"new in {there[0]}")
    if GONE in reasons.values():
        parts.append(f"gone after {there[-1]}")
    if rare:
        spans = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in rare]
        parts.append(f"too rare in {some(spans)}")
    return "; ".join(parts)
