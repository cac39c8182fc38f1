"""What is written a part at a time is what would be written at once."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import vct107
from support.workspaces import build, cli, contents, released
from vct107.release import writer
from vct107.store.cell import in_parts
from vct107.workspace.ledger import SCHEMA, Sides
from vct107.workspace.release_index import Release


@given(sizes=st.lists(st.integers(0, 12), max_size=6), size=st.integers(1, 9))
def test_parts_hold_the_same_rows_and_all_but_the_last_are_full(sizes, size):
    numbers = iter(range(100))
    tables = [pa.table({"n": pa.array([next(numbers) for _ in range(n)], pa.int8())}) for n in sizes]
    rows = list(range(sum(sizes)))
    expected = [rows[start : start + size] for start in range(0, len(rows), size)]
    assert [part["n"].to_pylist() for part in in_parts(tables, size)] == expected


@given(ids=st.lists(st.text(min_size=1), unique=True, min_size=2, max_size=5))
def test_the_ledger_finds_any_id_and_one_on_both_sides_counts_as_test(ids):
    rows = [{"id": id, "sha256": "0", "side": "train"} for id in ids[1:]] + [{"id": ids[1], "side": "test"}]
    sides = Sides([pa.Table.from_pylist(rows, SCHEMA)])
    assert sides.of("id", ids) == dict.fromkeys(ids[1:], "train") | {ids[1]: "test"}


def test_a_release_in_many_files_has_the_same_id_rows_and_card(embedded, reference, monkeypatch):
    monkeypatch.setattr(writer, "_FILE_ROWS", 4)
    build(embedded)
    many, one = (Release.read(root / "release") for root in (embedded, reference))
    assert len(many.files) > len(one.files)
    assert (many.id, released(embedded)) == (one.id, released(reference))
    cards = (contents(root / "release")["README.md"].split(b"\n---\n")[1] for root in (embedded, reference))
    assert next(cards) == next(cards)
    assert (
        vct107.load_dataset(embedded, split="train")["id"]
        == vct107.load_dataset(reference, split="train")["id"]
    )
    cli("remove", embedded, "--photo", released(embedded)[5]["id"])
    assert len(released(embedded)) == len(released(reference)) - 1


def test_small_tables_are_joined_once_and_not_after_each(monkeypatch):
    joined, concat_tables = [], pa.concat_tables
    monkeypatch.setattr(pa, "concat_tables", lambda tables: joined.append(1) or concat_tables(tables))
    assert [part.num_rows for part in in_parts([pa.table({"n": [1, 2, 3]})] * 500, 1000)] == [1000, 500]
    assert len(joined) == 2
