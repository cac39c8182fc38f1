"""A cell's pictures and embeddings, keyed by SHA-256 and packed a few hundred to a file.

Packs are Arrow IPC files, which can be memory-mapped: reading one picture costs no more than its own
bytes, where Parquet would decode a row group. Only `remove` takes from them, so a change of settings
loses nothing, and a killed build loses only what it had in hand.

A picture that another cell holds already is not stored again: its row names that cell's pack and row.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vct107._cell import Cell
from vct107._errors import Vct107Error
from vct107._files import replacing

PHOTOS_PER_PACK = 256

Place = tuple[Path, int]  # A pack, and a row in it.


class Arrival(NamedTuple):
    """A picture that was taken in and decoded."""

    id: str
    origin: str  # Its path or URL.
    owner: str | None  # So that `remove` finds it even after the source has dropped its row.
    stamp: str | None
    sha256: str
    width: int
    height: int
    size_bytes: int


_PICTURE_SCHEMA = pa.schema(
    {name: pa.int64() if kind is int else pa.string() for name, kind in Arrival.__annotations__.items()}
    | {"data": pa.large_binary(), "other_pack": pa.string(), "other_row": pa.int64()}
)


class Pictures:
    """The files as they came, byte for byte."""

    def __init__(self, cell: Cell) -> None:
        self._folder, self._cells = cell.folder / "pictures", cell.folder.parent

    def stamp(self) -> int | None:
        return _stamp(self._folder)

    def arrivals(self) -> dict[str, Arrival]:
        """The latest arrival of each id."""
        return {arrival.id: arrival for arrival in self.all_arrivals()}

    def all_arrivals(self) -> Iterator[Arrival]:
        rows = (row for _, pack in _packs(self._folder) for row in pack.select(Arrival._fields).to_pylist())
        return (Arrival(**row) for row in rows if row["id"] is not None)

    @cached_property
    def places(self) -> dict[str, Place]:
        """The pack and row of each SHA-256."""
        places: dict[str, Place] = {}
        for path, pack in _packs(self._folder):
            sha256s, has_data = pack["sha256"].to_pylist(), pack["data"].is_valid().to_pylist()
            places |= {sha256: (path, row) for row, sha256 in enumerate(sha256s) if has_data[row]}
            if "other_pack" in pack.column_names:  # Format 1 has no such column.
                places |= self._places_elsewhere(pack)
        return places

    def _places_elsewhere(self, pack: pa.Table) -> dict[str, Place]:
        rows = pack.select(["sha256", "other_pack", "other_row"]).drop_null().to_pylist()
        packs = {name: self._cells / name for name in {row["other_pack"] for row in rows}}
        packs = {name: path for name, path in packs.items() if path.exists()}
        return {
            row["sha256"]: (packs[row["other_pack"]], row["other_row"])
            for row in rows
            if row["other_pack"] in packs
        }

    def place(self, sha256: str) -> Place:
        if sha256 not in self.places:
            raise Vct107Error(
                f"A picture of {self._folder} is gone, from there or from the older cell that held it. "
                "Restore the missing files of store/cells from a copy of the workspace."
            )
        return self.places[sha256]

    def read(self, sha256: str) -> bytes:
        return read_picture(*self.place(sha256))

    def add(self, pictures: Sequence[tuple[Arrival, bytes | Place]]) -> None:
        """Write one pack, of pictures that come as their bytes or as their place in another cell."""
        rows: list[dict[str, Any]] = []
        new: dict[str, int] = {}
        for arrival, content in pictures:
            rows.append(arrival._asdict())
            if arrival.sha256 in self.places or arrival.sha256 in new:
                continue
            if isinstance(content, bytes):
                rows[-1]["data"], new[arrival.sha256] = content, len(rows) - 1
            else:
                pack, row = self.places[arrival.sha256] = content
                rows[-1] |= {"other_pack": "/".join(pack.parts[-3:]), "other_row": row}
        path = _add_pack(self._folder, pa.Table.from_pylist(rows, _PICTURE_SCHEMA))
        self.places.update({sha256: (path, row) for sha256, row in new.items()})


def read_picture(pack: Path, row: int) -> bytes:
    if (data := _open_pack(pack)["data"][row].as_py()) is None:
        raise Vct107Error("This picture was removed on request. Load the dataset again.")
    return bytes(data)


class Embeddings:
    """The vectors of one encoder, in float32 and not normalised."""

    def __init__(self, cell: Cell, encoder_key: str) -> None:
        self._folder = cell.folder / "embeddings" / encoder_key

    def known(self) -> set[str]:
        return {sha for _, pack in _packs(self._folder) for sha in pack["sha256"].to_pylist()}

    def stamp(self) -> int | None:
        return _stamp(self._folder)

    def by_sha256(self) -> dict[str, NDArray[np.float32]]:
        vector_of: dict[str, NDArray[np.float32]] = {}
        for _, pack in _packs(self._folder):
            vectors = pack["vector"].combine_chunks().flatten().to_numpy().reshape(pack.num_rows, -1)
            vector_of.update(zip(pack["sha256"].to_pylist(), vectors, strict=True))
        return vector_of

    def read(self, sha256s: Sequence[str]) -> NDArray[np.float32]:
        """An (n, d) array in the order asked for; (0, 0) for none."""
        vector_of = self.by_sha256()
        if any(sha not in vector_of for sha in sha256s):
            raise Vct107Error(
                f"Vectors are gone from {self._folder}. Delete {self._folder.parents[1] / 'embed.parquet'}, "
                "and `build` computes them again."
            )
        return np.stack([vector_of[sha] for sha in sha256s]) if sha256s else np.empty((0, 0), np.float32)

    def add(self, sha256s: Sequence[str], vectors: NDArray[np.float32]) -> None:
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        _add_pack(self._folder, pa.table({"sha256": pa.array(sha256s, pa.string()), "vector": column}))


def purge_packs(cell: Cell, goes: Callable[[dict[str, Any]], bool]) -> None:
    """Take out the pictures and vectors for whose `id`, `owner` and `sha256` `goes` holds."""
    for path, pack in _packs(cell.folder / "pictures"):
        going = [goes(row) for row in pack.select(["id", "owner", "sha256"]).to_pylist()]
        if any(going):  # A blank row stays: a loaded dataset knows its other pictures by their rows.
            rows: list[dict[str, Any]] = [
                {} if gone else row for row, gone in zip(pack.to_pylist(), going, strict=True)
            ]
            _write_pack(path, pa.Table.from_pylist(rows, pack.schema))
    for path in sorted(cell.folder.glob("embeddings/*/*.arrow")):
        pack = _open_pack(path)
        staying = pack.filter([not goes(row) for row in pack.select(["sha256"]).to_pylist()])
        if not staying.num_rows:
            path.unlink()
        elif staying.num_rows < pack.num_rows:
            _write_pack(path, staying)


def _stamp(folder: Path) -> int | None:
    """Changes when a pack is added or replaced."""
    return folder.stat().st_mtime_ns if folder.exists() else None


def _packs(folder: Path) -> Iterator[tuple[Path, pa.Table]]:
    return ((path, _open_pack(path)) for path in sorted(folder.glob("*.arrow")))


def _open_pack(path: Path) -> pa.Table:
    try:
        with pa.memory_map(str(path)) as file:
            return pa.ipc.open_file(file).read_all()
    except pa.ArrowInvalid as error:
        raise Vct107Error(f"{path} is damaged. Restore it from a copy of the workspace.") from error


def _add_pack(folder: Path, table: pa.Table) -> Path:
    number = 1 + max((int(path.stem) for path in folder.glob("*.arrow")), default=0)
    _write_pack(path := folder / f"{number:06}.arrow", table)
    return path


def _write_pack(path: Path, table: pa.Table) -> None:
    with replacing(path) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
