import csv
import html
import io
import json
import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.advice import advice_on, class_means, drifting_table, without_last_labels
from support.workspaces import SMALL_MODEL, cli_here
from vct107.encoder.spec import EncoderSpec
from vct107.utils.errors import InputError
from vct107_bench.auditing.advice import backtest, save_for_fit
from vct107_bench.auditing.unlabelled.label_files import with_given_labels, write_label_files
from vct107_bench.models.fit import fit
from vct107_bench.models.model_file import SavedModel

NO_ROWS = np.empty(0, np.intp)


@pytest.fixture
def table():
    return drifting_table(np.random.default_rng(0), class_means([0, 0.2, 0.7]))


def saved(table, out):
    advice = advice_on(table, out=out)
    write_label_files(out, table, NO_ROWS, advice.chosen)
    save_for_fit(table, advice, out)
    return advice


def type_labels(out, label_of):
    with (out / "chosen_to_label.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    with (out / "chosen_to_label.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({**row, "label": label_of(int(row["id"].removeprefix("image-")))} for row in rows)


def predictions_of(path, embeddings):
    model = SavedModel.read(path)
    return [model.metadata.labels[code] for code in model.learner.predict(embeddings)]


def test_each_command_makes_the_model_that_was_back_tested(table, tmp_path):
    """The audit gets the rows that one fold of a back-test learns from, and the fold's own are the test."""
    is_known = np.arange(len(table)) < 400
    texts = {name: getattr(table, name).take(is_known) for name in ("id", "date", "owner", "path")}
    arrays = "label", "period", "is_trained_on", "is_handpicked", "embeddings"
    known = replace(table, **texts, **{name: getattr(table, name)[is_known] for name in arrays})
    advice = saved(known, tmp_path / "the $audit's folder")
    by_name = {action.action: action for action in advice.actions}
    settings = backtest.Settings(advice.C, by_name["continual"].fit_options[1])
    test = np.flatnonzero(~is_known)
    replay = backtest.Replay(tested=2, retrained_on=2, old_rows=None)
    rng = np.random.default_rng(0)
    expected = backtest.replay_actions(table, replay, settings, 30, is_known, test, rng)
    assert expected.keys() == by_name.keys() - {"do-nothing"}
    assert len({tuple(codes) for codes in expected.values()}) == len(expected)
    for name, codes in expected.items():
        cli_here(*shlex.split(by_name[name].command)[1:])
        made = predictions_of(by_name[name].model, table.embeddings[test])
        assert made == [table.classes[code] for code in codes], name


def test_the_commands_of_an_audit_of_a_mere_table_run(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    label = np.where(table.period == 2, "", np.array(table.classes)[table.label])
    pd.DataFrame({"id": table.id[:], "date": table.date[:] + "-15", "label": label}).to_csv(
        "rows.csv", index=False
    )
    np.save("vectors.npy", table.embeddings)
    options = "--embeddings", "vectors.npy", "--periods", "month", "--out=-x", "--json"
    advice = json.loads(cli_here("audit", "rows.csv", *options).stdout)["advice"]
    type_labels(tmp_path / "-x", lambda row: table.classes[table.label[row]])
    for action in [each for each in advice if each["action"] != "do-nothing"]:
        cli_here(*shlex.split(action["command"])[1:])
    periods = {path.stem: SavedModel.read(path).metadata.periods for path in (tmp_path / "-x").glob("*.npz")}
    assert periods == {
        "retrain-latest": ["2020-02"],
        **dict.fromkeys(["retrain-all", "continual", "label-chosen"], table.periods),
    }


def test_each_advised_command_gives_a_model_that_labels_images(drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.read_csv(drawn, dtype=str).query("label in ['boat', 'lamp', 'tree']")
    rows = rows[rows["uploaded"].str[:4].isin(["2008", "2021"]) & ~rows["id"].str.contains("copy|reupload")]
    rows = rows.groupby(["label", rows["uploaded"].str[:4]]).head(11).set_index("id")
    is_new = rows["uploaded"] >= "2021"
    rows["file"] = np.where(is_new, "new/", "old/") + rows["path"]
    for source, file in zip(rows["path"], rows["file"], strict=True):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(drawn.parent / source, file)
    data = rows[["uploaded", "owner"]].assign(path=rows["file"], label=rows["label"].mask(is_new))
    data.to_csv("photos.csv")
    out = tmp_path / "it's audited"
    options = "--backbone", SMALL_MODEL, "--periods", "2008,2021", "--budget", 12, "--out", out.name
    cli_here("audit", "photos.csv", *options)
    chosen = pd.read_csv(out / "chosen_to_label.csv", dtype=str)
    chosen.assign(label=chosen["id"].map(rows["label"])).to_csv(out / "chosen_to_label.csv", index=False)
    page = html.unescape(re.sub(r"<[^>]*>", "", (out / "report.html").read_text()))
    commands = {
        each["action"]: each["command"] for each in json.loads((out / "audit.json").read_text())["advice"]
    }
    for action in ("label-chosen", "retrain-latest", "retrain-all", "continual"):
        assert commands[action] in page
        cli_here(*shlex.split(commands[action])[1:])
        found = pd.read_csv(io.StringIO(cli_here("predict", out / f"{action}.npz", "new").stdout))
        truth = found["path"].str.removeprefix("new/").map(rows.set_index("path")["label"])
        assert len(found) == 33
        assert np.mean(found["label"] == truth) > 0.6, action


def test_labels_typed_after_the_audit_are_learned(table, tmp_path):
    out, latest = tmp_path / "audit", table.period == 2
    advice = saved(without_last_labels(table), out)
    with pytest.raises(InputError, match=r"No image of 2020-03 has a label yet.*chosen_to_label\.csv"):
        fit(out, tmp_path / "chosen.npz", chosen=True)
    assert fit(out, tmp_path / "old.npz").new_periods == ["2020-01", "2020-02"]
    type_labels(out, lambda row: table.classes[table.label[row]].upper())
    result = fit(out, tmp_path / "chosen.npz", chosen=True)
    assert (result.images, result.new_classes) == (300 + len(advice.chosen), table.classes)

    def accuracy(name):
        made = predictions_of(tmp_path / name, table.embeddings[latest])
        return np.mean(np.array(table.classes)[table.label[latest]] == made)

    assert accuracy("chosen.npz") > accuracy("old.npz") + 0.1
    assert fit(out, tmp_path / "old.npz").images == len(advice.chosen)
    assert fit(out, tmp_path / "old.npz").images == 0


def test_it_says_how_many_images_the_shots_leave_out(table, tmp_path):
    saved(table, tmp_path)
    assert (
        fit(tmp_path, tmp_path / "few.npz", shots=40).report[0].startswith("90 labelled images went unused")
    )
    assert "unused" not in fit(tmp_path, tmp_path / "all.npz").report[0]


def test_a_rerun_asks_for_no_more_labels_and_a_corrected_slip_is_gone(table, tmp_path):
    unlabelled = without_last_labels(table)
    slip = saved(unlabelled, tmp_path).chosen[0]
    type_labels(tmp_path, lambda row: "clsas" if row == slip else table.classes[table.label[row]])
    assert "new classes: clsas" in fit(tmp_path, tmp_path / "label-chosen.npz", chosen=True).report[0]
    again = saved(with_given_labels(unlabelled, tmp_path), tmp_path)
    (action,) = [each for each in again.actions if each.action == "label-chosen"]
    assert (action.labels, action.labels_to_give, action.model.name) == (30, 0, "label-chosen-2.npz")
    type_labels(tmp_path, lambda row: table.classes[table.label[row]])
    assert fit(tmp_path, action.model, chosen=True).new_classes == table.classes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "2020-3"}, "no period '2020-3'"),
        ({"period": "2020-03"}, "2020-03 has no labelled images"),
        ({"backbone": "other"}, "Give --backbone to the audit"),
        ({"chosen": True, "learner": "ncm"}, "takes no --period or --learner"),
        ({"learner": "nmc"}, "no learner 'nmc'"),
    ],
)
def test_wrong_options_are_named(table, tmp_path, options, message):
    saved(without_last_labels(table), tmp_path)
    with pytest.raises(InputError, match=message):
        fit(tmp_path, tmp_path / "model.npz", **options)
    assert not (tmp_path / "model.npz").exists()


def test_a_model_is_never_replaced_or_mixed_with_other_embeddings(table, tmp_path):
    model = tmp_path / "model.npz"
    saved(table, tmp_path)
    fit(tmp_path, model, period="2020-01")
    before = model.read_bytes()
    with pytest.raises(InputError, match="--chosen makes a new model"):
        fit(tmp_path, model, chosen=True)
    saved(replace(table, embeddings=-table.embeddings, encoder_spec=EncoderSpec.precomputed("b")), tmp_path)
    with pytest.raises(InputError, match="not those of the audit"):
        fit(tmp_path, model)
    assert model.read_bytes() == before


def test_a_damaged_or_deleted_cache_asks_for_the_audit_again(table, tmp_path):
    advice, stored = saved(table, tmp_path), tmp_path / "cache" / "for-fit.npz"
    assert b"owner-1" not in stored.read_bytes()
    stored.write_bytes(stored.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"is damaged\. Run the audit again"):
        fit(tmp_path, tmp_path / "model.npz")
    save_for_fit(replace(table, embeddings=None), advice, tmp_path)
    for name in ("report.html", "audit.json"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="its cache was deleted or it is of a log"):
        fit(tmp_path, tmp_path / "model.npz")
