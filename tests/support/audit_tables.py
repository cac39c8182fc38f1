"""Tables for audits: made of arrays, simulated with a known accuracy, or read from the real test data."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from vct107.utils.periods import Calendar
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.table import NO_LABEL, AuditTable, Predictions
from vct107_bench.auditing.text_column import TextColumn

REAL_PERIODS = {
    "arcade": ["1975-1986", "1987-1992", "1993-2006"],
    "cars": ["1993-2002", "2006-2009", "2012"],
    "flickr-flowers": ["2007-2009", "2010-2012", "2013-2015"],
}


def months(count):
    return [f"{2020 + month // 12}-{month % 12 + 1:02}" for month in range(count)]


def table_of(label, period, owner=None, **fields):
    """Return a table of monthly periods. Labels, periods and owners are numbers."""
    label, period = np.asarray(label), np.asarray(period)
    periods = fields.pop("periods", None) or months(period.max() + 1)
    nothing = TextColumn.empty(len(label))
    defaults = {
        "name": "simulated",
        "classes": [f"class {number:03}" for number in range(label.max() + 1)],
        "id": TextColumn.of(f"image-{row}" for row in range(len(label))),
        "date": Dates.of(months(period.max() + 1)).take(period),
        "owner": nothing if owner is None else TextColumn.of(f"owner-{each}" for each in owner),
        "path": nothing,
        "is_trained_on": np.zeros(len(label), bool),
        "is_handpicked": np.zeros(len(label), bool),
    }
    return AuditTable(label=label, period=period, periods=periods, **defaults | fields)


def simulated_log(rng, accuracy, images=200, shares=None, per_owner=1, owner_effect=0.0, labelled=1.0):
    """Return a log with `images` rows a month, whose `accuracy` has the shape (periods, classes).

    An owner has `per_owner` images of one class and month, and `owner_effect` is their spread in logits.
    """
    n_classes = accuracy.shape[1]
    shares = np.ones(accuracy.shape) if shares is None else np.broadcast_to(shares, accuracy.shape)
    owners = images // per_owner
    label = np.concatenate([rng.choice(n_classes, owners, p=share / share.sum()) for share in shares])
    owner = np.repeat(np.arange(len(label)), per_owner)
    label, period = label[owner], owner // owners
    effects = owner_effect * rng.normal(size=owner.max() + 1)
    chance = expit(logit(accuracy[period, label]) + effects[owner])
    is_correct = rng.random(len(label)) < chance
    predicted = np.where(is_correct, label, (label + rng.integers(1, n_classes, len(label))) % n_classes)
    confidence = expit(1 + 1.5 * is_correct + rng.normal(size=len(label)))
    classes = [f"class {number:03}" for number in range(n_classes)]
    return table_of(
        np.where(rng.random(len(label)) < labelled, label, NO_LABEL),
        period,
        owner if per_owner > 1 else None,
        classes=classes,
        logged=Predictions(names=classes, predicted=predicted, confidence=confidence),
    )


def real_table(folder):
    """Return the manifest and the embeddings of a folder of the test data, in its usual periods."""
    periods = REAL_PERIODS[folder.name]
    rows = pd.read_csv(folder / "manifest.csv", dtype=str, keep_default_na=False)
    calendar = Calendar(periods)
    rows["period"] = [calendar.period_of(date) if date else None for date in rows["uploaded"]]
    rows = rows.dropna(subset="period").drop_duplicates("id")
    classes, label = np.unique(rows["label"].to_numpy(object), return_inverse=True)
    return table_of(
        label,
        rows["period"].map(periods.index).to_numpy(),
        rows["owner"],
        name=folder.name,
        classes=classes.tolist(),
        periods=periods,
        id=TextColumn.of(rows["id"]),
        date=Dates.of(rows["uploaded"]),
        path=TextColumn.of(rows["path"]),
        embeddings=np.load(folder / "dinov2-small.npy")[rows.index].astype(np.float32),
        readers=[(folder / path).read_bytes for path in rows["path"]],
    )
