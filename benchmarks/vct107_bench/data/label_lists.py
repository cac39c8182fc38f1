"""The lists of images to label that an audit writes into its folder, and that people fill in.

A spreadsheet turns an id such as `007` into 7, and a long one into 1.2E+18. So each row also has a key, which
is made from the id and which a spreadsheet leaves alone.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vct107.labels.audit_labels import LABELS_FILE, read_page_labels
from vct107.sources.labels import case_key
from vct107.sources.table_files import WORKBOOK_SUFFIXES, Row, read_rows
from vct107.sources.tables.base import column_name
from vct107.sources.tables.delimited import DelimitedTable
from vct107.utils.errors import InputError
from vct107.utils.files import digest, write_bytes
from vct107.utils.settings import clean_text
from vct107.utils.spreadsheet import as_csv
from vct107.utils.url_secrets import without_secrets
from vct107_bench.utils.text import without_controls

SAMPLE_FILE = "sample_to_label.csv"
CHOSEN_FILE = "chosen_to_label.csv"
COLUMNS = ("id", "path", "date", "period", "key", "label")

_NO_ANSWER = {"?", "??", "???", "-", "n/a", "#n/a", "na", "nan", "null", "none", "unlabelled", "unlabeled"}
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0+)?")


class LabelList(NamedTuple):
    """What one list says of the images at hand."""

    labels: dict[str, str]  # By id, in the file's order. The label is "" where none has been typed yet.
    unknown: int  # The number of labels for images that are not at hand.


def read_labels(folder: Path, ids: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """Return the labels that were typed into an audit's two lists or given in the annotation page, by id.

    A label that differs from one of `classes` only in case or spacing is spelled as that class. Any other is
    a new class.

    Examples
    --------
    >>> read_labels(Path("audit"), ["007", "008"], ["cat", "dog"])
    {'007': 'cat'}
    """
    return typed_labels(*read_lists(folder, ids, classes))


def read_lists(folder: Path, ids: Iterable[str], classes: Sequence[str]) -> tuple[LabelList, LabelList]:
    """Return the random sample and the images chosen for retraining. A list that is missing is empty."""
    paths = folder / SAMPLE_FILE, folder / CHOSEN_FILE
    if not any(map(_saved_as, paths)):
        return LabelList({}, 0), LabelList({}, 0)
    finder, speller = _IdFinder(ids), _Speller(classes)
    sample, chosen = (_read_list(path, finder, speller) for path in paths)
    for image, label in chosen.labels.items():
        if label and sample.labels.get(image, "") not in ("", label):
            raise InputError(
                f"The image {image!r} is {sample.labels[image]!r} in {paths[0]}, but {label!r} in "
                f"{paths[1]}. Give it one label."
            )
    _add_page_labels(folder / LABELS_FILE, sample, chosen, speller)
    return sample, chosen


def listed_ids(folder: Path, ids: Iterable[str]) -> set[str]:
    """Return every id that the lists or the page's labels may stand for, of what may be millions.

    It goes through `ids` only if a spreadsheet has changed a row's id, or a row or its key was deleted.
    """
    files = [file for name in (SAMPLE_FILE, CHOSEN_FILE) for file in _saved_as(folder / name)]
    rows = [row.values for file in files for row in read_rows(file, [["id"], ["label"]], ["key"])]
    changed = [row for row in rows if row.get("key", "").lower() != key_of(row["id"])]
    listed = {row["id"] for row in rows}
    keys = {row.get("key", "").lower() for row in changed} | (
        read_page_labels(folder).keys() - map(key_of, listed)
    )
    if keys:
        numbers = {_as_number(row["id"]) for row in changed}
        listed |= {image for image in ids if key_of(image) in keys or _as_number(image) in numbers}
    return listed


def typed_labels(*lists: LabelList) -> dict[str, str]:
    """Return the labels that are not empty, by id."""
    return {image: label for each in lists for image, label in each.labels.items() if label}


def append_to_list(path: Path, images: Sequence[Mapping[str, str]], classes: Sequence[str]) -> None:
    """Add rows to a list, with its own columns and delimiter. Every byte that it holds stays as it is.

    Each of `images` has an `id`, a `path`, a `date` and a `period`.
    """
    if not images:
        return
    if _has_content(path):
        table = DelimitedTable(path, _missing_columns, "utf-8")
        columns, delimiter = [column_name(heading) for heading in table.headings], table.delimiter
        start = path.read_bytes()
        if not start.endswith((b"\n", b"\r")):
            start += b"\n"
    else:
        columns, delimiter = list(COLUMNS), ","
        # Excel opens a file as UTF-8, and saves it so, only if it starts with a byte order mark.
        texts = [*classes, *(text for image in images for text in image.values())]
        start = (",".join(COLUMNS) + "\n").encode("utf-8" if "".join(texts).isascii() else "utf-8-sig")
    rows = [{**image, "key": key_of(image["id"])} for image in images]
    lines = [delimiter.join(_cell(row.get(column, "")) for column in columns) + "\n" for row in rows]
    write_bytes(path, start + "".join(lines).encode())


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _saved_as(path: Path) -> list[Path]:
    """Return the files of a list: itself, and any workbook of its name, as a spreadsheet offers to save."""
    files = [path, *(path.with_suffix(suffix) for suffix in sorted(WORKBOOK_SUFFIXES))]
    return [file for file in files if _has_content(file)]


def _missing_columns(headings: Sequence[str]) -> list[str]:
    return [name for name in ("id", "label") if name not in map(column_name, headings)]


def _cell(text: str) -> str:
    """Return text as a quoted cell that is no formula. An empty cell has no quotes, to be typed into."""
    return as_csv([without_controls(without_secrets(text))], []).rstrip("\n") if text else ""


def key_of(image: str) -> str:
    """Return the key that stands for an image's id in the lists and in the annotation page."""
    return f"k{digest(image)}"


def _as_number(text: str) -> str:
    """Spell a whole number as a spreadsheet does, and leave other text as it is."""
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


class _IdFinder:
    """Finds the image that a row stands for, by its key or else by its id."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {key_of(image): image for image in self._ids}

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        images = defaultdict(list)
        for image in self._ids:
            images[_as_number(image)].append(image)
        return images

    def find(self, path: Path, row: Row) -> str | None:
        """Return the id, or None for an image that is no longer in the data."""
        key, image = row.values.get("key", "").lower(), row.values["id"]
        if image in self._ids and key == key_of(image):
            return image
        if re.fullmatch(r"k[0-9a-f]{16}", key):
            return self._by_key.get(key)
        matches = self._by_number.get(_as_number(image), [])
        if len(matches) == 1:
            return matches[0]
        if not row.values["label"]:
            return None
        raise InputError(
            f"{path}, {row.place}: the row has no key, and its id {image!r} fits "
            f"{'several images' if matches else 'no image'}. A spreadsheet may have changed it. Put back the "
            "column `key`, or move the label into the data itself."
        )


class _Speller:
    """Spells each typed label as the class that it means. A new class keeps its first spelling."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes: defaultdict[str, list[str]] = defaultdict(list)
        for name in classes:
            self._classes[self._plain(name)].append(name)

    @staticmethod
    def _plain(label: str) -> str:
        folded = unicodedata.normalize("NFKC", clean_text(label)).casefold()
        return _as_number(" ".join(folded.replace("_", " ").split()).rstrip("."))

    def spell(self, typed: str, where: str) -> str:
        label = " ".join(clean_text(typed).split())
        plain = self._plain(label)
        if plain not in self._classes and (not plain or plain in _NO_ANSWER):
            return ""
        names = self._classes.setdefault(plain, [label])
        if label in names:
            return label
        if len(names) > 1:
            names = [name for name in names if case_key(name) == case_key(label)]
        if len(names) != 1:
            options = " or ".join(map(repr, self._classes[plain]))
            raise InputError(f"{where}: {label!r} may be the class {options}. Spell it as one.")
        return names[0]


def _add_page_labels(path: Path, sample: LabelList, chosen: LabelList, speller: _Speller) -> None:
    """Enter the labels that were given in the annotation page into the lists.

    An image in both lists counts for the sample only once the sample has been answered down to it. Until
    then it has its label because it was chosen.
    """
    given, typed = read_page_labels(path.parent), typed_labels(sample, chosen)
    is_in_order = True
    for image in {**sample.labels, **chosen.labels}:
        answer = given.get(key_of(image))
        is_in_order = is_in_order and (answer is not None or image in typed)
        if not (label := speller.spell(answer or "", str(path))):
            continue
        if typed.get(image, label) != label:
            raise InputError(
                f"The image {image!r} is {typed[image]!r} in a list of {path.parent}, but was labelled "
                f"{label!r} in the annotation page. Give it one label."
            )
        if image in chosen.labels:
            chosen.labels[image] = label
        if image in sample.labels and (is_in_order or image not in chosen.labels):
            sample.labels[image] = label


def _read_list(path: Path, finder: _IdFinder, speller: _Speller) -> LabelList:
    labels: dict[str, str] = {}
    unknown = 0
    for file in _saved_as(path):
        for row in read_rows(file, [["id"], ["label"]], ["key"]):
            image = finder.find(file, row)
            if image is None:
                unknown += bool(row.values["label"])
                continue
            label, earlier = speller.spell(row.values["label"], f"{file}, {row.place}"), labels.get(image, "")
            if label and earlier not in ("", label):
                raise InputError(
                    f"{file}, {row.place}: the image {image!r} is {label!r} here, but {earlier!r} in another "
                    f"row or in {path.name}. Give it one label."
                )
            labels[image] = label or earlier
    return LabelList(labels, unknown)
