"""The rule for verdicts, and the manual's tables against the committed summaries."""

import numpy as np
import pytest

from experiments import summary as summaries
from experiments.claims import ABOVE_ZERO, BELOW_ZERO, NO_DIFFERENCE, Claim, verdict_of
from experiments.experiment import Experiment
from experiments.pages import BLOCK, ROOT, filled, pages
from experiments.registry import all_experiments
from experiments.summary import Measurement, Summary
from vct107_bench.results.blocks import Table
from vct107_bench.statistics.estimates import mean_of

EXPERIMENTS = all_experiments()


def between(low, high):
    return Measurement.between((low + high) / 2, (low, high))


@pytest.mark.parametrize(
    ("measurements", "expected", "verdict"),
    [
        ([between(0.01, 0.05)], ABOVE_ZERO, "Reproduced"),
        ([between(0.01, 0.05)], BELOW_ZERO, "Contradicted"),
        ([between(-0.001, 0.3)], ABOVE_ZERO, "Open"),
        ([between(0, 0.3)], ABOVE_ZERO, "Open"),
        ([between(-0.01, 0.015)], NO_DIFFERENCE, "Reproduced"),
        ([between(-0.05, 0.05)], NO_DIFFERENCE, "Open"),  # Not significant, which shows no likeness.
        ([between(0.01, 0.05)], NO_DIFFERENCE, "Open"),
        ([between(0.03, 0.05)], NO_DIFFERENCE, "Contradicted"),
        ([between(0.01, 0.05), between(-0.05, -0.01)], ABOVE_ZERO, "Open"),
        ([between(0.01, 0.05), Measurement(value=0.5)], ABOVE_ZERO, "Open"),
        ([Measurement.exact(3)], ABOVE_ZERO, "Reproduced"),
        ([], ABOVE_ZERO, "Open"),
    ],
)
def test_a_verdict_needs_every_interval_on_one_side(measurements, expected, verdict):
    assert verdict_of(measurements, expected) == verdict


@pytest.mark.parametrize(
    ("low", "text"), [(0.0002, "just over 0"), (-0.0002, "just under 0"), (0, "0.0"), (0.001, "0.1")]
)
def test_rounding_does_not_hide_whether_an_interval_holds_zero(low, text):
    assert Measurement.between(0.05, (low, 0.1)).text() == f"5.0 ({text} to 10.0)"


@pytest.mark.parametrize("interval", [(0.1, 0.2), (-0.2, -0.1)])
def test_a_run_outside_the_regime_leaves_a_claim_open_whatever_it_measured(interval):
    summary = Summary(commands=(), processor="any", findings={"gain": between(*interval)})
    claim = Claim(text="It gains.", evidence={"The gain": "gain"}, outside_regime="The images are small.")
    assert claim.row(summary)[1] == "Open"
    assert claim.row(summary)[2].endswith("needs over 0.0. **Outside its regime:** The images are small.")


@pytest.mark.parametrize(("truth", "expected"), [(0, ABOVE_ZERO), (0.02, NO_DIFFERENCE)])
def test_a_claim_that_is_just_false_is_reproduced_once_in_forty_times(truth, expected):
    seeds = np.random.default_rng(0).normal(truth, 0.002, size=(1500, 3))
    verdicts = [verdict_of([Measurement.of(mean_of(scores))], expected) for scores in seeds]
    assert 0.015 < verdicts.count("Reproduced") / len(verdicts) < 0.037


def test_an_experiment_goes_from_its_commands_to_a_page(tmp_path, monkeypatch):
    monkeypatch.setattr(summaries, "SUMMARIES", tmp_path)
    (tmp_path / "given").mkdir()
    (tmp_path / "given" / "gain.txt").write_text("-0.125")
    experiment = Experiment(
        name="trial",
        commands=("python -c \"import shutil; shutil.copy('data/gain.txt', 'found.txt')\"",),
        summarise=lambda work: {
            "gain": between(float((work / "found.txt").read_text()), -0.025),
            "by": "a-1",
        },
        tables={"gains": lambda summary: Table(["By", "Gain"], [[summary.text("by"), summary.text("gain")]])},
        claims=[Claim(text="It gains.", evidence={"The gain": "gain"})],
    )
    page = "Mine.\n<!-- generated: trial gains -->\nold\n<!-- end -->\n"
    page += "<!-- generated: trial claims -->\n<!-- end -->"
    assert "| It gains. | Open | Its experiment has not been run. |" in filled(page, {"trial": experiment})

    experiment.run(tmp_path / "work", tmp_path / "given")
    experiment.summary_of(tmp_path / "work", "any").write("trial")
    text = filled(page, {"trial": experiment})
    assert text.startswith("Mine.\n")
    assert "old" not in text
    assert "| a-1 | −7.5 (−12.5 to −2.5) |" in text
    assert "| It gains. | Contradicted |" in text


def test_every_table_of_the_manual_is_what_the_summaries_give():
    stale = [page.name for page in pages() if filled(page.read_text(), EXPERIMENTS) != page.read_text()]
    assert not stale, "Run `make tables`."


def test_every_table_and_claim_stands_once():
    marked = [found for page in pages() for found in BLOCK.findall(page.read_text())]
    parts = [(name, part) for name, each in EXPERIMENTS.items() for part in ("commands", *each.tables)]
    parts += [(name, "claims") for name, each in EXPERIMENTS.items() if each.claims]
    assert sorted(marked) == sorted(parts)


def test_every_summary_is_of_an_experiments_present_commands():
    committed = {path.stem: Summary.read(path.stem).commands for path in summaries.SUMMARIES.glob("*.json")}
    assert committed == {name: EXPERIMENTS[name].commands for name in committed}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_builds_each_workspace_before_it_uses_it(name):
    unbuilt = {recipe.stem for recipe in (ROOT / "benchmarks" / "experiments" / "recipes").glob("*.toml")}
    for command in EXPERIMENTS[name].commands:
        words = command.split()
        if words[:2] == ["vct107", "build"]:
            unbuilt.remove(words[2])
        assert not unbuilt & {*words}, command
