"""Saving a classifier on a frozen backbone, or updating a saved one."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from vct107.utils.errors import InputError
from vct107.workspace.release_reader import is_workspace
from vct107_bench.data.readers.release import open_workspace
from vct107_bench.models import from_audit, from_folders, from_workspace
from vct107_bench.models.audit_file import is_audit
from vct107_bench.models.learning import Evaluation, learned_labels
from vct107_bench.models.model_file import SavedModel
from vct107_bench.results.blocks import Block
from vct107_bench.utils.checks import PathLike, as_list, check_integer, check_path
from vct107_bench.utils.outputs import check_folder

_DEFAULT_LEARNER = "accumulate"


@dataclass(frozen=True, eq=False)
class FitResult:
    """A record of what one call of `fit` added to a model.

    Attributes
    ----------
    path : Path
        The model's file.
    images : int
        The number of images learned in this call. If it is 0, the file is unchanged.
    new_periods, new_classes : list of str
        The periods and classes that the model did not have before.
    accuracy : float or None
        For class folders: a new model's balanced accuracy on a held-out fifth, or an old model's accuracy
        on the new images before it learned them. None where there is nothing to score.
    test_accuracy : DataFrame or None
        For a workspace: the balanced test accuracy in each period (columns) after each period was learned
        (rows). An update has a first row "before". NaN where a period has no test images.
    reads_images : bool
        False for a model of precomputed embeddings, which has no backbone.
    report : list
        The text and tables that `vct107 fit` prints.
    """

    path: Path
    images: int
    new_periods: list[str]
    new_classes: list[str]
    accuracy: float | None
    test_accuracy: pd.DataFrame | None = field(repr=False)
    reads_images: bool
    report: list[Block] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class _FitConfig:
    data: Path
    learner: str | None
    periods: list[str]
    shots: int
    backbone: str | None
    device: str
    chosen: bool

    @property
    def folder_period(self) -> str:
        """Return the name of the one period that class folders are learned as."""
        return ", ".join(self.periods) or self.data.resolve().name


def fit(
    data: PathLike,
    model: PathLike,
    *,
    learner: str | None = None,
    period: str | Iterable[str] | None = None,
    shots: int = 200,
    backbone: PathLike | None = None,
    device: str = "auto",
    chosen: bool = False,
) -> FitResult:
    """Save a classifier or, if `model` exists, update it with the images and classes that it lacks.

    Parameters
    ----------
    data : str or Path
        A built workspace, an audit's folder, or a folder with a folder for each class.
    model : str or Path
        The model's file.
    learner : str, optional
        A learner of the continual study. A new model takes "accumulate" by default, and an update keeps
        the model's own.
    period : str or list of str, optional
        The periods to learn, by default all. For class folders, the name to learn them under.
    shots : int, default=200
        The most images to learn for each class and period of a workspace or an audit.
    backbone : str or Path, optional
        For a new model, the Hub name or folder that embeds the images. For an old one, the folder that its
        backbone has moved to.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N".
    chosen : bool, default=False
        For an audit's folder and a new model: adapt it to the latest period, from the few labels of the
        images that the audit chose.

    Returns
    -------
    FitResult
        What was learned, and the accuracies that were measured.

    Examples
    --------
    >>> fit("my-set", "model.npz", period="2007-2009").new_periods
    ['2007-2009']
    >>> fit("my-set", "model.npz").test_accuracy  # learns the other periods
    """
    path = check_path("model", model)
    config = _FitConfig(
        data=check_path("data", data),
        learner=learner,
        periods=[str(name) for name in as_list(period)],
        shots=check_integer("shots", shots, 1),
        backbone=os.fspath(backbone) if backbone else None,
        device=device,
        chosen=chosen,
    )
    check_folder(path.parent)
    _check_options_of_an_audit(config, path)
    if os.path.lexists(path):
        saved = SavedModel.read(path, device)
        old_periods, old_classes = [*saved.metadata.periods], learned_labels(saved)
        old_images = saved.learner.counts_.sum()
        evaluation = _update(saved, path, config)
    else:
        old_periods, old_classes, old_images = [], [], 0
        saved, evaluation = _create(config)
    images = int(saved.learner.counts_.sum() - old_images)
    if images:
        saved.write(path)
    return FitResult(
        path=path,
        images=images,
        new_periods=saved.metadata.periods[len(old_periods) :],
        new_classes=sorted({*learned_labels(saved)} - {*old_classes}),
        accuracy=evaluation.accuracy,
        test_accuracy=evaluation.test_accuracy,
        reads_images=not saved.metadata.encoder.is_precomputed,
        report=evaluation.report,
    )


def _check_options_of_an_audit(config: _FitConfig, path: Path) -> None:
    if config.backbone and is_audit(config.data):
        raise InputError("An audit keeps embeddings and no images. Give --backbone to the audit instead.")
    if not config.chosen:
        return
    if not is_audit(config.data):
        raise InputError(f"--chosen takes the folder of an audit, which {config.data} is not.")
    if config.periods or config.learner not in {None, _DEFAULT_LEARNER}:
        raise InputError("--chosen adapts a probe of all periods, so it takes no --period or --learner.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and --chosen makes a new model. Name a new file.")


def _create(config: _FitConfig) -> tuple[SavedModel, Evaluation]:
    learner = config.learner or _DEFAULT_LEARNER
    if config.chosen:
        return from_audit.new_model_of_chosen(config.data, config.shots, config.device)
    if is_audit(config.data):
        return from_audit.new_model(config.data, learner, config.periods, config.shots, config.device)
    if config.data.is_dir() and not is_workspace(config.data):
        return from_folders.new_model(
            config.data, config.folder_period, learner, config.backbone, config.device
        )
    release = open_workspace(config.data)
    model, dataset = from_workspace.new_model(
        release, learner, config.backbone, config.periods, config.shots, config.device
    )
    return model, from_workspace.learn_periods(model, release, dataset, config.periods, config.shots)


def _update(model: SavedModel, path: Path, config: _FitConfig) -> Evaluation:
    metadata = model.metadata
    if config.learner not in {None, metadata.learner}:
        raise InputError(f"{path} is a model of {metadata.learner}. For another learner, name a new file.")
    if is_audit(config.data):
        return from_audit.update(model, config.data, config.periods, config.shots)
    moved_backbone = Path(config.backbone) if config.backbone else None
    if moved_backbone and not moved_backbone.is_dir():
        raise InputError(
            f"{path} is a model on {metadata.encoder.model}. For another backbone, name a new file."
        )
    if not is_workspace(config.data):
        return from_folders.update(model, config.data, config.folder_period, config.device, moved_backbone)
    release = open_workspace(config.data)
    dataset = from_workspace.dataset_for(model, release, config.device, moved_backbone)
    return from_workspace.learn_periods(model, release, dataset, config.periods, config.shots)
