"""A column of text that holds millions of rows without a Python object for each."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, overload

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vct107.utils.threads import map_ahead
from vct107_bench.data.stores import Texts

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
Codes = NDArray[np.signedinteger[Any]]
Some = Codes | Mask | slice

ROWS_AT_ONCE = 2**16
THREADS = min(4, os.cpu_count() or 1)

_TRIED_FOR_REPEATS = 256
_FEW_VALUES = 100_000
_NO_VALUES = pa.array([], pa.string())


class TextColumn:
    """Text or None for each row. It never changes, and columns that are made from it share its values.

    `codes` has each row's index in the values, or -1 for None. The values lie in Arrow arrays, the `parts`.
    Some may be unused, and some may stand twice, except in `merged`.

    Examples
    --------
    >>> column = TextColumn.of(["cat", None, "dog", "cat"]).map(str.upper)
    >>> column[0], column.is_filled.tolist(), column.counts
    ('CAT', [True, False, True, True], Counter({'CAT': 2, 'DOG': 1}))
    """

    def __init__(self, codes: Codes, parts: Sequence[pa.StringArray], *, is_merged: bool = False) -> None:
        self._parts, self._is_merged = list(parts), is_merged
        self._starts = np.cumsum([0, *map(len, self._parts)])
        self.codes: Codes = codes.astype(_smallest_type(self._starts[-1]), copy=False)

    @staticmethod
    def of(texts: Iterable[str | None]) -> "TextColumn":
        listed = list(texts)
        try:
            return TextColumn._coded(pa.array(listed, pa.string()))
        except UnicodeEncodeError:  # JSON and the names of files can hold what is no character.
            return TextColumn.of(text and text.encode(errors="replace").decode() for text in listed)

    @staticmethod
    def of_arrow(texts: pa.StringArray) -> "TextColumn":
        start = texts[:_TRIED_FOR_REPEATS]
        if not texts.null_count and len(start.unique()) == len(
            start
        ):  # As ids are. Coding would gain nothing.
            return TextColumn(np.arange(len(texts), dtype=np.int32), [texts])
        return TextColumn._coded(texts)

    @staticmethod
    def _coded(texts: pa.StringArray) -> "TextColumn":
        coded = texts.dictionary_encode()
        return TextColumn(coded.indices.fill_null(-1).to_numpy(), [coded.dictionary], is_merged=True)

    @staticmethod
    def empty(n_rows: int) -> "TextColumn":
        return TextColumn(np.broadcast_to(np.int8(-1), n_rows), [], is_merged=True)

    @staticmethod
    def where(condition: Mask, text: str) -> "TextColumn":
        """Return a column that has `text` where the condition holds, and is empty elsewhere."""
        if not condition.any():
            return TextColumn.empty(len(condition))
        return TextColumn(condition.astype(np.int8) - np.int8(1), [pa.array([text])], is_merged=True)

    @staticmethod
    def joined(columns: Sequence["TextColumn"]) -> "TextColumn":
        """Return the rows of several columns, one below the other."""
        starts = np.cumsum([0, *(column._starts[-1] for column in columns)])
        codes = [
            column._codes_from(start, starts[-1]) for column, start in zip(columns, starts, strict=False)
        ]
        parts = [part for column in columns for part in column._parts]
        whole = TextColumn(np.concatenate([np.empty(0, np.int8), *codes]), parts)
        return whole.merged if 10 * starts[-1] < len(whole) else whole

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, rows: Some) -> Texts: ...
    def __getitem__(self, rows: int | np.integer[Any] | Some) -> Any:
        """Return one row's text, or an array with that of some rows."""
        if not isinstance(rows, int | np.integer):
            return self.take(rows).to_arrow().to_numpy(zero_copy_only=False)
        code = int(self.codes[rows])
        part = int(np.searchsorted(self._starts, code, "right")) - 1
        return None if code < 0 else self._parts[part][code - self._starts[part]].as_py()

    def __iter__(self) -> Iterator[Any]:
        for rows in blocks_of(len(self)):
            yield from self[rows]

    def tolist(self) -> list[Any]:
        return list(self)

    def to_arrow(self) -> pa.StringArray:
        """Return the rows as one array. Arrow's own `take` would first copy all the parts."""
        used = self._used
        return used._values.take(pa.array(used.codes, mask=used.codes < 0))

    def take(self, rows: Some) -> "TextColumn":
        codes = self.codes[rows]
        keeps_all = len(codes) == len(self) and (
            rows.step is None if isinstance(rows, slice) else rows.dtype == bool
        )
        return self if keeps_all else TextColumn(codes, self._parts)

    def only(self, stays: Mask) -> "TextColumn":
        """Return the column with the other rows emptied."""
        if stays.all():
            return self
        if not stays.any():
            return TextColumn.empty(len(self))
        return TextColumn(np.where(stays, self.codes, np.int8(-1)), self._parts)

    def replaced(self, rows: Rows | Mask, texts: "TextColumn") -> "TextColumn":
        """Return the column with other texts in some rows, which are in order."""
        if len(texts) in {0, len(self)}:
            return texts if len(texts) else self
        n_values = self._starts[-1] + texts._starts[-1]
        codes = self.codes.astype(_smallest_type(n_values))
        codes[rows] = texts._codes_from(self._starts[-1], n_values)
        return TextColumn(codes, [*self._parts, *texts._parts])

    def or_else(self, fallback: "TextColumn") -> "TextColumn":
        """Fill the empty rows from another column."""
        is_needed = ~self.is_filled & fallback.is_filled
        return self.replaced(is_needed, fallback.take(is_needed)) if is_needed.any() else self

    @property
    def is_filled(self) -> Mask:
        return self.codes >= 0

    @property
    def merged(self) -> "TextColumn":
        """The same column, in which each value is used and stands once. Equal codes then mean equal texts."""
        if self._is_merged:
            return self
        used = self._used
        coded = TextColumn._coded(used._values)
        return TextColumn(used._spread(coded.codes, -1), coded._parts, is_merged=True)

    @cached_property
    def counts(self) -> Counter[str]:
        """The number of rows with each text."""
        merged = self.merged
        rows = np.zeros(len(merged._values) + 1, int)
        for some in blocks_of(len(self)):
            rows += np.bincount(merged.codes[some] + 1, minlength=len(rows))
        return Counter(dict(zip(merged._values.to_pylist(), rows[1:].tolist(), strict=True)))

    @property
    def distinct(self) -> list[str]:
        return list(self.merged._values.to_pylist())

    def counts_with(self, other: "TextColumn") -> Counter[tuple[Any, Any]]:
        """Count the rows with each pair of texts, of which either may be None."""
        first, second = self.merged, other.merged
        firsts, seconds = ([None, *each._values.to_pylist()] for each in (first, second))
        kind = _smallest_type(len(firsts) * len(seconds))
        pairs = pa.array((first.codes.astype(kind) + 1) * len(seconds) + second.codes + 1).value_counts()
        return Counter(
            {
                (firsts[pair // len(seconds)], seconds[pair % len(seconds)]): rows
                for pair, rows in zip(*(each.to_pylist() for each in pairs.flatten()), strict=True)
            }
        )

    def map(self, function: Callable[[str], str | None]) -> "TextColumn":
        """Apply a function once to each distinct text. Empty rows stay empty."""
        merged = self.merged
        results = TextColumn.of(map(function, merged._values.to_pylist()))
        return TextColumn(merged._spread(results.codes, -1), results._parts, is_merged=True)

    def map_matching(self, pattern: str, function: Callable[[str], str | None]) -> "TextColumn":
        """Apply a function to the texts in which Arrow finds a pattern. Python never sees the others."""
        if self._is_merged and self._starts[-1] <= _FEW_VALUES:
            is_value_found = pc.match_substring_regex(self._values, pattern)
            wanted = set(self._values.filter(is_value_found).to_pylist())
            return self.map(lambda text: function(text) if text in wanted else text) if wanted else self
        is_found = self.matches(pattern)
        if not is_found.any():
            return self
        found = self.take(is_found)
        results = [found.take(rows).map(function) for rows in blocks_of(len(found))]
        return self.replaced(is_found, TextColumn.joined(results))._used

    def matches(self, pattern: str) -> Mask:
        """Tell in which rows a pattern, in RE2's syntax, is found."""
        return self.computed(lambda part: pc.match_substring_regex(part, pattern), False)

    def is_in(self, texts: Iterable[str]) -> Mask:
        wanted = pa.array(list(texts), pa.string())
        if len(wanted) > ROWS_AT_ONCE:  # Arrow would index them anew for each part.
            return np.asarray(pd.Series(self.hashes()).isin(TextColumn.of_arrow(wanted).hashes()))
        return self.computed(lambda part: pc.is_in(part, wanted), False)

    def codes_in(self, names: list[str]) -> NDArray[np.int32]:
        """Return each row's index in `names`, and -1 for an empty one."""
        listed = pa.array(names, pa.string())
        return self.computed(lambda part: pc.index_in(part, listed).fill_null(-1), np.int32(-1))

    def hashes(self, key: str = "0123456789123456") -> NDArray[np.uint64]:
        """Return a hash of each row, and 0 for an empty one. Each `key` of 16 characters gives others."""
        return self.computed(
            lambda part: pd.util.hash_array(part.to_numpy(False), hash_key=key, categorize=False),
            np.uint64(0),
        )

    def computed(self, function: Callable[[pa.StringArray], Any], of_empty: Any) -> NDArray[Any]:
        """Return a number for each row. `function` gets many of the values, and returns one for each."""
        used = self._used if len(self) < self._starts[-1] else self
        slices = [part[rows] for part in used._parts for rows in blocks_of(len(part))]
        results, start = np.full(used._starts[-1] + 1, of_empty), 0
        for result in map_ahead(function, slices, THREADS) if len(slices) > 1 else map(function, slices):
            results[start : start + len(result)] = result
            start += len(result)
        return _looked_up(results, used.codes)

    @property
    def _values(self) -> pa.StringArray:
        return self._parts[0] if len(self._parts) == 1 else pa.concat_arrays([_NO_VALUES, *self._parts])

    @property
    def _used(self) -> "TextColumn":
        """The same column without the values that no row has."""
        if self._is_merged:
            return self
        if 8 * len(self) < self._starts[-1]:
            values, codes = np.unique(np.append(-1, self.codes), return_inverse=True)
            values, codes = values[1:], codes[1:] - 1
        else:
            is_used = np.zeros(self._starts[-1] + 1, bool)
            for rows in blocks_of(len(self)):
                is_used[self.codes[rows].astype(np.intp)] = True
            if is_used[:-1].all():
                return self
            values, codes = (
                np.flatnonzero(is_used[:-1]),
                self._spread(is_used[:-1].cumsum(dtype=np.int32) - 1, -1),
            )
        ends = np.searchsorted(values, self._starts)
        parts = [
            part if stop - first == len(part) else part.take(values[first:stop] - start)
            for part, start, first, stop in zip(self._parts, self._starts, ends, ends[1:], strict=False)
            if stop > first
        ]
        return TextColumn(codes, parts)

    def _spread(self, of_values: NDArray[Any], of_empty: Any) -> NDArray[Any]:
        """Give each row the result of its value."""
        return _looked_up(np.append(of_values, np.array(of_empty, of_values.dtype)), self.codes)

    def _codes_from(self, start: int, n_values: int) -> Codes:
        """Return the codes that the rows have when their values follow `start` others."""
        codes = self.codes.astype(_smallest_type(n_values))
        return np.where(codes < 0, codes, codes + int(start))


@contextmanager
def returning_freed_memory() -> Iterator[None]:
    """Let Arrow use the system's allocator, and trim that afterwards. It saves a large log 300 MB."""
    usual = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.default_memory_pool().release_unused()  # It acts on the default, whichever pool is asked.
        pa.set_memory_pool(usual)


def blocks_of(n_rows: int) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, n_rows, ROWS_AT_ONCE)]


def _looked_up(results: NDArray[Any], codes: Codes) -> NDArray[Any]:
    """Return `results[codes]`. With small codes, NumPy is several times as fast at it in blocks."""
    found = np.empty(len(codes), results.dtype)
    for rows in blocks_of(len(codes)):
        results.take(codes[rows], out=found[rows], mode="wrap")
    return found


def _smallest_type(n_values: int) -> np.dtype[Any]:
    return np.min_scalar_type(-int(n_values) - 2)
