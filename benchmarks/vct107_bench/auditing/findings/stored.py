"""Figures as JSON holds them, where what is not known is null."""

import math
from typing import Any

from vct107_bench.statistics.estimates import Estimate, Interval

ACCURACY, DIFFERENCE = (0.0, 1.0), (-1.0, 1.0)  # What an interval is cut to.


def number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def as_json(estimate: Estimate | None, within: Interval = DIFFERENCE) -> dict[str, Any]:
    """Return an estimate's `value` and its 95% `interval`."""
    if estimate is None:
        return {"value": None, "interval": None}
    interval = estimate.interval(within=within)
    return {"value": number(estimate.value), "interval": list(interval) if interval else None}
