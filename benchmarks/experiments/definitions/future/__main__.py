"""Compare ways to predict a period that has no labels yet. Each step skips the cases that it has finished.

`choose` picks each method's settings on the earlier periods, and `test` scores them on the later ones.
`simulate` does both on simulated embeddings.
"""

import argparse
from pathlib import Path

import numpy as np

from experiments.definitions.future import protocol
from experiments.definitions.future.cases import CASES
from experiments.definitions.future.methods import BASELINES, CANDIDATES, METHODS
from experiments.definitions.future.records import CaseFiles
from experiments.definitions.future.simulated import DRIFTS


def choose(data: Path, out: Path) -> None:
    for name, case in CASES.items():
        files = CaseFiles(out, name)
        if not files.choices_path.exists():
            files.write_choices(protocol.choose(case.read(data), case.timeline, [*METHODS]))


def test(data: Path, out: Path) -> None:
    for name, case in CASES.items():
        files = CaseFiles(out, name)
        if not files.scores_path.exists():
            images, choices = case.read(data), files.read_choices()
            scores = protocol.score_chosen(images, case.timeline, choices)
            scores[protocol.IN_HINDSIGHT] = protocol.score_in_hindsight(images, case.timeline)
            scores[protocol.WITH_NEW_LABELS] = protocol.score_with_new_labels(images, case.timeline, choices)
            files.write_scores(scores)


def simulate(out: Path) -> None:
    for name, drift in DRIFTS.items():
        files = CaseFiles(out, name)
        if not files.scores_path.exists():
            images = drift.draw(np.random.default_rng(0))
            choices = protocol.choose(images, drift.timeline, [*BASELINES, *CANDIDATES])
            files.write_choices(choices)
            files.write_scores(protocol.score_chosen(images, drift.timeline, choices))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["choose", "test", "simulate"])
    parser.add_argument("--data", type=Path, default="data", help="The folder with arcade/ and cars/.")
    parser.add_argument("--out", type=Path, required=True, help="The folder for the choices and the scores.")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.step == "choose":
        choose(arguments.data, arguments.out)
    elif arguments.step == "test":
        test(arguments.data, arguments.out)
    else:
        simulate(arguments.out)


if __name__ == "__main__":
    main()
