"""The audit's interval from a few labels, its test of whether they are random, and its tests of drift."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from support.audit_tables import table_of
from support.calibration import Check, Simulation, coverage, covers, false_alarms, power
from vct107_bench.auditing.table import NO_LABEL, Predictions
from vct107_bench.auditing.unlabelled.drift import answer_drift
from vct107_bench.auditing.unlabelled.powered import powered_accuracy, why_not_random
from vct107_bench.statistics.owners import accuracy_of


def draw_log(rng, accuracy, shares, images=2000, per_owner=1, separation=1.5, periods=1, shift=0.0):
    """Return a fully labelled log, whose classes have exactly the given accuracies in the population.

    The outcomes of one owner's images correlate by 0.3. A right answer's confidence is higher by `separation`
    standard deviations, and None gives no confidence. The last period's is lower by `shift`.
    """
    accuracy, shares = np.broadcast_to(accuracy, len(shares)), np.divide(shares, np.sum(shares))
    owners, n_classes = periods * images // per_owner, len(shares)
    sizes = rng.geometric(1 / per_owner, owners)
    owner, label = np.repeat(np.arange(owners), sizes), rng.choice(n_classes, owners, p=shares)
    chance = rng.beta(7 / 3 * accuracy[label], 7 / 3 * (1 - accuracy[label]))[owner]
    label, period = label[owner], owner * periods // owners
    is_correct = rng.random(len(owner)) < chance
    predicted = np.where(is_correct, label, (label + rng.integers(1, n_classes, len(label))) % n_classes)
    confidence = None
    if separation is not None:
        noise = 0.5 * rng.normal(size=owners)[owner] + 0.75**0.5 * rng.normal(size=len(owner))
        confidence = expit(logit(0.6) + separation * is_correct + noise - shift * (period == periods - 1))
    classes = [f"class {number:03}" for number in range(n_classes)]
    logged = Predictions(names=classes, predicted=predicted, confidence=confidence)
    return table_of(label, period, owner if per_owner > 1 else None, classes=classes, logged=logged)


def at_random(labels):
    return lambda rng, log: rng.permutation(len(log)) < labels


def whole_owners(share):
    return lambda rng, log: (rng.random(log.group.max() + 1) < share)[log.group]


def doubtful(under, over):
    return lambda rng, log: rng.random(len(log)) < np.where(log.logged.confidence < 0.6, under, over)


def by_doubt(rate):
    return lambda rng, log: rng.random(len(log)) < rate * (1.1 - log.logged.confidence)


def for_each_answer(labels):
    return lambda rng, log: (
        rng.random(len(log)) < (labels / np.bincount(log.logged.predicted))[log.logged.predicted]
    )


def mistakes(wrong, right):
    return lambda rng, log: rng.random(len(log)) < np.where(log.logged.predicted == log.label, right, wrong)


def few_labels(rng, labelling, accuracy=0.8, shares=(1,) * 5, **options):
    """The truth of the balanced accuracy is over the classes that got a label, as the estimate is."""
    log = draw_log(rng, accuracy, shares, **options)
    is_labelled = labelling(rng, log)
    table = replace(log, label=np.where(is_labelled, log.label, NO_LABEL))
    correct, accuracy = (log.logged.predicted == table.label) * 1.0, np.broadcast_to(accuracy, len(shares))
    balanced = powered_accuracy(table, log.logged, correct, 0)
    plain = powered_accuracy(table, log.logged, correct, 0, balanced=False)
    alone = accuracy_of(correct[is_labelled], table.group[is_labelled], table.label[is_labelled])
    return {
        "coverage": covers(balanced.interval(), accuracy[np.unique(log.label[is_labelled])].mean()),
        "coverage of plain accuracy": covers(plain.interval(), np.average(accuracy, weights=shares)),
        '"not random"': why_not_random(table, log.logged, 0) is not None,
        "narrower": balanced.standard_error < 0.95 * alone.standard_error,
        "no interval": balanced.interval() is None,
        "a wrong interval": covers(balanced.interval(), accuracy.mean()) is False,
    }


def drift(rng, shares, periods, shift=0.0, **options):
    log = draw_log(rng, 0.8, shares, periods=periods, shift=shift, **options)
    if periods == 2 and not shift:  # A small period against a large one is the hardest for a rare answer.
        log = replace(log, period=(log.group >= 0.95 * log.group.max()).astype(int))
    alarm = any(change.is_alarm for change in answer_drift(log, log.logged, 0, list(range(1, periods))))
    return {"false alarms": alarm, "power": alarm}


_UNEVEN = {"accuracy": [0.95, 0.9, 0.8, 0.6, 0.5], "shares": [60, 25, 8, 4, 3]}
_RANDOM = {
    "30 labels, 80% correct": {"labelling": at_random(30)},
    "30 labels, 98% correct": {"labelling": at_random(30), "accuracy": 0.98},
    "100 labels, 98% correct": {"labelling": at_random(100), "accuracy": 0.98, "separation": 3},
    "100 labels, 92% correct": {"labelling": at_random(100), "accuracy": 0.92, "separation": 3},
    "100 labels, classes of 60% down to 3%": {"labelling": at_random(100), **_UNEVEN},
    "100 labels, 40 classes": {"labelling": at_random(100), "shares": [1] * 40},
    "100 labels, a useless confidence": {"labelling": at_random(100), "separation": 0, "accuracy": 0.6},
    "100 labels, no confidence": {"labelling": at_random(100), "separation": None, **_UNEVEN},
    "100 labels, 40 owners": {"labelling": at_random(100), "per_owner": 50},
    "a tenth of 200 owners labelled whole": {"labelling": whole_owners(0.1), "per_owner": 10},
    "1,800 labels of 2,000": {"labelling": at_random(1800)},
}
_CHOSEN = {
    "all under 0.6 labelled, and 5% of the rest": {"labelling": doubtful(1, 0.05)},
    "the same in 20,000 images of uneven classes": {
        "labelling": doubtful(1, 0.05),
        "images": 20_000,
        **_UNEVEN,
    },
    "the same in 40 classes": {"labelling": doubtful(1, 0.05), "shares": [1] * 40},
}
_HARD = {
    "the more doubt, the more labels": {"labelling": by_doubt(0.6)},
    "only those under 0.6 labelled": {"labelling": doubtful(1, 0)},
    "half the mistakes labelled, and 5% of the rest": {"labelling": mistakes(0.5, 0.05)},
    "100 labels that lean to doubt": {"labelling": doubtful(0.09, 0.04)},
}
_DRIFT = {
    "12 periods of 200 images": {"shares": [1] * 5, "periods": 12, "images": 200},
    "3,800 images, then 200; 30 classes, some rare": {"shares": 1 / np.arange(1, 31) ** 2, "periods": 2},
    "4 periods of 20 owners": {"shares": [6, 3, 1], "periods": 4, "images": 400, "per_owner": 20},
}
_COVERAGE = [coverage(), coverage("coverage of plain accuracy")]
_FEW_LABELS = "An accuracy from random labels"
_CHOSEN_LABELS = "An accuracy from chosen labels"
_ANSWERS = "A change in a log's answers"

SIMULATIONS = [
    *(
        Simulation(
            _FEW_LABELS,
            case,
            partial(few_labels, **options),
            [*_COVERAGE, Check('"not random"', at_most=0.01)],
            12,
        )
        for case, options in _RANDOM.items()
    ),
    Simulation(
        _FEW_LABELS,
        "100 labels, 60% correct, a telling confidence",
        partial(few_labels, labelling=at_random(100), accuracy=0.6, separation=3),
        [*_COVERAGE, power(0.9, "narrower")],
        20,
    ),
    *(
        Simulation(
            _CHOSEN_LABELS, case, partial(few_labels, **options), [*_COVERAGE, power(0.9, '"not random"')], 8
        )
        for case, options in _CHOSEN.items()
    ),
    Simulation(
        _CHOSEN_LABELS,
        "30 labels of each predicted class",
        partial(few_labels, labelling=for_each_answer(30), **_UNEVEN),
        [
            coverage(may_abstain=True),
            coverage("coverage of plain accuracy", True),
            Check("no interval", at_most=0.2),
        ],
        8,
    ),
    *(
        Simulation(
            _CHOSEN_LABELS,
            case,
            partial(few_labels, **options),
            [false_alarms("a wrong interval"), Check("no interval")],
            12,
        )
        for case, options in _HARD.items()
    ),
    *(
        Simulation(_ANSWERS, case, partial(drift, **options), [false_alarms()], 20)
        for case, options in _DRIFT.items()
    ),
    Simulation(
        _ANSWERS,
        "the confidence falls by 0.3 standard deviations, 500 images a period",
        partial(drift, shares=[1] * 5, periods=2, images=500, shift=0.3 * 1.17),
        [power(0.9)],
        20,
    ),
]
