"""The verdict log, `store/verdicts.sqlite`. Verdicts are only ever added, and an undo is one more.

`verdicts` and `screened` cannot be made again. `rules` and `cells` are the last build's index of the
work, and `leases` says who has which sheet.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from vct107._annotation.verdict import Sheet, Verdict, id_in, spelled_as_known
from vct107._errors import Vct107Error, check_format_version

FORMAT_VERSION = 1
LOG_FILE = "verdicts.sqlite"

_FIELDS = list(Verdict.model_fields)
_SCHEMA = [
    f"CREATE TABLE verdicts (seq INTEGER PRIMARY KEY, {', '.join(_FIELDS)}, UNIQUE (uid))",
    "CREATE INDEX by_cell ON verdicts (label, year, seq)",
    "CREATE INDEX by_annotator ON verdicts (annotator, seq, action, kind, seconds, uid)",
    "CREATE INDEX undone ON verdicts (undoes)",
    "CREATE INDEX flags ON verdicts (action) WHERE action IN ('unsafe', 'no_consent')",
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
STANDS = "action != 'undo' AND NOT EXISTS (SELECT 1 FROM verdicts AS later WHERE later.undoes = verdicts.uid)"


class Log:
    """Threads may share one, and processes may each have their own."""

    def __init__(self, store: Path) -> None:
        self.path = store / LOG_FILE
        self._lock = threading.RLock()
        with self._plain_errors():
            self._db = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
        # A rollback journal, unlike a write-ahead log, works on network disks and leaves one file to copy.
        self.query("PRAGMA synchronous = EXTRA")
        self.query("PRAGMA secure_delete = ON")
        if not self.value("PRAGMA user_version"):
            with self.transaction():
                for statement in () if self.value("SELECT count(*) FROM sqlite_master") else _SCHEMA:
                    self.query(statement)
        check_format_version(
            f"The verdict log {self.path}", self.value("PRAGMA user_version"), FORMAT_VERSION
        )

    @classmethod
    def exists(cls, store: Path) -> bool:
        return (store / LOG_FILE).exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._db.close()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._lock, self._plain_errors():
            return self._db.execute(sql, values).fetchall()

    def value(self, sql: str, *values: object) -> Any:
        return rows[0][0] if (rows := self.query(sql, *values)) else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Be the only writer. When the outermost block ends, its writes are on disk."""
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

    def append(self, verdict: Verdict) -> bool:
        """False if it is there already."""
        fields = verdict.model_dump() | {"photos": json.dumps(verdict.photos, separators=(",", ":"))}
        statement = f"INSERT INTO verdicts ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
        return bool(self.query(f"{statement} ON CONFLICT (uid) DO NOTHING RETURNING seq", *fields.values()))

    def lease(self, annotator: str, sheet: Sheet, hold: str, seconds: float) -> None:
        values = annotator, sheet.label, sheet.year, sheet.kind, hold, time.time() + seconds
        self.query("INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?, ?)", *values, sheet.model_dump_json())

    def select(self, condition: str = "1", *values: object) -> list[Verdict]:
        """`condition` is SQL that follows WHERE."""
        rows = self.query(f"SELECT {', '.join(_FIELDS)} FROM verdicts WHERE {condition}", *values)
        stored = (dict(zip(_FIELDS, row, strict=True)) for row in rows)
        return [Verdict.model_construct(**row | {"photos": json.loads(row["photos"])}) for row in stored]

    def standing(self, label: str, year: int, up_to: int | None = None) -> list[Verdict]:
        """A cell's verdicts that are not undone, the oldest first. `up_to` is an earlier `head`."""
        given = self.select(
            "label = ? AND year = ? AND seq <= ifnull(?, seq) ORDER BY seq", label, year, up_to
        )
        undone = {verdict.undoes for verdict in given}
        return [verdict for verdict in given if verdict.action != "undo" and verdict.uid not in undone]

    def flags(self) -> list[Verdict]:
        return self.select(f"action IN ('unsafe', 'no_consent') AND {STANDS}")

    def last_by(self, annotator: str, *, reviews: bool = False) -> Verdict | None:
        """The one that an undo would take back: among the reviews, or among the queue's sheets."""
        condition = f"annotator = ? AND (kind = 'review') = ? AND {STANDS} ORDER BY seq DESC LIMIT 1"
        return next(iter(self.select(condition, annotator, reviews)), None)

    def head(self) -> tuple[int, str]:
        """The number and uid of the latest verdict."""
        latest = self.query("SELECT seq, uid FROM verdicts ORDER BY seq DESC LIMIT 1")
        return tuple(latest[0]) if latest else (0, "")

    def head_of(self, label: str, year: int) -> int:
        return self.value("SELECT max(seq) FROM verdicts WHERE label = ? AND year = ?", label, year) or 0

    def annotators(self) -> list[str]:
        both = "SELECT DISTINCT annotator FROM verdicts UNION SELECT DISTINCT annotator FROM leases"
        return [name for (name,) in self.query(both)]

    def respelled(self, roster: list[str]) -> list[str]:
        """With each name as earlier verdicts spell it."""
        known = self.annotators()
        return [spelled_as_known(name, known) or name for name in roster]

    def rewrite(self, verdict: Verdict) -> None:
        """Store a verdict that has lost some photos, to a removal or to another year."""
        statement = "UPDATE verdicts SET photos = ?, marks = ? WHERE uid = ?"
        self.query(statement, json.dumps(verdict.photos), verdict.marks, verdict.uid)

    def rename(self, old: str, new: str) -> int:
        """File a class's verdicts under its new name. Return how many there are."""
        with self.transaction():
            verdicts = int(self.value("SELECT count(*) FROM verdicts WHERE label = ?", old))
            self.query("UPDATE verdicts SET label = ? WHERE label = ?", new, old)
            self.query("UPDATE OR REPLACE screened SET label = ? WHERE label = ?", new, old)
            self.query("DELETE FROM leases WHERE label = ?", old)
        return verdicts

    def purge(self, goes: Callable[[str], bool]) -> None:
        """Take out the photos for whose id `goes` holds. What a verdict says of the others stays."""
        for label, year in self.query("SELECT DISTINCT label, year FROM verdicts"):
            with self.transaction():
                for verdict in self.select("label = ? AND year = ?", label, year):
                    if (purged := verdict.without(goes)).marks != verdict.marks:
                        self.rewrite(purged)
        with self.transaction():
            for row, sheet in self.query("SELECT rowid, sheet FROM leases"):
                if any(goes(id_in(key)) for key in json.loads(sheet)["photos"]):
                    self.query("DELETE FROM leases WHERE rowid = ?", row)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise Vct107Error(f"The verdict log {self.path} cannot be used: {error}.") from error
