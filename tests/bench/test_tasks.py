"""The labelled-task reader, on each kind of data as users keep it."""

import shutil

import datasets
import pytest

import vct107
from support.hosts import picture
from support.workspaces import real_data, released
from vct107_bench.data.readers import read_images, task_paths


def fill(folder, labels, n, start=0):
    for code, label in enumerate(labels):
        (folder / label).mkdir(parents=True)
        for row in range(n):
            (folder / label / f"{row}.jpg").write_bytes(picture(start + 100 * code + row))
    return folder


def sizes(task):
    splits = task.train, task.validation, task.test
    assert len({*task.sha256}) == sum(map(len, splits))
    return [*map(len, splits)]


@pytest.fixture
def lists(tmp_path):
    fill(tmp_path / "dsprites_loc" / "my images", "ab", 4)
    for name, rows in {"train800": (1, 0), "val200": (2,), "test": (3,)}.items():
        lines = [f"my images/{label}/{row}.jpg {code}\n" for row in rows for code, label in enumerate("ab")]
        (tmp_path / "dsprites_loc" / f"{name}.txt").write_text("".join(lines))
    (tmp_path / "dsprites_loc" / "classes.txt").write_text("café\nthé\n")
    return tmp_path / "dsprites_loc"


def test_class_folders_are_split_by_class_without_copies_or_clutter(tmp_path, capsys):
    fill(tmp_path, ["bus", "train"], 25)
    clean = read_images(str(tmp_path))
    assert (clean.classes, sizes(clean)) == (["bus", "train"], [32, 8, 10])
    assert all(id.startswith(clean.classes[label]) for id, label in zip(clean.id, clean.label, strict=True))
    assert clean.test.label.sum() == 5
    shutil.copy(tmp_path / "bus" / "0.jpg", tmp_path / "bus" / "copy of 0.jpg")
    (tmp_path / "bus" / "cut.jpg").write_bytes(picture(999)[:700])
    (tmp_path / "bus" / ".DS_Store").touch()
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "read me.txt").write_text("No class.")
    assert read_images(str(tmp_path)).hash == clean.hash
    said = capsys.readouterr().err
    assert "bus/cut.jpg (damaged)" in said
    assert "1 exact copy" in said


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], [14, 2, 4]),
        (["Test"], [16, 4, 6]),
        (["val"], [16, 4, 6]),
        (["valid", "test"], [20, 6, 6]),
        (["eval"], [16, 4, 6]),
        (["eval", "test"], [20, 6, 6]),
    ],
)
def test_given_splits_stand(others, expected, tmp_path):
    fill(tmp_path / "train", "ab", 10)
    for number, name in enumerate(others, 1):
        fill(tmp_path / name, "ab", 3, 1000 * number)
        shutil.copy(tmp_path / name / "a" / "0.jpg", tmp_path / "train" / "a" / f"{name}.jpg")
    assert sizes(read_images(str(tmp_path))) == expected


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        ({}, "holds no label/image"),
        ({"a": 9}, "under two classes"),
        ({"a": 2, "b": 2}, "no image to test on"),
        ({"train/a": 1, "other/a": 1}, "classes or splits"),
    ],
)
def test_folders_that_make_no_task_get_the_reason(layout, reason, tmp_path):
    for number, (label, n) in enumerate(layout.items()):
        fill(tmp_path, [label], n, 1000 * number)
    with pytest.raises(vct107.InputError, match=reason):
        read_images(str(tmp_path))


def test_vtab_lists_keep_their_order_however_they_were_saved(lists):
    clean = read_images(str(lists))
    assert (clean.classes, clean.vtab_group, sizes(clean)) == (["café", "thé"], "structured", [4, 2, 2])
    assert clean.train[:2].id.tolist() == ["my images/a/1.jpg", "my images/b/1.jpg"]
    assert task_paths(str(lists.parent)) == task_paths(str(lists)) == [str(lists)]
    for path in lists.glob("*.txt"):
        text = path.read_text().replace("jpg ", "jpg\t").replace("/", "\\").replace("é", "e\u0301")
        path.write_bytes(f"\ufeff{text}\n".replace("\n", " \r\n").encode())
    assert read_images(str(lists)).hash == clean.hash


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("test.txt", b"a.jpg 0\nb.jpg cat", "line 2"),
        ("test.txt", b"a.jpg -1", "line 1"),
        ("test.txt", b"a.jpg 999999999", "line 1"),
        ("test.txt", b"a.jpg 0\na.jpg 1", "listed twice"),
        ("test.txt", b"", "missing or empty"),
        ("test.txt", b"gone.jpg 0", "no image to test on"),
        ("train800.txt", "a.jpg 0".encode("utf-16"), "not UTF-8"),
        ("classes.txt", b"a\na", "different name"),
        ("classes.txt", b"a", "at least 2"),
    ],
)
def test_a_wrong_list_gets_its_place(lists, file, text, reason):
    (lists / file).write_bytes(text)
    with pytest.raises(vct107.InputError, match=reason):
        read_images(str(lists))


@pytest.mark.parametrize("form", ["parquet", "saved"])
def test_a_hugging_face_dataset_with_two_label_columns_and_a_hidden_test_split(form, tmp_path):
    def split(rows, label):
        kinds = {
            "img": datasets.Image(),
            "fine": datasets.ClassLabel(names=["z", "y"]),
            "coarse": datasets.Value("string"),
        }
        table = [{"img": {"bytes": picture(n)}, "fine": label(n), "coarse": "abc"[n % 3]} for n in rows]
        return datasets.Dataset.from_list(table, datasets.Features(kinds))

    splits = {"train": split(range(20), lambda n: n % 2), "test": split(range(20, 26), lambda n: -1)}
    if form == "saved":
        datasets.DatasetDict(splits).save_to_disk(tmp_path)
    for name, rows in splits.items() if form == "parquet" else ():
        rows.to_parquet(tmp_path / f"{name}.parquet")
    task = read_images(str(tmp_path))
    assert (task.classes, sizes(task)) == (["z", "y"], [14, 2, 4])
    numbers = [int(id[6:]) for id in task.train.id]
    assert [read() for read in task.train.readers] == [picture(n) for n in numbers]
    assert task.train.label.tolist() == [n % 2 for n in numbers]
    assert len(read_images(str(tmp_path), "coarse").test) == 6
    with pytest.raises(vct107.InputError, match="Did you mean coarse"):
        read_images(str(tmp_path), "course")


def saved_dataset(folder, **columns):
    images = [{"bytes": picture(n)} for n in range(40)]
    table = datasets.Dataset.from_dict({"image": images, "label": ["a", "b"] * 20, **columns})
    table.cast_column("image", datasets.Image()).save_to_disk(folder)
    return str(folder)


@pytest.mark.parametrize("heading", ["owner", "Owner", "photographer"])
def test_a_datasets_owners_stay_on_one_side_under_any_usual_name(heading, tmp_path):
    owners = [f"{name} {row // 4}" for row, name in enumerate(["Ann", "Ann", "ann", "ann"] * 10)]
    task = read_images(saved_dataset(tmp_path, **{heading: owners}))
    trained, tested = ({int(id[6:]) // 4 for id in part.id} for part in (task.train, task.test))
    assert len(tested) == 2
    assert not trained & tested


def test_a_datasets_column_of_splits_is_obeyed(tmp_path):
    task = read_images(saved_dataset(tmp_path, split=["train"] * 28 + ["eval"] * 12))
    assert sorted(task.test.id) == [f"train/{row}" for row in range(28, 40)]


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        (["train"] * 20 + ["eval"] * 8 + ["test"] * 10 + ["tset"] * 2, [20, 8, 10]),
        (["test"] * 40, [26, 6, 8]),
        ([0, 1] * 20, [26, 6, 8]),
    ],
)
def test_a_column_of_splits_counts_if_it_marks_rows_for_training(splits, expected, tmp_path):
    assert sizes(read_images(saved_dataset(tmp_path, split=splits))) == expected


def test_of_two_columns_of_owners_the_first_is_taken_and_named(tmp_path, capsys):
    users = [row // 4 for row in range(40)]
    task = read_images(saved_dataset(tmp_path, user_id=users, user_name=[f"user {n}" for n in users]))
    assert len(set(task.owner)) == 10
    assert "'user_id' as the images' owners" in capsys.readouterr().err


def test_an_empty_column_of_owners_does_not_hide_a_filled_one(tmp_path):
    task = read_images(saved_dataset(tmp_path, owner=[""] * 40, user_id=[row // 4 for row in range(40)]))
    assert len(set(task.owner)) == 10


def test_a_test_folder_may_spell_a_class_in_another_case(tmp_path):
    fill(tmp_path / "train", ["cat", "cardigan", "Cardigan"], 5)
    fill(tmp_path / "test", ["Cat", "cardigan", "Cardigan"], 2, 1000)
    task = read_images(str(tmp_path))
    assert task.classes == ["Cardigan", "cardigan", "cat"]
    assert sorted(task.test.label) == [0, 0, 1, 1, 2, 2]


def test_a_workspace_keeps_its_test_set(reference):
    task, rows = read_images(str(reference)), released(reference)
    assert sum(sizes(task)) == len(rows)
    tested = {(row["id"], row["label"], row["owner"]) for row in rows if row["split"] == "test"}
    labels = [task.classes[label] for label in task.test.label]
    assert {*zip(task.test.id, labels, task.test.owner, strict=True)} == tested


def test_the_real_tasks_are_found_with_their_groups():
    tasks = [read_images(place) for place in task_paths(str(real_data("tasks")))]
    assert [(len(t.classes), t.vtab_group) for t in tasks] == [
        (100, "natural"),
        (6, "structured"),
        (10, "specialized"),
    ]
    assert {(len(t.train), len(t.validation), len(t.test)) for t in tasks} == {(800, 200, 1000)}


def test_a_path_that_is_not_there_is_not_looked_for_on_the_hub(tmp_path):
    with pytest.raises(vct107.InputError, match="is no folder"):
        read_images(str(tmp_path / "gone"))
