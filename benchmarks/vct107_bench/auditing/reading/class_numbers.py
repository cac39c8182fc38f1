"""Find the names for which class numbers stand, and check that against the labelled rows."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from vct107.utils.console import some
from vct107.utils.errors import InputError
from vct107_bench.auditing.text_column import TextColumn

Naming = dict[int, str]
Pairs = Counter[tuple[int, str]]  # The rows that have a number in one column, and a name in the other.

_NUMBER = re.compile(r"(?:label[_ ]?)?(\d{1,9})", re.IGNORECASE | re.ASCII)
_STANDARD_ERRORS = 2.5  # By which one naming must beat another to be plainly better.
_ADVICE = "List the model's classes in the order of their numbers, as in --classes cat,dog,fox"


def number_of(text: str) -> int | None:
    """Return the number that `3` or `LABEL_3` stands for, and None for a name."""
    match = _NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def name_numbers(
    label: TextColumn, predicted: TextColumn, classes: Sequence[str], notes: list[str]
) -> tuple[TextColumn, TextColumn]:
    """Return both columns with names for their numbers, where `classes` or the other column has names."""
    labels, predictions = label.distinct, predicted.distinct
    if labels and len(_numbers_in(labels)) == len(labels):
        named_predictions = predicted.map(lambda text: text if number_of(text) is None else None)
        if classes and not set(labels) <= set(classes):
            label = _named(label, named_predictions, classes, "labels", notes)
        elif not classes and predictions and not _numbers_in(predictions):
            label = _named(label, predicted, classes, "labels", notes)
    if _are_class_numbers(predicted, label, classes):
        predicted = _named(predicted, label, classes, "predictions", notes)
    return label, predicted


def _numbers_in(values: Sequence[str]) -> list[int]:
    return [number for value in values if (number := number_of(value)) is not None]


def _are_class_numbers(predicted: TextColumn, label: TextColumn, classes: Sequence[str]) -> bool:
    """Tell whether the numbers among the predictions count the classes, and are not themselves names."""
    predictions, names = predicted.distinct, list(classes) or label.distinct
    numbers = _numbers_in(predictions)
    if not numbers or not names:
        return False
    if not _numbers_in(names):
        return len(numbers) > 1 or len(predictions) == 1
    if len(numbers) < len(predictions):
        return False
    # Classes such as 1 to 5, or 10 and 20, may be predicted by name or by their index.
    pairs = _pairs(predicted, label)
    by_name = sum(rows for (number, name), rows in pairs.items() if number == number_of(name))
    by_index = max((_agreement(naming, pairs) for naming in _namings(numbers, names, classes)), default=0)
    return by_index > 2 * by_name and by_index - by_name > _STANDARD_ERRORS * math.sqrt(by_index + by_name)


def _named(
    column: TextColumn, other: TextColumn, classes: Sequence[str], what: str, notes: list[str]
) -> TextColumn:
    """Replace the numbers of `column` by `classes`, or else by the sorted names of the `other` column."""
    numbers, names = sorted(set(_numbers_in(column.distinct))), list(classes) or other.distinct
    pairs = _pairs(column, other)
    namings = sorted(_namings(numbers, names, classes), key=lambda naming: -_agreement(naming, pairs))
    start = f"The {what} are class numbers from {numbers[0]} to {numbers[-1]}"
    if not namings:
        raise InputError(f"{start}, and there are {len(names):,} names for them: {some(names)}. {_ADVICE}")
    naming = namings[0]
    if not classes and not all(_is_plainly_better(naming, rival, pairs) for rival in namings[1:]):
        raise InputError(f"{start}, and the labelled rows do not tell which name each stands for. {_ADVICE}")
    best = _best_naming(numbers, names, pairs)
    if _is_plainly_better(best, naming, pairs):
        order = "the order of --classes" if classes else "the sorted order of the names"
        differences = {
            number: name for number, name in best.items() if name.casefold() != naming[number].casefold()
        }
        raise InputError(
            f"{start}, and the labelled rows contradict {order}: they suggest {_listed(differences)}. "
            f"{_ADVICE}"
        )
    basis = "the list of classes" if classes else "the sorted order of the names"
    notes.append(f"Class numbers in the {what} were named by {basis}: {_listed(naming)}.")
    return column.map(lambda text: text if (number := number_of(text)) is None else naming[number])


def _namings(numbers: list[int], names: list[str], classes: Sequence[str]) -> list[Naming]:
    """Return the different ways to count through the names, from 0 or from 1, that cover all the numbers."""
    orders = [list(classes)] if classes else [sorted(names), sorted(names, key=str.casefold)]
    if not classes and len(_numbers_in(names)) == len(names):
        orders.append(sorted(names, key=lambda name: number_of(name) or 0))
    namings: list[Naming] = []
    for first in (0, 1):
        if first <= min(numbers) and max(numbers) < first + len(names):
            for order in orders:
                if (naming := {number: order[number - first] for number in numbers}) not in namings:
                    namings.append(naming)
    return namings


def _pairs(numbers: TextColumn, names: TextColumn) -> Pairs:
    pairs: Pairs = Counter()
    for (text, name), rows in numbers.counts_with(names).items():
        if text and name and (number := number_of(text)) is not None:
            pairs[number, name.casefold()] += rows
    return pairs


def _agreement(naming: Naming, pairs: Pairs) -> int:
    return sum(pairs[number, name.casefold()] for number, name in naming.items())


def _is_plainly_better(naming: Naming, rival: Naming, pairs: Pairs) -> bool:
    """Compare two namings on the rows that only one of them gets right, as in McNemar's test."""
    wins = _agreement(dict(naming.items() - rival.items()), pairs)
    losses = _agreement(dict(rival.items() - naming.items()), pairs)
    return wins - losses > _STANDARD_ERRORS * math.sqrt(wins + losses)


def _best_naming(numbers: list[int], names: list[str], pairs: Pairs) -> Naming:
    """Return the one-to-one naming that agrees with the most rows."""
    row_of = {number: row for row, number in enumerate(numbers)}
    column_of = {name.casefold(): column for column, name in enumerate(names)}
    rows = np.zeros((len(numbers), len(names)), np.float32)
    for (number, name), n_rows in pairs.items():
        if name in column_of:
            rows[row_of[number], column_of[name]] = n_rows
    matches = zip(*linear_sum_assignment(rows, maximize=True), strict=True)
    return {numbers[row]: names[column] for row, column in matches}


def _listed(naming: Naming) -> str:
    return some([f"{number} = {name}" for number, name in naming.items()])
