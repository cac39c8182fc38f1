"""A classifier that is a user's own `nn.Module`."""

import copy
from typing import Any

from torch import nn

from vct107.utils.errors import InputError
from vct107_bench.models.outside.config import labels_in
from vct107_bench.models.outside.network import NetworkClassifier
from vct107_bench.models.outside.options import LoadOptions, no_head
from vct107_bench.models.outside.preprocessing import TIMM_KEY, Preprocessing
from vct107_bench.models.outside.torch_network import TorchNetwork


def load_module(module: nn.Module, options: LoadOptions) -> NetworkClassifier:
    """Wrap a copy of the module, so that the user's own stays on its device and in its mode.

    A module of timm or transformers has its own preprocessing and class names, unless `options` has others.
    """
    name = type(module).__name__
    if getattr(module, "num_classes", None) == 0:
        raise no_head(name, "it has 0 classes")
    preprocessing = options.preprocessing or _own_preprocessing(name, module)
    labels = options.classes or _own_labels(name, module)
    return NetworkClassifier(name, TorchNetwork(copy.deepcopy(module), options.device), preprocessing, labels)


def _own_preprocessing(name: str, module: Any) -> Preprocessing:
    config = dict(getattr(module, TIMM_KEY, None) or {})
    if "input_size" in config and getattr(module, "in_chans", None) == 1:  # The config keeps its three.
        config["input_size"] = (1, *config["input_size"][1:])
    if own := Preprocessing.described_by(name, {TIMM_KEY: config}):
        return own
    if source := getattr(module, "name_or_path", None):
        from transformers import AutoImageProcessor

        from vct107.encoder.backbone import loading

        with loading(source, None):
            processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
        return Preprocessing.of_processor(processor)
    raise InputError(
        f"{name} needs its transform, the function from a Pillow image to its input tensor. "
        "Pass (module, transform) as the model."
    )


def _own_labels(name: str, module: Any) -> list[str] | None:
    if config := getattr(module, TIMM_KEY, None):
        if config.get("num_classes") != module.num_classes:  # They are those of the head that it had before.
            return None
        return labels_in(name, {**config, TIMM_KEY: config})
    return labels_in(name, {"id2label": getattr(getattr(module, "config", None), "id2label", None)})
