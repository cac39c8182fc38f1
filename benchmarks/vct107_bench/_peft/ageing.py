"""Whether an adapter ages faster than a probe: each goes through the temporal study."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from vct107._built import Built
from vct107_bench._peft import runs
from vct107_bench._peft.methods import METHODS, PROBE
from vct107_bench._peft.trial import Trial
from vct107_bench._records import ResultRecord
from vct107_bench._tasks.workspace import task_of
from vct107_bench._temporal import study
from vct107_bench._timeline import Photos, Timeline

PHOTOS = 800  # To train on in a period, as in VTAB-1k.


def seeds(
    built: Built, trial: Trial, plan: runs.Plan, name: str
) -> Iterator[tuple[ResultRecord, Callable[[], dict[str, Any]]]]:
    """For each, what names the run and what measures it."""
    timeline = Timeline.of(built).comparable(quiet=True)
    budget = 0 if METHODS[name].budgets == "none" else plan.budgets[0]

    def fit(train: Photos, validation: Photos, seed: int) -> study.Fitted:
        task = task_of(built, timeline, train, validation)
        period = Trial(task, trial.pretrained, warm=trial.warm, balanced=True)
        fitted = runs.fit(period, plan, name, budget, seed, runs.rates_of(plan, name), lambda *_: {})
        size = fitted.spent["parameters"] + trial.pretrained.head_parameters
        return study.Fitted(fitted.scores("test"), size, {"rate": fitted.rate})

    shots = max(1, PHOTOS // len(timeline.labels))
    settings = ({} if name == PROBE else {"budget": budget}) | runs.schedule_of(trial, plan)
    method = study.Method(name, fit, settings, runs.about(trial))
    for seed in range(plan.seeds):
        yield (
            study.blank(timeline, method, shots, seed),
            partial(study.measure, timeline, method, shots, seed),
        )
