"""`audit`: from data and a model, as the user has them, to a verdict and advice."""

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from vct107.sources.dates import DateOrder
from vct107.utils.errors import InputError
from vct107_bench.ageing.losses import Probing
from vct107_bench.ageing.verdict import DEFAULT_TOLERANCE_POINTS
from vct107_bench.auditing.advice import DEFAULT_RETRAIN_COST_POINTS, advise
from vct107_bench.auditing.config import DEFAULT_BUDGET, AuditConfig, read_columns
from vct107_bench.auditing.findings.examine import examine
from vct107_bench.auditing.findings.own_time import with_own_time
from vct107_bench.auditing.findings.probe import score_probe
from vct107_bench.auditing.findings.scores import Scores, own_period
from vct107_bench.auditing.folder import check_out, open_cache
from vct107_bench.auditing.reading import read_table
from vct107_bench.auditing.report.result import AuditReport
from vct107_bench.auditing.sample import DEFAULT_MAX_IMAGES
from vct107_bench.auditing.table import AuditTable, Predictions
from vct107_bench.auditing.unlabelled.findings import examine_unlabelled
from vct107_bench.auditing.unlabelled.label_files import draw_sample, with_given_labels
from vct107_bench.auditing.user_model import learned_periods, run_classifier
from vct107_bench.models.class_names import ClassNames, read_classes
from vct107_bench.models.classifier import Classifier, EmbeddingClassifier, Transform
from vct107_bench.models.predict import ModelLike, load_model
from vct107_bench.utils.checks import PathLike, check_path

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOTS = 200  # As in the temporal study's full preset.
_REPEATS, _FEWER_REPEATS, _MANY_CLASSES = 8, 4, 25


def audit(
    data: "PathLike | DataFrame",
    *,
    model: ModelLike | None = None,
    embeddings: PathLike | ArrayLike | None = None,
    periods: str | Sequence[str] = "auto",
    column: Mapping[str, str] | Iterable[str] | None = None,
    trained_until: str | int | date | None = None,
    tolerance: float = DEFAULT_TOLERANCE_POINTS,
    budget: int = DEFAULT_BUDGET,
    retrain_cost: float = DEFAULT_RETRAIN_COST_POINTS,
    max_images: int = DEFAULT_MAX_IMAGES,
    out: PathLike | None = None,
    images: bool = True,
    classes: ClassNames | None = None,
    transform: Transform | None = None,
    backbone: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
    sheet: str | None = None,
    encoding: str = "utf-8",
    date_order: DateOrder | None = None,
    image_folder: PathLike | None = None,
    dataset_config: str | None = None,
    contact: str | None = None,
) -> AuditReport:
    """Find out whether a model is ageing, since when, on which classes, and what to do about it.

    Parameters
    ----------
    data : str, Path or DataFrame
        Dated images: a workspace, class folders, a table or a Hugging Face dataset. A table with a
        `predicted` column is a log of predictions, and needs no images. Any row may lack its label.
    model : str, Path, torch.nn.Module or callable, optional
        Whatever `load_model` takes. Without a model or a log, a probe of the first period is audited.
    embeddings : str, Path or array of shape (n_rows, n_features), optional
        An embedding for each row of a table, so that no image has to be embedded.
    periods : str or list of str, default="auto"
        "auto", "year", "quarter", "month", or the periods themselves.
    column : mapping or list of str, optional
        The data's heading for each of our roles, as in {"owner": "camera"} or ["owner=camera"].
    trained_until : str, int or date, optional
        The model may have learned the images up to this date, so they are not scored.
    tolerance : float, default=2
        The loss that the verdict accepts, in points of accuracy.
    budget : int, default=100
        The number of images that you would label.
    retrain_cost : float, default=2
        The points of accuracy, for one period, that one retraining is worth.
    max_images : int, default=30000
        Of more images than this, a sample is read, embedded and predicted. A log's rows all count.
    out : str or Path, optional
        A folder to save the report in. It keeps the cache, and labels typed into its lists are read.
        Without it, nothing is kept until `AuditReport.save`.
    images : bool, default=True
        Whether the report shows images.
    classes : list of str, str or Path, optional
        The names of a model's outputs, or of a log's class numbers, in their order.
    transform : callable, optional
        For a module, the function from a Pillow image to its input.
    backbone : str or Path, optional
        The model that embeds the images, instead of facebook/dinov2-small.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N".
    seed : int, default=0
        It draws the folds and the images to label.
    sheet, encoding, date_order, image_folder, dataset_config, contact : str, optional
        How to read the data, as in a recipe's `[source]`, where `dataset_config` is `config`.

    Returns
    -------
    AuditReport
        It has `verdict`, `to_dict()` and `save(folder)`, and shows itself in a notebook.

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"date": [2023] * 60 + [2024] * 60, "label": ["cat", "dog"] * 60})
    >>> log["predicted"] = log["label"].where(log["date"] == 2023, "cat")
    >>> report = audit(log)
    >>> report.verdict, report.to_dict()["classes"][0]["label"]
    ('ageing', 'dog')
    """
    if transform is not None and model is None:
        raise InputError("transform prepares the images for a model. Give the model too, or leave it out.")
    config = AuditConfig(
        data=data,
        model=model if transform is None else (model, transform),
        embeddings=embeddings,
        periods=periods,
        column=read_columns(column),
        trained_until=trained_until,
        classes=None if classes is None else read_classes(classes),
        tolerance=tolerance,
        budget=budget,
        retrain_cost=retrain_cost,
        max_images=max_images,
        images=images,
        backbone=None if backbone is None else os.fspath(backbone),
        device=device,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        date_order=date_order,
        image_folder=image_folder,
        dataset_config=dataset_config,
        contact=contact,
    )
    if out is None:
        scratch = TemporaryDirectory(prefix="vct107-audit-")
        report = _audit(config, Path(scratch.name)).for_folder(Path("audit"))
        weakref.finalize(report, scratch.cleanup)  # The report reads downloaded images from there.
        return report
    folder = check_path("out", out)
    check_out(folder, config.data_folder)
    report = _audit(config, folder)
    report.save(folder)
    return report


def _audit(config: AuditConfig, out: Path) -> AuditReport:
    classifier = None
    if config.model is not None:
        classifier = load_model(config.model, device=config.device, classes=config.classes)
    table, predictions = _read_and_predict(config, classifier, out)
    # Each part has a generator of its own, so that the budget, say, cannot change the verdict.
    for_folds, for_findings, for_advice, for_drift, for_sample = np.random.default_rng(config.seed).spawn(5)
    repeats = _REPEATS if len(table.classes) < _MANY_CLASSES else _FEWER_REPEATS
    probing, tolerance = Probing(shots=_SHOTS, repeats=repeats, device=config.device), config.tolerance / 100
    if predictions is None:
        scores = score_probe(table, probing, for_folds)
    else:
        scores = Scores(table, predictions, own_period(table))
    # The advice is replayed on the model itself, and so only on images that it did not learn.
    compared = scores
    if isinstance(classifier, EmbeddingClassifier):
        compared = with_own_time(scores, classifier, for_folds)
    findings = examine(compared, tolerance, probing, for_findings)
    advice = advise(
        table,
        scores.predictions,
        baseline=scores.baseline,
        is_probe=predictions is None,
        budget=config.budget,
        tolerance=tolerance,
        retrain_cost=config.retrain_cost / 100,
        out=out,
        rng=for_advice,
        needs_a_fix=findings.needs_a_fix,
    )
    return AuditReport(
        config=config,
        findings=findings,
        unlabelled=examine_unlabelled(compared.table, compared.predictions, compared.baseline, for_drift),
        advice=advice,
        sample=draw_sample(compared.table, config.budget, for_sample),
        out=out,
    )


def _read_and_predict(
    config: AuditConfig, classifier: Classifier | None, out: Path
) -> tuple[AuditTable, Predictions | None]:
    """Return the table, and the predictions of the user's model or log if there is one."""
    cache = open_cache(out)
    table = read_table(
        config.data,
        cache=cache,
        out=out,
        embeddings=config.embeddings,
        periods=config.periods,
        columns=config.column,
        trained_until=config.trained_until,
        classes=config.classes,
        has_model=classifier is not None,
        learned_periods=() if classifier is None else learned_periods(classifier),
        max_images=config.max_images,
        backbone=config.backbone,
        device=config.device,
        sheet=config.sheet,
        encoding=config.encoding,
        date_order=config.date_order,
        image_folder=config.image_folder,
        dataset_config=config.dataset_config,
        contact=config.contact,
    )
    table = with_given_labels(table, out)
    if classifier is None:
        return table, table.logged
    return run_classifier(classifier, table, cache)
