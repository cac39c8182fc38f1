"""Fitting a model on a workspace: its periods in turn, each with any class that it brings."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107.utils.files import digest, whole_path
from vct107.workspace.embeddings import pinned_encoder
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.data.backbones import read_with_backbone
from vct107_bench.data.cache import cached_embedder
from vct107_bench.data.images import LabelledImages
from vct107_bench.data.readers.release import read_release
from vct107_bench.learners.period_probe import fit_probe
from vct107_bench.models import learning, unseen
from vct107_bench.models.learning import Evaluation
from vct107_bench.models.model_file import Examples, SavedModel
from vct107_bench.results.blocks import Block, Table, points
from vct107_bench.results.matrix import balanced_accuracy
from vct107_bench.results.periods import in_parts

_ROWS_AT_ONCE = 50_000


def new_model(
    release: ReleaseReader, learner: str, backbone: str | None, periods: list[str], shots: int, device: str
) -> tuple[SavedModel, LabelledImages]:
    """Return a model that has learned nothing yet, and the workspace as its backbone sees it.

    A probe's C is chosen on the first period to be learned that has two classes.
    """
    needs_C, dataset = learning.takes_C(learner), read_with_backbone(release, backbone, device)
    chosen = _period_indices(dataset, periods)
    present = dataset.train.counts()[chosen] > 0
    if present.any(axis=0).sum() < 2:
        which = ", ".join(periods) or dataset.name
        raise InputError(f"{which} has training images of under two classes, and a new model needs two.")
    first = chosen[int((present.sum(axis=1) > 1).argmax())]
    C = fit_probe(*dataset.draw(first, shots, 0)).C if needs_C else None
    spec = dataset.encoder_spec
    source = spec.model if spec.is_precomputed else whole_path(pinned_encoder(release, backbone).source)
    if source != spec.model and not Path(source).is_dir():  # The recipe no longer leads to that backbone.
        source = spec.model if "/" in spec.model else f"./{spec.model}"
    return learning.untrained(learner, C, dataset.classes, spec, source, device), dataset


def dataset_for(
    model: SavedModel, release: ReleaseReader, device: str, folder: Path | None
) -> LabelledImages:
    """Return the workspace as the model's backbone sees it."""
    dataset, spec = read_release(release), model.metadata.encoder
    own = release.encoder
    if (own.model, own.revision, own.pooling) == (spec.model, spec.revision, spec.pooling):
        return dataset
    if spec.is_precomputed:
        if release.encoder.is_precomputed and _shares_an_embedding(model, dataset):
            return dataset
        raise InputError(
            f"The model learned precomputed embeddings, and {dataset.name} has none of those, so its own "
            "may come from another backbone. Add the new rows to the table and the file that the model "
            "learned from and build again, or fit a new model."
        )
    release.require_images(f"A model on {spec.model}")
    from vct107.encoder.model import spec_of

    encoder = model.encoder(device, folder)
    return replace(dataset, embedder=cached_embedder(spec_of(encoder), lambda: encoder))


def learn_periods(
    model: SavedModel, release: ReleaseReader, dataset: LabelledImages, periods: list[str], shots: int
) -> Evaluation:
    """Learn what is new in the periods that are named, or else in all, and give the test accuracy after each.

    The accuracy is on the test images that the model has not learned.
    """
    # The recipe's threshold says nothing of the cosines of another backbone.
    copy_cosine = (
        release.workspace.recipe.dedup.leak_threshold if dataset.encoder_spec == release.encoder else 1
    )
    dataset = replace(dataset, classes=learning.match_spelling(model, dataset.classes))
    is_fitted, chosen = bool(model.metadata.periods), _period_indices(dataset, periods)
    if is_fitted:
        _check_no_class_is_renamed(model, dataset, ~np.isin(dataset.classes, learning.learned_labels(model)))
    draws = {
        dataset.periods[index]: unseen.draw_training_images(model, dataset, index, shots, copy_cosine)
        for index in chosen
    }
    for name, draw in draws.items():
        if periods and name in model.metadata.periods and not len(draw.new):
            raise InputError(f"The model has learned {name} already.")
        # Before the test images are chosen, since a source's own split may repeat a file.
        model.learned.add_files(draw.drawn.sha256)
    test = unseen.unseen_test_images(model, dataset, copy_cosine)
    test_embeddings = test.embeddings() if len(test) else None
    report: list[Block] = []
    accuracies = {}
    if is_fitted:
        accuracies["before"] = _accuracies(model, dataset, test, test_embeddings)
    for name, (_, images) in draws.items():
        if not len(images):
            continue
        if is_fitted:
            report += learning.add_classes(model, [dataset.classes[code] for code in np.unique(images.label)])
        codes = learning.class_indices(model, dataset.classes)[images.label]
        learning.record_last_month(model, name, dataset.last_month)
        learning.learn(model, name, Examples(images.embeddings(), codes, owner_hashes(images)))
        if name == model.metadata.periods[-1]:
            counts = dataset.train.counts()[dataset.periods.index(name)]
            model.metadata.class_counts = dict(zip(dataset.classes, counts.tolist(), strict=True))
        accuracies[f"after {name}"] = _accuracies(model, dataset, test, test_embeddings)
    report += in_parts(_table(dataset.periods, accuracies))
    if len(test) < len(dataset.test):
        report.append(_left_out(model, len(dataset.test), len(test)))
    frame = pd.DataFrame.from_dict(accuracies, orient="index", columns=dataset.periods)
    return Evaluation(report, test_accuracy=frame)


def _accuracies(
    model: SavedModel, dataset: LabelledImages, test: LabelledImages, embeddings: NDArray[np.float32] | None
) -> list[float]:
    """Return the balanced accuracy in each period, or NaN for one without test images."""
    accuracies = [math.nan] * len(dataset.periods)
    if embeddings is None:
        return accuracies
    predictions, codes = model.learner.predict(embeddings), learning.class_indices(model, dataset.classes)
    # A class that the model lacks counts as wrong, under a number of its own.
    labels = np.where(codes < 0, -1 - np.arange(len(codes)), codes)[test.label]
    for period in np.unique(test.period):
        rows = test.period == period
        accuracies[period] = balanced_accuracy(predictions[rows], labels[rows])
    return accuracies


def _table(periods: list[str], accuracies: dict[str, list[float]]) -> Table:
    rows = [
        [step, *("" if math.isnan(value) else points(value) for value in values)]
        for step, values in accuracies.items()
    ]
    return Table(["balanced test accuracy (%)", *periods], rows)


def _left_out(model: SavedModel, released: int, tested: int) -> str:
    images = f"{released - tested:,} of the {count(released, 'test image')}"
    if unrecorded := model.metadata.unrecorded_periods:
        return (
            f"Left out {images}, which the model may have learned: it kept no record of its images of "
            f"{some(unrecorded)}. A new model keeps one."
        )
    return f"Left out {images}, which the model has learned, or which copy one that it has."


def _check_no_class_is_renamed(
    model: SavedModel, dataset: LabelledImages, is_unknown: NDArray[np.bool_]
) -> None:
    """Refuse a class that the model learned under another name, since it would be learned against itself."""
    reference = model.reference
    for code in np.flatnonzero(is_unknown):
        images = dataset.train[dataset.train.label == code]
        embeddings = {embedding.tobytes() for embedding in images.embeddings()} if len(images) else set()
        is_shared = np.array([embedding.tobytes() in embeddings for embedding in reference.embeddings])
        shares = np.bincount(reference.labels, is_shared) / np.bincount(reference.labels).clip(1)
        if shares.max() > 0.5:
            raise InputError(
                f"The model learned the images of {dataset.classes[code]!r} as "
                f"{model.metadata.labels[int(shares.argmax())]!r}. Fit a new model, under the new names."
            )


def owner_hashes(images: LabelledImages) -> NDArray[np.str_]:
    """Return a hash of each image's owner, or "" where it has none."""
    return np.array([digest(owner) if owner else "" for owner in images.owner], dtype=np.str_)


def _shares_an_embedding(model: SavedModel, dataset: LabelledImages) -> bool:
    """Tell whether a workspace has an embedding that the model keeps, as when its file has only grown."""
    kept = {embedding.tobytes() for embedding in model.reference.embeddings}
    parts = (
        dataset.train[start : start + _ROWS_AT_ONCE] for start in range(0, len(dataset.train), _ROWS_AT_ONCE)
    )
    return any(embedding.tobytes() in kept for part in parts for embedding in part.embeddings())


def _period_indices(dataset: LabelledImages, names: list[str]) -> list[int]:
    """Return the indices of the named periods, or else of all that have training images, oldest first."""
    has_images = dataset.train.counts().sum(axis=1) > 0
    if not names:
        return [*map(int, np.flatnonzero(has_images))]
    chosen = sorted({dataset.period_index(period) for period in names})
    for index in chosen:
        if not has_images[index]:
            raise InputError(f"{dataset.periods[index]} has no training images.")
    return chosen
