"""Can a method gain 2 points on a period without labels? docs/studies/future.md has the protocol."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from experiments.claims import Claim
from experiments.definitions.continual import OUTSIDE_REGIME
from experiments.definitions.future.cases import CASES, NEXT_PERIOD, TWO_AHEAD, Case
from experiments.definitions.future.findings import AIM, OUT, summarise
from experiments.definitions.future.methods import BASELINES, CANDIDATES, METHODS, THESIS_LEARNERS
from experiments.definitions.future.protocol import IN_HINDSIGHT, WITH_NEW_LABELS
from experiments.definitions.future.simulated import DRIFTS
from experiments.experiment import Experiment
from experiments.summary import Summary
from vct107_bench.results.blocks import Table


def _gains(cases: Mapping[str, Case], methods: Sequence[str], summary: Summary) -> Table:
    header, parts = ["Method"], ("accuracy", "gain")
    for case in cases.values():
        header += [f"Accuracy on `{case.dataset}`", "Gain"]
    rows = [
        [method, *(summary.text(f"{case}/{method}/{part}") for case in cases for part in parts)]
        for method in [*methods, IN_HINDSIGHT, WITH_NEW_LABELS]
    ]
    return Table(header, rows)


def _outcomes(summary: Summary) -> Table:
    columns = {
        "Best on the choosing periods": "leader",
        "Passed the test": "passed",
        "Its lead over the baseline in hindsight": "lead over hindsight",
    }
    rows = [[case, *(summary.text(f"{case}/{part}") for part in columns.values())] for case in CASES]
    return Table(["Run", *columns], rows, left=3)


def _simulated(summary: Summary) -> Table:
    rows = [
        [drift.description, *(summary.text(f"{name}/{method}/gain") for method in CANDIDATES)]
        for name, drift in DRIFTS.items()
    ]
    return Table(["Simulated drift", *CANDIDATES], rows)


def _claim(learner: str) -> Claim:
    return Claim(
        text=f"The continual learner {learner} is ineffective for future periods.",
        evidence={
            f"Its next-period gain over the latest probe, on `{case}`": f"{case}/{learner}/over latest"
            for case in NEXT_PERIOD
        },
        expected=(-math.inf, AIM),
        outside_regime=OUTSIDE_REGIME.get(learner.lower(), ""),
    )


EXPERIMENT = Experiment(
    name="future",
    commands=tuple(f"python -m {__name__} {step} --out {OUT}" for step in ("simulate", "choose", "test")),
    summarise=summarise,
    tables={
        "next": partial(_gains, NEXT_PERIOD, [*METHODS]),
        "two-ahead": partial(_gains, TWO_AHEAD, [*BASELINES, *CANDIDATES]),
        "outcomes": _outcomes,
        "simulated": _simulated,
    },
    claims=[_claim(learner) for learner in THESIS_LEARNERS],
)
