"""`read_table`: from the data as the user has it to an `AuditTable`."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from vct107.sources.dates import DateOrder
from vct107.utils.errors import InputError
from vct107.utils.periods import Periods, read_periods
from vct107.utils.settings import clean_text
from vct107.utils.url_secrets import without_secrets
from vct107.workspace.release_reader import is_workspace
from vct107_bench.auditing.reading.files import read_files
from vct107_bench.auditing.reading.frames import read_frame, read_loaded_dataset
from vct107_bench.auditing.reading.given_embeddings import EmbeddingsLike, GivenEmbeddings
from vct107_bench.auditing.reading.ids import name_rows, repeated_images
from vct107_bench.auditing.reading.images import ImageLoader, Images
from vct107_bench.auditing.reading.labels import in_class_order, read_classes
from vct107_bench.auditing.reading.options import ReadOptions, errors_in_flags
from vct107_bench.auditing.reading.owners import with_settled_owners
from vct107_bench.auditing.reading.periods import NO_PERIOD, find_periods, place_in_periods
from vct107_bench.auditing.reading.predictions import logged_predictions
from vct107_bench.auditing.reading.rows import Selection, SourceRows
from vct107_bench.auditing.reading.sampling import draw_images, sample_note
from vct107_bench.auditing.reading.training import read_trained_until, with_training
from vct107_bench.auditing.reading.workspaces import read_workspace
from vct107_bench.auditing.sample import DEFAULT_MAX_IMAGES, Sample
from vct107_bench.auditing.table import AuditTable
from vct107_bench.auditing.text_column import TextColumn, returning_freed_memory
from vct107_bench.data.label_lists import listed_ids

Data = str | os.PathLike[str] | pd.DataFrame


@errors_in_flags()
def read_table(
    data: Data,
    *,
    cache: Path,
    out: Path | None = None,
    embeddings: EmbeddingsLike | None = None,
    periods: Periods = "auto",
    columns: Mapping[str, str] | None = None,
    trained_until: str | int | date | None = None,
    classes: Sequence[str] | None = None,
    has_model: bool = False,
    learned_periods: Sequence[str] = (),
    max_images: int = DEFAULT_MAX_IMAGES,
    backbone: str | None = None,
    device: str = "auto",
    sheet: str | None = None,
    encoding: str = "utf-8",
    date_order: DateOrder | None = None,
    image_folder: str | os.PathLike[str] | None = None,
    dataset_config: str | None = None,
    contact: str | None = None,
) -> AuditTable:
    """Read class folders, a table, a prediction log, a Hugging Face dataset, a workspace or a DataFrame.

    Parameters
    ----------
    cache, out : Path
        Where embeddings and downloads are kept, and the audit's folder around that. Neither is read as data.
    embeddings : path or array of shape (n_rows, n_features), optional
        Row i belongs to row i of the data. No image is then opened.
    periods : str or list of str
        "auto", "year", "quarter", "month", or the periods, as a list or with commas between.
    columns : mapping, optional
        The data's heading for each of our roles. An empty one turns the role off.
    trained_until : str or date, optional
        The end of the model's training. Without a model or a log, it ends the first period.
    classes : list of str, optional
        The names of the class numbers, in their order.
    has_model : bool
        Whether a model will give the predictions. A log's own are then not used.
    learned_periods : list of str, optional
        The periods that this model says it has learned, in order. They count without `trained_until`.
    max_images : int
        Of more rows than this, a sample is kept, unless they are a log that is not embedded.
    backbone, device : str, optional
        What embeds the images, and where. A log's images are embedded only if a backbone is named.
    sheet, encoding, date_order, image_folder, dataset_config, contact : str, optional
        As in a recipe's `[source]`, where `dataset_config` is `config`.
    """
    options = ReadOptions(
        columns=columns or {},
        has_model=has_model,
        has_embeddings=embeddings is not None,
        sheet=sheet,
        encoding=encoding,
        date_order=date_order,
        image_folder=Path(image_folder).expanduser().resolve() if image_folder else None,
        dataset_config=dataset_config,
        out=Path(out or cache).resolve(),
    )
    asked, names = read_periods(periods), _listed_classes(classes)
    until = None if trained_until is None else read_trained_until(trained_until, date_order)
    notes: list[str] = []
    with returning_freed_memory():
        rows = _read_rows(data, options, notes)
    embeddings = rows.embeddings_file if embeddings is None else embeddings
    given = None if embeddings is None else GivenEmbeddings(embeddings, rows.name, len(rows))
    _settle_rows(rows, given, names, has_model, notes)
    loader = ImageLoader(
        rows=rows,
        given=given,
        has_model=has_model,
        backbone=backbone,
        device=device,
        contact=contact,
        cache=cache,
    )
    loader.check()
    is_trained = has_model or rows.is_log
    selection, in_order = _select_by_date(
        rows, asked, until, learned_periods, needs_probe=not is_trained, notes=notes
    )

    def settled(table: AuditTable) -> AuditTable:
        table = with_settled_owners(table)
        if until is None and learned_periods:
            return with_training(table, learned_periods[-1], obeys_build=True)
        return with_training(table, until) if is_trained else table

    if has_model and until is None and "split" in rows.cells:  # Refuse an unclear split before embedding.
        settled(_table_of(rows, selection, in_order, Images(None), []))
    if not loader.holds_embeddings or selection.is_in.sum() <= max_images:
        return settled(_table_of(rows, selection, in_order, loader.load(selection), notes))
    archive = settled(_table_of(rows, selection, in_order, Images(None), []))
    sample = _select_sample(archive, selection, max_images, options.out, notes)
    drawn = selection.rows
    table = _table_of(rows, selection, in_order, loader.load(selection), notes)
    return settled(replace(table, sample=sample.take(selection.is_in[drawn])))


def _listed_classes(classes: Sequence[str] | None) -> list[str]:
    if classes is None:
        return []
    names = [clean_text(str(name)) for name in (classes.split(",") if isinstance(classes, str) else classes)]
    if not all(names) or len(set(names)) < len(names):
        raise InputError("--classes has a name that is empty, or stands twice. List each class once.")
    return names


def _read_rows(data: Data, options: ReadOptions, notes: list[str]) -> SourceRows:
    if isinstance(data, pd.DataFrame):
        return read_frame(data, options, notes)
    datasets = sys.modules.get("datasets")  # Only one who has imported it can hold a dataset.
    if datasets and isinstance(data, datasets.Dataset | datasets.DatasetDict):
        return read_loaded_dataset(data, options, notes)
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"The data should be a path, a Hub name, a DataFrame or a Dataset, not a {type(data).__name__}."
        )
    location = Path(data).expanduser()
    if location.is_dir() and location.resolve() == options.out:
        raise InputError(
            f"--out is the data's own folder, {location}. Name a new one, which may be inside it."
        )
    if location.is_dir() and is_workspace(location):
        return read_workspace(location, options)
    return read_files(data, options, notes)


def _settle_rows(
    rows: SourceRows, given: GivenEmbeddings | None, classes: list[str], has_model: bool, notes: list[str]
) -> None:
    """Give each row its id, and its label and prediction in one spelling."""
    rows.cells["id"], repeats = name_rows(rows, given)
    if has_model and rows.is_log:
        notes.append("The table's own predictions were not used, since the model gives them.")
        del rows.cells["predicted"]
    if not rows.release or classes:
        label, predicted = read_classes(
            rows["label"], rows["predicted"], classes or rows.class_names or [], notes
        )
        rows.cells |= {"label": label, "predicted": predicted} if rows.is_log else {"label": label}
    if rows.is_log and not rows["predicted"].is_filled.any():
        raise InputError(
            f"{rows.name} has a column of predictions with no answer in it. Name another with "
            "--column predicted=NAME, or none with --column predicted="
        )
    rows.cells["repeated_image"] = repeated_images(repeats, rows["label"])


def _select_by_date(
    rows: SourceRows,
    asked: str | list[str],
    until: str | None,
    learned_periods: Sequence[str],
    *,
    needs_probe: bool,
    notes: list[str],
) -> tuple[Selection, list[str]]:
    """Give each row its period. Return the rows that have one, and the periods in order."""
    selection, reasons = Selection(len(rows)), TextColumn.where(~rows.dates.day.is_filled, "it has no date")
    selection.leave_out(reasons if rows.faults is None else rows.faults.or_else(reasons))
    if not selection.is_in.any():
        raise InputError(f"{rows.name} has no row with a date. Name their column with --column uploaded=NAME")
    if rows.is_log:
        _leave_out_before_first_answer(rows, selection)
    dates = rows.dates.take(selection.index)
    periods = find_periods(
        dates,
        rows["label"].take(selection.index),
        asked,
        own=rows.release.built.release.periods if rows.release else None,
        trained_until=until,
        learned=learned_periods,
        is_log=rows.is_log,
        needs_probe=needs_probe,
    )
    period, reasons = place_in_periods(dates, periods)
    rows.cells["period"] = rows["period"].replaced(selection.is_in, period)
    if not selection.leave_out(reasons).any():
        raise InputError(
            f"--periods: no row of {rows.name} is in a period ({selection.describe()}). "
            f"Its dates run from {min(dates.day.distinct)} to {max(dates.day.distinct)}."
        )
    if asked == "auto" and NO_PERIOD in selection.left_out:
        notes.append(
            "Dates far from all others were taken for those of a wrong clock. --periods can keep them."
        )
    if until and needs_probe:
        notes.append(
            f"The images up to {until} are the first period, {periods[0]}, on which the probe is trained."
        )
    return selection, periods


def _leave_out_before_first_answer(rows: SourceRows, selection: Selection) -> None:
    """Leave out the months before a log's first prediction. As abstentions, they would spoil the baseline."""
    months = rows.dates.month.take(selection.index)
    if answered := months.take(rows["predicted"].is_filled[selection.index]).distinct:
        first = min(answered)
        selection.leave_out(
            months.map(lambda month: "it is older than the log's first prediction" if month < first else None)
        )


def _select_sample(
    archive: AuditTable, selection: Selection, max_images: int, out: Path, notes: list[str]
) -> Sample:
    is_drawn, sample = draw_images(archive, max_images, archive.id.is_in(listed_ids(out, archive.id)))
    selection.leave_out(TextColumn.where(~is_drawn, "it is not in its period's random sample"))
    notes.append(sample_note(int(is_drawn.sum()), len(archive)))
    return sample


def _table_of(
    rows: SourceRows, selection: Selection, periods: list[str], images: Images, notes: list[str]
) -> AuditTable:
    kept, release = selection.index, rows.release
    label, period, own_split = (rows[role].take(kept) for role in ("label", "period", "split"))
    classes, with_images = in_class_order(label.distinct), set(period.distinct)
    periods = [name for name in periods if name in with_images]
    logged = None
    if rows.is_log:
        logged = logged_predictions(
            rows["predicted"].take(kept), rows["confidence"].take(kept), rows.confidence[kept], classes, notes
        )
    return AuditTable(
        name=rows.name,
        classes=classes,
        periods=periods,
        id=rows["id"].take(kept),
        date=rows.dates.take(kept),
        owner=rows["owner"].take(kept),
        path=rows["path"].take(kept).or_else(rows["url"].take(kept).map_matching("[@=]", without_secrets)),
        label=label.codes_in(classes),
        period=period.codes_in(periods),
        is_trained_on=np.zeros(len(label), bool),
        is_handpicked=np.zeros(len(label), bool),
        columns={
            heading: column.take(kept) for heading, column in rows.others.items() if column.is_filled.any()
        },
        embeddings=images.embeddings,
        encoder_spec=images.encoder_spec,
        readers=images.readers,
        known_sha256=images.sha256,
        logged=logged,
        left_out=dict(selection.left_out.most_common()),
        notes=notes,
        workspace=release.built.workspace.root if release else None,
        image_folder=rows.image_folder,
        split=release.split.take(kept) if release else own_split,
        own_split=own_split,
        repeated_image=rows["repeated_image"].take(kept),
    )
