"""A prediction log gives the same table however its user keeps it, or a message that names the fix."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.hosts import picture
from support.logs import ANIMALS, labels_of, monthly_log, predictions_of
from vct107.utils.errors import InputError
from vct107_bench.auditing.reading import read_table

NUMBER = {name: number for number, name in enumerate(ANIMALS)}


@pytest.fixture
def read(tmp_path):
    return lambda data, **options: read_table(data, cache=tmp_path / "out" / "cache", **options)


@pytest.fixture
def log():
    return monthly_log()


def assert_is(table, log):
    assert labels_of(table) == log["label"].tolist()
    assert predictions_of(table) == log["predicted"].tolist()
    assert table.date.tolist() == log["date"].tolist()
    np.testing.assert_allclose(table.logged.confidence, log["confidence"])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("log.csv", lambda log, file: log.to_csv(file)),
        ("log.csv", lambda log, file: log.to_csv(file, sep=";", decimal=",", index=False)),
        ("log.jsonl", lambda log, file: log.to_json(file, orient="records", lines=True)),
        ("log.parquet", lambda log, file: log.to_parquet(file)),
    ],
)
def test_every_format_gives_the_table_of_the_data_frame(read, log, tmp_path, name, write):
    (tmp_path / "data").mkdir()
    write(log, tmp_path / "data" / name)
    for data in (tmp_path / "data" / name, tmp_path / "data"):
        assert_is(table := read(data), log)
        assert table.id.tolist() == read(log).id.tolist()
        assert (table.embeddings, table.readers, table.columns, table.left_out) == (None, None, {}, {})


def test_usual_names_are_understood_and_other_columns_are_kept(read, log):
    theirs = log.set_axis(["Timestamp", "y_true", "y_pred", "score"], axis=1).assign(site="north")
    assert_is(table := read(theirs), log)
    assert {name: set(values) for name, values in table.columns.items()} == {"site": {"north"}}
    assert_is(read(theirs.assign(Timestamp=pd.to_datetime(log["date"])).set_index("Timestamp")), log)


def test_columns_are_named_or_turned_off_by_hand(read, log):
    theirs = log.set_axis(["Wann", "Art", "Antwort", "score"], axis=1)
    names = {"date": "Wann", "label": "Art", "predicted": "antwort"}
    assert_is(read(theirs, columns=names), log)
    table = read(theirs, columns=names | {"confidence": "", "label": ""})
    assert (table.logged.confidence, table.classes, list(table.columns)) == (None, [], ["Art", "score"])
    assert predictions_of(table) == log["predicted"].tolist()


def test_a_log_with_paths_imports_no_torch_and_reads_images_only_on_demand(read, log, tmp_path):
    log.assign(path=[f"{row}.jpg" for row in log.index]).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "0.jpg").write_bytes(picture(0))
    (tmp_path / "1.jpg").write_bytes(b"no picture")
    table = read(tmp_path / "log.csv")
    assert [table.readers[row]() for row in (0, 1)] == [picture(0), b"no picture"]
    assert (len(table), table.sha256(2)) == (len(log), None)
    np.save(tmp_path / "x.npy", np.ones((len(log), 2)))
    program = (
        "import sys, pathlib; from vct107_bench.auditing.reading import read_table;"
        "cache = pathlib.Path('c');"
        "read_table('log.csv', cache=cache);"
        "read_table('log.csv', cache=cache, embeddings='x.npy', columns={'predicted': ''});"
        "print({'torch', 'transformers', 'datasets'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout.strip() == b"set()"


def test_gaps_and_abstentions(read, log):
    log.loc[:4, "label"] = [None, "", "NA", "nan", "-1"]
    log.loc[:6, "predicted"] = [None, "", "NA", "Abstain", "unknown", "-1", "-1.0"]
    table = read(log)
    assert labels_of(table) == [None] * 5 + log["label"][5:].tolist()
    assert predictions_of(table) == [None] * 7 + log["predicted"][7:].tolist()
    assert table.logged.names == table.classes == ANIMALS


@pytest.mark.parametrize(
    ("classes", "listed"),
    [(["cat", "unknown"], None), (["-1", "0", "1"], None), (["EU", "NA"], ["EU", "NA"])],
)
def test_a_class_may_be_named_like_an_abstention(read, classes, listed):
    log = monthly_log(classes=classes)
    assert_is(read(log, classes=listed), log)


def test_case_and_spaces_make_no_other_class_and_unknown_names_come_last(read, log):
    theirs = log.assign(predicted=" " + log["predicted"].str.upper())
    theirs.loc[0, "label"] = log["label"][0].title()
    assert_is(read(theirs), log)
    theirs.loc[:2, "predicted"] = ["Bear", "bear", "bear"]
    assert read(theirs).logged.names == [*ANIMALS, "bear"]
    letters = monthly_log(classes=["A", "a", "b"])
    assert_is(read(letters), letters)


@pytest.mark.parametrize("column", ["label", "predicted"])
@pytest.mark.parametrize("spell", [int, float, "LABEL_{}".format, lambda number: number + 1])
def test_numbers_stand_for_the_sorted_names(read, log, column, spell):
    table = read(log.assign(**{column: log[column].map(NUMBER).map(spell)}))
    assert_is(table, log)
    assert any("sorted order" in note for note in table.notes)


def test_numbers_in_both_columns_match_as_floats_and_sort_by_value(read, tmp_path):
    log = monthly_log(classes=[str(number) for number in range(12)])
    gappy = log.assign(
        label=log["label"].astype(float).mask(log.index == 0), predicted="LABEL_" + log["predicted"]
    )
    gappy.to_csv(tmp_path / "log.csv")
    table = read(tmp_path / "log.csv")
    assert table.logged.names == table.classes == [str(number) for number in range(12)]
    assert labels_of(table) == [None, *log["label"][1:]]
    assert predictions_of(table) == log["predicted"].tolist()


def test_predicted_indices_of_numbered_classes_are_not_taken_for_their_names(read):
    log = monthly_log(classes=["1", "2", "3"])
    assert_is(read(log.assign(predicted=log["predicted"].astype(int) - 1)), log)


def test_listed_classes_name_the_numbers(read, log):
    order = ["fox", "cat", "dog"]
    numbered = log.assign(predicted=log["predicted"].map(order.index))
    with pytest.raises(
        InputError, match=r"contradict the sorted order.*0 = fox, 1 = cat, 2 = dog.*--classes"
    ):
        read(numbered)
    assert_is(read(numbered, classes=order), log)
    assert_is(read(numbered.assign(label=log["label"].map(order.index)), classes=order), log)
    with pytest.raises(InputError, match="contradict the order of --classes"):
        read(numbered, classes=ANIMALS)


def test_class_label_metadata_names_the_numbers(read, log, tmp_path):
    order = ["fox", "cat", "dog"]
    numbered = log.assign(label=log["label"].map(order.index), predicted=log["predicted"].map(order.index))
    features = '{"info": {"features": {"label": {"_type": "ClassLabel", "names": ["fox", "cat", "dog"]}}}}'
    table = pa.Table.from_pandas(numbered).replace_schema_metadata({"huggingface": features})
    pq.write_table(table, tmp_path / "log.parquet")
    assert_is(read(tmp_path / "log.parquet"), log)


def test_a_collapsed_class_does_not_contradict_the_numbers(read, log):
    log.loc[(log["label"] == "fox") & (log["date"] > "2022-02"), "predicted"] = "dog"
    assert_is(read(log.assign(predicted=log["predicted"].map(NUMBER))), log)


def test_numbers_that_cannot_be_told_are_refused(read, log):
    with pytest.raises(InputError, match="from 0 to 4, and there are 3 names"):
        read(log.assign(predicted=log["predicted"].map(NUMBER) * 2))
    with pytest.raises(InputError, match="do not tell which name"):
        read(log.assign(predicted=np.arange(len(log)) % 2 + 1))
    with pytest.raises(InputError, match="No prediction is the name of a label"):
        read(log.assign(predicted="n0" + log["predicted"]))


@pytest.mark.parametrize(
    "spell", [lambda p: 100 * p, "{:.0%}".format, lambda p: f"{100 * p:.1f} %".replace(".", ",")]
)
def test_confidences_may_be_percentages(read, log, spell):
    assert_is(read(log.assign(confidence=log["confidence"].map(spell))), log)


@pytest.mark.parametrize(
    "spell", [np.log, lambda p: 14 * p, lambda p: "high", lambda p: p if p < 0.5 else 100 * p]
)
def test_scores_that_are_no_probabilities_are_dropped_with_a_note(read, log, spell):
    table = read(log.assign(confidence=log["confidence"].map(spell)))
    assert table.logged.confidence is None
    assert any("not probabilities" in note for note in table.notes)


@pytest.mark.parametrize("name", [None, "id", "path"])
def test_ids_are_unique_and_outlast_growth_sorting_and_new_labels(read, log, name):
    if name:
        log[name] = [f"image-{row % 100}" for row in log.index]
    ids = read(log).id
    assert len(set(ids)) == len(log)
    earlier = log[:240].assign(label=None).sample(frac=1, random_state=0)
    assert read(earlier).id.tolist() == ids[earlier.index].tolist()
    assert len(set(read(pd.concat([log, log, log])).id)) == 3 * len(log)


def test_ids_outlast_saving_the_log_again_with_a_new_column(read, log):
    numbered = log.assign(predicted=log["predicted"].map(NUMBER))
    saved = numbered.assign(
        predicted=numbered["predicted"].map("{:.1f}".format), confidence=log["confidence"].map("{:e}".format)
    )
    assert read(saved.assign(checked_by="ann")).id.tolist() == read(numbered).id.tolist()


def test_a_sheet_or_a_config_is_chosen_by_a_flag(read, log, tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as workbook:
        log[:9].to_excel(workbook, sheet_name="trial")
        log.to_excel(workbook, sheet_name="live")
    with pytest.raises(InputError, match='name one with --sheet "trial"'):
        read(tmp_path / "log.xlsx")
    assert_is(read(tmp_path / "log.xlsx", sheet="live"), log)
    (folder := tmp_path / "set").mkdir()
    log.to_csv(folder / "b.csv")
    configs = "".join(f"- config_name: {name}\n  data_files: {name}.csv\n" for name in "ab")
    (folder / "README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    with pytest.raises(InputError, match="Set --dataset-config to one of: a, b"):
        read(folder)
    assert_is(read(folder, dataset_config="b"), log)


def test_an_image_that_is_logged_again_is_not_independent_of_itself(read, log):
    log["path"] = [f"{row}.jpg" for row in log.index]
    again = pd.concat([log, log[:10].assign(date="2022-06-30")])
    assert len(set(read(again).group)) == len(log)
    assert len(set(read(again.assign(path="latest.jpg")).group)) == len(again)


def test_rows_without_a_date_or_a_period_are_counted(read, log):
    log.loc[:3, "date"] = [None, "soon", "2022", "1970-01-01"]
    table = read(log)
    assert table.left_out == {
        "it has no date": 1,
        "its date cannot be read": 1,
        "its date is too coarse to tell its period": 1,
        "its date is in none of the periods": 1,
    }
    assert_is(table, log[4:])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S.%f+00:00",
        "%Y-%m-%dT%H:%M:%S.%f-05:30",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M",
        "%Y:%m:%d %H:%M:%S",
        "%d-%b-%Y %H:%M:%S UTC",
        "%B %d, %Y %I:%M%p",
    ],
)
def test_times_are_read_as_pandas_reads_them(read, log, form):
    written = pd.to_datetime(log["date"]).dt.strftime(form)
    expected = pd.to_datetime(written, format=form.replace("-05:30", "%z"), utc=True)
    table = read(log.assign(date=written), periods="month")
    assert pd.to_datetime(table.date[:], format="ISO8601", utc=True).tolist() == expected.tolist()


def test_dates_whose_day_could_be_the_month_need_an_order(read, log):
    log["date"] = "01/" + log["date"].str[5:7] + "/2022"
    with pytest.raises(InputError, match="--date-order dmy"):
        read(log)
    assert len(read(log, date_order="dmy").periods) == 6


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.drop(columns="date"), {}, "--column uploaded=NAME"),
        (lambda log: log.drop(columns="predicted"), {}, "names no images.*--column predicted=NAME"),
        (
            lambda log: log.rename(columns={"predicted": "pred"}).assign(y_pred="a"),
            {},
            "--column predicted=pred",
        ),
        (lambda log: log.assign(year=1999), {}, "--column uploaded=date"),
        (
            lambda log: log.rename(columns={"date": "uploaded"}).assign(path="a.jpg", author="a", artist="b"),
            {},
            "--column owner=author",
        ),
        (lambda log: log.assign(owner=None, photographer="ann"), {}, "--column owner=photographer"),
        (lambda log: log.assign(predicted=None), {}, "no answer"),
        (lambda log: log.assign(date="13/13/2022"), {}, "cannot be read"),
        (lambda log: log.assign(date="01/02/03"), {}, "set --date-order"),
        (lambda log: log.assign(site="Köln"), {"encoding": "ascii"}, "in --encoding"),
        (lambda log: log[:0], {}, "no rows"),
        (lambda log: log, {"columns": {"owner": "who"}}, "--column owner=who: no column"),
        (lambda log: log, {"columns": {"site": "owner"}}, "no role is named 'site'"),
        (
            lambda log: log,
            {"columns": {"predicted": "label", "label": "label"}},
            "both the label and the prediction",
        ),
        (lambda log: log, {"has_model": True}, "names no images"),
        (lambda log: log, {"embeddings": "absent.npy"}, "--embeddings: absent.npy"),
        (lambda log: log, {"periods": "2030,2031"}, "run from 2022-01-01 to 2022-06-28"),
        (lambda log: log, {"periods": "weekly"}, "--periods: 'weekly' is not a period"),
        (lambda log: log, {"trained_until": "03/04/2022"}, "either way round"),
        (lambda log: log, {"trained_until": "2022"}, "no image is later"),
    ],
)
def test_messages_name_a_flag_and_no_recipe(read, log, tmp_path, change, options, message):
    change(log).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path / "log.csv", **options)
    said = str(raised.value).replace(str(tmp_path), "")
    assert "recipe" not in said
    assert "source." not in said
