"""Tell where a build stands, from the stages' records, without doing any of their work."""

from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from vct107.integrity.faults import Fault, file_faults
from vct107.integrity.inventory import Inventory
from vct107.integrity.lost_images import still_lost
from vct107.integrity.missing import gaps
from vct107.labels.review import QUEUE_FILE, ReviewQueue
from vct107.labels.verdict_log import VerdictLog
from vct107.stages import collect, stages_of
from vct107.stages.base import NOT_STARTED, BuildJob, StageStatus
from vct107.stages.readiness import verdicts_left
from vct107.stages.screening import chosen_but_held_back
from vct107.store.funnel import Funnel
from vct107.utils.checksums import IS_MISSING, parquet_parts
from vct107.utils.console import count, notice, shell_word, some
from vct107.utils.errors import Vct107Error
from vct107.utils.url_secrets import without_secrets
from vct107.workspace.census import Census
from vct107.workspace.recipe import RECIPE_FILE


def stage_statuses(job: BuildJob) -> Iterator[tuple[str, StageStatus]]:
    """Yield each stage's name and status, in order."""
    status = NOT_STARTED
    funnel: Funnel = {}
    for stage in stages_of(job.recipe):
        status = stage.status(job, status, funnel)
        funnel[stage.name] = status.counts
        yield stage.name, status


def survey(job: BuildJob) -> Funnel:
    """Return the counts of every stage."""
    return {name: status.counts for name, status in stage_statuses(job)}


class DamagedWorkspaceError(Vct107Error):
    """Some stored files are missing or damaged. `faults` has each one's path and problem."""

    def __init__(self, faults: list[Fault], command: str) -> None:
        super().__init__(faults, command)
        self.faults, self.command = faults, command

    def __str__(self) -> str:
        lines = "".join(f"  {fault}\n" for fault in self.faults)
        advice = f"Run `{self.command}`, which repairs it or says what to restore."
        return f"The workspace is damaged:\n{lines}{advice}"


def describe_status(job: BuildJob, unwritten: list[Fault]) -> dict[str, Any]:
    """Return each stage's counts, what the user should know, and the next command."""
    funnel = survey(job)
    notes = [note for counts in funnel.values() for note in counts.notes]
    if unwritten:
        notes.append(f"{some([*map(str, unwritten)])}.")
    if not funnel["collect"].done and (change := collect.what_changed(job)):
        notes.append(
            f"{change} since the last build, so each stage is to be checked again. "
            "Only the work that this affects is redone."
        )
    notes += obstacles(job, funnel)
    notes += [f"Left for {line}" for line in verdicts_left(job)]
    if left := reviews_left(job):
        notes.append(f"Looking mislabelled, and left to review: {left:,}")
    return {
        "stages": {name: counts.as_json() for name, counts in funnel.items()},
        "done": [name for name, counts in funnel.items() if counts.done],
        "periods": job.workspace.periods,
        "dates": job.workspace.collected("dates", {}),
        "notes": [without_secrets(note) for note in notes],
        "next": next_step(job, funnel),
    }


def describe_bundle(path: Path) -> dict[str, Any]:
    """Return the status of a bundle or an annotator's folder, from the package that reads those."""
    return dict(entry_points(group="vct107.statuses")["bundle"].load()(path))


def check_files(job: BuildJob, *, verify: bool) -> list[Fault]:
    """Raise if stored files are damaged. Return those that the release merely lacks so far."""
    found = _faults(job, verify=verify)
    if found and (verify or not all(_is_unwritten(job, fault) for fault in found)):
        raise DamagedWorkspaceError(found, f"vct107 build {shell_word(job.workspace.root)}")
    if verify:
        notice("Every stored file is sound.")
    return found


def _faults(job: BuildJob, *, verify: bool) -> list[Fault]:
    """Return what is missing or damaged. Unless asked to `verify`, read only what changed, and no pixels."""
    inventory = Inventory(job.workspace)
    found = file_faults(job.workspace, inventory, "all" if verify else "quick")
    if not all(_is_unwritten(job, fault) for fault in found):
        return found
    return sorted({*found, *(still_lost(job.workspace) or gaps(job, inventory, everywhere=verify))})


def _is_unwritten(job: BuildJob, fault: Fault) -> bool:
    """Tell whether a fault is only a file that the release lacks, as while it is written or after a kill."""
    return fault.problem == IS_MISSING and fault.path.is_relative_to(job.workspace.release)


def obstacles(job: BuildJob, funnel: Funnel) -> list[str]:
    """Return what keeps a collected workspace from ever giving a release."""
    if funnel["export"].done or not funnel["collect"].done:
        return []
    return Census.collected(job.workspace).obstacles(job.workspace)


def reviews_left(job: BuildJob) -> int:
    """Return how many images of the review queue nobody has judged."""
    store = job.workspace.store
    if not (store / QUEUE_FILE).exists():
        return 0
    if not VerdictLog.exists(store):
        return sum(part.num_rows for part in parquet_parts(store / QUEUE_FILE))
    with VerdictLog(store) as log:
        return len(ReviewQueue(job.workspace, log).open())


def next_step(job: BuildJob, funnel: Funnel) -> str:
    """Return the command to run now, with what must be changed first after a `#`."""
    root = shell_word(job.workspace.root)
    if funnel["download"].done and funnel["download"].pending and not funnel["export"].done:
        return f"vct107 build {root}  # to try the pending downloads again; --write-off gives them up"
    if chosen := chosen_but_held_back(job.workspace):
        return f"vct107 build {root}  # to fetch the other years of {count(len(chosen), 'class', 'classes')}"
    if (funnel["cluster"].done and verdicts_left(job)) or (funnel["export"].done and reviews_left(job)):
        return f"vct107 annotate {root}"
    if funnel["split"].done and not funnel["split"].kept:
        return f"vct107 build {root}  # after changing periods or [split] in {RECIPE_FILE}"
    return f"vct107 bench temporal {root}" if funnel["export"].done else f"vct107 build {root}"
