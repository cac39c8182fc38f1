"""Detect the kind of source that some data is, and the settings that it needs."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from vct107.sources.base import FileSource
from vct107.sources.columns import ColumnRules
from vct107.sources.dataset_card import read_card
from vct107.sources.dataset_files import METADATA_FILES, SAVED_FILES, parts_named
from vct107.sources.folder import Folder
from vct107.sources.hub import hub_name
from vct107.sources.huggingface import HuggingFace
from vct107.sources.huggingface_table import holds_splits
from vct107.sources.local_files import find_path, location_of, stamp_of
from vct107.sources.manifest import Manifest
from vct107.sources.table_files import ARROW_SUFFIXES, TABLE_SUFFIXES, open_table
from vct107.sources.tables.arrow import ArrowTable
from vct107.sources.tables.workbook import SeveralSheetsError
from vct107.utils.errors import InputError

_RULES = ColumnRules({})
_ROWS_TO_TRY = 50


def detect_source(data: str | os.PathLike[str]) -> FileSource:
    """Return the source that reads a folder, a table, a Hugging Face dataset or a Hub name.

    A relative `data` starts at the current folder. The paths in the result are absolute, so that it can be
    read with any `Request.root`. Raises `InputError` where the data could be read in several ways.
    """
    source = locate_source(data, _RULES)
    if isinstance(source, Manifest):
        with suppress(
            SeveralSheetsError
        ):  # It is a manifest all the same, and reading it asks for the sheet.
            return source.model_copy(update=_settings_for_images(Path(source.path)))
    return source


def locate_source(
    data: str | os.PathLike[str], rules: ColumnRules, ignored: Path | None = None
) -> FileSource:
    """Return the kind and the path of a source, without other settings.

    `rules` tell which of a folder's tables lists the images. The subfolder `ignored` is no class.
    """
    text = os.fspath(data)
    location = location_of(Path.cwd(), text)
    if location.is_dir():
        return _source_in(location.resolve(), rules, ignored)
    location = location.parent.resolve() / location.name  # A table's paths start beside a link to it.
    if location.is_file():
        return _source_of(location)
    if "*" in location.name and any(location.parent.glob(location.name)):
        return HuggingFace(kind="huggingface", path=str(location))
    if name := hub_name(text, Path.cwd()):
        return HuggingFace(kind="huggingface", path=f"hf://datasets/{name}")
    raise InputError(f"There is no {text}. Name a folder, a table, or a dataset on the Hub as owner/name.")


def _source_of(file: Path) -> FileSource:
    is_compressed = file.name.lower().endswith((".csv.gz", ".tsv.gz"))
    if not is_compressed and file.suffix.lower() not in {*TABLE_SUFFIXES, ".txt", ".tab", ".numbers", ""}:
        raise InputError(
            f"{file} is not a table. Name a folder of classes, or a table that lists the images."
        )
    if _holds_images(file):
        return HuggingFace(kind="huggingface", path=str(file))
    return Manifest(kind="manifest", path=str(file))


def _source_in(folder: Path, rules: ColumnRules, ignored: Path | None) -> FileSource:
    tables = [path for path in sorted(folder.glob("[!.~]*")) if path.suffix.lower() in TABLE_SUFFIXES]
    lacking = {table: lacks for table in tables if (lacks := _lacking(table, rules)) is not None}
    labelled_and_dated = [table for table, lacks in lacking.items() if set(lacks) <= {"path"}]
    named = [table for table in lacking if table.stem.lower() == "manifest"]
    splits = {part.split for part in parts_named([table.name for table in labelled_and_dated])}
    are_splits = len(splits - {""}) > 1
    if not named and (are_splits or _is_dataset(folder)):
        return HuggingFace(kind="huggingface", path=str(folder))
    # Class folders may have any table beside them. With one folder or none, the table is all there is.
    subfolders = [path for path in folder.glob("[!.]*/") if path != ignored]
    has_classes = len(subfolders) > 1
    complete = [table for table in labelled_and_dated if not lacking[table]]
    likely = [table for table, lacks in lacking.items() if not has_classes or len(lacks) == 1]
    candidates = named or complete or [table for table in labelled_and_dated if table in likely] or likely
    if len(candidates) > 1:
        names = " and ".join(table.name for table in candidates)
        raise InputError(f"{folder} holds several tables: {names}. Name the one that lists the images.")
    if candidates:
        return _source_of(candidates[0])
    if not subfolders:
        raise InputError(f"{folder} holds no table, and no folder for each class, as in cat/2010/a.jpg.")
    return Folder(kind="folder", path=str(folder))


def _is_dataset(folder: Path) -> bool:
    if any((folder / name).is_file() for name in SAVED_FILES) or read_card(folder).get("configs"):
        return True
    for name in METADATA_FILES:
        if any(folder.glob(f"*/{name}")) or any(folder.glob(f"data/*/{name}")):
            return True
        if (folder / name).is_file() and holds_splits(folder):
            return True
    first_files = (min(folder.glob(f"{above}[!.]*.parquet"), default=None) for above in ("", "*/"))
    return any(file and (file.parent.name == "data" or _holds_images(file)) for file in first_files)


def _holds_images(file: Path) -> bool:
    return file.suffix.lower() in ARROW_SUFFIXES and bool(ArrowTable(file).image_headings)


def _lacking(file: Path, rules: ColumnRules) -> list[str] | None:
    """Return the needed columns that a table lacks, or None for a JSON file that is no table."""
    try:
        return rules.lacks(open_table(file, rules.lacks).headings)
    except SeveralSheetsError:
        return []
    except InputError:
        return None if file.suffix.lower() == ".json" else ["label", "uploaded", "path"]


def _settings_for_images(file: Path) -> dict[str, object]:
    """Find where a table's paths start, or the embeddings that stand in for its images."""
    table = open_table(file, _RULES.lacks)
    columns = _RULES.match(table.headings)
    arrays = sorted(file.parent.glob("*.npy"))
    if columns.unsettled == {"path": []} and len(arrays) == 1:
        return {"embeddings": str(arrays[0])}
    unused = columns.passed_over.get("path", [])
    heading = columns.headings.get("path") or (unused[0] if len(unused) == 1 else None)
    if heading is None:
        return {}
    cells = (table.text(record, heading) for record in islice(table.records(), _ROWS_TO_TRY))
    paths = [cell.replace("\\", "/") for cell in cells if cell]
    settings: dict[str, object] = {"columns": {"path": heading}} if unused else {}
    folder = find_image_folder(file.parent, paths)
    if folder == file.parent:
        return settings
    return settings | {"image_folder": str(folder)} if folder else {}


def find_image_folder(table_folder: Path, paths: list[str]) -> Path | None:
    """Return where some of a table's paths start: at its own folder, or else at just one that is near."""
    if _has_any(table_folder, paths):
        return table_folder
    nearby = {*table_folder.glob("[!.]*/"), table_folder.parent, Path.cwd().resolve()}
    found = [folder for folder in nearby if _has_any(folder, paths)]
    return found[0] if len(found) == 1 else None


def _has_any(folder: Path, paths: list[str]) -> bool:
    return any(stamp_of(find_path(folder, path)) for path in paths)
