"""Auditing the model that an audit's advice made, as later images come in."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vct107_bench
from support.advice import class_means, drifting_table, without_last_labels
from support.workspaces import build, cli_here, write_recipe

MONTH = 150


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def history(turns, width=8):
    return drifting_table(np.random.default_rng(0), class_means(turns, width=width), MONTH, per_owner=3)


def save(table, rows):
    columns = {
        "id": table.id[:],
        "date": table.date[:] + "-15",
        "owner": table.owner[:],
        "label": np.array([*table.classes, ""])[table.label],
    }
    pd.DataFrame(columns).iloc[rows].to_csv("rows.csv", index=False)
    np.save("vectors.npy", table.embeddings[rows])


def retrain(table, **options):
    """Audit the first three months, and fit a model on them."""
    save(table, slice(3 * MONTH))
    vct107_bench.audit("rows.csv", embeddings="vectors.npy", periods="month", out="audit")
    vct107_bench.fit("audit", "model.npz", **options)


def build_quarters(table, months):
    """Build the first months as a workspace of two quarters, in the folder `quarters`."""
    save(table, slice(months * MONTH))
    settings = {
        "source": {"kind": "manifest", "path": "../rows.csv", "embeddings": "../vectors.npy"},
        "label": {"mode": "trusted"},
        "dedup": {"threshold": 1.0, "leak_threshold": 1.0},
        "split": {"test_share": 0.4},
    }
    build(write_recipe(Path("quarters"), name="quarters", periods=["2020-Q1", "2020-Q2"], **settings))


def audited(table, rows=slice(None), **options):
    save(table, rows)
    return vct107_bench.audit("rows.csv", embeddings="vectors.npy", model="model.npz", **options)


def test_a_collapse_in_the_first_month_after_retraining_fails_a_scheduled_job():
    retrain(table := history([0, 0, 0, 1]))
    save(table, slice(None))
    options = "--embeddings", "vectors.npy", "--model", "model.npz", "--fail-on", "ageing", "--json"
    result = cli_here("audit", "rows.csv", *options, expect=3)
    found = json.loads(result.stdout)
    assert found["compared_periods"] == ["2020-03", "2020-04"]
    assert "so its accuracy there is cross-validated" in found["summary"]
    assert [period["trained_on"] for period in found["periods"]] == [MONTH, MONTH, MONTH, 0]


@pytest.mark.parametrize(
    "options", [{}, {"period": "2020-03"}, {"learner": "slda"}, {"learner": "fecam-within"}]
)
def test_a_model_that_fell_at_once_and_stayed_low_is_ageing(options):
    retrain(table := history([0, 0, 0, 1, 1]), **options)
    found = audited(table).to_dict()
    assert (found["verdict"], found["onset"]) == ("ageing", "2020-04")


def test_what_a_model_has_memorised_does_not_count_as_its_accuracy():
    retrain(table := history([0, 0, 0, 0], width=300), period="2020-03")
    own = table.in_period(2)
    scores = vct107_bench.load_model("model.npz").scores_of_embeddings(table.embeddings[own])
    assert np.mean(scores.argmax(axis=1) == table.label[own]) > 0.95
    found = audited(table).to_dict()
    then, now = (period["accuracy"] for period in found["periods"][-2:])
    assert then == pytest.approx(now, abs=0.12)
    assert now < 0.8
    assert found["verdict"] != "ageing"


def test_the_months_after_training_do_not_join_its_period():
    retrain(table := history([0, 0, 0, 0, 0, 0, 1]), period="2020-01")
    assert audited(table).to_dict()["compared_periods"][0] == "2020-01"


def test_a_period_that_goes_on_after_training_is_a_later_one():
    save(table := history([0, 0, 0, 0, 1, 1]), slice(4 * MONTH))
    vct107_bench.audit("rows.csv", embeddings="vectors.npy", periods="month", out="audit")
    vct107_bench.fit("audit", "model.npz")
    found = audited(table, periods="quarter").to_dict()
    assert (found["verdict"], found["compared_periods"]) == ("ageing", ["2020-Q1", "2020-Q2"])


def test_before_any_later_image_it_gives_the_accuracy_to_expect():
    retrain(table := history([0, 0, 0]))
    report = audited(table)
    assert report.verdict == "inconclusive"
    assert "2020-03, where its cross-validated accuracy is" in report.summary
    assert 0.75 < report.to_dict()["periods"][-1]["accuracy"] < 0.95


@pytest.mark.parametrize(("options", "first_row"), [({"chosen": True}, 0), ({}, 2 * MONTH)])
def test_a_fit_that_cannot_be_repeated_is_not_cross_validated(options, first_row):
    retrain(table := history([0, 0.2, 0.6, 0.6]), **options)
    found = audited(table, slice(first_row, None), periods="month").to_dict()
    assert found["periods"][-2]["accuracy"] is None
    assert any("cannot be cross-validated" in note for note in found["notes"])
    assert "No earlier image is held out to compare that with" in found["summary"]


def test_the_rest_of_an_unfinished_period_comes_after_training():
    save(table := history([0, 0, 0, 1, 1]), slice(3 * MONTH))
    vct107_bench.audit(
        "rows.csv", embeddings="vectors.npy", periods=["2020-01", "2020-02..2020-12"], out="audit"
    )
    vct107_bench.fit("audit", "model.npz")
    found = audited(table).to_dict()
    assert (found["verdict"], found["compared_periods"][0]) == ("ageing", "2020-02..2020-03")


def test_a_model_of_a_workspace_has_not_learned_the_rest_of_an_unfinished_period():
    build_quarters(table := history([0, 0, 0, 0, 1, 1]), months=4)
    vct107_bench.fit("quarters", "model.npz")
    assert vct107_bench.load_model("model.npz").learned_until == "2020-04"
    as_it_was = vct107_bench.audit("quarters", model="model.npz").to_dict()
    assert [period["period"] for period in as_it_was["periods"]] == ["2020-Q1", "2020-Q2"]

    build_quarters(table, months=6)
    for report in vct107_bench.audit("quarters", model="model.npz"), audited(table):
        assert (report.verdict, report.to_dict()["compared_periods"][0]) == ("ageing", "2020-04")


def test_a_model_of_an_early_period_has_learned_until_that_period_ends():
    build_quarters(history([0, 0, 0, 0]), months=4)
    vct107_bench.fit("quarters", "model.npz", period="2020-Q1")
    assert vct107_bench.load_model("model.npz").learned_until == "2020-03"
    vct107_bench.fit("quarters", "model.npz", period="2020-Q2")
    assert vct107_bench.load_model("model.npz").learned_until == "2020-04"


def test_a_few_corrected_labels_do_not_switch_the_alarm_off():
    retrain(table := history([0, 0, 0, 1], width=64))
    table.label[[0, 3, 6]] = (table.label[[0, 3, 6]] + 1) % 3
    assert audited(table).alarm


def test_images_that_were_chosen_are_part_of_a_period_that_was_then_labelled_whole():
    save(without_last_labels(history([0, 0, 0])), slice(None))
    vct107_bench.audit("rows.csv", embeddings="vectors.npy", periods="month", out="audit")
    assert len(pd.read_csv("audit/chosen_to_label.csv")) == 100
    retrain(table := history([0, 0, 0, 0]))
    assert len(audited(table, out="audit").findings.scores.rows[2]) == MONTH


def test_a_new_fit_after_the_models_audit_learns_all_that_the_model_did():
    retrain(table := history([0, 0, 0, 0]), shots=50)
    audited(table, out="audit")
    assert vct107_bench.fit("audit", "new.npz", shots=60).images == 4 * MONTH
