"""From the choices and the scores to each method's gain, and to the rule that a method must pass."""

from collections.abc import Mapping
from pathlib import Path

from experiments.definitions.future.cases import CASES, NEXT_PERIOD
from experiments.definitions.future.methods import BASELINES, CANDIDATES, LATEST, THESIS_LEARNERS
from experiments.definitions.future.protocol import IN_HINDSIGHT, Choice
from experiments.definitions.future.records import CaseFiles
from experiments.definitions.future.simulated import DRIFTS
from experiments.summary import Findings, Measurement
from vct107_bench.results.leaderboard.run_scores import RunScore
from vct107_bench.statistics.estimates import LEVEL

OUT = "results/future"
AIM = 0.02


def better_baseline(choices: Mapping[str, Choice]) -> str:
    return max(BASELINES, key=lambda name: choices[name].accuracy)


def gain_over(score: RunScore, baseline: RunScore) -> Measurement:
    """Return a gain with an interval that is wide enough for those of all candidates to hold together."""
    gain = score.minus(baseline)
    return Measurement.between(gain.value, gain.interval(LEVEL / len(CANDIDATES)))


def passes(name: str, choices: Mapping[str, Choice], scores: Mapping[str, RunScore]) -> bool:
    """Tell whether a candidate led on the choosing periods, and then reached the aim beyond chance."""
    baseline = better_baseline(choices)
    gain = gain_over(scores[name], scores[baseline])
    return (
        choices[name].accuracy > choices[baseline].accuracy
        and gain.value >= AIM
        and gain.interval is not None
        and gain.interval[0] > 0
        and scores[name].seeds.mean > scores[IN_HINDSIGHT].seeds.mean
    )


def summarise(work: Path) -> Findings:
    findings: Findings = {}
    for case in [*CASES, *DRIFTS]:
        records = CaseFiles(work / OUT, case)
        choices, scores = records.read_choices(), records.read_scores()
        found = _gains(choices, scores)
        if case in CASES:
            found |= _outcome(choices, scores)
        if case in NEXT_PERIOD:
            for learner in THESIS_LEARNERS:
                found[f"{learner}/over latest"] = Measurement.of(scores[learner].minus(scores[LATEST]))
        findings |= {f"{case}/{name}": finding for name, finding in found.items()}
    return findings


def _gains(choices: Mapping[str, Choice], scores: Mapping[str, RunScore]) -> Findings:
    baseline = better_baseline(choices)
    findings: Findings = {}
    for name, score in scores.items():
        findings[f"{name}/accuracy"] = Measurement.between(score.seeds.mean, None)
        findings[f"{name}/gain"] = "" if name == baseline else gain_over(score, scores[baseline])
    return findings


def _outcome(choices: Mapping[str, Choice], scores: Mapping[str, RunScore]) -> Findings:
    compared = [*BASELINES, *CANDIDATES]
    passed = [name for name in CANDIDATES if passes(name, choices, scores)]
    findings: Findings = {
        "baseline": better_baseline(choices),
        "leader": max(compared, key=lambda name: choices[name].accuracy),
        "passed": ", ".join(passed) or "None",
        "lead over hindsight": ", ".join(
            gain_over(scores[name], scores[IN_HINDSIGHT]).text() for name in passed
        ),
    }
    for name in compared:
        settings = choices[name].settings
        findings[f"{name}/settings"] = ", ".join(f"{key}={value}" for key, value in settings.items())
    return findings
