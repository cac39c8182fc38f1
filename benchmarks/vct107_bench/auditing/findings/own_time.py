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

_MAX_DEVIATION = 0.02  # Of a repeated fit's scores from the model's, as a share of their spread.


def with_own_time(scores: Scores, classifier: EmbeddingClassifier, rng: np.random.Generator) -> Scores:
    """Return scores whose baseline is cross-validated, if they need one and the fit can be repeated."""
    table, model = scores.table, classifier.saved
    if not reads_these_embeddings(classifier, table) or (period := _period_to_cross_validate(scores)) is None:
        return scores
    assert table.embeddings is not None
    logits = classifier.scores_of_embeddings(table.embeddings)
    is_of_its_classes = table.is_labelled & (_codes(model, table) >= 0)
    learned = np.flatnonzero(learned_rows(classifier, table) & is_of_its_classes)
    if not len(learned) or not _gives_the_same_model(model, table, learned, logits[learned]):
        note = (
            "The model's accuracy in its own time is not cross-validated, since fitting it again on these "
            "images gives another model. It may have learned others too, or by --chosen."
        )
        return replace(scores, table=replace(table, notes=[*table.notes, note]))

    rows = table.in_period(period)
    folds = draw_folds(table.label[rows] + 1, table.group[rows], rng, FOLDS)  # No label is a cell too.
    with progress("cross-validate", len(np.unique(folds))) as advance:
        for fold in np.unique(folds):
            test = rows[folds == fold]
            train = learned[~np.isin(table.group[learned], table.group[test])]
            if not len(train):
                return scores
            logits[test] = _fit_again(model, table, train, test)
            advance(1)
    note = (
        f"The model's accuracy in {table.periods[period]} is cross-validated instead. Each image is scored "
        f"by a model that was fitted in the same way, but without its owner, in {FOLDS} folds."
    )
    table = replace(table, cross_validated_period=period, notes=[*table.notes, note])
    return Scores(table, as_predictions(classifier, logits, table.classes), period)


def _period_to_cross_validate(scores: Scores) -> int | None:
    """Return the last period that the model has wholly learned, unless its time has held-out images."""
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


def _gives_the_same_model(model: SavedModel, table: AuditTable, learned: Rows, own: Floats) -> bool:
    """Tell whether a new fit of the learned rows scores them as the model does, whose scores are `own`."""
    was_learned = model.learner.counts_ > 0  # Other classes have the lowest score that there is.
    differences = (_fit_again(model, table, learned, learned) - own)[:, was_learned]
    deviation = np.abs(differences - differences.mean(axis=1, keepdims=True)).mean()
    return bool(deviation <= _MAX_DEVIATION * own[:, was_learned].std(axis=1).mean())
