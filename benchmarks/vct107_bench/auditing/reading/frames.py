"""Read the rows of a pandas DataFrame, or of a Hugging Face dataset that is already loaded."""

import hashlib
import io
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from vct107.sources.tables.base import as_text, unique_headings
from vct107.utils.errors import InputError
from vct107.utils.images import MAX_MEGABYTES, open_image, read_image_file
from vct107.utils.settings import clean_text
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.cells import as_texts, interpret, other_headings, written_dates
from vct107_bench.auditing.reading.columns import class_names_of, match_columns
from vct107_bench.auditing.reading.image_files import attach_files
from vct107_bench.auditing.reading.options import ReadOptions
from vct107_bench.auditing.reading.rows import SourceRows, texts
from vct107_bench.auditing.text_column import TextColumn, blocks_of
from vct107_bench.data.stores import Reader, Texts

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

_NAME = "DataFrame"
_NESTED = (list, tuple, dict, set, bytes, np.ndarray, Image.Image)


def read_loaded_dataset(data: "Dataset | DatasetDict", options: ReadOptions, notes: list[str]) -> SourceRows:
    """Read the splits in the order in which the dataset lists them."""
    splits = data if isinstance(data, dict) else {"": data}
    frames = [split.to_pandas() for split in splits.values()]
    if len(frames) > 1 and "split" not in frames[0]:
        frames = [frame.assign(split=name) for name, frame in zip(splits, frames, strict=True)]
    features = next(iter(splits.values())).features
    names = {heading: feature.names for heading, feature in features.items() if hasattr(feature, "names")}
    return read_frame(pd.concat(frames, ignore_index=True), options, notes, names)


def read_frame(
    frame: pd.DataFrame,
    options: ReadOptions,
    notes: list[str],
    class_names: dict[str, list[str]] | None = None,
) -> SourceRows:
    """Read every row, so that row i keeps row i of the embeddings. Paths start at the current folder."""
    if frame.empty:
        raise InputError(f"The {_NAME} has no rows.")
    frame = _with_index_as_columns(frame)
    headings = [clean_text(str(heading)) for heading in frame.columns]
    values = {heading: frame.iloc[:, index] for index, heading in enumerate(unique_headings(headings))}
    images = [heading for heading, column in values.items() if _holds_images(column)]
    columns = match_columns(_NAME, [each for each in headings if each not in images], images, options, notes)
    cells = {role: values[heading] for role, heading in columns.headings.items()}
    pixels = _values(cells.pop("path")) if columns.headings.get("path") in images else None
    if "confidence" in cells and _is_nested(cells["confidence"]):
        del cells["confidence"]
    for role, column in cells.items():
        if _is_nested(column):
            raise InputError(
                f"{_NAME}: {columns.headings[role]} should hold one value in each row, not several."
            )
    flat = [heading for heading, column in values.items() if not _is_nested(column)]
    dates = cells.pop("uploaded")
    rows = interpret(
        _NAME,
        Dates.joined([written_dates(_as_texts(dates.iloc[rows])) for rows in blocks_of(len(dates))]),
        {role: _as_texts(column) for role, column in cells.items()},
        {heading: _as_texts(values[heading]) for heading in other_headings(flat, columns, notes)},
        columns,
        lambda row: f"row {row}",
        options,
        notes,
    )
    rows.class_names = class_names_of(columns, class_names or {})
    if pixels is None:
        attach_files(rows, options.image_folder or Path.cwd(), search=False)
    else:
        rows.cells["id"] = rows["id"].or_else(TextColumn.of(map(_content_name, pixels)))
        rows.readers = lambda wanted: [_reader(cell) for cell in pixels[wanted]]
    return rows


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _values(column: "pd.Series") -> Texts:
    """Return a column's values as Python's own, with None for every kind of gap."""
    values = texts(column.tolist())
    values[column.isna().to_numpy()] = None
    return values


def _is_flat(column: "pd.Series") -> bool:
    """Tell whether a column's type is one of numbers, times or text, which Arrow takes as it is."""
    kind = column.dtype
    is_arrow_text = isinstance(kind, pd.StringDtype) and kind.storage == "pyarrow"
    return is_arrow_text or (kind.kind in "biufM" and not isinstance(kind, pd.SparseDtype))


def _as_texts(column: "pd.Series") -> TextColumn:
    if _is_flat(column):
        blocks = (pa.table({"": column.iloc[rows]})[0] for rows in blocks_of(len(column)))
        return TextColumn.joined(
            [TextColumn.of_arrow(as_texts(part)) for block in blocks for part in block.chunks]
        )
    codes, values = pd.factorize(column)
    return TextColumn.of([*map(as_text, values.tolist()), None]).take(codes)


def _is_nested(column: "pd.Series") -> bool:
    return not _is_flat(column) and any(issubclass(kind, _NESTED) for kind in set(map(type, column.tolist())))


def _holds_images(column: "pd.Series") -> bool:
    first = None if _is_flat(column) else next(iter(column.dropna()), None)
    return isinstance(first, bytes | Image.Image) or (isinstance(first, dict) and "bytes" in first)


def _content_name(cell: object) -> str | None:
    if isinstance(cell, dict):
        cell = cell.get("bytes") or str(cell.get("path")).encode()
    if isinstance(cell, Image.Image):
        cell = cell.tobytes()
    return hashlib.sha256(cell).hexdigest()[:16] if isinstance(cell, bytes) else None


def _reader(cell: object) -> Reader | None:
    """Return the reader of a file's bytes, of a Pillow image, or of an image as `datasets` stores it."""
    if isinstance(cell, dict):
        if not cell.get("bytes") and cell.get("path"):
            return partial(read_image_file, Path(cell["path"]), MAX_MEGABYTES)
        cell = cell.get("bytes")
    if isinstance(cell, Image.Image):
        return partial(_as_png, cell)
    return partial(bytes, cell) if isinstance(cell, bytes) else None


def _as_png(image: Image.Image) -> bytes:
    open_image(image).save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()
