"""Losses by the user's other columns, such as a camera or a site."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from vct107_bench.auditing.findings.scores import Scores
from vct107_bench.auditing.findings.stored import as_json, number
from vct107_bench.auditing.table import Rows
from vct107_bench.data.stores import Texts
from vct107_bench.statistics.estimates import LEVEL, Estimate
from vct107_bench.statistics.owners import balanced_weights
from vct107_bench.statistics.permutation import holm

MAX_COLUMNS, MAX_VALUES = 10, 12
MIN_IMAGES = 20  # Of a slice, in the last period.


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
        values = _grouped(cells[rows])
        counts = values[is_late].value_counts()
        common = counts[counts >= MIN_IMAGES].index[:MAX_VALUES] if values.nunique(dropna=False) > 1 else []
        own = [_slice(scores, last, column, value, rows[(values == value).to_numpy()]) for value in common]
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


def _grouped(cells: Texts) -> "pd.Series[str]":
    """Return a column's values, with its quartiles in place of many different numbers."""
    values = pd.Series(cells, dtype=object)
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if values.nunique() <= MAX_VALUES or np.isfinite(numbers).sum() < values.count():
        return values
    quartiles = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
    ranges = zip(quartiles.transform("min"), quartiles.transform("max"), strict=True)
    return pd.Series([f"{low:g} to {high:g}" for low, high in ranges], dtype=object).where(values.notna())


def _slice(scores: Scores, last: int, column: str, value: str, rows: Rows) -> Slice | None:
    table = scores.table
    early, late = rows[table.period[rows] != last], rows[table.period[rows] == last]
    shares = len(early) / len(scores.rows[scores.baseline]), len(late) / len(scores.rows[last])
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
