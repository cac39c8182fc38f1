"""The drift study: a comparison's p-value, the conclusion over all of them, and the correlations."""

from functools import cache, partial

import numpy as np

from calibration._archives import archive
from support.calibration import Simulation, coverage, covers, false_alarms, power
from support.timelines import flowers, probe_records
from vct107.maths.similarity import unit
from vct107_bench.distances import DISTANCES
from vct107_bench.statistics.correlation import rank_correlation
from vct107_bench.statistics.owners import owner_codes
from vct107_bench.statistics.permutation import westfall_young
from vct107_bench.studies.drift import run as drift_run
from vct107_bench.studies.drift.conclusion import conclusion
from vct107_bench.studies.drift.correlations import against_gap, against_loss, correlate
from vct107_bench.studies.drift.points import differs
from vct107_bench.studies.drift.shift import shift_test
from vct107_bench.studies.drift.without_owners import shift_test_without_owners

SHUFFLES = 19
CORRELATIONS = {
    "rho_loss": (against_loss, "corrected"),
    "rho_gap": (against_gap, "corrected"),
    "rho_loss_raw": (against_loss, "distance"),
    "rho_gap_raw": (against_gap, "distance"),
}


def one_comparison(
    rng, name="energy", owners=(20, 20), images_each=(3, 3), prolific=0, shift=0.8, size=15, width=8
):
    """Test two samples as they are, and with one moved. One owner may have `prolific` more images."""
    side_of_owner = np.repeat([False, True], owners)
    sizes = rng.geometric(1 / np.repeat(images_each, owners))
    sizes[0] += prolific
    owner = np.repeat(np.arange(len(sizes)), sizes)
    sides = side_of_owner[owner]
    vectors = 0.7 * rng.normal(size=(len(sizes), width))[owner] + rng.normal(size=(len(owner), width))
    size = min(size, sides.sum(), (~sides).sum())
    found = {}
    for check, moved in (("false alarms", 0), ("power", shift)):
        test = shift_test(
            DISTANCES[name], vectors + moved * sides[:, None], owner, sides, size, SHUFFLES, rng
        )
        found[check] = test.is_testable and test.p_value <= 0.05
    return found


@cache
def real_flowers():
    images = flowers().train
    return unit(images.embeddings()), images.label, owner_codes(images.owner)


def with_owners_hidden(rng):
    """Deal a class's real owners into two periods. Then move one by half of a vector's length."""
    vectors, labels, owners = real_flowers()
    lots = rng.random(owners.max() + 1)[owners]
    rows = np.flatnonzero((lots < 0.7) & (labels == rng.integers(5)))
    sides, move = lots[rows] < 0.35, unit(rng.normal(size=(1, vectors.shape[1])).astype(np.float32))
    size, found = min(100, sides.sum(), (~sides).sum()), {}
    for check, moved in (("false alarms", 0), ("power", 0.5)):
        sample = unit(vectors[rows] + np.float32(moved) * sides[:, None] * move)
        test = shift_test_without_owners(DISTANCES["centroid"], sample, sides, size, SHUFFLES, 199, rng)
        found[check] = test.is_testable and test.p_value <= 0.05
    return found


def many_comparisons(rng, tests):
    """Statistics as skewed as distances, each on a scale of its own. In a tenth of them there is drift."""
    values = rng.chisquare(5, (tests, 100)) * rng.lognormal(size=(tests, 1))
    drifts = np.arange(tests) < tests // 10
    values[drifts, 0] += 8 * values[drifts].mean(axis=1)
    alarms = westfall_young(values[:, 0], values[:, 1:]) <= 0.05
    return {"false alarms": alarms[~drifts].any(), "power": alarms[0]}


def study(rng, owners, distance="centroid", **settings):
    dataset = archive(rng, owners, **settings)
    (record,) = drift_run.run(dataset, probe_records(dataset), [distance], 20, SHUFFLES)
    return record


def without_drift(rng, **settings):
    record = study(rng, **settings)
    found = {"false alarms": ", drift is shown" in conclusion(record)}
    return found | {
        f"coverage of `{name}`": covers(record.details["intervals"].get(name), 0)
        for name in ("rho_loss", "rho_gap")
    }


def one_class_drifts(rng, owners, drift):
    record = study(rng, owners, "energy", drift=[drift] + [0] * (len(owners[0]) - 1))
    named = {point["name"] for point in record.details["classes"] if differs(point)}
    return {"false alarms": bool(named - {"class 0"}), "power": "class 0" in named}


def with_drift_of_any_size(rng):
    return study(rng, [[15] * 5] * 3, drift=rng.uniform(0, 1, 5), apart=0.9)


@cache
def true_correlations():
    """Return each correlation over the 400 classes of other archives."""
    records = [with_drift_of_any_size(np.random.default_rng([7, index])) for index in range(80)]
    points = [point for record in records for point in record.details["classes"]]
    return {
        name: rank_correlation(*np.transpose(pairs(points, key)))
        for name, (pairs, key) in CORRELATIONS.items()
    }


def with_drift(rng):
    intervals = with_drift_of_any_size(rng).details["intervals"]
    found = {
        f"coverage of `{name}`": covers(intervals.get(name), rho) for name, rho in true_correlations().items()
    }
    return found | {"power for `rho_gap`": intervals["rho_gap"][0] > 0}


def of_groups(rng, groups, pairs_each, pearson, likeness):
    """`likeness` is the share of the variance that a group's pairs have in common."""
    covariance = [[1, pearson], [pearson, 1]]
    shared = rng.multivariate_normal([0, 0], covariance, (groups, 1))
    own = rng.multivariate_normal([0, 0], covariance, (groups, pairs_each))
    interval = correlate((likeness**0.5 * shared + (1 - likeness) ** 0.5 * own).tolist()).interval
    spearman = 6 / np.pi * np.arcsin(pearson / 2)
    return {"coverage": covers(interval, spearman), "power": interval[0] > 0}


_COMPARISONS = {
    "energy, 20 owners a period": ({}, 0.8),
    "centroid": ({"name": "centroid"}, 0.8),
    "FID": ({"name": "fid"}, 0.7),
    "Sinkhorn": ({"name": "sinkhorn", "width": 256}, 0.8),
    "6 owners of 10 images a period": ({"owners": (6, 6), "images_each": (10, 10), "shift": 1.2}, 0.5),
    "8 images a period": ({"owners": (8, 8), "images_each": (1, 1), "shift": 1.2}, 0.7),
    "one owner has most of a period": ({"owners": (12, 60), "prolific": 60, "shift": 1.2}, 0.5),
    "10 owners of 5 images against 60 of 2": ({"owners": (10, 60), "images_each": (5, 2), "shift": 1.2}, 0.5),
}
_AT_ZERO = [false_alarms(), coverage("coverage of `rho_loss`"), coverage("coverage of `rho_gap`")]
_GROUPS = {
    "5 groups of 6 pairs that are much alike": ((5, 6, 0.7, 0.7), 0.1),
    "5 groups of 2 pairs": ((5, 2, 0.9, 0.5), 0.3),
    "5 groups of 20 pairs": ((5, 20, 0.5, 0.3), 0.3),
    "20 groups of 6 pairs": ((20, 6, 0.5, 0.5), 0.8),
}

SIMULATIONS = [
    *(
        Simulation(
            "`bench drift`: one p-value",
            case,
            partial(one_comparison, **settings),
            [false_alarms(), power(at_least)],
            quick_trials=0 if "name" in settings else 20,
        )
        for case, (settings, at_least) in _COMPARISONS.items()
    ),
    Simulation(
        "`bench drift`: one p-value",
        "the flowers, with their owners hidden",
        with_owners_hidden,
        [false_alarms(), power(0.8)],
        quick_trials=10,
    ),
    Simulation(
        "`bench drift`: adjusted p-values",
        "1,000 comparisons, of which 100 drift",
        partial(many_comparisons, tests=1000),
        [false_alarms(), power(0.8)],
    ),
    Simulation(
        "`bench drift`: the conclusion",
        "no drift, 5 classes, 3 periods",
        partial(without_drift, owners=[[15] * 5] * 3),
        _AT_ZERO,
        quick_trials=5,
    ),
    Simulation(
        "`bench drift`: the conclusion",
        "no drift, 5 classes, 8 periods",
        partial(without_drift, owners=[[15] * 5] * 8),
        _AT_ZERO,
        quick_trials=0,
    ),
    Simulation(
        "`bench drift`: the conclusion",
        "one of 4 classes drifts, with 40 to 6 owners a class",
        partial(one_class_drifts, owners=[[20, 40, 12, 6], [20, 10, 30, 6]], drift=1.2),
        [false_alarms(), power(0.7)],
        quick_trials=15,
    ),
    Simulation(
        "`bench drift`: correlations",
        "5 classes that drift unequally",
        with_drift,
        [*(coverage(f"coverage of `{name}`") for name in CORRELATIONS), power(0.05, "power for `rho_gap`")],
        quick_trials=0,
    ),
    *(
        Simulation(
            "A correlation over classes or topics",
            case,
            lambda rng, settings=settings: of_groups(rng, *settings),
            [coverage(), power(at_least)],
        )
        for case, (settings, at_least) in _GROUPS.items()
    ),
]
