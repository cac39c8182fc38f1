"""Give each row an id of its own, which stays when the data grows, is sorted anew or gains labels."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vct107.sources.base import id_of
from vct107.sources.huggingface_table import EMBEDDED_PATH
from vct107.sources.tables.base import column_name
from vct107.utils.files import digest
from vct107_bench.auditing.reading.given_embeddings import GivenEmbeddings
from vct107_bench.auditing.reading.predictions import read_confidence
from vct107_bench.auditing.reading.rows import SourceRows, first_filled, is_filled, map_distinct, texts, where
from vct107_bench.auditing.table import Rows
from vct107_bench.data.stores import Texts

_MAX_SHARE_WITH_ANOTHER_LABEL = 0.1


def image_names(rows: SourceRows, embeddings: GivenEmbeddings | None) -> Texts:
    """Return the id that a build would give each row, or None where nothing names its image."""
    names = rows["id"].copy()
    for role, name_of in (("path", _name_of_path), ("url", digest)):
        unnamed = ~is_filled(names)
        names[unnamed] = map_distinct(name_of, rows[role][unnamed])
    if embeddings:
        unnamed_rows = np.flatnonzero(~is_filled(names))
        names[unnamed_rows] = texts([digest(sha256) for sha256 in embeddings.hashes(unnamed_rows)])
    return names


def unique_ids(rows: SourceRows, names: Texts) -> Texts:
    """Name a row by its image, or else by its cells. Later rows of one name add their date, then a count."""
    ids = names.copy()
    unnamed = np.flatnonzero(~is_filled(names))
    ids[unnamed] = texts([f"{value:016x}" for value in _cell_hashes(rows, unnamed).tolist()])
    repeated = np.flatnonzero(pd.Series(ids, dtype=object).duplicated(keep=False))
    if not len(repeated):
        return ids
    dates = [date or "" for date in rows["uploaded"][repeated]]
    in_order = sorted(zip(dates, _cell_hashes(rows, repeated).tolist(), repeated.tolist(), strict=True))
    taken, seen, copies = set(ids.tolist()), set(), dict[str, int]()
    for date, _, row in in_order:
        name = ids[row]
        if name in seen:
            dated = f"{name}@{date}" if names[row] and date else name
            while ids[row] in taken:
                copies[dated] = copies.get(dated, 0) + 1
                ids[row] = dated if copies[dated] == 1 else f"{dated}#{copies[dated]}"
            taken.add(ids[row])
        seen.add(name)
    return ids


def repeated_images(names: Texts, label: Texts) -> Texts:
    """Return the name of each row whose image is listed several times, and None for the others.

    A name such as `latest.jpg`, whose label varies, is no image's.
    """
    is_repeated = pd.Series(names, dtype=object).duplicated(keep=False).to_numpy() & is_filled(names)
    labelled = pd.DataFrame({"name": names[is_repeated], "label": label[is_repeated]}, dtype=object).dropna()
    differs = labelled["label"] != labelled.groupby("name")["label"].transform("first")
    are_images = differs.sum() <= _MAX_SHARE_WITH_ANOTHER_LABEL * labelled.duplicated("name").sum()
    repeated = np.full(len(names), None, object)
    if are_images:
        repeated[is_repeated] = names[is_repeated]
    return repeated


def _name_of_path(path: str) -> str:
    embedded = EMBEDDED_PATH.fullmatch(path) if "#" in path else None
    return digest(embedded[4]) if embedded else id_of(path)


def _cell_hashes(rows: SourceRows, wanted: Rows) -> NDArray[np.uint64]:
    """Hash the cells of some rows, without those that may be filled in later, such as the label.

    The other columns count only where a row has no time of day to tell it from its neighbours.
    """
    columns = {role: rows[role][wanted] for role in ("uploaded", "predicted", "owner", "path")}
    columns["confidence"] = map_distinct(
        lambda text: f"{read_confidence(text):.6g}", rows["confidence"][wanted]
    )
    has_time = np.array([bool(date) and "T" in date for date in columns["uploaded"]], bool)
    for heading, column in rows.others.items():
        columns[f"other {column_name(heading)}"] = first_filled(where(has_time, ""), column[wanted])
    hashes = np.zeros(len(wanted), np.uint64)
    for heading, cells in columns.items():
        # An empty cell adds nothing, so that a column which only later rows have changes no earlier id.
        filled = cells.astype(bool)
        hashes[filled] += pd.util.hash_array(cells[filled], hash_key=digest(heading))
    return hashes
