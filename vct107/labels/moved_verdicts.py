"""Verdicts follow their images when a class is renamed or a date is corrected.

They do not follow an image that is given another label: "this is a cat" says nothing of a dog.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property
from itertools import product

import pyarrow as pa

from vct107.labels.public_ids import carry_to_public_ids
from vct107.labels.verdict import id_in
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.versions import AnswerVersions, answers_among
from vct107.utils.console import count, notice
from vct107.utils.scratch import Scratch
from vct107.workspace.folder import WorkspaceFolder

_SHARE_THAT_MOVES = 0.9  # Of a renamed class's images. The rest may be corrected in the same edit.


def carry_verdicts(workspace: WorkspaceFolder) -> None:
    """File each verdict under the label and year that its images now have. The caller is the only writer."""
    if not VerdictLog.exists(workspace.store):
        return
    collection = CollectedImages(workspace)
    with VerdictLog(workspace.store) as log:
        for label, year in log.query("SELECT DISTINCT label, year FROM verdicts WHERE kind != 'review'"):
            workspace.cell(label, year).freeze()  # In case its mark was deleted.
        carry_to_public_ids(workspace, log)
        _carry_to_new_names(workspace, log, collection)
        for label, year in log.query("SELECT DISTINCT label, year FROM verdicts"):
            if label in collection.labels:
                _carry_to_new_years(workspace, log, collection, label, year)


class CollectedImages:
    """Index the label and year of each collected image."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._cells = {(cell.label, cell.year): cell for cell in workspace.cells()}
        self.labels = {label for label, _ in self._cells}

    def ids_in(self, label: str, year: int) -> set[str]:
        cell = self._cells.get((label, year))
        return {*cell.kept("collect")["id"].to_pylist()} if cell else set()

    def years_of(self, image_id: str) -> dict[str, int]:
        """Return the image's year under each label that it has."""
        return dict(self._index.run("SELECT label, year FROM rows WHERE id = ?", image_id))

    def size_of(self, label: str) -> int:
        return int(self._index.value("SELECT count(*) FROM rows WHERE label = ?", label))

    @cached_property
    def _index(self) -> Scratch:
        index = Scratch(["id", "label", "year"])
        for label, year in self._cells:
            index.add_rows((image_id, label, year) for image_id in self.ids_in(label, year))
        index.run("CREATE INDEX ids ON rows (id)")
        return index


def _carry_to_new_names(workspace: WorkspaceFolder, log: VerdictLog, collection: CollectedImages) -> None:
    judged = {label for (label,) in log.query("SELECT DISTINCT label FROM verdicts")}
    # Earlier renamings are kept for the verdicts that a bundle brings late.
    renamed = workspace.read_state("renamed") or {}
    for old in sorted(judged - collection.labels):
        new = renamed.get(old)
        if new not in collection.labels:
            new = new_name(workspace, collection, old, judged)
        if new is None:
            continue
        renamed = {name: new if later == old else later for name, later in renamed.items()} | {old: new}
        workspace.write_state("renamed", renamed)
        for (year,) in log.query("SELECT DISTINCT year FROM verdicts WHERE label = ?", old):
            _carry_clusters(workspace, log, old, new, year)
        notice(f"collect: {old!r} is now {new!r}, and takes {count(log.rename(old, new), 'verdict')} along.")


def new_name(
    workspace: WorkspaceFolder, collection: CollectedImages, old: str, taken: Collection[str]
) -> str | None:
    """Return the label that a vanished class now has, or None if it was dropped, split or merged.

    The labels in `taken` are those of classes that were there beside it.
    """
    tables = [cell.table("collect", ["id"]) for cell in workspace.stored_cells(old) if cell.record("collect")]
    ids = {*pa.concat_tables(tables)["id"].to_pylist()} if tables else set()
    staying = [labels for image_id in ids if (labels := collection.years_of(image_id))]
    if not staying:
        return None
    moved = Counter(label for labels in staying for label in labels)
    new = max(sorted(moved), key=moved.__getitem__)
    is_respelled = new.casefold() == old.casefold()
    is_same_class = new not in taken and 2 * moved[new] >= collection.size_of(new)
    return new if moved[new] >= _SHARE_THAT_MOVES * len(staying) and (is_respelled or is_same_class) else None


def _carry_clusters(workspace: WorkspaceFolder, log: VerdictLog, old: str, new: str, year: int) -> None:
    """Copy the clusters that people judged to the new name's cell, unless that has verdicts too."""
    source, target = workspace.cell(old, year), workspace.cell(new, year)
    if (
        target.folder.exists()
        and source.is_frozen
        and source.record("cluster")
        and not log.head_of(new, year)
    ):
        table = source.table("cluster")
        target.write("cluster", table, fingerprint="", photos_in=table.num_rows)
        target.freeze()


def _carry_to_new_years(
    workspace: WorkspaceFolder, log: VerdictLog, collection: CollectedImages, label: str, year: int
) -> None:
    present = collection.ids_in(label, year)
    for answer in answers_among(log.select("label = ? AND year = ? ORDER BY seq", label, year)):
        moving = defaultdict(set)
        for image_id in {id_in(key) for verdict in answer.counted() for key in verdict.photos} - present:
            if (new_year := collection.years_of(image_id).get(label)) is not None:
                moving[new_year].add(image_id)
        if moving:
            for new_year in moving:
                workspace.cell(label, new_year).freeze()
            _split_by_year(log, answer, moving)


def _split_by_year(log: VerdictLog, answer: AnswerVersions, moving: dict[int, set[str]]) -> None:
    """Leave an answer the images that stay, and add verdicts for each year that others go to."""
    with log.transaction():
        for (year, ids), verdict in product(sorted(moving.items()), answer.counted()):
            if (part := verdict.without(({*map(id_in, verdict.photos)} - ids).__contains__)).photos:
                anew = {"uid": secrets.token_hex(16), "undoes": None, "changed_by": None, "seconds": 0}
                log.append(part.model_copy(update=anew | {"year": year}))
        for version in answer.versions:
            log.rewrite(version.without(set().union(*moving.values()).__contains__))
