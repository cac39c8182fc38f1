"""Whether `bench curriculum` says that the order of tasks matters, or that an order beats its reference."""

from functools import partial

from support.calibration import Simulation, false_alarms, power
from support.simulated_records import draw_outcomes, draw_test_images, record_of, text_of
from vct107_bench.results.comparing import compared
from vct107_bench.studies.curriculum.protocols import TASK_ORDER
from vct107_bench.studies.curriculum.report import report_tasks


def orders(rng, accuracies, seeds, seed_sd, **sample):
    """Each order finds other images hard, in all its seeds."""
    images, records = draw_test_images(rng, **sample), []
    for order, accuracy in enumerate(accuracies):
        for seed, correct in enumerate(draw_outcomes(rng, images, accuracy, seeds, seed_sd)):
            records.append(
                record_of(TASK_ORDER, f"order {order}", seed, images, correct, details={"classes": 3})
            )
    text = text_of(report_tasks(records))
    return {"false alarms": "The order matters" in text, "power": "The order matters: order 0 leads" in text}


def against_reference(rng, accuracies, seeds, seed_sd, **sample):
    """The first accuracy is the reference's. All studies that have a reference answer in these words."""
    images, records = draw_test_images(rng, **sample), []
    for order, accuracy in enumerate(accuracies):
        method = f"order {order}" if order else "target alone"
        for seed, correct in enumerate(draw_outcomes(rng, images, accuracy, seeds, seed_sd)):
            records.append(record_of(TASK_ORDER, method, seed, images, correct, details={"classes": 3}))
    text = text_of(compared(records, TASK_ORDER, "target alone"))
    return {"false alarms": "Shown to do" in text, "power": "better than target alone: order 1" in text}


SIMULATIONS = [
    Simulation("`curriculum`: the order matters", case, partial(orders, **settings), [check], quick_trials=15)
    for case, settings, check in [
        (
            "6 equal orders, 5 seeds, 100 images of uneven classes",
            {"accuracies": [0.6] * 6, "seeds": 5, "seed_sd": 0.005, "owners_by_class": [70, 25, 5]},
            false_alarms(),
        ),
        (
            "4 equal orders, 2 seeds, 12 owners",
            {
                "accuracies": [0.6] * 4,
                "seeds": 2,
                "seed_sd": 0.025,
                "owners_by_class": [4] * 3,
                "images_each": 10,
            },
            false_alarms(),
        ),
        (
            "one of 3 orders leads by 15 points, 5 seeds, 300 images",
            {"accuracies": [0.75, 0.6, 0.6], "seeds": 5, "seed_sd": 0.025, "owners_by_class": [100] * 3},
            power(0.8),
        ),
    ]
]
SIMULATIONS += [
    Simulation(
        "A study's answer: a method beats or trails its reference",
        case,
        partial(against_reference, accuracies=accuracies, seeds=5, seed_sd=0.025, owners_by_class=[100] * 3),
        [check],
        quick_trials=15,
    )
    for case, accuracies, check in [
        ("6 methods that equal it, 5 seeds, 300 images", [0.6] * 7, false_alarms()),
        ("one of 3 leads it by 15 points", [0.6, 0.75, 0.6, 0.6], power(0.8)),
    ]
]
