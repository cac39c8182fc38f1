"""Work out what counts of an answer that was undone, redone or changed.

The log is append-only. So each of those is one more verdict, a version, which names the one that it
replaces. A lead's version never counts as the word of the person whom it corrects.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from vct107.labels.verdict import Mark, Verdict

_ACCEPTING = Mark.YES + Mark.WITHIN_CUT


@dataclass(frozen=True)
class AnswerVersions:
    """Hold one answer to a sheet: the verdict first given, and then each undo, redo and change of it."""

    versions: list[Verdict]

    @property
    def first(self) -> Verdict:
        return self.versions[0]

    @property
    def latest(self) -> Verdict:
        return self.versions[-1]

    @property
    def is_undone(self) -> bool:
        return self.latest.action == "undo"

    @property
    def is_redone(self) -> bool:
        """Tell whether the latest version brings back just what an undo took."""
        before = AnswerVersions(self.versions[:-1])
        if not (before.versions and before.is_undone):
            return False
        return (before.last_said.action, before.last_said.marks) == (self.latest.action, self.latest.marks)

    @property
    def last_said(self) -> Verdict:
        """Return the latest version that is no undo, which is what a redo brings back."""
        return next((v for v in reversed(self.versions) if v.action != "undo"), self.first)

    def as_seen_by(self, person: str) -> Verdict | None:
        """Return the version that a person may see, or None.

        On a sheet of blind votes, each sees only what they marked themselves.
        """
        said = self.last_said
        if (said.kind, said.action) != ("vote", "judge"):
            return said
        own = (v for v in reversed(self.versions) if v.given_by == person and v.action == "judge")
        return next(own, None)

    def counted(self) -> list[Verdict]:
        """Return the verdicts that the answer now stands for, each under the name of who decided it."""
        if len(self.versions) > 1 and self.first.kind == "vote":
            return self._counted_of_vote()
        if self.is_undone:
            return []
        if len(self.versions) > 1 and self.latest.action == "judge":
            return self._split_by_decider()
        return [self.latest]

    def _split_by_decider(self) -> list[Verdict]:
        """Give each image to whoever last turned it from rejected to accepted, or back.

        That person is its author, and so may not vote on it.
        """
        decisions: dict[str, tuple[bool, str]] = {}
        for version in (v for v in self.versions if v.action == "judge"):
            for key, mark in version.marked():
                if key not in decisions or decisions[key][0] != (mark in _ACCEPTING):
                    decisions[key] = mark in _ACCEPTING, version.given_by
        parts: dict[str, dict[str, str]] = {}
        for key, mark in self.latest.marked():
            parts.setdefault(decisions[key][1], {})[key] = mark
        return [_with_marks(self.latest, marks, annotator=name) for name, marks in parts.items()]

    def _counted_of_vote(self) -> list[Verdict]:
        """Return the voter's own last word unless it was taken back, and the lead's strikes as a review."""
        voter = self.first.annotator
        own = [v for v in self.versions if v.given_by == voter or v.action == "undo"][-1:]
        counted = [version for version in own if version.action in {"judge", "skip"}]
        for lead in [version for version in self.versions if version.given_by != voter][-1:]:
            if struck := {key: mark for key, mark in lead.marked() if mark == Mark.NO}:
                counted.append(_with_marks(lead, struck, annotator=lead.given_by, kind="review"))
        return [*counted, self.latest] if self.latest.is_flag else counted


def answers_among(verdicts: Iterable[Verdict]) -> list[AnswerVersions]:
    """Group verdicts, given in the log's order, into answers, in the order of their first versions."""
    answers: list[AnswerVersions] = []
    answer_of: dict[str | None, AnswerVersions] = {}
    for verdict in verdicts:
        if (answer := answer_of.get(verdict.undoes)) is None:
            answers.append(answer := AnswerVersions([]))
        answer.versions.append(verdict)
        answer_of[verdict.uid] = answer
    return answers


def _with_marks(verdict: Verdict, marks: dict[str, str], **fields: str) -> Verdict:
    return verdict.model_copy(update={"photos": [*marks], "marks": "".join(marks.values()), **fields})
