"""The review queue, from planted wrong labels to a release without them."""

import uuid

import pytest

from support.annotation import Reviewer, is_right, swapped, work
from support.browser import Annotating, Tab, chromium
from support.workspaces import build, cli_here, contents, rejected, released
from vct107.labels.verdict import id_in
from vct107_app.messages import Answer


def queued(root):
    done = cli_here("bench", "difficulty", root, "--part", "queue")
    wrong = {row["id"] for row in released(root) if row["split"] == "train" and not is_right(row["id"])}
    assert f"Looking mislabelled: {len(wrong)} of" in done.stderr
    assert len(wrong) > 6
    return wrong


@pytest.fixture
def trusted(tmp_path):
    return swapped(tmp_path / "trusted", label={"mode": "trusted"})


def test_a_trusted_workspace_has_no_work_to_bundle_and_says_how_to_get_a_queue(trusted, tmp_path):
    assert (
        "--part queue"
        in cli_here("bundle", "export", trusted, tmp_path / "w.zip", "--for", "a", expect=2).stderr
    )


def test_a_dry_run_or_a_wrong_call_makes_no_queue(trusted):
    assert "stays as it is" in cli_here("bench", "difficulty", trusted, "--part", "queue", "--dry-run").stderr
    cli_here("bench", "difficulty", trusted, "--backbone", "conv8-0", expect=2)
    assert not (trusted / "store/review.parquet").exists()


def test_a_new_split_ends_the_queue_whose_photos_it_may_test_on(trusted):
    queued(trusted)
    cli_here("build", trusted, "--resplit")
    assert not (trusted / "store/review.parquet").exists()
    queued(trusted)


@pytest.mark.parametrize("mode", ["trusted", "annotate"])
def test_two_reviewers_share_the_queue_and_the_next_build_follows_them(tmp_path, service_of, mode):
    root = swapped(tmp_path, label={"mode": mode, "agreement": 1})
    if mode == "annotate":
        work(root, says=lambda name, sheet, key: True)
        build(root)
    wrong, service = queued(root), service_of(root)
    assert f"left to review: {len(wrong)}\nNext: vct107 annotate" in cli_here("status", root).stdout
    a, b = Reviewer(service, "a"), Reviewer(service, "b")
    assert {*a.sheet.photos}.isdisjoint(b.sheet.photos)
    spared = {*map(id_in, b.answer([True] * len(b.sheet.photos)).sheet.photos)}
    first = a.answer().sheet
    a.undo()
    assert a.sheet == first
    for person in a, b:
        while person.send().screens:
            person.answer()
    assert b.response.left == "0 photos left to review"
    assert "Next" not in cli_here("bench", "difficulty", root, "--part", "queue").stderr
    build(root)
    assert "review" not in cli_here("status", root).stdout.replace(str(root), "")
    assert {
        id for (_, id), row in rejected(root).items() if row["reason"] == "not_the_class"
    } == wrong - spared
    assert {row["label_basis"] for row in released(root) if row["id"] in spared} == {"seen"}
    if mode == "trusted":
        assert (
            f"judged {len(wrong)} doubtful photos, and struck {len(wrong - spared)}"
            in (root / "release/README.md").read_text()
        )


def test_a_skipped_sheet_goes_to_others_and_comes_back_on_request(trusted, service_of):
    queued(trusted)
    a = Reviewer(service := service_of(trusted), "a")
    skipped = []
    while a.sheet:
        skipped.append(a.answer([], "skip").sheet)
    assert a.response.skipped == len(skipped) == 4
    assert Reviewer(service, "b").sheet == skipped[0]
    assert a.send(skipped=True).screens[0].sheet == skipped[1]


def test_a_flag_takes_its_cluster_and_a_removal_leaves_the_queue(trusted, service_of):
    wrong = queued(trusted)
    a = Reviewer(service_of(trusted), "a")
    flagged, gone = id_in(a.sheet.photos[0]), a.response.screens[1].sheet
    a.answer([True] + [False] * (len(a.sheet.photos) - 1), "unsafe")
    cli_here("remove", trusted, "--photo", photo := id_in(gone.photos[0]))
    a.send(answer=Answer(uid=str(uuid.uuid4()), sheet=gone, action="judge", chosen=[True] * len(gone.photos)))
    assert len(a.service.queue.photos) == len(wrong) - 1
    assert not [name for name, data in contents(trusted / "store").items() if photo.encode() in data]
    build(trusted)
    out = {id for (_, id), row in rejected(trusted).items() if row["reason"] == "flagged"}
    assert flagged in out
    assert len(out) > 1


def test_the_page_of_a_trusted_workspace_opens_on_its_queue(trusted):
    wrong, seen = queued(trusted), {}
    with Annotating(trusted) as server, chromium() as browser:
        tab = Tab(browser.new_context(), server.url, "a")
        while tab.wait() == "review":
            seen |= tab.photos()
            other = {"boat": "tree", "tree": "boat"}[tab.text("#label")]
            captions = [f"Looks like {other}\n{photo}" for photo in tab.photos()]
            assert tab.page.locator("#photos .caption").all_inner_texts() == captions
            assert tab.text("#task") == "Mislabelled?"
            assert "test photos go unchecked" in tab.text("#instructions")
            tab.press("n")
        assert tab.text("#standing") == "a · 0 photos left to review"
        assert tab.text("#next-command") == f"vct107 build {trusted}"
        assert not tab.errors
    assert seen == dict.fromkeys(wrong, False)
    build(trusted)
    assert wrong.isdisjoint(row["id"] for row in released(trusted))
