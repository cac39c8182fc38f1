"""Logs on which a careless audit would miss a fall, find a false one, or advise keeping a broken model."""

import numpy as np
import pandas as pd
import pytest

import vct107
from support.audit_tables import months
from vct107_bench import audit

ANIMALS = ["cat", "dog", "fox", "owl"]


def log_of(accuracies, images=600, classes=ANIMALS, shares=None, seed=0):
    """A month for each accuracy, which may also be one for each class. `month` counts from 0."""
    rng, names = np.random.default_rng(seed), np.array(classes)
    month = np.repeat(np.arange(len(accuracies)), images)
    label = rng.choice(len(names), len(month), p=shares)
    by_class = np.array([np.broadcast_to(each, len(names)) for each in accuracies])
    is_wrong = rng.random(len(month)) > by_class[month, label]
    days = rng.integers(1, 29, len(month))
    dates = [
        f"{name}-{day:02}" for name, day in zip(np.array(months(len(accuracies)))[month], days, strict=True)
    ]
    columns = {"id": np.arange(len(month)), "date": dates, "label": names[label]}
    return pd.DataFrame(columns | {"predicted": names[(label + is_wrong) % len(names)]}), month


def best_action(report):
    return report.to_dict()["advice"][0]["action"]


def fill_in_the_sample(out, log):
    sample = pd.read_csv(out / "sample_to_label.csv")
    sample["label"] = sample["id"].map(log.set_index("id")["label"])
    sample.to_csv(out / "sample_to_label.csv", index=False)
    return sample


@pytest.mark.parametrize("yaks", [1, 6])
def test_a_rare_class_does_not_hide_the_fall_of_all_others(yaks):
    log, _ = log_of([0.97, 0.8], images=2000)
    log.loc[[*log.index[:yaks], *log.index[-yaks:]], ["label", "predicted"]] = "yak"
    report = audit(log)
    assert (report.verdict, report.alarm) == ("ageing", True)
    assert report.to_dict()["loss_since_training"]["value"] == pytest.approx(0.17, abs=0.03)
    assert "It leaves out “yak”" in report.summary


def test_classes_that_are_all_small_are_all_compared():
    log, _ = log_of([0.9, 0.5], images=400, classes=[f"class {n}" for n in range(50)])
    assert "leaves out" not in audit(log).summary


def test_labels_typed_for_other_data_with_the_same_ids_are_refused(tmp_path):
    one, month = log_of([0.95, 0.95])
    other, _ = log_of([0.95, 0.95], seed=1)
    audit(one.assign(label=one["label"].where(month == 0)), out=tmp_path)
    fill_in_the_sample(tmp_path, one)
    with pytest.raises(vct107.InputError, match="are of other data"):
        audit(other.assign(label=other["label"].where(month == 0)), out=tmp_path)
    again = audit(one.assign(label=one["label"].where(month == 0)), out=tmp_path)
    assert again.to_dict()["periods"][1]["labelled"] == 100


def test_many_thin_years_are_joined():
    log, month = log_of([0.9] * 12 + [0.6] * 12, images=50)
    report = audit(log.assign(date=1990 + month))
    assert min(period["labelled"] for period in report.to_dict()["periods"]) >= 150
    assert report.alarm


def test_a_model_that_fails_on_new_classes_is_not_to_be_kept():
    log, month = log_of([0.995] * 2, images=4000)
    log.loc[(month == 1) & (log.index % 2 == 0), "label"] = "bat"
    report = audit(log)
    assert report.summary.startswith(
        "The model is stable within 2 points on its own classes, but it fails on new ones, with 50%"
    )
    assert best_action(report).startswith("retrain")


def test_one_image_makes_no_new_class():
    log, _ = log_of([0.9] * 12, images=100)
    log.loc[log.index[-1], "label"] = "ca"
    assert {each["status"] for each in audit(log).to_dict()["classes"]} == {"present"}


@pytest.mark.parametrize(("last", "action"), [(0, "retrain-all"), (0.97, "do-nothing")])
def test_a_class_that_fell_needs_a_fix_unless_it_has_recovered(last, action):
    steady = [0.97] * 59
    log, _ = log_of([0.97, [0, *steady], [last, *steady]], 1500, [f"class {n}" for n in range(60)])
    report = audit(log)
    assert report.verdict != "ageing"
    assert best_action(report) == action


def test_the_months_before_the_first_prediction_are_no_baseline():
    log, month = log_of([0.9, 0.9, 0.6])
    found = audit(log.assign(predicted=log["predicted"].where(month > 0))).to_dict()
    assert (found["verdict"], found["compared_periods"]) == ("ageing", ["2020-02", "2020-03"])
    assert found["left_out"] == {"it is older than the log's first prediction": 600}


@pytest.mark.parametrize("owners", [1, 4])
def test_a_few_owners_who_go_on_throughout_allow_a_verdict(owners):
    log, _ = log_of([0.9, 0.6])
    assert audit(log.assign(user=log.index % owners)).alarm


def test_a_few_owners_who_change_allow_none():
    log, month = log_of([0.9, 0.6])
    report = audit(log.assign(user=2 * month + log.index % 2))
    assert report.verdict == "inconclusive"
    assert "--column owner=" in report.summary


def test_training_rows_in_every_period_do_not_flatter_the_model():
    log, _ = log_of([0.85, 0.75, 0.6], images=2000)
    is_train = log.index % 5 > 0
    log = log.assign(split=np.where(is_train, "train", "test"))
    report = audit(log.assign(predicted=log["predicted"].where(~is_train, log["label"])))
    accuracies = [period["accuracy"] for period in report.to_dict()["periods"]]
    assert accuracies == pytest.approx([0.85, 0.75, 0.6], abs=0.06)
    assert report.verdict == "inconclusive"
    assert "has learned from the last period, 2020-03" in report.summary
    assert "--trained-until" in report.summary


def test_a_training_image_that_is_logged_again_is_not_scored():
    log, month = log_of([1.0, 0.7, 0.7])
    again = log[month == 0].head(400).assign(date="2020-02-15")
    found = audit(pd.concat([log, again]), trained_until="2020-01").to_dict()
    assert found["periods"][1]["trained_on"] == 400
    assert found["periods"][1]["accuracy"] == pytest.approx(0.7, abs=0.05)
    assert "a fall before 2020-02 would not show" in found["summary"]


def test_the_verdict_says_that_it_assumes_no_image_was_learned():
    log, _ = log_of([1.0, 0.7])
    assert "give --trained-until" in audit(log).summary


def test_a_log_without_labels_gets_a_verdict_from_one_sample(tmp_path):
    log, _ = log_of([0.9, 0.9, 0.4, 0.4])
    audit(log.drop(columns="label"), out=tmp_path)
    sample = fill_in_the_sample(tmp_path, log)
    assert sample["period"].value_counts().to_dict() == {"2020-01": 100, "2020-04": 100}
    assert audit(log.drop(columns="label"), out=tmp_path).verdict == "ageing"


def test_a_label_that_is_missing_long_ago_is_not_asked_for():
    log, _ = log_of([0.9, 0.9, 0.88])
    log.loc[0, "label"] = None
    assert not len(audit(log).sample)
