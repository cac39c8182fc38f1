"""The claims of the thesis's chapter 3."""

import math

from experiments.claims import BELOW_ZERO, NO_DIFFERENCE, Claim
from experiments.definitions.training_studies import for_each_network
from vct107_bench.studies.transfer.presets import PRESETS

NETWORKS = PRESETS["small"].backbones


def _for_both(about: str, name: str) -> dict[str, str]:
    return {f"{about}, for the probe": f"{name}/probe", "For fine-tuning": f"{name}/fine-tune"}


_LEADS = {
    "Its lead in points after 5 upstream classes": "fewest classes/lead",
    "After 80": "most classes/lead",
}
_OTHER_CROSSOVER = (
    "The thesis finds that number for a mean over six tasks at 224 px, after 1,000 upstream classes or more."
)

CLAIMS = (
    Claim(
        text="While the upstream classes are few, adding more raises the downstream accuracy.",
        evidence=_for_both("Gain in points from 5 to 80 classes", "more classes"),
    ),
    Claim(
        text="For compact networks, that gain ends near 2,000 upstream classes.",
        outside_regime="The run has at most 80 upstream classes.",
    ),
    Claim(
        text="With a large, fixed total of upstream images, the number of classes matters little.",
        evidence=_for_both("Change in points from 25 to 80 classes", "more classes at a total"),
        expected=NO_DIFFERENCE,
        outside_regime="The total is 4,000 images, where the thesis has a million.",
    ),
    Claim(
        text="Once there are enough upstream images, having fewer of each class costs little.",
        evidence=_for_both("Change in points from 100 to 50 images of each class", "fewer images"),
        expected=NO_DIFFERENCE,
        outside_regime="The thesis keeps a million images, and at least 167 of each class.",
    ),
    Claim(text="With all of a task's images, fine-tuning beats a linear probe.", evidence=_LEADS),
    Claim(
        text="Fine-tuning leads the probe by over 15 points.",
        evidence=_LEADS,
        expected=(0.15, math.inf),
        outside_regime="That figure is a mean over six tasks at 224 px, of which three are far from the "
        "upstream images. This is one near task at 32 px.",
    ),
    Claim(
        text="More upstream classes help a probe more than fine-tuning, whose lead is largest after few.",
        evidence={
            "The probe's extra gain in points from 5 to 80 classes": "more classes/probe less fine-tune"
        },
    ),
    Claim(
        text="Fine-tuning a pretrained network beats training it from scratch.",
        evidence=for_each_network(
            "Its lead after 40 upstream classes", {name: f"{name}/pretraining" for name in NETWORKS}
        ),
    ),
    Claim(
        text="MobileNetV2 and ShuffleNetV2 transfer better than a ResNet with as many parameters.",
        evidence=_for_both("Lead of `mobilenet-868` in points", "mobilenet-868 less resnet-151")
        | {
            "Lead of `shufflenet-1024`, for the probe": "shufflenet-1024 less resnet-151/probe",
            "For its fine-tuning": "shufflenet-1024 less resnet-151/fine-tune",
        },
        outside_regime="The thesis pretrains them for 110 epochs at 224 px, and this run for 7 at 32 px.",
    ),
    Claim(
        text="At an equal number of parameters, a wider embedding helps a probe more than fine-tuning.",
        evidence={
            "The probe's extra gain in points from 151 to 868 dimensions": "wider/probe less fine-tune"
        },
    ),
    Claim(
        text="With up to 10 images of each class, a probe beats fine-tuning.",
        evidence={
            "Fine-tuning's lead in points with 1 image": "1 shots/lead",
            "With 5": "5 shots/lead",
            "With 10": "10 shots/lead",
        },
        expected=BELOW_ZERO,
        outside_regime=_OTHER_CROSSOVER,
    ),
    Claim(
        text="With 25 images of each class, fine-tuning beats a probe.",
        evidence={"Its lead in points": "25 shots/lead"},
        outside_regime=_OTHER_CROSSOVER,
    ),
    Claim(
        text="Fine-tuning gains most on tasks that are far from the upstream images.",
        outside_regime="The run has one task, which comes from the same dataset as the upstream images.",
    ),
)
