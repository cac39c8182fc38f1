import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.audit_tables import table_of
from vct107.utils.errors import InputError
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.table import ABSTAINED, NO_LABEL, Predictions
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.auditing.unlabelled.label_files import draw_sample, with_given_labels, write_label_files
from vct107_bench.data.label_lists import CHOSEN_FILE, SAMPLE_FILE, read_labels

NONE = np.empty(0, np.intp)
CLASSES = ["cat", "sea lion"]


def log(months=2, images=200, **fields):
    """Only the first month has labels."""
    period = np.repeat(np.arange(months), images)
    label = np.where(period == 0, np.arange(len(period)) % 2, NO_LABEL)
    return table_of(label, period, **{"classes": CLASSES} | fields)


def ask(out, table, budget=20, chosen=NONE, seed=0):
    return write_label_files(out, table, draw_sample(table, budget, np.random.default_rng(seed)), chosen)


def read(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def fill(path, labels, **options):
    rows = read(path)
    rows.loc[: len(labels) - 1, "label"] = labels
    rows.to_csv(path, index=False, **options)


def test_the_sample_is_of_the_latest_period_that_lacks_labels_and_shows_no_prediction(tmp_path):
    table = log(4)
    table = replace(table, label=np.where(table.period == 3, 0, table.label))
    sample, chosen = ask(tmp_path, table)
    rows = read(tmp_path / SAMPLE_FILE)
    assert list(rows.columns) == ["id", "path", "date", "period", "key", "label"]
    assert rows["id"].tolist() == table.id[sample].tolist()
    assert (rows["id"].nunique(), set(rows["period"]), set(rows["label"])) == (20, {"2020-03"}, {""})
    assert not len(chosen)


def test_labelled_data_gets_no_lists(tmp_path):
    table = log(1)
    ask(tmp_path, table, chosen=np.arange(5))
    assert not list(tmp_path.iterdir())
    assert with_given_labels(table, tmp_path) is table


def test_labels_are_read_whatever_their_case_and_spacing_and_a_new_class_moves_the_logs_names(tmp_path):
    predicted = np.resize([0, 1, 2, 3, ABSTAINED], 400)
    table = log(logged=Predictions(names=[*CLASSES, "zebra", "Fox"], predicted=predicted))
    sample, _ = ask(tmp_path, table)
    fill(tmp_path / SAMPLE_FILE, [" ＣAT", "Sea  Lion.", "sea_lion", "fox", "Owl", "owl ", "?"])
    merged = with_given_labels(table, tmp_path)
    assert merged.classes == [*CLASSES, "Fox", "Owl"]
    assert merged.label[sample[:8]].tolist() == [0, 1, 1, 2, 3, 3, NO_LABEL, NO_LABEL]
    assert merged.logged.names == [*merged.classes, "zebra"]
    assert merged.logged.predicted[:5].tolist() == [0, 1, 4, 2, ABSTAINED]
    assert merged.is_scored.sum() == 206
    assert "new classes: Fox, Owl" in merged.notes[1]


def test_ids_and_numbered_classes_survive_a_spreadsheet(tmp_path):
    ids = [
        "007",
        "7",
        "12345678901234567890",
        "=1+1",
        "2024-01",
        "https://example.org/a.jpg?token=secret",
        "猫",
    ]
    table = table_of([NO_LABEL] * 7, [0] * 7, classes=["01", "02"], id=TextColumn.of(ids))
    write_label_files(tmp_path, table, np.arange(7), NONE)
    path = tmp_path / SAMPLE_FILE
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert b"secret" not in path.read_bytes()
    rows = read(path)
    assert rows["id"][3] == "'=1+1"
    rows["id"], rows["label"] = ["7", "7", "1.23457E+19", "'=1+1", "Jan-24", "", "?"], [*"121212", "1.0"]
    rows[::-1].to_csv(path, index=False, sep=";")
    assert read_labels(tmp_path, ids, table.classes) == dict(zip(ids, ["01", "02"] * 3 + ["01"], strict=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n7,cat\n", "fits several images"),
        ("id,label\n1.2E+19,cat\n", "line 2.*fits no image"),
        ("id,label\nx,cat\nx,dog\n", "line 3.*'dog' here, but 'cat'"),
        ("id,class\nx,cat\n", "no column label"),
        ("id,label\ny,dog\n", "'dog' in .*sample_to_label.csv, but 'cat'"),
    ],
)
def test_a_list_that_could_be_misread_is_refused_and_left_alone(tmp_path, content, message):
    table = table_of([NO_LABEL] * 4, [0] * 4, classes=CLASSES, id=TextColumn.of(["007", "7", "x", "y"]))
    (tmp_path / SAMPLE_FILE).write_text(content)
    (tmp_path / CHOSEN_FILE).write_text("id,label\ny,cat\n")
    with pytest.raises(InputError, match=message):
        with_given_labels(table, tmp_path)
    with pytest.raises(InputError, match=message):
        ask(tmp_path, table)
    assert (tmp_path / SAMPLE_FILE).read_text() == content


def test_a_list_that_was_saved_as_a_workbook_is_read(tmp_path):
    table = log()
    sample, _ = ask(tmp_path, table)
    read(tmp_path / SAMPLE_FILE).assign(label="cat").to_excel(tmp_path / "sample_to_label.xlsx", index=False)
    assert (with_given_labels(table, tmp_path).label[sample] == 0).all()


def test_a_rerun_changes_nothing_and_a_new_month_or_a_larger_budget_only_adds(tmp_path):
    first, _ = ask(tmp_path, log())
    path = tmp_path / SAMPLE_FILE
    rows = read(path).assign(note="blurred; ask Kim")
    rows.loc[:9, "label"] = "cat"
    rows[rows.columns[::-1]].to_csv(path, index=False, sep=";", lineterminator="\r\n")
    typed = path.read_bytes().rstrip()
    path.write_bytes(typed)

    waiting, _ = ask(tmp_path, with_given_labels(log(), tmp_path), seed=1)
    assert (path.read_bytes(), waiting.tolist()) == (typed, first[10:].tolist())
    ask(tmp_path, with_given_labels(log(3), tmp_path), seed=2)
    ask(tmp_path, with_given_labels(log(3), tmp_path), budget=30, seed=3)
    assert path.read_bytes().startswith(typed)
    rows = read(path, sep=";")
    assert rows["period"].tolist() == ["2020-02"] * 20 + ["2020-03"] * 30
    assert rows["id"].is_unique
    assert with_given_labels(log(3), tmp_path).is_scored.sum() == 210


def test_a_period_that_has_grown_gets_images_of_its_later_days(tmp_path):
    dates = np.array([f"2020-01-{row // 20 + 1:02}" for row in range(600)], object)
    for rows in (100, 600, 600):
        table = table_of([NO_LABEL] * rows, [0] * rows, classes=CLASSES, date=Dates.of(dates[:rows]))
        sample, _ = ask(tmp_path, table, budget=50, seed=rows)
    assert (sample[:50] < 100).all()
    assert (sample[50:] >= 100).all()
    assert 30 < len(sample) - 50 <= 50


def test_the_datas_own_label_wins_and_images_that_left_the_log_are_counted(tmp_path):
    write_label_files(tmp_path, log(3), np.array([200, 500]), NONE)
    fill(tmp_path / SAMPLE_FILE, ["cat", "cat"])
    table = log()
    table.label[200] = 1
    merged = with_given_labels(table, tmp_path)
    assert merged.label[200] == 1
    assert ["image-200" in merged.notes[0], "1 image" in merged.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("in_chosen_list", "in_sample_list", "in_table", "handpicked"),
    [
        (10, 0, [], range(215, 225)),
        (10, 16, [], range(220, 225)),
        (0, 0, range(215, 225), range(215, 225)),
        (0, 0, range(200, 225), range(220, 225)),
        (0, 0, range(200, 398), []),
    ],
)
def test_images_are_handpicked_if_they_would_have_no_label_otherwise(
    tmp_path, in_chosen_list, in_sample_list, in_table, handpicked
):
    """Rows 215 to 219 are in both lists."""
    table = log()
    write_label_files(tmp_path, table, np.arange(200, 220), np.arange(215, 225))
    fill(tmp_path / CHOSEN_FILE, ["cat"] * in_chosen_list)
    fill(tmp_path / SAMPLE_FILE, ["cat"] * in_sample_list, quoting=csv.QUOTE_ALL)
    table = log()
    table.label[list(in_table)] = 0
    assert np.flatnonzero(with_given_labels(table, tmp_path).is_handpicked).tolist() == list(handpicked)
