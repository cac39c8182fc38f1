"""What an audit works on: a table of dated images, and one model's predictions for them."""

import hashlib
import io
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vct107.encoder.spec import EncoderSpec
from vct107.maths.similarity import find_copies
from vct107.utils.errors import Vct107Error
from vct107.utils.images import open_image
from vct107.workspace.recipe import DedupSettings
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.sample import Sample
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.data.stores import Reader, Texts
from vct107_bench.statistics.owners import numbered

NO_LABEL = -1
ABSTAINED = -1

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Floats = NDArray[np.float64]
Indices = NDArray[np.signedinteger[Any]]  # A large log keeps them in 32 bits.


class Readers(Protocol):
    """For each row, a function that returns the bytes of its image's file, or None if it has none."""

    def __getitem__(self, row: int, /) -> Reader | None: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictions:
    """One model's answer for each row of an `AuditTable`.

    Attributes
    ----------
    names : list of str
        The table's classes, followed by the model's classes that match none of them.
    predicted : ndarray of shape (n_images,)
        An index into `names`, or `ABSTAINED`. An abstention counts as a mistake.
    confidence : ndarray of shape (n_images,), optional
        The probability that the model gave its answer, or NaN where it is not known.
    probabilities : ndarray of shape (n_images, n_classes), optional
        The probability of each of the table's classes. A log has none.
    """

    names: list[str]
    predicted: Indices
    confidence: Floats | None = None
    probabilities: NDArray[np.float32] | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditTable:
    """Dated images, of which any may lack its label or its pixels.

    Attributes
    ----------
    name : str
        The data's name in the report.
    classes, periods : list of str
        The labels in order, and the periods that have an image, oldest first.
    id, owner, path : TextColumn
        Each image's unique name, who took it (or None), and its path or URL (or None).
    date : Dates
        Each image's date.
    label, period : ndarray of shape (n_images,)
        Each image's index in `classes` (or `NO_LABEL`) and in `periods`.
    is_trained_on : ndarray of shape (n_images,)
        Whether the user's model may have learned the image. The model is never scored on such an image.
    cross_validated_period : int, optional
        A period that is scored all the same, with the predictions of models that did not learn the image.
    is_handpicked : ndarray of shape (n_images,)
        Whether it has a label only because it was chosen for retraining. Such an image is never scored.
    columns : dict of str to TextColumn
        The user's other columns, as text or None.
    embeddings : ndarray of shape (n_images, n_features), optional
        They are not normalised. `encoder_spec` says what made them.
    readers : Readers, optional
        What reads each image's file.
    logged : Predictions, optional
        The predictions, if the data is a log.
    left_out : dict of str to int
        The number of rows that are not in the table, by the reason in words.
    notes : list of str
        Sentences for the report, on what was assumed in reading the data.
    workspace : Path, optional
        The workspace that the data is, if it is one.
    image_folder : Path, optional
        Where the relative paths start.
    split, own_split : TextColumn, optional
        Each image's side, "train" or "test", or else the name that the data gives its split, or None.
        `own_split` lacks the sides that a build chose.
    trained_until : str, optional
        The ISO month, day or time to whose end the model may have been trained.
    known_sha256 : ndarray of str of shape (n_images,), optional
        The hashes of the images' files, where reading the data gave them. `sha256` has any image's.
    repeated_image : TextColumn, optional
        The name of a row's image if other rows have it too, and else None.
    sample : Sample, optional
        How the rows were drawn, if they are a sample of the data.
    """

    name: str
    classes: list[str]
    periods: list[str]
    id: TextColumn
    date: Dates
    owner: TextColumn
    path: TextColumn
    label: Indices
    period: Indices
    is_trained_on: Mask
    cross_validated_period: int | None = None
    is_handpicked: Mask
    columns: dict[str, TextColumn] = field(default_factory=dict)
    embeddings: NDArray[np.float32] | None = None
    encoder_spec: EncoderSpec | None = None
    readers: Readers | None = None
    logged: Predictions | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    workspace: Path | None = None
    image_folder: Path | None = None
    split: TextColumn | None = None
    own_split: TextColumn | None = None
    trained_until: str | None = None
    known_sha256: Texts | None = None
    repeated_image: TextColumn | None = None
    sample: Sample | None = None

    def __len__(self) -> int:
        return len(self.id)

    def sha256(self, row: int) -> str | None:
        """Return the hash of an image's file, or None if it has none. It may have to read the file."""
        if self.readers is None or (read := self.readers[row]) is None:
            return None
        if self.known_sha256 is not None:
            return str(self.known_sha256[row])
        return hashlib.sha256(read()).hexdigest()

    def jpeg(self, row: int, longest_side_px: int, quality: int) -> bytes | None:
        """Return an image without its metadata, or None. One that was never embedded may be broken."""
        if self.readers is None or (read := self.readers[row]) is None:
            return None
        try:
            image = open_image(read())
        except (Vct107Error, OSError):
            return None
        image.thumbnail((longest_side_px, longest_side_px))
        image.info.clear()
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return file.getvalue()

    def rows_of(self, ids: Collection[str]) -> dict[str, int]:
        """Return the row of each of some ids that the table has."""
        rows = np.flatnonzero(self.id.is_in(ids)) if ids else np.empty(0, np.intp)
        return dict(zip(self.id[rows], rows.tolist(), strict=True))

    def in_period(self, period: int) -> Rows:
        """Return the rows of a period."""
        return self._rows_by_period[period]

    def held_out(self, period: int) -> Rows:
        """Return the rows of a period that their predictions were not trained on."""
        return _without(self.in_period(period), self._is_seen[self.in_period(period)])

    def scored(self, period: int) -> Rows:
        """Return the rows of a period that are a fair test of the model."""
        return _without(self.in_period(period), ~self.is_scored[self.in_period(period)])

    def stands_for(self, rows: Rows) -> Floats:
        """Return how many of the data's images each of some rows stands for."""
        return np.ones(len(rows)) if self.sample is None else self.sample.stands_for[rows]

    def shares(self, rows: Rows) -> Floats:
        """Return the weights, which sum to 1, with which each image that some rows stand for counts alike."""
        stands_for = self.stands_for(rows)
        return np.asarray(stands_for / stands_for.sum())

    def count(self, rows: Rows) -> int:
        """Return how many of the data's images some rows stand for."""
        return len(rows) if self.sample is None else round(self.stands_for(rows).sum())

    def is_even(self, rows: Rows) -> Mask:
        """Tell which of some rows form a sample in which each stands for as many images."""
        return np.ones(len(rows), bool) if self.sample is None else self.sample.is_even(rows)

    def evenly(self, rows: Rows) -> Rows:
        return _without(rows, ~self.is_even(rows))

    def periods_of(self, rows: Mask) -> list[int]:
        """Return the periods that some rows lie in, in order."""
        return [period for period, own in enumerate(self._rows_by_period) if rows[own].any()]

    @cached_property
    def _rows_by_period(self) -> list[Rows]:
        return [np.flatnonzero(self.period == period) for period in range(len(self.periods))]

    @cached_property
    def is_labelled(self) -> Mask:
        return np.asarray(self.label != NO_LABEL)

    @cached_property
    def is_scored(self) -> Mask:
        """Whether each image is a fair test of the model."""
        return self.is_labelled & ~self._is_seen & ~self.is_handpicked

    @cached_property
    def _is_seen(self) -> Mask:
        """Whether each image's prediction is that of a model which may have learned it."""
        if self.cross_validated_period is None:
            return self.is_trained_on
        return np.asarray(self.is_trained_on & (self.period != self.cross_validated_period))

    @cached_property
    def last_learned_period(self) -> int | None:
        """The last period that the model was trained on. A few training images that recur later make none."""
        if not self.is_trained_on.any():
            return None
        shares = np.bincount(self.period, self.is_trained_on) / np.bincount(self.period).clip(1)
        return int(np.flatnonzero(shares >= shares.max() / 2)[-1])

    @cached_property
    def group(self) -> Rows:
        """A number for each owner, which is the unit of every interval and stays on one side of every split.

        A near copy of an earlier image of its class joins the owner of that image.
        """
        group = np.arange(len(self))
        if (has_owner := self.owner.is_filled).any():
            group[has_owner] = -1 - self.owner.merged.codes[has_owner]
            group = pd.factorize(group)[0]
        if self.embeddings is None:
            return group
        dedup = DedupSettings()
        for label in np.unique(self.label[self.is_labelled]):
            rows = np.flatnonzero(self.label == label)
            rows = rows[np.argsort(self.date.take(rows).order(), kind="stable")]
            owners = self.owner[rows].tolist()
            copies = find_copies(self.embeddings[rows], owners, dedup.threshold, dedup.between_owners)
            group[rows[list(copies)]] = group[rows[[copy.keeper for copy in copies.values()]]]
        return numbered(group)


def _without(rows: Rows, is_out: Mask) -> Rows:
    return rows[~is_out] if is_out.any() else rows
