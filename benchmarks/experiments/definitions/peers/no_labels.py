"""How far each method's estimate of a period's accuracy is off, without any label of that period."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax, xlogy

from experiments.definitions.peers.shared import as_logged, ask_other_tool, probabilities_of_a_probe
from vct107_bench.auditing.table import NO_LABEL, AuditTable, Floats, Indices
from vct107_bench.auditing.unlabelled.label_free import label_free_estimates

METHODS = OURS, ATC_CONFIDENCE, ATC_ENTROPY, CBPE, NO_CHANGE = (
    "vct107",
    "ATC on the confidence",
    "ATC on the entropy",
    "NannyML's CBPE",
    "Assuming no change",
)
STEPS = {"1→2": (0, 1), "1→3": (0, 2), "2→3": (1, 2)}  # The last period with labels, and the one to estimate.
_SEEDS = 5


def errors(table: AuditTable, python: Path) -> dict[str, float]:
    """Return each method's absolute error in each step, as a mean over draws of the probe's folds."""
    truths, calls = [], []
    estimates: dict[str, list[float]] = defaultdict(list)
    for seed in range(_SEEDS):
        probabilities = probabilities_of_a_probe(table, seed)
        predictions = replace(as_logged(table, probabilities), probabilities=probabilities.astype(np.float32))
        is_correct = predictions.predicted == table.label
        for known, period in STEPS.values():
            old, new = table.period == known, table.period == period
            hidden = replace(
                table, label=np.where(table.period > known, NO_LABEL, table.label), embeddings=None
            )
            truths.append(is_correct[new].mean())
            ours = label_free_estimates(hidden, predictions, 0)
            assert ours is not None
            estimates[OURS].append(ours.estimates[period].value)
            estimates[NO_CHANGE].append(is_correct[old].mean())
            calls.append((probabilities[old], table.label[old], probabilities[new]))
            for method, estimate in _atc(*calls[-1]).items():
                estimates[method].append(estimate)
    estimates[CBPE] = ask_other_tool(python, "cbpe", calls).tolist()
    found: dict[str, float] = {}
    for method in METHODS:
        by_step = np.abs(np.subtract(estimates[method], truths)).reshape(_SEEDS, -1).mean(axis=0)
        found |= {f"{method}/{step}": float(error) for step, error in zip(STEPS, by_step, strict=True)}
        found[f"{method}/Mean"] = float(by_step.mean())
    return found


def _atc(reference: Floats, labels: Indices, target: Floats) -> dict[str, float]:
    """Return both of ATC's estimates after temperature scaling, as Garg et al. (2022) define them."""

    def loss(log_temperature: float) -> float:
        scaled = log_softmax(np.log(reference) / np.exp(log_temperature), axis=1)
        return float(-scaled[np.arange(len(labels)), labels].mean())

    temperature = np.exp(minimize_scalar(loss, bounds=(-3, 3)).x)
    old, new = (softmax(np.log(each) / temperature, axis=1) for each in (reference, target))
    error = np.mean(old.argmax(axis=1) != labels)
    scores = {
        ATC_CONFIDENCE: (old.max(axis=1), new.max(axis=1)),
        ATC_ENTROPY: (xlogy(old, old).sum(axis=1), xlogy(new, new).sum(axis=1)),
    }
    return {method: float(np.mean(now >= np.quantile(then, error))) for method, (then, now) in scores.items()}
