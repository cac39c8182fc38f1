"""How an image becomes a network's input, as the settings of transformers or timm describe it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from numpy.typing import NDArray
from PIL import Image

from vct107.utils.errors import InputError
from vct107.utils.files import write_json
from vct107.utils.images import without_long_ends
from vct107_bench.models.classifier import Transform
from vct107_bench.models.outside.outputs import as_array

TRANSFORMERS_KEY, TIMM_KEY = "preprocessor_config", "pretrained_cfg"

_TIMM_SETTINGS = "input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode"
_MAX_ASPECT = 100


@dataclass(frozen=True)
class Preprocessing:
    """A transform, and the settings from which it can be made again.

    `settings` has the one key `TRANSFORMERS_KEY` or `TIMM_KEY`. A caller's own transform has no settings.
    """

    transform: Transform
    settings: dict[str, dict[str, Any]] | None = None
    is_grey: bool = False

    @classmethod
    def of_processor(cls, processor: Any) -> Self:
        """Wrap an image processor of transformers."""
        if hasattr(processor, "data_config"):  # It wraps a transform of timm.
            return cls.of_timm(processor.data_config)
        settings = json.loads(processor.to_json_string())
        mean = settings.get("image_mean")
        is_grey = isinstance(mean, list) and len(mean) == 1
        return cls(lambda image: processor(image, return_tensors="pt"), {TRANSFORMERS_KEY: settings}, is_grey)

    @classmethod
    def of_transformers(cls, settings: dict[str, Any]) -> Self:
        """Build the image processor that a `preprocessor_config.json` describes, running no code of its."""
        from transformers import AutoImageProcessor

        with TemporaryDirectory() as folder:
            write_json(Path(folder) / "preprocessor_config.json", settings)
            return cls.of_processor(AutoImageProcessor.from_pretrained(folder, trust_remote_code=False))

    @classmethod
    def of_timm(cls, config: Mapping[str, Any]) -> Self:
        """Build the transform with which timm evaluates a model, from its `pretrained_cfg`."""
        from timm.data.config import resolve_data_config
        from timm.data.transforms_factory import create_transform

        if missing := [key for key in _TIMM_SETTINGS if key != "crop_mode" and not config.get(key)]:
            raise ValueError(f"its {TIMM_KEY} has no {missing[0]}")
        resolved = resolve_data_config(pretrained_cfg=dict(config))  # type: ignore[no-untyped-call]
        settings = {key: resolved[key] for key in _TIMM_SETTINGS}
        is_grey = settings["input_size"][0] == 1
        if is_grey:  # An older timm keeps the three values of the model that it started from.
            settings |= {key: [sum(settings[key]) / len(settings[key])] for key in ("mean", "std")}
        transform: Any = create_transform(**settings)
        return cls(transform, {TIMM_KEY: settings}, is_grey)

    @classmethod
    def described_by(cls, name: str, documents: Mapping[str, Any]) -> Self | None:
        """Return the preprocessing under either key of `documents`, or None if it has neither."""
        try:
            if documents.get(TRANSFORMERS_KEY):
                return cls.of_transformers(documents[TRANSFORMERS_KEY])
            if documents.get(TIMM_KEY):
                return cls.of_timm(documents[TIMM_KEY])
        except Exception as error:  # Both libraries raise whatever a wrong setting happens to cause.
            raise InputError(f"The preprocessing of {name} cannot be used: {first_line(error)}") from error
        return None

    def __call__(self, image: Image.Image) -> NDArray[Any]:
        """Return the network's input for one image, without an axis for the batch."""
        image = without_long_ends(image, _MAX_ASPECT)
        pixels = self.transform(image.convert("L") if self.is_grey else image)
        return as_array(pixels["pixel_values"][0] if isinstance(pixels, Mapping) else pixels)


def first_line(error: BaseException) -> str:
    """Return the start of a library's message, for the end of one of ours."""
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
