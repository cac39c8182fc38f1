"""The label stage decides which images show their class, on the source's word or by people's verdicts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vct107.labels.verdict import Mark, Verdict, flagged_by, image_key
from vct107.labels.verdict_log import IN_EFFECT, VerdictLog
from vct107.stages import annotated
from vct107.stages.base import BuildJob, StageOutput, TableStage
from vct107.stages.readiness import prepare_to_label
from vct107.store.cell import KEPT, Cell, StageRecord, stage_table
from vct107.store.reasons import JUDGED_WRONG
from vct107.utils.console import Advance, count
from vct107.utils.scratch import Scratch, Shelf
from vct107.workspace.ledger import Ledger

_Row = dict[str, Any]
_COLUMNS = {
    "sha256": pa.string(),
    "label_basis": pa.string(),
    "ballot": pa.string(),  # JSON, for an image that has all its blind votes.
    "sampled": pa.bool_(),  # Whether its ballot counts toward the estimate of the label noise.
    "cleaned": pa.bool_(),  # With `agreement = 1`: it had to pass the classifier, and so is never tested.
}
_TRUSTED: dict[bool | None, _Row] = {  # By what a review said.
    None: {"outcome": KEPT, "label_basis": "source"},
    True: {"outcome": KEPT, "label_basis": "seen"},
    False: {"outcome": "not_the_class"},
}


def _settings(job: BuildJob) -> object:
    recipe, relabelled = job.recipe, sorted(job.corrections.relabelled().items())
    if recipe.label.mode == "trusted":
        return "trusted", job.verdict_head, *relabelled  # Flags and reviews hold in either mode.
    # Which images are voted on follows the split's rules.
    split = (
        recipe.split.model_dump(exclude_none=True),
        recipe.dedup.leak_threshold,
        recipe.periods,
        Ledger(job.workspace).number,
    )
    label = recipe.label.model_dump(exclude={"annotators", "lead"})
    return label, split, recipe.seed, job.verdict_head, *job.workspace.held_back, *relabelled


def _run(job: BuildJob, cells: Sequence[Cell], advance: Advance) -> Iterator[StageOutput]:
    clustered = (cell.kept("cluster", download=["sha256"]) for cell in cells)
    is_flagged, new_labels, notes = flagged_by(_flags(job)), job.corrections.relabelled(), []

    def tabled(cell: Cell, rows: Iterable[_Row]) -> pa.Table:
        if new_labels:
            rows = (_spared_if_relabelled(row, cell.label, new_labels) for row in rows)
        table = stage_table(
            [row | {"outcome": "flagged"} if is_flagged(_key(row)) else row for row in rows], **_COLUMNS
        )
        advance(table.num_rows)
        return table

    if job.recipe.label.mode == "trusted":
        reviewed = _reviewed(job)
        labelled = (
            tabled(cell, (row | _TRUSTED[reviewed.get((cell.label, _key(row)))] for row in table.to_pylist()))
            for cell, table in zip(cells, clustered, strict=True)
        )
        tables = Shelf(zip(cells, labelled, strict=True))
        if reviewed:
            struck = sum(not yes for yes in reviewed.values())
            notes = [f"Reviewers judged {count(len(reviewed), 'doubtful photo')}, and struck {struck:,}."]
    else:
        with VerdictLog(job.workspace.store) as log:
            work_queue = annotated.lay_out(
                job, cells, log, _in_several(map(str, range(len(cells))), clustered)
            )
            tables = Shelf(
                zip(cells, map(tabled, cells, annotated.outcomes(job, cells, log, work_queue)), strict=True)
            )
        notes = annotated.notes(work_queue)
    kept = (table.filter(pc.field("outcome") == KEPT) for table in tables.values())
    is_contested = _in_several((cell.label for cell in cells), kept)
    for cell, table in tables.items():
        rows = table.to_pylist()
        for row in (row for row in rows if row["outcome"] == KEPT and is_contested(row)):
            row["outcome"] = "several_labels"
        yield StageOutput(cell, stage_table(rows, **_COLUMNS), notes if cell is cells[0] else ())


def _key(row: _Row) -> str:
    return image_key(row["id"], row["sha256"])


def _spared_if_relabelled(row: _Row, label: str, new_labels: dict[str, str]) -> _Row:
    """Keep an image that was given another label, though it was found not to show its old one."""
    if new_labels.get(_key(row), label) != label and row["outcome"] in {*JUDGED_WRONG, "unlikely"}:
        return row | {"outcome": KEPT, "label_basis": "seen"}
    return row


def _reviewed(job: BuildJob) -> dict[tuple[str, str], bool]:
    """Return, by label and key, whether a reviewed image shows its class. One no is enough."""
    shows: dict[tuple[str, str], bool] = {}
    if VerdictLog.exists(job.workspace.store):
        with VerdictLog(job.workspace.store) as log:
            for verdict in log.select(f"kind = 'review' AND action = 'judge' AND {IN_EFFECT}"):
                for key, mark in verdict.marked():
                    shows[verdict.label, key] = mark == Mark.YES and shows.get((verdict.label, key), True)
    return shows


def _flags(job: BuildJob) -> list[Verdict]:
    if not VerdictLog.exists(job.workspace.store):
        return []
    with VerdictLog(job.workspace.store) as log:
        return log.flags()


def _in_several(groups: Iterable[str], tables: Iterable[pa.Table]) -> Callable[[_Row], bool]:
    """Return a test of whether a row's id, or its image, is in the tables of more than one group."""
    images = Scratch(["id", "sha256", "place"])
    for group, table in zip(groups, tables, strict=True):
        images.add(table.append_column("place", pa.repeat(group, table.num_rows)))

    def contested(key: str) -> set[str]:
        query = f"SELECT {key} FROM rows GROUP BY {key} HAVING min(place) < max(place)"
        return {value for (value,) in images.run(query)}

    ids, sha256s = contested("id"), contested("sha256")
    return lambda row: row["id"] in ids or row["sha256"] in sha256s


def _lacks_its_work(job: BuildJob, record: StageRecord) -> bool:
    return job.recipe.label.mode == "annotate" and not job.has_work_laid_out


STAGE = TableStage("label", "workspace", 2, _settings, _run, _lacks_its_work, get_ready=prepare_to_label)
