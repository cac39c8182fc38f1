"""Opening an image classifier of transformers, from a folder or the Hub."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import AutoModelForImageClassification

from vct107.encoder.backbone import load_pretrained
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107_bench.models.outside.config import PROCESSOR_FILE, labels_in
from vct107_bench.models.outside.network import NetworkClassifier
from vct107_bench.models.outside.options import LOAD_IT_YOURSELF, LoadOptions, no_head
from vct107_bench.models.outside.preprocessing import Preprocessing
from vct107_bench.models.outside.torch_network import TorchNetwork

# Each of these can name Python files, or kernels on the Hub, for transformers to import.
_KERNEL_KEYS = "attn_implementation", "experts_implementation", "attn_implementation_internal"
_CODE_KEYS = {"auto_map", "quantization_config"}


def load_transformers(
    source: str, revision: str | None, config: Mapping[str, Any], options: LoadOptions
) -> NetworkClassifier:
    """Open a folder or a Hub name, whose `config` has been read. Every weight must come from its files."""
    if key := _key_that_names_code(config):
        raise InputError(
            f"{source} asks for code of its own, by {key!r} in its settings, and vct107 runs none. "
            f"{LOAD_IT_YOURSELF}"
        )
    check_single_label(source, config)
    if Path(source).is_dir() and not any(Path(source).glob("*processor_config.json")):
        raise InputError(
            f"{source} does not say how to preprocess images: it has no {PROCESSOR_FILE}. Save the image "
            "processor that it was trained with there, with `processor.save_pretrained`."
        )
    loaded = load_pretrained(source, revision, AutoModelForImageClassification, weights_only=True)
    if loaded.missing:
        raise no_head(source, f"it has no weights for {min(loaded.missing)}")
    preprocessing = options.preprocessing or Preprocessing.of_processor(loaded.processor)
    return NetworkClassifier(
        source,
        TorchNetwork(loaded.network, options.device),
        preprocessing,
        options.classes or labels_in(source, config),
        digest("transformers", loaded.revision, preprocessing.settings),
    )


def check_single_label(name: str, config: Mapping[str, Any]) -> None:
    if (problem := config.get("problem_type")) not in (None, "single_label_classification"):
        raise InputError(f"{name} was trained for {problem}, and vct107 needs one class for each image.")


def _key_that_names_code(settings: Mapping[str, Any]) -> str | None:
    for key, value in settings.items():
        if value and (key in _CODE_KEYS or (key.endswith(_KERNEL_KEYS) and "/" in str(value))):
            return key
        if isinstance(value, Mapping) and "label" not in key and (found := _key_that_names_code(value)):
            return found
    return None
