"""`vct107 annotate` in a process of its own, and a real Chromium to look at it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from vct107.labels.verdict import id_in
from vct107.labels.verdict_log import VerdictLog

SETTLE_S = 0.33  # The page takes no verdict sooner.


def stored(root):
    with VerdictLog(root / "store") as log:
        return log.select("1 ORDER BY seq")


def on_screen(verdict):
    return {id_in(key): mark for key, mark in verdict.marked() if mark.isupper()}


class Annotating:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.url = folder, f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        command = [sys.executable, "-m", "vct107", "annotate", self.folder, "--port", str(self.port)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        first_line = self.process.stderr.readline()
        assert self.url in first_line, first_line + self.process.stderr.read()
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    break
            time.sleep(0.05)
        return self

    def __exit__(self, *error):
        self.process.kill()
        printed = self.process.communicate()[1]
        assert "Traceback" not in printed, printed

    @contextmanager
    def stopped(self):
        """Kill the server, and start it again after the block."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("VCT107_CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    if (path := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("no Chromium on PATH; see CONTRIBUTING.md")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


# What a person sees of each photo: whether it is green, and where its link leads.
_LOOK = """tiles => tiles.map(tile => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.drawImage(tile.querySelector("img"), 0, 0, 1, 1);
    const [red, green] = canvas.getImageData(0, 0, 1, 1).data;
    return [tile.querySelector("a").href.split("/").pop(), green > red];
})"""


class Tab:
    def __init__(self, context, url, name=None):
        """With a `name`, the tab is one in which that name was given before."""
        self.page, self.errors, self.requests = context.new_page(), [], []
        self.page.set_default_timeout(60_000)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("request", lambda request: self.requests.append(request.url))
        if name:
            self.page.add_init_script(f"sessionStorage['vct107-annotator'] ??= {json.dumps(name)}")
        self.page.goto(url)

    def give_name(self, name):
        """Choose a name from the roster, by keyboard."""
        self.page.get_by_role("combobox").press_sequentially(name)
        self.page.get_by_role("option", name=name).wait_for()
        self.page.keyboard.press("ArrowDown")
        self.page.keyboard.press("Enter")

    def wait(self):
        """For the next sheet, or for none. Returns its kind."""
        return self.page.wait_for_selector(
            "main:is([data-state=shown], [data-state=idle])[data-kind]"
        ).get_attribute("data-kind")

    def photos(self):
        """Whether each photo on the screen is right, by its id, from left to right."""
        self.wait()
        return dict(self.page.locator("#photos li").evaluate_all(_LOOK))

    def struck(self):
        """Whether each photo on the screen is struck, from left to right."""
        self.wait()
        return self.page.locator("#photos li").evaluate_all("l => l.map(e => e.classList.contains('struck'))")

    def open_view(self, title):
        self.page.get_by_role("link", name=title, exact=True).click()

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def press(self, *keys):
        """After a look at the photos."""
        self.wait()
        time.sleep(SETTLE_S)
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, selector):
        self.wait()
        time.sleep(SETTLE_S)
        self.page.locator(selector).click()
