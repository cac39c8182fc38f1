"""Report how well sensitivity scores predict what fine-tuning changes: the thesis's Figures 5.1 to 5.3."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vct107_bench.results.blocks import Answer, Block, Heading, Table
from vct107_bench.results.naming import plot_of
from vct107_bench.results.records import ResultRecord
from vct107_bench.studies.shared.words import CORRELATION

_MEASURES = {
    "rho_deviation": "Spearman: a layer's deviation of weights, and its mean score",
    "r_shift": "Pearson: a weight's first gradient step, and its shift in tuning",
    "rho_size": "Spearman: the sizes of those two",
    "same_sign": "Share of the weights that end up where the first step points",
}


def report(records: Sequence[ResultRecord]) -> Iterator[Block]:
    """Yield each record's correlations, and the figures of its scores."""
    for record in records:
        details = record.details
        yield Heading(f"Sensitivity on {record.dataset}: {record.backbone}")
        yield _answer(record)
        yield Table(
            ["", "value"],
            [[_MEASURES[name], f"{v:z.2f}"] for name, v in record.metrics.items()],
            name="sensitivity",
        )
        if attack := details["attack"]:
            plain, corrected = (attack[name][0] / attack[name][2] for name in ("plain", "corrected"))
            yield (
                f"With alpha {attack['alphas'][0]:g}, the scores of {attack['layer']} are {plain:,.0f} times "
                f"as high by equation 5.4, and {corrected:.3f} times by equation 5.5."
            )
            yield plot_of(
                [record],
                "sensitivity-attack",
                "The attacked layer's mean score.",
                partial(_attack_figure, attack),
            )
        yield plot_of(
            [record],
            "sensitivity-deviation",
            "Equation 5.4 against each layer's scale.",
            partial(_deviation_figure, details),
        )
        yield plot_of(
            [record], "sensitivity-shift", "Random weights, tuned alone.", partial(_shift_figure, details)
        )


def _answer(record: ResultRecord) -> Answer:
    claims = {
        "r_shift": "A weight's first gradient step correlates with its shift in tuning at {:z.2f}.",
        "rho_deviation": "A layer's uncorrected score correlates with the scale of its weights at {:z.2f}.",
    }
    sentences = [
        claim.format(record.metrics[name]) for name, claim in claims.items() if name in record.metrics
    ]
    return Answer(" ".join(sentences) or "The scores do not vary, so nothing correlates.", CORRELATION)


def _new_figure(**labels: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    return figure, figure.add_subplot(**labels)


def _attack_figure(attack: dict[str, Any]) -> Figure:
    """Plot the rescaled layer's mean score against the factor, with and without the correction."""
    figure, axes = _new_figure(
        xlabel="log10 of alpha", ylabel="log10 of the mean score, over that at alpha 1"
    )
    for name, label in (("plain", "equation 5.4"), ("corrected", "equation 5.5")):
        axes.plot(
            np.log10(attack["alphas"]), np.log10(np.array(attack[name]) / attack[name][2]), "o-", label=label
        )
    axes.legend()
    return figure


def _deviation_figure(details: dict[str, Any]) -> Figure:
    """Plot each layer's mean score against the standard deviation of its weights."""
    figure, axes = _new_figure(
        xlabel="Standard deviation of a layer's weights", ylabel="log10 of its mean score"
    )
    means = np.array(details["mean_scores"])
    axes.scatter(np.array(details["deviations"])[means > 0], np.log10(means[means > 0]), s=14)
    return figure


def _shift_figure(details: dict[str, Any]) -> Figure:
    """Plot each weight's shift in tuning against its negative gradient before tuning."""
    figure, axes = _new_figure(
        xlabel="Negative gradient before tuning (1st to 99th percentile)", ylabel="Shift in tuning"
    )
    axes.scatter(details["steps"], details["shifts"], s=3, alpha=0.4, linewidths=0)
    reach = np.quantile(np.abs(details["steps"]), 0.98) or 1
    axes.set_xlim(-reach, reach)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.axvline(0, color="black", linewidth=0.5)
    return figure
