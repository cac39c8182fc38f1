"""Split as the thesis does: a quota of test images for each class and year, which a class must fill."""

import hashlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

TRAIN, TEST = "train", "test"


class Candidate(NamedTuple):
    """A candidate is an image as a split sees it."""

    id: str
    year: int
    owner: str | None  # None counts as an owner who has this image alone.
    side: str | None = None  # Where an earlier release, or the source's own split, put it.
    copies: frozenset[str] = frozenset()  # The sides of removed released images that it duplicates.
    testable: bool = True
    period: str = ""
    voted: bool = False  # It has passed its blind votes, and so is tested before one that needs them.


class Shortfall(NamedTuple):
    """Describe a year in which a class misses a quota, with its images in all and on each side."""

    year: int
    photos: int
    test: int
    train: int


@dataclass(frozen=True)
class Rules:
    """Hold the settings of a split by quotas."""

    years: Sequence[int]
    test_per_year: int
    min_train_per_year: int
    owner_disjoint: bool
    seed: int
    # By label and year, the released training images that were rejected since. They still count toward
    # `min_train_per_year`, or a model's doubt could take a whole class out of the test set.
    struck: Mapping[tuple[str, int], int] = field(default_factory=dict)


@dataclass(frozen=True)
class Partition:
    """Hold the result of a split by quotas."""

    outcomes: dict[str, list[str]]  # By label, for each candidate: its side, or why it has none.
    dropped: dict[str, list[Shortfall]]
    short_of_test: dict[str, list[Shortfall]]  # Kept classes that earlier releases leave too few to test.


# near(label, rows, others): those of the class's `rows` that are near copies of one of its `others`.
Near = Callable[[str, Sequence[int], Sequence[int]], Collection[int]]


def partition(
    classes: Mapping[str, Sequence[Candidate]], rules: Rules, near: Near, owner_sides: Mapping[str, str]
) -> Partition:
    """Split every class into train and test. `owner_sides` has the owners of earlier releases.

    Classes are tied together by their owners. So one that falls short is dropped, and the rest are
    split again without it: the owners that it took for testing may be what another one lacked.
    `classes` is read one class at a time, and may lie on disk.
    """
    dropped = {label: few for label, images in classes.items() if (few := _too_few(label, images, rules))}
    viable = sorted(classes.keys() - dropped.keys())
    images_per_owner = Counter(
        candidate.owner for label in viable for candidate in classes[label] if candidate.owner
    )
    splits = {label: _ClassSplitter(label, classes, rules, near) for label in viable}
    for split in splits.values():
        split.queue_for_test(images_per_owner, owner_sides)
    while True:
        test_owners = {owner for owner, side in owner_sides.items() if side == TEST and rules.owner_disjoint}
        tests = {label: split.choose_test(test_owners) for label, split in splits.items()}
        outcomes, short = {}, {}
        failing: dict[str, list[Shortfall]] = {}
        for label, split in splits.items():
            outcomes[label] = split.outcomes(tests[label], test_owners)
            short[label] = split.shortfalls(outcomes[label])
            if fatal := split.fatal(short[label]):
                failing[label] = fatal
        if not failing:
            break
        worst = max(failing, key=lambda label: sum(_deficit(year, rules) for year in failing[label]))
        dropped[worst] = failing[worst]
        del splits[worst]
    outcomes |= {label: ["class_too_small"] * len(classes[label]) for label in dropped}
    return Partition(outcomes, dropped, {label: years for label, years in short.items() if years})


def line_up(
    label: str,
    candidates: Sequence[Candidate],
    rules: Rules,
    near: Near,
    images_per_owner: Mapping[str, int],
    owner_sides: Mapping[str, str],
) -> list[int]:
    """Return the rows of one class that may be tested on, in the order in which they are taken.

    Those of earlier test sets come first. The rest are in a seeded random order or, to keep owners apart at
    the least cost, those of the owners with the fewest images come first.
    """
    trained = [row for row, candidate in enumerate(candidates) if candidate.side == TRAIN]
    new = [row for row, candidate in enumerate(candidates) if candidate.side is None]
    excluded = {*trained, *(near(label, new, trained) if new and trained else ())}
    excluded.update(row for row in new if TRAIN in candidates[row].copies)
    if rules.owner_disjoint:
        excluded.update(row for row in new if owner_sides.get(candidates[row].owner or "") == TRAIN)

    def sort_key(row: int) -> tuple[bool, bool, int, bytes, bytes]:
        candidate = candidates[row]
        released = candidate.side != TEST, TEST not in candidate.copies
        if rules.owner_disjoint and candidate.owner:
            return (
                *released,
                images_per_owner[candidate.owner],
                lot(rules.seed, candidate.owner),
                lot(rules.seed, candidate.id),
            )
        return *released, 1, lot(rules.seed, candidate.id), b""

    return sorted(
        (row for row, candidate in enumerate(candidates) if candidate.testable and row not in excluded),
        key=sort_key,
    )


def lot(seed: int, name: str) -> bytes:
    """Return a seeded random sort key. Unlike a shuffle, it does not depend on the other images."""
    return hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest()


def _too_few(label: str, candidates: Sequence[Candidate], rules: Rules) -> list[Shortfall]:
    per_year = Counter(candidate.year for candidate in candidates)
    return [
        Shortfall(year, n, min(n, rules.test_per_year), max(0, n - rules.test_per_year))
        for year in rules.years
        if (n := per_year[year] + rules.struck.get((label, year), 0))
        < rules.test_per_year + rules.min_train_per_year
    ]


def _deficit(year: Shortfall, rules: Rules) -> int:
    return rules.test_per_year - year.test + max(0, rules.min_train_per_year - year.train)


class _ClassSplitter:
    """Choose the test images of one class, and give every other image its outcome."""

    def __init__(
        self, label: str, classes: Mapping[str, Sequence[Candidate]], rules: Rules, near: Near
    ) -> None:
        self._label, self._classes, self._rules, self._near = label, classes, rules, near
        self._queues: dict[int, array[int]] = defaultdict(lambda: array("i"))
        self._leaks: tuple[set[int], set[int]] = (set(), set())  # The last test set, and the rows near it.

    @property
    def _candidates(self) -> Sequence[Candidate]:
        return self._classes[self._label]

    def queue_for_test(self, images_per_owner: Mapping[str, int], owner_sides: Mapping[str, str]) -> None:
        candidates = self._candidates
        for row in line_up(self._label, candidates, self._rules, self._near, images_per_owner, owner_sides):
            self._queues[candidates[row].year].append(row)

    def choose_test(self, test_owners: set[str]) -> set[int]:
        """Fill each year's quota, and add the owners that it takes to `test_owners`."""
        candidates, test = self._candidates, set()

        def priority(row: int) -> tuple[bool, ...]:
            # Images of an owner who is in the test set already cost nothing: they cannot train anyway.
            candidate = candidates[row]
            return candidate.side != TEST, TEST not in candidate.copies, candidate.owner not in test_owners

        for year in self._rules.years:
            chosen = sorted(self._queues[year], key=priority)[: self._rules.test_per_year]
            test.update(chosen)
            if self._rules.owner_disjoint:
                test_owners.update(owner for row in chosen if (owner := candidates[row].owner))
        return test

    def outcomes(self, test: set[int], test_owners: set[str]) -> list[str]:
        """Return each candidate's side, or the reason why it has none."""
        if test != self._leaks[0]:
            self._leaks = test, set(self._near(self._label, range(len(self._candidates)), sorted(test)))

        def outcome(row: int, candidate: Candidate) -> str:
            if row in test:
                return TEST
            if candidate.side == TEST:
                return "former_test"
            if candidate.owner in test_owners:
                return "owner_in_test"
            return "near_test" if row in self._leaks[1] or TEST in candidate.copies else TRAIN

        return [outcome(row, candidate) for row, candidate in enumerate(self._candidates)]

    def shortfalls(self, outcomes: Sequence[str]) -> list[Shortfall]:
        """Return the years that miss a quota."""
        per_year = Counter(candidate.year for candidate in self._candidates)
        counts = Counter(zip((candidate.year for candidate in self._candidates), outcomes, strict=True))
        counts.update({(y, TRAIN): self._rules.struck.get((self._label, y), 0) for y in self._rules.years})
        years = [Shortfall(y, per_year[y], counts[y, TEST], counts[y, TRAIN]) for y in self._rules.years]
        return [year for year in years if _deficit(year, self._rules)]

    def fatal(self, shortfalls: Sequence[Shortfall]) -> list[Shortfall]:
        """Return the shortfalls for which the class is dropped.

        A year that was released cannot refill its test set from training, and is not dropped for it.
        """
        if not shortfalls:  # This spares reading the class from disk.
            return []
        released = {candidate.year for candidate in self._candidates if candidate.side or candidate.copies}
        return [s for s in shortfalls if s.train < self._rules.min_train_per_year or s.year not in released]
