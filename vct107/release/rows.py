"""Select the rows that a release publishes of one cell, which is one class in one year.

Passwords, signatures and tokens are taken out of every column that may hold a URL.
"""

import pyarrow as pa
import pyarrow.compute as pc

from vct107.sources.public import public_columns
from vct107.store.cell import Cell
from vct107.utils.url_secrets import public_id, without_secrets
from vct107.workspace.other_columns import with_columns
from vct107.workspace.release_index import COLUMNS

_MADE_PUBLIC_BY = {
    "id": public_id,
    "owner": public_id,
    "other_columns": public_columns,
    **dict.fromkeys(["url", "topic", "license", "page_url", "attribution"], without_secrets),
}
_MAY_HOLD_SECRETS = r"//[^/]*@|:.*@|[?#].*="  # A quick test that spares most columns a loop in Python.


def released_rows(cell: Cell, period: str, split: str, published: list[str]) -> pa.Table:
    """Return a cell's images of one period and split, with the source's `published` columns."""
    metadata = [name for name in [*COLUMNS, "other_columns"] if name not in {"id", "sha256", "label_basis"}]
    rows = cell.kept("split", collect=metadata, download=["sha256"], label=["label_basis"], split=["side"])
    rows = _relabelled(rows, cell.kept("split", split=["new_label", "new_topic"]))
    rows = _public(rows.filter((pc.field("side") == split) & (pc.field("period") == period)))
    return with_columns(rows.drop_columns(["side", "other_columns"]), rows["other_columns"], published)


def holds_secrets(cell: Cell) -> bool:
    """Tell whether any collected row of a cell holds a URL's secret."""
    rows = cell.table("collect", [*_MADE_PUBLIC_BY])
    return bool(_public(rows) != rows)


def _relabelled(rows: pa.Table, corrected: pa.Table) -> pa.Table:
    """Give each row the label and topic that a correction gave it. Such a label rests on a person's look."""
    is_corrected = corrected["new_label"].is_valid()
    for name, values in (
        ("label", corrected["new_label"]),
        ("topic", corrected["new_topic"]),
        ("label_basis", "seen"),
    ):
        column = pc.if_else(is_corrected, values, rows[name])
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows


def _public(rows: pa.Table) -> pa.Table:
    for name, make_public in _MADE_PUBLIC_BY.items():
        if pc.any(pc.match_substring_regex(rows[name], _MAY_HOLD_SECRETS)).as_py():
            values = pa.array([value and make_public(value) for value in rows[name].to_pylist()], pa.string())
            rows = rows.set_column(rows.schema.get_field_index(name), name, values)
    return rows
