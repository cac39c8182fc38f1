"""Serve the annotation work of a workspace whose labels come from people."""

from functools import lru_cache
from importlib import import_module
from typing import Any

from vct107.labels import consequences
from vct107.labels.consequences import CellState
from vct107.labels.correction_log import CorrectionLog
from vct107.labels.next_step import after_doubtful
from vct107.labels.scorer import RelevanceScorer
from vct107.labels.verdict import Sheet, Verdict, image_key
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex, no_work_yet
from vct107.labels.work_queue import WorkQueue
from vct107.labels.worklist import WORKLIST
from vct107.store.cell import Cell
from vct107.utils.console import count, shell_word
from vct107.utils.errors import InputError
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import RECIPE_FILE
from vct107_app.assigner import TaskAssigner, release_closed
from vct107_app.messages import Request, Response, Screen
from vct107_app.progress import left_for, step_when_idle
from vct107_app.review_service import ReviewService


class WorkspaceService(ReviewService):
    """Serve all of a workspace's work: rows, blind votes, doubtful images and the review queue."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        recipe = workspace.recipe
        if recipe.is_fetched:
            raise InputError(f"{workspace.root} is a fetched release, and keeps its makers' labels.")
        if recipe.label.mode != "annotate":
            raise InputError(
                f"{workspace.root} takes its labels on trust. "
                f'Set label.mode = "annotate" in {RECIPE_FILE}, and build. Or, to check those that look '
                f"mislabelled, run `vct107 bench difficulty {shell_word(workspace.root)} --part queue`."
            )
        if not VerdictLog.exists(workspace.store):
            raise no_work_yet(workspace)
        super().__init__(workspace)
        self.index = WorkIndex(workspace, self.log)
        if not self.index.is_built:
            raise no_work_yet(workspace)
        self._scorers = lru_cache(1)(lambda encoder_key: RelevanceScorer(workspace, encoder_key))
        self._corrections = CorrectionLog(workspace)
        self._read_credits = lru_cache(16)(_read_credits)

    @property
    def is_outdated(self) -> bool:
        return not self.index.rules.follow_recipe(self.workspace)

    def warm_up(self) -> None:
        self.index.work_queue()
        if self.workspace.recipe.label.suggestions:
            import_module("sklearn.svm")

    def record_and_explain(self, version: Verdict, sheet: Sheet) -> list[str]:
        label, queue_before = sheet.label, self.index.finish_screening()
        before = self._state_of(sheet, version.given_by)
        self.record(version)
        after, queue_after = self._state_of(sheet, version.given_by), self.index.finish_screening()
        said = consequences.changes_to_images(before, after)
        if sheet.kind == "vote":  # How many votes are needed would tell what the others have voted.
            said.append("Others' votes stay hidden, and one no among them keeps a photo out.")
        else:
            said += consequences.changes_to_votes(queue_before, queue_after, label, version.given_by)
        said += consequences.changes_to_classes(queue_before, queue_after, label)
        said += consequences.changes_to_release(before, after, self._sides_in(sheet))
        if self.workspace.recipe.label.suggestions and sheet.kind != "vote":
            said.append(
                f"The classifier learns from it, so unseen photos of {label!r} may enter or leave too."
            )
        return said

    def _record_and_notify(self, verdict: Verdict) -> list[str]:
        before = self.index.work_queue()
        if not self.record(verdict):  # The first reply was lost, and its notice with it.
            return [closure] if (closure := consequences.closure_of(before, verdict.label)) else []
        return consequences.changes_to_classes(before, self.index.finish_screening(), verdict.label)

    def _state_of(self, sheet: Sheet, person: str) -> CellState:
        aggregator = self.index.aggregator(sheet.label, sheet.year)
        return CellState.of(aggregator, person) if aggregator else CellState.of_sheet(sheet, self.log, person)

    def _screen_again(self, sheet: Sheet) -> Screen:
        return self.screen(sheet, suggesting=False)

    def _append(self, verdict: Verdict) -> bool:
        cell = self.workspace.cell(verdict.label, verdict.year)
        cell.freeze()
        if is_new := self.log.append(verdict):
            self.index.update(cell.label, cell.year)
            if verdict.undoes and (verdict.kind, verdict.year) == ("row", self.index.rules.screening_year):
                self.index.reopen_screening(verdict.label)
            release_closed(self.log, self.index, verdict)
        return is_new

    def screen(self, sheet: Sheet, *, suggesting: bool) -> Screen:
        """Return a sheet with its credits and, if `suggesting`, the classifier's suggestion for a row."""
        cell = self.workspace.cell(sheet.label, sheet.year)
        credits = self._read_credits(cell, stamp) if (stamp := cell.stamp(WORKLIST)) else {}
        images = [credits.get(key, {}) for key in sheet.on_screen]
        suggests = suggesting and sheet.kind == "row" and self.workspace.recipe.label.suggestions
        return self._screen_of(sheet, images, self._scorer.suggest(sheet, self.log) if suggests else None)

    @property
    def _scorer(self) -> RelevanceScorer:
        return self._scorers(self.index.encoder_key)

    def _assign(self, annotator: str, request: Request, first: Sheet | None) -> Response:
        if request.mislabelled:
            return super()._assign(annotator, request, first)
        work_queue = self.index.finish_screening()
        assigner = TaskAssigner(self.log, self.index, work_queue, annotator)
        if request.review is not None:
            return self._assign_doubtful(assigner, work_queue, request.review, first)
        sheets = assigner.assign(first=first, skipped=request.skipped)
        return Response(
            screens=[self.screen(sheet, suggesting=sheet is sheets[0]) for sheet in sheets],
            left=left_for(work_queue, annotator, self.roster),
            skipped=0 if sheets else len(assigner.skipped()),
            next_step=None if sheets else step_when_idle(self.workspace, self.log, work_queue),
        )

    def _assign_doubtful(
        self, assigner: TaskAssigner, work_queue: WorkQueue, label: str, first: Sheet | None
    ) -> Response:
        doubtful = self._doubtful(work_queue, label)
        sheets = assigner.assign_review(label, doubtful, first, self._corrections.read())
        left = sum(len(scores) for _, scores in doubtful)
        return Response(
            screens=[self.screen(sheet, suggesting=False) for sheet in sheets],
            left=f"{count(left, 'unseen photo')} left in this class; stop when you like",
            next_step=None if sheets else after_doubtful(self.workspace, work_queue, left),
        )

    def _never_tested(self, verdict: Verdict) -> set[str]:
        aggregator = self.index.aggregator(verdict.label, verdict.year)
        return super()._never_tested(verdict).union(aggregator.never_tested if aggregator else ())

    def _doubtful(self, work_queue: WorkQueue, label: str) -> list[tuple[int, dict[str, float]]]:
        cells = [
            cell for year in work_queue.classes.get(label, ()) if (cell := self.index.aggregator(label, year))
        ]
        ranked = self._scorer.doubtful(cells, self.workspace.recipe.label.suggestions) if cells else []
        takes_out = self._corrections.read().takes_out
        return [
            (cell.worklist.year, {key: score for key, score in scores.items() if not takes_out(label, key)})
            for cell, scores in zip(cells, ranked, strict=True)
        ]

    def _clusters(self, cell: Cell) -> list[list[str]]:
        aggregator = self.index.aggregator(cell.label, cell.year)
        return aggregator.worklist.clusters if aggregator else []

    def _forget(self) -> None:
        self.index.forget()


def _read_credits(cell: Cell, stamp: object) -> dict[str, dict[str, Any]]:
    images = cell.table(WORKLIST, ["id", "sha256", "page_url", "attribution"]).to_pylist()
    return {image_key(image["id"], image["sha256"]): image for image in images}
