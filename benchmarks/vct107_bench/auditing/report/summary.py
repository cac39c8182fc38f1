"""The answer in plain sentences: whether the model ages, and where."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from vct107.utils.console import count, some
from vct107_bench.ageing.finding import OWNERS_UNKNOWN, quoted
from vct107_bench.ageing.verdict import verdict_of
from vct107_bench.auditing.findings.classes import ClassFinding
from vct107_bench.auditing.findings.examine import Findings
from vct107_bench.auditing.findings.stored import ACCURACY, DIFFERENCE
from vct107_bench.auditing.table import AuditTable
from vct107_bench.results.blocks import points, with_interval
from vct107_bench.statistics.estimates import Estimate
from vct107_bench.statistics.owners import is_guessing

_NAMED = 3  # Classes or slices.
_OFTEN, _HARDLY_EVER = 0.2, 0.1  # Of a class's images.
_MIN_IMAGES = 10  # Of a class that is said to be hardly ever right.


def headline(findings: Findings) -> str:
    """Return the verdict as one sentence."""
    table = findings.scores.table
    onset = None if findings.onset is None else table.periods[findings.onset]
    if findings.verdict == "ageing":
        return f"The model is ageing, since {onset}."
    verdict = {
        "stable": f"The model is stable within {_tolerance(findings)}",
        "inconclusive": "It is not clear whether the model is ageing",
    }[findings.verdict]
    last = findings.scores.last
    if findings.verdict == "stable" and last is not None and last < len(table.periods) - 1:
        verdict += f" up to {table.periods[last]}"
    if (missed := findings.missed_in_new_classes) > findings.tolerance:
        return f"{verdict} on its own classes, but it fails on new ones, with {missed:.0%} of the images."
    if onset is None:
        return f"{verdict}."
    fallen = sum(each.fall is not None for each in findings.classes)
    if not fallen:
        return f"{verdict}, but its accuracy fell in {onset}."
    return f"{verdict} overall, but {count(fallen, 'class', 'classes')} lost accuracy, starting in {onset}."


def paragraph(findings: Findings) -> str:
    """Return the verdict's grounds, with both losses and their intervals."""
    last = findings.scores.last
    if last is None or findings.loss_since_training is None:
        return _without_comparison(findings)
    loss = findings.loss_since_training
    parts = _on_the_cause(findings, loss), _on_losses(findings, last, loss), _on_doubts(findings, loss)
    return " ".join(chain(*parts, _on_limits(findings, last)))


def where(findings: Findings) -> list[str]:
    """Return a sentence for each kind of place in which a change was found."""
    if findings.loss_since_training is None:
        return []
    sentences = [*_on_classes(findings)]
    overall = findings.loss_since_training.value
    if lost := [each for each in findings.slices if each.has_lost and _exceeds(each.loss, overall)][:_NAMED]:
        named = [f"{each.column} “{each.value}” ({100 * each.loss.value:.0f} points)" for each in lost]
        sentences.append(f"It lost most on the images with {', '.join(named)}.")
    if not sentences:
        sentences.append("No single class is shown to have lost accuracy.")
    if failing := [f"“{each.label}” ({each.accuracy_now:.0%})" for each in _hardly_ever_right(findings)]:
        sentences.append(f"The model is hardly ever right on {some(failing)}.")
    if new := [f"“{each.label}”" for each in findings.classes if each.status == "new"]:
        sentences.append(f"New classes, which are not part of the losses: {some(new)}.")
    if gone := [f"“{each.label}”" for each in findings.classes if each.status == "gone"]:
        sentences.append(f"Classes that no longer occur: {some(gone)}.")
    return sentences


def on_shares(findings: Findings) -> str | None:
    """Say how much of the change in plain accuracy is one of class shares."""
    if not (plain := findings.plain_loss):
        return None
    whole = plain.within_classes.value + plain.from_shares
    return (
        f"With each image counted alike, the loss is {points(whole)} points. "
        f"Of that, {quoted(plain.within_classes)} come from changes within the classes, and "
        f"{points(plain.from_shares)} from some classes becoming more or less common, which is not ageing."
    )


def on_calibration(findings: Findings) -> str:
    """Compare the model's confidence with its accuracy, in the last period that has both."""
    period, found = next(
        (each.period, each.calibration) for each in findings.periods[::-1] if each.calibration
    )
    right = found.confidence - found.overconfidence.value
    return f"In {period}, the model was {found.confidence:.0%} sure on average, and {right:.0%} right."


def on_the_data(table: AuditTable) -> list[str]:
    """Return what was assumed in reading the data, and which rows were left out."""
    left_out = [f"Left out: {count(rows, 'row')}, each since {why}." for why, rows in table.left_out.items()]
    return [*table.notes, *left_out]


def _tolerance(findings: Findings) -> str:
    return f"{100 * findings.tolerance:g} points"


def _without_comparison(findings: Findings) -> str:
    scores = findings.scores
    name, accuracy = scores.table.periods[scores.baseline], findings.periods[scores.baseline].accuracy
    if accuracy is None:
        return "No labelled image is a fair test of the model, so its accuracy is not known."
    measured = with_interval(accuracy.value, accuracy.interval(within=ACCURACY))
    if scores.baseline == len(scores.table.periods) - 1:
        if scores.table.cross_validated_period is not None:
            return (
                f"It has learned the last period, {name}, where its cross-validated accuracy is {measured} "
                "percent. Later images will be compared with that."
            )
        if (scores.table.is_trained_on & (scores.table.period == scores.baseline)).any():
            is_assumed = scores.table.trained_until is None
            return (
                f"It has learned from the last period, {name}, where it gets {measured} percent of the other "
                "images right. Later images will be compared with that."
                + (" If its training ended earlier, give --trained-until." if is_assumed else "")
            )
        if (~scores.table.is_trained_on & (scores.table.period < scores.baseline)).any():
            return f"Its accuracy in {name} is {measured} percent, and no earlier period has labels enough."
        if scores.table.is_trained_on.any():
            return (
                f"Its accuracy in {name} is {measured} percent. No earlier image is held out to compare that "
                "with, so judge it against the accuracy that you expected."
            )
        return (
            f"Its accuracy in {name} is {measured} percent, and there is no later period to compare. "
            "Shorter --periods may give one."
        )
    return (
        f"Its accuracy in {name} is {measured} percent, and no later period has labels to compare that with."
    )


def _on_losses(findings: Findings, last: int, loss: Estimate) -> Iterator[str]:
    scores = findings.scores
    first, latest = (scores.table.periods[period] for period in (scores.baseline, last))
    classes = scores.compared_classes(last)
    before = scores.accuracy(scores.baseline, classes).value
    are_all = len(classes) == scores.counts[[scores.baseline, last]].any(axis=0).sum()
    counted = "each class" if are_all else f"each of the {len(classes):,} classes that both have"
    if rare := [
        f"“{scores.table.classes[each]}”" for each in np.setdiff1d(scores.shared_classes(last), classes)
    ]:
        counted = f"each of {len(classes):,} classes"
    yield (
        f"It got {points(before)}% of the images right in {first}, and {points(before - loss.value)}% in "
        f"{latest}, counting {counted} alike."
    )
    yield f"That is a loss since training of {_with_named_interval(loss)}{_if_a_gain(loss)}."
    if rare:
        yield f"It leaves out {some(rare)}, with too few labels to weigh as much as the others."
    if findings.recoverable is None:
        yield "What retraining would recover cannot be measured without embeddings."
    elif math.isnan((recoverable := findings.recoverable.loss).value):
        yield f"What retraining would recover cannot be measured, since {recoverable.why_no_interval}."
    else:
        yield (
            f"Its recoverable loss, the gain that it misses by being old, is "
            f"{_with_named_interval(recoverable)}: retraining would gain that much more in {latest} than in "
            f"{first}."
        )


def _with_named_interval(loss: Estimate) -> str:
    interval = loss.interval(within=DIFFERENCE)
    ends = f" (95% interval {points(interval[0])} to {points(interval[1])})" if interval else ""
    return f"{points(loss.value)} points{ends}"


def _if_a_gain(loss: Estimate) -> str:
    return ", where a minus means a gain" if points(loss.value).startswith("-") else ""


def _exceeds(loss: Estimate, limit: float) -> bool:
    interval = loss.interval()
    return interval is not None and interval[0] > limit


def _on_the_cause(findings: Findings, loss: Estimate) -> Iterator[str]:
    """Explain an "ageing" that rests on one of the two losses alone."""
    recoverable = findings.recoverable and findings.recoverable.loss.interval()
    if findings.verdict != "ageing" or not recoverable:
        return
    if recoverable[1] < findings.tolerance:
        yield "Later images are harder, and retraining on as many labels would not help."
    elif verdict_of([loss], findings.tolerance) != "ageing":
        yield "Its accuracy alone does not show it, but the images have changed, and retraining now pays."


def _on_doubts(findings: Findings, loss: Estimate) -> Iterator[str]:
    why_not_recoverable = findings.recoverable and findings.recoverable.loss.why_no_interval
    if loss.why_no_interval:
        yield f"There is no interval, since {loss.why_no_interval}."
        if "owner" in loss.why_no_interval:
            yield "If one owner's images are no more alike than any others, add `--column owner=`."
    elif why_not_recoverable and findings.recoverable and findings.recoverable.by_class:
        yield f"That has no interval, since {why_not_recoverable}."
    elif findings.verdict == "inconclusive" and not why_not_recoverable:
        yield f"The labels allow both no loss and one of over {_tolerance(findings)}."
    if findings.labels_needed:
        yield f"About {findings.labels_needed:,} labelled images in each of the two periods would settle it."


def _on_limits(findings: Findings, last: int) -> Iterator[str]:
    scores, table = findings.scores, findings.scores.table
    if later := table.periods[last + 1 :]:
        since = later[0] if len(later) == 1 else f"{later[0]} to {later[-1]}"
        yield f"That leaves out {since}, for lack of labels."
    compared = np.concatenate([scores.rows[scores.baseline], scores.rows[last]])
    if len(compared) < (labelled := table.count(compared)):
        yield f"It is measured on {len(compared):,} of the two periods' {labelled:,} labelled images."
        if findings.verdict == "inconclusive":
            yield "A higher --max-images reads more."
    classes = scores.compared_classes(last)
    if len(classes) > 1 and is_guessing(scores.accuracy(scores.baseline, classes), chance=1 / len(classes)):
        yield "The model was at guessing level from the start, so it had next to nothing to lose."
    is_cross_validated = scores.repeats is not None or table.cross_validated_period is not None
    is_ownerless = table.owner.is_filled.mean() < 0.5
    if findings.verdict == "ageing" and is_cross_validated and is_ownerless:
        yield OWNERS_UNKNOWN
    if not scores.repeats:
        yield from _on_training(findings)


def _on_training(findings: Findings) -> Iterator[str]:
    """Say what the baseline of a user's model rests on, where that could change the verdict."""
    scores, table = findings.scores, findings.scores.table
    learned, first = table.last_learned_period, table.periods[scores.baseline]
    if table.cross_validated_period is not None:
        yield f"The model has learned the images of {first}, so its accuracy there is cross-validated."
    elif findings.verdict == "ageing" and learned is None and table.trained_until is None:
        yield "This assumes that the model learned none of these images. If it did, give --trained-until."
    elif findings.verdict != "ageing" and learned is not None and learned < scores.baseline:
        yield f"No image of the model's training time is held out, so a fall before {first} would not show."


def _on_classes(findings: Findings) -> Iterator[str]:
    fallen = [each for each in findings.classes if each.fall]
    for each in fallen[:_NAMED]:
        yield _fall_in_words(each, findings)
    if others := len(fallen[_NAMED:]):
        yield f"{count(others, 'other class', 'other classes')} fell too."
    if findings.recoverable and verdict_of([findings.recoverable.loss], findings.tolerance) == "ageing":
        gains = {each.label: each.recoverable.value for each in findings.classes if each.recoverable}
        most = [label for label in sorted(gains, key=lambda label: -gains[label]) if gains[label] > 0]
        named = ", ".join(f"“{label}” ({100 * min(gains[label], 1):.0f} points)" for label in most[:_NAMED])
        yield f"Retraining seems to recover most in {named}."


def _hardly_ever_right(findings: Findings) -> list[ClassFinding]:
    """Return the classes that fail in the last period without a shown fall, as one never learned would."""
    counts = findings.scores.counts[findings.scores.later_periods[-1]]
    return [
        each
        for each in findings.classes
        if each.status == "present"
        and not each.fall
        and counts[each.index] >= _MIN_IMAGES
        and each.accuracy_now <= _HARDLY_EVER
    ]


def _fall_in_words(found: ClassFinding, findings: Findings) -> str:
    assert found.fall is not None
    periods, (start, stop, before, during) = findings.scores.table.periods, found.fall
    when = f"in {periods[start]}" if stop == start + 1 else f"over {periods[start]} to {periods[stop - 1]}"
    if stop > max(start + 1, findings.scores.later_periods[-1]):
        when = "from then on"
    if stop <= findings.scores.later_periods[-1] and not math.isnan(found.accuracy_now):
        when += f", and is at {found.accuracy_now:.0%} now"
    words = (
        f"“{found.label}” was {before:.0%} right before {periods[start]}, and fell to {during:.0%} {when}."
    )
    if found.is_still_low and found.mistaken_for and (commonest := found.mistaken_for[0]).now >= _OFTEN:
        if commonest.predicted is None:
            return f"{words} It now often gets no answer."
        return f"{words} It is now often taken for “{commonest.predicted}”."
    return words
