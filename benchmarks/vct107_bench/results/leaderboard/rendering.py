"""Show a board as a table with its explanation, or as rows of CSV."""

import json
from collections.abc import Iterable, Iterator, Sequence

from vct107.utils.console import count
from vct107_bench.results.blocks import (
    Answer,
    Block,
    Heading,
    Table,
    Terms,
    hundredths,
    points,
    with_interval,
)
from vct107_bench.results.glossary import method_terms, metric_terms, names_of
from vct107_bench.results.leaderboard.boards import Board, Entry
from vct107_bench.results.leaderboard.overwrite_check import BOARD_COLUMNS, COLUMNS, ENTRY_COLUMNS
from vct107_bench.results.leaderboard.ranking import ONE_SEED_SD
from vct107_bench.results.protocols import Protocol
from vct107_bench.statistics.estimates import Interval
from vct107_bench.utils.text import as_plain_csv


def board_blocks(board: Board, *, with_version: bool) -> Iterator[Block]:
    """Yield a board's heading, its leader, its table, and the sentences that say how to read it."""
    version = f", protocol version {board.protocol_version}" if with_version else ""
    release = " ".join(filter(None, [board.release_status, "release", board.release_id]))
    names, shared = names_of(board.entries)
    title = f", {board.rules.title}" if board.rules.title else ""
    yield Heading(f"Leaderboard: {board.study} on {board.dataset}{title} ({release}{version})")
    yield Answer(_leader(board, names))
    if board.release_status == "older":
        yield "The dataset has changed since these results. They do not compare with newer ones."
    yield f"Ranked by {board.rules.term(board.ranked_by).title}{_source_of_intervals(board)}. {shared}"
    if board.weighs_classes:
        yield "Each class weighs the same, in the scores and in their intervals."
    if len(board.entries) > 1:
        yield (
            "A method's rank is one more than the number that are shown to beat it, at 5% for all pairs "
            "together. Methods that share a rank may still differ."
        )
    yield _table(board, names)
    yield metric_terms(board.rules, _shown_metrics(board))
    if any(_span(entry.behind_best) for entry in board.entries):
        yield Terms({"behind the best": "The interval of a method's gap to the highest score."})
    yield method_terms(board.rules, board.entries)
    yield from _notes_on_entries(board)
    if not board.same_photos:
        yield (
            "The entries had different images. All are scored on the test images that they share; "
            "their training images may differ too."
        )
    if any(entry.bounds for entry in board.entries):
        yield (
            f"The last column is the score on all {board.released_photos:,} released test images, "
            "were an entry's missing ones all wrong or all correct."
        )


def boards_as_csv(boards: Iterable[Board]) -> str:
    """Return a row for each entry and metric. Accuracies run from 0 to 1."""
    rows = []
    for board, entry in [(each, entry) for each in boards for entry in each.entries]:
        names = [getattr(board, name) for name in BOARD_COLUMNS]
        names += [*(getattr(entry, name) for name in ENTRY_COLUMNS), json.dumps(entry.settings)]
        for metric, spread in entry.metrics.items():
            bounds = entry.bounds if metric == board.ranked_by else None
            spans = [*entry.intervals.get(metric, (None, None)), *(bounds or (None, None))]
            rows.append([*names, metric, spread.mean, spread.sd, *spans, board.release_status])
    return as_plain_csv(COLUMNS, rows)


def _leader(board: Board, names: Sequence[str]) -> str:
    """Say which entry scores highest, and whether it is shown to beat the others."""
    best, *others = board.entries
    if best.rank is None:
        return "Every method here is at guessing level, so none is ranked."
    title, _, unit = board.rules.term(board.ranked_by)
    score = _cell(best, board.ranked_by, board.rules)
    if unit:
        number, space, interval = score.partition(" ")
        score = f"{number}{'%' if unit == '%' else ' ' + unit}{space}{interval}"
    if not others:
        return f"The only entry is {names[0]}. Its {title} is {score}."
    sentence = f"Of {len(names)} entries, {names[0]} has the highest {title}: {score}."
    if level := sum(entry.rank == 1 for entry in others):
        return f"{sentence} It shares the first rank with {count(level, 'other')}."
    return f"{sentence} It alone has the first rank."


def _source_of_intervals(board: Board) -> str:
    if not any(entry.intervals for entry in board.entries):
        return ""
    if board.shared_photos is None:
        return ", with 95% intervals"
    units = "the owners of " if board.resampled == "owners" else ""
    return f", with 95% intervals over the seeds and {units}{board.shared_photos:,} test images"


def _notes_on_entries(board: Board) -> Iterator[str]:
    """Say why an entry has no interval or no rank, and how one with a single seed is ranked."""
    for reason in dict.fromkeys(entry.why_no_interval for entry in board.entries if entry.why_no_interval):
        consequence = " Without one, a method is told apart from no other." if len(board.entries) > 1 else ""
        yield f"Where an interval is missing, {reason}.{consequence}"
    if any(entry.at_guessing_level for entry in board.entries):
        yield "A method marked as guessing is not ranked: it scores about what its answers would by chance."
    if any(_span(entry.behind_best) for entry in board.entries):
        yield "The intervals of the gaps behind the best hold for all methods at once."
    with_one_seed = [entry for entry in board.entries if entry.seeds == 1 and not entry.is_deterministic]
    if board.shared_photos is not None and any(entry.intervals for entry in with_one_seed):
        yield (
            "With one seed, the interval is that of the one trained model. For its rank, the method's seeds "
            f"are taken to vary by {100 * ONE_SEED_SD:g} points, or by as much as any other's here. "
            "Three seeds or more measure it."
        )


def _table(board: Board, names: Sequence[str]) -> Table:
    entries, metrics = board.entries, _shown_metrics(board)
    header = ["rank", "method", "seeds", *map(board.rules.column, metrics)]
    rows = [
        [
            str(entry.rank or "guessing"),
            name,
            str(entry.seeds),
            *(_cell(entry, m, board.rules) for m in metrics),
        ]
        for entry, name in zip(entries, names, strict=True)
    ]
    table = Table(header, rows, left=2)
    if any(_span(entry.behind_best) for entry in entries):
        table = table.with_column("behind the best (points)", [_span(entry.behind_best) for entry in entries])
    if any(entry.bounds for entry in entries):
        table = table.with_column("own images", [f"{entry.test_photos or 0:,}" for entry in entries])
        table = table.with_column("on all released (%)", [_span(entry.bounds) for entry in entries])
    return table


def _shown_metrics(board: Board) -> list[str]:
    names = dict.fromkeys([board.ranked_by, *(board.rules.metrics or board.entries[0].metrics)])
    return [name for name in names if any(name in entry.metrics for entry in board.entries)]


def _cell(entry: Entry, metric: str, protocol: Protocol) -> str:
    if metric not in entry.metrics:
        return ""
    show = hundredths if metric in protocol.unscaled else points
    return with_interval(entry.metrics[metric].mean, entry.intervals.get(metric), show)


def _span(interval: Interval | None) -> str:
    return f"{points(interval[0])} to {points(interval[1])}" if interval and any(interval) else ""
