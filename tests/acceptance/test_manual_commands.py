"""Every block of commands in the manual, run in order in a folder that holds what the block speaks of."""

import re
import shutil
from pathlib import Path

import pytest
import requests

from support.annotation import work
from support.browser import Annotating
from support.hosts import Answer, Server
from support.manual import PAGES, ROOT, blocks
from support.workspaces import (
    SMALL_MODEL,
    build,
    cli_here,
    read_manifest,
    real_data,
    released,
    write_manifest,
    write_recipe,
)
from vct107_bench.demo.drawing import draw_sample

pytestmark = [pytest.mark.acceptance, pytest.mark.xdist_group("manual_commands")]

TUTORIAL = ROOT / "docs" / "tutorial.md"
BLOCKS = {
    f"{page.parent.name}-{page.stem}-{n}": block
    for page in PAGES
    if page != TUTORIAL
    for n, block in enumerate(blocks(page, generated=False), 1)
}
# These train for minutes or days. Their own tests run them on tiny data.
ESTIMATED = {"peft", "transfer", "distance", "curriculum", "adapt", "difficulty", "forgetting"}
SHORTENED = {"finetune": ["--epochs", 1, "--size", 56], "lifetime": ["--method", "ncm", "--seeds", 1]}
REMOVED = {"12345678@N00": "owner", "4417183": "id", "4417184": "id"}
REAL = {"DATA": "cifar100", "tasks/": "tasks", "vtab-1k/": "tasks", "my-task": "tasks/cifar"}
CLASS_FOLDERS = "my-photos", "source-a", "source-b", "mine", "labelled/"
RECIPE = {
    "periods": ["2007-2009", "2010-2012"],
    "source": {"kind": "manifest", "path": "photos/manifest.csv"},
    "embed": {"model": SMALL_MODEL},
    "label": {"mode": "trusted"},
    "split": {"test_per_year": 4, "min_train_per_year": 5},
}


@pytest.fixture(scope="module")
def original(drawn, tmp_path_factory):
    """A workspace of 2007 to 2012, built from URLs. It has the ids and the owner that the manual names."""
    rows = [row for row in read_manifest(drawn) if row["label"] != "house"]
    years = sorted({row["uploaded"][:4] for row in rows})
    with Server(lambda call: Answer((drawn.parent / call.path[1:]).read_bytes())) as server:
        for row in rows:
            row["uploaded"] = 2007 + years.index(row["uploaded"][:4])
            row["url"] = f"{server.url}/{row.pop('path')}"
        for row, (value, column) in zip(rows[::50], REMOVED.items(), strict=False):
            row[column] = value
        root = tmp_path_factory.mktemp("manual") / "original"
        write_manifest(root / "photos" / "manifest.csv", rows)
        build(write_recipe(root, **RECIPE))
        yield root


@pytest.fixture(scope="module")
def classifier(original):
    """A transformers folder that knows the workspace's classes."""
    cli_here("fit", original, model := original.parent / "model.npz", "--period", "2007-2009")
    cli_here("export", model, folder := original.parent / "classifier")
    return folder


def write_tables_to_audit(rows, drawn):
    """The images are of 2019 to 2024, and those of the last year lack labels."""
    years = sorted({row["uploaded"][:4] for row in rows})
    dated = [row | {"uploaded": 2019 + years.index(row["uploaded"][:4])} for row in rows]
    write_manifest(Path("log.csv"), [row | {"predicted": row["label"], "path": ""} for row in dated])
    for row in dated:
        row["path"] = drawn.parent / row["path"]
        if row["uploaded"] == 2024:
            row["label"] = ""
    write_manifest(Path("photos.csv"), dated)


def ask_for_verdicts(folder):
    write_recipe(Path(folder), label={"mode": "annotate", "annotators": ["a", "b", "c"]})
    cli_here("build", folder)


def lay_out(block, original, drawn, classifier):
    words = {word for command in block for word in command}
    for name in words & {"DIR", "my-set"} if block[0][0] not in {"init", "fetch"} else ():
        shutil.copytree(original, name)
    if block[0][0] == "bundle" or (block[0][0] == "build" and "annotate" in words):
        ask_for_verdicts("DIR")
    for name in words & {*REAL}:
        Path(name).symlink_to(real_data(REAL[name]))
    rows = [row for row in read_manifest(drawn) if row["label"] != "house" and "-copy" not in row["id"]]
    for place, name in enumerate([*CLASS_FOLDERS, "photos/", "new-photos"]):
        for row in rows[place::8] if name in words else ():
            folder = Path(name, row["label"], row["uploaded"][:4]) if name in CLASS_FOLDERS else Path(name)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(drawn.parent / row["path"], folder / f"{row['id']}.jpg")
    write_tables_to_audit(rows, drawn)
    for name in words & {"classifier/", "my-classifier"} if "export" not in words else ():
        shutil.copytree(classifier, name)
    shutil.copytree(original / "release", "theirs")
    tested = [row for row in released(original) if row["split"] == "test"]
    write_manifest(Path("predictions.csv"), [{"id": row["id"], "predicted": "boat"} for row in tested])
    if block[0][0] == "leaderboard":
        cli_here("bench", "temporal", "DIR", "--preset", "small", "--no-controls")


def annotate(folder):
    with Annotating(folder) as page:
        assert requests.get(page.url, timeout=60).ok
    if folder == "audit":
        return
    if folder == "work":
        assert work(Path(folder), ["b"], says=lambda *_: True)
    elif "annotators" in Path(folder, "vct107.toml").read_text():
        assert work(Path(folder), says=lambda *_: True)


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
def test_the_commands_work(block, original, drawn, classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    block = [[word.replace("DIR...", "DIR") for word in command] for command in block]
    if block[0][0] == "audit":
        block = [["photos.csv" if word == "DATA" else word for word in command] for command in block]
    lay_out(block, original, drawn, classifier)
    for words in block:
        name = words[words[0] == "bench"]
        if name == "annotate":
            annotate(words[1])
        elif "ray" in words or words == ["build", "trams"]:  # These need a cluster, or a live service.
            cli_here(*words, "--dry-run")
        elif name == "init":
            cli_here(*words, "--backbone", SMALL_MODEL)
            if "commons" in words:
                write_recipe(Path(words[1]), source={"contact": "me@example.org"})
        else:
            more = ["--dry-run"] if name in ESTIMATED and "queue" not in words else SHORTENED.get(name, [])
            if name == "fetch":
                more = ["--allow-private"]
            done = cli_here(*words, *more)
            assert done.stdout or done.stderr, words


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw_sample(Path("photos"))
    shutil.copytree("photos/images/lamp", "new-photos")
    printed = " ".join(cli_here(*words).stdout for block in blocks(TUTORIAL) for words in block)
    shown = re.findall(r"(?s)```\n((?:The model is|Retrain on).*?)```", TUTORIAL.read_text())
    assert len(shown) == 2

    def wording(text):
        """Another processor may move a figure in its last digit."""
        return re.sub(r"\d+(\.\d)?%|\d+\.\d", "N", " ".join(text.split()))

    for text in shown:
        assert wording(text) in wording(printed)
    assert Path("my-classifier", "config.json").exists()
