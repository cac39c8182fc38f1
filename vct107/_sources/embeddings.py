"""The `.npy` file of `source.embeddings`, read a block at a time so that its size does not matter."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vct107._errors import InputError
from vct107._sources.base import SourceMissingError

_BLOCK_BYTES = 2**24
_ADVICE = "Write it with numpy.save, as an array of numbers with one row for each row of the table."


def read_embeddings(file: Path, rows: Sequence[int]) -> NDArray[np.float32]:
    """Return the given rows, counted from 0 and in the order given, with shape (len(rows), dimensions)."""
    matrix, wanted = _Matrix(file), np.asarray(rows, dtype=np.int64)
    if (outside := wanted[(wanted < 0) | (wanted >= matrix.rows)]).size:
        raise InputError(f"{file} has {matrix.rows:,} rows, so there is no row {outside[0]}. Build again.")
    embeddings = np.empty((len(wanted), matrix.dimensions), np.float32)
    blocks = wanted // matrix.rows_per_block
    for block in np.unique(blocks):
        in_block = blocks == block
        embeddings[in_block] = matrix.read(wanted[in_block])
    return embeddings


def sha256_without_image(photo_id: str, embedding_sha256: str) -> str:
    """Return what stands for the image's hash in a row that has only an embedding.

    The id is part of it, since different images can have one embedding, as after a crop.
    """
    return hashlib.sha256(f"{embedding_sha256}:{photo_id}".encode()).hexdigest()


class EmbeddingHashes:
    """The SHA-256 of each row of a file as little-endian float32, and the first row that is unusable."""

    def __init__(self, file: Path) -> None:
        matrix = _Matrix(file)
        self.file, self.rows = file, matrix.rows
        self.first_fault: tuple[int, str] | None = None
        self._digests = bytearray()
        for start in range(0, matrix.rows, matrix.rows_per_block):
            block = matrix.read(np.arange(start, min(start + matrix.rows_per_block, matrix.rows)))
            self.first_fault = self.first_fault or _first_fault(block, start)
            self._digests += b"".join(hashlib.sha256(row).digest() for row in block)

    def __getitem__(self, row: int) -> str:
        return self._digests[32 * row : 32 * row + 32].hex()


def _first_fault(block: NDArray[np.float32], start: int) -> tuple[int, str] | None:
    unusable = np.flatnonzero(~np.isfinite(block).all(axis=1) | ~block.any(axis=1))
    if not unusable.size:
        return None
    row, values = start + int(unusable[0]), block[unusable[0]]
    if np.isnan(values).any():
        return row, "holds NaN"
    return row, "holds an infinite value" if values.any() else "is all zeros"


class _Matrix:
    def __init__(self, file: Path) -> None:
        try:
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
        self.rows_per_block = max(1, _BLOCK_BYTES // (self.dimensions * max(4, array.itemsize)))
        self._file, self._dtype, self._offset = file, array.dtype, array.offset
        self._by_column = not array.flags.c_contiguous

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """Copy rows out of a new mapping. The pages of one that stayed open would add up in memory."""
        shape = (self.rows, self.dimensions)
        mapped = np.memmap(self._file, self._dtype, "r", self._offset, shape, "F" if self._by_column else "C")
        with np.errstate(over="ignore"):  # What float32 cannot hold becomes infinite, and is reported so.
            return np.ascontiguousarray(mapped[rows], dtype="<f4")
