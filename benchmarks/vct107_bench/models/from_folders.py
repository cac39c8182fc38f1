"""Fitting a model on class folders, `label/...`, which have no dates and need no workspace."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vct107.encoder.spec import DEFAULT_MODEL
from vct107.sources.splits import split_in_name, split_named
from vct107.utils.console import count, notice, shell_word, some
from vct107.utils.errors import InputError
from vct107.utils.files import whole_path
from vct107.utils.settings import clean_text
from vct107_bench.data.sampling import draw_rows
from vct107_bench.learners.period_probe import Labelled, best_probe
from vct107_bench.learners.registry import make_learner
from vct107_bench.models import folders, learning
from vct107_bench.models.folders import COPY_COSINE
from vct107_bench.models.learned import Mask
from vct107_bench.models.learning import Evaluation
from vct107_bench.models.model_file import Examples, SavedModel
from vct107_bench.results.blocks import Block
from vct107_bench.results.matrix import balanced_accuracy


class _EmbeddedImages(NamedTuple):
    embeddings: NDArray[np.float32]
    labels: list[str]
    sha256s: list[str]

    def take(self, rows: NDArray[np.intp]) -> "_EmbeddedImages":
        labels, sha256s = [self.labels[row] for row in rows], [self.sha256s[row] for row in rows]
        return _EmbeddedImages(self.embeddings[rows], labels, sha256s)


def new_model(
    folder: Path, period: str, learner: str, backbone: str | None, device: str
) -> tuple[SavedModel, Evaluation]:
    """Return a model that has learned all the images, and what a trial on four fifths of them scored."""
    from vct107.encoder.model import Encoder, spec_of

    needs_C, label_of = learning.takes_C(learner), _labels_by_path(folder)
    _check_two_classes(folder, {*label_of.values()})
    source = whole_path(backbone or DEFAULT_MODEL)
    encoder = Encoder(source, device=device)
    everything = _embed(label_of, encoder.encode)
    embedded = _shuffled_without_copies(everything)
    _check_two_classes(folder, {*embedded.labels})
    names, codes = np.unique(embedded.labels, return_inverse=True)
    train_rows, held_out_rows = draw_rows(codes, len(codes), np.random.default_rng(0))
    train, held_out = (
        Labelled(embedded.embeddings[rows], codes[rows]) for rows in (train_rows, held_out_rows)
    )
    C = best_probe(train, held_out, len(names), device).C if needs_C else None
    model = learning.untrained(learner, C, names.tolist(), spec_of(encoder), source, device)
    learning.learn(model, period, Examples(embedded.embeddings, codes, np.full(len(codes), "")))
    model.metadata.class_counts = dict(Counter(embedded.labels))
    model.learned.add_files(everything.sha256s)
    summary = f"It learned {count(len(names), 'class', 'classes')} from {count(len(codes), 'image')}."
    if not len(held_out.labels):
        return model, Evaluation([summary])
    predictions = make_learner(learner, 0, C, device).fit(*train).predict(embedded.embeddings[held_out_rows])
    accuracy = float(balanced_accuracy(predictions, held_out.labels))
    trial = (
        f"In a trial with {len(held_out.labels):,} of them held out, "
        f"its balanced accuracy was {accuracy:.1%}."
    )
    return model, Evaluation([summary, trial], accuracy=accuracy)


def update(model: SavedModel, folder: Path, period: str, device: str, backbone: Path | None) -> Evaluation:
    """Update a model with the images in class folders that are new to it, and any class that it lacks."""
    embedded = _embed(_labels_by_path(folder), model.encoder(device, backbone).encode)
    embedded = embedded._replace(labels=learning.match_spelling(model, embedded.labels))
    codes = learning.class_indices(model, embedded.labels)
    is_known = np.isin(embedded.labels, learning.learned_labels(model))
    is_learned = model.learned.has(embedded.sha256s, embedded.embeddings)
    is_copy = model.keeps_copies(embedded.embeddings, codes, COPY_COSINE)
    if period in model.metadata.periods:
        is_learned |= is_copy | (period in model.metadata.unrecorded_periods)
    is_new = ~(is_known & is_learned)
    if period in model.metadata.periods and not is_new.any():
        raise InputError(
            f"The model has learned {period!r} already. Give other images another name, with --period."
        )
    report: list[Block] = []
    if repeats := int((~is_new).sum()):
        report.append(f"Left out {count(repeats, 'image')} that it has learned already.")
    if not is_new.any():
        return Evaluation(report)
    before = _evaluate_before_update(model, embedded, is_known=is_known, is_new=is_new, is_copy=is_copy)
    embeddings, labels, _ = _shuffled_without_copies(embedded.take(np.flatnonzero(is_new)))
    report += [*before.report, *learning.add_classes(model, labels)]
    examples = Examples(embeddings, learning.class_indices(model, labels), np.full(len(labels), ""))
    learning.record_last_month(model, period)
    learning.learn(model, period, examples)
    learning.count_folder_classes(model, labels)
    model.learned.add_files(embedded.sha256s)
    return Evaluation(report, accuracy=before.accuracy)


def _evaluate_before_update(
    model: SavedModel, embedded: _EmbeddedImages, *, is_known: Mask, is_new: Mask, is_copy: Mask
) -> Evaluation:
    """Score the model on the new images of classes that it knows, without near copies of what it learned."""
    if unrecorded := model.metadata.unrecorded_periods:
        text = (
            "It is not scored on these images, since it kept no record of those that it learned as "
            f"{some(unrecorded)}. A new model keeps one."
        )
        return Evaluation([text])
    scored = embedded.take(np.flatnonzero(is_known & is_new & ~is_copy))
    if not scored.labels:
        return Evaluation([])
    correct = model.learner.predict(scored.embeddings) == learning.class_indices(model, scored.labels)
    images = count(len(scored.labels), "image")
    if not is_known.all():
        images += " of classes that it knows"
    text = f"Before the update, it gets {correct.mean():.1%} of these {images} right."
    if (is_new & is_copy).any():
        text += " Near copies of what it has learned are not counted."
    return Evaluation([text], accuracy=float(correct.mean()))


def _labels_by_path(folder: Path) -> dict[Path, str]:
    """Return the label of each file, which is the name of its topmost folder."""
    parts_of = {path: path.relative_to(folder).parts for path in folders.list_files(folder)}
    label_of = {path: clean_text(parts[0]) for path, parts in parts_of.items() if len(parts) > 1}
    if not label_of:
        raise InputError(f"{folder} is no workspace, and holds no file laid out as label/image.")
    tops = {parts[0] for parts in parts_of.values() if len(parts) > 1}
    nested = sorted(
        {parts[0] for parts in parts_of.values() if len(parts) > 2 and split_in_name(parts[0]) == "train"}
    )
    has_held_out = any(split_named(top) in ("validation", "test") for top in tops)
    if nested and (has_held_out or all(map(split_in_name, tops))):
        raise InputError(f"{folder} holds splits, not classes. Name {shell_word(folder / nested[0])}.")
    if unlabelled := len(parts_of) - len(label_of):
        notice(f"Passed over {count(unlabelled, 'file')} in no label's folder.")
    return label_of


def _check_two_classes(folder: Path, labels: set[str]) -> None:
    if len(labels) < 2:
        raise InputError(
            f"{folder} has images of one class, {min(labels)!r}, and a new model needs two. "
            "Give each class a folder of its own."
        )


def _embed(label_of: dict[Path, str], encode: folders.ImageFunction) -> _EmbeddedImages:
    used, embeddings, _, sha256s = folders.apply_to_files(encode, [*label_of])
    return _EmbeddedImages(embeddings, [label_of[path] for path in used], sha256s)


def _shuffled_without_copies(embedded: _EmbeddedImages) -> _EmbeddedImages:
    """Shuffle the images, and leave out those that copy another of their class."""
    rows = np.random.default_rng(0).permutation(folders.without_copies(embedded.embeddings, embedded.labels))
    return embedded.take(rows)
