"""Time the annotation page in Chromium, on 78,000 clusters, beside a plain Streamlit page.

    python benchmarks/speed/annotation.py [--rows 200] [--clusters 78000] [--no-browser]

The workspace has 3,000 drawn photos of 500 px and 50 clusters in each cell, suggestions on, and verdicts
on half of its clusters. Its cells are hard links to one cell's files, so it takes little disk. The peer is
the page that one would write with Streamlit's own widgets. It stores the same verdicts through the same code.
The server's share of each wait is timed as well, in CPU time, which other jobs on the machine hardly distort.
"""

import argparse
import hashlib
import io
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from vct107.labels.verdict import Sheet, hash_in
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.labels.worklist import COLUMNS, WORKLIST, AnnotationRules, Worklist
from vct107.store.cell import KEPT, Cell, stage_table
from vct107.store.packs import EmbeddingPacks, ImagePacks, StoredImage
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.exchange import open_service
from vct107_app.history import change_answer, list_answers
from vct107_app.messages import (
    Answer,
    ChangeRequest,
    HistoryRequest,
    PastAnswer,
    Redo,
    Request,
    Response,
    Undo,
)
from vct107_bench.demo.drawing.picture import draw_picture

PHOTOS, CLUSTERS, YEARS, ENCODER = 3000, 50, range(2011, 2021), "drawn"
EIGHT_OF_TEN = [True] * 8 + [False] * 2
KEYS = {"ours": "a", "peer": "0"}  # Both accept all. Our cut would stop to ask about suggested strikes.
LOOK_S = 0.5  # Between a row's appearing and the next key press.
RECIPE = """\
periods = ["2011-2020"]
source = {kind = "folder", path = "photos"}
label = {annotators = ["ours", "peer", "earlier"]}
"""

# Milliseconds from each key press to the first frame painted after ten other pictures are in place.
STOPWATCH = """
const all = (node) => [...node.querySelectorAll("*")].flatMap((e) => e.shadowRoot ? all(e.shadowRoot) : [e]);
const row = () => all(document).filter((e) => e.matches("#photos img, [data-testid=stImage] img"));
window.nextRow = (since, old) => new Promise((resolve) => {
  const look = () => {
    const fresh = row().filter((image) => image.complete && image.naturalWidth && !old.includes(image.src));
    if (fresh.length === 10) setTimeout(() => resolve(performance.now() - since));
    else requestAnimationFrame(look);
  };
  requestAnimationFrame(look);
});
window.opened = nextRow(0, []);
addEventListener("keydown", (event) => {
  window.timed = nextRow(event.timeStamp, row().map((image) => image.src));
}, true);
"""
# Milliseconds from the next click to the first frame painted after History's 30 pictures are in place.
HISTORY_STOPWATCH = """
const all = (node) => [...node.querySelectorAll("*")].flatMap((e) => e.shadowRoot ? all(e.shadowRoot) : [e]);
const shown = () => all(document).filter((e) => e.matches("#answers img") && e.complete && e.naturalWidth);
window.listed = new Promise((resolve) => addEventListener("click", ({ timeStamp }) => {
  const look = () => {
    if (shown().length === 30) setTimeout(() => resolve(performance.now() - timeStamp));
    else requestAnimationFrame(look);
  };
  look();
}, { capture: true, once: true }));
"""


def fill_cell(cell: Cell) -> None:
    rng = np.random.default_rng(0)
    drawn = [draw_picture("boat", rng.random(), rng).resize((500, 375)) for _ in range(60)]
    pictures, rows = [], []
    for n, lot in enumerate(rng.permutation(PHOTOS).tolist()):
        picture = drawn[rng.integers(len(drawn))].rotate(n / 100)  # No two alike, so no cache helps.
        picture.save(file := io.BytesIO(), "JPEG", quality=95)
        data = file.getvalue()
        sha256 = hashlib.sha256(data).hexdigest()
        pictures.append((StoredImage(str(10**10 + n), "", None, None, sha256, 500, 375, len(data)), data))
        place = {"cluster": n % CLUSTERS, "distance": rng.random(), "lot": lot, "turn": lot}
        rows.append({"id": str(10**10 + n), "outcome": KEPT, "sha256": sha256} | place)
    for start in range(0, PHOTOS, 256):
        ImagePacks(cell).add(pictures[start : start + 256])
        sha256s = [row["sha256"] for row in rows[start : start + 256]]
        EmbeddingPacks(cell, ENCODER).add(sha256s, rng.normal(size=(len(sha256s), 768)).astype(np.float32))
    cell.write(WORKLIST, stage_table(rows, **COLUMNS), fingerprint="", photos_in=PHOTOS)


def make_workspace(root: Path, clusters: int) -> None:
    """The verdicts are on the later years of every class, so that each class has rows left."""
    (root / "vct107.toml").write_text(RECIPE)
    workspace = WorkspaceFolder.open(root)
    cells = [workspace.cell(f"class {n // 10:03}", YEARS[n % 10]) for n in range(clusters // CLUSTERS)]
    fill_cell(cells[0])
    for cell in cells[1:]:
        shutil.copytree(cells[0].folder, cell.folder, copy_function=os.link)
    rows = Worklist.read(cells[0]).clusters
    with VerdictLog(workspace.store) as log:
        with log.transaction():
            for cell, row in ((cell, row) for cell in cells if cell.year > YEARS[4] for row in rows):
                sheet = Sheet.of("row", cell.label, cell.year, row)
                answer = Answer(uid=new_uid(), sheet=sheet, action="judge", chosen=EIGHT_OF_TEN)
                log.append(answer.verdict("earlier"))
        WorkIndex(workspace, log).rebuild(cells, AnnotationRules.of(workspace), ENCODER)


@contextmanager
def serving(command: list[str]) -> Iterator[tuple[str, float]]:
    """Its address, and the seconds until it listens. The port is added to `command`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *command, str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    sys.exit(f"{command[0]} did not start.")
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}", time.perf_counter() - started
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def next_row_ms(page: Page, key: str) -> float:
    time.sleep(LOOK_S)
    page.keyboard.press(key)
    return page.evaluate("timed")


def history_s(browser: Browser, url: str) -> float:
    """Open History with an empty cache, as the person who gave all the earlier answers."""
    with browser.new_page(viewport={"width": 1366, "height": 768}) as page:
        page.add_init_script(f"{STOPWATCH}; localStorage['vct107-annotator'] = 'earlier'")
        page.goto(url, wait_until="commit")
        page.evaluate("opened")
        page.evaluate(f"() => {{ {HISTORY_STOPWATCH} }}")
        page.get_by_role("link", name="History", exact=True).click()
        return page.evaluate("listed") / 1000


def measure(root: Path, rows: int) -> None:
    plain = [
        "streamlit",
        "run",
        str(Path(__file__).with_name("annotation_peer.py")),
        "--server.headless=true",
    ]
    plain += ["--server.address=127.0.0.1", "--browser.gatherUsageStats=false", "--server.port"]
    os.environ["VCT107_WORKSPACE"] = str(root)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        ) as browser,
        serving(plain) as (peer_url, _),
        serving(["vct107", "annotate", str(root), "--port"]) as (our_url, start_s),
    ):
        pages, opens_s = {}, {"ours": [], "peer": []}
        for name, url in [("ours", our_url), ("peer", peer_url)] * 5:
            if name in pages:
                pages[name].context.close()
            pages[name] = browser.new_page(viewport={"width": 1366, "height": 768})  # With an empty cache.
            pages[name].add_init_script(STOPWATCH)
            pages[name].add_init_script("localStorage['vct107-annotator'] = 'ours'")
            pages[name].goto(url, wait_until="commit")
            opens_s[name].append(pages[name].evaluate("opened") / 1000)
        turns = [[next_row_ms(page, KEYS[name]) for name, page in pages.items()] for _ in range(rows)]
        histories_s = [history_s(browser, our_url) for _ in range(5)]
    print(f"`annotate` listens after {start_s:.1f} s.")
    print(f"History opens in {histories_s[0]:.2f} s at first, {np.median(histories_s):.2f} s (median of 5)")
    for name, times_ms in zip(pages, zip(*turns, strict=True), strict=True):
        median, p95 = np.percentile(times_ms, [50, 95])
        print(
            f"{name}: next row in {median:.0f} ms (median of {rows}), {p95:.0f} ms (95th percentile); "
            f"opens in {opens_s[name][0]:.2f} s at first, {np.median(opens_s[name]):.2f} s (median of 5)"
        )
    ours, peer = np.median(turns, axis=0)
    print(f"The next row comes {peer / ours:.1f} times as fast as the peer's.")


def measure_server(root: Path, rows: int) -> None:
    """Time each call of the page, for the person who gave all the earlier answers."""
    service, times_ms = open_service(root), defaultdict(list)
    service.warm_up()

    def timed(name: str, call: Callable[..., Any], *arguments: object) -> Any:
        started = time.process_time()
        result = call(*arguments)
        times_ms[name].append(1000 * (time.process_time() - started))
        return result

    def send(name: str, **fields: object) -> Response:
        return timed(name, service.handle, Request(annotator="earlier", **fields))

    def history_page(start: int) -> PastAnswer:
        answers = list_answers(service, HistoryRequest(annotator="earlier", start=start)).answers
        for sheet in (past.screen.sheet for past in answers):
            for key in sheet.on_screen:
                service.image(sheet.label, sheet.year, hash_in(key))
        return answers[0]

    with service.log:
        response = send("The first row")
        for _ in range(rows):
            sheet = response.screens[0].sheet
            answer = Answer(uid=new_uid(), sheet=sheet, action="judge", chosen=EIGHT_OF_TEN)
            response = send("The next row", answer=answer)
        for start in np.linspace(0, service.log.head()[0] - 3, 20, dtype=int).tolist():
            undone = send("Undo", undo=Undo(uid=new_uid(), of=response.last.uid)).undone
            response = send("Redo", redo=Redo(uid=new_uid(), of=undone.version))
            past = timed("A page of History, with its 30 pictures", history_page, start)
            change = {"uid": new_uid(), "of": past.version, "action": "judge", "chosen": [False] * 10}
            request = ChangeRequest(annotator="earlier", preview=True, **change)
            timed("The preview of a change", change_answer, service, request)
    for name, times in times_ms.items():
        print(f"{name}: {np.median(times):.0f} ms of CPU (median of {len(times)}), {max(times):.0f} at most")


def new_uid() -> str:
    return str(uuid.uuid4())


def check(root: Path, rows: int) -> None:
    """Every key press must have left its verdict."""
    with VerdictLog(root / "store") as log:
        for name in ("ours", "peer"):
            stored = log.select("annotator = ? AND action = 'judge'", name)
            if len({(v.label, v.year, v.photos[0]) for v in stored}) != rows:
                sys.exit(f"{name} stored {len(stored)} verdicts for {rows} key presses.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--clusters", type=int, default=78_000)
    parser.add_argument("--no-browser", action="store_true", help="Time only the server.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        make_workspace(Path(folder), arguments.clusters)
        measure_server(Path(folder), arguments.rows)
        if not arguments.no_browser:
            measure(Path(folder), arguments.rows)
            check(Path(folder), arguments.rows)


if __name__ == "__main__":
    main()
