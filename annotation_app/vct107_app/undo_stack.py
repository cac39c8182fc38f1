"""Undo and redo one person's answers, so that no verdict changes unless its sheet is on their screen."""

import time

from vct107.labels.history import AnswerHistory
from vct107.labels.verdict import Sheet, Verdict, flagged_by
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.versions import AnswerVersions
from vct107_app.lease_clock import LEASE_S
from vct107_app.messages import Answer, LastVerdict, Redo, Request, Undo
from vct107_app.past_answers import summary_of

_Outcome = tuple[Verdict | None, list[str]]  # What to store, and what to tell the person.


class UndoStack:
    """Keep a person's undo and redo for one request, within one transaction. Both are read from the log."""

    def __init__(self, log: VerdictLog, person: str, request: Request) -> None:
        self._log, self._history, self._person, self._request = log, AnswerHistory(log), person, request

    def verdict_to_store(self) -> _Outcome:
        """Return the verdict that the request asks for, or else the reason why nothing changes."""
        request = self._request
        if request.answer:
            return self._answered(request.answer), []
        if request.undo:
            return self._undo(request.undo)
        if request.redo:
            return self._redo(request.redo)
        return None, []

    def last(self) -> LastVerdict | None:
        """Return the verdict that the next undo would take back."""
        if (answer := self._history.last_to_undo(self._person, self._request.is_for_reviews)) is None:
            return None
        last = answer.latest
        summary = f"{summary_of(last, self._person)} ({last.label}, {last.year})"
        return LastVerdict(last.uid, summary, last.is_flag)

    def undone(self) -> list[AnswerVersions]:
        """Return the undone answers that wait for this person, in the order in which they are shown.

        The one that this request undid comes first, whatever else holds of its sheet.
        """
        just_undone = self._own_answer(self._request.undo.of) if self._request.undo else None
        first = [just_undone] if just_undone and self._is_undone_by_them(just_undone) else []
        waiting = self._history.undone_by(self._person, self._request.is_for_reviews)
        return first + [answer for answer in waiting if answer not in first and not self._is_taken(answer)]

    def hold(self, sheets: list[Sheet]) -> None:
        """Lease undone sheets as if each were on the screen, so that nobody takes one before its redo."""
        for sheet in sheets:
            own = "annotator = ? AND hold != 'bundle' AND sheet = ?"
            self._log.query(f"DELETE FROM leases WHERE {own}", self._person, sheet.model_dump_json())
            self._log.lease(self._person, sheet, "screen", LEASE_S)

    def _answered(self, given: Answer) -> Verdict:
        """Return an answer's verdict. On an undone sheet, that is a new version of the undone answer."""
        verdict = given.verdict(self._person)
        for answer in self._history.undone_by(self._person, given.sheet.kind == "review"):
            if answer.last_said.sheet() == given.sheet:
                return answer.latest.replaced_by(verdict, verdict.uid, self._person)
        return verdict

    def _undo(self, undo: Undo) -> _Outcome:
        answer = self._own_answer(undo.of)
        if answer is None or self._history.has(undo.uid) or self._is_undone_by_them(answer):
            return None, []
        if answer.latest.uid != undo.of or answer.is_undone:
            return None, [
                f"Nothing was undone, since {answer.latest.given_by} changed that answer meanwhile."
            ]
        if answer.latest.is_flag and not undo.lift_flag:
            return None, ["Nothing was undone. Your last answer is a flag, and lifting it must be confirmed."]
        if self._has_flagged_images(answer):
            return None, [
                "Nothing was undone, since that sheet has flagged photos. History asks, and can open it."
            ]
        return answer.latest.undoing(undo.uid, self._person), []

    def _redo(self, redo: Redo) -> _Outcome:
        answer = self._own_answer(redo.of)
        if answer is None or self._history.has(redo.uid):
            return None, []
        if answer.latest.uid != redo.of or not self._is_undone_by_them(answer):
            return None, [
                f"Nothing was redone, since {answer.latest.given_by} changed that answer meanwhile."
            ]
        said = answer.as_seen_by(self._person) or answer.first
        return answer.latest.replaced_by(said, redo.uid, self._person), []

    def _own_answer(self, uid: str) -> AnswerVersions | None:
        answer = self._history.answer_with(uid)
        is_own = answer and answer.first.annotator == self._person and answer.last_said.photos
        return answer if is_own else None

    def _has_flagged_images(self, answer: AnswerVersions) -> bool:
        """Tell whether undoing an answer would show images that another answer keeps flagged."""
        others = [flag for flag in self._log.flags() if flag.uid != answer.latest.uid]
        return any(map(flagged_by(others), answer.last_said.sheet().on_screen))

    def _is_undone_by_them(self, answer: AnswerVersions) -> bool:
        return answer.is_undone and answer.latest.given_by == self._person

    def _is_taken(self, answer: AnswerVersions) -> bool:
        """Tell whether an undone sheet's lease ran out, and it has gone to somebody else."""
        sheet = answer.last_said.sheet()
        statement = """SELECT annotator, sheet FROM leases
            WHERE label = ? AND year = ? AND kind = ? AND hold != 'ahead' AND until >= ?"""
        leases = self._log.query(statement, sheet.label, sheet.year, sheet.kind, time.time())
        holders = {holder for holder, held in leases if sheet.overlaps(Sheet.model_validate_json(held))}
        is_shared_anyway = sheet.kind == "vote" or sheet == self._request.showing
        return bool(holders) and self._person not in holders and not is_shared_anyway
