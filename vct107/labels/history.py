"""Find past answers in the verdict log: for the list of them, for undo and for redo."""

import json
import secrets
from collections.abc import Iterator

from vct107.labels.verdict import FrozenModel, Kind, Verdict
from vct107.labels.verdict_log import IS_LATEST, VerdictLog
from vct107.labels.versions import AnswerVersions

# The first version of each answer. This index covers the search, so that no verdict's images are read.
_ANSWERS = "FROM verdicts INDEXED BY answers WHERE undoes IS NULL"
_ALL_VERSIONS = """uid IN (
    WITH RECURSIVE
    earlier(id) AS (SELECT ? UNION SELECT undoes FROM verdicts, earlier WHERE uid = id),
    later(id) AS (SELECT id FROM earlier UNION SELECT uid FROM verdicts, later WHERE undoes = id)
    SELECT id FROM later
) ORDER BY seq"""


class AnswerFilter(FrozenModel):
    """Select answers. A field that is None selects all."""

    person: str | None = None  # Who first gave the answer.
    label: str | None = None
    kind: Kind | None = None
    since: float | None = None  # Unix seconds, of when the answer was first given.
    until: float | None = None  # Exclusive.

    def as_sql(self) -> tuple[str, list[object]]:
        """Return the conditions, each after an AND, and their values."""
        tests = {
            "annotator = ?": self.person,
            "label = ?": self.label,
            "kind = ?": self.kind,
            "at >= ?": self.since,
            "at < ?": self.until,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return "".join(f" AND {test}" for test in given), [*given.values()]


class AnswerHistory:
    """Look up answers with all their versions. The log must have been migrated to the current format."""

    def __init__(self, log: VerdictLog) -> None:
        self._log = log

    def answer_with(self, uid: str) -> AnswerVersions | None:
        """Return the answer that has a version with this uid."""
        versions = self._log.select(_ALL_VERSIONS, uid)
        return AnswerVersions(versions) if versions else None

    def count(self, wanted: AnswerFilter) -> int:
        conditions, values = wanted.as_sql()
        return int(self._log.value(f"SELECT count(*) {_ANSWERS}{conditions}", *values))

    def find(self, wanted: AnswerFilter, start: int, limit: int, oldest_first: bool) -> list[AnswerVersions]:
        """Return `limit` answers from the one with the index `start`, by when they were first given."""
        conditions, values = wanted.as_sql()
        order = "at" if oldest_first else "at DESC"
        statement = f"SELECT uid {_ANSWERS}{conditions} ORDER BY {order} LIMIT ? OFFSET ?"
        return [*self._answers(statement, *values, limit, start)]

    def number_of(self, answer: AnswerVersions) -> int:
        """Return which of its author's answers this is, counted from 1."""
        return 1 + self.count(AnswerFilter(person=answer.first.annotator, until=answer.first.at))

    def labels(self) -> list[str]:
        """Return the classes that have an answer."""
        return [label for (label,) in self._log.query("SELECT DISTINCT label FROM verdicts ORDER BY 1")]

    def last_to_undo(self, person: str, reviews: bool) -> AnswerVersions | None:
        """Return the answer that this person's undo would take back, among reviews or among the rest.

        A change in the history does not move an answer to the front. What the lead changed is left out.
        """
        statement = """SELECT seq, uid FROM verdicts AS given INDEXED BY by_annotator
            WHERE annotator = ? AND seq < ? AND action != 'undo' AND (kind = 'review') = ?
            AND (undoes IS NULL OR (SELECT action FROM verdicts WHERE uid = given.undoes) = 'undo')
            ORDER BY seq DESC LIMIT 1"""
        seq = self._log.head()[0] + 1
        while found := self._log.query(statement, person, seq, reviews):
            seq, uid = found[0]
            answer = self.answer_with(uid)
            if answer and answer.latest.given_by == person and answer.latest.photos:
                return answer
        return None

    def undone_by(self, person: str, reviews: bool) -> list[AnswerVersions]:
        """Return the answers that a person undid and that nobody has given anew, the last undone first."""
        statement = f"""SELECT uid FROM verdicts INDEXED BY changes
            WHERE changed_by = ? AND action = 'undo' AND annotator = changed_by AND (kind = 'review') = ?
            AND {IS_LATEST} ORDER BY seq DESC"""
        answers = self._answers(statement, person, reviews)
        return [answer for answer in answers if answer.last_said.photos and not self._was_given_anew(answer)]

    def in_order(self, verdict: Verdict) -> list[Verdict]:
        """Return what to store for a verdict that comes from another log, as in a bundle.

        Its answer may have been changed here meanwhile, which its author has not seen. Then it goes on the
        record, and is followed by a copy of the version that stands here. Only a flag wins over that,
        and a blind vote counts beside the lead's strikes.
        """
        answer = self.answer_with(verdict.undoes) if verdict.undoes else None
        if answer is None or answer.latest.uid == verdict.undoes or self.has(verdict.uid):
            return [verdict]
        late = verdict.model_copy(update={"undoes": answer.latest.uid})
        here = answer.latest
        both_count = (here.kind, here.action) == ("vote", "judge") and here.given_by != late.given_by
        if late.is_flag or both_count or late.action == here.action == "undo":
            return [late]
        return [late, late.replaced_by(here, secrets.token_hex(16), here.given_by)]

    def has(self, uid: str) -> bool:
        return bool(self._log.value("SELECT 1 FROM verdicts WHERE uid = ?", uid))

    def _was_given_anew(self, undone: AnswerVersions) -> bool:
        """Tell whether any image of an undone sheet has been judged or flagged since.

        A redo is no new answer, so several undos can all be redone.
        """
        sheet = undone.last_said.sheet()
        statement = f"""SELECT uid FROM verdicts INDEXED BY by_cell
            WHERE label = ? AND year = ? AND seq > (SELECT seq FROM verdicts WHERE uid = ?)
            AND (action IN ('unsafe', 'no_consent')
                OR action = 'judge' AND kind = ? AND (annotator = ? OR kind != 'vote'))
            AND {IS_LATEST}
            AND EXISTS (SELECT 1 FROM json_each(photos) WHERE value IN (SELECT value FROM json_each(?)))"""
        values = sheet.label, sheet.year, undone.latest.uid, sheet.kind, undone.first.annotator
        since = self._answers(statement, *values, json.dumps(sheet.photos))
        return any(
            not answer.is_redone or answer.first.annotator != undone.first.annotator for answer in since
        )

    def _answers(self, statement: str, *values: object) -> Iterator[AnswerVersions]:
        return filter(None, (self.answer_with(uid) for (uid,) in self._log.query(statement, *values)))
