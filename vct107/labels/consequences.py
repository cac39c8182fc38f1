"""Say in sentences what follows from a verdict, by comparing what the rules give before and after it."""

from collections import Counter
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Self

from vct107.labels.aggregation import LabelAggregator
from vct107.labels.verdict import Sheet, id_in
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_queue import ClassStatus, WorkQueue
from vct107.labels.worklist import AnnotationRules, Worklist
from vct107.maths.partition import TEST, TRAIN
from vct107.utils.console import count, some

_NO_RULES = AnnotationRules(
    years=[],
    agreement=1,
    screening_year=None,
    keep_classes=None,
    noise_sample=0,
    test_per_year=0,
    min_train_per_year=0,
)


@dataclass(frozen=True)
class CellState:
    """Hold what a cell's verdicts imply, as far as one person may know it: no other's vote is in it."""

    accepted: set[str]
    flagged: set[str]
    unjudged: set[str]
    votes: set[tuple[str, str]]  # The image and the voter of each vote that counts. Not what it says.

    @classmethod
    def of(cls, aggregator: LabelAggregator, person: str) -> Self:
        """Return the state of a cell that has a worklist."""
        accepted = aggregator.accepted
        votes = {
            (key, voter)
            for key in accepted.intersection(aggregator.votes)
            for voter in aggregator.blind_votes(key)
        }
        unjudged = {key for row in aggregator.rows for key in row}
        return cls(accepted - _voted_down_by(aggregator, person), aggregator.flagged, unjudged, votes)

    @classmethod
    def of_sheet(cls, sheet: Sheet, log: VerdictLog, person: str) -> Self:
        """Return the state of one sheet's images where there is no worklist: in a bundle, or on trust."""
        keys = sheet.photos
        worklist = Worklist(sheet.label, sheet.year, [keys], keys, test_order=[], planned=set(), parts=[])
        aggregator = LabelAggregator(worklist, log.in_effect(sheet.label, sheet.year), _NO_RULES)
        if sheet.kind == "row":
            return cls.of(aggregator, person)
        struck = {key for key, yes in aggregator.seen.items() if not yes} | _voted_down_by(aggregator, person)
        return cls({*keys} - struck - aggregator.flagged, aggregator.flagged, set(), set())


def changes_to_images(before: CellState, after: CellState) -> list[str]:
    """Return sentences on the images that enter or leave, and on the votes that become void."""
    counts: dict[str, tuple[Sized, str]] = {
        "It accepts {} more.": (after.accepted - before.accepted, "photo"),
        "It takes {} out of the class.": (before.accepted - after.accepted, "photo"),
        "It flags {}, for every class.": (after.flagged - before.flagged, "photo"),
        "It lifts the flag from {}.": (before.flagged - after.flagged, "photo"),
        "It leaves {} to be judged again.": (after.unjudged - before.unjudged, "photo"),
        "It makes {} void.": (before.votes - after.votes, "blind vote"),
        "It makes {} count again.": (after.votes - before.votes, "earlier blind vote"),
    }
    said = [text.format(count(len(items), noun)) for text, (items, noun) in counts.items() if items]
    return said or ["No photo enters or leaves the class."]


def changes_to_votes(before: WorkQueue, after: WorkQueue, label: str, person: str) -> list[str]:
    """Return a sentence on the blind votes that open or are no longer needed in a class, if any do.

    A candidate that was voted down has been replaced already. So the number tells of others' votes, and is
    kept from a person who has yet to vote after them.
    """
    if _votes_after_others(before, label, person) or _votes_after_others(after, label, person):
        return [f"Blind votes in {label!r} may open or close. How many is hidden until you have given yours."]
    more = _votes_open_in(after, label) - _votes_open_in(before, label)
    if more > 0:
        return [f"It opens {count(more, 'blind vote')}, which the next release waits for."]
    if more < 0 and after.rows_in(label):
        return [f"It holds back {count(-more, 'open blind vote')} until the rows of {label!r} are done."]
    return [f"It closes {count(-more, 'open blind vote')}."] if more else []


def changes_to_classes(before: WorkQueue, after: WorkQueue, label: str) -> list[str]:
    """Return sentences on screening, and on whether the class of a verdict closes or reopens."""
    said = []
    was_closed, closed = closure_of(before, label), closure_of(after, label)
    if closed and not was_closed:
        said.append(closed)
    elif was_closed and not closed:
        said.append(f"The class {label!r} is open again, with {count(after.rows_in(label), 'row')} left.")
    return said + changes_to_screening(before, after)


def changes_to_screening(before: WorkQueue, after: WorkQueue) -> list[str]:
    """Return sentences on the classes that screening now chooses or leaves out, if that has changed."""
    if (year := after.rules.screening_year) is None:
        return []
    if before.screening_is_over and not after.screening_is_over:
        return [f"Screening is open again, until the rows of {year} are done."]
    said = []
    if chosen := _with_status(after, "chosen") - _with_status(before, "chosen", "too small"):
        said.append(f"Screening chooses {_named(chosen)}.")
    if out := _with_status(after, "screened out") - _with_status(before, "screened out"):
        said.append(f"Screening leaves out {count(len(out), 'class', 'classes')}: {_named(out)}.")
    for label in sorted(out & _with_status(before, "chosen")):
        accepted = sum(cell.accepted for cell in after.classes[label].values())
        said.append(f"The release loses all of {label!r}, with {count(accepted, 'accepted photo')}.")
    if better := _passed_over(after) - _passed_over(before):
        said.append(
            f"By {year}'s accepted photos, screening would now choose {_named(better)}. But a class on which "
            "work has begun stays chosen. To take in more, raise label.keep_classes and build."
        )
    return said


def closure_of(work_queue: WorkQueue, label: str) -> str | None:
    """Return a sentence on why a class cannot be released, or None if it can."""
    if label not in work_queue.classes:
        return None
    cells, rules = work_queue.classes[label].values(), work_queue.rules
    accepted = sum(cell.accepted for cell in cells)
    if short := work_queue.short_years(label):
        year, images = min(short.items(), key=lambda pair: pair[1])
        return (
            f"The class {label!r} is closed: {year} can have at most {count(images, 'photo')}, and needs "
            f"{rules.test_per_year + rules.min_train_per_year:,}. The release loses the whole class, with "
            f"{count(accepted, 'accepted photo')} and {count(work_queue.rows_in(label), 'row')} left."
        )
    if not accepted and not work_queue.rows_in(label):
        return f"The class {label!r} is closed: none of its photos is accepted, and no row is left."
    return None


def changes_to_release(before: CellState, after: CellState, sides: Mapping[str, str | None]) -> list[str]:
    """Return sentences on the next release, given the side of each image id in the last split."""
    said = []
    lost = Counter(sides.get(id_in(key)) for key in before.accepted - after.accepted)
    names = {TRAIN: "training photo", TEST: "test photo"}
    if parts := [count(lost[side], name) for side, name in names.items() if lost[side]]:
        said.append(f"The next release loses {' and '.join(parts)} of the last build.")
    if gained := after.accepted - before.accepted:
        said.append(f"The next release gains at most {count(len(gained), 'photo')}.")
    if after.unjudged - before.unjudged:
        said.append("The next release waits for this row.")
    return said


def _voted_down_by(aggregator: LabelAggregator, person: str) -> set[str]:
    return {key for key, votes in aggregator.votes.items() if votes.get(person) is False}


def _votes_open_in(work_queue: WorkQueue, label: str) -> int:
    if label not in work_queue.classes or not work_queue.takes_votes(label):
        return 0
    cells = work_queue.classes[label].values()
    return sum(wanted.votes * images for cell in cells for wanted, images in cell.wanted)


def _votes_after_others(work_queue: WorkQueue, label: str, person: str) -> bool:
    """Tell whether a person may still vote on an image of a class on which another has voted."""
    cells = work_queue.classes.get(label, {}).values()
    barred = (wanted.barred for cell in cells for wanted, _ in cell.wanted)
    return any(len(names) > 1 and person not in names for names in barred)


def _with_status(work_queue: WorkQueue, *statuses: ClassStatus) -> set[str]:
    return {label for label in work_queue.classes if work_queue.status(label) in statuses}


def _passed_over(work_queue: WorkQueue) -> set[str]:
    """Return the classes that are screened out, though they have more accepted images than a chosen one."""
    scores = [work_queue.screening_score(label) for label in _with_status(work_queue, "chosen")]
    out = _with_status(work_queue, "screened out")
    return {label for label in out if scores and work_queue.screening_score(label) > min(scores)}


def _named(labels: set[str]) -> str:
    return some([*map(repr, sorted(labels))])
