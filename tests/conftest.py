import dataclasses
import functools
import gc
import os
import shutil

import pytest
from hypothesis import settings

from support.hosts import Server
from support.services import KEY, SECRET, World, shots_of
from support.sources import workspace_on
from support.workspaces import SMALL_MODEL, build, read_manifest, write_manifest, write_recipe

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime themselves.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Keep the garbage collector from walking, again and again, through all that the tests have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _do_not_wait_for_the_disk():
    """A sync matters only if the power fails, and waiting for each takes longer than a small build."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def _private_datasets_cache(tmp_path_factory):
    """One cache for the whole run, so that a release which fooled it would show."""
    import datasets

    datasets.config.HF_DATASETS_CACHE = tmp_path_factory.mktemp("datasets-cache")


@pytest.fixture(scope="session", autouse=True)
def _share_the_small_model():
    """Many tests embed the same pictures. The model loads once, and computes each picture once."""
    from support.models import remember_pictures
    from vct107.encoder import model as encoder_model

    load, make = encoder_model.load_backbone, encoder_model.make_network
    load_once, make_once = functools.cache(load), functools.cache(lambda *a: remember_pictures(make(*a)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            encoder_model, "load_backbone", lambda m, *how: (load_once if m == SMALL_MODEL else load)(m, *how)
        )
        patch.setattr(
            encoder_model,
            "make_network",
            lambda b, *how: (make_once if b.name == SMALL_MODEL else make)(b, *how),
        )
        yield


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """The manifest of the demo's drawn pictures."""
    from vct107_bench.demo.drawing import draw_sample

    return draw_sample(tmp_path_factory.mktemp("drawn") / "new" / "folder")


@pytest.fixture(scope="session")
def _unbuilt(drawn, tmp_path_factory):
    root = tmp_path_factory.mktemp("unbuilt") / "workspace"
    rows = []
    for label in ("boat", "lamp", "tree"):
        for year in ("2008", "2021"):
            cell = [r for r in read_manifest(drawn) if r["label"] == label and r["uploaded"][:4] == year]
            copy = next(row for row in cell if row["id"].endswith("-copy"))
            original = next(row for row in cell if row["id"] == copy["id"].removesuffix("-copy"))
            others = [row for row in cell if row not in (copy, original) and "-reupload" not in row["id"]]
            rows += [original, copy, *others[:8]]
    for row in rows:
        (root / "photos" / row["path"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(drawn.parent / row["path"], root / "photos" / row["path"])
    write_manifest(root / "photos" / "manifest.csv", rows)
    return write_recipe(
        root,
        name="sample",
        periods=["2008", "2021"],
        source={"kind": "manifest", "path": "photos/manifest.csv"},
        embed={"model": SMALL_MODEL},
        label={"mode": "trusted"},
        split={"test_per_year": 2, "min_train_per_year": 3},
    )


@pytest.fixture(scope="session")
def _embedded(_unbuilt, tmp_path_factory):
    root = shutil.copytree(_unbuilt, tmp_path_factory.mktemp("embedded") / "workspace")
    build(root, until="embed")
    return root


@pytest.fixture(scope="session")
def reference(_embedded, tmp_path_factory):
    """A built workspace, to read only: three classes, two years, nine pictures and a copy in each cell."""
    root = shutil.copytree(_embedded, tmp_path_factory.mktemp("reference") / "workspace")
    build(root)
    return root


@pytest.fixture
def unbuilt(_unbuilt, tmp_path):
    return shutil.copytree(_unbuilt, tmp_path / "unbuilt")


@pytest.fixture
def embedded(_embedded, tmp_path):
    return shutil.copytree(_embedded, tmp_path / "embedded")


@pytest.fixture
def built(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "built")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session", autouse=True)
def _only_the_tests_own_key():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLICKR_API_KEY", KEY)
        patch.setenv("FLICKR_API_SECRET", SECRET)
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield


@pytest.fixture(scope="session")
def drawn_shots(_unbuilt):
    """The photos of `reference`, with ids that every service could give."""
    found = shots_of(_unbuilt / "photos" / "manifest.csv")
    return [dataclasses.replace(shot, id=str(80_000_000 + n)) for n, shot in enumerate(found)]


@pytest.fixture(scope="session")
def _online(drawn_shots, tmp_path_factory):
    with Server() as running:
        world = World(running, drawn_shots)
        root = workspace_on("flickr", tmp_path_factory.mktemp("online") / "workspace", world)
        build(root)
        yield root, world


@pytest.fixture
def online(_online, tmp_path):
    """A workspace built from a loopback Flickr, and that Flickr, without faults and with an empty log."""
    root, world = _online
    world.server.respond, world.server.log, world.special = world, [], {}
    return shutil.copytree(root, tmp_path / "online"), world
