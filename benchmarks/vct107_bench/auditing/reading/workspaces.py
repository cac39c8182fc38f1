"""Read the rows of a workspace's release."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vct107.sources.release import Fetched
from vct107.store.packs import read_packed_image
from vct107.utils.errors import InputError
from vct107.workspace.release_index import COLUMNS, SPLITS
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.options import ReadOptions
from vct107_bench.auditing.reading.rows import Release, SourceRows
from vct107_bench.auditing.table import Rows
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.data.readers.release import open_workspace
from vct107_bench.data.stores import Reader


def read_workspace(folder: Path, options: ReadOptions) -> SourceRows:
    """Read the release in the order of `Workspace.to_pandas`."""
    if options.columns:
        raise InputError(f"{folder} is a workspace, whose columns are settled. Leave out --column.")
    built = open_workspace(folder)
    parts = [built.rows(None, split) for split in SPLITS]
    table = built.with_other_columns(pa.concat_tables(parts))
    keys = table.select(["label", "year", "sha256"])
    ids = _texts(table["id"])
    side = np.repeat(np.arange(len(parts)), [part.num_rows for part in parts])
    return SourceRows(
        name=built.release.name,
        dates=Dates.of(pc.coalesce(table["uploaded"], table["year"].cast(pa.string())).to_pylist()),
        cells={
            "id": ids,
            "label": TextColumn.of(built.release.labels).take(table["label"].to_numpy()),
            "owner": _texts(table["owner"]),
            "url": _texts(table["url"]),
            "split": ids.map(_own_sides(built).get),
        },
        others={name: _texts(table[name]) for name in table.column_names if name not in COLUMNS},
        readers=partial(_readers, built, keys) if built.has_images else None,
        release=Release(built, keys, TextColumn.of(SPLITS).take(side)),
    )


def _texts(column: pa.ChunkedArray) -> TextColumn:
    return TextColumn.of(column.to_pylist())


def _own_sides(built: ReleaseReader) -> dict[str, str]:
    """Return the side that the user's data gave each id. A fetched release's sides are a build's."""
    workspace = built.workspace
    sides: dict[str, str] = {}
    if workspace.has_own_split and not isinstance(workspace.recipe.source, Fetched):
        for cell in (cell for cell in workspace.cells() if cell.record("collect")):
            rows = cell.kept("collect", collect=["released_side"]).drop_null()
            sides.update(zip(rows["id"].to_pylist(), rows["released_side"].to_pylist(), strict=True))
    return sides


def _readers(built: ReleaseReader, keys: pa.Table, rows: Rows) -> list[Reader | None]:
    return [partial(read_packed_image, *location) for location in built.image_locations(keys.take(rows))]
