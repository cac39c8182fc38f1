"""Find which files of a Hugging Face dataset hold its rows, and which split each is of."""

import posixpath
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from vct107.sources.dataset_card import CARD_FILE, read_card
from vct107.sources.local_files import stamp_of, walk
from vct107.sources.splits import SPLITS, split_in_name
from vct107.utils.errors import InputError
from vct107.utils.files import read_json

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
SAVED_FILES = ("dataset_dict.json", "state.json")  # What `save_to_disk` writes for several splits, or one.

# The files that hold the rows are those of the first kind that the dataset has.
_ROW_FILE_PATTERNS = (METADATA_FILES, ("*.parquet", "*.pq"), ("*.arrow",), ("*.csv", "*.tsv", "*.jsonl"))
_SHARD = re.compile(r"data/(\w+)-\d{5}-of-\d{5}")  # As `push_to_hub` names the files of any split.
_MAX_SAVED_MEGABYTES = 10


class Part(NamedTuple):
    """Describe one file of a dataset's rows."""

    path: str  # From the dataset's folder.
    split: str  # Empty where the dataset does not say.


class SeveralConfigsError(InputError):
    """A dataset has several configs and no default. `configs` names them."""

    configs: list[str]


def parts_in(folder: Path, config: str | None, name: str, excluded: set[Path]) -> list[Part]:
    """Return the files of rows in order: by split as the dataset lists them, and then by name."""
    if any((folder / file).is_file() for file in SAVED_FILES):
        return _saved_parts(folder)
    paths = [path for path, _ in walk(folder, excluded)]
    if declared := declared_splits(folder, config, name):
        parts = [
            Part(path, _standard_split_name(split))
            for split, patterns in declared.items()
            for path in _row_files([p for p in paths if any(fnmatchcase(p, each) for each in patterns)])
        ]
    else:
        parts = parts_named(
            _row_files([path for path in paths if not config or path.startswith(f"{config}/")])
        )
    if not parts:
        raise InputError(
            f"{name} has no Parquet files and no metadata.csv or metadata.jsonl"
            f"{f' for the config {config!r}' if config else ''}. Archives and loading scripts are not read: "
            "load such a dataset yourself, and `save_to_disk` it. "
            'For class folders, set source.kind = "folder".'
        )
    return parts


def parts_named(paths: list[str]) -> list[Part]:
    """Give each file the split that its path names, and order them as train, validation, test."""
    parts = [Part(path, _split_in(path)) for path in paths]
    order = {split: index for index, split in enumerate(SPLITS)}
    return sorted(parts, key=lambda part: (order.get(part.split, len(order)), part.path))


def declared_splits(folder: Path, config: str | None, name: str) -> dict[str, list[str]]:
    """Return the patterns of each split's files, if the dataset's card lists configs."""
    try:
        entry = _config_entry(read_card(folder).get("configs") or [], config, name)
        if entry is None:
            return {}
        files = entry.get("data_files") or "*"
        if isinstance(files, list) and isinstance(files[0], dict):
            files = {each["split"]: each["path"] for each in files}
        return {
            str(split): _patterns(entry.get("data_dir") or "", paths)
            for split, paths in (files if isinstance(files, dict) else {"": files}).items()
        }
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name}: the `configs` in {CARD_FILE} are not in the Hub's form.") from error


def _config_entry(entries: list[dict[str, Any]], config: str | None, name: str) -> dict[str, Any] | None:
    by_name = {str(entry.get("config_name", "default")): entry for entry in entries}
    defaults = [key for key, entry in by_name.items() if entry.get("default") or key == "default"]
    if not by_name:
        return None
    if config in by_name:
        return by_name[config]
    if config is None and (defaults or len(by_name) == 1):
        return by_name[(defaults or list(by_name))[0]]
    problem = "several configs" if config is None else f"no config {config!r}"
    error = SeveralConfigsError(f"{name} has {problem}. Set source.config to one of: {', '.join(by_name)}.")
    error.configs = list(by_name)
    raise error


def _patterns(data_dir: str, paths: str | list[str]) -> list[str]:
    """Respell globs for `fnmatch`, whose star crosses folders."""
    globs = [paths] if isinstance(paths, str) else paths
    return [posixpath.normpath(posixpath.join(data_dir, glob)).replace("**/", "*") for glob in globs]


def _row_files(paths: list[str]) -> list[str]:
    tables = [
        path for path in paths if path.endswith((".csv", ".tsv", ".jsonl", ".parquet", ".pq", ".arrow"))
    ]
    for kind in _ROW_FILE_PATTERNS:
        if found := [p for p in tables if any(fnmatchcase(posixpath.basename(p), each) for each in kind)]:
            return found
    return []


def _saved_parts(folder: Path) -> list[Part]:
    several, one = SAVED_FILES
    try:
        splits = _read_saved(folder / several)["splits"] if (folder / several).is_file() else [""]
        parts = [
            Part(posixpath.join(split, file["filename"]), _standard_split_name(split))
            for split in dict.fromkeys(splits)
            for file in _read_saved(folder / split / one)["_data_files"]
        ]
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder} is not all that `save_to_disk` wrote ({error}). Save it again."
        ) from error
    if not parts:
        raise InputError(f"{folder} lists no files of rows in its {one}. Save it again.")
    if missing := next((part.path for part in parts if not stamp_of(folder / part.path)), None):
        raise InputError(f"{folder} lacks the file {missing!r:.100}, which its {one} lists. Save it again.")
    return list(dict.fromkeys(parts))


def _read_saved(file: Path) -> dict[str, Any]:
    if file.stat().st_size > _MAX_SAVED_MEGABYTES * 1e6:
        raise InputError(f"{file} is past the limit of {_MAX_SAVED_MEGABYTES} MB. Save the dataset again.")
    return read_json(file)


def _split_in(path: str) -> str:
    if shard := _SHARD.match(path):
        return _standard_split_name(shard[1])
    return next((split for part in path.split("/") if (split := split_in_name(part))), "")


def _standard_split_name(name: str) -> str:
    return split_in_name(name) or name
