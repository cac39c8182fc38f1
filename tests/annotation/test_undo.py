"""Undo and redo, leases across an outage, and what a person is told at once."""

import time
import uuid

import pytest

from support.annotation import Person, laid_out
from vct107.labels.verdict import Sheet
from vct107_app.lease_clock import HEARTBEAT_S, LEASE_S
from vct107_app.messages import Answer, Redo, Request

SCREENING = {"screening_year": 2020, "keep_classes": 2}


@pytest.fixture
def screening(tmp_path, service_of):
    """Three classes, of which two are kept. A cell is one row, and they are dealt by the alphabet."""
    sizes = {"boat": (20, 0), "kite": (30, 0), "tree": (40, 0)}
    return service_of(laid_out(tmp_path, sizes, cluster={"k": 1}, label=SCREENING))


@pytest.fixture
def wait(monkeypatch):
    """Move the clock on."""

    def moved(seconds):
        later = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: later)

    return moved


def assert_shown_undone(person, answer):
    undone = person.response.undone
    assert (person.sheet, undone.screen.sheet) == (answer.sheet, answer.sheet)
    assert (undone.undone, undone.chosen) == (True, answer.chosen)


def chosen_classes(service):
    work_queue = service.index.work_queue()
    return {label for label in work_queue.classes if work_queue.status(label) == "chosen"}


def test_undos_show_each_earlier_answer_and_redos_bring_them_all_back(waiting, service_of):
    person = Person(service_of(waiting), "a")
    answers = [person.answer([n < cut for n in range(len(person.sheet.shown))]) for cut in (3, 7, 5)]
    cell, following = (answers[0].sheet.label, answers[0].sheet.year), person.sheet
    accepted = person.service.index.aggregator(*cell).accepted
    for answer in reversed(answers):
        person.undo()
        assert_shown_undone(person, answer)
    assert not person.service.index.aggregator(*cell).accepted
    person = Person(service_of(waiting), "a")  # The server is restarted.
    for answer in answers:
        assert_shown_undone(person, answer)
        person.redo()
    assert (person.response.undone, person.sheet) == (None, following)
    assert person.service.index.aggregator(*cell).accepted == accepted


def test_a_redo_that_is_sent_twice_counts_once(waiting, service_of):
    person = Person(service_of(waiting), "a")
    person.answer()
    redo = Redo(uid=str(uuid.uuid4()), of=person.undo().undone.version)
    assert [person.send(redo=redo).notice for _ in range(2)] == [None, None]
    assert [verdict.action for verdict in person.service.log.select()] == ["judge", "undo", "judge"]


def test_undo_lifts_a_flag_only_when_asked(waiting, service_of):
    person = Person(service_of(waiting), "a")
    flag = person.answer(action="unsafe")
    assert person.response.last.is_flag
    assert "must be confirmed" in person.undo().notice
    assert len(person.service.log.flags()) == 1
    assert person.undo(lift_flag=True).undone.action == "unsafe"
    assert (person.sheet, person.service.log.flags()) == (flag.sheet, [])
    person.redo()
    assert person.service.log.flags()[0].photos == flag.sheet.photos


def test_undo_shows_no_photo_that_another_has_flagged(waiting, service_of):
    a = Person(service_of(waiting), "a")
    sheet = a.answer().sheet
    Person(a.service, "b").answer(action="unsafe", sheet=sheet)
    assert "has flagged photos" in a.undo().notice
    assert not a.sheet.overlaps(sheet)
    assert [verdict.action for verdict in a.service.log.select()] == ["judge", "unsafe"]


def test_undo_shows_a_row_whose_class_was_screened_out(screening):
    a = Person(screening, "a")
    out = a.answer()
    screening.log.query("DELETE FROM leases")  # The next row goes back to the queue.
    assert len(rows_dealt_to(Person(screening, "b"))) == 4
    assert (out.sheet.label, chosen_classes(screening)) == ("boat", {"kite", "tree"})
    a.undo()
    assert_shown_undone(a, out)


def test_undo_shows_a_row_that_was_once_skipped_and_both_can_be_redone(waiting, service_of):
    person = Person(service_of(waiting), "a")
    sheet = person.answer(action="skip").sheet
    answer = person.answer(sheet=sheet)
    person.undo()
    assert_shown_undone(person, answer)
    assert person.undo().undone.action == "skip"
    person.redo()
    assert_shown_undone(person, answer)
    person.redo()
    assert person.service.index.work_queue().rows_done == 1


def test_undo_shows_a_row_that_a_second_person_judged(waiting, service_of):
    a = Person(service_of(waiting), "a")
    answer = a.answer()
    Person(a.service, "b").answer(sheet=answer.sheet)
    a.undo()
    assert_shown_undone(a, answer)
    a.send(showing=a.sheet)
    assert_shown_undone(a, answer)


@pytest.mark.parametrize("given_in", [{"mislabelled": True}, {"review": "tree"}])
def test_undo_in_doubtful_shows_a_review_from_another_view(waiting, service_of, given_in):
    service = service_of(waiting)
    keys = service.index.aggregator("tree", 2010).worklist.clusters[0][:3]
    sheet = Sheet.of("review", "tree", 2010, keys)
    answer = Answer(uid=str(uuid.uuid4()), sheet=sheet, action="judge", chosen=[True] * 3)
    service.handle(Request(annotator="a", answer=answer, **given_in))
    doubting = Person(service, "a", review="boat")
    doubting.undo()
    assert_shown_undone(doubting, answer)


def test_an_undo_from_a_stale_page_takes_back_nothing_that_the_lead_changed(waiting, service_of):
    b = Person(service_of(waiting), "b")
    b.answer()
    lead = Person(b.service, "a")
    lead.change(lead.history()[0], [True] + [False] * 9)
    assert "a changed that answer meanwhile" in b.undo().notice
    assert not lead.history()[0].undone


def test_an_undone_row_is_dealt_to_nobody_else_until_its_lease_ends(waiting, service_of, wait):
    a = Person(service_of(waiting), "a")
    undone = [a.answer().sheet for _ in range(2)]
    a.undo()
    a.undo()
    b = Person(a.service, "b")
    while b.sheet and b.sheet.kind == "row":
        assert b.answer().sheet not in undone
    wait(LEASE_S + 1)
    assert b.send().screens[0].sheet in undone


def test_undone_work_does_not_keep_a_class_that_a_slip_chose(screening):
    person = Person(screening, "a")
    person.answer()
    person.answer()
    slip = person.answer([True] * 4 + [False] * 6)
    assert person.response.notice == "Screening chooses 'boat', 'kite'. Screening leaves out 1 class: 'tree'."
    while person.answer().sheet.label != "boat":
        pass
    while person.sheet != slip.sheet:
        person.undo()
    assert "Screening is open again" in person.response.notice
    person.answer()
    assert chosen_classes(screening) == {"kite", "tree"}


def test_an_outage_does_not_deal_the_row_on_a_screen_to_another(waiting, service_of, wait):
    shown = Person(service_of(waiting), "a").sheet
    wait(LEASE_S + 60)
    b = Person(service_of(waiting), "b")  # The server is back, and b's page is the first to call.
    assert shown not in rows_dealt_to(b)
    wait(LEASE_S + 1)
    assert b.send().screens[0].sheet == shown  # Since a's page never called again.


@pytest.mark.parametrize("hangs", [True, False])
def test_a_lease_runs_out_only_while_the_server_answers(waiting, service_of, wait, hangs):
    service = service_of(waiting)
    service.lease_clock.beat()
    shown = Person(service, "a").sheet
    for _ in range(round(LEASE_S / HEARTBEAT_S) + 1):
        wait(HEARTBEAT_S)
        if not hangs:
            service.lease_clock.beat()
    assert (shown in rows_dealt_to(Person(service, "b"))) != hangs


def rows_dealt_to(person):
    rows = []
    while person.sheet and person.sheet.kind == "row":
        rows.append(person.answer().sheet)
    return rows


@pytest.mark.parametrize("action", ["judge", "unsafe"])
def test_one_answer_that_closes_a_class_is_said_at_once_with_the_count(tmp_path, service_of, action):
    root = laid_out(tmp_path, {"boat": (20, 0), "kite": (30, 0)}, years=(2010, 2015, 2020), cluster={"k": 1})
    person = Person(service_of(root), "a")
    person.answer()
    assert person.response.notice is None
    closing = person.answer([False] * 10, action)
    said = (
        "The class 'boat' is closed: 2015 can have at most 0 photos, and needs 9. "
        "The release loses the whole class, with 20 accepted photos and 1 row left."
    )
    assert (person.response.notice, person.sheet.label) == (said, "kite")
    assert person.send(answer=closing).notice == said  # The first reply was lost.
    assert person.undo(lift_flag=True).notice == "The class 'boat' is open again, with 2 rows left."
