"""The continual study's table and figures."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from vct107_bench.results.blocks import Answer, Block, Detail, Heading, Spread, Table, Terms, points, wrapped
from vct107_bench.results.glossary import method_terms, metric_terms, names_of
from vct107_bench.results.heat_map import Run, Scales, matrix_plot
from vct107_bench.results.naming import plot_of, slug
from vct107_bench.results.periods import left_out_detail
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.studies.continual.gains import gains_report
from vct107_bench.studies.continual.imbalance import imbalance_report
from vct107_bench.studies.continual.outcomes import accuracy_of_run
from vct107_bench.studies.continual.protocols import DOMAIN_INCREMENTAL

_METRICS = ["average_accuracy", "final_accuracy", "forgetting", "plain_average_accuracy"]
_MARKS = "osD^vPX"  # They tell apart learners that land on one spot, or share a colour.


def report(records: Sequence[ResultRecord]) -> Iterator[Block]:
    """Yield what the learners gain and where that comes from, a table of them, and two figures."""
    runs = sorted(grouped(records, lambda record: record.config_hash), key=_stored)
    details, best = records[0].details, max(runs, key=accuracy_of_run)
    alike = [run for run in runs if _conditions(run) == _conditions(best)]
    yield Heading(f"Which way of updating the model works best? Continual study of {records[0].dataset}")
    if gains := [*gains_report(alike)]:
        yield from gains
    else:
        yield _answer_without_gains(best)
    yield from imbalance_report(alike)
    yield method_terms(DOMAIN_INCREMENTAL, [run[0] for run in runs])
    yield Detail("Each learner's accuracy, forgetting and storage")
    yield from _learners(runs)
    caption = "Accuracy against storage. Hollow marks count replay as embeddings."
    yield plot_of(records, "storage", caption, partial(_storage_plot, runs))
    yield Detail("The learner with the highest accuracy, period by period", is_long=True)
    yield matrix_plot(best, slug(best[0].method), Scales.of([best]), "After learning")
    yield from left_out_detail(
        details, "A class that is yet to be learned counts as wrong, so learning it pays."
    )


def _answer_without_gains(best: Run) -> Answer:
    average = Spread.of(record.metrics["average_accuracy"] for record in best).mean
    scores = f"The highest average accuracy is {points(average)}%, of {best[0].method}."
    if len(best[0].details["periods"]) == 1:
        return Answer(f"{scores} With one period there is nothing to forget. Change periods in the recipe.")
    return Answer(
        f"{scores} To see what updating gains, run no-update and another learner with like settings."
    )


def _learners(runs: Sequence[Run]) -> Iterator[Block]:
    shown = [name for name in _METRICS if all(name in record.metrics for run in runs for record in run)]
    kind = (
        "Balanced accuracy (each class weighs the same)" if "left_out" in runs[0][0].details else "Accuracy"
    )
    names, shared = names_of([run[0] for run in runs])
    yield f"{kind} in percent, ± standard deviation across seeds. {shared}"
    rows = [
        [
            name,
            *(str(Spread.of(record.metrics[metric] for record in run)) for metric in shown),
            _storage(run),
            f"{np.mean([r.time_s for r in run]):.1f}",
        ]
        for name, run in zip(names, runs, strict=True)
    ]
    yield Table(["learner", *map(DOMAIN_INCREMENTAL.column, shown), "stored parameters", "seconds"], rows)
    yield metric_terms(DOMAIN_INCREMENTAL, shown)
    stored = "The numbers that a learner keeps. Replay is counted as images, and as embeddings in brackets."
    yield Terms({"stored parameters": stored})


def _conditions(run: Run) -> tuple[object, ...]:
    """Return what two runs must share for their difference to be that of their learners."""
    return run[0].revision, run[0].settings.get("shots")


def _stored(run: Run) -> int:
    return max(record.stored_parameters for record in run)


def _storage(run: Run) -> str:
    embeddings = run[0].details.get("stored_as_embeddings")
    return f"{_stored(run):,}" + (f" ({embeddings:,})" if embeddings else "") if _stored(run) else "unknown"


def _storage_plot(runs: Sequence[Run]) -> Figure:
    labels = [wrapped(name, 30) for name in names_of([run[0] for run in runs])[0]]
    lines = len(labels) + "".join(labels).count("\n")
    figure = Figure(figsize=(7, max(3.8, 0.19 * lines)), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Stored parameters",
        ylabel="Average accuracy (%)",
        xscale="log",
        title=wrapped(runs[0][0].dataset),
    )
    for number, (run, label) in enumerate(zip(runs, labels, strict=True)):
        if not _stored(run):
            continue
        spread = Spread.of(100 * record.metrics["average_accuracy"] for record in run)
        colour, marker = f"C{number}", _MARKS[number % len(_MARKS)]
        axes.errorbar(_stored(run), spread.mean, spread.sd, fmt=marker, color=colour, capsize=2, label=label)
        if embeddings := run[0].details.get("stored_as_embeddings"):
            axes.plot(embeddings, spread.mean, marker, color=colour, markerfacecolor="none")
    axes.xaxis.set(major_formatter=EngFormatter(), minor_formatter=NullFormatter())
    if sizes := [*filter(None, map(_stored, runs))]:
        sizes += filter(None, (run[0].details.get("stored_as_embeddings") for run in runs))
        axes.set_xlim(min(sizes) / 2, 2 * max(sizes))  # Around a single size, the axis would have no length.
        if max(sizes) < 30 * min(sizes):  # So short an axis may hold no power of ten.
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        figure.legend(loc="outside right center", fontsize=8)
    return figure
