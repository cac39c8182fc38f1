"""Simulations in which the truth is known, to check that intervals, p-values and verdicts hold their level.

Each module of `tests/calibration/` lists its own in `SIMULATIONS`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

FULL_TRIALS = 400
_QUICK_TEST_LEVEL = 0.002


class Check(NamedTuple):
    """A rate that a simulation measures, and its bounds."""

    name: str
    at_least: float = 0
    at_most: float = 1
    may_abstain: bool = False  # Otherwise nine trials in ten must give an answer.


def coverage(name="coverage", may_abstain=False):
    return Check(name, at_least=0.92, may_abstain=may_abstain)


def false_alarms(name="false alarms", may_abstain=False):
    return Check(name, at_most=0.08, may_abstain=may_abstain)


def power(at_least, name="power"):
    return Check(name, at_least=at_least)


def covers(interval, truth):
    """Return whether an interval holds the truth, or None if there is no interval."""
    return None if interval is None else bool(interval[0] - 1e-12 <= truth <= interval[1] + 1e-12)


class Rate(NamedTuple):
    check: Check
    hits: int
    answers: int
    trials: int

    def holds(self):
        """With the full number of trials the bounds are strict. With fewer, they allow for sampling error."""
        if self.answers < 0.9 * self.trials and not self.check.may_abstain:
            return False
        if not self.answers:
            return True
        if self.answers >= 0.9 * FULL_TRIALS:
            return self.check.at_least <= self.hits / self.answers <= self.check.at_most
        too_few = binom.cdf(self.hits, self.answers, self.check.at_least) < _QUICK_TEST_LEVEL
        too_many = binom.sf(self.hits - 1, self.answers, self.check.at_most) < _QUICK_TEST_LEVEL
        return not (too_few or too_many)

    def __str__(self):
        if not self.answers:
            return f"{self.check.name}: none is given"
        given = "" if self.answers == self.trials else f" of the {self.answers} given"
        return f"{self.check.name} {self.hits / self.answers:.1%}{given}"


class Simulation(NamedTuple):
    """`trial` draws data with a generator, and maps each check's name to True, False or None (no answer)."""

    subject: str
    case: str
    trial: Callable[[np.random.Generator], dict[str, bool | None]]
    checks: list[Check]
    quick_trials: int = 40  # For `make test`, where it should take about a second. 0 leaves it out.
    known_miss: str = ""  # Why it is expected to miss a bound. It fails once it no longer does.

    @property
    def name(self):
        return f"{self.subject}: {self.case}"

    def rates(self, trials):
        outcomes = [self.trial(np.random.default_rng([2024, index])) for index in range(trials)]
        rates = []
        for check in self.checks:
            answers = [outcome[check.name] for outcome in outcomes if outcome[check.name] is not None]
            rates.append(Rate(check, sum(map(bool, answers)), len(answers), trials))
        return rates


def all_modules():
    found = pkgutil.iter_modules([Path(__file__).parents[1] / "calibration"])
    return [module.name for module in found if not module.name.startswith(("_", "test_"))]


def all_simulations(modules=()):
    """Return the simulations of some modules of `tests/calibration/`, or of all."""
    names = modules or all_modules()
    return [each for name in names for each in importlib.import_module(f"calibration.{name}").SIMULATIONS]
