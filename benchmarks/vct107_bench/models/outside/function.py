"""A classifier that is any function from a list of images to probabilities."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from vct107.utils.errors import InputError
from vct107_bench.models.class_names import unnamed
from vct107_bench.models.classifier import Classifier, Scores, batches
from vct107_bench.models.outside.outputs import as_matrix, check_width, log_of, trial_images

_NAME = "The model's function"


class FunctionClassifier(Classifier):
    """A function that is given lists of RGB Pillow images, and returns a row of probabilities for each."""

    def __init__(self, function: Callable[[list[Image.Image]], Any], classes: list[str] | None) -> None:
        self._function = function
        self._n_outputs = None if classes is None else len(classes)
        if classes is not None:
            self.labels = classes

    @cached_property
    def labels(self) -> list[str]:  # type: ignore[override]
        """A name for each output. Only if the function has not run yet is it tried on a made-up image."""
        return unnamed(self._n_outputs or self._batch_scores(trial_images()[:1]).shape[1])

    def scores(self, images: Iterable[Image.Image]) -> Scores:
        parts = [self._batch_scores(batch) for batch in batches(images)]
        return np.concatenate(parts) if parts else np.empty((0, len(self.labels)))

    def _batch_scores(self, images: list[Image.Image]) -> Scores:
        n_images = len(images)  # The function may change its list.
        probabilities = as_matrix(_NAME, self._function(images), n_images)
        self._n_outputs = self._n_outputs or probabilities.shape[1]
        check_width(_NAME, probabilities.shape[1], self._n_outputs)
        if probabilities.min() < 0 or probabilities.max() > 1.001:
            raise InputError(
                f"{_NAME} must return probabilities, and gave numbers from {probabilities.min():.3g} to "
                f"{probabilities.max():.3g}. If those are logits, return their softmax."
            )
        if not probabilities.any(axis=1).all():
            raise InputError(f"{_NAME} gave an image a probability of 0 for every class.")
        return log_of(probabilities)
