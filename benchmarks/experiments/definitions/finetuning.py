"""Whether fine-tuning on a budget beats a probe, and where the budget should go (thesis, chapter 5)."""

from itertools import combinations
from pathlib import Path

import numpy as np

from experiments.definitions.finetuning_claims import CLAIMS
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.results.blocks import Table
from vct107_bench.results.comparing import Records
from vct107_bench.results.records import read_records
from vct107_bench.studies.peft.differences import task_mean_difference
from vct107_bench.studies.peft.protocols import BUDGETED_TRANSFER
from vct107_bench.studies.peft.rates_report import choice_in_words

_RESULTS = "results/finetuning"
_METHODS = {"probe": "Linear probe", "lora-uniform": "Uniform LoRA", "spt": "SPT", "lora-ar": "LoRA_ar"}
_TASKS = {"cifar": "CIFAR-100", "eurosat": "EuroSAT", "eth80_elevation": "ETH-80 elevation"}
_COLUMNS = _TASKS | {"mean": "Mean"}
_PAIRS = [(method, reference) for reference, method in combinations(_METHODS, 2)]
_SEEDS = 3


def summarise(work: Path) -> Findings:
    records = _records(work)
    of = {method: [record for record in records if record.method == method] for method in _METHODS}
    hashes = {record.dataset: record.photos_hash for record in records}
    findings: Findings = {}
    for method, own in of.items():
        findings[f"{method} parameters"] = f"{np.mean([r.details['parameters'] for r in own]):,.0f}"
        findings |= {f"{method} rate {r.dataset}": choice_in_words(r) for r in own if r.seed == 0}
    for column in _COLUMNS:
        tasks = [hashes[task] for task in _TASKS if column in (task, "mean")]
        for method, own in of.items():
            accuracy = np.mean([record.metrics["accuracy"] for record in own if record.photos_hash in tasks])
            findings[f"{method} {column}"] = Measurement.between(float(accuracy), None)
        for method, reference in _PAIRS:
            difference = task_mean_difference(of[method], of[reference], tasks)
            findings[f"{method} less {reference} {column}"] = Measurement.of(difference)
    return findings


def _records(work: Path) -> Records:
    """Return the records of the present protocol, and refuse runs that are missing or of other settings."""
    present = BUDGETED_TRANSFER.name, BUDGETED_TRANSFER.version
    records = [r for r in read_records([work / _RESULTS]) if (r.protocol, r.protocol_version) == present]
    wanted = [(method, task, seed) for method in _METHODS for task in _TASKS for seed in range(_SEEDS)]
    if sorted((record.method, record.dataset, record.seed) for record in records) != sorted(wanted):
        raise ValueError(f"{work / _RESULTS} must hold one record for each method, task and seed.")
    return records


def _accuracies(summary: Summary) -> Table:
    rows = [
        [title, *(summary.text(f"{method} {column}") for column in ("parameters", *_COLUMNS))]
        for method, title in _METHODS.items()
    ]
    return Table(["Method", "Parameters trained", *_COLUMNS.values()], rows)


def _differences(summary: Summary, method: str, reference: str) -> list[str]:
    return [summary.text(f"{method} less {reference} {column}") for column in _COLUMNS]


def _gains(summary: Summary) -> Table:
    rows = [[_METHODS[a], *_differences(summary, a, b)] for a, b in _PAIRS if b == "probe"]
    return Table(["Gain over the probe", *_COLUMNS.values()], rows)


def _allocations(summary: Summary) -> Table:
    rows = [
        [f"{_METHODS[a]} less {_METHODS[b]}", *_differences(summary, a, b)] for a, b in _PAIRS if b != "probe"
    ]
    return Table(["Difference", *_COLUMNS.values()], rows)


def _rates(summary: Summary) -> Table:
    rows = [
        [title, *(summary.text(f"{method} rate {task}") for task in _TASKS)]
        for method, title in _METHODS.items()
    ]
    return Table(["Chosen learning rate, or C", *_TASKS.values()], rows)


EXPERIMENT = Experiment(
    name="finetuning",
    commands=(f"vct107 bench peft data/tasks --preset small --workers 2 --out {_RESULTS}",),
    summarise=summarise,
    tables={"gains": _gains, "accuracies": _accuracies, "allocations": _allocations, "rates": _rates},
    claims=CLAIMS,
)
