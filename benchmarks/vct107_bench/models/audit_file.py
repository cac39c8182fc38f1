"""What an audit leaves in its cache so that `fit` can learn from it: embeddings and labels, but no pixels."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from vct107.encoder.spec import EncoderSpec
from vct107.utils.errors import InputError, check_format_version
from vct107.utils.files import replacing
from vct107_bench.models.archive import Archive
from vct107_bench.models.model_file import DAMAGE_ERRORS

FORMAT_VERSION = 1
AUDIT_FILE = Path("cache", "for-fit.npz")

_ARRAYS = "embeddings", "label", "period", "typed", "chosen"
_RESULTS = "report.html", "audit.json"


class AuditMetadata(BaseModel):
    """The JSON text of the file, which is stored as the bytes of the array "about"."""

    format_version: int = FORMAT_VERSION
    classes: list[str]
    periods: list[str]
    C: float  # Of the probes in the back-test.
    encoder: EncoderSpec
    ids: list[str]
    months: list[str] = []  # Or years, where a date has no month.
    owners: list[str]  # Hashes of their names, or "" for none.
    sha256s: list[str]  # Of the images' files, or "" where that is not known.


@dataclass(frozen=True, eq=False)
class AuditFile:
    """The rows of an audit's table. A row without a label has -1."""

    metadata: AuditMetadata
    embeddings: NDArray[np.float32]
    label: NDArray[np.int64]
    period: NDArray[np.int64]
    typed: NDArray[np.intp]  # The rows whose label came from a list in the audit's folder.
    chosen: NDArray[np.intp]  # The chosen rows, if the latest period was fully labelled. Else none.

    def write(self, out: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        about = np.frombuffer(self.metadata.model_dump_json().encode(), np.uint8)
        with replacing(out / AUDIT_FILE) as file:
            np.savez(file, about=about, allow_pickle=False, **arrays)

    @classmethod
    def read(cls, out: Path) -> Self:
        path = out / AUDIT_FILE
        if not path.is_file():
            raise InputError(
                f"The audit in {out} has no embeddings to learn from, since its cache was deleted or it is "
                "of a log. Run the audit again, and give a log --embeddings."
            )
        try:
            with zipfile.ZipFile(path) as members:
                archive = Archive(path, members)
                metadata = AuditMetadata.model_validate_json(archive.read("about").tobytes())
                check_format_version(path, metadata.format_version, FORMAT_VERSION)
                return cls(metadata, *map(archive.read, _ARRAYS))
        except InputError:
            raise
        except DAMAGE_ERRORS as error:
            raise InputError(f"{path} is damaged. Run the audit again, which writes it anew.") from error


def is_audit(folder: Path) -> bool:
    """Tell whether a folder is an audit's, even if its cache has been deleted."""
    return (folder / AUDIT_FILE).is_file() or all((folder / name).is_file() for name in _RESULTS)
