"""The `folder` source: `label/year/*.jpg`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from vct107._console import count, notice
from vct107._errors import InputError
from vct107._files import digest
from vct107._settings import clean_text
from vct107._sources.base import FileSource, Photo, Request, id_of
from vct107._sources.local_files import stamp_of

_YEAR = "[12][0-9][0-9][0-9]"  # As a glob and as a regular expression.

# Left by file managers, archivers and file systems.
_CLUTTER = {
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "@eadir",
    "lost+found",
    "$recycle.bin",
    "system volume information",
}


class Folder(FileSource):
    def picture_folder(self, root: Path) -> Path:
        return self.location(root)

    def stamp(self, root: Path) -> str | None:
        """Notices a file that is added to a year's folder, or taken from it."""
        years = sorted(self.location(root).glob(f"*/{_YEAR}"))
        return digest([(path.parts[-2:], stamp_of(path)) for path in years]) if years else None

    def photos(self, request: Request) -> Iterator[Photo]:
        root = request.root
        top = self.existing_location(root)
        if not top.is_dir():
            raise InputError(f'{top} is not a folder. For a table of photos, set source.kind = "manifest".')
        # The workspace may be among the photos, or be their folder; what it makes is no class.
        ours = {(root / name).resolve() for name in (".", "store", "release", "results")}
        for folder in sorted(ours):
            if folder.parent == top.resolve() and any(folder.glob(_YEAR)):
                raise InputError(
                    f"{folder} looks like a class, and the workspace writes there. "
                    "Move the classes to a folder of their own, and name that in source.path."
                )
        dated, unlabelled, labels = 0, 0, set()
        for path in files_in(top, ours):
            parts = path.relative_to(top).parts
            if len(parts) == 1:
                unlabelled += path.name != "vct107.toml"
                continue
            photo = _photo(path, parts)
            dated += photo.uploaded is not None
            labels.add(photo.label)
            yield photo
        if not dated:
            raise InputError(f"{top} holds no file laid out as label/year/picture, such as cat/2010/a.jpg.")
        if unlabelled:
            notice(f"collect: passed over {count(unlabelled, 'file')} in {top} but in no label's folder.")


def _photo(path: Path, parts: tuple[str, ...]) -> Photo:
    relative = "/".join(parts)
    if re.search("[\ud800-\udfff]", relative):
        raise InputError(f"The name {os.fsencode(path)!r} is not UTF-8. Rename it.")
    year = parts[1].strip() if len(parts) > 2 and re.fullmatch(_YEAR, parts[1].strip()) else None
    label = clean_text(parts[0]) or parts[0]
    return Photo(label, id_of(relative), year, path=relative, stamp=stamp_of(path))


def files_in(folder: Path, closed: set[Path]) -> Iterator[Path]:
    """Files in name order. Links are followed, but never into `closed` or back up the tree."""
    closed = closed | {folder.resolve()}
    try:
        entries = [(path, path.is_dir()) for path in sorted(folder.iterdir())]
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Open it up, or move it."
        ) from error
    for path, is_folder in entries:
        if path.name.startswith(".") or path.name.lower() in _CLUTTER:
            continue
        if not is_folder:
            yield path
        elif path.resolve() not in closed:
            yield from files_in(path, closed)
