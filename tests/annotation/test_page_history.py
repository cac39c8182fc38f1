"""Undo, redo and the History view, in a real Chromium."""

from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from support.annotation import Person, laid_out, work
from support.browser import Annotating, Tab, chromium, on_screen, stored
from support.workspaces import build, released
from vct107.labels.verdict import id_in
from vct107_app.exchange import open_service

ANSWERS = "#answers > li"


@pytest.fixture(scope="module")
def context():
    with chromium() as browser:
        yield browser.new_context(viewport={"width": 1366, "height": 650})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Serve a workspace in which `c` has judged all of 'tree' and flagged a row. `a` is the lead."""
    root = tmp_path_factory.mktemp("history")
    laid_out(root, {"boat": (130, 0), "tree": (130, 0)}, (2020,), cluster={"k": 5})
    service = open_service(root)
    with service.log:
        first = Person(service, "b")  # Keeps the other class busy, so that `c` goes to 'tree'.
        person = Person(service, "c")
        assert (first.sheet.label, person.sheet.label) == ("boat", "tree")
        for action in ["unsafe", "judge", "judge", "judge", "judge"]:
            person.answer(action=action)
        service.log.query("DELETE FROM leases WHERE annotator = 'c'")
    with Annotating(root) as running:
        yield running


@pytest.fixture(scope="module")
def tab(context, server):
    tab = Tab(context, server.url, "b")
    yield tab
    assert not tab.errors


def open_history(tab):
    tab.open_view("History")
    tab.page.wait_for_selector("main.history[data-state=idle]")


def listed(tab, part):
    tab.wait()
    return tab.page.locator(f"{ANSWERS} .{part}").all_inner_texts()


def test_undo_shows_the_earlier_answer_and_redo_brings_it_back(tab, server):
    first = tab.photos()
    tab.press("Shift+Digit2", "Digit4")
    second, given = tab.photos(), stored(server.folder)[-1]
    tab.press("Shift+Digit1")
    for redo in [lambda: tab.press("Control+Shift+Z"), lambda: tab.click("nav [data-do=redo]")]:
        tab.press("Control+z")
        assert (tab.photos(), tab.struck()[:4]) == (first, [False, True, False, False])
        expect(tab.page.locator("#photos li:nth-child(4).cut")).to_be_visible()
        assert "Undone. Your earlier answer was: cut at 4, struck 2." in tab.text("#undone")
        redo()
        assert (tab.photos(), tab.struck()[0]) == (second, True)
        assert on_screen(stored(server.folder)[-1]) == on_screen(given)
        expect(tab.page.locator("#undone")).to_be_hidden()

    before = stored(server.folder)
    tab.press("Control+Shift+Z")  # With nothing to redo.
    assert (tab.photos(), stored(server.folder)) == (second, before)


def test_undo_asks_before_it_lifts_a_flag(tab, server):
    photos = tab.photos()
    tab.press("f", "1")
    tab.press("u")
    expect(tab.page.locator("#question")).to_contain_text("Lift your flag?")
    tab.press("u", "Enter", "Escape")  # No habit lifts it.
    assert tab.photos() != photos
    assert stored(server.folder)[-1].action == "unsafe"
    tab.click("nav [data-do=undo]")
    tab.click("#question [data-do=agree]")
    assert (tab.photos(), stored(server.folder)[-1].action) == (photos, "undo")
    assert "flagged as unsafe" in tab.text("#undone")
    tab.press("a")


def test_history_selects_by_person_class_and_time(tab):
    open_history(tab)
    assert listed(tab, "said") == ["all accepted", "cut at 4, struck 2"]
    tiles = tab.page.locator(f"{ANSWERS}:nth-child(2) li")
    assert tiles.evaluate_all("l => l.slice(0, 5).map(e => e.className)") == [
        "yes",
        "struck",
        "yes",
        "yes cut",
        "",
    ]
    tab.press("p", "Home", "Escape")
    expect(tab.page.locator("#pages")).to_have_text("of 3 · 7 answers")
    assert 20 < tab.page.locator("img:visible").count() <= 30
    expect(tab.page.locator("#pager")).to_be_in_viewport(ratio=1)
    tab.press("c", "End", "Escape")
    expect(tab.page.locator("#pages")).to_have_text("of 2 · 5 answers")
    tab.press("ArrowDown", "ArrowDown", "ArrowDown")
    assert [text.split(" · ")[1] for text in listed(tab, "given")] == ["no. 2 by c", "no. 1 by c"]

    tab.press("Enter")
    assert tab.text("#notice-text") == "Only c or a may change that answer."
    later = (datetime.now().astimezone() + timedelta(minutes=2)).strftime("%Y-%m-%dT%H:%M")
    tab.page.locator("[name=until]").fill(later)
    assert len(listed(tab, "given")) == 3
    tab.page.locator("[name=since]").fill(later)
    expect(tab.page.locator("#empty")).to_have_text("No answer fits these choices.")


def test_the_lead_sees_flagged_photos_and_lifts_a_flag_only_when_asked(context, server):
    flag = stored(server.folder)[0]
    tab = Tab(context, f"{server.url}/history", "a")
    tab.press("o")
    tab.page.get_by_label("Person").select_option("c")
    assert listed(tab, "said")[0] == "flagged as unsafe"
    assert not [url for url in tab.requests for key in flag.photos if key[:12] in url]

    tab.click(f"{ANSWERS}:first-child button")
    expect(tab.page.locator("#question")).to_contain_text("Show flagged photos?")
    tab.press("y")
    assert tab.photos().keys() == on_screen(flag).keys()
    before = stored(server.folder)
    tab.press("a")
    expect(tab.page.locator("#question")).to_contain_text(f"lifts the flag from {len(flag.photos)} photos")
    tab.press("Enter")
    assert stored(server.folder) == before
    tab.press("y")
    assert listed(tab, "said")[0] == "all accepted"
    assert listed(tab, "changed")[0].startswith("changed by a")

    # Its author changes an answer while the lead has it open.
    tab.press("Digit2")
    tab.wait()
    service = open_service(server.folder)
    with service.log, service.transaction():
        service.record(before[1].undoing("0" * 32, "c"))
    tab.press("n")
    assert listed(tab, "said")[1] == "undone (was: all accepted)"
    assert "c changed this answer meanwhile" in tab.text("#problem")
    assert not tab.errors
    tab.page.close()


def test_a_closed_class_is_announced_until_the_answer_is_undone(tab):
    tab.open_view("Label")
    tab.page.wait_for_selector("main:not(.history)")
    for key in "uu":
        tab.press(key)
    while tab.wait() == "row" and tab.page.locator("#notice").is_hidden():
        tab.press("n")
    expect(tab.page.locator("#notice")).to_contain_text("'boat' is closed: 2020 can have at most 0 photos")
    expect(tab.page.locator("#notice")).to_be_in_viewport(ratio=1)
    tab.press("u")
    expect(tab.page.locator("#notice")).to_contain_text("'boat' is open again")
    tab.press("Escape")
    expect(tab.page.locator("#notice")).to_be_hidden()


def change_row_3_by_keyboard(tab):
    link = tab.page.get_by_role("link", name="History")
    for _ in range(20):
        if link.evaluate("link => link === document.activeElement"):
            break
        tab.page.keyboard.press("Shift+Tab")
    tab.page.keyboard.press("Enter")
    tab.page.wait_for_selector("main.history[data-state=idle]")
    for keys in [["o"], ["Digit3"], ["Shift+Digit2", "Digit4"]]:
        tab.press(*keys)


def change_row_3_by_mouse(tab):
    open_history(tab)
    tab.click("#pager [data-do=last]")
    tab.click(f"{ANSWERS}:first-child li:first-child .picture")
    tab.click("#photos li:nth-child(2) [data-do=strike]")
    tab.click("#photos li:nth-child(4) [data-do=pick]")


HANDS = {
    "keyboard": (lambda tab: tab.press("a"), change_row_3_by_keyboard, lambda tab: tab.press("Enter")),
    "mouse": (
        lambda tab: tab.click("nav [data-do=all]"),
        change_row_3_by_mouse,
        lambda tab: tab.click("#question [data-do=agree]"),
    ),
}


def vote_and_build(root):
    """Return the split of each released photo."""
    while build(root)["label"]["pending"]:
        assert work(root, kinds=("vote",))
    return {row["id"]: row["split"] for row in released(root)}


@pytest.mark.parametrize("hand", HANDS)
def test_the_third_of_thirty_rows_is_changed_alone_after_a_restart(tmp_path, context, hand):
    accept_all, change_row_3, confirm = HANDS[hand]
    root = laid_out(tmp_path, {"boat": (170, 0), "tree": (170, 0)}, (2020,), cluster={"k": 15})
    with Annotating(root) as server:
        tab = Tab(context, server.url, "b")
        for _ in range(30):
            assert tab.wait() == "row"
            accept_all(tab)
        assert tab.wait() == "idle"
        third = stored(root)[2]
        with server.stopped():
            first_release, before = vote_and_build(root), stored(root)
        tab.page.wait_for_selector(".stApp[data-test-connection-state=CONNECTED]")

        accepted = third.photos[: third.sheet().shown[3] + 1]
        lost = {*map(id_in, third.photos)} - {*map(id_in, accepted)} | {[*on_screen(third)][1]}
        change_row_3(tab)
        expect(tab.page.locator("#question")).to_contain_text(
            f"It takes {len(lost)} photos out of the class."
        )
        assert (tab.photos().keys(), stored(root)) == (on_screen(third).keys(), before)
        confirm(tab)
        expect(tab.page.locator("#notice")).to_contain_text("Saved: cut at 4, struck 2.")
        assert not tab.errors
        tab.page.close()

    *unchanged, changed = stored(root)
    assert (unchanged, changed.undoes) == (before, third.uid)
    second_release = vote_and_build(root)
    candidates = {id_in(key) for verdict in stored(root) if verdict.kind == "vote" for key in verdict.photos}
    assert second_release.keys() == first_release.keys() - lost
    assert lost <= first_release.keys()
    assert {photo for photo, split in second_release.items() if split != first_release[photo]} <= candidates
