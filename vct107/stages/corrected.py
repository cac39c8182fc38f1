"""Apply people's corrections to a split that has been drawn.

The draw knows nothing of them, so no other image changes its side, and taking one back restores what was.
A relabelled image stays in its cell, and the split's table says under which label it is released.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107.labels.review import ImageRef, struck_in_reviews
from vct107.labels.verdict import image_key
from vct107.maths.partition import TEST, TRAIN, Candidate
from vct107.maths.similarity import near_any
from vct107.stages.base import BuildJob
from vct107.store.cell import Cell
from vct107.store.packs import EmbeddingPacks, ImagePacks
from vct107.utils.console import count

_WHY_LEFT_OUT = {
    "new_label_dropped": "The new class is not in the release",
    "old_label_dropped": "The old class is not in the release",
    "new_label_struck": "Struck by a reviewer under the new label",
    "other": "Rejected for another reason",
}


class _Image(NamedTuple):
    """Describe an image to which the split gave a side."""

    cell: Cell
    id: str
    sha256: str
    owner: str | None
    side: str


class CorrectedSplit:
    """Hold what the corrections change in a split. `outcomes` has one for each candidate of `classes`."""

    def __init__(
        self, job: BuildJob, classes: Mapping[str, Sequence[Candidate]], outcomes: Mapping[str, Sequence[str]]
    ) -> None:
        self._job, self._classes, self._outcomes = job, classes, outcomes
        # By label and id, the columns of the split's table that differ.
        self.changes: dict[tuple[str, str], dict[str, str | None]] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._arrivals: dict[str, list[_Image]] = defaultdict(list)
        self._relabelled: list[_Image] = []  # With those that cannot be released so.
        self._released = {label for label, ends in outcomes.items() if TRAIN in ends or TEST in ends}
        corrections = job.corrections
        if ids := {image_id for image_id, _ in [*corrections.changes, *corrections.doubts]}:
            for label in sorted(self._released):
                for image in self._images_of(label, ids):
                    self._correct(image)
        for label, arrivals in self._arrivals.items():
            self._take_in(label, arrivals)
        self._count_relabelled()

    def notes(self, judged_out: int) -> list[str]:
        """Return the counts of the changes, for `status` and the data card.

        `judged_out` is the number of released test images that later verdicts took out before the split.
        """
        counts, notes = self._counts, []
        for side, noun in ((TRAIN, "training photo"), (TEST, "test photo")):
            if counts[side, "struck"] or counts[side, "relabelled"]:
                notes.append(
                    f"Corrected on the record: {count(counts[side, 'struck'], noun)} struck, and "
                    f"{counts[side, 'relabelled']:,} given another label."
                )
        if lost := {why: n for reason, why in _WHY_LEFT_OUT.items() if (n := counts["left out", reason])}:
            whys = " ".join(f"{why}: {n:,}." for why, n in lost.items())
            notes.append(f"Given another label, but left out: {count(sum(lost.values()), 'photo')}. {whys}")
        if judged_out:
            notes.append(f"Later verdicts took out {count(judged_out, 'released test photo')}.")
        if doubted := sum(counts["doubted", status] for status in ("voted_down", "confirmed", "open")):
            notes.append(
                f"Sent to another blind vote: {count(doubted, 'doubted test photo')}. Voted down: "
                f"{counts['doubted', 'voted_down']:,}. Confirmed: {counts['doubted', 'confirmed']:,}. "
                f"Waiting for votes, and kept meanwhile: {counts['doubted', 'open']:,}."
            )
        corrected = sum(counts[TEST, change] for change in ("struck", "relabelled", "left out"))
        if corrected or judged_out or counts["doubted", "voted_down"]:
            notes.append(
                "People chose which test photos to look at again, so scores from before those changes do "
                "not compare with later ones."
            )
        return notes

    def _correct(self, image: _Image) -> None:
        corrections, label = self._job.corrections, image.cell.label
        change = corrections.changes.get((image.id, image.sha256))
        doubt = corrections.doubts.get((image.id, image.sha256))
        if doubt:
            self._counts["doubted", (status := corrections.status(doubt))] += 1
            if status == "voted_down":
                self._reject(image, "voted_down")
                return
        if change is None or change.new_label == label:
            return
        if change.new_label is None:
            self._reject(image, "struck")
            self._counts[image.side, "struck"] += 1
        else:
            self._relabel(image, change.new_label)

    def _relabel(self, image: _Image, label: str) -> None:
        self.changes[image.cell.label, image.id] = {"new_label": label}
        self._relabelled.append(image)
        if label not in self._released:
            self._reject(image, "new_label_dropped")
        elif (label, image_key(image.id, image.sha256)) in self._struck_in_reviews:
            self._reject(image, "new_label_struck")  # The label stage knows only the source's label.
        elif image.side == TEST and self._job.corrections.votes_needed:  # As after --resplit.
            self._reject(image, "unvoted")
        else:
            self._arrivals[label].append(image)

    @cached_property
    def _struck_in_reviews(self) -> set[ImageRef]:
        return struck_in_reviews(self._job.workspace.store)

    def _count_relabelled(self) -> None:
        """Count each relabelled image by what became of it, also those that the split gave no side."""
        for image in self._relabelled:
            reason = self.changes[image.cell.label, image.id].get("outcome")
            if reason is None:
                self._counts[image.side, "relabelled"] += 1
            elif reason == "unvoted":
                self._counts[TEST, "struck"] += 1
            else:
                self._counts[image.side, "left out"] += 1
                self._counts["left out", reason if reason in _WHY_LEFT_OUT else "other"] += 1
        counted = {(image.id, image.sha256) for image in self._relabelled}
        for change in self._job.corrections.changes.values():
            if change.new_label not in {None, change.label} and change.image not in counted:
                reason = "other" if change.label in self._released else "old_label_dropped"
                self._counts["left out", reason] += 1

    def _take_in(self, label: str, arrivals: list[_Image]) -> None:
        """Give some images a new label, and keep that class's training images apart from its test images."""
        leaving = {image for others in self._arrivals.values() for image in others}
        own = [i for i in self._images_of(label) if i not in leaving and (label, i.id) not in self.changes]
        topic = self._topic_of(label)
        for image in arrivals:
            self.changes[image.cell.label, image.id]["new_topic"] = topic
        for trained, tested in ((arrivals, own + arrivals), (own, arrivals)):
            train = [image for image in trained if image.side == TRAIN]
            test = [image for image in tested if image.side == TEST]
            if train and test:
                embeddings = self._embeddings(train), self._embeddings(test)
                for row in np.flatnonzero(near_any(*embeddings, self._job.recipe.dedup.leak_threshold)):
                    self._reject(train[row], "near_test")
        if self._job.recipe.split.owner_disjoint and not self._job.workspace.has_own_split:
            mixed = _owners_on_both_sides(own + arrivals) - _owners_on_both_sides(own)
            for image in own + arrivals:
                if image.side == TRAIN and image.owner in mixed:
                    self._reject(image, "owner_in_test")

    def _reject(self, image: _Image, reason: str) -> None:
        self.changes.setdefault((image.cell.label, image.id), {}).update(outcome=reason, side=None)

    def _images_of(self, label: str, ids: set[str] | None = None) -> Iterator[_Image]:
        """Yield the images of a class that have a side, or those of them with some `ids`."""
        sides: dict[int, dict[str, str]] = defaultdict(dict)
        for image, end in zip(self._classes[label], self._outcomes[label], strict=True):
            if end in {TRAIN, TEST} and (ids is None or image.id in ids):
                sides[image.year][image.id] = end
        for year, side_of in sides.items():
            cell = self._job.workspace.cell(label, year)
            for row in cell.kept("label", download=["sha256"], collect=["owner"]).to_pylist():
                if row["id"] in side_of:
                    yield _Image(cell, row["id"], row["sha256"], row["owner"], side_of[row["id"]])

    def _embeddings(self, images: list[_Image]) -> NDArray[np.float32]:
        key = self._job.encoder_spec.key
        of_cell = {cell: EmbeddingPacks(cell, key).by_sha256() for cell in {image.cell for image in images}}
        return np.stack([of_cell[image.cell][image.sha256] for image in images])

    def _topic_of(self, label: str) -> str | None:
        cell = self._job.workspace.cell(label, self._classes[label][0].year)
        topics = cell.kept("collect", collect=["topic"])["topic"].drop_null()
        return min(topics.to_pylist(), default=None)


def _owners_on_both_sides(images: list[_Image]) -> set[str]:
    train, test = ({i.owner for i in images if i.side == side and i.owner} for side in (TRAIN, TEST))
    return train & test


def file_under_new_labels(job: BuildJob, cells: Sequence[Cell]) -> set[str]:
    """Let the cell of each relabelled image's new label find its file and embedding. Return those labels.

    A release's reader looks for an image in the cell of its label and year. No pixels are copied.
    """
    key, labels = job.encoder_spec.key, set()
    for cell in cells:
        moved = cell.kept("split", split=["new_label"], download=["sha256"]).drop_null().to_pylist()
        for label in sorted({row["new_label"] for row in moved}):
            labels.add(label)
            target = job.workspace.cell(label, cell.year)
            sha256s = {row["sha256"] for row in moved if row["new_label"] == label}
            if lacking := sorted(sha256s - EmbeddingPacks(target, key).known()):
                EmbeddingPacks(target, key).add(lacking, EmbeddingPacks(cell, key).read(lacking))
            _link_images(ImagePacks(cell), ImagePacks(target), sha256s)
    return labels


def _link_images(source: ImagePacks, target: ImagePacks, sha256s: set[str]) -> None:
    lacking = sha256s - target.places.keys()
    if arrivals := {each.sha256: each for each in source.all_arrivals() if each.sha256 in lacking}:
        target.add([(arrival, source.place(sha256)) for sha256, arrival in arrivals.items()])
