"""The files in which the experiment keeps its choices and its scores."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from experiments.definitions.future.protocol import Choice
from vct107_bench.results.leaderboard.run_scores import RunScore, SeedScores

_ARRAYS = "terms", "weights", "cells", "owners"


class CaseFiles:
    """The choices and the scores of one case."""

    def __init__(self, folder: Path, case: str) -> None:
        self.choices_path = folder / f"{case}.choices.json"
        self.scores_path = folder / f"{case}.scores.json"

    def write_choices(self, choices: Mapping[str, Choice]) -> None:
        self.choices_path.write_text(json.dumps({name: each._asdict() for name, each in choices.items()}))

    def read_choices(self) -> dict[str, Choice]:
        return {name: Choice(**each) for name, each in json.loads(self.choices_path.read_text()).items()}

    def write_scores(self, scores: Mapping[str, RunScore]) -> None:
        stored = {
            name: {"seeds": [*score.seeds.by_seed.items()]}
            | {key: getattr(score, key).tolist() for key in _ARRAYS}
            for name, score in scores.items()
        }
        self.scores_path.write_text(json.dumps(stored))

    def read_scores(self) -> dict[str, RunScore]:
        return {
            name: RunScore(
                seeds=SeedScores(dict(each["seeds"]), shares_draws=True),
                **{key: np.array(each[key]) for key in _ARRAYS},
            )
            for name, each in json.loads(self.scores_path.read_text()).items()
        }
