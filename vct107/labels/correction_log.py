"""Keep the corrections in `store/corrections.json`, which has a checksum and is backed up with each write.

Corrections are only ever added, and taking one back is one more. Only `remove` takes any away.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

from vct107.labels.corrections import Correction, Corrections, votes_needed
from vct107.labels.moved_verdicts import CollectedImages, new_name
from vct107.store.backups import backup_of, copy_file
from vct107.store.tombstones import Tombstones
from vct107.utils.checksums import read_checked_json, write_checked_json
from vct107.utils.errors import DamagedError, check_format_version
from vct107.workspace.folder import WorkspaceFolder

CORRECTIONS_FILE = "corrections.json"
FORMAT_VERSION = 1


class CorrectionLog:
    """Store a workspace's corrections. Threads and processes may write at the same time."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._workspace = workspace
        self.path = workspace.store / CORRECTIONS_FILE
        self._backup = backup_of(workspace.store, self.path)
        self._cached = lru_cache(1)(lambda stamp: self._corrections(self._entries()))

    def read(self) -> Corrections:
        """Return the corrections as they are now. The file is read again only once it has changed."""
        status = self.path.stat() if self.path.exists() else None
        return self._cached(status and (status.st_ino, status.st_size, status.st_mtime_ns))

    def append(self, correction: Correction, lead: str | None = None) -> None:
        """Store a correction, unless it is there already. The `lead` may take back those of others."""
        with self._editing() as entries:
            if any(entry.uid == correction.uid for entry in entries):
                return
            self._corrections(entries).check(correction, lead)
            if not _is_removed(correction, Tombstones.read(self._workspace.store)):
                entries.append(correction)

    def purge(self, tombstones: Tombstones) -> None:
        """Take out all corrections of the images that were removed."""
        if self.path.exists():
            with self._editing() as entries:
                entries[:] = [entry for entry in entries if not _is_removed(entry, tombstones)]

    def catch_up(self) -> None:
        """Give a file that was restored from an old copy the later corrections of its backup."""
        if self.path.exists():
            with self._editing():
                pass

    def follow_images(self) -> None:
        """Give each correction its classes' present names, and its image's cell. Call it after `collect`."""
        named = {label for entry in self.read().entries for label in (entry.label, entry.new_label) if label}
        if not named:
            return
        collection = CollectedImages(self._workspace)
        for old in sorted(named - collection.labels):
            if new := new_name(self._workspace, collection, old, taken=()):
                with self._editing() as entries:
                    entries[:] = [_renamed(entry, old, new) for entry in entries]
        ids_in = cache(collection.ids_in)
        cells = {
            entry.uid: _cell_among(years, entry.label)
            for entry in self.read().entries
            if entry.id not in ids_in(entry.label, entry.year) and (years := collection.years_of(entry.id))
        }
        if cells:
            with self._editing() as entries:
                entries[:] = [entry.model_copy(update=cells.get(entry.uid)) for entry in entries]

    @contextmanager
    def _editing(self) -> Iterator[list[Correction]]:
        with self._workspace.locks.named("corrections"):
            yield (entries := self._entries())
            if entries or self.path.exists():
                stored = [entry.model_dump(exclude_none=True) for entry in entries]
                write_checked_json(self.path, {"format_version": FORMAT_VERSION, "corrections": stored})
                copy_file(self.path, self._backup)

    def _entries(self) -> list[Correction]:
        """Return the file's corrections, and those that only its backup has."""
        if not (self._backup.exists() or self.path.exists()):
            return []
        backed_up = []
        with suppress(DamagedError):  # The next write replaces it.
            backed_up = corrections_in(self._backup)
        entries = corrections_in(self.path)
        known = {entry.uid for entry in entries}
        return entries + [entry for entry in backed_up if entry.uid not in known]

    def _corrections(self, entries: list[Correction]) -> Corrections:
        return Corrections(entries, votes_needed(self._workspace.recipe))


def corrections_in(path: Path) -> list[Correction]:
    """Return the corrections of one file, the oldest first."""
    stored = read_checked_json(path)
    check_format_version(f"The file {path}", stored.get("format_version"), FORMAT_VERSION)
    return [Correction.model_validate(entry) for entry in stored["corrections"]]


def _is_removed(entry: Correction, tombstones: Tombstones) -> bool:
    return tombstones.cover({"id": entry.id, "sha256": entry.sha256})


def _cell_among(years: dict[str, int], label: str) -> dict[str, str | int]:
    """Choose one of an image's labels, with its year there. It keeps `label` if it still has that."""
    label = label if label in years else min(years)
    return {"label": label, "year": years[label]}


def _renamed(entry: Correction, old: str, new: str) -> Correction:
    fields = [field for field in ("label", "new_label") if getattr(entry, field) == old]
    return entry.model_copy(update=dict.fromkeys(fields, new))
