"""Choose periods from the numbers of images by class and date."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107.utils.periods import MONTHS_IN, Calendar, Unit, in_order, months_of, months_of_date, period_name

# The number of images of each class and date. A date is a year, `2024`, or a month, `2024-07`.
Counts = Mapping[tuple[str, str], int]

# Images that a class needs in a period. 25 give 20 to train and 5 to test; the rest are for small datasets.
_MIN_IMAGES_TO_TRY = (25, 10, 5, 2)
_MAX_WHOLE_UNITS = 8  # So few years, quarters or months are each a period, if each has enough.
_MAX_PERIODS = 5  # Otherwise as many as the thesis has. A study trains a model for each.
_MAX_COARSE_SHARE = 0.05  # The share of dates that quarters or months may cost while years would do.
_MAX_COARSE_SHARE_AT_NEED = 0.25  # The same where years give a single period.
_MAX_OUTLIER_SHARE = 0.05  # The share of images at either end that may count as outliers.


class Choice(NamedTuple):
    """Hold the periods that were chosen, with what is needed to extend them when the data grows."""

    periods: list[str]
    unit: Unit
    enough: int  # Images of a class in a period.
    settled: list[str]  # The periods that held enough images. The others are chosen anew as the data grows.


def whole_units(counts: Counts, unit: Unit) -> list[str]:
    """Return each year, quarter or month that holds an image."""
    starts = sorted({start for _, date in counts if (start := _unit_start(date, unit)) is not None})
    return [period_name(range(start, start + MONTHS_IN[unit]), unit) for start in starts]


def choose_periods(counts: Counts) -> Choice:
    """Return as many periods as can be compared, or one if the data allows no two.

    Periods can be compared if each has enough images of about three quarters of the *lasting* classes,
    those that have enough both early and late. A rare, new or vanished class therefore merges no periods.
    """
    _, bulk, _ = split_off_outliers(counts)
    for units in _units_to_try(bulk):
        for enough in _MIN_IMAGES_TO_TRY:
            for unit in units:
                if len(periods := _Histogram(bulk, unit, enough).cut()) > 1:
                    return extend_periods(counts, Choice(periods, unit, enough, periods))
    return Choice([_Histogram(counts, "year", 1).whole()], "year", _MIN_IMAGES_TO_TRY[-1], [])


def extend_periods(counts: Counts, earlier: Choice) -> Choice:
    """Keep the settled periods of an earlier choice, and add periods for the dates that they leave out."""
    if not earlier.settled:
        return choose_periods(counts)
    periods, settled = [*earlier.settled], [*earlier.settled]
    for unit, stretch in _stretches_left_out(counts, earlier):
        histogram = _Histogram(stretch, unit, earlier.enough)
        with_enough = histogram.cut()
        settled += with_enough
        periods += with_enough or [histogram.whole()]
    return earlier._replace(periods=in_order(periods), settled=in_order(settled))


def cut_into_periods(counts: Counts, unit: Unit, enough: int) -> list[str]:
    """Return as many periods of whole units as have enough images, or else the one that spans all dates."""
    histogram = _Histogram(counts, unit, enough)
    return histogram.cut() or [histogram.whole()]


def _stretches_left_out(counts: Counts, earlier: Choice) -> Iterator[tuple[Unit, Counts]]:
    """Yield the dates before, between and after the settled periods, with the unit to count them in."""
    calendar, starts = Calendar(earlier.settled), [months_of(period).start for period in earlier.settled]
    left_out = {key: n for key, n in sorted(counts.items(), key=_by_date) if not calendar.touches(key[1])}
    bare_years = {date for _, date in left_out if _unit_start(date, earlier.unit) is None}

    def stretch_of(entry: tuple[tuple[str, str], int]) -> tuple[int, Unit]:
        date = entry[0][1]
        return bisect(starts, months_of_date(date).start), "year" if date[:4] in bare_years else earlier.unit

    for (_, unit), entries in groupby(left_out.items(), stretch_of):
        yield from ((unit, part) for part in split_off_outliers(dict(entries)) if part)


def _by_date(entry: tuple[tuple[str, str], int]) -> str:
    return entry[0][1]


def split_off_outliers(counts: Counts) -> tuple[Counts, Counts, Counts]:
    """Return the early outliers, the bulk of the dates and the late outliers.

    Outliers are the few dates, such as those of a clock that was never set, that lie farther from the rest
    than the rest is long, and over two years. Within a settled period they would stretch it for good.
    """
    month_of = {key: months_of_date(key[1]).start for key in counts}
    months, shares = np.array([*month_of.values()]), [_MAX_OUTLIER_SHARE, 1 - _MAX_OUTLIER_SHARE]
    first, last = np.quantile(months, shares, weights=[*counts.values()], method="inverted_cdf")
    reach = max(last - first, 24)
    for month in np.unique(months[months < first])[::-1]:
        if first - month <= reach:
            first = month
    for month in np.unique(months[months > last]):
        if month - last <= reach:
            last = month
    early = {key: n for key, n in counts.items() if month_of[key] < first}
    late = {key: n for key, n in counts.items() if month_of[key] > last}
    return early, {key: n for key, n in counts.items() if first <= month_of[key] <= last}, late


def _unit_start(date: str, unit: Unit) -> int | None:
    """Return the first month of the unit that holds a date, or None if the date is too coarse to tell."""
    months = months_of_date(date)
    return months.start - months.start % MONTHS_IN[unit] if len(months) <= MONTHS_IN[unit] else None


def _units_to_try(counts: Counts) -> tuple[list[Unit], list[Unit]]:
    """Return the units that suit the data's span: those that its dates allow, and those that cost images."""
    months = [months_of_date(date).start for _, date in counts]
    first, last = min(months), max(months)
    without_month = sum(n for (_, date), n in counts.items() if len(months_of_date(date)) > 1)
    too_coarse = without_month / sum(counts.values())
    if too_coarse > _MAX_COARSE_SHARE:
        return ["year"], ["quarter", "month"] if too_coarse <= _MAX_COARSE_SHARE_AT_NEED else []
    if last - first >= 24:
        return ["year", "quarter", "month"], []
    return (["quarter", "month"] if last - first >= 8 else ["month"]), []


class _Histogram:
    """Hold the images of each class in each year, quarter or month that has any."""

    def __init__(self, counts: Counts, unit: Unit, enough: int) -> None:
        self._unit, self._enough = unit, enough
        by_start: Counter[tuple[int, str]] = Counter()
        for (label, date), n in counts.items():
            if (start := _unit_start(date, unit)) is not None:
                by_start[start, label] += n
        self._starts = sorted({start for start, _ in by_start})
        rows = {start: row for row, start in enumerate(self._starts)}
        columns = {label: column for column, label in enumerate(sorted({label for _, label in by_start}))}
        self._images = np.zeros((len(rows), len(columns)), dtype=np.int64)
        for (start, label), n in by_start.items():
            self._images[rows[start], columns[label]] = n

    def whole(self) -> str:
        """Return the one period that spans all dates."""
        return self._name(0, len(self._starts))

    def cut(self) -> list[str]:
        """Return as many periods as have enough images. That may be one, or none."""
        units = len(self._starts)
        if not units:
            return []
        has_enough = self._runs_with_enough()
        if units <= _MAX_WHOLE_UNITS and has_enough.diagonal(1).all():
            return [self._name(row, row + 1) for row in range(units)]
        edges = _cheapest_cut(np.where(has_enough, self._date_sum_of_squares(), np.inf), _MAX_PERIODS)
        return [self._name(start, stop) for start, stop in pairwise(edges)]

    def _runs_with_enough(self) -> NDArray[np.bool_]:
        """Tell for each `[start, stop]` whether those units have enough images to be a period."""
        before = _sums_before(self._images)
        total = before[-1]
        # The edge nearest to the middle image parts the early images from the late ones.
        middle = before[np.abs(before.sum(axis=1) - total.sum() / 2).argmin()]
        lasting = (middle >= self._enough) & (total - middle >= self._enough)
        fewest = min(2, len(total))
        needed = max(fewest, lasting.sum() - (lasting.sum() + 1) // 4)
        if lasting.sum() < fewest:  # Any two classes must then do.
            lasting = total >= self._enough
        before = before[:, lasting]
        return np.stack([((before - start) >= self._enough).sum(axis=1) >= needed for start in before])

    def _date_sum_of_squares(self) -> NDArray[np.float64]:
        """Return for each `[start, stop]` the squared distances of its images' dates from their mean.

        A cut that keeps their sum low falls into the gaps of an archive, and gives periods of like length.
        """
        images, months = self._images.sum(axis=1), np.array(self._starts, dtype=float) - self._starts[0]
        n, first, second = (_sums_before(images * months**power) for power in range(3))
        n, first, second = (sums - sums[:, None] for sums in (n, first, second))
        return np.asarray(second - first**2 / n.clip(min=1))

    def _name(self, start: int, stop: int) -> str:
        months = range(self._starts[start], self._starts[stop - 1] + MONTHS_IN[self._unit])
        return period_name(months, self._unit)


def _sums_before(values: NDArray[np.generic]) -> NDArray[np.float64]:
    """Return the sum of the rows before each row, and last of all the sum of them all."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])


def _cheapest_cut(cost: NDArray[np.float64], max_runs: int) -> Sequence[int]:
    """Return the edges of the cheapest cut into as many runs as have a finite `cost[start, stop]`."""
    cheapest = np.full(len(cost), np.inf)  # By edge: of the runs so far, if the last one ends there.
    cheapest[0] = 0
    paths: list[list[int]] = [[0]] * len(cost)
    edges: list[int] = []
    for _ in range(max_runs):
        totals = cheapest[:, None] + cost
        cheapest = totals.min(axis=0)
        paths = [[*paths[start], stop] for stop, start in enumerate(totals.argmin(axis=0))]
        if np.isfinite(cheapest[-1]):
            edges = paths[-1]
    return edges
