"""Turn a log's columns into `Predictions`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vct107.utils.console import count, some
from vct107_bench.auditing.reading.labels import in_class_order
from vct107_bench.auditing.table import Floats, Predictions
from vct107_bench.auditing.text_column import TextColumn

_ROUNDING = 1.001
_MAX_ODD_SHARE = 0.05  # Of cells that are no probability in a column of probabilities.
_MIN_MEDIAN_PERCENT = 30  # Logits seldom reach it, and the probability of a model's own answer usually does.


def logged_predictions(
    predicted: TextColumn, written: TextColumn, numbers: Floats, classes: list[str], notes: list[str]
) -> Predictions:
    """Return the predictions, given the confidences as they are written and as numbers."""
    unmatched = in_class_order(set(predicted.distinct) - set(classes))
    if unmatched and classes:
        notes.append(f"No label matches these predictions, which count as mistakes: {some(unmatched)}.")
    names = [*classes, *unmatched]
    confidence = _probabilities(written.only(predicted.is_filled), numbers, notes)
    return Predictions(names=names, predicted=predicted.codes_in(names), confidence=confidence)


def _probabilities(cells: TextColumn, values: Floats, notes: list[str]) -> Floats | None:
    """Return the confidences as fractions, or None if the column is empty or holds other scores."""
    filled = cells.is_filled
    if not filled.any():
        return None
    is_number = filled & np.isfinite(values)
    is_in_percent = 2 * (is_number & (values >= _MIN_MEDIAN_PERCENT)).sum() >= max(1, is_number.sum())
    is_odd = ~((values >= 0) & (values <= (100 if is_in_percent else 1) * _ROUNDING))
    if is_in_percent:
        is_odd |= values <= 1  # Those may be fractions, in a log whose format changed.
    is_odd &= filled
    if is_odd.sum() > _MAX_ODD_SHARE * filled.sum():
        notes.append(
            f"The confidences were left out, since values such as {cells[is_odd.argmax()]!r:.30} are not "
            "probabilities on the scale of the others, from 0 to 1 or in percent."
        )
        return None
    if is_odd.any():
        notes.append(
            f"{count(int(is_odd.sum()), 'confidence')} outside the range of a probability went unused."
        )
    if is_in_percent:
        notes.append("The confidences were read as percentages.")
    fractions = values / (100 if is_in_percent else 1)
    fractions[is_odd | ~filled] = np.nan
    return np.minimum(fractions, 1, out=fractions)


def read_confidences(cells: TextColumn) -> Floats:
    """Return the number in each cell, which may have a decimal comma or a percent sign, or else NaN."""

    def numbers(texts: pa.StringArray) -> Floats:
        try:
            return np.asarray(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
        except pa.ArrowInvalid:
            return np.array([_number(text) for text in texts.to_pylist()])

    return cells.computed(numbers, np.nan)


def _number(text: str) -> float:
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return np.nan
    return number / 100 if text.endswith("%") else number
