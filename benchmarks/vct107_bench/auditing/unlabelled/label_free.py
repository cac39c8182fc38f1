"""Estimates of a period's accuracy without any label, and how far off they were on the user's own past.

Each assumes that confidence still means what it did on labelled images. An ageing model is often wrong with
confidence, so they may miss by tens of points. All are of plain accuracy, in which each image counts the
same: without labels, the classes' sizes are unknown.
"""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from vct107_bench.auditing.table import ABSTAINED, AuditTable, Floats, Mask, Predictions, Rows
from vct107_bench.auditing.unlabelled.powered import powered_accuracy
from vct107_bench.auditing.unlabelled.selection import PeriodImages, find_selection, selection_weights

MIN_LABELS = 30  # A period with fewer gets an estimate, and serves neither to fit one nor to test one.
NO_CHANGE = "no change"

FEWEST_TRIALS = 3  # The back-test looks less far ahead than it should, rather than rest on fewer periods.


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
    periods_ahead: int  # How far each lay, at least, after the last labels that its estimate could use.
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

    Each gets the method that has erred least on the labelled periods before it, fitted on the latest of
    those. The back-test treats each labelled period alike, and looks as far ahead as the last estimate has
    to, if the labels span enough periods. Returns None if no period needs an estimate, or none can have one.
    """
    periods = {
        each: PeriodImages.of(table, predictions, each) for each in range(baseline, len(table.periods))
    }
    if all(images.is_done for images in periods.values()):
        return None
    correct = predictions.predicted == table.label
    known = [_labelled(table, predictions, correct, period, images) for period, images in periods.items()]
    labelled = [each for each in known if each]
    lacking = [
        period
        for (period, images), its_labels in zip(periods.items(), known, strict=True)
        if not its_labels and not images.is_done
    ]
    even = {period: table.evenly(images.rows) for period, images in periods.items()}
    if not lacking or not (last := _latest(labelled, lacking[-1])):
        return None
    ahead = max(1, min(lacking[-1] - last.period, last.period - labelled[0].period + 1 - FEWEST_TRIALS))
    trials = _trials(labelled, even, predictions, ahead)
    estimates = {}
    for period in lacking:
        source = _latest(labelled, period)
        if source and (values := _estimates(source, even[period], predictions)):
            method = _best_method(trials, source.period)
            estimates[period] = PeriodEstimate(values[method], method, source.period, source.accuracy)
    return LabelFree(estimates, _back_test(trials, ahead)) if estimates else None


class _Trial(NamedTuple):
    """Each method's absolute error on a labelled period, when it was fitted on an earlier one."""

    period: int
    source: int
    errors: dict[str, float]


class _Labelled(NamedTuple):
    """A period whose accuracy is known."""

    period: int
    accuracy: float
    reference: Reference
    accuracy_without_confidence: float  # Of the answers that have none.


def _labelled(
    table: AuditTable, predictions: Predictions, correct: Mask, period: int, images: PeriodImages
) -> _Labelled | None:
    if images.is_scored.sum() < MIN_LABELS:
        return None
    outcome, selection = correct[images.rows].astype(float), find_selection(images)
    weights = selection_weights(images, selection, outcome) if selection.why_not_random else None
    accuracy = powered_accuracy(table, predictions, correct, period, balanced=False)
    if isinstance(weights, str) and accuracy.why_no_interval:
        return None
    if not isinstance(weights, np.ndarray):
        weights = np.ones(len(outcome))
    weights = weights * images.stands_for
    answered = images.is_scored & (predictions.predicted[images.rows] != ABSTAINED)
    known = answered & np.isfinite(images.confidence)
    reference = Reference(images.confidence[known], outcome[known], weights[known] / weights[known].sum())
    others = answered & ~known if (answered & ~known).sum() >= MIN_LABELS else answered
    of_others = float(np.average(outcome[others], weights=weights[others])) if others.any() else 0.0
    return _Labelled(period, accuracy.value, reference, of_others)


def _estimates(latest: _Labelled, rows: Rows, predictions: Predictions) -> dict[str, float]:
    """Return each method's estimate, or none if there are too few confidences. Abstentions are mistakes."""
    if predictions.confidence is None:
        return {}
    answered, confidence = predictions.predicted[rows] != ABSTAINED, predictions.confidence[rows]
    known = answered & np.isfinite(confidence)
    if not known.any() or len(latest.reference.weights) < MIN_LABELS / 2:
        return {}
    rest = (answered & ~known).mean() * latest.accuracy_without_confidence
    values = {
        name: float(known.mean() * estimator(latest.reference, confidence[known]) + rest)
        for name, estimator in ESTIMATORS.items()
    }
    return values | {NO_CHANGE: latest.accuracy}


def _latest(labelled: list[_Labelled], period: int) -> _Labelled | None:
    """Return the last labelled period up to `period`."""
    return next((each for each in reversed(labelled) if each.period <= period), None)


def _trials(
    labelled: list[_Labelled], periods: dict[int, Rows], predictions: Predictions, ahead: int
) -> list[_Trial]:
    trials = []
    for target in labelled:
        source = _latest(labelled, target.period - ahead)
        if source and (values := _estimates(source, periods[target.period], predictions)):
            errors = {name: abs(value - target.accuracy) for name, value in values.items()}
            trials.append(_Trial(target.period, source.period, errors))
    return trials


def _best_method(trials: list[_Trial], known_until: int) -> str:
    """Return the method with the least error in the periods up to `known_until`."""
    past = [trial.errors for trial in trials if trial.period <= known_until]
    return min([*ESTIMATORS, NO_CHANGE], key=lambda name: sum(errors[name] for errors in past))


def _back_test(trials: list[_Trial], ahead: int) -> BackTest | None:
    if not trials:
        return None
    errors = [trial.errors[_best_method(trials, trial.source)] for trial in trials]
    of_no_change = [trial.errors[NO_CHANGE] for trial in trials]
    return BackTest(len(trials), ahead, fmean(errors), max(errors), fmean(of_no_change), max(of_no_change))
