"""Find an audit's periods: as the user names them, or chosen from the dates and the labels."""

from collections import Counter
from collections.abc import Sequence

from vct107.maths.auto_periods import whole_units
from vct107.utils.errors import InputError
from vct107.utils.periods import MONTHS_IN, Calendar, last_month_of, months_of, months_of_date
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.auto_periods import (
    Counts,
    automatic_periods,
    clipped,
    name_of,
    periods_around,
)
from vct107_bench.auditing.text_column import TextColumn

NO_PERIOD = "its date is in none of the periods"

_MAX_SHARE_ACROSS_THE_CUT = 0.05


def find_periods(
    dates: Dates,
    label: TextColumn,
    asked: str | list[str],
    *,
    own: list[str] | None,
    trained_until: str | None,
    learned: Sequence[str],
    is_log: bool,
    needs_probe: bool,
) -> list[str]:
    """Return the periods in order, of which some may turn out empty.

    `own` are a workspace's periods. Where the audit `needs_probe`, everything up to `trained_until` is the
    first period. `learned` are the periods that a model of `fit` or `finetune` has learned, in order.
    """
    counts = Counter({(name or "", month): n for (name, month), n in label.counts_with(dates.month).items()})
    cut = _cut_after(trained_until, dates, counts, needs_probe) if trained_until else None
    if isinstance(asked, list):
        periods = asked
    elif asked in MONTHS_IN:
        periods = whole_units(counts, asked)
    elif learned and cut is None:
        after_learning = _month_after(last_month_of(learned[-1]), counts)
        if own and not _has_images_across(own, after_learning, counts):
            return own
        return periods_around(_extended_to(learned, after_learning), counts, after_learning)
    elif own and (cut is None or _is_cut_between(own, cut)):
        periods = own
    else:
        return automatic_periods(counts, cut, is_log)
    return _joined_up_to(periods, cut) if needs_probe and cut else periods


def place_in_periods(dates: Dates, periods: list[str]) -> tuple[TextColumn, TextColumn]:
    """Return each date's period, and the reason for each that has none."""
    calendar = Calendar(periods)

    def reason(month: str) -> str:
        if calendar.touches(month) or not periods:
            return "its date is too coarse to tell its period"
        return NO_PERIOD

    period = dates.month.map(calendar.period_of)
    return period, dates.month.only(~period.is_filled).map(reason)


def _cut_after(until: str, dates: Dates, counts: Counts, needs_probe: bool) -> int:
    """Return the first month after training, and refuse a date that leaves nothing to compare."""
    is_early = dates.may_be_up_to(until)
    if is_early.all():
        raise InputError(
            f"--trained-until: no image is later than {until}, and an audit compares with later ones. "
            f"The last is of {max(dates.day.distinct)}."
        )
    if needs_probe and not is_early.any():
        raise InputError(
            f"--trained-until: no image is as early as {until}, so there is none to train a probe on. "
            f"The first is of {min(dates.day.distinct)}. To audit your own model, add --model."
        )
    return _month_after(until, counts)


def _month_after(until: str, counts: Counts) -> int:
    """Return the first month after a date. Where dates are only years, that is a January."""
    year = until[:4]
    in_year = sum(n for (_, date), n in counts.items() if date[:4] == year)
    without_month = sum(n for (_, date), n in counts.items() if date == year)
    return months_of_date(year if without_month > _MAX_SHARE_ACROSS_THE_CUT * in_year else until).stop


def _is_cut_between(periods: list[str], cut: int) -> bool:
    """Tell whether no period straddles the cut, and two follow it."""
    spans = [months_of(period) for period in periods]
    return (
        not any(span.start < cut < span.stop for span in spans)
        and sum(span.start >= cut for span in spans) > 1
    )


def _has_images_across(periods: list[str], cut: int, counts: Counts) -> bool:
    """Tell whether a period that began before the month `cut` has images from that month on."""
    stops = [months.stop for months in map(months_of, periods) if months.start < cut]
    return any(cut <= months_of_date(date).start < max(stops, default=cut) for _, date in counts)


def _extended_to(periods: Sequence[str], cut: int) -> list[str]:
    """Extend the last period to the month `cut`, which is later where dates are only years."""
    last = months_of(periods[-1])
    return [*periods[:-1], name_of(range(last.start, cut)) if last.stop < cut else periods[-1]]


def _joined_up_to(periods: list[str], cut: int) -> list[str]:
    early = [months_of(period) for period in periods if months_of(period).start < cut]
    if not early:
        raise InputError(
            "--trained-until is before the first of --periods, so no image would train the probe."
        )
    return [name_of(range(early[0].start, min(cut, early[-1].stop))), *clipped(periods, start=cut)]
