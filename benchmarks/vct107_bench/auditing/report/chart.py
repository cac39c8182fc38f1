"""Where the marks of the page's chart of accuracy go. Positions are percentages, so it fits any width."""

import math
from itertools import pairwise
from typing import NamedTuple

from vct107_bench.ageing.verdict import verdict_of
from vct107_bench.auditing.findings.examine import Findings
from vct107_bench.auditing.findings.stored import ACCURACY
from vct107_bench.results.blocks import with_interval

_LABELS_WIDE, _LABELS_NARROW = 70, 32  # The characters of period names that fit under the chart.
_ONSETS = {"accuracy": "accuracy falls", "class": "a class falls", "recoverable": "retraining pays"}


class Point(NamedTuple):
    x: float
    y: float
    whiskers: tuple[float, float] | None
    title: str


class Tick(NamedTuple):
    position: float
    text: str
    shown_when: str = ""  # The class of a period's name: "wide", "narrow" or both.


class Chart(NamedTuple):
    measured: list[Point]
    lines: list[tuple[Point, Point]]
    guessed: list[Point]  # The label-free estimates.
    recovered: Point | None  # The last accuracy with the recoverable loss won back.
    accuracies: list[Tick]
    periods: list[Tick]
    baseline: float  # The height of the accuracy that the others are compared with.
    onset: Tick | None


def accuracy_chart(findings: Findings, estimates: dict[int, float]) -> Chart | None:
    """Lay out the accuracy of each period, and the label-free `estimates` by the index of their period."""
    periods = findings.periods
    accuracies = {index: each.accuracy for index, each in enumerate(periods) if each.accuracy}
    if findings.scores.baseline not in accuracies:
        return None
    intervals = {index: each.interval(within=ACCURACY) for index, each in accuracies.items()}
    values = [each.value for each in accuracies.values()] + [*estimates.values()]
    values += [end for interval in intervals.values() if interval for end in interval]
    last, recoverable, recovered = findings.scores.last, findings.recoverable, None
    if last is not None and recoverable and verdict_of([recoverable.loss], findings.tolerance) == "ageing":
        recovered = min(1, accuracies[last].value + recoverable.loss.value)
        values.append(recovered)
    # In tens of percent. At least three keep noise from looking like a slope.
    top = min(10, max(3, math.floor(10 * max(values)) + 1))
    bottom = min(top - 3, math.floor(10 * min(values)))

    def x(index: float) -> float:
        return round(100 * (index + 0.5) / len(periods), 2)

    def y(accuracy: float) -> float:
        return round(100 * (top - 10 * accuracy) / (top - bottom), 2)

    measured = []
    for index, accuracy in accuracies.items():
        interval = intervals[index]
        title = f"{periods[index].period}: {with_interval(accuracy.value, interval)}"
        measured.append(
            Point(x(index), y(accuracy.value), interval and (y(interval[0]), y(interval[1])), title)
        )
    names = [each.period for each in periods]
    return Chart(
        measured=measured,
        lines=list(pairwise(measured)),
        guessed=[
            Point(x(i), y(value), None, f"{names[i]}: perhaps {value:.0%}") for i, value in estimates.items()
        ],
        recovered=None
        if last is None or recovered is None
        else Point(x(last), y(recovered), None, f"{recovered:.0%}"),
        accuracies=[Tick(y(tens / 10), f"{10 * tens}%") for tens in range(bottom, top + 1)],
        periods=[Tick(x(index), name, _shown_when(index, names)) for index, name in enumerate(names)],
        baseline=y(accuracies[findings.scores.baseline].value),
        onset=None if findings.onset is None else Tick(x(findings.onset - 0.5), _ONSETS[findings.onset_kind]),
    )


def _shown_when(index: int, names: list[str]) -> str:
    """Name every so many periods, counting back from the last, so that the names do not touch."""
    characters = len(names) * (max(map(len, names)) + 1)
    widths = {"wide": _LABELS_WIDE, "narrow": _LABELS_NARROW}
    from_the_end = len(names) - 1 - index
    return " ".join(name for name, fit in widths.items() if from_the_end % math.ceil(characters / fit) == 0)
