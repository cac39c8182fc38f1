"""Check the verdict log and its backup for damage, and advise the user when there is some."""

import json
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path

from vct107.labels.verdict import Verdict
from vct107.store.backups import backup_of
from vct107.utils.checksums import damaged
from vct107.utils.console import count, shell_word

LOG_FILE = "verdicts.sqlite"
FIELDS = list(Verdict.model_fields)

_CAUSES_BESIDE_DAMAGE = ("BUSY", "LOCKED", "READONLY", "FULL", "IOERR", "CANTOPEN", "PERM", "NOMEM")


def connect(path: Path) -> sqlite3.Connection:
    """Open a verdict log, with the SQL function that computes its checksums."""
    database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
    database.create_function("checksum_of", len(FIELDS), _checksum_of)
    return database


def columns_in(version: int) -> str:
    """Return the SQL that selects the `FIELDS` from a log of this format version."""
    return ", ".join("NULL" if name == "changed_by" and version < 3 else name for name in FIELDS)


def checksum_in(version: int) -> str:
    """Return the SQL that computes a verdict's checksum, for a connection of `connect`."""
    return f"checksum_of({columns_in(version)})"


def is_sound(database: sqlite3.Connection) -> bool:
    """Tell whether a whole log is undamaged. SQLite checks pages and indexes, but not the values."""
    if database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        return False
    for table in ("verdicts", "screened", "rules", "cells", "leases"):
        for row in database.execute(f"SELECT * FROM {table}"):
            if any(isinstance(value, str) and "\0" in value for value in row):
                return False
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) == 1:  # It has no checksums.
        return True
    wrong = f"SELECT 1 FROM verdicts WHERE checksum IS NOT {checksum_in(version)}"
    return database.execute(wrong).fetchone() is None


def means_damage(error: Exception) -> bool:
    """Tell a damaged log from one that is locked, read-only or on a full disk."""
    cause = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    return not cause.startswith(_CAUSES_BESIDE_DAMAGE)


def has_had_verdicts(store: Path) -> bool:
    """Tell whether a store shows signs of verdicts: a backup or, as in format 1, a frozen cell."""
    return backup_of(store, store / LOG_FILE).exists() or any(store.glob("cells/*/frozen"))


def verdicts_in(backup: Path) -> int:
    """Return how many verdicts a backup has, or 0 if it is missing or cannot be read."""
    if backup.exists():
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError), closing(connect(backup)) as database:
            return int(database.execute("SELECT ifnull(max(seq), 0) FROM verdicts").fetchone()[0])
    return 0


def verify_backup(path: Path) -> None:
    """Raise `DamagedError` unless a backup of the log is sound."""
    if not _is_sound_backup(path):
        raise damaged(path, "is damaged")


def advice_on_lost_log(folder: Path) -> str:
    """Return the remedy for the log of a workspace's store, or of a folder of bundles."""
    backup, is_a_store = backup_of(folder, folder / LOG_FILE), folder.name == "store"
    advice = "Verdicts cannot be made again. Restore it from a copy."
    command = f"run `vct107 build {shell_word(folder.parent)} --accept-loss`"
    if _is_sound_backup(backup):
        verdicts = verdicts_in(backup)
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(backup.stat().st_mtime))
        how = command if is_a_store else "copy that file over it"
        return f"{advice} To go on with the {count(verdicts, 'verdict')} of {backup}, from {when}, {how}."
    return f"{advice} To annotate afresh, {command}." if is_a_store else advice


def _is_sound_backup(path: Path) -> bool:
    if verdicts_in(path):
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError), closing(connect(path)) as database:
            return is_sound(database)
    return False


def _checksum_of(*fields: object) -> int:
    if fields[-1] is None:  # Without `changed_by`, a verdict keeps the checksum that it had in format 2.
        fields = fields[:-1]
    return zlib.crc32(json.dumps(fields, default=bytes.hex).encode())
