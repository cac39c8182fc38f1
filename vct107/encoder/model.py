"""Define the one encoder, which turns images into a backbone's embeddings."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import get_args

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from vct107.encoder._engine import native
from vct107.encoder._engine.networks import PLAIN, Network, faster_precisions, kernels_for, make_network
from vct107.encoder._engine.running import Batches, run_on_cpu
from vct107.encoder.backbone import Backbone, load_backbone
from vct107.encoder.devices import find_device
from vct107.encoder.module import ModuleBackbone, Transform
from vct107.encoder.spec import DEFAULT_MODEL, EncoderSpec, Pooling, Precision
from vct107.utils.console import notice
from vct107.utils.errors import InputError, Vct107Error
from vct107.utils.images import ImageSource, open_image, without_long_ends

Decode = Callable[[], Image.Image]  # Gives what `open_image` gives, on any thread.

_MIN_COSINE = {"auto": 0.999, "int8": 0.99}
_MAX_ASPECT = 16


class Encoder:
    """An image encoder is a backbone, with the preprocessing that belongs to its weights.

    Parameters
    ----------
    model : str, path or torch.nn.Module
        A Hub name (`timm/...` too), a folder, or your own module that maps a batch of images to embeddings.
    precision : {"auto", "fp32", "int8"}
        "auto" is the fastest that keeps a cosine of 0.999 to fp32, and "int8" allows 0.99.
        Your own module runs in fp32.
    revision : str, optional
        A branch, tag or commit on the Hub.
    device : str
        "auto" (CUDA where there is one), "cpu", "cuda" or "cuda:N".
    pooling : {"own", "cls"}
        "cls" takes the CLS token even from a model that pools its patches.
    transform : callable, optional
        For your own module, the function from a Pillow image to its input tensor.

    Examples
    --------
    >>> import torch, vct107
    >>> from PIL import Image
    >>> from torchvision.transforms.functional import to_tensor
    >>> encoder = vct107.Encoder(torch.nn.AdaptiveAvgPool2d(2), transform=to_tensor)
    >>> encoder.encode([Image.new("RGB", (32, 32), "teal")]).shape
    (1, 12)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | torch.nn.Module = DEFAULT_MODEL,
        precision: Precision = "auto",
        *,
        revision: str | None = None,
        device: str = "auto",
        pooling: Pooling = "own",
        transform: Transform | None = None,
    ) -> None:
        if precision not in get_args(Precision):
            raise InputError(f"There is no precision {precision!r}. Choose from: auto, fp32, int8.")
        if pooling not in get_args(Pooling):
            raise InputError(f"There is no pooling {pooling!r}. Choose from: own, cls.")
        if isinstance(model, torch.nn.Module):
            self._take_module(model, transform, precision, device)
            return
        if transform is not None:
            raise InputError(f"{model} brings its own preprocessing. Leave out transform.")
        self._load(os.fspath(model), revision, device, pooling)
        self._use("fp32", PLAIN)
        self._check_backbone()
        if precision == "fp32" or not self._speed_up(precision):
            self._use("fp32")
        if precision == "int8" and self._precision != "int8":
            notice(f"embed: int8 does not suit {self._backbone.name} on this {self._device.type}.")

    @property
    def revision(self) -> str:
        """Return the Hub commit that was loaded, or a hash of the model's folder."""
        return self._backbone.revision

    @property
    def precision(self) -> str:
        """Return the precision that runs: "fp32", "bf16", "fp16", "int16" or "int8"."""
        return self._precision

    @property
    def device(self) -> str:
        return str(self._device)

    def encode(self, images: Iterable[ImageSource]) -> NDArray[np.float32]:
        """Embed paths, bytes or Pillow images, as an (n, d) array that is not normalised.

        A row is what the model pools its tokens or features to, or a CLIP-like model's projected embedding.
        """
        if isinstance(images, str | bytes | os.PathLike | Image.Image):
            raise InputError("encode takes a list of pictures. For one, write encode([picture]).")
        embeddings = encode_decoded(self, map(_decoder, images))
        if (bad := np.flatnonzero(~usable(embeddings))).size:
            raise Vct107Error(
                f"{self._backbone.name} in {self._precision} gave a vector that is zero or not finite "
                f"for the pictures at positions {bad[:10].tolist()}."
            )
        return embeddings

    def _load(self, model: str, revision: str | None, device: str, pooling: Pooling) -> None:
        self._device = find_device(device)
        self._place(load_backbone(model, revision, pooling))

    def _take_module(
        self, module: torch.nn.Module, transform: Transform | None, precision: str, device: str
    ) -> None:
        if transform is None:
            raise InputError("A module needs its transform, the function from a Pillow image to a tensor.")
        if precision == "int8":
            raise InputError('A module of your own runs in fp32. Leave out precision="int8".')
        self._device = find_device(device)
        self._place(ModuleBackbone(module, transform))
        self._use("fp32", PLAIN)
        self._check_backbone()

    def _place(self, backbone: Backbone) -> None:
        self._backbone = backbone.to(self._device)
        self._run = run_on_cpu if self._device.type == "cpu" else Batches(self._device)

    def _use(self, precision: str, kernels: str | None = None) -> None:
        self._precision = precision
        self._kernels = kernels or kernels_for(self._backbone, self._device, precision)
        self._network: Network = make_network(self._backbone, precision, self._kernels)

    def _prepare(self, decode: Decode) -> torch.Tensor:
        return self._backbone.preprocess(without_long_ends(decode(), _MAX_ASPECT))

    def _check_backbone(self) -> None:
        problem = f"{self._backbone.name} cannot serve as an encoder"
        try:
            twice = encode_decoded(self, _test_images(1) * 2)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{problem}: it gives no features for a picture alone ({error}).") from error
        if twice.ndim != 2 or np.linalg.norm(twice[0] - twice[1]) > 0.01 * np.linalg.norm(twice[0]):
            raise InputError(f"{problem}: it does not give one fixed vector for a picture.")

    def _speed_up(self, asked: str) -> bool:
        """Take on the first precision that stays faithful to the present one on the test images."""
        candidates = faster_precisions(self._backbone, self._device, with_int8=asked == "int8")
        if not candidates:
            return False
        images = _test_images(4)
        exact = torch.from_numpy(encode_decoded(self, images))
        for precision in candidates:
            if precision == "int16" and not native.load():
                continue
            self._use(precision)
            cosines = torch.cosine_similarity(torch.from_numpy(encode_decoded(self, images)), exact)
            if cosines.min() >= _MIN_COSINE[asked]:
                return True
        return False


def spec_of(encoder: Encoder) -> EncoderSpec:
    backbone, device = encoder._backbone, encoder._device.type
    return EncoderSpec(
        backbone.name, backbone.revision, encoder.precision, device, encoder._kernels, backbone.pooling
    )


def restore(spec: EncoderSpec, model: str, device: str) -> Encoder:
    """Return the encoder that `spec` records, whatever "auto" would choose today."""
    if spec.device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "This workspace was embedded on CUDA, which this machine lacks, and vectors of two devices are "
            'never mixed. Go on where there is a GPU, or set embed.device = "cpu" to embed everything again.'
        )
    encoder = Encoder.__new__(Encoder)  # It passed the checks when it was recorded.
    encoder._load(model, spec.revision, spec.device if device == "auto" else device, spec.pooling)
    encoder._use(spec.precision, spec.kernels)
    return encoder


def encode_decoded(encoder: Encoder, images: Iterable[Decode]) -> NDArray[np.float32]:
    parts = list(encode_in_parts(encoder, images, 4096))
    return np.concatenate(parts) if parts else encode_decoded(encoder, _test_images(1))[:0]


def encode_in_parts(
    encoder: Encoder, images: Iterable[Decode], size: int, advance: Callable[[int], None] = lambda n: None
) -> Iterator[NDArray[np.float32]]:
    """Yield unchecked embeddings, about `size` at a time. Decoding goes on while the caller stores a part.

    On Ctrl-C or an error, the caller first gets what has been computed.
    """
    parts, rows = [], 0
    try:
        for embeddings in encoder._run(encoder._network, (partial(encoder._prepare, p) for p in images)):
            parts.append(embeddings)
            advance(len(embeddings))
            if (rows := rows + len(embeddings)) >= size:
                full, parts, rows = parts, [], 0
                yield torch.cat(full).cpu().numpy()
    except (KeyboardInterrupt, OSError, Vct107Error):
        if parts:
            yield torch.cat(parts).cpu().numpy()
        raise
    if parts:
        yield torch.cat(parts).cpu().numpy()


def usable(embeddings: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(embeddings).all(axis=1) & embeddings.any(axis=1))


def _decoder(source: ImageSource) -> Decode:
    if isinstance(source, str | bytes | os.PathLike):
        return partial(open_image, source)
    image = open_image(source)  # At once: the caller may close it, fill it anew or pass it twice.
    return lambda: image


def _test_images(n: int) -> list[Decode]:
    """Return fixed images with detail at every scale, as photographs have."""
    rng = np.random.default_rng(0)
    images = []
    for _ in range(n):
        grids = (Image.fromarray(rng.integers(0, 256, (n, n, 3), dtype=np.uint8)) for n in (3, 6, 16, 64))
        layers = [np.asarray(grid.resize((256, 256), Image.Resampling.BICUBIC)) for grid in grids]
        images.append(Image.fromarray(np.average(layers, axis=0, weights=[4, 3, 2, 1]).astype(np.uint8)))
    return [*map(_decoder, images)]
