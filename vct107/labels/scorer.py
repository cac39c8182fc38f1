"""Fit a classifier on the embeddings that suggests cuts, ranks doubtful images and cleans unseen ones.

It learns from the images of one class that people saw in rows and reviews. It never learns from blind
votes, so those can measure it.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vct107.labels.aggregation import LabelAggregator
from vct107.labels.verdict import Mark, Sheet, hash_in
from vct107.labels.verdict_log import IN_EFFECT, VerdictLog
from vct107.maths.relevance import (
    CLEANING_MARGIN,
    FEWEST_TO_CLEAN,
    FEWEST_TO_SUGGEST,
    Relevance,
    fit_relevance,
)
from vct107.store.packs import EmbeddingPacks
from vct107.workspace.folder import WorkspaceFolder

_RECENT_ROWS = 40  # Few enough to learn from afresh between two key presses.
_STALE_BELOW = 0.97  # Between reviews, a classifier serves while it knows this share of the examples.

_EmbeddingsByKey = dict[str, NDArray[np.float32]]


class RelevanceScorer:
    """Score how likely each image is to show its class, with a linear SVM for each class."""

    def __init__(self, workspace: WorkspaceFolder, encoder_key: str) -> None:
        self._workspace, self._encoder_key = workspace, encoder_key
        self._cached = lru_cache(16)(self._read)
        self._latest_fit: tuple[str, int, list[Relevance]] = ("", 0, [])

    def suggest(self, sheet: Sheet, log: VerdictLog) -> list[bool] | None:
        """Predict whether each shown image of a row is of the class. Return None with too few examples."""
        condition = (
            f"label = ? AND action = 'judge' AND kind = 'row' AND {IN_EFFECT} ORDER BY seq DESC LIMIT ?"
        )
        seen: dict[int, dict[str, bool]] = {}
        for verdict in reversed(log.select(condition, sheet.label, _RECENT_ROWS)):
            marks = {key: mark == Mark.YES for key, mark in verdict.marked() if mark.isupper()}
            seen.setdefault(verdict.year, {}).update(marks)
        models = self._fit(sheet.label, seen, FEWEST_TO_SUGGEST)
        scores = self._scores(models, sheet.label, sheet.year, sheet.on_screen)
        return [scores[key] > 0 for key in sheet.on_screen] if scores.keys() == {*sheet.on_screen} else None

    def unlikely(self, cells: Sequence[LabelAggregator]) -> set[str]:
        """Return the keys of one class's accepted images that nobody saw and that the classifier rejects."""
        models = self._fit_class(cells)
        scores = (self._scores_of_unseen(models, cell) for cell in cells)
        return {key for of_cell in scores for key, score in of_cell.items() if score < CLEANING_MARGIN}

    def doubtful(self, cells: Sequence[LabelAggregator], cleaning: bool) -> list[dict[str, float]]:
        """Return for each cell of a class the scores of the reviewable images that would stay, lowest first.

        Without a classifier, the lowest are those farthest from their clusters' centroids.
        """
        label, seen = cells[0].worklist.label, sum(len(cell.seen) for cell in cells)
        fitted_label, fitted_examples, _ = self._latest_fit
        if fitted_label != label or not _STALE_BELOW < fitted_examples / max(1, seen) <= 1:
            self._latest_fit = label, seen, self._fit_class(cells)
        models, ranked = self._latest_fit[2], []
        for cell in cells:
            scores = self._scores_of_unseen(models, cell) if models else _centrality(cell)
            # An image that waits for votes is left out, since they must stay blind.
            offered = cell.reviewable - cell.wanted.keys()
            scores = {key: score for key, score in scores.items() if key in offered}
            if cleaning and models:
                scores = {key: score for key, score in scores.items() if score >= CLEANING_MARGIN}
            ranked.append(dict(sorted(scores.items(), key=lambda pair: pair[1])))
        return ranked

    def _fit_class(self, cells: Sequence[LabelAggregator]) -> list[Relevance]:
        """Fit one classifier on the rows, and one on rows and reviews. An image must pass both.

        Reviewed images lie at the boundary and are mostly right. Alone, the second classifier would move
        outward for them, and a review would let in more wrong images than it struck.
        """
        in_rows = {cell.worklist.year: cell.seen_in_rows for cell in cells}
        in_all = {cell.worklist.year: cell.seen for cell in cells}
        training_sets = [in_rows] if in_all == in_rows else [in_rows, in_all]
        return [
            model
            for seen in training_sets
            for model in self._fit(cells[0].worklist.label, seen, FEWEST_TO_CLEAN)
        ]

    def _fit(self, label: str, seen: Mapping[int, Mapping[str, bool]], min_examples: int) -> list[Relevance]:
        """Return a list with one classifier, or an empty one if there are too few examples."""
        embeddings, shows_class = [], []
        for year, marks in seen.items():
            for key, embedding in self._embeddings(label, year, list(marks)).items():
                embeddings.append(embedding)
                shows_class.append(marks[key])
        model = fit_relevance(np.array(embeddings), np.array(shows_class, bool), min_examples)
        return [model] if model else []

    def _scores_of_unseen(self, models: list[Relevance], cell: LabelAggregator) -> dict[str, float]:
        unseen = [key for key in cell.worklist.shuffled if _is_unseen(cell, key)]
        return self._scores(models, cell.worklist.label, cell.worklist.year, unseen)

    def _scores(self, models: list[Relevance], label: str, year: int, keys: list[str]) -> dict[str, float]:
        if not (models and (embeddings := self._embeddings(label, year, keys))):
            return {}
        stacked = np.stack([*embeddings.values()])
        return dict(
            zip(embeddings, np.min([model.scores(stacked) for model in models], axis=0).tolist(), strict=True)
        )

    def _embeddings(self, label: str, year: int, keys: list[str]) -> _EmbeddingsByKey:
        """Return the embeddings of those keys that have one. A cell is reread when its packs change."""
        embeddings = EmbeddingPacks(self._workspace.cell(label, year), self._encoder_key)
        known = self._cached(label, year, embeddings.stamp())
        return {key: known[hash_in(key)] for key in keys if hash_in(key) in known}

    def _read(self, label: str, year: int, stamp: object) -> _EmbeddingsByKey:
        embeddings = EmbeddingPacks(self._workspace.cell(label, year), self._encoder_key).by_sha256()
        return {hash_in(sha256): embedding for sha256, embedding in embeddings.items()}


def _centrality(cell: LabelAggregator) -> dict[str, float]:
    """Score a cell's unseen images by rank, from near 1 at a cluster's centre to 0 at its edge."""
    ranks = ((key, n / len(row)) for row in cell.worklist.clusters for n, key in enumerate(row, 1))
    return {key: 1 - rank for key, rank in ranks if _is_unseen(cell, key)}


def _is_unseen(cell: LabelAggregator, key: str) -> bool:
    return key in cell.accepted and key not in cell.seen
