"""Serve the History view: list past answers, and change one of them, after a preview."""

from vct107.labels.history import AnswerHistory
from vct107.labels.verdict import Sheet, Verdict, flagged_by
from vct107.labels.versions import AnswerVersions
from vct107.utils.errors import InputError
from vct107_app.messages import Answer, ChangeRequest, ChangeResponse, HistoryRequest, HistoryResponse
from vct107_app.service import AnnotationService


def list_answers(service: AnnotationService, request: HistoryRequest) -> HistoryResponse:
    """Return one page of the answers that a request selects."""
    history = AnswerHistory(service.log)
    with service.transaction():
        viewer = service.canonical_name(request.annotator)
        found = history.find(request, request.start, request.limit, request.oldest_first)
        answers = [service.past_answer(answer, viewer) for answer in found if answer.last_said.photos]
        is_flagged = flagged_by(service.log.flags())
        return HistoryResponse(
            answers=answers,
            flagged=[key for past in answers for key in past.screen.sheet.on_screen if is_flagged(key)],
            total=history.count(request),
            people=sorted({*service.roster, *service.log.annotators()}),
            labels=history.labels(),
            lead=service.lead,
        )


def change_answer(service: AnnotationService, request: ChangeRequest) -> ChangeResponse:
    """Change one answer, and say what follows. A preview makes the same change, and rolls it back."""
    history = AnswerHistory(service.log)
    with service.transaction():
        person = service.canonical_name(request.annotator)
        answer = history.answer_with(request.of)
        if answer is None or not answer.last_said.photos:
            raise InputError("That answer is not in this log, or its photos were removed.")
        if not service.may_change(answer, person):
            who = " or ".join(dict.fromkeys(filter(None, [answer.first.annotator, service.lead])))
            raise InputError(f"Only {who} may change that answer.")
        past = service.past_answer(answer, person)
        if history.has(request.uid):
            return ChangeResponse(outcome="saved", answer=past, consequences=[])
        if answer.latest.uid != request.of:
            problem = f"{answer.latest.given_by} changed this answer meanwhile, so yours was not saved."
            return ChangeResponse(outcome="conflict", answer=past, consequences=[problem])
        version = _new_version(answer, request, past.screen.sheet, person)
        service.check(version)
        if request.preview:
            with service.trial():
                consequences = service.record_and_explain(version, past.screen.sheet)
            return ChangeResponse(outcome="preview", answer=past, consequences=consequences)
        if answer.latest.is_flag and not version.is_flag and not request.lift_flag:
            raise InputError("That change would lift a flag, and was not confirmed.")
        consequences = service.record_and_explain(version, past.screen.sheet)
        changed = AnswerVersions([*answer.versions, version])
        return ChangeResponse(
            outcome="saved", answer=service.past_answer(changed, person), consequences=consequences
        )


def _new_version(answer: AnswerVersions, request: ChangeRequest, sheet: Sheet, person: str) -> Verdict:
    if request.action == "undo":
        if answer.is_undone:
            raise InputError("That answer is undone already.")
        return answer.latest.undoing(request.uid, person)
    given = Answer(uid=request.uid, sheet=sheet, action=request.action, chosen=request.chosen)
    said = given.verdict(person).model_copy(update={"seconds": answer.last_said.seconds})
    return answer.latest.replaced_by(said, request.uid, person)
