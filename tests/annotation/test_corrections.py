"""Corrections, from what a person does in Browse to the release and its card."""

import shutil
import uuid

import pytest

import vct107
from support.annotation import laid_out, plant, small_cells, work
from support.browsing import browsing, ref
from support.workspaces import build, cli_here, contents, edit_manifest, rejected, released
from vct107.labels.correction_log import corrections_in
from vct107.utils.errors import InputError
from vct107.workspace.folder import WorkspaceFolder

SIZES = {"boat": (16, 0), "tree": (16, 0)}


@pytest.fixture(scope="module")
def _trusted(tmp_path_factory):
    return laid_out(tmp_path_factory.mktemp("trusted"), SIZES, label={"mode": "trusted"})


@pytest.fixture
def trusted(_trusted, tmp_path):
    return shutil.copytree(_trusted, tmp_path / "trusted")


@pytest.fixture(scope="module")
def _annotated(tmp_path_factory):
    root = laid_out(tmp_path_factory.mktemp("annotated"), SIZES)
    work(root)
    build(root)
    return root


@pytest.fixture
def annotated(_annotated, tmp_path):
    return shutil.copytree(_annotated, tmp_path / "annotated")


def rows_of(root, split, label="boat"):
    return [row for row in released(root) if (row["split"], row["label"]) == (split, label)]


def placed(root):
    return {row["id"]: (row["label"], row["split"]) for row in released(root)}


def card(root):
    return (root / "release" / "README.md").read_text()


@pytest.mark.parametrize("kind", ["trusted", "annotated"])
def test_a_strike_and_a_new_label_change_just_their_images_and_can_be_taken_back(kind, request):
    root = request.getfixturevalue(kind)
    before, (struck, moved, *_) = released(root), rows_of(root, "train")
    expected = placed(root) | {moved["id"]: ("tree", "train")}
    del expected[struck["id"]]
    with browsing(root, "b") as b:
        assert "Struck by b, from the next build." in b.correct("strike", struck).text
        b.correct("relabel", moved, new_label="tree")
        build(root)
        assert placed(root) == expected
        assert rejected(root)["boat", struck["id"]]["reason"] == "struck"
        assert "1 training photo struck, and 1 given another label" in card(root)
        assert "Struck by b." in b.look(opened=ref(struck)).text
        assert moved["id"] in b.all_pictures(label="tree", side="train")
        assert b.all_pictures(label="boat", outcome="relabelled") == [moved["id"]]

        b.take_back(struck)
        assert "Taken back, from the next build." in b.take_back(moved).text
        build(root)
        assert released(root) == before
        assert "Corrected on the record" not in card(root)
    actions = [entry.action for entry in corrections_in(root / "store/corrections.json")]
    assert actions == ["strike", "relabel", "undo", "undo"]


def test_a_relabelled_image_keeps_its_picture_and_embedding(trusted):
    def loaded():
        workspace = vct107.Workspace.open(trusted)
        place = workspace.to_pandas(split="train")["id"].tolist().index(moved["id"])
        picture = next(r["image"] for r in vct107.load_dataset(trusted)["train"] if r["id"] == moved["id"])
        return workspace.embeddings(split="train")[place].tobytes(), picture.tobytes()

    moved = rows_of(trusted, "train")[0]
    before = loaded()
    with browsing(trusted, "a") as a:
        a.correct("relabel", moved, new_label="tree")
    build(trusted)
    assert placed(trusted)[moved["id"]][0] == "tree"
    assert loaded() == before

    cell = WorkspaceFolder.open(trusted).cell("tree", moved["year"]).folder
    for pattern in ("pictures/*.arrow", "embeddings/*/*.arrow"):
        max(cell.glob(pattern)).unlink()  # The packs through which the new class finds it.
    build(trusted)
    assert loaded() == before
    cli_here("status", trusted, "--verify")


def test_a_new_label_brings_no_copy_or_owner_of_a_test_image_into_training(tmp_path):
    cells = small_cells({"boat": (3, 0), "tree": (3, 0)}, years=[2010])
    cells["boat", 2010][0][0] = cells["tree", 2010][0][2]  # Rows 0 to 2 are boats, and 3 to 5 trees.
    owners = {"p00001-right": "shared", "p00005-right": "shared"}
    split = {"owner_disjoint": False, "test_per_year": 1, "min_train_per_year": 1}
    root = plant(tmp_path / "set", cells, label={"mode": "trusted"}, split=split, cluster={"k": 1})
    edit_manifest(root, lambda row: {"split": "test" if row["id"][5] in "25" else "train"})
    edit_manifest(root, lambda row: {"owner": owners.get(row["id"], row["id"])})
    build(root)
    with browsing(root, "a") as a:
        a.correct("relabel", next(r for r in released(root) if r["id"] == "p00000-right"), new_label="tree")
        build(root)
        assert rejected(root)["boat", "p00000-right"]["reason"] == "near_test"

        # With the ledger's sides, and no longer the source's, owners are to be kept apart.
        edit_manifest(root, lambda row: {"split": ""})
        recipe = root / "vct107.toml"
        quotas = "test_per_year = 1, min_train_per_year = 1, owner_disjoint = false"
        recipe.write_text(recipe.read_text().replace(quotas, "test_share = 0.3"))
        build(root)
        assert placed(root)["p00001-right"] == ("boat", "train")
        a.correct("relabel", next(r for r in released(root) if r["id"] == "p00001-right"), new_label="tree")
    build(root)
    assert rejected(root)["boat", "p00001-right"]["reason"] == "owner_in_test"


def test_in_a_trusted_workspace_a_test_image_is_corrected_on_the_record(trusted):
    struck, moved, other, *_ = rows_of(trusted, "test")
    with browsing(trusted, "a") as a:
        a.correct("strike", struck)
        a.correct("relabel", moved, new_label="tree")
        with pytest.raises(InputError, match="blind votes"):
            a.correct("doubt", other)
    build(trusted)
    assert (struck["id"] in placed(trusted), placed(trusted)[moved["id"]]) == (False, ("tree", "test"))
    assert "1 test photo struck, and 1 given another label" in card(trusted)
    assert "nobody checked them in this build, except as noted below" in card(trusted)


@pytest.mark.parametrize("kind", ["trusted", "annotated"])
def test_corrected_training_images_are_counted_as_test_images_after_a_new_split(kind, request):
    root = request.getfixturevalue(kind)
    moved = rows_of(root, "train")[:12]
    twin = shutil.copytree(root, root.with_name("twin"))
    with browsing(root, "a") as a:
        for row in moved:
            a.correct("relabel", row, new_label="tree")
    for folder in (root, twin):
        (folder / "vct107.toml").write_text("seed = 5\n" + (folder / "vct107.toml").read_text())
        cli_here("build", folder, "--resplit")
        if kind == "annotated":
            work(folder)
            build(folder)
    tested = {row["id"] for row in moved} & {row["id"] for row in rows_of(twin, "test")}
    assert len(tested) > 1
    if kind == "trusted":
        assert f"0 test photos struck, and {len(tested)} given another label" in card(root)
        assert {placed(root)[photo] for photo in tested} == {("tree", "test")}
    else:  # No blind vote has passed them as trees.
        assert f"{len(tested)} test photos struck" in card(root)
        assert tested.isdisjoint(placed(root))


def test_a_doubted_test_image_leaves_only_by_a_blind_vote(annotated):
    before, (wrong, right, waiting, *_) = placed(annotated), rows_of(annotated, "test")
    with browsing(annotated, "a", "b", "c") as (a, b, c):
        for kind in ("strike", "relabel"):
            with pytest.raises(InputError, match="Only a blind vote"):
                a.correct(kind, wrong, new_label="tree" if kind == "relabel" else None)
        unaware = b.look(opened=ref(wrong)).html
        a.correct("doubt", wrong)
        a.correct("doubt", right)
        assert not a.look(view="votes").pictures
        assert b.look(opened=ref(wrong)).html.partition("</nav>")[2] == unaware.partition("</nav>")[2]
        assert not b.look(view="corrections").pictures

        assert {*b.vote()} == {row["id"] for row in rows_of(annotated, "test")}
        assert not c.look(view="corrections").pictures
        assert not b.look(view="votes").pictures
        c.vote(struck=[wrong["id"], waiting["id"]])
        with pytest.raises(InputError, match="already"):
            c.correct("doubt", right)
        doubt = corrections_in(annotated / "store/corrections.json")[0]
        with pytest.raises(InputError, match="take back"):
            a.correct("undo", wrong, of=doubt.uid)
    build(annotated)
    assert placed(annotated) == {photo: place for photo, place in before.items() if photo != wrong["id"]}
    assert (
        "3 doubted test photos. Voted down: 1. Confirmed: 1. Waiting for votes, and kept meanwhile: 1."
        in card(annotated)
    )
    assert not work(annotated)


def test_a_vote_that_is_taken_back_after_a_build_is_blind_again(annotated):
    before, row = released(annotated), rows_of(annotated, "test")[0]
    with browsing(annotated, "a", "b", "c") as (a, b, c):
        a.correct("doubt", row)
        b.vote(struck=[row["id"]])
        build(annotated)
        assert "voted down" in c.look(opened=ref(row)).text
        b.look(b.look(view="corrections").action("undo"))
        assert "voted down" not in c.look(opened=ref(row)).text.lower()
        assert row["id"] in {*b.vote()} & {*c.vote()}
    build(annotated)
    assert released(annotated) == before


def test_only_its_author_or_the_lead_takes_a_correction_back(trusted):
    row = rows_of(trusted, "train")[0]
    with browsing(trusted, "a", "b", "c") as (lead, b, c):
        undo = b.correct("strike", row).action("undo")
        assert "Take back" not in c.look(opened=ref(row)).text
        with pytest.raises(InputError, match="not yours"):
            c.look(undo)
        assert "Struck" not in lead.look(undo, opened=ref(row)).text


def test_a_request_counts_once_and_a_wrong_one_stores_nothing(trusted):
    row = rows_of(trusted, "train")[0]
    with browsing(trusted, "a") as a:
        for uid in [str(uuid.uuid4())] * 2:
            a.correct("strike", row, uid=uid)
        with pytest.raises(InputError, match="release's classes"):
            a.correct("relabel", row, new_label="lamp")
        with pytest.raises(InputError, match="no longer"):
            a.correct("strike", row | {"sha256": "0" * 64})
    assert len(corrections_in(trusted / "store/corrections.json")) == 1


def test_corrections_follow_a_renamed_class_and_a_corrected_date(trusted):
    struck, moved, *_ = (row for row in rows_of(trusted, "train") if row["year"] == 2010)
    with browsing(trusted, "a") as a:
        a.correct("strike", struck)
        a.correct("relabel", moved, new_label="tree")
    edit_manifest(trusted, lambda row: {"label": {"boat": "ship", "tree": "oak"}[row["label"]]})
    edit_manifest(trusted, lambda row: {"uploaded": "2020"} if row["id"] == moved["id"] else {})
    build(trusted)
    assert (struck["id"] in placed(trusted), placed(trusted)[moved["id"]]) == (False, ("oak", "train"))
    with browsing(trusted, "a") as a:
        assert moved["id"] in a.all_pictures(label="oak", period="2020")
        assert a.look(view="corrections").pictures == [moved["id"], struck["id"]]


def test_remove_reaches_corrections_also_in_an_old_copy_that_is_restored(trusted):
    gone, stays, later, *_ = rows_of(trusted, "train")
    path = trusted / "store/corrections.json"
    with browsing(trusted, "a") as a:
        a.correct("relabel", gone, new_label="tree")
        a.correct("strike", stays)
        build(trusted)
        old = path.read_bytes()
        a.correct("strike", later)

    def traces():
        stored = contents(trusted / "store") | contents(trusted / "release")
        return [
            name
            for name, data in stored.items()
            if gone["id"].encode() in data or gone["sha256"].encode() in data
        ]

    cli_here("remove", trusted, "--photo", gone["id"])
    assert not traces()
    path.write_bytes(old)
    build(trusted)
    assert not traces()
    assert {gone["id"], stays["id"], later["id"]}.isdisjoint(placed(trusted))
