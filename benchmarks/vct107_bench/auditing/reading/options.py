"""How to read the data: what a build takes from its recipe's `[source]`, an audit takes from its flags."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vct107.sources.dates import ORDERS, DateOrder
from vct107.utils.errors import InputError

# The readers are shared with builds, and their messages name a recipe's keys.
_IN_FLAGS = {
    "a recipe's source.encoding": "--encoding",
    "in the recipe's [source]: sheet = ": "with --sheet ",
    "source.sheet to": "--sheet to",
    "source.config to": "--dataset-config to",
    "source.date_order": "--date-order",
    "source.embeddings:": "--embeddings:",
    "In vct107.toml, set source.contact": "Set --contact",
    " A relative path starts at the recipe's folder.": "",
    ' For class folders, set source.kind = "folder".': "",
    "the workspace writes there. Move the classes to a folder of their own, and name that in source.path": (
        "the audit would write there. Choose another --out"
    ),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The arguments of `read_table` that say how a table is read. `out` is never read as data."""

    columns: Mapping[str, str]
    has_model: bool
    has_embeddings: bool
    sheet: str | None
    encoding: str
    date_order: DateOrder | None
    image_folder: Path | None
    dataset_config: str | None
    out: Path

    def __post_init__(self) -> None:
        if self.date_order not in {None, *ORDERS}:
            raise InputError(f"--date-order is {self.date_order!r}. Choose from: {', '.join(ORDERS)}.")
        if self.image_folder and not self.image_folder.is_dir():
            raise InputError(f"--image-folder: {self.image_folder} is no folder.")
        try:
            "a".encode(self.encoding)
        except LookupError as error:
            raise InputError(
                f"--encoding: there is no encoding {self.encoding!r}. Write cp1252 or utf-16, say."
            ) from error


def in_flags(message: str) -> str:
    """Return a reader's message with an audit's flags in the place of a recipe's keys."""
    for key, flag in _IN_FLAGS.items():
        message = message.replace(key, flag)
    return message


@contextmanager
def errors_in_flags() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if (message := in_flags(str(error))) == str(error):
            raise
        raise InputError(message) from None
