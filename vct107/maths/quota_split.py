"""Split as the thesis does: a quota of test images for each class and year, which a class must fill.

Classes choose their test images in *turns*, one for each class and year. A turn depends on the earlier ones
only through the owners that they took for testing.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vct107.maths.partition import TEST, TRAIN, Candidate, Near, Partition, Rules, Shortfall, line_up

_NO_OWNER = 0
_BEFORE_ALL_TURNS, _NEVER = -1, np.iinfo(np.int32).max
# How an image is tied to an earlier test set. Under these two, it was in one. The lower is tested first.
_COPIES_TEST, _UNTIED = 2, 3

Mask = NDArray[np.bool_]


def partition(
    classes: Mapping[str, Sequence[Candidate]], rules: Rules, near: Near, owner_sides: Mapping[str, str]
) -> Partition:
    """Split every class into train and test. `owner_sides` has the owners of earlier releases.

    Classes are tied together by their owners. So the one that falls furthest short is dropped, and the rest
    are split as if it had never chosen: the owners that it took for testing may be what another one lacked.
    `classes` is read one class at a time, and may lie on disk.
    """
    dropped = {label: few for label, images in classes.items() if (few := _too_few(label, images, rules))}
    viable = sorted(classes.keys() - dropped.keys())
    images_per_owner = Counter(
        candidate.owner for label in viable for candidate in classes[label] if candidate.owner
    )
    codes = {owner: code for code, owner in enumerate(images_per_owner, 1) if rules.owner_disjoint}
    splits = []
    for label in viable:
        queue = line_up(label, classes[label], rules, near, images_per_owner, owner_sides)
        splits.append(_ClassSplit(label, classes[label], queue, codes, rules, near))
    turns = _Turns(splits, rules, np.array([False, *(owner_sides.get(owner) == TEST for owner in codes)]))
    deficits = np.zeros(len(splits), int)
    while True:
        for index in turns.settle():
            deficits[index] = sum(_deficit(year, rules) for year in splits[index].fatal(turns.is_tested))
        if not deficits.any():
            break
        worst = int(deficits.argmax())
        dropped[viable[worst]], deficits[worst] = splits[worst].fatal(turns.is_tested), 0
        turns.drop(worst)
    kept = [split for split in splits if split.label not in dropped]
    outcomes = {split.label: split.outcomes(turns.is_tested) for split in kept}
    outcomes |= {label: ["class_too_small"] * len(classes[label]) for label in dropped}
    short = {split.label: years for split in kept if (years := split.shortfalls(turns.is_tested))}
    return Partition(outcomes, dropped, short)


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


class _ClassSplit:
    """Hold one class as a few numbers for each image, with the test images that it has chosen.

    A year is given by its index in `rules.years`. `is_tested` tells by owner's code who is in the test set.
    """

    def __init__(
        self,
        label: str,
        candidates: Sequence[Candidate],
        queue: Sequence[int],
        owner_codes: Mapping[str, int],
        rules: Rules,
        near: Near,
    ) -> None:
        self.label, self._rules = label, rules
        self._owners = np.array([owner_codes.get(c.owner or "", _NO_OWNER) for c in candidates], np.int32)
        self._ties = np.array([2 * (c.side != TEST) + (TEST not in c.copies) for c in candidates], np.int8)
        self._released_years = {c.year for c in candidates if c.side or c.copies}
        years, rows = np.array([c.year for c in candidates]), np.array(queue, np.int32)
        self._rows = [np.flatnonzero(years == year).astype(np.int32) for year in rules.years]
        self._queues = [rows[years[rows] == year] for year in rules.years]
        self._is_test = np.zeros(len(candidates), bool)
        self._copies = _Copies(label, near, rows, len(candidates))

    def owners(self, year: int) -> NDArray[np.int32]:
        """Return the codes of a year's owners."""
        return np.unique(self._owners[self._rows[year]])

    def choose_test(self, year: int, turn: int, taken_at: NDArray[np.int32]) -> NDArray[np.int32]:
        """Fill a year's quota, and return the codes of the owners that it takes."""
        queue = self._queues[year]
        # Images of an owner who is in the test set already cost nothing: they cannot train anyway.
        costs_an_owner = taken_at[self._owners[queue]] >= turn
        chosen = queue[np.lexsort([costs_an_owner, self._ties[queue]])[: self._rules.test_per_year]]
        self._is_test[queue] = False
        self._is_test[chosen] = True
        return np.asarray(self._owners[chosen])

    def outcomes(self, is_tested: Mask) -> list[str]:
        """Return each candidate's side, or the reason why it has none."""
        reasons = {
            TEST: self._is_test,
            "former_test": self._ties < _COPIES_TEST,
            "owner_in_test": is_tested[self._owners],
            TRAIN: self._trains(is_tested),
            "near_test": np.ones_like(self._is_test),
        }
        names = list(reasons)
        return [names[first] for first in np.argmax([*reasons.values()], axis=0).tolist()]

    def shortfalls(self, is_tested: Mask) -> list[Shortfall]:
        """Return the years that miss a quota."""
        trains = self._trains(is_tested)
        years = []
        for year, rows in zip(self._rules.years, self._rows, strict=True):
            train = int(trains[rows].sum()) + self._rules.struck.get((self.label, year), 0)
            years.append(Shortfall(year, len(rows), int(self._is_test[rows].sum()), train))
        return [year for year in years if _deficit(year, self._rules)]

    def fatal(self, is_tested: Mask) -> list[Shortfall]:
        """Return the shortfalls for which the class is dropped.

        A year that was released cannot refill its test set from training, and is not dropped for it.
        """
        return [
            short
            for short in self.shortfalls(is_tested)
            if short.train < self._rules.min_train_per_year or short.year not in self._released_years
        ]

    def _trains(self, is_tested: Mask) -> Mask:
        is_barred = self._is_test | is_tested[self._owners] | self._copies.of(self._is_test)
        return np.asarray((self._ties == _UNTIED) & ~is_barred)


class _Copies:
    """Find the near copies of a class's test images while those change. Each question reads its embeddings.

    Most images have no copy, and it does not matter to the answer whether they are tested.
    """

    def __init__(self, label: str, near: Near, queue: NDArray[np.int32], images: int) -> None:
        self._label, self._near, self._queue, self._rows = label, near, queue, range(images)
        self._is_examined, self._has_copy = np.zeros(images, bool), np.zeros(images, bool)
        self._originals: list[int] = []
        self._is_copy = np.zeros(images, bool)  # Of one of the originals.

    def of(self, is_test: Mask) -> Mask:
        """Tell which images are near copies of a test image."""
        if (unknown := np.flatnonzero(is_test & ~self._is_examined)).size:
            self._examine(unknown, at_once=int(is_test.sum()))
        if (originals := np.flatnonzero(is_test & self._has_copy).tolist()) != self._originals:
            self._originals, self._is_copy = originals, np.zeros_like(is_test)
            self._is_copy[list(self._near(self._label, self._rows, originals))] = True
        return self._is_copy

    def _examine(self, rows: NDArray[np.intp], at_once: int) -> None:
        """Find out which of these rows have a copy. Fill the question up with the next in the queue."""
        self._is_examined[rows] = True
        ahead = self._queue[~self._is_examined[self._queue]][: at_once - len(rows)]
        self._is_examined[ahead] = True
        self._has_copy[list(self._near(self._label, [*rows.tolist(), *ahead.tolist()], self._rows))] = True


class _Turns:
    """Let the classes choose in turn. After a class is dropped, repeat only the turns that it had swayed."""

    def __init__(self, splits: Sequence[_ClassSplit], rules: Rules, released_as_test: Mask) -> None:
        self._splits, self._years = splits, len(rules.years)
        self.is_tested = released_as_test
        # For each owner, the first turn that takes one of their images for testing.
        self._taken_at = np.where(released_as_test, _BEFORE_ALL_TURNS, _NEVER).astype(np.int32)
        owners = [split.owners(year) for split in splits for year in range(self._years)]
        self._taken: list[set[int]] = [set() for _ in owners]  # By turn, the owners that it is first to take.
        # The turns in which owner i has images are `_turns[_starts[i] : _starts[i + 1]]`.
        codes = np.concatenate([np.empty(0, np.int32), *owners])
        turns = np.repeat(np.arange(len(owners), dtype=np.int32), [len(each) for each in owners])
        self._turns = turns[np.argsort(codes, kind="stable")]
        self._starts = np.append(0, np.bincount(codes, minlength=len(released_as_test)).cumsum())
        self._is_due, self._is_dropped = np.ones(len(owners), bool), np.zeros(len(splits), bool)

    def settle(self) -> set[int]:
        """Take the turns that are due, earliest first. Return the classes whose outcomes may have changed."""
        changed = set()
        while self._is_due.any():
            turn = int(self._is_due.argmax())
            index, year = divmod(turn, self._years)
            if not self._is_dropped[index]:
                self._take(turn, self._splits[index].choose_test(year, turn, self._taken_at))
                changed.add(index)
            self._is_due[turn] = False
        return changed

    def drop(self, index: int) -> None:
        """Give back the owners that a class took."""
        self._is_dropped[index] = True
        for turn in range(index * self._years, (index + 1) * self._years):
            self._take(turn, np.empty(0, np.int32))

    def _take(self, turn: int, owners: NDArray[np.int32]) -> None:
        """Record the owners that a turn now takes. Wherever else they have images, the turn is due again."""
        taken = {*owners[self._taken_at[owners] >= turn].tolist()} - {_NO_OWNER}
        given_back = {owner for owner in self._taken[turn] - taken if self._taken_at[owner] == turn}
        newly_taken = {owner for owner in taken if self._taken_at[owner] != turn}
        for owner in given_back | newly_taken:
            self._taken_at[owner] = turn if owner in taken else _NEVER
            self.is_tested[owner] = owner in taken
            self._is_due[self._turns[self._starts[owner] : self._starts[owner + 1]]] = True
        self._taken[turn] = taken
