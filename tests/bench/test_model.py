"""`fit`, `predict` and `monitor`."""

import csv
import io
import json
import pickle
import shutil
from collections import Counter

import numpy as np
import pytest

from support.archives import archive, rows_of
from support.models import save_tiny_dinov2
from support.workspaces import SMALL_MODEL, build, released, write_recipe
from vct107 import InputError
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.data.readers.release import read_release
from vct107_bench.learners.registry import LEARNERS, make_learner
from vct107_bench.models.model_file import SavedModel


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_model_updated_from_its_file_is_one_that_never_left_memory(reference, tmp_path, run, learner):
    whole, stepwise = tmp_path / "whole.npz", tmp_path / "stepwise"
    run("fit", reference, whole, "--learner", learner)
    run("fit", reference, stepwise, "--learner", learner, "--period", "2008")
    assert "before" in run("fit", reference, stepwise).stdout
    timeline = read_release(ReleaseReader(reference))
    a, b = (
        SavedModel.read(path).learner.decision_function(timeline.test.embeddings())
        for path in (whole, stepwise)
    )
    assert a == pytest.approx(b)
    assert (a.argmax(axis=1) == timeline.test.label).mean() > 0.6


def test_predict_labels_a_folder_and_an_update_from_one_teaches_it(built, tmp_path, run):
    model, folder = tmp_path / "model.npz", tmp_path / "new"
    run("fit", built, model)
    before = model.read_bytes()
    assert "stays as it is" in run("fit", built, model).stderr
    assert model.read_bytes() == before
    tested = [row for row in released(built) if row["split"] == "test"][::2]
    for row in tested:
        (folder / row["label"]).mkdir(parents=True, exist_ok=True)
        shutil.copy(built / "photos" / "images" / row["label"] / f"{row['id']}.jpg", folder / row["label"])
    (folder / "boat" / "notes.txt").write_text("no picture")
    rows = list(csv.DictReader(io.StringIO(run("predict", model, folder).stdout)))
    assert [(row["label"], row["problem"]) for row in rows if row["path"].endswith(".txt")] == [
        ("", "not_a_picture")
    ]
    assert sum(f"/{row['label']}/" in row["path"] for row in rows) >= len(tested) - 1
    assert "of these 6 images" in run("fit", folder, model).stdout
    assert (
        SavedModel.read(model).learner.counts_.sum()
        == sum(row["split"] == "train" for row in released(built)) + 6
    )
    assert "has learned 'new' already" in run("fit", folder, model, expect=2).stderr


def labelled_rightly(run, model, folder):
    rows = json.loads(run("predict", model, folder, "--json").stdout)
    return np.mean([f"/{row['label']}/" in row["path"] for row in rows])


def test_a_model_starts_from_class_folders_and_gains_a_class_from_more(reference, tmp_path, run):
    pictures, model = reference / "photos" / "images", tmp_path / "model.npz"
    for label, folder in {"lamp": "first/lamp", "tree": "first/tree/deep/down", "boat": "more/boat"}.items():
        shutil.copytree(pictures / label, tmp_path / folder)
    assert "held out" in run("fit", tmp_path / "first", model, "--backbone", SMALL_MODEL).stdout
    assert labelled_rightly(run, model, pictures / "boat") == 0
    assert "Added 1 class: boat" in run("fit", tmp_path / "more", model).stdout
    assert SavedModel.read(model).metadata.labels == ["lamp", "tree", "boat"]
    assert labelled_rightly(run, model, pictures) > 0.9


def test_a_class_that_joins_a_workspace_is_added_by_name_and_nothing_is_learned_twice(built, tmp_path, run):
    model, recipe = tmp_path / "model.npz", (built / "vct107.toml").read_text()
    build(write_recipe(built, classes=[{"name": "lamp"}, {"name": "tree"}]))
    run("fit", built, model)
    run("fit", built, frozen := tmp_path / "frozen.npz", "--learner", "no-update")
    (built / "vct107.toml").write_text(recipe)
    build(built)
    assert "Added 1 class: boat" in run("fit", built, model).stdout
    updated = SavedModel.read(model)
    trained = Counter(row["label"] for row in released(built) if row["split"] == "train")
    assert dict(zip(updated.metadata.labels, updated.learner.counts_, strict=True)) == trained
    assert updated.metadata.periods == ["2008", "2021"]
    assert labelled_rightly(run, model, built / "photos" / "images") > 0.9
    assert "cannot add 'boat'" in run("fit", built, frozen, expect=2).stderr


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_that_adds_classes_equals_one_that_knew_of_them(name):
    rng = np.random.default_rng(0)
    early, late = np.tile([1, 3], 10), np.tile(np.arange(5), 6)
    X_early, X_late = (np.eye(8)[y] + 0.3 * rng.normal(size=(len(y), 8)) for y in (early, late))
    grown = make_learner(name, 0).partial_fit(X_early, early)
    before = grown.predict(X_late)
    assert (grown.add_classes([0, 2, 3, 4]).predict(X_late) == before).all()
    foretold = make_learner(name, 0).partial_fit(X_early, early, classes=np.arange(5))
    a, b = (learner.partial_fit(X_late, late).class_scores(X_late) for learner in (grown, foretold))
    assert a == pytest.approx(b)


def test_a_folder_of_the_wrong_kind_is_named_as_such(built, tmp_path, run):
    model, pictures = tmp_path / "model.npz", built / "photos" / "images"
    assert "no file laid out as label/image" in run("fit", pictures / "boat", model, expect=2).stderr
    shutil.copytree(pictures / "boat", tmp_path / "split" / "train" / "boat")
    assert "splits, not classes" in run("fit", tmp_path / "split", model, expect=2).stderr
    for name in ("eval", "unsorted"):
        shutil.copytree(pictures / "boat", tmp_path / "split" / name / "boat")
        assert "splits, not classes" in run("fit", tmp_path / "split", model, expect=2).stderr
    assert "needs two" in run("fit", tmp_path / "split" / "train", model, expect=2).stderr
    assert "is a workspace" in run("predict", model, built, expect=2).stderr
    assert "is no adapter, and no model" in run("monitor", tmp_path, pictures, expect=2).stderr


def test_monitor_reads_a_workspace_or_a_folder_and_chooses_photos(built, tmp_path, run):
    run("fit", built, model := tmp_path / "model.npz", "--period", "2008")
    classes = json.loads(run("monitor", model, built, "--budget", 5, "--json").stdout)
    later = {row["id"] for row in released(built) if (row["period"], row["split"]) == ("2021", "train")}
    chosen = {photo for entry in classes for photo in entry["to_label"]}
    assert (len(chosen), sum(entry["photos"] for entry in classes)) == (5, len(later))
    assert chosen <= later
    done = run("monitor", model, built / "photos" / "images" / "boat")
    assert "near cop" in done.stderr
    assert "too few" in done.stdout
    assert "Nothing could be tested" in run("monitor", model, next(built.rglob("*.jpg"))).stdout
    assert "another backbone" in run("fit", built, model, "--backbone", "x/y", expect=2).stderr


def test_a_local_backbone_may_move_but_not_change(built, tmp_path, run):
    tiny, model, picture = save_tiny_dinov2(tmp_path / "mine"), tmp_path / "model", next(built.rglob("*.jpg"))
    run("fit", built, model, "--backbone", tiny, "--learner", "ncm")
    first, moved = run("predict", model, picture, "--json").stdout, tiny.rename(tmp_path / "moved")
    assert "--backbone" in run("predict", model, picture, expect=2).stderr
    assert run("predict", model, picture, "--json", "--backbone", moved).stdout == first
    save_tiny_dinov2(moved, cls_value=1.0)
    assert "has changed" in run("predict", model, picture, "--backbone", moved, expect=2).stderr


def test_no_other_file_opens_as_a_model_or_is_overwritten(reference, tmp_path, run):
    run("fit", reference, path := tmp_path / "model.npz", "--learner", "ncm")
    arrays = dict(np.load(path))
    about = json.loads(str(arrays["about"]))
    for change, message in [
        ({"about": json.dumps(about | {"format_version": 3})}, "Upgrade"),
        ({"about": json.dumps(about | {"learner": "os:abort"})}, "this vct107 lacks"),
        ({"learner.means_": np.array([{}], dtype=object)}, "damaged"),
        ({"learner.means_": np.zeros((3, 5))}, "damaged"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=message):
            SavedModel.read(path)
    path.write_bytes(pickle.dumps([]))
    assert "not a model" in run("fit", reference, path, expect=2).stderr
    assert path.read_bytes() == pickle.dumps([])


def test_a_class_that_was_renamed_is_not_learned_against_itself(tmp_path, run):
    rows, model = (
        rows_of("cat", ["2010", "2020"], 30) + rows_of("dog", ["2010", "2020"], 30),
        tmp_path / "m.npz",
    )

    def with_cats_as(name):
        build(archive(tmp_path, [row | {"label": name} if row["label"] == "cat" else row for row in rows]))
        return tmp_path

    run("fit", with_cats_as("cat"), model, "--period", "2010")
    assert (
        "learned the images of 'feline' as 'cat'"
        in run("fit", with_cats_as("feline"), model, expect=2).stderr
    )
    run("fit", with_cats_as("Cat"), model)
    assert (SavedModel.read(model).metadata.labels, SavedModel.read(model).learner.counts_.tolist()) == (
        ["cat", "dog"],
        [48, 48],
    )


def test_a_split_by_time_is_monitored_and_the_studies_say_what_they_need(tmp_path, run):
    rows = [row for label in "ab" for row in rows_of(label, ["2010", "2020"], 30)]
    build(archive(tmp_path, [row | {"split": "train" if row["date"] == "2010" else "test"} for row in rows]))
    run("fit", tmp_path, model := tmp_path / "m.npz")
    assert "has learned" not in run("monitor", model, tmp_path).stderr
    assert 'write split = ""' in run("bench", "temporal", tmp_path, expect=2).stderr
