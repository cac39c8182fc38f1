"""Whole builds of flickr-flowers, served on loopback as Flickr, Commons and YFCC100M serve their photos."""

import hashlib
import json
import random
import shutil
import time
from collections import Counter

import pytest

from support.hosts import Answer, Server, calls_during_pauses, most_at_once
from support.killing import kill_build
from support.services import Flaky, World, shots_of
from support.sources import everything_in, workspace_on
from support.workspaces import FLOWERS_RECIPE, cli, contents, funnel, real_data, released, write_recipe

pytestmark = [pytest.mark.acceptance, pytest.mark.xdist_group("services")]

DOWNLOAD = {"timeout_s": 8, "retries": 7, "backoff_s": 0.25, "patience_s": 120, "requests_per_second": 100}


@pytest.fixture(scope="module")
def _world():
    with Server() as server:
        yield World(server, shots_of(real_data("flickr-flowers") / "manifest.csv"))


@pytest.fixture
def world(_world):
    _world.server.respond, _world.server.log, _world.special = _world, [], {}
    return _world


def workspace(kind, root, world):
    return workspace_on(kind, root / "flowers", world, **FLOWERS_RECIPE, download=DOWNLOAD)


@pytest.fixture(scope="module")
def faultless(_world, tmp_path_factory):
    root = workspace("flickr", tmp_path_factory.mktemp("faultless"), _world)
    _world.server.log = []
    cli("build", root)
    print(f"faultless: {len(_world.server.log):,} requests", cli("status", root).stdout, sep="\n")
    return root


def test_faults_and_two_kills_give_the_faultless_release_within_the_limits(faultless, world, tmp_path):
    server, root = world.server, workspace("flickr", tmp_path, world)
    server.respond, started = Flaky(world, 0.2, retry_after_s=1), time.monotonic()
    kill_build(root, "*/replies/*", 30)
    kill_build(root, "*/pictures/*.arrow", 20)
    cli("build", root, "--until", "download")
    seconds = time.monotonic() - started
    cli("build", root)
    assert contents(root / "release") == contents(faultless / "release")
    answers = [call.answer for call in server.log]
    faults = Counter(a.fault or ("code 105" if b'"code": 105' in a.body else a.status) for a in answers)
    del faults[200]
    arrivals = sorted(call.arrived for call in server.calls("/pictures/"))
    busiest_second = max(sum(at <= other < at + 1 for other in arrivals[n:]) for n, at in enumerate(arrivals))
    print(
        f"{len(answers):,} requests in {seconds:.0f} s, {len(server.calls('/rest/'))} to the API; faults: "
        f"{dict(faults)}; at most {most_at_once(server.log)} at once and {busiest_second} in a second"
    )
    assert len(faults) == 7
    assert calls_during_pauses(server.log, grace_s=0.25) == []
    assert most_at_once(server.calls("/rest/")) == 1
    assert most_at_once(server.log) <= 8
    assert busiest_second <= DOWNLOAD["requests_per_second"] + 8  # Those under way may arrive late.


@pytest.mark.parametrize("kind", ["commons", "yfcc"])
def test_a_source_without_a_key_builds_a_release(kind, world, tmp_path):
    root = write_recipe(workspace(kind, tmp_path, world), periods=["2010-2012"])
    cli("build", root)
    stages, rows = funnel(root), released(root)
    print(f"{kind}: {stages['download']['kept']:,} downloaded, {len(rows):,} released")
    assert stages["download"]["kept"] == sum(2010 <= shot.year <= 2012 for shot in world.shots)
    assert Counter(row["label"] for row in rows if row["split"] == "test") == {
        shot.label: 3 * 8 for shot in world.shots
    }
    for row in rows:
        assert row["sha256"] == hashlib.sha256(world.by_id[row["id"]].data).hexdigest()
        assert row["attribution"]


def test_fetch_reports_exactly_the_dead_tenth_and_the_rest_is_benchmarked(faultless, world, tmp_path):
    rows = released(faultless)
    dead = {row["id"] for row in random.Random(0).sample(rows, len(rows) // 10)}
    world.special = dict.fromkeys(dead, Answer(status=404))
    report = json.loads(cli("fetch", faultless / "release", tmp_path, "--allow-private", "--json").stdout)
    assert sorted(photo["id"] for photo in report["photos"]) == sorted(dead)
    assert released(tmp_path) == [row for row in rows if row["id"] not in dead]
    assert len(world.server.log) == len(rows)
    records = json.loads(cli("bench", "temporal", tmp_path, "--json").stdout)
    print(f"{len(dead)} of {len(rows):,} dead", cli("leaderboard", tmp_path).stdout, sep="\n")
    matrices = [record for record in records if record["protocol"] == "period-matrix"]
    assert min(record["metrics"]["in_domain"] for record in matrices) >= 0.94


def test_no_file_holds_a_removed_owners_pictures_or_urls(faultless, world, tmp_path):
    root = shutil.copytree(faultless, tmp_path / "copy")
    cli("build", write_recipe(root, export={"pixels": True}))
    owner, _ = Counter(row["owner"] for row in released(root)).most_common(1)[0]
    own = [shot for shot in world.shots if shot.owner == owner and 2007 <= shot.year <= 2015]
    # A picture's last bytes are those that the release keeps, too, when it strips the metadata.
    traces = [trace for shot in own for trace in (shot.data[-500:], world.url(shot).encode())]
    everything = everything_in(root)
    assert all(trace in everything for trace in traces)
    started = time.monotonic()
    print(cli("remove", root, "--owner", owner).stdout, f"in {time.monotonic() - started:.1f} s")
    for _ in range(2):
        everything = everything_in(root)
        assert not [trace for trace in traces if trace in everything]
        cli("build", root)
