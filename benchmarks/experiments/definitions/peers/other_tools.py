"""The other tools' estimates, as a script for a Python that has them. It reads and writes JSON."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd


def cbpe(reference: list[list[float]], labels: list[int], target: list[list[float]]) -> float:
    """Return NannyML's estimate of the accuracy on `target`, from the probabilities of each class."""
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    import nannyml

    columns = {str(index): f"p{index}" for index in range(len(reference[0]))}

    def frame(probabilities: list[list[float]]) -> pd.DataFrame:
        rows = pd.DataFrame(probabilities, columns=list(columns.values()))
        return rows.assign(predicted=np.argmax(probabilities, axis=1).astype(str))

    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred_proba=columns,
        y_pred="predicted",
        y_true="label",
        problem_type="classification_multiclass",
        chunk_number=1,
    )
    estimator.fit(frame(reference).assign(label=np.array(labels).astype(str)))
    results = estimator.estimate(frame(target)).filter(period="analysis").to_df()
    return float(results["accuracy", "value"].iloc[0])


def ppi(correct: list[float], labelled: list[float], unlabelled: list[float]) -> list[float]:
    """Return the 95% interval of PPI++, from the forecasts for the labelled and the unlabelled images."""
    from ppi_py import ppi_mean_ci

    bounds = ppi_mean_ci(np.array(correct), np.array(labelled), np.array(unlabelled), alpha=0.05)
    return [float(end) for end in np.ravel(bounds)]


if __name__ == "__main__":
    functions: dict[str, Callable[..., object]] = {"cbpe": cbpe, "ppi": ppi}
    function, file = functions[sys.argv[1]], Path(sys.argv[2])
    file.write_text(json.dumps([function(*arguments) for arguments in json.loads(file.read_text())]))
