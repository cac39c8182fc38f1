"""Read the `.npy` file of `source.embeddings` a block at a time, so that its size does not matter."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vct107.sources.base import SourceMissingError
from vct107.utils.errors import InputError

_BLOCK_BYTES = 2**24
_MAX_HASHED_ROWS = 2**16  # At a time.
_MAX_DIMENSIONS = 200_000
_MAX_HEADER_BYTES = 10_000  # NumPy's own limit, which it checks only after reading the header.
_ADVICE = "Write it with numpy.save, as an array of numbers with one row for each row of the table."


def read_embeddings(file: Path, rows: Sequence[int]) -> NDArray[np.float32]:
    """Return the given rows, counted from 0 and in the order given, with shape (len(rows), dimensions)."""
    matrix, wanted = NpyFile(file), np.asarray(rows, dtype=np.int64)
    if (outside := wanted[(wanted < 0) | (wanted >= matrix.rows)]).size:
        raise InputError(f"{file} has {matrix.rows:,} rows, so there is no row {outside[0]}. Build again.")
    embeddings = np.empty((len(wanted), matrix.dimensions), np.float32)
    blocks = wanted // matrix.rows_per_block
    for block in np.unique(blocks):
        in_block = blocks == block
        embeddings[in_block] = matrix.read(wanted[in_block])
    return embeddings


def sha256_without_image(image_id: str, embedding_sha256: str) -> str:
    """Return what stands for the image's hash in a row that has only an embedding.

    The id is part of it, since different images can have one embedding, as after a crop.
    """
    return hashlib.sha256(f"{embedding_sha256}:{image_id}".encode()).hexdigest()


class EmbeddingHashes:
    """Hold the SHA-256 of each row of a file as little-endian float32, and the first row that is unusable.

    The file is read only as far as rows are asked for, so one with far too many rows costs nothing.
    """

    def __init__(self, file: Path) -> None:
        self._matrix = NpyFile(file)
        self.file, self.rows = file, self._matrix.rows
        self._first_fault: tuple[int, str] | None = None
        self._digests = bytearray()

    def __getitem__(self, row: int) -> str:
        self._read_through(row)
        return self._digests[32 * row : 32 * row + 32].hex()

    def fault(self, row: int) -> str | None:
        """Return what is wrong with a row, if it is the first that is unusable."""
        self._read_through(row)
        return self._first_fault[1] if self._first_fault and self._first_fault[0] == row else None

    def _read_through(self, row: int) -> None:
        while (start := len(self._digests) // 32) <= row and start < self.rows:
            end = min(start + self._matrix.rows_per_block, start + _MAX_HASHED_ROWS, self.rows)
            block = self._matrix.read(np.arange(start, end))
            self._first_fault = self._first_fault or first_fault(block, start)
            self._digests += b"".join(hashlib.sha256(values).digest() for values in block)


def first_fault(block: NDArray[np.float32], start: int = 0) -> tuple[int, str] | None:
    """Return the first row that is no usable embedding, counted from `start`, and what is wrong with it."""
    unusable = np.flatnonzero(~np.isfinite(block).all(axis=1) | ~block.any(axis=1))
    if not unusable.size:
        return None
    row, values = start + int(unusable[0]), block[unusable[0]]
    if np.isnan(values).any():
        return row, "holds NaN"
    return row, "holds an infinite value" if values.any() else "is all zeros"


def _check_header_size(file: Path) -> None:
    with file.open("rb") as start:
        major_version, _ = np.lib.format.read_magic(start)
        size_bytes = int.from_bytes(start.read(2 if major_version == 1 else 4), "little")
    if size_bytes > _MAX_HEADER_BYTES:
        raise ValueError(f"its header is past the limit of {_MAX_HEADER_BYTES:,} bytes")


class NpyFile:
    """Check that a `.npy` file holds a matrix of real numbers, and read it by rows."""

    def __init__(self, file: Path) -> None:
        try:
            _check_header_size(file)
            array = np.lib.format.open_memmap(file, mode="r")  # It never unpickles.
        except OSError as error:
            raise SourceMissingError(
                f"source.embeddings: {file} cannot be read: {error.strerror}. "
                "A relative path starts at the recipe's folder."
            ) from error
        except Exception as error:  # NumPy's parser of headers raises nearly any type on bad bytes.
            raise InputError(f"{file} is not a whole .npy file of numbers ({error}). {_ADVICE}") from error
        if array.ndim != 2 or not array.size:
            raise InputError(f"{file} has the shape {array.shape}, not (rows, dimensions). {_ADVICE}")
        if array.dtype.kind not in "fiu":
            raise InputError(f"{file} holds values of the type {array.dtype}, not real numbers. {_ADVICE}")
        self.rows, self.dimensions = array.shape
        if self.dimensions > _MAX_DIMENSIONS:
            raise InputError(
                f"{file} has {self.dimensions:,} dimensions, past the limit of {_MAX_DIMENSIONS:,}. {_ADVICE}"
            )
        self.rows_per_block = max(1, _BLOCK_BYTES // (self.dimensions * max(4, array.itemsize)))
        self._file, self._dtype, self._offset = file, array.dtype, array.offset
        self._by_column = not array.flags.c_contiguous

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """Copy rows out of a new mapping. The pages of one that stayed open would add up in memory."""
        shape = (self.rows, self.dimensions)
        mapped = np.memmap(self._file, self._dtype, "r", self._offset, shape, "F" if self._by_column else "C")
        with np.errstate(over="ignore"):  # What float32 cannot hold becomes infinite, and is reported so.
            return np.ascontiguousarray(mapped[rows], dtype="<f4")
