"""Run the stages in order, doing only what is out of date."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from vct107.executors import ExecutorConfig, Shard
from vct107.integrity.inventory import Inventory
from vct107.integrity.lost_images import check_they_are_back
from vct107.integrity.repair import repair
from vct107.pipeline.stage_runner import StageRunner
from vct107.pipeline.status import next_step, survey
from vct107.removal import finish_removal
from vct107.stages import collect, stages_of
from vct107.stages.base import NOT_STARTED, BuildJob, BuildOptions, Stage, StageStatus
from vct107.stages.readiness import check_resplit
from vct107.stages.screening import chosen_but_held_back
from vct107.store.backups import back_up
from vct107.store.funnel import STAGE_NAMES, Funnel, StageCounts
from vct107.utils.console import count, notice, shell_word
from vct107.utils.errors import InputError, Vct107Error
from vct107.workspace.census import Census
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import RECIPE_FILE, TEST_SHARE

_SHARDED_STAGES = STAGE_NAMES[: STAGE_NAMES.index("cluster") + 1]


def build(
    workspace: WorkspaceFolder,
    stages: Collection[str] = STAGE_NAMES,
    config: ExecutorConfig | None = None,
    /,
    *,
    quiet: bool = False,
    embed_follows: bool = False,
    **flags: bool,
) -> Funnel:
    """Bring `stages` up to date, and return the funnel. The stages before them must be up to date.

    `flags` are those of `BuildOptions`, and `quiet` leaves out the advice on what to run next. Images are
    embedded during the download if `stages` has both, or if the caller says that `embed_follows`. Raises
    `OutstandingError` once all is done that can be done without the downloads that are still pending.
    """
    config, options = config or ExecutorConfig(), BuildOptions(**flags)
    job = BuildJob(workspace, options, is_shared=config.shard is not None)
    _check(job, stages)
    _check_device(job, config)
    overlaps = embed_follows or "embed" in stages
    with config.start() as executor:
        runner = StageRunner(job, executor, overlaps=overlaps)
        if config.shard:
            funnel = _run_shard(job, stages, config.shard, runner)
            advice = f"vct107 build {shell_word(workspace.root)}  # once every shard has ended"
        else:
            with workspace.writing():
                repair(job)
                finish_removal(workspace)
                _run(job, stages, runner)
                # The label stage picks the next best class if one fell short, or `keep_classes` rose.
                while "collect" in stages and chosen_but_held_back(workspace):
                    job = BuildJob(workspace, replace(options, ask_again=False))
                    _run(job, stages, StageRunner(job, executor, overlaps=overlaps))
                back_up(workspace.store, workspace.root / RECIPE_FILE)  # Only one that has worked.
                Inventory(workspace).record()
                funnel = survey(job)
            advice = "" if quiet else next_step(job, funnel)
    downloads = funnel["download"]
    if (
        downloads.done
        and downloads.pending
        and {"download", "split"} & {*stages}
        and not options.allow_incomplete
    ):
        raise OutstandingError(
            f"Still pending: {count(downloads.pending, 'download')}. `status --pending` says why. Run the "
            "command again to try only those. With --write-off, what fails again is given up; with "
            "--allow-incomplete, the release is written without it for now."
        )
    if not quiet:
        notice(f"Next: {advice}")
    return funnel


class OutstandingError(Vct107Error):
    """Downloads are still pending after their retries."""


def _check(job: BuildJob, stages: Collection[str]) -> None:
    if job.is_shared and (job.options.resplit or not {*stages} & {*_SHARDED_STAGES}):
        raise InputError("A shard stops after cluster. Run the later stages, and --resplit, without --shard.")
    if job.options.renumber and (job.is_shared or "export" not in stages):
        raise InputError("--renumber needs the export stage to run. Leave out --only, --until or --shard.")
    if _is_whole_build(stages):
        _check_searches_can_fill_quotas(job)
    if job.options.resplit:
        check_resplit(job, stages)


def _check_device(job: BuildJob, config: ExecutorConfig) -> None:
    if config.uses_workers and ":" in job.recipe.embed.device:
        raise InputError(
            'Each worker gets a GPU of its own. Set embed.device = "cuda", without a number, '
            "and choose among GPUs with CUDA_VISIBLE_DEVICES."
        )


def _check_searches_can_fill_quotas(job: BuildJob) -> None:
    source, split = job.recipe.source, job.recipe.split
    needed = split.test_per_year + split.min_train_per_year
    if source.searches and split.test_share is None and source.per_year and source.per_year < needed:
        raise InputError(
            f"{job.workspace.root / RECIPE_FILE} cannot give a release: source.per_year is "
            f"{source.per_year}, and the quotas of [split] ask for {needed} photos of a class in every year. "
            f"Raise the one or lower the others, or set split.test_share = {TEST_SHARE} instead of them."
        )


def _run(job: BuildJob, stages: Collection[str], runner: StageRunner) -> None:
    """Go through all stages in order, and update those in `stages`. Stop at one that has to wait."""
    status = NOT_STARTED
    funnel: Funnel = {}
    for stage in stages_of(job.recipe):
        if stage.name in stages:
            _need_done(job, funnel, stage.name)
            if not stage.prepare(job, funnel):
                return
            status = _update(job, stage, status, funnel, runner)
        else:
            stage.reconcile(job, status)
            status = stage.status(job, status, funnel)
        funnel[stage.name] = status.counts
        if stage.name == "collect" and _is_whole_build(stages):
            _check_it_can_end(job.workspace)
        if stage.name == "download" and status.counts.done:
            check_they_are_back(job)


def _update(
    job: BuildJob, stage: Stage, before: StageStatus, funnel: Funnel, runner: StageRunner
) -> StageStatus:
    """Bring one stage up to date, report its counts, and return its status."""
    changed = stage.update(job, before, funnel, runner) or runner.ran_early(stage.name)
    stage.reconcile(job, before)
    status = stage.status(job, before, funnel)
    _report(stage.name, status.counts, changed)
    stage.conclude(job)
    return status


def _run_shard(job: BuildJob, stages: Collection[str], shard: Shard, runner: StageRunner) -> Funnel:
    """Run the cell stages on a shard's own cells, and return their funnel."""
    with _join_shards(job, stages, runner) as collected:
        own_records = dict(shard.select(list(collected.records.items()), "cell"))
        status, funnel = StageStatus(collected.counts, own_records), {"collect": collected.counts}
        for stage in stages_of(job.recipe)[1 : len(_SHARDED_STAGES)]:
            if stage.name in stages:
                _need_done(job, funnel, stage.name)
                status = _update(job, stage, status, funnel, runner)
            else:
                status = stage.status(job, status, funnel)
            funnel[stage.name] = status.counts
    return funnel


@contextmanager
def _join_shards(job: BuildJob, stages: Collection[str], runner: StageRunner) -> Iterator[StageStatus]:
    """Join the running shards, and yield the collection.

    The first to arrive collects. Those that find it at work take its cells as they are.
    """
    workspace = job.workspace
    with ExitStack() as stack:
        with workspace.entered():
            collected = _collection(job) if workspace.locks.others_present() else NOT_STARTED
            if not collected.counts.done:
                workspace.become_alone()
                repair(job)
                finish_removal(workspace)
                if "collect" in stages:
                    collected = _update(job, collect.STAGE, NOT_STARTED, {}, runner)
                else:
                    collected = _collection(job)
                if _is_whole_build(stages):
                    _check_it_can_end(workspace)
            stack.enter_context(workspace.locks.present())
        yield collected


def _collection(job: BuildJob) -> StageStatus:
    return collect.STAGE.status(job, NOT_STARTED, {})


def _is_whole_build(stages: Collection[str]) -> bool:
    return "collect" in stages and "export" in stages


def _check_it_can_end(workspace: WorkspaceFolder) -> None:
    """Say before the hours of downloading and embedding that they would give no release."""
    census = Census.collected(workspace)
    if obstacles := census.obstacles(workspace):
        opening = f"{workspace.root / RECIPE_FILE} cannot give a release. The source has these images:"
        raise InputError("\n".join([opening, "", census.table(), "", *obstacles]))


def _need_done(job: BuildJob, funnel: Funnel, stage: str) -> None:
    for name, counts in funnel.items():
        if not counts.done:
            command = f"vct107 build {shell_word(job.workspace.root)} --until {stage}"
            raise InputError(f"{stage} needs {name}, which is not up to date. Run `{command}`.")


def _report(name: str, counts: StageCounts, changed: bool) -> None:
    notice(f"{name}: {counts}{'' if changed else ' (up to date)'}")
    for note in counts.notes:
        notice(f"{name}: {note}")
