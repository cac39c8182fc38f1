"""Studies of archives as they come: classes that are new, gone or rare, and periods shorter than a year."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from support.timelines import probe_records, timeline_of, uneven
from vct107 import InputError
from vct107_bench.data.periods import comparable
from vct107_bench.data.sampling import draw_rows
from vct107_bench.learners.registry import make_learner
from vct107_bench.results.blocks import Plot, as_markdown
from vct107_bench.results.collection import Results
from vct107_bench.results.latex import as_latex
from vct107_bench.results.leaderboard.boards import rank
from vct107_bench.results.leaderboard.formats import Leaderboard
from vct107_bench.results.scoring import scored
from vct107_bench.studies import outside_predictions
from vct107_bench.studies.continual import run as continual_run
from vct107_bench.studies.drift import run as drift_run
from vct107_bench.studies.monitor import run as monitor_run
from vct107_bench.studies.monitor.protocols import LABEL_BUDGET
from vct107_bench.studies.reports import all_protocols, describe
from vct107_bench.studies.temporal import controls
from vct107_bench.studies.temporal.protocols import PERIOD_MATRIX

QUICK_CONTROLS = controls.ControlSettings(shots=50, repeats=2)
# Shares move, class 3 is new, class 4 is gone, and class 5 is too rare in the middle.
SHIFTING = [[160, 40, 12, 0, 60, 20], [40, 40, 40, 60, 20, 1], [12, 40, 160, 60, 0, 20]]
MONTHS = [f"{2024 + month // 12}-{month % 12 + 1:02}" for month in range(18)]


def text_of(records):
    return as_markdown(describe(records)).replace("\\", "")


def test_each_entry_is_the_balanced_accuracy_on_the_common_classes_and_the_rest_are_named():
    (record,) = probe_records(timeline := uneven(SHIFTING))
    stored, test = record.predictions, timeline.test
    enough = [{0, 1, 2, 4, 5}, {0, 1, 2, 3, 4}, {0, 1, 2, 3, 5}]
    for (i, j), accuracy in np.ndenumerate(record.details["matrix"]):
        right = np.array(stored.predicted[timeline.periods[i]]) == stored.label
        by_class = [right[(test.period == j) & (test.label == c)].mean() for c in enough[i] & enough[j]]
        assert accuracy == pytest.approx(np.mean(by_class))
        assert record.details["plain_matrix"][i][j] == pytest.approx(right[test.period == j].mean())
    assert record.details["left_out"] == {
        "class 3": {"2000": "new"},
        "class 4": {"2006": "gone"},
        "class 5": {"2003": "too rare"},
    }
    for report in (text_of([record]), Leaderboard(Results([record], all_protocols())).render("html")):
        assert all(words in report for words in ("new in 2003", "gone after 2003", "too rare in 2003"))


def with_a_lookalike_that_goes():
    """The gone class 2 looks just like class 0, so the first model often answers with it."""
    label, period, row = np.indices((3, 2, 80)).reshape(3, -1)
    vectors = np.eye(8)[label % 2] + 0.1 * np.random.default_rng(0).normal(size=(len(label), 8))
    kept = (label < 2) | (period == 0)
    return timeline_of(vectors[kept], label[kept], period[kept], [None] * 400, row[kept] < 30)


def test_drift_finds_no_loss_where_a_class_has_only_gone():
    probes = probe_records(timeline := with_a_lookalike_that_goes())
    (record,) = drift_run.run(timeline, probes, ["centroid"], 20, 3)
    assert [point["losses"] for point in record.details["classes"]] == [[0, 0], [0, 0]]


def test_outside_predictions_have_no_loss_between_periods_with_different_classes():
    (probe,) = probe_records(timeline := with_a_lookalike_that_goes())
    guesses = [np.searchsorted(timeline.classes, names) for names in probe.predictions.predicted.values()]
    outside = probe.model_copy(update={"method": "outside", **scored(timeline, guesses, PERIOD_MATRIX)})
    assert outside.details["losses"] == [[0, None], [None, 0]]
    entries = {entry.method: entry for entry in rank([probe, outside], all_protocols())[0].entries}
    assert ("drop" in entries["outside"].intervals, "drop" in entries["outside"].metrics) == (False, False)
    low, high = entries["linear-probe"].intervals["drop"]
    assert -low == high < 0.03
    assert "made elsewhere have no loss" in text_of([outside])


def test_the_back_test_weighs_a_late_class_only_in_its_own_periods():
    timeline = uneven([[20, 20, 0]] * 4 + [[20, 20, 20]])
    never_late = np.where(timeline.test.label == 2, 0, timeline.test.label)
    metrics = scored(timeline, [never_late], LABEL_BUDGET)["metrics"]
    assert metrics["later_accuracy"] == pytest.approx((3 + 2 / 3) / 4)


def test_a_model_loses_nothing_by_knowing_a_class_that_its_rival_lacks():
    (record,) = probe_records(with_a_lookalike_that_goes())
    assert record.details["matrix"][0][1] < 0.85
    assert record.details["losses"] == [[0, 0], [0, 0]]
    low, high = rank([record], all_protocols())[0].entries[0].intervals["drop"]
    assert -low == high < 0.03


def test_moving_shares_and_new_classes_alone_give_no_drop():
    drops, plain_drops = [], []
    for seed in range(40):
        (record,) = probe_records(uneven(SHIFTING, seed))
        plain = np.array(record.details["plain_matrix"])
        drops.append(record.metrics["drop"])
        plain_drops.append(plain.diagonal().mean() - plain[~np.eye(3, dtype=bool)].mean())
    assert np.mean(plain_drops) > 0.1
    assert abs(np.mean(drops)) < 3 * stats.sem(drops) < 0.025


def test_drift_is_found_pair_by_pair_where_no_class_is_in_every_period():
    images = 60 * np.array([[1, 1, 0, 0], [1, 1, 1, 1], [0, 0, 1, 1]])
    (probe,) = probe_records(timeline := uneven(images, drift=0.5))
    assert (probe.details["matrix"][0][2], probe.details["losses"][2][0]) == (None, None)
    assert probe.metrics["drop"] > 0.05
    controlled = controls.run(timeline, QUICK_CONTROLS)
    assert controlled.details["compared_periods"] == ["2000", "2003"]
    assert controlled.details["classes"] == ["class 0", "class 1"]
    assert controlled.metrics["loss_since_training"] == pytest.approx(
        probe.metrics["loss_since_training"], abs=0.15
    )
    (drift,) = drift_run.run(timeline, [probe], ["energy"], 40, 19)
    assert [(p["name"], p["periods"][0], p["p_value"]) for p in drift.details["classes"]] == [
        (f"class {code}", "2000" if code < 2 else "2003", 0.05) for code in range(4)
    ]
    assert "have no figure" in text_of([probe, controlled, drift])


def test_periods_with_one_class_in_common_have_no_drop():
    (record,) = probe_records(timeline := uneven([[20, 20, 0], [0, 20, 20]]))
    controlled = controls.run(timeline, QUICK_CONTROLS)
    assert "drop" not in record.metrics
    assert "drop" not in rank([record], all_protocols())[0].entries[0].intervals
    assert controlled.metrics == {}
    assert "no later period has enough" in Leaderboard(Results([record, controlled], all_protocols())).render(
        "html"
    )


def test_a_nearly_empty_period_is_left_out_and_named_and_a_tiny_dataset_still_runs():
    timeline = comparable(uneven([[20, 20], [20, 2], [20, 20]]))
    assert (timeline.periods, timeline.mean_dates) == (["2000", "2006"], [2000.5, 2006.5])
    assert "have enough images there: 2003" in text_of(probe_records(timeline))
    assert "drop" in probe_records(comparable(uneven([[4, 4], [4, 4]])))[0].metrics
    with pytest.raises(InputError, match="two classes with both training and test images"):
        comparable(uneven([[3, 3], [3, 3]]))


def test_continual_learning_is_credited_for_a_new_class():
    timeline = uneven([[80, 20, 0], [20, 80, 40]], apart=3)
    frozen, updated = continual_run.run(timeline, ["no-update", "accumulate"], 200, 0)
    assert (frozen.metrics["final_accuracy"], updated.metrics["final_accuracy"]) == pytest.approx((2 / 3, 1))
    assert updated.metrics["average_accuracy"] == pytest.approx(5 / 6)
    assert updated.metrics["plain_average_accuracy"] == pytest.approx(1 - 10 / 60 / 2)
    assert frozen.metrics["drop"] == updated.metrics["forgetting"] == 0


def test_ranpac_weighs_a_rare_class_as_a_common_one():
    rng = np.random.default_rng(0)
    y, y_test = np.repeat([0, 1], [900, 45]), np.repeat([0, 1], 500)
    X, X_test = (0.8 * np.eye(4)[labels] + 0.6 * rng.normal(size=(len(labels), 4)) for labels in (y, y_test))
    learner = make_learner("ranpac", 0).set_params(n_projections=30)
    assert learner.fit(X, y).score(X_test, y_test) > 0.75
    assert learner.set_params(balanced=False).fit(X, y).score(X_test, y_test) < 0.7


@pytest.mark.parametrize(
    ("study", "metric", "models"),
    [
        ("temporal", "mean", 3),
        ("temporal", "mean", 1),
        ("continual", "average_accuracy", 3),
        ("lifetime", "mean", 1),
        ("monitor", "later_accuracy", 1),
    ],
)
def test_the_leaderboard_weighs_images_as_the_metric_does(study, metric, models):
    timeline, rng = uneven(SHIFTING), np.random.default_rng(0)
    labels = timeline.test.label
    guesses = [
        np.where(rng.random(len(labels)) < np.where(labels == 2, 1, 0.4), labels, 0) for _ in range(models)
    ]
    protocol = next(each for each in all_protocols() if each.study == study and each.ranked)
    record = probe_records(timeline)[0].model_copy(
        update={**protocol.record_fields, **scored(timeline, guesses, protocol)}
    )
    (entry,) = rank([record], all_protocols())[0].entries
    assert {name: spread.mean for name, spread in entry.metrics.items()} == pytest.approx(record.metrics)
    assert abs(record.metrics[f"plain_{metric}"] - record.metrics[metric]) > 0.02
    assert metric in entry.intervals
    for name, interval in entry.intervals.items():
        assert np.mean(interval) == pytest.approx(record.metrics[name], abs=0.01)


def test_a_small_class_widens_the_interval_of_outside_predictions(tmp_path):
    timeline = uneven([[3200, 160]])
    test, file = timeline.test, tmp_path / "mine.csv"
    guesses = np.where(np.arange(len(test)) % 2, test.label, 1 - test.label)
    guesses[np.flatnonzero(guesses != test.label)[:40]] = 0
    file.write_text(
        "id,predicted\n" + "".join(f"{i},class {g}\n" for i, g in zip(test.id, guesses, strict=True))
    )
    record = outside_predictions.record_of_file(timeline, file, "mine", PERIOD_MATRIX, seed=0, named=())
    assert record.metrics["mean"] == pytest.approx(balanced_accuracy_score(test.label, guesses))
    width = np.ptp(rank([record], all_protocols())[0].entries[0].intervals["mean"])
    unseen_mistakes = 2 / 40**2  # As in Agresti and Coull's interval.
    assert width == pytest.approx(2 * 2.0 * (0.25 / 799 + 0.25 / 39 + unseen_mistakes) ** 0.5 / 2, rel=0.05)


def test_bounds_hold_whichever_classes_the_missing_images_have():
    whole = uneven([[40, 16], [16, 40]])
    (base,) = probe_records(whole)
    for label in (0, 1):
        dead = np.isin(np.arange(len(whole.test)), np.flatnonzero(whole.test.label == label)[:2])
        thinned, truth = whole.with_splits(test=whole.test[~dead]), whole.test.label
        record = base.model_copy(update=scored(thinned, [truth[~dead]], PERIOD_MATRIX))
        low, high = rank([record], all_protocols())[0].entries[0].bounds
        assert (
            low - 1e-9
            <= scored(whole, [np.where(dead, 1 - truth, truth)], PERIOD_MATRIX)["metrics"]["mean"]
            < high
            == 1
        )


def test_records_that_weigh_images_alike_are_scored_so_and_stand_apart():
    (new,) = probe_records(uneven(SHIFTING))
    plain = np.array(new.details["plain_matrix"])
    details = {key: new.details[key] for key in ("periods", "test_photos")} | {"matrix": plain.tolist()}
    predictions = new.predictions.model_copy(update={"compared": {}, "rival": {}})
    old = new.model_copy(update={"protocol_version": 1, "details": details, "predictions": predictions})
    first, second = (board.entries[0].metrics for board in rank([new, old], all_protocols()))
    assert (first["mean"].mean, second["mean"].mean) == pytest.approx((plain.mean(), new.metrics["mean"]))
    assert first["drop"].mean == pytest.approx(plain.diagonal().mean() - plain[~np.eye(3, dtype=bool)].mean())
    assert "protocol version 1" in Leaderboard(Results([new, old], all_protocols())).render("markdown")


def test_periods_of_one_year_draw_differently_and_whole_years_as_ever():
    def rows(timeline, period):
        train = timeline.draw(period, 5, 7)[0]
        return (train.row - timeline.train.row[timeline.train.period == period][0]).tolist()

    quarters = uneven([[40, 40]] * 4, periods=[f"2024-Q{n}" for n in (1, 2, 3, 4)])
    assert len({tuple(rows(quarters, period)) for period in range(4)}) == 4
    years = uneven([[40, 40]], periods=["2007-2009"])
    expected = draw_rows(years.train.label, 5, np.random.default_rng([7, 2007]))[0]
    assert years.draw(0, 5, 7)[0].row.tolist() == years.train.row[expected].tolist()


def test_eighteen_months_give_gaps_in_months_and_legible_axes():
    images = np.full((18, 3), 12)
    images[:9, 2] = 0
    probes = probe_records(timeline := uneven(images, periods=MONTHS, width=8))
    records = [*probes, *continual_run.run(timeline, ["ncm"], 20, 0), *monitor_run.run(timeline, 20, [], 0)]
    records += [
        controls.run(timeline, QUICK_CONTROLS),
        *drift_run.run(timeline, probes, ["centroid"], 9, 1),
    ]
    text = as_latex(describe(records))  # It has the long tables too.
    assert all(
        words in text for words in ("months from training to test", "+17", "new in 2024-10", "by 2025-06")
    )
    figure = next(block for block in describe(probes) if isinstance(block, Plot)).draw()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert (len(boxes), any(a.overlaps(b) for a, b in pairwise(boxes))) == (18, False)
    assert {label.get_rotation() for label in figure.axes[0].get_xticklabels()} == {45}
