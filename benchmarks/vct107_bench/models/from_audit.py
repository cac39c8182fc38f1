"""Fitting a model on an audit's folder, as its advice was back-tested, with any labels typed in since."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107.utils.periods import latest_month
from vct107.utils.settings import choices
from vct107_bench.data.label_lists import CHOSEN_FILE, read_labels
from vct107_bench.learners.few_labels import MAX_POOL, fit_with_few
from vct107_bench.learners.period_probe import Labelled
from vct107_bench.models import learning
from vct107_bench.models.audit_file import AuditFile
from vct107_bench.models.learning import Evaluation
from vct107_bench.models.model_file import Examples, SavedModel
from vct107_bench.models.retraining import PROBE, Rows, batches_for, within_shots
from vct107_bench.results.blocks import Block


def new_model(
    out: Path, learner: str, periods: list[str], shots: int, device: str
) -> tuple[SavedModel, Evaluation]:
    """Return a model that has learned the labelled images of the named periods, or else of all."""
    audit, report = _read(out)
    rows = _labelled_rows(audit, periods, shots)
    model = _fitted(audit, rows, learner, device)
    if unused := len(_labelled_rows(audit, periods, shots=len(audit.label))) - len(rows):
        report.append(
            f"{count(unused, 'labelled image')} went unused, since --shots allows {shots:,} of each class "
            "and period."
        )
    return model, Evaluation([*report, _summary(audit, rows)])


def new_model_of_chosen(out: Path, shots: int, device: str) -> tuple[SavedModel, Evaluation]:
    """Return a probe of the earlier periods, adapted to the latest by its few labels and its other images.

    If the audit found that period fully labelled, only the labels of the chosen images are used.
    """
    audit, report = _read(out)
    latest = np.flatnonzero(audit.period == len(audit.metadata.periods) - 1)
    new = audit.chosen if len(audit.chosen) else latest[audit.label[latest] >= 0]
    if not len(new):
        raise InputError(
            f"No image of {audit.metadata.periods[-1]} has a label yet. Type them into {out / CHOSEN_FILE}."
        )
    old = np.flatnonzero((audit.label >= 0) & (audit.period < len(audit.metadata.periods) - 1))
    old = within_shots(old, audit.label, audit.period, shots)
    rest = np.random.default_rng(0).permutation(np.setdiff1d(latest, new))[:MAX_POOL]
    rows = np.concatenate([old, new])
    model = _fitted(audit, rows, PROBE, device)
    codes = learning.class_indices(model, audit.metadata.classes)[audit.label]
    old_set, new_set = (Labelled(audit.embeddings[part], codes[part]) for part in (old, new))
    probe = fit_with_few(
        old_set, new_set, audit.embeddings[rest], len(model.metadata.labels), audit.metadata.C
    )
    model.learner.coef_, model.learner.intercept_ = probe.coef_, probe.intercept_
    model.metadata.is_adapted = True
    adapted = (
        f"It was adapted to {audit.metadata.periods[-1]} with {count(len(new), 'label')} and "
        f"{count(len(rest), 'other image')} of that period."
    )
    return model, Evaluation([*report, _summary(audit, rows), adapted])


def update(model: SavedModel, out: Path, periods: list[str], shots: int) -> Evaluation:
    """Update a model with those labelled images of an audit that are new to it."""
    audit, report = _read(out)
    _check_same_embeddings(model, audit, out)
    classes = learning.match_spelling(model, audit.metadata.classes)
    audit = replace(audit, metadata=audit.metadata.model_copy(update={"classes": classes}))
    rows = _labelled_rows(audit, periods, shots)
    sha256s = [audit.metadata.sha256s[row] or "0" for row in rows]
    rows = rows[~model.learned.has(sha256s, audit.embeddings[rows])]
    if not len(rows):
        return Evaluation(report)
    report += learning.add_classes(model, _labels_of(audit, rows))
    _learn(model, audit, rows)
    return Evaluation([*report, _summary(audit, rows)])


def _read(out: Path) -> tuple[AuditFile, list[Block]]:
    """Return an audit's rows with the labels that its lists have now, and a line on any new classes."""
    audit = AuditFile.read(out)
    metadata, label = audit.metadata, audit.label.copy()
    typed = read_labels(out, metadata.ids, metadata.classes)
    is_open = label < 0
    is_open[audit.typed] = True  # A label that was typed may have been corrected since.
    rows = [row for row in np.flatnonzero(is_open) if metadata.ids[row] in typed]
    names = [typed[metadata.ids[row]] for row in rows]
    new_classes = sorted({*names} - {*metadata.classes})
    classes = [*metadata.classes, *new_classes]
    label[rows] = [classes.index(name) for name in names]
    audit = replace(audit, label=label, typed=np.union1d(audit.typed, np.array(rows, np.intp)))
    report: list[Block] = []
    if new_classes:
        report.append(
            f"These labels in the lists are new classes: {some(new_classes)}. If one is a slip of the "
            "keyboard, correct it there, and fit a new model."
        )
    return replace(audit, metadata=metadata.model_copy(update={"classes": classes})), report


def _labelled_rows(audit: AuditFile, names: list[str], shots: int) -> Rows:
    periods, is_wanted = audit.metadata.periods, audit.label >= 0
    for name in names:
        if name not in periods:
            raise InputError(f"The audit has no period {name!r}. {choices(name, periods)}.")
        if not is_wanted[audit.period == periods.index(name)].any():
            raise InputError(f"{name} has no labelled images.")
    if names:
        is_wanted &= np.isin(audit.period, [periods.index(name) for name in names])
    return within_shots(np.flatnonzero(is_wanted), audit.label, audit.period, shots)


def _labels_of(audit: AuditFile, rows: Rows) -> list[str]:
    return [audit.metadata.classes[code] for code in np.unique(audit.label[rows])]


def _fitted(audit: AuditFile, rows: Rows, learner: str, device: str) -> SavedModel:
    labels, spec = _labels_of(audit, rows), audit.metadata.encoder
    if len(labels) < 2:
        raise InputError("The labelled images are of under two classes, and a new model needs two.")
    # A backbone without an owner on the Hub is a folder, which `predict` looks for by its name.
    source = spec.model if spec.is_precomputed or "/" in spec.model else f"./{spec.model}"
    C = audit.metadata.C if learning.takes_C(learner) else None
    model = learning.untrained(learner, C, labels, spec, source, device)
    _learn(model, audit, rows)
    return model


def _learn(model: SavedModel, audit: AuditFile, rows: Rows) -> None:
    metadata = audit.metadata
    periods = [metadata.periods[index] for index in np.unique(audit.period[rows])]
    learning.record_last_month(model, periods[-1], latest_month(compress(metadata.months, audit.label >= 0)))
    model.metadata.periods += [name for name in periods if name not in model.metadata.periods]
    codes, owners = learning.class_indices(model, metadata.classes), np.array(metadata.owners)
    for batch in batches_for(model.metadata.learner, rows, audit.period):
        examples = Examples(audit.embeddings[batch], codes[audit.label[batch]], owners[batch])
        learning.learn(model, metadata.periods[audit.period[batch[0]]], examples)
    model.learned.add_files(metadata.sha256s[row] for row in rows if metadata.sha256s[row])
    # Labels from the lists may be of chosen images, which do not show how common the classes are.
    is_counted = audit.label >= 0
    is_counted[audit.typed] = False
    if len(counted := rows[is_counted[rows]]):
        labels = audit.label[is_counted & (audit.period == audit.period[counted].max())]
        model.metadata.class_counts = dict(Counter(metadata.classes[code] for code in labels))


def _summary(audit: AuditFile, rows: Rows) -> str:
    classes = count(len(_labels_of(audit, rows)), "class", "classes")
    return f"It learned {count(len(rows), 'image')} of {classes}. The audit's report has what that gains."


def _check_same_embeddings(model: SavedModel, audit: AuditFile, out: Path) -> None:
    """Refuse another backbone's embeddings. Precomputed ones also match if their file has only grown."""
    own, other = model.metadata.encoder, audit.metadata.encoder
    if (own.model, own.revision, own.pooling) == (other.model, other.revision, other.pooling):
        return
    if not (own.is_precomputed and model.learned.has_embeddings(audit.embeddings).any()):
        raise InputError(
            f"The model's embeddings ({own}) are not those of the audit in {out} ({other}). Name a new file."
        )
