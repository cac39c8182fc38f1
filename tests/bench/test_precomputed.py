"""Workspaces of embeddings alone, in periods shorter than a year, through the commands."""

import json
import shutil

import numpy as np
import pytest

from support.workspaces import build, write_manifest, write_recipe
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.data.readers.release import read_release
from vct107_bench.models.model_file import SavedModel


def archive(root, quarters=3, seed=0):
    """Build a workspace of images from each quarter's 10th day. The class "ant" comes in the third."""
    rng, rows, vectors = np.random.default_rng(seed), [], []
    for quarter in range(quarters):
        for code, label in enumerate(["bee", "cow", "ant"] if quarter > 1 else ["bee", "cow"]):
            for n in range(20 + 10 * code):
                rows.append(
                    {"id": f"{label}{quarter}-{n}", "label": label, "date": f"2024-{3 * quarter + 1:02}-10"}
                )
                vectors.append(5 * np.eye(32)[code] + rng.normal(size=32))
    root.mkdir()
    write_manifest(root / "table.csv", rows)
    np.save(root / "vectors.npy", np.array(vectors, np.float32))
    source = {"kind": "manifest", "path": "table.csv", "embeddings": "vectors.npy"}
    build(write_recipe(root, periods="quarter", source=source, label={"mode": "trusted"}))
    return root


@pytest.fixture(scope="module")
def _quarters(tmp_path_factory):
    return archive(tmp_path_factory.mktemp("quarters") / "workspace")


@pytest.fixture
def quarters(_quarters, tmp_path):
    return shutil.copytree(_quarters, tmp_path / "quarters")


def test_rows_keep_their_quarter_and_gaps_come_from_their_dates(quarters):
    timeline = read_release(ReleaseReader(quarters))
    assert timeline.periods == ["2024-Q1", "2024-Q2", "2024-Q3"]
    assert [int(name[3]) for name in timeline.train.id] == timeline.train.period.tolist()
    assert timeline.mean_dates == pytest.approx(2024 + np.array([9.5, 100.5, 191.5]) / 366)


def test_the_studies_of_embeddings_run_and_name_the_new_class(quarters, run, small_study):
    for study, *options in [
        ("temporal",),
        ("continual", "--learner", "ncm"),
        ("drift", "--distance", "energy"),
        ("monitor",),
    ]:
        printed = run("bench", study, quarters, *options, "--preset", "small", "--seeds", 1).stdout
        assert "new in 2024-Q3" in printed, study
    assert (
        "new in 2024-Q3" in small_study("adapt", quarters, "--method", "plain", "--seeds", 1, out=None).stdout
    )
    assert "Looking mislabelled" in small_study("difficulty", quarters, "--part", "queue").stderr
    boards = json.loads(run("leaderboard", quarters, "--json").stdout)
    assert {board["study"]: board["protocol_version"] for board in boards} == dict.fromkeys(
        ["temporal", "continual", "monitor"], 3
    ) | {"drift": 4, "adapt": 2}


@pytest.mark.parametrize(
    "command",
    [
        "bench temporal --method fine-tune",
        "bench temporal --method scratch",
        "bench temporal --method zero-shot",
        "bench temporal --backbone some/model",
        "bench continual --adapter",
        "bench adapt --backbone some/model",
        "bench peft",
        "bench distance",
        "bench curriculum",
        "bench difficulty",
        "bench forgetting",
        "finetune --out adapter",
    ],
)
def test_what_needs_images_says_so_before_any_work(quarters, run, command, monkeypatch):
    monkeypatch.chdir(quarters)
    assert "needs images" in run(*command.split(), quarters, expect=2).stderr
    assert not (quarters / "results").exists()


def test_what_needs_the_network_says_so(quarters, run, colours, tmp_path):
    assert "needs the network itself" in run("bench", "lifetime", quarters, expect=2).stderr
    model = tmp_path / "model.npz"
    assert "only workspaces" in run("fit", quarters, model).stderr
    for command in [("predict", model, colours), ("monitor", model, colours), ("fit", colours, model)]:
        assert "no backbone to embed images" in run(*command, expect=2).stderr


def test_a_model_follows_a_file_of_embeddings_that_grows_and_no_other(quarters, run, tmp_path):
    run("fit", archive(tmp_path / "earlier", quarters=2), model := tmp_path / "model.npz")
    other = archive(tmp_path / "other", seed=1)
    assert "another backbone" in run("fit", other, model, expect=2).stderr
    assert len(json.loads(run("monitor", model, quarters, "--period", "2024q3", "--json").stdout)) == 2
    assert "Added 1 class: ant" in run("fit", quarters, model).stdout
    updated, timeline = SavedModel.read(model), read_release(ReleaseReader(quarters))
    predicted = np.array(updated.metadata.labels)[updated.learner.predict(timeline.test.embeddings())]
    assert np.mean(predicted == [name[:3] for name in timeline.test.id]) > 0.95
