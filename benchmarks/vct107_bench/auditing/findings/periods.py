"""The model's accuracy in each period, and how well its confidence matches that."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vct107_bench.auditing.findings.scores import Scores
from vct107_bench.auditing.findings.stored import ACCURACY, as_json
from vct107_bench.auditing.table import ABSTAINED
from vct107_bench.statistics.estimates import Estimate
from vct107_bench.statistics.owners import accuracy_of

_IMAGES_PER_BIN, _MAX_BINS = 100, 15


class Calibration(NamedTuple):
    """Confidence against plain accuracy, on the labelled images that the model gave both for."""

    confidence: float
    overconfidence: Estimate  # The mean confidence less the accuracy.
    error: float  # The expected calibration error, over bins of equal size.


@dataclass(frozen=True, kw_only=True)
class PeriodFinding:
    """One period. It has no accuracy if none of its labelled images is a fair test."""

    period: str
    images: int
    read: int  # All other counts are of the data, of which this many images may be a sample.
    labelled: int
    trained_on: int
    abstained: int
    accuracy: Estimate | None  # It weighs alike the classes that the period has.
    plain_accuracy: Estimate | None
    calibration: Calibration | None

    def to_dict(self) -> dict[str, Any]:
        accuracy, plain = as_json(self.accuracy, ACCURACY), as_json(self.plain_accuracy, ACCURACY)
        calibration = None
        if self.calibration:
            overconfidence = as_json(self.calibration.overconfidence)
            calibration = self.calibration._asdict() | {"overconfidence": overconfidence}
        return {
            "period": self.period,
            "images": self.images,
            "read": self.read,
            "labelled": self.labelled,
            "accuracy": accuracy["value"],
            "interval": accuracy["interval"],
            "plain_accuracy": plain["value"],
            "plain_interval": plain["interval"],
            "trained_on": self.trained_on,
            "abstained": self.abstained,
            "calibration": calibration,
        }


def period_findings(scores: Scores) -> list[PeriodFinding]:
    table, found = scores.table, []
    for index, period in enumerate(table.periods):
        own, has_labels = table.in_period(index), len(scores.rows[index]) > 0
        found.append(
            PeriodFinding(
                period=period,
                images=table.count(own),
                read=len(own),
                labelled=table.count(own[table.is_labelled[own]]),
                trained_on=table.count(own[table.is_trained_on[own]]),
                abstained=table.count(own[scores.predictions.predicted[own] == ABSTAINED]),
                accuracy=scores.accuracy(index) if has_labels else None,
                plain_accuracy=scores.accuracy(index, balanced=False) if has_labels else None,
                calibration=calibration_of(scores, index),
            )
        )
    return found


def calibration_of(scores: Scores, period: int) -> Calibration | None:
    predictions, rows = scores.predictions, scores.rows[period]
    if predictions.confidence is None:
        return None
    rows = rows[~np.isnan(predictions.confidence[rows]) & (predictions.predicted[rows] != ABSTAINED)]
    if not len(rows):
        return None
    confidence = predictions.confidence[rows]
    gaps = confidence - (predictions.predicted[rows] == scores.table.label[rows])
    # Small bins would measure their own noise. Equal confidences share a bin, whatever the order of the rows.
    n_bins = int(np.clip(len(rows) // _IMAGES_PER_BIN, 1, _MAX_BINS))
    bins = np.searchsorted(np.quantile(np.sort(confidence), np.arange(1, n_bins) / n_bins), confidence)
    weights = scores.table.shares(rows)
    error = float(np.abs(np.bincount(bins, weights * gaps)).sum())
    return Calibration(
        float(weights @ confidence), accuracy_of(gaps, scores.table.group[rows], weights=weights), error
    )
