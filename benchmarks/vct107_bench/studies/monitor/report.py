"""Report what following the advice of `monitor` gained, beside spreading the labels evenly."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from vct107_bench.results.blocks import Answer, Block, Heading, Table, Terms, points, wrapped
from vct107_bench.results.comparing import estimate_text, missing_intervals, paired_difference, spread_of
from vct107_bench.results.naming import plot_of
from vct107_bench.results.periods import left_out_detail
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.statistics.estimates import LEVEL, Estimate
from vct107_bench.statistics.permutation import holm
from vct107_bench.studies.monitor.protocols import LABEL_BUDGET
from vct107_bench.studies.monitor.run import ADVISED, EVEN, NO_LABELS

Records = Sequence[ResultRecord]


class Gains(NamedTuple):
    """What one budget of labels gains in the later periods' accuracy."""

    even: Estimate  # Over no new labels.
    advised: Estimate
    advised_over_even: Estimate


def gains_by_budget(records: Records) -> dict[int, Gains]:
    """Return the gains of each budget that was spent both ways, with their errors over owners and seeds."""
    runs = {
        (run[0].method, run[0].settings["budget"]): run
        for run in grouped(records, lambda record: (record.method, record.settings["budget"]))
    }
    gains = {}
    for budget in sorted({budget for _, budget in runs} - {0}):
        if not {(NO_LABELS, 0), (EVEN, budget), (ADVISED, budget)} <= runs.keys():
            continue
        baseline, even, advised = runs[NO_LABELS, 0], runs[EVEN, budget], runs[ADVISED, budget]
        pairs = (even, baseline), (advised, baseline), (advised, even)
        differences = [paired_difference(run, reference, "later_periods") for run, reference in pairs]
        if all(differences):
            gains[budget] = Gains(*filter(None, differences))
    return gains


def budgets_that_differ(gains: dict[int, Gains]) -> list[int]:
    """Return the budgets at which the advice differs from an even spread, by Holm's method."""
    p_values = {budget: gain.advised_over_even.p_value() for budget, gain in gains.items()}
    tested = [budget for budget, p_value in p_values.items() if p_value is not None]
    corrected = holm(np.array([p_values[budget] for budget in tested], float))
    return [budget for budget, p_value in zip(tested, corrected, strict=True) if p_value <= LEVEL]


def report(records: Records) -> Iterator[Block]:
    """Yield the accuracy that each budget of labels gains over no new labels."""
    for run in grouped(records, lambda record: (record.backbone, record.revision, record.settings["shots"])):
        if not (gains := gains_by_budget(run)):
            continue
        baseline = spread_of([record for record in run if record.method == NO_LABELS], "later_accuracy")
        yield Heading(f"Do new labels pay? Back-test of monitor on {run[0].dataset}, with {run[0].backbone}")
        yield _answer(run, gains)
        yield (
            f"With no new labels, the later periods score {points(baseline.mean)}%. Points gained, each with "
            "its 95% interval over the test images' owners and the seeds:"
        )
        rows = [[f"{budget:,}", *map(estimate_text, gain)] for budget, gain in gains.items()]
        yield Table(["labels a period", EVEN, ADVISED, "advised less even"], rows, left=0)
        yield Terms({way: LABEL_BUDGET.explained[way] for way in (EVEN, ADVISED)})
        yield from missing_intervals(estimate for gain in gains.values() for estimate in gain)
        yield plot_of(
            run,
            "gain",
            "Accuracy gained against the labels spent, with 95% intervals",
            partial(_plot, gains, run[0].dataset),
        )
        yield from left_out_detail(run[0].details, "A new class counts as wrong until it gets labels.")


def _answer(records: Records, gains: dict[int, Gains]) -> Answer:
    budget = max(gains)
    sentences = [
        f"Spread evenly, {budget:,} labels a period gain {estimate_text(gains[budget].even)} points."
    ]
    if any(any(record.details["alarms"]) for record in records):
        sentences += _conclusion(gains)
    else:
        sentences.append("No class raised an alarm, so the advice was to spread the labels evenly.")
    return Answer(" ".join(sentences), "The advice is the monitor command's, on which classes to label.")


def _conclusion(gains: dict[int, Gains]) -> Iterator[str]:
    budgets = budgets_that_differ(gains)
    for budget in budgets:
        way = "more" if gains[budget].advised_over_even.value > 0 else "less"
        yield f"With {budget:,} labels a period, the advice gained {way} than an even spread."
    if not budgets:
        yield "These runs do not show whether the advice gains more than an even spread, or less."


def _plot(gains: dict[int, Gains], dataset: str) -> Figure:
    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="Labels a period", ylabel="Points gained", title=wrapped(dataset))
    even, advised, _ = zip(*gains.values(), strict=True)
    apart = max(gains) / 150  # So that the two intervals of a budget do not hide each other.
    for way, marker, estimates, shift in ((EVEN, "s", even, -apart), (ADVISED, "o", advised, apart)):
        means, errors = [0, *(100 * gain.value for gain in estimates)], [0, *map(_reach, estimates)]
        axes.errorbar(np.add([0, *gains], shift), means, errors, marker=marker, capsize=2, label=way)
    axes.legend()
    return figure


def _reach(gain: Estimate) -> float:
    """Return half the width of the interval in points, or 0 if there is none."""
    interval = gain.interval()
    return 100 * (interval[1] - gain.value) if interval else 0
