"""Time Browse in Chromium, in the workspace of `annotation.py`: 78,000 clusters of 60 photos.

    python benchmarks/speed/browse.py [--rounds 10] [--clusters 78000] [--no-browser]

Each round has a new browser context and two classes that the server has not read yet. A time runs from the
click until a frame is painted with 30 pictures in place. The cells are hard links to one cell's files.
The server's share is timed as well, in CPU time, which other jobs on the machine hardly distort.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from playwright.sync_api import Browser, sync_playwright

from annotation import YEARS, make_workspace, serving
from vct107.encoder.spec import EncoderSpec
from vct107.labels.worklist import WORKLIST
from vct107.stages.collect_sort import SCHEMA
from vct107.store.cell import KEPT, Cell, stage_table
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.browse.messages import BrowseRequest, ImageRef, Query
from vct107_app.browse.service import BrowseService
from vct107_app.exchange import open_service

SPACE = "0" * 64
# Milliseconds from each click or choice to the first frame painted after a new screen's pictures are up.
STOPWATCH = """
const all = (node) => [...node.querySelectorAll("*")].flatMap((e) => e.shadowRoot ? all(e.shadowRoot) : [e]);
const tabs = () => all(document).find((e) => e.id === "view-images");
const time = (event) => {
  const old = tabs();
  window.timed = new Promise((resolve) => {
    const again = () => requestAnimationFrame(look);
    const look = () => {
      const images = tabs() && tabs() !== old ? [...tabs().getRootNode().querySelectorAll("img")] : [];
      if (images.filter((each) => each.naturalWidth && each.complete).length < 30) again();
      else setTimeout(() => resolve(performance.now() - event.timeStamp));
    };
    again();
  });
};
for (const kind of ["click", "input"]) addEventListener(kind, time, true);
"""


def write_stages(cell: Cell) -> list[Path]:
    """Write the tables of a finished build, and return their paths."""
    kept = [row | {"outcome": KEPT} for row in cell.table(WORKLIST, ["id", "sha256"]).to_pylist()]
    described = [
        row | {"uploaded": "2011-06-01", "page_url": f"http://127.0.0.1/{row['id']}"} for row in kept
    ]
    sides = [row | {"side": "train" if n % 10 else "test"} for n, row in enumerate(kept)]
    tables = {
        "collect": pa.Table.from_pylist(described, SCHEMA),
        "download": stage_table([row | {"width": 500} for row in kept], sha256=pa.string(), width=pa.int32()),
        "dedup": stage_table(kept, keeper=pa.string(), score=pa.float32()),
        **dict.fromkeys(["embed", "cluster", "label"], stage_table(kept, sha256=pa.string())),
        "split": stage_table(sides, side=pa.string()),
    }
    for stage, table in tables.items():
        cell.write(stage, table, fingerprint="", photos_in=len(kept))
    return [*map(cell.path, tables)]


def make_built_workspace(root: Path, clusters: int) -> None:
    make_workspace(root, clusters)
    workspace = WorkspaceFolder.open(root)
    count = len(workspace.stored_cells())
    cells = [workspace.cell(f"class {n // 10:03}", YEARS[n % 10]) for n in range(count)]
    paths = write_stages(cells[0])
    for cell in cells:
        (embeddings,) = (cell.folder / "embeddings").iterdir()
        shutil.copytree(
            embeddings, embeddings.with_name(EncoderSpec.precomputed(SPACE).key), copy_function=os.link
        )
    for cell in cells[1:]:
        for path in paths:
            os.link(path, cell.folder / path.name)
    photos = count * cells[0].table("collect").num_rows
    state = {"cells": [(cell.label, cell.year) for cell in cells], "in": photos, "embeddings": SPACE}
    workspace.write_state("collect", state | {"periods": workspace.periods})


def one_round(browser: Browser, url: str, number: int, token: str) -> dict[str, float]:
    """Return the milliseconds of each step."""
    page = browser.new_page(viewport={"width": 1366, "height": 650})
    page.add_init_script(STOPWATCH)
    query = f'{{"label": "class {2 * number:03}"}}'
    page.add_init_script(f"sessionStorage.setItem('vct107-browse-{token}', '{query}')")
    page.goto(url)
    page.get_by_label("Your name").click()
    page.get_by_role("option", name="ours").click()
    page.wait_for_selector("#photos img")
    steps = {
        "open Browse": lambda: page.get_by_role("link", name="Browse").click(),
        "next screen": lambda: page.click("#next"),
        "another class": lambda: page.select_option("#choice-label", index=2 * number + 1),
        "across periods": lambda: page.click("#view-periods"),
        "enlarge": lambda: page.locator("figure button").first.click(),
        "neighbours in its class": lambda: page.click("dialog [data-key=n]"),
    }
    times_ms = {}
    for name, step in steps.items():
        step()
        times_ms[name] = page.evaluate("timed")
    page.context.close()
    return times_ms


def measure(root: Path, rounds: int) -> None:
    with (service := open_service(root)).log:
        token = service.token
    times_ms = defaultdict(list)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        ) as browser,
        serving(["vct107", "annotate", str(root), "--port"]) as (url, _),
    ):
        for number in range(rounds):
            for name, time_ms in one_round(browser, url, number, token).items():
                times_ms[name].append(time_ms)
    report("In Chromium", times_ms)


def measure_server(root: Path, rounds: int) -> None:
    """Time each screen with its 30 pictures."""
    times_ms = defaultdict(list)
    with (service := open_service(root)).log:
        service.warm_up()
        browse = BrowseService(service)
        for label in (f"class {number:03}" for number in range(rounds)):
            (first,) = service.workspace.cell(label, YEARS[0]).table(WORKLIST).slice(0, 1).to_pylist()
            near = ImageRef(label=label, year=YEARS[0], id=first["id"], sha256=first["sha256"])
            queries = {
                "open Browse": Query(label=label),
                "next screen": Query(label=label, page=1),
                "across periods": Query(label=label, view="periods"),
                "neighbours in its class": Query(label=label, view="neighbours", near=near),
            }
            for name, query in queries.items():
                started = time.process_time()
                html = browse.handle(BrowseRequest(annotator="ours", query=query)).html
                shown = re.findall(r"/api/images/(\d+)/(\w+)", html)
                jpegs = [service.image(label, int(year), short_hash) for year, short_hash in shown]
                times_ms[name].append(1000 * (time.process_time() - started))
                if sum(map(bool, jpegs)) != 30:
                    sys.exit(f"{name} did not show 30 pictures.")
    report("The server's CPU time", times_ms)


def report(title: str, times_ms: dict[str, list[float]]) -> None:
    print(f"{title}:")
    for name, times in times_ms.items():
        print(f"  {name}: {np.median(times):.0f} ms (median of {len(times)}), {max(times):.0f} ms at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--clusters", type=int, default=78_000)
    parser.add_argument("--no-browser", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        make_built_workspace(Path(folder), arguments.clusters)
        measure_server(Path(folder), arguments.rounds)
        if not arguments.no_browser:
            measure(Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
