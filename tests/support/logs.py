"""Prediction logs as users keep them, and the plain form of what an audit reads from them."""

import numpy as np
import pandas as pd

ANIMALS = ["cat", "dog", "fox"]


def monthly_log(months=6, rows=60, seed=0, accuracy=0.85, classes=ANIMALS):
    """Return a log from January 2022 on, with a time, a label, a prediction and a confidence in each row."""
    rng, n = np.random.default_rng(seed), months * rows
    month = np.repeat(np.arange(months), rows)
    label = rng.integers(len(classes), size=n)
    wrong = (label + rng.integers(1, len(classes), n)) % len(classes)
    days, seconds = rng.integers(1, 29, n), rng.integers(1, 86_400, n)
    dates = [
        f"{2022 + m // 12}-{m % 12 + 1:02}-{day:02}T{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}Z"
        for m, day, s in zip(month, days, seconds, strict=True)
    ]
    names = np.array(classes, object)
    return pd.DataFrame(
        {
            "date": dates,
            "label": names[label],
            "predicted": names[np.where(rng.random(n) < accuracy, label, wrong)],
            "confidence": rng.integers(35, 100, n) / 100,
        }
    )


def labels_of(table):
    return [table.classes[index] if index >= 0 else None for index in table.label]


def predictions_of(table):
    return [table.logged.names[index] if index >= 0 else None for index in table.logged.predicted]


def periods_of(table):
    return [table.periods[index] for index in table.period]
