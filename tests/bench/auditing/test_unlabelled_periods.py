import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from support.audit_tables import simulated_log, table_of
from vct107_bench.auditing.table import ABSTAINED, NO_LABEL, Predictions
from vct107_bench.auditing.unlabelled.findings import examine_unlabelled
from vct107_bench.auditing.unlabelled.label_free import ESTIMATORS, NO_CHANGE, Reference, label_free_estimates
from vct107_bench.auditing.unlabelled.powered import powered_accuracy, why_not_random
from vct107_bench.results.blocks import as_markdown
from vct107_bench.statistics.owners import accuracy_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def keeping(table, is_labelled):
    return replace(table, label=np.where(is_labelled, table.label, NO_LABEL))


def correct_in(table):
    return (table.logged.predicted == table.label).astype(float)


def calibrated_log(rng, ease, overconfidence=0.0, images=3000):
    """Each month's answers are right as often as their confidence says, but for its `overconfidence`."""
    period = np.repeat(np.arange(len(ease)), images)
    logits = np.array(ease)[period] + 1.5 * rng.normal(size=len(period))
    label, is_correct = rng.integers(2, size=len(period)), rng.random(len(period)) < expit(logits)
    confidence = expit(logits + np.broadcast_to(overconfidence, len(ease))[period])
    logged = Predictions(
        names=["a", "b"], predicted=np.where(is_correct, label, 1 - label), confidence=confidence
    )
    return table_of(label, period, classes=["a", "b"], logged=logged)


def test_a_fully_labelled_period_has_the_usual_accuracy(rng):
    table = simulated_log(
        rng, np.full((2, 4), 0.8), per_owner=4, owner_effect=1, shares=np.array([5, 3, 1, 1])
    )
    correct, rows = rng.random(len(table)), table.period == 1
    some = rows & (table.label > 1)
    for found, expected in [
        (powered_accuracy(table, table.logged, correct, 1), (rows, table.label[rows])),
        (powered_accuracy(table, table.logged, correct, 1, balanced=False), (rows, None)),
        (powered_accuracy(table, table.logged, correct, 1, [2, 3]), (some, table.label[some])),
    ]:
        assert found == accuracy_of(correct[expected[0]], table.group[expected[0]], expected[1])


def test_the_interval_is_that_of_ppi_plus_plus_where_labels_are_many(rng):
    full = calibrated_log(rng, [0.5], images=20_000)
    has_label = np.arange(len(full)) < 4000
    y, f = correct_in(full)[has_label], full.logged.confidence
    weight = np.cov(y, f[has_label])[0, 1] / (1.25 * f.var())
    rectified = y - weight * f[has_label]
    error = np.sqrt(rectified.var() / 4000 + weight**2 * f[~has_label].var() / 16_000)
    found = powered_accuracy(keeping(full, has_label), full.logged, correct_in(full), 0, balanced=False)
    assert found.value == pytest.approx(rectified.mean() + weight * f[~has_label].mean(), abs=error / 10)
    assert found.standard_error == pytest.approx(error, rel=0.02)


def test_any_log_gives_findings_and_an_interval_no_wider_than_its_labels_alone():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        images, labelled = rng.choice([3, 30, 300]), rng.choice([0, 0.05, 0.3, 0.97])
        table = simulated_log(
            rng, rng.random((3, 3)), images, per_owner=rng.choice([1, 3]), labelled=labelled
        )
        confidence = np.where(
            rng.random(len(table)) < rng.choice([0, 0.3, 1]), np.nan, table.logged.confidence
        )
        predicted = np.where(
            rng.random(len(table)) < rng.choice([0, 0.2, 1]), ABSTAINED, table.logged.predicted
        )
        logged = replace(
            table.logged, predicted=predicted, confidence=confidence.round(1) if seed % 5 else None
        )
        table = replace(table, logged=logged, is_trained_on=(table.period == 0) & (seed % 4 == 0))
        rows, correct = table.is_scored & (table.period == 2), correct_in(table)
        found = powered_accuracy(table, logged, np.where(table.is_scored, correct, np.nan), 2)
        if found.interval():
            alone = accuracy_of(correct[rows], table.group[rows], table.label[rows])
            assert found.standard_error <= alone.standard_error
            assert 0 <= found.value <= 1 + 1e-9
        if findings := examine_unlabelled(table, logged, 0, rng):
            json.dumps(findings.to_dict(), allow_nan=False)
            assert "nan" not in as_markdown(findings.blocks())


def test_images_that_were_trained_on_or_handpicked_do_not_count(rng):
    table = simulated_log(rng, np.full((1, 2), 0.8), 600, labelled=0.5)
    table = replace(table, is_trained_on=np.arange(600) < 100, is_handpicked=np.arange(600) >= 500)
    correct = correct_in(table)
    changed = np.where(table.is_scored, correct, 1 - correct)
    assert powered_accuracy(table, table.logged, changed, 0) == powered_accuracy(
        table, table.logged, correct, 0
    )


def test_checking_the_doubtful_predictions_does_not_lower_the_accuracy(rng):
    full = calibrated_log(rng, [1.5], images=10_000)
    correct, is_doubtful = correct_in(full), full.logged.confidence < 0.55
    table = keeping(full, is_doubtful | (rng.random(len(full)) < 0.05))
    low, high = powered_accuracy(table, full.logged, correct, 0).interval()
    assert correct[table.is_scored].mean() + 0.2 < low < correct.mean() < high < low + 0.08
    assert "less confident" in why_not_random(table, full.logged, 0)

    only_doubtful = keeping(full, is_doubtful)
    assert "too few labels" in powered_accuracy(only_doubtful, full.logged, correct, 0).why_no_interval
    complaints = keeping(full, rng.random(len(full)) < np.where(correct, 0.05, 0.5))
    assert "picked for being wrong" in powered_accuracy(complaints, full.logged, correct, 0).why_no_interval


def test_a_few_doubtful_images_without_labels_only_widen_the_interval(rng):
    full = calibrated_log(rng, [1.5])
    table = keeping(full, full.logged.confidence > np.quantile(full.logged.confidence, 0.03))
    low, high = powered_accuracy(table, full.logged, correct_in(full), 0).interval()
    assert low < correct_in(full).mean() < high < low + 0.1


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_gives_back_the_accuracy_of_its_reference_even_with_ties(rng, name):
    confidence = rng.random(500).round(1)
    correct = (rng.random(500) < confidence**2).astype(float)
    reference = Reference(confidence, correct, np.full(500, 1 / 500))
    assert ESTIMATORS[name](reference, confidence) == pytest.approx(correct.mean())


def test_the_estimate_follows_a_calibrated_model_and_counts_abstentions_as_mistakes(rng):
    full = calibrated_log(rng, [2, 1.5, 1, 0.5, 0])
    full.logged.predicted[-600:] = ABSTAINED
    found = label_free_estimates(keeping(full, full.period < 4), full.logged, 0)
    assert found.estimates[4].value == pytest.approx(correct_in(full)[full.period == 4].mean(), abs=0.03)
    assert found.back_test.periods == 3
    assert found.back_test.mean_error < 0.03 < found.back_test.mean_error_of_no_change


def test_the_method_is_chosen_on_the_past_and_the_back_test_pays_for_its_first_choice(rng):
    full = calibrated_log(rng, [1] * 5, overconfidence=[0, -1, -2, -3, -4])
    found = label_free_estimates(keeping(full, full.period < 4), full.logged, 0)
    assert found.estimates[4].method == NO_CHANGE
    assert found.back_test.worst_error > 0.15 > 5 * found.back_test.worst_error_of_no_change


def test_the_back_test_looks_as_far_ahead_as_the_estimate_and_no_estimate_sees_later_labels(rng):
    full = calibrated_log(rng, np.linspace(2, 0, 10), images=500)
    table = keeping(full, (full.period < 7) & (full.period != 2))
    found = label_free_estimates(table, full.logged, 0)
    assert (found.back_test.periods_ahead, found.back_test.periods) == (3, 4)
    flipped = replace(
        table, label=np.where(table.is_labelled & (table.period > 2), 1 - table.label, table.label)
    )
    assert label_free_estimates(flipped, full.logged, 0).estimates[2] == found.estimates[2]


def test_the_findings_name_what_changed_and_say_what_could_not_be_tried(rng):
    full = simulated_log(rng, np.array([[0.9] * 3, [0.6] * 3]), 1000, np.array([[1, 1, 1], [6, 1, 1]]))
    assert examine_unlabelled(full, full.logged, 0, rng) is None
    table = keeping(full, full.period == 0)
    findings = examine_unlabelled(table, full.logged, 0, rng)
    [period] = findings.to_dict()["periods"]
    assert {"confidence", "“class 000”"} <= {change["what"] for change in period["changes"]}
    assert findings.estimates == {1: period["estimated_plain_accuracy"]}
    text = as_markdown(findings.blocks())
    assert "the verdict never rests on them" in text
    assert "could not be tried on this data" in text
    bare = examine_unlabelled(table, replace(full.logged, confidence=None), 0, rng)
    assert not bare.estimates
    assert "needs the model" in as_markdown(bare.blocks())


def test_embeddings_show_which_class_has_drifted(rng):
    full = simulated_log(rng, np.full((2, 3), 0.9), 240, per_owner=2)
    embeddings = 6 * np.eye(32)[full.label] + rng.normal(size=(len(full), 32))
    embeddings[(full.period == 1) & (full.label == 2), 10] += 3
    table = replace(keeping(full, full.period == 0), embeddings=embeddings.astype(np.float32))
    findings = examine_unlabelled(table, full.logged, 0, rng)
    assert [drift["label"] for drift in findings.to_dict()["image_drift"] if drift["alarm"]] == ["class 002"]
