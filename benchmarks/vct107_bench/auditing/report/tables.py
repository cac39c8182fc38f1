"""The findings and the advice as tables, for the page and for the terminal."""

import math

from vct107_bench.ageing.finding import quoted
from vct107_bench.auditing.advice import Action
from vct107_bench.auditing.findings.classes import ClassFinding
from vct107_bench.auditing.findings.examine import Findings
from vct107_bench.auditing.findings.periods import PeriodFinding
from vct107_bench.auditing.findings.stored import ACCURACY
from vct107_bench.results.blocks import Table, points, with_interval
from vct107_bench.statistics.estimates import Estimate


def periods_table(findings: Findings) -> Table:
    periods = findings.periods
    rows = [
        [each.period, f"{each.images:,}", f"{each.labelled:,}", _accuracy(each), _plain_accuracy(each)]
        for each in periods
    ]
    table = Table(["period", "images", "labelled", "accuracy (%)", "each image alike (%)"], rows)
    if findings.scores.table.sample:
        table = table.with_column("read", (f"{each.read:,}" for each in periods))
    if any(each.trained_on for each in periods):
        table = table.with_column("perhaps trained on", (f"{each.trained_on:,}" for each in periods))
    if any(each.abstained for each in periods):
        table = table.with_column("no answer", (f"{each.abstained:,}" for each in periods))
    return table


def classes_table(findings: Findings, classes: list[ClassFinding]) -> Table:
    """Return some of the classes, from the baseline to the last labelled period."""
    scores, periods = findings.scores, findings.scores.table.periods
    first, last = periods[scores.baseline], periods[scores.later_periods[-1]]
    rows = [
        [
            each.label if each.status == "present" else f"{each.label} ({each.status})",
            _loss(each.loss),
            _percent(each.accuracy_before),
            _percent(each.accuracy_now),
        ]
        for each in classes
    ]
    table = Table(["class", "loss (points)", f"{first} (%)", f"{last} (%)"], rows)
    if any(each.recoverable for each in findings.classes):
        table = table.with_column("recoverable (points)", (_loss(each.recoverable) for each in classes))
    table = table.with_column("fell in", (periods[each.fall.start] if each.fall else "" for each in classes))
    return table.with_column("most often taken for", map(_confusion, classes))


def slices_table(findings: Findings) -> Table:
    rows = [
        [
            each.column,
            f"{each.value} (new)" if each.is_new else each.value,
            "yes" if each.has_lost else "",
            f"{each.share_before:.0%} → {each.share_now:.0%}",
            f"{_percent(each.accuracy_before)} → {_percent(each.accuracy_now)}",
            _loss(each.loss),
        ]
        for each in findings.slices
    ]
    return Table(
        ["column", "value", "clear loss", "share of images", "accuracy (%)", "loss (points)"], rows, 3
    )


def calibration_table(findings: Findings) -> Table:
    rows = [
        [
            each.period,
            points(each.calibration.confidence),
            points(each.calibration.confidence - each.calibration.overconfidence.value),
            quoted(each.calibration.overconfidence),
            points(each.calibration.error),
        ]
        for each in findings.periods
        if each.calibration
    ]
    header = [
        "period",
        "confidence (%)",
        "right (%)",
        "overconfidence (points)",
        "calibration error (points)",
    ]
    return Table(header, rows)


def advice_table(actions: list[Action]) -> Table:
    rows = [[each.title, f"{each.labels:,}", gain_in_words(each)] for each in actions]
    return Table(["action", "labels", "gain (points)"], rows)


def gain_in_words(action: Action) -> str:
    if action.gain is None:
        return "not measured"
    return quoted(action.gain) if action.gain.standard_error else points(action.gain.value)


def _accuracy(period: PeriodFinding) -> str:
    if period.accuracy is None:
        return "not scored" if period.labelled else "no labels"
    return with_interval(period.accuracy.value, period.accuracy.interval(within=ACCURACY))


def _plain_accuracy(period: PeriodFinding) -> str:
    return points(period.plain_accuracy.value) if period.plain_accuracy else ""


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{100 * share:.0f}"


def _loss(loss: Estimate | None) -> str:
    return quoted(loss) if loss else ""


def _confusion(found: ClassFinding) -> str:
    if not found.mistaken_for:
        return ""
    answer, before, now = found.mistaken_for[0]
    shares = f"{now:.0%}" if math.isnan(before) else f"{before:.0%} → {now:.0%}"
    return f"{answer or 'no answer'} ({shares})"
