"""The model that is audited when the user brings none: a linear probe of the first period."""

import numpy as np
from scipy.special import softmax

from vct107.maths.similarity import unit
from vct107.utils.errors import InputError
from vct107_bench.ageing.losses import MIN_OWNERS_OF_A_CLASS, Probing, TwoPeriods, hold_out
from vct107_bench.auditing.findings.scores import Repeats, Scores, own_period
from vct107_bench.auditing.table import AuditTable, Predictions
from vct107_bench.learners.period_probe import Labelled, best_probe
from vct107_bench.statistics.cross_validation import FOLDS, draw_folds


def score_probe(table: AuditTable, probing: Probing, rng: np.random.Generator) -> Scores:
    """Predict every image with probes of the first period that never saw its owner.

    The predictions are those of the first repeat, so that they are one model's and no ensemble's.
    """
    assert table.embeddings is not None
    baseline, embeddings = own_period(table), unit(table.embeddings)
    own = np.flatnonzero(table.is_scored & (table.period == baseline))
    images = TwoPeriods(embeddings[own], table.label[own], np.zeros(len(own), bool), table.group[own])
    _check_learnable(table, baseline, images)

    folds = np.zeros((probing.repeats, len(table)), np.int8)
    correct = np.zeros(folds.shape, bool)
    probabilities = np.zeros((len(table), len(table.classes)), np.float32)
    owners_trained_on = []
    for repeat in range(probing.repeats):
        fold_of_owner = rng.integers(FOLDS, size=table.group.max() + 1)
        fold_of_owner[images.owner] = draw_folds(images.label, images.owner, rng)
        folds[repeat] = fold_of_owner[table.group]
        for fold in range(FOLDS):
            is_test = folds[repeat] == fold
            train, validation = hold_out(images, np.flatnonzero(~is_test[own]), probing.shots, rng)
            sets = [Labelled(images.embeddings[rows], images.label[rows]) for rows in (train, validation)]
            probe = best_probe(sets[0], sets[1], len(table.classes), probing.device)
            scores = embeddings[is_test] @ probe.coef_.T + probe.intercept_
            correct[repeat, is_test] = scores.argmax(axis=1) == table.label[is_test]
            owners_trained_on.append(images.owners_by_cell(train))
            if repeat == 0:
                probabilities[is_test] = softmax(scores, axis=1)

    predictions = Predictions(
        names=table.classes,
        predicted=probabilities.argmax(axis=1),
        confidence=probabilities.max(axis=1).astype(np.float64),
        probabilities=probabilities,
    )
    trained_share = (np.mean(owners_trained_on, axis=0) / images.owners_by_cell().clip(1)).max()
    return Scores(table, predictions, baseline, Repeats(correct, folds, float(trained_share)))


def _check_learnable(table: AuditTable, baseline: int, images: TwoPeriods) -> None:
    if np.count_nonzero(images.owners_by_cell()[:, 0] >= MIN_OWNERS_OF_A_CLASS) >= 2:
        return
    problem = (
        f"Without --model, the audit trains a probe on {table.periods[baseline]}, which needs two classes"
    )
    if np.count_nonzero(np.bincount(images.label) >= MIN_OWNERS_OF_A_CLASS) < 2:
        raise InputError(f"{problem} with labelled images. Label some, or choose other --periods.")
    raise InputError(
        f"{problem} with {MIN_OWNERS_OF_A_CLASS} owners each, near copies aside. Choose a longer first "
        "period with --periods, or do without owners with --column owner=."
    )
