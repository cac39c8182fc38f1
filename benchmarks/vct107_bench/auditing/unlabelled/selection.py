"""Whether the labelled images of a period are a random sample of it, and weights that mend one that is not.

People often check the predictions that the model doubts. The accuracy on those is far below the period's.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import norm
from sklearn.tree import DecisionTreeClassifier

from vct107_bench.auditing.table import AuditTable, Floats, Mask, Predictions, Rows
from vct107_bench.statistics.owners import numbered

NEARLY_ALL = 0.9  # People skip some images, so a set counts as done when this share of it has labels.
STRICT_LEVEL = 0.001  # A false alarm may cost a period its interval.

_MIN_LABELS_IN_STRATUM = 5
# Twice the gain in log-likelihood. The second is tried if the first cuts out a stratum that lacks labels.
_EVIDENCE_TO_SPLIT = (10, 20)
_SURELY_BY_CONFIDENCE = 2.33  # In standard errors: a one-sided test at 1%.


class PeriodImages(NamedTuple):
    """The images of one period that the model was not trained on, labelled or not."""

    rows: Rows
    is_scored: Mask
    owner: Rows  # Numbered from 0.
    predicted: Rows  # Numbered from 0, with abstaining as one more class.
    confidence: Floats  # NaN where it is not known.
    rank: Floats  # Of the confidence, from -0.5 to 0.5, and 0 where it is not known.
    stands_for: Floats  # Over 1 if the table is a sample, which favours rare classes.
    is_typical: Mask  # An even sample of the scored images, and one of the others.

    @classmethod
    def of(cls, table: AuditTable, predictions: Predictions, period: int) -> "PeriodImages":
        rows = table.held_out(period)
        confidence = np.full(len(rows), np.nan)
        if predictions.confidence is not None:
            confidence = predictions.confidence[rows]
        is_known, rank = np.isfinite(confidence), np.zeros(len(rows))
        rank[is_known] = _ranks(confidence[is_known]) / (is_known.sum() + 1) - 0.5
        owner = numbered(table.group[rows])
        predicted = numbered(predictions.predicted[rows])
        is_scored, is_typical = table.is_scored[rows], np.empty(len(rows), bool)
        for side in (is_scored, ~is_scored):
            is_typical[side] = table.is_even(rows[side])
        return cls(rows, is_scored, owner, predicted, confidence, rank, table.stands_for(rows), is_typical)

    @property
    def typical(self) -> "PeriodImages":
        """The images on which to compare the labelled ones with the others."""
        if self.is_typical.all():
            return self
        some = PeriodImages._make(column[self.is_typical] for column in self)
        return some._replace(owner=numbered(some.owner), predicted=numbered(some.predicted))

    @property
    def scored_share(self) -> float:
        return float(self.stands_for[self.is_scored].sum() / self.stands_for.sum())

    @property
    def is_done(self) -> bool:
        """Whether nearly every image is scored."""
        return not len(self.rows) or self.scored_share >= NEARLY_ALL


class Selection(NamedTuple):
    """How a period's labelled images differ from its others."""

    by_confidence: bool
    by_class: bool
    lean: float  # How much more confident the labelled ones are, in standard errors.

    @property
    def why_not_random(self) -> str | None:
        if self.by_confidence and abs(self.lean) > 2:
            direction = "less" if self.lean < 0 else "more"
            return f"the model was {direction} confident of the labelled images than of the others"
        if self.by_confidence:
            return "the labelled images differ from the others in the model's confidence"
        if self.by_class:
            return "the labelled images differ from the others in what the model predicted"
        return None


def find_selection(images: PeriodImages) -> Selection:
    """Test whether having a label goes with the confidence, or with the predicted class."""
    images = images.typical
    if images.is_scored.all() or not images.is_scored.any():
        return Selection(False, False, 0)
    test = _LabelTest(images.is_scored, images.owner)
    traits = [images.rank, images.rank < -0.4, images.rank > 0.3, np.isnan(images.confidence)]
    of_confidence = [test.z_score(trait) for trait in traits]
    of_classes = test.z_scores_of_classes(images.predicted).tolist()
    return Selection(_any_stands_out(of_confidence), _any_stands_out(of_classes), of_confidence[0])


def selection_weights(images: PeriodImages, selection: Selection, correct: Floats) -> Floats | str:
    """Return how many images each of the data's labels stands for, or a clause on why that is not known.

    The strata are the leaves of a tree that predicts which images have labels, so it finds a threshold such
    as "check everything under 0.6". The weights are right if nothing else decided who got a label.
    """
    if selection.by_confidence and _may_follow_the_outcome(
        images.typical, selection, correct[images.is_typical]
    ):
        return "they may have been picked for being wrong, or right"
    for evidence in _EVIDENCE_TO_SPLIT:
        stratum = _strata(images, selection, evidence)
        sizes, labels = np.bincount(stratum), np.bincount(stratum, images.is_scored)
        if len(sizes) > 1 and (labels >= np.minimum(sizes, _MIN_LABELS_IN_STRATUM)).all():
            totals = (np.bincount(stratum, images.stands_for * counts) for counts in (1, images.is_scored))
            return np.asarray(np.divide(*totals)[stratum])
    return "some kinds of image have too few labels to correct for that"


class _LabelTest:
    """A score test of whether a trait goes with having a label, which allows for owners labelled whole."""

    def __init__(self, is_scored: Mask, owner: Rows) -> None:
        self._owner, self._excess = owner, is_scored - is_scored.mean()
        self._spread = float(self._excess.var())
        sizes = np.bincount(owner)
        pairs = float(sizes @ (sizes - 1))
        together = _owner_squares(self._excess, owner) - self._excess @ self._excess
        self._likeness = float(np.clip(together / (pairs * self._spread), 0, 1)) if pairs else 0.0

    def z_score(self, trait: Floats | Mask) -> float:
        centred = trait - trait.mean()
        squares = (1 - self._likeness) * (centred @ centred)
        if self._likeness:
            squares += self._likeness * _owner_squares(centred, self._owner)
        # The first variance is too small for a rare trait with many labels, the second for one with none.
        variance = max(self._spread * squares, _owner_squares(self._excess * centred, self._owner))
        return float(self._excess @ centred / math.sqrt(variance)) if variance > 1e-12 else 0.0

    def z_scores_of_classes(self, predicted: Rows) -> Floats:
        """Return the `z_score` of having each class, for all classes at once."""
        owner, sizes = self._owner, np.bincount(predicted)
        share = sizes / len(predicted)
        pair = owner if owner.max() + 1 == len(owner) else numbered(owner * len(sizes) + predicted)

        def owner_squares(values: Floats) -> Floats:
            """Return for each class the `_owner_squares` of `values` times its centred trait."""
            totals = np.bincount(owner, values)
            within = np.bincount(predicted, values * np.bincount(pair, values)[pair])
            across = np.bincount(predicted, values * totals[owner])
            return np.asarray(within - 2 * share * across + share**2 * (totals @ totals))

        squares = (1 - self._likeness) * sizes * (1 - share)
        if self._likeness:
            squares += self._likeness * owner_squares(np.ones(len(owner)))
        variance = np.maximum(self._spread * squares, owner_squares(self._excess))
        return np.bincount(predicted, self._excess) / np.sqrt(np.where(variance > 1e-9, variance, np.inf))


def _ranks(values: Floats) -> Floats:
    """Return what SciPy's `rankdata` does, in a third of the time."""
    _, level, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(sizes) - (sizes - 1) / 2)[level]


def _owner_squares(values: Floats, owner: Rows) -> float:
    return float((np.bincount(owner, values) ** 2).sum())


def _any_stands_out(z_scores: list[float]) -> bool:
    """Tell whether any of a family of tests alarms. Each of the two families has half of the level."""
    return bool(np.abs(z_scores).max() > norm.isf(STRICT_LEVEL / 4 / len(z_scores)))


def _may_follow_the_outcome(images: PeriodImages, selection: Selection, correct: Floats) -> bool:
    """Tell whether labelling mistakes more often, or less, could explain the labelled images' confidence.

    No weights mend that. If only mistakes drew labels, such as through complaints, the labelled images that
    are right would still be at least as confident as the period is. If they are less so, confidence decided.
    """
    if abs(selection.lean) <= 2:
        return False
    is_witness = images.is_scored & ((correct >= 0.5) == (selection.lean < 0))
    if not is_witness.any() or is_witness.all():
        return True
    lean = _LabelTest(is_witness, images.owner).z_score(images.rank)
    return lean * math.copysign(1, selection.lean) < _SURELY_BY_CONFIDENCE


def _strata(images: PeriodImages, selection: Selection, evidence: float) -> Rows:
    traits = [np.where(np.isnan(images.confidence), -1, images.rank)]
    if selection.by_class:
        labels = np.bincount(images.predicted, images.stands_for * images.is_scored)
        share_labelled = labels / np.bincount(images.predicted, images.stands_for)
        traits.append(share_labelled[images.predicted])
    bits = evidence / (2 * math.log(2) * images.is_typical.sum())
    tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=bits, random_state=0)
    features = np.column_stack(traits)
    tree.fit(features[images.is_typical], images.is_scored[images.is_typical])
    return numbered(tree.apply(features))
