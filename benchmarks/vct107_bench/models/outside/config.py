"""What a model's `config.json` and `preprocessor_config.json` say: its class names and preprocessing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vct107.utils.errors import InputError
from vct107_bench.models.class_names import HOW_TO_NAME
from vct107_bench.models.outside.preprocessing import TIMM_KEY, TRANSFORMERS_KEY
from vct107_bench.utils.bounded import read_bounded_json

CONFIG_FILE, PROCESSOR_FILE = "config.json", "preprocessor_config.json"

_MAX_MEGABYTES = 16


def read_config(folder: Path) -> dict[str, Any]:
    """Return a folder's `config.json`, with its `preprocessor_config.json` under `TRANSFORMERS_KEY`.

    Either file may be missing.
    """
    config, processor = (
        read_bounded_json(folder / name, _MAX_MEGABYTES) if (folder / name).is_file() else {}
        for name in (CONFIG_FILE, PROCESSOR_FILE)
    )
    if "architecture" in config and "input_size" in config and TIMM_KEY not in config:
        config[TIMM_KEY] = dict(config)  # Before 0.8, timm wrote all in one object.
    return config | {TRANSFORMERS_KEY: processor}


def is_timm(config: Mapping[str, Any]) -> bool:
    return TIMM_KEY in config or config.get("model_type") == "timm_wrapper"


def labels_in(name: str, config: Mapping[str, Any]) -> list[str] | None:
    """Return the class names, as transformers or timm saves them, or None if there are none."""
    names = config.get("id2label") or config.get("label_names") or config.get("labels")
    if not names:
        return _imagenet_labels(config) if is_timm(config) else None
    if isinstance(names, Mapping):
        by_number = {str(number): label for number, label in names.items()}
        names = [by_number.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list | tuple) or not all(isinstance(label, str | int) for label in names):
        raise InputError(f"The class names of {name} are not one for each output from 0 on. {HOW_TO_NAME}")
    return [str(label) for label in names]


def _imagenet_labels(config: Mapping[str, Any]) -> list[str] | None:
    """Return ImageNet's names for a head of its size. timm saves none with those models."""
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    n_classes = config.get("num_classes")
    if not isinstance(n_classes, int) or not (subset := infer_imagenet_subset({"num_classes": n_classes})):
        return None
    info = ImageNetInfo(subset)
    return [info.index_to_description(index) for index in range(n_classes)]
