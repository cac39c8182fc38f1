"""Plan the annotation work across all cells: which classes screening chose, and what is open or to come."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from vct107.labels.aggregation import CellSummary, MissingVotes
from vct107.labels.verdict import Kind
from vct107.labels.worklist import AnnotationRules
from vct107.maths.sized_split import size_of_test_set

ClassStatus = Literal["screening", "chosen", "screened out", "too small"]


class OpenWork(NamedTuple):
    """Describe a cell that has rows or votes to be done now."""

    label: str
    year: int
    kind: Kind


class VoteShares(NamedTuple):
    """Count the open votes that need one certain person, and those that one of several may give."""

    own: Counter[str]
    shared: int
    sharers: list[str]


class WorkQueue:
    """Hold a snapshot of the annotation work, computed from the cells' summaries without reading a file.

    `screened` has the classes that screening chose, in the order of their choice.
    """

    def __init__(
        self,
        rules: AnnotationRules,
        classes: Mapping[str, Mapping[int, CellSummary]],
        screened: Sequence[str],
    ) -> None:
        self.rules, self.classes, self._held_back = rules, classes, {*rules.held_back}
        # Where every class falls short, the recipe's quotas are at fault, and the rows are worth having.
        viable = [label for label in classes if not self.falls_short(label)] or list(classes)
        self._viable = {*viable}
        # A chosen class that falls short gives way to the next best, unless downloads may yet fill it.
        hopeful = self._viable | {*rules.downloading}
        in_order = (
            viable if rules.screening_year is None else [label for label in screened if label in hopeful]
        )
        self.chosen = in_order[: rules.keep_classes]
        self._chosen = {*self.chosen}
        self.open_slots = min(
            len(self._viable - self._chosen), (rules.keep_classes or len(classes)) - len(self._chosen)
        )

    @property
    def chosen_but_held_back(self) -> list[str]:
        """Return the chosen classes whose other years the next build fetches."""
        return [label for label in self.chosen if label in self._held_back]

    @property
    def screening_is_over(self) -> bool:
        return not self.open_slots

    def status(self, label: str) -> ClassStatus:
        if label not in self._viable:
            return "too small"
        if label in self._chosen:
            return "chosen"
        return "screening" if self.open_slots else "screened out"

    def screening_score(self, label: str) -> int:
        """Return the number of a class's images that were accepted in the screening year."""
        return sum(s.accepted for year, s in self.classes[label].items() if year == self.rules.screening_year)

    def newly_chosen(self) -> list[str]:
        """Return the classes that screening picks now, which are none while one of its rows is left."""
        in_screening = [label for label in self.classes if self.status(label) == "screening"]
        if any(work for label in in_screening for work in self._open_work_in(label)):
            return []
        return sorted(in_screening, key=lambda label: (-self.screening_score(label), label))[
            : self.open_slots
        ]

    def takes_votes(self, label: str) -> bool:
        """Tell whether a class's votes are open: its rows are done, and `split` can keep it."""
        return (
            self.status(label) == "chosen" and not self._has_rows_ahead(label) and not self.falls_short(label)
        )

    def falls_short(self, label: str) -> bool:
        return bool(self.short_years(label))

    def short_years(self, label: str) -> dict[int, int]:
        """Return the years that cannot reach the split's quotas, with the most images each can have."""
        if self.rules.test_share is not None:
            return {}
        cells, needed = self.classes[label], self.rules.test_per_year + self.rules.min_train_per_year
        at_most = {y: cells[y].in_play if y in cells else 0 for y in self.searched_years(label)}
        return {year: images for year, images in at_most.items() if images < needed}

    def searched_years(self, label: str) -> list[int]:
        is_held_back = label in self._held_back
        return [year for year in self.rules.years if year == self.rules.screening_year or not is_held_back]

    def rows_in(self, label: str) -> int:
        """Return the number of a class's rows that have no verdict yet."""
        return sum(summary.rows_left for summary in self.classes[label].values())

    @cached_property
    def open_work(self) -> list[OpenWork]:
        """Return the cells that have work now, ordered by label and year."""
        return [work for label in self.classes for work in self._open_work_in(label)]

    @cached_property
    def rows_open(self) -> int:
        return sum(self.classes[label][year].rows_left for label, year, _ in self.open_work)

    @cached_property
    def rows_done(self) -> int:
        return sum(summary.rows_done for cells in self.classes.values() for summary in cells.values())

    @cached_property
    def wanted(self) -> Counter[MissingVotes]:
        """Return the number of images that wait for each combination of missing votes."""
        wanted: Counter[MissingVotes] = Counter()
        for label, year, kind in self.open_work:
            if kind == "vote":
                wanted.update(dict(self.classes[label][year].wanted))
        return wanted

    @property
    def votes_open(self) -> int:
        return sum(wanted.votes * images for wanted, images in self.wanted.items())

    @cached_property
    def votes_done(self) -> int:
        cells = [summary for cells in self.classes.values() for summary in cells.values()]
        complete = sum(len(ballot.votes) * images for cell in cells for ballot, images in cell.ballots)
        # Those who are barred from an image are its author and its voters.
        return complete + sum((len(w.barred) - 1) * images for cell in cells for w, images in cell.wanted)

    def votes_for(self, annotator: str) -> int:
        """Return the number of images on which this annotator may still vote."""
        return sum(images for wanted, images in self.wanted.items() if annotator not in wanted.barred)

    def share_votes(self, people: Sequence[str]) -> VoteShares:
        """Divide the open votes among `people`, so that each vote is counted once."""
        own: Counter[str] = Counter()
        sharers: set[str] = set()
        shared = 0
        for wanted, images in self.wanted.items():
            voters = {*people} - {*wanted.barred}
            if len(voters) > wanted.votes:
                sharers |= voters
                shared += wanted.votes * images
            else:
                own.update(dict.fromkeys(voters, images))
        return VoteShares(own, shared, [name for name in people if name in sharers])

    def work_to_come(self) -> tuple[int, int]:
        """Estimate how many rows and votes will open after those that are open now."""
        rules = self.rules
        in_screening = [label for label in self.classes if self.status(label) == "screening"]
        unfinished = [
            label for label in self.chosen if self._has_rows_ahead(label) and not self.falls_short(label)
        ]
        share_chosen = self.open_slots / max(1, len(in_screening))
        rows = sum(map(self._rows_in_other_years, self.chosen_but_held_back))
        rows += round(share_chosen * sum(map(self._rows_in_other_years, in_screening)))
        tested = sum(map(self._test_size, unfinished)) + share_chosen * sum(
            map(self._test_size, in_screening)
        )
        return rows, round(tested * (rules.agreement - 1))

    def _has_rows_ahead(self, label: str) -> bool:
        return label in self._held_back or self.rows_in(label) > 0

    def _rows_in_other_years(self, label: str) -> int:
        """Count a class's rows outside the screening year. A year not yet searched counts as that one."""
        cells = self.classes[label]
        if label in self._held_back:
            rows_a_year = sum(cell.rows_left + cell.rows_done for cell in cells.values())
            return rows_a_year * (len(self.rules.years) - 1)
        return sum(cell.rows_left for year, cell in cells.items() if year != self.rules.screening_year)

    def _test_size(self, label: str) -> float:
        if (test_share := self.rules.test_share) is None:
            return len(self.rules.years) * self.rules.test_per_year
        cells = self.classes[label].values()
        size = sum(size_of_test_set(cell.accepted + cell.unjudged, test_share) for cell in cells)
        return size * len(self.rules.years) / len(self.searched_years(label))

    def _open_work_in(self, label: str) -> Iterator[OpenWork]:
        status, cells = self.status(label), self.classes[label]
        if status not in {"screening", "chosen"}:
            return
        years = cells if status == "chosen" else [y for y in cells if y == self.rules.screening_year]
        yield from (OpenWork(label, year, "row") for year in years if cells[year].rows_left)
        if self.takes_votes(label):
            yield from (OpenWork(label, year, "vote") for year in cells if cells[year].wanted)
