"""The temporal study's tables and figures."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vct107.utils.console import count
from vct107_bench.data.gaps import TimeUnit, gap_groups, mean_dates
from vct107_bench.results.blocks import Answer, Block, Detail, Heading, Spread, Table, points, wrapped
from vct107_bench.results.comparing import drop_of, estimate_text
from vct107_bench.results.glossary import method_terms, metric_terms, names_of
from vct107_bench.results.heat_map import Run, Scales, losses_of, matrices_of, matrix_plot, models_of
from vct107_bench.results.matrix import Matrix, summarise
from vct107_bench.results.naming import plot_of, slug
from vct107_bench.results.periods import in_parts, left_out_detail
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.studies.peft.report import report_ageing
from vct107_bench.studies.temporal.class_report import class_report
from vct107_bench.studies.temporal.protocols import PERIOD_MATRIX

_METRICS = ["mean", "in_domain", "next_period", "backward", "forward", "worst", "drop", "plain_mean"]
_PAIRWISE = "Two periods are compared on the classes that count in both."
_MOST_PERIODS_IN_A_TERMINAL = 12  # Of a whole matrix. With more, a terminal gets a row for each period.
_MOST_GAPS_IN_A_TERMINAL = 22
_MOST_CURVES = 10  # With more, their colours would repeat.


def report(records: Sequence[ResultRecord]) -> Iterator[Block]:
    """Yield the answer and matrix of the run with the most shots, then every run's metrics and figures."""
    runs = sorted(
        grouped(records, lambda record: record.config_hash), key=lambda run: -run[0].settings.get("shots", 0)
    )
    first, scales = runs[0], Scales.of(runs)
    maps = [
        matrix_plot(run, slug(run[0].method, _shots(run)), scales, with_losses=_has_uneven_classes(run))
        for run in runs
    ]
    square = [run for run in runs if "drop" in _metrics(run)]
    yield Heading(
        f"What does a model of one period score in the others? Temporal study of {first[0].dataset}"
    )
    yield _answer(first)
    yield maps[0]
    yield from _matrices(first)
    if square and square[0] is first:
        yield from class_report(first)
    yield from _by_method(runs)
    yield from maps[1:]
    if square:
        yield from _by_gap(square, with_table=square[0] is first)
    yield from left_out_detail(first[0].details, _PAIRWISE)
    yield from report_ageing(records)


def _shots(run: Run) -> str:
    return f"{run[0].settings['shots']}-shots" if "shots" in run[0].settings else ""


def _metrics(run: Run) -> dict[str, Spread]:
    """Return the metrics that all seeds have. Those that an early record lacks come from its matrix."""
    pairs = zip(run, matrices_of(run), strict=True)
    seeds = [summarise(matrix, mean_dates(record.details)) | record.metrics for record, matrix in pairs]
    shared = [name for name in _METRICS if all(name in seed for seed in seeds)]
    return {name: Spread.of(seed[name] for seed in seeds) for name in shared}


def _answer(run: Run) -> Answer:
    metrics, method = _metrics(run), run[0].method
    if len(run[0].details["periods"]) == 1:
        scores = f"The {method} model scores {points(metrics['mean'].mean)}%."
        return Answer(f"{scores} One period cannot show ageing. Change periods in the recipe.")
    if "drop" not in metrics:
        return Answer(
            f"On average {method} scores {points(metrics['mean'].mean)}%, and at worst "
            f"{points(metrics['worst'].mean)}%."
        )
    drop = estimate_text(drop_of(run)) or points(metrics["drop"].mean)
    return Answer(
        f"On average, a {method} model scores {points(metrics['in_domain'].mean)}% in the period that it "
        f"was trained on. In another period, earlier or later, it loses {drop} points against that period's "
        "own model.",
        "This is on the release's test images, without the controls of a verdict on ageing.",
    )


def _matrices(run: Run) -> Iterator[Block]:
    """Yield the accuracy of each model in each period, and its loss where that is no plain difference."""
    details, is_long = run[0].details, len(run[0].details["periods"]) > _MOST_PERIODS_IN_A_TERMINAL
    kind = "Balanced accuracy (each class weighs the same)" if "left_out" in details else "Accuracy"
    about = (
        f"{run[0].title}, {count(len(run), 'seed')}. {kind} on the release's test images, in percent, "
        "± standard deviation across seeds."
    )
    if is_long:
        yield Detail("Period by period")
        yield f"{about} The leaderboard's HTML report has every pair of periods."
        yield _period_table(run)
    yield Detail("Every model in every period, with the spread across seeds", is_long)
    yield about
    yield from in_parts(_matrix_table(run, matrices_of(run), "trained on \\ tested on", "matrix"))
    yield _resolution(details)
    if _has_uneven_classes(run):
        yield (
            "Some periods lack some classes. So the entries above are on different classes, and a model may "
            "answer with one that the tested period lacks. These compare like with like:"
        )
        yield from in_parts(
            _matrix_table(run, losses_of(run), "points lost to the test period's model", "losses")
        )
        if run[0].predictions and not run[0].predictions.compared:
            yield "Predictions that were made elsewhere have no loss between periods with different classes."
    if np.isnan(matrices_of(run)).any():
        yield "Two periods with under two classes in common have no figure."


def _period_table(run: Run) -> Table:
    """Return a row for each period, with the accuracy there of the first model and of its own."""
    matrices, periods = matrices_of(run), run[0].details["periods"]
    columns = {"accuracy (%)": matrices[:, 0]}
    if len(models_of(run)) > 1:
        columns = {
            "first model (%)": matrices[:, 0],
            "its own model (%)": matrices.diagonal(axis1=1, axis2=2),
            "first model's loss (points)": losses_of(run)[:, 0],
        }
    rows = [[name, *(_cell(each[:, n]) for each in columns.values())] for n, name in enumerate(periods)]
    return Table(["period", *columns], rows)


def _by_method(runs: Sequence[Run]) -> Iterator[Block]:
    firsts, metrics = [run[0] for run in runs], [*map(_metrics, runs)]
    shown = [name for name in _METRICS if any(name in own for own in metrics)]
    names, shared = names_of(firsts)
    rows = [[name, *(str(own.get(m, "")) for m in shown)] for name, own in zip(names, metrics, strict=True)]
    yield Detail("Each method and number of training images")
    yield shared
    yield Table(["method", *map(PERIOD_MATRIX.column, shown)], rows)
    yield metric_terms(PERIOD_MATRIX, shown)
    yield method_terms(PERIOD_MATRIX, firsts)


def _by_gap(runs: Sequence[Run], *, with_table: bool) -> Iterator[Block]:
    caption = "Accuracy lost against the test period's own model. Left of 0, the test period is the earlier."
    if len(runs) > _MOST_CURVES:
        caption += f" These are the first {_MOST_CURVES} of {len(runs):,} runs."
    is_long = not with_table or len(_losses(runs[0])) - 1 > _MOST_GAPS_IN_A_TERMINAL
    yield Detail("The loss by the time between training and test", is_long)
    yield plot_of([run[0] for run in runs], "gap", caption, partial(_gap_plot, runs[:_MOST_CURVES]))
    if with_table:
        yield _gap_table(runs[0])


def _has_uneven_classes(run: Run) -> bool:
    """Tell whether a matrix's entries are on different classes, so that they cannot be subtracted."""
    return bool(run[0].details.get("left_out")) and len(models_of(run)) > 1


def _resolution(details: dict[str, Any]) -> str:
    """Say how much a single test image can move a figure."""
    fewest = min(details["test_photos"])
    if "fewest_of_a_class" not in details:
        return f"The smallest period has {fewest:,} test images: one image is {100 / fewest:.2g} points."
    return (
        f"The smallest period has {count(fewest, 'test image')}, and the smallest class that counts has "
        f"{details['fewest_of_a_class']:,} in a period."
    )


def _cell(seeds: Matrix) -> str:
    return "none" if np.isnan(seeds).any() else str(Spread.of(seeds))


def _matrix_table(run: Run, matrices: Matrix, title: str, name: str) -> Table:
    rows = [[model, *map(_cell, matrices[:, i].T)] for i, model in enumerate(models_of(run))]
    return Table([title, *run[0].details["periods"]], rows, name=name)


def _losses(run: Run) -> dict[float, Spread]:
    """Return the loss by the years from training to test, which are negative for an earlier test."""
    years, losses = mean_dates(run[0].details), losses_of(run)
    trained, tested = np.nonzero(~np.isnan(losses).any(axis=0))
    gaps, losses = years[tested] - years[trained], losses[:, trained, tested]
    groups = gap_groups(gaps, tested - trained)
    return {float(gaps[group].mean()): Spread.of(losses[:, group].mean(axis=1)) for group in groups}


def _gap_table(run: Run) -> Table:
    losses = {gap: loss for gap, loss in _losses(run).items() if gap}
    unit = TimeUnit.for_gaps([*losses])
    rows = [[f"{round(gap * unit.per_year, 1):+g}", str(loss)] for gap, loss in losses.items()]
    return Table([f"{unit.name} from training to test", "points lost"], rows, left=0, name="gap")


def _gap_plot(runs: Sequence[Run]) -> Figure:
    title, labels = wrapped(runs[0][0].dataset, 55), [wrapped(run[0].title, 80) for run in runs]
    lines = "\n".join([title, *labels]).count("\n")
    figure = Figure(figsize=(5.5, 3.6 + 0.17 * lines), layout="constrained")
    unit = TimeUnit.for_gaps([*_losses(runs[0])])
    axes = figure.add_subplot(
        xlabel=f"{unit.name.capitalize()} from training to test",
        ylabel="Points lost",
        title=title,
    )
    for run, label in zip(runs, labels, strict=True):
        losses = _losses(run)
        means, spreads = (
            [100 * (getattr(loss, part) or 0) for loss in losses.values()] for part in ("mean", "sd")
        )
        gaps = [gap * unit.per_year for gap in losses]
        axes.errorbar(gaps, means, spreads, marker="o", markersize=4, capsize=2, label=label)
    axes.axhline(0, color="grey", linewidth=0.5)
    figure.legend(loc="outside lower center", fontsize=7)
    return figure
