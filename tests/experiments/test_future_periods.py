"""The methods for future periods, and the protocol that keeps the future from them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from experiments.definitions.future.cases import CASES
from experiments.definitions.future.findings import gain_over, passes
from experiments.definitions.future.methods import (
    ACCUMULATION,
    BASELINES,
    LATEST,
    METHODS,
    accumulate,
    class_trends,
    t3a,
)
from experiments.definitions.future.protocol import IN_HINDSIGHT, Choice, choose, score_periods, task_for
from experiments.definitions.future.records import CaseFiles
from experiments.definitions.future.simulated import DRIFTS
from vct107_bench.results.leaderboard.run_scores import RunScore, SeedScores

TIMELINE = DRIFTS["wandering"].timeline


@pytest.fixture(scope="module")
def images():
    """Simulated images, a fifth of whose owners have images in many periods."""
    rng = np.random.default_rng(0)
    drawn = DRIFTS["wandering"].draw(rng)
    return drawn._replace(
        owner=np.where(drawn.owner % 5, drawn.owner, 5 * rng.integers(60, size=len(drawn.owner)))
    )


@pytest.mark.parametrize(
    ("drift", "method", "settings"),
    [
        ("wandering", "Recency weighting", {"half_life_years": 3}),
        ("straight", "Extrapolated means", {"ridge": 100, "shared_trend": True}),
        (
            "turning",
            "Gradual self-training",
            {"dropped_share": 0.1, "labelled_weight": 0, "from_latest": True},
        ),
        ("jumping", "T3A", {"supports": 20, "centred": False, "from_latest": False}),
    ],
)
def test_a_method_beats_both_baselines_where_its_assumption_holds(drift, method, settings):
    timeline, drawn = DRIFTS[drift].timeline, DRIFTS[drift].draw(np.random.default_rng(1))
    predictors = {(name, C): partial(BASELINES[name].predict, C=C) for name in BASELINES for C in (3, 100)}
    predictors[method] = partial(METHODS[method].predict, C=3, **settings)
    scores = score_periods(drawn, timeline, timeline.tested, [0], predictors)
    accuracy = scores.pop(method).seeds.mean
    assert accuracy > max(score.seeds.mean for score in scores.values()) + 0.02


def test_a_class_trend_is_the_least_squares_slope(images):
    task = task_for(images, TIMELINE, 5, seed=0)
    own = task.labels == 2
    slope = np.polyfit(task.years[own], task.embeddings[own], deg=1)[0]
    np.testing.assert_allclose(class_trends(task, ridge=0, shared_trend=False)[2], slope, atol=1e-10)


def test_t3a_never_predicts_a_class_that_had_no_label(images):
    task = task_for(images.where((images.label != 1) | (images.year > 15)), TIMELINE, 5, seed=0)
    assert set(t3a(task, C=10, supports=5, centred=True, from_latest=False)) == {0, 2, 3}


@pytest.mark.parametrize("ahead", [1, 2])
def test_no_label_comes_from_a_later_period_or_from_an_owner_of_the_predicted_one(images, ahead):
    period, task = TIMELINE.period_of(images), task_for(images, replace(TIMELINE, ahead=ahead), 9, seed=0)
    is_learned = np.isin(images.embeddings[:, 0], task.embeddings[:, 0])
    assert period[is_learned].max() == 9 - ahead
    assert set(images.owner[period < 8]) & set(images.owner[period == 9])
    assert not set(images.owner[is_learned]) & set(images.owner[period == 9])
    assert len(task.unlabelled) == ahead
    np.testing.assert_array_equal(task.target, images.embeddings[period == 9])


def test_the_choice_does_not_depend_on_the_tested_periods_or_their_owners(images):
    is_tested = np.isin(images.owner, images.owner[TIMELINE.period_of(images) >= TIMELINE.tested.start])
    relabelled = images._replace(label=np.where(is_tested, 0, images.label))
    assert choose(relabelled, TIMELINE, [LATEST]) == choose(images, TIMELINE, [LATEST])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_choosing_periods_have_a_past_and_come_before_the_tested_ones(case):
    timeline = case.timeline
    assert timeline.ahead <= timeline.choosing.start < timeline.choosing.stop <= timeline.tested.start
    assert timeline.tested.stop == len(timeline.periods)


def test_a_stored_score_is_the_balanced_accuracy_and_keeps_its_interval(images, tmp_path):
    predictors = {name: partial(BASELINES[name].predict, C=3) for name in BASELINES}
    scores = score_periods(images, TIMELINE, range(9, 10), [0, 1], predictors)
    CaseFiles(tmp_path, "case").write_scores(scores)
    stored = CaseFiles(tmp_path, "case").read_scores()
    predicted = accumulate(task_for(images, TIMELINE, 9, seed=1), C=3)
    expected = balanced_accuracy_score(images.label[TIMELINE.period_of(images) == 9], predicted)
    assert stored[ACCUMULATION].seeds.by_seed[1] == pytest.approx(expected)
    assert gain_over(stored[LATEST], stored[ACCUMULATION]) == gain_over(scores[LATEST], scores[ACCUMULATION])


def score_of(accuracy, n_images):
    weights = np.full(n_images, 1 / n_images)
    terms = weights * (np.arange(n_images) < accuracy * n_images)
    seeds = SeedScores({0: accuracy}, is_deterministic=True)
    return RunScore(seeds, terms, weights, np.zeros(n_images, int), np.arange(n_images))


@pytest.mark.parametrize(
    ("when_chosen", "accuracy", "in_hindsight", "n_images", "expected"),
    [
        (0.51, 0.63, 0.61, 2000, True),
        (0.49, 0.63, 0.61, 2000, False),  # It trailed on the choosing periods.
        (0.51, 0.615, 0.61, 2000, False),  # It falls short of the aim.
        (0.51, 0.63, 0.64, 2000, False),  # A better setting of the baseline gains more.
        (0.51, 0.63, 0.61, 100, False),  # It may be chance.
    ],
)
def test_a_method_passes_only_if_it_meets_every_condition(
    when_chosen, accuracy, in_hindsight, n_images, expected
):
    choices = {ACCUMULATION: Choice({}, 0.5), LATEST: Choice({}, 0.4), "T3A": Choice({}, when_chosen)}
    accuracies = {ACCUMULATION: 0.6, "T3A": accuracy, IN_HINDSIGHT: in_hindsight}
    scores = {name: score_of(each, n_images) for name, each in accuracies.items()}
    assert passes("T3A", choices, scores) == expected
