"""Define the two files through which an audit and the annotation page exchange images and labels.

The audit leaves the images to label in its cache, and the page writes their labels beside the audit's lists.
The page gets no prediction, id, path or date, so nothing but the picture can sway whoever labels.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow as pa

from vct107.store.locks import SystemLock
from vct107.utils.checksums import reading, verify, write_arrow
from vct107.utils.errors import DamagedError, InputError, check_format_version
from vct107.utils.files import read_json, write_json

JSON_FILE = "audit.json"  # The audit's result, by which its folder is known.
IMAGES_FILE = "cache/to_label.arrow"
LABELS_FILE = "page_labels.json"
FORMAT_VERSION = 1

ListName = Literal["sample", "chosen"]

_SCHEMA = pa.schema({"key": pa.string(), "jpeg": pa.large_binary()})


class ImagesToLabel(NamedTuple):
    """Hold what an audit asks people to label. An image is named by the key that it has in the lists."""

    classes: list[str]
    keys: Mapping[ListName, Sequence[str]]  # In the order in which they are to be labelled.
    commands: Mapping[ListName, str]  # What to run once a list is done.
    jpegs: Mapping[str, bytes | None]  # By key. It is None for an image that could not be read.

    def write(self, folder: Path) -> None:
        about = {"format_version": FORMAT_VERSION, "classes": self.classes, "commands": self.commands}
        schema = _SCHEMA.with_metadata({"about": json.dumps(about | {"keys": self.keys})})
        write_arrow(folder / IMAGES_FILE, pa.table([[*self.jpegs], [*self.jpegs.values()]], schema=schema))

    @classmethod
    def read(cls, folder: Path) -> "ImagesToLabel":
        path = folder / IMAGES_FILE
        if not path.exists():
            raise InputError(
                f"The audit in {folder} has no images to label. It leaves them where its data has images "
                "without labels, unless it is run with --no-images, and `vct107 remove` deletes them."
            )
        try:
            verify(path)
            with reading(path), pa.OSFile(str(path)) as file:
                table = pa.ipc.open_file(file).read_all()
        except DamagedError as error:
            raise InputError(f"{path} is damaged. Run the audit again, which keeps the labels.") from error
        about = json.loads(table.schema.metadata[b"about"])
        check_format_version(f"The file {path}", about.get("format_version"), FORMAT_VERSION)
        jpegs = dict(zip(table["key"].to_pylist(), table["jpeg"].to_pylist(), strict=True))
        return cls(about["classes"], about["keys"], about["commands"], jpegs)


def read_page_labels(folder: Path) -> dict[str, str]:
    """Return the labels that were given in the page, by key. An empty one says that nobody could tell."""
    path = folder / LABELS_FILE
    if not path.exists():
        return {}
    stored = read_json(path)
    check_format_version(f"The file {path}", stored.get("format_version"), FORMAT_VERSION)
    labels = stored.get("labels")
    if not isinstance(labels, dict) or not all(isinstance(label, str) for label in labels.values()):
        raise InputError(f"{path} is damaged: it does not hold a label for each key.")
    return labels


def store_page_label(folder: Path, key: str, label: str) -> None:
    """Give an image a label, or another one. Threads and processes may do so at the same time."""
    with SystemLock(folder / f".{LABELS_FILE}.lock"):
        labels = read_page_labels(folder) | {key: label}
        write_json(folder / LABELS_FILE, {"format_version": FORMAT_VERSION, "labels": labels})
