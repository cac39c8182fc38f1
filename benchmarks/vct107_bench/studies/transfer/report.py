"""Report transfer from pretraining: the thesis's Figures 3.1 to 3.7, and whether to probe or fine-tune."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vct107.utils.console import count
from vct107_bench.results.blocks import Answer, Block, Heading, Spread, Table, points, wrapped
from vct107_bench.results.comparing import Records, spread_of
from vct107_bench.results.glossary import method_terms
from vct107_bench.results.naming import plot_of
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.studies.transfer.advice import UNDECIDED, advice_on
from vct107_bench.studies.transfer.protocols import COMPACT_TRANSFER

_PROBE, _TUNED, _SCRATCH = _METHODS = "probe", "fine-tune", "scratch"
_STYLES = {_PROBE: "s--", _TUNED: "o-", _SCRATCH: "^:"}
_SERIES = {"per-class": "A fixed number of images a class", "total": "A fixed total of images"}


def report(records: Records) -> Iterator[Block]:
    """Yield the tables of transfer. Backbones that were trained alike on the same tasks share them."""
    for alike in _comparable_groups(records):
        tasks = grouped(alike, lambda record: record.photos_hash)
        all_shots = [record for record in alike if record.settings["shots"] == "all"]
        chance = np.mean([1 / task[0].details["classes"] for task in tasks])
        yield Heading(f"Transfer to {', '.join(task[0].dataset for task in tasks)}")
        yield (
            f"Test accuracy in percent at {alike[0].settings['size']} px, as the mean over tasks, ± standard "
            f"deviation across seeds. Chance is {points(chance)}. With all downstream images:"
        )
        yield from _answer(all_shots, len(tasks))
        yield _pretraining_table(all_shots, len(tasks))
        yield method_terms(COMPACT_TRANSFER, alike)
        if any(_upstream(record) for record in all_shots):
            caption = "Downstream accuracy against the classes of the pretraining"
            yield plot_of(
                all_shots, "saturation", caption, partial(_saturation_figure, all_shots, len(tasks))
            )
        for run in grouped(alike, _backbone):
            yield from _by_shots(run, len(tasks))


def _answer(records: Records, tasks: int) -> Iterator[Answer]:
    """Give each backbone's accuracies with all downstream images."""
    for run in grouped(records, _backbone):
        scores = {method: _mean_accuracy(_after_most_pretraining(run), method, tasks) for method in _METHODS}
        if found := [f"{points(score.mean)}% by {method}" for method, score in scores.items() if score]:
            yield Answer(f"With all of a task's images, {run[0].backbone} scores {', '.join(found)}.")


def _after_most_pretraining(records: Records) -> list[ResultRecord]:
    """Return the records of the largest pretraining, and those without any."""
    largest = max(map(_pretraining_size, records))
    return [record for record in records if record.method == _SCRATCH or _pretraining_size(record) == largest]


def _advice_in_words(uses: list[str]) -> Answer:
    times = Counter(filter(None, uses))
    if not times:
        return Answer("There is no advice, since the probe and fine-tuning were not both validated.")
    return Answer(
        f"Of {count(times.total(), 'case')}, fine-tuning is shown to be better in {times[_TUNED]} and the "
        f"probe in {times[_PROBE]}. The data leave {times[UNDECIDED]} open, where the probe is the cheaper.",
        "A case is a task with a number of training images. Each is tested on its own.",
    )


def _comparable_groups(records: Records) -> list[list[ResultRecord]]:
    """Group the records that share a table. Tasks whose images changed between runs stand alone."""
    found: dict[Any, list[ResultRecord]] = {}
    for run in grouped(records, lambda r: (r.settings["plan"], r.settings["size"], *_backbone(r))):
        tasks = {record.photos_hash: record.dataset for record in run}
        for record in run:
            task_set = frozenset(tasks) if len({*tasks.values()}) == len(tasks) else record.photos_hash
            found.setdefault((record.settings["plan"], record.settings["size"], task_set), []).append(record)
    return list(found.values())


def _backbone(record: ResultRecord) -> tuple[str, str]:
    return record.backbone, record.revision


def _upstream(record: ResultRecord) -> dict[str, Any]:
    return record.details["upstream"] or {}


def _pretraining_size(record: ResultRecord) -> tuple[int, int]:
    """Return the number of images and of classes in the record's pretraining."""
    classes = _upstream(record).get("classes", 0)
    return classes * _upstream(record).get("per_class", 0), classes


def _shots(record: ResultRecord) -> float:
    return np.inf if record.settings["shots"] == "all" else float(record.settings["shots"])


def _sorted_groups(records: Records, key: Callable[[ResultRecord], Any]) -> list[list[ResultRecord]]:
    return sorted(grouped(records, key), key=lambda group: key(group[0]))


def _mean_accuracy(records: Records, method: str, tasks: int) -> Spread | None:
    """Return a method's mean accuracy over tasks, across the seeds that have every task."""
    seeds = grouped((record for record in records if record.method == method), lambda record: record.seed)
    means = [spread_of(seed).mean for seed in seeds if len(seed) == tasks]
    return Spread.of(means) if means else None


def _pretraining_table(records: Records, tasks: int) -> Table:
    """Return the table of downstream accuracy for each backbone and pretraining set."""
    rows = []
    for row in (row for run in grouped(records, _backbone) for row in _sorted_groups(run, _pretraining_size)):
        upstream, scores = _upstream(row[0]), {r.seed: _upstream(r).get("accuracy") for r in row}.values()
        subset = f"{upstream['classes']:,} x {upstream['per_class']:,}" if upstream else ""
        upstream_accuracy = "" if None in scores else str(Spread.of(score or 0 for score in scores))
        rows.append(
            [
                row[0].backbone,
                subset,
                upstream_accuracy,
                *(str(_mean_accuracy(row, m, tasks) or "") for m in _METHODS),
            ]
        )
    header = ["backbone", "upstream classes x images", "upstream accuracy", *_METHODS]
    return _without_empty_columns(header, rows, "by-pretraining")


def _without_empty_columns(header: list[str], rows: list[list[str]], name: str) -> Table:
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return Table(
        [header[column] for column in used], [[row[column] for column in used] for row in rows], name=name
    )


def _by_shots(records: Records, tasks: int) -> Iterator[Block]:
    """Yield one backbone's accuracy at each number of shots, after its largest pretraining."""
    largest, records = max(map(_pretraining_size, records)), _after_most_pretraining(records)
    cells = [
        cell
        for task in grouped(records, lambda record: record.photos_hash)
        for cell in _sorted_groups(task, _shots)
    ]
    advice = [advice_on(cell) for cell in cells]
    rows = [
        [
            cell[0].dataset,
            str(cell[0].settings["shots"]),
            *(str(_mean_accuracy(cell, m, 1) or "") for m in _METHODS),
            own.gain,
            own.use,
        ]
        for cell, own in zip(cells, advice, strict=True)
    ]
    has_shots = len(rows) > tasks
    if not has_shots and largest[0] and tasks == 1:
        return
    after = f", after {largest[0]:,} images of {largest[1]:,} classes" if largest[0] else ""
    yield Heading(f"Probe or fine-tune {records[0].backbone}{after}?")
    yield _advice_in_words([own.use for own in advice])
    header = ["task", "shots", *_METHODS, "fine-tuning's gain on validation", "use"]
    yield _without_empty_columns(header, rows, f"by-shots-{records[0].backbone.rpartition('/')[2]}")
    yield (
        "A method is advised if the gain's 95% interval, over the validation images' owners and the seeds, "
        "lies on its side of zero. Where that is undecided, the probe is the cheaper."
    )
    for reason in dict.fromkeys(own.why_no_interval for own in advice if own.why_no_interval):
        yield f"Where an interval is missing, {reason}."
    if has_shots:
        caption = "Where fine-tuning overtakes the probe"
        yield plot_of(records, "shots", caption, partial(_shots_figure, records))


def _plot_line(axes: Any, spreads: dict[float, Spread | None], style: str, **options: Any) -> None:
    """Plot accuracies in percent with their standard deviations, skipping those that are missing."""
    if found := {x: spread for x, spread in spreads.items() if spread}:
        means, errors = [100 * s.mean for s in found.values()], [100 * (s.sd or 0) for s in found.values()]
        axes.errorbar(list(found), means, errors, fmt=style, capsize=2, markersize=4, **options)


def _saturation_figure(records: Records, tasks: int) -> Figure:
    """Plot downstream accuracy against the number of upstream classes, with a panel for each series."""
    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    for axes, (series, title) in zip(figure.subplots(1, 2, sharey=True), _SERIES.items(), strict=True):
        for number, run in enumerate(grouped(records, _backbone)):
            cells = _sorted_groups(
                [r for r in run if series in _upstream(r).get("series", ())],
                lambda r: _pretraining_size(r)[1],
            )
            for method in (_PROBE, _TUNED):
                spreads = {
                    float(_pretraining_size(cell[0])[1]): _mean_accuracy(cell, method, tasks)
                    for cell in cells
                }
                _plot_line(
                    axes,
                    spreads,
                    _STYLES[method],
                    color=f"C{number}",
                    label=f"{wrapped(run[0].backbone, 30)}, {method}",
                )
            if cells and (scratch := _mean_accuracy(run, _SCRATCH, tasks)):
                axes.axhline(100 * scratch.mean, color=f"C{number}", linestyle=":", linewidth=1)
        axes.set(xlabel="Upstream classes", title=title)
    figure.axes[0].set(ylabel="Downstream accuracy (%)")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside right center",
        title="Dotted: from scratch",
    )
    return figure


def _shots_figure(records: Records) -> Figure:
    """Plot each method's accuracy against the number of shots, with a panel for each task."""
    tasks = grouped(records, lambda record: record.photos_hash)
    columns, rows = min(3, len(tasks)), math.ceil(len(tasks) / 3)
    figure = Figure(figsize=(1 + 3.4 * columns, 3.2 * rows), layout="constrained")
    for number, task in enumerate(tasks, 1):
        cells, title = (
            _sorted_groups(task, _shots),
            f"{wrapped(task[0].backbone, 34)}\n{wrapped(task[0].dataset, 34)}",
        )
        axes = figure.add_subplot(rows, columns, number, xlabel="Images a class", title=title)
        for method, style in _STYLES.items():
            _plot_line(
                axes,
                {x: _mean_accuracy(cell, method, 1) for x, cell in enumerate(cells)},
                style,
                label=method,
            )
        axes.set_xticks(range(len(cells)), [str(cell[0].settings["shots"]) for cell in cells])
        axes.set(ylabel="Test accuracy (%)")
    figure.axes[0].legend()
    return figure
