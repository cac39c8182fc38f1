"""Record in `store/inventory.json` each stored file's size and time when it was last known to be sound.

It spares a build from reading the files that have not changed, and it shows which ones have gone.
"""

from collections.abc import Iterator
from pathlib import Path

from vct107.labels.log_checks import LOG_FILE
from vct107.labels.verdict_log import VerdictLog
from vct107.store.backups import back_up, backup_of, copy_file, is_backed_up
from vct107.utils.checksums import read_checked_json, verify, write_checked_json
from vct107.utils.errors import DamagedError
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.release_index import CARD_FILE, CROISSANT_FILE, INDEX_FILE

INVENTORY_FILE = "inventory.json"

_STATES = (
    "workspace", "collect", "export", "card", "encoders", "embeddings", "periods", "placeholders", "renamed",
    "tombstones", "origin", "corrections",
)  # fmt: skip
# Patterns start at the workspace's folder.
BACKED_UP = (
    *(f"store/{name}.json" for name in _STATES),
    "store/origin.parquet",
    "store/ledger/[0-9]*.parquet",
)
_OTHERS = (
    f"store/{LOG_FILE}",
    "store/collect-rejected.parquet",
    "store/columns.parquet",
    "store/last-rows.parquet",
    "store/review.parquet",
    "store/lost-images.json",
    "store/pauses.json",
    "store/calls-*.json",
    "store/replies/[!.]*.gz",
    "store/backup/[!.]*.*",
    "store/backup/ledger/[0-9]*.parquet",
    "store/cells/*/[!.]*.parquet",
    "store/cells/*/losses.json",
    "store/cells/*/pictures/[0-9]*.arrow",
    "store/cells/*/embeddings/*/[0-9]*.arrow",
    f"release/{INDEX_FILE}",
    f"release/{CARD_FILE}",
    f"release/{CROISSANT_FILE}",
    "release/data/[0-9]*-" + "[0-9a-f]" * 16 + ".parquet",
)


class Inventory:
    """Compare the files as they are now with what was recorded."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._workspace, self._path = workspace, workspace.store / INVENTORY_FILE
        try:
            stored = read_checked_json(self._path)
        except DamagedError:  # Every file then counts as changed, and is checked.
            stored = {}
        self._recorded = {workspace.root / name: stamp for name, stamp in stored.items()}
        self.present = dict(_stamps(workspace.root))

    @property
    def is_new(self) -> bool:
        return not self._recorded

    @property
    def changed(self) -> list[Path]:
        return [path for path, stamp in self.present.items() if self._recorded.get(path) != stamp]

    @property
    def gone(self) -> list[Path]:
        return [path for path in self._recorded if path not in self.present]

    def record(self) -> None:
        """Back up what has changed, and take all files for sound. Only the workspace's one writer may."""
        root, store, changed = self._workspace.root, self._workspace.store, {*self.changed, *self.gone}
        for path in (path for pattern in BACKED_UP for path in root.glob(pattern)):
            if not is_backed_up(store, path):
                verify(path)
                copy_file(path, backup_of(store, path))
        back_up(store, self._workspace.release / CARD_FILE)
        log = store / LOG_FILE
        if log.exists() and changed & {log, backup_of(store, log)}:
            with VerdictLog(store) as opened:
                opened.back_up()
        stamps = {path.relative_to(root).as_posix(): stamp for path, stamp in _stamps(root)}
        write_checked_json(self._path, stamps)


def _stamps(root: Path) -> Iterator[tuple[Path, str]]:
    for path in (path for pattern in (*BACKED_UP, *_OTHERS) for path in sorted(root.glob(pattern))):
        try:
            status = path.stat()
        except FileNotFoundError:  # A build beside this process has just deleted it.
            continue
        yield path, f"{status.st_size} {status.st_mtime_ns}"
