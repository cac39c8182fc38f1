"""The audit's estimates for a period that lacks labels, beside ATC, NannyML's CBPE and ppi-python."""

import json
from pathlib import Path

from experiments.definitions.peers import few_labels, no_labels
from experiments.definitions.period_runs import DATASETS
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.results.blocks import Table

_RESULTS = "results/peers.json"
_PYTHON = "peers/bin/python"


def summarise(work: Path) -> Findings:
    measured = json.loads((work / _RESULTS).read_bytes())
    return {name: Measurement.between(value, None) for name, value in measured.items()}


def _errors(summary: Summary) -> Table:
    steps = [*no_labels.STEPS, "Mean"]
    rows = [
        [method, *(summary.text(f"{dataset}/{method}/{step}") for dataset in DATASETS for step in steps)]
        for method in no_labels.METHODS
    ]
    header = [title for dataset in DATASETS for title in (f"`{dataset}` {steps[0]}", *steps[1:])]
    return Table(["Method", *header], rows)


def _intervals(summary: Summary) -> Table:
    cases = [(dataset, units) for units in few_labels.UNITS for dataset in DATASETS]
    rows = []
    for accuracy, method in few_labels.INTERVALS:
        names = [f"{dataset}/{units}/{accuracy}/{method}" for dataset, units in cases]
        cells = [f"{summary.text(f'{name}/width')}, {summary.text(f'{name}/coverage')}%" for name in names]
        rows.append([accuracy, method, *cells])
    return Table(
        ["Accuracy", "Interval", *(f"`{dataset}`, {units}" for dataset, units in cases)], rows, left=2
    )


EXPERIMENT = Experiment(
    name="peers",
    commands=(
        "python -m venv peers",
        f"python -m pip --python {_PYTHON} install --no-compile nannyml==0.13.1 ppi-python==0.2.3",
        f"python -m {__name__} {_PYTHON} {_RESULTS}",
    ),
    summarise=summarise,
    tables={"no-labels": _errors, "few-labels": _intervals},
)
