"""What learners gain on no update, and how much of that comes from following drift."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vct107_bench.results.blocks import Answer, Block, Table, points
from vct107_bench.results.comparing import estimate_text, missing_intervals, paired_difference
from vct107_bench.statistics.estimates import LEVEL, Estimate, Variance, seed_variance
from vct107_bench.statistics.owners import Floats, accuracy_of, is_guessing, owner_variance
from vct107_bench.studies.continual.outcomes import BASELINE, Run, ScoredImages, updating
from vct107_bench.studies.continual.protocols import DOMAIN_INCREMENTAL

_LEAST_MIXING = 0.5
_NOTE = (
    'A learner is a way to update a classifier with each new period, while "no update" keeps the first '
    "period's. Following drift is the part of a gain that comes from recent images, not from more."
)


class Gain(NamedTuple):
    """A learner's average accuracy less that of no update."""

    learner: str
    total: Estimate
    from_drift: Estimate | None  # None where there is no control to compare with.
    level: float  # Of its intervals. It is so low that those of all the learners hold together.


def gains(runs: Sequence[Run]) -> list[Gain]:
    """Return the gain of each learner, best first. Without a run of no update there are none."""
    if (baseline := _baseline(runs)) is None:
        return []
    learners, found = updating(runs), []
    for run in learners:
        if total := paired_difference(run, baseline):
            found.append(Gain(run[0].method, total, gain_from_drift([run], baseline), LEVEL / len(learners)))
    return found


def gain_from_drift(runs: Sequence[Run], baseline: Run) -> Estimate | None:
    """Return the mean gain of some learners, less the gain that they keep with the periods shuffled.

    Where nothing drifts, the true periods are one more shuffle. So their gain varies as much as a single
    shuffle's does, by the luck of the training owners that each period got. More seeds do not lessen that.
    Where there is drift, the estimate is of its worth with these training images, as the whole gain is.
    """
    everything = [*runs, baseline]
    seeds = set.intersection(*({record.seed for record in run} for run in everything))
    if not seeds or why_no_control(everything):
        return None
    images = ScoredImages.of([record for run in everything for record in run])
    *own, of_baseline = (
        images.correct(run).mean(axis=(0, 1)) - images.shuffled_correct(run) for run in everything
    )
    by_image = np.mean(own, axis=0) - of_baseline

    *own, of_baseline = (_shuffled_accuracies(run, seeds) for run in everything)
    shuffled_gains = np.mean(own, axis=0) - of_baseline
    of_their_mean = seed_variance(shuffled_gains, "shuffle")
    over_shuffles = Variance(of_their_mean.value * (len(shuffled_gains) + 1), *of_their_mean[1:])
    over_test_owners = owner_variance(by_image, images.weights, images.label, images.owner)
    return Estimate.of(images.weights @ by_image, over_shuffles, over_test_owners)


def why_no_control(runs: Sequence[Run]) -> str | None:
    """Return why the runs cannot be set against shuffled periods, as a clause, or None if they can."""
    records = [record for run in runs for record in run]
    if not all("shuffles" in record.details for record in records):
        return "the records have no run with the periods shuffled"
    if np.mean([record.details["shuffles"]["mixing"] for record in records]) < _LEAST_MIXING:
        return "too few of the first period's owners can trade periods with owners of a similar size"
    return None


def gains_report(runs: Sequence[Run]) -> Iterator[Block]:
    """Yield a table of the gains and their two parts, and say what it shows."""
    if not (found := gains(runs)) or len(runs[0][0].details["periods"]) == 1:
        return
    together = f", which hold for all {len(found)} learners together" if len(found) > 1 else ""
    yield (
        f"Points of average accuracy gained on no update, with 95% intervals{together}. What a learner "
        "still gains with the periods shuffled comes from having more images and from its method, and the "
        "rest from following drift."
    )
    header = ["learner", "gain (points)", "with periods shuffled", "from following drift"]
    yield Table(header, [*map(_row, found)], name="gains")
    yield from missing_intervals(each for gain in found for each in (gain.total, gain.from_drift))
    if all(map(_is_guessing, runs)):
        yield Answer("Every learner is at guessing level, so none is the best.")
    else:
        meaning = DOMAIN_INCREMENTAL.explained.get(found[0].learner)
        note = f"{_NOTE} {found[0].learner}: {meaning}" if meaning else _NOTE
        yield Answer(f"{_about_the_best(found)} {_about_drift(runs, found)}", note)


def _baseline(runs: Sequence[Run]) -> Run | None:
    return next((run for run in runs if run[0].method == BASELINE), None)


def _is_guessing(run: Run) -> bool:
    images = ScoredImages.of(run)
    accuracy = accuracy_of(images.correct(run).mean(axis=(0, 1)), images.owner, images.label)
    return is_guessing(accuracy, chance=1 / len(images.classes))


def _has_owners(run: Run) -> bool:
    return run[0].predictions is not None and any(run[0].predictions.owner)


def _shuffled_accuracies(run: Run, seeds: set[int]) -> Floats:
    """Return the average accuracy in each shuffle. A seed's shuffles are the same for all learners."""
    by_seed = {record.seed: record.details["shuffles"]["average_accuracy"] for record in run}
    return np.concatenate([by_seed[seed] for seed in sorted(seeds)])


def _row(gain: Gain) -> list[str]:
    parts = ["", ""]
    if gain.from_drift:
        parts = [points(gain.total.value - gain.from_drift.value), estimate_text(gain.from_drift, gain.level)]
    return [gain.learner, estimate_text(gain.total, gain.level), *parts]


def _about_the_best(found: Sequence[Gain]) -> str:
    best = found[0]
    name = f"The best of {len(found)}, {best.learner}," if len(found) > 1 else f"The learner {best.learner}"
    interval, gain = best.total.interval(best.level), estimate_text(best.total, best.level)
    if interval and interval[0] > 0:
        return f"{name} beats no update, by {gain} points."
    if interval and interval[1] < 0:
        return f"{name} is worse than no update: it differs by {gain} points."
    why = "" if interval else f" There is no interval, since {best.total.why_no_interval}."
    return f"{name} cannot be told from no update: it differs by {gain} points.{why}"


def _about_drift(runs: Sequence[Run], found: Sequence[Gain]) -> str:
    """Judge by the learners' mean, which nobody has picked, and which therefore needs no correction."""
    baseline = _baseline(runs)
    assert baseline is not None
    names = {gain.learner for gain in found if gain.from_drift}
    controlled = [run for run in runs if run[0].method in names and not why_no_control([run])]
    if not controlled or not (mean := gain_from_drift(controlled, baseline)):
        why = why_no_control(runs) or "the learners share no seed with no update"
        return f"How much of a gain comes from following drift is unknown, since {why}."
    interval = mean.interval()
    worth = f"{estimate_text(mean, LEVEL)} points"
    if len(controlled) > 1:
        worth += f" on average over the {len(controlled)} learners"
    if interval and interval[0] > 0:
        if _has_owners(baseline):
            return f"Following drift pays: it is worth {worth}."
        return f"Following drift pays: it is worth {worth}. Without owners, that includes new sources."
    if interval and interval[1] < 0:
        return f"The true order of the periods gains less than a shuffled one: the difference is {worth}."
    return f"Following drift is not shown to pay: it is worth {worth}."
