"""Choose the images of one screen of Browse."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vct107.labels.corrections import Correction
from vct107.stages.collect import REJECTED_FILE
from vct107.store.cell import KEPT, PENDING
from vct107.utils.checksums import parquet_parts
from vct107_app.browse.built_images import NEVER_SHOWN, RELABELLED, BuiltImages, Image
from vct107_app.browse.messages import IMAGES_PER_SCREEN, ImageRef, Query

REJECTED = "rejected"  # As a filter, it stands for every reason.
_COLUMNS, _LINES = 10, 3
_LISTED = 15  # The entries on one screen of a list.


@dataclass
class Gallery:
    """Hold one screen of a view: its images in groups, each with a title."""

    groups: list[tuple[str, list[Image]]] = field(default_factory=list)
    total: int = 0  # On all screens.
    page: int = 0
    pages: int = 1


def outcome_counts(table: pa.Table) -> dict[str, int]:
    """Return the number of images with each outcome, the commonest first."""
    counted = [(-each["counts"], each["values"]) for each in table["outcome"].value_counts().to_pylist()]
    return {outcome: -negative for negative, outcome in sorted(counted)}


def filtered(table: pa.Table, period: str = "", side: str = "", outcome: str = "") -> pa.Table:
    if period:
        table = table.filter(pc.field("period") == period)
    if side:
        table = table.filter((pc.field("side") == side) & (pc.field("outcome") == KEPT))
    if outcome == REJECTED:
        return table.filter(~pc.field("outcome").isin([KEPT, PENDING, RELABELLED]))
    return table.filter(pc.field("outcome") == outcome) if outcome else table


def in_order(built: BuiltImages, table: pa.Table, page: int) -> Gallery:
    """Return images by year. Within a year their hashes order them, which is random and holds still."""
    page, pages = _paged(page, table.num_rows, IMAGES_PER_SCREEN)
    images = built.rows(_screen_of(table, ["year", "period", "sha256", "id"], page, IMAGES_PER_SCREEN))
    return Gallery([("", images)], table.num_rows, page, pages)


def by_period(built: BuiltImages, table: pa.Table, page: int) -> Gallery:
    """Return random images of each period. Of over ten periods, ten are shown at even steps."""
    table, periods = table.filter(pc.field("width").is_valid()), built.periods
    steps = np.linspace(0, len(periods) - 1, min(len(periods), _COLUMNS)).round().astype(int)
    tables = {periods[step]: filtered(table, period=periods[step]) for step in steps}
    each = _COLUMNS // len(tables) * _LINES
    page, pages = _paged(page, max(part.num_rows for part in tables.values()), each)
    groups = [(name, built.rows(_screen_of(part, ["sha256"], page, each))) for name, part in tables.items()]
    return Gallery(groups, sum(part.num_rows for part in tables.values()), page, pages)


def duplicates(built: BuiltImages, table: pa.Table, page: int) -> Gallery:
    """Return each duplicate after its keeper. The least alike come first, as the likeliest mistakes."""
    table = filtered(table, outcome="duplicate")
    page, pages = _paged(page, table.num_rows, IMAGES_PER_SCREEN // 2)
    groups = [
        (f"Cosine {copy['score']:.3f}", [keeper, copy])
        for copy in built.rows(_screen_of(table, ["score", "id"], page, IMAGES_PER_SCREEN // 2))
        if (keeper := built.with_id(copy["source_label"], copy["year"], copy["keeper"]))
    ]
    return Gallery(groups, table.num_rows, page, pages)


def uncollected_counts(built: BuiltImages) -> dict[str, int]:
    """Return the number of the source's rows that `collect` rejected, by reason."""
    rejected: dict[str, int] = built.workspace.collected("rejected", {})
    return {reason: n for reason, n in rejected.items() if reason not in NEVER_SHOWN}


def uncollected(built: BuiltImages, query: Query) -> Gallery:
    """Return the rows that `collect` rejected. Their images were never fetched."""
    counts = uncollected_counts(built)
    reasons = [query.outcome] if query.outcome in counts else [*counts]
    if not (total := sum(counts[reason] for reason in reasons)):
        return Gallery()
    page, pages = _paged(query.page, total, _LISTED)

    def rows_from(start: int) -> Iterator[Image]:
        for part in parquet_parts(built.workspace.store / REJECTED_FILE):
            wanted = part.filter(pc.field("outcome").isin(reasons))
            yield from built.rows(wanted.slice(min(start, wanted.num_rows), _LISTED))
            start = max(0, start - wanted.num_rows)

    return Gallery([("", [*islice(rows_from(page * _LISTED), _LISTED)])], total, page, pages)


def record(built: BuiltImages, annotator: str, page: int) -> Gallery:
    """Return the corrections that a person may see, the latest first. Each image has its `correction`."""
    corrections = built.corrections
    entries = [e for e in reversed(corrections.entries) if e.action != "undo"]
    entries = [entry for entry in entries if corrections.may_see(annotator, entry)]
    page, pages = _paged(page, len(entries), _LISTED)
    images = [
        image | {"correction": entry}
        for entry in entries[page * _LISTED :][:_LISTED]
        if (image := image_of(built, entry))
    ]
    return Gallery([("", images)], len(entries), page, pages)


def image_of(built: BuiltImages, entry: Correction) -> Image | None:
    return built.find(ImageRef(label=entry.label, year=entry.year, id=entry.id, sha256=entry.sha256))


def _paged(page: int, total: int, per_page: int) -> tuple[int, int]:
    """Return the page, or the last if there are fewer, and the number of pages."""
    pages = max(1, math.ceil(total / per_page))
    return min(page, pages - 1), pages


def _screen_of(table: pa.Table, order: list[str], page: int, size: int) -> pa.Table:
    places = pc.sort_indices(table, [(column, "ascending") for column in order])
    return table.take(places[page * size : (page + 1) * size])
