"""What an audit finds in a table, against counts by hand and other libraries."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import fisher_exact, norm
from sklearn.metrics import balanced_accuracy_score

from support.audit_tables import simulated_log, table_of
from vct107_bench.ageing.losses import Probing
from vct107_bench.auditing.findings.examine import examine
from vct107_bench.auditing.findings.onset import Outcomes, _Search
from vct107_bench.auditing.findings.probe import score_probe
from vct107_bench.auditing.findings.scores import Scores, own_period
from vct107_bench.auditing.report import summary
from vct107_bench.auditing.report.chart import accuracy_chart
from vct107_bench.auditing.table import ABSTAINED, NO_LABEL, Predictions
from vct107_bench.auditing.text_column import TextColumn

PROBING = Probing(shots=200, repeats=4)


def examined(table):
    rng = np.random.default_rng(0)
    if table.logged is None:
        return examine(score_probe(table, PROBING, rng), 0.02, PROBING, rng)
    return examine(Scores(table, table.logged, own_period(table)), 0.02, PROBING, rng)


def log_of(accuracy, **options):
    return simulated_log(np.random.default_rng(1), np.asarray(accuracy, float), **options)


def with_answers(table, predicted):
    return replace(table, logged=Predictions(names=table.classes, predicted=predicted))


def test_accuracies_weigh_classes_alike_as_scikit_learn_does():
    table = log_of([[0.9, 0.5, 0.7], [0.6, 0.5, 0.9]], shares=[8, 1, 3])
    found = examined(table).to_dict()
    for index, period in enumerate(found["periods"]):
        label, predicted = (each[table.period == index] for each in (table.label, table.logged.predicted))
        assert period["accuracy"] == pytest.approx(balanced_accuracy_score(label, predicted))
        assert period["plain_accuracy"] == pytest.approx(np.mean(label == predicted))
    first, last = (period["accuracy"] for period in found["periods"])
    assert found["loss_since_training"]["value"] == pytest.approx(first - last)
    assert np.mean([each["loss"] for each in found["classes"]]) == pytest.approx(first - last)


def test_a_change_of_class_shares_is_not_ageing():
    findings = examined(log_of([[0.98, 0.5]] * 2, images=20_000, shares=[[9, 1], [1, 9]]))
    assert (findings.verdict, findings.onset) == ("stable", None)
    assert findings.plain_loss.from_shares == pytest.approx(0.8 * 0.48, abs=0.02)
    assert findings.plain_loss.within_classes.value == pytest.approx(0, abs=0.02)


def test_a_collapse_is_found_with_its_month_and_its_wrong_answer():
    table = log_of(np.full((12, 6), 0.9), images=400)
    has_collapsed = (table.label == 4) & (table.period >= 7)
    findings = examined(with_answers(table, np.where(has_collapsed, 1, table.logged.predicted)))
    found = findings.to_dict()
    worst = found["classes"][0]
    assert (found["verdict"], found["onset"]) == ("ageing", "2020-08")
    assert (worst["label"], worst["onset"]) == ("class 004", "2020-08")
    assert (worst["mistaken_for"][0]["predicted"], worst["mistaken_for"][0]["now"]) == ("class 001", 1)
    assert [each["onset"] for each in found["classes"][1:]] == [None] * 5
    before = table.logged.predicted[(table.label == 4) & (table.period < 7)] == 4
    assert summary.where(findings) == [
        f"“class 004” was {before.mean():.0%} right before 2020-08, and fell to 0% from then on. "
        "It is now often taken for “class 001”."
    ]
    assert accuracy_chart(findings, {}).onset.text == "accuracy falls"


def test_a_class_that_was_never_right_is_named_though_it_did_not_fall():
    table = log_of(np.full((3, 4), 0.9), images=400)
    findings = examined(with_answers(table, np.where(table.label == 2, 1, table.logged.predicted)))
    assert findings.onset is None
    assert summary.where(findings)[-1] == "The model is hardly ever right on “class 002” (0%)."


def test_a_fall_that_passed_has_an_onset_and_no_verdict_of_ageing():
    accuracy = np.full((8, 4), 0.9)
    accuracy[3, 2] = 0.2
    findings = examined(log_of(accuracy))
    assert findings.verdict != "ageing"
    assert findings.onset == 3
    assert summary.headline(findings).endswith("but 1 class lost accuracy, starting in 2020-04.")
    assert accuracy_chart(findings, {}).onset.text == "a class falls"


def test_the_onset_is_the_first_of_two_falls_though_the_second_is_larger():
    accuracy = np.full((12, 4), 0.9)
    accuracy[4:, 0], accuracy[9:] = 0.6, 0.3
    assert examined(log_of(accuracy, images=1000)).onset == 4


def test_a_general_fall_is_not_dated_by_the_earliest_of_many_noisy_classes():
    accuracy = np.full((20, 30), 0.9)
    accuracy[12:] = 0.7
    findings = examined(log_of(accuracy, images=1000))
    assert findings.onset == 12
    assert min(each.fall.start for each in findings.classes if each.fall) == 12


@pytest.mark.parametrize("counts", [(500, 5, 40, 6), (60, 6, 60, 25), (30, 0, 900, 300), (2000, 20, 50, 7)])
def test_the_test_of_a_fall_is_close_to_fishers(counts):
    before, wrong_before, now, wrong_now = counts
    correct = np.r_[np.arange(before) >= wrong_before, np.arange(now) >= wrong_now].astype(float)
    rows = np.arange(len(correct))
    search = _Search(Outcomes(correct, np.zeros_like(rows), (rows >= before).astype(int), rows), 0)
    table = [[wrong_now, now - wrong_now], [wrong_before, before - wrong_before]]
    exact = norm.isf(fisher_exact(table, alternative="greater").pvalue)
    assert exact - 0.8 < search.evidence(0, 1, 2)[0] < exact + 0.05


def test_new_and_vanished_classes_are_named_and_are_no_loss():
    table = log_of([[0.9, 0.9, 0.99, 0.01]] * 2, images=20_000, shares=[[1, 1, 1, 0], [1, 1, 0, 1]])
    found = examined(table).to_dict()
    assert [(each["status"], each["loss"]) for each in found["classes"][2:]] == [
        ("gone", None),
        ("new", None),
    ]
    assert found["verdict"] == "stable"


def test_a_rare_class_that_a_period_happens_to_lack_has_not_vanished():
    table = log_of(np.full((3, 3), 0.9), shares=[1, 1, 0])
    table.label[0] = 2
    assert {each.status for each in examined(table).classes} == {"present"}


def test_an_abstention_is_a_mistake():
    table = log_of(np.full((2, 2), 0.9))
    abstains = (table.period == 1) & (table.label == 0)
    found = examined(with_answers(table, np.where(abstains, ABSTAINED, table.label))).to_dict()
    assert found["periods"][1]["accuracy"] == pytest.approx(0.5)
    assert found["periods"][1]["abstained"] == abstains.sum()
    assert found["classes"][0]["mistaken_for"] == [{"predicted": None, "before": 0, "now": 1}]


def test_the_verdict_rests_on_the_last_period_with_labels_enough():
    table = log_of([[0.9] * 3, [0.6] * 3, [0.9] * 3, [0.9] * 3])
    table.label[table.period == 3] = NO_LABEL
    table.label[np.flatnonzero(table.period == 2)[12:]] = NO_LABEL
    findings = examined(table)
    assert (findings.verdict, findings.to_dict()["compared_periods"]) == ("ageing", ["2020-01", "2020-02"])
    assert "leaves out 2020-03 to 2020-04" in summary.paragraph(findings)


def test_labels_given_only_to_doubtful_images_do_not_look_like_ageing():
    table = log_of(np.full((3, 3), 0.8), images=2000)
    table.label[(table.period == 2) & (table.logged.confidence > 0.8)] = NO_LABEL
    findings = examined(table)
    assert (findings.verdict, findings.onset) == ("inconclusive", None)


def test_few_owners_give_no_interval_and_no_verdict():
    findings = examined(log_of([[0.99] * 2, [0.3] * 2], per_owner=25))
    assert (findings.verdict, findings.loss_since_training.interval()) == ("inconclusive", None)
    assert "2020-01 has 8 owners" in summary.paragraph(findings)


def test_slices_find_a_new_camera_and_group_numbers():
    table, rng = log_of(np.full((2, 4), 0.9), images=1500), np.random.default_rng(0)
    camera = np.where((table.period == 1) & (rng.random(len(table)) < 0.3), "new", "old").astype(object)
    iso = rng.integers(100, 3200, len(table)).astype(str).astype(object)
    table = with_answers(table, np.where(camera == "new", 0, table.logged.predicted))
    findings = examined(
        replace(table, columns={"camera": TextColumn.of(camera), "iso": TextColumn.of(iso), "file": table.id})
    )
    worst = findings.slices[0]
    assert (worst.value, worst.is_new, worst.has_lost, worst.accuracy_now) == ("new", True, True, 0.25)
    assert sorted(each.column for each in findings.slices) == ["camera"] * 2 + ["iso"] * 4
    assert [
        sentence for sentence in summary.where(findings) if "camera" in sentence and "iso" not in sentence
    ]


def test_the_calibration_error_sees_gaps_that_cancel_on_average():
    table = table_of(np.zeros(400, int), np.zeros(400, int), classes=["a", "b"])
    confidence, predicted = np.repeat([0.6, 0.9], 200), (np.arange(400) % 4 == 0).astype(int)
    logged = Predictions(names=table.classes, predicted=predicted, confidence=confidence)
    found = examined(replace(table, logged=logged)).periods[0].calibration
    assert (found.overconfidence.value, found.error) == pytest.approx((0, 0.15))


def turning(rng, turns, each=240):
    """Three classes, whose embeddings turn by so many radians in each period."""
    period = np.repeat(np.arange(len(turns)), each)
    label, angle = np.arange(len(period)) % 3, np.array(turns)[period, None]
    centres = np.cos(angle) * np.eye(8)[label] + np.sin(angle) * np.eye(8)[3 + label]
    return table_of(
        label, period, embeddings=(3 * centres + rng.normal(size=centres.shape)).astype(np.float32)
    )


def test_a_stronger_backbone_is_not_ageing():
    rng = np.random.default_rng(0)
    table = turning(rng, [0, 0])
    findings = examined(with_answers(table, np.where(rng.random(len(table)) < 0.5, table.label, 0)))
    assert findings.recoverable.lead > 0.2
    assert findings.recoverable.loss.value == pytest.approx(0, abs=0.1)
    assert findings.verdict != "ageing"


def test_a_recoverable_loss_has_an_onset_though_the_accuracy_holds():
    rng = np.random.default_rng(0)
    table = turning(rng, [0] * 4)
    table.embeddings[table.period < 2] += 2 * rng.normal(size=(480, 8))
    findings = examined(with_answers(table, np.where(np.arange(len(table)) % 2, table.label, 0)))
    assert findings.loss_since_training.value == pytest.approx(0)
    assert (findings.verdict, findings.onset) == ("ageing", 2)
    assert accuracy_chart(findings, {}).onset.text == "retraining pays"


def test_a_probe_is_never_tested_on_an_owner_or_a_copy_that_it_learned():
    """The labels are random, so only a leak can beat guessing."""
    rng = np.random.default_rng(0)
    source = np.repeat(np.arange(120), 5)
    embeddings = rng.normal(size=(120, 64))[source].astype(np.float32)
    copies = table_of(source % 2, source // 60, embeddings=embeddings)
    alike = embeddings + 0.6 * rng.normal(size=embeddings.shape).astype(np.float32)
    for table in (copies, table_of(source % 2, source // 60, source, embeddings=alike)):
        assert examined(table).periods[0].accuracy.value < 0.7


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(2, 4), st.integers(1, 40), st.floats(0.05, 1))
def test_any_log_gives_findings_that_hold_together(seed, periods, classes, images, labelled):
    rng = np.random.default_rng(seed)
    table = simulated_log(rng, rng.uniform(0.01, 0.99, (periods, classes)), images, labelled=labelled)
    findings = examined(table)
    found = findings.to_dict()
    assert summary.headline(findings) + summary.paragraph(findings) + "".join(summary.where(findings))
    assert found["alarm"] <= (found["verdict"] == "ageing") <= (found["onset"] is not None)
    losses = [each["loss"] for each in found["classes"] if each["loss"] is not None]
    assert losses == sorted(losses, reverse=True)
    for period in (each for each in found["periods"] if each["interval"]):
        assert 0 <= period["interval"][0] <= period["accuracy"] + 1e-9 <= period["interval"][1] + 2e-9
