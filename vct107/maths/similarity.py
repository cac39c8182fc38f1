"""Find near duplicates by cosine similarity, in memory that does not grow with the square of the images."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SCORES_AT_ONCE = 2**24  # 64 MB of float32
_MAX_BLOCK_ROWS = 512  # Of a block. Its square on the diagonal is half wasted.
_ROUNDING = 1e-6  # So that two equal vectors reach a threshold of 1.


class Copy(NamedTuple):
    """Hold the kept row that a row duplicates, and their cosine similarity."""

    keeper: int
    score: float


def unit(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the rows of a matrix scaled to unit L2 norm."""
    return np.asarray(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), dtype=np.float32)


def near_pairs(
    unit_embeddings: NDArray[np.float32], threshold: float
) -> Iterator[tuple[int, NDArray[np.intp], NDArray[np.float32]]]:
    """Yield each row whose cosine to some earlier rows reaches `threshold`, with those and the cosines."""
    step = max(1, min(_MAX_BLOCK_ROWS, _SCORES_AT_ONCE // max(1, len(unit_embeddings))))
    for start in range(0, len(unit_embeddings), step):
        block = unit_embeddings[start : start + step] @ unit_embeddings[: start + step].T
        block[:, start:][np.triu_indices(len(block))] = -np.inf
        for row in np.flatnonzero(block.max(axis=1) >= threshold - _ROUNDING).tolist():
            near = np.flatnonzero(block[row] >= threshold - _ROUNDING)
            yield start + row, near, block[row, near]


def find_copies(
    embeddings: NDArray[np.float32], owners: Sequence[str | None], threshold: float, between_owners: float
) -> dict[int, Copy]:
    """Map each row that copies an earlier, kept row to the most similar of those.

    Rows come in order of preference. A dropped row drops no other, so a chain of small changes does
    not collapse to one image. `between_owners` applies where both owners are known and differ.
    """
    codes = {owner: code for code, owner in enumerate(dict.fromkeys([None, *owners]))}
    owner = np.array([codes[name] for name in owners])
    kept = np.ones(len(embeddings), dtype=bool)
    copies = {}
    for row, near, scores in near_pairs(unit(embeddings), min(threshold, between_owners)):
        is_other_owner = (owner[near] != owner[row]) & (owner[near] > 0) & (owner[row] > 0)
        enough = kept[near] & (scores >= np.where(is_other_owner, between_owners, threshold) - _ROUNDING)
        if enough.any():
            best = np.where(enough, scores, -np.inf).argmax()
            copies[row] = Copy(int(near[best]), min(1.0, float(scores[best])))
            kept[row] = False
    return copies


def near_any(
    embeddings: NDArray[np.float32], others: NDArray[np.float32], threshold: float
) -> NDArray[np.bool_]:
    """Tell for each row of `embeddings` whether its cosine to a row of `others` reaches `threshold`."""
    near = np.zeros(len(embeddings), dtype=bool)
    if len(others):
        others = unit(others)
        step = max(1, _SCORES_AT_ONCE // len(others))
        for start in range(0, len(embeddings), step):
            scores = unit(embeddings[start : start + step]) @ others.T
            near[start : start + step] = scores.max(axis=1) >= threshold - _ROUNDING
    return near


def rows_near(
    unit_embeddings: NDArray[np.float32], rows: Sequence[int], others: Sequence[int], threshold: float
) -> list[int]:
    """Return those of `rows` whose cosine to one of `others`, but for themselves, reaches `threshold`."""
    if not len(others):
        return []
    own, theirs = np.asarray(rows, np.intp), np.asarray(others, np.intp)
    column_of = np.full(len(unit_embeddings), -1)
    column_of[theirs] = np.arange(len(theirs))
    unit_others, step = unit_embeddings[theirs], max(1, _SCORES_AT_ONCE // len(theirs))
    near = []
    for start in range(0, len(own), step):
        block = own[start : start + step]
        scores, is_among_others = unit_embeddings[block] @ unit_others.T, column_of[block] >= 0
        scores[is_among_others, column_of[block[is_among_others]]] = -np.inf
        near += block[scores.max(axis=1) >= threshold - _ROUNDING].tolist()
    return near
