"""Decide when test images may be drawn, and discard the earlier draw for `--resplit`."""

from collections.abc import Collection

from vct107.labels.progress import outstanding
from vct107.labels.review import QUEUE_FILE
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.stages.base import BuildJob
from vct107.stages.screening import chosen_but_held_back
from vct107.store.funnel import Funnel, StageCounts
from vct107.utils.console import count, notice
from vct107.utils.errors import InputError
from vct107.workspace.ledger import Ledger


def check_resplit(job: BuildJob, stage_names: Collection[str]) -> None:
    """Refuse `--resplit` in a build that could not draw a new split."""
    if "split" not in stage_names:
        raise InputError("--resplit needs the split stage to run. Leave out --only or --until.")
    if job.recipe.is_fetched:
        raise InputError("A fetched release keeps its makers' split. Leave out --resplit.")
    if job.recipe.label.mode == "annotate" and "label" not in stage_names:
        raise InputError("--resplit needs the label stage to draw new test candidates. Leave out --only.")


def prepare_to_label(job: BuildJob, funnel: Funnel) -> bool:
    """Get ready for the label stage, which draws the test candidates where people annotate."""
    if job.recipe.label.mode == "annotate":
        _discard_split_if_asked(job, funnel)
    return True


def prepare_to_split(job: BuildJob, funnel: Funnel) -> bool:
    """Get ready for the split stage. Return False while it must wait for downloads or verdicts."""
    if job.recipe.label.mode != "annotate":
        _discard_split_if_asked(job, funnel)
    if chosen := chosen_but_held_back(job.workspace):
        notice(
            f"split: waiting for the other years of {count(len(chosen), 'chosen class', 'chosen classes')}."
        )
        return False
    if _must_wait_for(job, funnel["label"]):
        waiting = f"split: waiting for verdicts on {count(funnel['label'].pending, 'photo')}."
        notice("\n  ".join([waiting, *verdicts_left(job)]))
        return False
    return not _must_wait_for(job, funnel["download"])


def verdicts_left(job: BuildJob) -> list[str]:
    """Return a line on each annotator's work, or none where a build must first lay the work out."""
    if job.recipe.label.mode == "trusted" or not VerdictLog.exists(job.workspace.store):
        return []
    with VerdictLog(job.workspace.store) as log:
        index = WorkIndex(job.workspace, log)
        if not index.is_built or not index.rules.follow_recipe(job.workspace):
            return []
        return outstanding(index.work_queue(), log, log.respelled(job.recipe.label.annotators))


def _discard_split_if_asked(job: BuildJob, funnel: Funnel) -> None:
    if job.options.resplit and not _must_wait_for(job, funnel["download"]):
        # The review queue's training images may now become test images.
        (job.workspace.store / QUEUE_FILE).unlink(missing_ok=True)
        Ledger(job.workspace).start_anew()


def _must_wait_for(job: BuildJob, counts: StageCounts) -> bool:
    return counts.pending > 0 and not job.options.allow_incomplete
