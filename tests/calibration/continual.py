"""The continual study: the best learner's gain, the part that comes from drift, and class imbalance."""

from contextlib import nullcontext
from functools import cache, partial
from unittest import mock

import numpy as np

from calibration._archives import archive
from support.calibration import Check, Simulation, coverage, covers, false_alarms, power
from vct107_bench.learners import NoUpdate
from vct107_bench.learners.registry import LearnerSpec
from vct107_bench.results.records import grouped
from vct107_bench.statistics.owners import owner_codes
from vct107_bench.studies.continual import run as continual_run
from vct107_bench.studies.continual.gains import gain_from_drift, gains, gains_report
from vct107_bench.studies.continual.imbalance import handicaps


class Means:
    """Nearest class mean, without the checks that make up most of a tiny fit's time.

    It learns for `periods` periods. With `prior`, it favours the classes that it has seen more of.
    """

    def __init__(self, periods=99, prior=0.0):
        self.periods, self.prior = periods, prior
        self.sums = self.counts = 0

    def partial_fit(self, X, y, classes):
        if self.periods > 0:
            members = np.eye(len(classes))[y]
            self.sums, self.counts = self.sums + members.T @ X, self.counts + members.sum(axis=0)
        self.periods -= 1

    def predict(self, X):
        counts = self.counts + 1e-9
        distances = ((X[:, None] - self.sums / counts[:, None]) ** 2).sum(axis=2)
        return (self.prior * np.log(counts) - distances).argmax(axis=1)


class Careless(Means):
    """It gives the first class for a tenth of the images, which differ by `variant` and not by seed."""

    def __init__(self, variant, periods=99):
        super().__init__(periods)
        self.variant = variant

    def predict(self, X):
        slips = np.random.default_rng(self.variant).random(len(X)) < 0.1
        return np.where(slips, 0, super().predict(X))


NO_UPDATE = LearnerSpec("no-update", partial(Means, periods=1))
MEANS = LearnerSpec("means", Means)


def runs_of(dataset, learners, seeds=(0, 1, 2)):
    """Run the study. Choosing the probes' C takes most of its time, so that is left out where none runs."""
    no_probe = mock.patch.object(continual_run, "fit_probe", return_value=NoUpdate())
    with nullcontext() if "no-update" in learners else no_probe:
        records = [r for seed in seeds for r in continual_run.run(dataset, learners, 200, seed)]
    return grouped(records, lambda record: record.method)


def drift_pays(runs):
    return "Following drift pays" in [*gains_report(runs)][-1].text


def without_drift(rng, owners, learners=(NO_UPDATE, MEANS), seeds=(0, 1, 2), **settings):
    runs = runs_of(archive(rng, owners, **settings), learners, seeds)
    gain = gain_from_drift(runs[1:], runs[0])
    return {"coverage": covers(gain and gain.interval(), 0), "false alarms": drift_pays(runs)}


@cache
def drifting_archive():
    """Return one set of training images with very many test owners, and its true gain from drift."""
    dataset = archive(np.random.default_rng(0), [[30] * 3] * 3, drift=1.0, test_owners=500)
    no_update, means = runs_of(dataset, [NO_UPDATE, MEANS], range(24))
    return dataset, gain_from_drift([means], no_update).value


def with_drift(rng):
    """Each trial has other test owners and other seeds."""
    dataset, truth = drifting_archive()
    owners = owner_codes(dataset.test.owner)
    test = dataset.test[(rng.random(owners.max() + 1) < 0.05)[owners]]
    runs = runs_of(dataset.with_splits(test=test), [NO_UPDATE, MEANS], rng.integers(2**31, size=3).tolist())
    return {
        "coverage": covers(gain_from_drift(runs[1:], runs[0]).interval(), truth),
        "power": drift_pays(runs),
    }


def gain_on_new_images(rng, test_owners):
    dataset = archive(rng, [[30] * 3] * 3, drift=1.0, test_owners=test_owners, world=np.random.default_rng(0))
    no_update, means = runs_of(dataset, [NO_UPDATE, MEANS])
    return gain_from_drift([means], no_update)


@cache
def mean_gain_over_training_sets():
    return np.mean([gain_on_new_images(np.random.default_rng(seed), 100).value for seed in range(200)])


def with_other_training_images(rng):
    """The interval takes the training images as given. This measures what that leaves out."""
    return {
        _OVER_TRAINING_SETS: covers(gain_on_new_images(rng, 25).interval(), mean_gain_over_training_sets())
    }


def best_of_seven(rng):
    """Seven learners are as good as no update but for luck. Then one that learns replaces the last."""
    dataset = archive(rng, [[40, 20, 8]] * 2, drift=1.5, test_owners=40, world=np.random.default_rng(0))
    names = ["no-update", *"abcdefg"]
    equals = [LearnerSpec(name, partial(Careless, rng.integers(2**32), periods=1)) for name in names]
    *runs, better = runs_of(dataset, [*equals, MEANS], seeds=(0, 1))
    best, with_better = gains(runs)[0], gains([*runs[:-1], better])[0]
    return {
        "coverage": covers(best.total.interval(best.level), 0),
        "power": with_better.total.interval(with_better.level)[0] > 0,
    }


def imbalance(rng):
    """One learner is worse in every class alike, and another only since it favours the large ones."""
    dataset = archive(rng, [[60, 60, 8, 8]] * 2, images_each=1, style=0.3, test_owners=40)
    learners = [
        MEANS,
        LearnerSpec("evenly worse", EvenlyWorse),
        LearnerSpec("biased", partial(Means, prior=4)),
    ]
    named = {each.learner for each in handicaps(runs_of(dataset, learners))}
    return {"false alarms": "evenly worse" in named, "power": "biased" in named}


class EvenlyWorse(Means):
    """It guesses for a fifth of the images."""

    def predict(self, X):
        rng = np.random.default_rng(int(1e6 * abs(X[0, 0])))
        return np.where(
            rng.random(len(X)) < 0.2, rng.integers(len(self.sums), size=len(X)), super().predict(X)
        )


_WITHOUT_DRIFT = {
    "NCM against the probe, 2 seeds": {
        "owners": [[8] * 3] * 2,
        "seeds": (0, 1),
        "learners": ("no-update", "ncm"),
    },
    "uneven classes, whose shares move": {"owners": [[30, 8, 4], [8, 30, 10], [4, 10, 30]]},
    "3 owners of 10 images a class and period": {"owners": [[3] * 4] * 2, "images_each": 10},
    "owners of 2 images, and later of 5": {"owners": [[6] * 3] * 2, "images_each": [2, 5]},
}
_FROM_DRIFT = "`bench continual`: the gain from drift"
_OVER_TRAINING_SETS = "holds the mean over training sets, which it does not claim to, in"

SIMULATIONS = [
    *(
        Simulation(
            _FROM_DRIFT,
            f"no drift; {case}",
            partial(without_drift, **settings),
            [coverage(), false_alarms()],
            quick_trials=6 if "learners" in settings else 20,
        )
        for case, settings in _WITHOUT_DRIFT.items()
    ),
    Simulation(
        _FROM_DRIFT,
        "drift; other test owners and seeds",
        with_drift,
        [coverage(), power(0.8)],
        quick_trials=0,
    ),
    Simulation(
        _FROM_DRIFT,
        "drift; other training images too",
        with_other_training_images,
        [Check(_OVER_TRAINING_SETS, at_least=0.6)],
        quick_trials=0,
    ),
    Simulation(
        "`bench continual`: the best learner's gain",
        "7 equal learners, 2 seeds",
        best_of_seven,
        [coverage(), power(0.5)],
        quick_trials=4,
    ),
    Simulation(
        "`bench continual`: imbalance",
        "classes of 60 and of 8 images a period",
        imbalance,
        [false_alarms(), power(0.8)],
        quick_trials=6,
    ),
]
