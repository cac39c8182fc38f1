"""Read a built workspace: the release's rows, with their images and embeddings."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vct107.encoder.spec import EncoderSpec
from vct107.store.cell import Cell
from vct107.store.packs import EmbeddingPacks, ImagePacks
from vct107.utils.console import count, shell_word
from vct107.utils.errors import InputError
from vct107.workspace.folder import BUNDLES, WorkspaceFolder
from vct107.workspace.other_columns import read_columns
from vct107.workspace.recipe import RECIPE_FILE
from vct107.workspace.release_index import INDEX_FILE, Release


def is_workspace(folder: Path) -> bool:
    """Tell whether a folder is for `ReleaseReader`, which says what an annotator's folder is instead."""
    return any((folder / name).exists() for name in (RECIPE_FILE, INDEX_FILE, BUNDLES))


class ReleaseReader:
    """Read a built workspace from its release and its packs, never from a half-done stage."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        root = Path(root)
        self.workspace = WorkspaceFolder.open(root.parent if (root / INDEX_FILE).exists() else root)
        exported = self.workspace.read_state("export")
        if exported is None:
            raise InputError(f"{root} has no release yet. Run `vct107 build {shell_word(root)}`.")
        self.release = Release.read_own(self.workspace.release)
        self.encoder = EncoderSpec(**exported["encoder"])
        self._other_columns: list[str] = exported.get("other_columns", [])
        self._without_images: int = exported.get("without_images", 0)

    @property
    def has_images(self) -> bool:
        """Tell whether every row of the release has an image, and none came as an embedding alone."""
        return not self._without_images

    def require_images(self, purpose: str) -> None:
        if not self.has_images:
            raise InputError(
                f"{purpose} needs images, and {count(self._without_images, 'row')} of {self.workspace.root} "
                "came as embeddings alone. Give each row the path or URL of its image, and build again."
            )

    def rows(self, period: str | None, split: str) -> pa.Table:
        return self.release.rows(self.workspace.release, period, split)

    def with_other_columns(self, rows: pa.Table) -> pa.Table:
        """Return some of the release's rows with all other columns of the source, published or not."""
        return read_columns(self.workspace.store, rows, self._other_columns)

    def tables(self, period: str | None, split: str) -> Iterator[pa.Table]:
        return self.release.tables(self.workspace.release, period, split)

    def embeddings(self, rows: pa.Table, encoder: EncoderSpec | None = None) -> NDArray[np.float32]:
        """Return the embeddings of some of the release's rows, in their order, with shape (n, d)."""
        order, parts = [], []
        for cell, positions, sha256s in self.by_cell(rows):
            order += positions
            parts.append(EmbeddingPacks(cell, (encoder or self.encoder).key).read(sha256s))
        return np.concatenate(parts)[np.argsort(order)]

    def image_locations(self, rows: pa.Table) -> list[tuple[Path, int]]:
        """Return the pack that holds each row's image, and the image's row in that pack."""
        self.require_images("This")
        places: dict[int, tuple[Path, int]] = {}
        for cell, positions, sha256s in self.by_cell(rows):
            places.update(zip(positions, map(ImagePacks(cell).place, sha256s), strict=True))
        return [places[position] for position in range(rows.num_rows)]

    def by_cell(self, rows: pa.Table) -> Iterator[tuple[Cell, list[int], list[str]]]:
        positions_of = defaultdict(list)
        for position, key in enumerate(zip(rows["label"].to_pylist(), rows["year"].to_pylist(), strict=True)):
            positions_of[key].append(position)
        for (label, year), positions in positions_of.items():
            cell = self.workspace.cell(self.release.labels[label], year)
            yield cell, positions, rows["sha256"].take(positions).to_pylist()
