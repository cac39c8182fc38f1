"""Say what to do once a view of the annotation page has no more work."""

from vct107.labels.aggregation import CellSummary
from vct107.labels.verdict import FrozenModel
from vct107.labels.work_queue import WorkQueue
from vct107.utils.console import count, printable, shell_word, some
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import RECIPE_FILE, TEST_SHARE

_NO_RELEASE = "No class can be released"
_NOT_FOR_YOU = "Nothing is waiting for you"


class NextStep(FrozenModel):
    """Hold what a finished view says, and the command to run now, if there is one."""

    heading: str
    text: str
    command: str | None = None


def after_labelling(workspace: WorkspaceFolder, work_queue: WorkQueue) -> NextStep:
    """Return the step for a person who has no row and no vote left."""
    if work_queue.open_work:
        rows, votes = count(work_queue.rows_open, "row"), count(work_queue.votes_open, "blind vote")
        return NextStep(
            heading=_NOT_FOR_YOU,
            text=f"{rows} and {votes} are left, for others or skipped. Their verdicts can open more for you, "
            "which then appears here. This command says who has what left.",
            command=_command("status", workspace),
        )
    if chosen := work_queue.chosen_but_held_back:
        return NextStep(
            heading=f"Screening has chosen {count(len(chosen), 'class', 'classes')}",
            text="A build searches and downloads their other years. Their rows then appear here.",
            command=_command("build", workspace),
        )
    if obstacle := why_no_release(work_queue):
        return NextStep(
            heading=_NO_RELEASE,
            text=f"{obstacle} Then build.",
            command=_command("build", workspace),
        )
    return NextStep(
        heading="All rows and votes are done",
        text="A build draws the split. It then writes the release, or says what that still lacks, such as "
        "more votes, downloads or owners.",
        command=_command("build", workspace),
    )


def after_doubtful(workspace: WorkspaceFolder, work_queue: WorkQueue, images_left: int) -> NextStep:
    """Return the step for a person to whom Doubtful offers nothing, while a class has `images_left`."""
    if any(summary.reviewable for cells in work_queue.classes.values() for summary in cells.values()):
        return after_reviewing(workspace, images_left, "in this class")
    return NextStep(
        heading="Doubtful has nothing to offer now",
        text="It offers the unseen training photos of a release. Before a release, a strike would let a "
        "model's doubt choose the test set. Build once the rows and votes are done, and after any strikes.",
        command=_command("build", workspace),
    )


def after_reviewing(workspace: WorkspaceFolder, images_left: int, where: str) -> NextStep:
    """Return the step for a reviewer who gets no more images, while others may have `images_left`."""
    text = "The next build takes the struck photos out of the release. Test photos go unchecked here."
    if images_left:
        text = f"Left with others, or skipped: {count(images_left, 'photo')}. {text}"
    heading = _NOT_FOR_YOU if images_left else f"Nothing is left to review {where}"
    return NextStep(heading=heading, text=text, command=_command("build", workspace))


def after_building(workspace: WorkspaceFolder, refusal: str | None) -> NextStep:
    """Return the step after a build that took in every verdict, and wrote a release or gave a `refusal`."""
    if refusal:
        return NextStep(heading=_NO_RELEASE, text=refusal, command=_command("status", workspace))
    return NextStep(
        heading="The release is up to date",
        text="Doubtful offers its likeliest wrong training labels. This command shows how classifiers age.",
        command=_command("bench temporal", workspace),
    )


def why_no_release(work_queue: WorkQueue) -> str | None:
    """Return why the verdicts so far leave no class for a release, and what to do. None if they may not."""
    rules = work_queue.rules
    in_play = [label for label in work_queue.classes if work_queue.status(label) in {"screening", "chosen"}]
    if rules.test_share is not None:
        if any(_at_most(cell) for label in in_play for cell in work_queue.classes[label].values()):
            return None
        return "The verdicts have rejected every photo. Correct them, or add photos."
    needed, short = rules.test_per_year + rules.min_train_per_year, []
    for label in in_play:
        cells = work_queue.classes[label]
        images, year = min(
            (_at_most(cells[year]) if year in cells else 0, year) for year in work_queue.searched_years(label)
        )
        if images >= needed:
            return None
        short.append(f"'{printable(label)}' has {images:,} in {year}")
    return (
        f"A class needs {needed:,} photos in every year, and none has them: {some(short)}. In {RECIPE_FILE}, "
        f"lower split.test_per_year or split.min_train_per_year, or set split.test_share = {TEST_SHARE} "
        "instead of them."
    )


def _at_most(cell: CellSummary) -> int:
    """Return the most images that a cell can still give to a release."""
    voted_down = sum(images for ballot, images in cell.ballots if not ballot.agreed)
    return max(0, cell.in_play - voted_down)


def _command(name: str, workspace: WorkspaceFolder) -> str:
    """Return a command with the whole path, since it is typed in another terminal than the server's."""
    return f"vct107 {name} {shell_word(workspace.root.absolute())}"
