"""What to do about a model that may be ageing, back-tested on the user's own history."""

from vct107_bench.auditing.advice.actions import DO_NOTHING, Action
from vct107_bench.auditing.advice.run import Advice, advise
from vct107_bench.auditing.advice.schedule import DEFAULT_RETRAIN_COST_POINTS, Alternative, Schedule
from vct107_bench.auditing.advice.storing import save_for_fit

__all__ = [
    "DEFAULT_RETRAIN_COST_POINTS",
    "DO_NOTHING",
    "Action",
    "Advice",
    "Alternative",
    "Schedule",
    "advise",
    "save_for_fit",
]
