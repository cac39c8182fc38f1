"""Workers, shards and Ray run the same cell stages, within the same limits, to the same release."""

import os
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

import vct107
from support.hosts import Answer, Server, calls_during_pauses, most_at_once
from support.services import World, shots
from support.sources import workspace_on
from support.spreading import (
    Forked,
    assert_built_alike,
    ended,
    ray_cluster,
    shards,
    start,
    starting_with,
    wait_for,
    watching_imports,
)
from support.workspaces import build, cli, cli_here, funnel, write_recipe
from vct107.executors import ExecutorConfig, Shard
from vct107.executors.ray_cluster import task_resources
from vct107.net.client import RetryableError
from vct107.net.hosts import Hosts
from vct107.net.pauses import Pauses
from vct107.net.schedule import Scheduler, Task
from vct107.net.settings import NetSettings
from vct107.store.locks import Locks
from vct107.workspace.folder import WorkspaceFolder

PHOTOS = 6 * 20

WORKERS_LACK_LOCKS = """
import errno, fcntl, sys

def flock(*_):
    raise OSError(errno.ENOLCK, "No locks available")

if "--multiprocessing-fork" in sys.argv:
    fcntl.flock = flock
"""


def assert_as_one_process(root, server):
    assert_built_alike(root, root.parent / "alone")
    assert Counter(Counter(call.path for call in server.log).values()) == {1: PHOTOS}
    assert most_at_once(server.log) == 2


def test_two_workers_give_the_release_of_one_process_and_none_loads_both_faiss_and_torch(site, tmp_path):
    root, server = site
    environment, loaded = watching_imports(tmp_path)
    cli("build", root.name, "--workers", 2, cwd=root.parent, env=environment)
    assert_as_one_process(root, server)
    assert {*map(tuple, loaded())} == {("faiss",), ("torch",)}


def test_two_builds_at_once_give_one_sound_workspace(site, tmp_path):
    root, server = site
    world, both_are_there = server.respond, threading.Event()

    def once_both_are_there(call):
        both_are_there.wait(60)
        return world(call)

    server.respond = once_both_are_there
    builds = [Forked(tmp_path / f"{n}.log", "build", root) for n in range(2)]
    wait_for(lambda: any("Another build is running" in each.said() for each in builds), builds[0])
    both_are_there.set()
    said = "".join(map(ended, builds))
    assert said.count("Another build is running") == said.count("embed: running") == 1
    assert_as_one_process(root, server)


def test_three_shards_start_on_a_fresh_workspace_and_a_plain_build_finishes(site, tmp_path, capsys):
    root, server = site
    running = [Forked(tmp_path / f"{n}.log", "build", root, "--shard", f"{n}/3") for n in range(3)]
    said = [ended(shard) for shard in running]
    assert all("2 of 6 cells" in text and "embed: 40 in" in text and "cluster: " in text for text in said)
    assert sum("collect: 120 in, 120 kept\n" in text for text in said) == 1
    assert not (root / "release").exists()
    build(root)
    assert "embed: loading" not in capsys.readouterr().err
    assert_as_one_process(root, server)


@pytest.mark.acceptance
def test_ray_gives_the_same_release_although_a_node_is_killed_mid_stage(site):
    root, server = site
    build(root, "download")
    locks = WorkspaceFolder.open(root).locks
    with ray_cluster() as (environment, kill_node):
        with locks.named("encoders"):  # Each node's first task of embed stops here, with its cell in hand.
            running = start("build", root, "--executor", "ray", env=environment)
            wait_for(lambda: len(list(root.glob("store/locks/worker-*"))) == 2, running)
            assert funnel(root)["embed"]["kept"] == 0
            kill_node()
        assert "Ray: 2 nodes" in ended(running)
    assert_as_one_process(root, server)


def test_shards_that_overlap_ask_for_each_url_once_and_keep_one_rate(site):
    root, server = site
    write_recipe(root, download={"per_host": 8, "requests_per_second": 40})
    for process in [start("build", root, "--until", "download", "--shard", s) for s in ("0/2", "0/3", "1/2")]:
        ended(process)
    assert len({call.path for call in server.log}) == len(server.log) == PHOTOS
    assert server.log[-1].arrived - server.log[0].arrived >= (PHOTOS - 5) / 40


def test_a_pause_that_one_shard_is_told_of_holds_for_the_others(site):
    root, server = site
    world, throttle = server.respond, Answer(status=429, headers={"Retry-After": "1.5"})
    # It is the first shard's last request, so that the host is free for the other.
    server.respond = lambda call: throttle if server.log.index(call) == 59 else world(call)
    shards(root, 2, "--until", "download")
    assert len(server.log) == PHOTOS + 1
    assert not calls_during_pauses(server.log, grace_s=0.25)


def test_workers_ask_different_hosts_side_by_side(server, tmp_path):
    world = World(server, shots(["cat"], (2010, 2011), 5))
    root = workspace_on("manifest", tmp_path / "workspace", world)
    with Server(world) as other:
        lines = (tmp_path / "urls.csv").read_text().splitlines(keepends=True)
        (tmp_path / "urls.csv").write_text(
            "".join(lines[:6] + [n.replace(server.url, other.url) for n in lines[6:]])
        )

        def once_both_are_asked(call):
            deadline = time.monotonic() + 10
            while not (server.log and other.log) and time.monotonic() < deadline:
                time.sleep(0.01)
            return world(call) if server.log and other.log else Answer(status=404)

        server.respond = other.respond = once_both_are_asked
        cli("build", root, "--until", "download", "--workers", 2)
    assert funnel(root)["download"]["kept"] == 10


def test_remove_waits_for_a_shard(site):
    root, _ = site
    build(root, "download")
    with WorkspaceFolder.open(root).locks.present():
        removing = start("remove", root, "--photo", "70000001")
        assert "Waiting for them" in removing.stderr.readline()
        assert not (root / "store" / "tombstones.json").exists()
    ended(removing)
    assert funnel(root)["collect"]["rejected"] == {"removed": 1}


@pytest.mark.parametrize("victim", ["build", "worker"])
def test_no_worker_outlives_a_kill_and_the_rerun_goes_on(site, victim):
    root, server = site
    world, locks = server.respond, WorkspaceFolder.open(root).locks
    server.respond = lambda call: Answer(fault="stall")
    running = start("build", root, "--until", "download", "--workers", 2)
    wait_for(lambda: server.log and len(list(root.glob("store/locks/worker-*"))) == 2, running)
    children = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split()
    os.kill(running.pid if victim == "build" else int(children[-1]), signal.SIGKILL)
    said = ended(running, -signal.SIGKILL if victim == "build" else 1)
    assert ("A worker died" in said) == (victim == "worker")
    assert not locks.others_present()
    server.respond = world
    assert build(root, "download")["download"]["kept"] == PHOTOS - 12


def test_a_workers_error_reaches_the_user_as_a_message(site, tmp_path):
    root, _ = site
    environment = starting_with(WORKERS_LACK_LOCKS, tmp_path)
    said = cli("build", root, "--workers", 2, env=environment, expect=2).stderr
    assert "collect: 120 in" in said
    assert "is on a file system without locks" in said


def test_a_shard_with_pending_downloads_fails_and_one_without_cells_does_not(site):
    root, server = site
    server.respond = lambda call: Answer(status=503)
    assert (
        "Still pending: 20"
        in cli_here("build", root, "--shard", "0/9", "--until", "download", expect=1).stderr
    )
    assert "0 of 6 cells" in cli_here("build", root, "--shard", "8/9").stderr


@pytest.mark.parametrize("text", ["3/3", "1", "-1/3", "0/0", "a/b", "", "/3"])
def test_a_wrong_shard_gets_an_example(text):
    with pytest.raises(vct107.InputError, match="such as 0/3"):
        Shard.parse(text)


@pytest.mark.parametrize("flags", [["--only", "split"], ["--resplit"]])
def test_a_shard_runs_no_workspace_stage(unbuilt, flags):
    assert "without --shard" in cli_here("build", unbuilt, "--shard", "0/2", *flags, expect=2).stderr


def test_workers_cannot_all_be_given_one_gpu(unbuilt):
    write_recipe(unbuilt, embed={"device": "cuda:1"})
    assert "CUDA_VISIBLE_DEVICES" in cli_here("build", unbuilt, "--workers", 2, expect=2).stderr


def asked_by(hosts, settings, ask, names):
    tasks = (Task(name, f"http://host.invalid/{name}") for name in names)
    return dict(answer for ended in Scheduler(ask, settings, hosts).run(tasks) for answer in ended)


def test_the_wait_for_a_turn_is_no_outage(tmp_path):
    def ask(url):
        if url.endswith("!"):
            raise RetryableError("HTTP 500")
        return "fine"

    settings = NetSettings(requests_per_second=10, patience_s=0.3, retries=0)
    first, second = (Hosts(settings, Pauses(tmp_path), Locks(tmp_path)) for _ in range(2))
    asked_by(first, settings, ask, "a!")
    asked_by(second, settings, ask, "bcdef")
    assert asked_by(first, settings, ask, "gh") == {"g": "fine", "h": "fine"}


def test_one_worker_finds_an_outage_for_all_and_a_rerun_asks_again(tmp_path):
    def ask(url):
        asked.append(url)
        raise RetryableError("HTTP 429", pause_s=0)

    def hosts(**options):
        return Hosts(settings, Pauses(tmp_path), Locks(tmp_path), **options)

    settings, counts = NetSettings(patience_s=0.05, backoff_s=0.01, per_host=1), []
    for worker in [hosts(), hosts(), hosts(insists=True), None]:
        asked = []
        assert len(asked_by(worker or hosts(), settings, ask, "abcdef")) == 6
        counts.append(bool(asked))
    assert counts == [True, False, True, True]


def test_without_ray_the_extra_is_named(monkeypatch, unbuilt):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(vct107.InputError, match=r"\[ray\]"):
        vct107.build(unbuilt, executor="ray")


@pytest.mark.parametrize("workers", [1, 2])
def test_an_executor_maps_any_function_and_raises_its_error(workers, tmp_path):
    with ExecutorConfig(workers).start() as executor:
        assert sorted(executor.map(abs, [-1, -2, -3])) == [1, 2, 3]
        with pytest.raises(FileNotFoundError):
            list(executor.map(os.stat, [tmp_path / "missing"]))


def test_shards_share_all_units_and_none_twice():
    assert [Shard(number, 3).select("abcdefg") for number in range(3)] == ["adg", "be", "cf"]


def test_a_task_with_torch_takes_one_gpu_and_its_share_of_the_cores():
    nodes = [{}, {"CPU": 4.0}, {"CPU": 64.0, "GPU": 4.0}, {"CPU": 24.0, "GPU": 2.0}]
    assert task_resources(nodes, "auto") == (12, 1)
    assert task_resources(nodes, "cpu") == (4, 0)
    assert task_resources(nodes, None) == (1, 0)
