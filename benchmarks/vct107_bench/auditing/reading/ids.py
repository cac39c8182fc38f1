"""Give each row an id of its own, which stays when the data grows, is sorted anew or gains labels."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vct107.sources.base import id_of
from vct107.sources.huggingface_table import EMBEDDED_PATH
from vct107.sources.tables.base import column_name
from vct107.utils.files import digest
from vct107_bench.auditing.dates import Dates
from vct107_bench.auditing.reading.given_embeddings import GivenEmbeddings
from vct107_bench.auditing.reading.rows import SourceRows
from vct107_bench.auditing.text_column import Mask, Rows, Some, TextColumn, blocks_of

Hashes = NDArray[np.uint64]

_MAX_SHARE_WITH_ANOTHER_LABEL = 0.1
# Any other path or URL is already normal, and needs no escapes in JSON.
_NEEDS_CARE = r'[^ -~]|["\\#]|//|(^|/)\.\.?(/|$)|/$'


def name_rows(rows: SourceRows, embeddings: GivenEmbeddings | None) -> tuple[TextColumn, TextColumn]:
    """Return each row's id, and its name where other rows have that name too.

    A row is named by its image, or else by its cells. Later rows of one name add their date, then a count.
    """
    names = _image_names(rows, embeddings)
    keys, ids = names.hashes(), names
    if (is_unnamed := ~names.is_filled).any():
        keys[is_unnamed] = _cell_hashes(rows, is_unnamed)
        ids = names.replaced(is_unnamed, _as_hex(keys[is_unnamed]))
    repeated = _repeated(keys)
    if not len(repeated):
        return ids, TextColumn.empty(len(rows))
    is_named = ~is_unnamed[repeated]
    ids = _told_apart(rows, ids, repeated, keys[repeated], is_named)
    named = repeated[is_named]
    return ids, TextColumn.empty(len(rows)).replaced(named, names.take(named)).merged


def repeated_images(names: TextColumn, label: TextColumn) -> TextColumn:
    """Return the repeated names if they are those of images. `latest.jpg`, whose label varies, is not."""
    both = names.is_filled & label.is_filled
    labelled = pd.DataFrame({"name": names.take(both).merged.codes, "label": label.take(both).merged.codes})
    differs = labelled["label"] != labelled.groupby("name")["label"].transform("first")
    are_images = differs.sum() <= _MAX_SHARE_WITH_ANOTHER_LABEL * labelled.duplicated("name").sum()
    return names if are_images else TextColumn.empty(len(names))


def _image_names(rows: SourceRows, embeddings: GivenEmbeddings | None) -> TextColumn:
    """Return the id that a build would give each row, or None where nothing names its image."""
    names = rows["id"]
    for role, name_of in (("path", _name_of_path), ("url", digest)):
        if (is_needed := ~names.is_filled & rows[role].is_filled).any():
            needs_care = is_needed & rows[role].matches(_NEEDS_CARE)
            names = names.replaced(needs_care, rows[role].take(needs_care).map_matching("", name_of))
            is_plain = is_needed & ~needs_care
            digests = rows[role].take(is_plain).computed(_plain_digests, np.uint64(0))
            names = names.replaced(is_plain, _as_hex(digests))
    if embeddings:
        unnamed = np.flatnonzero(~names.is_filled)
        names = names.replaced(unnamed, TextColumn.of(map(digest, embeddings.hashes(unnamed))))
    return names


def _name_of_path(path: str) -> str:
    embedded = EMBEDDED_PATH.fullmatch(path) if "#" in path else None
    return digest(embedded[4]) if embedded else id_of(path)


def _plain_digests(texts: pa.StringArray) -> Hashes:
    """Return what `digest` does, as numbers and several times as fast."""
    as_json = pc.binary_join_element_wise('["', texts, '"]', "").view(pa.binary()).to_numpy(False)
    return np.frombuffer(b"".join([hashlib.sha256(each).digest() for each in as_json]), ">u8")[::4]


def _as_hex(hashes: Hashes) -> TextColumn:
    def sixteen_digits(some: Hashes) -> pa.StringArray:
        digits = pa.py_buffer(some.astype(">u8").tobytes().hex().encode())
        return pa.Array.from_buffers(pa.binary(16), len(some), [None, digits]).cast(pa.string())

    parts = [sixteen_digits(hashes[rows]) for rows in blocks_of(len(hashes))]
    return TextColumn(np.arange(len(hashes), dtype=np.int32), parts)


def _cell_hashes(rows: SourceRows, wanted: Some) -> Hashes:
    """Hash the cells of some rows, without those that may be filled in later, such as the label.

    The other columns count only where a row has no time of day to tell it from its neighbours.
    """
    dates = rows.dates.take(wanted)
    hashes = pd.util.hash_array(dates.day.hashes() + dates.second.astype(np.uint64))
    hashes += pd.util.hash_array(np.nan_to_num(rows.confidence[wanted]).clip(-1e9, 1e9).round(6))
    columns = {role: rows[role].take(wanted) for role in ("predicted", "owner", "path")}
    for heading, column in rows.others.items():
        columns[f"other {column_name(heading)}"] = column.take(wanted).only(dates.second == 0)
    for heading, column in columns.items():
        # An empty cell adds nothing, so that a column which only later rows have changes no earlier id.
        if column.is_filled.any():
            hashes += column.hashes(digest(heading))
    return hashes


def _repeated(keys: Hashes) -> Rows:
    """Return the rows whose key another has too."""
    in_order = np.sort(keys)
    repeats = in_order[1:][in_order[1:] == in_order[:-1]]
    return np.flatnonzero(pd.Series(keys, copy=False).isin(repeats)) if len(repeats) else np.empty(0, np.intp)


def _told_apart(
    rows: SourceRows, ids: TextColumn, repeated: Rows, keys: Hashes, is_named: Mask
) -> TextColumn:
    """Lengthen the id of all but each key's earliest row. `keys` and `is_named` are those of `repeated`."""
    time = rows.dates.take(repeated).order()
    # Rows without a name have the same key only if they have the same cells.
    order = np.lexsort([_cell_hashes(rows, repeated), time, keys] if is_named.any() else [keys])
    keys, time = keys[order], time[order]
    is_later = np.append(False, keys[1:] == keys[:-1])
    order, keys, time = order[is_later], keys[is_later], time[is_later]
    steps = np.arange(len(order))
    starts_run = np.append(True, (keys[1:] != keys[:-1]) | (time[1:] != time[:-1]))
    copies = np.zeros(len(repeated), np.int32)
    copies[order] = 1 + steps - np.maximum.accumulate(steps * starts_run)

    later = repeated[copies > 0]
    dates = rows.dates.take(later)
    dates, copies = Dates(dates.day.only(is_named[copies > 0]), dates.second), copies[copies > 0]
    longer = TextColumn.joined(
        [_longer(ids.take(later[some]), dates.take(some), copies[some]) for some in blocks_of(len(later))]
    )
    lookalikes = set(ids[ids.matches("[@#]")])  # The data's own ids may be of that form.
    while lookalikes and (is_taken := longer.is_in(lookalikes)).any():
        longer = longer.replaced(is_taken, longer.take(is_taken).map("{}#".format))
    return ids.replaced(later, longer)


def _longer(ids: TextColumn, dates: Dates, copies: NDArray[np.int32]) -> TextColumn:
    """Return ids such as `a17@2024-05-01`, `a17@2024-05-01#2` and, without a date, `a17#2`."""
    number = copies + ~dates.day.is_filled
    dated = pc.binary_join_element_wise(ids.to_arrow(), dates.to_arrow(), "@", null_handling="skip")
    counts = pa.array(number, mask=number == 1).cast(pa.string())
    return TextColumn.of_arrow(pc.binary_join_element_wise(dated, counts, "#", null_handling="skip"))
