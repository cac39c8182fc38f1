"""Saving and loading an adapter's folder: the files of `peft`, the preprocessing, and `vct107.json`."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from vct107.encoder.devices import find_device
from vct107.utils.errors import InputError, check_format_version
from vct107.utils.files import digest, file_sha256, write_bytes
from vct107.utils.periods import MONTH_OR_YEAR, last_month_of
from vct107_bench.data.images import LabelledImages
from vct107_bench.models import backbone_folders
from vct107_bench.models.classifier import Classifier, batches
from vct107_bench.models.learned import LearnedImages
from vct107_bench.training import classifier as training
from vct107_bench.utils.bounded import read_bounded_json
from vct107_bench.utils.outputs import check_file

FORMAT_VERSION = 2
METADATA_FILE = "vct107.json"
MAX_MEGABYTES = 16  # Of a JSON file. It holds 100,000 labels of 100 letters.

_WEIGHTS, _CONFIG, _CARD_FILE = "adapter_model.safetensors", "adapter_config.json", "README.md"
_LEARNED_FILE = "learned.hashes"  # Eight bytes for each training image.
_RETRAIN = "Restore it from a copy, or run `vct107 finetune` with a new --out."

_CARD = """\
---
library_name: peft
pipeline_tag: image-classification
---
A LoRA adapter with its head, made by `vct107 finetune`. `vct107.json` has its labels, settings and accuracy.

```python
import json

from peft import PeftModel
from transformers import AutoImageProcessor, AutoModelForImageClassification

folder = "."
about = json.load(open(f"{folder}/vct107.json", encoding="utf-8"))
source = about["source"]  # A Hub name, or a backbone's folder. If that is elsewhere, put its path here.
base = AutoModelForImageClassification.from_pretrained(
    f"{folder}/{source}" if source.startswith(".") else source,
    revision=about["revision"],
    num_labels=len(about["labels"]),
    id2label=dict(enumerate(about["labels"])),
    label2id={label: index for index, label in enumerate(about["labels"])},
    ignore_mismatched_sizes=True,
    use_kernels=False,
    **about["build_options"],
)
model = PeftModel.from_pretrained(base, folder).merge_and_unload().eval()
processor = AutoImageProcessor.from_pretrained(folder)


def logits(images):
    return model(**processor(images, return_tensors="pt"), **about["options"]).logits
```
"""


class Epoch(BaseModel):
    """How the training stood after one epoch."""

    epoch: int  # It counts from 1.
    loss: float  # The mean over the epoch's steps.
    validation_accuracy: float | None


class ProbeScores(BaseModel):
    """The held-out accuracies of a linear probe on the same backbone, and the adapter's gain on it."""

    C: float
    metrics: dict[str, float]
    gain: float  # The adapter's test accuracy less the probe's.
    gain_interval: tuple[float, float] | None  # Paired, of 95%, over owners.


class ClassCounts(BaseModel):
    """For each label, its test images, and how many the adapter and the probe classify correctly."""

    images: list[int]
    correct: list[int]
    probe_correct: list[int]


class AdapterMetadata(BaseModel):
    """The content of an adapter's `vct107.json`."""

    format_version: int = FORMAT_VERSION
    source: str  # The backbone's Hub name, or its folder as `backbone_folders` saves it.
    revision: str
    build_options: dict[str, Any]  # Of `from_pretrained`.
    options: dict[str, Any]  # Of the model's forward pass.
    labels: list[str]
    dataset: str
    photos_hash: str
    settings: dict[str, Any]
    ranks: dict[str, int] = {}
    parameters: int = 0  # Beside the head.
    metrics: dict[str, float] | None = None  # None until it is trained.
    intervals: dict[str, tuple[float, float]] = {}  # The 95% intervals of those accuracies, over owners.
    why_no_interval: dict[str, str] = {}  # For each held-out split that has none.
    weights_sha256: str | None = None  # Format 1 has none.
    # The periods of its training images, and the checksum of their record. Format 1 has neither.
    periods: list[str] = []
    learned_sha256: str | None = None
    # Adapters of earlier versions have none of these.
    last_month: str | None = Field(None, pattern=MONTH_OR_YEAR)  # Its last period may go on after it.
    history: list[Epoch] = []
    probe: ProbeScores | None = None
    by_class: ClassCounts | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read an adapter's metadata, and refuse a file that is missing, damaged or too new."""
        if not (path := folder / METADATA_FILE).is_file():
            raise InputError(
                f"{folder} is no adapter that `vct107 finetune` made: it has no {METADATA_FILE}."
            )
        fields = read_bounded_json(path, MAX_MEGABYTES)
        check_format_version(path, fields.get("format_version"), FORMAT_VERSION)
        try:
            metadata = cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {error.errors()[0]['loc'][0]} is wrong.") from error
        if not isinstance(metadata.settings.get("size", ""), int | None):
            raise InputError(f"{path} is damaged: settings is wrong.")
        if any(len(counts) != len(metadata.labels) for _, counts in metadata.by_class or ()):
            raise InputError(f"{path} is damaged: by_class is wrong.")
        return metadata

    def check_files(self, folder: Path) -> None:
        """Refuse a trained adapter whose weights or `peft` config are missing or damaged."""
        for path in (folder / _WEIGHTS, folder / _CONFIG):
            if not path.is_file():  # `peft` would look for it on the Hub.
                raise InputError(f"{path} is missing. {_RETRAIN}")
        read_bounded_json(folder / _CONFIG, MAX_MEGABYTES)
        if self.weights_sha256 and file_sha256(folder / _WEIGHTS) != self.weights_sha256:
            raise InputError(f"{folder / _WEIGHTS} is damaged: it is not as it was saved. {_RETRAIN}")

    def learned_images(self, folder: Path) -> LearnedImages:
        """Read the record of the training images. Without it, they could pass for a fair test."""
        if self.learned_sha256 is None:
            return LearnedImages()
        path = folder / _LEARNED_FILE
        if not path.is_file() or file_sha256(path) != self.learned_sha256 or path.stat().st_size % 8:
            raise InputError(f"{path} is missing or damaged. {_RETRAIN}")
        return LearnedImages(np.fromfile(path, "<u8"))

    def write(self, folder: Path) -> None:
        write_bytes(folder / METADATA_FILE, self.model_dump_json(indent=1).encode())


def is_ours(folder: Path) -> bool:
    """Tell whether `finetune` made an adapter, even if its settings have gone missing."""
    card = folder / _CARD_FILE
    return (folder / METADATA_FILE).exists() or (card.is_file() and _is_card(card.read_bytes()))


def check_card(folder: Path) -> None:
    """Refuse to go on where a user has put a README into the folder of an unfinished adapter."""
    check_file(folder / _CARD_FILE, "an adapter's card", _is_card)


def _is_card(content: bytes) -> bool:
    return content.startswith(_CARD[: _CARD.index("`vct107.json`")].encode())


def save(
    folder: Path,
    model: Any,
    pretrained: training.Pretrained,
    metadata: AdapterMetadata,
    train: LabelledImages,
) -> None:
    """Save an adapter. The metadata come last, so that it counts as trained only once all of it is there."""
    model.active_peft_config.base_model_name_or_path = metadata.source
    with TemporaryDirectory() as temporary:  # `peft` writes in place, and its own card names whole paths.
        model.save_pretrained(temporary, save_embedding_layers=False)
        pretrained.processor.save_pretrained(temporary)
        (Path(temporary) / _CARD_FILE).write_bytes(_CARD.encode())
        for path in Path(temporary).iterdir():
            write_bytes(folder / path.name, path.read_bytes())
    learned = LearnedImages()
    learned.add_files(train.sha256)
    write_bytes(folder / _LEARNED_FILE, learned.hashes.astype("<u8").tobytes())
    metadata.learned_sha256 = file_sha256(folder / _LEARNED_FILE)
    metadata.periods = [name for index, name in enumerate(train.periods) if index in train.period]
    if train.last_month:
        metadata.last_month = min(train.last_month, last_month_of(metadata.periods[-1]))
    metadata.weights_sha256 = file_sha256(folder / _WEIGHTS)
    metadata.write(folder)


class AdapterClassifier(Classifier):
    """A trained adapter, merged into its backbone. Its scores are logits."""

    def __init__(self, folder: Path, device: str, backbone: Path | None = None) -> None:
        from peft import PeftModel

        metadata = AdapterMetadata.read(folder)
        self.labels = metadata.labels
        if metadata.metrics is None:
            raise InputError(f"The training of {folder} has not ended. Run its `vct107 finetune` again.")
        metadata.check_files(folder)
        self._learned, self._periods = metadata.learned_images(folder), tuple(metadata.periods)
        self._last_month = metadata.last_month
        files = [file_sha256(folder / name) for name in (_WEIGHTS, _CONFIG)]
        self.fingerprint = digest("adapter", files, metadata.revision, metadata.settings["size"])
        self.pretrained = pretrained = training.Pretrained(
            backbone_folders.find(metadata.source, metadata.revision, folder, backbone),
            len(metadata.labels),
            metadata.settings["size"],
            find_device(device),
            metadata.revision,
        )
        try:
            adapted = PeftModel.from_pretrained(
                pretrained.fresh(0), folder, torch_device=str(pretrained.device)
            )
        except Exception as error:  # peft, safetensors and json each raise their own types.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{folder / _WEIGHTS} or its {_CONFIG} is damaged: {cause}") from error
        self.network = training.Classifier(adapted.merge_and_unload(), pretrained, exact=True).eval()

    @torch.inference_mode()
    def scores(self, images: Iterable[Image.Image]) -> NDArray[np.float64]:
        """Return the logits of the images, with the shape (images, classes)."""
        parts = [torch.empty(0, len(self.labels))]
        for batch in batches(map(self.pretrained.pixels, images)):
            parts.append(self.network(torch.stack(batch).to(self.pretrained.device)).cpu())
        return torch.cat(parts).double().numpy()
