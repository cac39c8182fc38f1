"""Convert any table's rows to `Photo` rows. A first pass learns what only the whole table can tell."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vct107.sources.base import Photo, Request, id_of, normalised_path
from vct107.sources.columns import Columns, owner_columns, recipe_line
from vct107.sources.date_column import DateColumn
from vct107.sources.dates import DateOrder
from vct107.sources.embeddings import EmbeddingHashes
from vct107.sources.labels import class_names
from vct107.sources.local_files import find_path, stamp_of
from vct107.sources.owners import OwnerSpellings
from vct107.sources.splits import sides_of, split_named
from vct107.sources.tables.base import EmbeddedImage, Record, Table, as_text, column_name, unique_headings
from vct107.utils.console import count, notice, some
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.settings import clean_text

# How R, pandas, SQL and spreadsheets write a gap. A label or an id is text whatever it spells.
MISSING_VALUES = {"NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"}
GAPS = MISSING_VALUES | {"", "-"}  # "-" is exiftool's mark of a missing tag.
ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
URL = re.compile("https?://", re.IGNORECASE)
FOOTER = re.compile(r"(?:grand |sub)?totals?:?|sum:?|```", re.IGNORECASE)
MAX_CELL_CHARACTERS = 2000

_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


class _Row(NamedTuple):
    record: Record
    values: dict[str, str]  # By role, without gaps.
    image: EmbeddedImage | None


class TablePhotos:
    """Yield a `Photo` for each row of a table. It can be iterated once.

    `folder` is where paths start. A dataset that `is_published` cannot be mended by its user, so a row
    without a label is rejected, where one's own table is refused.
    """

    def __init__(
        self,
        table: Table,
        columns: Columns,
        request: Request,
        *,
        folder: Path,
        embeddings_file: Path | None,
        date_order: DateOrder | None,
        is_published: bool = False,
    ) -> None:
        self._table, self._columns, self._request = table, columns, request
        self._folder, self._is_published = folder, is_published
        self._missing_values = MISSING_VALUES if request.from_format_1 else GAPS
        self._headings = dict(columns.headings)
        self._hashes = EmbeddingHashes(embeddings_file) if embeddings_file else None
        self._dates = DateColumn(table.name, self._headings["uploaded"], date_order)
        # A column of years beside the dates is taken to repeat them, and checked for that.
        years = [heading for heading in self._other_headings() if column_name(heading) == "year"]
        self._year_heading = years[0] if years and "uploaded" in columns.guessed else None
        self._new_ids: Counter[str] = Counter()  # By what was wrong with the given one.
        self._owners = OwnerSpellings()
        self._too_long: set[str] = set()
        self._footers: set[str] = set()

    def __iter__(self) -> Iterator[Photo]:
        self._first_pass()
        self._others = self._other_headings()
        self._announce_columns()
        for index, row in enumerate(self._rows()):
            yield self._photo(index, row)
        self._dates.finish(self._request, self._year_heading)
        self._note_new_ids()
        if self._footers:
            notice(f"collect: passed over totals or marks that list no image: {some(sorted(self._footers))}.")
        if self._too_long:
            notice(f"collect: cells too long to keep were left out of {some(sorted(self._too_long))}.")

    def _rows(self) -> Iterator[_Row]:
        for record in self._table.records():
            values, image, is_blank = {}, None, True
            for role, heading in self._headings.items():
                if isinstance(cell := record.cells.get(heading), EmbeddedImage):
                    image, is_blank = cell, False
                elif text := clean_text(written := self._table.text(record, heading)):
                    is_blank = False
                    if text not in self._missing_values or role in {"label", "id"}:
                        # The file system knows a path as it was written.
                        values[role] = written.rstrip("\0") if role == "path" else text
            if not (is_blank or image) and is_footer(record, values):
                self._footers.add(record.position)
            elif not is_blank:
                self._resolve_path(record, values)
                yield _Row(record, values, image)

    def _resolve_path(self, record: Record, values: dict[str, str]) -> None:
        """Make `path` a path from the image folder, or the row's `url` if that is what it holds."""
        if "path" not in values:
            return
        path = values.pop("path")
        if not URL.match(path):
            path = path.replace("\\", "/")
            values["path"] = path if path.startswith("/") else record.folder + path
        elif values.setdefault("url", clean_text(path)) != clean_text(path):
            options = [self._headings["path"], self._headings["url"]]
            raise InputError(
                f"{self._table.name}, {record.position}: {options[0]} and {options[1]} hold different URLs. "
                "Name the image's in the recipe:\n"
                f'[source.columns]\npath = ""\n{recipe_line("url", options)}'
            )

    def _first_pass(self) -> None:
        """Check every row, and settle the labels' spellings, the splits, the date order and repeated ids."""
        labels: Counter[str] = Counter()
        splits: dict[str, str] = {}  # With the position of each one's first row.
        ids, files = array("q"), array("q")
        for index, row in enumerate(self._rows()):
            self._check(index, row)
            self._dates.survey(row.values.get("uploaded", ""))
            labels[row.values.get("label", "")] += 1
            if self._request.tombstones.cover({"owner": row.values.get("owner")}):
                self._owner(row)  # The spelling that was removed comes first, so it stands for the others.
            if "label" in row.values and (split := self._split(row)):
                splits.setdefault(split, row.record.position)
            if "id" in self._headings:
                ids.append(hash(self._id_scope(index, row)))
                files.append(hash(self._image_identity(index, row)))
        self._check_count(labels.total())
        self._check_owners()
        del labels[""]
        self._class_of = class_names(labels, self._request)
        self._side_of = self._sides(splits)
        self._takes_new_id = _differs_from_first(ids, files)

    def _check(self, index: int, row: _Row) -> None:
        empty = None
        if "label" not in row.values and not self._is_published:
            empty = self._headings["label"]
        elif not (self._hashes or self._is_published or row.image or row.values.keys() & {"path", "url"}):
            empty = " or ".join(self._headings[role] for role in ("path", "url") if role in self._headings)
        if empty:
            raise InputError(
                f"{self._table.name}, {row.record.position}: {empty} is empty. Fill it in, or delete the row."
            )
        if self._hashes and (fault := self._hashes.fault(index)):
            raise InputError(
                f"{self._hashes.file}: row {index}, counting from 0, {fault}. "
                f"It belongs to {self._table.name}, {row.record.position}. "
                "Compute it again, or delete the row from both."
            )

    def _check_count(self, rows: int) -> None:
        if not rows:
            raise InputError(f"{self._table.name} lists no photos. Add a row for each.")
        if self._hashes and self._hashes.rows != rows:
            raise InputError(
                f"{self._hashes.file} has {count(self._hashes.rows, 'row')}, and {self._table.name} has "
                f"{rows:,}. source.embeddings needs one row for each row of the table, in the same order."
            )

    def _check_owners(self) -> None:
        """Refuse an empty column of owners beside a filled one, which the split would then ignore."""
        others = owner_columns(self._other_headings())
        if self._request.from_format_1 or "owner" not in self._headings or not others:
            return
        if any("owner" in row.values for row in self._rows()):
            return
        for heading in others:
            if any(self._table.text(record, heading) not in GAPS for record in self._table.records()):
                raise InputError(
                    f"{self._table.name}: {self._headings['owner']!r} is empty, and {heading!r} may hold the "
                    f"owner. Say so in the recipe:\n[source.columns]\n{recipe_line('owner', [heading, ''])}"
                )

    def _split(self, row: _Row) -> str:
        if "split" in self._headings:
            return row.values.get("split", "")
        return "" if "split" in self._columns.turned_off else row.record.split

    def _sides(self, splits: dict[str, str]) -> dict[str, str]:
        """Return "train" or "test" for each name of a split, or nothing if the table has no usable split."""
        unknown = [name for name in splits if not split_named(name)]
        # A column named `set` may hold anything.
        if unknown and len(unknown) == len(splits) and "split" in self._columns.guessed:
            del self._headings["split"]
            return {}
        if len(splits) == 1 and "split" not in self._headings:
            return {}
        if unknown and not self._request.from_format_1:
            raise InputError(
                f"{self._table.name}, {splits[unknown[0]]}: the split {unknown[0]!r:.60} is not train, "
                "validation or test. Correct it, or have vct107 draw its own split:\n"
                '[source.columns]\nsplit = ""'
            )
        return sides_of(splits, self._request)

    def _id_scope(self, index: int, row: _Row) -> object:
        """Return the key under which an id should name one image only.

        Our own column `id` may name one image under two labels, which the label stage then rejects.
        """
        if "id" not in row.values:
            return index
        if "id" in self._columns.guessed or self._is_published:
            return row.values["id"]
        return row.values.get("label", "").lower(), row.values["id"]

    def _image_identity(self, index: int, row: _Row) -> str:
        """Return what tells the row's image from others, whatever its id."""
        if row.image:
            return row.image.digest
        if "path" in row.values:
            return normalised_path(row.values["path"])
        return row.values.get("url") or (self._hashes[index] if self._hashes else row.record.position)

    def _id(self, index: int, row: _Row) -> str:
        if given := row.values.get("id"):
            is_rounded = bool(ROUNDED_NUMBER.fullmatch(given))
            if self._request.from_format_1 or not (is_rounded or self._takes_new_id[index]):
                return given
            self._new_ids["a spreadsheet rounded" if is_rounded else "an earlier image has"] += 1
        return id_of(row.values["path"]) if "path" in row.values else digest(self._image_identity(index, row))

    def _owner(self, row: _Row) -> str | None:
        owner = row.values.get("owner")
        return self._owners.settled(owner) if owner and not self._request.from_format_1 else owner

    def _photo(self, index: int, row: _Row) -> Photo:
        record, values, image = row
        year = self._table.text(record, self._year_heading) if self._year_heading else ""
        uploaded, detail = self._dates.read(
            values.get("uploaded", ""), record.position, year if year.isdigit() else None
        )
        fault = "bad_date" if detail else None
        path, stamp = values.get("path"), None
        if image:
            path, stamp = image.path, f"{image.size_bytes}:{image.digest}"
        elif path:
            stamp = stamp_of(find_path(self._folder, path))
        if "label" not in values:
            fault, detail = "no_label", record.position
        elif not (path or self._hashes or "url" in values):
            fault, detail = "missing_file", record.position
        return Photo(
            label=self._class_of.get(values.get("label", ""), ""),
            id=self._id(index, row),
            uploaded=uploaded,
            path=path,
            stamp=stamp,
            url=values.get("url"),
            owner=self._owner(row),
            topic=values.get("topic"),
            license=values.get("license"),
            page_url=values.get("page_url"),
            attribution=values.get("attribution"),
            released_side=self._side_of.get(self._split(row)),
            other_columns=self._other_columns(record),
            embedding_row=str(index) if self._hashes else None,
            embedding_sha256=self._hashes[index] if self._hashes else None,
            fault=fault,
            detail=detail,
        )

    def _other_headings(self) -> list[str]:
        used = {"", *self._headings.values()}
        return [heading for heading in unique_headings(self._table.headings) if heading not in used]

    def _other_columns(self, record: Record) -> str | None:
        kept = {}
        for heading in self._others:
            value = record.cells.get(heading)
            text = _to_json(value) if isinstance(value, list | dict) else as_text(value)
            if len(text) > MAX_CELL_CHARACTERS:
                self._too_long.add(heading)
            elif text and not isinstance(value, bytes):
                kept[heading] = text
        return _to_json(kept) if kept else None

    def _announce_columns(self) -> None:
        guessed = [role for role in self._headings if role in self._columns.guessed]
        if read_as := ", ".join(f"{self._headings[role]!r} as {role}" for role in guessed):
            notice(f"collect: reading the column {read_as}. [source.columns] changes that.")
        if "owner" in guessed:
            notice('collect: owners are published in the release. With owner = "" there, none is read.')
        if self._others:
            notice(f"collect: other columns stay with their rows: {some(self._others)}.")
        for role, options in self._columns.passed_over.items():
            notice(f"collect: no column is read as {role}. In [source.columns]: {recipe_line(role, options)}")

    def _note_new_ids(self) -> None:
        for cause, rows in sorted(self._new_ids.items()):
            self._request.notes.append(
                f"{count(rows, 'row')} had an id that {cause}. Each got a new id, from its image."
            )


def is_footer(record: Record, roles: Collection[str]) -> bool:
    """Tell whether a row only sums up or closes the table. `total` may also be the class of an image."""
    if ("label" in roles) + ("uploaded" in roles) + ("path" in roles or "url" in roles) > 1:
        return False
    return bool(FOOTER.fullmatch(next(filter(None, map(as_text, record.cells.values())), "")))


def _differs_from_first(keys: "array[int]", values: "array[int]") -> bytes:
    """Tell for each row whether the first row with its key has another value. Hashes keep it small."""
    _, first, key_of_row = np.unique(np.asarray(keys), return_index=True, return_inverse=True)
    return bytes((np.asarray(values) != np.asarray(values)[first[key_of_row]]).tobytes())
