"""The rows of any data as columns of text, before labels, dates and ids are given their meaning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.predictions import read_confidences
from vct107_bench.auditing.table import Floats, Mask, Rows
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.data.stores import Reader, Texts

FindReaders = Callable[[Rows], list[Reader | None]]


class Release(NamedTuple):
    """The workspace that some rows come from."""

    built: ReleaseReader
    keys: pa.Table  # Each row's label, year and hash, by which its image and embedding are found.
    split: TextColumn


@dataclass(kw_only=True, eq=False)
class SourceRows:
    """Every row of the data, in the data's own order. An empty cell is None.

    Attributes
    ----------
    cells : dict of str to TextColumn
        The columns that have a role, by that role, except for the `dates`. `split` is the data's own.
    others : dict of str to TextColumn
        The other columns, by their headings.
    faults : TextColumn, optional
        Why a row cannot be used, in words.
    readers : callable, optional
        For some rows, the functions that read their files, where those are on this machine.
    class_names : list of str, optional
        The names of the class numbers, where the data stores them.
    public_hosts_only : bool
        Whether the URLs are a stranger's.
    """

    name: str
    dates: Dates
    cells: dict[str, TextColumn]
    others: dict[str, TextColumn] = field(default_factory=dict)
    faults: TextColumn | None = None
    readers: FindReaders | None = None
    image_folder: Path | None = None
    class_names: list[str] | None = None
    embeddings_file: Path | None = None
    public_hosts_only: bool = False
    release: Release | None = None

    def __len__(self) -> int:
        return len(self.dates)

    def __getitem__(self, role: str) -> TextColumn:
        """Return a role's column, which is empty if the data has none."""
        return self.cells[role] if role in self.cells else TextColumn.empty(len(self))

    @property
    def is_log(self) -> bool:
        return "predicted" in self.cells

    @cached_property
    def confidence(self) -> Floats:
        """The number in each row's cell of confidence, or NaN."""
        return read_confidences(self["confidence"])


class Selection:
    """The rows that are still in, and how many were left out for each reason."""

    def __init__(self, n_rows: int) -> None:
        self.is_in: Mask = np.ones(n_rows, bool)
        self.left_out: Counter[str] = Counter()

    @property
    def rows(self) -> Rows:
        return np.flatnonzero(self.is_in)

    @property
    def index(self) -> Mask | slice:
        """What picks the rows out of a column. While all are in, that copies nothing."""
        return slice(None) if self.is_in.all() else self.is_in

    def leave_out(self, reasons: TextColumn) -> Mask:
        """Drop those of `rows` that have a reason, and return which of them stay."""
        stays = ~reasons.is_filled
        self.left_out.update(reasons.counts)
        self.is_in[self.is_in.copy()] = stays
        return stays

    def describe(self) -> str:
        return "; ".join(f"{reason}: {rows:,}" for reason, rows in self.left_out.most_common())


def texts(values: Sequence[object]) -> Texts:
    return np.fromiter(values, object, len(values))
