"""How far classes move between periods, and whether that predicts their loss of accuracy."""

from pathlib import Path

from experiments.claims import Claim
from experiments.definitions.period_runs import DATASETS, WITH_FLOWERS, ExperimentRecords, builds
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.results.blocks import Table, hundredths
from vct107_bench.results.records import ResultRecord
from vct107_bench.studies.drift.points import differs
from vct107_bench.studies.drift.protocols import MATCHED_SAMPLES

DISTANCES = {"centroid": "Centroid", "fid": "FID", "energy": "Energy", "sinkhorn": "Sinkhorn"}
CORRELATIONS = {
    "rho_loss_raw": "Raw, with the loss",
    "rho_loss": "Corrected, with the loss",
    "rho_gap_raw": "Raw, with the gap",
    "rho_gap": "Corrected, with the gap",
}


def summarise(work: Path) -> Findings:
    records, findings = ExperimentRecords(work, "drift"), Findings()
    for dataset in WITH_FLOWERS:
        for distance in DISTANCES:
            (record,) = records.run(dataset, MATCHED_SAMPLES, method=distance)
            findings |= {f"{dataset} {distance} {name}": each for name, each in _findings(record).items()}
    return findings


def _findings(record: ResultRecord) -> Findings:
    tested = [point for point in record.details["classes"] if point["testable"]]
    findings: Findings = {
        "differ": f"{sum(map(differs, tested))} of {len(tested)}",
        "null share": Measurement.between(record.metrics["null_share"], None),
    }
    for name in CORRELATIONS:
        if name in record.metrics:
            findings[name] = Measurement.between(record.metrics[name], record.details["intervals"].get(name))
        else:
            findings[name] = "None"
    return findings


def distances(summary: Summary) -> Table:
    def cell(name: str) -> str:
        share = summary.measurement(f"{name} null share").value
        return f"{summary.text(f'{name} differ')} ({share:.0%})"

    rows = [
        [title, *(cell(f"{dataset} {name}") for dataset in WITH_FLOWERS)] for name, title in DISTANCES.items()
    ]
    return Table(["Distance", *(f"`{name}`" for name in WITH_FLOWERS)], rows)


def correlations(summary: Summary) -> Table:
    rows = [
        [
            f"`{dataset}`" if distance == "centroid" else "",
            title,
            *(summary.text(f"{dataset} {distance} {name}", hundredths) for name in CORRELATIONS),
        ]
        for dataset in DATASETS
        for distance, title in DISTANCES.items()
    ]
    return Table(["Data", "Distance", *CORRELATIONS.values()], rows, left=2)


CLAIMS = (
    Claim(
        text="By all four distances, embeddings that move further between periods lose more accuracy.",
        evidence={
            f"{title}'s correlation": f"arcade {distance} rho_loss_raw"
            for distance, title in DISTANCES.items()
        },
        show=hundredths,
    ),
    Claim(
        text="With a topic's classes pooled, the Sinkhorn distance follows the loss better than FID does.",
        outside_regime="The thesis compares eight topics, and these datasets have at most one.",
    ),
    Claim(
        text="The FID between two periods grows with the time between them.",
        evidence={"The correlation": "arcade fid rho_gap_raw"},
        show=hundredths,
    ),
)

EXPERIMENT = Experiment(
    name="drift",
    commands=(*builds(WITH_FLOWERS), "vct107 bench drift arcade cars flowers --out results/drift"),
    summarise=summarise,
    tables={"distances": distances, "correlations": correlations},
    claims=CLAIMS,
)
