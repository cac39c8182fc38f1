"""What Browse shows, against what the build and the release say."""

import shutil
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest

from support.annotation import Person, plant, small_cells, work
from support.browsing import browsing, ref
from support.workspaces import (
    SMALL_MODEL,
    build,
    cli_here,
    edit_manifest,
    read_manifest,
    rejected,
    released,
)
from vct107.labels.verdict import id_in
from vct107.store.reasons import REASONS
from vct107.utils.errors import InputError
from vct107_app.exchange import open_service
from vct107_app.messages import Undo

# In each cell, the second photo is a copy of the first.
CELLS = small_cells({"boat": (40, 6), '<b>"tree" & {{ 1 }}</b>\'': (14, 2)})
TREE = max(label for label, _ in CELLS if label != "boat")
for vectors, _ in CELLS.values():
    vectors[1] = vectors[0] + 0.01


@pytest.fixture(scope="module")
def _laid_out(tmp_path_factory):
    root = plant(tmp_path_factory.mktemp("browsed"), CELLS)
    edit_manifest(root, lambda row: {"page_url": "javascript:alert(1)"} if row["label"] == TREE else {})
    edit_manifest(root, lambda row: {"uploaded": ""} if row["id"] == "p00005-right" else {})
    build(root)
    return root


@pytest.fixture
def unjudged(_laid_out, tmp_path):
    return shutil.copytree(_laid_out, tmp_path / "set")


@pytest.fixture(scope="module")
def done(_laid_out, tmp_path_factory):
    root = shutil.copytree(_laid_out, tmp_path_factory.mktemp("done") / "set")
    work(root)
    build(root)
    return root


def every_picture(person, root):
    near = ref(released(root)[-1]) if (root / "release/release.json").exists() else None
    queries = [
        {"view": view, "label": label}
        for view in ("images", "duplicates", "periods")
        for label in ("boat", TREE)
    ]
    shown = {photo for query in queries for photo in person.all_pictures(**query)}
    return shown | {*person.look(view="neighbours", near=near).pictures}


def with_duplicates(root, photos):
    return photos | {row["id"] for row in rejected(root).values() if row.get("keeper") in photos}


@pytest.mark.parametrize("label", ["boat", TREE])
def test_the_filters_give_the_images_of_the_release_and_of_the_rejections(done, label):
    rows = [row for row in released(done) if row["label"] == label]
    out = [row for row in rejected(done).values() if row["label"] == label and row["stage"] != "collect"]
    with browsing(done, "a") as a:
        assert sorted(a.all_pictures(label=label)) == sorted(row["id"] for row in rows + out)
        assert {*a.all_pictures(label=label, outcome="rejected")} == {row["id"] for row in out}
        for period, side in [("2010", "train"), ("2020", "test")]:
            expected = {row["id"] for row in rows if (row["period"], row["split"]) == (period, side)}
            assert {*a.all_pictures(label=label, period=period, side=side)} == expected
        for reason in {row["reason"] for row in out}:
            seen = a.look(label=label, outcome=reason)
            assert {*seen.pictures} == {row["id"] for row in out if row["reason"] == reason}
            assert seen.text.count(REASONS[reason].meaning) == len(seen.pictures)


def test_periods_stand_side_by_side_and_duplicates_beside_their_keepers(done):
    year_of = {row["id"]: row["uploaded"] for row in read_manifest(done / "photos/manifest.csv")}
    keepers = {
        r["id"]: r["keeper"] for r in rejected(done).values() if "keeper" in r and r["label"] == "boat"
    }
    with browsing(done, "a") as a:
        assert [year_of[p] for p in a.look(view="periods", label="boat").pictures] == ["2010"] * 15 + [
            "2020"
        ] * 15
        pairs = a.look(view="duplicates", label="boat").pictures
        assert dict(zip(pairs[1::2], pairs[::2], strict=True)) == keepers != {}
        assert f"p00005-right boat {REASONS['no_date'].meaning}" in a.look(view="uncollected").text


@pytest.mark.parametrize("scope", ["all", "class"])
def test_neighbours_are_those_of_a_brute_force_search(done, scope):
    rows, image = (
        read_manifest(done / "photos/manifest.csv"),
        next(r for r in released(done) if r["label"] == TREE),
    )
    vectors = np.concatenate([vectors for vectors, _ in CELLS.values()]).astype(float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors[[row["id"] for row in rows].index(image["id"])]
    ranked = [rows[place] for place in np.argsort(-cosines) if rows[place]["uploaded"]]
    with browsing(done, "a") as a:
        seen = a.look(view="neighbours", near=ref(image), scope=scope)
    assert seen.pictures == [row["id"] for row in ranked if scope == "all" or row["label"] == TREE][:30]


def test_no_test_image_is_doubted_among_neighbours(done):
    image = ref(next(row for row in released(done) if row["split"] == "test"))
    with browsing(done, "a") as a:
        assert [action["kind"] for action in a.look(opened=image).actions] == ["doubt"]
        assert not a.look(view="neighbours", near=image, opened=image).actions


def test_users_text_stays_text(done):
    image = ref(next(row for row in released(done) if (row["label"], row["split"]) == (TREE, "train")))
    with browsing(done, "a") as a:
        seen = a.look(label=TREE, opened=image)
    assert TREE in seen.text
    assert TREE not in seen.html
    assert seen.action("strike")["image"] == image
    assert not seen.links


def test_a_flagged_cluster_and_its_duplicates_are_hidden_before_any_build(unjudged):
    service = open_service(unjudged)
    with service.log, browsing(unjudged, "b") as b:
        everything, a = every_picture(b, unjudged), Person(service, "a")
        keepers = {row["keeper"]: row["id"] for row in rejected(unjudged).values() if "keeper" in row}
        while keepers.keys().isdisjoint(flagged := {*map(id_in, a.sheet.photos)}):
            a.answer(action="skip")
        a.answer(action="unsafe")
        hidden = with_duplicates(unjudged, flagged)
        assert every_picture(b, unjudged) == everything - hidden
        work(unjudged)
        build(unjudged)
        assert every_picture(b, unjudged) == everything - hidden


def test_a_removed_image_is_not_shown_or_named(done, tmp_path):
    root = shutil.copytree(done, tmp_path / "set")
    row = next(row for row in released(root) if row["split"] == "train")
    with browsing(root, "a") as a:
        a.correct("strike", row)
        assert row["id"] in every_picture(a, root)
        cli_here("remove", root, "--photo", row["id"])
        for _ in ("before the next build", "after it"):
            assert row["id"] not in every_picture(a, root)
            for view in ("corrections", "uncollected", "neighbours"):
                assert row["id"] not in a.look(view=view, opened=ref(row), near=ref(row)).html
            build(root)


def test_an_image_is_hidden_for_as_long_as_its_blind_vote_is_open(unjudged):
    service = open_service(unjudged)
    with service.log, browsing(unjudged, "b") as b:
        everything = every_picture(b, unjudged)
        work(unjudged, kinds=["row"])
        during, said = every_picture(b, unjudged), b.look(label="boat").text
        voted = {id_in(key) for _, answer in work(unjudged) for key in answer.sheet.photos}
        assert voted
        assert during == everything - with_duplicates(unjudged, voted)
        assert "Hidden until their blind votes are in" in said
        build(unjudged)
        assert every_picture(b, unjudged) == everything

        a = Person(service, "a")
        last = service.log.last_by("a")
        a.send(undo=Undo(uid=str(uuid.uuid4()), of=last.uid))
        assert every_picture(b, unjudged) == everything - with_duplicates(
            unjudged, {*map(id_in, last.photos)}
        )


def test_a_fetched_release_is_shown_and_not_corrected(tmp_path):
    cells = small_cells({"boat": (9, 0)}, years=[2010])
    source = plant(tmp_path / "set", cells, label={"mode": "trusted"})
    handler = partial(SimpleHTTPRequestHandler, directory=source / "photos")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        Thread(target=host.serve_forever, daemon=True).start()
        edit_manifest(source, lambda row: {"url": f"http://127.0.0.1:{host.server_port}/{row['path']}"})
        build(source)
        cli_here("fetch", source / "release", tmp_path / "copy", "--model", SMALL_MODEL, "--allow-private")
        host.shutdown()
    row = released(source)[0]
    with browsing(tmp_path / "copy", "a") as a:
        assert row["id"] in a.all_pictures(label=row["label"])
        assert "keeps its makers' labels" in a.look(opened=ref(row)).text
        with pytest.raises(InputError, match="cannot be corrected"):
            a.correct("strike", row)


def test_a_trusted_workspace_that_was_never_built_says_so(tmp_path):
    root = plant(tmp_path / "set", small_cells({"boat": (3, 0)}), label={"mode": "trusted"})
    assert "vct107 build" in cli_here("annotate", root, expect=2).stderr
