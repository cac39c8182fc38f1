"""The drift study's report."""

from collections.abc import Iterator, Sequence

from vct107.utils.console import count, some
from vct107.utils.files import digest
from vct107_bench.results.blocks import (
    Answer,
    Block,
    Detail,
    Heading,
    Table,
    Terms,
    hundredths,
    with_interval,
)
from vct107_bench.results.classes import in_class_order
from vct107_bench.results.glossary import metric_terms
from vct107_bench.results.periods import left_out_detail
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.studies.drift.conclusion import conclusion, deciding_record
from vct107_bench.studies.drift.figures import has_null, has_topics, plots
from vct107_bench.studies.drift.pairs import ALL_PAIRS_UP_TO
from vct107_bench.studies.drift.points import Point, by_name, differs, mean_of_known, tested_if_any
from vct107_bench.studies.drift.protocols import MATCHED_SAMPLES
from vct107_bench.studies.shared.words import CORRELATION, DISTANCES

_OF_CLASSES = "rho_loss", "rho_gap"
_OF_TOPICS = "rho_loss_topics", "rho_loss_pooled"
_VALUES = ("distance", "null", "corrected")
_CLASSES_SHOWN = 10
_NOTE = f"Drift is a change in what a class's images look like, which need not cost accuracy. {CORRELATION}"
_VALUE_TERMS = {
    "raw": "The distance between the two periods' images, as in the thesis.",
    "by chance": "The null: what the same images give once their owners are shuffled between the periods.",
    "corrected": "The raw distance less that by chance. Without drift it is about 0.",
}
_CLASS_TERMS = {
    "adjusted p": "The p-value, allowing for the number of comparisons. Up to 0.05, the periods differ.",
    "relative loss": "The share of its accuracy on the class that the earlier period's probe loses later.",
}


def report(records: Sequence[ResultRecord]) -> Iterator[Block]:
    """Yield a conclusion, the clearest classes, the distances against their null and their correlations."""
    for run in grouped(records, lambda record: digest(record.backbone, record.revision, record.settings)):
        first = run[0]
        yield Heading(
            f"Do the images change over time? Drift study of {first.dataset}, with {first.backbone}"
        )
        if not has_null(first):
            yield from _without_null(run)
            continue
        yield Answer(conclusion(deciding_record(run)), _NOTE)
        yield from _classes(deciding_record(run))
        yield Detail("Each distance against what chance gives")
        yield from _distances(run)
        yield Detail("Does the distance go with time, and with the loss of accuracy?")
        yield from _correlations(run)
        yield from plots(run)
        yield from left_out_detail(
            first.details, "A class is measured between the periods that it counts in."
        )


def _distances(run: Sequence[ResultRecord]) -> Iterator[Block]:
    yield (
        f"Each class is compared {_pairs_in_words(run[0])}, on {run[0].settings['photos']} images of each. "
        "Means over the comparisons, and how many of those differ, allowing for their number:"
    )
    rows = []
    for record in run:
        points, null_share = record.details["classes"], record.metrics.get("null_share")
        means = [_distance(mean_of_known([p[key] for p in tested_if_any(points)])) for key in _VALUES]
        differing = f"{sum(map(differs, points)):,} of {sum(point['testable'] for point in points):,}"
        rows.append([record.method, *means, "" if null_share is None else f"{null_share:.0%}", differing])
    yield Table(["distance", "raw", "by chance", "corrected", "chance's share", "differ"], rows)
    yield Terms({record.method: DISTANCES[record.method] for record in run} | _VALUE_TERMS)
    if not all(point["by_owner"] for point in run[0].details["classes"]):
        yield "Where the images' owners are not known, groups of lookalikes stand in for them."
    if untested := [point["name"] for point in run[0].details["classes"] if not point["testable"]]:
        yield (
            "Too few owners of a similar size can trade periods to give a null or a test in "
            f"{count(len(untested), 'comparison')} of {some(in_class_order({*untested}))}."
        )
    for record in run:
        if times := record.details["not_converged"]:
            yield f"Sinkhorn did not converge {count(times, 'time')}: some of its values are approximate."


def _pairs_in_words(record: ResultRecord) -> str:
    if record.protocol_version < 4 or len(record.details["periods"]) <= ALL_PAIRS_UP_TO:
        return "between each two periods"
    return f"between each period and up to {ALL_PAIRS_UP_TO - 1} others, near and far"


def _distance(value: float | None) -> str:
    return "" if value is None else f"{value:z.3f}"


def _correlations(run: Sequence[ResultRecord]) -> Iterator[Block]:
    yield (
        "Rank correlations of the distance with the relative loss of accuracy and with the time between "
        "periods, and their 95% intervals:"
    )
    columns, rows = _columns(run[0]), []
    for record in run:
        rows.append([record.method, "corrected", *(_rho(record, name) for name in columns)])
        rows.append(["", "raw", *(_rho(record, f"{name}_raw") for name in columns)])
    yield Table(
        ["distance", "value", *map(MATCHED_SAMPLES.column, columns)], rows, left=2, name="correlations"
    )
    yield metric_terms(MATCHED_SAMPLES, columns)
    reasons = {why for record in run for why in record.details["why_no_interval"].values()}
    if reasons:
        yield f"Where a correlation has no interval, {', or '.join(sorted(reasons))}."


def _columns(record: ResultRecord) -> tuple[str, ...]:
    return _OF_CLASSES + _OF_TOPICS if has_topics(record) else _OF_CLASSES


def _rho(record: ResultRecord, name: str) -> str:
    if name not in record.metrics:
        return "undefined"
    interval = record.details["intervals"].get(name) if has_null(record) else None
    return with_interval(record.metrics[name], interval, hundredths)


def _classes(record: ResultRecord) -> Iterator[Block]:
    """Yield a table of each class's clearest comparison."""

    def clearest_first(point: Point) -> tuple[bool, float, float]:
        size = point["corrected"] if point["testable"] else point["distance"]
        return not point["testable"], point["adjusted_p_value"], -size

    points = [min(own, key=clearest_first) for own in by_name(record.details["classes"])]
    clearest = {point["name"]: point for point in sorted(points, key=clearest_first)[:_CLASSES_SHOWN]}
    rows = [
        [
            point["name"],
            " to ".join(point["periods"]),
            *(_distance(point[key]) for key in _VALUES),
            f"{point['adjusted_p_value']:.3f}" if point["testable"] else "",
            "" if point["losses"][0] is None else f"{point['losses'][0]:z.1%}",
        ]
        for point in (clearest[name] for name in in_class_order(clearest))
    ]
    title = "class" if len(points) == len(rows) else f"class, the {len(rows)} clearest of {len(points):,}"
    yield f"Each class's clearest comparison by the {record.method} distance:"
    header = [title, "periods", "raw", "by chance", "corrected", "adjusted p", "relative loss"]
    yield Table(header, rows, left=2, name="by-class")
    yield Terms(_VALUE_TERMS | _CLASS_TERMS)


def _without_null(run: Sequence[ResultRecord]) -> Iterator[Block]:
    """Report records of an earlier protocol, less their intervals and counts, which did not hold."""
    yield "Rank correlations of the raw distance with the relative loss of accuracy and with the gap:"
    columns = _columns(run[0])
    rows = [[record.method, *(_rho(record, name) for name in columns)] for record in run]
    yield Table(["distance", *map(MATCHED_SAMPLES.column, columns)], rows)
    yield from plots(run)
    yield Answer(
        f"These records are of protocol version {run[0].protocol_version}, which stored no null, so they do "
        "not show whether anything drifts. Run `vct107 bench drift` again."
    )
