"""Corrections, from what a person does in Browse to the release and its card."""

import shutil
import uuid

import numpy as np
import pytest

import vct107
from support.annotation import Person, Reviewer, is_right, laid_out, plant, small_cells, work
from support.browsing import browsing, ref
from support.workspaces import build, cli_here, contents, edit_manifest, rejected, released, write_recipe
from vct107.labels.correction_log import corrections_in
from vct107.labels.review import TEXTS, write_queue
from vct107.labels.verdict import id_in
from vct107.utils.errors import InputError
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.exchange import open_service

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


def enqueue(root, rows):
    write_queue(root / "store", [{name: row.get(name) for name in (*TEXTS, "year")} for row in rows])


def ids_on(sheet):
    return [*map(id_in, sheet.on_screen)] if sheet else []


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


@pytest.mark.parametrize("kind", ["trusted", "annotated"])
def test_mislabelled_leaves_out_corrected_images_and_an_open_sheet_ends_no_relabelling(kind, request):
    root = request.getfixturevalue(kind)
    moved, struck, other, *_ = (row for row in rows_of(root, "train") if row["year"] == 2010)
    enqueue(root, [moved, struck, other])
    service = open_service(root)
    with service.log, browsing(root, "a") as a:
        stale = (b := Reviewer(service, "b")).sheet
        a.correct("relabel", moved, new_label="tree")
        a.correct("strike", struck)
        b.send()
        assert ids_on(b.sheet) == [other["id"]]
        b.answer([photo != moved["id"] for photo in ids_on(stale)], sheet=stale)
        build(root)
        assert placed(root)[moved["id"]] == ("tree", "train")
        a.take_back(moved)
    build(root)
    assert rejected(root)["boat", moved["id"]]["reason"] == "not_the_class"


def test_a_relabelling_outlasts_doubtful_and_the_classifier(tmp_path):
    rng, truth, cells = np.random.default_rng(0), np.arange(120) >= 20, {}
    for label, side in ("boat", 1), ("tree", -1):
        vectors = rng.normal(size=(120, 64)).astype(np.float32)
        vectors[:, 0] += 6 * side * np.where(truth, 1, -1)
        cells[label, 2010] = vectors, truth
    build(root := plant(tmp_path / "set", cells, label={"suggestions": True}, cluster={"k": 1}))
    work(root, says=lambda name, sheet, key: sheet.kind == "row" or is_right(key))
    build(root)
    unseen = [row for row in rows_of(root, "train") if row["label_basis"] == "inferred"]
    wrong = {row["id"]: row for row in unseen if not is_right(row["id"])}
    service = open_service(root)
    with service.log, browsing(root, "a") as a:
        b = Person(service, "b", review="boat")
        assert wrong.keys() & ids_on(b.sheet)
        for row in wrong.values():
            a.correct("relabel", row, new_label="tree")
        b.send()
        assert b.sheet
        assert not wrong.keys() & {photo for screen in b.response.screens for photo in ids_on(screen.sheet)}

        for row in wrong.values():
            a.take_back(row)
        b.send()
        b.answer()  # The sheet that b still holds has none of them.
        b.answer()  # This strikes ten, from which the classifier learns to reject the rest.
        build(twin := shutil.copytree(root, tmp_path / "twin"))
        assert {rejected(twin)["boat", photo]["reason"] for photo in wrong} == {"not_the_class", "unlikely"}
        for row in wrong.values():
            a.correct("relabel", row, new_label="tree")
    build(root)
    assert placed(root) == placed(twin) | dict.fromkeys(wrong, ("tree", "train"))


def test_a_strike_under_the_new_label_is_told_as_such_and_holds_in_any_year(trusted):
    moved = next(row for row in rows_of(trusted, "train") if row["year"] == 2010)
    service = open_service(trusted)
    with service.log, browsing(trusted, "a") as a:
        a.correct("relabel", moved, new_label="tree")
        enqueue(trusted, [moved | {"label": "tree"}])
        Reviewer(service, "b").answer([False])
    edit_manifest(trusted, lambda row: {"uploaded": "2020"} if row["id"] == moved["id"] else {})
    build(trusted)
    assert moved["id"] not in placed(trusted)
    assert "left out: 1 photo. Struck by a reviewer under the new label: 1." in card(trusted)
    with browsing(trusted, "a") as a:
        text = a.look(opened=ref(moved | {"year": 2020})).text
    assert "a reviewer struck it" in text
    assert "Relabelled as tree by a, but left out of the release." in text


def test_corrections_stay_with_their_images_when_a_class_is_merged_into_another(tmp_path):
    root = laid_out(tmp_path / "set", SIZES | {"ship": (30, 0)}, years=[2010], label={"mode": "trusted"})
    struck, moved, *_ = rows_of(root, "train")
    with browsing(root, "a") as a:
        a.correct("strike", struck)
        a.correct("relabel", moved, new_label="tree")
    edit_manifest(root, lambda row: {"label": "ship"} if row["label"] == "boat" else {})
    build(root)
    assert (struck["id"] in placed(root), placed(root)[moved["id"]]) == (False, ("tree", "train"))
    with browsing(root, "a") as a:
        assert "Struck by a." in a.look(opened=ref(struck | {"label": "ship"})).text
        assert a.look(view="corrections").pictures == [moved["id"], struck["id"]]
        assert moved["id"] in a.all_pictures(label="tree")


def test_the_card_counts_released_test_images_that_a_change_in_history_took_out(annotated):
    tested = {photo for photo, (_, side) in placed(annotated).items() if side == "test"}
    assert "Later verdicts" not in card(annotated)
    service = open_service(annotated)
    with service.log:
        lead = Person(service, "a")
        past = next(
            past for past in lead.history() if past.screen.sheet.kind == "vote" and past.annotator != "a"
        )
        lead.change(past, [False] * len(past.screen.sheet.shown))
    work(annotated)
    build(annotated)
    assert len(gone := tested - placed(annotated).keys()) > 1
    assert f"Later verdicts took out {len(gone)} released test photos." in card(annotated)
    assert "do not compare with later ones" in card(annotated)


def test_taking_back_a_doubt_shows_nobody_the_doubt_or_its_votes(annotated):
    row = rows_of(annotated, "test")[0]
    with browsing(annotated, "a", "b", "c") as (a, b, c):
        a.correct("doubt", row)
        b.vote()
        a.take_back(row)
        assert not c.look(view="corrections").pictures
        assert "Voted yes" not in a.look(view="corrections").text

        a.correct("doubt", row)
        b.vote(struck=[row["id"]])
        assert "Voted" not in c.look(view="corrections").text
        build(annotated)
        b.look(b.look(view="corrections").action("undo"))
        a.take_back(row)
        assert "voted down" not in c.look(opened=ref(row)).text.lower()


def test_a_relabelling_into_or_out_of_a_dropped_class_is_told_and_counted(tmp_path):
    sizes = SIZES | {"lamp": (10, 0)}
    root = laid_out(tmp_path / "set", sizes, years=[2010], label={"mode": "trusted"})
    into, out_of = rows_of(root, "test")[0], rows_of(root, "train", "lamp")[0]
    with browsing(root, "a") as a:
        a.correct("relabel", into, new_label="lamp")
        a.correct("relabel", out_of, new_label="boat")
    build(write_recipe(root, split={"min_train_per_year": 8}))
    assert rejected(root)["boat", into["id"]]["reason"] == "new_label_dropped"
    assert (
        "Given another label, but left out: 2 photos. The new class is not in the release: 1. "
        "The old class is not in the release: 1." in card(root)
    )
    assert "do not compare with later ones" in card(root)
    assert "Corrected on the record" not in card(root)
    with browsing(root, "a") as a:
        for row in (into, out_of):
            text = a.look(opened=ref(row)).text
            assert "by a, but left out of the release." in text
            assert "next build" not in text
        assert "as tree by a, from the next build." in a.correct("relabel", into, new_label="tree").text
    build(root)
    assert placed(root)[into["id"]] == ("tree", "test")
