import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.workspaces import read_manifest, real_data
from vct107.maths import similarity
from vct107.maths.similarity import find_copies, near_any, rows_near, unit


def at_angles(*cosines):
    """Plane vectors, each at the given cosine to the one before."""
    angles = np.cumsum([0, *np.arccos(cosines)])
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


@pytest.mark.parametrize(
    ("owners", "cosine", "is_copy"),
    [
        (["a", "a"], 0.92, True),
        (["a", "b"], 0.92, False),
        (["a", "b"], 0.96, True),
        (["a", None], 0.92, True),
        ([None, None], 0.92, True),
        (["a", "a"], 0.89, False),
    ],
)
def test_only_two_different_known_owners_get_the_second_threshold(owners, cosine, is_copy):
    assert bool(find_copies(at_angles(cosine), owners, 0.9, 0.95)) == is_copy


def test_a_dropped_photo_drops_no_other():
    assert list(find_copies(at_angles(0.93, 0.93), [None] * 3, 0.9, 0.95)) == [1]


def test_equal_vectors_reach_a_threshold_of_one():
    vectors = np.random.default_rng(0).normal(size=(50, 768)).astype(np.float32)
    assert len(find_copies(np.concatenate([vectors, vectors]), [None] * 100, 1.0, 1.0)) == 50


@given(seed=st.integers(0, 10**6), n=st.integers(0, 40), block=st.sampled_from([1, 64, 2**24]))
def test_copies_equal_brute_force_at_any_block_size(seed, n, block):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(n, 3)).astype(np.float32)
    owners = [[None, "a", "b"][i] for i in rng.integers(0, 3, n)]
    units = vectors.astype(float) / np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = {}
    for i in range(n):
        strangers = [None not in (owners[i], owner) and owner != owners[i] for owner in owners]
        scores = {j: units[i] @ units[j] for j in range(i) if j not in expected}
        if hits := [j for j, score in scores.items() if score >= (0.95 if strangers[j] else 0.9)]:
            expected[i] = max(hits, key=scores.get)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "_SCORES_AT_ONCE", block)
        copies = find_copies(vectors, owners, 0.9, 0.95)
        near = near_any(vectors[5:], vectors[:5], 0.9)
    assert {row: copy.keeper for row, copy in copies.items()} == expected
    assert [c.score for c in copies.values()] == pytest.approx(
        [units[i] @ units[j] for i, j in expected.items()]
    )
    assert near.tolist() == [any(u @ v >= 0.9 for v in units[:5]) for u in units[5:]]


def test_ten_pairs_among_sixty_thousand_are_found_in_bounded_memory():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(60_000, 96)).astype(np.float32)
    pairs = {59_999 - 3000 * i: 2500 * i for i in range(10)}
    for copy, original in pairs.items():
        vectors[copy] = vectors[original] + 0.1 * rng.normal(size=96)
    tracemalloc.start()
    copies = find_copies(vectors, [None] * len(vectors), 0.9, 0.95)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert {row: copy.keeper for row, copy in copies.items()} == pairs
    assert peak < 300e6  # The whole matrix is 14.4 GB.


@pytest.mark.parametrize(
    ("thresholds", "dropped", "for_a_strangers"),
    [((0.9, 0.9), 163, 39), ((0.95, 0.95), 41, 0), ((0.9, 0.95), 128, 0)],
)
def test_the_second_threshold_spares_other_photographers_flowers(thresholds, dropped, for_a_strangers):
    folder, cells, strangers = real_data("flickr-flowers"), defaultdict(list), []
    rows, vectors = read_manifest(folder / "manifest.csv"), np.load(folder / "dinov2-base.npy")
    for n, row in enumerate(rows):
        cells[row["label"], row["uploaded"][:4]].append(n)
    for cell in cells.values():
        owners = [rows[n]["owner"] for n in cell]
        copies = find_copies(vectors[cell].astype(np.float32), owners, *thresholds)
        strangers += [owners[row] != owners[copy.keeper] for row, copy in copies.items()]
    assert (len(strangers), sum(strangers)) == (dropped, for_a_strangers)


@given(seed=st.integers(0, 10**6), scores_at_once=st.sampled_from([1, 20, 2**24]))
def test_rows_near_others_are_those_of_brute_force_and_no_row_is_its_own_copy(seed, scores_at_once):
    rng = np.random.default_rng(seed)
    vectors = unit(rng.standard_normal((12, 3)))
    rows, others = (rng.permutation(12)[: rng.integers(13)].tolist() for _ in range(2))
    expected = [a for a in rows if any(vectors[a] @ vectors[b] >= 0.8 - 1e-6 for b in others if b != a)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "_SCORES_AT_ONCE", scores_at_once)
        assert rows_near(vectors, rows, others, 0.8) == expected
