"""What each released version stored opens today, and gives what it gave then."""

import json
import shutil
import tarfile

import pytest

import vct107
from support import file_damage
from support.annotation import work
from support.browsing import browsing
from support.workspaces import (
    build,
    cli_here,
    funnel,
    read_manifest,
    real_data,
    released,
    write_manifest,
    write_recipe,
    written,
)
from vct107.encoder import model as encoder_model
from vct107.labels.verdict_log import VerdictLog
from vct107.utils.checksums import verify
from vct107.workspace.folder import WorkspaceFolder

VERSIONS = ["af18c96"]
ADDED = "Of course, ask us first.\n\n- **Source:** our own archive.\n\n"
CITED = "\n## Citation\n\n```\n@misc{drawn}\n```\n"


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    with tarfile.open(real_data("../released") / f"{request.param}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def root(stored, monkeypatch):
    """The stored workspace, where nothing may be embedded."""
    monkeypatch.setattr(encoder_model, "load_backbone", lambda *_: pytest.fail("the model was loaded"))
    return stored / "workspace"


def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def assert_as_released(root):
    wanted = expected(root.parent)
    for split in ("train", "test"):
        loaded = vct107.load_dataset(root, split=split)
        assert sorted(loaded["id"]) == wanted[split]
        assert loaded[0]["image"].mode == "RGB"
    assert funnel(root)["label"] == wanted["label"]
    assert json.loads(cli_here("status", root, "--json").stdout)["next"].startswith("vct107 bench")


def test_a_workspace_opens_as_built_without_being_written_to(root):
    before = written(root)
    assert_as_released(root)
    assert written(root) == before


@pytest.mark.parametrize("originals_stay", [True, False])
def test_a_workspace_rebuilds_to_the_same_rows_without_embedding(root, originals_stay):
    before = released(root)
    if not originals_stay:
        shutil.rmtree(root / "photos")
    for path in root.glob("store/cells/*/split.parquet"):
        path.unlink()
    shutil.rmtree(root / "release")
    build(root)
    assert_as_released(root)
    assert released(root) == before


def test_a_workspace_takes_a_renamed_class_and_a_removal(root):
    manifest = root / "photos" / "manifest.csv"
    write_manifest(manifest, [row | {"label": row["label"].title()} for row in read_manifest(manifest)])
    assert funnel(root)["export"]["kept"] == 0
    for path in manifest.parent.glob("*.jpg"):
        path.unlink()
    build(root)
    assert_as_released(root)
    cli_here("remove", root, "--photo", gone := expected(root.parent)["train"][0])
    assert len(released(root)) == 95
    assert gone not in {row["id"] for row in released(root)}


def test_a_release_is_rewritten_by_a_removal_before_any_build(root):
    cli_here("remove", root, "--photo", expected(root.parent)["train"][0])
    assert len(released(root)) == 95
    assert "4 test photos for each class and year" in (root / "release" / "README.md").read_text()


def test_a_workspace_of_format_1_keeps_its_defaults_and_a_new_one_does_not(root):
    build(root)
    (root / "vct107.toml").write_text('[source]\nkind = "manifest"\npath = "photos/manifest.csv"')
    workspace = WorkspaceFolder.open(root)
    assert workspace.periods == ["2007-2008", "2010-2011", "2013-2014", "2016-2017", "2019-2020"]
    assert (workspace.recipe.source.per_year, workspace.recipe.cluster.min_owners) == (3000, 2)
    assert (workspace.test_share, workspace.recipe.split.test_per_year) == (None, 40)
    shutil.rmtree(root / "store")
    workspace = WorkspaceFolder.open(root)
    recipe = workspace.recipe
    assert (recipe.periods, recipe.source.per_year, recipe.cluster.min_owners) == ("auto", None, 1)
    assert workspace.test_share == 0.2


def test_a_workspace_of_format_1_passes_over_a_split_column_until_it_asks_for_the_new_split(root):
    manifest = root / "photos" / "manifest.csv"
    write_manifest(manifest, [row | {"split": "train"} for row in read_manifest(manifest)])
    assert "keeps drawing its own split" in cli_here("build", root).stderr
    assert_as_released(root)
    recipe = (root / "vct107.toml").read_text()
    (root / "vct107.toml").write_text(recipe[: recipe.index("[split]")])
    build(write_recipe(root, split={"test_share": 0.2}), resplit=True)
    work(root, says=lambda *_: True)
    build(root)
    assert {row["split"] for row in released(root)} == {"train"}


def test_a_workspace_is_browsed_before_any_build_and_takes_a_correction(root):
    row = next(row for row in released(root) if row["split"] == "train")
    with browsing(root, "a") as a:
        assert row["id"] in a.all_pictures(label=row["label"], period=row["period"], side="train")
        a.correct("strike", row)
    cli_here("build", root)
    assert len(released(root)) == 95


def test_result_records_reach_the_leaderboard(root):
    cli_here("leaderboard", root, "--out", root.parent / "report.html")
    report = (root.parent / "report.html").read_text()
    assert all(method in report for method in ("linear-probe", "fecam-1", "ncm"))


@pytest.mark.parametrize("model", ["model.npz", "adapter"])
def test_a_model_predicts_as_it_did(stored, model):
    rows = json.loads(cli_here("predict", stored / model, stored / "workspace" / "photos", "--json").stdout)
    predicted = {row["path"].rpartition("/")[2]: row["label"] for row in rows if row["label"]}
    assert predicted == expected(stored)[model]


def test_a_model_is_monitored_without_claims_about_shares(stored):
    arguments = "monitor", stored / "model.npz", stored / "workspace" / "photos"
    assert "saved without its class counts" in cli_here(*arguments).stdout
    classes = json.loads(cli_here(*arguments, "--json").stdout)
    assert {(entry["share_before"], entry["share_changed"]) for entry in classes} == {(None, False)}


def test_a_bundle_of_work_is_taken_in(stored):
    said = cli_here("bundle", "import", stored / "away", stored / "work.zip").stdout
    assert said.startswith("Took in ")
    assert not said.startswith("Took in 0")


def test_the_first_build_adds_checksums_and_keeps_the_cards_edits_but_not_its_names(root):
    card, rows = root / "release" / "README.md", released(root)
    before = card.read_text()
    card.write_text(before.replace("## How it was made\n", f"{ADDED}## How it was made\n") + CITED)
    build(root)
    assert released(root) == rows
    lines, old_lines = card.read_text().split("\n"), before.split("\n")
    assert f"{ADDED}## How it was made\n" in card.read_text()
    assert card.read_text().endswith(CITED)
    assert len(lines) == len(old_lines) + (ADDED + CITED).count("\n") + 2  # Those of our last line.
    # The bound on the noise of a class with uneven cells, the rows of the three annotators, and one sentence
    # whose wording has changed.
    assert [line.split()[1] for line in old_lines if line not in lines] == ["boat", "a", "b", "c", "Dates"]
    assert all(verify(path) for path in root.glob("store/cells/*/embeddings/*/*.arrow"))


def test_zeroed_embeddings_are_found_without_a_checksum(root):
    file_damage.zero_bytes(pack := min(root.glob("store/cells/*/embeddings/*/*.arrow")))
    assert str(pack) in cli_here("status", root, expect=1).stderr


@pytest.mark.parametrize("spoil", [file_damage.delete, file_damage.cut_short])
@pytest.mark.parametrize(
    "pattern",
    ["store/workspace.json", "store/collect.json", "store/export.json", "store/ledger/*", "release/README.md",
     "release/release.json", "store/cells/*/cluster.parquet", "store/cells/*/pictures/*"],
)  # fmt: skip
def test_a_damaged_workspace_without_backups_is_repaired(root, pattern, spoil):
    rows = released(root)
    spoil(min(root.glob(pattern)))
    build(root)
    assert released(root) == rows
    assert WorkspaceFolder.open(root).from_format_1
    assert_as_released(root)
    assert (root / "release" / "README.md").read_text().count("## How it was made") == 1


@pytest.mark.parametrize(
    "spoil", [file_damage.delete, file_damage.empty, file_damage.cut_short, file_damage.zero_bytes]
)
def test_lost_verdicts_without_a_backup_stop_the_build(root, spoil):
    spoil(root / "store" / "verdicts.sqlite")
    assert "Verdicts cannot be made again" in cli_here("build", root, expect=1).stderr


def test_the_verdict_log_is_migrated_with_every_verdict(root):
    with VerdictLog(root / "store") as log:
        verdicts = log.select()
        assert log.value("PRAGMA user_version") == 1
        assert log.append(verdicts[0].model_copy(update={"uid": "one-more"}))
    with VerdictLog(root / "store") as log:
        assert (log.value("PRAGMA user_version"), log.select()[:-1]) == (3, verdicts)
