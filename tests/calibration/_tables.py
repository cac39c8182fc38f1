"""The rates that the simulations last gave, and the manual's tables of them.

The page marks each table by a comment that names its modules:

    <!-- calibration: drift continual -->
    <!-- end -->
"""

import json
import re
from pathlib import Path

from experiments.pages import markdown
from support.calibration import FULL_TRIALS, Rate, all_simulations
from vct107_bench.results.blocks import Table

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "statistics.md"
BLOCK = re.compile(r"(?s)<!-- calibration: (?P<modules>[\w ]+) -->\n.*?<!-- end -->")
RATES = Path(__file__).with_name("rates")


def store(module, rates_by_simulation):
    """Keep the hits and the answers of each check of a module's simulations, one simulation to a line."""
    lines = [
        f"  {json.dumps(name)}: " + json.dumps({rate.check.name: [rate.hits, rate.answers] for rate in rates})
        for name, rates in rates_by_simulation.items()
    ]
    (RATES / f"{module}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def stored_rates(module):
    """Return each of a module's simulations with its stored rates."""
    stored = json.loads((RATES / f"{module}.json").read_text(encoding="utf-8"))
    found = []
    for simulation in all_simulations([module]):
        counts = stored.get(simulation.name, {})
        if list(counts) != [check.name for check in simulation.checks]:
            raise LookupError(f"{simulation.name} has no rates yet. Run `python -m calibration {module}`.")
        found.append(
            (simulation, [Rate(check, *counts[check.name], FULL_TRIALS) for check in simulation.checks])
        )
    return found


def filled(page):
    """Return the page's text with each table written anew."""

    def block(marked):
        return f"<!-- calibration: {marked['modules']} -->\n{_table(marked['modules'])}\n<!-- end -->"

    return BLOCK.sub(block, page)


def _table(modules):
    rows, previous = [], None
    for module in modules.split():
        for simulation, rates in stored_rates(module):
            subject = "" if simulation.subject == previous else simulation.subject
            rows.append([subject, simulation.case, "; ".join(map(_measured, rates))])
            previous = simulation.subject
    return markdown(Table(["What", "Case", "Measured"], rows, left=3))


def _measured(rate):
    if rate.holds():
        return str(rate)
    return f"{rate} (it should be {rate.check.at_least:.0%} to {rate.check.at_most:.0%})"
