"""The split ledger records the side on which each image was ever released.

A model trained on one release must stay testable on the next, so nothing in the ledger changes sides.
`--resplit` starts a new ledger file and leaves the old one where it is.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from vct107.utils.checksums import open_parquet, parquet_parts, write_parquet
from vct107.utils.scratch import Scratch
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.release_index import SPLITS, Release

SCHEMA = pa.schema(dict.fromkeys(["id", "sha256", "owner", "side"], pa.string()))

_KEYS_AT_ONCE = 999  # What every SQLite takes in one statement.


class Sides:
    """Look images up in the ledger. What was ever on both sides counts as test, which sorts first."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._rows = Scratch(SCHEMA.names, tables)
        self._rows.run("CREATE INDEX ids ON rows (id, side)")
        self._rows.run("CREATE INDEX pictures ON rows (sha256, side)")

    def of_owners(self, *, by_majority: bool = False) -> dict[str, str]:
        """Return each owner's side. One who is on both counts as test, or as on that of most images."""
        side = "min(side)"
        if by_majority:
            side = "CASE WHEN avg(side = 'test') > 0.5 THEN 'test' ELSE 'train' END"
        by_owner = self._rows.run(f"SELECT owner, {side} FROM rows WHERE owner != '' GROUP BY owner")
        return {owner: sys.intern(side) for owner, side in by_owner}

    def __bool__(self) -> bool:
        return bool(self._rows.value("SELECT exists(SELECT * FROM rows)"))

    def of(self, column: Literal["id", "sha256"], keys: Iterable[str]) -> dict[str, str]:
        """Return the side of each of `keys` that was released."""
        keys = iter(keys)
        sides: dict[str, str] = {}
        while part := list(islice(keys, _KEYS_AT_ONCE)):
            wanted = f"{column} IN ({', '.join('?' * len(part))})"
            sides.update(
                self._rows.run(f"SELECT {column}, min(side) FROM rows WHERE {wanted} GROUP BY 1", *part)
            )
        return sides

    def of_images(self, images: Sequence[Mapping[str, Any]]) -> dict[str, str]:
        """Return by id the side of each of `images` that was released, under its `sha256` or its `id`."""
        by_file = self.of("sha256", (image["sha256"] for image in images))
        by_id = self.of("id", (image["id"] for image in images))
        return by_id | {i["id"]: by_file[i["sha256"]] for i in images if i["sha256"] in by_file}


class Ledger:
    """Record the side, train or test, on which each image was released."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._folder, self._release = workspace.store / "ledger", workspace.release

    @property
    def number(self) -> int:
        return max((int(path.stem) for path in self._folder.glob("[0-9][0-9][0-9][0-9].parquet")), default=1)

    @property
    def seed(self) -> int | None:
        """Return the seed of its first release."""
        about = self._about()[1]
        return int(about[b"seed"]) if b"seed" in about else None

    @property
    def path(self) -> Path:
        return self._path(self.number)

    @property
    def next_path(self) -> Path:
        return self._path(self.number + 1)

    @property
    def is_awaiting_a_release(self) -> bool:
        """Tell whether --resplit began this ledger, and the release on disk is still the earlier one's."""
        return self.number > 1 and not self._size()

    def sides(self) -> "Sides":
        return Sides(self._tables())

    def ids(self) -> Iterator[str]:
        return (image_id for table in self._tables() for image_id in table["id"].to_pylist())

    def add(self, released: Iterable[pa.Table], seed: int) -> None:
        rows, names = Scratch(SCHEMA.names, chain(self._tables(), released)), ", ".join(SCHEMA.names)
        distinct = f"SELECT * FROM rows GROUP BY {names}"
        if rows.value(f"SELECT count(*) FROM ({distinct})") > self._size():
            first_seed = seed if (stored := self.seed) is None else stored
            schema = SCHEMA.with_metadata({"seed": str(first_seed)})
            write_parquet(self.path, schema, rows.tables(distinct, schema))

    def add_release(self, release: Release, seed: int) -> None:
        """Enter those images of the workspace's release that have no side yet."""
        sides = self.sides()

        def lacking() -> Iterator[pa.Table]:
            for split in SPLITS:
                for rows in release.tables(self._release, None, split):
                    known = sides.of("id", ids := rows["id"].to_pylist())
                    rows = rows.filter([image_id not in known for image_id in ids])
                    yield rows.append_column("side", pa.repeat(split, rows.num_rows))

        self.add(lacking(), seed)

    def start_anew(self) -> None:
        if self._size():
            self.start(self.next_path)

    def start(self, path: Path) -> None:
        write_parquet(path, SCHEMA, [])

    def _size(self) -> int:
        return self._about()[0]

    def _about(self) -> tuple[int, dict[bytes, bytes]]:
        """Return the number of rows and the metadata of the present file."""
        if not (path := self.path).exists():
            return 0, {}
        with open_parquet(path) as file:
            return file.metadata.num_rows, file.schema_arrow.metadata or {}

    def _tables(self) -> Iterator[pa.Table]:
        if (path := self.path).exists():
            yield from parquet_parts(path)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:04}.parquet"
