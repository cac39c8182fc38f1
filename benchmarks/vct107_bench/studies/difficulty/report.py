"""Report prediction depth, and how it goes with other measures of an example's difficulty."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vct107.utils.periods import in_order
from vct107_bench.difficulty import KINDS
from vct107_bench.results.blocks import Answer, Block, Detail, Heading, Spread, Table, Terms, points, wrapped
from vct107_bench.results.comparing import Records, spread_of, two_places
from vct107_bench.results.naming import plot_of
from vct107_bench.results.records import grouped
from vct107_bench.statistics.correlation import rank_correlation
from vct107_bench.studies.difficulty.profile import DifficultyProfile, Floats, mean_where

_MEASURES = {
    "learned": "Learned after (share of training)",
    "output_margin": "Output margin",
    "input_margin": "Input margin",
}
_TERMS = {
    "held out": "Of a network that did not train on the image.",
    "iteration learned": "The point in training from which the answer for an image no longer changes.",
    "output margin": "How far the score of the network's answer lies above the next.",
    "input margin": "About how much an image must change for the answer to change.",
    "consensus": "How far the seeds agree on an image's label.",
}


def report(records: Records) -> Iterator[Block]:
    """Yield a summary of all networks, then each one's kinds of example, probes, periods and figure."""
    for group in grouped(records, lambda record: record.settings["plan"]):
        profiles = [DifficultyProfile(run) for run in grouped(group, lambda record: record.config_hash)]
        yield Heading(f"Example difficulty in {group[0].dataset}")
        yield (
            "Accuracy is in percent, ± standard deviation across seeds. Chance is "
            f"{points(1 / group[0].details['classes'])}. Correlations are Spearman's, on held-out images."
        )
        columns = [_summary(profile) for profile in profiles]
        names = [profile.first.backbone for profile in profiles]
        yield from map(_answer, names, columns)
        yield Table(["", *names], [[row, *(column[row] for column in columns)] for row in columns[0]])
        yield Terms(_TERMS)
        for a, b in combinations(profiles, 2):
            rho = two_places([rank_correlation(a.held_out_depth[a.is_test], b.held_out_depth[b.is_test])])
            yield f"Test images' depths in {a.first.backbone} and {b.first.backbone} correlate at {rho}."
        for profile in profiles:
            yield Detail(f"The examples of {profile.first.dataset} for {profile.first.backbone}")
            threshold = profile.depth_threshold
            yield f"Depths run from 0 to {len(profile.probes)}, and those above {threshold:g} are high."
            yield _kinds_table(profile)
            yield _probes_table(profile)
            yield Terms({"CKA": "How alike a layer's outputs are a quarter into training and at its end."})
            if len(set(profile.examples.period)) > 1:
                yield "By period. The kinds are percentages of the images that have one."
                yield _periods_table(profile)
            yield plot_of(profile.records, "depth", "What goes with depth", partial(_depth_figure, profile))


def _answer(network: str, summary: dict[str, str]) -> Answer:
    shallow, deep = (summary[f"accuracy at {depth} depth"].partition(" ")[0] for depth in ("low", "high"))
    if not (shallow and deep):
        return Answer(f"For {network}, the held-out images are all of low depth, or all of high depth.")
    return Answer(
        f"Of the held-out images, {network} gets {shallow}% right where its early layers settle the answer, "
        f"and {deep}% where only its late layers do."
    )


def _summary(profile: DifficultyProfile) -> dict[str, str]:
    """Return a network's accuracies, and the correlations of held-out depth with the other measures."""
    depths = np.where(profile.is_trained, np.nan, profile.depth)

    def with_depth(measure: NDArray[Any]) -> str:
        return two_places([rank_correlation(a, b) for a, b in zip(depths, measure, strict=True)])

    shallow = mean_where(profile.correct.T, (depths <= profile.depth_threshold).T)
    deep = mean_where(profile.correct.T, (depths > profile.depth_threshold).T)
    # The even and the odd seeds are compared on the test images, since only those are held out in every seed.
    halves = (mean_where(profile.depth[n::2], ~profile.is_trained[n::2])[profile.is_test] for n in (0, 1))
    return {
        "seeds": str(len(profile.records)),
        "training accuracy": str(spread_of(profile.records, "training_accuracy")),
        "test accuracy": str(spread_of(profile.records)),
        "accuracy at low depth": _percent(shallow),
        "accuracy at high depth": _percent(deep),
        "depth with being correct": with_depth(profile.correct),
        "depth with iteration learned": with_depth(profile.measure("learned")),
        "depth with output margin": with_depth(profile.measure("output_margin")),
        "depth with input margin": with_depth(profile.measure("input_margin")),
        "mean depth with consensus": two_places(
            [rank_correlation(profile.held_out_depth[profile.is_test], profile.consensus)]
        ),
        "one half of the seeds with the other": two_places([rank_correlation(*halves)]),
    }


def _percent(values: Floats) -> str:
    """Format the mean and the standard deviation of the values that are not NaN."""
    known = values[~np.isnan(values)]
    return str(Spread.of(known)) if len(known) else ""


def _kinds_table(profile: DifficultyProfile) -> Table:
    """Tabulate how many examples are of each kind, and their accuracy when held out."""
    accuracy = mean_where(profile.correct, ~profile.is_trained)
    total = max(1, np.sum(profile.kinds != ""))
    rows = []
    for kind in KINDS:
        of_kind = profile.kinds == kind
        mean_accuracy = points(accuracy[of_kind].mean()) if of_kind.any() else ""
        rows.append([kind, f"{of_kind.sum():,}", points(of_kind.sum() / total), mean_accuracy])
    return Table(["kind", "images", "percent", "accuracy when held out"], rows)


def _probes_table(profile: DifficultyProfile) -> Table:
    """Tabulate each probe's accuracy, and how early in training its layer settles."""

    def by_probe(name: str) -> Floats:
        return np.array([record.details[name] for record in profile.records]).T

    cka = [two_places(seeds) for seeds in by_probe("settled")]
    columns = [
        ["input", *(f"layer {index + 1}" for index in range(len(cka))), "softmax"],
        [_percent(seeds) for seeds in by_probe("probes_in_training")],
        [_percent(seeds) for seeds in by_probe("probes_held_out")],
        ["", *cka, ""],
    ]
    header = ["probe", "correct in training", "correct when held out", "CKA of a quarter with the end"]
    return Table(header, list(zip(*columns, strict=True)))


def _periods_table(profile: DifficultyProfile) -> Table:
    """Tabulate each period's held-out depth and accuracy, and its share of each kind."""
    rows = []
    for period in in_order(set(profile.examples.period)):
        in_period = np.array(profile.examples.period) == period
        held_out = (~profile.is_trained & in_period).T
        depth = two_places(mean_where(profile.depth.T, held_out))
        accuracy = _percent(mean_where(profile.correct.T, held_out))
        kinds = profile.kinds[in_period & (profile.kinds != "")]
        shares = [points(np.mean(kinds == kind)) if len(kinds) else "" for kind in KINDS]
        rows.append([period, f"{in_period.sum():,}", depth, accuracy, *shares])
    return Table(["period", "images", "depth", "accuracy", *KINDS], rows)


def _depth_figure(profile: DifficultyProfile) -> Figure:
    """Plot accuracy, the iteration learned and the margins against the depth of held-out images."""
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    tables = {"Accuracy": profile.correct} | {title: profile.measure(n) for n, title in _MEASURES.items()}
    depths = np.unique(profile.depth[~profile.is_trained])
    for axes, (title, table) in zip(figure.subplots(1, len(tables)), tables.items(), strict=True):
        groups = [table[~profile.is_trained & (profile.depth == depth)] for depth in depths]
        axes.plot(depths, [group.mean() for group in groups], "o-")
        if title != "Accuracy":
            lower, upper = np.array([np.quantile(group, [0.25, 0.75]) for group in groups]).T
            axes.fill_between(depths, lower, upper, alpha=0.2)
        axes.set(xlabel="Prediction depth", title=title)
    figure.suptitle(f"{wrapped(profile.first.backbone, 70)} on held-out images: means, and the middle half")
    return figure
