"""Define the JSON messages that the annotation page and its server exchange."""

import re
import time
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from vct107.labels.history import AnswerFilter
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
    """Ask to take back the verdict whose uid is `of`, which is that of `Response.last`.

    A flag is only lifted with `lift_flag`, which the page sets once the person has confirmed it. Without
    it nothing changes, and the response's `notice` says so.
    """

    uid: Uid
    of: Uid
    lift_flag: bool = False


class Redo(FrozenModel):
    """Ask to bring back the undone answer on the screen. `of` is the `version` of `Response.undone`."""

    uid: Uid
    of: Uid


class Request(FrozenModel):
    """Describe one call from the page, to /api/request. Sent twice, it has the effect of once."""

    annotator: str
    answer: Answer | None = None
    undo: Undo | None = None
    redo: Redo | None = None
    showing: Sheet | None = None  # To keep its lease.
    skipped: bool = False  # Offer what this person skipped, when there is nothing else.
    review: str | None = None  # Offer this class's doubtful images instead of the queue.
    mislabelled: bool = False  # Or those of the review queue.

    @property
    def is_for_reviews(self) -> bool:
        return self.mislabelled or self.review is not None


class LastVerdict(NamedTuple):
    """Hold the verdict that an undo would take back, with a line that describes it."""

    uid: str
    summary: str
    is_flag: bool  # Then the page must ask before it undoes.


class Caption(FrozenModel):
    """Hold the lines that stand under one image."""

    id: str
    remark: str | None = None


class PastVersion(FrozenModel):
    """Say who gave, changed, undid or redid an answer, and when."""

    by: str
    at: float  # Unix seconds.
    summary: str  # Such as "7 of 10 accepted", "flagged", "undone", or "voted" for another's blind vote.


class PastAnswer(FrozenModel):
    """Describe an answer that was given, with all that is needed to draw it, for one viewer."""

    uid: str  # That of its first version, so it never changes.
    version: str  # The uid of its latest version, which a change or a redo names as `of`.
    number: int  # Which of its author's answers it is, from 1.
    annotator: str  # Its author.
    screen: Screen  # Without a suggestion.
    action: Literal["judge", "skip"] | Flag  # If it is undone, what it was before.
    # As in `Answer`. In a row the cut is at the last True, and each False before it is a strike. None for
    # a skip, for a flag on a whole row, and for another's blind vote, which only its voter ever sees.
    chosen: list[bool] | None
    undone: bool
    versions: list[PastVersion]  # The first answer, and then each change, undo and redo.
    may_change: bool  # The viewer is its author or the lead.


class Response(FrozenModel):
    """Hold the server's reply to a `Request`: the next sheets, and what is left."""

    screens: list[Screen]  # The first is to be shown, and the others loaded ahead.
    left: str  # The work that is left, in words.
    task: str | None = None  # The badge, where the kind of the sheet does not tell it.
    captions: list[Caption] = Field(default_factory=list)  # For each image of the first screen, or for none.
    next_step: NextStep | None = None  # Shown where there are no screens.
    skipped: int = 0  # Counted only where there are no screens.
    last: LastVerdict | None = None
    # Set whenever the first screen is one that this person undid, in whichever view or class. The page
    # draws the earlier answer, says "undone", and offers redo. Undone sheets come before all others, the
    # last undone first, until each is redone or answered anew.
    undone: PastAnswer | None = None
    notice: str | None = None  # To be shown at once: a class closed, screening ended, an undo was refused.


class HistoryRequest(AnswerFilter):
    """Ask /api/history for past answers, selected by `person`, `label`, `kind`, `since` and `until`."""

    annotator: str  # Who is asking.
    start: int = Field(0, ge=0, le=10**9)  # How many answers to pass over.
    limit: int = Field(3, ge=1, le=100)  # Three rows are the 30 pictures that Flickr allows on a screen.
    oldest_first: bool = False


class HistoryResponse(FrozenModel):
    """Hold one page of past answers, and the choices for the filters."""

    answers: list[PastAnswer]  # An answer whose photos were all removed is left out, but counts in `total`.
    total: int
    people: list[str]
    labels: list[str]
    lead: str | None
    flagged: list[str]  # The keys of these answers' images that anybody has flagged. The list hides them.


class ChangeRequest(FrozenModel):
    """Ask /api/change to change one past answer. Sent twice with one `uid`, it has the effect of once.

    The page sends it first with `preview`, which stores nothing, and shows the consequences. In another's
    blind vote, the lead's strikes reject those photos, and are no vote. "undo" has the vote asked again.
    """

    annotator: str  # Who is asking: the answer's author, or the lead.
    uid: Uid
    of: Uid  # The `version` of the `PastAnswer` on the screen.
    action: Literal["judge", "undo"] | Flag  # "undo" takes the answer back, and opens its sheet again.
    chosen: Items[bool] = Field(default_factory=list)  # As in `Answer`.
    preview: bool = False
    lift_flag: bool = False  # Needed to save a change that lifts a flag.


class ChangeResponse(FrozenModel):
    """Hold the reply to a `ChangeRequest`. At a "conflict", another change came first, and stands."""

    outcome: Literal["preview", "saved", "conflict"]
    answer: PastAnswer  # As it is now stored.
    consequences: list[str]  # Sentences on what follows, or on the conflict.
