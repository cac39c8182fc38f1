"""The verdict of `audit`, its alarm over monthly reruns, the onset, and the classes and slices."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from calibration.ageing import World
from support.audit_tables import months, simulated_log, table_of
from support.calibration import Check, Simulation, coverage, covers, false_alarms, power
from vct107_bench.ageing.losses import Probing
from vct107_bench.auditing.findings.examine import examine, raises_alarm
from vct107_bench.auditing.findings.probe import score_probe
from vct107_bench.auditing.findings.scores import Scores
from vct107_bench.auditing.table import Predictions
from vct107_bench.auditing.text_column import TextColumn

TOLERANCE = 0.02
PROBING = Probing(shots=200, repeats=4)
AGEING, ONSET = '"ageing"', "an onset"
NOTHING_FOUND = [false_alarms(AGEING), false_alarms(ONSET), coverage()]


def examined(table, rng):
    scores = Scores(table, table.logged, 0) if table.logged else score_probe(table, PROBING, rng)
    return examine(scores, TOLERANCE, PROBING, rng)


def without_a_loss(findings):
    return {
        AGEING: findings.verdict == "ageing",
        ONSET: findings.onset is not None,
        "coverage": covers(findings.loss_since_training.interval(), 0),
    }


def steady(periods, classes, low=0.7, high=0.95):
    return np.tile(np.linspace(low, high, classes), (periods, 1))


def with_a_collapse(month, label, periods=12, classes=8):
    accuracy = steady(periods, classes)
    accuracy[month:, label] = 0.2
    return accuracy


def steady_trial(rng, accuracy, **log):
    return without_a_loss(examined(simulated_log(rng, accuracy, **log), rng))


def shuffled_trial(rng):
    table = simulated_log(rng, with_a_collapse(6, 3))
    order = rng.permutation(len(table))
    return without_a_loss(
        examined(replace(table, period=table.period[order], date=table.date.take(order)), rng)
    )


def cameras_trial(rng):
    """Each camera takes images of all classes for three months, and some cameras suit the model better."""
    period = np.repeat(np.arange(12), 300)
    camera = 5 * period + rng.integers(15, size=len(period))
    label = rng.integers(6, size=len(period))
    is_correct = rng.random(len(label)) < expit(1.5 + rng.normal(size=camera.max() + 1)[camera])
    table = table_of(label, period, camera)
    logged = Predictions(names=table.classes, predicted=np.where(is_correct, label, (label + 1) % 6))
    return without_a_loss(examined(replace(table, logged=logged), rng))


def collapse_trial(rng, **log):
    month, label = rng.integers(2, 11), rng.integers(8)
    findings = examined(simulated_log(rng, with_a_collapse(month, label), **log), rng)
    by_label = {each.index: each for each in findings.classes}
    return {
        "class and month": findings.classes[0].index == label and findings.onset == month,
        "another class": any(each.fall for each in findings.classes if each.index != label),
        "coverage of its loss": covers(by_label[label].loss.interval(), steady(1, 8)[0, label] - 0.2),
    }


def long_tail_trial(rng):
    accuracy = np.repeat([[0.9], [0.7]], 15, axis=1)
    findings = examined(simulated_log(rng, accuracy, images=1000, shares=LONG_TAIL), rng)
    return {
        "any alarm": findings.alarm,
        "coverage": covers(findings.loss_since_training.interval(), 0.2),
    }


def reruns_trial(rng, months_each, loss=0.0):
    """Audit a growing log once a month, for the 24 months after its first period."""
    accuracy = steady(months_each + 24, 5)
    accuracy[months_each + 12 :] -= loss
    log = simulated_log(rng, accuracy, images=300)
    alarms = []
    for now in range(months_each, months_each + 24):
        kept = log.period <= now
        table = table_of(log.label[kept], log.period[kept] // months_each, date=log.date.take(kept))
        scores = Scores(table, replace(log.logged, predicted=log.logged.predicted[kept]), 0)
        alarms.append(raises_alarm(scores, [scores.loss(scores.last)], TOLERANCE))
    return {"any alarm": any(alarms)}


def slices_trial(rng):
    table = simulated_log(rng, steady(2, 5), images=600)
    columns = {name: rng.choice(list("abcdef"), len(table)).astype(object) for name in ("camera", "site")}
    findings = examined(
        replace(table, columns={name: TextColumn.of(each) for name, each in columns.items()}), rng
    )
    return {
        "any clear loss": any(each.has_lost for each in findings.slices),
        "coverage": covers(findings.slices[rng.integers(12)].loss.interval(), 0),
    }


def calibration_trial(rng):
    """The model is ten points surer than it should be."""
    table = simulated_log(rng, steady(2, 5), images=100)
    confidence = rng.uniform(0.6, 1, len(table))
    predicted = np.where(rng.random(len(table)) < confidence - 0.1, table.label, (table.label + 1) % 5)
    logged = Predictions(names=table.classes, predicted=predicted, confidence=confidence)
    found = examined(replace(table, logged=logged), rng).periods[0].calibration
    return {"coverage": covers(found.overconfidence.interval(), 0.1)}


def table_of_world(world, rng):
    images = world.draw(rng)
    period = images.is_late.astype(int)
    return table_of(images.label, period, images.owner, embeddings=images.embeddings, periods=months(2))


def probe_trial(rng, world):
    findings = examined(table_of_world(world, rng), rng)
    return without_a_loss(findings) | {RECOVERABLE: covers(findings.recoverable.loss.interval(), 0)}


def weak_model_trial(rng, world):
    """The model sees the embeddings through noise, so a probe leads it by about 20 points."""
    table = table_of_world(world, rng)
    predicted = (table.embeddings[:, :3] + 1.5 * rng.normal(size=(len(table), 3))).argmax(axis=1)
    findings = examined(replace(table, logged=Predictions(names=table.classes, predicted=predicted)), rng)
    return without_a_loss(findings) | {RECOVERABLE: covers(findings.recoverable.loss.interval(), 0)}


RECOVERABLE = "coverage of the recoverable"
MOVING_SHARES = np.linspace([8, 4, 2, 1, 1], [1, 1, 2, 4, 8], 12)
LONG_TAIL = np.geomspace(250, 1, 15)
LOGS_WITHOUT_A_LOSS = {
    "12 months of 200 images, a collapse with its dates shuffled": (shuffled_trial, 15),
    "24 months of 400 images, 20 classes, 99% correct": (
        partial(steady_trial, accuracy=steady(24, 20, 0.98, 0.999), images=400),
        0,
    ),
    "the hard classes become rare": (partial(steady_trial, accuracy=steady(12, 5), shares=MOVING_SHARES), 0),
    "the hard classes become common": (
        partial(steady_trial, accuracy=steady(12, 5, 0.5), shares=MOVING_SHARES[::-1]),
        10,
    ),
    "20 owners of 15 images a month": (
        partial(steady_trial, accuracy=steady(12, 5), images=300, per_owner=15, owner_effect=1.5),
        10,
    ),
    "15 cameras at a time, each for three months": (cameras_trial, 0),
    "15 classes, from a quarter of the images to a thousandth": (
        partial(steady_trial, accuracy=steady(4, 15), images=1000, shares=LONG_TAIL),
        0,
    ),
    "a tenth of 600 images a month labelled": (
        partial(steady_trial, accuracy=steady(6, 4), images=600, labelled=0.1),
        0,
    ),
}
WORLDS = {
    "300 labels a period": World(((100, 100, 100),) * 2),
    "18 owners of 15 images, then 60": World(((8, 6, 4), (20, 20, 20)), 15, 0.5),
}
COLLAPSE = [false_alarms("another class"), coverage("coverage of its loss")]

SIMULATIONS = [
    *(
        Simulation("`audit` of a log without a loss", case, trial, NOTHING_FOUND, quick_trials)
        for case, (trial, quick_trials) in LOGS_WITHOUT_A_LOSS.items()
    ),
    Simulation(
        "`audit` of a log in which one of 8 classes falls to 20%",
        "12 months of 200 images",
        collapse_trial,
        [power(0.85, "class and month"), *COLLAPSE],
        quick_trials=15,
    ),
    Simulation(
        "`audit` of a log in which one of 8 classes falls to 20%",
        "12 months of 200 owners of 5 images",
        partial(collapse_trial, images=1000, per_owner=5, owner_effect=0.3),
        [power(0.85, "class and month"), *COLLAPSE],
        quick_trials=0,
    ),
    Simulation(
        "`audit` of a log that falls from 90% to 70%",
        "1,000 images a month of those 15 classes",
        long_tail_trial,
        [power(0.8, "any alarm"), coverage()],
        quick_trials=10,
    ),
    *(
        Simulation(
            "`--fail-on ageing` over 24 monthly reruns",
            f"no loss, periods of {name}",
            partial(reruns_trial, months_each=months_each),
            [Check("any alarm", at_most=0.05)],
            quick_trials,
        )
        for name, months_each, quick_trials in [("a month", 1, 10), ("a quarter", 3, 0), ("a year", 12, 0)]
    ),
    Simulation(
        "`--fail-on ageing` over 24 monthly reruns",
        "a loss of 15 points in the second year, 300 images a month",
        partial(reruns_trial, months_each=1, loss=0.15),
        [power(0.8, "any alarm")],
        quick_trials=5,
    ),
    *(
        Simulation(
            subject,
            case,
            partial(trial, world=world),
            [*NOTHING_FOUND, coverage(RECOVERABLE)],
            quick_trials=4 if world.images_each == 1 else 0,
        )
        for subject, trial in [
            ("`audit` of a probe without a loss", probe_trial),
            ("`audit` of a model that the backbone leads, without a loss", weak_model_trial),
        ]
        for case, world in WORLDS.items()
    ),
    Simulation(
        "`audit`'s slices",
        "12 slices of 100 images a period, no loss",
        slices_trial,
        [false_alarms("any clear loss"), coverage()],
        quick_trials=10,
    ),
    Simulation("`audit`'s overconfidence", "100 images", calibration_trial, [coverage()], quick_trials=20),
]
