"""`export`: choosing the format, checking the result against the model, and moving it into place."""

import copy
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
from torch import nn

from vct107.encoder.backbone import load_backbone
from vct107.utils.errors import InputError
from vct107_bench.models.class_names import ClassNames
from vct107_bench.models.classifier import Classifier, EmbeddingClassifier, Scores
from vct107_bench.models.exporting import as_transformers
from vct107_bench.models.exporting.as_onnx import MODEL_FILE, write_onnx
from vct107_bench.models.exporting.heads import NEVER, head_of
from vct107_bench.models.finetuning.adapter import AdapterClassifier
from vct107_bench.models.outside.network import NetworkClassifier
from vct107_bench.models.outside.onnx_model import require_onnx
from vct107_bench.models.outside.outputs import trial_images
from vct107_bench.models.outside.preprocessing import Preprocessing
from vct107_bench.models.outside.torch_network import Logits, TorchNetwork
from vct107_bench.models.predict import ModelLike, load_model
from vct107_bench.utils.checks import PathLike, check_path
from vct107_bench.utils.outputs import check_folder

Format = Literal["transformers", "onnx"]

_TOLERANCE = 0.005  # Of the spread of the logits.


def export(
    model: ModelLike,
    out: PathLike,
    *,
    format: Format | None = None,
    classes: ClassNames | None = None,
    backbone: PathLike | None = None,
) -> Path:
    """Write a classifier, with its class names and preprocessing, so that it runs without vct107.

    The result is loaded again, and is kept only if it gives the model's scores.

    Parameters
    ----------
    model : str, Path, Classifier or torch.nn.Module
        A file of `fit` or an adapter. For ONNX, also a classifier of transformers or timm.
    out : str or Path
        A folder that is new or empty, or a new file that ends in `.onnx`.
    format : {"transformers", "onnx"}, optional
        By default, "onnx" if `out` ends in `.onnx`. In a folder, ONNX is `model.onnx`.
    classes : list of str, str or Path, optional
        The names of the model's outputs in order, in place of its own.
    backbone : str or Path, optional
        The folder of a local backbone that has moved since the model was saved.

    Returns
    -------
    Path
        `out`.

    Examples
    --------
    >>> export("model.npz", "my-classifier")
    >>> transformers.pipeline("image-classification", "my-classifier")("a.jpg")
    """
    out = check_path("out", out)
    is_one_file = out.suffix.lower() == ".onnx"
    if format not in {None, "transformers", "onnx"}:
        raise InputError(f"format should be transformers or onnx, not {format!r}.")
    if is_one_file and format == "transformers":
        raise InputError(f"A model of transformers is a folder, and {out} is named as an ONNX file.")
    is_onnx = is_one_file or format == "onnx"
    if is_onnx:
        require_onnx()
    _check_free(out, is_one_file)
    classifier = load_model(model, backbone=backbone, device="cpu", classes=classes)
    original = _as_network(classifier)
    near = next(folder for folder in (out, *out.absolute().parents) if folder.is_dir())
    with TemporaryDirectory(prefix=".export-", dir=near) as temporary:  # On one disk with `out`.
        (written := Path(temporary) / "model").mkdir()
        if is_onnx:
            write_onnx(_module(original), original.preprocessing, original.labels, written)
        else:
            _write_transformers(classifier, written)
        _check_same(original, written, is_onnx)
        _move(written, out, is_one_file)
    return out


def _check_free(out: Path, is_one_file: bool) -> None:
    if os.path.lexists(out) and (is_one_file or not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists, and export replaces nothing. Name a new path.")
    check_folder(out.parent if is_one_file else out)


def _move(written: Path, out: Path, is_one_file: bool) -> None:
    targets = {written / MODEL_FILE: out} if is_one_file else {f: out / f.name for f in written.iterdir()}
    for file, target in targets.items():
        _check_free(target, is_one_file=True)  # The export may have taken minutes.
        target.parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)


def _as_network(classifier: Classifier) -> NetworkClassifier:
    """Return the classifier as one torch module on the CPU, in float32, with its preprocessing."""
    module: nn.Module
    if isinstance(classifier, EmbeddingClassifier):
        spec = classifier.encoder_spec
        body = load_backbone(classifier.backbone_source(), spec.revision, spec.pooling)
        module = nn.Sequential(body, head_of(classifier.saved.learner))
        preprocessing = Preprocessing.of_processor(body.processor)
    elif isinstance(classifier, AdapterClassifier):
        module = Logits(copy.deepcopy(classifier.network.model), **classifier.pretrained.options)
        preprocessing = Preprocessing.of_processor(classifier.pretrained.processor)
    elif isinstance(classifier, NetworkClassifier) and classifier.preprocessing.settings:
        module, preprocessing = copy.deepcopy(_module(classifier)), classifier.preprocessing
    else:
        raise InputError(
            "A function, or a transform of your own, cannot be written to a file. export takes a model of "
            "`fit`, an adapter, or a classifier of transformers or timm."
        )
    return NetworkClassifier("The model", TorchNetwork(module, "cpu"), preprocessing, classifier.labels)


def _module(classifier: NetworkClassifier) -> nn.Module:
    if not isinstance(classifier.network, TorchNetwork):
        raise InputError(f"{classifier.name} is an ONNX file already, and runs without vct107.")
    return classifier.network.module


def _write_transformers(classifier: Classifier, folder: Path) -> None:
    if isinstance(classifier, EmbeddingClassifier):
        as_transformers.write_fitted(classifier, folder)
    elif isinstance(classifier, AdapterClassifier):
        as_transformers.write_adapter(classifier, folder)
    else:
        raise InputError(f"This model runs without vct107 already. {as_transformers.USE_ONNX}")


def _check_same(original: Classifier, written: Path, is_onnx: bool) -> None:
    """Refuse an export that does not load, or whose logits for the trial images are not the original's."""
    expected = _centred(original.scores(trial_images()))
    problem = "The export does not give the model's scores, so nothing was written."
    advice = "" if is_onnx else f" {as_transformers.USE_ONNX}"
    try:
        found = _centred(load_model(written, device="cpu").scores(trial_images()))
    except InputError as error:
        raise InputError(f"{problem} It does not run in this format.{advice}") from error
    if np.abs(found - expected).max() > _TOLERANCE * np.ptp(expected) + 1e-5:
        raise InputError(problem + advice)


def _centred(scores: Scores) -> Scores:
    """Return the scores of the classes that can be predicted, less each image's mean."""
    possible = scores[:, scores[0] > NEVER / 2]
    return np.asarray(possible - possible.mean(axis=1, keepdims=True))
