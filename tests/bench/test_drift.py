"""The drift study finds what is planted and no more, and says so."""

from itertools import combinations, islice, pairwise

import numpy as np
import pytest
from scipy import stats

from support.timelines import flowers, owned_by, planted, probe_records
from vct107_bench.data.images import NO_TOPIC
from vct107_bench.distances import DISTANCES, energy
from vct107_bench.results.blocks import Plot, as_markdown
from vct107_bench.statistics.owners import owner_codes
from vct107_bench.statistics.permutation import westfall_young
from vct107_bench.studies.drift import run as drift_run
from vct107_bench.studies.drift.correlations import correlate
from vct107_bench.studies.drift.pairs import compared_pairs
from vct107_bench.studies.drift.points import by_name, differs
from vct107_bench.studies.drift.report import report
from vct107_bench.studies.drift.shift import shift_test, shuffled_samples


def measured(timeline, names=("energy",), images=40, shuffles=19):
    return [*drift_run.run(timeline, probe_records(timeline), names, images, shuffles)]


def drawn(records):
    """Draw every figure of the report, and return their captions."""
    plots = [block for block in report(records) if isinstance(block, Plot)]
    assert all(plot.draw().axes for plot in plots)
    return [plot.caption for plot in plots]


def at_the_level(alarms):
    return stats.binomtest(sum(alarms), len(alarms), 0.05, alternative="greater").pvalue > 0.01


@pytest.fixture(scope="module")
def drifting():
    timeline = planted(classes=6, drift=[0, 0, 0, 0.2, 0.4, 0.6], apart=0.6, owners=150)
    return measured(timeline, ["fid", "energy"])


def test_planted_drift_is_tied_to_its_loss(drifting):
    for record in drifting:
        far = {p["name"]: p for p in record.details["classes"] if p["gap_years"] == 6}
        assert far["class 5"]["adjusted_p_value"] <= 0.05 < far["class 0"]["adjusted_p_value"]
        assert far["class 5"]["corrected"] > far["class 3"]["corrected"] > abs(far["class 0"]["corrected"])
        assert record.metrics["rho_loss"] > 0.3
        low, high = record.details["intervals"]["rho_loss"]
        assert low < record.metrics["rho_loss"] < high
    _heading, answer, *_ = report(drifting)
    assert answer.text.startswith(
        "By the energy distance, drift is shown in 3 of the 6 classes tested (class 3, "
    )


@pytest.mark.parametrize(("metric", "key"), [("rho_gap", "corrected"), ("rho_gap_raw", "distance")])
def test_the_corrected_and_the_raw_distance_each_have_their_correlation(drifting, metric, key):
    points = drifting[0].details["classes"]
    expected = stats.spearmanr([p[key] for p in points], [p["gap_years"] for p in points]).statistic
    assert drifting[0].metrics[metric] == pytest.approx(expected)


def test_a_topic_is_the_mean_of_its_classes_and_two_topics_get_no_interval(drifting):
    details = drifting[1].details
    topic = details["topics"][-2]
    own = [p for p in details["classes"] if (p["topic"], p["periods"]) == (topic["name"], topic["periods"])]
    assert topic["corrected"] == pytest.approx(np.mean([p["distance"] - p["null"] for p in own]))
    assert 0 < topic["pooled_corrected"] < topic["pooled"]
    assert "rho_loss_topics" in drifting[1].metrics.keys() - details["intervals"].keys()
    assert "it rests on 2 topics, and needs 5" in as_markdown(report(drifting))
    assert len(drawn(drifting)) == 4


@pytest.mark.parametrize("topic", [NO_TOPIC, "plants"])
def test_without_drift_the_null_is_the_whole_distance_and_one_topic_is_not_shown(topic):
    records = measured(planted(style=0.7, topics=[topic] * 4), ["fid"])
    assert records[0].metrics["null_share"] == pytest.approx(1, abs=0.03)
    text = as_markdown(report(records))
    assert all(words in text for words in ("no drift is shown", "not ruled out", "rests on 4 classes"))
    assert (records[0].details["intervals"], records[0].details["topics"]) == ({}, [])
    assert "topic" not in text + "".join(drawn(records))


def test_one_rare_class_does_not_shrink_every_sample_and_one_owner_is_no_test():
    timeline = planted(periods=2)
    timeline = owned_by(timeline, np.where(timeline.label == 1, "me", timeline.owner))
    train = timeline.train
    rare = np.flatnonzero((train.label == 0) & (train.period == 1))[5:]
    timeline = timeline.with_splits(train=train[np.setdiff1d(np.arange(len(train)), rare)])
    (record,) = measured(timeline, ["centroid"], 200)
    assert record.settings["photos"] > 30
    assert {p["name"]: (p["testable"], p["null"] is not None) for p in record.details["classes"]} == {
        "class 1": (False, False),
        "class 2": (True, True),
        "class 3": (True, True),
    }


def test_one_persons_archive_has_raw_values_and_no_verdict():
    timeline = planted(drift=0.5)
    records = measured(owned_by(timeline, ["me"] * len(timeline)))
    assert records[0].metrics["rho_gap_raw"] > 0.5
    assert "rho_gap" not in records[0].metrics
    assert "too few owners to tell drift" in as_markdown(report(records))
    assert drawn(records)


@pytest.mark.parametrize(("drift", "drifting"), [(0, set()), ([0.8, 0], {"class 0"})])
def test_without_owners_their_bursts_are_no_drift_and_true_drift_is_found(drift, drifting):
    timeline = planted(classes=2, periods=2, owners=25, per_owner=5, style=1.5, width=64, drift=drift)
    records = measured(owned_by(timeline, [None] * len(timeline)))
    points = records[0].details["classes"]
    assert all(point["testable"] for point in points)
    assert {point["name"] for point in points if differs(point)} == drifting
    assert "lookalikes stand in" in as_markdown(report(records))


def test_records_without_a_null_are_reported_without_a_conclusion(drifting):
    kept = ("name", "topic", "periods", "gap_years", "distance", "pooled", "p_value", "losses", "testable")
    details = drifting[0].details | {"intervals": {"rho_loss": [0.11, 0.99]}}
    del details["why_no_interval"]
    for level in ("classes", "topics"):
        details[level] = [{key: p[key] for key in kept if key in p} for p in details[level]]
    old = [drifting[0].model_copy(update={"protocol_version": 2, "details": details})]
    text = as_markdown(report(old))
    assert "stored no null" in text
    assert not any(words in text for words in ("drift is shown", "0.11 to"))
    assert len(drawn(old)) == 4


def test_a_prolific_owner_does_not_trade_with_small_ones_and_every_shuffle_fills_the_samples():
    owners = np.repeat(np.arange(21), [30] + [1, 2] * 10)
    sides = owners > 10
    shuffles = [*islice(shuffled_samples(owners, sides, sides.sum(), np.random.default_rng(0)), 50)]
    assert not any(shuffle[owners == 0].any() for shuffle in shuffles)
    assert min(shuffle.sum() for shuffle in shuffles) == sides.sum()
    assert len({tuple(shuffle) for shuffle in shuffles}) > 40


def test_adjusted_p_values_agree_with_the_step_down_procedure_done_by_hand():
    rng = np.random.default_rng(0)
    values = (rng.random((6, 40)) + np.outer([0, 1, 0.3, 0, 0.6, 0.45], np.eye(40)[0])) * rng.random((6, 1))
    scores, expected, so_far = stats.zscore(values, axis=1), {}, 0
    while left := [test for test in range(6) if test not in expected]:
        top = max(left, key=lambda test: scores[test, 0])
        so_far = expected[top] = max(so_far, np.mean(scores[left].max(axis=0) >= scores[top, 0]))
    assert westfall_young(values[:, 0], values[:, 1:]) == pytest.approx([expected[n] for n in range(6)])
    assert westfall_young(np.ones(1), np.ones((1, 19))) == [1]


def test_five_classes_in_perfect_order_still_leave_doubt():
    rho, (low, high), _ = correlate([[(n, n)] for n in range(5)])
    assert rho == high == pytest.approx(1)
    assert low < 0.5


def test_with_real_owners_dealt_into_two_periods_the_test_keeps_its_level():
    images, rng, alarms = flowers().train, np.random.default_rng(0), []
    vectors, owners = images.embeddings(), owner_codes(images.owner)
    for trial in range(100):
        lots = rng.random(owners.max() + 1)[owners]
        rows = np.flatnonzero((lots < 0.5) & (images.label == trial % 5))
        alarms.append(shift_test(energy, vectors[rows], owners[rows], lots[rows] < 0.25, 25, 19, rng).p_value)
    assert at_the_level([p <= 0.05 for p in alarms])


def test_a_test_that_ignored_owners_would_not():
    train = planted(classes=40, periods=2, owners=6, per_owner=6, style=1).train
    rng, together, apart = np.random.default_rng(0), [], []
    for code in range(40):
        images = train[train.label == code]
        for alarms, owners in ((together, owner_codes(images.owner)), (apart, np.arange(len(images)))):
            shift = shift_test(energy, images.embeddings(), owners, images.period == 1, 20, 19, rng)
            alarms.append(shift.p_value <= 0.05)
    assert at_the_level(together)
    assert np.mean(apart) > 0.5


@pytest.mark.parametrize("n", [*range(12), 40, 101])
def test_each_period_is_compared_with_up_to_six_others_near_and_far(n):
    periods = list(range(0, 2 * n, 2))
    pairs = compared_pairs(periods)
    assert pairs == sorted(set(pairs) & set(combinations(periods, 2)))
    assert all(sum(period in pair for pair in pairs) == min(n - 1, 6) for period in periods)
    assert n < 2 or {*pairwise(periods), (periods[0], periods[-1])} <= set(pairs)


def test_many_periods_take_three_comparisons_each_among_those_that_a_class_is_in():
    timeline = planted(periods=12, owners=15, drift=[0.5, 0, 0, 0], width=8)
    timeline = timeline[(timeline.label != 1) | np.isin(timeline.period, (2, 4, 9))]
    (record,) = measured(timeline, ["centroid"], images=15)
    points = record.details["classes"]
    assert [len(own) for own in by_name(points)] == [36, 3, 36, 36]
    assert {point["name"] for point in points if differs(point)} == {timeline.classes[0]}
    assert "between each period and up to 6 others" in as_markdown(report([record]))


@pytest.mark.parametrize("distance", DISTANCES.values())
def test_rotating_a_few_wide_embeddings_changes_no_distance(distance):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(16, 100)).astype(np.float32)
    vectors[1] = vectors[0]
    shift = shift_test(distance, vectors, np.arange(16), np.arange(16) >= 8, 8, 1, rng)
    assert shift.distance == pytest.approx(distance(vectors[:8], vectors[8:]), rel=1e-9)
