"""The process that checks a long download's small images gives the answers of the one decoder."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.hosts import picture
from support.services import World, shots
from support.sources import workspace_on
from support.workspaces import build, cli_here
from vct107.net import checker
from vct107.utils.errors import ImageError
from vct107.utils.images import decode_once


@pytest.fixture
def processes(monkeypatch):
    """The processes that were started, each after five images."""
    started, start = [], checker._start_process
    monkeypatch.setattr(checker, "_IMAGES_WITHOUT_A_PROCESS", 5)
    monkeypatch.setattr(checker, "_start_process", lambda: started.append(start()) or started[-1])
    return started


def outcome(decode, data):
    try:
        return decode(data)
    except ImageError as error:
        return error.reason


def test_each_thread_gets_the_answer_for_its_own_file(processes, monkeypatch):
    odd = [picture(1, size=64)[:2000], picture(2, size=120), b"\xff\xd8 nonsense", picture(3, "PNG")]
    files = [picture(n, size=8 + n % 50) for n in range(200)] + odd
    expected = [outcome(lambda data: decode_once(data, 0.01), data) for data in files]
    assert expected[-4:-1] == ["damaged", "too_many_pixels", "not_a_picture"]
    decoded_here = []
    monkeypatch.setattr(checker, "decode_once", lambda *given: decoded_here.append(1) or decode_once(*given))
    with closing(checker.Checker(0.01)) as checking, ThreadPoolExecutor(16) as threads:
        assert list(threads.map(lambda data: outcome(checking.decode, data), files)) == expected
    assert len(decoded_here) == 5 + 1
    assert [process.wait(60) for process in processes] == [0]
    assert checking.decode(files[0]) == expected[0]  # A request may end after its download has stopped.


def test_a_checker_that_dies_stops_the_build_and_no_image_is_blamed(processes, server, tmp_path):
    world = World(server, shots(["cat"], [2010], 20))
    root = workspace_on("manifest", tmp_path / "workspace", world, download={"per_host": 1})

    def kill_at_the_tenth(call):
        if len(server.log) == 10:
            processes[0].kill()
            processes[0].wait()
        return world(call)

    server.respond = kill_at_the_tenth
    assert "checks images died" in cli_here("build", root, "--until", "download", expect=1).stderr
    assert build(root, "download")["download"] == {"in": 20, "kept": 20, "pending": 0, "rejected": {}}
    assert len(server.log) == 21
