"""Define a cell, one label in one year, and the table that each stage keeps for it.

A stage's table has a row for every image that came in: its `id`, its `outcome` ("kept", "pending" or
the reason for rejecting it) and the stage's own columns. The record of the run is in the same file's
footer, so that one rename commits both.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vct107.store.reasons import REASONS
from vct107.utils.checksums import damaged, open_parquet, parquet_parts, reading, verify, write_parquet
from vct107.utils.files import digest

KEPT = "kept"
PENDING = "pending"

_FROZEN = "frozen"
_ROWS_AT_ONCE = 10_000  # It is part of every release's id.


@dataclass(frozen=True)
class StageRecord:
    """Describe one stage's run in one cell."""

    fingerprint: str  # Of its inputs, settings and version.
    digest: str  # Of the rows that it made.
    photos_in: int
    outcomes: dict[str, int]
    notes: list[str] = field(default_factory=list)

    @property
    def kept(self) -> int:
        return self.outcomes.get(KEPT, 0)

    @property
    def pending(self) -> int:
        return self.outcomes.get(PENDING, 0)


def stage_table(rows: Sequence[dict[str, Any]], **columns: pa.DataType) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema({"id": pa.string(), "outcome": pa.string(), **columns}))


def table_digest(table: pa.Table) -> str:
    """Return a hash of a table's values, which does not depend on how a version of Arrow lays them out."""
    return stream_digest([table])


def stream_digest(tables: Iterable[pa.Table]) -> str:
    """Return the `table_digest` of these tables, end to end."""
    return digest([digest(part.to_pydict()) for part in in_parts(tables, _ROWS_AT_ONCE)])


def in_parts(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Yield the rows of some tables, `size` at a time. No part is empty."""
    held: list[pa.Table] = []
    held_rows = 0
    for table in tables:
        held.append(table)
        held_rows += table.num_rows
        if held_rows >= size:  # Joining them after each table would take the square of their number.
            rows, whole = pa.concat_tables(held), held_rows - held_rows % size
            yield from (rows.slice(start, size) for start in range(0, whole, size))
            held, held_rows = [rows.slice(whole)], held_rows - whole
    if held_rows:
        yield pa.concat_tables(held)


@dataclass(frozen=True)
class Cell:
    """A cell is the images of one label in one year, and the folder that holds their files."""

    label: str
    year: int
    folder: Path

    @classmethod
    def in_folder(cls, folder: Path, label: str = "") -> Self:
        """Return the cell of a folder, whose name tells its year but not its label."""
        return cls(label, int(folder.name[-4:]), folder)

    @property
    def label_hash(self) -> str:
        """Return the label's hash, which is all that the folder tells of a label that left the source."""
        return self.folder.name.partition("-")[0]

    def record(self, stage: str) -> StageRecord | None:
        path = self.path(stage)
        return _read_record(path) if path.exists() else None

    def write(
        self, stage: str, table: pa.Table, *, fingerprint: str, photos_in: int, notes: Sequence[str] = ()
    ) -> StageRecord:
        outcomes = dict(Counter(table["outcome"].to_pylist()))
        if table.num_rows != photos_in or not outcomes.keys() <= {KEPT, PENDING, *REASONS}:
            raise AssertionError(f"{stage} took {photos_in} photos of {self} and accounts for {outcomes}")
        record = StageRecord(fingerprint, table_digest(table), photos_in, outcomes, list(notes))
        if record != self.record(stage):
            footer = {"vct107": json.dumps(asdict(record))}
            write_parquet(self.path(stage), table.schema.with_metadata(footer), [table])
        return record

    def table(self, stage: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Read a stage's table, or some of its columns.

        A column that the table was written without, as in format 1, is all null.
        """
        with open_parquet(self.path(stage)) as file:
            table = file.read(columns, use_threads=False).replace_schema_metadata()
        for name in columns or ():
            if name not in table.column_names:
                table = table.append_column(name, pa.nulls(table.num_rows, pa.string()))
        return table

    def kept(self, stage: str, **columns: Sequence[str]) -> pa.Table:
        """Return the `id` of each image that `stage` kept, in order, with the named stages' columns."""
        table = self.table(stage, ["id", "outcome"])
        table = table.filter(pc.equal(table["outcome"], KEPT)).select(["id"]).sort_by("id")
        for other_stage, names in columns.items():
            other = self.table(other_stage, ["id", *names])
            other = other.take(pc.index_in(table["id"], value_set=other["id"].combine_chunks()))
            for name in names:
                table = table.append_column(name, other[name])
        return table

    def stamp(self, stage: str) -> tuple[int, int] | None:
        """Return a value that changes when a stage's table is written again.

        It is quicker than its record.
        """
        try:
            status = self.path(stage).stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    def freeze(self) -> None:
        """Keep the cell's clusters as they are from now on.

        A file says so, since cell stages open no database.
        """
        if self.folder.exists() and not self.is_frozen:
            (self.folder / _FROZEN).touch()

    def thaw(self) -> None:
        (self.folder / _FROZEN).unlink(missing_ok=True)

    @property
    def is_frozen(self) -> bool:
        return (self.folder / _FROZEN).exists()

    def path(self, stage: str) -> Path:
        return self.folder / f"{stage}.parquet"


def verify_table(path: Path) -> None:
    """Raise if a stage's table is damaged. One without a checksum is held to its record's digest."""
    record = _read_record(path)
    if not verify(path) and stream_digest(parquet_parts(path)) != record.digest:
        raise damaged(path, "is damaged: its rows are not those that were written")


def _read_record(path: Path) -> StageRecord:
    with reading(path):
        footer = pq.read_metadata(path).metadata or {}
    try:
        return StageRecord(**json.loads(footer[b"vct107"]))
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, "is damaged: its record cannot be read") from error
