"""Real archives with uneven years, from their JPEG files and in the other forms that people have them in."""

import json
import shutil

import datasets
import numpy as np
import openpyxl
import pytest

from support.workspaces import (
    SMALL_MODEL,
    cli,
    read_manifest,
    real_data,
    rejected,
    released,
    write_manifest,
    write_recipe,
)
from vct107.store.packs import EmbeddingPacks
from vct107.workspace.release_reader import ReleaseReader

pytestmark = [pytest.mark.acceptance, pytest.mark.xdist_group("uneven_archives")]

PERIODS = {"arcade": ["1975-1986", "1987-1992", "1993-2006"], "cars": ["1993-2002", "2006-2009", "2012"]}


def built(root, source, **more):
    cli(
        "build",
        write_recipe(root, source=source, embed={"model": SMALL_MODEL}, label={"mode": "trusted"}, **more),
    )
    return root


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    return {
        name: built(
            tmp_path_factory.mktemp(name), {"kind": "manifest", "path": str(real_data(name) / "manifest.csv")}
        )
        for name in PERIODS
    }


def with_listed_periods(archives, name, root):
    """Without the release and its ledger, so that the split is drawn as at a first build."""
    shutil.copytree(archives[name], root, ignore=shutil.ignore_patterns("release", "ledger", "export.json"))
    cli("build", write_recipe(root, periods=PERIODS[name]), "--accept-loss")
    return root


@pytest.mark.parametrize("name", PERIODS)
def test_an_archive_keeps_its_classes_and_four_fifths_of_its_images(archives, name, tmp_path):
    given = read_manifest(real_data(name) / "manifest.csv")
    for root in (archives[name], with_listed_periods(archives, name, tmp_path / "listed")):
        rows = released(root)
        print(name, sorted({row["period"] for row in rows}), f"{len(rows)} of {len(given)}")
        assert {row["label"] for row in rows} == {row["label"] for row in given}
        assert len(rows) >= 0.8 * len(given)


def test_the_studies_run_on_arcade_and_find_it_ageing(archives, tmp_path):
    root = with_listed_periods(archives, "arcade", tmp_path / "listed")
    records = json.loads(cli("bench", "temporal", root, "--preset", "small", "--json").stdout)
    (controls,) = [record["details"] for record in records if record["method"] == "controls"]
    print(controls["finding"])
    assert controls["verdict"] == "ageing"
    for study in ("continual", "drift"):
        assert json.loads(cli("bench", study, root, "--preset", "small", "--json").stdout)


def test_embeddings_alone_a_dataset_and_a_spreadsheet_give_the_same_rows(archives, tmp_path):
    def rows_of(root):
        return [
            [row[name] for name in ("id", "label", "owner", "uploaded", "period", "split")]
            for row in released(root)
        ]

    folder, workspace = real_data("arcade"), ReleaseReader(archives["arcade"])
    given = read_manifest(folder / "manifest.csv")

    embedding_of = {}
    for cell in workspace.workspace.cells():
        photos = cell.kept("download", download=["sha256"]).to_pydict()
        embedding_of |= zip(
            photos["id"], EmbeddingPacks(cell, workspace.encoder.key).read(photos["sha256"]), strict=True
        )
    write_manifest(
        tmp_path / "alone" / "rows.csv", [{k: v for k, v in row.items() if k != "path"} for row in given]
    )
    np.save(tmp_path / "alone" / "vectors.npy", [embedding_of[row["id"]] for row in given])
    built(tmp_path / "alone", {"kind": "manifest", "path": "rows.csv", "embeddings": "vectors.npy"})

    images = [{"bytes": (folder / row["path"]).read_bytes(), "path": None} for row in given]
    columns = {name: [row[name] for row in given] for name in ("id", "label", "uploaded", "owner")}
    dataset = datasets.Dataset.from_dict(columns | {"image": images}).cast_column("image", datasets.Image())
    dataset.class_encode_column("label").to_parquet(tmp_path / "arcade.parquet")
    built(tmp_path / "dataset", {"kind": "huggingface", "path": "../arcade.parquet"})

    book = openpyxl.Workbook()
    book.active.append(["Image ID", "Class", "Year", "Author", "File name"])
    for row in given:
        book.active.append(
            [row["id"], row["label"], int(row["uploaded"]), row["owner"], str(folder / row["path"])]
        )
    book.save(tmp_path / "arcade.xlsx")
    built(tmp_path / "sheet", {"kind": "manifest", "path": "../arcade.xlsx"})

    reference = rows_of(archives["arcade"])
    assert rows_of(tmp_path / "dataset") == reference
    assert rows_of(tmp_path / "sheet") == reference
    # Embeddings do not tell which of two copies is the larger, so the other of a pair may stay.
    keeper_of = {
        id: entry["keeper"] for (_, id), entry in rejected(archives["arcade"]).items() if "keeper" in entry
    }
    alone = rows_of(tmp_path / "alone")
    print("kept instead of their copies:", [row[0] for row in alone if row[0] in keeper_of])
    assert sorted([keeper_of.get(id, id), *rest] for id, *rest in alone) == sorted(reference)
