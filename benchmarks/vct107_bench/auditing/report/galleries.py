"""The images that the page shows: each class by period, new mistakes, and those to label."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from vct107_bench.auditing.findings.examine import Findings
from vct107_bench.auditing.table import ABSTAINED, AuditTable, Rows
from vct107_bench.data.sampling import ranks_within

# They keep a page of 107 classes and 40 periods at a few megabytes.
_MAX_PERIODS, _MAX_CLASSES, _MAX_GRID_IMAGES, _MAX_IN_A_CELL = 6, 120, 600, 4
_MISTAKEN_CLASSES, _MISTAKES_OF_A_CLASS = 4, 8
_TO_LABEL = 24
_PIXELS = 128
_MAX_TRIES = 3  # Times the images wanted, since a log's files may be gone.


class Thumbnail(NamedTuple):
    jpeg: bytes
    name: str  # The image's path or id.
    caption: str = ""


class Grid(NamedTuple):
    """Random images of each class in some of the periods, as in the thesis's Figure 4.1."""

    periods: list[str]
    rows: list[tuple[str, list[list[Thumbnail]]]]


class Galleries(NamedTuple):
    grid: Grid
    mistakes: list[tuple[str, list[Thumbnail]]]  # By class.
    sample: list[Thumbnail]
    chosen: list[Thumbnail]


def draw_galleries(findings: Findings, sample: Rows, chosen: Rows) -> Galleries | None:
    """Return the page's thumbnails, or None if the data has no images. Classes are in the findings' order."""
    table = findings.scores.table
    if table.readers is None:
        return None
    galleries = Galleries(
        _grid(findings),
        _mistakes(findings),
        _thumbnails(table, sample, _TO_LABEL),
        _thumbnails(table, chosen, _TO_LABEL),
    )
    return galleries if galleries.grid.rows or galleries.sample or galleries.chosen else None


def _grid(findings: Findings) -> Grid:
    table = findings.scores.table
    classes = [each.index for each in findings.classes] or list(range(len(table.classes)))
    classes = classes[:_MAX_CLASSES]
    labelled = np.unique(table.period[table.is_labelled])
    if not len(labelled):
        return Grid([], [])
    periods = np.unique(labelled[np.linspace(0, len(labelled) - 1, _MAX_PERIODS).round().astype(int)])
    each = int(np.clip(_MAX_GRID_IMAGES // (len(classes) * len(periods)), 1, _MAX_IN_A_CELL))
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(table.period, periods)))
    rows = []
    for label in classes:
        own = shuffled[table.label[shuffled] == label]
        cells = [
            _thumbnails(table, _varied(table, own[table.period[own] == period]), each) for period in periods
        ]
        if any(cells):
            rows.append((table.classes[label], cells))
    return Grid([table.periods[period] for period in periods], rows)


def _mistakes(findings: Findings) -> list[tuple[str, list[Thumbnail]]]:
    """Return the worst classes' mistakes in the last labelled period, the most confident first."""
    scores = findings.scores
    if scores.last is None:
        return []
    table, predictions = scores.table, scores.predictions
    rows = scores.rows[scores.last]
    wrong = rows[(predictions.predicted[rows] != table.label[rows]) & (scores.correct[rows] < 0.5)]
    if predictions.confidence is not None:
        wrong = wrong[np.argsort(-predictions.confidence[wrong], kind="stable")]
    answers = {index: f"taken for {name}" for index, name in enumerate(predictions.names)} | {
        ABSTAINED: "no answer"
    }
    captions = {row: answers[predictions.predicted[row]] for row in wrong.tolist()}

    def by_class() -> Iterator[tuple[str, list[Thumbnail]]]:
        for each in findings.classes:
            own = _varied(table, wrong[table.label[wrong] == each.index])
            if shown := _thumbnails(table, own, _MISTAKES_OF_A_CLASS, captions):
                yield each.label, shown

    return list(islice(by_class(), _MISTAKEN_CLASSES))


def _varied(table: AuditTable, rows: Rows) -> Rows:
    """Put one image of each owner first, and otherwise keep the order."""
    return rows[np.argsort(ranks_within(table.group[rows]), kind="stable")]


def _thumbnails(
    table: AuditTable, rows: Rows, wanted: int, captions: dict[int, str] | None = None
) -> list[Thumbnail]:
    """Return the first images among some rows that can be shown."""
    shown = (
        Thumbnail(jpeg, table.path[row] or table.id[row], captions[row] if captions else "")
        for row in rows[: _MAX_TRIES * wanted].tolist()
        if (jpeg := table.jpeg(row, _PIXELS, quality=72))
    )
    return list(islice(shown, wanted))
