"""Before a build or a removal: repair each fault, or stop at one that only the user can repair.

What can be computed is discarded, so that its stage makes it again. What has a backup is restored. Nothing
else is ever deleted: a damaged file of that kind goes to `store/damaged/`.
"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from vct107.integrity import lost_images
from vct107.integrity.faults import Fault, file_faults, verify_file
from vct107.integrity.inventory import BACKED_UP, Inventory
from vct107.integrity.missing import gaps
from vct107.integrity.restored import catch_up
from vct107.integrity.upgrade import add_checksums
from vct107.labels.log_checks import LOG_FILE, advice_on_lost_log
from vct107.labels.worklist import WORKLIST
from vct107.sources import hub
from vct107.sources.base import FileSource
from vct107.stages import collect
from vct107.stages.base import BuildJob
from vct107.store.backups import backup_of, copy_file, set_aside
from vct107.store.cell import KEPT, Cell, stage_table
from vct107.store.tombstones import TOMBSTONES_FILE
from vct107.utils.console import notice, shell_word, some
from vct107.utils.errors import DamagedError, Vct107Error
from vct107.workspace.ledger import Ledger
from vct107.workspace.release_index import CARD_FILE, Release

# Repairs a fault and says how, in words that follow "It". Or raises.
Remedy = Callable[[BuildJob, Fault], str]


def repair(job: BuildJob) -> None:
    """Leave the workspace sound and backed up, or raise. The caller is its only writer."""
    workspace = job.workspace
    inventory = Inventory(workspace)
    faults = file_faults(workspace, inventory, "changed")
    _repair_all(job, faults)
    workspace.write_marker()
    # One cell's pack may hold the images of another.
    lost_a_pack = any(fault.path.parent.name == "pictures" for fault in faults)
    _repair_all(job, gaps(job, inventory, everywhere=lost_a_pack))
    lost_images.try_again(workspace)
    add_checksums(inventory.changed)
    catch_up(workspace, {*inventory.changed, *(fault.path for fault in faults)})
    inventory.record()


def _repair_all(job: BuildJob, faults: list[Fault]) -> None:
    """Repair faults in the order of `_REMEDIES`, since later remedies read what earlier ones restore."""
    done = defaultdict(list)
    try:
        for fault in sorted(faults, key=lambda fault: _rank(job, fault)):
            done[_REMEDIES[_rank(job, fault)][1](job, fault)].append(str(fault))
    finally:
        for how, repaired in done.items():
            notice(f"repair: {some(repaired)}. {how}")


def _rank(job: BuildJob, fault: Fault) -> int:
    path = Path("/", fault.path.relative_to(job.workspace.root))
    return next(rank for rank, (patterns, _) in enumerate(_REMEDIES) if any(map(path.match, patterns)))


def _stop(fault: Fault, advice: str) -> Vct107Error:
    return Vct107Error(f"{fault}. {advice}")


def _need_consent(job: BuildJob, fault: Fault, why: str, without: str) -> None:
    if not job.accepts_loss(why):
        command = f"vct107 build {shell_word(job.workspace.root)} --accept-loss"
        raise _stop(fault, f"{why} Restore it from a copy of the workspace. {without}, run `{command}`.")


def _restore(job: BuildJob, path: Path) -> bool:
    """Put a file's backup in its place, if there is a sound one."""
    store = job.workspace.store
    if not (backup := backup_of(store, path)).exists():
        return False
    try:
        verify_file(job.workspace, backup)
    except DamagedError:
        return False
    set_aside(store, path)
    copy_file(backup, path)
    return True


def _discard(job: BuildJob, fault: Fault) -> str:
    fault.path.unlink(missing_ok=True)
    return "The build makes that again."


def _review_queue(job: BuildJob, fault: Fault) -> str:
    fault.path.unlink()
    return f"`vct107 bench difficulty {shell_word(job.workspace.root)} --part queue` makes it again."


def _state(job: BuildJob, fault: Fault) -> str:
    if _restore(job, fault.path):
        return "That is restored from its backup."
    if fault.path.stem == "workspace":
        job.workspace.write_marker()
        return "It is written again."
    if fault.path.stem == "collect":
        return _collected(job, fault)
    if fault.path.stem == "origin":
        raise _stop(fault, "Restore it from a copy of the workspace, or fetch the release into a new folder.")
    if fault.path.stem == "corrections":
        _need_consent(job, fault, "Corrections cannot be made again.", "To go on without them")
        set_aside(job.workspace.store, fault.path)
    elif fault.path.stem not in {"export", "card"}:
        _need_consent(job, fault, "It holds choices that the release rests on.", "To choose afresh")
    if fault.path.stem == "encoders":
        for cell in job.workspace.stored_cells():
            cell.path("embed").unlink(missing_ok=True)
    backup_of(job.workspace.store, fault.path).unlink(missing_ok=True)
    return _discard(job, fault)


def _tombstones(job: BuildJob, fault: Fault) -> str:
    """Stop for lost tombstones.

    Whoever deleted it may have meant to, so its backup does not come back unasked.
    """
    why, backup = "Without it, removed images would come back.", backup_of(job.workspace.store, fault.path)
    if backup.exists():
        _need_consent(job, fault, why, f"To go on with its backup, {backup}")
    else:
        _need_consent(job, fault, why, "To let them come back")
    if _restore(job, fault.path):
        return "It is restored from its backup."
    set_aside(job.workspace.store, fault.path)
    set_aside(job.workspace.store, backup)
    return "Run `vct107 remove` again for what must stay out."


def _verdicts(job: BuildJob, fault: Fault) -> str:
    store = job.workspace.store
    if not job.accepts_loss("verdicts"):
        raise _stop(fault, advice_on_lost_log(store))
    set_aside(store, fault.path.with_name(f"{LOG_FILE}-journal"))
    if _restore(job, fault.path):
        return "It is restored from its backup."
    set_aside(store, fault.path)
    set_aside(store, backup_of(store, fault.path))
    for cell in job.workspace.stored_cells():
        cell.thaw()
    return "Annotation starts afresh."


def _ledger(job: BuildJob, fault: Fault) -> str:
    workspace = job.workspace
    if _restore(job, fault.path):
        return "It is restored from its backup."
    is_in_use = fault.path.name >= Ledger(workspace).path.name
    has_release = _has_sound_release(job)
    if is_in_use and not has_release:
        _need_consent(job, fault, "Without it, released images may change sides.", "To let them")
    set_aside(workspace.store, fault.path)
    Ledger(workspace).start(fault.path)
    if not is_in_use:
        return "It is from before a --resplit, and no side depends on it."
    if not has_release:
        for cell in workspace.stored_cells():
            cell.path("split").unlink(missing_ok=True)
        return "The split is drawn afresh."
    exported = workspace.read_state("export")
    seed = exported["recipe"].get("seed", 0) if exported else job.recipe.seed
    Ledger(workspace).add_release(Release.read_own(workspace.release), seed)
    return "It is recovered from the release."


def _has_sound_release(job: BuildJob) -> bool:
    try:
        Release.read_own(job.workspace.release).verify(job.workspace.release)
    except DamagedError:
        return False
    return True


def _card(job: BuildJob, fault: Fault) -> str:
    aside = set_aside(job.workspace.store, fault.path)
    how = "It is restored from its backup." if _restore(job, fault.path) else "The build makes that again."
    return f"{how} What was left of it is in {aside}." if aside else how


def _reply(job: BuildJob, fault: Fault) -> str:
    _need_consent(job, fault, "The same search would now give other photos.", "To search again")
    set_aside(job.workspace.store, fault.path)
    (job.workspace.store / collect.REJECTED_FILE).unlink(missing_ok=True)  # So that `collect` runs.
    return "The build searches again."


def _collected(job: BuildJob, fault: Fault) -> str:
    source, root = job.recipe.source, job.workspace.root
    if isinstance(source, FileSource):
        is_on_the_hub = source.kind == "huggingface" and hub.hub_name(source.path, root)
        if not ((job.source_stamp or is_on_the_hub) and _has_its_embeddings(job)):
            raise _stop(fault, "Restore it from a copy of the workspace, or put the source's files back.")
    cell = _cell_of(job, fault.path)
    if cell and not cell.folder.exists():
        lost_images.take_again(job.workspace, cell)
    return _discard(job, fault)


def _clusters(job: BuildJob, fault: Fault) -> str:
    """Restore a frozen cell's clusters.

    The clusters that people judged must stay as they were, and the worklist still has them.
    """
    fault.path.unlink(missing_ok=True)
    cell = _cell_of(job, fault.path)
    if not (cell and cell.is_frozen):
        return "The build makes that again."
    try:
        rows = cell.table(WORKLIST, ["id", "outcome", "cluster", "distance"]).to_pylist()
        others = {*cell.kept("dedup")["id"].to_pylist()} - {row["id"] for row in rows}
    except DamagedError:
        return "The build makes that again."
    first = 1 + max((row["cluster"] for row in rows), default=-1)
    rows = [row | {"outcome": KEPT} for row in rows] + [
        {"id": image_id, "outcome": "few_owners", "cluster": number, "distance": 0.0}
        for number, image_id in enumerate(sorted(others), first)
    ]
    table = stage_table(rows, cluster=pa.int32(), distance=pa.float32())
    cell.write("cluster", table, fingerprint="", photos_in=len(rows))
    return "It is restored from the cell's worklist."


def _image_pack(job: BuildJob, fault: Fault) -> str:
    lost_images.replace_pack(job.workspace, fault.path)
    return "The build takes the lost images from the source again."


def _images(job: BuildJob, fault: Fault) -> str:
    cell = _cell_of(job, fault.path)
    assert cell is not None
    lost_images.take_again(job.workspace, cell)
    return "The build takes the lost images from the source again."


def _losses(job: BuildJob, fault: Fault) -> str:
    fault.path.with_name("download.parquet").unlink(missing_ok=True)
    return _discard(job, fault)


def _embeddings(job: BuildJob, fault: Fault) -> str:
    if not _has_its_embeddings(job):
        file = job.recipe.source.embeddings_file(job.workspace.root)
        raise _stop(fault, f"Restore it from a copy of the workspace, or put {file} back.")
    if fault.path.is_file():
        fault.path.unlink()  # The gap that this leaves comes here next.
    else:
        (fault.path.parents[1] / "embed.parquet").unlink(missing_ok=True)
    return "The build makes that again."


def _has_its_embeddings(job: BuildJob) -> bool:
    file = job.recipe.source.embeddings_file(job.workspace.root)
    return file is None or file.exists()


def _cell_of(job: BuildJob, path: Path) -> Cell | None:
    return Cell.in_folder(path.parent) if path.parents[1] == job.workspace.store / "cells" else None


_CAN_BE_MADE_AGAIN = (
    "/store/backup/*",
    "/store/backup/ledger/*",
    "/store/cells/*/*.parquet",
    "/store/columns.parquet",
    "/store/last-rows.parquet",
    "/store/lost-images.json",
    "/store/pauses.json",
    "/store/calls-*.json",
    "/release/*.json",
    "/release/data/*",
)
# A fault gets the first remedy that has a pattern for its path, which starts at the workspace's folder.
_REMEDIES: list[tuple[tuple[str, ...], Remedy]] = [
    ((f"/store/{TOMBSTONES_FILE}",), _tombstones),
    ((f"/store/{LOG_FILE}",), _verdicts),
    (tuple(f"/{pattern}" for pattern in BACKED_UP if "ledger" not in pattern), _state),
    (("/store/ledger/*",), _ledger),
    ((f"/release/{CARD_FILE}",), _card),
    (("/store/replies/*",), _reply),
    (("/store/review.parquet",), _review_queue),
    ((f"/store/{collect.REJECTED_FILE}", "/store/cells/*/collect.parquet"), _collected),
    (("/store/cells/*/pictures/*",), _image_pack),
    (("/store/cells/*/pictures",), _images),
    (("/store/cells/*/losses.json",), _losses),
    (("/store/cells/*/embeddings/*", "/store/cells/*/embeddings/*/*"), _embeddings),
    (("/store/cells/*/cluster.parquet",), _clusters),
    (_CAN_BE_MADE_AGAIN, _discard),
]
