"""Report distances between tasks: their asymmetry, the effect of size, and whether they predict gains."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from vct107.utils.console import some
from vct107_bench.results.blocks import (
    Answer,
    Block,
    Detail,
    Heading,
    Spread,
    Table,
    figures,
    hundredths,
    points,
    with_interval,
    wrapped,
)
from vct107_bench.results.comparing import Records, paired_difference, spread_of
from vct107_bench.results.glossary import method_terms
from vct107_bench.results.naming import plot_of
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.statistics.estimates import LEVEL, Estimate, Interval, mean_of
from vct107_bench.statistics.pairwise import Correlation, Floats, asymmetry, correlation
from vct107_bench.studies.distance.protocols import TASK_DISTANCE

_GAIN, _TRAINED = "gain", ("coupled", "uncoupled")
_MOST_SHOWN = 3


class _Matrix(NamedTuple):
    """The values between all pairs of tasks, for one method with one network."""

    first: ResultRecord
    seeds: dict[int, Floats]  # A (sources, targets) array for each of the most complete seeds.

    @classmethod
    def of(cls, run: Records, tasks: list[str], metric: str) -> "_Matrix":
        """Collect a metric from one method's records. Seeds that lack more pairs than others are dropped."""
        seeds = {record.seed: np.full((len(tasks), len(tasks)), np.nan) for record in run}
        for record in run:
            index = tasks.index(record.settings["source"]), tasks.index(record.settings["target"])
            seeds[record.seed][index] = record.metrics.get(metric, np.nan)
        fewest_missing = min(np.isnan(values).sum() for values in seeds.values())
        return cls(
            run[0],
            {seed: values for seed, values in seeds.items() if np.isnan(values).sum() == fewest_missing},
        )

    @property
    def name(self) -> str:
        if self.first.method in {*_TRAINED, _GAIN}:
            return f"{self.first.method} ({self.first.backbone})"
        return self.first.method

    @property
    def values(self) -> Floats:
        """Return the values with the shape (seeds, sources, targets)."""
        return np.array(list(self.seeds.values()))

    def at_common_seeds(self, other: "_Matrix") -> tuple[Floats, Floats]:
        """Return the values of both matrices at the seeds that both have."""
        seeds = [seed for seed in self.seeds if seed in other.seeds]
        return np.array([self.seeds[seed] for seed in seeds]), np.array([other.seeds[seed] for seed in seeds])


def report(records: Records) -> Iterator[Block]:
    """Yield the matrices of distances and gains, the tests on them, and the best sources of each target."""
    for alike in grouped(records, lambda record: record.settings["plan"]):
        tasks = list(
            dict.fromkeys(record.settings[side] for side in ("source", "target") for record in alike)
        )
        runs = grouped(alike, lambda record: (record.method, record.backbone))
        runs.sort(key=lambda run: (run[0].method != "coupled", -run[0].details.get("parameters", 0)))
        distances = [_Matrix.of(run, tasks, "distance") for run in runs if run[0].method != _GAIN]
        gains = [_Matrix.of(run, tasks, _GAIN) for run in runs if run[0].method == _GAIN]
        validated = [run for run in runs if all("validation_gain" in record.metrics for record in run)]
        validation_gains = [_Matrix.of(run, tasks, "validation_gain") for run in validated]
        yield Heading(f"Distances between the tasks of {alike[0].dataset}")
        main = [m for m in distances if m.first.method in {"coupled", "otdd"}] or distances[:1]
        yield from _best_sources([*validation_gains, *main, *distances], tasks)
        if validated:
            yield from map(Answer, _leads_of_best_sources(validated[0]))
        yield method_terms(TASK_DISTANCE, [run[0] for run in runs])
        yield Detail("Every pair of tasks")
        if len({record.settings["target"] for record in alike}) > 1:
            for matrix in main + gains:
                yield from _matrix_table(matrix, tasks)
        yield plot_of(
            alike, "matrices", "Each distance, and the gain", partial(_heatmaps, distances + gains, tasks)
        )
        for run in runs:
            if run[0].method != "coupled":
                continue
            rounds = ", ".join(map(figures, np.mean([record.details["rounds"] for record in run], axis=0)))
            final_accuracy = spread_of(run).mean
            yield (
                f"The rounds of {run[0].backbone} average {rounds}, "
                f"and end {points(final_accuracy)}% accurate."
            )
        trained = [matrix for matrix in distances if matrix.first.method in _TRAINED]
        yield from _asymmetries(trained)
        yield from _size_effects(trained)
        for gain in gains:
            run = [r for r in alike if (r.method, r.backbone) == (_GAIN, gain.first.backbone)]
            yield from _gain_correlations(distances, gain, run)


def _matrix_table(matrix: _Matrix, tasks: list[str]) -> Iterator[Block]:
    """Yield a matrix as a table, with a row for each source."""
    yield f"{matrix.name}, from the row to the column, ± standard deviation across seeds:"
    indices = range(len(tasks))
    rows = [[f"{a + 1} {tasks[a]}", *(_cell(matrix, a, b) for b in indices)] for a in indices]
    yield Table(["source", *(str(index + 1) for index in indices)], rows, name=matrix.name)


def _asymmetries(matrices: list[_Matrix]) -> Iterator[Block]:
    """Say whether each trained distance differs between the two directions."""
    for matrix in matrices:
        if found := asymmetry(matrix.values):
            share, p = found
            if p is None:
                verdict = ". One seed cannot tell that from chance"
            elif p <= LEVEL:
                verdict = f" (p = {p:.2g}): it is asymmetric"
            else:
                verdict = f" (p = {p:.2g}): these seeds cannot tell whether it is asymmetric"
            yield f"The two directions of {matrix.name} differ by {share:.0%} of the mean distance{verdict}."


def _size_effects(matrices: list[_Matrix]) -> Iterator[Block]:
    """Say whether trained distances shrink in larger networks."""
    for method in _TRAINED:
        relevant = sorted(
            (m for m in matrices if m.first.method == method), key=lambda m: m.first.details["parameters"]
        )
        for small, large in pairwise(relevant):
            before, after = small.at_common_seeds(large)
            if not (both := ~np.isnan(before + after)).any() or not np.all(before[both] * after[both]):
                continue
            ratios = [
                b[known].mean() / a[known].mean() for a, b, known in zip(before, after, both, strict=True)
            ]
            log_ratio = mean_of(np.log(ratios))
            if interval := log_ratio.interval():
                low, high = np.exp(interval)
                verdict = f" (95%: {low:.2f} to {high:.2f}): {_describe_ratio((low, high))}"
            else:
                verdict = f". There is no interval, since {log_ratio.why_no_interval}"
            sizes = [matrix.first.details["parameters"] for matrix in (small, large)]
            yield (
                f"From {sizes[0]:,} to {sizes[1]:,} parameters, the {method} distance becomes "
                f"{np.exp(log_ratio.value):.2f} times as long{verdict}."
            )


def _describe_ratio(interval: Interval) -> str:
    """Say what the interval of a ratio shows."""
    if interval[1] < 1:
        return "it shrinks"
    return "it grows" if interval[0] > 1 else "these seeds cannot tell whether it shrinks or grows"


def _gain_correlations(distances: list[_Matrix], gain: _Matrix, run: Records) -> Iterator[Block]:
    """Yield the correlation of each distance with the gain of transfer."""

    def cell(found: Correlation | None) -> str:
        return with_interval(found.rho, found.interval, hundredths) if found else ""

    relevant = [
        m for m in distances if m.first.method not in _TRAINED or m.first.backbone == gain.first.backbone
    ]
    tuned, scratch = (spread_of(run, name).mean for name in ("accuracy", "scratch_accuracy"))
    chance = np.mean([1 / record.details["classes"] for record in run])
    yield Detail(f"Does a distance foretell the gain of {gain.first.backbone}?")
    yield (
        f"With {gain.first.details['shots']} images a class, it scores {points(tuned)}% after a source and "
        f"{points(scratch)}% from scratch. Chance is {points(chance)}."
    )
    correlations = {
        m.first.method: [correlation(*m.at_common_seeds(gain), within_targets=w) for w in (False, True)]
        for m in relevant
        if m.seeds.keys() & gain.seeds.keys()
    }
    rows = [[method, *map(cell, both)] for method, both in correlations.items()]
    if any(row[1] for row in rows):
        yield "Spearman's rho, each with its 95% interval over tasks. A useful distance has one below 0."
        yield Table(
            ["distance", "over all pairs", "among a target's sources"],
            rows,
            name=f"against-gain-{gain.first.backbone}",
        )
        reasons = [each.why_no_interval for both in correlations.values() for each in both if each]
        for reason in dict.fromkeys(filter(None, reasons)):
            yield f"Where an interval is missing, {reason}."
        yield plot_of(run, "gain", "The gain against each distance", partial(_scatter, relevant, gain))


def _best_sources(matrices: list[_Matrix], tasks: list[str]) -> Iterator[Block]:
    """Rank each target's sources by the first matrix. A method that several networks ran is shown once."""
    methods = [matrix.first.method for matrix in matrices]
    matrices = [matrices[methods.index(method)] for method in dict.fromkeys(methods)][:3]
    if not matrices:
        return
    means, rows = [matrix.values.mean(axis=0) for matrix in matrices], []
    by_gain = matrices[0].first.method == _GAIN
    targets = np.flatnonzero(~np.isnan(means[0]).all(axis=0))
    for target in targets:
        order = np.argsort(-means[0][:, target] if by_gain else means[0][:, target])
        order = order[~np.isnan(means[0][order, target])]
        for rank, source in enumerate(order[: _MOST_SHOWN if len(targets) > 1 else None], 1):
            cells = [_cell(matrix, source, int(target)) for matrix in matrices]
            rows.append([tasks[target] if rank == 1 else "", f"{rank}. {tasks[source]}", *cells])
    firsts = some([f"{row[1].removeprefix('1. ')} for {row[0]}" for row in rows if row[0]])
    if by_gain:
        basis = "Ranked by the points gained on the target's validation images."
    else:
        basis = f"Ranked by {matrices[0].name}: a guess, for want of every gain on validation images."
    yield Answer(f"The first source to try is {firsts}.", basis)
    yield "The best sources of each target:"
    yield Table(
        ["target", "source", *(matrix.name for matrix in matrices)], rows, left=2, name="best-sources"
    )


def _leads_of_best_sources(gains: Records) -> Iterator[str]:
    """Say for which targets the first source is shown to beat all the others on the validation images.

    It must win a two-sided test against each. That allows for its having been picked as the best, so the
    level needs no further correction (Hung and Fithian, 2019).
    """
    shown, not_shown, reasons = [], [], dict[str, None]()
    for own in grouped(gains, lambda record: record.settings["target"]):
        sources = grouped(own, lambda record: record.settings["source"])
        first, *others = sorted(sources, key=lambda run: -spread_of(run, "validation_gain").mean)
        leads = [paired_difference(first, other) for other in others]
        target = own[0].settings["target"]
        if leads and all(map(_is_above_zero, leads)):
            shown.append(target)
        elif leads:
            not_shown.append(target)
        for lead in leads:
            if lead is None:
                reasons["the records hold no predictions; delete them, and run the study again"] = None
            elif lead.why_no_interval:
                reasons[lead.why_no_interval] = None
    if shown:
        yield f"The first source beats every other, at the 5% level, for {', '.join(shown)}."
    if not_shown:
        yield f"The validation images and seeds cannot tell which source is best for {some(not_shown)}."
    for reason in reasons:
        yield f"Some leads have no test, since {reason}."


def _is_above_zero(estimate: Estimate | None) -> bool:
    interval = estimate.interval() if estimate else None
    return interval is not None and interval[0] > 0


def _cell(matrix: _Matrix, source: int, target: int) -> str:
    """Format one pair's mean and standard deviation across seeds, or nothing if it is missing."""
    if np.isnan(values := matrix.values[:, source, target]).any():
        return ""
    spread = Spread.of(values)
    if matrix.first.method == _GAIN:
        return str(spread)
    return figures(spread.mean) + ("" if spread.sd is None else f" ± {spread.sd:.2g}")


def _panels(number: int, height_inches: float = 2.6) -> tuple[Figure, list[Axes]]:
    """Return a figure with `number` panels, up to four in a row."""
    columns, rows = min(4, number), math.ceil(number / 4)
    figure = Figure(figsize=(0.8 + 3 * columns, 0.6 + height_inches * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(number)]


def _heatmaps(matrices: list[_Matrix], tasks: list[str]) -> Figure:
    """Plot each matrix's mean across seeds as a heatmap. Those of one method share a colour scale."""
    indices, numbers = range(len(tasks)), [str(index + 1) for index in range(len(tasks))]
    names = [wrapped(f"{number}. {task}", 28) for task, number in zip(tasks, numbers, strict=True)]
    name_lines = len(names) * max(1 + name.count("\n") for name in names)
    figure, panels = _panels(len(matrices), max(2.6, 0.6 + 0.15 * name_lines))
    scales = {matrix.first.method: Normalize() for matrix in matrices}
    means = [m.values.mean(axis=0) * (100 if m.first.method == _GAIN else 1) for m in matrices]
    for method, scale in scales.items():
        own = [values for values, m in zip(means, matrices, strict=True) if m.first.method == method]
        scale.autoscale(np.ma.masked_invalid(np.append(own, 0)))  # Or rounding would look like a contrast.
    for number, (axes, matrix) in enumerate(zip(panels, matrices, strict=True)):
        colours = "viridis_r" if matrix.first.method == _GAIN else "viridis"
        image = axes.imshow(means[number], cmap=colours, norm=scales[matrix.first.method], aspect="auto")
        figure.colorbar(image, shrink=0.8)
        axes.set(title=wrapped(matrix.name, 28), xticks=indices, xticklabels=numbers)
        axes.set(yticks=indices, yticklabels=numbers if number % 4 else names)
    figure.supxlabel("From the row's task to the column's. Each method has a unit of its own.")
    return figure


def _scatter(distances: list[_Matrix], gain: _Matrix) -> Figure:
    """Plot the gain of each pair of tasks against each distance."""
    figure, panels = _panels(len(distances))
    for axes, matrix in zip(panels, distances, strict=True):
        axes.plot(matrix.values.mean(axis=0), 100 * gain.values.mean(axis=0), "o", markersize=4)
        axes.set(xlabel=wrapped(matrix.name, 28), ylabel="Points gained")
    figure.suptitle("A dot for each pair, and a colour for each target")
    return figure
