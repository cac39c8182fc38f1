"""Write files that a kill or a full disk cannot leave half done, and compute the hashes that name things."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from vct107.utils.errors import InputError

_UNFINISHED = ".unfinished"

_sorted_json = json.JSONEncoder(sort_keys=True).encode


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing, which takes the name `path` only once all of it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(8)}{_UNFINISHED}")
    try:
        with temporary.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        error.filename = str(path)  # A failed write names no file, or one that is about to go.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Replace `path`, unless it already holds `data`."""
    if not (path.is_file() and path.read_bytes() == data):
        with replacing(path) as file:
            file.write(data)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, indent=1, allow_nan=False) + "\n").encode())


def read_json(path: Path, max_megabytes: int = 500) -> dict[str, Any]:
    if path.stat().st_size > max_megabytes * 10**6:
        raise InputError(f"{path} is larger than {max_megabytes} MB, the limit for such a file.")
    try:
        value = json.loads(path.read_bytes())
    except RecursionError as error:
        raise InputError(f"{path} is damaged: its lists and objects are nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: it is not JSON ({error}).") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} is damaged: it holds no JSON object.")
    return value


def sweep(folder: Path) -> None:
    """Delete what killed writers left. Only the holder of the folder's lock may call this."""
    for path in folder.rglob(f".*{_UNFINISHED}"):
        path.unlink()


def digest(*values: object) -> str:
    """Return sixteen hex digits that stand for some JSON values."""
    return hashlib.sha256(_sorted_json(values).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def whole_path(name: str) -> str:
    """Return a path made absolute, or a Hub name as it is. Other processes may start in another folder."""
    return str(Path(name).resolve()) if Path(name).exists() else name
