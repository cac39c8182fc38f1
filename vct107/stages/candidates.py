"""List a class's images as the split sees them: each with the side that earlier releases bind it to."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import compress, groupby

import numpy as np

from vct107.maths.partition import TEST, TRAIN, Candidate, Rules
from vct107.maths.similarity import near_any, rows_near, unit
from vct107.maths.sized_split import SizedRules, SizedSplit, sized_split
from vct107.stages.base import BuildJob
from vct107.store.cell import Cell
from vct107.store.packs import EmbeddingPacks
from vct107.utils.errors import InputError
from vct107.workspace.ledger import Ledger

_NO_SIDES: frozenset[str] = frozenset()


class Candidates:
    """Hold the images that `stage` kept, in the order of their cells and ids."""

    def __init__(self, job: BuildJob, cells: Sequence[Cell], stage: str) -> None:
        self._job, self._stage, recipe = job, stage, job.recipe
        split, test_share = recipe.split, job.workspace.test_share
        self.rules: Rules | SizedRules
        if test_share is None:
            quotas = split.test_per_year, split.min_train_per_year
            self.rules = Rules(job.workspace.years, *quotas, split.owner_disjoint, recipe.seed)
        else:
            self.rules = SizedRules(test_share, split.owner_disjoint, recipe.seed)
        self.cells_of = {label: list(group) for label, group in groupby(cells, lambda cell: cell.label)}
        self.released = Ledger(job.workspace).sides()
        self._last_read: dict[str, np.ndarray] = {}  # One class's embeddings, of unit length.

    def of(self, label: str) -> dict[Cell, list[Candidate]]:
        """Return the candidates of a class, by cell.

        A copy that takes a released image's place is bound to that image's side.
        """
        cells = self.cells_of[label]
        columns = {"collect": ["owner", "period", "released_side"], "download": ["sha256"]}
        images = {cell: cell.kept(self._stage, **columns).to_pylist() for cell in cells}
        gone = self._gone_embeddings(label, {image["sha256"] for rows in images.values() for image in rows})
        candidates: dict[Cell, list[Candidate]] = {cell: [] for cell in cells}
        for cell, rows in images.items():
            copied = self._copied_sides(cell, [image["id"] for image in rows], gone)
            sides = self.released.of_images(rows)
            for image in rows:
                side = sides.get(image["id"])
                if side and image["released_side"] not in {None, side}:
                    raise InputError(
                        f"The source puts {image['id']!r} in the {image['released_side']} split, and it was "
                        f"released in the {side} split. Build with --resplit to follow the source. Models "
                        "that were trained on the earlier release must then not be tested on the new one."
                    )
                side = side or image["released_side"]
                copies = _NO_SIDES if side else copied.get(image["id"], _NO_SIDES)
                candidate = Candidate(
                    image["id"], cell.year, image["owner"], side, copies, period=image["period"]
                )
                candidates[cell].append(candidate)
        return candidates

    def split_by_size(self, classes: Mapping[str, Sequence[Candidate]], rules: SizedRules) -> SizedSplit:
        return sized_split(classes, rules, self.near, self.released.of_owners(by_majority=True))

    def near(self, label: str, rows: Sequence[int], others: Sequence[int]) -> Collection[int]:
        if label not in self._last_read:
            self._last_read.clear()  # Only one class is in memory at a time.
            self._last_read[label] = np.concatenate(
                [unit(part) for cell in self.cells_of[label] if len(part := self._cell_embeddings(cell))]
            )
        return rows_near(self._last_read[label], rows, others, self._job.recipe.dedup.leak_threshold)

    def _copied_sides(
        self, cell: Cell, ids: list[str], gone: dict[str, np.ndarray]
    ) -> dict[str, frozenset[str]]:
        """Return, by id, the sides of the released images that a candidate displaced in dedup, or is near."""
        copied, threshold = defaultdict(set), self._job.recipe.dedup.leak_threshold
        duplicates = cell.table("dedup", ["id", "keeper"]).drop_null().to_pydict()
        keeper_of = dict(zip(duplicates["id"], duplicates["keeper"], strict=True))
        for duplicate, side in self.released.of("id", keeper_of).items():
            copied[keeper_of[duplicate]].add(side)
        if ids and gone:
            embeddings = self._cell_embeddings(cell)
            for side, released in gone.items():
                for image_id in compress(ids, near_any(embeddings, released, threshold)):
                    copied[image_id].add(side)
        return {image_id: frozenset(sides) for image_id, sides in copied.items()}

    def _gone_embeddings(self, label: str, present: set[str]) -> dict[str, np.ndarray]:
        """Return, by side, the embeddings of a class's released images that are candidates no more."""
        parts = defaultdict(list)
        if not self.released:
            return {}
        for cell in self._stored_cells(label, present):
            embeddings = EmbeddingPacks(cell, self._job.encoder_spec.key)
            gone = self.released.of("sha256", embeddings.known() - present)
            for side in (TRAIN, TEST):
                if sha256s := sorted(sha256 for sha256 in gone if gone[sha256] == side):
                    parts[side].append(embeddings.read(sha256s))
        return {side: np.concatenate(vectors) for side, vectors in parts.items()}

    def _stored_cells(self, label: str, present: set[str]) -> list[Cell]:
        """Return a class's cells on disk, and those of the vanished labels that had some of its images."""
        earlier = {name for sha256 in present & self._vanished.keys() for name in self._vanished[sha256]}
        label_hashes = [self._job.workspace.cell(label, 0).label_hash, *sorted(earlier)]
        return [cell for label_hash in label_hashes for cell in self._stored.get(label_hash, [])]

    @cached_property
    def _stored(self) -> dict[str, list[Cell]]:
        """Return the cells on disk, by their label's hash."""
        cells = self._job.workspace.stored_cells()
        return {name: list(group) for name, group in groupby(cells, lambda cell: cell.label_hash)}

    @cached_property
    def _vanished(self) -> dict[str, set[str]]:
        """Return the hashes of the labels that have left the source, by a sample of their images."""
        in_use = {self._job.workspace.cell(label, 0).label_hash for label in self.cells_of}
        vanished = defaultdict(set)
        for label_hash in self._stored.keys() - in_use:
            for cell in self._stored[label_hash]:
                for sha256 in sorted(EmbeddingPacks(cell, self._job.encoder_spec.key).known())[:50]:
                    vanished[sha256].add(label_hash)
        return vanished

    def _cell_embeddings(self, cell: Cell) -> np.ndarray:
        sha256s = cell.kept(self._stage, download=["sha256"])["sha256"].to_pylist()
        return EmbeddingPacks(cell, self._job.encoder_spec.key).read(sha256s)
