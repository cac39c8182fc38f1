"""Opening any classifier, and labelling a folder's images with it."""

import copy
import os
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from vct107.utils.console import notice
from vct107.utils.errors import InputError
from vct107.workspace.release_reader import is_workspace
from vct107_bench.models import folders
from vct107_bench.models.class_names import ClassNames, match_classes, read_classes
from vct107_bench.models.classifier import Classifier, EmbeddingClassifier, Scores, Transform
from vct107_bench.models.outside import locating
from vct107_bench.models.outside.function import FunctionClassifier
from vct107_bench.models.outside.options import LoadOptions
from vct107_bench.models.outside.outputs import check_width
from vct107_bench.models.outside.preprocessing import Preprocessing
from vct107_bench.utils.checks import PathLike, check_path

# A module is a callable too.
ModelLike = PathLike | Classifier | Callable[..., Any] | tuple[Callable[..., Any], Transform]


def load_model(
    model: ModelLike,
    *,
    backbone: PathLike | None = None,
    device: str = "auto",
    transform: Transform | None = None,
    classes: ClassNames | None = None,
) -> Classifier:
    """Open a classifier of any kind. No code in a model's files is run.

    Parameters
    ----------
    model : str, Path, Classifier, torch.nn.Module, (module, transform) or callable
        A file of `fit`, an adapter's folder, a classifier of transformers or timm (a folder or a Hub name),
        a checkpoint of timm's `train.py` or an ONNX file. Or a module from a batch of images to logits or
        probabilities, or any function from a list of Pillow images to probabilities.
    backbone : str or Path, optional
        For a file of `fit` or an adapter, the folder of a local backbone that has moved since it was saved.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N".
    transform : callable, optional
        The function from a Pillow image to the network's input, in place of the model's own preprocessing.
    classes : list of str, str or Path, optional
        The names of the model's outputs in order, in place of its own: a list, a text with commas, or a file
        of one name a line.

    Returns
    -------
    Classifier
        It has `labels`, `predict(images)` and `predict_proba(images)`.

    Examples
    --------
    >>> classifier = load_model("model.npz")
    >>> classifier.predict(["a.jpg", "b.jpg"])
    ['boat', 'lamp']
    >>> classifier = load_model(module, transform=transform, classes=["boat", "lamp"])
    """
    if isinstance(model, tuple) and len(model) == 2 and transform is None:
        model, transform = model
    if hasattr(model, "image_processor") and hasattr(model, "model"):
        pipeline: Any = model  # Of transformers.
        model, transform = pipeline.model, transform or pipeline.image_processor
    if transform is not None and not callable(transform):
        raise InputError(f"transform must be a function, not a value of type {type(transform).__name__}.")
    options = LoadOptions(
        device=device,
        preprocessing=None if transform is None else Preprocessing(transform),
        classes=None if classes is None else read_classes(classes),
    )
    if isinstance(model, str | os.PathLike):
        return _open(Path(model), None if backbone is None else check_path("backbone", backbone), options)
    if isinstance(model, Classifier):
        return _renamed(model, options)
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from vct107_bench.models.outside.module import load_module

        return load_module(model, options)
    if not callable(model):
        raise InputError(
            "model must be a path, a Hub name, a module or a function, not a value of type "
            f"{type(model).__name__}."
        )
    if transform is not None:
        raise InputError("A function is given the Pillow images themselves. Leave out transform.")
    return FunctionClassifier(model, options.classes)


def is_fit_file(path: Path) -> bool:
    """Tell whether to read a path as a model of `fit`, which may have any name, and may be damaged."""
    if path.is_dir() or locating.is_hub_name(path):
        return False
    if path.suffix.lower() not in locating.FILE_SUFFIXES or not path.is_file():
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "about.npy" in archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False


def _open(path: Path, backbone: Path | None, options: LoadOptions) -> Classifier:
    if not os.path.exists(path) and not locating.is_hub_name(path):  # noqa: PTH110 (It takes any length.)
        raise InputError(
            f"{path} cannot be read: there is no such file or folder. Name a model of `vct107 fit`, "
            "transformers, timm or ONNX, or one on the Hub as owner/name."
        )
    if is_fit_file(path):
        return _renamed(EmbeddingClassifier(path, options.device, backbone), options)
    if path.is_file():
        return locating.load_file(path, options)
    if not path.is_dir():
        return locating.load_from_hub(path.as_posix(), options)
    from vct107_bench.models.finetuning import adapter

    if adapter.is_ours(path):
        return _renamed(adapter.AdapterClassifier(path, options.device, backbone), options)
    return locating.load_folder(path, options)


def _renamed(classifier: Classifier, options: LoadOptions) -> Classifier:
    """Return a classifier that has its own preprocessing, under the class names that the caller gave."""
    if options.preprocessing is not None:
        raise InputError("This model brings its own preprocessing. Leave out transform.")
    if options.classes is None:
        return classifier
    check_width("The model", len(classifier.labels), len(options.classes))
    renamed = copy.copy(classifier)
    renamed.labels = options.classes
    return renamed


def predict(
    model: ModelLike,
    folder: PathLike,
    *,
    probabilities: bool = False,
    classes: ClassNames | None = None,
    backbone: PathLike | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Label the images in a folder, as `vct107 predict` does.

    Parameters
    ----------
    model : str, Path, Classifier, torch.nn.Module, (module, transform) or callable
        Anything that `load_model` opens.
    folder : str or Path
        A folder with images at any depth, or one image.
    probabilities : bool, default=False
        Add a column `probability_<label>` for each class.
    classes : list of str, str or Path, optional
        The names of the model's outputs in order, in place of its own.
    backbone : str or Path, optional
        The folder of a local backbone that has moved since the model was saved.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N".

    Returns
    -------
    DataFrame
        A row for each file, with the columns `path`, `label`, `problem` and `confidence`, the probability of
        that label. A file that is no usable image has only a `problem`.

    Examples
    --------
    >>> predict("model.npz", "photos")["label"].value_counts()
    """
    folder = check_path("folder", folder)
    if is_workspace(folder):
        raise InputError(f"{folder} is a workspace, and predict takes images. Name their folder.")
    paths = folders.list_files(folder)
    classifier = load_model(model, backbone=backbone, device=device, classes=classes)
    result = folders.apply_to_files(classifier.scores, paths)
    if not classifier.gives_probabilities:
        notice("This model's learner is not trained to give probabilities. They only rank its classes.")
    labels = [classifier.labels[index] for index in result.outputs.argmax(axis=1)]
    numbers = _probability_columns(classifier.labels, result.outputs, probabilities)
    label_of = dict(zip(result.paths, labels, strict=True))
    rows = [(str(path), label_of.get(path), result.problems.get(path)) for path in paths]
    # The string type of pandas cannot hold a file name that is not UTF-8.
    table = pd.DataFrame(rows, columns=["path", "label", "problem"], dtype=object)
    return table.join(numbers.set_axis(table.index[table["label"].notna()]))


def _probability_columns(labels: list[str], scores: Scores, every_class: bool) -> pd.DataFrame:
    """Return the confidence, and each class's probability if asked. Outputs of one name are one class."""
    names = list(dict.fromkeys(labels))
    match = match_classes(labels, names)
    by_class = match.class_probabilities(softmax(scores, axis=1))
    columns = {"confidence": by_class[np.arange(len(scores)), match.index_of[scores.argmax(axis=1)]]}
    if every_class:
        columns |= {f"probability_{name}": by_class[:, index] for index, name in enumerate(names)}
    return pd.DataFrame(columns)
