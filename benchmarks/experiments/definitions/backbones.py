"""How a probe's accuracy and its drop between periods depend on the backbone, and zero-shot accuracy."""

from pathlib import Path

from experiments.claims import BELOW_ZERO, Claim
from experiments.definitions.period_runs import DATASETS, ExperimentRecords, Run, builds, score_of
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.results.blocks import Table, points
from vct107_bench.results.comparing import drop_of, paired_difference
from vct107_bench.results.heat_map import matrices_of
from vct107_bench.studies.temporal.protocols import PERIOD_MATRIX

BACKBONES = {
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "ViT-B/16": "google/vit-base-patch16-224-in21k",
    "ResNet-18": "timm/resnet18.a1_in1k",
    "SigLIP": "google/siglip-base-patch16-224",
}
REFERENCE = "dinov2-small"
PAIRS = (
    *((name, REFERENCE) for name in BACKBONES if name != REFERENCE),
    ("dinov2-base", "ResNet-18"),
    ("dinov2-base", "SigLIP"),
    ("SigLIP", "ViT-B/16"),
)
NOT_CLIP = "SigLIP stands in for CLIP, and was trained with another loss on other data."
# These were fixed before any run, and no other was tried.
PROMPTS = {"arcade": "a screenshot of a {} arcade game", "cars": "a photo of a {}, a type of car"}


def summarise(work: Path) -> Findings:
    records, findings = ExperimentRecords(work, "backbones"), Findings()
    for dataset in DATASETS:
        probes = {
            name: records.run(dataset, PERIOD_MATRIX, method="linear-probe", backbone=BACKBONES[name])
            for name in BACKBONES
        }
        zero_shot = records.run(dataset, PERIOD_MATRIX, method="zero-shot", prompt=PROMPTS[dataset])
        own = _probes(probes) | _zero_shot(zero_shot, probes["SigLIP"])
        findings |= {f"{dataset} {name}": finding for name, finding in own.items()}
    return findings


def _probes(runs: dict[str, Run]) -> Findings:
    findings = Findings()
    for name, run in runs.items():
        findings[f"{name} accuracy"] = score_of(run, PERIOD_MATRIX)
        findings[f"{name} drop"] = Measurement.of(drop_of(run))
    for name, other in PAIRS:
        pair = runs[name], runs[other]
        findings[f"{name} accuracy less {other}"] = Measurement.of(paired_difference(*pair, "period_pairs"))
        findings[f"{name} drop less {other}"] = Measurement.of(
            paired_difference(*pair, "period_pairs", "drop")
        )
    return findings


def _zero_shot(run: Run, probe: Run) -> Findings:
    return {
        "zero-shot accuracy": score_of(run, PERIOD_MATRIX),
        "zero-shot by period": ", ".join(map(points, matrices_of(run)[0, 0])),
        "probe less zero-shot": Measurement.of(paired_difference(probe, run, "period_pairs")),
    }


def probes(summary: Summary) -> Table:
    rows = []
    for dataset in DATASETS:
        for name in BACKBONES:
            row = [f"`{dataset}`" if name == REFERENCE else "", name]
            for metric in ("accuracy", "drop"):
                own = f"{dataset} {name} {metric}"
                row += [
                    summary.text(own),
                    "" if name == REFERENCE else summary.text(f"{own} less {REFERENCE}"),
                ]
            rows.append(row)
    against = f"Against {REFERENCE}"
    return Table(["Data", "Backbone", "Mean accuracy", against, "Drop", against], rows, left=2)


def zero_shot(summary: Summary) -> Table:
    columns = {
        "zero-shot accuracy": "Zero-shot accuracy",
        "zero-shot by period": "In each period",
        "probe less zero-shot": "The probe's lead",
    }
    rows = [[f"`{name}`", *(summary.text(f"{name} {column}") for column in columns)] for name in DATASETS]
    return Table(["SigLIP on", *columns.values()], rows)


CLAIMS = (
    Claim(
        text="Stronger pretraining lessens the drop: a probe of DINOv2 loses less than one of ResNet-18.",
        evidence={
            "dinov2-base's drop against ResNet-18's, on arcade": "arcade dinov2-base drop less ResNet-18"
        },
        expected=BELOW_ZERO,
    ),
    Claim(
        text="A probe of CLIP loses less between periods than one of another ViT-B.",
        evidence={
            "SigLIP's drop against the supervised ViT's, on arcade": "arcade SigLIP drop less ViT-B/16"
        },
        expected=BELOW_ZERO,
        outside_regime=NOT_CLIP,
    ),
    Claim(
        text="Self-supervised pretraining gives a more accurate probe than pretraining on images and text.",
        evidence={
            f"dinov2-base against SigLIP on {name}": f"{name} dinov2-base accuracy less SigLIP"
            for name in DATASETS
        },
        outside_regime=NOT_CLIP,
    ),
    Claim(
        text="A trained linear probe is more accurate than zero-shot classification with the same backbone.",
        evidence={
            f"The lead of SigLIP's probe on {name}": f"{name} probe less zero-shot" for name in DATASETS
        },
    ),
    Claim(
        text="The last period of VCT-107, 2019-2020, is harder than the earlier ones.",
        outside_regime="The claim is about the thesis's own dataset.",
    ),
)

_OUT = "--out results/backbones"


def _probe_command(backbone: str) -> str:
    datasets = " ".join(DATASETS)
    return (
        f"vct107 bench temporal {datasets} --backbone {BACKBONES[backbone]} --shots 200 --no-controls {_OUT}"
    )


EXPERIMENT = Experiment(
    name="backbones",
    commands=(
        *builds(DATASETS),
        *map(_probe_command, BACKBONES),
        *(
            f"vct107 bench temporal {dataset} --backbone {BACKBONES['SigLIP']} --method zero-shot "
            f'--prompt "{prompt}" {_OUT}'
            for dataset, prompt in PROMPTS.items()
        ),
    ),
    summarise=summarise,
    tables={"probes": probes, "zero-shot": zero_shot},
    claims=CLAIMS,
)
