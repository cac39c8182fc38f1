"""Turn a log's columns into `Predictions`."""

import numpy as np

from vct107.utils.console import count, some
from vct107_bench.auditing.reading.labels import in_class_order
from vct107_bench.auditing.reading.rows import codes_in, distinct, is_filled, map_distinct
from vct107_bench.auditing.table import Floats, Predictions
from vct107_bench.data.stores import Texts

_ROUNDING = 1.001
_MAX_ODD_SHARE = 0.05  # Of cells that are no probability in a column of probabilities.
_MIN_MEDIAN_PERCENT = 30  # Logits seldom reach it, and the probability of a model's own answer usually does.


def logged_predictions(
    predicted: Texts, confidence: Texts, classes: list[str], notes: list[str]
) -> Predictions:
    unmatched = in_class_order(set(distinct(predicted)) - set(classes))
    if unmatched and classes:
        notes.append(f"No label matches these predictions, which count as mistakes: {some(unmatched)}.")
    names = [*classes, *unmatched]
    confidence = np.where(is_filled(predicted), confidence, None)  # type: ignore[call-overload]
    return Predictions(
        names=names, predicted=codes_in(names, predicted), confidence=_probabilities(confidence, notes)
    )


def _probabilities(cells: Texts, notes: list[str]) -> Floats | None:
    """Return the confidences as fractions, or None if the column is empty or holds other scores."""
    filled = is_filled(cells)
    if not filled.any():
        return None
    values = map_distinct(read_confidence, cells).astype(np.float64)
    numbers = values[np.isfinite(values)]
    is_in_percent = len(numbers) and np.median(numbers) >= _MIN_MEDIAN_PERCENT
    is_odd = ~((values >= 0) & (values <= (100 if is_in_percent else 1) * _ROUNDING))
    if is_in_percent:
        is_odd |= values <= 1  # Those may be fractions, in a log whose format changed.
    is_odd &= filled
    if is_odd.sum() > _MAX_ODD_SHARE * filled.sum():
        notes.append(
            f"The confidences were left out, since values such as {cells[is_odd][0]!r:.30} are not "
            "probabilities on the scale of the others, from 0 to 1 or in percent."
        )
        return None
    if is_odd.any():
        notes.append(
            f"{count(int(is_odd.sum()), 'confidence')} outside the range of a probability went unused."
        )
    if is_in_percent:
        notes.append("The confidences were read as percentages.")
    return np.where(is_odd, np.nan, np.minimum(values / (100 if is_in_percent else 1), 1))


def read_confidence(text: str) -> float:
    """Return the number in a cell, which may have a decimal comma or a percent sign, or else NaN."""
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return np.nan
    return number / 100 if text.endswith("%") else number
