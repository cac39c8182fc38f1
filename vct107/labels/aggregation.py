"""Aggregate one cell's verdicts. The page and the build both use this, so they cannot disagree."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from vct107.labels.verdict import FrozenModel, Mark, Sheet, Verdict
from vct107.labels.worklist import AnnotationRules, Worklist
from vct107.maths.sized_split import size_of_test_set


class Ballot(NamedTuple):
    """Hold the blind votes on a test candidate that has all of them."""

    author: str  # Who accepted it with its cluster.
    votes: tuple[tuple[str, bool], ...]

    @classmethod
    def from_json(cls, text: str) -> "Ballot":
        author, votes = json.loads(text)
        return cls(author, tuple(map(tuple, votes)))

    @property
    def agreed(self) -> bool:
        return all(yes for _, yes in self.votes)


class MissingVotes(NamedTuple):
    """Hold the blind votes that an image lacks."""

    barred: tuple[str, ...]  # Its author, and those who have voted.
    votes: int


class CellSummary(FrozenModel):
    """Hold all that must be known of a cell to plan the work and report on it.

    The page reads it as an earlier build stored it, so a new field needs a default.
    """

    rows_left: int
    rows_done: int
    rows_skipped: dict[str, int]  # Of those left, by annotator.
    unjudged: int  # The images in the rows that are left.
    accepted: int
    wanted: list[tuple[MissingVotes, int]]  # Each with its number of images.
    ballots: list[tuple[Ballot, int]]
    sampled: int  # The size of the random sample from which label noise is estimated.
    sampled_wrong: int
    reviewable: int = 0  # The images that Doubtful may offer.
    struck: int = 0  # By reviews after a release. They still count toward the split's quotas.

    @property
    def in_play(self) -> int:
        """Return the images that count toward the split's quotas, or may yet, before blind votes."""
        return self.accepted + self.struck + self.unjudged


class LabelAggregator:
    """Work out from a cell's verdicts which images are accepted, and what work is left.

    A person's later verdict on an image replaces their earlier one. Between people, one no is enough.
    Images are named by their keys.
    """

    def __init__(self, worklist: Worklist, verdicts: Sequence[Verdict], rules: AnnotationRules) -> None:
        self.worklist, self._rules = worklist, rules
        self.flagged: set[str] = set()
        self._skips: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        self._marks: dict[str, dict[str, dict[str, str]]] = {"row": {}, "vote": {}, "review": {}}
        self._author: dict[str, str] = {}
        for verdict in (v for v in reversed(verdicts) if (v.action, v.kind) == ("judge", "row")):
            self._author.update(dict.fromkeys(verdict.photos, verdict.annotator))  # The first to arrive.
        # By the time that they were given: a bundle may bring an old verdict late.
        for number, verdict in enumerate(sorted(verdicts, key=lambda verdict: verdict.at)):
            if verdict.is_flag:
                self.flagged.update(verdict.photos)
            elif verdict.action == "skip":
                self._skips[verdict.annotator, verdict.kind].update(dict.fromkeys(verdict.photos, number))
            else:
                self._marks[verdict.kind].setdefault(verdict.annotator, {}).update(verdict.marked())

    @cached_property
    def rows(self) -> list[list[str]]:
        """Return the rows that are left: each cluster without its images that have a verdict."""
        done = self._author.keys() | self.flagged
        return [left for cluster in self.worklist.clusters if (left := [k for k in cluster if k not in done])]

    @cached_property
    def seen(self) -> dict[str, bool]:
        """Tell whether each image that was on a screen shows the class. Blind votes are no part of it."""
        return self._seen_in("row", "review")

    @cached_property
    def seen_in_rows(self) -> dict[str, bool]:
        return self._seen_in("row")

    @cached_property
    def accepted(self) -> set[str]:
        """Return the images that rows and reviews accept, before blind votes and the classifier."""
        return self._accepted_in_rows - self._marked(Mark.NO, "review")

    @cached_property
    def never_tested(self) -> set[str]:
        """Return the images that a release keeps out of the test set, so that a model may doubt them."""
        return self.worklist.training | self.voted_down if self.worklist.training else set()

    @cached_property
    def reviewable(self) -> set[str]:
        """Return the unseen images that Doubtful may offer.

        The sample's voted-down images are among them. If only those could not be struck, the estimate
        of the noise would never show what reviews gain.
        """
        offered = self.worklist.training.union(self.never_tested.intersection(self.sample))
        return (offered & self.accepted) - self.seen.keys()

    @cached_property
    def drawn_from(self) -> set[str]:
        """Return the images that the draw for blind votes rests on. No review after a release moves it."""
        return self.accepted | (self._accepted_in_rows & self.never_tested)

    @cached_property
    def votes(self) -> dict[str, dict[str, bool]]:
        """Return each voter's yes or no, by image."""
        votes: dict[str, dict[str, bool]] = defaultdict(dict)
        for voter, marks in sorted(self._marks["vote"].items()):
            for key, mark in marks.items():
                votes[key][voter] = mark == Mark.YES
        return dict(votes)

    @cached_property
    def voted_down(self) -> set[str]:
        return self._marked(Mark.NO, "vote")

    @cached_property
    def ballots(self) -> dict[str, Ballot]:
        """Return the complete votes, by image.

        Images that a later review rejected are included, since leaving them out would flatter the
        agreement.
        """
        voted = (key for key in self.worklist.shuffled if key in self.votes and key in self._author)
        ballots = {key: Ballot(self._author[key], tuple(self.blind_votes(key).items())) for key in voted}
        return {key: b for key, b in ballots.items() if len(b.votes) >= max(1, self._rules.agreement - 1)}

    @cached_property
    def wanted(self) -> dict[str, MissingVotes]:
        """Return the images that wait for blind votes, in shuffled order, which tells a voter nothing.

        An image that has one vote gets them all, or the agreement would be measured on easy cases only.
        """
        if self.rows or self._rules.agreement == 1:
            return {}
        candidates, test_size = self.test_candidates()
        shuffled = [key for key in self.worklist.shuffled if key in self.drawn_from]
        drawn = {*candidates, *self.votes, *shuffled[: min(self._rules.noise_sample, test_size)]}
        waiting = {
            key: self.blind_votes(key)
            for key in self._accepted_shuffled
            if key in drawn and key not in self.ballots
        }
        return {
            key: MissingVotes((self._author[key], *votes), self._rules.agreement - 1 - len(votes))
            for key, votes in waiting.items()
        }

    @cached_property
    def sample(self) -> list[str]:
        """Return a uniform random sample of the accepted images, all of which have their votes."""
        return list(takewhile(self.ballots.__contains__, self._accepted_shuffled))

    def test_candidates(self) -> tuple[list[str], int]:
        """Return the images that fill the cell's test set if none is voted down, and that set's size."""
        eligible = [
            key for key in self.worklist.test_order if key in self.accepted and key not in self.voted_down
        ]
        if self._rules.test_share is None:
            return eligible[: self._rules.test_per_year], self._rules.test_per_year
        candidates, test_size = [], 0
        for images, period_size in self.worklist.parts:
            # A period may span cells. Each gives its share, as if the others had accepted as many as it.
            weight = len(images) / period_size
            share = weight * size_of_test_set(len(images & self.drawn_from) / weight, self._rules.test_share)
            in_period, size = [key for key in eligible if key in images], math.ceil(round(share, 6))
            candidates += in_period[: max(size, len(self.worklist.planned.intersection(in_period)))]
            test_size += size
        return candidates, test_size

    def has_verdict(self, key: str) -> bool:
        return key in self._author

    def blind_votes(self, key: str) -> dict[str, bool]:
        """Return the votes on an image that has a verdict, but for that of its author."""
        return {voter: yes for voter, yes in self.votes.get(key, {}).items() if voter != self._author[key]}

    def skips(self, annotator: str, kind: str) -> dict[str, int]:
        """Return the images that a person skipped, each with a number that is higher for a later skip."""
        return self._skips.get((annotator, kind), {})

    def is_open(self, sheet: Sheet, annotator: str) -> bool:
        """Tell whether this person's answer to a sheet is still needed."""
        if sheet.kind == "row":
            return sheet.photos in self.rows
        if sheet.kind == "vote":
            return all(
                key in self.wanted and annotator not in self.wanted[key].barred for key in sheet.photos
            )
        return self.reviewable.issuperset(sheet.photos)

    def summary(self) -> CellSummary:
        return CellSummary(
            rows_left=len(self.rows),
            rows_done=len(self.worklist.clusters) - len(self.rows),
            rows_skipped={
                annotator: sum(row[0] in skips for row in self.rows)
                for (annotator, kind), skips in self._skips.items()
                if kind == "row"
            },
            unjudged=sum(map(len, self.rows)),
            accepted=len(self.accepted),
            wanted=list(Counter(self.wanted.values()).items()),
            ballots=list(Counter(self.ballots.values()).items()),
            sampled=len(self.sample),
            sampled_wrong=len(self.voted_down.intersection(self.sample)),
            reviewable=len(self.reviewable),
            struck=len(self.drawn_from - self.accepted),
        )

    @cached_property
    def _accepted_in_rows(self) -> set[str]:
        passed = self._marked(Mark.YES, "row") | (
            self._marked(Mark.WITHIN_CUT, "row") - self._marked(Mark.BEYOND_CUT, "row")
        )
        return passed.intersection(self.worklist.shuffled) - self._marked(Mark.NO, "row") - self.flagged

    @cached_property
    def _accepted_shuffled(self) -> list[str]:
        return [key for key in self.worklist.shuffled if key in self.accepted]

    def _seen_in(self, *kinds: str) -> dict[str, bool]:
        yeses, noes = self._marked(Mark.YES, *kinds), self._marked(Mark.NO, *kinds)
        return {key: key not in noes for key in sorted(yeses | noes)}

    def _marked(self, mark: str, *kinds: str) -> set[str]:
        """Return the images to which anyone gave this mark, on sheets of these kinds."""
        by_person = (marks for kind in kinds for marks in self._marks[kind].values())
        return {key for marks in by_person for key, given in marks.items() if given == mark}
