import json
import re
from pathlib import Path

import pytest

from support.workspaces import cli, cli_here, read_manifest, rejected, write_manifest
from vct107_bench.demo import run as demo_run
from vct107_bench.demo.drawing import PERIODS

WHOLE = pytest.param("whole", marks=[pytest.mark.acceptance, pytest.mark.xdist_group("demo")])


@pytest.fixture(scope="module", params=["a quarter", WHOLE])
def demo(request, drawn, tmp_path_factory):
    """The quick one finds its folder begun, with three of the classes in the first year and the last."""
    root = tmp_path_factory.mktemp("run") / "demo"
    if request.param == "whole":
        return root, cli("demo", cwd=root.parent).stdout
    rows = [
        r for r in read_manifest(drawn) if r["label"] != "house" and r["uploaded"][:4] in ("2008", "2021")
    ]
    write_manifest(
        root / "photos" / "manifest.csv", [row | {"path": drawn.parent / row["path"]} for row in rows]
    )
    (root / "vct107.toml").write_text(demo_run._RECIPE.replace(json.dumps(list(PERIODS)), '["2008", "2021"]'))
    return root, cli_here("demo", root).stdout


def test_the_demo_finds_its_planted_drift_and_copies(demo):
    root, printed = demo
    assert all(words in printed for words in ("Leaderboard", "were drawn", "vct107 init"))
    assert all(words in printed for words in ("Ageing.", "Continual study", "Drift study"))
    assert (root / "results" / "report.html").read_text().count("<figure") >= 8
    boards = json.loads(cli_here("leaderboard", root, "--json").stdout)
    assert [board["study"] for board in boards] == ["temporal", "continual", "drift"]
    best = boards[0]["entries"][0]["metrics"]
    assert best["in_domain"]["mean"] > 0.9
    assert best["drop"]["mean"] > 0.05
    copies = [
        row["id"] for row in read_manifest(root / "photos" / "manifest.csv") if row["id"].endswith("-copy")
    ]
    duplicates = {id for (_, id), entry in rejected(root).items() if entry["reason"] == "duplicate"}
    assert duplicates >= {*copies} != set()


def test_the_demo_ends_with_the_audits_report(demo):
    root, printed = demo
    assert printed.rstrip().endswith("results/audit/report.html")
    page = (root / "results" / "audit" / "report.html").read_text()
    assert "The model is ageing" in page
    assert page.count("data:image/jpeg") > 20


def test_from_python_the_demo_returns_its_results_and_prints_nothing(demo, capsys):
    root, _ = demo
    result = demo_run.run_demo(str(root))
    assert capsys.readouterr().out == ""
    studies = {name: set(results.to_pandas()["study"]) for name, results in result.results.items()}
    assert studies == {"temporal": {"temporal"}, "continual": {"continual"}, "drift": {"drift"}}
    assert set(result.leaderboard.to_pandas()["study"]) == {"continual"}
    assert result.audit.verdict == "ageing"
    assert result.report == root / "results" / "report.html"


def test_the_committed_card_is_the_demos(demo):
    def wording(card):
        """Counts and the precision depend on the processor, and so does which reasons occur."""
        prose = [
            line
            for line in card.split("\n---\n")[1].splitlines()
            if line and not line.startswith(("|", "<!--"))
        ]
        return [re.sub(r"\d[\d-]*|on \w+ in \w+", "", line) for line in prose]

    committed = (Path(__file__).parents[2] / "data_cards" / "demo.md").read_text()
    assert wording(committed) == wording((demo[0] / "release" / "README.md").read_text())


def test_the_demo_overwrites_nothing(tmp_path):
    (tmp_path / "vct107.toml").write_text("name = 'mine'")
    assert "overwrites nothing" in cli_here("demo", tmp_path, expect=2).stderr
    assert (tmp_path / "vct107.toml").read_text() == "name = 'mine'"
