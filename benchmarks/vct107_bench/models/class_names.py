"""The names of a model's outputs, and matching them to the classes of some data."""

import codecs
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107.utils.settings import clean_text
from vct107_bench.utils.bounded import check_size

UNMATCHED = -1
HOW_TO_NAME = "Name the model's outputs, in their order, with --classes a,b,c or a file of one name a line."

ClassNames = str | os.PathLike[str] | Iterable[object]

_MAX_MEGABYTES = 16
_SEPARATORS = r"[\s_\-\u2010-\u2015]+"
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")


@dataclass(frozen=True, eq=False)
class ClassMatch:
    """How a model's outputs correspond to the data's classes.

    Attributes
    ----------
    index_of : ndarray of shape (n_outputs,)
        Each output's index in the data's classes, or `UNMATCHED`. Outputs of one name share an index.
    n_classes : int
        The number of the data's classes.
    unmatched_model, unmatched_data : list of str
        The model's classes that the data lacks, and the data's that the model lacks.
    is_assumed : bool
        Whether the model has no names, so that the order of its outputs was assumed.
    sentence : str
        All that, for a report.
    """

    index_of: NDArray[np.int64]
    n_classes: int
    unmatched_model: list[str]
    unmatched_data: list[str]
    is_assumed: bool
    sentence: str

    def class_probabilities(self, probabilities: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """Turn (n_images, n_outputs) into (n_images, n_classes). The unmatched outputs' share is left out."""
        summed = np.zeros((len(probabilities), self.n_classes))
        for output in np.flatnonzero(self.index_of != UNMATCHED):
            summed[:, self.index_of[output]] += probabilities[:, output]
        return summed


def unnamed(n_outputs: int) -> list[str]:
    """Return the labels of a model without names, as transformers writes them."""
    return [f"LABEL_{index}" for index in range(n_outputs)]


def match_classes(model_labels: Sequence[str], data_classes: Sequence[str]) -> ClassMatch:
    """Match a model's outputs to the data's classes by name.

    Equal names match first. Then those that differ only in case, Unicode form, spaces, underscores or
    hyphens, and last ImageNet's lists of synonyms. Either must leave no choice. A model without names is
    taken to have the data's classes in sorted order.

    Examples
    --------
    >>> match_classes(["tabby, tabby cat", "Sports_Car", "jay"], ["sports car", "tabby"]).index_of.tolist()
    [1, 0, -1]
    """
    labels, classes = list(model_labels), list(data_classes)
    known = set(labels)
    index_of_name = {name: index for index, name in enumerate(classes) if name in known}
    for spellings in (_whole, _synonyms):
        index_of_name |= _match_the_rest(labels, classes, index_of_name, spellings)
    if not index_of_name and labels == unnamed(len(labels)):
        return _in_sorted_order(len(labels), classes)
    if not index_of_name:
        raise InputError(
            f"None of the model's classes is one of the data's. The model has {_listed(labels)}, and the "
            f"data has {_listed(classes)}. {HOW_TO_NAME}"
        )
    matched = set(index_of_name.values())
    unmatched_model = [label for label in dict.fromkeys(labels) if label not in index_of_name]
    unmatched_data = [name for index, name in enumerate(classes) if index not in matched]
    return ClassMatch(
        index_of=np.array([index_of_name.get(label, UNMATCHED) for label in labels], np.int64),
        n_classes=len(classes),
        unmatched_model=unmatched_model,
        unmatched_data=unmatched_data,
        is_assumed=False,
        sentence=_sentence(len(classes), unmatched_model, unmatched_data),
    )


def read_classes(classes: ClassNames) -> list[str]:
    """Return the names in a list, in a text with commas, or in a file of one name a line."""
    if isinstance(classes, str | os.PathLike):
        names = _split(classes)
    elif isinstance(classes, Iterable) and not isinstance(classes, Mapping | set | frozenset | bytes):
        names = [str(name) for name in classes]
    else:
        raise InputError(f"classes must be a list of names in order, not a {type(classes).__name__}.")
    names = [clean_text(name) for name in names]
    if "" in names:
        raise InputError(f"Name {names.index('') + 1} of --classes is empty. {HOW_TO_NAME}")
    if len(names) < 2:
        raise InputError(f"--classes {classes} is neither a list nor a file of two names or more.")
    return names


def _split(classes: str | os.PathLike[str]) -> list[str]:
    if not os.path.isfile(classes):  # noqa: PTH113 (`Path` raises for a list longer than a file's name.)
        return os.fspath(classes).split(",")
    check_size(path := Path(classes), _MAX_MEGABYTES)
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text in UTF-8. Save it so, with one name a line.") from error
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8. Save it so, with one name a line.")
    return text.strip().removesuffix("\x1a").strip().splitlines()


def _folded(name: str) -> str:
    """Return the name without its case and separators. Those before a digit stay: 1-10 is not 11-0."""
    folded = unicodedata.normalize("NFKC", clean_text(name)).casefold()
    return re.sub(r" (?![0-9])", "", re.sub(_SEPARATORS, " ", folded))


def _whole(label: str) -> set[str]:
    return {_folded(label)}


def _synonyms(label: str) -> set[str]:
    return {_folded(synonym) for synonym in label.split(", ")}


def _match_the_rest(
    labels: list[str], classes: list[str], done: dict[str, int], spellings: Callable[[str], set[str]]
) -> dict[str, int]:
    """Pair each unmatched label with the one free class that it spells, and that no other label spells."""
    taken, classes_of = set(done.values()), defaultdict(set)
    for index, name in enumerate(classes):
        if index not in taken:
            classes_of[_folded(name)].add(index)
    choices, labels_of = {}, defaultdict(set)
    for label in set(labels) - set(done):
        choices[label] = {index for spelling in spellings(label) for index in classes_of.get(spelling, ())}
        for index in choices[label]:
            labels_of[index].add(label)
    single = {label: min(found) for label, found in choices.items() if len(found) == 1}
    return {label: index for label, index in single.items() if len(labels_of[index]) == 1}


def _in_sorted_order(n_outputs: int, classes: list[str]) -> ClassMatch:
    if n_outputs != len(classes):
        raise InputError(
            f"The model has {count(n_outputs, 'output')} without names, and the data has "
            f"{count(len(classes), 'class', 'classes')}: {some(classes)}. {HOW_TO_NAME}"
        )
    if all(_NUMBER.fullmatch(name) for name in classes):
        how, order = "the order of their numbers", sorted(range(n_outputs), key=lambda i: float(classes[i]))
    else:
        how, order = "sorted order", sorted(range(n_outputs), key=classes.__getitem__)
    sentence = (
        f"The model has no class names, so its outputs were assumed to be the data's classes in {how}: "
        f"{some([classes[index] for index in order])}. If they are not, name them with --classes."
    )
    return ClassMatch(np.array(order, np.int64), n_outputs, [], [], True, sentence)


def _sentence(n_classes: int, unmatched_model: list[str], unmatched_data: list[str]) -> str:
    if unmatched_data:
        sentence = (
            f"The model has {n_classes - len(unmatched_data):,} of the data's {n_classes:,} classes, by "
            f"name. It lacks {_listed(unmatched_data)}."
        )
    else:
        sentence = "The model has all of the data's classes, by name."
    if unmatched_model:
        sentence += f" The data lacks the model's {_listed(unmatched_model)}."
    return sentence


def _listed(names: list[str]) -> str:
    return some([repr(name) for name in names])
