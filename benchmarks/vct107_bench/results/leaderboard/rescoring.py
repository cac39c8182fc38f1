"""Score stored predictions on the images that entries share."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from vct107_bench.data.coverage import Mask, cell_counts, common_classes, enough_from
from vct107_bench.results.leaderboard.run_scores import RunScore, SeedScores
from vct107_bench.results.leaderboard.weighting import Floats, ImageWeights, Indices
from vct107_bench.results.matrix import Outcomes
from vct107_bench.results.protocols import Weighting
from vct107_bench.results.records import Predictions, ResultRecord
from vct107_bench.statistics.owners import owner_codes

Key = tuple[str, str, str]  # An image's period, label and id.


class Rescored(NamedTuple):
    """The scores of one entry."""

    outcomes: list[Outcomes]  # For each seed, on the shared images.
    score: RunScore
    drop: RunScore | None  # Only an entry with a model for each period has one.
    images: int  # The test images that the entry has itself.
    measured_on: int  # The test images that it had when it ran, some of which may have been removed.
    bounds: tuple[float, float]  # On all released images, were those that it lacks all wrong or all correct.


class Rescoring:
    """Scores the entries of one board alike.

    Records that weigh classes alike list the classes that they left out. Those without such a list weigh
    images alike, which is the same as having a single class.
    """

    def __init__(self, runs: Sequence[Sequence[ResultRecord]], weighting: Weighting = "pooled") -> None:
        records = [record for run in runs for record in run]
        self._runs, self._weighting = runs, weighting
        lists = [_keys(record.predictions) for record in records]
        common, known = set(lists[0]).intersection(*lists), [*set().union(*lists)]
        self.periods: list[str] = records[0].details.get("periods") or sorted({key[0] for key in known})
        first = records[0].predictions
        assert first is not None
        rows = sorted((row for row, key in enumerate(lists[0]) if key in common), key=lists[0].__getitem__)
        self.shared = [lists[0][row] for row in rows]
        left_outs = [record.details["left_out"] for record in records if "left_out" in record.details]
        self.weighs_classes = bool(left_outs)
        self._labels = sorted({label for _, label, _ in known}) if left_outs else [""]
        self._period, self._label = self._cells(self.shared)
        self.enough = cell_counts(self._period, self._label, (len(self.periods), len(self._labels))) > 0
        for left_out in left_outs:
            self.enough &= enough_from(left_out, self.periods, self._labels)
        self.by_owner = any(first.owner[row] for row in rows)
        self._owner = owner_codes([first.owner[row] or first.id[row] for row in rows])
        self._known = self._cells(known)
        counts = np.bincount(self._known[0], minlength=len(self.periods))
        self.released = np.max(
            [counts, *(run[0].details.get("released_test_photos", counts) for run in runs)], axis=0
        )
        self._unknown = self.released - counts

    @property
    def is_possible(self) -> bool:
        """Whether the shared images leave something to score in every period."""
        return bool(common_classes(self.enough).diagonal().any(axis=0).all())

    def entries(self) -> list[Rescored]:
        """Return the scores of each run, in the order of the runs."""
        return [self._rescored(run) for run in self._runs]

    def guessing_levels(self) -> list[float | None]:
        """Return the score that each run would have if its predictions were dealt to the images at random.

        Where classes weigh the same, it is at most 1 / classes. Where images do, it is the largest class's
        share for a model that always names that class. Test images of one class cannot show guessing.
        """
        if len({label for _, label, _ in self.shared}) < 2:
            return [None] * len(self._runs)
        return [float(np.mean([self._guessing_level(record) for record in run])) for run in self._runs]

    def _rescored(self, run: Sequence[ResultRecord]) -> Rescored:
        outcomes = [self._outcomes(record, self.shared) for record in run]
        weighting = ImageWeights.of_score(self._weighting, self.enough, len(outcomes[0].correct))
        weights = weighting.of_images(self._period, self._label)
        terms = np.array([(weights * seed.correct).sum(axis=0) for seed in outcomes])
        images = len(_keys(run[0].predictions))
        return Rescored(
            outcomes=outcomes,
            score=self._run_score(run, terms, weights, weighting.blocks),
            drop=self._drop(run, outcomes),
            images=images,
            measured_on=sum(run[0].details.get("test_photos", [images])),
            bounds=self._bounds(run, outcomes, weighting),
        )

    def _drop(self, run: Sequence[ResultRecord], outcomes: list[Outcomes]) -> RunScore | None:
        weighting = ImageWeights.of_drop(outcomes[0].comparable(self._weighting, self.enough))
        weights, blocks = weighting.of_images(self._period, self._label), weighting.blocks
        if len(outcomes[0].correct) == 1 or not weights.any():
            return None
        if self._weighting == "pooled" and not self.weighs_classes:  # Such records pool their periods.
            weights, blocks = (weights > 0) / np.count_nonzero(weights), np.zeros_like(blocks)
        terms = np.array([(weights * seed.rival - weights * seed.compared).sum(axis=0) for seed in outcomes])
        return self._run_score(run, terms, weights, blocks)

    def _run_score(
        self, run: Sequence[ResultRecord], terms: Floats, weights: Floats, blocks: Indices
    ) -> RunScore:
        """`terms` is (seeds, images) and `weights` (models, images). A block's periods are pooled."""
        return RunScore(
            seeds=SeedScores.of(run, terms.sum(axis=1)),
            terms=terms.mean(axis=0),
            weights=weights.sum(axis=0),
            cells=blocks[self._period] * len(self._labels) + self._label,
            owners=self._owner,
        )

    def _guessing_level(self, record: ResultRecord) -> float:
        stored = record.predictions
        assert stored is not None
        rows, models = _rows_of(self.shared, stored), self._models(stored)
        weighting = ImageWeights.of_score(self._weighting, self.enough, len(models))
        weights = np.broadcast_to(weighting.of_images(self._period, self._label), (len(models), len(rows)))
        code_of = {label: code for code, label in enumerate(dict.fromkeys(stored.label))}
        width, block = len(code_of) + 1, weighting.blocks[self._period]

        def cells(labels: list[str]) -> Indices:
            """Number each image's block and label together. The last label stands for those of no image."""
            codes = np.fromiter(map(code_of.get, labels, repeat(width - 1)), np.int64, len(labels))
            return block * width + codes[rows]

        def totals(cells: Indices, weight: Floats) -> Floats:
            return np.asarray(np.bincount(cells, weight, len(self.periods) * width), float).reshape(-1, width)

        level, true_cells = 0.0, cells(stored.label)
        for model, weight in zip(models, weights, strict=True):
            true, predicted = totals(true_cells, weight), totals(cells(stored.predicted[model]), weight)
            level += ((true * predicted).sum(axis=1) / true.sum(axis=1).clip(1e-12)).sum()
        return level

    def _bounds(
        self, run: Sequence[ResultRecord], shared: list[Outcomes], weighting: ImageWeights
    ) -> tuple[float, float]:
        known, lows, highs = weighting.counts(*self._known), [], []
        for record, outcomes in zip(run, shared, strict=True):
            if record.predictions and len(record.predictions.id) != len(self.shared):
                outcomes = self._outcomes(record, _keys(record.predictions))
            period, label, correct = outcomes[:3]
            lows.append(weighting.least(correct, period, label, known, self._unknown))
            highs.append(1 - weighting.least(~correct, period, label, known, self._unknown))
        return float(np.mean(lows)), float(np.mean(highs))

    def _cells(self, keys: list[Key]) -> tuple[Indices, Indices]:
        """Return the index of each image's period, and that of its class."""
        index_of = {period: index for index, period in enumerate(self.periods)}
        code_of = {label: code for code, label in enumerate(self._labels)}
        periods = [index_of[period] for period, _, _ in keys]
        labels = [code_of[label] if self.weighs_classes else 0 for _, label, _ in keys]
        return np.array(periods, np.int64), np.array(labels, np.int64)

    def _models(self, stored: Predictions) -> list[str]:
        return self.periods if {*stored.predicted} == {*self.periods} else sorted(stored.predicted)

    def _outcomes(self, record: ResultRecord, keys: list[Key]) -> Outcomes:
        stored = record.predictions
        assert stored is not None
        rows, models = _rows_of(keys, stored), self._models(stored)
        truth = np.array(stored.label, dtype=object)

        def correct(predicted: dict[str, list[str]]) -> Mask:
            return np.array([(np.array(predicted[model], dtype=object) == truth)[rows] for model in models])

        outcomes = Outcomes.as_predicted(*self._cells(keys), correct(stored.predicted))
        if stored.compared:
            return outcomes._replace(
                compared=correct(stored.compared), rival=correct(stored.rival), chose_again=True
            )
        return outcomes


def _rows_of(keys: list[Key], predictions: Predictions) -> Indices:
    row_of = {key: row for row, key in enumerate(_keys(predictions))}
    return np.array([row_of[key] for key in keys], np.int64)


def _keys(predictions: Predictions | None) -> list[Key]:
    return (
        list(zip(predictions.period, predictions.label, predictions.id, strict=True)) if predictions else []
    )
