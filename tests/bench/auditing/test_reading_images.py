"""An audit reads any data's images or embeddings, keeps what it computes, and leaves the data alone."""

import hashlib
import io
import shutil

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import vct107
from support.hosts import Answer, picture
from support.logs import labels_of, monthly_log, periods_of
from support.workspaces import build, contents, write_recipe
from vct107.utils.errors import InputError
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.auditing.reading import read_table, with_training
from vct107_bench.data import cache

ROWS = [(label, year, number) for label in ("cat", "dog") for year in ("2010", "2020") for number in range(3)]


@pytest.fixture
def photos(tmp_path):
    """Class folders, and the table that would list them."""
    rows = [{"label": label, "date": year, "path": f"{label}/{year}/{n}.jpg"} for label, year, n in ROWS]
    for seed, row in enumerate(rows):
        (file := tmp_path / "photos" / row["path"]).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(picture(seed))
    return tmp_path / "photos", pd.DataFrame(rows)


@pytest.fixture(scope="module")
def expected(tiny):
    return vct107.Encoder(tiny).encode([picture(seed) for seed in range(len(ROWS))])


@pytest.fixture
def read(tmp_path, tiny):
    def read(data, out=tmp_path / "out", **options):
        return read_table(data, **{"backbone": str(tiny), "out": out, "cache": out / "cache"} | options)

    return read


def assert_holds_the_photos(table, expected):
    assert list(zip(labels_of(table), periods_of(table), strict=True)) == [row[:2] for row in ROWS]
    np.testing.assert_allclose(table.embeddings, expected, atol=1e-4)
    assert table.sha256(1) == hashlib.sha256(table.readers[1]()).hexdigest()


def test_class_folders_are_left_as_they_were_and_their_audit_is_no_class(read, photos, expected):
    folder, _ = photos
    (folder / "cat/2010/broken.jpg").write_bytes(picture(99)[:-200])
    (folder / "cat/2010/clip.mov").write_bytes(b"")
    before = contents(folder)
    table = read(folder)
    assert contents(folder) == before
    assert table.left_out == {
        "it is a video or a sidecar file": 1,
        "the picture does not decode to its end": 1,
    }
    read(folder, out=folder / "audit")
    (folder / "audit/report.html").touch()
    (folder / "audit/images").mkdir()
    (folder / "audit/images/IMG_20200101_100000.jpg").write_bytes(picture(0))
    again = read(folder, out=folder / "audit")
    assert_holds_the_photos(again, expected)
    assert again.left_out == table.left_out


def test_the_audit_is_not_written_over_the_data(read, photos):
    with pytest.raises(InputError, match="the data's own folder"):
        read(photos[0], out=photos[0])
    with pytest.raises(InputError, match=r"looks like a class.*Choose another --out"):
        read(photos[0], out=photos[0] / "cat")
    (photos[0] / "fox").mkdir()
    (photos[0] / "fox/2020-01-01.png").write_bytes(picture(0, "PNG"))
    with pytest.raises(InputError, match="looks like a class"):
        read(photos[0], out=photos[0] / "fox")


def test_a_rerun_embeds_only_new_images(read, photos, expected, monkeypatch):
    folder, frame = photos
    embedded, embed = [], cache._embed
    monkeypatch.setattr(cache, "_embed", lambda *given: embedded.append(len(given[1])) or embed(*given))
    frame[:8].to_csv(folder / "list.csv")
    read(folder)
    moved = shutil.move(folder, folder.with_name("moved"))
    frame.to_csv(moved / "list.csv")
    assert_holds_the_photos(read(moved), expected)
    assert_holds_the_photos(read(frame, image_folder=moved), expected)
    assert embedded == [8, 4]


def test_a_table_may_lack_labels_and_files(read, photos):
    folder, frame = photos
    frame.loc[0, "label"], frame.loc[1, "path"], frame.loc[2, "path"] = None, "gone.jpg", None
    frame.assign(predicted="cat").to_csv(folder.parent / "list.csv")
    table = read(folder.parent / "list.csv", has_model=True)
    assert (labels_of(table)[:2], table.left_out) == ([None, "cat"], {"there is no file at its path": 2})
    assert (table.logged, table.columns, table.image_folder) == (None, {}, folder)
    assert any("own predictions were not used" in note for note in table.notes)
    with pytest.raises(InputError, match=r"no image that can be read.*--image-folder"):
        read(frame)


def test_a_dataset_and_a_data_frame_may_hold_the_images(read, photos, expected, tmp_path):
    images = [{"bytes": picture(seed), "path": None} for seed in range(len(ROWS))]
    frame = photos[1].drop(columns="path").assign(image=images)
    (tmp_path / "set/data").mkdir(parents=True)
    for split, rows in (("train", frame[:9]), ("test", frame[9:])):
        pq.write_table(pa.Table.from_pandas(rows), tmp_path / f"set/data/{split}-00000-of-00001.parquet")
    before = contents(tmp_path / "set")
    assert_holds_the_photos(table := read(tmp_path / "set"), expected)
    assert table.own_split.tolist() == ["train"] * 9 + ["test"] * 3
    assert contents(tmp_path / "set") == before
    assert_holds_the_photos(table := read(frame), expected)
    assert read(frame[::-1]).id.tolist() == table.id[::-1].tolist()
    opened = [Image.open(io.BytesIO(image["bytes"])) for image in images]
    assert_holds_the_photos(read(frame.assign(image=opened)), expected)


def test_a_loaded_dataset_gives_its_splits_and_the_names_of_its_classes(read, photos, expected):
    folder, frame = photos
    dataset = datasets.Dataset.from_dict(
        {
            "label": [1] * 6 + [0] * 6,
            "date": frame["date"].tolist(),
            "image": [str(folder / path) for path in frame["path"]],
        }
    )
    dataset = dataset.cast_column("image", datasets.Image()).cast_column(
        "label", datasets.ClassLabel(names=["dog", "cat"])
    )
    table = read(datasets.DatasetDict(train=dataset.select(range(9)), test=dataset.select(range(9, 12))))
    assert_holds_the_photos(table, expected)
    assert table.own_split.tolist() == ["train"] * 9 + ["test"] * 3


def test_urls_are_downloaded_once_and_never_for_a_log(read, photos, expected, server):
    server.respond = lambda call: (
        Answer(status=404) if call.path == "/12" else Answer(picture(int(call.path[1:])))
    )
    frame = pd.concat([photos[1], photos[1][:1]]).assign(path=[f"{server.url}/{n}" for n in range(13)])
    assert read(frame.assign(predicted="cat"), backbone=None).readers is None
    assert not server.log
    for _ in range(2):
        assert_holds_the_photos(table := read(frame), expected)
        assert table.left_out == {"its host answers 404 or 410": 1}
    assert sorted(call.path for call in server.log) == sorted([f"/{n}" for n in range(13)] + ["/12"])


def test_given_embeddings_keep_their_rows_and_are_named_as_in_a_workspace(read, tmp_path):
    frame = monthly_log(24, 10)[["date", "label"]].assign(split=["train", "train", "test"] * 80)
    frame.loc[3, "date"] = None
    embeddings = np.random.default_rng(0).normal(size=(len(frame), 16))
    (root := tmp_path / "set").mkdir()
    frame.to_csv(root / "table.csv", index=False)
    np.save(root / "x.npy", embeddings)
    source = {"kind": "manifest", "path": "table.csv", "embeddings": "x.npy"}
    tables = [read(root, backbone=None), read(frame, backbone=None, embeddings=embeddings)]
    build(write_recipe(root, name="set", periods="year", source=source, label={"mode": "trusted"}))
    built = read(root, backbone=None, has_model=True, trained_until="2022")
    for table in tables:
        np.testing.assert_array_equal(table.embeddings, np.delete(embeddings, 3, 0).astype(np.float32))
        assert (table.encoder_spec, table.readers) == (ReleaseReader(root).encoder, None)
        assert set(built.id) <= set(table.id)
    assert (
        built.is_trained_on.tolist() == ((built.date[:] < "2023") & (built.own_split[:] == "train")).tolist()
    )
    assert set(built.own_split) == {"train", "test"}


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        (np.ones((3, 2)), "has 3 rows, and DataFrame has 12"),
        (np.ones(12), "shape"),
        (np.eye(12, 5), "row 5.*zeros"),
    ],
)
def test_wrong_embeddings_are_refused(read, photos, embeddings, message):
    with pytest.raises(InputError, match=message):
        read(photos[1], backbone=None, embeddings=embeddings)


def test_a_workspace_gives_its_release_and_is_not_written_to(read, built, tiny):
    before, workspace = contents(built), vct107.Workspace.open(built)
    rows, table, other = workspace.to_pandas(), read(built, backbone=None), read(built)
    assert contents(built) == before
    assert (table.id.tolist(), labels_of(table)) == (rows["id"].tolist(), rows["label"].tolist())
    assert (table.periods, table.workspace) == (["2008", "2021"], built)
    assert table.sha256(0) == hashlib.sha256(table.readers[0]()).hexdigest()
    np.testing.assert_array_equal(table.embeddings, workspace.embeddings())
    np.testing.assert_allclose(other.embeddings, workspace.embeddings(backbone=str(tiny)), atol=1e-4)


def test_a_model_knows_nothing_of_the_split_that_a_build_chose(read, reference):
    table = read(reference, backbone=None, has_model=True, trained_until="2008", periods="year")
    assert table.is_trained_on.tolist() == (table.period == 0).tolist()
    training = ((table.period == 0) & (table.split[:] == "train")).tolist()
    assert with_training(table, "2008", obeys_build=True).is_trained_on.tolist() == training
    assert read(reference, backbone=None, has_model=True).is_trained_on.tolist() == training
