"""Parquet files, and the Arrow files that Hugging Face's `save_to_disk` writes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vct107._errors import InputError
from vct107._sources.tables.base import Record, Table

_NAMES_OF_RAW_IMAGES = {"image", "img", "image_bytes", "bytes", "photo", "picture", "jpg", "jpeg", "png"}


class ArrowTable(Table):
    def __init__(self, file: Path) -> None:
        self.file, self.name = file, str(file)
        with self._reading():
            self.schema: pa.Schema = read_mapped(file).schema if self._is_mapped else pq.read_schema(file)
        self.image_headings = [field.name for field in self.schema if _holds_images(field)]
        # Images, masks and embeddings would take most of the time, and are never kept as text.
        self._light = [field.name for field in self.schema if not _is_bulky(field.type)]
        self.headings = self._light

    def records(self) -> Iterator[Record]:
        with self._reading():
            rows = (row for batch in self.batches(self._light, 1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Record(f"row {number}", row)

    def batches(self, headings: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Yield some of the columns, a few rows at a time."""
        with self._reading():
            if self._is_mapped:
                yield from read_mapped(self.file).select(headings).to_batches(rows)
                return
            with pq.ParquetFile(self.file, buffer_size=2**20, pre_buffer=False) as parquet:
                yield from parquet.iter_batches(rows, columns=headings)

    @property
    def _is_mapped(self) -> bool:
        return self.file.suffix.lower() == ".arrow"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, OverflowError, UnicodeError) as error:
            kind = "Arrow" if self._is_mapped else "Parquet"
            raise InputError(
                f"{self.file} is not a readable {kind} file ({error}). Write it again."
            ) from error


def read_mapped(file: Path) -> pa.Table:
    """Map an Arrow stream into memory. Only the cells that are then used are read from the disk."""
    with pa.memory_map(str(file)) as mapped:
        return pa.ipc.open_stream(mapped).read_all()


def _holds_images(field: pa.Field) -> bool:
    if pa.types.is_struct(field.type):
        return any(part.name == "bytes" and _is_binary(part.type) for part in field.type)
    return _is_binary(field.type) and field.name.lower() in _NAMES_OF_RAW_IMAGES


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_bulky(kind: pa.DataType, in_list: bool = False) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _is_bulky(kind.storage_type, in_list)
    if _is_binary(kind) or (in_list and pa.types.is_floating(kind)):
        return True
    in_list = in_list or not pa.types.is_struct(kind)
    return any(_is_bulky(kind.field(index).type, in_list) for index in range(kind.num_fields))
