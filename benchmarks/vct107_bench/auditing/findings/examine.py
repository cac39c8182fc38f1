"""From a model's scores to the verdict, and to all the findings behind it."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from vct107.utils.console import count
from vct107.utils.periods import months_of_date
from vct107_bench.ageing.losses import Probing
from vct107_bench.ageing.verdict import Verdict, labels_to_settle, level_for_reruns, verdict_of
from vct107_bench.auditing.findings.classes import ClassFinding, PlainLoss, class_findings, plain_loss
from vct107_bench.auditing.findings.onset import Fall, Falls, Outcomes, find_falls
from vct107_bench.auditing.findings.periods import PeriodFinding, period_findings
from vct107_bench.auditing.findings.recoverable import Recoverable, recoverable_loss
from vct107_bench.auditing.findings.scores import Scores
from vct107_bench.auditing.findings.slices import Slice, find_slices
from vct107_bench.auditing.findings.stored import as_json
from vct107_bench.statistics.estimates import Estimate, Variance
from vct107_bench.statistics.owners import MIN_OWNERS, count_owners

# What begins at the onset: a fall of the overall accuracy, that of a class, or a recoverable loss.
OnsetKind = Literal["accuracy", "class", "recoverable"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Findings:
    """What the labels show. Without two labelled periods to compare, only `periods` is filled."""

    scores: Scores
    tolerance: float  # A fraction, as all accuracies and losses are.
    periods: list[PeriodFinding]
    verdict: Verdict = "inconclusive"
    alarm: bool = False  # Whether the verdict is "ageing" by a margin that allows for monthly reruns.
    loss_since_training: Estimate | None = None
    recoverable: Recoverable | None = None
    labels_needed: int | None = None  # In each of the two periods, to settle an inconclusive verdict.
    onset: int | None = None
    onset_kind: OnsetKind = "accuracy"
    plain_loss: PlainLoss | None = None
    classes: list[ClassFinding] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)

    @property
    def missed_in_new_classes(self) -> float:
        """The share of the last period's images that are of a new class and wrongly predicted."""
        if (last := self.scores.last) is None:
            return 0.0
        counts = self.scores.data_counts[last]
        new = [each for each in self.classes if each.status == "new" and counts[each.index]]
        return float(sum(counts[each.index] * (1 - each.accuracy_now) for each in new) / counts.sum())

    @property
    def needs_a_fix(self) -> bool:
        """Whether the model is ageing, or fails on new classes, or has a class that fell and is still low."""
        has_fallen_class = any(each.is_still_low for each in self.classes)
        return self.verdict == "ageing" or has_fallen_class or self.missed_in_new_classes > self.tolerance

    def to_dict(self) -> dict[str, Any]:
        names, last = self.scores.table.periods, self.scores.last
        plain = None
        if self.plain_loss:
            plain = self.plain_loss._asdict() | {"within_classes": as_json(self.plain_loss.within_classes)}
        return {
            "verdict": self.verdict,
            "alarm": self.alarm,
            "compared_periods": None if last is None else [names[self.scores.baseline], names[last]],
            "loss_since_training": as_json(self.loss_since_training),
            "recoverable_loss": as_json(self.recoverable.loss) if self.recoverable else None,
            "plain_loss": plain,
            "labels_needed": self.labels_needed,
            "onset": None if self.onset is None else names[self.onset],
            "periods": [period.to_dict() for period in self.periods],
            "classes": [each.to_dict(names) for each in self.classes],
            "slices": [each.to_dict() for each in self.slices],
        }


def examine(scores: Scores, tolerance: float, probing: Probing, rng: np.random.Generator) -> Findings:
    """Compare the last labelled period with the baseline, and search those between for the onset."""
    table, last = scores.table, scores.last
    if last is None:
        return Findings(scores=scores, tolerance=tolerance, periods=period_findings(scores))
    since_training = _with_enough_owners(scores, last, scores.loss(last))
    recoverable = None if table.embeddings is None else recoverable_loss(scores, last, probing, rng)
    losses = [since_training, recoverable.loss] if recoverable else [since_training]
    verdict = verdict_of(losses, tolerance)

    falls = _falls(scores, tolerance)
    onset, onset_kind = _onset_of_accuracy(falls, since_training, tolerance)
    if recoverable and verdict_of([recoverable.loss], tolerance) == "ageing":
        first = _first_recoverable(scores, last if onset is None else onset, tolerance, probing, rng)
        if onset is None or first < onset:
            onset, onset_kind = first, "recoverable"

    labels = min(len(scores.rows[period]) for period in (scores.baseline, last))
    return Findings(
        scores=scores,
        tolerance=tolerance,
        periods=period_findings(scores),
        verdict=verdict,
        alarm=raises_alarm(scores, losses, tolerance),
        loss_since_training=since_training,
        recoverable=recoverable,
        labels_needed=labels_to_settle(losses, tolerance, labels) if verdict == "inconclusive" else None,
        onset=onset,
        onset_kind=onset_kind,
        plain_loss=plain_loss(scores, last),
        classes=class_findings(scores, last, falls.by_class, recoverable.by_class if recoverable else {}),
        slices=find_slices(scores, last, tolerance),
    )


def raises_alarm(scores: Scores, losses: list[Estimate], tolerance: float) -> bool:
    """Tell whether the losses say "ageing" at a level that allows for monthly reruns on growing data."""
    dates = scores.table.date.month.take(scores.rows[scores.later_periods[-1]]).distinct
    months = months_of_date(max(dates))[0] - months_of_date(min(dates))[0] + 1
    return verdict_of(losses, tolerance, level_for_reruns(months)) == "ageing"


def _onset_of_accuracy(falls: Falls, loss: Estimate, tolerance: float) -> tuple[int | None, OnsetKind]:
    """Return the first period in which the accuracy is shown to have fallen, and in what."""
    if verdict_of([loss], tolerance) == "ageing":
        return falls.likeliest if falls.onset is None else falls.onset, "accuracy"
    starts_in_a_class = any(fall.start == falls.onset for fall in falls.by_class.values())
    return falls.onset, "class" if starts_in_a_class else "accuracy"


def _with_enough_owners(scores: Scores, last: int, loss: Estimate) -> Estimate:
    """Withhold the interval if either period rests on a few owners, however many the other has."""
    for period in (scores.baseline, last):
        rows = scores.rows[period]
        if (owners := count_owners(scores.table.group[rows])) < MIN_OWNERS:
            has = count(owners, "owner" if owners < len(rows) else "labelled image")
            why = f"{scores.table.periods[period]} has {has}, and it needs {MIN_OWNERS}"
            return Estimate.of(loss.value, Variance.unknown(why))
    return loss


def _falls(scores: Scores, tolerance: float) -> Falls:
    """Search the periods whose labels are a random sample, and number the result as the table does."""
    table, last = scores.table, scores.later_periods[-1]
    periods = [
        period
        for period in range(scores.baseline, len(table.periods))
        if len(scores.rows[period]) and not scores.why_biased[period]
    ]
    if len(periods) < 2:
        return Falls(None, {}, last)
    position_of = np.full(len(table.periods), -1, np.int16)
    position_of[periods] = np.arange(len(periods))
    is_searched = table.is_scored & (position_of >= 0)[table.period]
    rows = slice(None) if is_searched.all() else is_searched
    position = position_of[table.period[rows]]
    falls = find_falls(
        Outcomes(scores.correct[rows], table.label[rows], position, table.group[rows]), tolerance
    )
    by_class = {
        label: Fall(periods[fall.start], periods[fall.stop - 1] + 1, fall.before, fall.during)
        for label, fall in falls.by_class.items()
    }
    onset = None if falls.onset is None else periods[falls.onset]
    return Falls(onset, by_class, min(periods[falls.likeliest], last))


def _first_recoverable(
    scores: Scores, latest: int, tolerance: float, probing: Probing, rng: np.random.Generator
) -> int:
    """Return the first period up to `latest` with a recoverable loss. It bisects, since tries are slow."""

    def has_loss(period: int) -> bool:
        return verdict_of([recoverable_loss(scores, period, probing, rng).loss], tolerance) == "ageing"

    earlier = [period for period in scores.later_periods if period < latest]
    return [*earlier, latest][bisect_left(earlier, True, key=has_loss)]
