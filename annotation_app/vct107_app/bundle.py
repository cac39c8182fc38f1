"""A bundle is a zip file that carries work to a person on another machine, or their verdicts back.

It holds `bundle.json` and, for work, `reservation.json` and `pictures/<hash>.jpg`. It is read in place and
never unpacked.
"""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from vct107.labels.verdict import FrozenModel, Items, Verdict
from vct107.utils.errors import ImageError, InputError, check_format_version
from vct107.utils.files import replacing
from vct107.utils.images import check_header
from vct107.utils.settings import Person
from vct107_app.messages import Screen

FORMAT_VERSION = 2
_CONTENTS = "bundle.json"
_RESERVATION = "reservation.json"  # A file of its own, which earlier versions pass over.
_ADVICE = "Give the file as `bundle export` wrote it."
_MAX_CONTENTS_MEGABYTES = 500
_MAX_CONTENTS_VALUES = 30_000_000
_MAX_IMAGE_MEGABYTES = 5
_MAX_IMAGE_MEGAPIXELS = 4
_MAX_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 10_000_000


class WorkBundle(FrozenModel):
    """Hold sheets for one annotator. It holds nobody's verdicts, so votes given from it are blind."""

    format_version: int = 1  # Format 2 changed only the verdicts, so an older vct107 can still do the work.
    holds: Literal["work"] = "work"
    name: str
    annotator: Person
    from_flickr: bool
    screens: Items[Screen]


class Reservation(FrozenModel):
    """Say when a bundle of work was written, and until when its sheets go to nobody else, in Unix seconds."""

    written_at: float
    until: float | None  # None for work that was never reserved.


class VerdictBundle(FrozenModel):
    """Hold the verdicts that go back to the workspace."""

    format_version: int = FORMAT_VERSION
    holds: Literal["verdicts"] = "verdicts"
    name: str
    verdicts: Items[Verdict]


_BUNDLE: TypeAdapter[WorkBundle | VerdictBundle] = TypeAdapter(
    Annotated[WorkBundle | VerdictBundle, Field(discriminator="holds")]
)


def write_bundle(
    path: Path,
    bundle: WorkBundle | VerdictBundle,
    images: Iterable[tuple[str, bytes]] = (),
    reservation: Reservation | None = None,
) -> None:
    """Write a new bundle, with images by their short hashes. One too large to be read is refused."""
    contents = bundle.model_dump_json().encode()
    _check_size(path, _CONTENTS, len(contents), _MAX_CONTENTS_MEGABYTES)
    _check_values(path, contents)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_CONTENTS, contents, zipfile.ZIP_DEFLATED)
        if reservation:
            archive.writestr(_RESERVATION, reservation.model_dump_json())
        for short_hash, data in images:
            archive.writestr(_image_name(short_hash), data)
        check_is_free(path)  # The images take minutes, in which the name may have been taken.


def check_is_free(path: Path) -> None:
    """Raise `InputError` if anything has this name, be it a link to a disk that is not mounted."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a bundle overwrites nothing. Name a new file.")


def read_bundle(path: Path) -> WorkBundle | VerdictBundle:
    """Return what a bundle holds besides its images, or raise `InputError`."""
    fields = _read_contents(path)
    version = fields.get("format_version") if isinstance(fields, dict) else None
    check_format_version(path, version, FORMAT_VERSION)
    try:
        return _BUNDLE.validate_python(fields)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field_path = ".".join(map(str, first["loc"][1:])) or _CONTENTS
        raise InputError(f"{path} is damaged: {field_path:.100}: {first['msg']:.200}.") from error


def open_bundle(path: Path) -> zipfile.ZipFile:
    """Open the zip file, unless it would expand to far more than a bundle does."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the bundle's zip file itself, not unpacked.")
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path} is not a bundle, or only part of one. Copy it again.") from error
    expanded_bytes = sum(member.file_size for member in archive.infolist())
    if expanded_bytes > max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * path.stat().st_size):
        archive.close()
        raise InputError(
            f"{path} expands to {expanded_bytes / 1e6:,.0f} MB, past the limit of {_MAX_EXPANSION} times "
            f"its size. {_ADVICE}"
        )
    return archive


def read_reservation(archive: zipfile.ZipFile) -> Reservation | None:
    """Return a bundle's reservation, or None if an earlier version wrote it without one."""
    if _RESERVATION not in archive.namelist():
        return None
    try:
        return Reservation.model_validate_json(_read_member(archive, _RESERVATION, 1))
    except ValidationError as error:
        raise InputError(f"{archive.filename}: {_RESERVATION} is damaged. {_ADVICE}") from error


def read_bundled_image(archive: zipfile.ZipFile, short_hash: str) -> bytes:
    """Return an image that a browser can safely be given, or raise `InputError`."""
    name = _image_name(short_hash)
    data = _read_member(archive, name, _MAX_IMAGE_MEGABYTES)
    try:
        check_header(data, _MAX_IMAGE_MEGAPIXELS)
    except ImageError as error:
        raise InputError(f"{archive.filename}: {name}: {error}. {_ADVICE}") from error
    return data


def _image_name(short_hash: str) -> str:
    return f"pictures/{short_hash}.jpg"


def _read_contents(path: Path) -> object:
    with open_bundle(path) as archive:
        contents = _read_member(archive, _CONTENTS, _MAX_CONTENTS_MEGABYTES)
    _check_values(path, contents)
    try:
        return from_json(contents)  # It stops at 200 levels of nesting.
    except ValueError as error:
        raise InputError(f"{path} is damaged: {_CONTENTS} is not JSON ({error}). {_ADVICE}") from error


def _read_member(archive: zipfile.ZipFile, name: str, max_megabytes: int) -> bytes:
    try:
        member = archive.getinfo(name)
    except KeyError as error:
        raise InputError(f"{archive.filename} has no {name}. {_ADVICE}") from error
    _check_size(archive.filename, name, member.file_size, max_megabytes)
    # A member may be larger than it says. `zipfile` stops early only in these methods, and if given a size.
    if member.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise InputError(f"{archive.filename}: {name} is compressed in another way than Deflate. {_ADVICE}")
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except Exception as error:  # `zipfile` raises nearly any type on bad bytes.
        raise InputError(f"{archive.filename} is damaged: {error!s:.200}. Copy it again.") from error


def _check_size(path: object, name: str, size_bytes: int, max_megabytes: int) -> None:
    if size_bytes > max_megabytes * 1e6:
        raise InputError(f"{path}: {name} is past the limit of {max_megabytes} MB.")


def _check_values(path: Path, contents: bytes) -> None:
    """Refuse JSON with too many values before parsing: `{},` takes 3 bytes in a file and 72 in memory."""
    if sum(map(contents.count, b",[{")) > _MAX_CONTENTS_VALUES:
        raise InputError(f"{path}: {_CONTENTS} is past the limit of {_MAX_CONTENTS_VALUES:,} values.")
