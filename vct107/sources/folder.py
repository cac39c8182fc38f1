"""The `folder` source reads a folder for each class, with images at any depth."""

import hashlib
import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from vct107.sources.base import FileSource, Photo, Request, id_of
from vct107.sources.folder_dates import Dated, date_of, is_dated
from vct107.sources.labels import class_names
from vct107.sources.local_files import stamp_of, walk, workspace_folders
from vct107.sources.splits import sides_of, split_in_name, split_named
from vct107.utils.console import count, notice, some
from vct107.utils.errors import InputError
from vct107.utils.settings import clean_text

# What cameras, phones and editors put beside the images.
_SIDECARS = {".xmp", ".aae", ".json", ".thm", ".pp3", ".dop", ".wav"}
_VIDEOS = {".mov", ".mp4", ".m4v", ".avi", ".mts", ".m2ts", ".3gp", ".mkv", ".mpg", ".wmv", ".webm", ".lrv"}


class Folder(FileSource):
    """Read a folder that has a subfolder for each class, and date each image by folder, EXIF or name."""

    def base_folder(self, root: Path) -> Path:
        return self.location(root)

    def stamp(self, root: Path) -> str | None:
        """Return a hash of the names and sizes of the files in the classes' folders."""
        total = 0  # A sum, since the order of names depends on how the disk stores their accents.
        try:
            for path, entry in walk(self.location(root), workspace_folders(root)):
                if "/" in path:
                    line = f"{unicodedata.normalize('NFC', path)}\0{_size_of(entry)}"
                    total += int.from_bytes(hashlib.sha256(os.fsencode(line)).digest()[:8])
        except InputError:  # It is gone, or reading its images fails too and says why.
            return None
        return f"{total % 2**64:016x}" if total else None

    def photos(self, request: Request) -> Iterator[Photo]:
        image_root = self.existing_location(request.root)
        if not image_root.is_dir():
            raise InputError(
                f'{image_root} is not a folder. For a table of photos, set source.kind = "manifest".'
            )
        workspace_dirs = workspace_folders(request.root)
        _check_no_class_is_overwritten(image_root, workspace_dirs)
        layout = _Layout(image_root, workspace_dirs, request)
        dated = unlabelled = 0
        for path, _ in walk(image_root, workspace_dirs):
            if photo := layout.photo(path):
                if photo.uploaded is not None:
                    dated += 1
                yield photo
            elif path != "vct107.toml":
                unlabelled += 1
        if not dated:
            raise InputError(
                f"{image_root} holds no image with a date in a folder of its class. Lay it out as "
                "cat/2010/a.jpg, or as cat/a.jpg where EXIF or the name has the date. "
                "Or list the images in a table."
            )
        if conflicts := layout.exif_conflicts:
            request.notes.append(
                f"For {count(conflicts.total(), 'image')}, EXIF contradicts the folder, whose date was taken."
            )
            folders = some([folder for folder, _ in conflicts.most_common()])
            notice(
                f"collect: EXIF contradicts the dates of {folders}. Rename a folder whose name is no date."
            )
        if unlabelled:
            notice(
                f"collect: passed over {count(unlabelled, 'file')} in {image_root} but in no label's folder."
            )


class _Layout:
    """Say what the folders mean: `label/...`, or `split/label/...` where the outer ones are all splits."""

    def __init__(self, image_root: Path, workspace_dirs: set[Path], request: Request) -> None:
        self._image_root = image_root
        self.exif_conflicts: Counter[str] = Counter()  # By folder: the images whose EXIF has another date.
        file_counts = Counter(
            tuple(path.split("/")[:-1][:2]) for path, _ in walk(image_root, workspace_dirs) if "/" in path
        )
        outer = {prefix[0] for prefix in file_counts}
        inner = {prefix[1] for prefix in file_counts if len(prefix) == 2}
        has_inner_classes = bool(inner) and not any(map(is_dated, inner))
        if has_inner_classes and all(map(is_dated, outer)):
            raise InputError(
                f"The folders of {image_root} are dates, such as {min(outer)!r}, where classes should be. "
                "Put the class first, as in cat/2010/a.jpg, or list the images in a table."
            )
        split_of = _split_folders(file_counts)
        splits = set(split_of)
        in_splits = {prefix[1] for prefix in file_counts if len(prefix) == 2 and prefix[0] in splits}
        if not in_splits or any(map(is_dated, in_splits)):  # Then `train` is a class, as beside `bus`.
            splits = set()
        if len(splits) > 1 and splits != outer and not request.from_format_1:
            raise InputError(
                f"{image_root} holds splits, such as {min(splits)!r}, and beside them "
                f"{min(outer - splits)!r}, which is none. "
                "Move that out, or rename the classes that are named like splits."
            )
        self._has_splits = splits == outer and (len(splits) > 1 or len(in_splits) > 1)
        sides = sides_of(split_of.values(), request) if self._has_splits and len(splits) > 1 else {}
        self._side_of = {name: sides.get(split) for name, split in split_of.items()}
        labels: Counter[str] = Counter()
        for prefix, files in file_counts.items():
            if folders := self._below_split(list(prefix)):
                labels[_label(folders[0])] += files
        self._class_of = class_names(labels, request)

    def photo(self, path: str) -> Photo | None:
        """Return the row of a file, or None if it is in no class's folder."""
        parts, file = path.split("/"), self._image_root / path
        if not (folders := self._below_split(parts[:-1])):
            return None
        if re.search("[\ud800-\udfff]", path):
            raise InputError(f"The name {os.fsencode(file)!r} is not UTF-8. Rename it.")
        suffix = posixpath.splitext(path)[1].lower()
        is_image = suffix not in _SIDECARS and suffix not in _VIDEOS
        date, basis, contradicts_exif = date_of(file, folders[1:]) if is_image else Dated(None, None)
        if contradicts_exif:
            self.exif_conflicts[posixpath.dirname(path)] += 1
        label = _label(folders[0])
        return Photo(
            label=self._class_of.get(label, label),
            id=id_of(path),
            uploaded=date,
            path=path,
            stamp=stamp_of(file),
            released_side=self._side_of.get(parts[0]),
            date_basis=basis,
            fault=None if is_image else "not_a_picture",
            detail=None if is_image else "it is a video or a sidecar file",
        )

    def _below_split(self, folders: list[str]) -> list[str]:
        return folders[1:] if self._has_splits else folders


def _split_folders(prefixes: Collection[tuple[str, ...]]) -> dict[str, str]:
    """Return the split of each outer folder that is named for one, given the first two folders of each file.

    A mere word, as in `seg_train`, counts only if different splits hold the same class. So the classes
    `steam train` and `test tube` stay classes.
    """
    by_word = {outer: split for outer, *_ in prefixes if (split := split_in_name(outer))}
    classes = {(by_word[outer], *inner) for outer, *inner in prefixes if inner and outer in by_word}
    if len({label for _, label in classes}) < len(classes):
        return by_word
    return {outer: split for outer, split in by_word.items() if split_named(outer)}


def files_in(folder: Path, excluded: set[Path]) -> Iterator[Path]:
    """Yield the files that `walk` finds, as paths that start with `folder`."""
    return (folder / path for path, _ in walk(folder, excluded))


def _label(folder: str) -> str:
    return clean_text(folder) or folder


def _size_of(entry: os.DirEntry[str]) -> int | None:
    try:
        return entry.stat().st_size
    except OSError:  # A broken link.
        return None


def _check_no_class_is_overwritten(image_root: Path, workspace_dirs: set[Path]) -> None:
    """Refuse a class whose folder is one that the workspace writes to, such as `results`."""
    for folder in sorted(workspace_dirs):
        patterns = ("[12][0-9][0-9][0-9]", "*.[jJ][pP][gG]", "*.[hH][eE][iI][cC]")
        if folder.parent == image_root.resolve() and any(any(folder.glob(pattern)) for pattern in patterns):
            raise InputError(
                f"{folder} looks like a class, and the workspace writes there. "
                "Move the classes to a folder of their own, and name that in source.path."
            )
