"""The pipeline from Python, with public names only."""

import doctest
import json
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision import transforms

import vct107
from support.archives import archive, rows_of
from support.models import save_tiny_dinov2
from support.workspaces import cli_here, contents, read_manifest, write_recipe, written

ROWS = [row for label in ("boat", "tree") for row in rows_of(label, ["2010", "2020"], 30)]


@pytest.fixture
def frame():
    return pd.DataFrame(ROWS).assign(site=lambda rows: rows.index % 3)


@pytest.fixture
def embeddings():
    return np.random.default_rng(0).normal(size=(len(ROWS), 32))


@pytest.fixture
def root(tmp_path, frame, embeddings):
    vct107.init(tmp_path / "set", data=frame, embeddings=embeddings)
    vct107.build(str(tmp_path / "set"))
    return tmp_path / "set"


def test_rows_and_embeddings_come_back_in_one_order(root, frame, embeddings):
    workspace, row_of = vct107.Workspace.open(root), {image_id: row for row, image_id in enumerate(frame.id)}
    for selection, expected in [({}, 120), ({"period": 2020}, 60), ({"period": "2010", "split": "test"}, 12)]:
        rows, X = workspace.to_pandas(**selection), workspace.embeddings(**selection)
        original = [row_of[image_id] for image_id in rows.id]
        assert len(rows) == expected
        assert np.array_equal(X, embeddings[original].astype(np.float32))
        assert list(rows.label) == list(frame.label[original])
        assert list(rows.site) == list(frame.site[original].astype(str))
    assert {*rows.split} == {"test"}


def test_the_functions_return_what_the_commands_print_and_print_nothing(root, capsys):
    capsys.readouterr()
    status, built, dry = vct107.status(root), vct107.build(root), vct107.build(root, dry_run=True)
    assert vct107.remove(root, photo="boat-2010-0") == {"removed": 1, "copies": 0}
    assert capsys.readouterr().out == ""
    assert (status["stages"], dry["images"]) == (built["stages"], 120)
    assert vct107.status(root) == json.loads(cli_here("status", root, "--json").stdout)
    assert vct107.status(root) == vct107.Workspace.open(root).status()
    assert [entry["reason"] for entry in vct107.status(root, rejected=True)] == ["removed"]


def test_the_status_says_what_has_put_a_build_out_of_date(tmp_path, frame, embeddings):
    def reasons():
        notes = vct107.status(tmp_path / "set")["notes"]
        return [note.split(" since")[0] for note in notes if "last build" in note]

    frame.to_csv(tmp_path / "rows.csv", index=False)
    np.save(tmp_path / "vectors.npy", embeddings)
    vct107.init(tmp_path / "set", data=tmp_path / "rows.csv", embeddings=tmp_path / "vectors.npy")
    assert not reasons()
    vct107.build(tmp_path / "set")
    assert not reasons()
    frame.assign(site="north").to_csv(tmp_path / "rows.csv", index=False)
    assert reasons() == ["The source's files have changed"]
    write_recipe(tmp_path / "set", source={"path": str((tmp_path / "rows.csv").rename(tmp_path / "new.csv"))})
    assert reasons() == ["The source, the periods or the classes in vct107.toml have changed"]


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(date=pd.to_datetime(rows.date)),
        lambda rows: rows.assign(date=pd.to_datetime(rows.date).dt.tz_localize("UTC")),
        lambda rows: rows.assign(date=pd.to_datetime(rows.date).dt.to_period("M")),
        lambda rows: rows.assign(date=rows.date.astype(int)),
        lambda rows: rows.assign(label=rows.label.astype("category"), note=[1, "a", None] * 40),
        lambda rows: rows.set_index("id"),
        lambda rows: rows.set_axis(range(500, 620)),
    ],
    ids=["datetime", "time zone", "period", "year", "category", "named index", "other index"],
)
def test_a_dataframe_is_taken_as_pandas_users_have_it(tmp_path, frame, embeddings, change):
    vct107.init(tmp_path, data=change(frame), embeddings=torch.from_numpy(embeddings))
    vct107.build(tmp_path)
    rows = vct107.Workspace.open(tmp_path).to_pandas()
    assert {*zip(rows.id, rows.label, rows.year, strict=True)} == {
        (row["id"], row["label"], int(row["date"])) for row in ROWS
    }


def test_paths_in_a_dataframe_start_at_the_current_folder(reference, tmp_path, monkeypatch):
    rows = pd.DataFrame(read_manifest(reference / "photos" / "manifest.csv"))
    monkeypatch.chdir(reference / "photos")
    vct107.init(tmp_path, data=rows.assign(path=rows.path.map(Path)))
    monkeypatch.chdir(tmp_path)
    assert vct107.build(tmp_path, until="download")["stages"]["download"]["kept"] == len(rows)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda root, rows, X: vct107.init(root, data=rows, embeddings=X[:5]), "a row for each row"),
        (lambda root, rows, X: vct107.init(root, data=[1, 2]), "DataFrame, not list"),
        (lambda root, rows, X: vct107.init(root, embeddings=X), "need the table"),
        (lambda root, rows, X: vct107.build(root, until="embedd"), "Did you mean embed"),
        (lambda root, rows, X: vct107.build(root, workers=0), "from 1 to 1024"),
        (lambda root, rows, X: vct107.build(root, executor="slurm"), "local, ray"),
        (lambda root, rows, X: vct107.remove(root), "Say what to remove"),
    ],
)
def test_a_wrong_call_is_named_and_writes_nothing(tmp_path, frame, embeddings, call, message):
    with pytest.raises(vct107.InputError, match=message):
        call(tmp_path, frame, embeddings)
    assert contents(tmp_path) == {}


def test_a_dataframe_replaces_no_file_of_the_user(tmp_path, frame):
    (tmp_path / "table.parquet").write_text("mine")
    with pytest.raises(vct107.InputError, match="exists already"):
        vct107.init(tmp_path, data=frame)
    assert contents(tmp_path) == {"table.parquet": b"mine"}


def test_another_backbone_embeds_each_image_once(built, tmp_path):
    workspace, tiny = vct107.Workspace.open(built), str(save_tiny_dinov2(tmp_path / "tiny"))
    X = workspace.embeddings(split="test", backbone=tiny)
    direct = vct107.Encoder(tiny).encode(workspace.images(split="test"))
    assert np.allclose(X, direct, atol=1e-5)
    assert X.shape[1] != workspace.embeddings(split="test").shape[1]
    before = written(built, "*.arrow")
    assert np.array_equal(vct107.Workspace.open(built).embeddings(split="test", backbone=tiny), X)
    assert written(built, "*.arrow") == before


def test_an_encoder_takes_a_module_and_leaves_it_as_it_was():
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.AdaptiveAvgPool2d(1)
    )
    transform = transforms.Compose([transforms.Resize((16, 16)), transforms.ToTensor()])
    images = [Image.new("RGB", (20, 30), colour) for colour in ("red", "teal")]
    X = vct107.Encoder(model, transform=transform, device="cpu").encode(images)
    assert model.training
    assert all(parameter.requires_grad for parameter in model.parameters())
    expected = model.eval()(torch.stack([*map(transform, images)])).flatten(1)
    assert np.allclose(X, expected.detach(), atol=1e-6)
    with pytest.raises(vct107.InputError, match="needs its transform"):
        vct107.Encoder(model)


def test_messages_go_through_logging(root, caplog, capsys):
    vct107.build(root)
    assert "The release is in" in caplog.text
    assert {record.name for record in caplog.records} == {"vct107"}
    capsys.readouterr()
    with caplog.at_level(logging.WARNING, "vct107"):
        vct107.build(root)
    assert capsys.readouterr().err == ""


def test_a_program_with_its_own_logging_sees_each_message_once(root):
    code = "import logging, sys, vct107; logging.basicConfig(format='LOG %(message)s')\n"
    code += "vct107.build(sys.argv[1])"
    said = subprocess.run(
        [sys.executable, "-c", code, root], capture_output=True, text=True, check=True
    ).stderr
    assert said.count("The release is in") == said.count("LOG The release is in") == 1


@pytest.mark.parametrize(
    "name",
    ["init", "build", "status", "fetch", "remove", "Workspace", "Encoder", "load_dataset", "open_image"],
)
def test_the_docstrings_example_runs(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    vct107.build(archive(tmp_path / "my-set", ROWS))
    example = doctest.DocTestParser().get_doctest(getattr(vct107, name).__doc__, {}, name, None, 0)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0
