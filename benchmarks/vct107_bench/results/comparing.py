"""Compare methods that share a test set, each against a reference method."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from vct107.utils.console import count
from vct107_bench.results.blocks import Answer, Block, Spread, Table, Terms, points, with_interval, wrapped
from vct107_bench.results.leaderboard.rescoring import Rescoring
from vct107_bench.results.naming import plot_of
from vct107_bench.results.protocols import Protocol, Weighting
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.statistics.estimates import LEVEL, Estimate

Records = Sequence[ResultRecord]


def spread_of(records: Records, metric: str = "accuracy") -> Spread:
    """Return a metric's mean and standard deviation over the records."""
    return Spread.of(record.metrics[metric] for record in records)


def paired_difference(
    run: Records, reference: Records, weighting: Weighting = "pooled", of: Literal["score", "drop"] = "score"
) -> Estimate | None:
    """Return one run's accuracy less another's, with its error over test owners and over seeds.

    Parameters
    ----------
    run, reference : sequence of ResultRecord
        Each is one method's records, with one for each seed. All seeds count, also those that the other
        lacks. With a single seed there is no interval, unless the record's details say `deterministic`.
    weighting : {"pooled", "periods", "later_periods", "period_pairs"}, default="pooled"
        How test images weigh, which is the protocol's `image_weighting`.
    of : {"score", "drop"}, default="score"
        The accuracy that ranks the protocol, or the drop between periods.

    Returns
    -------
    Estimate or None
        None if the two have no such figure on the test images that they share.
    """
    if not all(record.predictions for record in (*run, *reference)):
        return None
    if not (rescoring := Rescoring([run, reference], weighting)).is_possible:
        return None
    own, other = (entry.score if of == "score" else entry.drop for entry in rescoring.entries())
    return own.minus(other) if own and other else None


def drop_of(run: Records) -> Estimate | None:
    """Return a run's mean loss between periods, with its error over test owners and over seeds."""
    if not all(record.predictions for record in run):
        return None
    if not (rescoring := Rescoring([run], "period_pairs")).is_possible:
        return None
    (entry,) = rescoring.entries()
    return entry.drop.estimate() if entry.drop else None


def estimate_text(estimate: Estimate | None, level: float = LEVEL) -> str:
    """Format a difference of accuracies in points, with its interval if it has one. By default, of 95%."""
    return with_interval(estimate.value, estimate.interval(level, within=(-1, 1))) if estimate else ""


def gains_in_words(gains: Mapping[str, Estimate | None], reference: str) -> str:
    """Say which methods are shown to beat a reference, or to trail it, from their gains on it.

    The largest of many gains is large by chance alone, so they share the level (Bonferroni's correction).
    """
    known = {name: gain for name, gain in gains.items() if gain}
    if not known:
        return ""
    level, best = LEVEL / len(known), max(known, key=lambda name: known[name].value)
    intervals = {name: interval for name, gain in known.items() if (interval := gain.interval(level))}
    better = [name for name, interval in intervals.items() if interval[0] > 0]
    worse = [name for name, interval in intervals.items() if interval[1] < 0]
    if better:
        sentences = [f"Shown to do better than {reference}: {'; '.join(better)}."]
    elif intervals:
        sentences = [f"No method is shown to do better than {reference}."]
    else:
        sentences = [f"No method is tested against {reference}, since {known[best].why_no_interval}."]
    allowing = f", allowing for {count(len(known), 'comparison')}" if len(intervals) > 1 else ""
    sentences.append(
        f"The best of the others, {best}, differs by {estimate_text(known[best], level)} points{allowing}."
    )
    if worse:
        sentences.append(f"Shown to do worse: {'; '.join(worse)}.")
    return " ".join(sentences)


def missing_intervals(estimates: Iterable[Estimate | None]) -> Iterator[str]:
    """Yield a sentence for each reason why some of these estimates have no interval."""
    for reason in dict.fromkeys(each.why_no_interval for each in estimates if each and each.why_no_interval):
        yield f"Where an interval is missing, {reason}."


def compared(
    records: Records, protocol: Protocol, reference: str, shown: Sequence[str] = ()
) -> Iterator[Block]:
    """Yield an answer, a table and a figure of the accuracies. Each setting in `shown` gets a column."""
    runs = sorted(grouped(records, lambda r: r.config_hash), key=lambda run: run[0].method != reference)
    gains = [paired_difference(run, runs[0]) for run in runs[1:]] if runs[0][0].method == reference else []
    chance = points(1 / records[0].details["classes"])
    note = f"Test accuracy in percent, ± standard deviation across seeds. Chance is {chance}."
    rows = [
        [
            run[0].method,
            *(str(run[0].settings.get(name, "")) for name in shown),
            str(len(run)),
            str(spread_of(run)),
        ]
        for run in runs
    ]
    table = Table(
        ["method", *shown, "seeds", "accuracy (%)"], rows, left=1 + len(shown), name=records[0].protocol
    )
    if any(gains):
        note += " Each difference has its own 95% interval, over the test images' owners and the seeds."
        table = table.with_column(f"against {reference} (points)", ["", *map(estimate_text, gains)])
    names = [_name(run, runs, shown) for run in runs]
    highest = max(range(len(runs)), key=lambda index: spread_of(runs[index]).mean)
    scores = f"The highest accuracy is that of {names[highest]}: {points(spread_of(runs[highest]).mean)}%."
    yield Answer(f"{gains_in_words(dict(zip(names[1:], gains, strict=False)), reference)} {scores}".strip())
    yield note
    yield table
    words = [*(run[0].method for run in runs), *shown]
    yield Terms({word: protocol.explained[word] for word in words if word in protocol.explained})
    yield from missing_intervals(gains)
    yield plot_of(
        records, records[0].protocol, "Each seed's test accuracy, and their mean", partial(_dots, runs, names)
    )


def _name(run: Records, runs: Sequence[Records], settings: Sequence[str]) -> str:
    """Return a run's method, with the given settings if another run has that method too."""
    if sum(other[0].method == run[0].method for other in runs) == 1:
        return run[0].method
    own = {name: run[0].settings[name] for name in settings if name in run[0].settings}
    return ", ".join([run[0].method, *(f"{name} {value}" for name, value in own.items())])


def _dots(runs: list[list[ResultRecord]], names: Sequence[str]) -> Figure:
    names, title = [wrapped(name, 36) for name in names], wrapped(runs[0][0].dataset)
    row_height = 0.35 + 0.15 * max(name.count("\n") for name in names)  # In inches.
    height = 1.2 + 0.17 * title.count("\n") + row_height * len(runs)
    figure = Figure(figsize=(6.5, height), layout="constrained")
    axes = figure.add_subplot(xlabel="Test accuracy (%)", title=title)
    for row, run in enumerate(runs):
        scores = [100 * record.metrics["accuracy"] for record in run]
        axes.plot(scores, [row] * len(run), "o", color="C0", alpha=0.5)
        axes.plot(np.mean(scores), row, "|", color="black", markersize=16)
    axes.set(yticks=range(len(runs)), yticklabels=names, ylim=(len(runs) - 0.5, -0.5))
    return figure


def two_places(values: ArrayLike) -> str:
    """Format the mean of the values that are not NaN, ± their standard deviation, to two decimals."""
    known = [value for value in np.asarray(values, float) if not np.isnan(value)]
    if not known:
        return ""
    spread = Spread.of(known)
    return f"{spread.mean:z.2f}" + ("" if spread.sd is None else f" ± {spread.sd:.2f}")
