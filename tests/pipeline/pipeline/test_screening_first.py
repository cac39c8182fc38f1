"""A search fetches a class's other years only once screening has chosen it."""

import pytest

from support.annotation import ROSTER, Person, work
from support.hosts import Answer
from support.services import World, shots
from support.sources import workspace_on
from support.workspaces import build, cli_here, released, write_recipe
from vct107 import InputError
from vct107.labels.verdict import id_in
from vct107.pipeline.build import OutstandingError
from vct107.pipeline.forecast import forecast
from vct107.stages.base import BuildJob
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.exchange import open_service

# The photos of each class in the screening year, 2020, which rank the classes in this order.
SIZES = {"tree": 9, "boat": 8, "lamp": 7}
SCREENING = {"mode": "annotate", "annotators": ROSTER, "suggestions": False, "screening_year": 2020}


@pytest.fixture
def world(server):
    found = shots(SIZES, [2010, 2020], 9)
    return World(
        server, [shot for n, shot in enumerate(found) if shot.year == 2010 or n % 9 < SIZES[shot.label]]
    )


def workspace(root, world, kind="flickr", **label):
    return workspace_on(
        kind,
        root,
        world,
        label=SCREENING | label,
        cluster={"k": 1, "min_owners": 1},
        dedup={"threshold": 1, "other_owner_threshold": 1, "leak_threshold": 1},
        download={"retries": 0},
    )


def accept_all(root, but=lambda key: False):
    return work(root, says=lambda name, sheet, key: not but(key))


def to_release(root):
    """Build and label in turn until nothing is left."""
    build(root)
    while accept_all(root):
        build(root)
    return released(root)


def asked_for_in_2010(world):
    """The classes of which the server was asked anything outside the screening year."""
    searches = (call.query for call in world.server.calls("/rest/"))
    images = (
        world.by_id[call.path[len("/pictures/") : -len(".jpg")]] for call in world.server.calls("/pictures/")
    )
    searched = {query["text"] for query in searches if int(query["max_upload_date"]) < 1_500_000_000}
    return searched | {shot.label for shot in images if shot.year == 2010}


def labels_of(rows):
    return {row["label"] for row in rows}


@pytest.mark.parametrize("kind", ["flickr", "yfcc"])
def test_the_release_is_that_of_fetching_everything(tmp_path, world, kind):
    screened = to_release(workspace(tmp_path / "screened", world, kind, keep_classes=1))
    assert asked_for_in_2010(world) == labels_of(screened) == {"tree"}

    whole = workspace(tmp_path / "whole", world, kind)
    build(whole, "cluster")
    assert asked_for_in_2010(world) == {*SIZES}
    assert to_release(write_recipe(whole, label={"keep_classes": 1})) == screened
    assert build(whole)["collect"]["kept"] == len(world.shots)


def test_votes_and_the_split_wait_for_the_other_years_and_all_say_to_build(tmp_path, world):
    root = workspace(tmp_path, world, keep_classes=1)

    def downloads_left():
        return forecast(BuildJob(WorkspaceFolder.open(root))).downloads

    write_recipe(root, source={"per_year": 9})
    assert downloads_left() == 4 * 9
    build(root)
    assert (asked_for_in_2010(world), downloads_left()) == (set(), 9)
    assert [answer.sheet.kind for _, answer in accept_all(root)] == ["row"] * 3
    service = open_service(root)
    with service.log:
        assert Person(service, "a").response.next_step.heading == "Screening has chosen 1 class"
    assert "to fetch the other years of 1 class" in cli_here("status", root).stdout
    cli_here("build", root, "--only", "label")
    assert (
        "waiting for the other years"
        in cli_here("build", root, "--only", "split", "--allow-incomplete").stderr
    )
    build(root)
    assert (asked_for_in_2010(world), downloads_left()) == ({"tree"}, 0)


def test_a_higher_keep_classes_fetches_only_the_new_class(tmp_path, world):
    before = to_release(workspace(tmp_path, world, keep_classes=1))
    world.server.log.clear()
    build(write_recipe(tmp_path, label={"keep_classes": 2}))
    assert asked_for_in_2010(world) == {"boat"}
    assert len(world.server.calls("/pictures/")) == 9
    after = to_release(tmp_path)
    assert [row for row in after if row["label"] == "tree"] == before
    assert labels_of(after) == {"tree", "boat"}


@pytest.mark.parametrize("found", [0, 2])
def test_a_class_whose_search_falls_short_gives_way_within_one_build(tmp_path, world, found):
    few = [shot for shot in world.shots if (shot.label, shot.year) == ("tree", 2010)][found:]
    world.shots = [shot for shot in world.shots if shot not in few]
    build(workspace(tmp_path, world, keep_classes=1))
    accept_all(tmp_path)
    build(tmp_path)
    assert asked_for_in_2010(world) == {"tree", "boat"}
    assert labels_of(to_release(tmp_path)) == {"boat"}


def test_a_class_whose_verdicts_fall_short_gives_way(tmp_path, world):
    build(workspace(tmp_path, world, keep_classes=1))
    accept_all(tmp_path)
    build(tmp_path)
    accept_all(tmp_path, but=lambda key: world.by_id[id_in(key)].year == 2010)
    assert labels_of(to_release(tmp_path)) == {"boat"}
    assert asked_for_in_2010(world) == {"tree", "boat"}


def test_a_host_that_is_down_makes_no_class_give_way(tmp_path, world):
    build(workspace(tmp_path, world, keep_classes=1))
    accept_all(tmp_path)
    world.special = {shot.id: Answer(status=500) for shot in world.shots}
    with pytest.raises(OutstandingError):
        build(tmp_path)
    world.special = {}
    assert labels_of(to_release(tmp_path)) == asked_for_in_2010(world) == {"tree"}


def test_without_screening_the_rest_is_fetched(tmp_path, world):
    build(workspace(tmp_path, world, keep_classes=1), "collect")
    assert build(write_recipe(tmp_path, label={"mode": "trusted"}), "collect")["collect"]["kept"] == len(
        world.shots
    )


def test_a_source_that_has_gone_cannot_give_the_other_years(tmp_path, world):
    root = workspace(tmp_path / "set", world, "yfcc", keep_classes=1)
    build(root)
    accept_all(root)
    (tmp_path / "yfcc100m_dataset.gz").unlink()
    with pytest.raises(InputError, match="does not exist"):
        build(root)
