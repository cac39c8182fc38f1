"""Find the files of a table's images, without opening any."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np

from vct107.sources.detect import find_image_folder
from vct107.sources.huggingface_table import EMBEDDED_PATH, read_embedded
from vct107.sources.local_files import find_path
from vct107.utils.images import MAX_MEGABYTES, read_image_file
from vct107_bench.auditing.reading.rows import FindReaders, SourceRows
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.data.stores import Reader, Texts

_PATHS_TO_TRY = 50


def attach_files(rows: SourceRows, folder: Path, *, search: bool) -> None:
    """Give the rows their readers. With `search`, the paths may start at another folder near `folder`."""
    paths = rows["path"]
    filled = paths.take(paths.is_filled)
    if not len(filled):
        return
    if search:
        spread = np.linspace(0, len(filled) - 1, _PATHS_TO_TRY).astype(int)
        folder = find_image_folder(folder, filled[spread].tolist()) or folder
    rows.image_folder = folder
    rows.readers = lambda wanted: _file_readers(folder, paths[wanted])


def dataset_readers(folder: Path, paths: TextColumn) -> FindReaders:
    """Return the readers of a dataset's images, which may be inside its Parquet or Arrow files."""

    def reader(path: str) -> Reader | None:
        if embedded := EMBEDDED_PATH.fullmatch(path):
            return partial(read_embedded, folder, embedded, MAX_MEGABYTES)
        return _file_reader(folder, path)

    return lambda wanted: [reader(path) if path else None for path in paths[wanted]]


def _file_readers(folder: Path, paths: Texts) -> list[Reader | None]:
    """Return a reader for each path that has a file. A log's images are often on another machine."""
    has_parent = cache(lambda parent: os.path.isdir(find_path(folder, parent)))  # noqa: PTH112

    def reader(path: str) -> Reader | None:
        return _file_reader(folder, path) if has_parent(path.rpartition("/")[0]) else None

    return [reader(path) if path else None for path in paths]


def _file_reader(folder: Path, path: str) -> Reader | None:
    # A log may have a million paths, and `pathlib` takes longer for each than the disk does.
    file = os.path.join(folder, path) if path.isascii() else find_path(folder, path)  # noqa: PTH118
    return partial(_read, folder, path) if os.path.isfile(file) else None  # noqa: PTH113


def _read(folder: Path, path: str) -> bytes:
    return read_image_file(find_path(folder, path), MAX_MEGABYTES)
