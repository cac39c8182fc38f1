"""From verdicts to a release."""

import io
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from support import simulation
from support.annotation import (
    Person,
    accepted_by,
    is_right,
    laid_out,
    made_up,
    plant,
    small_cells,
    votes_in,
    work,
)
from support.workspaces import (
    build,
    cli_here,
    contents,
    read_manifest,
    rejected,
    released,
    write_manifest,
    write_recipe,
)
from vct107.labels.verdict import id_in
from vct107.removal import remove
from vct107.workspace.folder import WorkspaceFolder
from vct107_app.service import display_jpeg


def card(root):
    return (root / "release" / "README.md").read_text()


def sides(root):
    return {row["id"]: row["split"] for row in released(root)}


def clusters(root, label="boat", year=2010):
    rows = WorkspaceFolder.open(root).cell(label, year).table("cluster").to_pylist()
    return {row["id"]: (row["cluster"], row["distance"]) for row in rows}


@pytest.mark.parametrize("agreement", [1, 2, 3])
@pytest.mark.parametrize("owner_disjoint", [False, True])
def test_the_release_is_what_careless_peoples_verdicts_imply(tmp_path, agreement, owner_disjoint):
    rng = np.random.default_rng([agreement, owner_disjoint])
    settings = {"label": {"agreement": agreement}, "split": {"owner_disjoint": owner_disjoint}}
    root = laid_out(
        tmp_path, {"boat": (70, 15), "tree": (70, 5)}, owner=lambda id: f"o{rng.integers(250)}", **settings
    )
    given = work(root, says=lambda name, sheet, key: is_right(key) != (rng.random() < 0.15))
    assert build(root)["label"]["pending"] == 0
    accepted, votes, rows = accepted_by(given), votes_in(given), released(root)
    agreed = {photo for photo, of_photo in votes.items() if all(of_photo.values())}
    assert all(
        len(of_photo) == agreement - 1 and accepted[p] not in of_photo for p, of_photo in votes.items()
    )
    lost = {id for (_, id), entry in rejected(root).items() if entry["reason"] == "owner_in_test"}
    assert {row["id"] for row in rows} == accepted.keys() - (votes.keys() - agreed) - lost
    test = [row for row in rows if row["split"] == "test"]
    assert {*Counter((row["label"], row["year"]) for row in test).values()} == {4}
    shown = {id_in(key) for _, answer in given for key in answer.sheet.on_screen}
    for row in rows:
        assert row["label_basis"] == (
            "agreed" if row["id"] in agreed else "seen" if row["id"] in shown else "inferred"
        )
    assert f"With `agreement = {agreement}`" in card(root)
    if agreement > 1:
        assert agreed != votes.keys()
        assert {row["id"] for row in test} <= agreed
        assert f"Of {len(votes)} photos voted on, {len(agreed) / len(votes):.1%} were agreed" in card(root)
    if owner_disjoint:
        assert not {row["owner"] for row in test} & {row["owner"] for row in rows if row["split"] == "train"}
    assert not work(root)


def test_candidates_are_drawn_evenly_whatever_their_distance(tmp_path):
    root = laid_out(tmp_path, {"boat": (400, 0)}, (2010,), split={"test_per_year": 100})
    candidates = votes_in(work(root))
    distances = {id: distance for id, (_, distance) in clusters(root).items()}
    assert len(candidates) == 100
    assert stats.ks_2samp([distances.pop(id) for id in candidates], [*distances.values()]).pvalue > 0.01


def test_screening_keeps_the_best_classes_for_good(tmp_path):
    sizes = {"boat": (30, 10), "lamp": (14, 30), "tree": (40, 5)}
    root = laid_out(tmp_path, sizes, label={"screening_year": 2020, "keep_classes": 1})
    rows = [answer.sheet for _, answer in work(root) if answer.sheet.kind == "row"]
    assert [sheet.year for sheet in rows] == [2020] * 9 + [2010] * 3
    assert build(root)["label"]["rejected"]["screened_out"] == 2 * (40 + 44)
    assert {row["label"] for row in released(root)} == {"tree"}
    assert "Screening on 2020 left out 2 classes" in card(root)
    # A larger class that comes later displaces none, and takes the next place that opens.
    assert build(plant(root, small_cells({"kite": (60, 0)}, seed=1)))["label"]["pending"] == 0
    build(write_recipe(root, label={"keep_classes": 2}))
    work(root)
    build(root)
    assert {row["label"] for row in released(root)} == {"tree", "kite"}


def test_the_slip_that_ended_screening_can_be_undone_and_fewer_classes_can_be_kept(tmp_path, service_of):
    label = {"screening_year": 2020, "keep_classes": 2}
    root = laid_out(
        tmp_path, {"boat": (20, 0), "kite": (30, 0), "tree": (60, 0)}, cluster={"k": 1}, label=label
    )
    person = Person(service_of(root), "a")
    person.answer()
    person.answer()
    slip = person.answer([False] * 10).sheet
    assert (slip.label, person.sheet.year) == ("tree", 2010)
    person.undo()
    assert person.sheet == slip
    work(root)
    build(root)
    assert {row["label"] for row in released(root)} == {"kite", "tree"}
    build(write_recipe(root, label={"keep_classes": 1}))
    assert {row["label"] for row in released(root)} == {"tree"}
    assert "Dropped class" not in card(root)


def test_no_work_goes_into_a_class_that_cannot_be_released(tmp_path):
    plant(tmp_path, small_cells({"boat": (30, 5)}), label={"screening_year": 2020, "keep_classes": 1})
    build(plant(tmp_path, small_cells({"kite": (60, 0)}, (2020,), seed=1)))
    assert {answer.sheet.label for _, answer in work(tmp_path)} == {"boat"}
    assert build(tmp_path)["label"]["rejected"]["class_too_small"] == 60
    assert card(tmp_path).count("Dropped class 'kite'") == card(tmp_path).count("(0 in 2010)") == 1


def test_an_incomplete_release_holds_back_classes_with_rows_left(waiting, service_of):
    build(write_recipe(waiting, label={"agreement": 1}))
    person = Person(service_of(waiting), "a")
    for _ in range(11):
        person.answer()
    build(waiting, allow_incomplete=True)
    assert {row["label"] for row in released(waiting)} == {"boat"}
    assert "Left out class 'tree' for now" in card(waiting)


def test_after_a_release_nobody_votes_on_its_training_photos(waiting):
    build(write_recipe(waiting, label={"noise_sample": 0}))
    work(waiting)
    build(waiting)
    remove(WorkspaceFolder.open(waiting), [next(id for id, side in sides(waiting).items() if side == "test")])
    assert not work(waiting)


def test_a_lone_late_photo_gets_another_chance_when_more_arrive(waiting, service_of):
    Person(service_of(waiting), "a").answer()
    rng = np.random.default_rng(5)
    plant(waiting, {("boat", 2010): made_up(rng, 1, 0)}, cluster={"min_owners": 2})
    assert build(waiting)["cluster"]["rejected"] == {"few_owners": 1}
    assert not build(plant(waiting, {("boat", 2010): made_up(rng, 9, 0)}))["cluster"]["rejected"]


@pytest.mark.parametrize("kind", ["row", "vote"])
def test_a_flag_removes_the_whole_cluster_in_every_class_and_mode(waiting, service_of, kind):
    if kind == "vote":
        work(waiting, ["a"])
    person = Person(service_of(waiting), "b")
    sheet = person.answer([True] + [False] * (len(person.sheet.shown) - 1), action="unsafe").sheet
    of_cell = clusters(waiting, sheet.label, sheet.year)
    cluster = {id for id, place in of_cell.items() if place[0] == of_cell[id_in(sheet.photos[0])][0]}
    work(waiting)
    assert build(waiting)["label"]["rejected"]["flagged"] == len(cluster)
    assert not cluster & sides(waiting).keys()
    assert Counter(sides(waiting).values())["test"] == 16
    # One of its photos turns up under the other label, and the labels are now taken on trust.
    rows = read_manifest(manifest := waiting / "photos" / "manifest.csv")
    again = next(row for row in rows if row["id"] in cluster) | {
        "label": ({"boat", "tree"} - {sheet.label}).pop()
    }
    write_manifest(manifest, [*rows, again])
    copy_vectors(waiting, sheet.label, again["label"], sheet.year)
    assert build(write_recipe(waiting, label={"mode": "trusted"}))["label"]["rejected"] == {
        "flagged": len(cluster) + 1
    }


def copy_vectors(root, source, target, year):
    workspace = WorkspaceFolder.open(root)
    (pack,) = workspace.cell(source, year).folder.glob("embeddings/*/000001.arrow")
    shutil.copy(pack, workspace.cell(target, year).folder / "embeddings" / pack.parent.name / "000099.arrow")


def test_a_photo_accepted_under_two_labels_is_in_neither_and_leaves_no_test_set_short(waiting):
    rows = read_manifest(manifest := waiting / "photos" / "manifest.csv")
    shared = [row | {"label": "tree"} for row in rows[:25]]
    write_manifest(manifest, rows + shared)
    copy_vectors(waiting, "boat", "tree", 2010)
    build(waiting)
    work(waiting, says=lambda *_: True)
    assert build(waiting)["label"]["rejected"] == {"several_labels": 50}
    assert Counter(sides(waiting).values())["test"] == 16


def test_clusters_freeze_at_the_first_verdict_and_late_photos_form_new_ones(waiting, service_of):
    person = Person(service_of(waiting), "a")
    answer, before = person.answer(), clusters(waiting)
    assert (answer.sheet.label, answer.sheet.year) == ("boat", 2010)
    build(plant(waiting, {("boat", 2010): made_up(np.random.default_rng(5), 16, 0)}, cluster={"k": 5}))
    after = clusters(waiting)
    assert {id: after[id] for id in before} == before
    assert {after[id][0] for id in after.keys() - before.keys()} == {3, 4}
    assert len({number for number, _ in clusters(waiting, year=2020).values()}) == 5


def test_a_verdict_on_a_row_that_was_clustered_anew_covers_the_photos_that_it_showed(waiting, service_of):
    person = Person(service_of(waiting), "a")
    build(write_recipe(waiting, cluster={"k": 6}))
    stale = person.answer([False] * len(person.sheet.shown)).sheet
    later = {key for _, answer in work(waiting, ["a"]) for key in answer.sheet.photos}
    assert (len(later), later & {*stale.photos}) == (220 - len(stale.photos), set())


def test_a_new_picture_under_an_old_id_is_judged_again(waiting):
    work(waiting)
    build(waiting)
    plant(waiting, {("boat", 2010): made_up(np.random.default_rng(5), 1, 0)})
    old, *rest, new = read_manifest(waiting / "photos" / "manifest.csv")
    write_manifest(waiting / "photos" / "manifest.csv", [new | {"id": old["id"]}, *rest])
    assert build(waiting)["label"]["pending"] == 1


def test_later_work_moves_no_released_photo_and_resplit_draws_new_candidates(waiting):
    work(waiting)
    build(waiting)
    first = sides(waiting)
    build(plant(waiting, small_cells({"boat": (30, 0)}, (2010,), seed=3)))
    work(waiting)
    build(waiting)
    assert sides(waiting).items() > first.items()
    assert build(write_recipe(waiting, seed=1), resplit=True)["label"]["pending"] > 0
    work(waiting)
    build(waiting)
    assert {id for id, side in sides(waiting).items() if side == "test" and first.get(id) == "train"}


def test_remove_takes_a_photo_out_of_the_verdicts_and_keeps_the_rest(waiting, service_of):
    work(waiting)
    build(waiting)
    before, frozen = sides(waiting), clusters(waiting)
    gone = next(id for id in frozen if before.get(id) == "train")
    service = service_of(waiting)
    (verdict,) = [v for v in service.log.select("kind = 'row'") if gone in map(id_in, v.photos)]
    remove(WorkspaceFolder.open(waiting), [gone])
    assert "Krippendorff" in card(waiting)
    Person(service, verdict.annotator).answer(
        [m == "Y" for m in verdict.marks if m.isupper()], sheet=verdict.sheet()
    )
    assert not [name for name, data in contents(waiting / "store").items() if gone.encode() in data]
    assert gone not in map(id_in, service.index.aggregator("boat", 2010).worklist.shuffled)
    assert build(waiting)["label"]["pending"] == 0
    del before[gone], frozen[gone]
    assert (sides(waiting), clusters(waiting)) == (before, frozen)


def test_the_classifier_cleans_only_what_nobody_saw(tmp_path, service_of):
    root = laid_out(tmp_path, {"boat": (200, 60)}, cluster={"k": 2}, label={"suggestions": True})
    stubborn = set()

    def says(name, sheet, key):
        """Cuts at the last photo whatever it shows, and votes for anything."""
        if sheet.kind == "vote" or key == sheet.photos[-1]:
            stubborn.add(id_in(key))
            return True
        return is_right(key)

    accepted = accepted_by(given := work(root, says=says))
    build(root)
    unlikely = {id for (_, id), entry in rejected(root).items() if entry["reason"] == "unlikely"}
    shown = {id_in(key) for _, answer in given for key in answer.sheet.on_screen}
    assert not all(map(is_right, stubborn))
    assert stubborn <= sides(root).keys()
    assert unlikely <= accepted.keys() - shown
    assert (
        sum(not is_right(id) for id in unlikely)
        > 0.8 * sum(not is_right(id) for id in accepted.keys() - shown)
        > 0
    )
    assert "unlikely" not in build(write_recipe(root, label={"suggestions": False}))["label"]["rejected"]


def test_doubtful_rows_hold_the_wrong_photos_first(tmp_path, service_of):
    root = laid_out(tmp_path, {"boat": (200, 60)}, cluster={"k": 2})
    accepted = accepted_by(work(root, says=lambda name, sheet, key: is_right(key) or key == sheet.photos[-1]))
    build(root)
    a, b = (Person(service_of(root), name, review="boat") for name in "ab")
    assert not {*a.sheet.photos} & {*b.sheet.photos}
    struck = {id_in(key) for key in a.answer().sheet.photos}
    assert struck <= accepted.keys()
    assert not any(map(is_right, struck))
    work(root)
    build(root)
    assert {rejected(root)["boat", id]["reason"] for id in struck} == {"not_the_class"}


def test_a_simulated_annotator_gets_cleaner_real_photos_with_suggestions(tmp_path):
    source = simulation.planted_flowers(tmp_path / "source", seed=100, labels=["daisy"])
    plain, helped = (
        simulation.rates(simulation.score(tmp_path / way, simulation.annotate(source, tmp_path / way, way)))
        for way in ("cuts alone", "suggestions")
    )
    assert plain[0] < 0.99 < helped[0]
    assert helped[1] > 0.95
    assert helped[2] < 40


def test_the_page_shows_a_picture_upright_and_without_its_metadata():
    exif = Image.Exif()
    exif.update({274: 6, 315: "photographer"})
    Image.new("RGB", (40, 20)).save(file := io.BytesIO(), "JPEG", exif=exif, comment="photographer")
    shown = display_jpeg(file.getvalue())
    assert Image.open(io.BytesIO(shown)).size == (20, 40)
    assert b"photographer" not in shown


def test_names_stay_text_in_the_card(waiting):
    names = ["<b>a</b>", "b|c", "[d](http://127.0.0.1)"]
    work(write_recipe(waiting, label={"annotators": names}, export={"name_annotators": True}), names)
    cli_here("build", waiting)
    assert all(f"| {text} |" in card(waiting) for text in ("&lt;b&gt;a&lt;/b&gt;", r"b\|c"))
    assert "](http://" not in card(waiting)


def test_a_closed_class_gives_way_and_gets_its_place_back(tmp_path, service_of):
    label = {"screening_year": 2020, "keep_classes": 1}
    root = laid_out(tmp_path, {"boat": (20, 0), "tree": (30, 0)}, cluster={"k": 1}, label=label)
    person = Person(service_of(root), "a")
    person.answer()
    person.answer()
    person.answer([False] * len(person.sheet.shown))
    assert "Screening chooses 'boat'." in person.response.notice
    assert (person.sheet.label, person.sheet.year) == ("boat", 2010)
    Person(person.service, "b").answer(sheet=person.sheet)
    assert "The release loses all of 'boat', with 40 accepted photos." in person.undo().notice
    work(root)
    build(root)
    assert {row["label"] for row in released(root)} == {"tree"}
    assert person.send().next_step.heading == "The release is up to date"
