"""Who is shown what, and what is stored."""

import sqlite3
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.annotation import ROSTER, Person, accepted_by, is_right, laid_out, votes_in, work
from support.workspaces import build, cli_here, released, write_recipe
from vct107 import InputError, Vct107Error
from vct107.labels.progress import outstanding
from vct107.labels.verdict import Sheet, id_in
from vct107.workspace.folder import WorkspaceFolder
from vct107_app import assigner
from vct107_app.messages import Answer, Screen, Undo
from vct107_app.progress import efforts, seconds_left


def keys(n):
    return [f"{place:012x}:{place}" for place in range(n)]


@given(st.integers(1, 400), st.data())
def test_a_row_is_sampled_evenly_and_accepted_up_to_its_cut(n, data):
    sheet = Sheet.of("row", "boat", 2020, keys(n))
    steps = [b - a for a, b in zip(sheet.shown, sheet.shown[1:], strict=False)] or [1]
    assert (len(sheet.shown), sheet.shown[0], sheet.shown[-1]) == (min(n, 10), 0, n - 1)
    assert max(steps) - min(steps) <= 1
    chosen = data.draw(st.lists(st.booleans(), min_size=len(sheet.shown), max_size=len(sheet.shown)))
    answer = Answer(uid=str(uuid.uuid4()), sheet=sheet, action="judge", chosen=chosen)
    verdict = answer.verdict("a")
    assert {id_in(key) for key, mark in verdict.marked() if mark in "Yy"} == {*accepted_by([("a", answer)])}
    assert [key for key, mark in verdict.marked() if mark.isupper()] == sheet.on_screen


def test_only_web_addresses_become_links():
    pages = ["javascript:alert(1)", "file:///etc/passwd", "HTTPS://example.org/1"]
    sheet = Sheet.of("row", "boat", 2020, keys(3))
    screen = Screen(sheet=sheet, topic=None, definition=None, pages=pages, credits=[None] * 3)
    assert screen.pages == [None, None, pages[2]]


def test_a_verdict_stays_with_its_photos_while_the_queue_moves(waiting, service_of):
    service = service_of(waiting)
    tab, other_tab = Person(service, "a"), Person(service, "a")
    first = tab.sheet
    other_tab.answer(action="skip")
    second = other_tab.sheet
    tab.answer([False] * len(first.shown))
    assert service.log.last_by("a").photos == first.photos
    assert tab.sheet == second


def test_an_answer_or_undo_sent_twice_counts_once(waiting, service_of):
    person = Person(service_of(waiting), "a")
    person.answer()
    answer = person.answer()
    third = person.sheet
    assert person.send(answer=answer).screens[0].sheet == third
    undo = Undo(uid=str(uuid.uuid4()), of=answer.uid)
    for _ in range(2):
        assert person.send(undo=undo).screens[0].sheet == answer.sheet
    assert [v.action for v in person.service.log.select()] == ["judge", "judge", "undo"]
    assert person.service.index.work_queue().rows_done == 1


def test_nobody_undoes_anothers_verdict(waiting, service_of):
    service = service_of(waiting)
    answer = Person(service, "a").answer()
    Person(service, "b").send(undo=Undo(uid=str(uuid.uuid4()), of=answer.uid))
    assert service.index.work_queue().rows_done == 1


def test_a_persons_later_word_replaces_the_earlier_and_anothers_no_stands(waiting, service_of):
    service = service_of(waiting)
    a = Person(service, "a")
    sheet, n = a.sheet, len(a.sheet.shown)

    def accepted():
        return service.index.aggregator(sheet.label, sheet.year).accepted

    a.answer([False] * n)
    a.answer([True] * n, sheet=sheet)
    assert accepted() == {*sheet.photos}
    Person(service, "b").answer([False] + [True] * (n - 1), sheet=sheet)
    assert accepted() == {*sheet.photos[1:]}


def test_each_cluster_goes_to_one_person_with_three_at_once_and_a_build_beside_them(waiting, service_of):
    def annotate(name):
        person, given = Person(service_of(waiting), name), []
        while not done and time.monotonic() < deadline:
            given += [(name, person.answer())] if person.sheet else []
            time.sleep(0.01)
            person.send()
        return given

    done, deadline = False, time.monotonic() + 120
    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(annotate, name) for name in ROSTER]
        while not done and time.monotonic() < deadline:
            done = build(waiting)["export"]["kept"] > 0
    given = [pair for future in running for pair in future.result()]
    times = Counter(key for _, answer in given if answer.sheet.kind == "row" for key in answer.sheet.photos)
    assert (len(times), {*times.values()}) == (220, {1})
    voted_down = {photo for photo, votes in votes_in(given).items() if not all(votes.values())}
    assert {row["id"] for row in released(waiting)} == accepted_by(given).keys() - voted_down


def test_work_that_one_leaves_returns_to_the_queue(waiting, service_of, monkeypatch):
    service = service_of(waiting)
    left = Person(service, "a").sheet
    given = work(waiting, ["b"], kinds=["row"])
    assert len(given) == 11  # Also the rows that a had only loaded ahead.
    assert left not in [answer.sheet for _, answer in given]
    later = time.time() + assigner.LEASE_S + 1
    monkeypatch.setattr(assigner.time, "time", lambda: later)
    assert Person(service, "b").sheet == left


def test_people_stay_on_a_class_and_start_on_different_ones(waiting):
    given = work(waiting, ["a", "b"], kinds=["row"])
    assert {(name, answer.sheet.label) for name, answer in given} == {("a", "boat"), ("b", "tree")}


def test_a_skipped_row_goes_to_others_and_comes_back_on_request(waiting, service_of):
    a = Person(service_of(waiting), "a")
    skipped = [a.answer(action="skip").sheet for _ in range(2)]
    while a.sheet:
        assert a.answer().sheet not in skipped
    assert a.response.skipped == 2
    assert a.send(skipped=True).screens[0].sheet == skipped[0]
    assert Person(a.service, "b").response.screens[0].sheet.kind in {"row", "vote"}
    assert skipped[1] in [answer.sheet for _, answer in work(waiting, ["b"])]


def test_a_failed_write_stores_nothing_and_the_same_answer_can_be_sent_again(waiting, service_of):
    person = Person(service_of(waiting), "a")
    sheet, log = person.sheet, person.service.log
    log.query(
        "CREATE TEMP TRIGGER full BEFORE INSERT ON leases BEGIN SELECT raise(ABORT, 'disk is full'); END"
    )
    with pytest.raises(Vct107Error, match="disk is full"):
        person.answer()
    log.query("DROP TRIGGER full")
    assert (log.select(), person.send().screens[0].sheet) == ([], sheet)
    person.answer([False] * len(sheet.shown))
    assert person.service.index.work_queue().classes[sheet.label][sheet.year].accepted == 0


def test_a_name_is_one_person_however_it_is_typed(waiting, service_of):
    with pytest.raises(InputError, match="'d' is not among the annotators: a, b, c"):
        Person(service_of(waiting), "d")
    service = service_of(write_recipe(waiting, label={"annotators": []}))
    Person(service, "Zo\u00eb K").answer()
    assert service.canonical_name(" ZOE\u0308  k\xa0") == "Zo\u00eb K"
    for bad in (" ", "a\nb", "x" * 61):
        with pytest.raises(InputError, match="one line"):
            service.canonical_name(bad)


def test_a_roster_that_respells_a_name_makes_no_second_person(waiting):
    build(write_recipe(waiting, label={"annotators": [], "agreement": 2}))
    work(waiting, ["ann"])
    assert not work(write_recipe(waiting, label={"annotators": ["Ann", "Bob"]}), ["Ann"])


def test_undo_stays_within_its_view(waiting, service_of):
    service = service_of(waiting)
    row = [answer for name, answer in work(waiting) if name == "a"][-1]
    build(waiting)
    reviewing = Person(service, "a", review=row.sheet.label)
    assert reviewing.response.last is None
    reviewing.answer()
    assert Person(service, "a").response.last.uid == row.uid


def test_it_says_who_has_what_left_and_how_long_it_takes(waiting, service_of):
    service = service_of(waiting)
    assert seconds_left(service.index.work_queue(), efforts(service.log)) is None
    work(waiting, ["a"])
    # Each of two people has four photos in each of four cells, at ten a sheet and two seconds a sheet.
    assert seconds_left(service.index.work_queue(), efforts(service.log)) == pytest.approx(2 * 16 / 10 * 2)
    assert outstanding(service.index.work_queue(), service.log, []) == [
        "2 more people: blind votes, or lower label.agreement"
    ]
    printed = cli_here("build", waiting).stderr
    assert (
        "waiting for verdicts on 16 photos.\n  b: 16 blind votes\n  c: 16 blind votes\nNext: vct107 annotate"
        in printed
    )
    assert "Left for c: 16 blind votes" in cli_here("status", waiting).stdout


def test_votes_are_blind_and_carry_no_suggestion(tmp_path, service_of):
    root = laid_out(tmp_path, {"boat": (90, 40)}, cluster={"k": 6}, label={"suggestions": True})
    author = Person(service := service_of(root), "a")
    assert author.response.screens[0].suggestion is None
    while author.sheet:
        last = author.response.screens[0]
        author.answer()
    assert last.suggestion == [*map(is_right, last.sheet.on_screen)]
    b, c = Person(service, "b"), Person(service, "c")
    before = c.response.screens[0]
    assert (before.sheet.kind, before.suggestion, b.sheet) == ("vote", None, before.sheet)
    b.answer([False] * len(b.sheet.shown))
    assert c.send().screens[0] == before
    assert not any(summary.ballots for summary in service.index.work_queue().classes["boat"].values())


def test_with_more_people_than_votes_each_photo_gets_just_its_votes(waiting):
    build(write_recipe(waiting, label={"annotators": [*"abcde"], "agreement": 2}))
    assert {len(votes) for votes in votes_in(work(waiting, "abcde")).values()} == {1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda root: (root / "store" / "verdicts.sqlite").unlink(), "nothing to annotate yet"),
        (
            lambda root: sqlite3.connect(root / "store/verdicts.sqlite").execute("PRAGMA user_version = 9"),
            "Upgrade",
        ),
        (lambda root: (root / "store" / "verdicts.sqlite").write_bytes(b"x" * 999), "not a database"),
    ],
)
def test_a_workspace_that_cannot_be_annotated_says_why(waiting, service_of, change, message):
    change(waiting)
    with pytest.raises(Vct107Error, match=message):
        service_of(waiting)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (
            {"annotators": ["a", "b"]},
            "label.annotators: a test photo needs 3 people; add names, or set agreement = 2",
        ),
        ({"annotators": ["a", "b", "A "]}, "'a' is listed 2 times"),
        ({"screening_year": 2015}, "label.screening_year: it should be a year of 2010, 2020"),
        ({"keep_classes": 1}, "label.keep_classes: it needs a screening_year"),
    ],
)
def test_label_settings_that_cannot_work_are_refused(waiting, label, message):
    with pytest.raises(InputError, match=message):
        WorkspaceFolder.open(write_recipe(waiting, label=label))
