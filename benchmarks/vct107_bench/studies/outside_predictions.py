"""Score predictions that were made elsewhere into a result record."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vct107.sources.table_files import Row, lacking, read_rows
from vct107.utils.console import count, some
from vct107.utils.errors import InputError
from vct107.utils.periods import normalise_period
from vct107.utils.settings import choices, clean_text
from vct107.utils.url_secrets import public_id
from vct107_bench.data.images import NO_TOPIC, LabelledImages
from vct107_bench.data.periods import comparable, provenance
from vct107_bench.data.readers.release import open_workspace, read_release
from vct107_bench.models.class_names import ClassNames
from vct107_bench.models.predict import ModelLike, load_model
from vct107_bench.results.collection import Results
from vct107_bench.results.leaderboard.releases import note_release
from vct107_bench.results.matrix import EVERY_PERIOD
from vct107_bench.results.protocols import Protocol
from vct107_bench.results.records import ResultRecord
from vct107_bench.results.scoring import Predicted, scored
from vct107_bench.studies.continual.protocols import DOMAIN_INCREMENTAL
from vct107_bench.studies.outside_models import predict_test_images
from vct107_bench.studies.reports import all_protocols, save
from vct107_bench.studies.temporal.protocols import PERIOD_MATRIX
from vct107_bench.utils.checks import check_path
from vct107_bench.utils.outputs import check_folder

_REQUIRED = [["id"], ["predicted"]]
_PROTOCOL_OF = {"temporal": PERIOD_MATRIX, "continual": DOMAIN_INCREMENTAL}


def score(
    folder: str | Path,
    file: str | Path | None = None,
    *,
    model: ModelLike | None = None,
    classes: ClassNames | None = None,
    method: str | None = None,
    study: Literal["temporal", "continual"] = "temporal",
    seed: int = 0,
    out: str | Path | None = None,
    device: str = "auto",
) -> Results:
    """Score a classifier or its predictions, and store the record so that it joins the leaderboard.

    Parameters
    ----------
    folder : str or Path
        A built workspace.
    file : str or Path, optional
        A table in CSV, TSV, JSON Lines or Parquet, with the columns `id` and `predicted`. With a model for
        each period, `trained_on` names the period that a row's model learned last. Every test image needs a
        prediction from every model.
    model : str, Path, Classifier, torch.nn.Module, (module, transform) or callable, optional
        In place of `file`, anything that `load_model` opens. It is run on the test images.
    classes : list of str, str or Path, optional
        The names of the model's outputs in order, in place of its own.
    method : str, optional
        The name on the leaderboard. By default, it is the name of the file or the model.
    study : {"temporal", "continual"}, default="temporal"
        The study whose protocol the predictions followed.
    seed : int, default=0
        The number of this run, for entering several runs of one method.
    out : str or Path, optional
        The folder for the record and its figures, instead of the workspace's results.
    device : str, default="auto"
        Where the model runs: "auto", "cpu", "cuda" or "cuda:N".

    Returns
    -------
    Results
        The one record that was written.

    Examples
    --------
    >>> results = vct107_bench.score("my-set", "predictions.csv", method="my-model")
    >>> results.to_pandas()["mean"]
    """
    if study not in _PROTOCOL_OF:
        raise InputError(f"study should be {' or '.join(_PROTOCOL_OF)}, not {study!r}.")
    if seed < 0:
        raise InputError(f"seed should be 0 or more, not {seed}.")
    if (file is None) == (model is None) or (model is None and classes is not None):
        raise InputError("Give either a file of predictions, or --model and perhaps its --classes.")
    if model is not None and study == "continual":
        raise InputError("--study continual needs a model for each period. Give their predictions as a file.")
    release = open_workspace(Path(folder))
    results = release.workspace.results if out is None else Path(out)
    check_folder(results)
    dataset, name = comparable(read_release(release)), (method or "").strip() or _name_of(file or model)
    if model is None:
        table = check_path("file", file)
        record = record_of_file(dataset, table, name, _PROTOCOL_OF[study], seed, release.release.labels)
    else:
        classifier = load_model(model, device=device, classes=classes)
        dataset, predicted = predict_test_images(classifier, release, dataset, device)
        record = _record(dataset, [predicted], name, PERIOD_MATRIX, seed)
    record.write(results)
    note_release(release, results)
    save([record], results)
    return Results([record], all_protocols())


def _name_of(source: object) -> str:
    """Return the name of a file without its suffix, or that of a folder or a model on the Hub."""
    if not isinstance(source, str | os.PathLike):
        raise InputError("Give the model a name on the leaderboard, with method=.")
    path = Path(source)
    return path.stem if path.is_file() else path.absolute().name


def record_of_file(
    dataset: LabelledImages, file: Path, method: str, protocol: Protocol, seed: int, named: Collection[str]
) -> ResultRecord:
    """Score a file. Every model must predict every test image, so that leaving out hard ones cannot pay.

    `named` has all labels of the release. A prediction of one that has lost its images is merely wrong.
    """
    continual = protocol is DOMAIN_INCREMENTAL
    lost = sorted({*named} - {*dataset.classes})
    widened = replace(
        dataset, classes=[*dataset.classes, *lost], topics=[*dataset.topics, *[NO_TOPIC] * len(lost)]
    )
    predictions = _read(widened, file)
    if any(codes.max() >= len(dataset.classes) for codes in predictions.values()):
        dataset = widened
    models = [EVERY_PERIOD] if EVERY_PERIOD in predictions and not continual else dataset.periods
    if EVERY_PERIOD in predictions and (continual or len(predictions) > 1):
        raise InputError(f"{file}: every row needs a trained_on, the last period that its model learned.")
    for model in models:
        if (missing := dataset.test.id[predictions.get(model, np.full(len(dataset.test), -1)) < 0]).size:
            whose = "" if model == EVERY_PERIOD else f" of the model trained on {model}"
            raise InputError(
                f"{file} has no prediction{whose} for {count(len(missing), 'test image')}: "
                f"{some(missing.tolist())}."
            )
    return _record(dataset, [predictions[model] for model in models], method, protocol, seed)


def _record(
    dataset: LabelledImages, predicted: Predicted, method: str, protocol: Protocol, seed: int
) -> ResultRecord:
    return ResultRecord(
        **protocol.record_fields,
        **provenance(dataset) | {"backbone": "outside", "revision": "", "precision": ""},
        **scored(dataset, predicted, protocol),
        method=method,
        seed=seed,
        settings={},
        time_s=0,
        stored_parameters=0,
    )


def _read(dataset: LabelledImages, file: Path) -> dict[str, NDArray[np.int64]]:
    """Return each model's label for each test image, or -1. Rows of other images are passed over."""
    index_of = {image_id: row for row, image_id in enumerate(dataset.test.id)}
    predictions: dict[str, NDArray[np.int64]] = {}
    for row in read_rows(file, _REQUIRED, ["trained_on"]):
        if absent := lacking(_REQUIRED, row.values):
            raise InputError(
                f"{file}, {row.place}: there is no {absent[0]}. The columns are id, predicted and trained_on."
            )
        image_id = clean_text(row.values["id"])
        if (index := index_of.get(image_id, index_of.get(public_id(image_id)))) is None:
            continue
        of_model = predictions.setdefault(_model(dataset, file, row), np.full(len(dataset.test), -1))
        label = clean_text(row.values["predicted"])
        if label not in dataset.classes:
            raise InputError(
                f"{file}, {row.place}: predicted should be a label's name, not {label!r}. "
                f"{choices(label, dataset.classes):.300}"
            )
        if of_model[index] not in {-1, dataset.classes.index(label)}:
            raise InputError(
                f"{file}, {row.place}: the image {row.values['id']} has another prediction above. "
                "Add trained_on, or keep one."
            )
        of_model[index] = dataset.classes.index(label)
    if not predictions:
        raise InputError(
            f"{file} names none of the test images of {dataset.name}. "
            f"Their ids are like {dataset.test.id[0]!r}."
        )
    return predictions


def _model(dataset: LabelledImages, file: Path, row: Row) -> str:
    if not (given := row.values.get("trained_on")):
        return EVERY_PERIOD
    try:
        known = [*dataset.periods, *dataset.thin_periods]  # A thin period's model is read, and not scored.
        return known[known.index(normalise_period(given))]
    except ValueError as error:
        raise InputError(
            f"{file}, {row.place}: trained_on should be one of {', '.join(dataset.periods)}, not {given!r}."
        ) from error
