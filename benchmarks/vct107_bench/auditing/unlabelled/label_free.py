"""Estimates of a period's accuracy without any label, and how far off they were on the user's own past.

Each assumes that confidence still means what it did on labelled images. An ageing model is often wrong with
confidence, so they may miss by tens of points. All are of plain accuracy, in which each image counts the
same: without labels, the classes' sizes are unknown.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from vct107_bench.auditing.table import ABSTAINED, AuditTable, Floats, Predictions
from vct107_bench.auditing.unlabelled.powered import powered_accuracy
from vct107_bench.auditing.unlabelled.selection import PeriodImages, find_selection, selection_weights

MIN_LABELS = 30  # A period with fewer gets an estimate, and serves neither to fit one nor to test one.
NO_CHANGE = "no change"


class Reference(NamedTuple):
    """The labelled images of a period that have a confidence, with weights that sum to 1."""

    confidence: Floats
    correct: Floats
    weights: Floats


def average_thresholded_confidence(reference: Reference, confidence: Floats) -> float:
    """Return the share of images above the threshold that gives the reference's accuracy (Garg et al., 2022).

    Images that tie with the threshold, as rounded confidences do, count in part.
    """
    levels, level = np.unique(reference.confidence, return_inverse=True)
    shares = np.bincount(level, reference.weights)
    below, error = np.cumsum(shares) - shares, 1 - reference.weights @ reference.correct
    index = max(0, int(np.searchsorted(below, error + 1e-9)) - 1)
    tied_right = np.clip(1 - (error - below[index]) / shares[index], 0, 1)
    return float((confidence > levels[index]).mean() + tied_right * (confidence == levels[index]).mean())


def calibrated_confidence(reference: Reference, confidence: Floats) -> float:
    """Return the mean confidence after isotonic calibration on the reference, as in NannyML's CBPE."""
    calibration = IsotonicRegression(out_of_bounds="clip")
    calibration.fit(reference.confidence, reference.correct, reference.weights)
    return float(calibration.predict(confidence).mean())


def difference_of_confidences(reference: Reference, confidence: Floats) -> float:
    """Return the reference's accuracy plus the change in mean confidence (Guillory et al., 2021)."""
    return float(
        np.clip(reference.weights @ (reference.correct - reference.confidence) + confidence.mean(), 0, 1)
    )


# Until there is a back-test, the first is used: it did best in the comparison of Garg et al.
ESTIMATORS: dict[str, Callable[[Reference, Floats], float]] = {
    "thresholded confidence (ATC)": average_thresholded_confidence,
    "calibrated confidence": calibrated_confidence,
    "difference of confidences (DoC)": difference_of_confidences,
}


class BackTest(NamedTuple):
    """The absolute errors on labelled periods, of estimates that were chosen and fitted on earlier ones."""

    periods: int
    mean_error: float
    worst_error: float
    mean_error_of_no_change: float
    worst_error_of_no_change: float


class PeriodEstimate(NamedTuple):
    """The estimate of one period's plain accuracy."""

    value: float
    method: str
    reference: int  # The latest labelled period before it, on which the method was fitted.
    reference_accuracy: float


class LabelFree(NamedTuple):
    """The estimates by the index of their period. There is no back-test with only one labelled period."""

    estimates: dict[int, PeriodEstimate]
    back_test: BackTest | None


def label_free_estimates(table: AuditTable, predictions: Predictions, baseline: int) -> LabelFree | None:
    """Estimate the accuracy of each period after `baseline` that has too few labels, or only unfair ones.

    The periods are gone through in order. Each gets the method that has erred least on the labelled periods
    before it, fitted on the latest of those. A labelled period is treated alike, and its error is the
    back-test. Returns None if no period needs an estimate, or none can have one.
    """
    periods = [PeriodImages.of(table, predictions, period) for period in range(baseline, len(table.periods))]
    if all(images.is_scored.all() for images in periods):
        return None
    correct = (predictions.predicted == table.label).astype(float)
    errors: dict[str, list[float]] = {name: [] for name in [*ESTIMATORS, NO_CHANGE]}
    estimates, own_errors = {}, []
    latest: _Labelled | None = None
    for period, images in enumerate(periods, baseline):
        labelled = _labelled(table, predictions, correct, period, images)
        values = _estimates(latest, images, predictions) if latest else {}
        if latest and values:
            method = min(values, key=lambda name: sum(errors[name]))
            if labelled:
                own_errors.append(abs(values[method] - labelled.accuracy))
                for name, value in values.items():
                    errors[name].append(abs(value - labelled.accuracy))
            elif not table.is_labelled[images.rows].all():
                estimates[period] = PeriodEstimate(values[method], method, latest.period, latest.accuracy)
        latest = labelled or latest
    if not estimates:
        return None
    return LabelFree(estimates, _back_test(own_errors, errors[NO_CHANGE]))


class _Labelled(NamedTuple):
    """A period whose accuracy is known."""

    period: int
    accuracy: float
    reference: Reference
    accuracy_without_confidence: float  # Of the answers that have none.


def _labelled(
    table: AuditTable, predictions: Predictions, correct: Floats, period: int, images: PeriodImages
) -> _Labelled | None:
    if images.is_scored.sum() < MIN_LABELS:
        return None
    outcome, selection = correct[images.rows], find_selection(images)
    weights = selection_weights(images, selection, outcome) if selection.why_not_random else None
    accuracy = powered_accuracy(table, predictions, correct, period, balanced=False)
    if isinstance(weights, str) and accuracy.why_no_interval:
        return None
    if not isinstance(weights, np.ndarray):
        weights = np.ones(len(outcome))
    answered = images.is_scored & (predictions.predicted[images.rows] != ABSTAINED)
    known = answered & np.isfinite(images.confidence)
    reference = Reference(images.confidence[known], outcome[known], weights[known] / weights[known].sum())
    others = answered & ~known if (answered & ~known).sum() >= MIN_LABELS else answered
    of_others = float(np.average(outcome[others], weights=weights[others])) if others.any() else 0.0
    return _Labelled(period, accuracy.value, reference, of_others)


def _estimates(latest: _Labelled, images: PeriodImages, predictions: Predictions) -> dict[str, float]:
    """Return each method's estimate, or none if there are too few confidences. Abstentions are mistakes."""
    answered = predictions.predicted[images.rows] != ABSTAINED
    known = answered & np.isfinite(images.confidence)
    if not known.any() or len(latest.reference.weights) < MIN_LABELS / 2:
        return {}
    rest = (answered & ~known).mean() * latest.accuracy_without_confidence
    values = {
        name: float(known.mean() * estimator(latest.reference, images.confidence[known]) + rest)
        for name, estimator in ESTIMATORS.items()
    }
    return values | {NO_CHANGE: latest.accuracy}


def _back_test(errors: list[float], of_no_change: list[float]) -> BackTest | None:
    if not errors:
        return None
    return BackTest(
        len(errors), float(np.mean(errors)), max(errors), float(np.mean(of_no_change)), max(of_no_change)
    )
