"""Comparing new, unlabelled images with the latest that a model learned."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107.workspace.release_reader import ReleaseReader, is_workspace
from vct107_bench.models.class_names import ClassNames
from vct107_bench.models.classifier import EmbeddingClassifier
from vct107_bench.models.drift import allocate_labels, detect_drift
from vct107_bench.models.from_workspace import dataset_for
from vct107_bench.models.model_file import SavedModel
from vct107_bench.models.new_images import UnlabelledImages, read_folder, read_period
from vct107_bench.models.predict import ModelLike, load_model
from vct107_bench.models.reference import ReferenceOptions, make_reference
from vct107_bench.models.samples import Samples, sort_into_classes
from vct107_bench.models.shares import Share, compare_shares
from vct107_bench.results.blocks import Block, Table
from vct107_bench.statistics.estimates import LEVEL
from vct107_bench.statistics.owners import MIN_OWNERS
from vct107_bench.utils.checks import PathLike, check_integer, check_path


@dataclass(frozen=True, kw_only=True)
class ClassDrift:
    """The tests of one class. The fields are the keys of `vct107 monitor --json`."""

    label: str
    photos: int  # The number of new images that are nearest to this class.
    share_before: float | None  # None if the model has no class counts.
    share_now: float
    excess: float | None  # In standard deviations.
    p_value: float | None  # Of drift within the class. Both p-values are corrected for all the tests.
    alarm: bool
    why_untested: str | None  # Why `excess` and `p_value` are None.
    share_p_value: float | None
    share_changed: bool
    to_label: list[str]  # The paths or ids of the images that the budget goes to.


@dataclass(frozen=True)
class MonitorResult:
    """The tests of a model's classes for drift, and for a change in their shares.

    Attributes
    ----------
    classes : list of ClassDrift
        The tests of each class, the most drifted first.
    owners_are_known : bool
        Whether old and new images have owners. Otherwise groups of lookalikes stood in for them.
    why_shares_untested : str or None
        The reason why there is no test of the shares.
    """

    classes: list[ClassDrift]
    owners_are_known: bool
    why_shares_untested: str | None

    @property
    def alarms(self) -> list[str]:
        """Return the labels of the classes that have drifted."""
        return [entry.label for entry in self.classes if entry.alarm]

    @property
    def changed_shares(self) -> list[str]:
        """Return the labels of the classes whose share of the images has changed."""
        return [entry.label for entry in self.classes if entry.share_changed]

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each class, with the fields of `ClassDrift` as columns."""
        numbers = ["share_before", "excess", "p_value", "share_p_value"]
        return pd.DataFrame(map(asdict, self.classes)).astype(dict.fromkeys(numbers, float))

    def report(self) -> Iterator[Block]:
        """Yield the table and the advice that `vct107 monitor` prints."""
        has_budget = any(entry.to_label for entry in self.classes)
        yield _table(self.classes, has_budget)
        yield from self._on_drift()
        yield from self._on_shares()
        if self.alarms or self.changed_shares:
            yield f"The probability of any false alarm is at most {LEVEL:.0%}."
        if not self.owners_are_known:
            yield "The images have no known owners, so each group of lookalikes counts as one photographer's."
        if has_budget:
            yield "--json lists the images to label."

    def _on_drift(self) -> Iterator[str]:
        tested = sum(entry.p_value is not None for entry in self.classes)
        if self.alarms:
            yield f"Relabel first the images that look like: {some(self.alarms)}."
        elif tested:
            yield (
                f"No drift was found in the {count(tested, 'class', 'classes')} that could be tested. "
                "One that is too small for these images to show is not ruled out."
            )
        else:
            yield "Nothing could be tested for drift."
        for reason in dict.fromkeys(entry.why_untested for entry in self.classes if entry.why_untested):
            labels = [entry.label for entry in self.classes if entry.why_untested == reason]
            yield f"There are {reason}, old or new, to test: {some(labels)}."

    def _on_shares(self) -> Iterator[str]:
        if self.why_shares_untested:
            yield f"The classes' shares are not tested, since {self.why_shares_untested}."
        changed = [entry for entry in self.classes if entry.share_changed]
        fell = [entry.label for entry in changed if entry.share_now < (entry.share_before or 0)]
        if rose := [entry.label for entry in changed if entry.label not in fell]:
            yield f"A larger share of the images than before look like: {some(rose)}."
        if fell:
            yield (
                f"A smaller share of the images than before look like: {some(fell)}. Such a class is rarer "
                "now, or drifted into another."
            )


def monitor(
    model: ModelLike,
    data: PathLike,
    *,
    period: str | None = None,
    reference: PathLike | None = None,
    reference_period: str | None = None,
    encoder: PathLike | None = None,
    classes: ClassNames | None = None,
    by_owner: bool = False,
    budget: int = 0,
    backbone: PathLike | None = None,
    device: str = "auto",
) -> MonitorResult:
    """Rank a model's classes by how far new, unlabelled images have drifted from those that it learned.

    Each class gets a test of the energy distance, whose units are owners or else groups of lookalikes, and a
    separate test of its share of the images. The probability of a false alarm in any of them is at most 5%.

    Parameters
    ----------
    model : str, Path, Classifier, torch.nn.Module, (module, transform) or callable
        Anything that `load_model` opens. Only a model of `fit` keeps images to compare with.
    data : str or Path
        A folder of new images, or a built workspace.
    period : str, optional
        The period of a workspace to test, by default its last.
    reference : str or Path, optional
        A folder or a workspace of earlier images to compare with, which the model sorts into classes. For a
        model that keeps none, it is by default `data`, which must then be a workspace.
    reference_period : str, optional
        That workspace's period, by default the last that the model is known to have learned, or the first.
    encoder : str or Path, optional
        The backbone that embeds that reference and the new images, by default the workspace's or DINOv2's.
    classes : list of str, str or Path, optional
        The names of the model's outputs in order, in place of its own.
    by_owner : bool, default=False
        Treat each folder in `data` as the images of one photographer.
    budget : int, default=0
        The number of images to choose for labelling.
    backbone : str or Path, optional
        The folder of a local backbone that has moved since the model was saved.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N".

    Returns
    -------
    MonitorResult
        The tests, as `classes` or `to_pandas()`, the drifted classes, as `alarms`, and those
        that have become more or less common, as `changed_shares`.

    References
    ----------
    Székely and Rizzo, "Energy statistics: A class of statistics based on distances", 2013.

    Examples
    --------
    >>> result = monitor("model.npz", "photos", budget=100)
    >>> result.alarms
    ['lamp']
    >>> result.to_pandas().explode("to_label")
    """
    data = check_path("data", data)
    budget = check_integer("budget", budget, 0)
    moved_backbone = None if backbone is None else check_path("backbone", backbone)
    if period and not is_workspace(data):
        raise InputError(f"--period is for a workspace, and {data} is none.")
    classifier = load_model(model, backbone=backbone, device=device, classes=classes)
    if isinstance(classifier, EmbeddingClassifier) and not (reference or reference_period):
        if encoder or classes is not None:
            raise InputError("--encoder and --classes need a --reference. A model of `fit` has its own.")
        saved = classifier.saved
    else:
        options = ReferenceOptions(
            path=None if reference is None else check_path("reference", reference),
            period=str(reference_period) if reference_period else None,
            encoder=os.fspath(encoder) if encoder else None,
            device=device,
        )
        saved, moved_backbone = make_reference(classifier, options, data, period), None
    if is_workspace(data):
        dataset = dataset_for(saved, ReleaseReader(data), device, moved_backbone)
        new = read_period(saved, dataset, str(period) if period else dataset.periods[-1])
    else:
        new = read_folder(saved, data, by_owner, device, moved_backbone)
    return compare(saved, new, budget)


def compare(model: SavedModel, new: UnlabelledImages, budget: int) -> MonitorResult:
    """Test each class for a change between the model's reference and the new images, and spend the budget."""
    reference, rng = model.reference, np.random.default_rng(0)
    samples = sort_into_classes(
        reference.embeddings, reference.labels, new.embeddings, reference.owners, new.owners
    )
    drifts = detect_drift(samples, rng)
    shares, why_shares_untested = _shares(model, samples, new, rng)
    classes = []
    for drift, n_labels in zip(drifts, allocate_labels(drifts, budget), strict=True):
        share = shares.get(drift.label)
        classes.append(
            ClassDrift(
                label=model.metadata.labels[drift.label],
                photos=len(drift.rows),
                share_before=share.before if share else None,
                share_now=len(drift.rows) / max(1, len(new.names)),
                excess=drift.excess,
                p_value=drift.p_value,
                alarm=drift.is_alarm,
                why_untested=drift.why_untested,
                share_p_value=share.p_value if share else None,
                share_changed=share.has_changed if share else False,
                to_label=[new.names[row] for row in rng.permutation(drift.rows)[:n_labels]],
            )
        )
    return MonitorResult(
        classes, samples.reference.has_owners and samples.new.has_owners, why_shares_untested
    )


def _shares(
    model: SavedModel, samples: Samples, new: UnlabelledImages, rng: np.random.Generator
) -> tuple[dict[int, Share], str | None]:
    """Return the shares by class index, and the reason if they have no p-values."""
    counts = [model.metadata.class_counts.get(model.metadata.labels[label], 0) for label in samples.classes]
    if not any(counts):
        return {}, "the model was saved without its class counts. It gets them with the next period it learns"
    shares = {share.label: share for share in compare_shares(samples, counts, rng)}
    if new.is_remainder:
        untested = {label: share._replace(p_value=None) for label, share in shares.items()}
        return untested, "these images are only what is left after those that the model has learned"
    if any(share.p_value is None for share in shares.values()):
        return shares, f"that needs {MIN_OWNERS} owners or groups of lookalikes, both old and new"
    return shares, None


def _table(classes: list[ClassDrift], has_budget: bool) -> Table:
    header = ["looks like", "new images", "share before", "now", "p of share", "drift (sd)", "p of drift"]
    rows = [
        [
            entry.label,
            f"{entry.photos:,}",
            _formatted(entry.share_before, ".1%"),
            f"{entry.share_now:.1%}",
            _formatted(entry.share_p_value, ".3f"),
            _formatted(entry.excess, "z.1f"),
            _formatted(entry.p_value, ".3f") or "too few",
        ]
        for entry in classes
    ]
    table = Table(header, rows)
    return (
        table.with_column("to label", (str(len(entry.to_label)) for entry in classes))
        if has_budget
        else table
    )


def _formatted(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)
