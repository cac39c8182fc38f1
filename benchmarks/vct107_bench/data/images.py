"""`LabelledImages`, the one table in which every study and model gets its data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vct107.encoder.spec import EncoderSpec
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.images import open_stored
from vct107.utils.periods import months_of, normalise_period
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.data.coverage import Mask, MinCounts, cell_counts
from vct107_bench.data.sampling import draw_rows, ranks_within
from vct107_bench.data.stores import ImageStore, ListStore, Reader, Texts
from vct107_bench.statistics.owners import owner_codes

TRAIN, VALIDATION, TEST = range(3)
NO_TOPIC = "no topic"
_COLUMNS = "row", "label", "split", "period", "year"


class Embedder(NamedTuple):
    """An encoder's identity, and a function from images to their embeddings (n_images, n_features)."""

    spec: EncoderSpec
    embed: Callable[["LabelledImages"], NDArray[np.float32]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LabelledImages:
    """A table of labelled images in splits and periods, whose pixels and embeddings are read on demand.

    Indexing it with a mask, a slice or row numbers gives another such table, and so do `train`, `validation`
    and `test`. `a + b` has the rows of both, and the name and classes of `a`.

    Attributes
    ----------
    name : str
        Its name in results and messages.
    classes, topics : list of str
        The name and the topic of each class.
    periods : list of str
        The names of the periods, oldest first. Images without dates have none.
    label, period : ndarray of shape (n_images,)
        Each image's index in `classes` and in `periods`.
    split : ndarray of shape (n_images,)
        `TRAIN`, `VALIDATION` or `TEST`.
    year : ndarray of shape (n_images,)
        Each image's year, or 0 without dates.
    id, owner, sha256 : ndarray of str of shape (n_images,)
        Each image's name, who took it (or None), and the hash of its file.

    Examples
    --------
    >>> images = read_images("my-set")
    >>> first = images.train[images.train.period == 0]
    >>> LogisticRegression().fit(first.embeddings(), first.label)
    """

    name: str
    classes: list[str]
    topics: list[str]
    store: ImageStore
    row: NDArray[np.int64]  # In the store.
    label: NDArray[np.int64]
    split: NDArray[np.int8]
    period: NDArray[np.int64]
    year: NDArray[np.int64]
    embedder: Embedder | None = None
    device: str = "cpu"  # Where learners are fitted to its embeddings.
    vtab_group: str | None = None  # "natural", "specialized" or "structured".

    # What a release says of its periods.
    periods: list[str] = field(default_factory=list)
    mean_dates: list[float] = field(default_factory=list)  # Of each period's images, in years.
    last_month: str | None = None  # Of its latest image. The last period may go on after it.
    released_test: list[int] = field(default_factory=list)  # Test images first released, even if since lost.
    thin_periods: tuple[str, ...] = ()  # Those that were left out, for having too few images.
    min_counts: MinCounts = field(default_factory=MinCounts)
    release_id: str = ""
    release_hash: str = ""  # Of the ids and files of the whole release.

    __iter__ = None  # Otherwise Python would loop over it by indexing. Use its columns.

    def __len__(self) -> int:
        return len(self.row)

    def __repr__(self) -> str:
        return f"<LabelledImages {self.name!r}: {len(self):,} images of {len(self.classes):,} classes>"

    def __getitem__(self, rows: NDArray[Any] | list[int] | slice) -> "LabelledImages":
        return replace(self, **{column: getattr(self, column)[rows] for column in _COLUMNS})

    def __add__(self, other: "LabelledImages") -> "LabelledImages":
        return concatenate([self, other])

    @property
    def built(self) -> ReleaseReader | None:
        """The workspace that holds the images, if one does."""
        return self.store.built

    @cached_property
    def id(self) -> Texts:
        return self.store.texts("id", self.row)

    @cached_property
    def owner(self) -> Texts:
        return self.store.texts("owner", self.row)

    @cached_property
    def sha256(self) -> Texts:
        return self.store.texts("sha256", self.row)

    @cached_property
    def readers(self) -> list[Reader]:
        """For each image, a function that returns the bytes of its file."""
        return self.store.readers(self.row)

    def image(self, index: int) -> Image.Image:
        """Read and decode one image."""
        return open_stored(self.readers[index]())

    @property
    def encoder_spec(self) -> EncoderSpec:
        """The identity of the encoder behind `embeddings`."""
        return self._embedder().spec

    def embeddings(self) -> NDArray[np.float32]:
        """Return the images' embeddings, of shape (n_images, n_features). They are not normalised."""
        return self._embedder().embed(self)

    def _embedder(self) -> Embedder:
        if self.embedder is None:
            raise InputError(f"{self.name} came without embeddings, and no encoder has been chosen for it.")
        return self.embedder

    @cached_property
    def train(self) -> "LabelledImages":
        return self._in_split(TRAIN)

    @cached_property
    def validation(self) -> "LabelledImages":
        return self._in_split(VALIDATION)

    @cached_property
    def test(self) -> "LabelledImages":
        return self._in_split(TEST)

    def _in_split(self, split: int) -> "LabelledImages":
        rows = np.flatnonzero(self.split == split)
        if len(rows) and rows[-1] - rows[0] + 1 == len(rows):  # A slice shares its memory with the whole.
            return self[rows[0] : rows[-1] + 1]
        return self[rows]

    def with_splits(
        self,
        train: "LabelledImages | None" = None,
        validation: "LabelledImages | None" = None,
        test: "LabelledImages | None" = None,
    ) -> "LabelledImages":
        """Return the table with these images as its splits. A split that is not given stays as it is."""
        splits = [
            self.train if train is None else train,
            self.validation if validation is None else validation,
            self.test if test is None else test,
        ]
        joined = concatenate(splits)
        columns = {column: getattr(joined, column) for column in _COLUMNS}
        columns["split"] = np.repeat(np.arange(3, dtype=np.int8), [len(split) for split in splits])
        # An embedder finds rows in its own store.
        embedder = self.embedder if joined.store is self.store else joined.embedder
        return replace(self, store=joined.store, embedder=embedder, **columns)

    def map_splits(self, change: Callable[["LabelledImages"], "LabelledImages"]) -> "LabelledImages":
        """Return the table with `change` applied to each split."""
        return self.with_splits(change(self.train), change(self.validation), change(self.test))

    def relabelled(self, classes: list[str], new_label: Mapping[int, int]) -> "LabelledImages":
        """Return the images whose label is a key of `new_label`, under that index into `classes`."""
        lookup = np.full(len(self.classes), -1)
        lookup[list(new_label)] = list(new_label.values())
        kept = self[lookup[self.label] >= 0]
        return replace(kept, label=lookup[kept.label], classes=classes, topics=[NO_TOPIC] * len(classes))

    def of_classes(self, labels: Sequence[int], name: str | None = None) -> "LabelledImages":
        """Return the images of some classes, which are numbered from 0 in the order given."""
        classes = [self.classes[label] for label in labels]
        kept = self.relabelled(classes, {old: new for new, old in enumerate(labels)})
        return replace(kept, name=name or self.name, topics=[self.topics[label] for label in labels])

    def shuffled(self, seed: int = 0) -> "LabelledImages":
        return self[np.random.default_rng(seed).permutation(len(self))]

    def at_most(self, per_class: int | None, seed: int | None = None) -> "LabelledImages":
        """Return the first images of each class, or all for None.

        With a `seed`, they are shuffled first. A larger draw then contains the smaller ones.
        """
        images = self if seed is None else self.shuffled(seed)
        return images if per_class is None else images[ranks_within(images.label) < per_class]

    def draw(self, period: int, shots: int, seed: int) -> tuple["LabelledImages", "LabelledImages"]:
        """Draw up to `shots` training images of each class in a period, and validation images."""
        images = self.train[self.train.period == period]
        year, month = divmod(months_of(self.periods[period]).start, 12)
        rng = np.random.default_rng([seed, year, month] if month else [seed, year])
        return images.hold_out(shots, rng)

    def hold_out(self, shots: int, rng: np.random.Generator) -> tuple["LabelledImages", "LabelledImages"]:
        """Draw up to `shots` training images of each class, and validation images of other owners.

        A validation image that is a near copy of a training image is left out, as it is from a test set.
        """
        train_rows, validation_rows = draw_rows(
            self.label, shots, rng, lambda rows: owner_codes(self[rows].owner)
        )
        train, validation = self[train_rows], self[validation_rows]
        is_copy = np.zeros(len(validation), bool)
        for label in np.unique(validation.label):
            own = validation.label == label
            is_copy[own] = self.store.are_copies(validation.row[own], train.row[train.label == label])
        return train, validation[~is_copy]

    def counts(self) -> NDArray[np.int64]:
        """Count the images, as an array of shape (n_periods, n_classes)."""
        return cell_counts(self.period, self.label, (len(self.periods), len(self.classes)))

    @cached_property
    def enough(self) -> Mask:
        """Whether each period has enough of each class to learn it and test it, as (periods, classes)."""
        return (self.train.counts() >= self.min_counts.train) & (self.test.counts() >= self.min_counts.test)

    def period_index(self, period: str) -> int:
        """Return the index of a period, however it is spelled."""
        try:
            return self.periods.index(normalise_period(period))
        except ValueError:
            raise InputError(
                f"{self.name} has no period {period!r}. Choose from: {', '.join(self.periods)}."
            ) from None

    @cached_property
    def hash(self) -> str:
        """A digest of the classes and of every split's images, which identifies the table in records."""
        splits = self.train, self.validation, self.test
        rows = [list(zip(split.id, split.sha256, split.label.tolist(), strict=True)) for split in splits]
        return digest(self.classes, rows)


def concatenate(tables: Sequence[LabelledImages]) -> LabelledImages:
    """Return the rows of all the tables, under the name and classes of the first. Labels are not mapped."""
    first, tables = tables[0], [table for table in tables if len(table)] or tables[:1]
    columns: dict[str, Any] = {name: np.concatenate([getattr(t, name) for t in tables]) for name in _COLUMNS}
    if all(table.store is tables[0].store for table in tables):
        return replace(first, store=tables[0].store, **columns)
    store = ListStore(
        ids=np.concatenate([table.id for table in tables]),
        owners=np.concatenate([table.owner for table in tables]),
        sha256s=np.concatenate([table.sha256 for table in tables]),
        readers=[reader for table in tables for reader in table.readers],
    )
    columns["row"] = np.arange(len(columns["row"]))
    return replace(first, store=store, embedder=None, **columns)
