"""Define what a split takes and gives, and the order in which a class's images are taken for testing."""

import hashlib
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
# A row is no copy of itself.
Near = Callable[[str, Sequence[int], Sequence[int]], Collection[int]]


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
