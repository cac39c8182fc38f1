"""What the commands write: never over a user's file, with no control characters, and by release."""

import csv
import io
import json
import re
import shutil
from dataclasses import replace

import pytest

from support.archives import archive, rows_of
from support.studies import draw
from support.timelines import planted, probe_records
from support.workspaces import build, contents
from vct107 import InputError
from vct107_bench.demo import run as demo_run
from vct107_bench.results.blocks import Plot
from vct107_bench.results.matrix import EVERY_PERIOD
from vct107_bench.studies.difficulty.gallery import write_examples
from vct107_bench.studies.difficulty.profile import DifficultyProfile

ROWS = [row for label in "ab" for row in rows_of(label, ["2010", "2020"], 30)]
SUFFIXES = ["md", "csv", "json", "html", "tex"]
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
# Markdown as vct107 wrote it before it had a seal.
UNSEALED = (
    "## Leaderboard: temporal on planted (release r)\n\nRanked by mean, with 95% intervals.\n\n"
    "| # | method |\n| --- | --- |\n| 1 | linear-probe |\n"
)
QUICK = "--learner", "ncm", "--seeds", 1


@pytest.fixture
def results(tmp_path):
    probe_records(planted())[0].write(tmp_path / "results")
    return tmp_path / "results"


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(Plot, "png", lambda plot: b"")
    monkeypatch.setattr(Plot, "svg_for_page", Plot.png)


def current_id(root):
    return json.loads((root / "release" / "release.json").read_text())["id"]


def fix_labels(root, n):
    build(archive(root, [row | {"label": "b"} for row in ROWS[:n]] + ROWS[n:]))
    return current_id(root)


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("place", ["set", "set/results", "elsewhere"])
def test_the_current_release_comes_first_and_older_ones_are_marked(tmp_path, run, place):
    root, flags, ids = tmp_path / "set", ["--out", tmp_path / place] * (place == "elsewhere"), []
    while len(ids) < 2 or ids[-1] == min(ids):  # So that the order of ids does not give the answer.
        ids.append(fix_labels(root, len(ids)))
        run("bench", "continual", root, *QUICK, *flags)

    def shown(form):
        return run("leaderboard", tmp_path / place, "--format", form).stdout

    expected = [("current", ids[-1]), *(("older", id) for id in sorted(ids[:-1]))]
    for boards in (json.loads(shown("json")), csv.DictReader(io.StringIO(shown("csv")))):
        found = [*dict.fromkeys((board["release_status"], board["release_id"]) for board in boards)]
        assert [found[0], *sorted(found[1:])] == expected
    for form in ("table", "markdown", "html"):
        found = [*dict.fromkeys(re.findall(r"\((\w+) release (\w+)\)", shown(form)))]
        assert [found[0], *sorted(found[1:])] == expected
    assert re.search(rf"<h3>.*Continual study[^<]*\(older release {ids[0]}\)", shown("html"))
    fix_labels(root, len(ids))
    boards = json.loads(run("leaderboard", tmp_path / place, *[root] * (not flags), "--json").stdout)
    assert {board["release_status"] for board in boards} == {"older", *["current"] * bool(flags)}


def test_results_on_tasks_made_from_a_workspace_follow_its_release(tmp_path, run, small_study):
    root = tmp_path / "set"
    for n in range(2):
        fix_labels(root, n)
        small_study("adapt", root, "--method", "plain", "--seeds", 1, out=None)
    statuses = [board["release_status"] for board in json.loads(run("leaderboard", root, "--json").stdout)]
    assert statuses == sorted(statuses)
    assert {*statuses} == {"current", "older"}


def test_results_of_an_unknown_release_get_no_mark(results, run):
    assert "(release " in run("leaderboard", results).stdout
    assert json.loads(run("leaderboard", results, "--json").stdout)[0]["release_status"] is None


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_leaderboard_replaces_only_a_leaderboard(results, tmp_path, run, suffix):
    out = tmp_path / f"out.{suffix}"
    for text in [
        "id,label,date\n1,a,2010\n",
        "## Leaderboard\n\nMine.\n",
        '[{"id": 1}]',
        "<!doctype html>\n",
    ]:
        out.write_text(text)
        assert f"{out} is not a leaderboard" in run("leaderboard", "nowhere", "--out", out, expect=2).stderr
        assert out.read_text() == text
    out.unlink()
    run("leaderboard", results, "--out", out)
    first = out.read_bytes()
    out.write_bytes(first.replace(b"\n", b"\r\n"))
    probe_records(planted(), shots=3)[0].write(results)
    run("leaderboard", results, "--out", out)
    assert len(out.read_bytes()) > len(first)


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("suffix", ["md", "csv", "html"])
def test_a_leaderboard_without_a_seal_is_replaced_and_an_edited_one_is_not(results, tmp_path, run, suffix):
    run("leaderboard", results, "--out", out := tmp_path / f"out.{suffix}")
    text = out.read_text()
    out.write_text(UNSEALED if suffix == "md" else re.sub(r'\n<!--.*\n|,"release_status"', "", text))
    run("leaderboard", results, "--out", out)
    assert out.read_text() == text
    out.write_text(edited := text.replace("mean", "my mean"))
    run("leaderboard", results, "--out", out, expect=2)
    assert out.read_text() == edited


@pytest.mark.parametrize(
    "command",
    [
        "bench temporal DATA --out FILE",
        "bench adapt DATA --out FILE",
        "score DATA FILE --out FILE",
        "hw sweep resnet18 --out FILE",
        "fit DATA FILE/model.npz",
    ],
)
def test_a_file_in_a_folders_place_is_refused_before_the_work(tmp_path, run, command):
    build(root := archive(tmp_path, ROWS))
    words = [word.replace("DATA", str(root)).replace("FILE", f"{root}/rows.csv") for word in command.split()]
    done = run(*words, expect=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "rows.csv is no folder" in done.stderr


def test_a_figure_replaces_only_a_figure(tmp_path, run):
    build(root := archive(tmp_path, ROWS))
    run("bench", "continual", root, *QUICK)
    figure = next(root.glob("results/continual/ncm-*.png"))
    first = figure.read_bytes()
    run("bench", "continual", root, "--learner", "ncm", "--seeds", 2)
    assert figure.read_bytes() != first
    figure.write_bytes(b"mine")
    assert figure.name in run("bench", "continual", root, *QUICK, expect=2).stderr
    assert figure.read_bytes() == b"mine"


@pytest.mark.usefixtures("undrawn")
def test_the_list_of_examples_holds_no_secret_and_replaces_only_such_a_list(tmp_path):
    (record,) = probe_records(planted(owners=5))
    n, photos = len(record.predictions.id), record.predictions
    measures = {name: [0] * n for name in ("depth", "is_trained", "is_test")}
    photos = photos.model_copy(update={"predicted": {EVERY_PERIOD: photos.label}, "measures": measures})
    profile = DifficultyProfile(
        [record.model_copy(update={"predictions": photos, "details": {"probes": ["a"]}})]
    )
    origins = {photos.id[0]: "https://me:hunter2@example.org/a\x1b.jpg"}
    for _ in range(2):
        table = write_examples(profile, {}, origins, tmp_path).with_suffix(".csv")
    assert r'"https://example.org/a\x1b.jpg"' in table.read_text()
    table.write_text("mine")
    with pytest.raises(InputError, match="not replaced"):
        write_examples(profile, {}, origins, tmp_path)


def test_the_demo_keeps_a_users_report(tmp_path, run):
    (tmp_path / "vct107.toml").write_text(demo_run._RECIPE)
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "report.html").write_text("mine")
    before = contents(tmp_path)
    assert "report.html" in run("demo", tmp_path, expect=2).stderr
    assert contents(tmp_path) == before


def test_finetune_keeps_a_readme_that_a_user_gave_an_unfinished_adapter(tiny, tmp_path, run):
    flags = draw(tmp_path / "data", 2, 10), "--model", tiny, "--budget", 1500, "--epochs", 1
    run("finetune", *flags, "--out", out := tmp_path / "adapter")
    about = json.loads((out / "vct107.json").read_text())
    (out / "vct107.json").write_text(json.dumps(about | {"metrics": None}))
    run("finetune", *flags, "--out", out)
    (out / "vct107.json").write_text(json.dumps(about | {"metrics": None}))
    (out / "README.md").write_text("mine")
    assert "README.md" in run("finetune", *flags, "--out", out, expect=2).stderr
    assert (out / "README.md").read_text() == "mine"


@pytest.mark.usefixtures("undrawn")
def test_no_form_of_the_leaderboard_passes_control_characters(tmp_path, run):
    name = "a\x1b]0;b\x07\x9b\r\u202e"
    (record,) = probe_records(replace(planted(name=name), classes=[name, "b", "c", "d"]))
    record.model_copy(update={"method": name}).write(tmp_path)
    for form in ("table", "markdown", "csv", "html", "json"):
        assert not CONTROLS.search(said := run("leaderboard", tmp_path, "--format", form).stdout), form
    assert json.loads(said)[0]["entries"][0]["method"] == name


def test_predict_spells_out_control_characters_and_keeps_other_names_exact(tiny, tmp_path, run):
    run("fit", data := draw(tmp_path / "data", 2, 5), model := tmp_path / "model.npz", "--backbone", tiny)
    (folder := tmp_path / "new").mkdir()
    paths = [folder / "a\x1b[2J\x9b\n.png", folder / "b 9.41\u202fAM\u200c.png"]
    for path in paths:
        shutil.copy(data / "=class0" / "0.png", path)
    rows = csv.DictReader(io.StringIO(run("predict", model, folder).stdout))
    assert [row["path"] for row in rows] == [rf"{folder}/a\x1b[2J\x9b\n.png", str(paths[1])]
    assert [row["path"] for row in json.loads(run("predict", model, folder, "--json").stdout)] == [
        *map(str, paths)
    ]


def test_text_in_a_leaderboard_without_a_seal_is_kept(results, tmp_path, run):
    (out := tmp_path / "board.md").write_text(edited := UNSEALED + "My discussion.\n")
    run("leaderboard", results, "--out", out)
    assert [path.read_text() for path in tmp_path.glob("board-*.md")] == [edited]
    out.write_text("## Forgetting in my experiments\n\nMy notes.\n")
    run("leaderboard", results, "--out", out, expect=2)


@pytest.mark.usefixtures("undrawn")
def test_of_several_folders_only_the_last_studied_release_is_current(tmp_path, run):
    ids = []
    for n in range(2):
        ids.append(fix_labels(tmp_path / "set", n))
        run("bench", "continual", tmp_path / "set", *QUICK, "--out", tmp_path / f"results-{n}")
    said = run("leaderboard", tmp_path / "results-0", tmp_path / "results-1" / "continual", "--json").stdout
    assert [(b["release_status"], b["release_id"]) for b in json.loads(said)] == [
        ("current", ids[1]),
        ("older", ids[0]),
    ]


def test_a_record_of_millions_of_empty_lists_is_refused_before_it_is_parsed(results, run):
    (results / "x.result.json").write_text('{"a": [' + "[]," * 2_000_000 + "[]]}")
    assert "x.result.json is past the limit" in run("leaderboard", results, expect=2).stderr
