"""From the two losses to one of three answers: ageing, stable or inconclusive."""

import math
from collections.abc import Sequence
from typing import Literal

from scipy.stats import norm

from vct107_bench.statistics.estimates import LEVEL, Estimate

Verdict = Literal["ageing", "stable", "inconclusive"]

DEFAULT_TOLERANCE_POINTS = 2.0
MONTHLY_RERUNS = 24
_POWER = 0.8


def verdict_of(losses: Sequence[Estimate], tolerance: float, level: float = LEVEL) -> Verdict:
    """Decide whether either of two losses matters. The losses and the `tolerance` are fractions.

    The lower end of a 95% interval is too high 2.5% of the time. With two losses, a classifier that loses
    nothing is thus called ageing at most 5% of the time.
    """
    intervals = [loss.interval(level) for loss in losses]
    for loss, interval in zip(losses, intervals, strict=True):
        if interval and loss.value > tolerance and interval[0] > 0:
            return "ageing"
    if intervals and all(interval and interval[1] < tolerance for interval in intervals):
        return "stable"
    return "inconclusive"


def level_for_reruns(months: int) -> float:
    """Return the level for one of `MONTHLY_RERUNS` verdicts on growing data, so that 5% holds over them all.

    `months` is how long the last period has run so far. Where each month is a period, each rerun is a new
    chance of a false alarm. A month changes a long period little: by the bound of Hunter and Worsley, an
    alarm then comes anew about 1.2 / sqrt(months) times as often.
    """
    return LEVEL / (1 + (MONTHLY_RERUNS - 1) * min(1, 1.2 / math.sqrt(months)))


def labels_to_settle(losses: Sequence[Estimate], tolerance: float, labels: float) -> int | None:
    """Return about how many labels would give a verdict four times in five, were the losses as measured.

    `labels` is the number that the losses rest on, and more would come from as many more owners. Without
    intervals there is no answer.
    """
    if not losses or any(loss.why_no_interval for loss in losses):
        return None
    standard_errors_needed = float(norm.ppf(1 - LEVEL / 2) + norm.ppf(_POWER))
    if too_large := [loss for loss in losses if loss.value > tolerance]:
        shrinkage = min(loss.standard_error / loss.value for loss in too_large)
    else:
        # A measured gain is more likely chance than true. A loss that lies at the tolerance would need
        # endless labels, so the aim there is an interval that is no wider than the tolerance.
        margins = [min(max(tolerance - loss.value, tolerance / 2), tolerance) for loss in losses]
        shrinkage = max(loss.standard_error / margin for loss, margin in zip(losses, margins, strict=True))
    needed = labels * max(1.5, (standard_errors_needed * shrinkage) ** 2)
    step = 10 ** max(0, int(math.log10(needed)) - 1)
    return int(step * math.ceil(needed / step))
