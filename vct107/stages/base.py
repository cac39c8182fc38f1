"""Define what a stage is, and how it tells whether its work is up to date."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import pyarrow as pa

from vct107.encoder.spec import EncoderSpec
from vct107.labels.correction_log import CorrectionLog
from vct107.labels.corrections import Corrections
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.labels.worklist import WORKLIST
from vct107.net.hosts import Hosts
from vct107.net.pauses import Pauses
from vct107.store.cell import KEPT, PENDING, Cell, StageRecord
from vct107.store.funnel import Funnel, StageCounts, add_up
from vct107.store.tombstones import Tombstones
from vct107.utils.console import Advance, progress
from vct107.utils.files import digest
from vct107.workspace.catalogue import Catalogue
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.pinned_encoder import PinnedEncoder

Records = Mapping[Cell, StageRecord]


@dataclass(frozen=True)
class BuildOptions:
    """Hold the flags of one build."""

    allow_incomplete: bool = False
    resplit: bool = False
    write_off: bool = False
    ask_again: bool = False
    accept_loss: bool = False
    renumber: bool = False


class BuildJob:
    """A job is what the stages of one build share in a process. It `is_shared` if others work beside it."""

    def __init__(
        self, workspace: WorkspaceFolder, options: BuildOptions | None = None, *, is_shared: bool = False
    ) -> None:
        self.workspace, self.is_shared = workspace, is_shared
        self.recipe = workspace.recipe
        self.options = options or BuildOptions()
        self.pinned = PinnedEncoder(workspace)
        self._accepted_loss: str | None = None

    def accepts_loss(self, kind: str) -> bool:
        """Tell whether the build may go on after a loss.

        `--accept-loss` covers one kind of loss: the first, at which the build before it stopped.
        """
        self._accepted_loss = self._accepted_loss or kind
        return self.options.accept_loss and kind == self._accepted_loss

    @cached_property
    def hosts(self) -> Hosts:
        locks = self.workspace.locks if self.is_shared else None
        return Hosts(self.recipe.net, Pauses(self.workspace.store), locks, insists=self.options.write_off)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.workspace)

    @cached_property
    def source_stamp(self) -> str | None:
        return self.recipe.source.stamp(self.workspace.root)

    @property
    def precomputed(self) -> EncoderSpec | None:
        """Return the spec of `source.embeddings` as last collected, if the recipe names such a file."""
        space = self.workspace.collected("embeddings")
        return EncoderSpec.precomputed(space) if space else None

    @cached_property
    def encoder_spec(self) -> EncoderSpec:
        """Return the feature space that the stages work in. Ask for it only after `collect`."""
        return self.precomputed or self.pinned.spec

    @cached_property
    def tombstones(self) -> Tombstones:
        return Tombstones.read(self.workspace.store)

    @cached_property
    def verdict_head(self) -> tuple[int, str]:
        """Return the latest verdict that this build takes in. People may go on giving more beside it."""
        if not VerdictLog.exists(self.workspace.store):
            return 0, ""
        with VerdictLog(self.workspace.store) as log:
            return log.head()

    @cached_property
    def corrections(self) -> Corrections:
        """Return the corrections that this build takes in. Ask for them only after `collect`."""
        return CorrectionLog(self.workspace).read()

    @cached_property
    def has_work_laid_out(self) -> bool:
        """Tell whether the annotation page had its worklists and their index when the build came to ask."""
        store, cells = self.workspace.store, self.workspace.cells()
        if not (VerdictLog.exists(store) and all(cell.stamp(WORKLIST) for cell in cells)):
            return False
        if cells and "side" not in cells[-1].table(WORKLIST).column_names:  # An earlier version wrote them.
            return False
        with VerdictLog(store) as log:
            return WorkIndex(self.workspace, log).is_built


class StageOutput(NamedTuple):
    """Hold the table that a stage has made for one cell."""

    cell: Cell
    table: pa.Table
    notes: Sequence[str] = ()  # What the user must hear, also on later runs and in the data card.


@dataclass(frozen=True)
class StageStatus:
    """A status has a stage's counts, and its records of the cells that are up to date."""

    counts: StageCounts
    records: dict[Cell, StageRecord]


NOT_STARTED = StageStatus(StageCounts(done=False), {})

# It makes and stores a stage's tables of some cells, wherever the build runs them.
RunCells = Callable[["TableStage", Sequence[Cell], Records, Advance], None]


class Stage(ABC):
    """A stage is one step of a build.

    In its methods, `before` is the status of the stage before it, and `funnel` counts all earlier stages.
    """

    name: str

    @abstractmethod
    def status(self, job: BuildJob, before: StageStatus, funnel: Funnel) -> StageStatus:
        """Return where the stage stands, without doing any of its work."""

    @abstractmethod
    def update(self, job: BuildJob, before: StageStatus, funnel: Funnel, run_cells: RunCells) -> bool:
        """Do the work that is out of date, and tell whether there was any."""

    def prepare(self, job: BuildJob, funnel: Funnel) -> bool:
        """Get ready for `update`. Return False if the build must stop here for now."""
        return True

    def reconcile(self, job: BuildJob, before: StageStatus) -> None:
        """Correct what only a view of all cells can tell. Every build calls it, whatever stages it runs."""
        return

    def conclude(self, job: BuildJob) -> None:
        """Do what follows from `update`, once the stage's counts have been reported."""
        return


@dataclass(frozen=True)
class TableStage(Stage):
    """A table stage gives each image of each cell an outcome, as all between `collect` and `export` do.

    `run` gets the cells that are out of date, and yields each one's table as soon as it is made. A
    stage of cell scope looks at no other cell. One of workspace scope gets all cells or none.
    """

    name: str
    scope: Literal["cell", "workspace"]
    version: int  # Raise it when the same inputs would give another table.
    settings: Callable[[BuildJob], object]
    run: Callable[[BuildJob, Sequence[Cell], Advance], Iterator[StageOutput]]
    # Whether a cell that is up to date runs anyway, because the outside world may answer otherwise now.
    tries_again: Callable[[BuildJob, StageRecord], bool] = lambda job, record: False
    # What only a view of all cells can tell. It gets those that are up to date, while no worker runs.
    revise: Callable[[BuildJob, Collection[Cell]], Iterable[StageOutput]] | None = None
    get_ready: Callable[[BuildJob, Funnel], bool] = lambda job, funnel: True  # What `prepare` does.

    def status(self, job: BuildJob, before: StageStatus, funnel: Funnel) -> StageStatus:
        records = self.records(job, before.records)
        done = before.counts.done and len(records) == len(before.records)
        if self.scope == "workspace" and not done:
            records = {}
        return StageStatus(_count(done, before.records, records), records)

    def update(self, job: BuildJob, before: StageStatus, funnel: Funnel, run_cells: RunCells) -> bool:
        stale = self._stale(job, before.records, self.status(job, before, funnel).records)
        if stale:
            with progress(self.name, sum(before.records[cell].kept for cell in stale)) as advance:
                run_cells(self, stale, before.records, advance)
        return bool(stale)

    def prepare(self, job: BuildJob, funnel: Funnel) -> bool:
        return self.get_ready(job, funnel)

    def reconcile(self, job: BuildJob, before: StageStatus) -> None:
        if self.revise and before.counts.done and not job.is_shared:
            self.store(job, self.revise(job, self.records(job, before.records)), before.records)

    def store(self, job: BuildJob, outputs: Iterable[StageOutput], inputs: Records) -> None:
        """Write each table as it comes, with the fingerprint that marks it as up to date."""
        fingerprints = self.fingerprints(job, inputs)
        for cell, table, notes in outputs:
            cell.write(
                self.name, table, fingerprint=fingerprints[cell], photos_in=inputs[cell].kept, notes=notes
            )

    def records(self, job: BuildJob, inputs: Records) -> dict[Cell, StageRecord]:
        """Return this stage's records of the cells that are up to date."""
        expected = self.fingerprints(job, inputs)
        found = ((cell, cell.record(self.name)) for cell in inputs)
        return {cell: record for cell, record in found if record and record.fingerprint == expected[cell]}

    def to_do(self, job: BuildJob, inputs: Records) -> list[Cell]:
        """Return the cells that this stage, if it is of cell scope, has to run on."""
        return self._stale(job, inputs, self.records(job, inputs))

    def _stale(self, job: BuildJob, cells: Iterable[Cell], records: Records) -> list[Cell]:
        return [cell for cell in cells if cell not in records or self.tries_again(job, records[cell])]

    def fingerprints(self, job: BuildJob, inputs: Records) -> dict[Cell, str]:
        """Return the fingerprint that each cell has if it is up to date, given the stage before's records."""
        own = digest(self.name, self.version, self.settings(job))
        if self.scope == "workspace":
            return dict.fromkeys(inputs, digest(own, chain(inputs)))
        return {cell: digest(own, chain({cell: record})) for cell, record in inputs.items()}


def _count(done: bool, inputs: Records, records: Records) -> StageCounts:
    outcomes = add_up(record.outcomes for record in records.values())
    waiting = sum(record.kept for cell, record in inputs.items() if cell not in records)
    return StageCounts(
        done,
        photos_in=sum(record.kept for record in inputs.values()),
        kept=outcomes.pop(KEPT, 0),
        pending=outcomes.pop(PENDING, 0) + waiting,
        rejected=outcomes,
        notes=[note for record in records.values() for note in record.notes],
    )


def chain(records: Records) -> str:
    """Return a hash of some tables and, through their fingerprints, of every table before them."""
    return digest([(cell.label, cell.year, r.fingerprint, r.digest) for cell, r in records.items()])
