"""Decide which images the user's model may have learned, so that they do not flatter it."""

from dataclasses import replace
from datetime import date

import numpy as np

from vct107.sources.dates import ORDERS, DateOrder, needs_order, read_date
from vct107.sources.splits import split_in_name
from vct107.utils.console import count
from vct107.utils.errors import InputError
from vct107.utils.periods import last_month_of, normalise_period
from vct107_bench.auditing.table import AuditTable, Mask
from vct107_bench.auditing.text_column import TextColumn


def read_trained_until(until: str | int | date, date_order: DateOrder | None = None) -> str:
    """Return the ISO month, day or time with which a period or a date ends."""
    text = str(until).strip()
    try:
        return last_month_of(normalise_period(text))
    except ValueError:
        pass  # It is no period, and may be a date.
    advice = "Write a year, a month, a quarter or a day, as in 2023, 2023-06, 2023-Q2 or 2023-06-30."
    if needs_order(text) and not date_order:
        raise InputError(
            f"--trained-until: the day and the month of {text} could be either way round. {advice}"
        )
    try:
        end = read_date(text, frozenset([date_order] if date_order else ORDERS))
    except ValueError:
        end = None
    if end is None:
        raise InputError(f"--trained-until: {text!r:.60} is not a date. {advice}")
    return f"{end}-12" if len(end) == 4 else end


def with_training(table: AuditTable, trained_until: str | None, *, obeys_build: bool = False) -> AuditTable:
    """Return the table with `is_trained_on` set for a model, and a note that says how.

    Parameters
    ----------
    trained_until : str, optional
        A date or a period, to whose end the model may have been trained. Without it, only a split tells.
    obeys_build : bool
        Whether the model kept off the test images that a workspace's build chose, as `fit` does.
    """

    def counted(rows: Mask, noun: str) -> str:
        return count(table.count(np.flatnonzero(rows)), noun)

    if trained_until is None:
        until, (is_trained_on, held_out, note) = None, _by_split(table)
    else:
        until = read_trained_until(trained_until)
        is_early = table.date.may_be_up_to(until)
        held_out = is_early & _is_side(table, table.split if obeys_build else table.own_split, "test")
        is_trained_on = is_early & ~held_out
        note = f"The model may have learned {counted(is_trained_on, 'image')} up to {until}, so they "
        note += "are not scored."
    again = repeats_of(is_trained_on, table.repeated_image)
    if table.known_sha256 is not None:
        again |= repeats_of(is_trained_on, TextColumn.of(table.known_sha256))
    if again.any():
        note += f" Nor are {counted(again, 'other row')} with one of those images."
        is_trained_on, held_out = is_trained_on | again, held_out & ~again
    known = held_out & _has_known_owner(table, is_trained_on)
    if table.sample:  # The image or the owner that the model learned need not have been drawn.
        known |= table.sample.is_trained_on & ~is_trained_on
    if known.any():
        note += f" Nor are {counted(known, 'test image')} whose owners are among those."
    if trained_until is not None and (fair := held_out & ~known).any():
        note += f" {counted(fair, 'test image')} of that time are scored."
    notes = [each for each in table.notes if not each.startswith(_NOTE_STARTS)]
    return replace(table, is_trained_on=is_trained_on | known, trained_until=until, notes=[*notes, note])


def repeats_of(rows: Mask, images: TextColumn | None) -> Mask:
    """Tell which other rows have the image of one of `rows`. `images` has each row's name or hash."""
    if images is None:
        return np.zeros(len(rows), bool)
    return _shared_with(rows, images) & ~rows


_CODES = {"0", "1", "true", "false"}
_NOTE_STARTS = ("The model may have learned", "The model is taken to have learned")


def _by_split(table: AuditTable) -> tuple[Mask, Mask, str]:
    """Return the rows that were trained on, the test rows of the same time, and a note."""
    _refuse_unclear_split(table.own_split.distinct if table.own_split else [])
    is_train, is_test = _is_side(table, table.split, "train"), _is_side(table, table.split, "test")
    # The user's own training rows say until when the model learned. A build's are taken for the first period.
    last = table.period[_is_side(table, table.own_split, "train")].max(initial=0)
    is_early = table.period <= last
    if n_images := table.count(np.flatnonzero(is_train & is_early)):
        note = (
            f"The model is taken to have learned the {count(n_images, 'training image')} up to "
            f"{table.periods[last]}, so they are not scored. --trained-until says otherwise."
        )
    else:
        note = "The model is taken to have learned none of these images. If it did, give --trained-until."
    return is_train & is_early, is_test & is_early, note


def _refuse_unclear_split(names: list[str]) -> None:
    """Raise at a split that may stand for training. One such as `production` clearly does not."""
    for name in sorted(names):
        is_code = len(names) > 1 and "train" not in names and name.lower() in _CODES
        if is_code or (name != "train" and split_in_name(name) == "train"):
            raise InputError(
                f"It is unclear whether the model learned the rows of the split {name!r:.60}. Rename it to "
                "train, or give the end of the training data with --trained-until. If the model learned none "
                "of the rows, add --column split=."
            )


def _is_side(table: AuditTable, split: TextColumn | None, side: str) -> Mask:
    return np.zeros(len(table), bool) if split is None else split.is_in([side])


def _has_known_owner(table: AuditTable, is_trained_on: Mask) -> Mask:
    """Tell whose owner the model knows from training, and does not go on into the last period.

    One who goes on, such as a fixed camera, is as familiar to the model at the end as at the start.
    """
    is_last = table.period == len(table.periods) - 1
    return _shared_with(is_trained_on, table.owner) & ~_shared_with(is_last, table.owner)


def _shared_with(rows: Mask, column: TextColumn) -> Mask:
    """Tell which rows have a text that one of `rows` has."""
    codes = column.merged.codes
    is_shared = np.zeros(int(codes.max()) + 2, bool)
    is_shared[codes[rows]] = True
    return is_shared[codes] & column.is_filled
