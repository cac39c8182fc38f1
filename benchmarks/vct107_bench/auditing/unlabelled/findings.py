"""What an audit says of the periods that lack labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vct107.utils.console import count, some
from vct107_bench.auditing.table import AuditTable, Predictions
from vct107_bench.auditing.unlabelled.drift import Change, ClassDrift, answer_drift, image_drift
from vct107_bench.auditing.unlabelled.label_free import (
    FEWEST_TRIALS,
    MIN_LABELS,
    NO_CHANGE,
    LabelFree,
    label_free_estimates,
)
from vct107_bench.auditing.unlabelled.powered import powered_accuracy
from vct107_bench.auditing.unlabelled.selection import PeriodImages, find_selection
from vct107_bench.results.blocks import Block, Table, points
from vct107_bench.statistics.owners import MIN_OWNERS


class LackingPeriod(NamedTuple):
    """A period that has too few labels, or labels that cannot stand for it."""

    period: int
    images: int
    labelled: int  # Not counting those that were chosen for retraining.


class UnevenPeriod(NamedTuple):
    """A period whose labelled images are not a random sample."""

    period: int
    why: str
    is_corrected: bool


@dataclass(frozen=True, kw_only=True)
class UnlabelledFindings:
    """Drift and label-free estimates for the periods that lack labels. No verdict rests on them.

    Attributes
    ----------
    periods : list of str
        The names of all the table's periods, which the other fields give by index.
    lacking : list of LackingPeriod
        The periods after the baseline whose accuracy the labels do not give.
    uneven : list of UnevenPeriod
        The periods whose labelled images are not a random sample.
    changes : list of Change
        The tests of the model's answers in each period of `lacking`.
    classes : list of ClassDrift
        The tests of the images in the last period of `lacking`, if there are embeddings.
    """

    periods: list[str]
    baseline: int
    lacking: list[LackingPeriod]
    uneven: list[UnevenPeriod]
    label_free: LabelFree | None
    changes: list[Change]
    classes: list[ClassDrift]

    @property
    def estimates(self) -> dict[int, float]:
        """Return the label-free estimates of plain accuracy, by the index of their period."""
        estimates = self.label_free.estimates if self.label_free else {}
        return {period: estimate.value for period, estimate in estimates.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as JSON values."""
        back_test = self.label_free and self.label_free.back_test
        return {
            "periods": [self._period_as_dict(lacking) for lacking in self.lacking],
            "back_test": back_test._asdict() if back_test else None,
            "image_drift": [{**drift._asdict(), "alarm": drift.is_alarm} for drift in self.classes],
            "not_random": [{**each._asdict(), "period": self.periods[each.period]} for each in self.uneven],
        }

    def blocks(self) -> list[Block]:
        """Return the sentences and the table for a report, without a heading."""
        blocks: list[Block] = [*self._on_uneven_labels()]
        if self.lacking:
            names = some([self.periods[each.period] for each in self.lacking])
            blocks += [
                f"There are too few randomly chosen labels to measure the accuracy in {names}. What follows "
                "are hints from the unlabelled images, and the verdict never rests on them.",
                self._table(),
                *self._on_estimates(),
                *self._on_answers(),
                *self._on_images(),
            ]
        return blocks

    def _period_as_dict(self, lacking: LackingPeriod) -> dict[str, Any]:
        estimate = self.label_free.estimates.get(lacking.period) if self.label_free else None
        return {
            **lacking._asdict(),
            "period": self.periods[lacking.period],
            "estimated_plain_accuracy": estimate.value if estimate else None,
            "method": estimate.method if estimate else None,
            "fitted_on": self.periods[estimate.reference] if estimate else None,
            "changes": [
                {"what": _subject(each), "before": each.before, "now": each.now, "p_value": each.p_value}
                for each in self._alarms(lacking.period)
            ],
        }

    def _alarms(self, period: int) -> list[Change]:
        """Return the changes that were found in a period, the largest first."""
        alarms = [change for change in self.changes if change.period == period and change.is_alarm]
        return sorted(alarms, key=lambda change: -abs(change.now - change.before))

    def _table(self) -> Table:
        rows = [
            [self.periods[each.period], self._summary(each.period), f"{each.images:,}", f"{each.labelled:,}"]
            for each in self.lacking
        ]
        header = [
            "period",
            f"changes in the answers since {self.periods[self.baseline]}",
            "images",
            "labelled",
        ]
        table, estimates = Table(header, rows, left=2, name="unlabelled"), self.estimates
        if not estimates:
            return table
        cells = (f"{estimates[each.period]:.0%}" if each.period in estimates else "" for each in self.lacking)
        return table.with_column("estimated accuracy", cells)

    def _summary(self, period: int) -> str:
        if not any(change.period == period and change.p_value is not None for change in self.changes):
            return "not tested"
        alarms = self._alarms(period)
        shown = [f"{_subject(each)} {each.before:.1%} → {each.now:.1%}" for each in alarms[:3]]
        if len(alarms) > 3:
            shown.append(f"{len(alarms) - 3} more")
        return "; ".join(shown) or "none found"

    def _on_uneven_labels(self) -> Iterator[str]:
        for why, is_corrected in dict.fromkeys(each[1:] for each in self.uneven):
            names = some(
                [self.periods[each.period] for each in self.uneven if each[1:] == (why, is_corrected)]
            )
            consequence = (
                "The accuracy allows for that, and is right if nothing but the model's answer and confidence "
                "decided which images were labelled."
                if is_corrected
                else "That cannot be corrected, so the accuracy has no interval."
            )
            yield f"The labels of {names} are not a random sample: {why}. {consequence}"

    def _on_estimates(self) -> Iterator[str]:
        if self.label_free is None:
            yield (
                "The accuracy cannot be estimated without labels here. That needs the model's confidence, "
                f"and an earlier period with {MIN_LABELS} randomly chosen labels."
            )
            return
        period, latest = max(self.label_free.estimates.items())
        measured = f"the {latest.reference_accuracy:.0%} measured in {self.periods[latest.reference]}"
        how = f"it starts from {measured} and follows the model's confidence, by the method “{latest.method}”"
        if latest.method == NO_CHANGE:
            how = f"it is simply {measured}, since the model's confidence has been a worse guide than that"
        yield (
            "The estimated accuracy is the share of all images that the model may get right, so large "
            f"classes count for more. For {self.periods[period]}, {how}. It cannot see mistakes that the "
            "model makes with confidence, as an ageing model does."
        )
        back_test = self.label_free.back_test
        if back_test is None:
            yield (
                "It could not be tried on this data, which takes two periods with labels. Such estimates can "
                "be wrong by tens of percentage points."
            )
            return
        yield (
            f"Tried on {count(back_test.periods, 'labelled period')} of this data, each from what was known "
            f"{count(back_test.periods_ahead, 'period')} before, such estimates were off by "
            f"{points(back_test.mean_error)} percentage points on average and "
            f"{points(back_test.worst_error)} at worst. Assuming no change was off by "
            f"{points(back_test.mean_error_of_no_change)} and {points(back_test.worst_error_of_no_change)}. "
            "Further ahead, or after a new kind of change, the error may be larger."
        )
        if back_test.periods < FEWEST_TRIALS:
            yield "So few periods say little about that error. On other data it has been over 30 points."

    def _on_answers(self) -> Iterator[str]:
        if any(change.p_value is not None for change in self.changes):
            yield (
                "The changes are those in the model's mean confidence, and in how often it gives an answer, "
                "that chance does not explain. A change need not cost accuracy, and a model can age without "
                "one."
            )
        else:
            yield (
                f"The answers are not tested, since that needs images of {MIN_OWNERS} owners in each period, "
                "that the model was not trained on."
            )

    def _on_images(self) -> Iterator[str]:
        if not self.classes:
            return
        now, before = self.periods[self.lacking[-1].period], self.periods[self.baseline]
        tested = [drift for drift in self.classes if drift.p_value is not None]
        if alarms := [drift.label for drift in tested if drift.is_alarm]:
            yield f"The images of {now} look different from those of {before} in: {some(alarms)}."
        elif tested:
            yield (
                f"The images of {now} were not found to look different from those of {before}, in the "
                f"{count(len(tested), 'class', 'classes')} that could be tested. A small change is not ruled "
                "out."
            )
        for why in dict.fromkeys(drift.why_untested for drift in self.classes if drift.why_untested):
            labels = [drift.label for drift in self.classes if drift.why_untested == why]
            yield f"There are {why} to compare the looks of: {some(labels)}."


def examine_unlabelled(
    table: AuditTable, predictions: Predictions, baseline: int, rng: np.random.Generator
) -> UnlabelledFindings | None:
    """Examine the periods that lack labels, or return None if each has enough, chosen at random.

    `baseline` is the index of the model's own period.
    """
    correct = predictions.predicted == table.label
    lacking, uneven = [], []
    for period in range(baseline, len(table.periods)):
        if len(table.scored(period)) == len(table.held_out(period)):
            continue
        images = PeriodImages.of(table, predictions, period)
        labelled = int(images.is_scored.sum())
        is_measured = labelled >= MIN_LABELS
        if why := find_selection(images).why_not_random:
            is_corrected = not powered_accuracy(table, predictions, correct, period).why_no_interval
            uneven.append(UnevenPeriod(period, why, is_corrected))
            is_measured &= is_corrected
        if period > baseline and not is_measured and not images.is_done:
            lacking.append(LackingPeriod(period, table.count(images.rows), table.count(table.scored(period))))
    if not lacking and not uneven:
        return None
    return UnlabelledFindings(
        periods=table.periods,
        baseline=baseline,
        lacking=lacking,
        uneven=uneven,
        label_free=label_free_estimates(table, predictions, baseline) if lacking else None,
        changes=answer_drift(table, predictions, baseline, [each.period for each in lacking]),
        classes=image_drift(table, baseline, lacking[-1].period, rng) if lacking else [],
    )


def _subject(change: Change) -> str:
    if change.answer is None:
        return "confidence"
    return f"“{change.answer}”" if change.answer else "no answer"
