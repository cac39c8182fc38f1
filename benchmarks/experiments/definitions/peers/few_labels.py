"""The width and the coverage of each method's interval, from 100 random labels of the last period."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.isotonic import IsotonicRegression

from experiments.definitions.peers.shared import as_logged, ask_other_tool, probabilities_of_a_probe
from vct107_bench.auditing.table import NO_LABEL, AuditTable, Mask, Rows
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.auditing.unlabelled.powered import powered_accuracy
from vct107_bench.statistics.estimates import Interval
from vct107_bench.statistics.owners import accuracy_of

UNITS = "images", "owners"
PLAIN, BALANCED = "Plain", "Class-balanced"
OURS, PPI, LABELS_ALONE = "vct107", "ppi-python's `ppi_mean_ci`", "The labels alone"
INTERVALS = (PLAIN, OURS), (PLAIN, PPI), (PLAIN, LABELS_ALONE), (BALANCED, OURS), (BALANCED, LABELS_ALONE)
_DRAWS, _LABELS = 400, 100


def widths_and_coverage(table: AuditTable, units: str, python: Path) -> dict[str, float]:
    """Draw the labels again and again. The truth is the accuracy on all images of the last period."""
    probabilities, rng = probabilities_of_a_probe(table, 0), np.random.default_rng(0)
    correct, confidence = (probabilities.argmax(axis=1) == table.label) * 1.0, probabilities.max(axis=1)
    before, last = table.in_period(1), table.in_period(2)
    # This gives ppi-python narrower intervals than the raw confidence does.
    forecast = (
        IsotonicRegression(out_of_bounds="clip").fit(confidence[before], correct[before]).predict(confidence)
    )
    intervals: dict[tuple[str, str], list[Interval | None]] = defaultdict(list)
    calls = []
    for _ in range(_DRAWS):
        rows, owner = (
            _with_owners_redrawn(table, last, rng) if units == "owners" else (last, np.arange(len(last)))
        )
        has_label = rng.permutation(len(rows)) < _LABELS
        labelled, period = rows[has_label], _as_one_period(table, rows, owner, has_label)
        predictions = as_logged(table, probabilities[rows])
        for accuracy, cells in ((PLAIN, None), (BALANCED, table.label[labelled])):
            ours = powered_accuracy(period, predictions, correct[rows], 0, balanced=accuracy == BALANCED)
            intervals[accuracy, OURS].append(ours.interval())
            intervals[accuracy, LABELS_ALONE].append(
                accuracy_of(correct[labelled], owner[has_label], cells).interval()
            )
        calls.append((correct[labelled], forecast[labelled], forecast[rows[~has_label]]))
    intervals[PLAIN, PPI] = [(low, high) for low, high in ask_other_tool(python, "ppi", calls)]

    truths = {
        PLAIN: correct[last].mean(),
        BALANCED: accuracy_of(correct[last], last, table.label[last]).value,
    }
    found = {}
    for accuracy, method in INTERVALS:
        low, high = np.array([each for each in intervals[accuracy, method] if each is not None]).T
        name, truth = f"{units}/{accuracy}/{method}", truths[accuracy]
        found[f"{name}/width"] = float(np.mean(high - low))
        found[f"{name}/coverage"] = float(np.mean((low <= truth) & (truth <= high)))
    return found


def _with_owners_redrawn(table: AuditTable, rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Draw the owners with replacement, as another period would. Return their rows, and whose each is."""
    of_owner = [rows[table.group[rows] == group] for group in np.unique(table.group[rows])]
    drawn = [of_owner[index] for index in rng.integers(len(of_owner), size=len(of_owner))]
    return np.concatenate(drawn), np.repeat(np.arange(len(drawn)), [*map(len, drawn)])


def _as_one_period(table: AuditTable, rows: Rows, owner: Rows, has_label: Mask) -> AuditTable:
    return AuditTable(
        name=table.name,
        classes=table.classes,
        periods=table.periods[-1:],
        id=TextColumn.of(map(str, range(len(rows)))),
        date=table.date.take(rows),
        owner=TextColumn.of(map(str, owner)),
        path=TextColumn.empty(len(rows)),
        label=np.where(has_label, table.label[rows], NO_LABEL),
        period=np.zeros_like(rows),
        is_trained_on=np.zeros(len(rows), bool),
        is_handpicked=np.zeros(len(rows), bool),
    )
