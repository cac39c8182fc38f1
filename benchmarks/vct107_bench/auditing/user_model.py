"""Running the user's own classifier on an audit's images, once for each image."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image
from scipy.special import softmax

from vct107.utils.console import count, progress
from vct107.utils.errors import ImageError, InputError
from vct107.utils.files import replacing
from vct107.utils.images import open_image
from vct107.utils.periods import months_of, months_of_date, periods_among
from vct107_bench.auditing.reading.auto_periods import clipped
from vct107_bench.auditing.reading.training import repeats_of
from vct107_bench.auditing.table import AuditTable, Mask, Predictions
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.models.class_names import UNMATCHED, match_classes
from vct107_bench.models.classifier import Classifier, EmbeddingClassifier, Scores, batches

_SAVED_EVERY = 1024  # Images. A run that is stopped loses no more.
_OTHER_EMBEDDINGS = (
    "The model learned another file of embeddings, and none of its rows is among these. Nothing in such a "
    "file names its backbone: if the two differ, the model's answers mean nothing."
)


def run_classifier(classifier: Classifier, table: AuditTable, cache: Path) -> tuple[AuditTable, Predictions]:
    """Return the table with what the model is known to have learned, and the model's predictions."""
    notes = []
    if isinstance(classifier, EmbeddingClassifier) and reads_these_embeddings(classifier, table):
        assert table.embeddings is not None
        is_learned = learned_rows(classifier, table)
        scores = classifier.scores_of_embeddings(table.embeddings)
        if classifier.encoder_spec != table.encoder_spec and not is_learned.any():
            notes.append(_OTHER_EMBEDDINGS)
    else:
        sha256s = _hashes(table)
        is_learned = classifier.has_learned(sha256s) | repeats_of(table.is_trained_on, TextColumn.of(sha256s))
        scores = _scores(classifier, table, sha256s, cache)

    notes.append(match_classes(classifier.labels, table.classes).sentence)
    if more := int((is_learned & ~table.is_trained_on).sum()):
        notes.append(
            f"The model turns out to have learned {count(more, 'further image')}, which are not scored."
        )
    table = replace(table, is_trained_on=table.is_trained_on | is_learned, notes=[*table.notes, *notes])
    return table, as_predictions(classifier, scores, table.classes)


def learned_periods(classifier: Classifier) -> list[str]:
    """Return the periods that a model of `fit` or `finetune` says it has learned, up to its last image."""
    periods = periods_among(classifier.learned_periods)  # Class folders may have any name.
    if month := classifier.learned_until:
        stop = months_of_date(month).stop
        # A period that begins later was learned from other data, whose months were not recorded.
        if all(months_of(period).start < stop for period in periods):
            periods = clipped(periods, stop=stop)
    return sorted(periods, key=lambda period: months_of(period).stop)


def learned_rows(classifier: EmbeddingClassifier, table: AuditTable) -> Mask:
    """Tell which rows a model that reads the table's embeddings has learned."""
    assert table.embeddings is not None
    is_learned = classifier.has_learned_embeddings(table.embeddings)
    if table.known_sha256 is not None:
        is_learned |= classifier.has_learned(table.known_sha256)
    return is_learned


def reads_these_embeddings(classifier: EmbeddingClassifier, table: AuditTable) -> bool:
    own, given = classifier.encoder_spec, table.encoder_spec
    if own.is_precomputed and not (given and given.is_precomputed):
        raise InputError("The model learned precomputed embeddings, and reads no images. Give --embeddings.")
    return own.is_precomputed or own == given


def _hashes(table: AuditTable) -> list[str]:
    sha256s = [table.sha256(row) for row in range(len(table))]
    if missing := [table.path[row] or table.id[row] for row, sha256 in enumerate(sha256s) if sha256 is None]:
        raise InputError(
            f"The model needs the images, and {count(len(missing), 'row')} of {table.name} have no file, "
            f"such as {missing[0]}. Name their column with --column path=NAME, or their folder with "
            "--image-folder."
        )
    return [str(sha256) for sha256 in sha256s]


def _scores(classifier: Classifier, table: AuditTable, sha256s: list[str], cache: Path) -> Scores:
    """Return the model's scores of every row. Those of a model with a fingerprint are kept by content."""
    folder = cache / "scores" / classifier.fingerprint if classifier.fingerprint else None
    known = _read_scores(folder) if folder else {}
    row_of = {sha256: row for row, sha256 in enumerate(sha256s) if sha256 not in known}
    with progress("predict", len(row_of)) as advance:

        def decoded(hashes: list[str]) -> Iterator[Image.Image]:
            for sha256 in hashes:
                yield _image(table, row_of[sha256])
                advance(1)

        for hashes in batches(row_of, _SAVED_EVERY):
            scores = classifier.scores(decoded(hashes)).astype(np.float32)
            known |= zip(hashes, scores, strict=True)
            if folder:
                with replacing(folder / f"{hashes[0]}.npz") as file:
                    np.savez(file, sha256=np.array(hashes, "S64"), scores=scores)
    return np.array([known[sha256] for sha256 in sha256s])


def _read_scores(folder: Path) -> dict[str, Scores]:
    known: dict[str, Scores] = {}
    for path in sorted(folder.glob("*.npz")):
        try:
            with np.load(path) as stored:
                known |= zip(stored["sha256"].astype(str).tolist(), stored["scores"], strict=True)
        except (BadZipFile, EOFError, KeyError, ValueError):
            path.unlink()  # It is damaged, and its images are predicted again.
    return known


def _image(table: AuditTable, row: int) -> Image.Image:
    read = table.readers[row] if table.readers else None
    assert read is not None
    try:
        return open_image(read())
    except ImageError as error:
        raise InputError(
            f"The model cannot be run on {table.path[row] or table.id[row]}: {error} "
            "Mend it, or leave its row out."
        ) from error


def as_predictions(classifier: Classifier, scores: Scores, classes: list[str]) -> Predictions:
    """Return the model's answers under the names of the data's classes."""
    match = match_classes(classifier.labels, classes)
    names = [*classes, *match.unmatched_model]
    index_of_name = {name: index for index, name in enumerate(names)}
    index_of = [
        index_of_name[label] if index == UNMATCHED else index
        for label, index in zip(classifier.labels, match.index_of.tolist(), strict=True)
    ]
    predicted = np.array(index_of, np.int64)[scores.argmax(axis=1)]
    if not classifier.gives_probabilities:
        return Predictions(names=names, predicted=predicted)
    probabilities = softmax(scores, axis=1)
    return Predictions(
        names=names,
        predicted=predicted,
        confidence=probabilities.max(axis=1).astype(np.float64),
        probabilities=match.class_probabilities(probabilities).astype(np.float32),
    )
