"""Compare the audit's label-free estimate with ATC and NannyML's CBPE, and its interval with ppi-python's.

PYTHONPATH=tests python benchmarks/peers/unlabelled.py PYTHON_WITH_THE_PEERS FOLDER_OF_TEST_DATA
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax, xlogy
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from support.audit_tables import real_table, table_of
from vct107.maths.similarity import unit
from vct107_bench.auditing.table import NO_LABEL, AuditTable, Floats, Predictions, Rows
from vct107_bench.auditing.unlabelled.label_free import label_free_estimates
from vct107_bench.auditing.unlabelled.powered import powered_accuracy
from vct107_bench.statistics.cross_validation import draw_folds
from vct107_bench.statistics.owners import accuracy_of

SEEDS, DRAWS, LABELS = 5, 400, 100
PAIRS = [(0, 1), (0, 2), (1, 2)]  # The last period with labels, and the one to estimate.


def ask_peer(function: str, calls: list[list[np.ndarray]]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "calls.json"
        file.write_text(json.dumps([[array.tolist() for array in call] for call in calls]))
        subprocess.run(
            [sys.argv[1], Path(__file__).with_name("unlabelled_peer.py"), function, file], check=True
        )
        return np.array(json.loads(file.read_text()))


def probe(table: AuditTable, seed: int) -> Predictions:
    """Predict each image with a probe of the first period that has not seen its owner."""
    cells = table.period * len(table.classes) + table.label
    folds, X = draw_folds(cells, table.group, np.random.default_rng(seed)), unit(table.embeddings)
    probabilities = np.full((len(table), len(table.classes)), 1e-6)
    for fold in np.unique(folds):
        train = (table.period == 0) & (folds != fold)
        model = LogisticRegression(C=10, max_iter=1000).fit(X[train], table.label[train])
        probabilities[np.ix_(folds == fold, model.classes_)] = model.predict_proba(X[folds == fold])
    return Predictions(
        names=table.classes,
        predicted=probabilities.argmax(axis=1),
        confidence=probabilities.max(axis=1),
        probabilities=probabilities,
    )


def atc(reference: Floats, labels: Rows, target: Floats) -> dict[str, float]:
    """Return both of ATC's estimates after temperature scaling, as Garg et al. (2022) define them."""

    def loss(log_temperature: float) -> float:
        scaled = log_softmax(np.log(reference) / np.exp(log_temperature), axis=1)
        return -scaled[np.arange(len(labels)), labels].mean()

    temperature = np.exp(minimize_scalar(loss, bounds=(-3, 3)).x)
    old, new = (softmax(np.log(each) / temperature, axis=1) for each in (reference, target))
    error = np.mean(old.argmax(axis=1) != labels)
    scores = {"ATC-MC": lambda p: p.max(axis=1), "ATC-NE": lambda p: xlogy(p, p).sum(axis=1)}
    return {name: np.mean(score(new) >= np.quantile(score(old), error)) for name, score in scores.items()}


def compare_label_free(table: AuditTable) -> None:
    values, calls = defaultdict(list), []
    for seed in range(SEEDS):
        predictions = probe(table, seed)
        correct = predictions.predicted == table.label
        for known, period in PAIRS:
            old, new = table.period == known, table.period == period
            hidden = replace(
                table, label=np.where(table.period > known, NO_LABEL, table.label), embeddings=None
            )
            values["truth"].append(correct[new].mean())
            values["vct107"].append(label_free_estimates(hidden, predictions, 0).estimates[period].value)
            values["no change"].append(correct[old].mean())
            calls.append([predictions.probabilities[old], table.label[old], predictions.probabilities[new]])
            for name, value in atc(*calls[-1]).items():
                values[name].append(value)
    values["CBPE"] = ask_peer("cbpe", calls)
    truth = np.array(values.pop("truth"))
    print(f"{table.name}: absolute error in points, for {PAIRS}, then the mean and its sd over seeds")
    for name, estimates in values.items():
        errors = 100 * np.abs(estimates - truth).reshape(SEEDS, -1)
        print(
            f"  {name:10}",
            errors.mean(axis=0).round(1),
            f"{errors.mean():.1f} {errors.mean(axis=1).std():.1f}",
        )


def compare_intervals(table: AuditTable, *, new_owners: bool) -> None:
    """Label random images of the last period. The truth is the accuracy on all its images.

    With `new_owners`, each draw first samples the owners with replacement, as another period would. Otherwise
    each image counts as an owner, which is what ppi-python assumes.
    """
    predictions, rng = probe(table, 0), np.random.default_rng(0)
    correct = (predictions.predicted == table.label).astype(float)
    last, before = np.flatnonzero(table.period == 2), table.period == 1
    calibration = IsotonicRegression(out_of_bounds="clip").fit(
        predictions.confidence[before], correct[before]
    )
    forecasts = {
        "confidence": predictions.confidence,
        "calibrated": calibration.predict(predictions.confidence),
    }
    of_owner = [last[table.group[last] == group] for group in np.unique(table.group[last])]
    bounds, calls = defaultdict(list), defaultdict(list)
    for _ in range(DRAWS):
        rows, owner = last, np.arange(len(last))
        if new_owners:
            drawn = [of_owner[index] for index in rng.integers(len(of_owner), size=len(of_owner))]
            rows, owner = np.concatenate(drawn), np.repeat(np.arange(len(drawn)), [*map(len, drawn)])
        has_label = rng.permutation(len(rows)) < LABELS
        labelled, label = rows[has_label], np.where(has_label, table.label[rows], NO_LABEL)
        period = table_of(label, np.zeros_like(rows), owner, classes=table.classes)
        answers = Predictions(
            names=table.classes,
            predicted=predictions.predicted[rows],
            confidence=predictions.confidence[rows],
        )
        for kind, cells in (("plain", None), ("balanced", table.label[labelled])):
            ours = powered_accuracy(period, answers, correct[rows], 0, balanced=cells is not None)
            bounds[kind, "vct107"].append(ours.interval())
            bounds[kind, "labels alone"].append(
                accuracy_of(correct[labelled], owner[has_label], cells).interval()
            )
        for name, forecast in forecasts.items():
            calls[name].append([correct[labelled], forecast[labelled], forecast[rows[~has_label]]])
    for name, its_calls in calls.items():
        bounds["plain", f"ppi-python, {name}"] = ask_peer("ppi", its_calls)

    truth = {
        "plain": correct[last].mean(),
        "balanced": accuracy_of(correct[last], last, table.label[last]).value,
    }
    print(f"{table.name}, {len(last)} images of {len(of_owner)} owners, {new_owners=}: width, coverage")
    for (kind, name), intervals in sorted(bounds.items()):
        low, high = np.array([interval for interval in intervals if interval is not None]).T
        covered = np.mean((low <= truth[kind]) & (truth[kind] <= high))
        print(f"  {kind:9}{name:24}{100 * np.mean(high - low):5.1f} {covered:7.1%} of {len(low)}")


def main() -> None:
    for name in ("arcade", "cars"):
        table = real_table(Path(sys.argv[2]) / name)
        compare_label_free(table)
        compare_intervals(table, new_owners=False)
        compare_intervals(table, new_owners=True)


if __name__ == "__main__":
    main()
