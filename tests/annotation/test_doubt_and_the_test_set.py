"""No model's doubt chooses which test images get a second look, and no review holds up a release."""

import shutil
import uuid

import numpy as np
import pyarrow.parquet as pq
import pytest

from support.annotation import ROSTER, Person, Reviewer, is_right, laid_out, swapped, work
from support.browser import Annotating, Tab, chromium, stored
from support.workspaces import build, cli_here, contents, rejected, released, write_recipe
from vct107 import InputError
from vct107.labels.review import QUEUE_FILE
from vct107.labels.verdict import Sheet, id_in
from vct107.labels.worklist import WORKLIST
from vct107.utils.checksums import write_parquet
from vct107.workspace.folder import WorkspaceFolder
from vct107_app import reports
from vct107_app.history import change_answer
from vct107_app.messages import Answer, ChangeRequest

QUOTAS = {"test_per_year": 12, "min_train_per_year": 5, "owner_disjoint": False}
SIZED = {"test_share": 0.2, "owner_disjoint": True}


def noisy(root, split, **label):
    """One cell of 180 photos by many owners, with wrong ones in its clusters."""
    rng, source = np.random.default_rng(0), {"kind": "manifest", "path": "photos/manifest.csv"}
    label = {"annotators": ROSTER} | label
    write_recipe(root, periods=["2010"], source=source, cluster={"k": 3}, label=label, split=split)
    return laid_out(root, {"boat": (130, 50)}, (2010,), owner=lambda _: f"o{rng.integers(150)}")


def generously(name, sheet, key):
    """Cuts each row at its end, so that wrong photos stay in."""
    return is_right(key) or (key == sheet.photos[-1] and sheet.kind == "row")


def release(root, says=generously):
    work(root, says=says)
    while build(root)["label"]["pending"]:
        assert work(root, says=says)
    return root


def ids_in(root, split):
    return {row["id"] for row in released(root) if row["split"] == split}


def strike_all(person, sheets=100):
    struck = set()
    while person.sheet and (sheets := sheets - 1) >= 0:
        struck.update(map(id_in, person.answer([False] * len(person.sheet.photos)).sheet.photos))
    return struck


@pytest.fixture(scope="module")
def _built(tmp_path_factory):
    return release(laid_out(tmp_path_factory.mktemp("built"), {"boat": (60, 15)}, (2010,), cluster={"k": 2}))


@pytest.fixture
def built(_built, tmp_path):
    return shutil.copytree(_built, tmp_path / "built")


@pytest.mark.parametrize("agreement", [1, 3])
@pytest.mark.parametrize("split", [QUOTAS, SIZED], ids=["quotas", "sized"])
def test_striking_what_doubtful_offers_leaves_the_test_set_and_asks_for_no_vote(
    tmp_path, service_of, agreement, split
):
    service = service_of(root := noisy(tmp_path, split, agreement=agreement))
    work(root, says=generously, kinds=["row"])
    assert not Person(service, "a", review="boat").sheet
    work(root, says=generously)
    assert not Person(service, "a", review="boat").sheet
    test = ids_in(release(root), "test")
    for sheets in 2, 4:
        struck = strike_all(Person(service, "a", review="boat"), sheets)
        assert len(struck) == 10 * sheets
        assert struck.isdisjoint(test)
        assert not service.index.work_queue().open_work
        assert build(root)["export"]["pending"] == 0
        assert {rejected(root)["boat", name]["reason"] for name in struck} == {"not_the_class"}
        assert ids_in(root, "test") == test
    assert "flatters" not in (root / "release/README.md").read_text()


@pytest.mark.parametrize("split", [QUOTAS, SIZED], ids=["quotas", "sized"])
def test_without_blind_votes_the_classifier_has_no_say_in_the_test_set(tmp_path, split):
    work(cleaned := noisy(tmp_path / "cleaned", split, agreement=1), says=generously)
    plain = write_recipe(shutil.copytree(cleaned, tmp_path / "plain"), label={"suggestions": False})
    build(cleaned)
    build(plain)
    assert any(row["reason"] == "unlikely" for row in rejected(cleaned).values())
    assert not all(map(is_right, ids_in(cleaned, "test")))
    assert ids_in(cleaned, "test") <= ids_in(plain, "test")  # A share of fewer images is smaller.
    assert split is SIZED or len(ids_in(cleaned, "test")) == 12


@pytest.mark.parametrize("mode", ["annotate", "trusted"])
def test_strikes_take_no_class_out_of_the_test_set(tmp_path, service_of, mode):
    root = swapped(tmp_path, label={"mode": mode}, split={"min_train_per_year": 29})
    if mode == "annotate":
        release(root, lambda *_: True)
    test = ids_in(root, "test")
    cli_here("bench", "difficulty", root, "--part", "queue")
    assert strike_all(Reviewer(service_of(root), "a"))
    build(root)
    assert ids_in(root, "test") == test


def test_doubtful_opens_after_one_build_on_the_worklists_of_an_earlier_version(built, service_of):
    cell, files = WorkspaceFolder.open(built).cell("boat", 2010), contents(built / "release")
    table = cell.table(WORKLIST).drop_columns("side")
    cell.write(WORKLIST, table, fingerprint="", photos_in=table.num_rows)
    assert not Person(service_of(built), "a", review="boat").sheet
    build(built)
    assert Person(service_of(built), "a", review="boat").sheet
    assert contents(built / "release") == files


def test_doubtful_counts_its_own_photos_down_and_reaches_every_unseen_training_photo(built, service_of):
    person = Person(service_of(built), "a", review="boat")
    left = int(person.response.left.split()[0])
    first = person.answer([False] * 10).sheet.photos
    assert person.response.left.startswith(f"{left - 10} unseen photos left")
    struck = strike_all(person) | {*map(id_in, first)}
    assert len(struck) == left
    assert {row["id"] for row in released(built) if row["label_basis"] == "inferred"} <= struck
    assert struck.isdisjoint(ids_in(built, "test"))


def test_a_photo_that_the_classifier_rejected_fills_no_gap_in_the_test_set(tmp_path):
    root = release(laid_out(tmp_path, {"boat": (130, 50)}, (2010,), label={"suggestions": True}))
    assert any(row["reason"] == "unlikely" for row in rejected(root).values())
    cli_here("remove", root, "--photo", min(ids_in(root, "test")))
    assert build(root)["label"]["pending"] == 0


def test_a_sheet_from_before_a_new_split_is_neither_dealt_nor_stored(built, service_of):
    person = Person(service := service_of(built), "a", review="boat")
    earlier = person.answer([False] + [True] * 9)
    stale, head = person.sheet, service.log.head()
    assert build(write_recipe(built, seed=1), resplit=True)["label"]["pending"]
    assert not person.send(showing=stale).screens
    assert not reports.noisiest_first(service)
    with pytest.raises(InputError, match="not released for training"):
        person.answer([False] * 10, sheet=stale)
    change = {"annotator": "a", "of": earlier.uid, "uid": str(uuid.uuid4()), "action": "judge"}
    with pytest.raises(InputError, match="not released for training"):
        change_answer(service, ChangeRequest(**change, chosen=[False] * 10))
    assert service.log.head() == head
    assert change_answer(service, ChangeRequest(**change, chosen=earlier.chosen)).outcome == "saved"
    person.answer([True] + [False] * 9, "unsafe", sheet=stale)
    assert service.log.flags()


def test_the_card_tells_of_strikes_from_before_a_new_split(built, service_of):
    struck = strike_all(Person(service_of(built), "a", review="boat"), sheets=1)
    in_training = struck & ids_in(built, "train")
    build(write_recipe(built, seed=1), resplit=True)
    card = (release(built) / "release/README.md").read_text()
    assert f"Reviewers struck {len(in_training)} photos that a model doubted" in card


def test_a_strike_that_an_earlier_version_took_on_a_test_photo_still_counts(built, service_of):
    service, photo = service_of(built), min(ids_in(built, "test"))
    key = next(key for key in service.index.aggregator("boat", 2010).accepted if id_in(key) == photo)
    sheet = Sheet.of("review", "boat", 2010, [key])
    with service.transaction():
        service.record(
            Answer(uid=str(uuid.uuid4()), sheet=sheet, action="judge", chosen=[False]).verdict("a")
        )
    assert rejected(release(built))["boat", photo]["reason"] == "not_the_class"
    assert "Reviewers struck 1 photo that" in (built / "release/README.md").read_text()


@pytest.fixture(scope="module")
def _queued(tmp_path_factory):
    """Few training photos escape the noise sample, which owners keep apart from the test candidates."""
    settings = {"split": {"test_per_year": 12, "owner_disjoint": True}}
    root = swapped(tmp_path_factory.mktemp("queued"), owner=lambda name: f"o{name}", **settings)
    cli_here("bench", "difficulty", release(root, lambda *_: True), "--part", "queue")
    return root


@pytest.fixture
def queued(_queued, tmp_path):
    return shutil.copytree(_queued, tmp_path / "queued")


def test_a_strike_in_mislabelled_reopens_no_blind_vote(queued, service_of):
    voted = {row["id"] for row in released(queued) if row["label_basis"] == "agreed"}
    struck = strike_all(Reviewer(service := service_of(queued), "a"))
    assert struck & voted
    assert not service.index.work_queue().votes_open
    assert build(queued)["label"]["pending"] == 0
    assert struck.isdisjoint(row["id"] for row in released(queued))


def test_nothing_is_queued_from_a_release_whose_split_is_being_drawn_anew(queued, service_of):
    person = Reviewer(service_of(queued), "a")
    assert build(write_recipe(queued, seed=1), resplit=True)["label"]["pending"]
    assert "since --resplit" in cli_here("bench", "difficulty", queued, "--part", "queue").stderr
    assert not (queued / "store" / QUEUE_FILE).exists()
    with pytest.raises(InputError, match="not released for training"):
        person.answer([False] * len(person.sheet.photos))


def test_mislabelled_names_each_photo_and_the_class_that_it_resembles(queued, service_of):
    person = Reviewer(service_of(queued), "a")
    ids, other = [*map(id_in, person.sheet.photos)], ({"boat", "tree"} - {person.sheet.label}).pop()
    assert person.response.task == "Mislabelled?"
    assert [(c.id, c.remark) for c in person.response.captions] == [(n, f"Looks like {other}") for n in ids]
    # As an earlier version wrote the queue.
    table = pq.read_table(path := queued / "store" / QUEUE_FILE).drop_columns("resembles")
    write_parquet(path, table.schema.remove_metadata(), [table.replace_schema_metadata()])
    assert [(c.id, c.remark) for c in person.send().captions] == [(name, None) for name in ids]


def test_the_page_deals_both_kinds_of_review_and_then_names_the_next_command(queued):
    with chromium() as browser, Annotating(queued) as server:
        tab = Tab(browser.new_context(), server.url, "a")
        assert (tab.wait(), tab.text("#next-command")) == ("idle", f"vct107 bench temporal {queued}")
        tab.page.get_by_role("link", name="Mislabelled").click()
        tab.page.locator("#task", has_text="Mislabelled?").wait_for()
        assert "test photos go unchecked" in tab.text("#instructions")
        assert tab.page.locator(".caption span").all_inner_texts() == [*tab.photos()]
        assert "Looks like" in tab.text("#photos")
        tab.page.get_by_role("link", name="Doubtful").click()
        tab.page.locator("#standing", has_text="unseen photo").wait_for()
        assert ids_in(queued, "test").isdisjoint(tab.photos())
        tab.press("Enter")
        tab.wait()
        assert (stored(queued)[-1].kind, stored(queued)[-1].annotator) == ("review", "a")
