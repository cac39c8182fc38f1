"""Assign sheets to annotators.

A sheet is leased to one person, and returns to the queue when the lease runs out.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal

from vct107.labels.aggregation import LabelAggregator
from vct107.labels.corrections import Corrections
from vct107.labels.verdict import IMAGES_PER_SHEET, Sheet, Verdict
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.labels.work_queue import OpenWork, WorkQueue
from vct107_app.lease_clock import LEASE_S

MAX_ASSIGNED_SHEETS = 4

# On someone's screen; loaded ahead, which a person with nothing to do may take over; or in a bundle.
# The review queue keeps its own leases, as "queue".
Hold = Literal["screen", "ahead", "bundle"]
_EVERY_HOLD: tuple[Hold, ...] = ("screen", "ahead", "bundle")
_LEASES_OF_WORK = "FROM leases WHERE label = ? AND year = ? AND kind = ?"


class TaskAssigner:
    """Choose and lease the next sheets for one annotator, within one transaction of the log."""

    def __init__(self, log: VerdictLog, index: WorkIndex, work_queue: WorkQueue, annotator: str) -> None:
        self._log, self._index, self._work_queue, self._annotator = log, index, work_queue, annotator
        self._open_work = set(work_queue.open_work)
        log.query("DELETE FROM leases WHERE until < ?", time.time())

    def assign(self, *, first: Sheet | None = None, skipped: bool = False) -> list[Sheet]:
        """Return this person's sheets that are still open, and new ones after them.

        `first` stays in front if it is still open. With `skipped`, a sheet that they skipped is offered
        once there is no other.
        """
        kept = self._reclaim(first, lambda sheet: (sheet.label, sheet.year, sheet.kind) in self._open_work)
        assigned = [
            sheet
            for index, sheet in enumerate(kept)
            if not self._was_skipped(sheet) or (skipped and index == 0)
        ]
        self._replace_leases(assigned)
        last = assigned[-1] if assigned else self._log.last_by(self._annotator)
        assigned += islice(
            self._new_sheets(last.label if last else None, _EVERY_HOLD),
            max(0, MAX_ASSIGNED_SHEETS - len(assigned)),
        )
        if not assigned:
            assigned = list(islice(self._new_sheets(None, ("screen", "bundle")), 1))
        if not assigned and skipped:
            assigned = self.skipped()[:1]
        return self._replace_leases(assigned)

    def assign_review(
        self,
        label: str,
        doubtful: Iterable[tuple[int, dict[str, float]]],
        first: Sheet | None,
        corrections: Corrections,
    ) -> list[Sheet]:
        """Return up to two sheets of a class's most doubtful images.

        `doubtful` has, for each year, the keys of images with their scores, the lowest first.
        """

        def is_wanted(sheet: Sheet) -> bool:
            is_corrected = any(corrections.takes_out(label, key) for key in sheet.photos)
            return (sheet.kind, sheet.label) == ("review", label) and not is_corrected

        assigned = self._reclaim(first, is_wanted)[:1]
        sheets = []
        for year, scores in doubtful:
            aggregator = self._index.aggregator(label, year)
            taken = set(aggregator.skips(self._annotator, "review")) if aggregator else set()
            taken.update(
                key for _, sheet in self._leased(OpenWork(label, year, "review")) for key in sheet.photos
            )
            taken.update(key for sheet in assigned for key in sheet.photos)
            for images in islice(in_batches([key for key in scores if key not in taken]), 2):
                doubt = sum(2 - scores[key] for key in images)  # Hardly any score is as high as 2.
                sheets.append((doubt, Sheet.of("review", label, year, images)))
        assigned += [sheet for _, sheet in sorted(sheets, key=lambda pair: -pair[0])]
        return self._replace_leases(assigned[:2])

    def assign_bundle(self, sheets: int, days: float) -> list[Sheet]:
        """Lease sheets for a bundle. Unanswered ones of earlier bundles come first, so none is lost."""
        self._log.query("DELETE FROM leases WHERE annotator = ? AND hold = 'ahead'", self._annotator)
        held = self._own_open_sheets("hold = 'bundle'")
        bundled = [sheet for sheet in held if (sheet.label, sheet.year, sheet.kind) in self._open_work]
        bundled += islice(self._new_sheets(None, _EVERY_HOLD), max(0, sheets - len(bundled)))
        self._log.query("DELETE FROM leases WHERE annotator = ? AND hold = 'bundle'", self._annotator)
        bundled = bundled or self.skipped()[:sheets]
        for sheet in bundled:
            self._log.lease(self._annotator, sheet, "bundle", days * 86_400)
        return bundled

    def skipped(self) -> list[Sheet]:
        """Return the open sheets that this person skipped and nobody else has, in the order of the skips."""
        statement = "SELECT label, year, kind, max(seq) FROM verdicts WHERE action = 'skip' AND annotator = ?"
        cells = self._log.query(f"{statement} GROUP BY 1, 2, 3 ORDER BY 4", self._annotator)
        open_work = [work for *cell, _ in cells if (work := OpenWork(*cell)) in self._open_work]
        return [
            sheet for work in open_work for sheet in self._sheets(work, ("screen", "bundle"), skipped=True)
        ]

    def _reclaim(self, first: Sheet | None, wanted: Callable[[Sheet], bool]) -> list[Sheet]:
        """End this person's leases, and return those of the sheets that are still open and `wanted`."""
        assigned = self._own_open_sheets("hold != 'bundle'")
        self._replace_leases([])
        if first and not self._is_held_by_another(first):
            assigned = [first, *(sheet for sheet in assigned if not sheet.overlaps(first))]
        return [sheet for sheet in assigned if wanted(sheet) and self._is_open(sheet)][:MAX_ASSIGNED_SHEETS]

    def _is_held_by_another(self, sheet: Sheet) -> bool:
        held = self._leased(OpenWork(sheet.label, sheet.year, sheet.kind), ("screen", "bundle"))
        return sheet.kind != "vote" and any(sheet.overlaps(other) for _, other in held)

    def _own_open_sheets(self, condition: str) -> list[Sheet]:
        statement = f"SELECT sheet FROM leases WHERE annotator = ? AND {condition} ORDER BY rowid"
        sheets = [
            Sheet.model_validate_json(sheet) for (sheet,) in self._log.query(statement, self._annotator)
        ]
        return [sheet for sheet in sheets if self._is_open(sheet)]

    def _is_open(self, sheet: Sheet) -> bool:
        aggregator = self._index.aggregator(sheet.label, sheet.year)
        return aggregator is not None and aggregator.is_open(sheet, self._annotator)

    def _was_skipped(self, sheet: Sheet) -> bool:
        aggregator = self._index.aggregator(sheet.label, sheet.year)
        return aggregator is not None and sheet.photos[0] in aggregator.skips(self._annotator, sheet.kind)

    def _new_sheets(self, label: str | None, holds: Sequence[Hold]) -> Iterator[Sheet]:
        """Yield sheets that are not leased with one of the `holds`.

        A change of class costs a person time. So `label` comes first, then classes that nobody is on.
        """
        busy = {name for (name,) in self._log.query("SELECT DISTINCT label FROM leases")}
        for work in sorted(self._work_queue.open_work, key=lambda o: (o.label != label, o.label in busy)):
            if self._may_have_work(work, holds):
                yield from self._sheets(work, holds)

    def _may_have_work(self, work: OpenWork, holds: Sequence[Hold]) -> bool:
        """Tell whether a cell may have a free sheet, without reading it: bundles may hold hundreds whole."""
        summary = self._work_queue.classes[work.label][work.year]
        where = f"{_LEASES_OF_WORK} AND hold IN {tuple(holds)}"
        if work.kind == "row":
            leased: int = self._log.value(f"SELECT count(*) {where}", *work)
            return summary.rows_left > max(leased, summary.rows_skipped.get(self._annotator, 0))
        images = sum(n for wanted, n in summary.wanted if self._annotator not in wanted.barred)
        held = f"SELECT total(json_array_length(sheet, '$.photos')) {where} AND annotator = ?"
        return bool(images and images > self._log.value(held, *work, self._annotator))

    def _sheets(self, work: OpenWork, holds: Sequence[Hold], skipped: bool = False) -> list[Sheet]:
        label, year, kind = work
        if (aggregator := self._index.aggregator(label, year)) is None:
            return []
        leased, skips = self._leased(work, holds), aggregator.skips(self._annotator, kind)
        if kind == "row":
            taken = {sheet.photos[0] for _, sheet in leased}
            groups = [row for row in aggregator.rows if row[0] not in taken and (row[0] in skips) == skipped]
        else:
            images = [key for key in self._to_vote_on(aggregator, leased) if (key in skips) == skipped]
            groups = list(in_batches(sorted(images, key=lambda key: skips.get(key, 0))))
        groups.sort(key=lambda images: skips.get(images[0], 0))
        return [Sheet.of(kind, label, year, images) for images in groups]

    def _to_vote_on(self, aggregator: LabelAggregator, leased: list[tuple[str, Sheet]]) -> list[str]:
        holders = Counter(key for _, sheet in leased for key in sheet.photos)
        mine = {key for holder, sheet in leased if holder == self._annotator for key in sheet.photos}
        return [
            key
            for key, wanted in aggregator.wanted.items()
            if self._annotator not in wanted.barred and key not in mine and holders[key] < wanted.votes
        ]

    def _leased(self, work: OpenWork, holds: Sequence[Hold] = _EVERY_HOLD) -> list[tuple[str, Sheet]]:
        statement = f"SELECT annotator, sheet {_LEASES_OF_WORK} AND hold IN {tuple(holds)}"
        return [
            (holder, Sheet.model_validate_json(sheet)) for holder, sheet in self._log.query(statement, *work)
        ]

    def _replace_leases(self, assigned: list[Sheet]) -> list[Sheet]:
        self._log.query("DELETE FROM leases WHERE annotator = ? AND hold != 'bundle'", self._annotator)
        if assigned:
            self._revoke_preloads(assigned[0])
        for index, sheet in enumerate(assigned):
            self._log.lease(self._annotator, sheet, "ahead" if index else "screen", LEASE_S)
        return assigned

    def _revoke_preloads(self, sheet: Sheet) -> None:
        """End others' leases on sheets only loaded ahead, if those would be judged once too often."""
        work = OpenWork(sheet.label, sheet.year, sheet.kind)
        aggregator = self._index.aggregator(sheet.label, sheet.year)
        if (
            sheet.kind == "vote"
            and aggregator
            and {*sheet.photos} <= {*self._to_vote_on(aggregator, self._leased(work))}
        ):
            return
        statement = f"SELECT rowid, sheet {_LEASES_OF_WORK} AND hold = 'ahead'"
        for row, other in self._log.query(statement, *work):
            if sheet.overlaps(Sheet.model_validate_json(other)):
                self._log.query("DELETE FROM leases WHERE rowid = ?", row)


def release_closed(log: VerdictLog, index: WorkIndex, verdict: Verdict) -> None:
    """End the leases in its cell on sheets that need no answer, or came back from a bundle skipped."""
    label, year = verdict.label, verdict.year
    aggregator = index.aggregator(label, year)
    leases = log.query(
        "SELECT rowid, annotator, hold, sheet FROM leases WHERE label = ? AND year = ? AND hold != 'queue'",
        label,
        year,
    )
    for row, holder, hold, text in leases:
        sheet = Sheet.model_validate_json(text)
        came_back = (
            hold == "bundle"
            and (verdict.annotator, verdict.action) == (holder, "skip")
            and verdict.photos == sheet.photos
        )
        if came_back or aggregator is None or not aggregator.is_open(sheet, holder):
            log.query("DELETE FROM leases WHERE rowid = ?", row)


def in_batches(images: list[str]) -> Iterator[list[str]]:
    """Yield the images in groups that each fill one sheet."""
    return (images[start : start + IMAGES_PER_SHEET] for start in range(0, len(images), IMAGES_PER_SHEET))
