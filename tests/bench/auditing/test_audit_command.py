"""`vct107 audit` and `vct107_bench.audit`, from the data to the files that they write."""

import doctest
import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import vct107
import vct107_bench
from support.audit_tables import REAL_PERIODS, months
from support.classifiers import save_vit_classifier
from support.workspaces import cli_here, contents, real_data
from vct107_bench.auditing.folder import check_out


def log_frame(accuracies, images=200, seed=0):
    """A log of cats, dogs and oxen, with one month for each accuracy."""
    rng, names = np.random.default_rng(seed), np.array(["cat", "dog", "ox"])
    label = np.arange(images * len(accuracies)) % 3
    is_wrong = rng.random(len(label)) > np.repeat(accuracies, images)
    return pd.DataFrame(
        {
            "id": [f"image-{row}" for row in range(len(label))],
            "date": np.repeat([f"{month}-15" for month in months(len(accuracies))], images),
            "label": names[label],
            "predicted": names[(label + is_wrong) % 3],
        }
    )


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audited(*arguments, **options):
    return json.loads(cli_here("audit", *arguments, "--json", **options).stdout)


def test_the_json_has_its_fixed_keys_and_python_gives_the_same(tmp_path):
    log_frame([0.9, 0.9, 0.6]).to_csv("log.csv", index=False)
    found = audited("log.csv")
    assert (found["verdict"], found["onset"], found["recoverable_loss"]) == ("ageing", "2020-03", None)
    assert found["loss_since_training"].keys() == {"value", "interval"}
    assert found["periods"][0].keys() >= {"period", "images", "labelled", "accuracy", "interval"}
    assert found["classes"][0].keys() >= {"label", "loss", "interval", "status"}
    assert all(each.keys() >= {"action", "labels", "gain", "interval"} for each in found["advice"])
    assert all(each["command"].startswith("vct107 ") for each in found["advice"])
    assert vct107_bench.audit("log.csv").to_dict() == found
    assert json.loads((tmp_path / "audit" / "audit.json").read_text()) == found


def test_the_terminal_gives_the_answer_first():
    log_frame([0.9, 0.6]).to_csv("log.csv", index=False)
    assert cli_here("audit", "log.csv").stdout.startswith("The model is ageing, since 2020-02.")


def test_from_python_nothing_is_written_or_printed_until_it_is_saved(tmp_path, capsys):
    report = vct107_bench.audit(log_frame([0.9, 0.6]))
    assert "The model is ageing" in report._repr_html_()
    assert (list(tmp_path.iterdir()), capsys.readouterr().out) == ([], "")
    assert "The model is ageing" in report.save(tmp_path / "out").read_text()


def test_the_docstrings_example_holds():
    (example,) = doctest.DocTestFinder().find(vct107_bench.audit)
    assert doctest.DocTestRunner().run(example) == (0, 5)


def test_a_log_never_imports_torch():
    log_frame([0.9, 0.6]).to_csv("log.csv", index=False)
    program = (
        "import atexit, sys, vct107.cli; atexit.register(lambda: print('torch' in sys.modules)); "
        "vct107.cli.main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, "audit", "log.csv"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "False")


@pytest.mark.parametrize(("last", "verdict", "status"), [(0.5, "ageing", 3), (1, "stable", 0)])
def test_only_fail_on_changes_the_exit_status(last, verdict, status):
    log_frame([0.9, last]).to_csv("log.csv", index=False)
    assert audited("log.csv") == audited("log.csv", "--fail-on", "ageing", expect=status)
    assert audited("log.csv")["verdict"] == verdict


def test_a_narrow_verdict_does_not_fail_a_scheduled_job():
    log = log_frame([1, 1], images=300)
    log.loc[[*range(30), *range(300, 351)], "predicted"] = "emu"
    log.to_csv("log.csv", index=False)
    result = cli_here("audit", "log.csv", "--fail-on", "ageing")
    assert "The model is ageing" in result.stdout
    assert "may be chance" in result.stderr


def test_images_that_the_model_may_have_learned_do_not_flatter_it():
    log = log_frame([1, 1, 0.7, 0.7])
    assert vct107_bench.audit(log).verdict == "ageing"
    found = vct107_bench.audit(log, trained_until="2020-02", periods="month").to_dict()
    assert (found["verdict"], found["compared_periods"]) == ("inconclusive", ["2020-03", "2020-04"])
    assert [period["accuracy"] for period in found["periods"][:2]] == [None, None]


def test_labels_typed_into_the_sample_give_the_next_run_a_verdict():
    log = log_frame([0.95, 0.5], images=600)
    log.assign(label=log["label"].where(log.index < 600)).to_csv("log.csv", index=False)
    first = cli_here("audit", "log.csv").stdout
    assert "Label the 100 random images in audit/sample_to_label.csv" in first
    assert audited("log.csv")["periods"][1]["accuracy"] is None

    sample = pd.read_csv("audit/sample_to_label.csv", dtype=str)
    sample["label"] = sample["id"].map(log.set_index("id")["label"])
    sample.to_csv("audit/sample_to_label.csv", index=False)
    found = audited("log.csv")
    assert (found["verdict"], found["periods"][1]["labelled"]) == ("ageing", 100)
    drawn = log[log["id"].isin(sample["id"])]
    by_hand = balanced_accuracy_score(drawn["label"], drawn["predicted"])
    assert found["periods"][1]["accuracy"] == pytest.approx(by_hand, abs=0.02)
    assert found["periods"][1]["interval"] == pytest.approx([by_hand - 0.1, by_hand + 0.1], abs=0.03)


def test_a_sample_that_settles_nothing_leads_to_a_larger_one():
    log = log_frame([0.8, 0.77], images=900)
    log.assign(label=log["label"].where(log.index < 900)).to_csv("log.csv", index=False)
    sample = pd.read_csv(
        vct107_bench.audit("log.csv").save("audit").with_name("sample_to_label.csv"), dtype=str
    )
    is_labelled = (log.index < 900) | log["id"].isin(sample["id"])
    log.assign(label=log["label"].where(is_labelled)).to_csv("log.csv", index=False)
    assert "vct107 audit log.csv --budget 300 --out audit" in cli_here("audit", "log.csv").stdout
    assert "Label the " in cli_here("audit", "log.csv", "--budget", 300).stdout


def test_the_command_for_a_rerun_repeats_the_audit_whatever_the_names():
    log_frame([0.9, 0.9]).rename(columns={"date": "seen at"}).to_csv("it's $(a) log.csv", index=False)
    options = "--column", "uploaded=seen at", "--tolerance", "7.5", "--no-images", "--out", "my audit"
    found = audited("it's $(a) log.csv", *options)
    words = shlex.split(found["advice"][0]["command"])
    assert words[:2] == ["vct107", "audit"]
    assert audited(*words[2:]) == found


def test_it_replaces_no_file_of_the_users(tmp_path):
    log_frame([0.9, 0.9]).to_csv("log.csv", index=False)
    for number, name in enumerate(["report.html", "audit.json", "cache/notes.txt"]):
        mine = tmp_path / str(number) / name
        mine.parent.mkdir(parents=True)
        mine.write_text("mine")
        assert "Move it away" in cli_here("audit", "log.csv", "--out", number, expect=2).stderr
        assert [path.read_text() for path in (tmp_path / str(number)).rglob("*.*")] == ["mine"]


def test_it_never_writes_into_the_data(built, monkeypatch):
    before = contents(built)
    assert audited(built)["periods"][0]["accuracy"] > 0.5
    monkeypatch.chdir(built)
    assert "results/audit" in cli_here("audit", ".", expect=2).stderr
    assert contents(built) == before
    check_out(built / "results" / "audit", built)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tolerance": 0}, "tolerance must be from"),
        ({"budget": -1}, "budget must be a whole number"),
        ({"column": "owner"}, "OURS=THEIRS"),
        ({"column": ["owner=a", "owner=b"]}, "two columns for owner"),
        ({"transform": print}, "Give the model too"),
        ({"model": lambda images: []}, "images"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(vct107.InputError, match=words):
        vct107_bench.audit(log_frame([0.9, 0.9]), **options)


def test_remove_takes_the_images_out_of_a_report_in_the_workspace(built):
    inside, outside = built / "results" / "audit", built.parent / "elsewhere"
    for out in (inside, outside):
        cli_here("audit", built, "--out", out)
    assert "takes them out of this file" in (inside / "report.html").read_text()
    assert "does not reach it" in (outside / "report.html").read_text()
    image = vct107.Workspace.open(built).to_pandas()["id"][0]
    assert "data:image" in (inside / "report.html").read_text()
    vct107.remove(built, photo=image)
    assert not any(b"data:image" in data or image.encode() in data for data in contents(inside).values())
    assert not (inside / "cache").exists()
    assert "Accuracy over time" in (inside / "report.html").read_text()
    cli_here("audit", built, "--out", inside)


def test_no_images_leaves_them_out(reference, tmp_path):
    cli_here("audit", reference, "--no-images")
    assert "data:image" not in (tmp_path / "audit" / "report.html").read_text()


def test_a_model_its_function_and_its_log_give_the_same_accuracies(reference, tmp_path, monkeypatch):
    manifest = reference / "photos" / "manifest.csv"
    save_vit_classifier(tmp_path / "vit", ["Tree", "lamp", "boat", "emu"])
    classifier, rows = vct107_bench.load_model("vit"), pd.read_csv(manifest)
    log = rows.assign(predicted=classifier.predict([manifest.parent / path for path in rows["path"]]))
    reports = [
        vct107_bench.audit(manifest, model="vit", out="out"),
        vct107_bench.audit(manifest, model=classifier.predict_proba, classes=classifier.labels),
        vct107_bench.audit(log),
    ]
    accuracies = [[period["accuracy"] for period in report.to_dict()["periods"]] for report in reports]
    assert accuracies[0] == accuracies[1] == accuracies[2]
    assert len(accuracies[0]) == 2
    assert any("lacks the model's 'emu'" in note for note in reports[0].to_dict()["notes"])

    monkeypatch.setattr(type(classifier), "scores", None)  # The rerun must take them from its cache.
    assert vct107_bench.audit(manifest, model="vit", out="out").to_dict() == reports[0].to_dict()


def test_a_model_of_fit_is_not_scored_on_what_it_learned(reference):
    learned = vct107_bench.fit(reference, "model.npz", period="2008").images
    first, last = audited(reference, "--model", "model.npz")["periods"]
    assert learned <= first["trained_on"] < first["images"]
    assert first["accuracy"] is not None
    assert last["trained_on"] == 0


@pytest.mark.parametrize(
    ("name", "periods", "is_ageing"),
    [
        ("arcade", "auto", True),
        ("cars", "auto", False),
        pytest.param("flickr-flowers", "auto", False, marks=pytest.mark.acceptance),
        *(
            pytest.param(name, periods, name == "arcade", marks=pytest.mark.acceptance)
            for name, periods in REAL_PERIODS.items()
        ),
    ],
)
def test_only_arcade_ages(name, periods, is_ageing):
    folder = real_data(name)
    report = vct107_bench.audit(
        folder / "manifest.csv", embeddings=folder / "dinov2-small.npy", periods=periods
    )
    assert (report.verdict == "ageing", report.alarm) == (is_ageing, is_ageing)
