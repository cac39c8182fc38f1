"""Run the simulations of the named modules, store their rates, and rewrite the manual's tables of all."""

import sys

from calibration._tables import PAGE, filled, store
from support.calibration import FULL_TRIALS, all_simulations

for module in sys.argv[1:]:
    rates = {}
    for simulation in all_simulations([module]):
        rates[simulation.name] = simulation.rates(FULL_TRIALS)
        print(simulation.name, *rates[simulation.name], sep="\n  ", flush=True)
    store(module, rates)
PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
