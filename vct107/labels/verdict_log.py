"""Keep the verdict log, `store/verdicts.sqlite`. Verdicts are only ever added, also to undo or change one.

`verdicts` and `screened` cannot be made again. `rules` and `cells` are the last build's index of the
work, and `leases` says who has which sheet. Each verdict has a checksum, and the log is copied to
`store/backup/` as it grows.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from vct107.labels.log_checks import (
    FIELDS,
    LOG_FILE,
    advice_on_lost_log,
    checksum_in,
    columns_in,
    connect,
    has_had_verdicts,
    is_sound,
    means_damage,
    verdicts_in,
)
from vct107.labels.verdict import Sheet, Verdict, id_in, spelled_as_known
from vct107.labels.versions import answers_among
from vct107.store.backups import backup_of
from vct107.utils.checksums import IS_MISSING, check_at_next_build
from vct107.utils.errors import DamagedError, Vct107Error, check_format_version
from vct107.utils.files import replacing

FORMAT_VERSION = 3

# A backup waits a second for each of so many bytes of the log, and so takes a small share of anyone's time.
_BYTES_PER_S_OF_WAITING = 200_000
_HISTORY_INDEXES = [
    "CREATE INDEX answers ON verdicts (at, annotator, label, kind, undoes) WHERE undoes IS NULL",
    "CREATE INDEX changes ON verdicts (changed_by, action, seq) WHERE changed_by IS NOT NULL",
]
_SCHEMA = [
    f"CREATE TABLE verdicts (seq INTEGER PRIMARY KEY, {', '.join(FIELDS)}, checksum, UNIQUE (uid))",
    "CREATE INDEX by_cell ON verdicts (label, year, seq)",
    "CREATE INDEX by_annotator ON verdicts (annotator, seq, action, kind, seconds, uid)",
    "CREATE INDEX undone ON verdicts (undoes)",
    "CREATE INDEX flags ON verdicts (action) WHERE action IN ('unsafe', 'no_consent')",
    *_HISTORY_INDEXES,
    "CREATE TABLE screened (label PRIMARY KEY)",
    "CREATE TABLE rules (rules, encoder)",
    "CREATE TABLE cells (label, year, version, stamp, summary, PRIMARY KEY (label, year))",
    "CREATE INDEX changed ON cells (version)",
    "CREATE TABLE leases (annotator, label, year, kind, hold, until, sheet)",
    "CREATE INDEX held ON leases (label, year, kind, annotator, hold)",
    "CREATE INDEX hands ON leases (annotator, hold)",
    "CREATE INDEX expiry ON leases (until)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
]
# SQL conditions: for the latest version of each answer, and for those of them that are no undo.
IS_LATEST = "NOT EXISTS (SELECT 1 FROM verdicts AS later WHERE later.undoes = verdicts.uid)"
IN_EFFECT = f"action != 'undo' AND {IS_LATEST}"


class VerdictLog:
    """Store verdicts in an SQLite database. Threads may share one, and processes may each open their own.

    Use it in a `with` block, whose end closes it and backs up what was added.
    """

    def __init__(self, store: Path) -> None:
        self.path = store / LOG_FILE
        self._backup = backup_of(store, self.path)
        self._lock = threading.RLock()
        self._has_changed = False  # Since the last backup.
        backed_up = verdicts_in(self._backup)  # Read first, since both may grow meanwhile.
        if has_had_verdicts(store) and not (self.path.exists() and self.path.stat().st_size):
            raise self._damaged_error("is empty" if self.path.exists() else IS_MISSING)
        with self._translating_errors():
            self._db = connect(self.path)
        try:
            self._prepare()
            if self.head()[0] < backed_up:
                raise self._damaged_error("has fewer verdicts than its backup")
        except Vct107Error:
            self._db.close()
            raise

    @classmethod
    def exists(cls, store: Path) -> bool:
        """Tell whether there is a log, or should be one. Opening one that is lost says so."""
        return (store / LOG_FILE).exists() or has_had_verdicts(store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with closing(self._db):
            if self._has_changed and error[0] is None:
                self.back_up()

    def query(self, sql: str, *values: object) -> list[Any]:
        """Run an SQL statement, and return all of its rows."""
        with self._lock, self._translating_errors():
            return self._db.execute(sql, values).fetchall()

    def value(self, sql: str, *values: object) -> Any:
        """Run an SQL statement, and return the first value of its first row, or None."""
        return rows[0][0] if (rows := self.query(sql, *values)) else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock for a block. When the outermost block ends, its writes are on disk."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self.query("BEGIN IMMEDIATE")
            try:
                yield
                self.query("COMMIT")
            finally:
                self._db.rollback()
            if self._has_changed and self._backup_is_due():
                with suppress(OSError):  # The verdict is stored. On a full disk, the next one says so.
                    self.back_up()

    def append(self, verdict: Verdict) -> bool:
        """Store a verdict. Return False if one with its uid is there already."""
        fields = verdict.model_dump() | {"photos": json.dumps(verdict.photos, separators=(",", ":"))}
        statement = f"INSERT INTO verdicts ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
        with self._writing_verdicts():
            # RETURNING would need SQLite 3.35, and RHEL 8 has 3.26.
            self.query(f"{statement} ON CONFLICT (uid) DO NOTHING", *fields.values())
            if is_new := bool(self.value("SELECT changes()")):
                self._update_checksums("uid = ?", verdict.uid)
        return is_new

    def lease(self, annotator: str, sheet: Sheet, hold: str, seconds: float) -> None:
        """Reserve a sheet for an annotator, for so many seconds."""
        values = annotator, sheet.label, sheet.year, sheet.kind, hold, time.time() + seconds
        self.query("INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?, ?)", *values, sheet.model_dump_json())

    def select(self, condition: str = "1", *values: object) -> list[Verdict]:
        """Return the verdicts that meet `condition`, which is the SQL that follows WHERE."""
        version = self._version
        matches = f"checksum IS {checksum_in(version)}" if version > 1 else "json_valid(photos)"
        rows = self.query(f"SELECT {matches}, {columns_in(version)} FROM verdicts WHERE {condition}", *values)
        if not all(row[0] for row in rows):
            raise self._damaged_error("is damaged: a verdict does not match its checksum")
        stored = (dict(zip(FIELDS, row[1:], strict=True)) for row in rows)
        return [Verdict.model_construct(**row | {"photos": json.loads(row["photos"])}) for row in stored]

    def in_effect(self, label: str, year: int, up_to: int | None = None) -> list[Verdict]:
        """Return the verdicts that a cell's answers now stand for, the oldest answer first.

        `up_to` is an earlier `head`.
        """
        verdicts = self.select(
            "label = ? AND year = ? AND seq <= ifnull(?, seq) ORDER BY seq", label, year, up_to
        )
        return [verdict for answer in answers_among(verdicts) for verdict in answer.counted()]

    def flags(self) -> list[Verdict]:
        """Return the verdicts that flag images as unsafe or without consent, unless they are undone."""
        return self.select(f"action IN ('unsafe', 'no_consent') AND {IN_EFFECT}")

    def last_by(self, annotator: str) -> Verdict | None:
        """Return this person's latest verdict on a row or a vote, of those that are not undone."""
        condition = f"annotator = ? AND kind != 'review' AND {IN_EFFECT} ORDER BY seq DESC LIMIT 1"
        return next(iter(self.select(condition, annotator)), None)

    def head(self) -> tuple[int, str]:
        """Return the sequence number and uid of the latest verdict."""
        latest = self.query("SELECT seq, uid FROM verdicts ORDER BY seq DESC LIMIT 1")
        return tuple(latest[0]) if latest else (0, "")

    def head_of(self, label: str, year: int) -> int:
        """Return the sequence number of a cell's latest verdict, or 0."""
        return self.value("SELECT max(seq) FROM verdicts WHERE label = ? AND year = ?", label, year) or 0

    def annotators(self) -> list[str]:
        """Return the names of all who have a verdict or a lease."""
        both = "SELECT DISTINCT annotator FROM verdicts UNION SELECT DISTINCT annotator FROM leases"
        return [name for (name,) in self.query(both)]

    def respelled(self, roster: list[str]) -> list[str]:
        """Return the roster with each name spelled as in earlier verdicts."""
        known = self.annotators()
        return [spelled_as_known(name, known) or name for name in roster]

    def rewrite(self, verdict: Verdict) -> None:
        """Store a verdict that has lost some images, to a removal or to another year."""
        statement = "UPDATE verdicts SET photos = ?, marks = ? WHERE uid = ?"
        with self._writing_verdicts():
            self.query(statement, json.dumps(verdict.photos), verdict.marks, verdict.uid)
            self._update_checksums("uid = ?", verdict.uid)

    def rename(self, old: str, new: str) -> int:
        """File a class's verdicts under its new name. Return how many there are."""
        with self._writing_verdicts():
            verdicts = len(self.select("label = ?", old))
            self.query("UPDATE verdicts SET label = ? WHERE label = ?", new, old)
            self._update_checksums("label = ?", new)
            self.query("UPDATE OR REPLACE screened SET label = ? WHERE label = ?", new, old)
            self.query("DELETE FROM leases WHERE label = ?", old)
        return verdicts

    def purge(self, is_removed: Callable[[str], bool]) -> None:
        """Take out the images whose id `is_removed`. What a verdict says of the others stays."""
        for label, year in self.query("SELECT DISTINCT label, year FROM verdicts"):
            with self.transaction():
                for verdict in self.select("label = ? AND year = ?", label, year):
                    if (purged := verdict.without(is_removed)).marks != verdict.marks:
                        self.rewrite(purged)
        with self.transaction():
            for row, sheet in self.query("SELECT rowid, sheet FROM leases"):
                if any(is_removed(id_in(key)) for key in json.loads(sheet)["photos"]):
                    self.query("DELETE FROM leases WHERE rowid = ?", row)

    def migrate(self) -> None:
        """Bring the log to the current format. Format 2 added the checksums, and 3 the changes of answers."""
        with self.transaction():
            if (version := self._version) == FORMAT_VERSION:
                return
            if version == 1:
                self.verify()
            self.query("ALTER TABLE verdicts ADD COLUMN changed_by")
            if version == 1:
                self.query("ALTER TABLE verdicts ADD COLUMN checksum")
                self._update_checksums("1")
            for statement in (*_HISTORY_INDEXES, f"PRAGMA user_version = {FORMAT_VERSION}"):
                self.query(statement)

    def verify(self) -> None:
        """Read the whole log, and raise if any of it is damaged."""
        with self._lock, self._translating_errors():
            if not is_sound(self._db):
                raise self._damaged_error("is damaged")

    def back_up(self) -> None:
        """Replace the backup with the log as it is now, unless that is damaged or has no verdict yet."""
        if not self.head()[0]:
            return
        with self._lock, self._translating_errors():
            self._has_changed = False
            self.migrate()
            # A read keeps other processes from committing, so no older copy can replace that of a removal.
            self._db.execute("BEGIN")
            try:
                self.verify()
                with replacing(self._backup) as file, closing(sqlite3.connect(file.name)) as copy:
                    copy.execute("PRAGMA journal_mode = OFF")
                    self._db.backup(copy)
            finally:
                self._db.rollback()

    @property
    def _version(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def _prepare(self) -> None:
        # A rollback journal, unlike a write-ahead log, works on network disks and leaves one file to copy.
        self.query("PRAGMA synchronous = EXTRA")
        self.query("PRAGMA secure_delete = ON")
        if not self._version:
            with self.transaction():
                if not self.value("SELECT count(*) FROM sqlite_master"):  # Another process may be first.
                    for statement in _SCHEMA:
                        self.query(statement)
        if self._version < 1:
            raise self._damaged_error("has no format version")
        check_format_version(f"The verdict log {self.path}", self._version, FORMAT_VERSION)

    @contextmanager
    def _writing_verdicts(self) -> Iterator[None]:
        with self.transaction():
            self.migrate()
            yield
            self._has_changed = True

    def _update_checksums(self, condition: str, *values: object) -> None:
        self.query(f"UPDATE verdicts SET checksum = {checksum_in(FORMAT_VERSION)} WHERE {condition}", *values)

    def _backup_is_due(self) -> bool:
        if not self._backup.exists():
            return True
        status = self._backup.stat()
        return abs(time.time() - status.st_mtime) >= max(10, status.st_size / _BYTES_PER_S_OF_WAITING)

    def _damaged_error(self, problem: str) -> DamagedError:
        check_at_next_build(self.path)
        return DamagedError(f"{self.path} {problem}. {advice_on_lost_log(self.path.parent)}", problem)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if not means_damage(error):
                raise Vct107Error(f"The verdict log {self.path} cannot be used: {error}.") from error
            raise self._damaged_error(f"is damaged ({error!s:.60})") from error
