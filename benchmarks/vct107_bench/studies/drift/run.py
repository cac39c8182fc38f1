"""The drift study: how far each class moves between periods, and whether that foretells a loss."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from vct107.maths.similarity import unit as unit_length
from vct107.utils.console import count, notice
from vct107.utils.errors import InputError
from vct107_bench import distances
from vct107_bench.data.coverage import left_out
from vct107_bench.data.images import LabelledImages
from vct107_bench.data.periods import period_details, require_periods
from vct107_bench.distances import DISTANCES
from vct107_bench.results.records import ResultRecord
from vct107_bench.studies.caching import study_cache
from vct107_bench.studies.drift.config import DriftConfig
from vct107_bench.studies.drift.correlations import correlations
from vct107_bench.studies.drift.pairs import compared_pairs
from vct107_bench.studies.drift.points import Measurer, Point, differs
from vct107_bench.studies.drift.protocols import MATCHED_SAMPLES
from vct107_bench.studies.drift.shift import SUBSAMPLES
from vct107_bench.studies.period_study import PRESETS, PeriodStudy, blank_record
from vct107_bench.studies.study import Run, Timed, Work, selected
from vct107_bench.studies.temporal import period_matrix

_MIN_IMAGES = 5
# The losses need good probes, and those are cheap, so the small preset does not cut their shots.
_PROBE_SHOTS = PRESETS["full"].shots[0]


class DriftStudy(PeriodStudy[DriftConfig, str]):
    """Sets distances between periods against the linear probe's losses. A unit is a distance's name."""

    name = "drift"

    def units(self) -> tuple[str, ...]:
        names = selected("distance", self.config.distance, DISTANCES)
        require_periods(self.dataset, "the drift study")
        return names

    def runs(self, unit: str) -> Iterator[Run]:
        dataset, preset = self.dataset, self.preset
        shuffles = preset.shuffles
        run = _run(dataset, partial(_probes, self), _PROBE_SHOTS, unit, preset.drift_images, shuffles, 0)

        def one_distance() -> None:
            trial, size = self.trial_dataset(), run.blank.settings["photos"]
            DISTANCES[unit](*np.split(unit_length(trial.train[: 2 * size].embeddings()), 2))

        tests = len(dataset.classes) * len(compared_pairs(range(len(dataset.periods))))
        work = [
            self.probe_work(_PROBE_SHOTS, preset.seeds * len(dataset.periods), shared_by="probes"),
            Work(Timed(unit, one_distance), tests * SUBSAMPLES * (1 + shuffles)),
        ]
        # The losses are a mean over the probes' seeds, whose number is none of the record's settings.
        yield run._replace(work=work, fingerprint=preset.seeds)


@study_cache(1)
def _probes(study: DriftStudy) -> list[ResultRecord]:
    dataset = study.dataset
    return list(
        period_matrix.run(dataset, period_matrix.linear_probe(dataset), _PROBE_SHOTS, study.preset.seeds)
    )


def _fewest_and_size(dataset: LabelledImages, max_images: int) -> tuple[int, int]:
    """Return the fewest training images with which a class is measured in a period, and the samples' size.

    All samples have one size, so that classes compare. A class far smaller than most must not set it.
    """
    counts = dataset.train.counts().clip(max=max_images)
    sizes = np.concatenate([np.minimum(a, b) for a, b in combinations(counts, 2)])
    if not (sizes := sizes[sizes >= _MIN_IMAGES]).size:
        raise InputError(
            f"No class of {dataset.name} has {_MIN_IMAGES} training images in each of two periods. "
            "Choose longer periods in its recipe."
        )
    fewest = max(_MIN_IMAGES, int(np.median(sizes) / 2))
    return fewest, int(sizes[sizes >= fewest].min())


def run(
    dataset: LabelledImages,
    probes: Sequence[ResultRecord],
    names: Sequence[str],
    max_images: int,
    permutations: int,
    seed: int = 0,
) -> Iterator[ResultRecord]:
    """Yield a record for each distance. The losses are those of `probes`, the seeds of one temporal run."""
    for name in names:
        shots = probes[0].settings["shots"]
        yield _run(dataset, lambda: probes, shots, name, max_images, permutations, seed).record()


def _run(
    dataset: LabelledImages,
    probes: Callable[[], Sequence[ResultRecord]],
    shots: int,
    name: str,
    max_images: int,
    permutations: int,
    seed: int,
) -> Run:
    fewest, size = _fewest_and_size(dataset, max_images)

    def measure() -> dict[str, Any]:
        trained, labels = dataset.train.counts(), dataset.classes
        enough, images = trained >= fewest, trained + dataset.test.counts()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", distances.NotConvergedWarning)
            rng = np.random.default_rng(seed)
            measurer = Measurer(dataset, enough, DISTANCES[name], size, permutations, rng)
            by_class = measurer.classes(name, probes())
            by_topic = measurer.topics(by_class)
        unconverged = sum(issubclass(warning.category, distances.NotConvergedWarning) for warning in caught)
        if unconverged:
            notice(
                f"drift: Sinkhorn did not converge {count(unconverged, 'time')}, "
                "so some of its distances are approximate."
            )
        found = correlations(by_class, by_topic)
        details = period_details(dataset) | {
            "enough": {"train": fewest, "test": 0},
            "left_out": left_out(enough, images, dataset.periods, labels),
            "classes": by_class,
            "topics": by_topic,
            "intervals": {name: [*each.interval] for name, each in found.items() if each.interval},
            "why_no_interval": {
                name: each.why_no_interval for name, each in found.items() if not each.interval
            },
            "not_converged": unconverged,
        }
        metrics = {name: correlation.value for name, correlation in found.items()}
        return {"metrics": metrics | _shares(by_class), "details": details}

    settings = {"photos": size, "permutations": permutations, "shots": shots}
    blank = blank_record(dataset, MATCHED_SAMPLES, method=name, seed=seed, settings=settings)
    return Run(blank, [], measure, set_up=probes)


def _shares(points: Sequence[Point]) -> dict[str, float]:
    """Return the share of the comparisons that differ, and that of the raw distance which the null keeps."""
    shares = {"share_significant": float(np.mean([differs(point) for point in points]))}
    tested = [point for point in points if point["testable"]]
    if raw := sum(point["distance"] for point in tested):
        shares["null_share"] = sum(point["null"] for point in tested) / raw
    return shares
