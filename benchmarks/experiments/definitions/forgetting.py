"""Forgetting on CIFAR-10, for the claims of the lecture's part 2."""

from pathlib import Path

import numpy as np

from experiments.definitions.forgetting_claims import CLAIMS
from experiments.definitions.forgetting_tables import FROZEN, REMEDIES, STAGE_MEASURES, TABLES
from experiments.definitions.training_studies import (
    FRACTION,
    accuracy,
    command,
    difference_of_gains,
    gain,
    over_seeds,
    records_of,
    runs_by,
)
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement
from vct107_bench.results.comparing import Records
from vct107_bench.results.matrix import EVERY_PERIOD
from vct107_bench.results.records import ResultRecord, best_of_each_method
from vct107_bench.statistics.owners import Floats
from vct107_bench.studies.forgetting.effects import (
    class_correlation,
    gain_in_final_accuracy,
    task_correlation,
)
from vct107_bench.studies.forgetting.protocols import GENERATIONS, TASK_SEQUENCE, TASK_SIMILARITY
from vct107_bench.studies.forgetting.strategies import METHODS

_FIRST, _SECOND = 0, 1


def summarise(work: Path) -> Findings:
    records = records_of(work, "forgetting")
    sequences, pairs, generations = (
        [record for record in records if record.protocol == protocol.name]
        for protocol in (TASK_SEQUENCE, TASK_SIMILARITY, GENERATIONS)
    )
    best = {run[0].method: run for run in best_of_each_method(sequences)}
    return (
        _freezing(sequences)
        | _remedies(best)
        | _representations(best)
        | _similarity(pairs)
        | _generations(generations)
    )


def _on_task(run: Records, task: int, after: int = _SECOND) -> list[ResultRecord]:
    """Return a run's records as those of one model, the one `after` a task, on the images of one task."""
    narrowed = []
    for record in run:
        tasks, stored = record.details["tasks"], record.predictions
        assert stored is not None
        own = stored.only([period == tasks[task] for period in stored.period])
        predictions = own.model_copy(update={"predicted": {EVERY_PERIOD: own.predicted[tasks[after]]}})
        narrowed.append(record.model_copy(update={"predictions": predictions, "details": {}}))
    return narrowed


def _freezing(records: Records) -> Findings:
    runs = runs_by(
        (record for record in records if record.method in {"plain", "frozen"}),
        lambda record: f"{record.settings.get('stages', 0)} frozen",
    )
    plain, findings = runs["0 frozen"], Findings()
    for name in FROZEN:
        run = runs[name]
        findings[f"{name}/first"] = accuracy(_on_task(run, _FIRST))
        findings[f"{name}/second"] = accuracy(_on_task(run, _SECOND))
        findings[f"{name}/forgotten"] = gain(_on_task(run, _FIRST, after=_FIRST), _on_task(run, _FIRST))
        if run is not plain:
            findings[f"{name}/gain on second"] = gain(_on_task(run, _SECOND), _on_task(plain, _SECOND))
    none, lower, every = (_on_task(runs[f"{stages} frozen"], _FIRST) for stages in (0, 2, 4))
    findings["saved by upper less lower"] = Measurement.of(difference_of_gains((every, lower), (lower, none)))
    return findings


def _remedies(best: dict[str, list[ResultRecord]]) -> Findings:
    """Compare each remedy, at the setting that validation chose, with plain training."""
    plain, findings = best["plain"], Findings()
    for method in REMEDIES:
        run, hyperparameter = best[method], METHODS[method].hyperparameter
        findings |= {
            f"{method}/setting": f"{hyperparameter} {run[0].settings[hyperparameter]:g}",
            f"{method}/gain on first": gain(_on_task(run, _FIRST), _on_task(plain, _FIRST)),
            f"{method}/gain on second": gain(_on_task(run, _SECOND), _on_task(plain, _SECOND)),
            f"{method}/gain on both": Measurement.of(gain_in_final_accuracy(run, plain)),
            f"{method}/stored": f"{run[0].details['stored_beside']:,}",
        }
    findings["ewc less l2"] = Measurement.of(gain_in_final_accuracy(best["ewc"], best["l2"]))
    return findings


def _representations(best: dict[str, list[ResultRecord]]) -> Findings:
    """Return what the second task does to each stage, and what the remedies change in the last."""

    def by_stage(method: str, measure: str) -> Floats:
        return np.array([record.details[measure] for record in best[method]], float).T

    findings: Findings = {}
    for measure in STAGE_MEASURES:
        plain = by_stage("plain", measure)
        for stage, seeds in enumerate(plain, 1):
            findings[f"{measure}/stage {stage}"] = over_seeds(seeds, FRACTION)
        findings[f"{measure}/first less last"] = over_seeds(plain[0] - plain[-1])
        for method in REMEDIES:
            findings[f"{measure}/{method}"] = over_seeds(by_stage(method, measure)[-1] - plain[-1])
        ewc, replay = by_stage("ewc", measure)[-1], by_stage("replay", measure)[-1]
        findings[f"{measure}/ewc less replay"] = over_seeds(ewc - replay)
    to_second, to_old = (by_stage("plain", name)[-1] for name in ("after_with_second", "before_with_after"))
    findings["erasure"] = over_seeds(to_second - to_old)
    return findings


def _similarity(records: Records) -> Findings:
    pairs = [record for record in records if record.settings["blend"] == 1]
    blends = runs_by(
        (record for record in records if record.settings["ahead"] == 1),
        lambda record: f"{record.settings['blend']:.0%}",
    )
    forgotten = {name: np.array([r.metrics["forgetting"] for r in run]) for name, run in blends.items()}
    findings: Findings = {
        "tasks/correlation": Measurement.of(task_correlation(pairs)),
        "classes/correlation": Measurement.of(class_correlation(pairs)),
    }
    findings |= {f"blend/{name}": over_seeds(seeds) for name, seeds in forgotten.items()}
    for end in ("0%", "100%"):
        findings[f"even blend less {end}"] = over_seeds(forgotten["50%"] - forgotten[end])
    return findings


def _generations(records: Records) -> Findings:
    runs = runs_by(records, lambda record: record.method)
    findings: Findings = {f"{method}/accuracy": accuracy(run) for method, run in runs.items()}
    findings |= {f"{name}/gain": gain(run, runs["long"]) for name, run in runs.items() if name != "long"}
    findings["later-layers less evolution"] = gain(runs["later-layers"], runs["evolution"])
    probes = [record.details["probes"] for record in runs["one-generation"]]
    easy_before, hard_before = np.array([seed["none"] for seed in probes]).T
    for damage in probes[0]:
        easy, hard = np.array([seed[damage] for seed in probes]).T
        findings[f"{damage}/easy"] = over_seeds(easy, FRACTION)
        findings[f"{damage}/hard"] = over_seeds(hard, FRACTION)
        if damage != "none":
            findings[f"{damage}/extra loss"] = over_seeds((hard_before - hard) - (easy_before - easy))
    return findings


EXPERIMENT = Experiment(
    name="forgetting",
    commands=(command("forgetting", "cifar10"),),
    summarise=summarise,
    tables=TABLES,
    claims=CLAIMS,
)
