import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from support.advice import class_means, drifting_table
from vct107_bench.learners import few_labels, probes_along
from vct107_bench.learners.few_labels import choose_to_label, fit_with_few
from vct107_bench.learners.period_probe import Labelled


def two_periods(turn, images=300, seed=0):
    table = drifting_table(np.random.default_rng(seed), class_means([0, turn]), images)
    return [Labelled(table.embeddings[table.period == each], table.label[:images]) for each in (0, 1)]


def test_an_emphasised_probe_is_scikit_learns_with_those_weights():
    (X, y), _ = two_periods(0)
    emphasis = np.random.default_rng(0).uniform(1, 9, len(y))
    weights = emphasis / np.bincount(y, emphasis)[y] * len(y) / 3
    peer = LogisticRegression(C=3, tol=1e-8).fit(normalize(X), y, weights)
    assert next(probes_along([3], X, y, 3, "cpu", emphasis)).coef_ == pytest.approx(peer.coef_, abs=0.02)


def test_each_doubtful_choice_lowers_the_weighted_variance_the_most():
    old, (pool, _) = two_periods(0.3, images=60)
    chosen = choose_to_label(old, pool, 16, 3, 10).tolist()
    X = normalize(pool) - normalize(pool).mean(axis=0)
    kernel, doubt = X @ X.T / (X**2).sum(axis=1).mean(), few_labels._doubt(old, pool, 3, 10)
    noise = few_labels._LABEL_NOISE * doubt.mean() / doubt

    def variance_left(rows):
        solved = np.linalg.solve(kernel[np.ix_(rows, rows)] + np.diag(noise[rows]), kernel[rows])
        return doubt @ (kernel - kernel[:, rows] @ solved).diagonal()

    for step in range(4, 16):
        free = [row for row in range(60) if row not in chosen[:step]]
        assert chosen[step] == min(free, key=lambda row: variance_left([*chosen[:step], row]))


def test_leaving_out_in_closed_form_is_fitting_again():
    old, new = two_periods(0.5, images=30)
    (X, y), weights = few_labels._joined([old, new], [0.05, 1])
    X, weights = normalize(X), weights / weights.sum()
    ridge = Ridge(few_labels._RIDGE * np.cov(X.T, aweights=weights, ddof=0).trace())
    expected = [
        ridge.fit(X, np.eye(3)[y], weights * (np.arange(60) != row)).predict(X[[row]]).argmax() == y[row]
        for row in range(30, 60)
    ]
    assert few_labels._right_when_left_out(old, new, 0.05).tolist() == expected


@pytest.mark.parametrize("turn", [0, 1])
def test_old_labels_count_unless_they_contradict_the_new(turn):
    old, (X, y) = two_periods(turn, images=900)
    chosen = choose_to_label(old, X[:450], 60, 3, 10)
    new = Labelled(X[chosen], y[chosen])
    assert (few_labels._trust_in(old, new) == 1) == (turn == 0)
    probe = fit_with_few(old, new, np.delete(X[:450], chosen, axis=0), 3, 10)
    assert np.mean(probe.predict(X[450:]) == y[450:]) > 0.78  # The best possible is 0.87.


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("old_rows", [0, 1, 300])
@pytest.mark.parametrize("pool", [np.ones((40, 8)), np.zeros((40, 8)), np.eye(8).repeat(5, axis=0)])
def test_copies_and_an_empty_past_still_give_a_full_choice_and_a_model(old_rows, pool):
    old = Labelled(*(column[:old_rows] for column in two_periods(0)[0]))
    chosen = choose_to_label(old, pool.astype(np.float32), 36, 4, 10)
    assert len(set(chosen.tolist())) == 36
    probe = fit_with_few(old, Labelled(pool[chosen], np.full(36, 3)), pool[:0], 4, 10)
    assert probe.counts_[3] == 36
    assert np.isfinite(probe.class_scores(pool)).all()
