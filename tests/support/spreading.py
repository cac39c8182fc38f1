"""Builds in several processes: shards side by side, and a real Ray cluster of two nodes on loopback."""

import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from support.forking import fork_command
from support.workspaces import contents, funnel
from vct107.workspace.folder import WorkspaceFolder

_WATCHER = """
import os, sys

def note(event, arguments):
    if event == "import" and arguments[0] in ("faiss", "torch"):
        with open(os.path.join(os.path.dirname(__file__), f"{os.getpid()}.loaded"), "a") as file:
            print(arguments[0], file=file)

sys.addaudithook(note)
"""


def start(*arguments, **options):
    command = [sys.executable, "-m", "vct107", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


class Forked:
    """A command in a process of its own, forked from one that has only done the slow imports."""

    def __init__(self, log, *arguments):
        log.touch()
        self.said, self._process = log.read_text, fork_command(arguments, partial(_log_to, log))

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def communicate(self, timeout=None):
        self._process.join(timeout)
        return None, self.said()


def _log_to(log):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    os.dup2(os.open(log, os.O_WRONLY), 2)


def starting_with(code, folder):
    """Return an environment in which every Python process first runs `code`, and finds these helpers."""
    (folder / "sitecustomize.py").write_text(code)
    path = [folder, Path(__file__).parents[1], *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, path)))}


def watching_imports(folder):
    """Return an environment, and a function that lists which of faiss and torch each process in it loaded."""
    environment = starting_with(_WATCHER, folder)
    return environment, lambda: sorted(sorted({*log.read_text().split()}) for log in folder.glob("*.loaded"))


def ended(process, expect=0):
    said = process.communicate(timeout=3000)[1]
    assert "Traceback" not in said, said
    assert process.returncode == expect, said
    return said


def shards(root, n, *flags, expect=0):
    """What each said."""
    return [ended(p, expect) for p in [start("build", root, "--shard", f"{i}/{n}", *flags) for i in range(n)]]


def assert_built_alike(root, other):
    assert contents(root / "release") == contents(other / "release")
    assert funnel(root) == funnel(other)
    for cell, twin in zip(*(WorkspaceFolder.open(r).cells() for r in (root, other)), strict=True):
        assert cell.record("cluster") == twin.record("cluster")  # It covers every distance, to the last bit.


def wait_for(condition, process, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def ray_cluster():
    """Gives the environment for a build, and a function that kills the second node. Each has one core."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # It keeps Ray on the loopback address.
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # Or Ray writes one into the home folder.
        from ray._private.node import Node
        from ray.cluster_utils import Cluster

        # That server asks the clouds' metadata addresses where it runs, even with its statistics off.
        patch.setattr(Node, "start_api_server", lambda *_, **__: None)
        node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100_000_000}
        checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        cluster = Cluster(True, head_node_args=node | {"_system_config": checks})
        try:
            second = cluster.add_node(**node)
            environment = os.environ | {"RAY_ADDRESS": cluster.address}
            yield environment, lambda: cluster.remove_node(second, allow_graceful=False)
        finally:
            cluster.shutdown()
