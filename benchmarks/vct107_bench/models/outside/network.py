"""A classifier that is a preprocessing and a network, whether torch or ONNX Runtime runs it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vct107.utils.errors import InputError
from vct107_bench.models.class_names import unnamed
from vct107_bench.models.classifier import Classifier, Scores, batches
from vct107_bench.models.outside.outputs import (
    are_probabilities,
    as_matrix,
    check_width,
    log_of,
    trial_images,
)
from vct107_bench.models.outside.preprocessing import Preprocessing, first_line

Network = Callable[[NDArray[Any]], Any]  # From a batch of preprocessed images to a row for each.


class NetworkClassifier(Classifier):
    """A network with its preprocessing.

    It is tried on a few images at once. That shows whether the two fit, how many classes there are, and
    whether the network ends in a softmax.
    """

    def __init__(
        self,
        name: str,
        network: Network,
        preprocessing: Preprocessing,
        labels: list[str] | None,
        fingerprint: str | None = None,
    ) -> None:
        self.name, self.network, self.preprocessing = name, network, preprocessing
        self.fingerprint = fingerprint if preprocessing.settings else None
        try:
            outputs = self._outputs([preprocessing(image) for image in trial_images()])
        except InputError:
            raise
        except Exception as error:  # A user's network and transform may raise anything.
            raise InputError(f"{name} does not run on a preprocessed image: {first_line(error)}") from error
        self._ends_in_softmax = are_probabilities(outputs)
        self.labels = labels or unnamed(outputs.shape[1])
        check_width(name, outputs.shape[1], len(self.labels))

    def scores(self, images: Iterable[Image.Image]) -> Scores:
        parts = [self._outputs(batch) for batch in batches(map(self.preprocessing, images))]
        outputs = np.concatenate([np.empty((0, len(self.labels))), *parts])
        return log_of(outputs) if self._ends_in_softmax else outputs

    def _outputs(self, inputs: list[NDArray[Any]]) -> Scores:
        if len({pixels.shape for pixels in inputs}) > 1:  # The preprocessing keeps each image's proportions.
            return np.concatenate([self._outputs([pixels]) for pixels in inputs])
        return as_matrix(self.name, self.network(np.stack(inputs)), len(inputs))
