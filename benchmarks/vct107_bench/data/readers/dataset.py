"""The reader of a Hugging Face dataset with an image column and a label column, in a folder or on the Hub."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from vct107.sources.columns import ColumnRules, owner_columns
from vct107.sources.owners import OwnerSpellings
from vct107.sources.splits import split_named
from vct107.sources.table_photos import GAPS
from vct107.sources.tables.base import as_text
from vct107.utils.console import count, notice, some
from vct107.utils.errors import ImageError, InputError
from vct107.utils.images import MAX_MEGABYTES, read_image_file
from vct107.utils.settings import choices, clean_text
from vct107_bench.data.images import LabelledImages
from vct107_bench.data.readers.files import ImageFile, assemble, with_eval_as_validation

_SAVED = "dataset_dict.json", "state.json"
_MARKER_PATTERNS = (
    *_SAVED,
    "*.parquet",
    "data/*.parquet",
    "metadata.csv",
    "metadata.jsonl",
    "train/metadata.*",
)
_LABEL_TYPES = "int", "uint", "bool", "string", "large_string"


def is_dataset(folder: Path) -> bool:
    """Return whether the folder holds files that mark a Hugging Face dataset."""
    return any(any(folder.glob(pattern)) for pattern in _MARKER_PATTERNS)


def refuse_column(path: str, label_column: str | None) -> None:
    """Raise an error if a label column is named for data that is not a Hugging Face dataset."""
    if label_column:
        raise InputError(f"--label-column is for a Hugging Face dataset, and {path} is none.")


def read(path: str, label_column: str | None) -> LabelledImages:
    """Read a dataset as a task. Rows without a label are skipped, with a notice."""
    import datasets

    splits = {name: split for name, split in _load(path).items() if split_named(name)}
    train = next((split for name, split in splits.items() if split_named(name) == "train"), None)
    if not train:
        raise InputError(f"{path} has no rows in a split named train.")
    image_columns = [name for name, kind in train.features.items() if isinstance(kind, datasets.Image)]
    if len(image_columns) != 1:
        raise InputError(f"{path} needs one column of the type Image, and has {len(image_columns)}.")
    column = _label_column(path, train.features, label_column)
    values = {name: _read_labels(split, column) for name, split in splits.items()}
    found = sorted({value for split in values.values() for value in split} - {None})
    labels = dict.fromkeys(getattr(train.features[column], "names", found))
    code_of = {label: code for code, label in enumerate(labels)}
    others = [name for name in train.features if name not in (column, *image_columns)]
    owner_column = _column_of(
        "owner", [name for name in owner_columns(others) if any(_read_texts(train, name))]
    )
    split_column = _column_of("split", others) if len(splits) == 1 else None
    if owner_column not in (None, "owner"):
        notice(f"{path}: reading the column {owner_column!r} as the images' owners.")
    split_of = with_eval_as_validation({name: split_named(name) or "" for name in splits})
    spellings = OwnerSpellings()
    image_files: dict[str, list[ImageFile]] = defaultdict(list)
    for name, split in splits.items():
        files = split.select_columns(image_columns).cast_column(
            image_columns[0], datasets.Image(decode=False)
        )
        rows = [(row, value) for row, value in enumerate(values[name]) if value in code_of]
        if unlabelled := len(split) - len(rows):
            notice(f"{path}: passed over {count(unlabelled, 'row')} of {name} without a label.")
        owners = [owner and spellings.settled(owner) for owner in _read_texts(split, owner_column)]
        row_splits = _read_splits(path, split, split_column) or [split_of[name]] * len(split)
        for row, value in rows:
            read_bytes = partial(_read_image_bytes, files, row)
            file = ImageFile(f"{name}/{row}", code_of[value], read_bytes, owner=owners[row])
            image_files[row_splits[row]].append(file)
    return assemble(Path(path).resolve().name, [str(value) for value in code_of], image_files)


def _load(path: str) -> Any:
    import datasets

    folder = Path(path)
    if not folder.is_dir() and (folder.exists() or path.startswith((".", "/", "~")) or path.count("/") > 1):
        raise InputError(f"{path} is no folder. Name a folder, or a dataset on the Hugging Face Hub.")
    try:
        if any((folder / name).exists() for name in _SAVED):
            loaded = datasets.load_from_disk(path)
            return loaded if isinstance(loaded, dict) else {"train": loaded}
        return datasets.load_dataset(str(folder.resolve()) if folder.is_dir() else path)
    except Exception as error:  # The Hub's client, datasets and Arrow each raise their own types.
        cause = str(error.__cause__ or error).strip().split("\n")[0]
        what = (
            "cannot be read as a dataset" if folder.is_dir() else "is no folder, nor to be had from the Hub"
        )
        raise InputError(f"{path} {what}: {cause}") from error


def _label_column(path: str, features: Any, asked: str | None) -> str:
    """Return the column that was asked for, or else "label", or else the only `ClassLabel` column."""
    candidates = [
        n for n, kind in features.items() if str(getattr(kind, "dtype", "")).startswith(_LABEL_TYPES)
    ]
    class_label_columns = [name for name in candidates if hasattr(features[name], "names")]
    matches = [name for name in candidates if name == (asked or "label")]
    if not matches and not asked:
        matches = class_label_columns
    if len(matches) != 1:
        raise InputError(f"Name the labels of {path} with --label-column. {choices(asked, candidates)}.")
    return str(matches[0])


def _read_labels(split: Any, column: str) -> list[Any]:
    """Return each row's label, or None for a row without one, which a `ClassLabel` stores as -1."""
    if column not in split.features:
        return [None] * len(split)
    values = list(split[column][:])
    if names := getattr(split.features[column], "names", None):
        return [None if value is None or value < 0 else names[value] for value in values]
    return [None if value == "" else value for value in values]


def _column_of(role: str, headings: list[str]) -> str | None:
    """Return the first column that has one of the names that a build knows for the owner or the split."""
    columns = ColumnRules({}, needs_images=False).match(headings)
    return columns.unsettled[role][0] if role in columns.unsettled else columns.headings.get(role)


def _read_texts(split: Any, column: str | None) -> list[str | None]:
    """Return each row's value as text, or None for a gap."""
    if column is None:
        return [None] * len(split)
    texts = [clean_text(as_text(value)) for value in _read_labels(split, column)]
    return [None if text in GAPS else text for text in texts]


def _read_splits(path: str, split: Any, column: str | None) -> list[str] | None:
    """Return the split that a column gives each row, unless it marks none for training.

    A row without a value trains. One with an unknown value gets the split "", which is not used.
    """
    texts = _read_texts(split, column)
    split_of = with_eval_as_validation({text: split_named(text) or "" for text in texts if text})
    if "train" not in split_of.values():
        return None
    if unknown := [repr(text) for text, named in split_of.items() if not named]:
        notice(
            f"{path}: passed over the rows whose {column} is not train, validation or test: {some(unknown)}."
        )
    return [split_of[text] if text else "train" for text in texts]


def _read_image_bytes(files: Any, row: int) -> bytes:
    (file,) = files[row].values()
    if not file:
        raise ImageError("its row has no image", "missing_file")
    data: bytes = file["bytes"] or read_image_file(Path(file["path"] or ""), MAX_MEGABYTES)
    return data
