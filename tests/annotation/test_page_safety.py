"""What keeps a person at the page from a wrong answer: their name, their marks, and a server that fails."""

import signal

import pytest
from playwright.sync_api import expect

from support.annotation import Person, laid_out
from support.browser import Annotating, Tab, chromium, on_screen, stored
from vct107_app.exchange import open_service


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Serve a class on which the classifier has learned enough to make suggestions."""
    root = tmp_path_factory.mktemp("safety")
    laid_out(root, {"boat": (200, 150)}, (2020,), cluster={"k": 16}, label={"suggestions": True})
    service = open_service(root)
    with service.log:
        person = Person(service, "c")
        while person.response.screens[0].suggestion is None:
            person.answer()
    with Annotating(root) as running:
        yield running


@pytest.fixture(scope="module")
def context():
    with chromium() as browser:
        yield browser.new_context(viewport={"width": 1366, "height": 650})


@pytest.fixture(scope="module")
def tab(context, server):
    tab = Tab(context, server.url, "a")
    yield tab
    assert not tab.errors


def last_marks(tab, server):
    tab.wait()
    return "".join(on_screen(stored(server.folder)[-1]).values())


def test_a_link_gives_nobody_a_name_and_two_tabs_keep_theirs(context, server):
    with context.browser.new_context() as fresh:
        first = Tab(fresh, f"{server.url}/?annotator=a")
        first.give_name("b")
        first.wait()
        assert "?" not in first.page.url

        second = Tab(fresh, f"{server.url}/?annotator=a")
        expect(second.page.locator("#standing")).to_contain_text("b ·", timeout=60_000)
        second.open_view("Name")
        second.give_name("c")
        second.wait()
        for tab, name in [(first, "b"), (second, "c")]:
            tab.page.reload()
            tab.wait()
            assert tab.text("#standing").startswith(f"{name} ·")


def test_strikes_outlast_another_view_and_a_refresh(tab):
    photos, before = tab.photos(), tab.struck()
    tab.press("Shift+Digit1", "Shift+Digit3")
    marked = [was != (n in {0, 2}) for n, was in enumerate(before)]
    tab.open_view("Progress")
    tab.page.wait_for_selector(".report")
    tab.open_view("Label")
    assert (tab.photos(), tab.struck()) == (photos, marked)
    tab.page.reload()
    assert (tab.photos(), tab.struck()) == (photos, marked)
    tab.press("Enter")


def test_a_cut_asks_before_it_keeps_or_lifts_a_suggested_strike(tab, server):
    def go_to_suggested_strikes():
        while not all(tab.struck()[:4]):
            tab.press("Enter")

    go_to_suggested_strikes()
    photos, before = tab.photos(), len(stored(server.folder))
    tab.press("Digit4")
    expect(tab.page.locator("#asking")).to_contain_text("has struck 1, 2, 3.")
    assert (tab.photos(), len(stored(server.folder))) == (photos, before)
    tab.press("Enter")
    assert last_marks(tab, server).rstrip("N") == "NNNY"

    go_to_suggested_strikes()
    tab.click("#photos li:nth-child(4) [data-do=pick]")
    tab.click("#asking [data-do=all]")
    assert last_marks(tab, server).rstrip("N") == "YYYY"


def test_photos_and_buttons_fit_small_windows(tab):
    def photo_height():
        return tab.page.locator("#photos .picture").first.bounding_box()["height"]

    tab.wait()
    one_line = photo_height()
    tab.press("w")
    assert photo_height() > 1.3 * one_line
    expect(tab.page.locator("nav [data-do=undo]")).to_be_in_viewport(ratio=1)
    tab.press("w")
    tab.page.set_viewport_size({"width": 683, "height": 650})
    for button in tab.page.locator("main nav button:visible").all():
        expect(button).to_be_in_viewport(ratio=1)
    assert photo_height() > 0.9 * one_line
    tab.page.set_viewport_size({"width": 1366, "height": 650})


def test_streamlit_and_the_sheet_follow_the_browser_s_colours(tab):
    light, dark = "rgb(250, 250, 250)", "rgb(49, 51, 63)"
    for scheme, background, text in [
        ("dark", "rgb(14, 17, 23)", light),
        ("light", "rgb(255, 255, 255)", dark),
    ]:
        tab.page.emulate_media(color_scheme=scheme)
        expect(tab.page.locator(".stApp")).to_have_css("background-color", background)
        expect(tab.page.locator("#label")).to_have_css("color", text)


def test_a_hung_server_shows_that_the_answer_is_being_saved(tab, server):
    photos = tab.photos()
    server.process.send_signal(signal.SIGSTOP)
    try:
        tab.press("n")
        expect(tab.page.locator("#waiting")).to_have_text("Saving…")
        expect(tab.page.locator("#outage")).to_contain_text("Not saved yet", timeout=30_000)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert tab.photos() != photos
    assert on_screen(stored(server.folder)[-1]) == dict.fromkeys(photos, "N")
    expect(tab.page.locator("#waiting")).to_be_hidden()
    expect(tab.page.locator("#outage")).to_be_hidden()


def test_an_outage_is_told_in_our_words_until_it_ends(context, tab, server):
    def advice():
        return progress.page.evaluate("getComputedStyle(document.body, '::after').content")

    progress = Tab(context, f"{server.url}/progress")
    progress.page.wait_for_selector(".report")
    photos, before = tab.photos(), tab.struck()
    with server.stopped():
        progress.page.wait_for_selector("body.disconnected", state="attached")
        assert "vct107 annotate" in advice()
        tab.page.wait_for_selector("body.disconnected", state="attached")
        expect(tab.page.locator("#outage")).to_contain_text("vct107 annotate")
        expect(tab.page.locator(".stDialog")).to_have_count(0)
        tab.click("#photos li:nth-child(2) [data-do=strike]")
    expect(tab.page.locator("#outage")).to_be_hidden(timeout=15_000)
    tab.page.wait_for_selector("body:not(.disconnected) .stApp[data-test-script-state=notRunning]")
    assert (tab.photos(), tab.struck()[1]) == (photos, not before[1])
    assert tab.text("#standing").startswith("a ·")
    progress.page.wait_for_selector("body:not(.disconnected)", state="attached")
    assert advice() == "none"
