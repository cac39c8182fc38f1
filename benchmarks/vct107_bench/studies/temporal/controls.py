"""Is it ageing? The record of the two losses under the controls, and of the verdict on them.

Training and test images are pooled and cross-validated, so that every image is tested. The first period is
compared with the last one that shares two classes with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vct107.maths.similarity import find_copies, unit
from vct107.utils.console import progress
from vct107.workspace.recipe import DedupSettings
from vct107_bench.ageing.finding import OWNERS_UNKNOWN, controls_in_words, verdict_in_words
from vct107_bench.ageing.losses import (
    CONTROL_NAMES,
    LOSSES,
    MIN_OWNERS_OF_A_CLASS,
    Losses,
    Probing,
    TwoPeriods,
    controlled_losses,
)
from vct107_bench.ageing.verdict import DEFAULT_TOLERANCE_POINTS, labels_to_settle, verdict_of
from vct107_bench.data.coverage import common_classes
from vct107_bench.data.images import LabelledImages
from vct107_bench.data.periods import period_details
from vct107_bench.data.sampling import ranks_within
from vct107_bench.results.records import ResultRecord
from vct107_bench.statistics.owners import owner_codes
from vct107_bench.studies.period_study import blank_record
from vct107_bench.studies.study import Run
from vct107_bench.studies.temporal.protocols import CONTROLS

# Enough to show stability within the default tolerance, at any accuracy.
_MAX_IMAGES_PER_PERIOD = 20_000
_MIN_LIMIT_PER_CLASS = 50
_NO_PAIR = "Inconclusive: no later period has enough images of two classes of the first."
_NO_OWNERS = (
    "Inconclusive: time cannot be told from who took the images, since under two classes have "
    f"{MIN_OWNERS_OF_A_CLASS} owners in both periods. Add images of other owners."
)
_ALL_COPIES = (
    "Inconclusive: too few images are left without the near copies. If they are no copies, raise the "
    "thresholds of [dedup]."
)


@dataclass(frozen=True, kw_only=True)
class ControlSettings:
    shots: int
    repeats: int
    tolerance_points: float = DEFAULT_TOLERANCE_POINTS
    dedup: DedupSettings = DedupSettings()  # noqa: RUF009 (it is frozen)


def run(dataset: LabelledImages, settings: ControlSettings, seed: int = 0) -> ResultRecord:
    """Return the record of the controls, on a dataset in memory."""
    return Run(blank(dataset, settings, seed), [], partial(measure, dataset, settings, seed)).record()


def blank(dataset: LabelledImages, settings: ControlSettings, seed: int = 0) -> ResultRecord:
    """Return what names the run, with nothing measured."""
    stored = {
        "shots": settings.shots,
        "repeats": settings.repeats,
        "tolerance": settings.tolerance_points,
        "copies": [settings.dedup.threshold, settings.dedup.between_owners],
    }
    return blank_record(dataset, CONTROLS, method="controls", seed=seed, settings=stored)


def measure(dataset: LabelledImages, settings: ControlSettings, seed: int = 0) -> dict[str, Any]:
    """Return the record's `metrics` and `details`."""
    details: dict[str, Any] = period_details(dataset) | {"verdict": "inconclusive", "controls": {}}
    shared = common_classes(dataset.enough)[0]  # With the first period, as (periods, classes).
    last = int(np.flatnonzero(shared.any(axis=1)).max(initial=0))
    if last == 0:
        return {"metrics": {}, "details": details | {"finding": _NO_PAIR}}

    rng = np.random.default_rng(seed)
    images = _sample(dataset[np.isin(dataset.period, [0, last]) & shared[last][dataset.label]], rng)
    pool = TwoPeriods(unit(images.embeddings()), images.label, images.period > 0, owner_codes(images.owner))
    is_copy = _copies(pool, images, settings.dedup)
    probing = Probing(shots=settings.shots, repeats=settings.repeats, device=dataset.device)
    with progress("controls", len(CONTROL_NAMES)) as advance:
        steps = controlled_losses(pool, is_copy, probing, rng, advance)

    periods, tested = (dataset.periods[0], dataset.periods[last]), pool[~is_copy].with_enough_owners()
    is_used = np.isin(pool.label, tested.label) if "matched" in steps else np.ones(len(pool), bool)
    details |= {
        "compared_periods": list(periods),
        "classes": [dataset.classes[label] for label in np.unique(tested.label)],
        "too_few_owners": [dataset.classes[label] for label in np.setdiff1d(pool.label, tested.label)],
        "photos": int(is_used.sum()),
        "copies": int(is_copy[is_used].sum()),
        "ownerless": sum(owner is None for owner in images.owner[is_used]),
        "controls": {name: _stored(losses) for name, losses in steps.items()},
    }
    if "matched" not in steps:
        has_owners_enough = len(np.unique(pool.with_enough_owners().label)) >= 2
        return {
            "metrics": {},
            "details": details | {"finding": _ALL_COPIES if has_owners_enough else _NO_OWNERS},
        }
    final = steps["matched"]
    metrics = {name: getattr(final, name).value for name in LOSSES}
    metrics["accuracy_when_trained"] = final.accuracy_when_trained
    labels = int(np.bincount(tested.is_late).min())
    details |= _answer(steps, periods, labels, settings)
    if details["verdict"] == "ageing" and details["ownerless"] > details["photos"] / 2:
        details["finding"] += f" {OWNERS_UNKNOWN}"
    return {"metrics": metrics, "details": details}


def _answer(
    steps: Mapping[str, Losses], periods: tuple[str, str], labels: int, settings: ControlSettings
) -> dict[str, Any]:
    """Return the details that give the verdict. `labels` counts the images of the smaller period."""
    final, tolerance = steps["matched"], settings.tolerance_points / 100
    losses = [final.loss_since_training, final.recoverable_loss]
    verdict = verdict_of(losses, tolerance)
    sentences = [verdict_in_words(verdict, final, periods, tolerance)]
    needed = labels_to_settle(losses, tolerance, labels) if verdict == "inconclusive" else None
    if needed and needed > _MAX_IMAGES_PER_PERIOD:
        sentences.append(
            f"It would take about {needed:,} labelled images a period to settle it, and the study uses "
            f"{_MAX_IMAGES_PER_PERIOD:,} at most. A wider --tolerance takes fewer."
        )
    elif needed:
        sentences.append(
            f"About {needed:,} labelled images a period, from as many more owners, would settle it. "
            f"The smaller period has {labels:,}."
        )
    if cause := controls_in_words(steps, tolerance):
        sentences.append(cause)
    return _stored(final) | {"verdict": verdict, "labels_needed": needed, "finding": " ".join(sentences)}


def _stored(losses: Losses) -> dict[str, Any]:
    stored = {}
    for name in LOSSES:
        loss = getattr(losses, name)
        interval = loss.interval(within=(-1, 1))
        stored[name] = {"value": loss.value, "interval": list(interval) if interval else None}
    return stored


def _sample(images: LabelledImages, rng: np.random.Generator) -> LabelledImages:
    """Return all the images, or of a large period as many of each class."""
    limit = max(_MIN_LIMIT_PER_CLASS, _MAX_IMAGES_PER_PERIOD // len(np.unique(images.label)))
    return images[ranks_within(2 * images.label + (images.period > 0), rng) < limit]


def _copies(pool: TwoPeriods, images: LabelledImages, dedup: DedupSettings) -> NDArray[np.bool_]:
    """Mark the images that copy an earlier one of their class, by the recipe's rule for one year."""
    is_copy = np.zeros(len(images), dtype=bool)
    for label in np.unique(pool.label):
        rows = np.flatnonzero(pool.label == label)
        rows = rows[np.lexsort([images.year[rows], images.period[rows]])]
        copies = find_copies(
            pool.embeddings[rows], images.owner[rows].tolist(), dedup.threshold, dedup.between_owners
        )
        is_copy[rows[list(copies)]] = True
    return is_copy
