"""The drift study's figures, each with a panel for each distance."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vct107_bench.data.gaps import TimeUnit, gap_groups
from vct107_bench.data.images import NO_TOPIC
from vct107_bench.results.blocks import Plot, wrapped
from vct107_bench.results.classes import in_class_order
from vct107_bench.results.naming import plot_of
from vct107_bench.results.records import ResultRecord
from vct107_bench.studies.drift.correlations import against_loss
from vct107_bench.studies.drift.points import Point

Panel = Callable[[Axes, ResultRecord, str], None]  # It draws the points of one topic.


def has_null(record: ResultRecord) -> bool:
    """Tell whether a record has its distances' null. Those before version 3 have only the raw values."""
    return record.protocol_version >= 3


def has_topics(record: ResultRecord) -> bool:
    """Tell whether a record has two topics or more to compare."""
    return len({point["topic"] for point in record.details["topics"]} - {NO_TOPIC}) > 1


def plots(run: Sequence[ResultRecord]) -> Iterator[Plot]:
    """Yield the figures of loss against distance, and of distance against time."""
    key, pooled_key = ("corrected", "pooled_corrected") if _is_corrected(run[0]) else ("distance", "pooled")
    panels: dict[str, tuple[str, Panel]] = {
        "classes": ("Loss against distance, for each class", partial(_loss_panel, "classes", key)),
        "gap": ("Distance against the time between periods", partial(_gap_panel, key)),
    }
    if has_topics(run[0]):
        panels["topics"] = (
            "Loss against distance, as means over a topic's classes",
            partial(_loss_panel, "topics", key),
        )
        panels["pooled"] = (
            "Loss against distance, with a topic's images pooled",
            partial(_loss_panel, "topics", pooled_key),
        )
    for name, (caption, draw) in panels.items():
        yield plot_of(run, name, caption, partial(_figure, run, draw, caption))


def _figure(run: Sequence[ResultRecord], draw: Panel, title: str) -> Figure:
    topics = in_class_order({point["topic"] for point in run[0].details["classes"]})
    labels, columns = [wrapped(topic, 24) for topic in topics], min(2, len(run))
    rows, legend_lines = math.ceil(len(run) / columns), len(labels) + "".join(labels).count("\n")
    size = 1.4 + 2.7 * columns, max(0.6 + 2.3 * rows, 0.2 * legend_lines)
    figure = Figure(figsize=size, layout="constrained")
    for number, record in enumerate(run, 1):
        axes = figure.add_subplot(rows, columns, number)
        for topic in topics:
            draw(axes, record, topic)
    figure.suptitle(f"{wrapped(run[0].dataset, 15 + 30 * columns)}\n{title}", fontsize=9)
    if len(topics) > 1:
        figure.legend(figure.axes[0].lines, labels, loc="outside right center", fontsize=8)
    return figure


def _of_topic(points: list[Point], topic: str) -> list[Point]:
    return [point for point in points if point["topic"] == topic]


def _is_corrected(record: ResultRecord) -> bool:
    return has_null(record) and any(point["testable"] for point in record.details["classes"])


def _axis_name(record: ResultRecord) -> str:
    return f"{record.method} distance" + (", corrected" if _is_corrected(record) else "")


def _loss_panel(level: str, key: str, axes: Axes, record: ResultRecord, topic: str) -> None:
    pairs = np.reshape(against_loss(_of_topic(record.details[level], topic), key), (-1, 2))
    axes.plot(pairs[:, 0], 100 * pairs[:, 1], "o", markersize=3.5, alpha=0.7)
    axes.set(xlabel=_axis_name(record), ylabel="Relative loss (%)")


def _gap_panel(key: str, axes: Axes, record: ResultRecord, topic: str) -> None:
    points = [point for point in _of_topic(record.details["classes"], topic) if point[key] is not None]
    unit = TimeUnit.for_gaps([point["gap_years"] for point in record.details["classes"]])
    gaps, distances = (np.array([point[name] for point in points]) for name in ("gap_years", key))
    apart = [np.ptp([record.details["periods"].index(period) for period in p["periods"]]) for p in points]
    groups = gap_groups(gaps, apart) if points else []
    axes.plot(
        [unit.per_year * gaps[group].mean() for group in groups],
        [distances[group].mean() for group in groups],
        "o-",
        markersize=4,
    )
    axes.set(xlabel=f"{unit.name.capitalize()} apart", ylabel=_axis_name(record))
