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
from vct107_bench.auditing.findings.examine import examine
from vct107_bench.auditing.findings.own_time import with_own_time
from vct107_bench.auditing.findings.scores import Scores, own_period
from vct107_bench.auditing.reading.training import with_training
from vct107_bench.auditing.user_model import run_classifier
from vct107_bench.models import learning
from vct107_bench.models.classifier import EmbeddingClassifier
from vct107_bench.models.model_file import Examples

AGEING, STABLE = '"ageing"', '"stable"'
SPEC = EncoderSpec.precomputed("simulated")


def model_of_first_period(table, folder):
    rows = table.in_period(0)
    model = learning.untrained("accumulate", 10.0, table.classes, SPEC, SPEC.model, "cpu")
    examples = Examples(table.embeddings[rows], table.label[rows], np.full(len(rows), ""))
    learning.learn(model, table.periods[0], examples)
    model.write(folder / "model.npz")
    return EmbeddingClassifier(folder / "model.npz", "cpu")


def true_loss(classifier, means, owner_effect, rng):
    """Return this very model's loss, on so many new images that it is exact to a quarter of a point."""
    fresh = drifting_table(rng, means, 60_000, owner_effect=owner_effect)
    is_correct = classifier.scores_of_embeddings(fresh.embeddings).argmax(axis=1) == fresh.label
    return is_correct[fresh.period == 0].mean() - is_correct[fresh.period == 1].mean()


def trial(rng, turn, images, width=8, separation=2.0, per_owner=1, owner_effect=0.0):
    means = class_means([0, turn], width=width, separation=separation)
    table = replace(drifting_table(rng, means, images, per_owner, owner_effect), encoder_spec=SPEC)
    with TemporaryDirectory() as folder:
        classifier = model_of_first_period(table, Path(folder))
        table, predictions = run_classifier(classifier, with_training(table, table.periods[0]), Path(folder))
    scores = with_own_time(Scores(table, predictions, own_period(table)), classifier, rng)
    findings = examine(scores, 0.02, Probing(shots=200, repeats=4), rng)
    truth = true_loss(classifier, means, owner_effect, rng) if turn else 0
    return {
        AGEING: findings.verdict == "ageing",
        STABLE: findings.verdict == "stable",
        "coverage": covers(findings.loss_since_training.interval(), truth),
    }


NO_LOSS = [false_alarms(AGEING), coverage()]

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
