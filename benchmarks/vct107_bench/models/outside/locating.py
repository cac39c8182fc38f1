"""Telling what kind of model a file, a folder or a Hub name holds, and opening it."""

import re
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from vct107.utils.errors import InputError
from vct107_bench.models.outside.config import CONFIG_FILE, PROCESSOR_FILE, is_timm, read_config
from vct107_bench.models.outside.network import NetworkClassifier
from vct107_bench.models.outside.onnx_model import load_onnx
from vct107_bench.models.outside.options import LoadOptions

_CHECKPOINT_SUFFIXES = {".safetensors", ".bin", ".pth", ".pt", ".tar", ".ckpt"}
FILE_SUFFIXES = {".onnx", *_CHECKPOINT_SUFFIXES}

_WEIGHTS_FILES = "model.safetensors", "pytorch_model.bin"


def is_hub_name(path: Path) -> bool:
    """Tell whether a path reads as `owner/name`, and neither it nor its folder is on the disk."""
    is_file_name = path.suffix.lower() in {".npz", *FILE_SUFFIXES}
    has_form = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix())
    return bool(has_form) and not is_file_name and not path.parent.exists()


def load_file(path: Path, options: LoadOptions) -> NetworkClassifier:
    if path.suffix.lower() == ".onnx":
        return load_onnx(path, options)
    if path.name in _WEIGHTS_FILES and (path.parent / CONFIG_FILE).is_file():
        return load_folder(path.parent, options)
    from vct107_bench.models.outside.timm_model import load_checkpoint

    return load_checkpoint(path, options)


def load_folder(folder: Path, options: LoadOptions) -> NetworkClassifier:
    graphs = sorted(folder.glob("*.onnx"))
    weights = sorted(path for path in folder.iterdir() if path.suffix in _CHECKPOINT_SUFFIXES)
    if len(graphs) == 1 and not weights:
        return load_onnx(graphs[0], options)
    if (folder / "adapter_config.json").exists():
        raise InputError(
            f"{folder} is no adapter that `vct107 finetune` made: it has no vct107.json. For another of "
            "peft's, save the result of `merge_and_unload()` and its image processor in a new folder."
        )
    if not (folder / CONFIG_FILE).is_file() or not weights:
        files = [path.name for path in [*graphs, *weights]]
        raise InputError(
            f"{folder} is no adapter, and no model of transformers or timm, which has a {CONFIG_FILE} and "
            "weights." + (f" Name one of its files, such as {files[-1]}." if files else "")
        )
    config = read_config(folder)
    if not is_timm(config):
        from vct107_bench.models.outside.transformers_model import load_transformers

        return load_transformers(str(folder), None, config, options)
    from vct107_bench.models.outside.timm_model import load_timm_folder

    chosen = [folder / name for name in _WEIGHTS_FILES if folder / name in weights][:1] or weights
    if len(chosen) > 1:
        raise InputError(f"{folder} holds several files of weights. Name one, such as {chosen[-1]}.")
    return load_timm_folder(str(folder), folder, chosen[0], options)


def load_from_hub(name: str, options: LoadOptions) -> NetworkClassifier:
    """Download a model's settings and weights, all of one commit, and nothing else."""
    from vct107.encoder.backbone import loading
    from vct107_bench.models.outside.timm_model import load_timm_folder
    from vct107_bench.models.outside.transformers_model import load_transformers

    with loading(name, None):
        snapshot = _download(name, None, [CONFIG_FILE]).parent
        with suppress(EntryNotFoundError):  # timm has its preprocessing in its config.
            _download(name, snapshot.name, [PROCESSOR_FILE])
    config = read_config(snapshot)
    if not is_timm(config):
        return load_transformers(name, snapshot.name, config, options)
    with loading(name, None):
        weights = _download(name, snapshot.name, list(_WEIGHTS_FILES))
    return load_timm_folder(name, snapshot, weights, options)


def _download(name: str, commit: str | None, files: list[str]) -> Path:
    """Return the first of the files that the model has."""
    try:
        return Path(hf_hub_download(name, files[0], revision=commit))
    except EntryNotFoundError:
        if len(files) == 1:
            raise
        return _download(name, commit, files[1:])
