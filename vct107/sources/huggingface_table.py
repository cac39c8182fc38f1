"""Read the files of a Hugging Face dataset as one table, and the images that they hold."""

import glob
import hashlib
import posixpath
import re
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import from_json

from vct107.sources.dataset_card import CARD_FILE, read_card
from vct107.sources.dataset_files import METADATA_FILES, Part
from vct107.sources.local_files import stamp_of
from vct107.sources.splits import split_named
from vct107.sources.tables.arrow import ArrowTable, read_mapped, reading
from vct107.sources.tables.base import EmbeddedImage, Record, Table
from vct107.sources.tables.limits import check_columns
from vct107.utils.errors import ImageError, InputError
from vct107.utils.images import check_size

# The `path` of an image inside a file: the file, the column, the row, and a hash of the bytes.
EMBEDDED_PATH = re.compile(r"(.+\.(?:parquet|pq|arrow))#(.+)/(\d+)/([0-9a-f]{16})", re.IGNORECASE | re.DOTALL)

_lock = threading.Lock()


class DatasetTable(Table):
    """Read the rows of all parts, with the names of classes in place of their numbers."""

    def __init__(
        self, name: str, folder: Path, parts: Sequence[Part], open_part: Callable[[Path], Table]
    ) -> None:
        self.name, self._folder = name, folder
        self._tables = {part: open_part(folder / part.path) for part in parts}
        first, *others = self._tables.values()
        more = dict.fromkeys(heading for table in others for heading in table.headings)
        known = set(first.headings)
        self.headings = [*first.headings, *(heading for heading in more if heading not in known)]
        check_columns(name, len(self.headings))
        self.image_headings = first.image_headings
        self._card_names = _names_in_card(folder)
        self._path_heading: str | None = None
        self._stays_inside = False
        self._images: dict[Part, _ImageCells] = {}

    @property
    def class_names(self) -> dict[str, list[str]]:
        """The names of the classes of each `ClassLabel` column."""
        return self._card_names | names_in_schema(next(iter(self._tables.values())))

    def take_images_from(self, heading: str | None, *, only_inside: bool) -> None:
        """Set the column of the images. With `only_inside`, a path that leaves the dataset is refused."""
        self._path_heading, self._stays_inside = heading, only_inside

    def records(self) -> Iterator[Record]:
        for part, table in self._tables.items():
            names = self._card_names | names_in_schema(table)
            images = self._image_cells(part, table)
            is_metadata = posixpath.basename(part.path) in METADATA_FILES
            folder = posixpath.join(posixpath.dirname(part.path), "") if is_metadata else ""
            has_split_folders = is_metadata and not part.split and holds_splits(self._folder / folder)
            for row, record in enumerate(table.records()):
                cells = {key: _class_name(cell, names.get(key)) for key, cell in record.cells.items()}
                if images and self._path_heading:
                    cells[self._path_heading] = images.cell(row)
                position, split = f"{part.path}, {record.position}", part.split
                if isinstance(path := cells.get(self._path_heading or ""), str) and path:
                    self._check_inside(folder, path.strip().replace("\\", "/"), position)
                    if has_split_folders:
                        split = split_named(posixpath.normpath(path).split("/")[0]) or ""
                yield Record(position, cells, folder, split)

    def _image_cells(self, part: Part, table: Table) -> "_ImageCells | None":
        if not isinstance(table, ArrowTable) or self._path_heading not in table.image_headings:
            return None
        if part not in self._images:
            self._images[part] = _ImageCells(table, part.path, str(self._path_heading))
        return self._images[part]

    def _check_inside(self, folder: str, path: str, position: str) -> None:
        if self._stays_inside and re.match(r"/|\.\./|\w:/", posixpath.normpath(posixpath.join(folder, path))):
            raise InputError(f"{self.name}, {position}: the path {path!r:.100} leads out of the dataset.")


class _ImageCells:
    """Hold the size and hash of each image of a column, so that two passes read the images once."""

    def __init__(self, table: ArrowTable, path: str, heading: str) -> None:
        self._start = f"{path}#{heading}"
        self._sizes, self._digests = array("q"), bytearray()
        self._paths: dict[int, str | None] = {}  # Of the rows that name a file instead of holding it.
        with reading(table.file):
            for cell in (
                cell for batch in table.batches([heading], 32) for cell in batch.column(0).to_pylist()
            ):
                data = _bytes_of(cell)
                if data is None:
                    self._paths[len(self._sizes)] = cell.get("path") if cell else None
                self._sizes.append(len(data or b""))
                self._digests += _short_hash(data or b"")

    def cell(self, row: int) -> EmbeddedImage | str | None:
        if row in self._paths:
            return self._paths[row]
        digest = self._digests[8 * row : 8 * row + 8].hex()
        return EmbeddedImage(f"{self._start}/{row}/{digest}", self._sizes[row], digest)


def holds_splits(folder: Path) -> bool:
    """Tell whether a folder has subfolders for several splits. One `train` may be a class."""
    return len({split_named(path.name) for path in folder.glob("[!.]*/")} - {None}) > 1


def read_embedded(folder: Path, path: re.Match[str], max_megabytes: float) -> bytes:
    """Return the bytes that an `EMBEDDED_PATH` names, or raise `ImageError`. Threads call it at once."""
    file, heading, row, digest = folder / path[1], path[2], int(path[3]), path[4]
    if (stamp := stamp_of(file)) is None:
        raise ImageError("the dataset's file is gone", "missing_file")
    with _lock:
        table = _mapped(file, stamp)
    is_there = heading in table.column_names and row < table.num_rows
    data = _bytes_of(table.column(heading)[row].as_py()) if is_there else None
    if data is None or _short_hash(data).hex() != digest:
        raise ImageError("the dataset has changed since its rows were collected", "unreadable_file")
    check_size(len(data), max_megabytes)
    return data


@lru_cache(maxsize=4096)
def _mapped(file: Path, stamp: str) -> pa.Table:
    """Map a file for random access. Parquet has none, so `datasets` first copies it into its cache."""
    if file.suffix.lower() == ".arrow":
        return read_mapped(file)
    import datasets

    try:
        return datasets.Dataset.from_parquet(
            glob.escape(str(file.absolute())), keep_in_memory=False
        ).data.table
    except (datasets.exceptions.DatasetsError, pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{file} cannot be copied into {datasets.config.HF_DATASETS_CACHE}: {error.__cause__ or error}. "
            "If that disk is full, set HF_DATASETS_CACHE to a folder on another."
        ) from error


def _bytes_of(cell: Any) -> bytes | None:
    data: bytes | None = cell["bytes"] if isinstance(cell, dict) else cell
    return data


def _short_hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:8]


def _class_name(cell: object, names: Sequence[str] | None) -> object:
    """Name a `ClassLabel`. A number without a name, usually -1, marks a row without a label."""
    if not names or not isinstance(cell, int):
        return cell
    return names[cell] if 0 <= cell < len(names) else None


def names_in_schema(table: Table) -> dict[str, list[str]]:
    """Return the names of the classes of each `ClassLabel` column of a Parquet or Arrow file."""
    if not isinstance(table, ArrowTable) or b"huggingface" not in (table.schema.metadata or {}):
        return {}
    try:
        features = from_json(table.schema.metadata[b"huggingface"]).get("info", {}).get("features", {})
        classes = {
            key: each["names"] for key, each in features.items() if "names" in each and "_type" in each
        }
        return {key: [str(name) for name in names or []] for key, names in classes.items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{table.file}: the features in its schema are not as `datasets` writes them ({error}). "
            "Write it again."
        ) from error


def _names_in_card(folder: Path) -> dict[str, list[str]]:
    """Return the classes that the card of a dataset with one config lists, for files that list none."""
    info = read_card(folder).get("dataset_info")
    if not isinstance(info, dict):
        return {}
    found = {}
    try:
        for feature in info.get("features", []):
            if isinstance(kind := feature.get("dtype"), dict) and "class_label" in kind:
                names = kind["class_label"]["names"]
                in_order = (
                    [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
                )
                found[feature["name"]] = [str(name) for name in in_order]
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{folder / CARD_FILE}: its `dataset_info` is not in the Hub's form.") from error
    return found
