"""Store what a build leaves for the annotation page: the rules, and each cell's images in their orders.

The page reads no stage's table, so a build can run beside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, Self

import pyarrow as pa

from vct107.labels.verdict import FrozenModel, image_key
from vct107.maths.partition import TRAIN
from vct107.store.cell import Cell
from vct107.workspace.folder import WorkspaceFolder

WORKLIST = "worklist"
PASSED_OVER = "passed_over"  # People accepted it, a release left it out, and it is no test candidate since.
COLUMNS = {
    "sha256": pa.string(),
    "cluster": pa.int32(),
    "distance": pa.float32(),
    "lot": pa.int32(),  # The image's rank in a seeded shuffle of its cell.
    "turn": pa.int32(),  # Its rank among the test candidates, or null if it may not be tested.
    "period": pa.string(),
    # The next two are for a split that is sized to the data.
    "planned": pa.bool_(),  # It is for the test set, and no mere reserve.
    "period_size": pa.int32(),  # The images of its class and period, in all cells. Null once it is rejected.
    "side": pa.string(),  # That of a released image, or `PASSED_OVER`.
    "page_url": pa.string(),
    "attribution": pa.string(),
}
_CREDITS = {"page_url", "attribution"}


class AnnotationRules(FrozenModel):
    """Hold what decides, beside the verdicts, what work there is."""

    years: list[int]
    agreement: int
    screening_year: int | None
    keep_classes: int | None
    noise_sample: int
    test_per_year: int
    min_train_per_year: int
    test_share: float | None = None  # With it, the two quotas do not apply.
    # The classes with images still to come. Screening must not take them for too small.
    held_back: tuple[str, ...] = ()  # They were searched in the screening year alone.
    downloading: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, workspace: WorkspaceFolder, held_back: Sequence[str] = (), downloading: Sequence[str] = ()
    ) -> Self:
        settings = workspace.recipe.label.model_dump() | workspace.recipe.split.model_dump()
        settings |= {"years": workspace.years, "test_share": workspace.test_share}
        settings |= {"held_back": held_back, "downloading": downloading}
        return cls(**{name: settings[name] for name in cls.model_fields})

    def follow_recipe(self, workspace: WorkspaceFolder) -> bool:
        """Tell whether the recipe's settings are still these."""
        return self == self.of(workspace, self.held_back, self.downloading)


class PeriodPart(NamedTuple):
    """Hold the images of a cell that are in one period."""

    photos: set[str]
    period_size: int


@dataclass(frozen=True)
class Worklist:
    """Hold the keys of one cell's images: by cluster, shuffled, and in the order of the test candidates."""

    label: str
    year: int
    clusters: list[list[str]]  # The largest first, which teaches the suggestions most. In each, by distance.
    shuffled: list[str]
    test_order: list[str]
    planned: set[str]  # The candidates that are meant for the test set. The others are reserves.
    parts: list[PeriodPart]  # Empty under the quotas.
    training: set[str] = field(default_factory=set)  # Released for training, and so never to be tested on.

    @classmethod
    def read(cls, cell: Cell) -> Self:
        table = cell.table(WORKLIST, ["id", *(name for name in COLUMNS if name not in _CREDITS)])
        images = table.sort_by([("distance", "ascending"), ("id", "ascending")]).to_pydict()
        keys = list(map(image_key, images["id"], images["sha256"]))
        clusters: dict[int, list[str]] = {}
        for key, cluster in zip(keys, images["cluster"], strict=True):
            clusters.setdefault(cluster, []).append(key)

        def ordered_by(column: str) -> list[str]:
            ranked = zip(images[column], keys, strict=True)
            return [key for _, key in sorted(pair for pair in ranked if pair[0] is not None)]

        largest_first = sorted(clusters.values(), key=len, reverse=True)
        parts: dict[str, PeriodPart] = {}
        sizes = {
            period: size for period, size in zip(images["period"], images["period_size"], strict=True) if size
        }
        for key, period in zip(keys, images["period"], strict=True):
            if period in sizes:
                parts.setdefault(period, PeriodPart(set(), sizes[period])).photos.add(key)
        planned = {*compress(keys, images["planned"])}
        return cls(
            cell.label,
            cell.year,
            largest_first,
            ordered_by("lot"),
            ordered_by("turn"),
            planned,
            [*parts.values()],
            {key for key, side in zip(keys, images["side"], strict=True) if side == TRAIN},
        )
