"""Past answers are listed, and any one of them can be changed by itself."""

import logging
import uuid

import pytest

from support.annotation import Person, accepted_by, bring_back, is_right, laid_out, send, work
from support.workspaces import build, released, write_recipe
from vct107 import InputError
from vct107.labels.verdict import id_in
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.history import list_answers
from vct107_app.messages import HistoryRequest

FIRST_ONLY = [True] + [False] * 9


def stored(service):
    return service.log.query("SELECT * FROM verdicts"), service.log.query("SELECT * FROM screened")


def accepted_in(service, sheet):
    return service.index.aggregator(sheet.label, sheet.year).accepted.intersection(sheet.photos)


@pytest.fixture
def voted(waiting, service_of):
    """c has judged every row. b has voted no on a sheet that the lead, a, has yet to answer."""
    work(waiting, ["c"])
    b = Person(service_of(waiting), "b")
    b.answer([False] * len(b.sheet.shown))
    return b.service


def test_answers_are_listed_by_person_class_and_time_with_their_marks(waiting, service_of):
    a, b = Person(service := service_of(waiting), "a"), Person(service, "b")
    struck = [True, False, True, True] + [False] * 6
    given = [a.answer(struck), b.answer(action="no_consent"), a.answer(action="skip"), b.answer()]
    uids, listed = [answer.uid for answer in given], a.history()
    assert [(past.uid, past.screen.sheet) for past in listed] == [(one.uid, one.sheet) for one in given]
    assert [(past.annotator, past.number, past.action, past.chosen) for past in listed] == [
        ("a", 1, "judge", struck),
        ("b", 1, "no_consent", None),
        ("a", 2, "skip", None),
        ("b", 2, "judge", given[3].chosen),
    ]
    times = [past.versions[0].at for past in listed]
    for fields, wanted in [
        ({"person": "b"}, uids[1::2]),
        ({"label": "boat"}, uids[::2]),
        ({"since": times[1], "until": times[3]}, uids[1:3]),
        ({"start": 1, "limit": 2, "oldest_first": False}, [uids[2], uids[1]]),
        ({"kind": "vote"}, []),
    ]:
        assert [past.uid for past in a.history(**fields)] == wanted
    page = list_answers(service, HistoryRequest(annotator="c"))
    assert (len(page.answers), page.total, page.labels, page.lead) == (3, 4, ["boat", "tree"], "a")


def test_changing_row_3_of_30_changes_only_its_images_in_the_release(tmp_path, service_of):
    root = laid_out(tmp_path, {"boat": (80, 10), "kite": (80, 10), "tree": (80, 10)}, cluster={"k": 5})
    given = work(root)
    build(root)
    before = {row["id"]: row["split"] for row in released(root)}
    rows = [(name, answer) for name, answer in given if answer.sheet.kind == "row"]
    assert len(rows) == 30

    name, third = rows[2]
    person = Person(service_of(root), name)  # The server is restarted.
    earlier = stored(person.service)[0]
    past = person.history()[2]
    chosen = [n == 0 for n in range(len(past.chosen))]
    lost = accepted_by([rows[2]]).keys() - {id_in(third.sheet.photos[0])}
    assert f"It takes {len(lost)} photos out of the class." in person.change(past, chosen).consequences
    assert stored(person.service)[0][:-1] == earlier

    work(root)  # Test candidates that the row had are replaced.
    build(root)
    after = {row["id"]: row["split"] for row in released(root)}
    assert len(lost) > 5
    assert before.keys() - after.keys() == lost & before.keys()
    assert after.items() <= before.items()


def test_a_preview_stores_nothing_and_says_what_the_change_then_does(waiting, service_of):
    work(waiting)
    build(waiting)
    person, sides = Person(service_of(waiting), "a"), {row["id"]: row["split"] for row in released(waiting)}
    past, before = person.history()[0], stored(person.service)
    lost = [sides[id_in(key)] for key in accepted_in(person.service, past.screen.sheet)]
    preview = person.change(past, [False] * 10, preview=True)
    assert (preview.outcome, preview.answer, stored(person.service)) == ("preview", past, before)
    assert len(accepted_in(person.service, past.screen.sheet)) == len(lost)
    train, test = lost.count("train"), lost.count("test")
    said = " ".join(preview.consequences)
    assert f"It takes {len(lost)} photos out of the class. It makes {2 * test} blind votes void." in said
    assert f"The next release loses {train} training photos and {test} test photo" in said
    saved = person.change(past, [False] * 10)
    assert (saved.outcome, saved.consequences) == ("saved", preview.consequences)


def test_the_preview_counts_the_votes_that_a_change_opens(waiting, service_of):
    work(waiting)
    person = Person(service_of(waiting), "a")
    past = person.history()[0]
    preview = person.change(past, [False] * 10, preview=True).consequences
    person.change(past, [False] * 10)
    votes = sum(len(answer.sheet.photos) for _, answer in work(waiting))
    assert f"It opens {votes} blind votes, which the next release waits for." in preview


def test_the_preview_says_what_becomes_of_screening(tmp_path, service_of):
    label = {"screening_year": 2020, "keep_classes": 1}
    root = laid_out(tmp_path, {"boat": (20, 0), "tree": (40, 0)}, cluster={"k": 1}, label=label)
    person = Person(service_of(root), "a")
    person.answer()
    person.answer([False] * 10)
    slip, before = person.history()[1], stored(person.service)
    said = " ".join(person.change(slip, [True] * 10, preview=True).consequences)
    assert "The class 'tree' is open again" in said
    assert "Screening leaves out 1 class: 'boat'." in said
    assert stored(person.service) == before
    person.answer()  # Work on the boats begins.
    said = " ".join(person.change(slip, [True] * 10, preview=True).consequences)
    assert "screening would now choose 'tree'. But a class on which work has begun stays chosen" in said


def test_only_its_author_or_the_lead_changes_an_answer(waiting, service_of):
    service = service_of(write_recipe(waiting, label={"lead": "C"}))
    a, b, c = (Person(service, name) for name in "abc")
    b.answer()
    assert [person.history()[0].may_change for person in (a, b, c)] == [False, True, True]
    with pytest.raises(InputError, match="Only b or c may change that answer"):
        a.change(a.history()[0], FIRST_ONLY)
    changed = c.change(c.history()[0], FIRST_ONLY).answer
    assert (changed.annotator, changed.chosen) == ("b", FIRST_ONLY)
    assert [version.by for version in changed.versions] == ["b", "c"]
    with pytest.raises(InputError, match=r"label\.lead: 'z' is not among"):
        WorkspaceFolder.open(write_recipe(waiting, label={"lead": "z"}))


def test_of_two_changes_at_once_the_first_stands_and_one_sent_twice_counts_once(waiting, service_of):
    lead, b = Person(service := service_of(waiting), "a"), Person(service, "b")
    b.answer()
    past, uid = b.history()[0], str(uuid.uuid4())
    assert [lead.change(past, FIRST_ONLY, uid=uid).outcome for _ in range(2)] == ["saved", "saved"]
    late = b.change(past, [True] * 10)
    assert (late.outcome, late.answer.chosen, len(late.answer.versions)) == ("conflict", FIRST_ONLY, 2)


@pytest.mark.parametrize("action", ["judge", "undo"])
def test_a_change_lifts_a_flag_only_when_confirmed(waiting, service_of, action):
    person = Person(service_of(waiting), "a")
    photos = len(person.answer(action="unsafe").sheet.photos)
    past = person.history()[0]
    preview = person.change(past, FIRST_ONLY, action, preview=True)
    assert f"It lifts the flag from {photos} photos." in preview.consequences
    with pytest.raises(InputError, match="would lift a flag"):
        person.change(past, FIRST_ONLY, action)
    assert person.service.log.flags()
    person.change(past, FIRST_ONLY, action, lift_flag=True)
    assert not person.service.log.flags()


def test_history_and_its_previews_are_the_same_whatever_another_has_voted(voted):
    lead, b, c = (Person(voted, name) for name in "abc")

    def seen_by_others():
        vote = lead.history(kind="vote")[0]
        shown = [
            (past.screen, past.action, past.chosen, past.versions[0])
            for person in (lead, c)
            for past in person.history(kind="vote")
        ]
        strikes = [False] * len(vote.screen.sheet.shown)
        previews = [lead.change(vote, strikes, action, preview=True) for action in ("judge", "undo")]
        for row in lead.history(kind="row"):
            previews += [lead.change(row, [False] * len(row.chosen), preview=True)]
        return shown, [preview.consequences for preview in previews]

    after_noes = seen_by_others()
    own = b.history(kind="vote")[0]
    assert not any(own.chosen)
    assert all(b.change(own, [True] * len(own.chosen)).answer.chosen)
    assert seen_by_others() == after_noes
    assert [version.summary for version in c.history(kind="vote")[0].versions] == ["voted", "voted"]


def test_the_lead_never_votes_in_anothers_name(voted):
    lead = Person(voted, "a")
    sheet = (past := lead.history(kind="vote")[0]).screen.sheet
    lead.change(past, [False] + [True] * (len(sheet.shown) - 1))
    aggregator = voted.index.aggregator(sheet.label, sheet.year)
    assert aggregator.votes == {key: {"b": False} for key in sheet.photos}
    assert accepted_in(voted, sheet) == {*sheet.photos[1:]}
    lead.change(lead.history(kind="vote")[0], action="undo")
    assert not voted.index.aggregator(sheet.label, sheet.year).votes


def test_the_lead_does_not_vote_on_what_the_lead_accepted(waiting, service_of):
    work(waiting, ["b"], says=lambda name, sheet, key: is_right(key) and key != sheet.photos[0])
    lead = Person(service_of(waiting), "a")
    past = lead.history()[0]
    lead.change(past, [True, *past.chosen[1:]])
    sheet = past.screen.sheet
    vote = sheet.of("vote", sheet.label, sheet.year, sheet.photos[:2])
    for name in "ab":
        Person(lead.service, name).answer([True, True], sheet=vote)
    aggregator = lead.service.index.aggregator(sheet.label, sheet.year)
    assert [aggregator.blind_votes(key) for key in vote.photos] == [{"b": True}, {"a": True}]


def test_a_change_in_a_bundle_reaches_the_workspace_whenever_it_is_made(waiting, tmp_path, service_of):
    send(waiting, "b", away := tmp_path / "away", sheets=3)
    b = Person(service_of(away), "b")
    sheets = [b.answer([True] * len(b.sheet.shown)).sheet for _ in range(3)]
    assert "It takes" in b.change(b.history()[0], FIRST_ONLY, preview=True).consequences[0]
    b.change(b.history()[0], FIRST_ONLY)
    bring_back(away, waiting)
    b.change(b.history()[1], FIRST_ONLY)
    assert b.undo().undone.screen.sheet == sheets[2]
    b.redo()
    assert [bring_back(away, waiting) for _ in range(2)] == [3, 0]
    service = service_of(waiting)
    assert [len(accepted_in(service, sheet)) for sheet in sheets] == [1, 1, len(sheets[2].photos)]
    assert [past.chosen for past in Person(service, "a").history()] == [past.chosen for past in b.history()]


def test_the_leads_change_survives_every_later_import(waiting, tmp_path, service_of, caplog):
    send(waiting, "b", away := tmp_path / "away", sheets=1)
    b, lead = Person(service_of(away), "b"), Person(service_of(waiting), "a")
    sheet = b.answer([True] * 10).sheet
    bring_back(away, waiting)
    lead.change(lead.history()[0], FIRST_ONLY)
    assert bring_back(away, waiting) == 0
    b.undo()
    b.answer([True] * 5 + [False] * 5)
    with caplog.at_level(logging.INFO, "vct107"):
        assert [bring_back(away, waiting) for _ in range(2)] == [2, 0]
    assert caplog.text.count("not applied: 2 changes") == 1
    assert accepted_in(lead.service, sheet) == {sheet.photos[0]}
    assert "5 of 10 accepted" in [version.summary for version in lead.history()[0].versions]
    b.change(b.history()[0], [True] * 10, "unsafe")  # Safety comes before the lead's word.
    bring_back(away, waiting)
    assert lead.service.log.flags()[0].photos == sheet.photos


def test_an_import_that_closes_a_class_says_so(waiting, tmp_path, caplog):
    send(waiting, "b", away := tmp_path / "away", sheets=3)
    work(away, ["b"], says=lambda name, sheet, key: False)
    with caplog.at_level(logging.INFO, "vct107"):
        bring_back(away, waiting)
    assert "The class 'boat' is closed: 2010 can have at most 0 photos" in caplog.text
