"""Report where tasks are forgotten, what each strategy changes, and whether forgetting helps."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vct107_bench.results.blocks import (
    Answer,
    Block,
    Detail,
    Heading,
    Spread,
    Table,
    Terms,
    hundredths,
    points,
    with_interval,
    wrapped,
)
from vct107_bench.results.comparing import (
    Records,
    compared,
    estimate_text,
    gains_in_words,
    missing_intervals,
    spread_of,
    two_places,
)
from vct107_bench.results.glossary import method_terms, metric_terms
from vct107_bench.results.naming import plot_of
from vct107_bench.results.periods import left_out_detail
from vct107_bench.results.records import ResultRecord, best_of_each_method, grouped
from vct107_bench.studies.forgetting.effects import (
    class_correlation,
    gain_in_final_accuracy,
    task_correlation,
)
from vct107_bench.studies.forgetting.protocols import GENERATIONS, TASK_SEQUENCE
from vct107_bench.studies.shared.words import CORRELATION

_METHOD_ORDER = {"plain": 0, "frozen": 1, "l2": 2}  # The other strategies follow by name.
_METRICS = ["old_tasks", "new_tasks", "forgetting"]
_NOTE = "Forgetting is the fall in accuracy on earlier tasks. Remedies are compared on all tasks at the end."
_STAGE_MEASURES = {
    "cka": "CKA of task 1, before and after",
    "before_with_after": "task 1 before, task 1 after",
    "before_with_second": "task 1 before, task 2",
    "after_with_second": "task 1 after, task 2",
}


def report(records: Records) -> Iterator[Block]:
    """Yield each strategy's accuracy and forgetting, and what a second task does to each stage."""
    for group in _comparable_groups(records):
        first = group[0]
        runs = sorted(grouped(group, lambda record: record.config_hash), key=_row_order)
        best = best_of_each_method([record for run in runs for record in run if record.method != "frozen"])
        if "validation_accuracy" in first.metrics:
            star = "A star marks the setting of a remedy that is best on the validation images of all tasks."
        else:
            star = "No image is there to validate on, so a star only marks a remedy's weakest setting."
        yield Heading(f"Forgetting in {first.dataset}, with {first.backbone}")
        yield (
            "Test accuracy in percent, ± standard deviation across seeds: on the old tasks at the end, and "
            f"on each new task once it is learned. Chance is {points(1 / first.details['classes'])}. {star}"
        )
        start = "just after it was learned" if first.protocol_version > 3 else "its best"
        yield (
            f"Forgetting is the fall in a task's accuracy from {start} to the end. Each difference has its "
            "own 95% interval, over the test images' owners and the seeds."
        )
        yield from _strategies_table(runs, best)
        if timeline := first.details.get("timeline"):
            yield "Each class weighs the same."
            yield from left_out_detail(timeline, "Each period is tested on the classes that count in it.")
        yield Detail("Where in the network does the second task change things?")
        yield "Across task 2, by stage from the input up. The last three compare subspaces."
        yield Terms({"CKA": "How alike a stage's outputs are: 1 if they are the same, and 0 if unrelated."})
        yield _stages_table(best, n_stages=len(first.details["cka"]))
        yield plot_of(
            group, "stages", "What the second task does to each stage", partial(_stages_figure, best)
        )


def report_similarity(records: Records) -> Iterator[Block]:
    """Yield how forgetting goes with the similarity of two tasks."""
    for group in _comparable_groups(records):
        pairs = [record for record in group if record.settings["blend"] == 1]
        yield Heading(
            f"Forgetting and the similarity of tasks in {group[0].dataset}, with {group[0].backbone}"
        )
        yield (
            f"Each seed starts from another task, at an accuracy of {spread_of(group, 'accuracy_before')}%. "
            "Correlations are Spearman's, with a 95% interval over the tasks that came first."
        )
        correlations = {
            "a task's forgetting with its similarity to the next": task_correlation(pairs),
            "a class's forgetting with its nearness to the next task": class_correlation(pairs),
        }
        rows = [
            [name, with_interval(rho.value, rho.interval(within=(-1, 1)), hundredths) if rho else ""]
            for name, rho in correlations.items()
        ]
        found = " ".join(f"The correlation of {name} is {rho}." for name, rho in rows if rho)
        yield Answer(found or "There are too few pairs of tasks for a correlation.", CORRELATION)
        yield Table(["", "correlation"], rows, name="similarity")
        yield from missing_intervals(correlations.values())
        blends = grouped((r for r in group if r.settings["ahead"] == 1), lambda r: r.settings["blend"])
        blends.sort(key=lambda run: run[0].settings["blend"])
        rows = [[f"{run[0].settings['blend']:.0%}", str(spread_of(run, "forgetting"))] for run in blends]
        yield Table(["the next task's share of a blended image", "forgetting (points)"], rows, name="blends")
        yield plot_of(
            group, "similarity", "Forgetting and similarity", partial(_similarity_figure, pairs, blends)
        )


def report_generations(records: Records) -> Iterator[Block]:
    """Compare generations of forgetting and relearning with one long training."""
    for group in _comparable_groups(records):
        yield Heading(f"Forgetting on purpose: {group[0].backbone} on {group[0].dataset}")
        yield from compared(group, GENERATIONS, "long")
        if probes := [record.details["probes"] for record in group if "probes" in record.details]:
            yield Detail("What does a reset damage?")
            yield "Training accuracy of the first generation once damaged. Hard is the tenth of least margin."
            yield _damage_table(probes)


def _comparable_groups(records: Records) -> list[list[ResultRecord]]:
    """Group the records that share a network, an image size and a preset."""
    return grouped(records, lambda r: (r.backbone, r.revision, r.settings["size"], r.settings["plan"]))


def _hyperparameters(record: ResultRecord) -> dict[str, float]:
    return {name: value for name, value in record.settings.items() if name not in {"size", "plan"}}


def _row_order(run: Records) -> tuple[int, str, list[float]]:
    method = run[0].method
    return _METHOD_ORDER.get(method, len(_METHOD_ORDER)), method, list(_hyperparameters(run[0]).values())


def _run_name(run: Records) -> str:
    """Return a run's method with its hyperparameter, such as "ewc, strength 10"."""
    settings = [f"{name} {value:g}" for name, value in _hyperparameters(run[0]).items()]
    return ", ".join([run[0].method, *settings])


def _strategies_table(runs: Sequence[Records], best: Sequence[Records]) -> Iterator[Block]:
    """Tabulate each run's accuracy, forgetting and memory. The first run is the baseline, if it is plain."""
    rows, gains = [], []
    for run in runs:
        name = _run_name(run)
        if run in best and run[0].method != "plain":
            name += " *"
        has_baseline = run is not runs[0] and runs[0][0].method == "plain"
        gains.append(gain_in_final_accuracy(run, runs[0]) if has_baseline else None)
        metrics = [str(spread_of(run, metric)) for metric in _METRICS]
        rows.append([name, *metrics, estimate_text(gains[-1]), f"{run[0].details['stored_beside']:,}"])
    forgotten = points(spread_of(runs[0], "forgetting").mean)
    remedies = gains_in_words(dict(zip(map(_run_name, runs), gains, strict=True)), "plain")
    yield Answer(
        f"With {_run_name(runs[0])} training, forgetting is {forgotten} points. {remedies}".strip(), _NOTE
    )
    header = [
        "method",
        *map(TASK_SEQUENCE.column, _METRICS),
        "all tasks, against plain (95%)",
        "stored numbers",
    ]
    yield Table(header, rows)
    yield metric_terms(TASK_SEQUENCE, _METRICS)
    yield method_terms(TASK_SEQUENCE, [run[0] for run in runs])
    yield from missing_intervals(gains)


def _stages_table(runs: Sequence[Records], n_stages: int) -> Table:
    """Tabulate, stage by stage, how each run's representations change across the second task."""
    rows = []
    for measure, title in _STAGE_MEASURES.items():
        for run in runs:
            cells = [two_places(seeds) for seeds in _detail_by_record(run, measure).T]
            rows.append([title if run is runs[0] else "", _run_name(run), *cells])
    stages = [f"stage {index + 1}" for index in range(n_stages)]
    return Table(["measure", "method", *stages], rows, left=2, name="by-stage")


def _damage_table(probes: Sequence[dict[str, Sequence[float]]]) -> Table:
    """Tabulate the accuracy on easy and on hard examples after each damage. `probes` has a dict a seed."""
    rows = []
    for damage in probes[0]:
        easy, hard = zip(*(seed[damage] for seed in probes), strict=True)
        rows.append([damage, str(Spread.of(easy)), str(Spread.of(hard))])
    return Table(["damage", "easy", "hard"], rows)


def _detail_by_record(run: Records, name: str) -> NDArray[np.float64]:
    """Stack one of the records' details, with a row for each record and NaN in place of None."""
    return np.array([record.details[name] for record in run], float)


def _stages_figure(runs: Sequence[Records]) -> Figure:
    """Plot each measure of representation change against the stage, with a line for each run."""
    figure = Figure(figsize=(11.5, 3), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 4, sharey=True), _STAGE_MEASURES.items(), strict=True):
        for run in runs:
            values = _detail_by_record(run, name)
            stages = np.arange(1, 1 + values.shape[1])
            label = _run_name(run) if name == "cka" else None
            spread = values.std(axis=0, ddof=1) if len(run) > 1 else None
            axes.errorbar(stages, values.mean(axis=0), spread, marker="o", capsize=2, label=label)
        axes.set(title=title, xlabel="Stage", xticks=stages, ylim=(0, 1.03))
    figure.suptitle(f"{wrapped(runs[0][0].dataset, 100)}: CKA, and the similarity of subspaces")
    figure.legend(loc="outside right center", fontsize=8)
    return figure


def _similarity_figure(pairs: Records, blends: Sequence[Records]) -> Figure:
    """Plot forgetting against the tasks' similarity (left) and against the blend (right)."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for seed in grouped(pairs, lambda record: record.seed):
        left.plot(_detail_by_record(seed, "similarity"), [100 * r.metrics["forgetting"] for r in seed], "o")
    for seed in grouped((record for run in blends for record in run), lambda record: record.seed):
        right.plot([r.settings["blend"] for r in seed], [100 * r.metrics["forgetting"] for r in seed], "o-")
    left.set(xlabel="Similarity of the last stage's subspaces", ylabel="Points forgotten")
    right.set(xlabel="The next task's share of a blended image")
    figure.suptitle("A colour for each seed")
    return figure
