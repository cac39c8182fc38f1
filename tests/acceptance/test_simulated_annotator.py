"""How few actions a truthful simulated annotator needs, and whether the card's noise bound holds."""

import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import stats

from support import simulation

pytestmark = [pytest.mark.acceptance, pytest.mark.xdist_group("simulated_annotator")]

SEEDS = range(1000, 1030)  # The classifier's settings were chosen on seeds 0 to 7.
REVIEWED = "cuts and strikes, and a doubtful row"
HELPED_AND_REVIEWED = "suggestions, and a doubtful row"


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """For each way of working, each seed's counts; and each seed's true noise, estimate and bound."""
    counts, noises = defaultdict(list), defaultdict(list)
    for seed in SEEDS:
        folder = tmp_path_factory.mktemp("trial")
        source = simulation.planted_flowers(folder / "source", seed)
        for way, reviewed in zip(simulation.WAYS, (None, REVIEWED, HELPED_AND_REVIEWED), strict=True):
            actions = simulation.annotate(source, folder / way, way)
            counts[way].append(simulation.score(folder / way, actions))
            simulation.vote_and_release(folder / way)
            if reviewed:
                actions += simulation.review(folder / way, rows=1)
                counts[reviewed].append(simulation.score(folder / way, actions))
            noises[reviewed or way].append(simulation.noise_and_bounds(folder / way))
        shutil.rmtree(folder)
    return counts, noises


def test_suggestions_reach_the_precision_within_the_actions(trials):
    counts, _ = trials
    for way, of_seeds in counts.items():
        precision, recall, actions = simulation.rates(sum(of_seeds, Counter()))
        by_seed = np.array([*map(simulation.rates, of_seeds)])
        print(
            f"\n{way}: precision {precision:.2%} (least {by_seed[:, 0].min():.2%}), recall {recall:.2%} "
            f"(least {by_seed[:, 1].min():.2%}), {actions:.1f} actions per 1,000 "
            f"(most {by_seed[:, 2].max():.1f})"
        )
    precision, recall, actions = simulation.rates(sum(counts["suggestions"], Counter()))
    assert precision >= 0.995
    assert recall >= 0.97
    assert actions <= 25


def test_the_noise_bound_covers_the_true_noise(trials):
    for way, of_seeds in trials[1].items():
        classes = [noise for seed in of_seeds for name, noise in seed.items() if name != "all"]
        for scope, noises in {"classes": classes, "releases": [seed["all"] for seed in of_seeds]}.items():
            true, estimate, upper = np.array(noises).T
            covered = int((true <= upper).sum())
            print(
                f"\n{way}, {scope}: covered {covered} of {len(true)}; mean noise {true.mean():.2%}, "
                f"estimate {estimate.mean():.2%}, bound {upper.mean():.2%}"
            )
            assert stats.binomtest(covered, len(true), 0.95, alternative="less").pvalue > 0.01
