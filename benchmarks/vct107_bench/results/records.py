"""The result record that every study writes, and that tables and figures are made from."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sized
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from vct107.store.tombstones import Tombstones
from vct107.utils.console import shell_word
from vct107.utils.errors import InputError, check_format_version
from vct107.utils.files import digest, write_bytes
from vct107_bench.utils.bounded import read_bounded_json

FORMAT_VERSION = 1
OF_PHOTOS = "photos"  # It starts the names of galleries and lists of images, which a removal deletes.
SUFFIX = ".result.json"
_MOST_MEGABYTES = 2000  # A million test images and three periods take about 60.


class Predictions(BaseModel):
    """The predictions of a run, as lists of equal length with an item for each test image."""

    id: list[str]
    owner: list[str | None]
    period: list[str]
    label: list[str]
    predicted: dict[str, list[str]]  # Label names, for each of the run's models: "2007-2009" trained on that.
    # Where classes differ between periods: what that model, and that of the image's own period, choose among
    # the classes that the two periods have in common.
    compared: dict[str, list[str]] = {}
    rival: dict[str, list[str]] = {}
    measures: dict[str, list[float | None]] = {}  # What else a study found for each image.

    @model_validator(mode="after")
    def _of_equal_length(self) -> "Predictions":
        columns: list[Sized] = [self.owner, self.period, self.label, *self.predicted.values()]
        columns += [*self.compared.values(), *self.rival.values(), *self.measures.values()]
        if any(len(column) != len(self.id) for column in columns):
            raise ValueError("its lists differ in length")
        return self

    def without(self, tombstones: Tombstones) -> "Predictions":
        """Return the predictions without those for removed images."""
        images = zip(self.id, self.owner, strict=True)
        return self.only([not tombstones.cover({"id": name, "owner": owner}) for name, owner in images])

    def only(self, is_kept: list[bool]) -> "Predictions":
        """Return the predictions for some of the images."""

        def kept(field: Any) -> Any:
            if isinstance(field, dict):
                return {name: kept(column) for name, column in field.items()}
            return [*compress(field, is_kept)]

        return Predictions(**{name: kept(field) for name, field in self})


class ResultRecord(BaseModel):
    """The result of one method, run with one seed on one dataset. docs/reference/records.md has more."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    study: str
    method: str
    seed: int
    metrics: dict[str, float]
    backbone: str
    revision: str
    precision: str
    dataset: str
    release_id: str
    part_of: str | None = None  # The release, where `release_id` stands for some of its classes.
    photos_hash: str  # It identifies the images that were there to train and test on.
    protocol: str
    protocol_version: int
    settings: dict[str, Any]
    plan: dict[str, Any] = {}  # All else that decided the run. `settings["plan"]` is its hash.
    details: dict[str, Any]  # What the study's own figures need.
    time_s: float
    stored_parameters: int
    vct107_version: str
    predictions: Predictions | None = None

    @property
    def comparison_key(self) -> tuple[str, str, int, str, str]:
        """The fields that two records must share for their scores to be comparable."""
        return self.study, self.protocol, self.protocol_version, self.release_id, self.photos_hash

    @property
    def source_release(self) -> str | None:
        """The id of the release that its images came from. Data that is no workspace has none."""
        return self.part_of if self.release_id == self.photos_hash else self.release_id

    @property
    def config_hash(self) -> str:
        """A hash of everything that decided the run except its seed."""
        return digest(
            self.comparison_key, self.method, self.backbone, self.revision, self.precision, self.settings
        )

    @property
    def title(self) -> str:
        """The method with its backbone and settings, as tables name it."""
        settings = [f"{name}={value}" for name, value in self.settings.items()]
        return " ".join(
            filter(None, [self.method, self.backbone.rpartition("/")[2], self.precision, *settings])
        )

    @property
    def stem(self) -> str:
        """The start of the run's file names, which is safe whatever a user's method is called."""
        return (
            f"{re.sub('[^A-Za-z0-9]+', '-', self.method)[:40].strip('-') or 'method'}-{self.config_hash[:10]}"
        )

    def path_in(self, results: Path, ending: str) -> Path:
        """Return the path of one of the run's files in a folder of results."""
        return results / self.study / f"{self.stem}{ending}"

    def file_in(self, results: Path) -> Path:
        """Return the path at which `write` stores it."""
        return self.path_in(results, f"-seed{self.seed}{SUFFIX}")

    def write(self, results: Path) -> None:
        """Store the record. The same run replaces its record, and any other gets its own file."""
        write_bytes(self.file_in(results), self.model_dump_json().encode())


def grouped(
    records: Iterable[ResultRecord], key: Callable[[ResultRecord], Hashable]
) -> list[list[ResultRecord]]:
    """Group records by a key, in the order in which the keys first occur."""
    groups: dict[Hashable, list[ResultRecord]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return list(groups.values())


def hash_of_runs(records: Iterable[ResultRecord]) -> str:
    """Return a short hash of what ran, which more seeds do not change."""
    return digest(sorted({record.config_hash for record in records}))[:10]


def best_of_each_method(records: Iterable[ResultRecord]) -> list[list[ResultRecord]]:
    """Return each method's run with the best validation accuracy, or its first if there is none."""

    def validated(run: list[ResultRecord]) -> float:
        return fmean(record.metrics.get("validation_accuracy", 0) for record in run)

    methods = grouped(records, lambda record: record.method)
    return [max(grouped(own, lambda record: record.config_hash), key=validated) for own in methods]


def read_records(folders: Iterable[Path]) -> Iterator[ResultRecord]:
    """Yield the records in some workspaces or folders of results, one at a time."""
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder. Name a workspace or a folder of results.")
        results = folder / "results" if (folder / "vct107.toml").exists() else folder
        if not (paths := sorted(results.rglob(f"*{SUFFIX}"))):
            raise InputError(f"{folder} holds no results. Run `vct107 bench temporal {shell_word(folder)}`.")
        yield from map(read_record, paths)


def read_stored(record: ResultRecord, results: Path) -> ResultRecord | None:
    """Return the stored record of the same run and seed, if there is one."""
    path = record.file_in(results)
    return read_record(path) if path.exists() else None


def read_seeds(record: ResultRecord, results: Path) -> list[ResultRecord]:
    """Return every stored seed of the record's run."""
    return [*map(read_record, seed_paths(record, results))]


def discard_seeds(record: ResultRecord, results: Path) -> None:
    """Delete every stored seed of the record's run."""
    for path in seed_paths(record, results):
        path.unlink()


def seed_paths(record: ResultRecord, results: Path) -> list[Path]:
    """Return the files of every stored seed of the record's run."""
    pattern = record.path_in(results, f"-seed*{SUFFIX}")
    return sorted(pattern.parent.glob(pattern.name))


def read_record(path: Path) -> ResultRecord:
    """Read one record, or raise an error that names the file and its fault."""
    remedy = "Delete it, and run its study again."
    try:
        fields = read_bounded_json(path, _MOST_MEGABYTES)
    except InputError as error:
        raise InputError(f"{error} {remedy}") from error
    check_format_version(path, fields.get("format_version"), FORMAT_VERSION)
    try:
        return ResultRecord.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged: {field}: {first['msg']}. {remedy}") from error
