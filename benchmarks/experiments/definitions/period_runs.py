"""What the experiments on the thesis's chapter 4 share: their datasets, and the reading of their records.

A claim about what time does to accuracy is tested on arcade, the only one of these datasets that is shown to
age. A claim about accuracy alone must hold on both arcade and cars.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from experiments.summary import Measurement
from vct107_bench.results.leaderboard.rescoring import Rescoring
from vct107_bench.results.protocols import Protocol
from vct107_bench.results.records import ResultRecord, read_records

DATASETS = ("arcade", "cars")
WITH_FLOWERS = (*DATASETS, "flowers")  # The flowers are the control, in which no ageing is expected.

Run = list[ResultRecord]


def builds(datasets: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"vct107 build {dataset}" for dataset in datasets)


class ExperimentRecords:
    """The records that one experiment's commands have left."""

    def __init__(self, work: Path, experiment: str) -> None:
        self._records = [*read_records([work / "results" / experiment])]

    def of(self, dataset: str, protocol: Protocol, **wanted: Any) -> list[ResultRecord]:
        """Return those of the protocol's present version that have the wanted fields or settings."""
        wanted |= {"dataset": dataset, **protocol.record_fields}
        return [
            record
            for record in self._records
            if all((dict(record) | record.settings).get(name) == value for name, value in wanted.items())
        ]

    def run(self, dataset: str, protocol: Protocol, **wanted: Any) -> Run:
        """Return the seeds of the one run that has the wanted fields or settings."""
        run = self.of(dataset, protocol, **wanted)
        if (found := len({record.config_hash for record in run})) != 1:
            raise ValueError(f"{dataset} has {found} runs of {protocol.name} with {wanted}, and needs one.")
        return run


def score_of(run: Run, protocol: Protocol) -> Measurement:
    """Return the accuracy that ranks a protocol, with the interval that the leaderboard gives it."""
    assert protocol.image_weighting is not None
    (entry,) = Rescoring([run], protocol.image_weighting).entries()
    return Measurement.of(entry.score.estimate(), within=(0, 1))
