"""Read the embeddings that the user computed, from a `.npy` file or an array."""

import hashlib
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vct107.encoder.spec import EncoderSpec
from vct107.sources.embeddings import NpyFile, first_fault, read_embeddings
from vct107.utils.console import count
from vct107.utils.errors import InputError
from vct107.utils.files import file_sha256
from vct107_bench.auditing.table import Rows

EmbeddingsLike = str | os.PathLike[str] | ArrayLike

_ROWS_AT_ONCE = 10_000


class GivenEmbeddings:
    """A matrix whose row i belongs to row i of the data. Only the rows that are asked for are read."""

    def __init__(self, embeddings: EmbeddingsLike, data_name: str, n_rows: int) -> None:
        self._source: Path | NDArray[np.generic]
        if isinstance(embeddings, str | os.PathLike):
            self._source = Path(embeddings).expanduser()
            self._name, found = str(embeddings), NpyFile(self._source).rows
        else:
            self._source = _as_matrix(embeddings)
            self._name, found = "The array of embeddings", len(self._source)
        if found != n_rows:
            raise InputError(
                f"{self._name} has {count(found, 'row')}, and {data_name} has {n_rows:,}. "
                "--embeddings needs one row for each row of the table, in the same order."
            )

    def spec(self) -> EncoderSpec:
        """Return the space that a workspace would name, had it been built from these embeddings' file."""
        if isinstance(self._source, Path):
            return EncoderSpec.precomputed(file_sha256(self._source))
        sha256 = hashlib.sha256()
        np.save(SimpleNamespace(write=sha256.update), self._source)
        return EncoderSpec.precomputed(sha256.hexdigest())

    def read(self, rows: Rows) -> NDArray[np.float32]:
        embeddings = self._read(rows)
        if fault := first_fault(embeddings):
            raise InputError(
                f"{self._name}: row {rows[fault[0]]}, counting from 0, {fault[1]}. "
                "Compute it again, or delete the row from both the embeddings and the table."
            )
        return embeddings

    def hashes(self, rows: Rows) -> list[str]:
        """Return the SHA-256 of each of these rows as little-endian float32, as a build computes it."""
        parts = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
        return [hashlib.sha256(values).hexdigest() for part in parts for values in self._read(part)]

    def _read(self, rows: Rows) -> NDArray[np.float32]:
        if isinstance(self._source, Path):
            return read_embeddings(self._source, rows.tolist())
        with np.errstate(over="ignore"):  # What float32 cannot hold becomes infinite, and is reported so.
            return np.ascontiguousarray(self._source[rows], dtype="<f4")


def _as_matrix(embeddings: ArrayLike) -> NDArray[np.generic]:
    expected = "The embeddings should be an array of numbers with the shape (rows, dimensions)"
    try:
        matrix = np.asarray(embeddings)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{expected} ({error}).") from error
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind not in "fiu":
        raise InputError(f"{expected}, not of {matrix.dtype} with the shape {matrix.shape}.")
    return matrix
