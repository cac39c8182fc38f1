"""Images are embedded while others are downloaded, which changes no release and loses nothing."""

import errno
import io
import re
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager

import pytest

import vct107
from support.hosts import Answer, picture
from support.spreading import Forked, assert_built_alike, ended, ray_cluster, start, wait_for
from support.workspaces import build, cli_here, write_recipe
from vct107.encoder import model as encoder_model
from vct107.encoder.spec import EncoderSpec
from vct107.pipeline import stage_runner
from vct107.stages import embed, overlap
from vct107.stages.base import BuildJob
from vct107.store.packs import EmbeddingPacks, ImagePacks
from vct107.utils import console
from vct107.utils.images import open_stored
from vct107.workspace.folder import WorkspaceFolder

PHOTOS = 6 * 20
ANSWERED = 18  # Of a cell's 20: enough for a first pack.


@pytest.fixture
def stalled(site):
    """A host that answers most of one cell, and then nothing until the function is called."""
    root, server = site
    write_recipe(root, download={"timeout_s": 1200})
    world, goes_on = server.respond, threading.Event()

    def respond(call):
        if server.log.index(call) >= ANSWERED:
            goes_on.wait(300)
        return world(call)

    server.respond = respond
    yield root, server, goes_on.set
    goes_on.set()


@pytest.fixture
def on_decode(monkeypatch):
    """The list holds functions, which are called with the number of each stored image that is embedded."""
    listeners, calls, prepare = [], [], encoder_model.Encoder._prepare

    def watched(encoder, decode):
        if getattr(decode, "func", None) is open_stored:
            calls.append(decode)
            for listener in listeners:
                listener(len(calls))
        return prepare(encoder, decode)

    monkeypatch.setattr(encoder_model.Encoder, "_prepare", watched)
    return listeners


def has_embedded(root):
    return any(root.glob("store/cells/*/embeddings/*/*.arrow"))


def stored(root):
    """The number of images on disk, and that of embeddings."""
    workspace = WorkspaceFolder.open(root)
    keys = {path.name for path in root.glob("store/cells/*/embeddings/*")}
    return (
        sum(len(ImagePacks(cell).arrivals()) for cell in workspace.cells()),
        sum(len(EmbeddingPacks(cell, key).known()) for cell in workspace.cells() for key in keys),
    )


def wait_until_both_are_under_way(root, server, process):
    wait_for(lambda: has_embedded(root) and len(server.log) == ANSWERED + 2, process)
    assert [call.answer for call in server.log[ANSWERED:]] == [None, None]
    assert not any(root.glob("store/cells/*/download.parquet"))


@pytest.mark.parametrize(
    "commands",
    [[[]], [["--workers", 2]], [["--shard", "0/2"], ["--shard", "1/2"]]],
    ids=["one", "workers", "shards"],
)
def test_a_build_killed_while_both_run_gives_the_release_of_one_after_the_other(commands, stalled, tmp_path):
    root, server, go_on = stalled
    running = [Forked(tmp_path / f"{n}.log", "build", root, *flags) for n, flags in enumerate(commands)]
    wait_until_both_are_under_way(root, server, running[0])
    for process in running:
        process.send_signal(signal.SIGKILL)
    for process in running:
        ended(process, -signal.SIGKILL)
    WorkspaceFolder.open(root).locks.wait_for_others()
    n_images, server.log = stored(root)[0], []
    go_on()
    build(root)
    assert_built_alike(root, root.parent / "alone")
    assert len(server.log) == PHOTOS - n_images < PHOTOS


@pytest.mark.acceptance
def test_ray_gives_that_release_after_a_node_and_the_build_are_killed_while_both_run(stalled):
    root, server, go_on = stalled
    with ray_cluster() as (environment, kill_node):
        running = start("build", root, "--executor", "ray", env=environment)
        wait_until_both_are_under_way(root, server, running)
        kill_node()
        running.kill()
        running.communicate()
        go_on()
        ended(start("build", root, "--executor", "ray", env=environment))
    assert_built_alike(root, root.parent / "alone")


def test_ctrl_c_ends_both_and_keeps_what_arrived(stalled, tmp_path):
    root, server, _ = stalled
    running = Forked(tmp_path / "log", "build", root)
    wait_until_both_are_under_way(root, server, running)
    running.send_signal(signal.SIGINT)
    ended(running, 130)
    assert stored(root)[0] == ANSWERED


@pytest.mark.parametrize("error", [KeyboardInterrupt, vct107.Vct107Error])
def test_an_embedding_that_is_cut_short_ends_the_download_and_both_store_their_work(
    error, stalled, on_decode
):
    root, server, _ = stalled

    def fail(n):
        if n == 10:
            while len(server.log) < ANSWERED + 2:
                time.sleep(0.01)
        if n >= 10:
            raise error

    on_decode.append(fail)
    with pytest.raises(error):
        build(root)
    n_images, n_embeddings = stored(root)
    assert n_images == ANSWERED
    assert 0 < n_embeddings <= 9
    assert "download" not in [thread.name for thread in threading.enumerate()]


def test_a_download_that_fails_ends_the_embedding_which_stores_its_work(stalled, on_decode, monkeypatch):
    root, _, go_on = stalled

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def let_the_download_fail(n):
        if n == 5:
            monkeypatch.setattr(ImagePacks, "add", no_room)
            go_on()
        for thread in threading.enumerate():
            if n >= 5 and thread.name == "download":
                thread.join()

    on_decode.append(let_the_download_fail)
    assert "free some space" in cli_here("build", root, expect=1).stderr
    n_images, n_embeddings = stored(root)
    assert 0 < n_embeddings < 16 <= n_images


def test_until_download_embeds_nothing(site):
    root, _ = site
    assert "embed: " not in cli_here("build", root, "--until", "download").stderr
    assert not has_embedded(root)


def test_each_image_is_embedded_and_counted_once(stalled, on_decode, monkeypatch):
    root, _, go_on = stalled
    decoded, counted = [], Counter()
    on_decode += [decoded.append, lambda n: go_on()]

    @contextmanager
    def counting(name, total):
        yield lambda n: counted.update({(name, total): n})

    monkeypatch.setattr(stage_runner, "progress", counting)
    said = cli_here("build", root, "--until", "embed", "--shard", "0/1").stderr
    assert len(decoded) == 6 * 19  # A cell has its placeholder twice.
    assert counted == {("embed", PHOTOS): PHOTOS}
    assert "embed: 120 in, 120 kept\n" in said


def test_a_gpu_gets_whole_cells_so_that_its_batches_are_always_the_same(site, monkeypatch):
    root, _ = site
    given = []

    def embed_missing(cell, wanted, *_):
        given.append(len(wanted))
        return wanted

    monkeypatch.setattr(BuildJob, "encoder_spec", EncoderSpec("model", "1", "fp16", "cuda"))
    for module in (overlap, embed):
        monkeypatch.setattr(module, "embed_missing", embed_missing)
    cli_here("build", root, "--until", "embed", "--shard", "0/1")
    assert given == [19] * 6


def test_fetch_embeds_while_it_downloads_but_no_picture_that_has_changed(stalled, on_decode, tmp_path):
    root, server, go_on = stalled
    respond, downloaded = server.respond, []

    def first_has_changed(call):
        return Answer(picture(1)) if call is server.log[0] else respond(call)

    server.respond = first_has_changed
    on_decode += [lambda n: downloaded.append(len(server.log)), lambda n: go_on()]
    model = WorkspaceFolder.open(root).recipe.embed.model
    report = vct107.fetch(
        root.parent / "alone" / "release", tmp_path / "copy", model=model, allow_private=True
    )
    assert downloaded[0] < report["released"]
    assert (report["changed"], len(downloaded)) == (1, report["present"])


def test_two_bars_at_once_have_a_line_each_on_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with console.progress("download", 7), console.progress("embed", 9):
        shown = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", terminal.getvalue().rpartition("\x1b[2K")[2])
    assert [line.split()[0:3:2] for line in shown.splitlines()] == [["download", "0/7"], ["embed", "0/9"]]
