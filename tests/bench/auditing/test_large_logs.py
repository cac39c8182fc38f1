"""A log is read in columns, with the result of reading it row by row, and without the work of that."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.logs import monthly_log
from vct107.sources.base import id_of
from vct107.sources.dates import read_date
from vct107.sources.tables import base, delimited
from vct107.sources.tables.base import Table, as_text
from vct107.utils.errors import InputError
from vct107_bench import audit
from vct107_bench.auditing import text_column
from vct107_bench.auditing.reading import cells, dates, ids, read_table, records
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.data import label_lists

ODD_LINES = [
    "",
    " ; ; ; ; ",
    "date;label;predicted;confidence;note",
    "Total;;;;",
    "2022-02-03;cat",
    "2022-02-03;cat;cat;0.5;a;b",
    '2022-02-03; "cat";dog;0,5;a',
    '"2022-02-03";"cat ";"";"50%";"a;""b"""',
    '2022-02-03;cat;cat;0.5;"two\nlines"',
    '2022-02-03;cat;cat;0.5;"open',
    '2022-02-03;cat;cat;0.5;"a"b',
    '2022-02-03;cat;cat;0.5;5" disk',
    "\ufeff2022-02-03;\xa0cat;NA;;Köln\r",
    "soon;cat;cat;0.5;a",
    f"2022-02-03;cat;cat;0.5;{'long' * 600}",
]


@pytest.fixture
def read(tmp_path):
    return lambda data, **options: read_table(data, cache=tmp_path / "out" / "cache", **options)


def outcome(read, file):
    try:
        table = read(file, periods="month")
    except InputError as error:
        return str(error)
    texts = [column.tolist() for column in (table.id, table.date, *table.columns.values())]
    numbers = [str(each.tolist()) for each in (table.label, table.logged.predicted, table.logged.confidence)]
    return texts, numbers, table.classes, table.notes, table.left_out


@pytest.mark.parametrize("odd", range(len(ODD_LINES)))
def test_a_messy_file_gives_what_pythons_csv_reader_does(read, tmp_path, monkeypatch, odd):
    lines = monthly_log(2, 30).assign(note="a").to_csv(sep=";", index=False).splitlines()
    for place in np.random.default_rng(odd).integers(1, len(lines), 2):
        lines.insert(place, ODD_LINES[odd])
    lines.append("never;cat;cat;0.5;a")  # Its note has the number of its line.
    file = tmp_path / "log.csv"
    file.write_bytes(("\r\n" if odd % 2 else "\n").join(["A title", *lines]).encode("utf-8-sig"))
    found = [outcome(read, file)]
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1 if "\n" in ODD_LINES[odd] else 300)
    found.append(outcome(read, file))
    monkeypatch.setattr(delimited.DelimitedTable, "blocks", Table.blocks)
    assert found == [outcome(read, file)] * 2


def test_a_compressed_log_is_read_and_a_cut_one_refused(read, tmp_path):
    for name in ("log.csv", "log.csv.gz"):
        monthly_log().to_csv(tmp_path / name)
    file = tmp_path / "log.csv.gz"
    assert outcome(read, file) == outcome(read, tmp_path / "log.csv")
    assert read(file).name == "log"
    file.write_bytes(file.read_bytes()[:-100])
    assert "is not a whole gzip file" in outcome(read, file)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"label": [["cat"], ["dog"]]}, "row 1: label should be one piece of text"),
        ({"date": pa.array([19000, 2**30], pa.date32())}, "is not a readable Parquet file"),
    ],
)
def test_a_parquet_column_that_is_no_text_is_refused(read, tmp_path, column, message):
    log = {"date": ["2022", "2023"], "predicted": ["cat", "dog"]}
    pq.write_table(pa.table(log | column), tmp_path / "log.parquet")
    assert message in outcome(read, tmp_path / "log.parquet")


def test_times_are_those_that_a_build_reads(read):
    days = ["2022-01-01", "2022-12-31", "2024-02-29", "2023-02-29", "2022-04-31"]
    times = [
        "T00:00:00Z",
        " 23:59:59.999",
        "T00:30:00+01:00",
        " 23:30:00.5-0530",
        " 01:00:00+02",
        " 08:15:00 UTC",
    ]
    written = [day + time for day in days for time in times]
    written += [f"1650000000{more}" for more in ("", ".25", "123", "123456", "123456789")]

    def by_a_build(text):
        try:
            return read_date(text)
        except ValueError:
            return None

    table = read(pd.DataFrame({"date": written, "predicted": "cat"}), periods="year")
    assert table.date.tolist() == [date for date in map(by_a_build, written) if date]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0.94, 3.0, -2.5, 1e-7, 1e15, 0.0, np.nan, np.inf, None]),
        pa.array([0.94, None], pa.float32()),
        pa.array([True, False, None]),
        pa.array([2**63 - 1, -1, None]),
        pa.array(["a", None, "a"]).dictionary_encode(),
        pa.array([19000, None], pa.date32()),
        pa.array([0, 1_500_000, None], pa.timestamp("us")),
        pa.nulls(2),
    ],
)
def test_arrow_spells_values_as_python_does(values):
    assert [text or "" for text in cells.as_texts(values).to_pylist()] == [*map(as_text, values.to_pylist())]


def test_a_path_gives_the_id_that_a_build_would(read):
    paths = [
        "a/b.jpg",
        "./a/c.jpg",
        "a//d.jpg",
        "a/../e.jpg",
        'a "f".jpg',
        "Ko\u0308ln.jpg",
        ".g.jpg",
        "h#1.jpg",
    ]
    assert read(monthly_log()[:8].assign(path=paths)).id.tolist() == [*map(id_of, paths)]


def test_repeated_ids_gain_a_date_and_a_count_that_no_other_row_has(read):
    named = ["a", "a", "a", "a", "b", "b", "b@2022-02-01"]
    written = [
        "2022-01-01",
        "2022-02-01",
        "2022-02-01",
        "2022-02-01T08:00:00Z",
        "2022-01-01",
        *["2022-02-01"] * 2,
    ]
    table = read(pd.DataFrame({"id": named, "date": written, "predicted": "cat"}), periods="month")
    assert table.id.tolist() == [
        *("a", "a@2022-02-01", "a@2022-02-01#2", "a@2022-02-01T08:00:00Z"),
        *("b", "b@2022-02-01#", "b@2022-02-01"),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_text_column_does_what_a_list_would(monkeypatch, seed):
    monkeypatch.setattr(text_column, "ROWS_AT_ONCE", 64)
    rng = np.random.default_rng(seed)
    texts = np.array([None, *(f"é{number}" for number in range([2, 126, 127, 128, 900][seed]))], object)
    expected = rng.permutation(np.append(texts, rng.choice(texts, 400)))
    column = TextColumn.joined([TextColumn.of(part) for part in np.array_split(expected, 7)])
    is_changed = rng.random(len(expected)) < 0.3
    expected[is_changed] = rng.choice(texts, is_changed.sum())
    column = column.replaced(is_changed, TextColumn.of(expected[is_changed]))
    for rows in (
        slice(None),
        slice(None, None, -1),
        rng.permutation(len(expected))[:200],
        rng.integers(400, size=5),
    ):
        some, listed = column.take(rows), expected[rows].tolist()
        assert some.tolist() == some.merged.tolist() == [some[row] for row in range(len(some))] == listed
        assert some.counts == {text: listed.count(text) for text in listed if text}
        assert some.counts_with(some) == {(text, text): listed.count(text) for text in listed}
        assert some.is_in(texts[1::2]).tolist() == [text in set(texts[1::2]) for text in listed]
        assert some.map_matching("1$", str.upper).tolist() == [
            text.upper() if text and text.endswith("1") else text for text in listed
        ]


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_python_sees_no_row_of_a_regular_log_but_those_to_label(tmp_path, monkeypatch, name):
    log = monthly_log(4, 2500)
    log = log.assign(
        date=pd.to_datetime(log["date"]) + pd.to_timedelta(log.index, "s"),
        label=log["label"].where(log.index % 2 == 0),
        id=[f"request-{row}" for row in log.index],
        path=[f"images/{row}.jpg" for row in log.index],
    )
    (log.to_csv if name.endswith("csv") else log.to_parquet)(tmp_path / name, index=False)
    seen = []
    for module, function in [
        (base, "Record"),
        (delimited, "Record"),
        (records, "as_text"),
        (cells, "as_text"),
        (cells, "clean_text"),
        (dates, "_day_and_second"),
        (ids, "id_of"),
        (label_lists, "digest"),
    ]:
        original = getattr(module, function)
        monkeypatch.setattr(module, function, lambda *given, call=original: seen.append(1) or call(*given))
    for _ in ("first", "with lists to read"):
        seen.clear()
        periods = audit(tmp_path / name, out=tmp_path / "out", budget=10).to_dict()["periods"]
        assert sum(period["labelled"] for period in periods) == 5000
        assert 0 < len(seen) < 1000
