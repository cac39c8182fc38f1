"""Read what the last build made of each image, a cell at a time, without those that must not be seen."""

from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vct107.labels.corrections import Corrections
from vct107.labels.verdict import hash_in, id_in
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.store.cell import KEPT, PENDING, Cell
from vct107.store.tombstones import Tombstones
from vct107.utils.periods import years_of
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.browse.messages import ImageRef

Image = dict[str, Any]  # A row with the columns of `_SCHEMA`.

RELABELLED = "relabelled"  # The outcome, in its source's class, of an image that is released in another.
OUT_BY_CORRECTION = ("struck", "new_label_dropped", "new_label_struck")
NEVER_SHOWN = ("flagged", "removed", "unsafe")

_COLLECTED = ["id", "outcome", "period", "uploaded", "page_url", "attribution", "owner"]
_LATER_STAGES = {
    "download": ["sha256", "width"],
    "embed": [],
    "dedup": ["keeper", "score"],
    "cluster": [],
    "label": [],
    "split": ["side", "new_label"],
}
# `source_label` and `year` name the cell, and `label` is its class after corrections.
_TEXTS = [*_COLLECTED, "sha256", "keeper", "side", "new_label", "label", "source_label"]
_SCHEMA = pa.schema(
    dict.fromkeys(_TEXTS, pa.string()) | {"year": pa.int64(), "width": pa.int64(), "score": pa.float32()}
)


class BuiltImages:
    """Give the images of a workspace as they are now. Make one for each request.

    Flagged and removed images are left out, and so are those on which a blind vote is open. A duplicate goes
    with its keeper, since it shows the same.
    """

    def __init__(
        self, workspace: WorkspaceFolder, log: VerdictLog, index: WorkIndex | None, corrections: Corrections
    ) -> None:
        self.workspace, self.corrections = workspace, corrections
        self.periods = workspace.periods
        self.years: dict[str, list[int]] = {}  # By label.
        for label, year in workspace.collected("cells", []):
            self.years.setdefault(label, []).append(year)
        flagged = [key for flag in log.flags() for key in flag.photos]
        self._flagged_ids = _texts([*map(id_in, flagged)])
        self._flagged_hashes = _texts([*map(hash_in, flagged)])
        self._tombstones = Tombstones.read(workspace.store)
        self._index, self._work_queue = index, index and index.work_queue()
        self._cells: dict[tuple[str, int], pa.Table] = {}

    def of_class(self, label: str) -> pa.Table:
        """Return a class's images, with those that a correction has brought into it."""
        own = [self.of_cell(label, year) for year in self.years.get(label, [])]
        table = pa.concat_tables([_SCHEMA.empty_table(), *own])
        has_left = pc.and_(pc.equal(table["outcome"], KEPT), pc.not_equal(table["label"], label))
        table = _with(table, "outcome", pc.if_else(has_left, RELABELLED, table["outcome"]))
        sources = {(e.label, e.year) for e in self.corrections.entries if e.new_label == label != e.label}
        arrivals = [self.of_cell(*source).filter(pc.field("label") == label) for source in sorted(sources)]
        return pa.concat_tables([table, *arrivals])

    def of_cell(self, label: str, year: int) -> pa.Table:
        if (label, year) not in self._cells:
            self._cells[label, year] = self._visible(label, year)
        return self._cells[label, year]

    def find(self, ref: ImageRef) -> Image | None:
        """Return an image, or None if it is hidden, has gone or has another file now."""
        image = self.with_id(ref.label, ref.year, ref.id)
        return image if image and image["sha256"] == ref.sha256 else None

    def with_id(self, label: str, year: int, image_id: str) -> Image | None:
        return next(iter(self._matching(label, year, "id", image_id)), None)

    def of_file(self, label: str, year: int, sha256: str) -> list[Image]:
        return self._matching(label, year, "sha256", sha256)

    def rows(self, table: pa.Table) -> list[Image]:
        """Return the rows of a small table. A removal that is under way has not yet purged every table."""
        return [image for image in table.to_pylist() if not self._tombstones.cover(image)]

    def awaiting_votes(self, label: str) -> int:
        """Return the number of a class's images that are left out because their blind vote is open."""
        return sum(len(self._in_open_votes(label, year)) for year in self.years.get(label, []))

    def _matching(self, label: str, year: int, column: str, value: str) -> list[Image]:
        table = self.of_cell(label, year)
        return self.rows(table.filter(pc.equal(table[column], value)))

    def _visible(self, label: str, year: int) -> pa.Table:
        cell = self.workspace.cell(label, year)
        if year not in self.years.get(label, []) or cell.stamp("collect") is None:
            return _SCHEMA.empty_table()
        period = next((period for period in self.periods if year in years_of(period)), str(year))
        table = _joined(cell, period, tuple(map(cell.stamp, ["collect", *_LATER_STAGES])))
        ids = pa.concat_arrays([self._flagged_ids, _texts(self._in_open_votes(label, year))])
        hashes = pc.utf8_slice_codeunits(table["sha256"], 0, len(hash_in("0" * 64)))
        is_hidden = pc.or_(pc.is_in(table["id"], ids), pc.is_in(hashes, self._flagged_hashes))
        is_hidden = pc.or_(is_hidden, pc.is_in(table["outcome"], _texts(NEVER_SHOWN)))
        is_hidden = pc.or_(is_hidden, pc.is_in(table["keeper"], table["id"].filter(is_hidden)))
        return self._with_votes_taken_back(table.filter(pc.invert(is_hidden)))

    def _with_votes_taken_back(self, table: pa.Table) -> pa.Table:
        """Show a doubted image as a test image again once the no that a build took in has been taken back."""
        corrections = self.corrections
        ever = {entry.id for entry in corrections.entries if entry.action == "no"}
        still = {
            doubt.id for doubt in corrections.doubts.values() if corrections.status(doubt) == "voted_down"
        }
        ids = _texts(sorted(ever - still))
        is_back = pc.and_(pc.is_in(table["id"], ids), pc.equal(table["outcome"], "voted_down"))
        table = _with(table, "side", pc.if_else(is_back, "test", table["side"]))
        return _with(table, "outcome", pc.if_else(is_back, KEPT, table["outcome"]))

    def _in_open_votes(self, label: str, year: int) -> list[str]:
        queue = self._work_queue
        if not (self._index and queue and (summary := queue.classes.get(label, {}).get(year))):
            return []
        if not summary.wanted or queue.status(label) != "chosen" or queue.falls_short(label):
            return []
        aggregator = self._index.aggregator(label, year)
        return [*map(id_in, aggregator.wanted)] if aggregator else []


def ref_of(image: Image) -> ImageRef:
    return ImageRef(label=image["source_label"], year=image["year"], id=image["id"], sha256=image["sha256"])


@lru_cache(64)
def _joined(cell: Cell, period: str, stamps: object) -> pa.Table:
    """Return a row for each image of a cell, whose outcome is that of the first stage that did not keep it.

    `period` stands in where format 1 stored none. An image that a stage has not seen yet is pending.
    """
    collected = cell.table("collect", _COLLECTED)
    columns = {name: collected[name] for name in _COLLECTED}
    for stage, names in _LATER_STAGES.items():
        wanted = ["id", "outcome", *names]
        table = cell.table(stage, wanted) if cell.stamp(stage) else _SCHEMA.empty_table().select(wanted)
        places = pc.index_in(columns["id"], value_set=table["id"].combine_chunks())
        came_in = pc.equal(columns["outcome"], KEPT)
        table = table.take(pc.if_else(came_in, places, None))
        columns |= {name: table[name] for name in names}
        columns["outcome"] = pc.if_else(came_in, table["outcome"].fill_null(PENDING), columns["outcome"])
    columns |= {
        "period": columns["period"].fill_null(period),
        "label": columns["new_label"].fill_null(cell.label),
        "source_label": pa.repeat(cell.label, collected.num_rows),
        "year": pa.repeat(cell.year, collected.num_rows),
    }
    return pa.table(columns).select(_SCHEMA.names).cast(_SCHEMA)


def _with(table: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)


def _texts(values: list[str] | tuple[str, ...]) -> pa.Array:
    return pa.array(values, pa.string())
