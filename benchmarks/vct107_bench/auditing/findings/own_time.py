"""How accurate a model of `fit` was in its own time, where it has learned all the images of that time.

Later periods alone can only be compared with each other, so a fall right after training would not show.
Such a model is quick to fit again, and so it is cross-validated in the last period that it learned.
"""

from dataclasses import replace

import numpy as np

from vct107.utils.console import progress
from vct107_bench.auditing.findings.scores import Scores, well_labelled
from vct107_bench.auditing.table import AuditTable, Floats, Rows
from vct107_bench.auditing.user_model import as_predictions, learned_rows, reads_these_embeddings
from vct107_bench.learners.registry import make_learner
from vct107_bench.models import learning
from vct107_bench.models.classifier import EmbeddingClassifier
from vct107_bench.models.model_file import SavedModel
from vct107_bench.models.retraining import batches_for
from vct107_bench.statistics.cross_validation import draw_folds

# With fewer, each fit would lack so many images that it understated the model's accuracy, and so its loss.
FOLDS = 10

_MIN_SHARE_IN_THE_DATA = 0.9  # Of the images that the model has learned.


def with_own_time(scores: Scores, classifier: EmbeddingClassifier, rng: np.random.Generator) -> Scores:
    """Return scores whose baseline is cross-validated, if they need one and the fit can be repeated."""
    table, model = scores.table, classifier.saved
    if not reads_these_embeddings(classifier, table) or (period := _period_to_cross_validate(scores)) is None:
        return scores
    assert table.embeddings is not None
    learned = np.flatnonzero(
        learned_rows(classifier, table) & table.is_labelled & (_codes(model, table) >= 0)
    )
    if why := _why_not_repeatable(model, table, learned):
        note = f"The model's accuracy in its own time cannot be cross-validated, since {why}."
        return replace(scores, table=replace(table, notes=[*table.notes, note]))

    logits = classifier.scores_of_embeddings(table.embeddings)
    rows, unit = table.in_period(period), _units(table, period, learned, rng)
    folds = draw_folds(table.label[rows] + 1, unit[rows], rng, FOLDS)  # No label is a cell too.
    with progress("cross-validate", len(np.unique(folds))) as advance:
        for fold in np.unique(folds):
            test = rows[folds == fold]
            train = learned[~np.isin(unit[learned], unit[test])]
            if not len(train):
                return scores
            logits[test] = _fit_again(model, table, train, test)
            advance(1)
    note = (
        f"The model's accuracy in {table.periods[period]} is cross-validated instead, by fitting it again in "
        f"{FOLDS} folds."
    )
    table = replace(table, cross_validated_period=period, notes=[*table.notes, note])
    return Scores(table, as_predictions(classifier, logits, table.classes), period)


def _why_not_repeatable(model: SavedModel, table: AuditTable, learned: Rows) -> str | None:
    if model.metadata.is_adapted:
        return "`fit --chosen` made it, and chosen images are no fair test"
    if len(learned) < _MIN_SHARE_IN_THE_DATA * (n_learned := int(model.learner.counts_.sum())):
        data = "the sample that was read" if table.sample else "the data"
        return f"{data} has only {len(learned):,} of the {n_learned:,} images that it learned"
    return None


def _units(table: AuditTable, period: int, learned: Rows, rng: np.random.Generator) -> Rows:
    """Number the sets of images that are held out together: an owner's, or only those of one of its days.

    A model does better on owners that it knows. So it goes on knowing the owners of as large a share of the
    period's images as it does in the last period. That is all of them for fixed cameras.
    """
    last = table.held_out(len(table.periods) - 1)
    known_share = np.isin(table.group[last], table.group[learned]).mean() if len(last) else 0
    owners, sizes = np.unique(table.group[table.in_period(period)], return_counts=True)
    order = rng.permutation(len(owners))
    known = owners[order][np.cumsum(sizes[order]) <= known_share * sizes.sum()]
    day = np.where(np.isin(table.group, known), table.date.day.merged.codes, -1)
    return np.unique(np.stack([table.group, day]), axis=1, return_inverse=True)[1]


def _period_to_cross_validate(scores: Scores) -> int | None:
    """Return the last period that ends within the model's training, unless that time has held-out images."""
    table = scores.table
    if table.trained_until is None:
        return None
    is_of_its_time = table.date.may_be_up_to(table.trained_until)
    if is_of_its_time[scores.rows[scores.baseline]].any():
        return None
    later = table.periods_of(~is_of_its_time)
    learned = [period for period in table.periods_of(table.is_labelled) if period not in later]
    as_if_unseen = replace(table, is_trained_on=np.zeros(len(table), bool))
    return max(well_labelled(as_if_unseen, learned), default=None)


def _codes(model: SavedModel, table: AuditTable) -> Rows:
    """Return the model's index of each labelled image's class, or -1 for a class that it lacks."""
    return learning.class_indices(model, learning.match_spelling(model, table.classes))[table.label]


def _fit_again(model: SavedModel, table: AuditTable, train: Rows, test: Rows) -> Floats:
    """Return the scores for `test` of a learner with the model's settings that has learned `train`."""
    assert table.embeddings is not None
    metadata, codes = model.metadata, _codes(model, table)
    learner = make_learner(metadata.learner, metadata.seed, metadata.C)
    for batch in batches_for(metadata.learner, train, table.period):
        learner.partial_fit(table.embeddings[batch], codes[batch], classes=np.arange(len(metadata.labels)))
    return np.asarray(learner.class_scores(table.embeddings[test]))
