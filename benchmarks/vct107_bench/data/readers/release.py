"""The reader of a workspace's release: whole, as one task, or as a task for each period."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vct107.pipeline.status import survey
from vct107.stages.base import BuildJob
from vct107.store.cell import stream_digest
from vct107.utils.console import notice, shell_word
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.periods import decimal_year, latest_month
from vct107.utils.scratch import Scratch
from vct107.workspace.release_index import SPLITS, Release
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.data.images import NO_TOPIC, TEST, TRAIN, Embedder, LabelledImages
from vct107_bench.data.periods import comparable
from vct107_bench.data.stores import TEXT_COLUMNS, ReleaseStore


def open_workspace(folder: Path) -> ReleaseReader:
    """Open a workspace's release, which must have two classes, and warn if it is out of date."""
    built = ReleaseReader(folder)
    if len(list(islice(_classes_with_images(built), 2))) < 2:
        raise InputError(
            f"{folder} has one class, and a classifier needs two. `status` names the dropped ones."
        )
    if not survey(BuildJob(built.workspace))["export"].done:
        notice(
            f"The release is older than the recipe or source. `vct107 build {shell_word(folder)}` renews it."
        )
    return built


def read_release(built: ReleaseReader) -> LabelledImages:
    """Read the periods and classes that have an image, with the build's embeddings and no validation split.

    The classes are sorted, so that no result depends on how the release numbers them.
    """
    release = built.release
    non_empty = {file.period for file in release.files if file.rows}
    periods = [period for period in release.periods if period in non_empty]
    if not periods:
        raise InputError(f"The release of {built.workspace.root} has no images.")
    reader = _RowReader(built, periods)
    digests = [stream_digest(reader.read([period], "train")) for period in periods]
    n_train = reader.n_rows
    digests.append(stream_digest(reader.read(periods, "test")))

    year, label_number, period = np.concatenate(reader.columns, axis=1)
    numbers = sorted(reader.topic_of, key=release.labels.__getitem__)
    label_of_number = np.zeros(len(release.labels), np.int64)
    label_of_number[numbers] = np.arange(len(numbers))
    store = ReleaseStore(built, reader.texts, label_number, year)
    return LabelledImages(
        name=release.name,
        classes=[release.labels[number] for number in numbers],
        topics=[reader.topic_of[number] or NO_TOPIC for number in numbers],
        store=store,
        row=np.arange(reader.n_rows),
        label=label_of_number[label_number],
        split=np.repeat(np.array([TRAIN, TEST], np.int8), [n_train, reader.n_rows - n_train]),
        period=period,
        year=year,
        embedder=Embedder(built.encoder, lambda images: built.embeddings(store.keys(images.row))),
        periods=periods,
        mean_dates=reader.mean_dates(),
        last_month=reader.last_month(),
        released_test=_first_released_test_counts(built, periods),
        release_id=release.id,
        release_hash=digest(digests),
    )


def read(folder: Path) -> LabelledImages:
    """Read all periods as one task, holding out a part of the training images for validation."""
    images = read_release(open_workspace(folder))
    train, validation = images.train.hold_out(len(images.train), np.random.default_rng(0))
    return images.with_splits(train.shuffled(), validation)


def period_tasks(built: ReleaseReader) -> list[LabelledImages]:
    """Return a task for each period that has enough images of two classes."""
    images, tasks = comparable(read_release(built), quiet=True), []
    for index, period in enumerate(images.periods):
        train, validation = images.draw(index, len(images.train), 0)
        task = images.with_splits(train.shuffled(), validation, images.test[images.test.period == index])
        tasks.append(replace(task, name=period))
    return tasks


@cache
def count_periods(built: ReleaseReader) -> int:
    """Count the tasks that `period_tasks` gives."""
    return len(comparable(read_release(built)).periods) if len(built.release.periods) > 1 else 1


@cache
def classes_in(built: ReleaseReader) -> list[str]:
    """Return the classes that `read_release` gives, without keeping its rows."""
    return sorted(_classes_with_images(built))


def _classes_with_images(built: ReleaseReader) -> Iterator[str]:
    """Yield each class that has an image, once. A release also names those that it has lost."""
    seen: set[int] = set()
    for split in SPLITS:
        for table in built.tables(None, split):
            new = set(pc.unique(table["label"]).to_pylist()) - seen
            yield from (built.release.labels[number] for number in new)
            seen |= new


def _first_released_test_counts(built: ReleaseReader, periods: list[str]) -> list[int]:
    """Count each period's test images in the original release, of which a fetched one may have lost some."""
    origin = built.workspace.read_state("origin")
    files = (Release.model_validate(origin) if origin else built.release).files
    tests = [file for file in files if file.split == "test"]
    return [sum(file.rows for file in tests if file.period == period) for period in periods]


class _RowReader:
    """Reads a release's rows, keeping their numeric columns in memory and their text columns on disk."""

    def __init__(self, built: ReleaseReader, periods: list[str]) -> None:
        self._built, self._periods = built, periods
        self._days = [Counter[str]() for _ in periods]
        self.texts = Scratch(TEXT_COLUMNS)
        self.columns: list[NDArray[np.int64]] = []  # Years, label numbers and periods, a table at a time.
        self.n_rows = 0
        self.topic_of: dict[int, str | None] = {}

    def read(self, periods: list[str], split: str) -> Iterator[pa.Table]:
        """Read the rows of these periods, and yield their ids and hashes for the dataset's digest."""
        for period in periods:
            for table in self._built.tables(period, split):
                self._add(table, self._periods.index(period))
                yield table.select(["id", "sha256"])

    def mean_dates(self) -> list[float]:
        return [sum(decimal_year(day) * n for day, n in days.items()) / days.total() for days in self._days]

    def last_month(self) -> str | None:
        return latest_month(self._days[-1])

    def _add(self, table: pa.Table, period: int) -> None:
        self.texts.add(table)
        columns = table["year"].to_numpy(), table["label"].to_numpy(), np.full(table.num_rows, period)
        self.columns.append(np.array(columns, np.int64))
        self.n_rows += table.num_rows
        self.topic_of |= zip(table["label"].to_pylist(), table["topic"].to_pylist(), strict=True)
        dates = pc.coalesce(table["uploaded"], table["year"].cast(pa.string()))
        self._days[period].update(pc.utf8_slice_codeunits(dates, 0, len("2010-01-01")).to_pylist())
