"""Replaying each action in a labelled period, with every owner on one side of each split."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vct107_bench.auditing.advice import history
from vct107_bench.auditing.advice.actions import (
    CONTINUAL,
    DO_NOTHING,
    LABEL_CHOSEN,
    RETRAIN_ALL,
    RETRAIN_LATEST,
)
from vct107_bench.auditing.advice.history import Settings, embeddings_of, labelled, training_rows
from vct107_bench.auditing.table import AuditTable, Floats, Mask, Predictions, Rows
from vct107_bench.learners.few_labels import MAX_POOL, choose_to_label, fit_with_few
from vct107_bench.models.retraining import PROBE
from vct107_bench.statistics.cross_validation import FOLDS, cross_validated, draw_folds
from vct107_bench.statistics.estimates import Estimate
from vct107_bench.statistics.owners import balanced_weights

# A probe of only what the user's model could have learned. What it gains is owed to the backbone.
OLD_PROBE = "old-probe"

_REPEATS = 2


class Replay(NamedTuple):
    """The moment of the history at which the actions are replayed.

    If the latest period has labels, it is the `tested` one, and retraining learns its other owners.
    Otherwise retraining can only learn the past, so the replay also stops short of the tested period.
    """

    tested: int
    retrained_on: int | None  # The last period that retraining learns, if there is one worth learning.
    old_rows: Mask | None  # What a user's model could have learned. A probe has none.


@dataclass(frozen=True, eq=False)
class Backtest:
    """Which test images each action got right."""

    correct: dict[str, Floats]  # By action, of shape (n_repeats, n_images).
    folds: Rows  # Of the same shape.
    label: Rows
    group: Rows
    labels_spent: int  # By the action that chooses them, in the fold with the fewest to choose from.

    def gain(self, action: str, over: str = DO_NOTHING) -> Estimate:
        """Return the class-balanced accuracy that one action adds to another's."""
        differences, weights = self.correct[action] - self.correct[over], balanced_weights(self.label)
        return cross_validated(differences, self.folds, weights, self.label, self.group, 1 - 1 / FOLDS)


def run_backtest(
    table: AuditTable,
    predictions: Predictions,
    replay: Replay,
    settings: Settings,
    budget: int,
    rng: np.random.Generator,
) -> Backtest:
    """Cross-validate the actions over the owners of the tested period. No later row is used."""
    in_period = np.flatnonzero(table.is_scored & (table.period == replay.tested))
    rows = history.affordable(table, in_period)
    label, group = table.label[rows], table.group[rows]
    folds = np.array([draw_folds(label, group, rng) for _ in range(_REPEATS)])
    correct = {DO_NOTHING: np.tile(predictions.predicted[rows] == label, (_REPEATS, 1)).astype(float)}
    labels_spent = budget
    for repeat, fold in np.ndindex(_REPEATS, FOLDS):
        is_test = folds[repeat] == fold
        test = rows[is_test]
        is_known = (table.period <= replay.tested) & ~np.isin(table.group, group[is_test])
        answers = replay_actions(table, replay, settings, budget, is_known, test, rng)
        in_pool = is_known & table.is_labelled & (table.period == replay.tested)
        labels_spent = min(labels_spent, int(in_pool.sum()))
        for action, predicted in answers.items():
            outcomes = correct.setdefault(action, np.zeros(folds.shape))
            outcomes[repeat, is_test] = predicted == label[is_test]
    return Backtest(correct, folds, label, group, labels_spent)


def replay_actions(
    table: AuditTable,
    replay: Replay,
    settings: Settings,
    budget: int,
    is_known: Mask,
    test: Rows,
    rng: np.random.Generator,
) -> dict[str, Rows]:
    """Return each action's predictions for `test`, when only the known rows may be learned."""
    answers = _after_retraining(table, replay, settings, is_known, test)
    if budget:
        old = training_rows(table, is_known & (table.period < replay.tested))
        pool = rng.permutation(np.flatnonzero(is_known & (table.period == replay.tested)))
        answers[LABEL_CHOSEN] = _after_labelling(table, old, pool, test, budget, settings.C)
    return answers


def _after_retraining(
    table: AuditTable, replay: Replay, settings: Settings, is_known: Mask, test: Rows
) -> dict[str, Rows]:
    """Return the predictions for `test` after each way of retraining."""
    plans = {}
    if replay.old_rows is not None:
        plans[OLD_PROBE] = PROBE, replay.old_rows
    if replay.retrained_on is not None:
        plans[RETRAIN_LATEST] = PROBE, table.period == replay.retrained_on
        plans[RETRAIN_ALL] = PROBE, table.period <= replay.retrained_on
        plans[CONTINUAL] = settings.continual_learner, table.period <= replay.retrained_on
    return {
        action: history.retrain_and_predict(
            table, learner, settings.C, training_rows(table, is_known & is_learned), test
        )
        for action, (learner, is_learned) in plans.items()
    }


def _after_labelling(table: AuditTable, old: Rows, pool: Rows, test: Rows, budget: int, C: float) -> Rows:
    """Return the predictions for `test` after the labels of the chosen images of `pool` are revealed."""
    candidates = np.sort(pool[table.is_labelled[pool]][: max(MAX_POOL, budget)])
    earlier, classes = labelled(table, old), len(table.classes)
    chosen = candidates[choose_to_label(earlier, embeddings_of(table, candidates), budget, classes, C)]
    rest = embeddings_of(table, pool[~np.isin(pool, chosen)][:MAX_POOL])
    probe = fit_with_few(earlier, labelled(table, chosen), rest, classes, C)
    return np.asarray(probe.predict(embeddings_of(table, test)))
