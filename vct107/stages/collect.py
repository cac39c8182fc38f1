"""The collect stage makes one row for each label and id, and sorts the rows into cells."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from vct107.labels.correction_log import CorrectionLog
from vct107.labels.moved_verdicts import carry_verdicts
from vct107.release.rows import holds_secrets
from vct107.sources.base import FileSource, Photo, Request, SourceMissingError
from vct107.stages import collect_checks, screening
from vct107.stages.base import NOT_STARTED, BuildJob, RunCells, Stage, StageStatus
from vct107.stages.collect_embeddings import feature_space
from vct107.stages.collect_sort import (
    SCHEMA,
    SORTING_OUTCOMES,
    Sorted,
    cell_tables,
    reasons_in,
    sort_into,
    tables_of,
)
from vct107.store.cell import KEPT
from vct107.store.funnel import Funnel, StageCounts, add_up
from vct107.utils.checksums import parquet_parts, write_parquet
from vct107.utils.console import notice
from vct107.utils.errors import InputError, Vct107Error
from vct107.utils.files import digest
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import RECIPE_FILE

REJECTED_FILE = "collect-rejected.parquet"
LAST_ROWS_FILE = "last-rows.parquet"  # Stands in for a source that has gone.

_VERSION = 4


class CollectStage(Stage):
    """This stage reads the source, and so finds the cells that all later stages work on."""

    name = "collect"

    def status(self, job: BuildJob, before: StageStatus, funnel: Funnel) -> StageStatus:
        state = current(job)
        if state is None:
            return NOT_STARTED
        cells = job.workspace.cells()
        records = {cell: record for cell in cells if (record := cell.record("collect"))}
        if len(records) < len(cells):
            return NOT_STARTED
        # `remove` blanks rows where they stand, so a cell's table may hold more than kept images.
        outcomes = add_up([state["rejected"], *(record.outcomes for record in records.values())])
        kept = outcomes.pop(KEPT, 0)
        counts = StageCounts(True, state["in"], kept, rejected=outcomes, notes=state["notes"])
        return StageStatus(counts, records)

    def update(self, job: BuildJob, before: StageStatus, funnel: Funnel, run_cells: RunCells) -> bool:
        return _run(job)

    def conclude(self, job: BuildJob) -> None:
        carry_verdicts(job.workspace)
        CorrectionLog(job.workspace).follow_images()


STAGE = CollectStage()


def current(job: BuildJob) -> dict[str, Any] | None:
    """Return the last collection, unless the recipe or the source's content has changed since."""
    state = job.workspace.read_state("collect")
    if state is None or state["fingerprint"] != _fingerprint(job.workspace):
        return None
    if not screening.still_holds(state, job.recipe):
        return None
    if not state.get("public") and any(map(holds_secrets, job.workspace.cells())):
        return None  # Earlier versions let URLs' secrets stand in every column.
    if _has_same_stamp(job, state):
        return state
    is_of_format_1 = "periods" not in state and not job.recipe.source.searches
    return state if is_of_format_1 and _lists_the_same(job, state) else None


def what_changed(job: BuildJob) -> str | None:
    """Say what has changed since the last collection, if the recipe or the source has."""
    state = job.workspace.read_state("collect")
    if state is None or "public" not in state:  # An earlier version's fingerprint differs anyway.
        return None
    if state["fingerprint"] != _fingerprint(job.workspace):
        return f"The source, the periods or the classes in {RECIPE_FILE} have changed"
    return None if _has_same_stamp(job, state) else "The source's files have changed"


def _run(job: BuildJob) -> bool:
    """Read and check the whole source, then write the cells that differ. True if any did."""
    if _is_settled(job):
        return False
    before = job.workspace.read_state("collect")
    try:
        state = _collect(job, before)
    except SourceMissingError:
        is_current = current(job) is not None
        if screening.chosen_but_held_back(job.workspace):
            raise
        if not (before and (is_current or _has_only_moved(job, before))):
            raise
        notice(
            "collect: the source is no longer where the recipe says. Going on with the rows collected before."
        )
        if is_current:
            return False
        state = _collect(job, before, source_is_gone=True)
    job.workspace.write_state("collect", state)
    return state != before


def _collect(job: BuildJob, before: dict[str, Any] | None, source_is_gone: bool = False) -> dict[str, Any]:
    workspace, source = job.workspace, job.recipe.source
    try:
        with closing(sqlite3.connect("")) as rows:
            if before and source_is_gone:
                found = sort_into(rows, job, partial(_last_rows, workspace, before))
                of_source = {key: before.get(key) for key in ("source_stamp", "embeddings")}
            else:
                of_source = {"source_stamp": job.source_stamp}
                found = sort_into(rows, job)
                of_source["embeddings"] = feature_space(rows, job)
                (workspace.store / LAST_ROWS_FILE).unlink(missing_ok=True)
            collect_checks.check(rows, workspace, first_time=before is None)
            if not source.searches:
                collect_checks.check_what_is_gone(rows, job)
            workspace.write_state("periods", found.choice._asdict() if found.choice else {})
            state = _described(rows, job, found) | of_source | _write_cells(rows, workspace)
            if state != before or not (workspace.store / REJECTED_FILE).exists():
                _write_tables(workspace.store / REJECTED_FILE, tables_of(rows, "rejected"))
                collect_checks.advise(rows, job.recipe, found)
    except sqlite3.OperationalError as error:
        raise Vct107Error(f"collect cannot write its temporary file ({error}). Free some space.") from error
    return state


def _described(rows: sqlite3.Connection, job: BuildJob, found: Sorted) -> dict[str, Any]:
    local, with_sides = rows.execute("SELECT count(path), count(released_side) FROM kept").fetchone()
    dates = dict(rows.execute("SELECT date_basis, count(*) FROM kept WHERE date_basis != '' GROUP BY 1"))
    return {
        "fingerprint": _fingerprint(job.workspace),
        "source": job.recipe.source.model_dump(include={"kind", "path"}),
        "public": True,
        "in": found.photos_in,
        "rejected": reasons_in(rows),
        "periods": found.periods,
        "local": local,
        "with_sides": with_sides,
        "dates": dates,
        "source_notes": found.request.notes,
        "notes": collect_checks.notes(found, dates),
        **found.held_back.as_state(job.recipe),
    }


def _has_same_stamp(job: BuildJob, state: dict[str, Any]) -> bool:
    """Tell whether the source's files are as they were collected.

    What has gone has not changed. A stamp lacks its end where the file of embeddings has gone.
    """
    return job.source_stamp is None or str(state["source_stamp"]).startswith(job.source_stamp)


def _is_settled(job: BuildJob) -> bool:
    """Tell whether the source need not be read again.

    Local images can change without a sign in the source. No other rows can.
    """
    state = job.workspace.read_state("collect")
    if state is None or state["local"] or job.options.ask_again:
        return False
    if not _has_same_stamp(job, state) or not current(job) or screening.chosen_but_held_back(job.workspace):
        return False
    has_rejected = (job.workspace.store / REJECTED_FILE).exists()
    return has_rejected and all(cell.record("collect") for cell in job.workspace.cells())


def _fingerprint(workspace: WorkspaceFolder) -> str:
    recipe = workspace.recipe
    source = recipe.source.model_dump(exclude_defaults=True, exclude=set(recipe.source.incidental))
    if not recipe.source.searches and not recipe.is_fetched:
        if workspace.from_format_1 and recipe.split.test_share:
            source["obeys_split_column"] = True
        if not workspace.from_format_1 and (recipe.source.per_year or recipe.source.per_owner):
            source["seed"] = recipe.seed
    classes = [(entry.name, entry.topic, entry.search) for entry in recipe.classes]
    return digest(_VERSION, source, recipe.periods, classes)


def _write_cells(rows: sqlite3.Connection, workspace: WorkspaceFolder) -> dict[str, Any]:
    cells, digests = [], []
    for label, year, table in cell_tables(rows):
        record = workspace.cell(label, year).write("collect", table, fingerprint="", photos_in=table.num_rows)
        cells.append([label, year])
        digests.append(record.digest)
    return {"digest": digest(digests), "cells": cells}


def _write_tables(path: Path, tables: Iterable[pa.Table]) -> None:
    # The empty table gives nulls for the columns that format 1 lacks.
    whole = (pa.concat_tables([SCHEMA.empty_table(), table], promote_options="default") for table in tables)
    write_parquet(path, SCHEMA, whole)


def _lists_the_same(job: BuildJob, state: dict[str, Any]) -> bool:
    """Compare the rows themselves. Format 1 stamped a source with its files' times, which a copy changes."""
    columns = ["id", "path", "url", "owner", "topic", "license", "page_url", "attribution"]
    if job.recipe.source.kind == "manifest":
        columns.append("uploaded")  # A folder's dates are now read more finely, within the same year.
    with closing(sqlite3.connect("")) as rows:
        try:
            if sort_into(rows, job).photos_in != state["in"]:
                return False
        except InputError:
            return False
        cells = []
        for label, year, table in cell_tables(rows):
            cell = job.workspace.cell(label, year)
            stored = cell.table("collect").select(columns) if cell.record("collect") else None
            if stored is None or stored != table.select(columns):
                return False
            cells.append([label, year])
    return bool(cells == state["cells"])


def _has_only_moved(job: BuildJob, before: dict[str, Any]) -> bool:
    """Tell whether the recipe still names the source that was collected, and so has no slip in its path."""
    source, exported = job.recipe.source, job.workspace.read_state("export")
    collected = before.get("source") or (exported["recipe"]["source"] if exported else {})
    if source.searches or not isinstance(source, FileSource) or job.source_stamp:
        return False
    return (collected.get("kind"), collected.get("path")) == (source.kind, source.path)


def _last_rows(workspace: WorkspaceFolder, before: dict[str, Any], request: Request) -> Iterator[Photo]:
    """Yield the rows of the last collection, from a copy, since sorting them rewrites the cells."""
    path = workspace.store / LAST_ROWS_FILE
    if not path.exists():
        _write_tables(path, _collected_tables(workspace))
    request.notes.extend(before.get("source_notes", []))
    for row in (row for part in parquet_parts(path) for row in part.to_pylist()):
        row["fault"] = None if row["outcome"] in SORTING_OUTCOMES else row["outcome"]
        yield Photo(*(row[name] for name in Photo._fields))


def _collected_tables(workspace: WorkspaceFolder) -> Iterator[pa.Table]:
    yield from (cell.table("collect") for cell in workspace.cells())
    yield from parquet_parts(workspace.store / REJECTED_FILE)
