"""`fit`, `load_model`, `predict`, `monitor` and `finetune`, called as from a notebook."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from support.workspaces import released
from vct107 import ImageError, InputError
from vct107_bench.learners.registry import LEARNERS
from vct107_bench.models.finetuning.finetune import finetune
from vct107_bench.models.fit import fit
from vct107_bench.models.monitor import monitor
from vct107_bench.models.predict import load_model, predict


@pytest.fixture(scope="module")
def model(colours, tiny, tmp_path_factory):
    return fit(colours, tmp_path_factory.mktemp("fitted") / "model.npz", backbone=tiny).path


@pytest.fixture(scope="module")
def tuned(colours, tiny, tmp_path_factory):
    out = str(tmp_path_factory.mktemp("tuned") / "adapter")
    return finetune(str(colours), model=tiny, budget=np.int64(800), epochs=2, batch=8, lr=0.01, out=out)


def test_fit_returns_what_it_learned_from_a_workspace_and_prints_nothing(reference, tmp_path, capsys, run):
    path = str(tmp_path / "model.npz")
    first, second, third = (
        fit(str(reference), path, period="2008"),
        fit(reference, path),
        fit(reference, path),
    )
    assert capsys.readouterr().out == ""
    assert (first.new_periods, second.new_periods, third.new_periods) == (["2008"], ["2021"], [])
    assert (first.new_classes, second.new_classes) == (["boat", "lamp", "tree"], [])
    assert first.images + second.images == sum(row["split"] == "train" for row in released(reference))
    assert third.images == 0
    assert list(second.test_accuracy.index) == ["before", "after 2021"]
    assert second.test_accuracy.loc["before"].tolist() == first.test_accuracy.loc["after 2008"].tolist()
    printed = run("fit", reference, tmp_path / "other.npz", "--period", "2008").stdout
    assert printed.split()[-2:] == [f"{100 * value:.1f}" for value in first.test_accuracy.iloc[0]]


def test_an_update_from_folders_returns_the_accuracy_before_it(reference, tmp_path):
    path, tested = tmp_path / "model.npz", [row for row in released(reference) if row["split"] == "test"]
    files = [reference / "photos" / "images" / row["label"] / f"{row['id']}.jpg" for row in tested]
    labels = ["boat" if index % 3 == 0 else row["label"] for index, row in enumerate(tested)]
    for file, label in zip(files, labels, strict=True):
        (tmp_path / "new" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / "new" / label)
    expected = np.mean(np.array(load_model(fit(reference, path).path).predict(files)) == labels)
    result = fit(tmp_path / "new", path, period=2024)
    assert (result.new_periods, result.test_accuracy) == (["2024"], None)
    assert result.accuracy == expected < 1
    assert load_model(path).learned_until == "2024-12"


@pytest.mark.parametrize("kind", ["model", "adapter"])
def test_both_kinds_of_model_classify_paths_bytes_and_pillow_images(kind, model, tuned, colours, capsys):
    saved = model if kind == "model" else tuned.path
    classifier, paths = load_model(str(saved)), sorted(colours.glob("*/*.png"))
    assert classifier.labels == sorted({path.parent.name for path in paths})
    probabilities, predictions = classifier.predict_proba(paths), classifier.predict(paths)
    assert probabilities.shape == (len(paths), len(classifier.labels))
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert predictions == [classifier.labels[index] for index in probabilities.argmax(axis=1)]
    forms = [str(paths[0]), paths[0].read_bytes(), Image.open(paths[0]).convert("RGBA")]
    np.testing.assert_allclose(classifier.predict_proba(forms), probabilities[[0, 0, 0]], atol=0.02)
    assert (classifier.predict([]), classifier.predict_proba([]).shape) == ([], (0, len(classifier.labels)))
    table = predict(saved, colours).set_index("path")
    assert table.loc[[*map(str, paths)], "label"].tolist() == predictions
    assert capsys.readouterr().out == ""
    with pytest.raises(InputError, match="takes a list"):
        classifier.predict(paths[0])
    with pytest.raises(ImageError):
        classifier.predict([b"no image"])


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_is_most_sure_of_the_right_class(learner, reference, tmp_path):
    classifier = load_model(fit(reference, tmp_path / "model.npz", learner=learner).path)
    paths = sorted((reference / "photos" / "images").glob("*/*.jpg"))[::6]
    probabilities = classifier.predict_proba(paths)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (
        np.mean(
            [
                classifier.labels[row.argmax()] == p.parent.name
                for row, p in zip(probabilities, paths, strict=True)
            ]
        )
        > 0.7
    )


def test_predict_keeps_a_row_for_every_file_whatever_its_name(model, colours, tmp_path):
    odd = shutil.copy(next(colours.glob("*/*.png")), tmp_path / os.fsdecode(b"\xff.png"))
    (tmp_path / "notes.txt").write_text("no image")
    table = predict(model, tmp_path).set_index("problem")
    assert table["path"].tolist() == [str(tmp_path / "notes.txt"), str(odd)]
    assert table.loc["not_a_picture", "label"] is None


def test_monitor_returns_the_rows_that_the_command_prints(reference, tmp_path, run, capsys):
    path = fit(reference, tmp_path / "model.npz", period=["2008"]).path
    result = monitor(str(path), str(reference), period="2021", budget=5)
    assert capsys.readouterr().out == ""
    printed, table = (
        json.loads(run("monitor", path, reference, "--budget", 5, "--json").stdout),
        result.to_pandas(),
    )
    assert list(table.columns) == list(printed[0])
    assert table["to_label"].tolist() == [entry["to_label"] for entry in printed]
    assert len(table["to_label"].sum()) == 5
    assert result.alarms == [entry["label"] for entry in printed if entry["alarm"]]


def test_finetune_returns_what_it_saved_and_a_second_call_trains_nothing(tuned, colours, tiny, capsys):
    saved, allocations = json.loads((tuned.path / "vct107.json").read_text()), []
    assert tuned.metadata == saved
    assert tuned.accuracy["accuracy"].to_dict() == saved["metrics"]
    assert (tuned.accuracy["low"] < tuned.accuracy["high"]).all()
    assert 0 < tuned.allocation.parameters <= 800
    assert tuned.history.reset_index().to_dict("records") == saved["history"]
    by_class = tuned.by_class[["accuracy", "probe"]].mul(tuned.by_class["images"], axis=0)
    means = by_class.sum() / tuned.accuracy.loc["test", "images"]
    assert means.tolist() == pytest.approx([saved["metrics"]["test"], tuned.probe.metrics["test"]])
    assert tuned.probe.gain == pytest.approx(means["accuracy"] - means["probe"])
    options = {"budget": 800, "epochs": 2, "batch": 8, "lr": 0.01}
    again = finetune(colours, model=tiny, out=tuned.path, on_allocation=allocations.append, **options)
    assert capsys.readouterr().out == ""
    assert (again.metadata, allocations) == (saved, [tuned.allocation])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit("data", "model.npz", shots=0), "shots must be a whole number of 1 or more, not 0"),
        (lambda: fit(np.eye(2), "model.npz"), "data must be a path, not a value of type ndarray"),
        (lambda: predict("model.npz", ["a.jpg"]), "folder must be a path"),
        (lambda: load_model("model.npz"), "model.npz cannot be read"),
        (lambda: monitor("model.npz", "data", budget=2.5), "budget must be a whole number"),
        (lambda: finetune("data", epochs=True), "epochs must be a whole number"),
        (lambda: finetune("data", size=8), "size must be a whole number from 16 to 1,024"),
        (lambda: finetune("data", lr=float("nan")), "lr must be from 1e-09 to 100, not nan"),
        (lambda: finetune("data", lr="0.01"), "lr must be a number"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_written(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        call()
    assert list(tmp_path.iterdir()) == []
