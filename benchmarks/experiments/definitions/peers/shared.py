"""The model whose accuracy all methods estimate, and the way to call the other tools."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from vct107.maths.similarity import unit
from vct107_bench.auditing.table import AuditTable, Floats, Predictions
from vct107_bench.statistics.cross_validation import draw_folds

Call = Sequence[NDArray[Any]]  # The arguments of a function in `other_tools.py`.


def probabilities_of_a_probe(table: AuditTable, seed: int) -> Floats:
    """Predict each image with a probe of the first period that has not seen its owner."""
    assert table.embeddings is not None
    cells, embeddings = table.period * len(table.classes) + table.label, unit(table.embeddings)
    folds = draw_folds(cells, table.group, np.random.default_rng(seed))
    probabilities = np.full((len(table), len(table.classes)), 1e-6)
    for fold in np.unique(folds):
        train = (table.period == 0) & (folds != fold)
        probe = LogisticRegression(C=10, max_iter=1000).fit(embeddings[train], table.label[train])
        probabilities[np.ix_(folds == fold, probe.classes_)] = probe.predict_proba(embeddings[folds == fold])
    return probabilities


def as_logged(table: AuditTable, probabilities: Floats) -> Predictions:
    return Predictions(
        names=table.classes, predicted=probabilities.argmax(axis=1), confidence=probabilities.max(axis=1)
    )


def ask_other_tool(python: Path, function: str, calls: Sequence[Call]) -> Floats:
    """Return what a function of `other_tools.py` gives for each call. Their pins clash with ours."""
    with TemporaryDirectory() as folder:
        file = Path(folder) / "calls.json"
        file.write_text(json.dumps([[array.tolist() for array in call] for call in calls]))
        subprocess.run([python, Path(__file__).with_name("other_tools.py"), function, file], check=True)
        return np.array(json.loads(file.read_text()))
