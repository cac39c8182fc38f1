"""Give a stage's cells to an executor, in groups. Their tables are the same wherever it runs."""

import math
import platform
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

from vct107.executors import Executor, InProcessExecutor
from vct107.stages import stages_of
from vct107.stages.base import BuildJob, BuildOptions, Records, TableStage
from vct107.stages.overlap import download_and_embed
from vct107.store.cell import Cell
from vct107.utils.console import Advance, progress
from vct107.utils.errors import InputError
from vct107.utils.files import sweep
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import Recipe

_CELLS_TO_DOWNLOAD_AT_ONCE = 16  # Enough to hide the wait for a cell's last retries.
_CELLS_PER_MODEL_LOAD = 64
_TURNS_WITH_A_HOST = 8  # For each worker that also embeds, so that none waits long for its first images.


class StageRunner:
    """A runner makes and stores the tables of one build's stages, here or in the executor's workers.

    If it `overlaps`, whoever downloads a cell embeds its images meanwhile.
    """

    def __init__(self, job: BuildJob, executor: Executor, *, overlaps: bool = False) -> None:
        self._job, self._executor, self._overlaps = job, executor, overlaps
        self._has_embedded_early = False
        workspace = job.workspace
        self._spec = _JobSpec(workspace.root.absolute(), job.recipe, job.options, workspace.from_format_1)

    def __call__(self, stage: TableStage, cells: Sequence[Cell], inputs: Records, advance: Advance) -> None:
        """Bring `stage` up to date in `cells`. `inputs` has their records of the stage before."""
        if stage.name != "download" or not self._overlaps or self._job.precomputed:
            self._run(stage, cells, inputs, advance, None)
            return
        stamps = [cell.stamp("embed") for cell in cells]
        with progress("embed", sum(inputs[cell].kept for cell in cells)) as on_embedded:
            self._run(stage, cells, inputs, advance, on_embedded)
        self._has_embedded_early = stamps != [cell.stamp("embed") for cell in cells]

    def ran_early(self, stage_name: str) -> bool:
        """Tell whether some of a stage's tables were made during the stage before it."""
        return stage_name == "embed" and self._has_embedded_early

    def _run(
        self,
        stage: TableStage,
        cells: Sequence[Cell],
        inputs: Records,
        advance: Advance,
        on_embedded: Advance | None,
    ) -> None:
        job = self._job
        if stage.scope == "cell" and not isinstance(self._executor, InProcessExecutor):
            embeds = on_embedded is not None or (stage.name == "embed" and not job.precomputed)
            device = job.recipe.embed.device if embeds else None
            work = partial(_run_in_worker, self._spec, stage.name, on_embedded is not None)
            for group in self._executor.map(work, self._groups(stage, cells, device), device):
                n_images = sum(inputs[cell].kept for cell in group)
                advance(n_images)
                if on_embedded:
                    on_embedded(n_images)
        elif job.is_shared:
            for group in self._groups(stage, cells):
                _run_under_locks(job, stage, group, advance, on_embedded)
        else:
            _run_here(job, stage, cells, inputs, advance, on_embedded)

    def _groups(
        self, stage: TableStage, cells: Sequence[Cell], device: str | None = None
    ) -> list[Sequence[Cell]]:
        """Divide cells into units of work, which are single cells unless a larger unit saves time."""
        capacity = self._executor.capacity(device)
        units = capacity.workers
        if stage.name == "download":
            largest = _CELLS_TO_DOWNLOAD_AT_ONCE
            if device and not capacity.restarts_workers:
                units *= _TURNS_WITH_A_HOST
        elif capacity.restarts_workers:
            largest = _CELLS_PER_MODEL_LOAD
        else:
            largest = 1
        size = min(largest, math.ceil(len(cells) / units))
        return [cells[start : start + size] for start in range(0, len(cells), size)]


@dataclass(frozen=True)
class _JobSpec:
    """A spec is what a worker makes its job from. It holds the recipe, whose file may be edited meanwhile."""

    root: Path
    recipe: Recipe = field(compare=False)
    options: BuildOptions
    from_format_1: bool
    build_id: str = field(default_factory=secrets.token_hex)  # Ray's workers outlast a build.


def _run_in_worker(spec: _JobSpec, stage_name: str, overlaps: bool, cells: Sequence[Cell]) -> Sequence[Cell]:
    """Run a stage on some cells, and return them. It may be run twice, or killed at any point."""
    job = _workers_job(spec)
    stage = next(stage for stage in stages_of(job.recipe) if stage.name == stage_name)
    assert isinstance(stage, TableStage)
    with job.workspace.locks.present():
        # The given cells' folders may be relative to the working directory of another process.
        own_cells = [job.workspace.cell(cell.label, cell.year) for cell in cells]
        _run_under_locks(job, stage, own_cells, _ignore, _ignore if overlaps else None)
    return cells


def _ignore(n: int) -> None:
    """Drop a worker's progress, which the build counts by finished units."""


@lru_cache(1)
def _workers_job(spec: _JobSpec) -> BuildJob:
    """Return a worker's job. It is cached, so that the model loads once and dead hosts are remembered."""
    workspace = WorkspaceFolder(spec.root, spec.recipe, spec.from_format_1)
    if workspace.read_state("workspace") is None:
        raise InputError(
            f"The machine {platform.node()} does not see {spec.root}. "
            "Put the workspace on a file system that all nodes share, under the same path."
        )
    return BuildJob(workspace, spec.options, is_shared=True)


def _run_under_locks(
    job: BuildJob, stage: TableStage, cells: Sequence[Cell], advance: Advance, on_embedded: Advance | None
) -> None:
    """Run a stage on the cells that still need it.

    What is to do is read under the cells' locks, since another process may just have done it.
    """
    before = next(first for first, second in pairwise(stages_of(job.recipe)) if second.name == stage.name)
    with job.workspace.locks.cells(cells):
        inputs = {cell: record for cell in cells if (record := cell.record(before.name))}
        stale = stage.to_do(job, inputs)
        advance(sum(record.kept for cell, record in inputs.items() if cell not in stale))
        for cell in stale:
            sweep(cell.folder)
        _run_here(job, stage, stale, inputs, advance, on_embedded)


def _run_here(
    job: BuildJob,
    stage: TableStage,
    cells: Sequence[Cell],
    inputs: Records,
    advance: Advance,
    on_embedded: Advance | None,
) -> None:
    """Run a stage in this process. With `on_embedded`, it is the download, and its images are embedded."""
    if on_embedded:
        download_and_embed(job, cells, inputs, advance, on_embedded)
    else:
        stage.store(job, stage.run(job, cells, advance), inputs)
