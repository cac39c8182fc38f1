"""`monitor` and `score` take any classifier."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from support.classifiers import save_vit_classifier
from support.studies import draw
from support.workspaces import released
from vct107 import InputError, open_image
from vct107_bench import finetune, fit, load_model, monitor, score

CLASSES = ["boat", "lamp", "tree"]


def file_of(workspace, row):
    return workspace / "photos" / "images" / row["label"] / f"{row['id']}.jpg"


@pytest.fixture(scope="module")
def oracle(reference):
    """A function that knows each image's label, with the classes in sorted order."""
    known = {open_image(file_of(reference, row)).tobytes(): row["label"] for row in released(reference)}
    return lambda images: np.eye(3)[[CLASSES.index(known[image.tobytes()]) for image in images]]


def test_a_model_is_scored_as_a_file_of_its_predictions_is(reference, oracle, tmp_path):
    tested = [row for row in released(reference) if row["split"] == "test"]
    swapped = {"boat": "boat", "lamp": "tree", "tree": "lamp"}
    lines = [f"{row['id']},{swapped[row['label']]}" for row in tested]
    (file := tmp_path / "log.csv").write_text("\n".join(["id,predicted", *lines]))

    def record(**options):
        return score(reference, method="mine", out=tmp_path / "out", **options).records[0]

    by_model, by_file = record(model=oracle, classes="Boat,Tree,Lamp"), record(file=file)
    assert (by_model.metrics, by_model.predictions) == (by_file.metrics, by_file.predictions)
    assert by_model.metrics["mean"] == pytest.approx(1 / 3)
    assert record(model=oracle).metrics["mean"] == 1
    assert record(model=oracle, classes="boat,lamp,jay").metrics["mean"] == pytest.approx(2 / 3)
    for options in ({}, {"model": oracle, "file": file}, {"model": oracle, "study": "continual"}):
        with pytest.raises(InputError, match="file"):
            record(**options)


def test_a_fit_model_is_scored_unless_it_has_learned_a_test_image(reference, tmp_path, run):
    fitted, flags = fit(reference, tmp_path / "first.npz", period="2008"), ("--out", tmp_path / "out")
    (record,) = json.loads(run("score", reference, "--model", fitted.path, *flags, "--json").stdout)
    assert record["method"] == "first"
    assert record["details"]["matrix"][0] == pytest.approx(fitted.test_accuracy.iloc[0].tolist())
    row = next(row for row in released(reference) if row["split"] == "test")
    (folder := tmp_path / "new" / row["label"]).mkdir(parents=True)
    shutil.copy(file_of(reference, row), folder)
    fit(folder.parent, fitted.path)
    assert "learned 1 test image" in run("score", reference, "--model", fitted.path, *flags, expect=2).stderr


def test_in_a_workspace_the_reference_is_an_earlier_period(reference, oracle, tmp_path):
    """A classifier that is always right sorts that period as `fit` does, by its labels."""
    own = monitor(fit(reference, tmp_path / "model.npz", period="2008").path, reference).to_pandas()
    found, columns = monitor(oracle, reference).to_pandas(), ["photos", "share_before", "share_now"]
    assert found.set_index("label").loc[own["label"], columns].to_numpy() == pytest.approx(
        own[columns].to_numpy()
    )
    with pytest.raises(InputError, match="2021 would be compared with itself"):
        monitor(oracle, reference, reference_period=2021)
    backwards = monitor(oracle, reference, reference_period="2021", period="2008", budget=3)
    earlier = {row["id"] for row in released(reference) if row["period"] == "2008"}
    assert len(earlier.intersection(backwards.to_pandas()["to_label"].sum())) == 3


def test_a_folder_needs_a_reference_and_shows_the_class_that_changed(tiny, tmp_path, run, monkeypatch):
    monkeypatch.setattr("vct107_bench.models.folders.COPY_COSINE", 1.0)  # A tiny backbone sees all as alike.
    old, new = draw(tmp_path / "old", 2, 60), draw(tmp_path / "new", 2, 60, seed=1)
    for path in new.glob("=class1/*"):
        Image.open(path).point(lambda value: min(255, value + 25)).save(path)

    def redness(images):
        return np.eye(2)[[int(np.asarray(image)[..., 0].mean() > 125) for image in images]]

    result = monitor(redness, new, reference=old, encoder=tiny, classes="grey,red")
    assert result.alarms == ["red"]
    with pytest.raises(InputError, match="A reference needs two classes"):
        monitor(redness, new, reference=old / "=class0", encoder=tiny)
    save_vit_classifier(tmp_path / "vit")
    assert "with --reference" in run("monitor", tmp_path / "vit", new, expect=2).stderr


def test_an_adapters_reference_leaves_out_what_it_did_not_learn_of_its_period(reference, tiny, tmp_path, run):
    adapter = finetune(reference, model=tiny, budget=800, epochs=1, out=tmp_path / "adapter").path
    train = [
        row["sha256"] for row in released(reference) if (row["period"], row["split"]) == ("2021", "train")
    ]
    learned = load_model(adapter).has_learned(train).sum()
    assert 0 < learned < len(train)
    said = run("monitor", adapter, reference, "--period", "2008").stderr
    assert f" {learned} images of 2021" in said
