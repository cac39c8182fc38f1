"""Keep a summary of each cell beside the verdicts, so that the page opens without reading the cells."""

from collections.abc import Sequence
from functools import lru_cache

from vct107.labels.aggregation import CellSummary, LabelAggregator
from vct107.labels.verdict_log import IN_EFFECT, VerdictLog
from vct107.labels.work_queue import WorkQueue
from vct107.labels.worklist import WORKLIST, AnnotationRules, Worklist
from vct107.store.cell import Cell
from vct107.utils.console import shell_word
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.workspace.folder import WorkspaceFolder

_VERSION = 1  # Raise it when the same verdicts would give another summary.


class WorkIndex:
    """Keep a `CellSummary` of each cell in the verdict log, and bring it up to date with each verdict."""

    def __init__(self, workspace: WorkspaceFolder, log: VerdictLog) -> None:
        self._workspace, self._log = workspace, log
        self._cached_worklist = lru_cache(64)(lambda cell, stamp: Worklist.read(cell))
        self._cached_aggregator = lru_cache(64)(self._aggregate)
        self._summaries: dict[str, dict[int, CellSummary]] = {}
        self._version = 0

    @property
    def is_built(self) -> bool:
        return bool(self._log.value("SELECT count(*) FROM rules"))

    @property
    def rules(self) -> AnnotationRules:
        """Return the annotation rules of the last build."""
        if (stored := self._log.value("SELECT rules FROM rules")) is None:
            raise no_work_yet(self._workspace)
        return AnnotationRules.model_validate_json(stored)

    @property
    def encoder_key(self) -> str:
        return str(self._log.value("SELECT encoder FROM rules"))

    def aggregator(self, label: str, year: int) -> LabelAggregator | None:
        """Return the aggregation of a cell's verdicts, or None for a cell that has no worklist."""
        cell = self._workspace.cell(label, year)
        if (stamp := cell.stamp(WORKLIST)) is None:
            return None
        return self._cached_aggregator(
            cell, stamp, self._log.head_of(label, year), self.rules.model_dump_json()
        )

    def work_queue(self) -> WorkQueue:
        """Return the present state of the work. Only the summaries that changed are read again."""
        with self._log.transaction():
            rules = self.rules
            changed = self._log.query(
                "SELECT label, year, version, summary FROM cells WHERE version > ?", self._version
            )
            for label, year, version, summary in changed:
                cells = self._summaries.pop(label, {}) | {
                    year: summary and CellSummary.model_validate_json(summary)
                }
                if cells := {year: cells[year] for year in sorted(cells) if cells[year]}:
                    self._summaries[label] = cells
                self._version = max(self._version, version)
            screened = [label for (label,) in self._log.query("SELECT label FROM screened ORDER BY rowid")]
            return WorkQueue(rules, dict(sorted(self._summaries.items())), screened)

    def update(self, label: str, year: int) -> None:
        """Recompute a cell's summary after a verdict. Call it in that verdict's transaction."""
        listed = self._log.value("SELECT summary FROM cells WHERE label = ? AND year = ?", label, year)
        if listed and (aggregator := self.aggregator(label, year)):
            self._write(
                label, year, self._stamp(self._workspace.cell(label, year), self.rules), aggregator.summary()
            )

    def finish_screening(self) -> WorkQueue:
        """Store the classes that screening picks if it has just ended, and return the work queue."""
        work_queue = self.work_queue()
        for label in (chosen := work_queue.newly_chosen()):
            self._log.query("INSERT INTO screened VALUES (?)", label)
        return self.work_queue() if chosen else work_queue

    def reopen_screening(self, label: str) -> None:
        """After a screening row was undone or changed, take back the choices that no work rests on.

        The row that ended screening may have been a slip. Skips and undone verdicts are no work.
        """
        before = self.work_queue()
        if self._is_started(label):
            return
        screened = [name for (name,) in self._log.query("SELECT label FROM screened ORDER BY rowid")]
        started = [name for name in screened if self._is_started(name)]
        chosen_anew = WorkQueue(before.rules, before.classes, started).newly_chosen()
        if {*started, *chosen_anew} != {*screened}:
            for name in {*screened} - {*started}:
                self._log.query("DELETE FROM screened WHERE label = ?", name)

    def rebuild(self, cells: Sequence[Cell], rules: AnnotationRules, encoder_key: str) -> WorkQueue:
        """Index a build's worklists. The slow part runs outside the transaction, and so blocks nobody."""
        stored = {
            row[:2]: row[2]
            for row in self._log.query("SELECT label, year, stamp FROM cells WHERE stamp != ''")
        }

        def summary(cell: Cell) -> CellSummary:
            return LabelAggregator(
                Worklist.read(cell), self._log.in_effect(cell.label, cell.year), rules
            ).summary()

        heads = {cell: self._log.head_of(cell.label, cell.year) for cell in cells}
        stamps = {cell: self._stamp(cell, rules) for cell in cells}
        fresh = {cell: summary(cell) for cell in cells if stored.get((cell.label, cell.year)) != stamps[cell]}
        with self._log.transaction():
            self._log.query("DELETE FROM rules")
            self._log.query("INSERT INTO rules VALUES (?, ?)", rules.model_dump_json(), encoder_key)
            for cell in cells:
                if self._log.head_of(cell.label, cell.year) != heads[cell]:
                    self._write(cell.label, cell.year, self._stamp(cell, rules), summary(cell))
                elif cell in fresh:
                    self._write(cell.label, cell.year, stamps[cell], fresh[cell])
            for label, year in stored.keys() - {(cell.label, cell.year) for cell in cells}:
                self._write(label, year, "", None)
            return self.finish_screening()

    def refresh(self) -> None:
        """Index the worklists that changed outside a build."""
        if self.is_built:
            cells = [
                self._workspace.cell(label, year)
                for label, years in self.work_queue().classes.items()
                for year in years
            ]
            self.rebuild([cell for cell in cells if cell.record(WORKLIST)], self.rules, self.encoder_key)

    def forget(self) -> None:
        """Drop what is cached. What was read during a failed transaction may never have been stored."""
        self._cached_aggregator.cache_clear()
        self._summaries, self._version = {}, 0

    def _is_started(self, label: str) -> bool:
        """Tell whether screening chose a class, and work was done that only this choice opened."""
        statement = f"""SELECT 1 FROM verdicts INDEXED BY by_cell WHERE label = ?1 AND ?1 IN screened
            AND (year != ?2 OR kind = 'vote') AND action != 'skip' AND {IN_EFFECT} LIMIT 1"""
        return bool(self._log.value(statement, label, self.rules.screening_year))

    def _aggregate(self, cell: Cell, stamp: object, head: int, rules: str) -> LabelAggregator:
        verdicts = self._log.in_effect(cell.label, cell.year, head)
        return LabelAggregator(
            self._cached_worklist(cell, stamp), verdicts, AnnotationRules.model_validate_json(rules)
        )

    def _stamp(self, cell: Cell, rules: AnnotationRules) -> str:
        record = cell.record(WORKLIST)
        head = self._log.head_of(cell.label, cell.year)
        return digest(_VERSION, record and record.digest, head, rules.model_dump())

    def _write(self, label: str, year: int, stamp: str, summary: CellSummary | None) -> None:
        """Store a summary. A cell that is gone keeps an empty row, which tells other readers to drop it."""
        version = 1 + (self._log.value("SELECT max(version) FROM cells") or 0)
        values = label, year, version, stamp, summary and summary.model_dump_json()
        self._log.query("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?)", *values)


def no_work_yet(workspace: WorkspaceFolder) -> InputError:
    """Return the error for a workspace whose build has not laid out any annotation work."""
    return InputError(f"There is nothing to annotate yet. Run `vct107 build {shell_word(workspace.root)}`.")
