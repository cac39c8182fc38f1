"""Decide which column of a table plays which role: by our name, by a usual name, or by `source.columns`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

from vct107.sources.tables.base import Table, column_name
from vct107.utils.errors import InputError

ROLES = (
    "label",
    "uploaded",
    "path",
    "url",
    "id",
    "owner",
    "split",
    "topic",
    "license",
    "page_url",
    "attribution",
)

# No usual name is longer, and `_comparison_key` takes time by the square of the length.
_MAX_KEY_CHARACTERS = 200
_LOCATIONS = ("path", "url")
_REQUIRED_ROLE_MEANINGS = {
    "label": "the class",
    "uploaded": "the date",
    "path": "the image's file",
    "url": "its URL",
}

# Names are compared without case or punctuation. A role's list counts only if no earlier one has a match.
# Left out on purpose: `camera` and `site` are no owners, and a file's own times do not date its image.
USUAL_NAMES: Mapping[str, Sequence[str]] = {
    "label": (
        "class class_name class_label category category_name label_name labels species fine_label "
        "coarse_label",
        "target ground_truth true_label class_id category_id label_id",
    ),
    "uploaded": (
        "date datetime timestamp datetime_original date_taken taken taken_at capture_date capture_time "
        "date_captured captured captured_at created created_at create_date date_created creation_date "
        "upload_date date_upload date_uploaded uploaded_at photo_date image_date event_date observed_on "
        "acquisition_date",
        "time year",
    ),
    "path": (
        "file file_name file_path source_file image_path img_path image_file image_name image_file_name "
        "img_name photo_path relative_path rel_path full_path fname",
        "image img photo picture",
    ),
    "url": ("image_url img_url photo_url picture_url download_url file_url image_link", ""),
    "id": ("image_id img_id photo_id picture_id", "uuid"),
    "owner": (
        "author photographer artist creator uploader owner_id owner_name",
        "author_id photographer_id artist_id creator_id uploader_id",
        "author_name photographer_name artist_name creator_name uploader_name",
        "user user_id user_name",
    ),
    "split": ("split_name data_split dataset_split", "subset partition set"),
}
# exiftool writes all of these. The first is the one that its users mean.
_EXIFTOOL = {"sourcefile": {"filename", "filepath"}, "datetimeoriginal": {"createdate", "datecreated"}}


@dataclass
class Columns:
    """Say which column of a table plays which role, and the roles that are still in doubt."""

    headings: dict[str, str] = field(default_factory=dict)  # By role.
    guessed: set[str] = field(default_factory=set)  # The roles that were found by a usual name.
    unsettled: dict[str, list[str]] = field(default_factory=dict)  # Roles with no or several candidates.
    passed_over: dict[str, list[str]] = field(default_factory=dict)  # Candidates that a role did not take.
    turned_off: set[str] = field(default_factory=set)  # The roles that the user asked not to read.

    def check(self, table: Table) -> None:
        """Raise `InputError` unless each role has one column, and show the lines that would settle it."""
        position = ", ".join(filter(None, [table.name, table.header_position]))
        if not (found := ", ".join(filter(None, [*table.image_headings, *table.headings]))[:400]):
            raise InputError(
                f"{position}: there is no header (found: nothing). The table needs a class, a date and an "
                "image for each row, in named columns. In text, part them with commas, semicolons or tabs."
            )
        for role, heading in self.headings.items():
            if heading not in (*table.headings, *table.image_headings):
                raise InputError(
                    f"{position}: source.columns.{role}: no column is {heading!r} (found: {found})."
                )
            if table.headings.count(heading) > 1:
                raise InputError(f"{position}: two columns are named {heading}. Rename or delete one.")
        if self.unsettled:
            lines = "\n".join(recipe_line(role, options) for role, options in self.unsettled.items())
            raise InputError(
                f"{position}: {self._problems()} (found: {found}). Name the right column in the recipe:\n"
                f"[source.columns]\n{lines}"
            )

    def _problems(self) -> str:
        problems = [problem(role, options) for role, options in self.unsettled.items() if options]
        missing = [_REQUIRED_ROLE_MEANINGS[role] for role, options in self.unsettled.items() if not options]
        if missing:
            problems.append(f"no column is known to hold {' or '.join(missing)}")
        return "; ".join(problems)


@dataclass(frozen=True)
class ColumnRules:
    """Match a table's headings to roles, by the recipe's `source.columns` and by usual names."""

    roles: ClassVar[Sequence[str]] = ROLES
    usual_names: ClassVar[Mapping[str, Sequence[str]]] = USUAL_NAMES

    named: Mapping[str, str]  # `source.columns`. An empty heading turns the role off.
    needs_images: bool = True
    from_format_1: bool = False

    def lacks(self, headings: Sequence[str]) -> list[str]:
        """Return the needed roles for which a row has no candidate, were it the header."""
        columns = self.match(headings)
        absent = [role for role, heading in columns.headings.items() if heading not in headings]
        return absent + [role for role, options in columns.unsettled.items() if not options]

    def match(self, headings: Sequence[str], image_headings: Sequence[str] = ()) -> Columns:
        """Give each role its column. A column of `image_headings` comes before any other as the `path`."""
        all_headings = [*headings, *image_headings]
        options = {role: _spelled_like(name, all_headings) for role, name in self.named.items()}
        claimed = {heading for found in options.values() for heading in found}
        free = [heading for heading in dict.fromkeys(headings) if heading not in claimed]
        for role in self.roles:
            options.setdefault(role, [heading for heading in free if column_name(heading) == role])
        if image_headings and "path" not in self.named:
            options["path"] = _by_usual_name(self.usual_names["path"], image_headings) or list(image_headings)
        columns = Columns(turned_off={role for role, name in self.named.items() if not name})
        self._add_usual_names(options, free, columns)
        for group in self.needed:
            self._share_a_column(group, options, headings, columns)
        for role, found in options.items():
            if len(found) == 1:
                columns.headings[role] = found[0]
            elif found:
                columns.unsettled[role] = found
        return columns

    @property
    def needed(self) -> list[tuple[str, ...]]:
        """The groups of roles of which a table needs one each."""
        return [("label",), ("uploaded",), _LOCATIONS] if self.needs_images else [("label",), ("uploaded",)]

    def _add_usual_names(self, options: dict[str, list[str]], free: list[str], columns: Columns) -> None:
        # A table with our own names for all that is needed can do without a second location or an unclear id.
        # An unclear owner or split is never passed over, since that would leak between training and test.
        has_location = any(options[role] for role in _LOCATIONS)
        has_our_names = not self.named and has_location and bool(options["label"] and options["uploaded"])
        for role in self.usual_names:
            if options[role] or role in self.named:
                continue
            is_optional = role not in _REQUIRED_ROLE_MEANINGS or (role in _LOCATIONS and has_location)
            found = _by_usual_name(self.usual_names[role], free)
            if not found or (is_optional and self.from_format_1):
                continue
            if has_our_names and (role in _LOCATIONS or (role == "id" and len(found) > 1)):
                columns.passed_over[role] = found
            else:
                options[role] = found
                columns.guessed.add(role)

    def _share_a_column(
        self, group: tuple[str, ...], options: dict[str, list[str]], headings: Sequence[str], columns: Columns
    ) -> None:
        """Let a needed role share a column that the recipe gave to another, as in `id = "file_name"`."""
        for role in group:
            if role not in self.named and not any(options[each] for each in group):
                ours = [heading for heading in headings if column_name(heading) == role]
                options[role] = ours or _by_usual_name(self.usual_names[role], headings)
        if not any(options[role] for role in group):
            columns.unsettled[group[0]] = []


def owner_columns(headings: Iterable[str]) -> list[str]:
    """Return the headings that are our name or a usual one for the owner."""
    return [heading for heading in headings if _by_usual_name(["owner", *USUAL_NAMES["owner"]], [heading])]


def problem(role: str, options: Sequence[str]) -> str:
    """Say why a role has no column yet."""
    meaning = _REQUIRED_ROLE_MEANINGS.get(role, f"the {role}")
    if options:
        return f"{' and '.join(map(repr, options))} could each hold {meaning}"
    return f"no column is known to hold {meaning}"


def recipe_line(role: str, options: Sequence[str]) -> str:
    """Return the line of `[source.columns]` that gives a role the first of `options`."""
    first, *others = [json.dumps(option, ensure_ascii=False) for option in options or ["..."]]
    return f"{role} = {first}  # or {' or '.join(others)}" if others else f"{role} = {first}"


def _spelled_like(name: str, headings: Sequence[str]) -> list[str]:
    if not name:
        return []
    if name in headings:
        return [name]
    return [heading for heading in headings if column_name(heading) == column_name(name)] or [name]


def _by_usual_name(lists: Sequence[str], headings: Sequence[str]) -> list[str]:
    keys = {heading: _comparison_key(heading) for heading in headings}
    outranked = {key for best, others in _EXIFTOOL.items() if best in keys.values() for key in others}
    for names in lists:
        usual = set(names.replace("_", "").split()) - outranked
        if found := [heading for heading, key in keys.items() if key in usual]:
            return found
    return []


@lru_cache(maxsize=2**15)
def _comparison_key(heading: str) -> str:
    """Reduce `EXIF:DateTimeOriginal`, `File name` and `Date (UTC)` to their letters and digits."""
    return re.sub(r"^\w+:(?=\w)|\(.*\)$|[\W_]", "", heading[:_MAX_KEY_CHARACTERS].lower())
