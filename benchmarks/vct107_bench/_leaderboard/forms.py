"""The boards for a terminal, and as Markdown, CSV, JSON and an HTML report."""

import json
from collections.abc import Iterable, Iterator, Sequence

from vct107._spreadsheet import as_csv
from vct107_bench._leaderboard.boards import SHOWN, UNRANKED, Board, Entry, rank
from vct107_bench._records import ResultRecord
from vct107_bench._reports import describe
from vct107_bench._reports.blocks import (
    Block,
    Heading,
    Table,
    as_html,
    as_markdown,
    hundredths,
    points,
    print_blocks,
    with_interval,
)
from vct107_bench._statistics import Interval


def print_boards(records: Sequence[ResultRecord]) -> None:
    print_blocks(_tables(records))


def render(records: Sequence[ResultRecord], form: str) -> str:
    if form == "json":
        return json.dumps([board.model_dump() for board in rank(records)], indent=1) + "\n"
    if form == "csv":
        return _csv(rank(records))
    if form == "markdown":
        return as_markdown(_tables(records))
    return as_html([*_blocks(rank(records)), *describe({(r.entry, r.seed): r for r in records}.values())])


def _tables(records: Sequence[ResultRecord]) -> list[Block]:
    """The boards, and then the studies that have none, such as the controls."""
    others = {(r.entry, r.seed): r for r in records if r.protocol in UNRANKED}
    return [*_blocks(rank(records)), *describe(others.values())]


def _blocks(boards: Sequence[Board]) -> Iterator[Block]:
    protocols = [protocol for protocol, _ in {(board.protocol, board.protocol_version) for board in boards}]
    versioned = {protocol for protocol in protocols if protocols.count(protocol) > 1}
    for board in boards:
        metrics, paired = _metrics(board), board.shared_photos is not None
        has_bounds = any(entry.bounds for entry in board.entries)
        version = f", protocol version {board.protocol_version}" if board.protocol in versioned else ""
        yield Heading(f"Leaderboard: {board.study} on {board.dataset} (release {board.release_id}{version})")
        units = "the owners of " * (board.resampled == "owners")
        source = f" from a paired bootstrap over {units}{board.shared_photos or 0:,} test photos" * paired
        yield f"Ranked by {board.ranked_by}, with 95% intervals{source}."
        if board.weighs_classes:
            yield "Each class weighs the same, in the scores and in their intervals."
        yield "A method shares the rank of the best in its group, unless it can be told apart from that one."
        if board.resampled == "photos":
            yield (
                "The owners are too few, or unknown, "
                "so photos count as independent and the intervals may be too narrow."
            )
        header = (
            ["#", "method", "seeds", *metrics]
            + ["behind the best"] * paired
            + ["own photos", "on all released"] * has_bounds
        )
        rows = [
            [str(entry.rank), entry.title, str(entry.seeds), *(_cell(entry, name) for name in metrics)]
            + [_span(entry.behind_best)] * paired
            + [f"{entry.test_photos or 0:,}", _span(entry.bounds)] * has_bounds
            for entry in board.entries
        ]
        yield Table(header, rows, left=2)
        if not board.same_photos:
            yield (
                "The entries had different photos. All are scored on the test photos that they share; "
                "their training photos may differ too."
            )
        if has_bounds:
            yield (
                f"The last column is the score on all {board.released_photos:,} released test photos, "
                "were an entry's missing ones all wrong or all right."
            )


def _csv(boards: Iterable[Board]) -> str:
    """A row for each entry and metric. Accuracies run from 0 to 1."""
    about = ["study", "dataset", "release_id", "protocol", "protocol_version", "ranked_by", "shared_photos"]
    own = ["rank", "method", "backbone", "precision", "seeds", "stored_parameters"]
    rows = []
    for board, entry in [(each, entry) for each in boards for entry in each.entries]:
        names = [*(getattr(board, name) for name in about), *(getattr(entry, name) for name in own)]
        for metric, spread in entry.metrics.items():
            bounds = entry.bounds if metric == board.ranked_by else None
            spans = [*entry.intervals.get(metric, (None, None)), *(bounds or (None, None))]
            rows.append([*names, json.dumps(entry.settings), metric, spread.mean, spread.sd, *spans])
    return as_csv(
        [*about, *own, "settings", "metric", "mean", "sd", "low", "high", "bound_low", "bound_high"], rows
    )


def _metrics(board: Board) -> list[str]:
    names = SHOWN.get(board.study) or list(board.entries[0].metrics)
    return [
        name
        for name in dict.fromkeys([board.ranked_by, *names])
        if any(name in entry.metrics for entry in board.entries)
    ]


def _cell(entry: Entry, metric: str) -> str:
    if metric not in entry.metrics:
        return ""
    show = hundredths if metric.startswith("rho") else points
    return with_interval(entry.metrics[metric].mean, entry.intervals.get(metric), show)


def _span(interval: Interval | None) -> str:
    return f"{points(interval[0])} to {points(interval[1])}" if interval and any(interval) else ""
