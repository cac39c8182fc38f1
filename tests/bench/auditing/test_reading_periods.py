"""The periods of an audit, and the images that its model may have learned."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from support.logs import monthly_log, periods_of
from support.workspaces import real_data
from vct107.utils.errors import InputError
from vct107.utils.periods import in_order, months_of
from vct107_bench.auditing.reading import read_table, with_training


@pytest.fixture
def read(tmp_path):
    def read(frame, **options):
        embeddings = None if "predicted" in frame else np.ones((len(frame), 2))
        return read_table(frame, embeddings=embeddings, cache=tmp_path, **options)

    return read


def archive(**options):
    return monthly_log(**options).drop(columns=["predicted", "confidence"])


@pytest.mark.parametrize(
    ("months", "rows", "first", "n_periods"),
    [(24, 60, "2022-01", 24), (60, 60, "2022-Q1", 20), (12, 10, "2022-Q1", 4), (24, 10, "2022", 2)],
)
def test_a_log_gets_the_finest_unit_in_which_a_class_can_be_watched(read, months, rows, first, n_periods):
    periods = read(monthly_log(months, rows)).periods
    assert (periods[0], len(periods)) == (first, n_periods)


def test_the_first_days_of_a_new_month_are_no_period(read):
    assert read(monthly_log(7)[:-55]).periods[-2:] == ["2022-05", "2022-06..2022-07"]


@pytest.mark.parametrize("make", [monthly_log, archive])
@pytest.mark.parametrize("labelled_until", ["2024-12", "2025-05"])
def test_recent_rows_without_labels_get_periods_of_their_own(read, make, labelled_until):
    frame = make(months=48, rows=30) if make is archive else make(months=48, rows=30)[-24 * 30 :]
    is_recent = frame["date"].str[:7] > labelled_until
    table = read(frame.assign(label=frame["label"].mask(is_recent)))
    assert table.left_out == {}
    assert table.period[is_recent].min() > table.period[~is_recent].max() > 0


def test_a_model_that_stopped_within_a_year_keeps_that_year_where_dates_have_no_months(read):
    frame = archive(months=48, rows=30)
    frame["date"] = frame["date"].astype(str).str[:4]
    table = read(frame, has_model=True, learned_periods=["2022", "2023-01..2023-04"])
    assert (table.periods[:2], len(table)) == (["2022", "2023"], len(frame))


def test_periods_may_be_a_unit_a_text_or_a_list(read):
    frame = archive(months=24)
    assert (
        read(frame, periods="Year").periods == read(frame, periods=[2023, 2022]).periods == ["2022", "2023"]
    )
    table = read(frame, periods="2023Q1, 2022-01..2022-06,2030")
    assert table.periods == ["2022-01..2022-06", "2023-Q1"]
    assert table.left_out == {"its date is in none of the periods": 15 * 60}


@pytest.mark.parametrize("seed", range(40))
def test_automatic_periods_are_apart_and_hold_every_row(read, seed):
    rng = np.random.default_rng(seed)
    months = int(rng.choice([3, 10, 30, 70]))
    frame = (monthly_log if seed % 2 else archive)(months=months, rows=int(rng.choice([3, 25])), seed=seed)
    month = pd.factorize(frame["date"].str[:7])[0]
    gap = sorted(rng.integers(0, months + 3, 2))
    frame["label"] = frame["label"].mask((gap[0] <= month) & (month < gap[1]))
    until = frame["date"][month == rng.integers(months - 2)].iloc[0][:7] if seed % 3 == 0 else None
    table = read(frame, trained_until=until)
    assert table.left_out == {}
    assert in_order(table.periods) == table.periods
    if until:
        assert (table.period == 0).tolist() == (frame["date"].str[:7] <= until).tolist()
        assert len(table.periods) >= 3


@pytest.mark.parametrize(
    ("until", "before"),
    [
        ("2022", "2023"),
        (2022, "2023"),
        ("2022-03", "2022-04"),
        ("2022Q2", "2022-07"),
        ("March 2022", "2022-04"),
        ("2022-01..2022-05", "2022-06"),
        ("2022-03-15", "2022-03-16"),
        ("15/03/2022", "2022-03-16"),
        (date(2022, 3, 15), "2022-03-16"),
        ("2022-03-15T14:00:00+02:00", "2022-03-15T12:00:01"),
    ],
)
def test_trained_until_includes_its_end(read, until, before):
    log = monthly_log(18)
    table = read(log, trained_until=until)
    assert table.is_trained_on.tolist() == (log["date"] < before).tolist()
    assert table.period[table.is_trained_on].max() == 0


def test_a_bare_year_may_be_before_any_of_its_months(read):
    log = monthly_log(48).assign(date=lambda log: log["date"].str[:4])
    table = read(log, trained_until="2023-02")
    assert table.periods == ["2022-2023", "2024", "2025"]
    assert table.is_trained_on.tolist() == (log["date"] <= "2023").tolist()


def test_own_test_rows_are_scored_unless_the_model_knows_an_owner_who_does_not_go_on(read):
    log = monthly_log().assign(split="train", owner=None)
    log.loc[:3, "split"] = "test"
    log.loc[:5, "owner"] = ["stranger", "visitor", "camera", None, "visitor", "camera"]
    log.loc[log.index[-1], "owner"] = "camera"
    table = read(log, trained_until="2022-02")
    assert np.flatnonzero(table.is_trained_on).tolist() == [1, *range(4, 120)]
    log.loc[60:, "split"] = None
    assert np.flatnonzero(read(log).is_trained_on).tolist() == [1, *range(4, 60)]


def test_training_rows_are_not_scored_in_any_period(read):
    log = monthly_log().assign(split=["train", "train", "test"] * 120)
    assert read(log).is_trained_on.tolist() == [True, True, False] * 120
    assert not read(log, trained_until="2021").is_trained_on.any()


def test_one_odd_value_does_not_hide_a_split(read):
    log = monthly_log().assign(subset=["train"] * 60 + ["test"] * 299 + ["unused"])
    assert read(log).is_trained_on.tolist() == [True] * 60 + [False] * 300


@pytest.mark.parametrize("names", [("train_v1", "test"), ("0", "1")])
def test_splits_that_may_stand_for_training_are_refused(read, names):
    log = monthly_log().assign(split=[names[0]] * 60 + [names[1]] * 300)
    with pytest.raises(InputError, match=f"learned the rows of the split '{names[0]}'"):
        read(log)
    assert not read(log, columns={"split": ""}).is_trained_on.any()
    assert read(log, trained_until="2022-01").is_trained_on.sum() == 60


@pytest.mark.parametrize("names", [("id_test", "ood_test"), ("control", "canary")])
def test_splits_that_cannot_stand_for_training_are_scored(read, names):
    assert not read(monthly_log().assign(split=names * 180)).is_trained_on.any()


def test_an_owner_has_one_spelling(read):
    owners = [f"{name} {row // 3}" for row, name in enumerate(["Ann Lee", "ann lee", "ANN  LEE"] * 120)]
    assert len(read(monthly_log().assign(owner=owners)).owner.distinct) == 120


def test_training_rows_that_stop_before_the_end_are_all_trained_on(read):
    log = monthly_log().assign(split=["train"] * 180 + ["production"] * 180)
    assert read(log).is_trained_on.tolist() == [True] * 180 + [False] * 180
    assert not read(log.drop(columns="split")).is_trained_on.any()


@pytest.mark.parametrize("periods", ["auto", "month", "2022-Q1,2022-Q2,2022-Q3,2022-Q4"])
def test_without_a_model_trained_until_ends_the_first_period(read, periods):
    frame = archive(months=12).assign(split="train")
    table = read(frame, trained_until="2022-05", periods=periods)
    assert (table.periods[0], table.left_out) == ("2022-01..2022-05", {})
    assert not table.is_trained_on.any()
    with pytest.raises(InputError, match="none to train a probe on"):
        read(frame, trained_until="2021", periods=periods)


def test_the_rule_can_be_applied_again(read):
    table = with_training(read(monthly_log()), "2022-Q1")
    assert {*np.array(periods_of(table))[table.is_trained_on]} == {"2022-01", "2022-02", "2022-03"}
    assert [note for note in table.notes if "learned" in note] == [table.notes[-1]]


@pytest.mark.parametrize("name", ["arcade", "cars", "flickr-flowers"])
def test_real_archives_get_periods_that_can_be_compared(tmp_path, name):
    folder = real_data(name)
    table = read_table(folder, embeddings=folder / "dinov2-small.npy", cache=tmp_path)
    assert (table.left_out, len(table.periods) >= 3) == ({}, True)
    assert np.bincount(table.period).min() > 300
    assert all(len(months_of(period)) % 12 == 0 for period in table.periods)
