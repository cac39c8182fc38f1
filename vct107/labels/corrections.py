"""Define a correction, which is one person's word on one released image, and what corrections imply.

A verdict decides what goes into the split. A correction applies after it, and so moves no image to the
other side. `correction_log.py` stores them in a file of their own, apart from the verdict log.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from vct107.labels.verdict import FrozenModel, Uid, image_key
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.settings import Person
from vct107.workspace.recipe import Recipe

# A doubt sends a test image to a blind vote, in which people say yes or no.
Action = Literal["strike", "relabel", "doubt", "yes", "no", "undo"]
DoubtStatus = Literal["open", "confirmed", "voted_down"]


class Correction(FrozenModel):
    """A correction names an image by its id and hash, and says who did what to it, and when."""

    uid: Uid  # Chosen by the sender, so that one which is sent twice is stored once.
    at: float  # Unix seconds.
    annotator: Person
    action: Action
    id: str
    sha256: str
    label: str  # The source's label. With `year`, it names the image's cell, and follows it.
    year: int
    side: Literal["train", "test"]
    new_label: str | None = None
    answers: Uid | None = None  # The doubt that a vote is on, or the correction that an undo takes back.

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        if (self.action == "relabel") != (self.new_label is not None):
            raise ValueError("a relabelling, and nothing else, has a new label")
        if (self.action in {"yes", "no", "undo"}) != (self.answers is not None):
            raise ValueError("a vote or an undo, and nothing else, answers another correction")
        return self

    @property
    def image(self) -> tuple[str, str]:
        return self.id, self.sha256

    def is_by(self, annotator: str) -> bool:
        """Tell whether this person made it. If 'ann' and 'Ann' were two, she could vote on her own doubt."""
        return self.annotator.casefold() == annotator.casefold()


def votes_needed(recipe: Recipe) -> int:
    """Return how many blind votes a doubted test image gets. With none, it is corrected on the record."""
    return recipe.label.agreement - 1 if recipe.label.mode == "annotate" else 0


class Corrections:
    """Work out from all corrections, the oldest first, what holds for each image.

    The latest strike or new label of an image replaces the earlier ones. In a vote, one no is enough.
    """

    def __init__(self, entries: Sequence[Correction], votes_needed: int) -> None:
        self.entries, self.votes_needed = entries, votes_needed
        undone = {entry.answers for entry in entries if entry.action == "undo"}
        self.in_effect = [entry for entry in entries if entry.action != "undo" and entry.uid not in undone]
        # These two are by id and hash.
        self.changes = {e.image: e for e in self.in_effect if e.action in {"strike", "relabel"}}
        self.doubts = {entry.image: entry for entry in self.in_effect if entry.action == "doubt"}
        self._changes_by_key = {image_key(*image): change for image, change in self.changes.items()}
        self._votes: dict[str | None, list[Correction]] = defaultdict(list)
        for vote in (entry for entry in self.in_effect if entry.action in {"yes", "no"}):
            self._votes[vote.answers].append(vote)

    def __bool__(self) -> bool:
        return bool(self.changes or self.doubts)

    @property
    def fingerprint(self) -> str:
        """Return a hash of all that a build takes from the corrections."""
        changes = [(entry.uid, entry.label, entry.new_label) for entry in self.changes.values()]
        return digest(changes, [(d.uid, d.label, self.status(d)) for d in self.doubts.values()])

    def relabelled(self) -> dict[str, str]:
        """Return, by key, the new label of each image that has one."""
        return {image_key(*image): e.new_label for image, e in self.changes.items() if e.new_label}

    def takes_out(self, label: str, key: str) -> bool:
        """Tell whether an image was struck or given another label than this, so that no review need ask."""
        change = self._changes_by_key.get(key)
        return change is not None and change.new_label != label

    def status(self, doubt: Correction) -> DoubtStatus:
        votes = self._votes.get(doubt.uid, [])
        if any(vote.action == "no" for vote in votes):
            return "voted_down"
        return "confirmed" if len(votes) >= max(1, self.votes_needed) else "open"

    def may_vote(self, annotator: str, doubt: Correction) -> bool:
        """Tell whether a doubt waits for this person's vote. Whoever raised it has none."""
        barred = [doubt, *self._votes.get(doubt.uid, [])]
        return self.status(doubt) == "open" and not any(entry.is_by(annotator) for entry in barred)

    def may_see(self, annotator: str, entry: Correction) -> bool:
        """Tell whether a person may know of a correction.

        Others' votes never show, and their doubts only once the vote has ended. What is taken back can put
        the image before new voters.
        """
        if entry.action in {"strike", "relabel"} or entry.is_by(annotator):
            return True
        return entry == self.doubts.get(entry.image) and self.status(entry) != "open"

    def may_undo(self, annotator: str, entry: Correction, lead: str | None) -> bool:
        """Tell whether a person may take a correction back.

        A doubt stays once its vote has ended, or the vote could be held again until it pleases.
        """
        if entry.action == "doubt" and self.status(entry) != "open":
            return False
        return entry.is_by(annotator) or (annotator == lead and entry.action not in {"yes", "no"})

    def check(self, new: Correction, lead: str | None) -> None:
        """Raise `InputError` unless a new correction may follow these."""
        doubt = self.doubts.get(new.image)
        if new.action == "undo":
            undone = next((entry for entry in self.in_effect if entry.uid == new.answers), None)
            if undone is None or not self.may_undo(new.annotator, undone, lead):
                raise InputError("That was taken back already, or is not yours to take back.")
        elif new.action in {"yes", "no"}:
            if not (doubt and doubt.uid == new.answers and self.may_vote(new.annotator, doubt)):
                raise InputError("This photo does not wait for your vote.")
        elif new.action == "doubt":
            if new.side != "test" or not self.votes_needed:
                raise InputError("Only a test photo of a workspace with blind votes can be sent to one.")
            if doubt:
                raise InputError("This photo was sent to a blind vote already.")
        elif new.side == "test" and self.votes_needed:
            raise InputError("Only a blind vote can take out a test photo. Send it to one.")
