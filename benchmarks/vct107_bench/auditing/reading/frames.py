"""Read the rows of a pandas DataFrame."""

import hashlib
import io
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from vct107.sources.tables.base import as_text, unique_headings
from vct107.utils.errors import InputError
from vct107.utils.images import open_image
from vct107.utils.settings import clean_text
from vct107_bench.auditing.reading.cells import interpret, other_headings
from vct107_bench.auditing.reading.columns import match_columns
from vct107_bench.auditing.reading.image_files import attach_files
from vct107_bench.auditing.reading.options import ReadOptions
from vct107_bench.auditing.reading.rows import SourceRows, first_filled, map_distinct, texts
from vct107_bench.data.stores import Reader, Texts

_NAME = "DataFrame"
_NESTED = (list, tuple, dict, set, bytes, np.ndarray, Image.Image)


def read_frame(frame: pd.DataFrame, options: ReadOptions, notes: list[str]) -> SourceRows:
    """Read every row, so that row i keeps row i of the embeddings. Paths start at the current folder."""
    frame = _with_index_as_columns(frame)
    headings = [clean_text(str(heading)) for heading in frame.columns]
    values = {
        heading: _values(frame.iloc[:, index]) for index, heading in enumerate(unique_headings(headings))
    }
    images = [heading for heading, column in values.items() if _holds_images(column)]
    columns = match_columns(_NAME, [each for each in headings if each not in images], images, options, notes)
    cells = {role: values[heading] for role, heading in columns.headings.items()}
    pixels = cells.pop("path") if columns.headings.get("path") in images else None
    for role, column in cells.items():
        if _is_nested(column):
            raise InputError(
                f"{_NAME}: {columns.headings[role]} should hold one value in each row, not several."
            )
    flat = [heading for heading, column in values.items() if not _is_nested(column)]
    rows = SourceRows(
        name=_NAME,
        cells={role: _as_texts(column) for role, column in cells.items()},
        others={heading: _as_texts(values[heading]) for heading in other_headings(flat, columns, notes)},
    )
    interpret(rows, columns, lambda row: f"row {row}", options, notes)
    if pixels is None:
        attach_files(rows, options.image_folder or Path.cwd(), search=False)
    else:
        rows.cells["id"] = first_filled(rows["id"], texts([_content_name(cell) for cell in pixels]))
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


def _as_texts(values: Texts) -> Texts:
    return map_distinct(as_text, values)


def _is_nested(values: Texts) -> bool:
    return any(issubclass(kind, _NESTED) for kind in set(map(type, values)))


def _holds_images(values: Texts) -> bool:
    first = next((value for value in values if value is not None), None)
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
            return partial(_as_png, cell["path"])
        cell = cell.get("bytes")
    if isinstance(cell, Image.Image):
        return partial(_as_png, cell)
    return partial(bytes, cell) if isinstance(cell, bytes) else None


def _as_png(image: str | Image.Image) -> bytes:
    open_image(image).save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()
