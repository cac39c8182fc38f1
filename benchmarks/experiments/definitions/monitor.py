"""Whether labels that are spent as `vct107 monitor` advises gain more than labels that are spread evenly."""

from pathlib import Path

from experiments.definitions.period_runs import DATASETS, ExperimentRecords, builds, score_of
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.results.blocks import Table
from vct107_bench.studies.monitor.protocols import LABEL_BUDGET
from vct107_bench.studies.monitor.report import Gains, gains_by_budget
from vct107_bench.studies.monitor.run import NO_LABELS


def summarise(work: Path) -> Findings:
    records, findings = ExperimentRecords(work, "monitor"), Findings()
    for dataset in DATASETS:
        baseline = records.run(dataset, LABEL_BUDGET, method=NO_LABELS)
        gains = gains_by_budget(records.of(dataset, LABEL_BUDGET))
        findings[f"{dataset} without labels"] = score_of(baseline, LABEL_BUDGET)
        findings[f"{dataset} budgets"] = " ".join(map(str, gains))
        for budget, own in gains.items():
            findings |= {
                f"{dataset} {budget} {way}": Measurement.of(each) for way, each in own._asdict().items()
            }
    return findings


def gains(summary: Summary) -> Table:
    rows = []
    for dataset in DATASETS:
        start = [f"`{dataset}`", summary.text(f"{dataset} without labels")]
        for budget in summary.text(f"{dataset} budgets").split():
            rows.append(
                [*start, budget, *(summary.text(f"{dataset} {budget} {way}") for way in Gains._fields)]
            )
            start = ["", ""]
    header = [
        "Data",
        "Accuracy without new labels",
        "Labels a period",
        "Gain, spread evenly",
        "Gain, as advised",
    ]
    return Table([*header, "Advised against even"], rows)


EXPERIMENT = Experiment(
    name="monitor",
    commands=(*builds(DATASETS), "vct107 bench monitor arcade cars --out results/monitor"),
    summarise=summarise,
    tables={"gains": gains},
)
