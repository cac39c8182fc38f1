"""The cache of embeddings: packs in which an image's hash finds its embedding by each encoder.

A workspace keeps the packs of its own images, where `remove` finds them. Other images' go to a folder.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vct107.encoder.spec import EncoderSpec
from vct107.store.cell import Cell
from vct107.store.locks import SystemLock
from vct107.store.packs import EmbeddingPacks
from vct107.utils.console import progress
from vct107.utils.errors import DamagedError, Vct107Error
from vct107.workspace.catalogue import Catalogue
from vct107.workspace.embeddings import cached_embeddings
from vct107_bench.data.images import Embedder, LabelledImages
from vct107_bench.data.stores import ReleaseStore

if TYPE_CHECKING:
    from vct107.encoder.model import Decode, Encoder

_IMAGES_PER_PACK = 4096


def cached_embedder(spec: EncoderSpec, load: Callable[[], "Encoder"], folder: Path | None = None) -> Embedder:
    """Return an embedder that computes each embedding once. It calls `load` only if an image has none yet.

    `folder` is needed for images that no workspace holds.
    """
    encoder, catalogue_of = cache(load), cache(lambda built: Catalogue(built.workspace))

    def embed(images: LabelledImages) -> NDArray[np.float32]:
        store = images.store
        if isinstance(store, ReleaseStore):
            keys = store.keys(images.row)
            return cached_embeddings(store.built, keys, spec, encoder, catalogue_of(store.built))
        assert folder is not None
        return embed_by_content(images.name, images.sha256.tolist(), images.image, spec, encoder, folder)

    return Embedder(spec, embed)


def embed_by_content(
    name: str,
    sha256s: Sequence[str],
    decode: Callable[[int], Image.Image],
    spec: EncoderSpec,
    encoder: Callable[[], "Encoder"],
    folder: Path,
) -> NDArray[np.float32]:
    """Return an embedding for each hash. `decode(index)` is called for the images that `folder` lacks."""
    folder.mkdir(parents=True, exist_ok=True)
    with SystemLock(folder / f"{spec.key}.lock"):
        packs = _packs(folder, spec)
        try:
            known = packs.known()
        except DamagedError:  # Everything in this folder can be computed again.
            shutil.rmtree(folder / "embeddings" / spec.key)
            known = set()
        missing = {
            sha256: partial(decode, index) for index, sha256 in enumerate(sha256s) if sha256 not in known
        }
        if missing:
            _embed(name, missing, encoder(), packs)
        return packs.read(sha256s)


def cached_hashes(spec: EncoderSpec, folder: Path) -> set[str]:
    """Return the hashes of the images whose embeddings `folder` holds."""
    try:
        return _packs(folder, spec).known()
    except DamagedError:
        return set()


def count_missing(images: LabelledImages, spec: EncoderSpec, folder: Path) -> int:
    """Return an upper bound on the number of images that still have to be embedded."""
    if images.built:
        return 0 if spec == images.built.encoder else len(images)
    return len(set(images.sha256) - cached_hashes(spec, folder))


def _embed(name: str, images: Mapping[str, "Decode"], encoder: "Encoder", packs: EmbeddingPacks) -> None:
    from vct107.encoder.model import encode_in_parts, spec_of, usable

    sha256s = list(images)
    with progress(f"embed {name}", len(images)) as advance:
        for embeddings in encode_in_parts(encoder, images.values(), _IMAGES_PER_PACK, advance):
            if not usable(embeddings).all():
                raise Vct107Error(
                    f"{spec_of(encoder)} gave an embedding that is zero or not finite for an image of {name}."
                )
            packs.add(sha256s[: len(embeddings)], embeddings)
            sha256s = sha256s[len(embeddings) :]


def _packs(folder: Path, spec: EncoderSpec) -> EmbeddingPacks:
    return EmbeddingPacks(Cell(label="", year=0, folder=folder), spec.key)
