import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.plain_split import plain_partition
from vct107.maths import quota_split
from vct107.maths.partition import Candidate, Rules, Shortfall
from vct107.maths.quota_split import partition


def rules(years=(2010,), test=2, train=2, disjoint=True, seed=0):
    return Rules(years, test, train, disjoint, seed)


def by_owners(owners, year=2010, prefix=""):
    return [Candidate(f"{prefix}{year}-{n}", year, owner) for n, owner in enumerate(owners)]


def no_copies(label, rows, others):
    return []


def random_classes(rng, years):
    """Classes that share owners, and a hidden 'scene' of which two photos are near copies."""
    owners = [None, *(f"owner{n}" for n in range(rng.choice([15, 150])))]
    classes = {
        label: [p for y in years for p in by_owners(rng.choices(owners, k=rng.randint(3, 25)), y, label)]
        for label in "abcd"
    }
    scene = {photo.id: rng.randrange(80) for photos in classes.values() for photo in photos}
    return classes, scene


def split(classes, scene, settings, owner_sides):
    def near(label, rows, others):
        scenes = {scene[classes[label][row].id] for row in others}
        return [row for row in rows if scene[classes[label][row].id] in scenes]

    result = partition(classes, settings, near, owner_sides)
    ends = [(k, p, end) for k, ps in classes.items() for p, end in zip(ps, result.outcomes[k], strict=True)]
    return result, ends


def assert_sides_are_apart(ends, scene, disjoint):
    train, test = ([(label, p) for label, p, end in ends if end == side] for side in ("train", "test"))
    assert not {(k, scene[p.id]) for k, p in train} & {(k, scene[p.id]) for k, p in test}
    if disjoint:
        assert {p.owner for _, p in train} & {p.owner for _, p in test} <= {None}


@given(seed=st.integers(0, 10**6), disjoint=st.booleans())
def test_every_kept_class_meets_its_quotas_and_nothing_leaks(seed, disjoint):
    classes, scene = random_classes(random.Random(seed), (2010, 2011))
    result, ends = split(classes, scene, rules((2010, 2011), disjoint=disjoint, seed=seed), {})
    counts = Counter((label, photo.year, end) for label, photo, end in ends)
    for label in classes.keys() - result.dropped.keys():
        assert all(counts[label, y, "test"] == 2 and counts[label, y, "train"] >= 2 for y in (2010, 2011))
    assert all((end == "class_too_small") == (label in result.dropped) for label, _, end in ends)
    assert_sides_are_apart(ends, scene, disjoint)
    shuffled = {label: random.Random(1).sample(ps, len(ps)) for label, ps in reversed(classes.items())}
    assert set(split(shuffled, scene, rules((2010, 2011), disjoint=disjoint, seed=seed), {})[1]) == set(ends)


@given(seed=st.integers(0, 10**6), disjoint=st.booleans(), test=st.integers(1, 3))
def test_no_released_photo_or_owner_changes_sides(seed, disjoint, test):
    classes, scene = random_classes(random.Random(seed), (2010, 2011))
    first = {label: [p for p in classes[label] if p.year == 2010] for label in "abc"}
    before = [(p, end) for _, p, end in split(first, scene, rules(disjoint=disjoint), {})[1]]
    sides = {p.id: end for p, end in before if end in ("train", "test")}
    owner_sides = {p.owner: sides[p.id] for p, _ in before if p.owner and p.id in sides}
    later = {label: [p._replace(side=sides.get(p.id)) for p in ps] for label, ps in classes.items()}
    _, ends = split(later, scene, rules((2010, 2011), test, disjoint=disjoint, seed=seed), owner_sides)
    for _, photo, end in ends:
        if end in ("train", "test"):
            assert photo.side in (None, end)
            assert not disjoint or owner_sides.get(photo.owner, end) == end
    assert_sides_are_apart(ends, scene, disjoint)


def test_the_test_set_comes_from_the_owners_with_the_fewest_photos_in_all_classes():
    classes = {
        "a": by_owners(["big", "x", "y", "mid", "mid"]),
        "b": by_owners(["big"] * 4 + ["v", "w"], prefix="b"),
    }
    assert partition(classes, rules(), no_copies, {}).outcomes == {
        "a": ["train", "test", "test", "train", "train"],
        "b": ["train"] * 4 + ["test"] * 2,
    }


def test_a_year_without_photos_drops_the_class():
    result = partition({"a": by_owners([None] * 9)}, rules((2010, 2011)), no_copies, {})
    assert result.dropped == {"a": [Shortfall(2011, 0, 0, 0)]}


def test_a_dropped_class_gives_its_test_owners_back():
    classes = {"a": by_owners(["solo"] * 4), "b": by_owners(["solo", "x", "y", "z"], prefix="b")}
    classes["b"] = [p._replace(id=p.id + "!") for p in classes["b"]]
    result = partition(classes, rules(), no_copies, {})
    assert list(result.dropped) == ["a"]
    assert result.outcomes["b"][0] == "train"


def test_a_released_year_that_cannot_refill_its_test_set_is_kept_and_reported():
    photos = [Candidate(str(n), 2010, None, "train" if n else "test") for n in range(6)]
    result = partition({"a": photos}, rules(), no_copies, {})
    assert (result.dropped, result.short_of_test) == ({}, {"a": [Shortfall(2010, 6, 1, 5)]})


def test_the_seed_changes_the_draw():
    classes = {"a": by_owners([None] * 50)}
    draws = {tuple(partition(classes, rules(seed=seed), no_copies, {}).outcomes["a"]) for seed in range(5)}
    assert len(draws) == 5


def crowded_classes(rng, size, released):
    """Classes of which many fall short, with near copies. A share of their photos has an earlier side."""

    def photo(label, year, n):
        owner = None if rng.random() < 0.1 else f"owner{int(rng.random() ** 2 * 12 * size)}"
        side = rng.choice(["train", "test"]) if rng.random() < released else None
        copies = frozenset([rng.choice(["train", "test"])] if rng.random() < released / 3 else [])
        return Candidate(f"{label}-{year}-{n}", year, owner, side, copies, testable=rng.random() < 0.9)

    classes = {
        f"class{code}": [photo(code, year, n) for year in (2010, 2011) for n in range(rng.randint(8, 13))]
        for code in range(size)
    }
    scenes = {label: [rng.randrange(100) for _ in photos] for label, photos in classes.items()}

    def near(label, rows, others):
        scene = scenes[label]
        return [row for row in rows if any(scene[row] == scene[other] for other in others if other != row)]

    return classes, near


@pytest.mark.parametrize("released", [0, 0.15])
@pytest.mark.parametrize("disjoint", [True, False])
def test_the_split_is_that_of_choosing_anew_after_each_dropped_class(released, disjoint):
    dropped = 0
    for seed in range(15):
        rng = random.Random(seed)
        classes, near = crowded_classes(rng, 15, released)
        owner_sides = {
            f"owner{n}": rng.choice(["train", "test"]) for n in range(180) if rng.random() < released
        }
        struck = {(label, 2010): 1 for label in classes if rng.random() < released}
        settings = Rules((2010, 2011), 3, 5, disjoint, seed, struck)
        result = partition(classes, settings, near, owner_sides)
        assert result == plain_partition(classes, settings, near, owner_sides)
        dropped += len(result.dropped)
    assert 15 < dropped < 200


def test_the_work_for_a_class_does_not_grow_with_the_classes_that_are_dropped(monkeypatch):
    turns, choose_test = [], quota_split._ClassSplit.choose_test
    monkeypatch.setattr(
        quota_split._ClassSplit, "choose_test", lambda *given: turns.append(1) or choose_test(*given)
    )
    classes, near = crowded_classes(random.Random(0), 300, released=0)
    searches = []
    settings = rules((2010, 2011), test=3, train=5)
    result = partition(classes, settings, lambda *asked: searches.append(1) or near(*asked), {})
    assert len(result.dropped) > 50
    assert len(turns) < 10 * len(classes)  # Choosing anew would take about 100 turns a class.
    assert len(searches) < 5 * len(classes)
