"""A file that was restored from a copy is sound, but may be older than the rest of the workspace.

It must not undo a removal, or let a released image change sides.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from vct107.labels.correction_log import CORRECTIONS_FILE, CorrectionLog, corrections_in
from vct107.labels.log_checks import LOG_FILE
from vct107.labels.verdict import id_in
from vct107.labels.verdict_log import VerdictLog
from vct107.sources import SERVICES
from vct107.sources.replies import Replies
from vct107.store.backups import BACKUP_FOLDER, backup_of
from vct107.store.packs import keys_in_pack
from vct107.store.tombstones import TOMBSTONES_FILE, Tombstones, table_rows
from vct107.utils.checksums import parquet_parts, read_checked_json
from vct107.utils.console import notice
from vct107.utils.errors import DamagedError
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.ledger import Ledger
from vct107.workspace.release_index import INDEX_FILE, Release


def catch_up(workspace: WorkspaceFolder, changed: Collection[Path]) -> None:
    """Give the changed files what they lack of the others, and have what was removed purged from them."""
    _catch_up_ledger(workspace, changed)
    if workspace.store / CORRECTIONS_FILE in changed:
        CorrectionLog(workspace).catch_up()
    store, path = workspace.store, workspace.store / TOMBSTONES_FILE
    tombstones = Tombstones.read(store)
    backup = backup_of(store, path)
    backed_up = read_checked_json(backup)["marks"] if path in changed and backup.exists() else []
    if not tombstones.marks.issuperset(backed_up):
        notice(f"repair: {path} is older than its backup, and gets the later removals back.")
        Tombstones(tombstones.marks.union(backed_up), purging=True).write(store)
    elif tombstones.marks and not tombstones.purging and _hold_removed(workspace, changed, tombstones):
        notice("repair: some files are from before a removal. It is carried out again.")
        replace(tombstones, purging=True).write(store)


def _catch_up_ledger(workspace: WorkspaceFolder, changed: Collection[Path]) -> None:
    ledger = Ledger(workspace)
    backup = backup_of(workspace.store, ledger.path)
    if ledger.path in changed and backup.exists():
        ledger.add(parquet_parts(backup), workspace.recipe.seed)
    if {ledger.path, workspace.release / INDEX_FILE} & {*changed} and not ledger.is_awaiting_a_release:
        with suppress(DamagedError):  # There is no whole release.
            ledger.add_release(Release.read_own(workspace.release), workspace.recipe.seed)


def _hold_removed(workspace: WorkspaceFolder, paths: Collection[Path], tombstones: Tombstones) -> bool:
    store = workspace.store
    paths = [path for path in paths if path.exists() and not path.is_relative_to(store / BACKUP_FOLDER)]
    if any(tombstones.cover(row) for path in paths for row in _rows(path)):
        return True
    if not any(path.parent == store / "replies" for path in paths):
        return False
    replies = (reply for reply in Replies(store) if reply.body)
    return any(
        SERVICES[reply.kind].without_removed(reply.body, tombstones) != reply.body for reply in replies
    )


def _rows(path: Path) -> Iterator[Mapping[str, Any]]:
    if path.suffix == ".parquet":
        yield from table_rows(path)
    elif path.suffix == ".arrow":
        yield from keys_in_pack(path)
    elif path.name == CORRECTIONS_FILE:
        yield from ({"id": entry.id, "sha256": entry.sha256} for entry in corrections_in(path))
    elif path.name == LOG_FILE:
        with VerdictLog(path.parent) as log:
            for (key,) in log.query("SELECT DISTINCT value FROM verdicts, json_each(photos)"):
                yield {"id": id_in(key)}
