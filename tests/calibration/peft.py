"""The differences and the verdict on ageing that `bench peft` prints, read back from its report."""

import re
from functools import partial

from support.calibration import Simulation, coverage, covers, false_alarms, power
from support.simulated_runs import ageing_run, draw_sample, simulated_run
from vct107_bench.results.blocks import Table
from vct107_bench.studies.peft.protocols import BUDGETED_TRANSFER
from vct107_bench.studies.peft.report import report, report_ageing
from vct107_bench.studies.temporal.protocols import PERIOD_MATRIX

_SETTINGS = {"size": 64, "epochs": 1, "batch": 8, "lr": [0.01], "head": "probe", "budget": 1000}
_DETAILS = {"group": None, "parameters": 1000, "layers": [], "ranks": {}}


def task_records(rng, sample, task, method, accuracy, seeds, seed_sd):
    fields = {"dataset": task, "photos_hash": task, "settings": _SETTINGS, "details": _DETAILS}
    return simulated_run(rng, sample, BUDGETED_TRANSFER, method, accuracy, seeds, seed_sd, **fields)


def printed_difference(records):
    """Return the figures of the test column, as fractions: the difference, and its interval if it has one."""
    table = next(
        block for block in report(records) if isinstance(block, Table) and block.name == "differences"
    )
    return [float(figure) / 100 for figure in re.findall(r"-?\d+\.\d", table.rows[0][-1])]


def difference(rng, gain, tasks, seeds=3, reference_seeds=3, seed_sd=0.01, images_each=1):
    """A method's seeds share most mistakes, so more seeds do not average the test sample away."""
    records = []
    for task, owners_by_class in enumerate(tasks):
        sample = draw_sample(rng, owners_by_class, images_each)
        records += task_records(rng, sample, f"task {task}", "lora-ar", 0.7, range(reference_seeds), seed_sd)
        other = sample._replace(ease=draw_ease(rng, sample))
        records += task_records(rng, other, f"task {task}", "spt", 0.7 + gain, range(seeds), seed_sd)
    _, *interval = printed_difference(records)
    return {"coverage": covers(interval or None, gain), "power": bool(interval) and interval[0] > 0}


def draw_ease(rng, sample):
    """Return the images' ease for another method, which agrees with the first on half of the owners."""
    is_reversed = (rng.random(sample.owner.max() + 1) < 0.5)[sample.owner]
    return is_reversed * (1 - sample.ease) + ~is_reversed * sample.ease


def ageing_verdict(rng, owners_by_class, images_each, faster_by):
    sample = draw_sample(rng, owners_by_class, images_each, periods=2)
    run = partial(ageing_run, rng, sample, PERIOD_MATRIX, seeds=range(3), settings=_SETTINGS)
    probe = run(method="probe", drop=0.05)
    equal, faster = (
        [*report_ageing([*probe, *run(method="lora-ar", drop=0.05 + more)])][-1].text
        for more in (0, faster_by)
    )
    return {"false alarms": "the adapter ages" in equal, "power": "the adapter ages faster" in faster}


def difference_case(case, least_power, **settings):
    trial = partial(difference, **settings)
    return Simulation("`bench peft`: a difference", case, trial, [coverage(), power(least_power)], 15)


SIMULATIONS = [
    difference_case("8 points, 3 tasks of 500 images, 3 seeds", 0.8, gain=0.08, tasks=[(250, 250)] * 3),
    difference_case(
        "12 points, 5 seeds against 3, which vary by 2.5",
        0.7,
        gain=0.12,
        tasks=[(250, 250)] * 2,
        seeds=5,
        seed_sd=0.025,
    ),
    difference_case("20 points, tasks of 300 and 30 images", 0.5, gain=0.2, tasks=[(270, 30), (25, 5)]),
    difference_case("25 points, 20 owners of 15 images", 0.1, gain=0.25, tasks=[(14, 6)], images_each=15),
    Simulation(
        "`bench peft`: the adapter ages faster",
        "500 images a period; power at 10 points",
        partial(ageing_verdict, owners_by_class=(250, 250), images_each=1, faster_by=0.1),
        [false_alarms(), power(0.7)],
        quick_trials=10,
    ),
    Simulation(
        "`bench peft`: the adapter ages faster",
        "classes of 12 and 4 owners a period; power at 25 points",
        partial(ageing_verdict, owners_by_class=(12, 4), images_each=10, faster_by=0.25),
        [false_alarms(), power(0.3)],
        quick_trials=10,
    ),
]
