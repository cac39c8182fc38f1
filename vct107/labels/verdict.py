"""Define a sheet, which is the images on one screen, and the verdict that a person gives on it.

Both name images, never a position or a cluster's number, so they mean the same whenever they arrive.
"""

import time
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vct107.utils.settings import Person

IMAGES_PER_SHEET = 10
_HASH_DIGITS = 12
_MAX_KEYS = 50
_MAX_SECONDS = 1e11  # Unix time reaches it in the year 5138.

# A cluster's row, a blind vote on test candidates, or a second look at doubtful images.
Kind = Literal["row", "vote", "review"]
Flag = Literal["unsafe", "no_consent"]
Uid = Annotated[str, Field(pattern=r"^[0-9a-f-]{16,36}$")]
Key = Annotated[str, Field(pattern=rf"^[0-9a-f]{{{_HASH_DIGITS}}}:")]

_Item = TypeVar("_Item")
# A list that is checked up to its first wrong item. The errors of a million items would take gigabytes.
Items = Annotated[list[_Item], Field(fail_fast=True)]


def image_key(image_id: str, sha256: str) -> str:
    """Return an image's key. It holds the file's hash, so a verdict never passes to a changed image."""
    return f"{sha256[:_HASH_DIGITS]}:{image_id}"


def id_in(key: str) -> str:
    """Return the image id that a key holds."""
    return key[_HASH_DIGITS + 1 :]


def hash_in(key_or_sha256: str) -> str:
    """Return the short hash that a key holds, or that of a full SHA-256."""
    return key_or_sha256[:_HASH_DIGITS]


def spelled_as_known(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that differs from `name` at most in case, or None.

    If 'ann' and 'Ann' were two people, she could vote on her own rows.
    """
    return next((other for other in known if other.casefold() == name.casefold()), None)


class Mark(StrEnum):
    """A mark is what a verdict says of one image. Capitals are for those that were on the screen."""

    YES = "Y"
    NO = "N"
    WITHIN_CUT = "y"
    BEYOND_CUT = "n"
    SHOWN = "X"  # This and the next are for flags and skips, which judge no single image.
    NOT_SHOWN = "x"


class FrozenModel(BaseModel):
    """This pydantic model is immutable, and refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, fields: object) -> object:
        """Refuse a flood of keys at once, since each unknown one would get an error of its own."""
        if isinstance(fields, dict) and len(fields) > _MAX_KEYS:
            raise ValueError(f"it has {len(fields):,} keys, past the limit of {_MAX_KEYS}")
        return fields


class Sheet(FrozenModel):
    """A sheet is the images of one cell that an annotator judges at once, and which of them are shown."""

    kind: Kind
    label: str
    year: int = Field(ge=0, le=9999)
    photos: Items[Key]  # All that the verdict will cover. In a row, the nearest to the centroid comes first.
    shown: Items[int] = Field(min_length=1, max_length=IMAGES_PER_SHEET)  # Indices into `photos`.

    @model_validator(mode="after")
    def _shows_its_own_images(self) -> Self:
        if self.shown != sorted({index for index in self.shown if 0 <= index < len(self.photos)}):
            raise ValueError("`shown` is not a rising list of places in `photos`")
        if self.kind != "row" and len(self.shown) < len(self.photos):
            raise ValueError("only a row covers photos that it does not show")
        return self

    @classmethod
    def of(cls, kind: Kind, label: str, year: int, images: list[str]) -> Self:
        """Make a sheet that shows the first image, the last, and up to eight at even steps between them."""
        n = min(len(images), IMAGES_PER_SHEET)
        shown = [round(step * (len(images) - 1) / max(1, n - 1)) for step in range(n)]
        return cls(kind=kind, label=label, year=year, photos=images, shown=shown)

    @property
    def on_screen(self) -> list[str]:
        """Return the keys of the images that are shown."""
        return [self.photos[index] for index in self.shown]

    def overlaps(self, other: "Sheet") -> bool:
        """Tell whether two sheets ask about the same image in the same class."""
        return self.label == other.label and not {*self.photos}.isdisjoint(other.photos)


class Verdict(FrozenModel):
    """A verdict is one annotator's answer to a sheet, as the log stores it.

    An undo, a redo or a change is a verdict too, which replaces an earlier one of the same annotator.
    """

    uid: Uid  # Chosen by the sender, so that one which is sent twice is stored once.
    at: float = Field(ge=0, le=_MAX_SECONDS)  # Unix seconds.
    annotator: Person
    label: str
    year: int = Field(ge=0, le=9999)
    kind: Kind
    action: Literal["judge", "skip", "undo"] | Flag
    seconds: float = Field(0, ge=0, le=_MAX_SECONDS)  # How long the sheet was on the screen.
    undoes: Uid | None = None  # The verdict that it replaces.
    marks: str = ""  # A `Mark` for each image.
    photos: Items[Key] = Field(default_factory=list)
    changed_by: Person | None = None  # Who replaced that verdict: its annotator, or the lead.

    @model_validator(mode="after")
    def _marks_fit(self) -> Self:
        if self.action != "judge":
            allowed = Mark.SHOWN + Mark.NOT_SHOWN
        elif self.kind == "row":
            allowed = Mark.YES + Mark.NO + Mark.WITHIN_CUT + Mark.BEYOND_CUT
        else:
            allowed = Mark.YES + Mark.NO
        if len(self.marks) != len(self.photos) or self.marks.strip(allowed):
            raise ValueError("its marks do not fit its photos")
        if (self.action == "undo" or self.changed_by is not None) != (self.undoes is not None):
            raise ValueError("an undo or a change, and nothing else, names the verdict that it replaces")
        return self

    @property
    def is_flag(self) -> bool:
        return self.action in {"unsafe", "no_consent"}

    @property
    def given_by(self) -> str:
        """Return who pressed the keys for this verdict."""
        return self.changed_by or self.annotator

    def marked(self) -> Iterable[tuple[str, str]]:
        """Return each image's key with its mark."""
        return zip(self.photos, self.marks, strict=True)

    def without(self, is_removed: Callable[[str], bool]) -> Self:
        """Return a copy without the images whose id `is_removed`."""
        staying = [(key, mark) for key, mark in self.marked() if not is_removed(id_in(key))]
        images, marks = [key for key, _ in staying], "".join(mark for _, mark in staying)
        return self.model_copy(update={"photos": images, "marks": marks})

    def sheet(self) -> Sheet:
        """Return the sheet to show again, for a verdict that has images."""
        shown = [index for index, mark in enumerate(self.marks) if mark.isupper()][:IMAGES_PER_SHEET]
        if not shown:  # They were removed, or moved to another year.
            images = self.photos if self.kind == "row" else self.photos[:IMAGES_PER_SHEET]
            return Sheet.of(self.kind, self.label, self.year, images)
        if self.kind != "row":
            return Sheet.of(self.kind, self.label, self.year, [self.photos[index] for index in shown])
        # A flag goes on to the rest of its cluster, which was no part of the row.
        images = self.photos[: shown[-1] + 1] if self.is_flag else self.photos
        return Sheet(kind=self.kind, label=self.label, year=self.year, photos=images, shown=shown)

    def undoing(self, uid: str, person: str) -> "Verdict":
        """Return a new verdict with which a person takes this one back."""
        same = self.model_dump(include={"annotator", "label", "year", "kind"})
        return Verdict(uid=uid, at=time.time(), action="undo", undoes=self.uid, changed_by=person, **same)

    def replaced_by(self, said: "Verdict", uid: str, person: str) -> "Verdict":
        """Return a new verdict with which a person replaces this one by what another verdict says."""
        return self.undoing(uid, person).model_copy(
            update=said.model_dump(include={"action", "seconds", "marks", "photos"})
        )


def flagged_by(flags: Iterable[Verdict]) -> Callable[[str], bool]:
    """Return a test of whether a key is flagged. A flag follows an image's id and file into every class."""
    keys = [key for flag in flags for key in flag.photos]
    ids, hashes = {*map(id_in, keys)}, {*map(hash_in, keys)}
    return lambda key: id_in(key) in ids or hash_in(key) in hashes
