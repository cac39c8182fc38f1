"""What the rescaling attack does to the sensitivity scores of the thesis's ViT-B/16 (its section 5.3)."""

import json
import math
from pathlib import Path

from experiments.claims import BELOW_ZERO, Claim
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.results.blocks import Table, hundredths
from vct107_bench.statistics.estimates import mean_of

_RESULT = "results/rescaling/scores.json"
_SCORES = {"plain": "Uncorrected (equation 5.4)", "corrected": "Corrected (equation 5.5)"}


def summarise(work: Path) -> Findings:
    found = json.loads((work / _RESULT).read_bytes())
    attack = found["attack"]
    findings: Findings = {
        "scale against score": Measurement.of(mean_of(found["correlations"])),
        "logits": Measurement.exact(attack["logits"]),
    }
    for kind in _SCORES:
        growth = attack[f"{kind} score after"] / attack[f"{kind} score before"]
        findings[f"{kind} growth"] = Measurement.exact(growth)
        for when in ("before", "after"):
            findings[f"{kind} rank {when}"] = Measurement.exact(attack[f"{kind} rank {when}"])
    return findings


def _factor(value: float) -> str:
    return f"{value:,.5g}"


def _attack_table(summary: Summary) -> Table:
    columns = "growth", "rank before", "rank after"
    rows = [
        [title, *(summary.text(f"{kind} {column}", _factor) for column in columns)]
        for kind, title in _SCORES.items()
    ]
    return Table(["Score", "The layer's score grows by a factor of", "Its LoRA rank before", "After"], rows)


EXPERIMENT = Experiment(
    name="rescaling",
    commands=(f"python -m experiments.scripts.score_vit_base data/tasks/cifar {_RESULT}",),
    summarise=summarise,
    tables={"attack": _attack_table},
    claims=[
        Claim(
            text="Rescaling a layer, and the normalisation before it inversely, keeps a network's outputs.",
            evidence={"The largest change of a logit of ViT-B/16": "logits"},
            expected=(-math.inf, 1e-4),  # The rounding of float32.
            show=lambda value: f"{value:.0e}",
        ),
        Claim(
            text="Rescaling a layer to smaller weights raises its uncorrected sensitivity (equation 5.4).",
            evidence={"The factor by which it grows": "plain growth"},
            expected=(1.001, math.inf),
            show=_factor,
        ),
        Claim(
            text="The corrected sensitivity (equation 5.5) does not change when a layer is rescaled.",
            evidence={"The factor by which it grows": "corrected growth"},
            expected=(0.999, 1.001),
            show=_factor,
        ),
        Claim(
            text="In ViT-B/16, layers whose weights vary little get high uncorrected scores.",
            evidence={"Spearman's rho over its layers": "scale against score"},
            expected=BELOW_ZERO,
            show=hundredths,
        ),
    ],
)
