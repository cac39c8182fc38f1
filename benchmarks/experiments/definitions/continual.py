"""What the continual learners gain on no update, and what they store."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from experiments.claims import NO_DIFFERENCE, Claim
from experiments.definitions.period_runs import DATASETS, ExperimentRecords, builds, score_of
from experiments.experiment import Experiment
from experiments.summary import Findings, Measurement, Summary
from vct107_bench.learners.registry import DEFAULT_LEARNERS, make_learner
from vct107_bench.results.blocks import Table, figures, hundredths
from vct107_bench.results.comparing import paired_difference
from vct107_bench.statistics.estimates import Estimate
from vct107_bench.studies.continual.gains import gain_from_drift, gains
from vct107_bench.studies.continual.imbalance import handicaps
from vct107_bench.studies.continual.outcomes import BASELINE, updating
from vct107_bench.studies.continual.protocols import DOMAIN_INCREMENTAL

# In the order of their storage, with what each keeps.
KEEPS = {
    "ncm": "The class means",
    "no-update": "The first period's probe",
    "fecam-1": "The means, and one covariance",
    "slda": "The means, and one covariance",
    "fecam-n": "The means, and a covariance for each class",
    "ranpac": "10,000 random projections and their Gram matrix",
    "replay-20": "20 images of each class and period",
    "accumulate": "Every image",
}
CLASSES = {
    "ncm": "NCM()",
    "no-update": "NoUpdate()",
    "fecam-1": 'FeCAM("shared")',
    "slda": "StreamingLDA()",
    "fecam-n": "FeCAM()",
    "ranpac": "RanPAC(balanced=True)",
    "replay-20": "Replay()",
    "accumulate": "Accumulate()",
}
NAMES = {
    "ncm": "NCM",
    "fecam-1": "FeCAM-1",
    "fecam-n": "FeCAM-n",
    "ranpac": "RanPAC",
    "replay-20": "replay",
    "accumulate": "accumulation",
}
TABLE_4_3 = dict(zip(NAMES, (82e3, 672e3, 63e6, 108e6, 1.6e9, 16e9), strict=True))
WITHOUT_IMAGES, WITH_IMAGES = ("ncm", "fecam-1", "fecam-n", "ranpac"), ("replay-20", "accumulate")
OUTSIDE_REGIME = {
    "ranpac": "RanPAC ran without the adapter that it first trains in the thesis.",
    "fecam-n": "FeCAM-n estimates a covariance for each class. The thesis gives it 200 images of each class "
    "in each period, and these datasets' classes are smaller and uneven.",
}


def summarise(work: Path) -> Findings:
    records, findings = ExperimentRecords(work, "continual"), _storage()
    for dataset in DATASETS:
        findings |= {f"{dataset} {name}": finding for name, finding in _gains(records, dataset).items()}
    for claim in ACCURACY_CLAIMS:
        for name in claim.evidence.values():
            dataset, learner, _, other = name.split()
            runs = [records.run(dataset, DOMAIN_INCREMENTAL, method=method) for method in (learner, other)]
            findings[name] = Measurement.of(paired_difference(runs[0], runs[1]))
    return findings


def _gains(records: ExperimentRecords, dataset: str) -> Findings:
    runs = {name: records.run(dataset, DOMAIN_INCREMENTAL, method=name) for name in DEFAULT_LEARNERS}
    everything, findings = [*runs.values()], Findings()
    for name, run in runs.items():
        findings[f"{name} accuracy"] = score_of(run, DOMAIN_INCREMENTAL)
    for gain in gains(everything):
        findings[f"{gain.learner} gain"] = _at_level(gain.total, gain.level)
        findings[f"{gain.learner} from drift"] = _at_level(gain.from_drift, gain.level)
    mean = gain_from_drift(updating(everything), runs[BASELINE])
    findings["mean from drift"] = Measurement.of(mean) if mean else "Unknown"
    findings["held back by small classes"] = ", ".join(each.learner for each in handicaps(everything))
    return findings


def _at_level(estimate: Estimate | None, level: float) -> Measurement | str:
    if estimate is None:
        return "Unknown"
    return Measurement.between(estimate.value, estimate.interval(level, within=(-1, 1)))


def _storage() -> Findings:
    """Count what each learner stores for 107 classes, 768 dimensions and 5 periods of 200 shots."""
    labels, stored = np.arange(107), {}
    for name in KEEPS:
        learner = make_learner(name, 0)
        if name in WITH_IMAGES:  # These count images, whatever their embeddings, so blank ones will do.
            for _ in range(5):
                learner.partial_fit(np.zeros((200 * len(labels), 1)), np.repeat(labels, 200))
        else:
            learner.fit(np.random.default_rng(0).normal(size=(len(labels), 768)), labels)
        stored[name] = learner.stored_parameters
    findings: Findings = {f"{name} stored": f"{number:,}" for name, number in stored.items()}
    ratios = [stored[name] / published for name, published in TABLE_4_3.items()]
    findings["least stored over published"] = Measurement.exact(min(ratios))
    findings["most stored over published"] = Measurement.exact(max(ratios))
    largest = max(stored[name] for name in WITHOUT_IMAGES)
    return findings | {"least saving": Measurement.exact(stored["replay-20"] / largest)}


def learners(summary: Summary) -> Table:
    rows = [
        [f"`{name}`", f"`{CLASSES[name]}`", KEEPS[name], summary.text(f"{name} stored")] for name in KEEPS
    ]
    return Table(["`--learner`", "Class in Python", "What it keeps", "Stored values"], rows, left=3)


def _gains_table(summary: Summary, dataset: str) -> Table:
    rows = []
    for name in sorted(KEEPS, key=lambda name: -summary.measurement(f"{dataset} {name} accuracy").value):
        cells = [summary.text(f"{dataset} {name} accuracy")]
        for column in ("gain", "from drift"):
            cells.append("" if name == BASELINE else summary.text(f"{dataset} {name} {column}"))
        rows.append([f"`{name}`", *cells])
    rows.append(["Mean of those that update", "", "", summary.text(f"{dataset} mean from drift")])
    header = [
        f"On `{dataset}`",
        "Average accuracy",
        "Gain on no update",
        "From following drift",
    ]
    return Table(header, rows)


def _leads(learner: str, *others: str) -> dict[str, str]:
    return {
        f"{NAMES[learner]} against {NAMES[other]} on {dataset}": f"{dataset} {learner} less {other}"
        for dataset in DATASETS
        for other in others
    }


ACCURACY_CLAIMS = (
    *(
        Claim(
            text=f"{NAMES[learner]}, which stores no images, matches or beats replay and accumulation.",
            evidence=_leads(learner, *WITH_IMAGES),
            expected=(NO_DIFFERENCE[0], math.inf),
            outside_regime=OUTSIDE_REGIME.get(learner, ""),
        )
        for learner in WITHOUT_IMAGES
    ),
    *(
        Claim(
            text=f"{NAMES[learner]} is one of the two most accurate learners.",
            evidence=_leads(learner, "ncm", "fecam-1", *WITH_IMAGES),
            outside_regime=OUTSIDE_REGIME.get(learner, ""),
        )
        for learner in ("ranpac", "fecam-n")
    ),
    Claim(
        text="A continual learner that stores more tends to be more accurate.",
        evidence=_leads("fecam-1", "ncm") | _leads("fecam-n", "fecam-1"),
        outside_regime=OUTSIDE_REGIME["fecam-n"],
    ),
)
STORAGE_CLAIMS = (
    Claim(
        text="The learners store as many values as Table 4.3 says.",
        evidence={
            "The least ratio of our count to the table's": "least stored over published",
            "The greatest": "most stored over published",
        },
        expected=(0.97, 1.03),  # The table has two or three digits.
        show=hundredths,
    ),
    Claim(
        text="The learners that store no images need at least 250 times less memory than replay.",
        evidence={"Replay's storage divided by RanPAC's, at the sizes of Table 4.3": "least saving"},
        expected=(250, math.inf),
        show=figures,
    ),
)

EXPERIMENT = Experiment(
    name="continual",
    commands=(*builds(DATASETS), "vct107 bench continual arcade cars --out results/continual"),
    summarise=summarise,
    tables={
        "learners": learners,
        **{dataset: partial(_gains_table, dataset=dataset) for dataset in DATASETS},
    },
    claims=(*ACCURACY_CLAIMS, *STORAGE_CLAIMS),
)
