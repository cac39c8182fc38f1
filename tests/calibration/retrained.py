"""The audit of a model that `fit` trained on all images of its time, where it is cross-validated."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from support.advice import class_means, drifting_table
from support.calibration import Simulation, coverage, covers, false_alarms, power
from vct107.encoder.spec import EncoderSpec
from vct107_bench.ageing.losses import Probing
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.findings.examine import examine
from vct107_bench.auditing.findings.own_time import with_own_time
from vct107_bench.auditing.findings.scores import Scores, own_period
from vct107_bench.auditing.reading.training import with_training
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.auditing.user_model import run_classifier
from vct107_bench.models import learning
from vct107_bench.models.classifier import EmbeddingClassifier
from vct107_bench.models.model_file import Examples

AGEING, STABLE, ONSET = '"ageing"', '"stable"', "an onset"
SPEC = EncoderSpec.precomputed("simulated")


def model_of_first_period(table, folder):
    rows = table.in_period(0)
    model = learning.untrained("accumulate", 10.0, table.classes, SPEC, SPEC.model, "cpu")
    examples = Examples(table.embeddings[rows], table.label[rows], np.full(len(rows), ""))
    learning.learn(model, table.periods[0], examples)
    model.write(folder / "model.npz")
    return EmbeddingClassifier(folder / "model.npz", "cpu")


def true_loss(classifier, fresh):
    """Return this very model's loss, on so many new images that it is exact to a quarter of a point."""
    is_correct = classifier.scores_of_embeddings(fresh.embeddings).argmax(axis=1) == fresh.label
    return is_correct[fresh.period == 0].mean() - is_correct[fresh.period == 1].mean()


def outcomes(table, fresh, rng):
    """Audit a model of the first period. Without `fresh` images of the same two periods, it has no loss."""
    with TemporaryDirectory() as folder:
        classifier = model_of_first_period(table, Path(folder))
        table = with_training(replace(table, encoder_spec=SPEC), table.periods[0])
        table, predictions = run_classifier(classifier, table, Path(folder))
    scores = with_own_time(Scores(table, predictions, own_period(table)), classifier, rng)
    findings = examine(scores, 0.02, Probing(shots=200, repeats=4), rng)
    truth = 0 if fresh is None else true_loss(classifier, fresh)
    return {
        AGEING: findings.verdict == "ageing",
        STABLE: findings.verdict == "stable",
        ONSET: findings.onset is not None,
        "coverage": covers(findings.loss_since_training.interval(), truth),
    }


def trial(rng, turn, images, width=8, separation=2.0, **owners):
    means = class_means([0, turn], width=width, separation=separation)
    fresh = drifting_table(rng, means, 60_000) if turn else None
    return outcomes(drifting_table(rng, means, images, **owners), fresh, rng)


def cameras_trial(rng):
    """Twelve cameras go on through both months, and each sees each class in a way of its own."""
    table = drifting_table(rng, class_means([0, 0], width=32), 300)
    camera, day = rng.integers(12, size=len(table)), rng.integers(10, 29, size=len(table))
    looks = 0.5 * rng.normal(size=(12, 3, 32)).astype(np.float32)
    table = replace(
        table,
        owner=TextColumn.of(map(str, camera)),
        date=Dates.of(f"{month}-{number}" for month, number in zip(table.date[:], day, strict=True)),
        embeddings=table.embeddings + looks[camera, table.label],
    )
    return outcomes(table, None, rng)


NO_LOSS = [false_alarms(AGEING), false_alarms(ONSET), coverage()]

SIMULATIONS = [
    Simulation("`audit` of a model of `fit`, one period later", case, run, checks, quick_trials=quick)
    for case, run, checks, quick in [
        (
            "no loss, 150 labels a period, 64 features",
            partial(trial, turn=0, images=150, width=64),
            NO_LOSS,
            0,
        ),
        (
            "no loss, 30 owners of 10 images a period",
            partial(trial, turn=0, images=300, per_owner=10, owner_effect=0.7),
            NO_LOSS,
            8,
        ),
        ("no loss, 12 fixed cameras with 300 images a period", cameras_trial, NO_LOSS, 8),
        (
            "a loss of about 3 points, 1,000 labels a period",
            partial(trial, turn=0.165, images=1000, separation=4),
            [false_alarms(STABLE), coverage()],
            0,
        ),
        (
            "a loss of about 20 points, 300 labels a period",
            partial(trial, turn=0.3, images=300),
            [power(0.8, AGEING), coverage()],
            0,
        ),
    ]
]
