"""Turn what a person does in Browse into corrections, and deal the blind votes on doubted test images."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from vct107.labels.correction_log import CorrectionLog
from vct107.labels.corrections import Correction
from vct107.labels.verdict import IMAGES_PER_SHEET
from vct107.store.cell import KEPT
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107_app.browse.built_images import OUT_BY_CORRECTION, RELABELLED, BuiltImages, Image
from vct107_app.browse.galleries import filtered, image_of
from vct107_app.browse.messages import Change, Votes

_DOUBTED_PER_SHEET = 3


class Corrector(NamedTuple):
    """Stand for one person who corrects a workspace."""

    built: BuiltImages
    log: CorrectionLog
    annotator: str
    lead: str | None

    def side_of(self, image: Image) -> str | None:
        """Return the side of an image that can be corrected, or None. One that a correction took out can."""
        if self.built.workspace.recipe.is_fetched:
            return None
        if image["outcome"] in {KEPT, RELABELLED}:
            return str(image["side"])
        change = self.built.corrections.changes.get((image["id"], image["sha256"]))
        return change.side if change and image["outcome"] in OUT_BY_CORRECTION else None

    def new_labels(self) -> list[str]:
        """Return the labels that an image can be given, which are those of the release."""
        released = (self.built.workspace.read_state("export") or {}).get("labels", [])
        return sorted(label for label in released if label in self.built.years)

    def change(self, change: Change) -> None:
        """Store a strike, a new label, a doubt or an undo."""
        if change.kind == "undo":
            self._undo(change)
            return
        image = self.built.find(change.image)
        if image is None or self.side_of(image) is None:
            raise InputError("This photo is not in the split, or no longer, so it cannot be corrected here.")
        if change.kind == "doubt":
            self._doubt_or_vote(change.uid, image)
        elif change.kind == "strike":
            self._store(change.uid, image, action="strike")
        elif change.new_label in self.new_labels():
            self._store(change.uid, image, action="relabel", new_label=change.new_label)
        else:
            raise InputError("Choose one of the release's classes as the new label.")

    def vote(self, votes: Votes) -> None:
        """Store the votes on a sheet's doubted images. A strike on any other of them is a new doubt."""
        for place, ref in enumerate(votes.images):
            if (image := self.built.find(ref)) is None or self.side_of(image) != "test":
                continue
            uid, doubt = digest(votes.uid, place), self._doubt_of(image)
            if doubt and self.built.corrections.may_vote(self.annotator, doubt):
                self._store(uid, image, action="no" if place in votes.struck else "yes", answers=doubt.uid)
            elif place in votes.struck and doubt is None:
                self._store(uid, image, action="doubt")

    def has_votes_to_give(self) -> bool:
        return any(self._to_vote_on())

    def vote_sheet(self) -> list[Image]:
        """Return a few doubted test images of one class, mixed with others so that nobody knows which."""
        if not (doubted := [*islice(self._to_vote_on(), _DOUBTED_PER_SHEET)]):
            return []
        doubted = [image for image in doubted if image["label"] == doubted[0]["label"]]

        def lot(image: Image) -> str:
            return digest(doubted[0]["id"], image["id"])

        tested = self.built.rows(filtered(self.built.of_class(doubted[0]["label"]), side="test"))
        others = sorted((image for image in tested if not self._doubt_of(image)), key=lot)
        return sorted([*doubted, *others][:IMAGES_PER_SHEET], key=lambda image: image["sha256"])

    def _to_vote_on(self) -> Iterator[Image]:
        """Yield the test images that wait for this person's vote, class by class."""
        corrections = self.built.corrections
        for doubt in sorted(corrections.doubts.values(), key=lambda doubt: doubt.label):
            image = corrections.may_vote(self.annotator, doubt) and image_of(self.built, doubt)
            if image and self.side_of(image) == "test":
                yield image

    def _doubt_of(self, image: Image) -> Correction | None:
        return self.built.corrections.doubts.get((image["id"], image["sha256"]))

    def _doubt_or_vote(self, uid: str, image: Image) -> None:
        """Raise a doubt. Whoever raises one that is open already, unknown to them, has voted no."""
        doubt = self._doubt_of(image)
        if doubt and self.built.corrections.may_vote(self.annotator, doubt):
            self._store(uid, image, action="no", answers=doubt.uid)
        else:
            self._store(uid, image, action="doubt")

    def _undo(self, change: Change) -> None:
        undone = next((entry for entry in self.built.corrections.entries if entry.uid == change.of), None)
        if undone is None:
            raise InputError("There is no such correction. Its photo may have been removed.")
        undo = {"action": "undo", "answers": undone.uid, "new_label": None}
        made = {"uid": change.uid, "at": time.time(), "annotator": self.annotator}
        self.log.append(undone.model_copy(update=undo | made), self.lead)

    def _store(self, uid: str, image: Image, **what: str | None) -> None:
        made = {"uid": uid, "at": time.time(), "annotator": self.annotator}
        place = {"label": image["source_label"], "year": image["year"], "side": self.side_of(image)}
        fields = made | place | {"id": image["id"], "sha256": image["sha256"]} | what
        self.log.append(Correction.model_validate(fields), self.lead)
