"""Writing a network as an ONNX file, with its class names and preprocessing in the metadata."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from vct107.utils.errors import InputError, Vct107Error
from vct107.utils.files import write_json
from vct107_bench.models.outside.config import CONFIG_FILE, PROCESSOR_FILE
from vct107_bench.models.outside.onnx_model import LABELS_KEY
from vct107_bench.models.outside.outputs import trial_images
from vct107_bench.models.outside.preprocessing import TRANSFORMERS_KEY, Preprocessing, first_line

MODEL_FILE = "model.onnx"

_MAX_BYTES = 2_000_000_000  # Protobuf's limit is 2 GiB.
_DESCRIPTION = (
    "An image classifier, from pixel_values (images, channels, height, width) to logits (images, classes). "
    "Its metadata are JSON: the class names are in labels, and the preprocessing is in preprocessor_config, "
    "as transformers saves it, or in pretrained_cfg, as the arguments of timm.data.create_transform."
)


class _Graph(nn.Module):
    """Gives the one argument a name, for `dynamic_shapes`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixel_values: torch.Tensor) -> Any:
        return self.network(pixel_values)


def write_onnx(network: nn.Module, preprocessing: Preprocessing, labels: list[str], folder: Path) -> None:
    """Write `MODEL_FILE`, for batches of any size, and beside it the same settings as files."""
    import onnx

    if (n_bytes := 4 * sum(parameter.numel() for parameter in network.parameters())) > _MAX_BYTES:
        raise InputError(f"The model has {n_bytes / 1e9:.1f} GB of weights, and an ONNX file holds 2 GB.")
    settings = dict(preprocessing.settings or {})
    pixels = torch.from_numpy(np.stack([preprocessing(trial_images()[0])] * 2))
    model = _trace(_Graph(network).eval(), pixels)
    model.doc_string = _DESCRIPTION
    metadata = {LABELS_KEY: labels} | settings
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    (folder / MODEL_FILE).write_bytes(model.SerializeToString())
    if processor := settings.pop(TRANSFORMERS_KEY, None):
        write_json(folder / PROCESSOR_FILE, processor)
    write_json(folder / CONFIG_FILE, {"id2label": dict(enumerate(labels))} | settings)


def _trace(graph: nn.Module, pixels: torch.Tensor) -> Any:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    try:
        with _quiet_exporter():
            program: Any = torch.onnx.export(
                graph,
                (pixels,),
                output_names=["logits"],
                dynamic_shapes={"pixel_values": {0: "images"}},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise Vct107Error(f"torch cannot export this network to ONNX: {cause}") from error
    ClearMetadataAndDocStringPass()(program.model)  # Its stack traces name this machine's paths.
    return program.model_proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide the warnings of the exporter's own workings. Its result is checked instead."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
