"""Compute the page's figures: each annotator's pace, the time left, and the agreement so far."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from vct107.labels.aggregation import CellSummary
from vct107.labels.agreement_report import AgreementReport, CellVotes
from vct107.labels.next_step import NextStep, after_building, after_labelling
from vct107.labels.verdict import IMAGES_PER_SHEET
from vct107.labels.verdict_log import IN_EFFECT, VerdictLog
from vct107.labels.work_queue import WorkQueue
from vct107.maths.agreement import Stratum
from vct107.pipeline.status import survey
from vct107.stages.base import BuildJob
from vct107.stages.export import why_empty
from vct107.utils.console import count
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import RECIPE_FILE


class Effort(NamedTuple):
    """Count how many sheets were answered, and how long they were on the screen."""

    sheets: int = 0
    seconds: float = 0.0

    @property
    def pace_s(self) -> float | None:
        return self.seconds / self.sheets if self.sheets else None


def efforts(log: VerdictLog) -> dict[str, dict[str, Effort]]:
    """Return the effort so far, by annotator and kind of sheet."""
    statement = "SELECT annotator, kind, count(*), total(seconds) FROM verdicts INDEXED BY by_annotator"
    done: dict[str, dict[str, Effort]] = defaultdict(lambda: defaultdict(Effort))
    for annotator, kind, sheets, seconds in log.query(
        f"{statement} WHERE action != 'skip' AND {IN_EFFECT} GROUP BY 1, 2"
    ):
        done[annotator][kind] = Effort(sheets, seconds)
    return done


def seconds_left(work_queue: WorkQueue, done: dict[str, dict[str, Effort]]) -> float | None:
    """Estimate the time that one person needs for all the work left. Return None before the first row.

    It assumes the mean pace so far. Until there are votes, a sheet of them counts as a row.
    """

    def pace_s(kind: str) -> float | None:
        of_kind = [kinds[kind] for kinds in done.values()]
        return Effort(sum(each.sheets for each in of_kind), sum(each.seconds for each in of_kind)).pace_s

    if (row_s := pace_s("row")) is None:
        return None
    rows_to_come, votes_to_come = work_queue.work_to_come()
    vote_sheets = (work_queue.votes_open + votes_to_come) / IMAGES_PER_SHEET
    return (work_queue.rows_open + rows_to_come) * row_s + vote_sheets * (pace_s("vote") or row_s)


def share_done(work_queue: WorkQueue) -> float:
    """Return the share of all sheets, of rows and of votes, that is answered."""
    rows_to_come, votes_to_come = work_queue.work_to_come()
    done = work_queue.rows_done + work_queue.votes_done / IMAGES_PER_SHEET
    left = work_queue.rows_open + rows_to_come + (work_queue.votes_open + votes_to_come) / IMAGES_PER_SHEET
    return done / (done + left) if left else 1.0


def step_when_idle(workspace: WorkspaceFolder, log: VerdictLog, work_queue: WorkQueue) -> NextStep:
    """Return the next step for a person who has no row and no vote left."""
    built = None if work_queue.open_work else _step_after_last_build(workspace, log)
    return built or after_labelling(workspace, work_queue)


def _step_after_last_build(workspace: WorkspaceFolder, log: VerdictLog) -> NextStep | None:
    """Return what the build itself made of the present verdicts, or None if it has yet to take them in."""
    states = [workspace.root / RECIPE_FILE, *workspace.store.glob("*.json")]
    times = [path.stat().st_mtime_ns for path in states]
    splits = [cell.stamp("split") for cell in workspace.cells()]
    return _outcome_of_build(workspace.root, (log.head(), *times, *splits))


@lru_cache(1)  # It reads the records of every cell, and Progress asks every few seconds.
def _outcome_of_build(root: Path, stamp: object) -> NextStep | None:
    workspace = WorkspaceFolder.open(root)
    funnel = survey(BuildJob(workspace))
    if funnel["split"].done and not funnel["split"].kept:
        return after_building(workspace, why_empty(funnel))
    return after_building(workspace, refusal=None) if funnel["export"].done else None


def left_for(work_queue: WorkQueue, annotator: str, roster: list[str]) -> str:
    """Return the line that tells an annotator what is left."""
    rows, offered = count(work_queue.rows_open, "row"), work_queue.votes_for(annotator)
    own = work_queue.share_votes(roster).own[annotator]
    if own == offered:
        return f"{rows} left for all, {count(own, 'vote')} for you"
    yours = f"{count(own, 'vote')} for you, " if own else ""
    return f"{rows} left for all, {yours}{count(offered - own, 'vote')} for you or another"


def live_report(work_queue: WorkQueue) -> AgreementReport:
    """Return the agreement so far. Its noise is that of the accepted images, before any cleaning."""
    return AgreementReport.of(
        {
            label: [_votes_of(summary) for summary in cells.values()]
            for label, cells in work_queue.classes.items()
            if any(summary.ballots for summary in cells.values())
        }
    )


def _votes_of(summary: CellSummary) -> CellVotes:
    unchecked = max(0, summary.accepted - sum(images for _, images in summary.ballots))
    return CellVotes(summary.ballots, Stratum(unchecked, summary.sampled, summary.sampled_wrong))
