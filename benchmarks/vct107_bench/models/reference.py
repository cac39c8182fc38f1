"""A reference for `monitor`, for a classifier that keeps none: earlier images, in its own classes."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107.encoder.spec import DEFAULT_MODEL, EncoderSpec
from vct107.utils.console import count, notice
from vct107.utils.errors import InputError
from vct107.utils.files import whole_path
from vct107.workspace.embeddings import pinned_encoder
from vct107.workspace.release_reader import ReleaseReader, is_workspace
from vct107_bench.data.backbones import read_with_backbone
from vct107_bench.data.images import LabelledImages
from vct107_bench.models import folders, learning
from vct107_bench.models.class_names import UNMATCHED, match_classes, unnamed
from vct107_bench.models.classifier import Classifier
from vct107_bench.models.from_workspace import owner_hashes
from vct107_bench.models.model_file import Examples, SavedModel

_MAX_IMAGES = 5_000


class _EarlierImages(NamedTuple):
    """The reference images, in random order, with the label that the classifier gives each."""

    labels: list[str]
    embeddings: NDArray[np.float32]
    owners: NDArray[np.str_]
    sha256s: list[str]


class ReferenceOptions(NamedTuple):
    """The options of `monitor` that say where the earlier images are, and what embeds them."""

    path: Path | None
    period: str | None
    encoder: str | None
    device: str


def make_reference(
    classifier: Classifier, options: ReferenceOptions, data: Path, tested: str | None
) -> SavedModel:
    """Return the reference for `data`, whose period `tested`, or else its last, holds the new images."""
    path = options.path or data
    if not is_workspace(path):
        if path.resolve() == data.resolve():
            raise InputError(
                "There are no earlier images to compare with. Name a folder or a workspace of images from "
                "the model's own time with --reference. They need no labels."
            )
        if options.period:
            raise InputError(f"--reference-period is for a workspace, and {path} is none.")
        return _from_folder(classifier, path, options.encoder, options.device)
    release = ReleaseReader(path)
    release.require_images("A reference for this model")
    dataset = read_with_backbone(release, options.encoder, options.device)
    learned = [name for name in dataset.periods if name in classifier.learned_periods]
    index = dataset.period_index(options.period or (learned[-1] if learned else dataset.periods[0]))
    if path.resolve() == data.resolve() and index == dataset.period_index(str(tested or dataset.periods[-1])):
        raise InputError(
            f"{dataset.periods[index]} would be compared with itself. Name another --period or "
            "--reference-period."
        )
    spec = dataset.encoder_spec
    source = (
        spec.model if spec.is_precomputed else whole_path(pinned_encoder(release, options.encoder).source)
    )
    earlier = _of_period(classifier, dataset, index, only_learned=not options.period)
    return _as_model(earlier, dataset.periods[index], spec, source)


def _of_period(
    classifier: Classifier, dataset: LabelledImages, index: int, *, only_learned: bool
) -> _EarlierImages:
    """Return a period's training images, which are also what `monitor` tests of a later one.

    `only_learned` keeps those that the classifier has learned, since the others may have joined the period
    later. That also leaves out the images that an adapter kept for validation.
    """
    images = dataset.train[dataset.train.period == index]
    if only_learned and (is_learned := classifier.has_learned([*images.sha256])).any():
        images = images[is_learned]
    images = images.shuffled()[:_MAX_IMAGES]
    if not len(images):
        raise InputError(f"{dataset.periods[index]} has no training images. Name a --reference-period.")
    outputs = classifier.scores_of_table(images).argmax(axis=1)
    names = _names(classifier.labels, dataset.classes)
    return _EarlierImages(
        [names[output] for output in outputs], images.embeddings(), owner_hashes(images), [*images.sha256]
    )


def _from_folder(classifier: Classifier, folder: Path, encoder: str | None, device: str) -> SavedModel:
    """Return a reference of a folder's images, without near copies. They need no labels."""
    from vct107.encoder.model import Encoder, spec_of

    paths, source = folders.list_files(folder), whole_path(encoder or DEFAULT_MODEL)
    chosen = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))[:_MAX_IMAGES]]
    backbone = Encoder(source, device=device)
    embedded = folders.apply_to_files(backbone.encode, chosen)
    rows = folders.without_copies(embedded.outputs)
    scores = folders.apply_to_files(classifier.scores, [embedded.paths[row] for row in rows]).outputs
    labels = [classifier.labels[output] for output in scores.argmax(axis=1)]
    earlier = _EarlierImages(labels, embedded.outputs[rows], np.full(len(rows), ""), embedded.sha256s)
    return _as_model(earlier, str(folder), spec_of(backbone), source)


def _names(labels: list[str], classes: list[str]) -> list[str]:
    """Return the names of the model's outputs. One that has none takes those of the data, if they fit."""
    if labels != unnamed(len(classes)):
        return labels
    match = match_classes(labels, classes)
    notice(match.sentence)
    return [
        label if index == UNMATCHED else classes[index]
        for label, index in zip(labels, match.index_of, strict=True)
    ]


def _as_model(earlier: _EarlierImages, name: str, spec: EncoderSpec, source: str) -> SavedModel:
    """Hold the reference as a model of class means that has learned it, and that is never saved."""
    counts = Counter(earlier.labels)
    if len(counts) < 2:
        raise InputError(
            f"The model gives all {count(len(earlier.labels), 'image')} of {name} the label "
            f"{earlier.labels[0]!r}. A reference needs two classes."
        )
    notice(f"The reference is {count(len(earlier.labels), 'image')} of {name}, as the model classifies them.")
    labels, codes = np.unique(np.array(earlier.labels, object), return_inverse=True)
    model = learning.untrained("ncm", None, labels.tolist(), spec, source, "cpu")
    learning.learn(model, name, Examples(earlier.embeddings, codes, earlier.owners))
    model.learned.add_files(earlier.sha256s)
    model.metadata.class_counts = dict(counts)
    return model
