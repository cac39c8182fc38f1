"""Opening a classifier in an ONNX file, which ONNX Runtime runs."""

import json
import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vct107.encoder.spec import DEVICE_PATTERN
from vct107.utils.errors import InputError
from vct107.utils.files import digest, file_sha256
from vct107_bench.models.outside.config import CONFIG_FILE, PROCESSOR_FILE, labels_in, read_config
from vct107_bench.models.outside.network import NetworkClassifier
from vct107_bench.models.outside.options import LoadOptions
from vct107_bench.models.outside.preprocessing import TIMM_KEY, TRANSFORMERS_KEY, Preprocessing, first_line

LABELS_KEY = "labels"

_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
_OUTPUT_NAMES = "logits", "probabilities", "probs"
_CUDA = "CUDAExecutionProvider"


def require_onnx() -> None:
    """Refuse to go on without the extra, and keep ONNX Runtime from sending its telemetry."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not find_spec(name)]:
        raise InputError(f"An ONNX file needs {missing[0]}. Install vct107 with its extra [onnx].")


def load_onnx(path: Path, options: LoadOptions) -> NetworkClassifier:
    """Open an ONNX file. Its class names and preprocessing are in its metadata, or in files beside it."""
    require_onnx()
    name = str(path)
    metadata, data_files = _inspect(path)
    preprocessing = options.preprocessing or Preprocessing.described_by(name, metadata)
    labels = options.classes or labels_in(name, metadata)
    if not (preprocessing and labels):
        beside = _config_beside(path)
        preprocessing = preprocessing or Preprocessing.described_by(name, beside)
        labels = labels or labels_in(name, beside)
    if preprocessing is None:
        raise InputError(
            f"{path} does not say how to preprocess images, and a guess would give wrong labels. Put the "
            f"model's {PROCESSOR_FILE} of transformers beside it, or a {CONFIG_FILE} as timm's:\n"
            f'    {{"label_names": ["cat", "dog"], "{TIMM_KEY}": {{"input_size": [3, 224, 224], '
            '"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "interpolation": "bilinear", '
            '"crop_pct": 0.875, "crop_mode": "center"}}\n'
            "In Python, pass its transform instead."
        )
    fingerprint = digest("onnx", [file_sha256(file) for file in [path, *data_files]], preprocessing.settings)
    return NetworkClassifier(name, OnnxNetwork(path, options.device), preprocessing, labels, fingerprint)


class OnnxNetwork:
    """Runs a graph with one input, a batch of images of any or a fixed size, with channels first or last."""

    def __init__(self, path: Path, device: str) -> None:
        import onnxruntime

        settings, providers = onnxruntime.SessionOptions(), _providers(device)
        settings.log_severity_level = 4  # Its errors reach the user as exceptions.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Decoding needs the cores.
        try:
            self._session = onnxruntime.InferenceSession(path, settings, providers=providers)
        except Exception as error:  # It has a type for each of its status codes.
            raise InputError(f"ONNX Runtime cannot load {path}: {first_line(error)}") from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _INPUT_TYPES:
            found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
            raise InputError(f"{path} must take one input, a batch of images. It takes: {found}.")
        self._input, self._output = inputs[0], _output_name(path, self._session)

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]:
        shape, dtype = self._input.shape, _INPUT_TYPES[self._input.type]
        if dtype is np.uint8 and pixels.dtype != np.uint8:
            raise ValueError("it takes bytes from 0 to 255, and the preprocessing gives other numbers")
        if pixels.shape[1] in (1, 3) and shape[3] == pixels.shape[1] != shape[1]:
            pixels = pixels.transpose(0, 2, 3, 1)
        size = shape[0] if isinstance(shape[0], int) and shape[0] > 0 else len(pixels)
        padded = np.pad(pixels.astype(dtype), [(0, -len(pixels) % size), (0, 0), (0, 0), (0, 0)], "edge")
        parts = [
            self._session.run([self._output], {self._input.name: padded[start : start + size]})[0]
            for start in range(0, len(padded), size)
        ]
        return np.concatenate(parts)[: len(pixels)]


def _providers(device: str) -> list[Any]:
    import onnxruntime

    if not re.fullmatch(DEVICE_PATTERN, device):
        raise InputError(f"There is no device {device!r}. Choose from: auto, cpu, cuda, cuda:N.")
    has_cuda = _CUDA in onnxruntime.get_available_providers()
    if device.startswith("cuda") and not has_cuda:
        raise InputError("This ONNX Runtime has no CUDA. Install onnxruntime-gpu, or use --device cpu.")
    if device == "cpu" or not has_cuda:
        return ["CPUExecutionProvider"]
    return [(_CUDA, {"device_id": device.partition(":")[2] or "0", "use_tf32": "0"}), "CPUExecutionProvider"]


def _output_name(path: Path, session: Any) -> str:
    names: list[str] = [output.name for output in session.get_outputs()]
    if len(names) == 1:
        return names[0]
    if known := [name for name in _OUTPUT_NAMES if name in names]:
        return known[0]
    raise InputError(f"{path} has the outputs {', '.join(names)}. Name the one with the classes 'logits'.")


def _config_beside(path: Path) -> dict[str, Any]:
    """Read the settings in the file's folder or, in the Hub's layout of `onnx/model.onnx`, above it."""
    folder = path.absolute().parent
    has_own = (folder / CONFIG_FILE).exists() or (folder / PROCESSOR_FILE).exists()
    return read_config(folder.parent if folder.name == "onnx" and not has_own else folder)


def _inspect(path: Path) -> tuple[dict[str, Any], list[Path]]:
    """Return our keys of the file's metadata, and the files of its external data, without reading those."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError) as error:
        raise InputError(f"{path} is no ONNX file, or is damaged: {first_line(error)}") from error
    metadata = {}
    for entry in model.metadata_props:
        if entry.key in (LABELS_KEY, TRANSFORMERS_KEY, TIMM_KEY):
            try:
                metadata[entry.key] = json.loads(entry.value)
            except (RecursionError, ValueError):  # Another tool has used the key in a way of its own.
                continue
    return metadata, [_data_file(path, location) for location in sorted(set(_locations(model)))]


def _locations(message: Any) -> Iterator[str]:
    """Yield the location of each tensor that is stored apart, in subgraphs and functions too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _locations(child)


def _data_file(path: Path, location: str) -> Path:
    """Return a file of external data. In the Hub's cache, both it and the model are links into one folder."""
    file, folders = path.parent / location, [path.parent.resolve(), path.resolve().parent]
    if "\0" in str(file) or not any(file.resolve().is_relative_to(folder) for folder in folders):
        raise InputError(f"{path} names data outside its folder, which is not read: {location!r}.")
    if not file.is_file():
        raise InputError(f"{path} keeps its weights in {location!r}, which is not beside it. Copy that too.")
    return file
