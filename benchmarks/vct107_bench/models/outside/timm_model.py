"""Opening a classifier of timm: a folder as `save_for_hf` writes it, or a checkpoint of its `train.py`."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.data.config import resolve_data_config
from torch import nn

from vct107.utils.errors import InputError
from vct107.utils.files import digest, file_sha256
from vct107_bench.models.class_names import HOW_TO_NAME
from vct107_bench.models.outside.config import is_timm, labels_in, read_config
from vct107_bench.models.outside.network import NetworkClassifier
from vct107_bench.models.outside.options import LOAD_IT_YOURSELF, LoadOptions, no_head
from vct107_bench.models.outside.preprocessing import TIMM_KEY, TRANSFORMERS_KEY, Preprocessing, first_line
from vct107_bench.models.outside.torch_network import TorchNetwork

# What DistributedDataParallel, `torch.compile` and transformers put before a parameter's name.
_WRAPPERS = "_orig_mod.", "module.", "_orig_mod.", "timm_model."
# The arguments of `timm.create_model` that make it read other files, and say nothing of the architecture.
_LOADING_ARGUMENTS = {"pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path"}


def load_timm_folder(name: str, folder: Path, weights: Path, options: LoadOptions) -> NetworkClassifier:
    """Open the file `weights`, as the architecture that the folder's `config.json` describes."""
    return _from_config(name, folder, weights, _read(weights), options)


def load_checkpoint(path: Path, options: LoadOptions) -> NetworkClassifier:
    """Open a file of weights that holds the arguments of `train.py`, or has timm's config beside it."""
    checkpoint = _read(path)
    if isinstance(args := checkpoint.get("args"), argparse.Namespace) and hasattr(args, "crop_pct"):
        return _from_arguments(path, vars(args), checkpoint, options)
    if is_timm(read_config(path.parent)):
        return _from_config(str(path), path.parent, path, checkpoint, options)
    raise InputError(
        f"{path} holds weights, but does not name their architecture and preprocessing. For a model of "
        "transformers, name the folder of `save_pretrained`. For one of timm, save such a folder:\n"
        "    model = timm.create_model(ARCHITECTURE, num_classes=len(NAMES), checkpoint_path=FILE)\n"
        '    timm.models.save_for_hf(model, FOLDER, model_config={"label_names": NAMES})\n'
        "Export any other to ONNX, or pass the module with its transform in Python."
    )


def _from_config(
    name: str, folder: Path, weights: Path, checkpoint: Mapping[str, Any], options: LoadOptions
) -> NetworkClassifier:
    config = read_config(folder)
    with _building(name):
        _check_arguments(config["architecture"], config.get("model_args") or {})
        model: Any = timm.create_model(f"local-dir:{folder}")
    # timm has brought the input size into line with the arguments. It has also filled what was missing.
    stated = config.get(TIMM_KEY) or {}
    documents = {
        TRANSFORMERS_KEY: config[TRANSFORMERS_KEY],
        TIMM_KEY: {key: value for key, value in model.pretrained_cfg.items() if key in stated},
    }
    preprocessing = options.preprocessing or Preprocessing.described_by(name, documents)
    if preprocessing is None:
        raise InputError(f"{name} does not say how to preprocess images: its config has no {TIMM_KEY}.")
    _load_weights(name, model, checkpoint)
    fingerprint = digest("timm", file_sha256(weights), config, preprocessing.settings)
    labels = options.classes or labels_in(name, config)
    return NetworkClassifier(name, TorchNetwork(model, options.device), preprocessing, labels, fingerprint)


def _from_arguments(
    path: Path, args: dict[str, Any], checkpoint: Mapping[str, Any], options: LoadOptions
) -> NetworkClassifier:
    """Build the model and its preprocessing as `train.py` did. It saves no class names."""
    name = str(path)
    if args.get("class_map") and not options.classes:
        raise InputError(f"{name} was trained with the class map {args['class_map']}. {HOW_TO_NAME}")
    with _building(name):
        arguments = {
            "in_chans": args.get("in_chans") or (args.get("input_size") or [3])[0],
            "num_classes": args.get("num_classes"),
            "global_pool": args.get("gp"),
            "bn_eps": args.get("bn_eps"),
            **(args.get("model_kwargs") or {}),
        }
        architecture = args["model"].removeprefix("hf-hub:timm/").removeprefix("hf_hub:timm/")
        _check_arguments(architecture, arguments)
        model: Any = timm.create_model(architecture, **arguments)
        data_config = resolve_data_config(args, model=model)  # type: ignore[no-untyped-call]
        preprocessing = options.preprocessing or Preprocessing.of_timm(data_config)
    _load_weights(name, model, checkpoint)
    fingerprint = digest("timm", file_sha256(path), preprocessing.settings)
    network = TorchNetwork(model, options.device)
    return NetworkClassifier(name, network, preprocessing, options.classes, fingerprint)


def _check_arguments(architecture: str, arguments: Mapping[str, Any]) -> None:
    if not timm.is_model(architecture):
        raise ValueError(f"timm {timm.__version__} has no architecture {architecture!r}")
    if loading := sorted(_LOADING_ARGUMENTS.intersection(arguments)):
        raise ValueError(f"its argument {loading[0]!r} is not one of an architecture")


@contextmanager
def _building(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # timm raises whatever a wrong argument happens to cause.
        raise InputError(f"timm cannot build the model of {name}: {first_line(error)}") from error


def _read(path: Path) -> Mapping[str, Any]:
    """Read tensors and plain values. A pickle that holds anything else is refused, and never run."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Damaged bytes raise many types.
        raise InputError(
            f"{path} is damaged, or holds more than weights, and opening that could run code. "
            f"{LOAD_IT_YOURSELF}"
        ) from error
    return checkpoint if isinstance(checkpoint, Mapping) else {}


def _load_weights(name: str, model: nn.Module, checkpoint: Mapping[str, Any]) -> None:
    """Load every parameter, from the moving average if there is one, as timm does."""
    if not model.num_classes:
        raise no_head(name, "it has 0 classes")
    with _building(name):
        state = checkpoint.get("state_dict_ema") or checkpoint.get("state_dict") or checkpoint
        for prefix in _WRAPPERS:
            state = {key.removeprefix(prefix): tensor for key, tensor in state.items()}
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        cause = str(error).partition("\n")[2].strip()
        raise InputError(f"The weights of {name} do not fit its architecture: {cause:.300}") from error
