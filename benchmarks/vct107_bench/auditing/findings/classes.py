"""Which classes lost accuracy, what they are now mistaken for, and which came or went."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from vct107_bench.auditing.findings.onset import Fall
from vct107_bench.auditing.findings.scores import Scores
from vct107_bench.auditing.findings.stored import as_json, number
from vct107_bench.auditing.table import ABSTAINED, Floats, Rows
from vct107_bench.statistics.estimates import LEVEL, Estimate

Status = Literal["present", "new", "gone"]

_CONFUSIONS = 3


class Confusion(NamedTuple):
    """The share of a class's images that got one wrong answer, in the baseline and in the last period."""

    predicted: str | None  # None stands for an abstention.
    before: float
    now: float


@dataclass(frozen=True, kw_only=True)
class ClassFinding:
    """One class, from the baseline to the last period. An accuracy is NaN where it has no image."""

    index: int
    label: str
    status: Status
    accuracy_before: float
    accuracy_now: float
    loss: Estimate | None
    recoverable: Estimate | None
    fall: Fall | None  # Its periods are the table's.
    mistaken_for: list[Confusion]

    @property
    def is_still_low(self) -> bool:
        """Whether it fell, and has not won back half of that."""
        return self.fall is not None and self.accuracy_now < (self.fall.before + self.fall.during) / 2

    def to_dict(self, periods: list[str]) -> dict[str, Any]:
        return {
            "label": self.label,
            "loss": as_json(self.loss)["value"],
            "interval": as_json(self.loss)["interval"],
            "status": self.status,
            "accuracy_before": number(self.accuracy_before),
            "accuracy_now": number(self.accuracy_now),
            "recoverable_loss": as_json(self.recoverable) if self.recoverable else None,
            "onset": periods[self.fall.start] if self.fall else None,
            "mistaken_for": [
                {"predicted": each.predicted, "before": number(each.before), "now": each.now}
                for each in self.mistaken_for
            ],
        }


class PlainLoss(NamedTuple):
    """The loss of plain accuracy, in two parts that add up to it (Kitagawa's decomposition)."""

    within_classes: Estimate
    from_shares: float  # New and vanished classes count here.


def class_findings(
    scores: Scores, last: int, falls: dict[int, Fall], recoverable: dict[int, Estimate]
) -> list[ClassFinding]:
    """Return each class that has a label from the baseline on. The worst is first, the unmeasured last."""
    found = []
    for label in np.flatnonzero(scores.counts[scores.baseline :].any(axis=0)).tolist():
        early, late = (scores.of_classes(scores.rows[each], label) for each in (scores.baseline, last))
        found.append(
            ClassFinding(
                index=label,
                label=scores.table.classes[label],
                status=_status(scores, label, last),
                accuracy_before=float(scores.class_accuracies[scores.baseline, label]),
                accuracy_now=float(scores.class_accuracies[last, label]),
                loss=scores.difference(early, late) if len(early) and len(late) else None,
                recoverable=recoverable.get(label),
                fall=falls.get(label),
                mistaken_for=_confusions(scores, label, early, late),
            )
        )
    return sorted(found, key=lambda each: -each.loss.value if each.loss else np.inf)


def plain_loss(scores: Scores, last: int) -> PlainLoss:
    """Tell a change within classes from a change of their shares."""
    periods, classes = [scores.baseline, last], scores.shared_classes(last)
    shares = scores.data_counts[periods] / scores.data_counts[periods].sum(axis=1, keepdims=True)
    early, late = (scores.of_classes(scores.rows[period], classes) for period in periods)
    within = scores.difference(early, late, class_weights=shares.mean(axis=0))
    before, now = (
        float(scores.table.shares(scores.rows[each]) @ scores.correct[scores.rows[each]]) for each in periods
    )
    return PlainLoss(within, before - now - within.value)


def _status(scores: Scores, label: int, last: int) -> Status:
    """Call a class new or gone only if chance does not explain its absence from a period."""
    counts, sizes = scores.data_counts[:, label], scores.data_counts.sum(axis=1)
    first, latest = np.flatnonzero(counts)[[0, -1]]

    def is_chance(periods: slice) -> bool:
        """Tell whether all its images may have come in these periods by chance."""
        return bool((sizes[periods].sum() / sizes.sum()) ** counts.sum() > LEVEL)

    if latest < last and not is_chance(slice(latest + 1)):
        return "gone"
    was_trained_on = (scores.table.label[scores.table.is_trained_on] == label).any()
    if first > scores.baseline and not is_chance(slice(first, None)) and not was_trained_on:
        return "new"
    return "present"


def _confusions(scores: Scores, label: int, early: Rows, late: Rows) -> list[Confusion]:
    """Return the wrong answers that are most common now."""
    if not len(late):
        return []
    names = [*scores.predictions.names, None]

    def shares(rows: Rows) -> Floats:
        predicted = scores.predictions.predicted[rows]
        answers = np.where(predicted == ABSTAINED, len(names) - 1, predicted)
        return np.bincount(answers, minlength=len(names)) / (len(rows) or np.nan)

    before, now = shares(early), shares(late)
    wrong = [answer for answer in np.argsort(-now, kind="stable") if answer != label and now[answer] > 0]
    return [Confusion(names[each], float(before[each]), float(now[each])) for each in wrong[:_CONFUSIONS]]
