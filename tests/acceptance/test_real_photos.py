"""Whole builds of the two real photo sets."""

import json
import shutil
import time

import datasets
import numpy as np
import pytest

import vct107
from support.killing import MID_STAGE, kill_build
from support.models import cosines, plain_features
from support.spreading import ended, ray_cluster, shards, start, wait_for
from support.workspaces import (
    FLOWERS_RECIPE,
    SMALL_MODEL,
    assert_adds_up,
    cli,
    contents,
    read_manifest,
    real_data,
    rejected,
    write_recipe,
    written,
)
from vct107.workspace.release_reader import ReleaseReader

pytestmark = [pytest.mark.acceptance, pytest.mark.xdist_group("real_photos")]


def workspace(root, data, **changes):
    source = {"kind": "manifest", "path": str(real_data(data) / "manifest.csv")}
    return write_recipe(write_recipe(root, **FLOWERS_RECIPE, source=source), **changes)


def stages(root):
    found = json.loads(cli("status", root, "--json").stdout)["stages"]
    assert_adds_up(found)
    return found


@pytest.fixture(scope="module")
def flowers(tmp_path_factory):
    root = workspace(tmp_path_factory.mktemp("flowers"), "flickr-flowers")
    started = time.monotonic()
    cli("build", root)
    print(f"built in {time.monotonic() - started:.0f} s", cli("status", root).stdout, sep="\n")
    return root


def test_flowers_keeps_five_classes_and_a_probe_passes_94_percent(flowers):
    assert stages(flowers)["collect"]["in"] == 3670
    for config in ["default", *FLOWERS_RECIPE["periods"]]:
        test = datasets.load_dataset(str(flowers / "release"), config, split="test")
        assert test.features["label"].names == ["daisy", "dandelion", "roses", "sunflowers", "tulips"]
        assert test.num_rows == 5 * 8 * (9 if config == "default" else 3)
    records = json.loads(cli("bench", "temporal", flowers, "--json").stdout)
    print(cli("bench", "temporal", flowers).stdout)
    assert min(record["metrics"]["in_domain"] for record in records[:4]) >= 0.94


def test_flowers_killed_in_every_stage_gives_the_same_release(flowers, tmp_path):
    root = workspace(tmp_path, "flickr-flowers")
    for stage, write in MID_STAGE.items():
        kill_build(root, *write)
        assert stage == "collect" or stages(root)[stage]["pending"] > 0
    cli("build", root)
    assert contents(root / "release") == contents(flowers / "release")


def test_a_rerun_of_flowers_does_no_work_and_a_threshold_embeds_nothing(flowers, tmp_path):
    root = shutil.copytree(flowers, tmp_path / "copy")
    everything, packs = written(root), written(root, "*.arrow")
    cli("build", root)
    assert written(root) == everything
    cli("build", write_recipe(root, dedup={"other_owner_threshold": 0.9}))
    assert written(root, "*.arrow") == packs
    assert stages(root)["dedup"]["kept"] < stages(flowers)["dedup"]["kept"]
    print("duplicates with both thresholds at 0.9:", stages(root)["dedup"]["rejected"])


def test_every_released_flower_has_the_vector_of_plain_transformers(flowers):
    folder, built = real_data("flickr-flowers"), ReleaseReader(flowers)
    path_of = {row["id"]: folder / row["path"] for row in read_manifest(folder / "manifest.csv")}
    scores = []
    for split in ("train", "test"):
        rows = built.rows(None, split)
        expected = plain_features(SMALL_MODEL, [path_of[id] for id in rows["id"].to_pylist()])
        scores += cosines(built.embeddings(rows), expected).tolist()
    print(f"{built.encoder}: least cosine {min(scores):.5f}, mean {np.mean(scores):.5f}, of {len(scores)}")
    assert min(scores) >= 0.999


def test_the_default_model_has_the_vectors_of_plain_transformers():
    folder = real_data("flickr-flowers")
    paths = [folder / row["path"] for row in read_manifest(folder / "manifest.csv")[::15]]
    encoder = vct107.Encoder()
    scores = cosines(encoder.encode(paths), plain_features("facebook/dinov2-base", paths))
    print(f"dinov2-base in {encoder.precision}: least cosine {scores.min():.5f} of {len(scores)}")
    assert scores.min() >= 0.999


@pytest.mark.parametrize("spread", ["workers", "shards", "ray"])
def test_flowers_give_one_release_wherever_they_are_built(flowers, spread, tmp_path):
    root, started = workspace(tmp_path, "flickr-flowers"), time.monotonic()
    if spread == "workers":
        cli("build", root, "--workers", 2)
    elif spread == "shards":
        shards(root, 3)
        cli("build", root)
    else:
        with ray_cluster() as (environment, kill_node):
            running = start("build", root, "--executor", "ray", env=environment)
            wait_for(lambda: len(list(root.glob("store/cells/*/embed.parquet"))) >= 10, running, 1000)
            kill_node()
            assert len(list(root.glob("store/cells/*/embed.parquet"))) < 45
            ended(running)
    print(f"{spread}: {time.monotonic() - started:.0f} s")
    assert contents(root / "release") == contents(flowers / "release")


def test_search_results_without_owners_build_and_name_the_dropped_class(tmp_path):
    root = workspace(
        tmp_path,
        "flickr-search",
        name="search",
        periods=["2010-2012", "2013-2015", "2016-2018"],
        split={"test_per_year": 4, "min_train_per_year": 5},
    )
    said = cli("build", root).stderr
    print(cli("status", root).stdout, cli("bench", "temporal", root).stdout)
    assert "each is its own owner" in said
    assert "Dropped class 'monkey'" in said
    assert stages(root)["collect"]["rejected"]["no_date"] == 2
    assert {rejected(root)[label, "44002917831"]["reason"] for label in ("bike", "motorbike")} == {
        "several_labels"
    }
    assert len(ReleaseReader(root).release.labels) == 7
