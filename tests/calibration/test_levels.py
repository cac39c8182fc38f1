import pytest

from calibration._tables import BLOCK, PAGE, filled
from support.calibration import FULL_TRIALS, Rate, all_modules, all_simulations, coverage, false_alarms

SIMULATIONS = all_simulations()


@pytest.mark.parametrize(
    "simulation", [each for each in SIMULATIONS if each.quick_trials], ids=lambda each: each.name
)
def test_a_few_trials_agree_with_the_stated_level(simulation):
    assert not [str(rate) for rate in simulation.rates(simulation.quick_trials) if not rate.holds()]


def marked(simulation):
    miss = pytest.mark.xfail(bool(simulation.known_miss), reason=simulation.known_miss, strict=True)
    return pytest.param(simulation, marks=miss, id=simulation.name)


@pytest.mark.acceptance
@pytest.mark.parametrize("simulation", [*map(marked, SIMULATIONS)])
def test_the_stated_level_holds(simulation):
    rates = simulation.rates(FULL_TRIALS)
    print(simulation.name, *rates, sep="\n  ")
    assert not [str(rate) for rate in rates if not rate.holds()]


@pytest.mark.parametrize(
    ("rate", "holds"),
    [
        (Rate(coverage(), 368, 400, 400), True),
        (Rate(coverage(), 367, 400, 400), False),
        (Rate(coverage(), 36, 40, 40), True),
        (Rate(coverage(), 28, 40, 40), False),
        (Rate(coverage(), 0, 0, 400), False),
        (Rate(false_alarms(), 33, 400, 400), False),
        (Rate(false_alarms(), 12, 40, 40), False),
    ],
)
def test_a_check_fails_on_a_wrong_rate_and_on_never_answering(rate, holds):
    assert rate.holds() == holds


def test_the_manual_shows_the_stored_rates_of_every_simulation_once():
    page = PAGE.read_text(encoding="utf-8")
    assert sorted(" ".join(BLOCK.findall(page)).split()) == all_modules()
    assert len({each.name for each in SIMULATIONS}) == len(SIMULATIONS)
    assert filled(page) == page, "Run `make tables`."
