"""Serve annotation work to a person on another machine."""

import time
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from vct107.labels.next_step import NextStep
from vct107.labels.verdict import Sheet, Verdict, hash_in
from vct107.labels.verdict_log import VerdictLog
from vct107.utils.console import count, shell_word
from vct107.workspace.folder import BUNDLES
from vct107_app.assigner import MAX_ASSIGNED_SHEETS
from vct107_app.bundle import (
    Reservation,
    WorkBundle,
    open_bundle,
    read_bundle,
    read_bundled_image,
    read_reservation,
)
from vct107_app.messages import Request, Response, Screen
from vct107_app.service import AnnotationService

_CellKey = tuple[str, str, int]  # Annotator, label and year.


class _Work(NamedTuple):
    """Hold the screens of a person's newest bundle."""

    screens: dict[_CellKey, list[Screen]]
    reservation: Reservation | None


class BundleService(AnnotationService):
    """Serve a folder of imported work bundles, and keep a verdict log of its own there.

    Only a person's newest bundle is dealt. It repeats all that is still theirs to answer.
    """

    def __init__(self, folder: Path) -> None:
        self.name, self.roster, self.from_flickr = folder.name, [], False
        self._folder = folder.absolute()
        self._bundles: set[Path] = set()
        self._work: dict[str, _Work] = {}
        self._screens: dict[_CellKey, list[Screen]] = {}  # Of earlier bundles too, for History and undo.
        self._archives: dict[str, ZipFile] = {}
        self._left: dict[_CellKey, tuple[int, list[tuple[int, Screen]]]] = {}
        self._take_up_bundles()
        self.log = VerdictLog(folder / BUNDLES)

    def canonical_name(self, typed: str) -> str:
        with self.transaction():  # Every request and view starts here, and new work may bring a new name.
            self._take_up_bundles()
        return super().canonical_name(typed)

    def warm_up(self) -> None:
        for annotator in self.roster:
            self.left(annotator)

    def record(self, verdict: Verdict) -> bool:
        return self.log.append(verdict)

    def image(self, label: str, year: int, short_hash: str) -> bytes | None:
        archive = self._archives.get(short_hash)
        return read_bundled_image(archive, short_hash) if archive else None

    def left(self, annotator: str) -> list[tuple[int, Screen]]:
        """Return a person's screens without an answer, each with the time of its last skip in ms, or 0."""
        left = []
        for cell in self._work[annotator].screens:
            if self._left.get(cell, (None,))[0] != (head := self.log.head_of(*cell[1:])):
                self._left[cell] = head, self._left_in(cell)
            left += self._left[cell][1]
        return left

    def has_lapsed(self, annotator: str) -> bool:
        """Tell whether the workspace has begun to give this person's sheets to others."""
        reservation = self._work[annotator].reservation
        return bool(reservation and reservation.until and reservation.until < time.time())

    def next_step(self, annotator: str) -> NextStep:
        """Return what a person who is dealt nothing more does with their verdicts."""
        heading = "This bundle is done"
        if self.has_lapsed(annotator) and self.left(annotator):
            heading = "This bundle's days are over, and its other sheets have gone back"
        elif not self._work[annotator].screens:
            heading = "Your sheets were taken back"
        more = "More work comes only with a new bundle."
        if not (verdicts := self.log.head()[0]):
            return NextStep(heading=heading, text=f"There are no verdicts to send. {more}")
        path = self._folder / f"verdicts-{verdicts}.zip"  # A new name each time, since none is overwritten.
        if path.exists():
            return NextStep(heading=heading, text=f"Send {path} to whoever gave you the work. {more}")
        return NextStep(
            heading=heading,
            text="Your verdicts count only once you send them back. This command writes them to a file. Send "
            f"that to whoever gave you the work. {more}",
            command=f"vct107 bundle export {shell_word(self._folder)} {shell_word(path)}",
        )

    def _screen_again(self, sheet: Sheet) -> Screen:
        cells = ((annotator, sheet.label, sheet.year) for annotator in self.roster)
        screens = [screen for cell in cells for screen in self._screens.get(cell, [])]
        credits = {
            key: (page, credit)
            for screen in screens
            for key, page, credit in zip(screen.sheet.on_screen, screen.pages, screen.credits, strict=True)
        }
        shown = [credits.get(key, (None, None)) for key in sheet.on_screen]
        return Screen(
            sheet=sheet,
            topic=screens[-1].topic if screens else None,
            definition=screens[-1].definition if screens else None,
            pages=[page for page, _ in shown],
            credits=[credit for _, credit in shown],
        )

    def _take_up_bundles(self) -> None:
        """Read the bundles that were imported since the last call."""
        for path in sorted({*(self._folder / BUNDLES).glob("[!.]*.zip")} - self._bundles):
            if isinstance(work := read_bundle(path), WorkBundle):
                self._add_bundle(work, open_bundle(path))
            self._bundles.add(path)

    def _add_bundle(self, work: WorkBundle, archive: ZipFile) -> None:
        self.name, self.from_flickr = work.name, self.from_flickr or work.from_flickr
        self.roster = sorted({*self.roster, work.annotator})
        new = _Work({}, read_reservation(archive))
        for screen in work.screens:
            cell = work.annotator, screen.sheet.label, screen.sheet.year
            new.screens.setdefault(cell, []).append(screen)
            self._screens.setdefault(cell, []).append(screen)
            self._archives.update(dict.fromkeys(map(hash_in, screen.sheet.on_screen), archive))
        before = self._work.get(work.annotator, new).reservation
        # Bundles may be imported in any order. Without their times, the last import counts.
        if not (before and new.reservation and new.reservation.written_at < before.written_at):
            self._work[work.annotator], self._left = new, {}

    def _left_in(self, cell: _CellKey) -> list[tuple[int, Screen]]:
        done: set[tuple[str, str]] = set()
        skips: dict[tuple[str, str], int] = {}
        for verdict in (v for v in self.log.in_effect(*cell[1:]) if v.annotator == cell[0]):
            images = [(verdict.kind, key) for key in verdict.photos]
            if verdict.action == "skip":
                skips.update(dict.fromkeys(images, round(verdict.at * 1000)))
            else:
                done.update(images)
        left = []
        for screen in self._work[cell[0]].screens[cell]:
            kind, images_before = screen.sheet.kind, len(done)
            indices = [n for n, key in enumerate(screen.sheet.on_screen) if (kind, key) not in done]
            done.update((kind, key) for key in screen.sheet.photos)
            if len(done) > images_before:
                screen = screen if kind == "row" else _with_only(screen, indices)
                left.append((skips.get((kind, screen.sheet.photos[0]), 0), screen))
        return left

    def _assign(self, annotator: str, request: Request, first: Sheet | None) -> Response:
        left = sorted(self.left(annotator), key=lambda pair: (pair[1].sheet != first, pair[0]))
        if self.has_lapsed(annotator):
            left = [pair for pair in left if pair[1].sheet == first]
        screens = [screen for skip, screen in left if request.skipped or not skip][:MAX_ASSIGNED_SHEETS]
        return Response(
            screens=screens,
            left=f"{count(len(left), 'sheet')} left for you",
            skipped=0 if screens else len(left),
            next_step=None if screens else self.next_step(annotator),
        )

    def _forget(self) -> None:
        self._left = {}


def _with_only(screen: Screen, indices: list[int]) -> Screen:
    sheet = screen.sheet
    rest = {name: [getattr(screen, name)[n] for n in indices] for name in ("pages", "credits")}
    images = [sheet.photos[n] for n in indices]
    return screen.model_copy(update=rest | {"sheet": Sheet.of(sheet.kind, sheet.label, sheet.year, images)})
