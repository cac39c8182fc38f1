"""The steps of `fit`: starting a model, adding classes to it, and learning a batch of examples."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vct107.encoder.spec import EncoderSpec
from vct107.sources.labels import case_key
from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107.utils.periods import last_month_of, periods_among
from vct107.utils.settings import choices
from vct107_bench.learners import NoUpdate, Probe
from vct107_bench.learners.registry import LEARNERS, make_learner
from vct107_bench.models.model_file import Examples, ModelMetadata, SavedModel
from vct107_bench.results.blocks import Block

_REFERENCE_PER_CLASS = 200
_MIN_TO_REPLACE_REFERENCE = 30


class Evaluation(NamedTuple):
    """The accuracies that were measured while a model learned. `FitResult` describes the fields."""

    report: list[Block]
    accuracy: float | None = None
    test_accuracy: pd.DataFrame | None = None


def takes_C(learner: str) -> bool:
    """Tell whether a learner is a probe, whose C must be chosen. One that cannot be saved is an error."""
    if learner not in LEARNERS:
        raise InputError(f"There is no learner {learner!r} that can be saved. {choices(learner, LEARNERS)}.")
    return isinstance(make_learner(learner, 0), Probe)


def untrained(
    learner: str, C: float | None, labels: list[str], encoder: EncoderSpec, source: str, device: str
) -> SavedModel:
    """Return a model that has learned nothing yet."""
    metadata = ModelMetadata(
        learner=learner, C=C, seed=0, labels=labels, periods=[], encoder=encoder, source=source
    )
    empty = Examples(np.empty((0, 0), np.float32), np.empty(0, np.int64), np.empty(0, np.str_))
    return SavedModel(metadata, make_learner(learner, 0, C, device), empty)


def match_spelling(model: SavedModel, labels: Sequence[str]) -> list[str]:
    """Return the labels, with the model's spelling for one that differs from its class only in case.

    As in a build, two spellings that are both in use stay two classes.
    """
    free = {*model.metadata.labels} - {*labels}
    spelling_of = {case_key(label): label for label in sorted(free)}
    known = {*model.metadata.labels}
    return [label if label in known else spelling_of.get(case_key(label), label) for label in labels]


def class_indices(model: SavedModel, labels: Sequence[str]) -> NDArray[np.int64]:
    """Return the model's index of each label, or -1 for a label that it lacks."""
    code_of = {label: code for code, label in enumerate(model.metadata.labels)}
    return np.array([code_of.get(label, -1) for label in labels], np.int64)


def learned_labels(model: SavedModel) -> list[str]:
    """Return the classes that the model has had an example of."""
    counts = getattr(model.learner, "counts_", [])
    return [model.metadata.labels[code] for code in np.flatnonzero(counts)]


def add_classes(model: SavedModel, labels: Sequence[str]) -> list[str]:
    """Add those of `labels` that a fitted model has not learned, and return the report's line on them."""
    if not (new := sorted({*labels} - {*learned_labels(model)})):
        return []
    if isinstance(model.learner, NoUpdate):
        raise InputError(
            f"A model of no-update learns only once, so it cannot add {some([*map(repr, new)])}. "
            "Fit a new one, with another --learner."
        )
    model.metadata.labels += [label for label in new if label not in model.metadata.labels]
    model.learner.add_classes(np.arange(len(model.metadata.labels)))
    return [f"Added {count(len(new), 'class', 'classes')}: {some(new)}."]


def count_folder_classes(model: SavedModel, labels: Sequence[str]) -> None:
    """Record the class counts of an update from folders, if it becomes the reference of most classes.

    A smaller one, such as the images that `monitor` chose, does not show how common the classes are.
    """
    counts = Counter(labels)
    if 2 * sum(n >= _MIN_TO_REPLACE_REFERENCE for n in counts.values()) > len(model.metadata.labels):
        model.metadata.class_counts = dict(counts)


def learn(model: SavedModel, period: str, examples: Examples) -> None:
    """Update the learner, and the reference that `monitor` compares with.

    A class's reference becomes its new images. Where those are few, they join the old ones instead.
    """
    model.learner.partial_fit(
        examples.embeddings, examples.labels, classes=np.arange(len(model.metadata.labels))
    )
    model.learned.add_embeddings(examples.embeddings)
    model.metadata.is_adapted = False
    old = model.reference
    new_counts = np.bincount(examples.labels, minlength=len(model.metadata.labels))
    is_kept = new_counts[old.labels] < _MIN_TO_REPLACE_REFERENCE
    both = examples.concatenate(old.take(is_kept)) if is_kept.any() else examples
    rows = np.concatenate(
        [np.flatnonzero(both.labels == code)[:_REFERENCE_PER_CLASS] for code in np.unique(both.labels)]
    )
    model.reference = both.take(rows)
    if period not in model.metadata.periods:
        model.metadata.periods.append(period)


def record_last_month(model: SavedModel, period: str, data_until: str | None = None) -> None:
    """Note that the model is about to learn to the end of a period, or to the month in which its data stop.

    An audit then takes the rest of an unfinished period for later images.
    """
    metadata = model.metadata
    earlier = [metadata.last_month] if metadata.last_month else metadata.periods
    months = [last_month_of(name) for name in periods_among(earlier)]
    if as_period := periods_among([period]):  # Class folders may have any name.
        end = last_month_of(as_period[0])
        months.append(min(end, data_until or end))
    metadata.last_month = max(months, default=None)
