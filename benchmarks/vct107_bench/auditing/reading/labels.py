"""Spell each class one way in the labels and the predictions, and find the rows that have none."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from vct107.sources.base import Request
from vct107.sources.labels import class_names
from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107_bench.auditing.reading.class_numbers import name_numbers, number_of
from vct107_bench.auditing.text_column import TextColumn

MAX_CLASSES = 20_000

_NO_LABEL = {"na", "<na>", "n/a", "#n/a", "nan", "null", "\\n", "unlabelled", "unlabeled", "not labelled"}
_MARKS = {"-", "?"}
_ABSTENTIONS = _NO_LABEL | _MARKS | {
    "-1", "none", "abstain", "abstained", "abstention", "unknown", "unsure", "uncertain", "undecided",
    "reject", "rejected", "no prediction",
}  # fmt: skip


def read_classes(
    label: TextColumn, predicted: TextColumn, classes: Sequence[str], notes: list[str]
) -> tuple[TextColumn, TextColumn]:
    """Return each row's label and prediction, with None for no label and for an abstention.

    `classes` names the class numbers, if the user or the data gives it.
    """
    for column, what in ((label, "labels"), (predicted, "predictions")):
        if (n_classes := len(column.distinct)) > MAX_CLASSES:
            raise InputError(
                f"The {what} have {n_classes:,} different values, past the limit of {MAX_CLASSES:,} classes. "
                "Name the right column with --column."
            )
    label = _without_gaps(label, set(predicted.distinct), classes, notes)
    request = Request(Path(), searches=dict.fromkeys(classes, ""), notes=notes)
    label = label.map(class_names(label.counts, request).get)
    predicted = _without_abstentions(predicted, [*label.distinct, *classes], notes)
    label, predicted = name_numbers(label, predicted, classes, notes)
    return label, _spelled_as_labels(predicted, label.distinct)


def in_class_order(names: Iterable[str]) -> list[str]:
    """Sort names, with numbers by their value."""
    return sorted(names, key=lambda name: (number_of(name) is None, number_of(name) or 0, name))


def _key(name: str) -> str:
    """Return what is equal for names that differ in case or spacing only, or that are one number."""
    number = number_of(name)
    return " ".join(name.casefold().replace("_", " ").split()) if number is None else str(number)


def _without_gaps(
    label: TextColumn, predictions: set[str], classes: Sequence[str], notes: list[str]
) -> TextColumn:
    names = label.distinct
    gaps = {name for name in names if name.lower() in _NO_LABEL}
    if 2 * sum(len(name) > 1 for name in names if name not in _MARKS) >= len(set(names) - _MARKS):
        gaps |= _MARKS  # Among single characters, they are classes.
    if predictions and "none" not in map(_key, predictions):
        gaps.add("None")
    if _is_minus_one_a_gap(set(names) - gaps, predictions):
        gaps.add("-1")
    gaps = (gaps & set(names)) - set(classes)
    if gaps:
        notes.append(
            f"The label {' and '.join(map(repr, sorted(gaps)))} was read as no label. "
            "If it is a class, list it in --classes."
        )
    return label.map(lambda name: None if name in gaps else name)


def _is_minus_one_a_gap(labels: set[str], predictions: set[str]) -> bool:
    """Tell -1 for no label from the class -1, as in a scale of -1, 0 and 1."""
    if labels == {"-1", "1"} or "-2" in labels:
        return False
    return not (labels == {"-1", "0", "1"} and "-1" in predictions)


def _without_abstentions(predicted: TextColumn, classes: list[str], notes: list[str]) -> TextColumn:
    abstentions = _ABSTENTIONS - {_key(name) for name in classes}
    words = {name for name in predicted.distinct if _key(name) in abstentions}
    answers = predicted.map(lambda name: None if name in words else name)
    if words:
        rows = int(predicted.is_filled.sum() - answers.is_filled.sum())
        notes.append(f"{count(rows, 'prediction')} of {some(sorted(map(repr, words)))} count as abstentions.")
    return answers


def _spelled_as_labels(predicted: TextColumn, labels: list[str]) -> TextColumn:
    """Give each prediction its label's spelling. Those that match no label get their commonest one."""
    by_key = defaultdict(list)
    for name in labels:
        by_key[_key(name)].append(name)
    spelling: dict[str, str] = {}
    commonest: dict[str, str] = {}
    for name, _ in sorted(predicted.counts.items(), key=lambda x: (-x[1], x[0])):
        matches = by_key[_key(name)]
        if len(matches) > 1:  # Such as `a` and `A`, where only the exact spelling tells the class.
            spelling[name] = name
        else:
            spelling[name] = matches[0] if matches else commonest.setdefault(_key(name), name)
    if labels and spelling and set(labels).isdisjoint(spelling.values()):
        raise InputError(
            f"No prediction is the name of a label. The predictions are {some([*map(repr, spelling)])}, "
            f"and the labels {some([*map(repr, labels)])}. Spell the classes alike, name class numbers with "
            "--classes, or name the right columns with --column."
        )
    return predicted.map(spelling.get)
