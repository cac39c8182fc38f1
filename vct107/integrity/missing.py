"""Find what one sound file promises and no other holds, such as a kept image that is in no pack."""

from collections.abc import Iterator

from vct107.integrity.faults import Fault
from vct107.integrity.inventory import Inventory
from vct107.labels.worklist import WORKLIST
from vct107.stages import collect, embed
from vct107.stages.base import BuildJob
from vct107.store.cell import KEPT, Cell
from vct107.store.failures import read_failures
from vct107.store.packs import EmbeddingPacks, ImagePacks
from vct107.store.tombstones import TOMBSTONES_FILE, Tombstones
from vct107.utils.checksums import IS_MISSING
from vct107.utils.console import count
from vct107.utils.errors import DamagedError
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.ledger import Ledger
from vct107.workspace.other_columns import COLUMNS_FILE
from vct107.workspace.release_index import SPLITS, Release


def gaps(job: BuildJob, inventory: Inventory, *, everywhere: bool = False) -> list[Fault]:
    """Return the gaps between sound files. Unless `everywhere`, look only at the cells that changed."""
    workspace, store = job.workspace, job.workspace.store
    if Tombstones.read(store).purging:  # A removal that was cut short leaves gaps, until it is finished.
        return []
    cells = workspace.cells()
    expected = [cell.path("collect") for cell in cells]
    if cells:
        expected.append(store / collect.REJECTED_FILE)
    if exported := workspace.read_state("export"):
        expected += [workspace.release / name for name in exported["files"]]
        expected += [store / COLUMNS_FILE] if exported.get("other_columns") else []
    faults = [Fault(path, IS_MISSING) for path in expected if not path.exists()]
    if inventory.is_new:
        faults += _unlisted_losses(workspace)
    folders = {folder for path in [*inventory.changed, *inventory.gone] for folder in path.parents}
    changed = [cell for cell in cells if everywhere or cell.folder in folders]
    downloaded = {cell: record for cell in changed if (record := cell.record("download"))}
    # Both are asked once, since they read the list of all cells.
    embedded = embed.STAGE.records(job, downloaded) if downloaded else {}
    has_encoder = bool(embedded and (job.precomputed or job.pinned.is_resolved))
    for cell in changed:
        faults += _in_cell(cell)
        if cell in embedded and has_encoder:
            faults += _lacking_embeddings(job, cell)
        elif cell in embedded:
            faults.append(Fault(store / "encoders.json", IS_MISSING))
    return faults


def images_lacking(cell: Cell) -> set[str]:
    """Return the SHA-256 of each image that the download stage kept, and that no pack holds."""
    if cell.record("download") is None:
        return set()
    kept = cell.kept("download", download=["sha256", "width"]).drop_null()  # No width, no image.
    return {*kept["sha256"].to_pylist()} - ImagePacks(cell).places.keys()


def ledger_lacks_the_release(workspace: WorkspaceFolder) -> bool:
    """Tell whether some released image is not in the ledger, on its side."""
    ledger = Ledger(workspace)
    if ledger.is_awaiting_a_release:
        return False
    try:
        release, sides = Release.read_own(workspace.release), ledger.sides()
        for split in SPLITS:
            for rows in release.tables(workspace.release, None, split):
                side_of = sides.of("id", ids := rows["id"].to_pylist())
                # What was ever on both sides counts as test.
                if any(side_of.get(image_id) not in {split, "test"} for image_id in ids):
                    return True
    except DamagedError:  # There is no release to compare it with.
        return False
    return False


def _unlisted_losses(workspace: WorkspaceFolder) -> Iterator[Fault]:
    """Yield the tombstones and the ledger, if they are missing.

    Without an inventory, as in format 1, only the other files can tell that these two were there.
    """
    if not (tombstones := workspace.store / TOMBSTONES_FILE).exists():
        counts = [record.outcomes for cell in workspace.cells() if (record := cell.record("collect"))]
        if any("removed" in outcomes for outcomes in [*counts, workspace.collected("rejected", {})]):
            yield Fault(tombstones, IS_MISSING)
    if ledger_lacks_the_release(workspace):
        ledger = Ledger(workspace)  # If there is one, it is from before a --resplit.
        yield Fault(ledger.next_path if ledger.path.exists() else ledger.path, IS_MISSING)


def _in_cell(cell: Cell) -> Iterator[Fault]:
    if cell.is_frozen and cell.record(WORKLIST) and not cell.record("cluster"):
        yield Fault(cell.path("cluster"), IS_MISSING)
    if cell.record("download") is None:
        return
    if lacking := images_lacking(cell):
        yield Fault(cell.folder / "pictures", f"lacks {count(len(lacking), 'image')}")
    outcomes = cell.table("download", ["id", "outcome"]).to_pylist()
    failed = {row["id"] for row in outcomes if row["outcome"] != KEPT}
    if failed and not read_failures(cell) and failed - ImagePacks(cell).arrivals().keys() and not lacking:
        yield Fault(cell.folder / "losses.json", IS_MISSING)


def _lacking_embeddings(job: BuildJob, cell: Cell) -> Iterator[Fault]:
    key, kept = job.encoder_spec.key, cell.kept("embed", download=["sha256"])["sha256"].to_pylist()
    if lacking := {*kept} - EmbeddingPacks(cell, key).known():
        yield Fault(cell.folder / "embeddings" / key, f"lacks {count(len(lacking), 'embedding')}")
