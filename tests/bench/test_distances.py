from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from vct107 import InputError
from vct107_bench import distances
from vct107_bench.distances import NotConvergedWarning, centroid, energy, frechet, sinkhorn

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ALL = [centroid, frechet, energy, sinkhorn]
shapes = given(n=st.integers(2, 12), m=st.integers(2, 12), d=st.integers(1, 30), seed=st.integers(0, 99))


def samples(n, m, d, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), 1 + 2 * rng.normal(size=(m, d))


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T


@shapes
def test_three_match_their_formulas_also_with_fewer_vectors_than_dimensions(n, m, d, seed):
    X, Y = samples(n, m, d, seed)
    A, B = (np.atleast_2d(np.cov(sample.T)) for sample in (X, Y))
    gap = ((X.mean(axis=0) - Y.mean(axis=0)) ** 2).sum()

    def mean_distance(a, b):
        return np.mean([np.linalg.norm(x - y) for x in a for y in b])

    assert centroid(X, Y) == pytest.approx(gap**0.5)
    assert frechet(X, Y) == pytest.approx(gap + np.trace(A + B - 2 * root(root(A) @ B @ root(A))), rel=1e-5)
    assert energy(X, Y) == pytest.approx(2 * mean_distance(X, Y) - mean_distance(X, X) - mean_distance(Y, Y))


def test_energy_is_scipys_squared_on_a_line():
    X, Y = samples(30, 20, 1, 0)
    assert energy(X, Y) == pytest.approx(stats.energy_distance(X[:, 0], Y[:, 0]) ** 2)


@pytest.mark.parametrize("d", [2, 40])
def test_sinkhorn_tends_to_the_cheapest_matching(d):
    X, Y = samples(5, 5, d, 1)
    exact = min(((X - Y[list(order)]) ** 2).sum(axis=1).mean() for order in permutations(range(5)))
    assert sinkhorn(X, Y, reg=0.05 * d**0.5, max_iter=50_000) == pytest.approx(exact, rel=0.02)


@settings(max_examples=15)
@shapes
def test_sinkhorn_is_the_debiased_value_of_plain_iterations(n, m, d, seed):
    X, Y = samples(n, m, d, seed)
    reg = 4.0 * d

    def value(a, b):
        kernel, v = np.exp(-((a[:, None] - b) ** 2).sum(axis=2) / reg), np.ones(len(b))
        for _ in range(500):
            u = len(b) / (kernel @ v)
            v = len(a) / (kernel.T @ u)
        return reg * (np.log(u).mean() + np.log(v).mean())

    assert sinkhorn(X, Y, reg=reg) == pytest.approx(value(X, Y) - (value(X, X) + value(Y, Y)) / 2, rel=2e-3)


def test_sinkhorn_does_not_underflow_to_zero_and_says_when_it_stops_short():
    assert sinkhorn([[0], [1]], [[100], [101]], reg=0.1) == pytest.approx(10_000)
    with pytest.warns(NotConvergedWarning, match="3 iterations"):
        sinkhorn(*samples(20, 30, 2, 0), reg=0.001, max_iter=3)


@pytest.mark.parametrize("distance", ALL)
def test_each_is_symmetric_zero_on_itself_and_clear_about_bad_input(distance):
    X, Y = samples(20, 15, 50, 0)
    assert distance(X, Y) == pytest.approx(distance(Y + 1e6, X + 1e6), rel=1e-3)
    assert distance(X, X) == pytest.approx(0, abs=1e-6)
    assert distance([[0, 0]], [[3, 4]]) == pytest.approx({centroid: 5, energy: 10}.get(distance, 25))
    for bad in (Y[:, :3], Y[:0], Y * np.nan):
        with pytest.raises(InputError):
            distance(X, bad)


@pytest.mark.parametrize("reg", [None, 0.5])
def test_sinkhorn_gives_the_same_with_its_kernel_as_in_logarithms(reg, monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 5))
    with_kernel = sinkhorn(x, y[:20], reg=reg)
    monkeypatch.setattr(distances, "_MOST_COST_OVER_REG", 0)
    assert with_kernel == pytest.approx(sinkhorn(x, y[:20], reg=reg), rel=1e-9)
