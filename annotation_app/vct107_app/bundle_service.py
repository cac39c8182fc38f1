"""Serve annotation work to a person on another machine."""

from pathlib import Path
from zipfile import ZipFile

from vct107.labels.verdict import Sheet, Verdict, hash_in
from vct107.labels.verdict_log import VerdictLog
from vct107.utils.console import count
from vct107_app.assigner import MAX_ASSIGNED_SHEETS
from vct107_app.bundle import WorkBundle, open_bundle, read_bundle, read_bundled_image
from vct107_app.messages import Request, Response, Screen
from vct107_app.service import AnnotationService

BUNDLES = "vct107-bundles"

_CellKey = tuple[str, str, int]  # Annotator, label and year.


class BundleService(AnnotationService):
    """Serve a folder of imported work bundles, and keep a verdict log of its own there."""

    def __init__(self, folder: Path) -> None:
        self.name, self.roster, self.from_flickr = folder.name, [], False
        self._screens: dict[_CellKey, list[Screen]] = {}
        self._archives: dict[str, ZipFile] = {}
        self._left: dict[_CellKey, tuple[int, list[tuple[int, Screen]]]] = {}
        for path in sorted((folder / BUNDLES).glob("*.zip")):
            if isinstance(work := read_bundle(path), WorkBundle):
                self._add_bundle(work, open_bundle(path))
        self.log = VerdictLog(folder / BUNDLES)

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
        for cell in (cell for cell in self._screens if cell[0] == annotator):
            if self._left.get(cell, (None,))[0] != (head := self.log.head_of(*cell[1:])):
                self._left[cell] = head, self._left_in(cell)
            left += self._left[cell][1]
        return left

    def _add_bundle(self, work: WorkBundle, archive: ZipFile) -> None:
        self.name, self.from_flickr = work.name, self.from_flickr or work.from_flickr
        self.roster = sorted({*self.roster, work.annotator})
        for screen in work.screens:
            self._screens.setdefault((work.annotator, screen.sheet.label, screen.sheet.year), []).append(
                screen
            )
            self._archives.update(dict.fromkeys(map(hash_in, screen.sheet.on_screen), archive))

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
        for screen in self._screens[cell]:
            kind, images_before = screen.sheet.kind, len(done)
            indices = [n for n, key in enumerate(screen.sheet.on_screen) if (kind, key) not in done]
            done.update((kind, key) for key in screen.sheet.photos)  # A later bundle may repeat the sheet.
            if len(done) > images_before:
                screen = screen if kind == "row" else _with_only(screen, indices)
                left.append((skips.get((kind, screen.sheet.photos[0]), 0), screen))
        return left

    def _assign(self, annotator: str, request: Request, first: Sheet | None) -> Response:
        left = sorted(self.left(annotator), key=lambda pair: (pair[1].sheet != first, pair[0]))
        screens = [screen for skip, screen in left if request.skipped or not skip][:MAX_ASSIGNED_SHEETS]
        return Response(
            screens=screens,
            left=f"{count(len(left), 'sheet')} left for you",
            skipped=0 if screens else len(left),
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

    def _forget(self) -> None:
        self._left = {}


def _with_only(screen: Screen, indices: list[int]) -> Screen:
    sheet = screen.sheet
    rest = {name: [getattr(screen, name)[n] for n in indices] for name in ("pages", "credits")}
    images = [sheet.photos[n] for n in indices]
    return screen.model_copy(update=rest | {"sheet": Sheet.of(sheet.kind, sheet.label, sheet.year, images)})
