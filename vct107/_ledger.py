"""The split ledger: the side on which each photo was ever released.

A model trained on one release must stay testable on the next, so nothing in the ledger changes sides.
`--resplit` starts a new ledger file and leaves the old one where it is.
"""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from vct107._files import replacing
from vct107._scratch import Scratch
from vct107._workspace import Workspace

SCHEMA = pa.schema(dict.fromkeys(["id", "sha256", "owner", "side"], pa.string()))

_KEYS_AT_ONCE = 999  # What every SQLite takes in one statement.


class Sides:
    """The ledger, for looking up. What was ever on both sides counts as test, which sorts first."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._rows = Scratch(SCHEMA.names, tables)
        self._rows.run("CREATE INDEX ids ON rows (id, side)")
        self._rows.run("CREATE INDEX pictures ON rows (sha256, side)")

    def of_owners(self, *, by_majority: bool = False) -> dict[str, str]:
        """Return each owner's side. One who is on both counts as test, or as on that of most photos."""
        side = "min(side)"
        if by_majority:
            side = "CASE WHEN avg(side = 'test') > 0.5 THEN 'test' ELSE 'train' END"
        by_owner = self._rows.run(f"SELECT owner, {side} FROM rows WHERE owner != '' GROUP BY owner")
        return {owner: sys.intern(side) for owner, side in by_owner}

    def __bool__(self) -> bool:
        return bool(self._rows.value("SELECT exists(SELECT * FROM rows)"))

    def of(self, column: Literal["id", "sha256"], keys: Iterable[str]) -> dict[str, str]:
        """The side of each of `keys` that was released."""
        keys = iter(keys)
        sides: dict[str, str] = {}
        while part := list(islice(keys, _KEYS_AT_ONCE)):
            wanted = f"{column} IN ({', '.join('?' * len(part))})"
            sides.update(
                self._rows.run(f"SELECT {column}, min(side) FROM rows WHERE {wanted} GROUP BY 1", *part)
            )
        return sides


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.store / "ledger"

    @property
    def number(self) -> int:
        return max((int(path.stem) for path in self._folder.glob("*.parquet")), default=1)

    @property
    def seed(self) -> int | None:
        """That of its first release."""
        path = self._path(self.number)
        about = (pq.read_schema(path).metadata if path.exists() else None) or {}
        return int(about[b"seed"]) if b"seed" in about else None

    def sides(self) -> "Sides":
        return Sides(self._tables())

    def ids(self) -> Iterator[str]:
        return (photo_id for table in self._tables() for photo_id in table["id"].to_pylist())

    def add(self, released: Iterable[pa.Table], seed: int) -> None:
        rows, names = Scratch(SCHEMA.names, chain(self._tables(), released)), ", ".join(SCHEMA.names)
        distinct = f"SELECT * FROM rows GROUP BY {names}"
        if rows.value(f"SELECT count(*) FROM ({distinct})") > self._size():
            first_seed = seed if (stored := self.seed) is None else stored
            schema = SCHEMA.with_metadata({"seed": str(first_seed)})
            self._write(self.number, schema, rows.tables(distinct, schema))

    def start_anew(self) -> None:
        if self._size():
            self._write(self.number + 1, SCHEMA, [])

    def _size(self) -> int:
        path = self._path(self.number)
        return int(pq.read_metadata(path).num_rows) if path.exists() else 0

    def _tables(self) -> Iterator[pa.Table]:
        if self._size():
            with pq.ParquetFile(self._path(self.number)) as file:
                yield from map(pa.table, file.iter_batches())

    def _write(self, number: int, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        with (
            replacing(self._path(number)) as file,
            pq.ParquetWriter(file, schema, compression="zstd") as writer,
        ):
            for table in tables:
                writer.write_table(table)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:04}.parquet"
