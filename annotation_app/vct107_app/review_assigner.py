"""Assign the review queue's images to annotators."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from vct107.labels.review import ImageRef, ReviewQueue
from vct107.labels.verdict import Sheet
from vct107.labels.verdict_log import VerdictLog
from vct107_app.assigner import in_batches
from vct107_app.lease_clock import LEASE_S


class ReviewAssignment(NamedTuple):
    """Hold the sheets that a reviewer gets, and the counts that the page shows with them."""

    sheets: list[Sheet]
    skipped_sheets: int
    images_left: int


class ReviewAssigner:
    """Group the open images of the review queue into sheets, and lease each to one person."""

    def __init__(self, queue: ReviewQueue, log: VerdictLog) -> None:
        self._queue, self._log = queue, log

    def assign(self, annotator: str, first: Sheet | None, with_skipped: bool) -> ReviewAssignment:
        """Choose up to two sheets for a person, and lease the first. Call it within a transaction."""
        self._log.query(
            "DELETE FROM leases WHERE until < ? OR (annotator = ? AND hold != 'bundle')",
            time.time(),
            annotator,
        )
        leased = "SELECT label, value FROM leases, json_each(sheet, '$.photos') WHERE kind = 'review'"
        taken, left = {*self._log.query(leased)}, self._queue.open()
        skips = self._queue.skipped_by(annotator)
        free = [image for image in left if image not in taken]
        skipped = self._sheets(sorted((image for image in free if image in skips), key=skips.__getitem__))
        free = [image for image in free if image not in skips]
        sheets = []
        if first and first.kind == "review":
            shown = {(first.label, key) for key in first.photos}
            if shown <= {*free}:
                sheets.append(first)
                free = [image for image in free if image not in shown]
        sheets += self._sheets(free)
        if not sheets and with_skipped:
            sheets = skipped
        if sheets:
            self._log.lease(annotator, sheets[0], "queue", LEASE_S)
        return ReviewAssignment(sheets[:2], len(skipped), len(left))

    def _sheets(self, images: Iterable[ImageRef]) -> list[Sheet]:
        """Group images into at most 100 sheets of one cell each, ordered by each sheet's first image."""
        rows = self._queue.photos
        cells: dict[tuple[str, int], list[str]] = {}
        ranks = {}
        for rank, (label, key) in enumerate(images):
            cells.setdefault((label, rows[label, key]["year"]), []).append(key)
            ranks[label, key] = rank
        batches = sorted(
            (ranks[label, batch[0]], label, year, batch)
            for (label, year), keys in cells.items()
            for batch in in_batches(keys)
        )
        return [Sheet.of("review", label, year, batch) for _, label, year, batch in batches[:100]]
