"""The one interface to a classifier, whoever made it, and the classifier of a model that `fit` saved."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

from vct107.encoder.spec import EncoderSpec
from vct107.utils.console import progress
from vct107.utils.errors import InputError
from vct107.utils.files import digest, file_sha256
from vct107.utils.images import ImageSource, open_image
from vct107_bench.data.images import LabelledImages
from vct107_bench.learners import Probe
from vct107_bench.models.learned import LearnedImages, Mask
from vct107_bench.models.model_file import SavedModel

if TYPE_CHECKING:
    from vct107.encoder.model import Encoder

BATCH_SIZE = 32

Scores = NDArray[np.float64]
Transform = Callable[[Image.Image], object]  # It gives a network's input for one image.

_Item = TypeVar("_Item")


class Classifier(ABC):
    """A classifier of images, as `load_model` returns it.

    Its methods take a list of images: paths, bytes or Pillow images. One that cannot be decoded raises
    `vct107.ImageError`.

    Attributes
    ----------
    labels : list of str
        The names of the classes, in the order of the columns of `predict_proba`. A model without names has
        LABEL_0, LABEL_1 and so on. Several outputs may have one name.
    fingerprint : str or None
        A digest of the weights and the preprocessing, under which scores may be cached. A function, a module
        and a model with a transform of the caller's have none.
    gives_probabilities : bool
        Whether it was trained to give probabilities. If not, only the order of its scores has a meaning.
    """

    labels: list[str]
    fingerprint: str | None = None
    gives_probabilities: bool = True
    _learned = LearnedImages()
    _periods: tuple[str, ...] = ()
    _last_month: str | None = None

    def predict(self, images: Iterable[ImageSource]) -> list[str]:
        """Return the predicted label of each image."""
        return [self.labels[index] for index in self._checked_scores(images).argmax(axis=1)]

    def predict_proba(self, images: Iterable[ImageSource]) -> NDArray[np.float64]:
        """Return the probability of each class, as an array of shape (n_images, n_classes).

        These are the softmax of the classifier's scores. See `gives_probabilities`.
        """
        return np.asarray(softmax(self._checked_scores(images), axis=1))

    @abstractmethod
    def scores(self, images: Iterable[Image.Image]) -> Scores:
        """Return the logits of decoded images, as a finite array of shape (n_images, n_classes)."""

    def scores_of_table(self, images: LabelledImages) -> Scores:
        """Return the scores of a table's images, showing the progress."""
        with progress("predict", len(images)) as advance:

            def decoded() -> Iterator[Image.Image]:
                for index in range(len(images)):
                    yield images.image(index)
                    advance(1)

            return self.scores(decoded())

    def has_learned(self, sha256s: Iterable[str]) -> Mask:
        """Tell which files the model is known to have learned. Only `fit` and `finetune` keep a record."""
        return self._learned.has_files(sha256s)

    @property
    def learned_periods(self) -> list[str]:
        """The periods that the model is known to have learned."""
        return list(self._periods)

    @property
    def learned_until(self) -> str | None:
        """The month up to which the model has learned, if it is known. Its last period may go on longer."""
        return self._last_month

    def _checked_scores(self, images: Iterable[ImageSource]) -> Scores:
        if isinstance(images, str | bytes | os.PathLike | Image.Image):
            raise InputError("A classifier takes a list of images. For one, write [image].")
        return self.scores(map(open_image, images))


class EmbeddingClassifier(Classifier):
    """A frozen backbone followed by a learner, as `fit` saves them. The first image loads the backbone."""

    def __init__(self, path: Path, device: str, backbone: Path | None = None) -> None:
        self.saved = SavedModel.read(path)
        self.labels = self.saved.metadata.labels
        self.fingerprint = digest("fit", file_sha256(path))
        self.gives_probabilities = isinstance(self.saved.learner, Probe)
        self._learned, self._periods = self.saved.learned, tuple(self.saved.metadata.periods)
        self._last_month = self.saved.metadata.last_month
        self._device, self.moved_backbone = device, backbone

    @property
    def encoder_spec(self) -> EncoderSpec:
        """The encoder whose embeddings the model learned."""
        return self.saved.metadata.encoder

    @cached_property
    def encoder(self) -> "Encoder":
        return self.saved.encoder(self._device, self.moved_backbone)

    def backbone_source(self) -> str:
        """Return the backbone's Hub name or folder."""
        return self.saved.backbone_source(self.moved_backbone)

    def scores(self, images: Iterable[Image.Image]) -> Scores:
        return self.scores_of_embeddings(self.encoder.encode(images))

    def scores_of_embeddings(self, embeddings: NDArray[np.float32]) -> Scores:
        """Return the scores of embeddings that `encoder_spec` made, of shape (n_images, n_classes)."""
        if not len(embeddings):
            return np.empty((0, len(self.labels)))
        if embeddings.shape[1] != (width := self.saved.learner.n_features_in_):
            raise InputError(
                f"The model learned embeddings of {width:,} numbers, and these have {embeddings.shape[1]:,}. "
                "They come from another backbone."
            )
        return np.asarray(self.saved.learner.class_scores(embeddings), np.float64)

    def has_learned_embeddings(self, embeddings: NDArray[np.float32]) -> Mask:
        """Tell which embeddings the model has learned, whatever their files are."""
        return self._learned.has_embeddings(embeddings)


def batches(items: Iterable[_Item], size: int = BATCH_SIZE) -> Iterator[list[_Item]]:
    """Yield lists of `size` items, and then what is left."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
