"""Measure what a few labels win back, when they are spent as the audit advises and in the plain ways.

    python benchmarks/label_budget.py manifest.csv vectors.npy 1975-1986,1987-1992,1993-2006 [--old 1]

The last period is tested. Each seed holds out a third of its owners, and the rest are the pool. The advised
way takes its settings from the old periods. Every other way gets those that turn out best on the test images.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.preprocessing import normalize

from vct107.utils.console import print_table
from vct107_bench.auditing.advice.history import choose_settings, embeddings_of, labelled, training_rows
from vct107_bench.auditing.reading.read import read_table
from vct107_bench.auditing.table import AuditTable, Rows
from vct107_bench.learners import NoUpdate, probes_along
from vct107_bench.learners.few_labels import choose_to_label, fit_with_few, typical_images
from vct107_bench.results.blocks import points, with_interval
from vct107_bench.results.matrix import balanced_accuracy
from vct107_bench.statistics.cross_validation import draw_folds
from vct107_bench.statistics.estimates import mean_of

CS = 1, 3, 10, 30
WEIGHTS = 1, 4, 8, 16  # Of a new label, where an old one has 1.
NOTHING, WHOLE, ADVISED = "no new label", "the whole pool", "as advised"
FIXED = "weight 4, C 10"  # What one might take without hindsight.


def trial(table: AuditTable, n_old: int, budget: int, seed: int) -> Iterator[tuple[str, str, float]]:
    """Yield each way, its settings, and its class-balanced accuracy on one draw of test owners."""
    rng, classes = np.random.default_rng(seed), len(table.classes)
    last = np.flatnonzero(table.period == len(table.periods) - 1)
    test = last[draw_folds(table.label[last], table.group[last], rng) == 0]
    is_apart = ~np.isin(table.group, table.group[test])
    old, pool = training_rows(table, is_apart & (table.period < n_old)), rng.permutation(last[is_apart[last]])
    earlier, unlabelled = labelled(table, old), embeddings_of(table, pool)

    def accuracy(probe: NoUpdate) -> float:
        return balanced_accuracy(probe.predict(embeddings_of(table, test)), table.label[test])

    C = choose_settings(table, n_old, rng).C
    chosen = choose_to_label(earlier, unlabelled, budget, classes, C)
    rest = np.delete(unlabelled, chosen, axis=0)
    yield ADVISED, "", accuracy(fit_with_few(earlier, labelled(table, pool[chosen]), rest, classes, C))

    probabilities = np.sort(softmax(NoUpdate(C=C).fit(*earlier).class_scores(unlabelled), axis=1), axis=1)
    ways: dict[str, tuple[Rows, tuple[int, ...]]] = {
        NOTHING: (pool[:0], WEIGHTS[:1]),
        WHOLE: (pool, WEIGHTS[:2]),
        "random": (pool[:budget], WEIGHTS),
        "lowest margin": (pool[np.argsort(probabilities[:, -1] - probabilities[:, -2])[:budget]], WEIGHTS),
        "k-means centres": (pool[typical_images(normalize(unlabelled), budget)], WEIGHTS),
    }
    for way, (new, weights) in ways.items():
        for weight in weights:
            emphasis = np.repeat([1.0, weight], [len(old), len(new)])
            for probe in probes_along(CS, *labelled(table, np.append(old, new)), classes, "cpu", emphasis):
                yield way, f"weight {weight}, C {probe.C}", accuracy(probe)


def report(accuracies: dict[str, dict[str, list[float]]]) -> None:
    """Print each way at its best settings. The intervals are over the seeds, which share their images."""
    settings = {way: max(runs, key=lambda name: np.mean(runs[name])) for way, runs in accuracies.items()}
    best = {way: np.array(accuracies[way][name]) for way, name in settings.items()}

    def lead_over(values: ArrayLike) -> str:
        lead = mean_of(best[ADVISED] - np.asarray(values))
        return with_interval(lead.value, lead.interval())

    rows = []
    for way, values in best.items():
        gain = np.mean(values - best[NOTHING])
        share = f"{gain / np.mean(best[WHOLE] - best[NOTHING]):.0%}"
        leads = lead_over(values), lead_over(accuracies[way][FIXED]) if FIXED in accuracies[way] else ""
        rows.append([way, settings[way], points(values.mean()), points(gain), share, *leads])
    header = ["labels", "settings", "accuracy", "gain", "won back", "lead of the advice", f"at {FIXED}"]
    print_table(header, rows, align="llrrrrr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a table in which every image has a label")
    parser.add_argument("embeddings")
    parser.add_argument("periods")
    parser.add_argument("--old", type=int, default=1, help="how many of the first periods are learned")
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        periods = asked.periods.split(",")
        table = read_table(asked.data, cache=Path(cache), embeddings=asked.embeddings, periods=periods)
    if not 0 < asked.old < len(table.periods) or not table.is_labelled.all():
        parser.error("Every image needs a label, and --old must leave out the last period.")
    print(f"{table.name}: {len(table):,} images, from {table.periods[: asked.old]} to {table.periods[-1]}")
    accuracies: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in range(asked.seeds):
        for way, settings, accuracy in trial(table, asked.old, asked.budget, seed):
            accuracies[way][settings].append(accuracy)
    report(accuracies)


if __name__ == "__main__":
    main()
