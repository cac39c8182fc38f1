"""Of a large archive, an audit reads a sample, and still quotes the counts and the shares of all of it."""

import numpy as np
import pandas as pd
import pytest

from support.hosts import picture
from vct107_bench import audit
from vct107_bench.auditing.reading import image_files, read_table
from vct107_bench.data import cache

SIZES = {"cat": 1800, "dog": 195, "fox": 5}  # In each month.


def archive(months):
    """Return a log in which every cat is right, and every dog wrong."""
    rows = [
        (f"2022-{month + 1:02}-15", name)
        for month in range(months)
        for name, size in SIZES.items()
        for _ in range(size)
    ]
    frame = pd.DataFrame(rows, columns=["date", "label"])
    return frame.assign(id=frame.index, predicted=frame["label"].replace("dog", "cat"))


def embeddings_for(frame):
    return np.random.default_rng(0).normal(size=(len(frame), 16)).astype(np.float32)


@pytest.fixture
def read(tmp_path):
    options = {"cache": tmp_path / "cache", "periods": "month", "max_images": 600}
    return lambda frame, **more: read_table(frame, embeddings=embeddings_for(frame), **options | more)


def test_the_compared_periods_get_most_and_no_class_is_lost(read):
    table = read(archive(6))
    assert np.bincount(table.period).tolist() == pytest.approx([200, 50, 50, 50, 50, 200], abs=2)
    for period in range(6):
        rows = table.in_period(period)
        assert [table.count(rows[table.label[rows] == label]) for label in range(3)] == [*SIZES.values()]
        assert (table.label[rows] == 2).sum() == SIZES["fox"]
    even = table.evenly(table.in_period(0))
    assert (table.label[even] == 0).mean() == pytest.approx(0.9, abs=0.01)


def test_a_log_without_embeddings_keeps_every_row(tmp_path):
    assert len(read_table(archive(2), cache=tmp_path, max_images=600)) == 4000


def test_the_report_quotes_the_whole_archive_and_says_what_it_read():
    frame = archive(2).assign(confidence=lambda rows: np.where(rows["label"] == "cat", 0.9, 0.5))
    frame = frame.drop(frame.index[2000:2900])
    frame["camera"] = np.where(frame["label"] == "cat", "indoors", "outdoors")
    whole = audit(frame, periods="month").to_dict()
    found = audit(
        frame, periods="month", embeddings=embeddings_for(frame), max_images=300, budget=0
    ).to_dict()
    for ours, expected in zip(found["periods"], whole["periods"], strict=True):
        assert ours["read"] == pytest.approx(100, abs=1)
        for key in ("images", "labelled", "accuracy", "plain_accuracy"):
            assert ours[key] == pytest.approx(expected[key])
        assert ours["calibration"]["confidence"] == pytest.approx(expected["calibration"]["confidence"])
    assert found["plain_loss"]["from_shares"] == pytest.approx(whole["plain_loss"]["from_shares"])
    shares = [sorted(each["share_now"] for each in report["slices"]) for report in (found, whole)]
    assert shares[0] == pytest.approx(shares[1])
    assert "of the two periods' 3,100 labelled images" in found["summary"]
    assert any("of the 3,100 images was read" in note for note in found["notes"])


def test_a_test_image_is_not_scored_if_the_model_learned_its_owner_outside_the_sample(read):
    frame = archive(2).assign(owner=lambda rows: rows.index // 2)
    frame["split"] = np.where((frame.index % 2 == 1) | (frame.index % 40 == 0), "test", "train")
    table = read(frame, trained_until="2022-01")
    scored = [int(image) for image in table.id[table.scored(0)]]
    assert scored == [row for row in range(2000) if row % 40 < 2]


def test_images_to_label_stay_in_the_sample_as_the_archive_grows(tmp_path):
    frame = archive(3).assign(label=lambda rows: rows["label"].where(rows["date"] < "2022-02"))
    options = {"out": tmp_path, "periods": "month", "max_images": 300, "budget": 40}
    audit(frame[:4000], embeddings=embeddings_for(frame)[:4000], **options)
    listed = pd.read_csv(tmp_path / "sample_to_label.csv").assign(label="cat")
    listed.to_csv(tmp_path / "sample_to_label.csv", index=False)
    frame.loc[4000:5500, "date"] = "2022-02-20"
    periods = audit(frame, embeddings=embeddings_for(frame), **options).to_dict()["periods"]
    assert (periods[1]["images"], periods[1]["labelled"]) == (3501, 40)


def test_only_the_sample_is_read_embedded_and_predicted_and_a_rerun_adds_little(tmp_path, tiny, monkeypatch):
    frame = archive(3).drop(columns="predicted").assign(path=lambda rows: rows["id"].map("{}.jpg".format))
    pictures = [picture(seed) for seed in range(20)]
    for row, path in enumerate(frame["path"]):
        (tmp_path / path).write_bytes(pictures[row % 20] + path.encode())
    opened, embedded, predicted = set(), [], []
    read_file, embed = image_files.read_image_file, cache._embed
    monkeypatch.setattr(
        image_files, "read_image_file", lambda file, limit: opened.add(file) or read_file(file, limit)
    )
    monkeypatch.setattr(
        cache,
        "_embed",
        lambda name, images, *more: embedded.append(len(images)) or embed(name, images, *more),
    )

    def model(images):
        predicted.extend(images)
        return np.tile([0.8, 0.1, 0.1], (len(images), 1))

    options = {"image_folder": tmp_path, "backbone": str(tiny), "periods": "month", "max_images": 300}
    grown = frame.sample(frac=1, random_state=0)
    out = tmp_path / "out"
    report = audit(grown[:5500], model=model, classes=[*SIZES], out=out, budget=0, **options)
    n_read = sum(period["read"] for period in report.to_dict()["periods"])
    assert len(opened) == embedded[0] == len(predicted) == n_read == pytest.approx(300, abs=3)
    read_table(grown, cache=out / "cache", **options)
    assert 0 < embedded[1] < 50
