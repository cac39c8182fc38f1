"""The rows of any data as columns of text, before labels, dates and ids are given their meaning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.auditing.table import Mask, Rows
from vct107_bench.data.stores import Reader, Texts

Readers = Callable[[Rows], list[Reader | None]]


class Release(NamedTuple):
    """The workspace that some rows come from."""

    built: ReleaseReader
    keys: pa.Table  # Each row's label, year and hash, by which its image and embedding are found.
    split: Texts


@dataclass(kw_only=True, eq=False)
class SourceRows:
    """Every row of the data, in the data's own order. An empty cell is None.

    Attributes
    ----------
    cells : dict of str to ndarray
        The columns that have a role, by that role. `uploaded` is in ISO 8601, and `split` is the data's own.
    others : dict of str to ndarray
        The other columns, by their headings.
    faults : ndarray of str, optional
        Why a row cannot be used, in words.
    readers : callable, optional
        For some rows, the functions that read their files, where those are on this machine.
    class_names : list of str, optional
        The names of the class numbers, where the data stores them.
    public_hosts_only : bool
        Whether the URLs are a stranger's.
    """

    name: str
    cells: dict[str, Texts]
    others: dict[str, Texts] = field(default_factory=dict)
    faults: Texts | None = None
    readers: Readers | None = None
    image_folder: Path | None = None
    class_names: list[str] | None = None
    embeddings_file: Path | None = None
    public_hosts_only: bool = False
    release: Release | None = None

    def __len__(self) -> int:
        return len(self.cells["uploaded"])

    def __getitem__(self, role: str) -> Texts:
        """Return a role's column, which is empty if the data has none."""
        return self.cells[role] if role in self.cells else np.full(len(self), None, object)

    @property
    def is_log(self) -> bool:
        return "predicted" in self.cells


class Selection:
    """The rows that are still in, and how many were left out for each reason."""

    def __init__(self, n_rows: int) -> None:
        self.rows: Rows = np.arange(n_rows)
        self.left_out: Counter[str] = Counter()

    def leave_out(self, reasons: Texts) -> Mask:
        """Drop those of `rows` that have a reason, and return which of them stay."""
        stays = ~is_filled(reasons)
        self.left_out.update(reasons[~stays].tolist())
        self.rows = self.rows[stays]
        return stays

    def describe(self) -> str:
        return "; ".join(f"{reason}: {rows:,}" for reason, rows in self.left_out.most_common())


def texts(values: Sequence[object]) -> Texts:
    return np.fromiter(values, object, len(values))


def where(condition: Mask, text: str) -> Texts:
    """Return a column that has `text` where the condition holds, and is empty elsewhere."""
    return texts([None, text])[condition.astype(np.intp)]


def is_filled(column: Texts) -> Mask:
    return np.asarray(pd.notna(column))


def first_filled(column: Texts, fallback: Texts) -> Texts:
    return np.where(is_filled(column), column, fallback)


def distinct(column: Texts) -> list[str]:
    """Return the values of a column, in the order in which they first appear."""
    return [value for value in dict.fromkeys(column.tolist()) if value is not None]


def map_distinct(function: Callable[[str], object], column: Texts) -> Texts:
    """Apply a function once to each distinct value of a column. Empty cells stay empty."""
    codes, values = pd.factorize(column)
    return texts([*map(function, values), None])[codes]


def codes_in(names: list[str], column: Texts) -> NDArray[np.int64]:
    """Return each cell's index in `names`, and -1 for an empty one."""
    codes, values = pd.factorize(column)
    index = {name: number for number, name in enumerate(names)}
    return np.array([*(index[value] for value in values), -1], np.int64)[codes]
