"""The labelled history that advice is tested on, and the settings that its earlier part suggests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107_bench.auditing.table import AuditTable, Mask, Rows
from vct107_bench.data.sampling import ranks_within
from vct107_bench.learners import NoUpdate
from vct107_bench.learners.period_probe import Labelled, best_probe
from vct107_bench.learners.registry import make_learner
from vct107_bench.models.retraining import batches_for, within_shots
from vct107_bench.results.matrix import balanced_accuracy
from vct107_bench.statistics.cross_validation import draw_folds
from vct107_bench.statistics.owners import MIN_OWNERS

# They keep no old images, and fit in a blink. The first is taken where earlier periods cannot tell.
CONTINUAL_LEARNERS = "fecam-within", "slda", "ncm"
MIN_IMAGES = 30

_C_GRID = 3.0, 10.0, 30.0, 100.0, 300.0
_MAX_ROWS = 5000  # Of one fit.
_MAX_ROWS_TIMES_CLASSES = 300_000
_MIN_ROWS_OF_A_CLASS = 10


class Settings(NamedTuple):
    """The probe's inverse L2 strength, and the continual learner."""

    C: float = NoUpdate().C
    continual_learner: str = CONTINUAL_LEARNERS[0]


def embeddings_of(table: AuditTable, rows: Rows) -> NDArray[np.float32]:
    if table.embeddings is None:
        raise ValueError("The table has no embeddings.")
    return table.embeddings[rows]


def labelled(table: AuditTable, rows: Rows) -> Labelled:
    return Labelled(embeddings_of(table, rows), table.label[rows])


def trainable_periods(table: AuditTable, rows: Mask) -> list[int]:
    """Return the periods in which some rows are enough to train a model on."""
    labels = [table.label[rows & (table.period == period)] for period in range(len(table.periods))]
    return [period for period, own in enumerate(labels) if len(own) >= MIN_IMAGES and len(np.unique(own)) > 1]


def testable_periods(table: AuditTable, rows: Mask) -> list[int]:
    """Return those that also have enough owners to hold some out."""
    return [
        period
        for period in trainable_periods(table, rows)
        if len(np.unique(table.group[rows & (table.period == period)])) >= MIN_OWNERS
    ]


def training_rows(table: AuditTable, rows: Mask) -> Rows:
    """Return the labelled rows that `fit` would learn, or a sample of each class if they are very many."""
    return affordable(table, learnable_rows(table, rows))


def learnable_rows(table: AuditTable, rows: Mask) -> Rows:
    return within_shots(np.flatnonzero(rows & table.is_labelled), table.label, table.period)


def affordable(table: AuditTable, rows: Rows) -> Rows:
    """Cut the largest classes down until a probe of the rows takes about a second."""
    classes = len(table.classes)
    allowed = max(min(_MAX_ROWS, _MAX_ROWS_TIMES_CLASSES // classes), _MIN_ROWS_OF_A_CLASS * classes)
    if len(rows) <= allowed:
        return rows
    ranks = ranks_within(table.label[rows], np.random.default_rng(0))
    return np.sort(rows[np.argsort(ranks, kind="stable")[:allowed]])


def retrain_and_predict(table: AuditTable, learner: str, C: float, train: Rows, test: Rows) -> Rows:
    """Return the predictions for `test` of a learner that learned `train` as it would in `fit`."""
    if not len(train):
        return np.full(len(test), -1)
    model = make_learner(learner, 0, C)
    for batch in batches_for(learner, train, table.period):
        model.partial_fit(*labelled(table, batch), classes=np.arange(len(table.classes)))
    return np.asarray(model.predict(embeddings_of(table, test)))


def choose_settings(table: AuditTable, before: int, rng: np.random.Generator) -> Settings:
    """Choose on the periods before the given one, by holding out a third of the owners of the last."""
    is_known = table.is_labelled & (table.period < before)
    if not (periods := testable_periods(table, is_known)):
        return Settings()
    last = np.flatnonzero(is_known & (table.period == periods[-1]))
    held_out = last[draw_folds(table.label[last], table.group[last], rng) == 0]
    train = training_rows(table, is_known & ~np.isin(table.group, table.group[held_out]))
    held_out = affordable(table, held_out[np.isin(table.label[held_out], table.label[train])])
    if not len(held_out):
        return Settings()
    C = best_probe(labelled(table, train), labelled(table, held_out), len(table.classes), "cpu", _C_GRID).C

    def accuracy(learner: str) -> float:
        predictions = retrain_and_predict(table, learner, C, train, held_out)
        return balanced_accuracy(predictions, table.label[held_out])

    return Settings(C, max(CONTINUAL_LEARNERS, key=accuracy))
