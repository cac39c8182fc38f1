"""Embeddings that drift by a known amount, and the advice on a probe of their first period."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from support.audit_tables import table_of
from vct107_bench.auditing.advice import advise
from vct107_bench.auditing.table import NO_LABEL, Predictions
from vct107_bench.learners import NoUpdate
from vct107_bench.statistics.cross_validation import FOLDS, draw_folds


def class_means(turns, classes=3, width=8, separation=2.0):
    """Return the means, as (periods, classes, width). At a turn of 1, a class is where another was."""
    start = separation * np.eye(classes, width)
    return np.array([(1 - turn) * start + turn * np.roll(start, 1, axis=0) for turn in turns])


def drifting_table(rng, means, images=150, per_owner=1, owner_effect=0.0):
    """Return `images` of each period around its `means`. An owner has `per_owner` of one class and period."""
    n_periods, n_classes, width = means.shape
    owners = images // per_owner
    owner = np.repeat(np.arange(n_periods * owners), per_owner)
    label, period = owner % n_classes, owner // owners
    noise = (
        rng.normal(size=(len(owner), width)) + owner_effect * rng.normal(size=(owner[-1] + 1, width))[owner]
    )
    return table_of(label, period, owner, embeddings=(means[period, label] + noise).astype(np.float32))


def without_last_labels(table):
    return replace(table, label=np.where(table.period == table.period.max(), NO_LABEL, table.label))


def probe_predictions(table, rng):
    """Return the predictions of a probe of the first period, out of fold."""
    folds, predicted = draw_folds(table.period, table.group, rng), np.zeros(len(table), np.int64)
    for fold in range(FOLDS):
        train = (folds != fold) & (table.period == 0) & table.is_labelled
        probe = NoUpdate().fit(table.embeddings[train], table.label[train])
        predicted[folds == fold] = probe.predict(table.embeddings[folds == fold])
    return Predictions(names=table.classes, predicted=predicted)


def advice_on(table, predictions=None, seed=0, **options):
    rng = np.random.default_rng(seed)
    defaults = {
        "baseline": 0,
        "is_probe": predictions is None,
        "budget": 30,
        "tolerance": 0.02,
        "retrain_cost": 0.02,
        "out": Path("audit"),
    }
    return advise(table, predictions or probe_predictions(table, rng), rng=rng, **defaults | options)
