"""Export and import bundles, between a workspace and the folders of annotators elsewhere."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vct107.labels.consequences import closure_of
from vct107.labels.history import AnswerHistory
from vct107.labels.verdict import Verdict, hash_in
from vct107.labels.work_index import no_work_yet
from vct107.utils.console import count, notice, progress
from vct107.utils.errors import InputError, Vct107Error
from vct107.utils.files import file_sha256, replacing
from vct107.workspace.folder import BUNDLES, WorkspaceFolder
from vct107.workspace.recipe import RECIPE_FILE
from vct107_app.assigner import TaskAssigner
from vct107_app.bundle import (
    Reservation,
    VerdictBundle,
    WorkBundle,
    check_is_free,
    open_bundle,
    read_bundle,
    read_bundled_image,
    read_reservation,
    write_bundle,
)
from vct107_app.bundle_service import BundleService
from vct107_app.messages import Screen
from vct107_app.review_service import ReviewService
from vct107_app.service import AnnotationService
from vct107_app.workspace_service import WorkspaceService

_BUNDLED = "FROM leases WHERE annotator = ? AND hold = 'bundle'"


class ImportSummary(NamedTuple):
    """Count how many of a bundle's sheets or verdicts were new."""

    new: int
    total: int
    annotator: str | None = None  # Whom the work is for. None for a bundle of verdicts.


def open_service(folder: Path) -> AnnotationService:
    """Return the service for a workspace, or for a folder that work bundles were imported into."""
    if (folder / BUNDLES).is_dir():
        return BundleService(folder)
    workspace = WorkspaceFolder.open(folder)
    if workspace.recipe.label.mode == "annotate" and not workspace.recipe.is_fetched:
        return WorkspaceService(workspace)
    if not workspace.cells():
        raise no_work_yet(workspace)
    return ReviewService(workspace)


def export_work(folder: Path, path: Path, annotator: str, sheets: int, days: float) -> int:
    """Lease up to `sheets` sheets to a person for `days`, write them to `path`, and return how many.

    A person's new bundle replaces their earlier ones. So one without sheets takes back what they held,
    which it does for 0 `days`, or where none of their sheets is needed any more.
    """
    check_is_free(path)
    service = WorkspaceService(WorkspaceFolder.open(folder))
    with service.log:
        with service.transaction():
            annotator = service.canonical_name(annotator)
            before = service.log.query(f"SELECT * {_BUNDLED}", annotator)
            assigner = TaskAssigner(service.log, service.index, service.index.finish_screening(), annotator)
            bundled = assigner.assign_bundle(sheets, days)
            if before and not days:
                service.log.query(f"DELETE {_BUNDLED}", annotator)
                bundled = []
            now = time.time()
        if not (bundled or before):
            raise InputError(
                f"There is no work for {annotator!r} now. `vct107 status` says who has what left."
            )
        try:
            screens = [service.screen(sheet, suggesting=True) for sheet in bundled]
            work = WorkBundle(
                name=service.name, annotator=annotator, from_flickr=service.from_flickr, screens=screens
            )
            reservation = Reservation(written_at=now, until=now + days * 86_400 if days else None)
            write_bundle(path, work, _images_of(service, screens), reservation)
        except BaseException:  # Nobody has the work, so it must not stay reserved.
            with service.transaction():
                service.log.query(f"DELETE {_BUNDLED}", annotator)
                for lease in before:
                    service.log.query(f"INSERT INTO leases VALUES ({', '.join('?' * len(lease))})", *lease)
            raise
    return len(screens)


def export_verdicts(folder: Path, path: Path) -> int:
    """Write every verdict that a folder has to a bundle at `path`, and return how many there are."""
    check_is_free(path)
    service = (
        BundleService(folder)
        if (folder / BUNDLES).is_dir()
        else WorkspaceService(WorkspaceFolder.open(folder))
    )
    with service.log:
        if not (verdicts := service.log.select("1 ORDER BY seq")):
            raise InputError(f"{folder} has no verdicts yet. To export work for someone, add --for NAME.")
        write_bundle(path, VerdictBundle(name=service.name, verdicts=verdicts))
    return len(verdicts)


def import_bundle(folder: Path, path: Path) -> ImportSummary:
    """Import a bundle of either kind: verdicts into a workspace, or work into an annotator's folder."""
    bundle = read_bundle(path)
    if isinstance(bundle, VerdictBundle):
        return ImportSummary(import_verdicts(folder, path, bundle.verdicts), len(bundle.verdicts))
    sheets = len(bundle.screens)
    return ImportSummary(sheets if import_work(folder, path, bundle) else 0, sheets, bundle.annotator)


def import_work(folder: Path, path: Path, work: WorkBundle) -> bool:
    """Copy a work bundle into an annotator's folder. Return False if the folder has it already."""
    if (folder / RECIPE_FILE).exists() or folder.is_file():
        raise InputError(
            f"{path} holds work for {work.annotator!r}, not verdicts. Import it into a new folder."
        )
    earlier = sorted((folder / BUNDLES).glob("*.zip"))
    if earlier and (other := read_bundle(earlier[0]).name) != work.name:
        raise InputError(
            f"{folder} has work for {other!r}, and this is for {work.name!r}. Name a new folder."
        )
    sha256 = file_sha256(path)[:16]
    if any(bundle.stem.endswith(sha256) for bundle in earlier):
        return False
    with open_bundle(path) as archive:
        read_reservation(archive)
        shown = dict.fromkeys(hash_in(key) for screen in work.screens for key in screen.sheet.on_screen)
        for short_hash in shown:
            read_bundled_image(archive, short_hash)  # Found now, a damaged file costs nobody's time.
    with (
        path.open("rb") as source,
        replacing(folder / BUNDLES / f"{len(earlier) + 1:04}-{sha256}.zip") as copy,
    ):
        shutil.copyfileobj(source, copy)
    return True


def import_verdicts(folder: Path, path: Path, verdicts: list[Verdict]) -> int:
    """Add verdicts to a workspace, and return how many were new.

    Each is stored whole or not at all, so a stopped import can be run again.
    """
    service = WorkspaceService(WorkspaceFolder.open(folder))
    with service.log:
        try:
            typed = {name for verdict in verdicts for name in (verdict.annotator, verdict.given_by)}
            names = {name: service.canonical_name(name) for name in typed}
        except InputError as error:
            raise InputError(f"{path}: {error} Add the name to label.annotators.") from error
        if verdicts and not any(_is_of_this_dataset(service, verdict) for verdict in verdicts):
            raise InputError(
                f"None of the photos that {path} judges is in {folder}. Is it of another dataset?"
            )
        before = service.index.work_queue()
        new = overruled = 0
        with progress("import", len(verdicts)) as advance:
            for verdict in verdicts:
                with service.transaction():
                    arrived, *standing = AnswerHistory(service.log).in_order(_respelled(verdict, names))
                    new += service.record(arrived)
                    overruled += sum(map(service.record, standing))
                advance(1)
        with service.transaction():
            after = service.index.finish_screening()
    for label in after.classes:
        if (closure := closure_of(after, label)) and not closure_of(before, label):
            notice(f"import: {closure}")
    if overruled:
        notice(
            f"import: not applied: {count(overruled, 'change')} of answers that were changed here meanwhile. "
            "History has both versions."
        )
    return new


def _respelled(verdict: Verdict, names: dict[str, str]) -> Verdict:
    changed_by = verdict.changed_by and names[verdict.changed_by]
    return verdict.model_copy(update={"annotator": names[verdict.annotator], "changed_by": changed_by})


def _is_of_this_dataset(service: WorkspaceService, verdict: Verdict) -> bool:
    aggregator = service.index.aggregator(verdict.label, verdict.year)
    return aggregator is not None and not {*verdict.photos}.isdisjoint(aggregator.worklist.shuffled)


def _images_of(service: WorkspaceService, screens: list[Screen]) -> Iterator[tuple[str, bytes]]:
    sheets = {hash_in(key): screen.sheet for screen in screens for key in screen.sheet.on_screen}
    with progress("export", len(sheets)) as advance:
        for short_hash, sheet in sheets.items():
            if (data := service.image(sheet.label, sheet.year, short_hash)) is None:
                raise Vct107Error(f"A picture of {sheet.label!r} is gone. Build, and export again.")
            yield short_hash, data
            advance(1)
