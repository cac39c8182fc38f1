"""Every kind of stored file, damaged in every way: it is repaired, or named with a remedy that works."""

import os
import re
import shutil

import numpy as np
import pytest

import vct107
from support import file_damage
from support.annotation import work
from support.browsing import browsing
from support.file_damage import damaged
from support.hosts import Answer, Server
from support.services import World
from support.sources import workspace_on
from support.workspaces import build, cli_here, contents, funnel, released, written
from vct107.labels.review import write_queue
from vct107.labels.verdict_log import VerdictLog
from vct107.store.cell import Cell
from vct107.store.packs import EmbeddingPacks, ImagePacks
from vct107.utils.checksums import parquet_parts, read_checked_json, write_checked_json
from vct107.utils.errors import DamagedError, Vct107Error
from vct107.workspace.release_reader import ReleaseReader

KINDS = [
    "vct107.toml",
    "release/README.md",
    "release/croissant.json",
    "release/release.json",
    "release/data/*.parquet",
    *(f"store/{name}.json" for name in ("calls-flickr", "card", "collect", "encoders", "export")),
    *(f"store/{name}.json" for name in ("corrections", "inventory", "periods", "tombstones", "workspace")),
    *(f"store/{name}.parquet" for name in ("collect-rejected", "columns", "ledger/*", "review")),
    "store/verdicts.sqlite",
    "store/replies/*.gz",
    *(f"store/cells/*/{name}.parquet" for name in ("collect", "download", "embed", "dedup", "cluster")),
    *(f"store/cells/*/{name}.parquet" for name in ("worklist", "label", "split")),
    "store/cells/*/frozen",
    "store/cells/*/losses.json",
    "store/cells/*/pictures/*.arrow",
    "store/cells/*/embeddings/*/*.arrow",
]
BACKUPS = ["store/backup/tombstones.json", "store/backup/verdicts.sqlite", "store/backup/ledger/*.parquet"]
# For these the build stops. Every other kind it must repair by itself.
ONLY_THE_USER_CAN_DECIDE = {
    "vct107.toml",
    "store/tombstones.json",
    "store/verdicts.sqlite",
    "store/replies/*.gz",
}


@pytest.fixture(scope="module")
def original(drawn_shots, tmp_path_factory):
    """Searched, downloaded with one dead URL, annotated, released; then one photo relabelled, one removed."""
    with Server() as server:
        world = World(server, [shot for shot in drawn_shots if shot.label != "lamp"])
        world.special[world.shots[3].id] = Answer(b"", status=404)
        root = workspace_on(
            "flickr",
            tmp_path_factory.mktemp("sound") / "workspace",
            world,
            cluster={"k": 2, "min_owners": 1},
            label={"mode": "annotate", "annotators": ["a", "b", "c"], "suggestions": False},
            split={"test_per_year": 2, "min_train_per_year": 2, "owner_disjoint": False},
        )
        build(root)
        work(root, says=lambda *_: True)
        build(root)
        gone, *_, moved = (row for row in released(root) if row["split"] == "train")
        with browsing(root, "a") as a:
            a.correct("relabel", moved, new_label=gone["label"])
        cli_here("remove", root, "--photo", gone["id"])
        write_queue(root / "store", [])
        with (root / "release" / "README.md").open("a") as card:
            card.write("\n## Citation\n\nPlease cite the archive.\n")
        build(root)
        yield root, results_of(root)


def results_of(root):
    built = ReleaseReader(root)
    with VerdictLog(root / "store") as log:
        verdicts = log.select("1 ORDER BY seq")
    return {
        "release": contents(root / "release"),
        "funnel": funnel(root),
        "verdicts": verdicts,
        "embeddings": [built.embeddings(built.rows(None, split)).tobytes() for split in ("train", "test")],
        "images": [row["image"].tobytes() for split in vct107.load_dataset(root).values() for row in split],
        "next": cli_here("status", root, "--verify").stdout.rpartition("Next: ")[2].split()[1],
    }


def test_the_list_has_every_kind_of_file(original):
    kinds = {kind for kind in file_damage.kinds_of_file(original[0]) if not kind.startswith("store/lock")}
    assert {kind for kind in kinds if not kind.startswith("store/backup/")} == {*KINDS}
    assert {*BACKUPS} <= kinds


@pytest.mark.parametrize(
    "spoil", [file_damage.delete, file_damage.cut_short, file_damage.zero_bytes], ids=lambda f: f.__name__
)
@pytest.mark.parametrize("kind", KINDS + BACKUPS)
def test_a_damaged_file_is_repaired_or_named_with_a_safe_remedy(original, tmp_path, kind, spoil):
    sound, results = original
    root = shutil.copytree(sound, tmp_path / "workspace")
    path = file_damage.kinds_of_file(root)[kind]
    spoil(path)
    if kind in ONLY_THE_USER_CAN_DECIDE:
        release = written(root / "release")
        said = cli_here("build", root, expect=2 if kind == "vct107.toml" else 1).stderr
        assert str(path) in said
        assert re.search("Restore it from a copy|The recipe of (its|the) last build is", said)
        assert "delete" not in said.lower().replace(str(root).lower(), "")
        assert written(root / "release") == release
        shutil.copy(sound / path.relative_to(root), path)
    cli_here("build", root)
    assert results_of(root) == results


@pytest.mark.parametrize(
    "kind",
    [
        "store/cells/*/embeddings/*/*.arrow",
        "store/cells/*/pictures/*.arrow",
        "release/data/*.parquet",
        "release/release.json",
        "store/export.json",
    ],
)
def test_rot_that_leaves_a_files_time_is_seen_as_it_is_read_and_then_repaired(original, tmp_path, kind):
    sound, results = original
    root = shutil.copytree(sound, tmp_path / "workspace")
    path = file_damage.kinds_of_file(root)[kind]
    file_damage.zero_bytes(path)
    shutil.copystat(sound / path.relative_to(root), path)
    with pytest.raises(Vct107Error, match=f"{re.escape(str(path))} is .*Run `vct107 build"):
        results_of(root)
    assert str(path) in cli_here("build", root).stderr
    assert results_of(root) == results


def test_verify_finds_one_changed_bit_in_any_file_with_a_checksum(original, tmp_path):
    sound, rng = original[0], np.random.default_rng(0)
    root = shutil.copytree(sound, tmp_path / "workspace")
    kinds = file_damage.kinds_of_file(root)
    harmed = [kinds[kind] for kind in KINDS if kind.endswith((".parquet", ".arrow", ".gz"))]
    harmed += [root / "store" / "collect.json", root / "release" / "release.json"]
    for path in harmed:
        data = bytearray(path.read_bytes())
        data[int(rng.uniform(0.3, 0.6) * len(data))] ^= 1
        path.write_bytes(data)
        shutil.copystat(sound / path.relative_to(root), path)
    said = cli_here("status", root, "--verify", expect=1).stderr
    assert [path for path in harmed if str(path) not in said] == []


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("release/data/*.parquet", file_damage.cut_short),
        ("release/release.json", file_damage.cut_short),
        ("release/README.md", file_damage.cut_short),
        ("store/cells/*/pictures/*.arrow", file_damage.delete),
        ("store/cells/*/embeddings/*/*.arrow", file_damage.delete),
        ("store/workspace.json", file_damage.delete),
        ("store/ledger/*.parquet", file_damage.delete),
        ("store/verdicts.sqlite", file_damage.empty),
    ],
)
def test_status_names_a_damaged_file(original, tmp_path, kind, spoil):
    root = shutil.copytree(original[0], tmp_path / "workspace")
    spoil(path := file_damage.kinds_of_file(root)[kind])
    said = cli_here("status", root, "--json", expect=1)
    assert str(path.parent if "embeddings" in kind else path) in said.stdout
    assert f"vct107 build {root}" in said.stderr


def images_in(pack):
    pictures = ImagePacks(Cell.in_folder(pack.parents[1]))
    return [(arrival, pictures.read(arrival.sha256)) for arrival in pictures.all_arrivals()]


def embeddings_in(pack):
    embeddings = EmbeddingPacks(Cell.in_folder(pack.parents[2]), pack.parent.name)
    return {sha256: vector.tobytes() for sha256, vector in embeddings.by_sha256().items()}


READERS = {
    "store/collect.json": read_checked_json,
    "store/ledger/*.parquet": lambda path: [part.to_pydict() for part in parquet_parts(path)],
    "store/cells/*/collect.parquet": lambda path: Cell.in_folder(path.parent).table("collect"),
    "store/cells/*/pictures/*.arrow": images_in,
    "store/cells/*/embeddings/*/*.arrow": embeddings_in,
}


@pytest.mark.parametrize("kind", READERS)
def test_damage_anywhere_in_a_file_gives_its_old_contents_or_an_error(original, tmp_path, kind):
    root = shutil.copytree(original[0], tmp_path / "workspace")
    path = file_damage.kinds_of_file(root)[kind]
    sound, refused = READERS[kind](path), 0
    for number, data in enumerate(damaged(path.read_bytes(), 300)):
        path.write_bytes(data)
        os.utime(path, (number, number))
        try:
            assert READERS[kind](path) == sound
        except DamagedError:
            refused += 1
    assert refused > 200


def test_a_checksum_whose_name_is_damaged_is_not_taken_for_data(tmp_path):
    write_checked_json(path := tmp_path / "losses.json", {})
    path.write_text(path.read_text().replace("crc", "crI"))
    with pytest.raises(DamagedError):
        read_checked_json(path)


def test_a_sound_workspace_is_neither_read_through_nor_written(original, tmp_path, monkeypatch):
    root = shutil.copytree(original[0], tmp_path / "workspace")
    before = written(root)
    monkeypatch.setattr("vct107.integrity.faults.verify_file", lambda *a, **k: pytest.fail(f"read {a[1]}"))
    cli_here("status", root)
    cli_here("build", root)
    assert written(root) == before
