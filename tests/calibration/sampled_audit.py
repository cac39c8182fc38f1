"""The intervals and the verdict of `audit`, when it reads only a sample of a large archive."""

from dataclasses import replace
from functools import partial

import numpy as np

from calibration.audit import AGEING, NOTHING_FOUND, examined, steady, without_a_loss
from support.audit_tables import simulated_log, table_of
from support.calibration import Simulation, coverage, covers, false_alarms, power
from vct107_bench.auditing.reading.sampling import draw_images
from vct107_bench.auditing.table import NO_LABEL

MAX_IMAGES = 3000
# The commonest class is the easiest, so that a sample without its weights would be far off.
SHARES, ACCURACY = np.geomspace(1, 300, 6) / np.geomspace(1, 300, 6).sum(), steady(4, 6, 0.5)
PLAIN, UNEVEN = "coverage of plain accuracy", "labels called uneven"


def sampled(archive):
    rows, sample = draw_images(archive, MAX_IMAGES, np.zeros(len(archive), bool))
    logged = archive.logged
    logged = replace(logged, predicted=logged.predicted[rows], confidence=logged.confidence[rows])
    table = table_of(archive.label[rows], archive.period[rows], logged=logged, sample=sample)
    return replace(table, owner=archive.owner.take(rows))


def archive_trial(rng, **log):
    findings = examined(sampled(simulated_log(rng, ACCURACY, images=10_000, shares=SHARES, **log)), rng)
    found = without_a_loss(findings) | {UNEVEN: any(findings.scores.why_biased)}
    return found | {PLAIN: covers(findings.periods[-1].plain_accuracy.interval(), SHARES @ ACCURACY[-1])}


def doubtful_labelled_trial(rng):
    archive = simulated_log(rng, ACCURACY[:2], images=20_000, shares=SHARES)
    is_labelled = rng.random(len(archive)) < np.where(archive.logged.confidence < 0.85, 0.6, 0.1)
    findings = examined(sampled(replace(archive, label=np.where(is_labelled, archive.label, NO_LABEL))), rng)
    last = findings.periods[-1]
    return {
        "coverage": covers(last.accuracy.interval(), ACCURACY[-1].mean()),
        PLAIN: covers(last.plain_accuracy.interval(), SHARES @ ACCURACY[-1]),
    }


def loss_trial(rng):
    accuracy = ACCURACY - np.array([0, 0, 0.1, 0.1])[:, None]
    findings = examined(sampled(simulated_log(rng, accuracy, images=10_000, shares=SHARES)), rng)
    return {
        AGEING: findings.verdict == "ageing",
        "coverage": covers(findings.loss_since_training.interval(), 0.1),
    }


SUBJECT = "`audit` of 3,000 of 40,000 images, in classes from 68% to 0.2%"
CHECKS = [*NOTHING_FOUND, coverage(PLAIN)]

SIMULATIONS = [
    Simulation(SUBJECT, "no loss", archive_trial, CHECKS, quick_trials=8),
    Simulation(
        SUBJECT,
        "no loss, owners of 20 images",
        partial(archive_trial, per_owner=20, owner_effect=0.5),
        NOTHING_FOUND,
        0,
    ),
    Simulation(
        SUBJECT,
        "no loss, a third labelled",
        partial(archive_trial, labelled=1 / 3),
        [*CHECKS, false_alarms(UNEVEN)],
        quick_trials=6,
    ),
    Simulation(
        SUBJECT,
        "doubtful answers labelled six times as often",
        doubtful_labelled_trial,
        [coverage(), coverage(PLAIN)],
        quick_trials=6,
    ),
    Simulation(SUBJECT, "a loss of 10 points", loss_trial, [power(0.7, AGEING), coverage()], quick_trials=0),
]
