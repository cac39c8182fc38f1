"""The accuracy and the cost of chips with ResNet-18 wired in, on arcade, at several numbers of bits."""

from collections.abc import Sequence
from pathlib import Path

from experiments.claims import Claim
from experiments.definitions.period_runs import builds
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.results.blocks import Table, figures
from vct107_bench.results.leaderboard.rescoring import Rescoring
from vct107_bench.results.leaderboard.run_scores import RunScore
from vct107_bench.results.records import ResultRecord, read_records
from vct107_bench.studies.lifetime.designs import DesignResult, designs_by_chip
from vct107_bench.studies.lifetime.protocols import IN_SERVICE

HEAD_DESIGNS = "no-update", "new-head", "ncm", "fecam", "ranpac"
DESIGNS = *HEAD_DESIGNS, "lora"  # LoRA trains a network in each period, so it runs at 8 bits only.
BASELINES = "no-update", "new-head"
BITS = 8, 4, 2  # The others are compared with the first.
PERIODS = "1987-1992", "1993-2006"

_HEADS_ONLY = " ".join(f"--method {name}" for name in HEAD_DESIGNS)
_COMMAND = "vct107 bench lifetime arcade --backbone timm/resnet18.a1_in1k --bits {} {} --out results/lifetime"
_COMMANDS = (
    *builds(["arcade"]),
    _COMMAND.format(8, "--allow-cpu"),
    *(_COMMAND.format(bits, _HEADS_ONLY) for bits in BITS[1:]),
)


def summarise(work: Path) -> Findings:
    records = list(read_records([work / "results" / "lifetime"]))
    present = [record for record in records if record.protocol_version == IN_SERVICE.version]
    designs = {(d.first.settings["bits"], d.name): d for chip in designs_by_chip(present) for d in chip}
    findings: Findings = {}
    for name in DESIGNS:
        findings |= _of_design(designs[8, name])
        for baseline in BASELINES:
            if name != baseline:
                findings[f"{name}/over {baseline}"] = _last_gain(designs[8, name], designs[8, baseline])
    for name in HEAD_DESIGNS:
        finest, *coarser = _scores([designs[bits, name].records for bits in BITS])
        findings[f"{name}/8 bits"] = Measurement.of(finest.estimate(), within=(0, 1))
        for bits, score in zip(BITS[1:], coarser, strict=True):
            findings[f"{name}/change at {bits} bits"] = Measurement.of(score.minus(finest))
    for bits in BITS:
        findings |= _of_chip(designs[bits, "new-head"], bits)
    return findings


def _last_gain(design: DesignResult, baseline: DesignResult) -> Measurement:
    own, other = _scores([[_in_last_period(record) for record in d.records] for d in (design, baseline)])
    return Measurement.of(own.minus(other))


def _of_design(design: DesignResult) -> Findings:
    findings = {period: Measurement.of(design.accuracies[period], within=(0, 1)) for period in PERIODS}
    findings["area"] = Measurement.exact(design.cost("area_mm2"))
    findings["rewritable"] = Measurement.exact(design.cost("rewritable_bytes") / 1000)
    findings["energy"] = Measurement.between(design.cost("energy_uj"), design.cost_range("energy_uj"))
    return {f"{design.name}/{name}": finding for name, finding in findings.items()}


def _of_chip(design: DesignResult, bits: int) -> Findings:
    rival, (factor, *ends) = design.first.details["programmable"], design.saving()
    energies = rival["energy_by_case_uj"]
    findings = {
        "wired area": Measurement.exact(design.cost("area_mm2")),
        "programmable area": Measurement.exact(rival["area_mm2"]),
        "wired energy": Measurement.between(design.cost("energy_uj"), design.cost_range("energy_uj")),
        "programmable energy": Measurement.between(rival["energy_uj"], (min(energies), max(energies))),
        "saving": Measurement.between(factor, ends),
    }
    return {f"{bits} bits/{name}": finding for name, finding in findings.items()}


def _scores(runs: Sequence[Sequence[ResultRecord]]) -> list[RunScore]:
    return [entry.score for entry in Rescoring(runs, "periods").entries()]


def _in_last_period(record: ResultRecord) -> ResultRecord:
    """Return a record with only the last period, which is the only one that follows an update."""
    stored = record.predictions
    assert stored is not None
    predictions = stored.only([period == PERIODS[-1] for period in stored.period])
    details = {"periods": [PERIODS[-1]], "left_out": record.details["left_out"]}
    return record.model_copy(update={"predictions": predictions, "details": details})


def accuracy_table(summary: Summary) -> Table:
    rows = [
        [
            f"`{name}`",
            *(summary.text(f"{name}/{period}") for period in PERIODS),
            *("" if name == baseline else summary.text(f"{name}/over {baseline}") for baseline in BASELINES),
        ]
        for name in DESIGNS
    ]
    return Table(["Design", *PERIODS, *(f"Gain over `{name}`" for name in BASELINES)], rows)


def bits_table(summary: Summary) -> Table:
    columns = ["8 bits", *(f"change at {bits} bits" for bits in BITS[1:])]
    rows = [[f"`{name}`", *(summary.text(f"{name}/{column}") for column in columns)] for name in HEAD_DESIGNS]
    return Table(["Design", "Accuracy at 8 bits", *(column.capitalize() for column in columns[1:])], rows)


def costs_table(summary: Summary) -> Table:
    costs = "area", "energy", "rewritable"
    rows = [[f"`{name}`", *(summary.text(f"{name}/{cost}", figures) for cost in costs)] for name in DESIGNS]
    return Table(["Design", "Area, mm²", "Energy for an image, µJ", "Rewritable, kB"], rows)


def wiring_table(summary: Summary) -> Table:
    columns = "wired area", "programmable area", "wired energy", "programmable energy", "saving"
    rows = [
        [str(bits), *(summary.text(f"{bits} bits/{column}", figures) for column in columns)] for bits in BITS
    ]
    header = (
        "Wired, mm²",
        "Programmable, mm²",
        "Wired, µJ",
        "Programmable, µJ",
        "Programmable over wired energy",
    )
    return Table(["Bits", *header], rows, left=0)


CLAIMS = (
    Claim(
        text="Temporal shift can make a frozen feature extractor obsolete.",
        outside_regime="All designs share one backbone, which postdates every period.",
    ),
    Claim(
        text="Updating the classifier alone makes up for accuracy that temporal shift would cost.",
        evidence={
            "The gain of `new-head` over `no-update` in the last period, at 8 bits": "new-head/over no-update"
        },
    ),
    Claim(
        text="Wiring 11 of MobileNetV1's layers gives about five times the operations per watt of a "
        "programmable chip of the same area (FixyNN).",
        outside_regime="No chip was measured here, and the cost model takes its wired constants from "
        "FixyNN's authors, so it cannot test them.",
    ),
    Claim(
        text="Keeping some weights of every wired layer trainable improves accuracy (SemifreddoNets).",
        outside_regime="The cost of such a chip is estimated, but none is trained. The nearest design, "
        "`lora`, adds branches to some layers and frees none of their weights.",
    ),
)

EXPERIMENT = Experiment(
    name="lifetime",
    commands=_COMMANDS,
    summarise=summarise,
    tables={"accuracy": accuracy_table, "bits": bits_table, "costs": costs_table, "wiring": wiring_table},
    claims=CLAIMS,
)
