"""How often to retrain: each schedule is replayed on a matrix of training periods by later test periods."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize

from vct107.utils.console import count
from vct107_bench.auditing.advice.history import embeddings_of, testable_periods
from vct107_bench.auditing.advice.ranking import lower_bound
from vct107_bench.auditing.table import AuditTable, Floats, Mask, Rows
from vct107_bench.data.sampling import ranks_within
from vct107_bench.results.blocks import Table, points, with_interval
from vct107_bench.statistics.cross_validation import draw_folds
from vct107_bench.statistics.estimates import Estimate
from vct107_bench.statistics.owners import balanced_weights, owner_variance

DEFAULT_RETRAIN_COST_POINTS = 2.0
MIN_PERIODS = 3

_INTERVALS = 1, 2, 3, 4, 6, 12, 24
_MAX_PERIODS = 48  # The latest ones.
_MAX_ROWS_OF_A_PERIOD = 2000


class Alternative(NamedTuple):
    """One schedule. Its figures are fractions of class-balanced accuracy, as a mean over the periods."""

    every: int | None  # The periods between two retrainings, or None for never.
    gain: Estimate  # Over never retraining.
    cost: float

    @property
    def net_gain(self) -> float:
        return self.gain.value - self.cost

    @property
    def in_words(self) -> str:
        if self.every is None:
            return "never"
        return "every period" if self.every == 1 else f"every {self.every} periods"


@dataclass(frozen=True)
class Schedule:
    """The schedule that paid best in the history, and the others that were tried.

    Attributes
    ----------
    best : Alternative
        The one with the largest net gain, among those whose gain is not chance. Else it is never.
    alternatives : list of Alternative
        From the most frequent to never.
    retrain_cost : float
        The accuracy for one period that one retraining is worth, as a fraction.
    periods : int
        The number of labelled periods that were replayed.
    """

    best: Alternative
    alternatives: list[Alternative]
    retrain_cost: float
    periods: int

    @property
    def sentence(self) -> str:
        price = f"If one retraining is worth {points(self.retrain_cost)} points of accuracy for one period"
        history = f"over your {self.periods} labelled periods"
        if self.best.every is None:
            return f"{price}, no regular retraining is shown to have paid {history}."
        return (
            f"{price}, retrain {self.best.in_words}: {history}, that would have added "
            f"{points(self.best.gain.value)} points on average, at a cost of {points(self.best.cost)}."
        )

    def table(self) -> Table:
        """Return the alternatives, in points of accuracy for each period."""
        rows = [
            [
                each.in_words,
                with_interval(each.gain.value, each.gain.interval() if each.every else None),
                points(each.cost),
                points(each.net_gain),
            ]
            for each in self.alternatives
        ]
        return Table(["retrain", "gain (points)", "cost (points)", "gain less cost"], rows)

    def to_dict(self) -> dict[str, object]:
        alternatives = [
            {"every": each.every, "gain": each.gain.value, "cost": each.cost} for each in self.alternatives
        ]
        return {"every": self.best.every, "retrain_cost": self.retrain_cost, "alternatives": alternatives}


def plan_schedule(
    table: AuditTable, baseline: int, retrain_cost: float, rng: np.random.Generator
) -> Schedule | str:
    """Return how often to retrain, or a sentence on why that cannot be told.

    A retraining fits a ridge classifier on the period that has just ended, and serves until the next one.
    A third of the owners are never trained on, and give every score.
    """
    if table.embeddings is None:
        return "How often to retrain cannot be told from a log, which does not show what retraining gains."
    is_used = table.is_labelled & ~table.is_handpicked & (table.period >= baseline)
    periods = testable_periods(table, is_used)[-_MAX_PERIODS:]
    if len(periods) < MIN_PERIODS:
        return (
            f"How often to retrain cannot be told from {count(len(periods), 'period')} with enough labels "
            f"and owners. It takes {MIN_PERIODS}."
        )
    rows = np.concatenate([_sample(table, is_used & (table.period == each), rng) for each in periods])
    step = np.searchsorted(periods, table.period[rows])
    cells = step * len(table.classes) + table.label[rows]
    is_held_out = draw_folds(cells, table.group[rows], rng) == 0
    is_test = is_held_out & (step > 0) & table.is_scored[rows]
    train = [rows[~is_held_out & (step == each)] for each in range(len(periods) - 1)]
    if not is_test.any() or any(len(np.unique(table.label[each])) < 2 for each in train):
        return "How often to retrain cannot be told, since too few owners are left to train on or to test."
    test, step, cells = rows[is_test], step[is_test], cells[is_test]
    correct = _correct_by_training_period(table, train, test, step)
    weights = _weights(step, table.label[test])
    alternatives = []
    for every in [each for each in _INTERVALS if each <= len(periods) - 2]:
        gains = _served(correct, step, every) - correct[0]
        gain = Estimate.of(float(weights @ gains), owner_variance(gains, weights, cells, table.group[test]))
        retrainings = (len(periods) - 2) / every
        alternatives.append(Alternative(every, gain, retrain_cost * retrainings / (len(periods) - 1)))
    never = Alternative(None, Estimate(0.0, 0.0, np.inf), 0.0)
    shown = [each for each in alternatives if lower_bound(each.gain, len(alternatives)) > 0]
    best = max([never, *shown], key=lambda each: each.net_gain)
    return Schedule(best, [*alternatives, never], retrain_cost, len(periods))


def _sample(table: AuditTable, is_candidate: Mask, rng: np.random.Generator) -> Rows:
    """Return a period's rows, less some of its largest classes if they are very many."""
    rows = np.flatnonzero(is_candidate)
    return rows[np.argsort(ranks_within(table.label[rows], rng), kind="stable")[:_MAX_ROWS_OF_A_PERIOD]]


def _correct_by_training_period(table: AuditTable, train: list[Rows], test: Rows, step: Rows) -> Floats:
    """Return whether each period's model (rows) gets each test image (columns) of a later period right."""
    correct, embeddings = np.zeros((len(train), len(test))), normalize(embeddings_of(table, test))
    for index, rows in enumerate(train):
        model = RidgeClassifier(class_weight="balanced")
        model.fit(normalize(embeddings_of(table, rows)), table.label[rows])
        if (is_later := step > index).any():
            correct[index, is_later] = model.predict(embeddings[is_later]) == table.label[test[is_later]]
    return correct


def _served(correct: Floats, step: Rows, every: int) -> Floats:
    """Return each image's chance of a right answer under a schedule, whichever period that starts with.

    The model in service is equally likely to be any of the last `every`, and is the first until one is made.
    """
    images = np.arange(len(step))
    return np.asarray(np.mean([correct[(step - age).clip(0), images] for age in range(1, every + 1)], axis=0))


def _weights(step: Rows, label: Rows) -> Floats:
    """Return weights that sum to 1, and count all periods alike, and all classes within a period."""
    weights, steps = np.zeros(len(step)), np.unique(step)
    for each in steps:
        weights[step == each] = balanced_weights(label[step == each]) / len(steps)
    return weights
