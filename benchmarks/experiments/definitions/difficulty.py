"""Prediction depth on CIFAR-10, against the claims of the lecture's part 1."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from experiments.claims import BELOW_ZERO, Claim
from experiments.definitions.training_studies import (
    FRACTION,
    as_code,
    command,
    for_each_network,
    grid,
    over_seeds,
    records_of,
    runs_by,
)
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.difficulty import KINDS
from vct107_bench.results.blocks import Table, hundredths
from vct107_bench.statistics.correlation import rank_correlation
from vct107_bench.statistics.owners import accuracy_of
from vct107_bench.studies.difficulty.presets import PRESETS
from vct107_bench.studies.difficulty.profile import DifficultyProfile, Floats, mean_where

NETWORKS = PRESETS["small"].networks


def summarise(work: Path) -> Findings:
    runs = runs_by(records_of(work, "difficulty"), lambda record: record.backbone)
    profiles = [DifficultyProfile(runs[network]) for network in NETWORKS]
    findings: Findings = {}
    for network, profile in zip(NETWORKS, profiles, strict=True):
        own = _accuracies(profile) | _correlations(profile) | _layers(profile) | _kinds(profile)
        findings |= {f"{name}/{network}": measurement for name, measurement in own.items()}
    first, second = (profile.depth[:, profile.is_test] for profile in profiles)
    findings["other network/" + NETWORKS[0]] = _mean_correlation(first, second)
    return findings


def _accuracies(profile: DifficultyProfile) -> dict[str, Measurement]:
    is_deep = profile.depth > profile.depth_threshold
    shallow, deep = (
        mean_where(profile.correct.T, (~profile.is_trained & side).T) for side in (~is_deep, is_deep)
    )
    return {
        "accuracy": over_seeds([record.metrics["accuracy"] for record in profile.records], FRACTION),
        "shallow": over_seeds(shallow, FRACTION),
        "deep": over_seeds(deep, FRACTION),
        "lead of shallow": over_seeds(shallow - deep),
    }


def _correlations(profile: DifficultyProfile) -> dict[str, Measurement]:
    """Correlate depth with the other measures. What takes two seeds uses each seed in one pair only."""
    held_out = np.where(profile.is_trained, np.nan, profile.depth)
    found = {
        name: _mean_correlation(held_out, profile.measure(name))
        for name in ("learned", "output_margin", "input_margin")
    }
    depth, predicted = profile.depth[:, profile.is_test], profile.predicted[:, profile.is_test]
    even, odd = slice(0, len(depth) - 1, 2), slice(1, None, 2)
    found["agreement"] = _mean_correlation(depth[even] + depth[odd], predicted[even] == predicted[odd])
    found["other seed"] = _mean_correlation(depth[even], depth[odd])
    return found


def _mean_correlation(first: Iterable[ArrayLike], second: Iterable[ArrayLike]) -> Measurement:
    return over_seeds([rank_correlation(a, b) for a, b in zip(first, second, strict=True)])


def _layers(profile: DifficultyProfile) -> dict[str, Measurement]:
    """Compare the lower half of the layers with the upper half."""

    def detail(name: str) -> Floats:
        return np.array([record.details[name] for record in profile.records])

    def halves(by_layer: Floats) -> list[Floats]:
        return [half.mean(axis=1) for half in np.array_split(by_layer, 2, axis=1)]

    # The first probe is on the input and the last on the softmax, which are no layers.
    lower_gap, upper_gap = halves((detail("probes_in_training") - detail("probes_held_out"))[:, 1:-1])
    lower_cka, upper_cka = halves(detail("settled"))
    return {
        "lower gap": over_seeds(lower_gap),
        "upper gap": over_seeds(upper_gap),
        "rise of gap": over_seeds(upper_gap - lower_gap),
        "lower cka": over_seeds(lower_cka),
        "upper cka": over_seeds(upper_cka),
        "fall of cka": over_seeds(lower_cka - upper_cka),
    }


def _kinds(profile: DifficultyProfile) -> dict[str, Measurement]:
    """Return each kind's share and accuracy. All seeds together decide a kind, so images are the repeats."""

    def over_images(values: ArrayLike) -> Measurement:
        return Measurement.of(accuracy_of(values, np.arange(np.size(values))), FRACTION)

    correct, found = mean_where(profile.correct, ~profile.is_trained), {}
    for kind in KINDS:
        found[f"{kind}/share"] = over_images(profile.kinds[profile.kinds != ""] == kind)
        if (profile.kinds == kind).any():
            found[f"{kind}/correct"] = over_images(correct[profile.kinds == kind])
    return found


def _depth_table(summary: Summary) -> Table:
    accuracies = {
        "accuracy": "Test accuracy",
        "shallow": "Accuracy at low depth",
        "deep": "Accuracy at high depth",
        "lead of shallow": "Low depth less high depth",
    }
    correlations = {
        "learned": "Correlation with the iteration learned",
        "output_margin": "Correlation with the output margin",
        "input_margin": "Correlation with the input margin",
        "agreement": "Correlation with whether two seeds agree",
        "other seed": "Correlation with the depth under another seed",
        "other network": "Correlation with the depth in the other network",
    }
    special = dict.fromkeys(correlations, hundredths)
    return grid(summary, "Prediction depth", accuracies | correlations, as_code(NETWORKS), special=special)


def _layers_table(summary: Summary) -> Table:
    gaps = {
        "lower gap": "The probes' lead on training images, in the lower half",
        "upper gap": "The same in the upper half",
    }
    ckas = {
        "lower cka": "CKA of early and final activations, in the lower half",
        "upper cka": "The same in the upper half",
    }
    return grid(summary, "Layers", gaps | ckas, as_code(NETWORKS), special=dict.fromkeys(ckas, hundredths))


def _kinds_table(summary: Summary) -> Table:
    columns = {}
    for network in NETWORKS:
        columns[f"share/{network}"] = f"Share of images, `{network}`"
        columns[f"correct/{network}"] = f"Held-out accuracy, `{network}`"
    return grid(summary, "Kind", {kind: kind.capitalize() for kind in KINDS}, columns)


def _in_both(about: str, name: str) -> dict[str, str]:
    return for_each_network(about, {network: f"{name}/{network}" for network in NETWORKS})


_unitless_claim = partial(Claim, show=hundredths)

CLAIMS = (
    Claim(
        text="Images with a larger prediction depth look harder to people, for any architecture and seed.",
        outside_regime="No person has rated the images. The study's galleries let you judge.",
    ),
    Claim(
        text="Held-out images of low depth are classified correctly more often than those of high depth.",
        evidence=_in_both("Their lead in points", "lead of shallow"),
    ),
    _unitless_claim(
        text="Networks agree more often on images of low depth.",
        evidence=_in_both("Correlation of depth with agreement", "agreement"),
        expected=BELOW_ZERO,
    ),
    _unitless_claim(
        text="Easy images, which have a low depth, are learned earlier in training.",
        evidence=_in_both("Correlation of depth with the iteration learned", "learned"),
    ),
    _unitless_claim(
        text="Images of low depth have larger input margins.",
        evidence=_in_both("Correlation of depth with the input margin", "input_margin"),
        expected=BELOW_ZERO,
    ),
    _unitless_claim(
        text="Images of low depth have larger output margins.",
        evidence=_in_both("Correlation of depth with the output margin", "output_margin"),
        expected=BELOW_ZERO,
    ),
    Claim(
        text="Early layers generalise, and later layers memorise.",
        evidence=_in_both("The probes' lead on training images, upper less lower layers", "rise of gap"),
    ),
    _unitless_claim(
        text="Networks converge from the input layers towards the output layers.",
        evidence=_in_both("CKA of early and final activations, lower less upper layers", "fall of cka"),
    ),
    Claim(
        text="Networks compute simpler functions earlier in training.",
        outside_regime="The study does not measure a function's complexity.",
    ),
)

EXPERIMENT = Experiment(
    name="difficulty",
    commands=(command("difficulty", "cifar10"),),
    summarise=summarise,
    tables={"depth": _depth_table, "layers": _layers_table, "kinds": _kinds_table},
    claims=CLAIMS,
)
