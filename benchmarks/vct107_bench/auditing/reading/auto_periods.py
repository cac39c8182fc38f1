"""Choose periods for data that may lack labels, be a log, or have a date until which a model was trained."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
from scipy.stats import entropy

from vct107.maths.auto_periods import choose_periods, cut_into_periods, split_off_outliers, whole_units
from vct107.utils.periods import MONTHS_IN, Calendar, Unit, in_order, months_of, months_of_date, period_name

# The number of rows of each label and month, or year. The label "" stands for none.
Counts = Mapping[tuple[str, str], int]

_MAX_LOG_PERIODS = 40
_ROWS_TO_WATCH_A_CLASS = 5  # In a period, for each class of a log, were the classes of equal size.
_MIN_ROWS = 20  # Of any period that is chosen for another reason than its labels.
_MAX_SHARE_OF_THIN_UNITS = 0.2
# The verdict compares two periods, so many thin ones would waste most labels. Only months are worth that.
_MANY_UNITS, _LABELS_IN_EACH_OF_MANY = 5, 100
_MAX_COARSE_SHARE = 0.05
_NEVER = 12 * 10_000


def automatic_periods(counts: Counts, cut: int | None, is_log: bool) -> list[str]:
    """Return the periods. Everything before the month `cut` is the first."""
    early, late = _parted_at(counts, cut or 0)
    first = []
    if early and cut:
        months = _span(split_off_outliers(early)[1])
        first = [name_of(range(months.start, min(cut, months.stop)))]
    if not late:
        return first
    late = _without_wrong_clocks(late, keeps_early=cut is not None)
    periods = (_whole_units_of_log(late) if is_log else None) or _by_labels(late)
    if cut and len(periods) == 1:  # Its name should not promise months that have no images yet.
        periods = [name_of(_span(late))]
    return [*first, *clipped(periods, start=cut or 0)]


def periods_around(learned: Sequence[str], counts: Counts, cut: int) -> list[str]:
    """Keep the periods that a model has learned, up to the month `cut`, and choose those before and after.

    New images then never join the model's own period, and a new fit learns what the last one did.
    """
    names = {months_of(period): period for period in learned}
    edges = sorted({min(edge, cut) for months in names for edge in (months.start, months.stop)} | {cut})
    own = [names.get(range(*pair)) or name_of(range(*pair)) for pair in pairwise(edges)]
    earlier = automatic_periods(_parted_at(counts, edges[0])[0], None, is_log=False)
    later = automatic_periods(_parted_at(counts, cut)[1], cut, is_log=False)
    return [*clipped(earlier, stop=edges[0]), *own, *later]


def name_of(months: range) -> str:
    """Name a run of months in years if it is of whole years, and otherwise in months."""
    return period_name(months, "year" if months.start % 12 == months.stop % 12 == 0 else "month")


def clipped(periods: list[str], start: int = 0, stop: int = _NEVER) -> list[str]:
    """Return the parts of some periods that lie from the month `start` to before `stop`."""
    parts = []
    for period in periods:
        months = months_of(period)
        if part := range(max(start, months.start), min(stop, months.stop)):
            parts.append(period if part == months else name_of(part))
    return parts


def _parted_at(counts: Counts, month: int) -> tuple[Counts, Counts]:
    early = {key: n for key, n in counts.items() if months_of_date(key[1]).start < month}
    return early, {key: n for key, n in counts.items() if key not in early}


def _span(counts: Counts) -> range:
    """Return the months from the first date to the last, as whole years if they are over two."""
    months = [months_of_date(date) for date in {date for _, date in counts}]
    start, stop = min(each.start for each in months), max(each.stop for each in months)
    return range(start - start % 12, stop + -stop % 12) if stop - start > 24 else range(start, stop)


def _without_wrong_clocks(counts: Counts, keeps_early: bool) -> Counts:
    """Drop the few dates that lie far from the rest, which would be a first or last period of their own.

    Enough images that are far later, and not in the future, are the recent ones that an audit is about.
    """
    early, bulk, late = split_off_outliers(counts)
    late, _ = _parted_at(late, months_of_date(datetime.now(UTC).isoformat()).stop)
    kept = dict(bulk)
    if sum(late.values()) >= _MIN_ROWS:
        kept |= late
    if keeps_early and sum(early.values()) >= _MIN_ROWS:
        kept |= early
    return kept


def _labelled(counts: Counts) -> Counts:
    return {key: n for key, n in counts.items() if key[0]}


def _as_one_class(counts: Counts) -> Counts:
    merged: Counter[tuple[str, str]] = Counter()
    for (_, date), n in counts.items():
        merged["", date] += n
    return merged


def _rows_in(periods: list[str], counts: Counts) -> list[int]:
    calendar, rows = Calendar(periods), Counter[str | None]()
    for (_, date), n in _as_one_class(counts).items():
        rows[calendar.period_of(date)] += n
    return [rows[period] for period in periods]


def _whole_units_of_log(counts: Counts) -> list[str] | None:
    """Return each month, quarter or year of a log: the finest in which a class can be watched."""
    labelled, class_rows = _labelled(counts) or counts, Counter[str]()
    for (label, _), n in labelled.items():
        class_rows[label] += n
    n_classes = np.exp(entropy([*class_rows.values()]))  # Rare classes count for less.
    enough = max(_MIN_ROWS, _ROWS_TO_WATCH_A_CLASS * n_classes)
    units: tuple[Unit, ...] = ("month", "quarter", "year")
    for unit in units:
        periods = whole_units(counts, unit)
        rows = _rows_in(periods, counts)
        if not 2 <= len(periods) <= _MAX_LOG_PERIODS or sum(rows) < (1 - _MAX_COARSE_SHARE) * sum(
            counts.values()
        ):
            continue
        labels = np.array([n for n in _rows_in(periods, labelled) if n])
        # Labels that are spread over the log must not be too thin in most of its units.
        needed = (
            max(enough, _LABELS_IN_EACH_OF_MANY) if unit != "month" and len(labels) >= _MANY_UNITS else enough
        )
        if len(labels) and np.quantile(labels, _MAX_SHARE_OF_THIN_UNITS, method="higher") >= needed:
            return _with_thin_ends_joined(periods, rows, enough, unit)
    return None


def _with_thin_ends_joined(periods: list[str], rows: list[int], enough: float, unit: Unit) -> list[str]:
    """Join a log's first and last few rows to their neighbours, since the verdict compares the two ends."""
    enough = max(_MIN_ROWS, min(enough * 4, float(np.median(rows)) / 2))
    first = int(np.searchsorted(np.cumsum(rows), enough))
    last = len(rows) - 1 - int(np.searchsorted(np.cumsum(rows[::-1]), enough))
    if first >= last:
        return periods
    spans = [months_of(period) for period in periods]
    start, end = range(spans[0].start, spans[first].stop), range(spans[last].start, spans[-1].stop)
    return [period_name(start, unit), *periods[first + 1 : last], period_name(end, unit)]


def _by_labels(counts: Counts) -> list[str]:
    """Choose as a build does, from the labelled rows. A time without labels gets periods of its own."""
    labelled = _labelled(counts) or counts
    choice = choose_periods(labelled)
    periods = _at_least_two(choice.periods, labelled)
    end = max(months_of_date(date).stop for _, date in labelled)
    if sum(_parted_at(counts, end)[1].values()) >= _MIN_ROWS:
        periods = clipped(periods, stop=end)
    spans = [months_of(period) for period in periods]
    # What precedes the first label joins its period, which is the one that all others are compared with.
    start = min(months_of_date(date).start for _, date in counts)
    if start < spans[0].start:
        periods[0] = name_of(range(start, spans[0].stop))
    for before, after in pairwise([*spans, range(_NEVER, _NEVER)]):
        periods += _without_labels(counts, range(before.stop, after.start), choice.unit)
    return _at_least_two(in_order(periods), counts)


def _without_labels(counts: Counts, gap: range, unit: Unit) -> list[str]:
    """Return periods for the dates that lie in a gap."""
    inside = {key: n for key, n in _as_one_class(counts).items() if months_of_date(key[1]).start in gap}
    if not inside:
        return []
    if any(len(months_of_date(date)) > 1 for _, date in inside):
        unit = "year"
    return clipped(cut_into_periods(inside, unit, _MIN_ROWS), gap.start, gap.stop)


def _at_least_two(periods: list[str], counts: Counts) -> list[str]:
    """Halve the dates where no two periods have enough of the classes, if the dates allow it."""
    if len(periods) > 1:
        return periods
    for unit in MONTHS_IN:
        units = whole_units(counts, unit)
        rows = np.cumsum(_rows_in(units, counts))
        if len(units) > 1 and rows[-1] >= (1 - _MAX_COARSE_SHARE) * sum(counts.values()):
            middle = int(np.abs(rows[:-1] - rows[-1] / 2).argmin()) + 1
            halves = units[:middle], units[middle:]
            return [
                period_name(range(months_of(half[0]).start, months_of(half[-1]).stop), unit)
                for half in halves
            ]
    return periods
