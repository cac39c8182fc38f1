"""Define the interface of a source, and the rows that it yields."""

import posixpath
import re
import sys
import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, SupportsIndex

from pydantic import AfterValidator

from vct107.net.settings import NetSettings
from vct107.sources.local_files import find_path, location_of, stamp_of
from vct107.store.tombstones import Tombstones
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.images import read_image_file
from vct107.utils.settings import Count, Name, PathText, Settings, clean_text
from vct107.utils.url_secrets import without_secrets


class Photo(NamedTuple):
    """A `Photo` is one row of a source: an image with its label and date. Every field is text.

    A row needs `label`, `id` and `uploaded`, and either a `url` or a `path` with its `stamp`.

    Examples
    --------
    >>> Photo("tram", "t-17", "2019-04-03", url="https://example.org/t-17.jpg", owner="ann").label
    'tram'
    """

    label: str
    id: str
    uploaded: str | None  # ISO 8601 in UTC, as exact as the source knows it: from "2010" to a second.
    path: str | None = None  # As the source gives it, so that moving the workspace changes no row.
    stamp: str | None = None  # From `stamp_of`: it changes when the file does, and is None without one.
    url: str | None = None
    owner: str | None = None
    topic: str | None = None
    license: str | None = None
    page_url: str | None = None
    attribution: str | None = None
    released_side: str | None = None  # "train" or "test", where the source's makers have split it.
    released_sha256: str | None = None  # The image's hash in a fetched release.
    label_basis: str | None = None  # How a fetched release came by the label.
    date_basis: str | None = None  # Where a folder's image got its date: "folder", "exif" or "name".
    other_columns: str | None = None  # A JSON object with the text of the row's other columns.
    embedding_row: str | None = None  # Its row in the file of `source.embeddings`.
    embedding_sha256: str | None = None  # The hash of that row as float32.
    fault: str | None = None  # The reason to reject it, where only the source can see one.
    detail: str | None = None  # What the user needs in order to mend the fault, such as its line.


@dataclass(frozen=True)
class Request:
    """Describe what a build asks of a source. A source that does not search needs only `root`."""

    root: Path  # The recipe's folder.
    searches: Mapping[str, str] = field(default_factory=dict)  # The text for each label.
    years: Sequence[int] = ()
    net: NetSettings = field(default_factory=NetSettings)
    tombstones: Tombstones = field(default_factory=Tombstones)
    # Whether a label's year has its quota, counting every image yielded so far. One that waits for screening
    # is full from the start.
    is_full: Callable[[str, int], bool] = lambda label, year: False
    write_off: bool = False
    ask_again: bool = False
    written_off: list[str] = field(default_factory=list)  # The source adds each search that it cut short.
    notes: list[str] = field(default_factory=list)  # The source adds what `status` and the card must say.
    # A workspace begun in format 1 keeps its classes and owners: labels that differ in case stay apart,
    # and an optional column is known only by our own name for it, or through `source.columns`.
    from_format_1: bool = False

    @property
    def store(self) -> Path:
        return self.root / "store"


class SourceMissingError(InputError):
    """The file or folder that the recipe names is not there."""


def _valid_in_a_header(contact: str) -> str:
    if not re.fullmatch(r"[ -~]{1,200}", contact) or re.search(r"[()\\]", contact):
        raise ValueError("it goes into a header; write an e-mail address or a URL in ASCII, without ( or )")
    return contact


Contact = Annotated[Name, AfterValidator(_valid_in_a_header)]


class Source(Settings):
    """A source is the recipe's `[source]` table, and the reader of what it names.

    A subclass declares its recipe keys as pydantic fields, and implements `photos`. `register_source` makes
    it available to recipes, and has an example.
    """

    searches: ClassVar[bool] = False  # It looks for the recipe's classes, and has no labels of its own.
    years: ClassVar[range] = range(10_000)  # The years in which it can have uploads.
    per_host: ClassVar[int] = NetSettings().per_host
    # The keys that say how the source is reached, and change none of its rows.
    incidental: ClassVar[frozenset[str]] = frozenset({"contact"})

    kind: str
    per_year: Count | None = 3000
    per_owner: Count | None = None
    contact: Contact | None = None

    @abstractmethod
    def photos(self, request: Request) -> Iterator[Photo]:
        """Yield every row. A search yields the most relevant of each label and year first."""

    def stamp(self, root: Path) -> str | None:
        """Return a hash of what the source's own files hold; None if it has none, or they are gone."""
        return None

    def base_folder(self, root: Path) -> Path:
        """Return the folder to which each row's `path` is relative."""
        return root

    def read_image(self, root: Path, path: str, max_megabytes: float) -> bytes:
        """Return the file that an image's `path` names, or raise `ImageError`. Threads call it at once."""
        return read_image_file(find_path(self.base_folder(root), path), max_megabytes)

    def asks_public_hosts_only(self, root: Path) -> bool:
        """Tell whether its URLs are a stranger's, and so may lead to public addresses only."""
        return False

    def embeddings_file(self, root: Path) -> Path | None:
        """Return the `.npy` file of precomputed embeddings, if the recipe names one."""
        return None

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Refuse to be sent to a worker that could not import this class, and would die without a word."""
        cls = type(self)
        is_interactive = cls.__module__ == "__main__" and not hasattr(sys.modules["__main__"], "__file__")
        if is_interactive or "<locals>" in cls.__qualname__:
            raise InputError(
                f"Workers cannot import the source {self.kind!r}, since its class {cls.__name__} is defined "
                "in a notebook or a function. Define it at the top level of a module, or use no workers."
            )
        return super().__reduce_ex__(protocol)


class FileSource(Source):
    """A file source reads something on this machine."""

    path: PathText

    def location(self, root: Path) -> Path:
        """Return the file or folder that `path` names, given the recipe's folder."""
        return location_of(root, self.path)

    def existing_location(self, root: Path) -> Path:
        """Return the `location`, or raise `SourceMissingError` if nothing is there."""
        location = self.location(root)
        if stamp_of(location) is None:
            raise SourceMissingError(
                f"{root / 'vct107.toml'}: source.path: {str(location)!r} does not exist, or is closed "
                "to you. Point it at your photos; a relative path starts at the recipe's folder."
            )
        return location


def text_of(value: object) -> str | None:
    """Return a field of a service's reply as text, if it is a string or an integer, and otherwise None."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    return clean_text(str(value).encode(errors="replace").decode()) or None


def credit(title: str | None, author: str | None, license: str | None, link: str | None) -> str | None:
    """Return an attribution as Creative Commons asks for one: title, author, licence and source."""
    work = " ".join(filter(None, [title and f'"{title:.200}"', author and f"by {author:.200}"]))
    return " ".join(", ".join(filter(None, [work, license, link and without_secrets(link)])).split()) or None


def normalised_path(path: str) -> str:
    """Return one spelling of a path, the same on file systems that store accents differently."""
    return unicodedata.normalize("NFC", posixpath.normpath(path))


def id_of(path: str) -> str:
    """Return the id of an image that has none, which is a hash of its path."""
    return digest(normalised_path(path))
