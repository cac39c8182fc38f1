"""The page in a real Chromium, against the real command."""

import time
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from support.annotation import ROSTER, is_right, laid_out
from support.browser import SETTLE_S, Annotating, Tab, chromium, on_screen, stored
from support.workspaces import build, cli, read_manifest, rejected, released, write_manifest
from vct107.labels.verdict_log import VerdictLog
from vct107.workspace.folder import WorkspaceFolder

MARKUP = "<img src=x onerror=alert(1)> **b** [l](http://127.0.0.1/) :red[c] $x$"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def context(browser):
    with browser.new_context(viewport={"width": 1366, "height": 768}) as fresh:
        yield fresh


def digit(place):
    return f"Digit{(place + 1) % 10}"


def cluster_of(root, photo_id):
    """The ids of its cluster, nearest first, from the cluster stage's own table."""
    for cell in WorkspaceFolder.open(root).cells():
        rows = sorted(cell.table("cluster").to_pylist(), key=lambda row: row["distance"])
        for number in (row["cluster"] for row in rows if row["id"] == photo_id):
            return [row["id"] for row in rows if row["cluster"] == number]
    raise AssertionError(photo_id)


class Team:
    """Three people at their keyboards, and an account of what they pressed, kept apart from the product's."""

    def __init__(self, root, browser, url):
        self.root, self.author, self.votes, self.years, self.disliked = root, {}, {}, [], None
        self.tabs = {name: Tab(browser.new_context(), url) for name in ROSTER}
        for name, tab in self.tabs.items():
            tab.give_name(name)

    def take_a_turn(self):
        """False if nobody has anything."""
        busy = {name: tab for name, tab in self.tabs.items() if tab.wait() != "idle"}
        keys = {
            name: (self._row if tab.wait() == "row" else self._vote)(name, tab) for name, tab in busy.items()
        }
        time.sleep(SETTLE_S)
        for name, tab in busy.items():
            for key in keys[name]:
                tab.page.keyboard.press(key)
        return bool(busy)

    def _row(self, name, tab):
        photos = tab.photos()
        self.years.append(int(tab.text("#about")[:4]))
        cluster = cluster_of(self.root, next(iter(photos)))
        assert sorted(photos, key=cluster.index) == [*photos]
        assert (len(photos), [*photos][-1]) == (min(10, len(cluster)), cluster[-1])
        if not any(photos.values()):
            return ["n"]
        cut, last = max((n, photo) for n, photo in enumerate(photos) if photos[photo])
        for photo in cluster[: cluster.index(last) + 1]:
            assert photo not in self.author
            self.author |= {photo: name} if photos.get(photo, True) else {}
        return [
            *(f"Shift+{digit(n)}" for n, right in enumerate(photos.values()) if n < cut and not right),
            digit(cut),
        ]

    def _vote(self, name, tab):
        photos = tab.photos()
        if name == "c" and self.disliked is None:
            self.disliked = next((photo for photo in photos if photos[photo]), None)
            photos |= {self.disliked: False} if self.disliked else {}
        for photo, yes in photos.items():
            assert name not in {self.author[photo], *self.votes.setdefault(photo, {})}
            self.votes[photo][name] = yes
        return [*(digit(n) for n, yes in enumerate(photos.values()) if not yes), "Enter"]


def test_three_annotators_make_the_release_that_their_keys_imply(tmp_path, browser):
    sizes = {"boat": (40, 10), "lamp": (14, 30), "tree": (36, 8)}
    root = laid_out(tmp_path, sizes, cluster={"k": 2}, label={"screening_year": 2020, "keep_classes": 2})
    assert "anyone: 6 cluster rows of 2020, for screening" in cli("build", root).stderr
    with Annotating(root) as server:
        team, deadline = Team(root, browser, server.url), time.monotonic() + 240
        while team.take_a_turn() or build(root)["label"]["pending"]:
            assert time.monotonic() < deadline
        page = team.tabs["a"].page
        page.get_by_role("link", name="Progress").click()
        expect(page.get_by_role("row", name="lamp")).to_contain_text("screened out")
        expect(page.locator(".report")).to_contain_text("The release is up to date")
        page.get_by_role("link", name="Agreement").click()
        agreed = {photo for photo, votes in team.votes.items() if all(votes.values())}
        share = f"{len(agreed) / len(team.votes):.1%}"
        expect(page.locator(".report dd").first).to_have_text(share)
        for tab in team.tabs.values():
            assert not tab.errors
            assert all(url.startswith((server.url, "data:", "blob:")) for url in tab.requests)
            tab.page.context.close()

    assert team.years == [2020] * 6 + [2010] * 4
    assert {len(votes) for votes in team.votes.values()} == {2}
    label_of = {row["id"]: row["label"] for row in read_manifest(root / "photos" / "manifest.csv")}
    train = {photo for photo in team.author if label_of[photo] != "lamp"} - team.votes.keys()
    assert {(r["id"], r["split"]) for r in released(root)} == {(p, "test") for p in agreed} | {
        (p, "train") for p in train
    }
    assert len(agreed) == 2 * 2 * 4
    assert all(map(is_right, agreed))
    assert rejected(root)[label_of[team.disliked], team.disliked]["reason"] == "voted_down"
    assert f"{share} were agreed" in (root / "release" / "README.md").read_text()


def test_no_verdict_is_lost_or_misplaced(tmp_path, context):
    root = laid_out(tmp_path / "ours", {"boat": (100, 20)}, cluster={"k": 6})
    with Annotating(root) as server:
        tab = Tab(context, server.url)
        tab.give_name("a")

        # A second press that comes as the next row appears does not judge that row.
        first = tab.photos()
        tab.page.locator("#photos").evaluate("""photos => {
            const again = () => dispatchEvent(new KeyboardEvent("keydown", {key: "n", code: "KeyN"}));
            const watcher = new MutationObserver(() => { watcher.disconnect(); again(); });
            watcher.observe(photos, {childList: true});
        }""")
        tab.press("n")
        second = tab.photos()
        assert [on_screen(v) for v in stored(root)] == [dict.fromkeys(first, "N")]

        # Keep, then reject, while the server is slow: the page stays, and one verdict stands.
        with VerdictLog(root / "store") as log, log.transaction():
            tab.press("a", "n", "n")
            assert tab.page.locator("main[data-state=busy]").count() == 1
        third = tab.photos()
        assert [on_screen(v) for v in stored(root)[1:]] == [dict.fromkeys(second, "Y")]

        # A refresh, and a second tab, which knows the name from the browser.
        tab.page.reload()
        other = Tab(context, server.url)
        assert tab.photos() == other.photos() == third
        other.press("a")
        fourth = other.photos()
        other.page.close()
        if tab.photos() == third:  # It has not been hidden, so it has not looked again.
            tab.press("a")
        assert tab.photos() == fourth
        assert {tuple(on_screen(v)) for v in stored(root)[2:]} == {tuple(third)}
        before = len(stored(root))

    # The server is killed. The verdict waits in the page, and is stored once that workspace is back.
    tab.press("Digit3")
    expect(tab.page.locator("#outage")).to_contain_text("Not saved yet")
    server.folder = other_root = laid_out(tmp_path / "other", {"tree": (20, 0)})
    with server:
        expect(tab.page.locator("#outage")).to_contain_text("from another folder", timeout=30_000)
    assert not stored(other_root)
    server.folder = root
    with server:
        assert tab.photos() != fourth
    assert [on_screen(v) for v in stored(root)[before:]] == [dict(zip(fourth, "YYYNNNNNNN", strict=False))]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A served workspace without a roster, whose label, definition, credits and links try to be markup."""
    root = tmp_path_factory.mktemp("hostile")
    classes = [{"name": MARKUP, "definition": MARKUP, "topic": MARKUP}]
    laid_out(
        root,
        {MARKUP: (200, 150)},
        (2020,),
        cluster={"k": 12},
        classes=classes,
        label={"annotators": [], "suggestions": True},
    )
    rows = read_manifest(root / "photos" / "manifest.csv")
    write_manifest(root / "photos" / "manifest.csv", [row | {"license": MARKUP} for row in rows])
    build(root)
    with Annotating(root) as server:
        yield root, server


def test_every_action_works_by_keyboard_and_by_mouse(hostile, context):
    root, server = hostile
    tab = Tab(context, server.url, "hands")

    def last():
        tab.wait()
        verdict = stored(root)[-1]
        return verdict.action, "".join(on_screen(verdict).values())

    def take_back(photos, how):
        was_flag = last()[0] == "no_consent"
        how()
        if was_flag:
            tab.press("y")
        assert (tab.photos(), last()[0]) == (photos, "undo")

    photos = tab.photos()
    assert len(photos) == 10
    tile = "#photos li:nth-child({}) [data-do={}]".format
    for keys, clicks, expected in [
        (["a"], ["nav [data-do=all]"], ("judge", "Y" * 10)),
        (["n"], ["nav [data-do=none]"], ("judge", "N" * 10)),
        (["s"], ["nav [data-do=skip]"], ("skip", "X" * 10)),
        (["f", "2"], ["nav [data-do=flag]", "[data-do=no_consent]"], ("no_consent", "X" * 10)),
        (["ArrowLeft"] * 6 + ["ArrowUp"], [tile(4, "pick")], ("judge", "YYYYNNNNNN")),
    ]:
        tab.press(*keys)
        assert last() == expected
        take_back(photos, lambda: tab.press("u"))
        for selector in clicks:
            tab.click(selector)
        assert last() == expected
        take_back(photos, lambda: tab.click("[data-do=undo]"))

    tab.press("a")  # So that the row comes back without the earlier cut.
    take_back(photos, lambda: tab.press("u"))
    tab.page.get_by_role("link", name="Label").click()  # Enter must still confirm afterwards.
    tab.click(tile(2, "strike"))
    tab.click(tile(3, "enlarge"))
    expect(tab.page.locator("#enlarged a")).to_have_attribute(
        "href", f"http://127.0.0.1/photos/{[*photos][2]}"
    )
    assert tab.page.locator("main img:visible").count() <= 30
    tab.press("ArrowDown", " ", "Enter")
    assert last() == ("judge", "YNN" + "Y" * 7)
    take_back(photos, lambda: tab.press("Control+z"))
    assert sum(tab.struck()) == 2
    assert not tab.errors


def test_names_labels_and_credits_stay_text_in_every_view(hostile, context):
    root, server = hostile
    name, tab = "<b>x</b> *y* $z$", Tab(context, server.url)
    tab.page.get_by_label("Your name").fill(name)
    tab.page.keyboard.press("Enter")
    suggested = 0
    while not suggested:
        photos, suggested = tab.photos(), tab.page.locator("#photos li.suggested").count()
        struck = tab.page.locator("#photos li").evaluate_all(
            "l => l.map(e => e.classList.contains('struck'))"
        )
        tab.press(
            *(f"Shift+{digit(n)}" for n, right in enumerate(photos.values()) if right == struck[n]), "Enter"
        )
        tab.wait()
        assert on_screen(stored(root)[-1]) == {photo: "NY"[right] for photo, right in photos.items()}
    assert suggested == len(photos)
    assert tab.text("#label") == tab.text("#definition") == MARKUP
    assert MARKUP in tab.text("#preview a")
    assert tab.text("#standing").startswith(name)
    expect(tab.page.locator("#flickr")).to_be_hidden()
    tab.page.get_by_role("link", name="Doubtful").click()
    tab.page.get_by_text(f"vct107 build {root}").wait_for()
    tab.open_view("History")
    expect(tab.page.locator("#answers .label").first).to_have_text(MARKUP, timeout=60_000)
    assert name in tab.page.locator("#answers .given").first.inner_text()
    tab.page.locator("[name=label]").select_option(label=MARKUP)
    tab.click("#answers > li:first-child button")
    tab.press("n" if any(photos.values()) else "a")
    expect(tab.page.locator("#question")).to_be_visible()
    assert name in tab.text("#versions")
    tab.press("Escape")
    tab.page.get_by_role("link", name="Progress").click()
    for text in (name, MARKUP):
        expect(tab.page.get_by_role("cell", name=text, exact=True)).to_be_visible()
    assert not any(url.endswith("/x") for url in tab.requests)


def test_the_server_answers_only_its_own_page_on_loopback(hostile):
    _, server = hostile
    turn = {"url": f"{server.url}/api/request", "json": {"annotator": "q"}}
    key = requests.post(**turn).json()["screens"][0]["sheet"]["photos"][0]
    picture = f"{server.url}/api/images/2020/{key[:12]}"
    assert requests.get(picture, {"label": MARKUP}).headers["content-type"] == "image/jpeg"
    assert requests.get(picture, {"label": "../.."}).status_code == 404
    for url in (server.url, picture, f"{server.url}/_stcore/health"):
        assert requests.get(url, headers={"Host": "elsewhere.example"}).status_code == 400
    assert requests.post(**turn, headers={"Origin": "http://elsewhere.example"}).status_code == 403
    assert requests.post(turn["url"], json={"annotator": "q", "answer": {}}).status_code == 400
    with Path("/proc/net/tcp").open() as sockets:
        listening = [fields[1] for line in sockets if (fields := line.split())[3] == "0A"]
    assert [place for place in listening if place.endswith(f":{server.port:04X}")] == [
        f"0100007F:{server.port:04X}"
    ]
    assert "--port" in cli("annotate", server.folder, "--port", server.port, expect=2).stderr
