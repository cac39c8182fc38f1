"""Checking what an outside model returns, and turning it into logits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vct107.utils.console import count
from vct107.utils.errors import InputError
from vct107_bench.models.class_names import HOW_TO_NAME
from vct107_bench.models.classifier import Scores


def trial_images() -> list[Image.Image]:
    """Return three fixed images of different shapes, on which a model is tried before any work is done."""
    rng = np.random.default_rng(0)
    grids = [Image.fromarray(rng.integers(0, 256, (n, n, 3), dtype=np.uint8)) for n in (3, 8, 32)]
    sizes = (256, 256), (320, 240), (200, 300)
    return [grid.resize(size, Image.Resampling.BICUBIC) for grid, size in zip(grids, sizes, strict=True)]


def as_array(value: Any) -> NDArray[Any]:
    """Return a list, an array or a torch tensor on any device as an array."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return np.asarray((value.float() if value.is_floating_point() else value).numpy())
    return np.asarray(value)


def as_matrix(name: str, output: Any, n_images: int) -> Scores:
    """Return a model's output for a batch as (n_images, n_outputs), or say why it is no classifier's."""
    wanted = f"{name} must give a row for each image, with a number for each of two classes or more"
    try:
        matrix = as_array(output).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}. It gave a {type(output).__name__} of something else.") from error
    if matrix.shape[2:] == (1, 1):  # A head that is a convolution.
        matrix = matrix[:, :, 0, 0]
    if matrix.ndim != 2 or len(matrix) != n_images or matrix.shape[1] < 2:
        raise InputError(f"{wanted}. For {count(n_images, 'image')}, it gave the shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} gave NaN or infinity for an image.")
    return matrix


def check_width(name: str, n_outputs: int, n_classes: int) -> None:
    if n_outputs != n_classes:
        raise InputError(f"{name} has {n_outputs:,} outputs, for {n_classes:,} classes. {HOW_TO_NAME}")


def are_probabilities(matrix: Scores) -> bool:
    """Tell whether each row is a distribution, to within the rounding of half precision."""
    return bool(matrix.min() >= 0 and np.allclose(matrix.sum(axis=1), 1, atol=0.01))


def log_of(probabilities: Scores) -> Scores:
    """Return finite logits whose softmax is `probabilities`, with each row scaled to a sum of 1."""
    return np.asarray(np.log(probabilities.clip(np.finfo(np.float64).tiny)))
