"""Running any classifier on a workspace's test images, for `score --model`."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vct107.utils.console import count, notice
from vct107.utils.errors import InputError
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.data.images import NO_TOPIC, LabelledImages
from vct107_bench.models.class_names import UNMATCHED, match_classes
from vct107_bench.models.classifier import Classifier, EmbeddingClassifier, Scores
from vct107_bench.models.from_workspace import dataset_for
from vct107_bench.models.outside.function import FunctionClassifier
from vct107_bench.models.unseen import unseen_test_images

_OTHER = "(a class that the data lacks)"


def predict_test_images(
    classifier: Classifier, release: ReleaseReader, dataset: LabelledImages, device: str
) -> tuple[LabelledImages, NDArray[np.int64]]:
    """Return the dataset, and the index in its classes of the label for each test image.

    An answer that is none of its classes is wrong, and is stored under one further class.
    """
    if not isinstance(classifier, FunctionClassifier):  # A function shows its outputs only when it runs.
        match_classes(classifier.labels, dataset.classes)  # It refuses before the work is done.
    _check_unseen(int(classifier.has_learned(dataset.test.sha256).sum()))
    scores = _scores(classifier, release, dataset, device)
    match = match_classes(classifier.labels, dataset.classes)
    notice(match.sentence)
    predicted = match.index_of[scores.argmax(axis=1)]
    if (is_other := predicted == UNMATCHED).any():
        predicted[is_other] = len(dataset.classes)
        dataset = replace(dataset, classes=[*dataset.classes, _OTHER], topics=[*dataset.topics, NO_TOPIC])
    return dataset, predicted


def _scores(classifier: Classifier, release: ReleaseReader, dataset: LabelledImages, device: str) -> Scores:
    if not isinstance(classifier, EmbeddingClassifier):
        release.require_images("This model")
        return classifier.scores_of_table(dataset.test)
    saved = classifier.saved
    embedded = dataset_for(saved, release, device, classifier.moved_backbone)
    unseen = unseen_test_images(saved, embedded, copy_cosine=1)
    _check_unseen(int(np.count_nonzero(~np.isin(dataset.test.row, unseen.row))))
    return classifier.scores_of_embeddings(
        replace(dataset.test, store=embedded.store, embedder=embedded.embedder).embeddings()
    )


def _check_unseen(n_learned: int) -> None:
    if n_learned:
        raise InputError(
            f"The model has learned {count(n_learned, 'test image')} of this workspace, or may have, so its "
            "score would flatter it. Train it on the training split alone."
        )
