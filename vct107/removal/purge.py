"""Take what the tombstones name out of every file. Each step can be run again after a kill."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pyarrow as pa

from vct107.integrity.inventory import Inventory
from vct107.labels.correction_log import CorrectionLog
from vct107.labels.review import QUEUE_FILE
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.labels.worklist import WORKLIST
from vct107.release.provenance import Provenance
from vct107.sources import SERVICES
from vct107.sources.release import ROWS_FILE
from vct107.sources.replies import Replies
from vct107.stages import collect
from vct107.stages.collect_sort import as_removed
from vct107.store.backups import DAMAGED_FOLDER
from vct107.store.cell import Cell
from vct107.store.failures import read_failures, write_failures
from vct107.store.packs import purge_packs
from vct107.store.tombstones import Tombstones, table_rows
from vct107.utils.checksums import open_parquet, parquet_parts, write_parquet
from vct107.utils.console import progress
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.other_columns import COLUMNS_FILE
from vct107.workspace.release_index import CROISSANT_FILE, INDEX_FILE, Release

_Row = dict[str, Any]


def purge(workspace: WorkspaceFolder, tombstones: Tombstones) -> None:
    _purge_release(workspace, tombstones)  # First: it is what others see.
    cells = workspace.stored_cells()
    with progress("remove", len(cells)) as advance:
        for cell in cells:
            _purge_cell(cell, tombstones)
            advance(1)
    store = workspace.store
    for path in (*store.glob("ledger/[!.]*.parquet"), store / QUEUE_FILE, store / COLUMNS_FILE):
        _rewrite(path, tombstones, lambda row: None)
    # These keep a blank row for each image, so that the funnel still adds up.
    _rewrite(workspace.store / ROWS_FILE, tombstones, as_removed)
    _rewrite(workspace.store / collect.LAST_ROWS_FILE, tombstones, as_removed)
    _rewrite(
        workspace.store / collect.REJECTED_FILE,
        tombstones,
        lambda row: as_removed(row) | {"outcome": row["outcome"]},
    )
    if VerdictLog.exists(workspace.store):
        with VerdictLog(workspace.store) as log:
            log.purge(lambda image_id: tombstones.cover({"id": image_id}))
            WorkIndex(workspace, log).refresh()
    CorrectionLog(workspace).purge(tombstones)
    replies = Replies(workspace.store)
    for reply in replies:
        if (
            reply.body
            and (body := SERVICES[reply.kind].without_removed(reply.body, tombstones)) != reply.body
        ):
            replies.write(reply._replace(body=body))
    if (store / DAMAGED_FOLDER).exists():  # Nothing can be taken out of a file that cannot be read.
        shutil.rmtree(store / DAMAGED_FOLDER)
    Inventory(workspace).record()  # It replaces the backups.
    for entry in entry_points(group="vct107.purges"):  # What the other packages keep in a workspace.
        entry.load()(workspace, tombstones)


def _purge_release(workspace: WorkspaceFolder, tombstones: Tombstones) -> None:
    from vct107.release.writer import delete_data, write_release  # It imports `datasets`.

    folder, exported = workspace.release, workspace.read_state("export")
    release = Release.read_own(folder) if exported and (folder / INDEX_FILE).exists() else None
    if (
        exported is None
        or release is None
        or not all((folder / file.path).exists() for file in release.files)
    ):
        # The next build writes it whole. The card stays: it names no image, and may hold the user's text.
        for name in (INDEX_FILE, CROISSANT_FILE):
            (folder / name).unlink(missing_ok=True)
        delete_data(folder)
        return

    def staying(period: str, split: str) -> Iterator[pa.Table]:
        for rows in release.tables(folder, period, split):
            stay = [not tombstones.cover(row) for row in rows.select(["id", "owner", "sha256"]).to_pylist()]
            labels = pa.array(release.labels).take(rows["label"])
            yield rows.set_column(rows.schema.get_field_index("label"), "label", labels).filter(stay)

    account = Provenance.from_json(exported)
    total = sum(file.rows for file in release.files)
    account = replace(account, periods=release.periods, labels=release.labels)
    written, _ = write_release(workspace, staying, total, account)
    workspace.write_state("export", exported | {"files": written.paths, "fingerprint": ""})


def _purge_cell(cell: Cell, tombstones: Tombstones) -> None:
    purge_packs(cell, tombstones.cover)
    losses = read_failures(cell).items()
    write_failures(
        cell, {id: loss for id, loss in losses if not tombstones.cover({"id": id, "owner": loss.owner})}
    )
    for path in sorted(cell.folder.glob("[!.]*.parquet")):
        if not any(map(tombstones.cover, table_rows(path))):
            continue
        table = cell.table(path.stem)
        if path.stem == "collect":
            rows = [as_removed(row) if tombstones.cover(row) else row for row in table.to_pylist()]
        elif path.stem == WORKLIST or (path.stem == "cluster" and cell.is_frozen):
            rows = [row for row in table.to_pylist() if not tombstones.cover(row)]
        else:
            path.unlink()  # The next build makes it again from the packs.
            continue
        cell.write(path.stem, pa.Table.from_pylist(rows, table.schema), fingerprint="", photos_in=len(rows))


def _rewrite(path: Path, tombstones: Tombstones, instead: Callable[[_Row], _Row | None]) -> None:
    if not path.exists() or not any(map(tombstones.cover, table_rows(path))):
        return
    with open_parquet(path) as file:
        schema = file.schema_arrow

    def staying() -> Iterator[pa.Table]:
        for part in parquet_parts(path):
            rows = (instead(row) if tombstones.cover(row) else row for row in part.to_pylist())
            yield pa.Table.from_pylist([row for row in rows if row], schema)

    write_parquet(path, schema, staying())
