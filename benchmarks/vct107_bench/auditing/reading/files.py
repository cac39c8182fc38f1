"""Read the rows of class folders, of a table's file and of a Hugging Face dataset, with a build's readers."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from vct107.sources.base import FileSource, Request
from vct107.sources.detect import locate_source
from vct107.sources.folder import Folder
from vct107.sources.hub import hub_name
from vct107.sources.huggingface import HuggingFace
from vct107.sources.huggingface_table import names_in_schema
from vct107.sources.local_files import walk
from vct107.sources.table_files import open_table
from vct107.utils.errors import InputError
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.columns import class_names_of, match_columns, rules_of
from vct107_bench.auditing.reading.image_files import attach_files, dataset_readers
from vct107_bench.auditing.reading.options import ReadOptions
from vct107_bench.auditing.reading.records import read_records
from vct107_bench.auditing.reading.rows import SourceRows
from vct107_bench.auditing.text_column import TextColumn


def read_files(data: str | os.PathLike[str], options: ReadOptions, notes: list[str]) -> SourceRows:
    source = locate_source(data, rules_of(options), ignored=options.out)
    if isinstance(source, Folder):
        return _read_class_folders(source, options, notes)
    if isinstance(source, HuggingFace):
        settings = {"config": options.dataset_config, "encoding": options.encoding}
        return _read_dataset(source.model_copy(update=settings), options, notes)
    return _read_table_file(Path(source.path), options, notes)


def _read_class_folders(source: Folder, options: ReadOptions, notes: list[str]) -> SourceRows:
    if options.has_embeddings or options.columns:
        raise InputError(
            f"{source.path} was read as a folder for each class, and --embeddings and --column need a table. "
            "Name the table's own file."
        )
    _check_out_is_no_class(Path(source.path), options.out)
    photos = list(source.photos(Request(options.out, notes=notes)))
    fields = {"label": "label", "path": "path", "id": "id", "split": "released_side"}
    rows = SourceRows(
        name=Path(source.path).name,
        dates=Dates.of(photo.uploaded for photo in photos),
        cells={
            role: TextColumn.of(getattr(photo, field) for photo in photos) for role, field in fields.items()
        },
        faults=TextColumn.where(
            np.array([photo.fault is not None for photo in photos]), "it is a video or a sidecar file"
        ),
    )
    attach_files(rows, Path(source.path), search=False)
    return rows


def _check_out_is_no_class(folder: Path, out: Path) -> None:
    if not out.is_relative_to(folder) or not out.is_dir() or (out / "report.html").exists():
        return
    suffixes = {*Image.registered_extensions(), ".heic"}
    if any(Path(path).suffix.lower() in suffixes for path, _ in walk(out, set())):
        raise InputError(f"{out} looks like a class, and the audit would write there. Choose another --out.")


def _read_table_file(file: Path, options: ReadOptions, notes: list[str]) -> SourceRows:
    table = open_table(file, rules_of(options).lacks, sheet=options.sheet, encoding=options.encoding)
    columns = match_columns(table.name, table.headings, (), options, notes)
    rows = read_records(table, columns, options, notes)
    stem = Path(file.name.removesuffix(".gz")).stem
    rows.name = file.parent.name if stem.lower() in {"manifest", "metadata"} else stem
    rows.class_names = class_names_of(columns, names_in_schema(table))
    attach_files(rows, options.image_folder or file.parent, search=options.image_folder is None)
    if not (options.has_embeddings or rows.is_log or rows.cells.keys() & {"path", "url"}):
        arrays = list(file.parent.glob("*.npy"))
        if len(arrays) == 1:
            rows.embeddings_file = arrays[0]
            notes.append(f"The embeddings are those of {arrays[0].name}, beside the table.")
    return rows


def _read_dataset(source: HuggingFace, options: ReadOptions, notes: list[str]) -> SourceRows:
    name, table = hub_name(source.path, options.out), source.table(options.out, rules_of(options))
    columns = match_columns(table.name, table.headings, table.image_headings, options, notes)
    table.take_images_from(columns.headings.get("path"), only_inside=name is not None)
    rows = read_records(table, columns, options, notes)
    rows.name = name or _name_of(source)
    rows.class_names = class_names_of(columns, table.class_names)
    rows.public_hosts_only = source.asks_public_hosts_only(options.out)
    rows.image_folder = options.image_folder or source.base_folder(options.out)
    rows.readers = dataset_readers(rows.image_folder, rows["path"])
    if name:
        notes.append(f"The data is {name} on the Hub, at commit {source.base_folder(options.out).name}.")
    return rows


def _name_of(source: FileSource) -> str:
    path = Path(source.path)
    return path.parent.name if "*" in path.name else path.stem
