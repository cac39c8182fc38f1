"""Embed images with a backbone, once each: the cache finds an embedding by its image's content."""

import hashlib
import os
import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from vct107.encoder.spec import DEVICE_PATTERN, EncoderSpec, folder_revision
from vct107.utils.errors import ImageError, InputError
from vct107.utils.files import digest, read_json, whole_path, write_json
from vct107.utils.images import MAX_MEGAPIXELS, decode_once, open_stored
from vct107.utils.threads import map_ahead
from vct107_bench.data.cache import cached_hashes, embed_by_content
from vct107_bench.data.stores import Reader

if TYPE_CHECKING:
    from vct107.encoder.model import Encoder

DEFAULT_BACKBONE = "facebook/dinov2-small"

_THREADS = min(8, os.cpu_count() or 1)


class CachedEncoder:
    """A backbone with its cache. It is loaded only if the cache is new, or lacks an image.

    The revision and the precision of the first run are written down, so that later runs stay in its space.
    """

    def __init__(self, backbone: str, device: str, folder: Path) -> None:
        if not re.fullmatch(DEVICE_PATTERN, device):
            raise InputError(f"--device is {device!r}. Choose from: auto, cpu, cuda, cuda:N.")
        self._model, self._device, self._folder = whole_path(backbone), device, folder
        content = folder_revision(Path(self._model)) if Path(self._model).is_dir() else self._model
        self._pin = folder / f"encoder-{digest(content, device.partition(':')[0])}.json"

    @cached_property
    def spec(self) -> EncoderSpec:
        if not self._pin.exists():
            from vct107.encoder.model import spec_of

            write_json(self._pin, asdict(spec_of(self._encoder)))
        return EncoderSpec(**read_json(self._pin))

    def check(self, readers: list[Reader]) -> list[str | ImageError]:
        """Return the hash of each image's file, or why it cannot be decoded."""
        embedded = cached_hashes(self.spec, self._folder)

        def check_one(read: Reader) -> str | ImageError:
            try:
                sha256 = hashlib.sha256(data := read()).hexdigest()
                if sha256 not in embedded:
                    decode_once(data, MAX_MEGAPIXELS)
            except ImageError as error:
                return ImageError(str(error), error.reason)  # Anew, so that no traceback holds the pixels.
            return sha256

        return list(map_ahead(check_one, readers, _THREADS))

    def embed(self, name: str, sha256s: list[str], readers: list[Reader]) -> NDArray[np.float32]:
        """Return the embeddings of images that passed `check`, of shape (n_images, n_features)."""
        return embed_by_content(
            name,
            sha256s,
            lambda row: open_stored(readers[row]()),
            self.spec,
            lambda: self._encoder,
            self._folder,
        )

    @cached_property
    def _encoder(self) -> "Encoder":
        import torch

        from vct107.encoder.model import Encoder, restore

        if not self._pin.exists():
            return Encoder(self._model, device=self._device)
        if self.spec.device == "cuda" and not torch.cuda.is_available():
            raise InputError(
                f"The embeddings in {self._folder} were made on CUDA, which this machine lacks. "
                "Add --device cpu to embed every image again."
            )
        return restore(self.spec, self._model, self._device)
