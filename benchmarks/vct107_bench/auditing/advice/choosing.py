"""The images of the latest period whose labels are worth the most."""

import numpy as np

from vct107_bench.auditing.advice.history import embeddings_of, labelled, training_rows
from vct107_bench.auditing.table import AuditTable, Predictions, Rows
from vct107_bench.data.sampling import ranks_within
from vct107_bench.learners.few_labels import MAX_POOL, choose_to_label


def choose_rows(
    table: AuditTable, predictions: Predictions, budget: int, C: float, rng: np.random.Generator
) -> Rows:
    """Return unlabelled rows of the latest period or, if it has none, those that would have been chosen."""
    is_latest = table.period == len(table.periods) - 1
    is_candidate = is_latest
    if (is_latest & ~table.is_labelled).any():
        is_candidate = is_latest & ~table.is_labelled
    candidates = rng.permutation(np.flatnonzero(is_candidate))
    if not budget:
        return candidates[:0]
    if table.embeddings is None:
        return _least_sure_of_each_class(table, predictions, candidates)[:budget]
    old, pool = training_rows(table, ~is_candidate), np.sort(candidates[: max(MAX_POOL, budget)])
    return pool[
        choose_to_label(labelled(table, old), embeddings_of(table, pool), budget, len(table.classes), C)
    ]


def _least_sure_of_each_class(table: AuditTable, predictions: Predictions, rows: Rows) -> Rows:
    """Order rows so that the predicted classes take turns, each with new owners and low confidence first."""
    if predictions.confidence is not None:
        rows = rows[np.argsort(predictions.confidence[rows], kind="stable")]
    rows = rows[np.argsort(ranks_within(table.group[rows]), kind="stable")]
    return rows[np.argsort(ranks_within(predictions.predicted[rows]), kind="stable")]
