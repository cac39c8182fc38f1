"""Read Parquet files, and the Arrow files that Hugging Face's `save_to_disk` writes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vct107.sources.tables.base import ColumnBlock, Record, Table
from vct107.sources.tables.expansion import check_footer, long_lists, rows_per_batch, within_limit
from vct107.sources.tables.limits import MAX_DEPTH, check_headings, nesting_error
from vct107.utils.errors import InputError

_NAMES_OF_RAW_IMAGES = {"image", "img", "image_bytes", "bytes", "photo", "picture", "jpg", "jpeg", "png"}
_ROWS_IN_A_BLOCK = 2**16


class ArrowTable(Table):
    """Read a Parquet or Arrow file. Its records leave out bulky columns, such as images and embeddings."""

    def __init__(self, file: Path) -> None:
        self.file, self.name = file, str(file)
        with reading(file):
            self.schema: pa.Schema = read_mapped(file).schema if _is_mapped(file) else pq.read_schema(file)
            check_headings(file, self.schema.names)
            _check_depth(file, self.schema.types)
            self.image_headings = [field.name for field in self.schema if _holds_images(field)]
            # Images, masks and embeddings would take most of the time, and are never kept as text.
            masks = [] if _is_mapped(file) else long_lists(file)
            self._small_columns = [
                field.name
                for field in self.schema
                if not (_is_bulky(field.type) or any(path.startswith(f"{field.name}.") for path in masks))
            ]
        self.headings = self._small_columns

    def records(self) -> Iterator[Record]:
        with reading(self.file):
            rows = (row for batch in self.batches(self._small_columns, 1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Record(f"row {number}", row)

    def blocks(self) -> Iterator[ColumnBlock]:
        first = 1
        for batch in self.batches(self._small_columns, _ROWS_IN_A_BLOCK):
            yield ColumnBlock(
                range(first, first + len(batch)), dict(zip(batch.schema.names, batch.columns, strict=True))
            )
            first += len(batch)

    def records_of(self, block: ColumnBlock) -> Iterator[Record]:
        with reading(self.file):
            yield from super().records_of(block)

    def batches(self, headings: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Yield some of the columns, a few rows at a time."""
        with reading(self.file):
            if _is_mapped(self.file):
                yield from read_mapped(self.file).select(headings).to_batches(rows)
                return
            with pq.ParquetFile(self.file, buffer_size=2**20, pre_buffer=False) as parquet:
                check_footer(self.file, parquet, headings)
                rows = rows_per_batch(self.file, parquet.metadata, headings, rows)
                yield from within_limit(self.file, parquet.iter_batches(rows, columns=headings))


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn what goes wrong while a Parquet or Arrow file is read into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, OverflowError, ValueError, KeyError) as error:
        kind = "Arrow" if _is_mapped(file) else "Parquet"
        raise InputError(f"{file} is not a readable {kind} file ({error!s:.300}). Write it again.") from error


def read_mapped(file: Path) -> pa.Table:
    """Map an Arrow stream into memory. Only the images that are then used are read from the disk."""
    with reading(file), pa.memory_map(str(file)) as mapped:
        stream = pa.ipc.open_stream(mapped)
        return pa.Table.from_batches(within_limit(file, stream), stream.schema)


def _is_mapped(file: Path) -> bool:
    return file.suffix.lower() == ".arrow"


def _check_depth(file: Path, kinds: list[pa.DataType]) -> None:
    for _ in range(MAX_DEPTH):
        kinds = [kind.field(index).type for kind in kinds for index in range(kind.num_fields)]
    if kinds:
        raise nesting_error(file)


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
