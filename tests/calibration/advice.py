"""The audit's advice: the intervals of its gains, which action leads, and how often to retrain."""

from functools import cache, partial

import numpy as np

from support.advice import advice_on, class_means, drifting_table
from support.calibration import Simulation, coverage, covers, false_alarms, power
from vct107_bench.auditing.advice.backtest import Replay, replay_actions
from vct107_bench.auditing.advice.history import choose_settings
from vct107_bench.auditing.advice.schedule import plan_schedule
from vct107_bench.auditing.table import Predictions

ACTIONS = "label-chosen", "retrain-latest", "retrain-all", "continual"
IMAGES, BUDGET = 150, 30
LEADS = "an action leads"


def first_period_model(table):
    """The best classifier of the first period, which takes the nearest of its means."""
    return Predictions(names=table.classes, predicted=table.embeddings[:, :3].argmax(axis=1))


@cache
def true_gains(turn, per_owner, owner_effect):
    """Return each action's mean gain over other histories, each tested on 1,500 images of other owners."""
    rng, gains = np.random.default_rng(0), []
    for _ in range(100):
        table = drifting_table(rng, class_means([0] + [turn] * 11), IMAGES, per_owner, owner_effect)
        is_known, test = np.arange(len(table)) < IMAGES + IMAGES * 2 // 3, np.flatnonzero(table.period > 1)
        settings = choose_settings(table, 1, rng)
        answers = replay_actions(table, Replay(1, 1, None), settings, BUDGET, is_known, test, rng)
        before = np.mean(first_period_model(table).predicted[test] == table.label[test])
        gains.append([np.mean(answers[action] == table.label[test]) - before for action in ACTIONS])
    return dict(zip(ACTIONS, np.mean(gains, axis=0), strict=True))


def outcomes(advice, truth):
    found = {each.action: each.interval for each in advice.actions}
    covered = {f"coverage of {action}": covers(found[action], truth[action]) for action in ACTIONS}
    return covered | {LEADS: advice.actions[0].action != "do-nothing"}


def drifting(rng, turn, per_owner=1, owner_effect=0.0):
    table = drifting_table(rng, class_means([0, turn]), IMAGES, per_owner, owner_effect)
    # The model is no probe, but taking it for one spares the back-test of a backbone's lead.
    advice = advice_on(table, first_period_model(table), rng, is_probe=True, budget=BUDGET)
    return outcomes(advice, true_gains(turn, per_owner, owner_effect))


def nothing_to_learn(rng, per_owner=1, owner_effect=0.0):
    """The embeddings say nothing of the class, so every gain is 0, and as noisy as it can be."""
    table = drifting_table(rng, class_means([0, 0], separation=0), IMAGES, per_owner, owner_effect)
    return outcomes(advice_on(table, seed=rng, budget=BUDGET, tolerance=0), dict.fromkeys(ACTIONS, 0))


def schedule(rng, turns, separation, **owners):
    table = drifting_table(rng, class_means(turns, separation=separation), IMAGES, **owners)
    found = plan_schedule(table, 0, 0, rng)
    interval = found.alternatives[0].gain.interval()
    return {"retraining is advised": found.best.every is not None, "coverage": covers(interval, 0)}


COVERAGES = [coverage(f"coverage of {action}") for action in ACTIONS]
IN_OWNERS = {"per_owner": 10, "owner_effect": 0.7}

SIMULATIONS = [
    Simulation("The advice", case, trial, [*COVERAGES, check], quick_trials=quick)
    for case, trial, check, quick in [
        ("nothing to learn, no tolerance", nothing_to_learn, false_alarms(LEADS), 0),
        (
            "nothing to learn, no tolerance, 15 owners a period",
            partial(nothing_to_learn, **IN_OWNERS),
            false_alarms(LEADS),
            12,
        ),
        ("the classes move", partial(drifting, turn=0.7), power(0.8, LEADS), 0),
        (
            "the classes trade places, 15 owners a period",
            partial(drifting, turn=1, **IN_OWNERS),
            power(0.8, LEADS),
            0,
        ),
    ]
] + [
    Simulation(
        "How often to retrain",
        "nothing to learn, no cost, 8 periods of 15 owners",
        partial(schedule, turns=[0] * 8, separation=0, **IN_OWNERS),
        [coverage(), false_alarms("retraining is advised")],
        quick_trials=20,
    ),
    Simulation(
        "How often to retrain",
        "the classes move over 8 periods",
        partial(schedule, turns=np.linspace(0, 1, 8), separation=2),
        [power(0.8, "retraining is advised")],
        quick_trials=10,
    ),
]
