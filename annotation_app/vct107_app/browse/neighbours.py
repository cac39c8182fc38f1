"""Find an image's nearest neighbours by the cosine of their embeddings. The search is exact."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from vct107.maths.similarity import unit
from vct107.stages.base import BuildJob
from vct107.store.packs import EmbeddingPacks
from vct107_app.browse.built_images import BuiltImages, Image
from vct107_app.browse.messages import IMAGES_PER_SCREEN

_MOST_TO_SEARCH_UNASKED = 50_000
_BEST_OF_A_CELL = 500  # More than a screen, since the nearest may be hidden.


def default_scope(built: BuiltImages) -> str:
    """Return "all" where all classes can be searched at once, and else "class"."""
    return "all" if built.workspace.collected("in", 0) <= _MOST_TO_SEARCH_UNASKED else "class"


def nearest(built: BuiltImages, image: Image, scope: str) -> list[Image]:
    """Return a screen's other images, the nearest first, each with its `cosine`."""
    job = BuildJob(built.workspace)
    if not (job.precomputed or job.pinned.is_resolved):  # Nothing is embedded, and no model is loaded here.
        return []
    key, home = job.encoder_spec.key, built.workspace.cell(image["source_label"], image["year"])
    embedding = EmbeddingPacks(home, key).by_sha256().get(image["sha256"])
    if embedding is None:
        return []
    direction, found = unit(embedding[None])[0], []
    for label in built.years if scope == "all" else [image["label"]]:
        for year in built.years.get(label, []):
            if embeddings := EmbeddingPacks(built.workspace.cell(label, year), key).by_sha256():
                sha256s, cosines = [*embeddings], unit(np.stack([*embeddings.values()])) @ direction
                best = np.argsort(-cosines)[:_BEST_OF_A_CELL]
                found += [(float(cosines[row]), label, year, sha256s[row]) for row in best]
        found = sorted(found, reverse=True)[:_BEST_OF_A_CELL]

    def visible() -> Iterator[Image]:
        for cosine, label, year, sha256 in found:
            for other in built.of_file(label, year, sha256):
                if (other["id"], other["source_label"]) != (image["id"], image["source_label"]):
                    yield other | {"cosine": cosine}

    return [*islice(visible(), IMAGES_PER_SCREEN - 1)]
