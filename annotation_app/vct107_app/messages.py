"""Define the JSON messages that the annotation page and its server exchange."""

import re
import time
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from vct107.labels.next_step import NextStep
from vct107.labels.verdict import Flag, FrozenModel, Items, Mark, Sheet, Uid, Verdict
from vct107.utils.errors import InputError
from vct107.utils.url_secrets import without_secrets

_LONGEST_LOOK_S = 120.0  # A longer one was a break.

PublicText = Annotated[str, AfterValidator(without_secrets)]


class Screen(FrozenModel):
    """Describe a sheet with all that the page shows beside its images."""

    sheet: Sheet
    topic: str | None
    definition: PublicText | None
    pages: Items[PublicText | None]  # For each image on the screen.
    credits: Items[PublicText | None]
    suggestion: Items[bool] | None = None

    @field_validator("pages")
    @classmethod
    def _on_the_web(cls, pages: list[str | None]) -> list[str | None]:
        """Drop each link that is not HTTP, since it could be a script or a local file."""
        return [page if page and re.match(r"(?i)https?://", page) else None for page in pages]

    @model_validator(mode="after")
    def _describes_each_image(self) -> Self:
        if {len(self.pages), len(self.credits), len(self.suggestion or self.pages)} != {
            len(self.sheet.shown)
        }:
            raise ValueError("it describes more or fewer photos than its sheet shows")
        return self


class Answer(FrozenModel):
    """Hold what an annotator pressed, with the sheet that the page showed."""

    uid: Uid
    sheet: Sheet
    action: Literal["judge", "skip"] | Flag
    # For each image on the screen: to judge, whether it shows the class; to flag, whether it is the cause.
    chosen: Items[bool] = Field(default_factory=list)
    seconds: float = Field(0, ge=0)

    def verdict(self, annotator: str) -> Verdict:
        """Return the verdict that this answer stands for."""
        sheet = self.sheet
        if self.action != "skip" and len(self.chosen) != len(sheet.shown):
            raise InputError(
                f"The answer is for {len(self.chosen)} photos, and the sheet shows {len(sheet.shown)}."
            )
        if self.action == "judge":
            images, marks = sheet.photos, self._marks_from_cut()
        elif self.action == "skip" or sheet.kind == "row":
            images = sheet.photos
            marks = "".join(Mark.SHOWN if n in sheet.shown else Mark.NOT_SHOWN for n in range(len(images)))
        else:
            images = [key for key, cause in zip(sheet.photos, self.chosen, strict=True) if cause]
            marks = Mark.SHOWN * len(images)
        return Verdict(
            **sheet.model_dump(include={"kind", "label", "year"}),
            uid=self.uid,
            at=time.time(),
            annotator=annotator,
            action=self.action,
            seconds=min(self.seconds, _LONGEST_LOOK_S),
            photos=images,
            marks=marks,
        )

    def _marks_from_cut(self) -> str:
        """Return a mark for each image. A row is cut after the last shown image that is of the class."""
        seen = dict(zip(self.sheet.shown, self.chosen, strict=True))
        cut = max((index for index, yes in seen.items() if yes), default=-1)
        marks = [Mark.WITHIN_CUT if n < cut else Mark.BEYOND_CUT for n in range(len(self.sheet.photos))]
        for index, yes in seen.items():
            marks[index] = Mark.YES if yes else Mark.NO
        return "".join(marks)


class Undo(FrozenModel):
    """Ask to take back the verdict whose uid is `of`."""

    uid: Uid
    of: Uid


class Request(FrozenModel):
    """Describe one call from the page. Sent twice, it has the effect of once."""

    annotator: str
    answer: Answer | None = None
    undo: Undo | None = None
    showing: Sheet | None = None  # To keep its lease.
    skipped: bool = False  # Offer what this person skipped, when there is nothing else.
    review: str | None = None  # Offer this class's doubtful images instead of the queue.
    mislabelled: bool = False  # Or those of the review queue.


class LastVerdict(NamedTuple):
    """Hold the verdict that an undo would take back, with a line that describes it."""

    uid: str
    summary: str


class Caption(FrozenModel):
    """Hold the lines that stand under one image."""

    id: str
    remark: str | None = None


class Response(FrozenModel):
    """Hold the server's reply to a `Request`: the next sheets, and what is left."""

    screens: list[Screen]  # The first is to be shown, and the others loaded ahead.
    left: str  # The work that is left, in words.
    task: str | None = None  # The badge, where the kind of the sheet does not tell it.
    captions: list[Caption] = Field(default_factory=list)  # For each image of the first screen, or for none.
    next_step: NextStep | None = None  # Shown where there are no screens.
    skipped: int = 0  # Counted only where there are no screens.
    last: LastVerdict | None = None
