"""Asking for labels in two files of the audit's folder, and taking in those that people have typed there."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from vct107.labels.audit_labels import read_page_labels
from vct107.utils.console import count, some
from vct107_bench.auditing.findings.scores import own_period, well_labelled
from vct107_bench.auditing.table import ABSTAINED, AuditTable, Mask, Predictions, Rows
from vct107_bench.auditing.unlabelled.listed_images import check_listed_images, record_listed_images
from vct107_bench.auditing.unlabelled.selection import NEARLY_ALL
from vct107_bench.data.label_lists import (
    CHOSEN_FILE,
    SAMPLE_FILE,
    LabelList,
    append_to_list,
    key_of,
    listed_ids,
    read_lists,
    typed_labels,
)

_MIN_LATER_IMAGES = 15  # So many images of a second sample hardly ever postdate all of the first by chance.


def draw_sample(table: AuditTable, budget: int, rng: np.random.Generator) -> Rows:
    """Return `budget` random rows of each period that the verdict lacks labels in, in random order.

    Handpicked images may be drawn too, since a sample without them would lack the hardest images.
    """
    is_open = ~table.is_scored & ~table.is_trained_on
    drawn = [
        rng.permutation(table.evenly(np.flatnonzero(is_open & (table.period == period))))[:budget]
        for period in _periods_to_sample(table)
    ]
    return rng.permutation(np.concatenate([np.empty(0, np.intp), *drawn]))


def _periods_to_sample(table: AuditTable) -> list[int]:
    """Return the last period that lacks labels, and the model's own.

    One that precedes the last labelled period is sampled only if most of its images lack labels.
    """
    lacking = table.periods_of(~table.is_labelled & ~table.is_trained_on)
    if not lacking:
        return []
    last_labelled = max(well_labelled(table, table.periods_of(table.is_scored)), default=0)
    own = own_period(table)
    if own >= max(lacking[-1], last_labelled):
        own = lacking[0]  # So far nothing earlier has labels to compare it with.

    def is_needed(period: int) -> bool:
        has_few = 2 * table.count(table.scored(period)) < table.count(table.held_out(period))
        return period == lacking[-1] >= last_labelled or has_few

    return [period for period in sorted({own, lacking[-1]} & {*lacking}) if is_needed(period)]


def write_label_files(
    out: Path, table: AuditTable, sample_rows: Rows, chosen_rows: Rows
) -> tuple[Rows, Rows]:
    """Write the lists of images to label, and return the rows of each that still wait for a label.

    A list only grows, so no label is lost and nobody's place in it moves. Of each period it gets as many
    images as it has fewer than were asked for. So a rerun adds nothing, and a new period or a larger budget
    does. The lists hold no predictions, which would sway whoever labels.
    """
    sample, chosen, row_of = read_table_lists(table, out)
    listed_sample, listed_chosen = _rows_of(sample.labels, row_of), _rows_of(chosen.labels, row_of)
    sample_rows, chosen_rows = np.asarray(sample_rows, np.intp), np.asarray(chosen_rows, np.intp)
    more_sample = _later_than_listed(table, sample_rows, listed_sample)
    if not len(more_sample):
        more_sample = _shortfall(table, sample_rows, listed_sample)
    more_chosen = _shortfall(table, chosen_rows[~table.is_labelled[chosen_rows]], listed_chosen)
    append_to_list(out / SAMPLE_FILE, _described(table, more_sample), table.classes)
    append_to_list(out / CHOSEN_FILE, _described(table, more_chosen), table.classes)

    is_waiting = ~table.is_labelled & ~_is_among(table, typed_labels(sample, chosen), row_of)
    in_sample, in_chosen = np.append(listed_sample, more_sample), np.append(listed_chosen, more_chosen)
    record_listed_images(out, table, np.append(in_sample, in_chosen))
    return in_sample[is_waiting[in_sample]], in_chosen[is_waiting[in_chosen]]


def with_given_labels(table: AuditTable, out: Path) -> AuditTable:
    """Return the table with the labels that were typed into the lists in `out`.

    New classes follow the table's own. A label in the data itself wins over one in a list. An image that has
    its label only because it was chosen for retraining is marked as handpicked, wherever it was typed.
    """
    sample, chosen, row_of = read_table_lists(table, out)
    if not any((sample.labels, sample.unknown, chosen.labels, chosen.unknown)):
        return table
    typed = typed_labels(sample, chosen)
    is_typed = _is_among(table, typed, row_of)
    given = np.flatnonzero(is_typed & ~table.is_labelled)
    names = [typed[image] for image in table.id[given]]
    new_classes = sorted(set(names) - set(table.classes))
    classes = [*table.classes, *new_classes]
    index_of = {name: index for index, name in enumerate(classes)}
    label = table.label.copy()
    label[given] = [index_of[name] for name in names]
    overruled = [
        table.id[row]
        for row in np.flatnonzero(is_typed & table.is_labelled)
        if typed[table.id[row]] != table.classes[table.label[row]]
    ]
    merged = replace(
        table,
        classes=classes,
        label=label,
        logged=table.logged and _with_classes(table.logged, classes),
        notes=[*table.notes, *_notes(len(given), new_classes, overruled, sample.unknown + chosen.unknown)],
    )
    return replace(merged, is_handpicked=table.is_handpicked | _is_handpicked(merged, sample, chosen, row_of))


def read_table_lists(table: AuditTable, out: Path) -> tuple[LabelList, LabelList, dict[str, int]]:
    """Return both lists, and the rows of their ids. A new class that a log predicts is spelled as there."""
    row_of = table.rows_of(listed_ids(out, table.id))
    lists = read_lists(out, row_of, table.logged.names if table.logged else table.classes)
    check_listed_images(out, table, np.concatenate([_rows_of(each.labels, row_of) for each in lists]))
    if answered := read_page_labels(out):  # These outlast lists that were deleted.
        check_listed_images(
            out, table, _rows_of([image for image in row_of if key_of(image) in answered], row_of)
        )
    return *lists, row_of


def _rows_of(ids: Iterable[str], row_of: dict[str, int]) -> Rows:
    return np.array([row_of[image] for image in ids], np.intp)


def _is_among(table: AuditTable, labels: dict[str, str], row_of: dict[str, int]) -> Mask:
    is_among = np.zeros(len(table), bool)
    is_among[_rows_of(labels, row_of)] = True
    return is_among


def _shortfall(table: AuditTable, wanted: Rows, listed: Rows) -> Rows:
    """Return those of the wanted rows that bring each period of a list up to the wanted number."""
    is_kept = np.zeros(len(wanted), bool)
    for period in np.unique(table.period[wanted]):
        in_period = table.period[wanted] == period
        missing = in_period.sum() - (table.period[listed] == period).sum()
        is_kept[np.flatnonzero(in_period & ~np.isin(wanted, listed))[: max(0, missing)]] = True
    return wanted[is_kept]


def _later_than_listed(table: AuditTable, sample: Rows, listed: Rows) -> Rows:
    """Return the images that came after the latest period was first sampled, if that has grown much."""
    latest = table.period[sample].max(initial=-1)
    sample, earlier = sample[table.period[sample] == latest], listed[table.period[listed] == latest]
    if not len(earlier):
        return np.empty(0, np.intp)
    later: Rows = sample[table.date[sample] > table.date[earlier].max()]
    return later if len(later) >= max(_MIN_LATER_IMAGES, len(sample) / 3) else later[:0]


def _described(table: AuditTable, rows: Rows) -> list[dict[str, str]]:
    return [
        {
            "id": table.id[row],
            "path": table.path[row] or "",
            "date": table.date[row],
            "period": table.periods[table.period[row]],
        }
        for row in rows
    ]


def _with_classes(logged: Predictions, classes: list[str]) -> Predictions:
    """Return a log's predictions under names that start with `classes`."""
    names = list(dict.fromkeys([*classes, *logged.names]))
    moved_to = np.array([names.index(name) for name in logged.names] + [ABSTAINED], np.int64)
    return replace(logged, names=names, predicted=moved_to[logged.predicted])


def _is_handpicked(table: AuditTable, sample: LabelList, chosen: LabelList, row_of: dict[str, int]) -> Mask:
    """Tell which images have a label only because they were chosen.

    A chosen image would have one anyway if its period is done, or if it is in a sample that is done, or if
    its label stands in the sample's own list.
    """
    is_chosen, is_sampled = _is_among(table, chosen.labels, row_of), _is_among(table, sample.labels, row_of)
    is_handpicked = is_chosen & table.is_labelled & ~_is_among(table, typed_labels(sample), row_of)
    for period in np.unique(table.period[is_handpicked]):
        in_period = table.period == period
        # Chosen images that the model has since learned are judged beside the others that it learned.
        if not table.is_trained_on[in_period & is_handpicked].all():
            in_period &= ~table.is_trained_on
        for members in (in_period, in_period & is_sampled):
            others = members & ~is_chosen
            judged_by = np.flatnonzero(others if others.any() else members)
            if (
                len(judged_by)
                and table.count(judged_by[table.is_labelled[judged_by]]) / table.count(judged_by)
                >= NEARLY_ALL
            ):
                is_handpicked &= ~members
    return is_handpicked


def _notes(given: int, new_classes: list[str], overruled: list[str], unknown: int) -> list[str]:
    notes = []
    if given:
        notes.append(f"The lists of images to label gave {count(given, 'label')}.")
    if new_classes:
        notes.append(
            f"These labels in the lists are new classes: {some(new_classes)}. If one is a slip of the "
            "keyboard, correct it there."
        )
    if overruled:
        notes.append(f"The data's own label counts where a list has another one: {some(overruled)}.")
    if unknown:
        notes.append(f"The lists label {count(unknown, 'image')} that the data no longer has.")
    return notes
