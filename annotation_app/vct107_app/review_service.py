"""Serve a workspace's review queue to annotators."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from vct107.labels.next_step import after_reviewing
from vct107.labels.review import ReviewQueue
from vct107.labels.verdict import Mark, Sheet, Verdict, hash_in, id_in, image_key
from vct107.labels.verdict_log import VerdictLog
from vct107.maths.partition import TRAIN
from vct107.store.cell import Cell
from vct107.store.packs import ImagePacks, read_packed_image
from vct107.store.tombstones import Tombstones
from vct107.utils.console import count
from vct107.utils.errors import InputError
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.ledger import Ledger
from vct107_app.messages import Caption, Request, Response, Screen
from vct107_app.review_assigner import ReviewAssigner
from vct107_app.service import AnnotationService, display_jpeg


class ReviewService(AnnotationService):
    """Serve the review queue. That is all the work there is where labels are taken on trust."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        recipe = workspace.recipe
        self.workspace, self.name = workspace, recipe.name
        self.from_flickr = recipe.source.kind == "flickr"
        self.log = VerdictLog(workspace.store)
        self.roster = self.log.respelled(recipe.label.annotators)
        self.queue = ReviewQueue(workspace, self.log)
        self._classes = {entry.name: entry for entry in recipe.classes}
        self._pack_locations = lru_cache(16)(_pack_locations)

    @property
    def lead(self) -> str | None:
        """Return `label.lead`, or else the first of the roster, or else the first who gave a verdict."""
        if named := self.workspace.recipe.label.lead:
            return self.canonical_name(named)
        first = "SELECT annotator FROM verdicts ORDER BY seq LIMIT 1"
        return self.roster[0] if self.roster else self.log.value(first)

    def record(self, verdict: Verdict) -> bool:
        if verdict.is_flag:
            verdict = self._with_clusters(verdict)
        if (tombstones := Tombstones.read(self.workspace.store)).marks:
            verdict = verdict.without(lambda image_id: tombstones.cover({"id": image_id}))
        return self._append(verdict)

    def handle(self, request: Request) -> Response:
        response = super().handle(request)
        if not (request.mislabelled and response.screens):
            return response
        sheet, queued = response.screens[0].sheet, self.queue.photos
        captions = [_caption(key, queued.get((sheet.label, key), {})) for key in sheet.photos]
        return response.model_copy(update={"captions": captions})

    def check(self, verdict: Verdict) -> None:
        """Refuse a review's strike on a possible test image, as from a tab left open during `--resplit`."""
        if (verdict.kind, verdict.action) != ("review", "judge"):
            return
        struck = {key for key, mark in verdict.marked() if mark == Mark.NO}
        if not (struck := struck - self._never_tested(verdict)):
            return
        for earlier in self.log.in_effect(verdict.label, verdict.year):  # A strike that stands may stay.
            if (earlier.kind, earlier.action) == ("review", "judge"):
                struck -= {key for key, mark in earlier.marked() if mark == Mark.NO}
        ids, removed = {*map(id_in, struck)}, Tombstones.read(self.workspace.store)
        sides = Ledger(self.workspace).sides().of("id", ids)
        if any(sides.get(name) != TRAIN and not removed.cover({"id": name}) for name in ids):
            raise InputError(
                "That strike was not saved. The photo is not released for training, as after --resplit, so "
                "striking it would let a model's doubt choose the test set. Skip this sheet."
            )

    def _never_tested(self, verdict: Verdict) -> set[str]:
        """Return keys that are known to be of no test image, without reading the ledger."""
        queued = self.queue.photos
        return {key for key in verdict.photos if (verdict.label, key) in queued}

    def image(self, label: str, year: int, short_hash: str) -> bytes | None:
        cell = self.workspace.cell(label, year)
        location = self._pack_locations(cell, ImagePacks(cell).stamp()).get(short_hash)
        return location and display_jpeg(read_packed_image(*location))

    def _append(self, verdict: Verdict) -> bool:
        return self.log.append(verdict)

    def _assign(self, annotator: str, request: Request, first: Sheet | None) -> Response:
        sheets, skipped, left = ReviewAssigner(self.queue, self.log).assign(annotator, first, request.skipped)
        images = self.queue.photos
        return Response(
            screens=[
                self._screen_of(s, [images.get((s.label, key), {}) for key in s.photos]) for s in sheets
            ],
            left=f"{count(left, 'photo')} left to review",
            skipped=0 if sheets else skipped,
            task="Mislabelled?",
            next_step=None if sheets else after_reviewing(self.workspace, left, "in the queue"),
        )

    def _sides_in(self, sheet: Sheet) -> dict[str, str | None]:
        cell = self.workspace.cell(sheet.label, sheet.year)
        rows = cell.table("split", ["id", "side"]).to_pylist() if cell.stamp("split") else []
        return {row["id"]: row["side"] for row in rows}

    def _screen_again(self, sheet: Sheet) -> Screen:
        queued = self.queue.photos
        return self._screen_of(sheet, [queued.get((sheet.label, key), {}) for key in sheet.on_screen])

    def _screen_of(
        self, sheet: Sheet, images: list[dict[str, Any]], suggestion: list[bool] | None = None
    ) -> Screen:
        entry = self._classes.get(sheet.label)
        return Screen(
            sheet=sheet,
            topic=entry and entry.topic,
            definition=entry and entry.definition,
            pages=[image.get("page_url") for image in images],
            credits=[image.get("attribution") for image in images],
            suggestion=suggestion,
        )

    def _with_clusters(self, flag: Verdict) -> Verdict:
        """Extend a flag to every image of the clusters that it touches."""
        marks = dict(flag.marked())
        for cluster in self._clusters(self.workspace.cell(flag.label, flag.year)):
            if not {*flag.photos}.isdisjoint(cluster):
                marks |= {key: Mark.NOT_SHOWN for key in cluster if key not in marks}
        return flag.model_copy(update={"photos": [*marks], "marks": "".join(marks.values())})

    def _clusters(self, cell: Cell) -> list[list[str]]:
        clusters: dict[int, list[str]] = {}
        if cell.stamp("cluster") and cell.stamp("download"):  # A removal deletes them until the next build.
            for row in cell.kept("cluster", cluster=["cluster"], download=["sha256"]).to_pylist():
                clusters.setdefault(row["cluster"], []).append(image_key(row["id"], row["sha256"]))
        return [*clusters.values()]


def _caption(key: str, image: dict[str, Any]) -> Caption:
    resembles = image.get("resembles")
    return Caption(id=id_in(key), remark=resembles and f"Looks like {resembles}")


def _pack_locations(cell: Cell, stamp: object) -> dict[str, tuple[Path, int]]:
    return {hash_in(sha256): location for sha256, location in ImagePacks(cell).places.items()}
