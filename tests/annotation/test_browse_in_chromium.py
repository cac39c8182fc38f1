"""Browse, and an audit's images to label, in a real browser."""

import time

import pandas as pd
import pytest

from support.annotation import laid_out, work
from support.audit_folders import CLASSES, audited, write_data
from support.browser import SETTLE_S, Annotating, Tab, chromium
from support.workspaces import build, released
from vct107_bench.data.label_lists import SAMPLE_FILE, read_labels

TREE = '<img src=x onerror="alert(1)"> *tree*'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def settled(page, selector="nav"):
    return page.wait_for_selector(f"main[aria-busy=false] {selector}")


def browse_as(name, browser, server):
    tab = Tab(browser.new_context(viewport={"width": 1366, "height": 650}), f"{server.url}/browse")
    tab.page.get_by_label("Your name").click()
    tab.page.get_by_role("option", name=name, exact=True).click()
    settled(tab.page)
    return tab


def open_photo(page, side, place=0):
    page.locator(f"figure.{side} button").nth(place).click()
    return settled(page, "dialog img").get_attribute("alt")


def test_corrections_and_a_blind_vote_reach_the_release(browser, tmp_path):
    root = laid_out(tmp_path / "set", {"boat": (20, 0), TREE: (20, 0)})
    work(root)
    build(root)
    expected = {row["id"]: row["label"] for row in released(root)}
    with Annotating(root) as server:
        page = (tab := browse_as("a", browser, server)).page
        loaded = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"
        assert page.locator("main img").evaluate_all(loaded) == [16] * 30
        assert page.locator("main footer").bounding_box()["y"] < 650
        page.keyboard.press("ArrowRight")
        settled(page, "#next:disabled")
        assert page.locator("main img").count() == 10
        page.click("#previous")
        settled(page, "#previous:disabled")

        del expected[open_photo(page, "train")]
        assert page.locator("main img").count() == 30
        for key, then in (
            ("x", "#remark"),
            ("u", "[data-key=x]"),
            ("x", "#remark"),
            ("Escape", "figure:has(:focus)"),
        ):
            page.keyboard.press(key)
            settled(page, then)

        expected[open_photo(page, "train", 1)] = "boat"
        assert page.inner_text("dialog h1") == TREE
        page.select_option("dialog select", label="boat")
        page.get_by_role("button", name="Relabel").click()
        assert "Relabelled as boat by a" in settled(page, "#remark").inner_text()
        page.click("#close")
        settled(page, "figure:has(:focus)")

        del expected[doubted := open_photo(page, "test")]
        page.keyboard.press("x")
        settled(page, "#remark")

        voter = browse_as("b", browser, server)
        voter.page.click("#view-votes")
        settled(voter.page, "#confirm")
        voter.page.get_by_alt_text(doubted).click()
        time.sleep(SETTLE_S)
        voter.page.keyboard.press("Enter")
        settled(voter.page, ".empty")

    page.keyboard.press("n")
    assert "does not answer" in settled(page, "#problem:not(:empty)").inner_text()
    assert not tab.errors + voter.errors
    build(root)
    assert {row["id"]: row["label"] for row in released(root)} == expected


def test_an_audits_images_are_labelled_by_keyboard_and_mouse(browser, tmp_path):
    audited(write_data(tmp_path))
    with Annotating(tmp_path / "audit") as server:
        page = (tab := Tab(browser.new_context(), server.url)).page

        def shown(number):
            settled(page, f"img[alt='Image {number}']")
            time.sleep(SETTLE_S)

        shown(1)
        page.keyboard.press("3")
        page.keyboard.press("3")  # A double press answers one image.
        shown(2)
        page.get_by_role("button", name="green").click()
        shown(3)
        page.fill("#typed", "teal 1")
        page.keyboard.press("Enter")
        shown(4)
        page.reload()
        shown(4)
    ids = pd.read_csv(tmp_path / "audit" / SAMPLE_FILE)["id"]
    assert read_labels(tmp_path / "audit", ids, CLASSES) == dict(
        zip(ids, ["red", "green", "teal 1"], strict=False)
    )
    assert not tab.errors
