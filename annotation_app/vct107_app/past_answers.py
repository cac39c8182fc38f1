"""Describe a stored answer for the page, without giving away a blind vote."""

from vct107.labels.verdict import Mark, Sheet, Verdict
from vct107.labels.versions import AnswerVersions
from vct107_app.messages import PastAnswer, PastVersion, Screen


def describe_answer(
    answer: AnswerVersions, viewer: str, screen: Screen, number: int, may_change: bool
) -> PastAnswer:
    """Return an answer as `viewer` may see it, drawn on `screen`."""
    action, seen = answer.last_said.action, answer.as_seen_by(viewer)
    assert action != "undo"  # An answer with images has said something.
    return PastAnswer(
        uid=answer.first.uid,
        version=answer.latest.uid,
        number=number,
        annotator=answer.first.annotator,
        screen=screen,
        action=action,
        chosen=_chosen_in(seen, screen.sheet) if seen else None,
        undone=answer.is_undone,
        versions=[
            PastVersion(by=v.given_by, at=v.at, summary=summary_of(v, viewer)) for v in answer.versions
        ],
        may_change=may_change,
    )


def summary_of(verdict: Verdict, viewer: str) -> str:
    """Return a few words on what a verdict says, as far as `viewer` may know it."""
    if verdict.action != "judge":
        return {"skip": "skipped", "undo": "undone"}.get(verdict.action, "flagged")
    if verdict.kind == "vote" and verdict.given_by != viewer:
        return "voted" if verdict.given_by == verdict.annotator else "checked"
    shown = sum(mark.isupper() for mark in verdict.marks)
    return f"{verdict.marks.count(Mark.YES)} of {shown} accepted"


def _chosen_in(verdict: Verdict, sheet: Sheet) -> list[bool] | None:
    if verdict.action == "judge":
        marks = dict(verdict.marked())
        return [marks[key] in {Mark.YES, Mark.WITHIN_CUT} for key in sheet.on_screen]
    if verdict.is_flag and verdict.kind != "row":  # Its sheet has only the images that caused it.
        return [True] * len(sheet.shown)
    return None
