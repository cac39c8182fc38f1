"""Losses by the user's other columns, such as a camera or a site."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vct107_bench.auditing.findings.scores import Scores
from vct107_bench.auditing.findings.stored import as_json, number
from vct107_bench.auditing.table import Rows
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.statistics.estimates import LEVEL, Estimate
from vct107_bench.statistics.owners import balanced_weights
from vct107_bench.statistics.permutation import holm

MAX_COLUMNS, MAX_VALUES = 10, 12
MIN_IMAGES = 20  # Of a slice, in the last period.
_NUMBER = r"^[-+]?(\d{1,99}\.?\d*|\.\d+)([eE][-+]?\d\d?)?$"


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The images with one value in one column. Its accuracies weigh alike the classes that it has."""

    column: str
    value: str
    share_before: float
    share_now: float
    is_new: bool  # The baseline has too few such images, so all of the baseline stands in for them.
    accuracy_before: float
    accuracy_now: float
    loss: Estimate
    has_lost: bool = False  # Whether a loss of over the tolerance is shown, at 5% for all slices together.

    def to_dict(self) -> dict[str, Any]:
        loss = as_json(self.loss)
        shown = {name: value for name, value in vars(self).items() if name != "loss"}
        return shown | {"loss": number(self.loss.value), "interval": loss["interval"]}


def find_slices(scores: Scores, last: int, tolerance: float) -> list[Slice]:
    """Return the commonest values of each column that sorts images into groups. The worst is first."""
    rows = np.concatenate([scores.rows[scores.baseline], scores.rows[last]])
    is_late = scores.table.period[rows] == last
    by_column = []
    for column, cells in scores.table.columns.items():
        values = _grouped(cells.take(rows))
        counts = pd.Series(values.codes[is_late & values.is_filled]).value_counts()
        common = counts[counts >= MIN_IMAGES].index[:MAX_VALUES].tolist() if np.ptp(values.codes) else []
        members = [np.flatnonzero(values.codes == code) for code in common]
        own = [_slice(scores, last, column, values[each[0]], rows[each]) for each in members]
        if kept := [each for each in own if each]:
            by_column.append(kept)
    slices = [each for own in by_column[:MAX_COLUMNS] for each in own]
    p_values = [each.loss.p_value() for each in slices]
    corrected = holm(np.array([1 if p is None else p for p in p_values], float))
    slices = [
        replace(each, has_lost=bool(p <= LEVEL and each.loss.value > tolerance))
        for each, p in zip(slices, corrected, strict=True)
    ]
    return sorted(slices, key=lambda each: -each.loss.value)


def _grouped(cells: TextColumn) -> TextColumn:
    """Return a column's values, merged, with its quartiles in place of many different numbers."""
    values = cells.merged
    if values.codes.max() < MAX_VALUES or not np.array_equal(values.matches(_NUMBER), values.is_filled):
        return values
    numbers = pd.Series(values.computed(lambda texts: texts.cast(pa.float64()), np.nan))
    quartile = pd.qcut(numbers, 4, labels=False, duplicates="drop")
    ranges = numbers.groupby(quartile).agg(["min", "max"])
    names = TextColumn.of([*(f"{low:g} to {high:g}" for low, high in ranges.to_numpy()), None])
    return names.take(ranges.index.get_indexer(pd.Index(quartile))).merged


def _slice(scores: Scores, last: int, column: str, value: str, rows: Rows) -> Slice | None:
    table = scores.table
    early, late = rows[table.period[rows] != last], rows[table.period[rows] == last]
    shares = (
        table.count(early) / table.count(scores.rows[scores.baseline]),
        table.count(late) / table.count(scores.rows[last]),
    )
    if is_new := len(early) < MIN_IMAGES:
        early = scores.rows[scores.baseline]
    classes = np.intersect1d(table.label[early], table.label[late])
    if not len(classes):
        return None
    early, late = scores.of_classes(early, classes), scores.of_classes(late, classes)
    before, now = (
        float(balanced_weights(table.label[each]) @ scores.correct[each]) for each in (early, late)
    )
    return Slice(
        column=column,
        value=value,
        share_before=shares[0],
        share_now=shares[1],
        is_new=is_new,
        accuracy_before=before,
        accuracy_now=now,
        loss=scores.difference(early, late),
    )
