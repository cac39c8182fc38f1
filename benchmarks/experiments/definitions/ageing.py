"""Whether a probe of dinov2-small ages, how that depends on its shots, and Wild-Time's metrics."""

from pathlib import Path

from experiments.claims import BELOW_ZERO, Claim
from experiments.definitions.period_runs import DATASETS, WITH_FLOWERS, ExperimentRecords, builds, score_of
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.ageing.losses import LOSSES
from vct107_bench.results.blocks import Table, figures
from vct107_bench.results.comparing import drop_of, paired_difference
from vct107_bench.studies.temporal.protocols import CONTROLS, PERIOD_MATRIX, WILD_TIME
from vct107_bench.studies.temporal.wild_time.metrics import WildTimeScores

SHOTS = (200, 100, 50, 20)
OWNERS = {"arcade": "The game's series", "cars": "The car model", "flowers": "The photographer"}
NEEDS_NETWORKS = "No network was trained on pixels, since the thesis's settings need a GPU."


def summarise(work: Path) -> Findings:
    records, findings = ExperimentRecords(work, "ageing"), Findings()
    for dataset in WITH_FLOWERS:
        own = _data(records, dataset) | _verdict(records, dataset)
        if dataset in DATASETS:
            own |= _shots(records, dataset) | _wild_time(records, dataset)
        findings |= {f"{dataset} {name}": finding for name, finding in own.items()}
    return findings


def _data(records: ExperimentRecords, dataset: str) -> Findings:
    record = records.run(dataset, PERIOD_MATRIX, shots=SHOTS[0])[0]
    trained, tested = (
        records.run(dataset, WILD_TIME)[0].details["train_photos"],
        record.details["test_photos"],
    )
    assert record.predictions is not None
    return {
        "periods": ", ".join(record.details["periods"]),
        "images": Measurement.exact(sum(trained) + sum(tested)),
        "classes": Measurement.exact(record.details["classes_in_all"]),
        "test owners": Measurement.exact(len({*record.predictions.owner})),
    }


def _verdict(records: ExperimentRecords, dataset: str) -> Findings:
    (record,) = records.run(dataset, CONTROLS)
    findings: Findings = {
        "verdict": record.details["verdict"].capitalize(),
        "classes left out": ", ".join(record.details["too_few_owners"]) or "None",
        "accuracy when trained": Measurement.between(record.metrics["accuracy_when_trained"], None),
    }
    for loss in LOSSES:
        findings[loss] = Measurement.between(**record.details[loss])
        # With one owner's images on both sides of a split, an interval would not hold.
        findings[f"random split {loss}"] = Measurement.between(
            record.details["controls"]["raw"][loss]["value"], None
        )
    return findings


def _shots(records: ExperimentRecords, dataset: str) -> Findings:
    most, findings = records.run(dataset, PERIOD_MATRIX, shots=SHOTS[0]), Findings()
    for shots in SHOTS:
        run = records.run(dataset, PERIOD_MATRIX, shots=shots)
        findings[f"{shots} accuracy"] = score_of(run, PERIOD_MATRIX)
        findings[f"{shots} drop"] = Measurement.of(drop_of(run))
        if shots != SHOTS[0]:
            findings[f"{shots} accuracy change"] = Measurement.of(
                paired_difference(run, most, "period_pairs")
            )
            findings[f"{shots} drop change"] = Measurement.of(
                paired_difference(run, most, "period_pairs", of="drop")
            )
    return findings


def _wild_time(records: ExperimentRecords, dataset: str) -> Findings:
    run, findings = records.run(dataset, WILD_TIME), Findings()
    for kind in ("plain", "balanced"):
        for name, metric in WildTimeScores(run, balanced=kind == "balanced").metrics().items():
            findings[f"{kind} {name}"] = Measurement.between(metric.value, metric.interval)
    return findings


def data(summary: Summary) -> Table:
    rows = [
        [
            f"`{dataset}`",
            summary.text(f"{dataset} periods"),
            OWNERS[dataset],
            *(summary.text(f"{dataset} {name}", figures) for name in ("images", "classes", "test owners")),
        ]
        for dataset in WITH_FLOWERS
    ]
    return Table(["Data", "Periods", "An image's owner", "Images", "Classes", "Test owners"], rows, left=3)


def headline(summary: Summary) -> Table:
    names = {"arcade": "Arcade games, 1975-2006", "cars": "Cars, 1993-2012", "flowers": "Flowers, 2007-2015"}
    rows = [
        [name, *(summary.text(f"{dataset} {column}") for column in ("verdict", *LOSSES))]
        for dataset, name in names.items()
    ]
    at_random = [summary.text(f"cars random split {loss}") for loss in LOSSES]
    rows.insert(2, ["Cars, split at random instead of by car model", "None is given", *at_random])
    return Table(["Data", "Verdict", "Loss since training", "Recoverable loss"], rows, left=2)


def verdicts(summary: Summary) -> Table:
    names = {
        "verdict": "Verdict",
        "classes left out": "Classes with too few owners to compare",
        "accuracy when trained": "Accuracy in its own period",
        "loss_since_training": "Loss since training",
        "recoverable_loss": "Recoverable loss",
        "random split loss_since_training": "Loss since training, without controls",
        "random split recoverable_loss": "Recoverable loss, without controls",
    }
    rows = [
        [title, *(summary.text(f"{dataset} {name}") for dataset in WITH_FLOWERS)]
        for name, title in names.items()
    ]
    return Table(["The first period's probe", *(f"`{dataset}`" for dataset in WITH_FLOWERS)], rows)


def shots(summary: Summary) -> Table:
    rows = []
    for dataset in DATASETS:
        for number in SHOTS:
            row = [f"`{dataset}`" if number == SHOTS[0] else "", str(number)]
            for metric in ("accuracy", "drop"):
                name = f"{dataset} {number} {metric}"
                row += [summary.text(name), "" if number == SHOTS[0] else summary.text(f"{name} change")]
            rows.append(row)
    return Table(["Data", "Shots", "Mean accuracy", "Against 200 shots", "Drop", "Against 200 shots"], rows)


def wild_time(summary: Summary) -> Table:
    # With a horizon of one period, Eval-Stream's worst is its average.
    metrics = [metric for metric in WILD_TIME.metrics if metric != "stream_worst"]
    rows = [
        [
            f"`{dataset}`" if kind == "plain" else "",
            kind.capitalize(),
            *(summary.text(f"{dataset} {kind} {metric}") for metric in metrics),
        ]
        for dataset in DATASETS
        for kind in ("plain", "balanced")
    ]
    return Table(["Data", "Accuracy", *(WILD_TIME.term(metric).title for metric in metrics)], rows, left=2)


CLAIMS = (
    Claim(
        text="A classifier loses accuracy outside its training period, even as a probe of DINOv2.",
        evidence={"The drop on arcade": "arcade 200 drop"},
    ),
    Claim(
        text="Fewer training images of each class lower a probe's accuracy.",
        evidence={f"20 shots against 200 on {name}": f"{name} 20 accuracy change" for name in DATASETS},
        expected=BELOW_ZERO,
    ),
    Claim(
        text="Fewer training images of each class lessen the drop between periods.",
        evidence={"The drop with 20 shots against that with 200, on arcade": "arcade 20 drop change"},
        expected=BELOW_ZERO,
    ),
    Claim(
        text="Human-made classes lose more accuracy over time than natural ones.",
        outside_regime="None of these datasets has both kinds of class. Arcade and the flowers also differ "
        "in their span of years and in their kind of image.",
    ),
    Claim(
        text="A network that is trained from scratch loses more between periods than a pretrained one.",
        outside_regime=NEEDS_NETWORKS,
    ),
    Claim(
        text="Stronger augmentation than that of its pretraining makes a probe of ResNet-18 less accurate.",
        outside_regime=NEEDS_NETWORKS,
    ),
    Claim(
        text="Training without augmentation makes a probe of ResNet-18 less accurate.",
        outside_regime=NEEDS_NETWORKS,
    ),
)

EXPERIMENT = Experiment(
    name="ageing",
    commands=(
        *builds(WITH_FLOWERS),
        "vct107 bench temporal arcade cars flowers --wild-time --out results/ageing",
    ),
    summarise=summarise,
    tables={"data": data, "headline": headline, "verdicts": verdicts, "shots": shots, "wild-time": wild_time},
    claims=CLAIMS,
)
