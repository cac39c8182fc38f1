"""Time `vct107 audit` on a large prediction log, beside NannyML's accuracy by month.

python -m venv peer && peer/bin/pip install nannyml==0.13.1
python benchmarks/speed/audit_log.py logs --peer peer/bin/python

Each is a process of its own, timed from its start to its answer. The logs stay in the folder for later runs.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from timing import require, take_turns

CLASSES, MONTHS = 20, 24
LOGS = "plain.csv", "plain.parquet", "wide.csv", "wide.parquet"


def make_log(rows: int, is_wide: bool, labelled: float) -> pa.Table:
    """Return two years of predictions, in the second of which three classes fall from 90% to 65% right."""
    rng = np.random.default_rng(0)
    start, stop = np.array(["2022-01-01", "2024-01-01"], "datetime64[s]").astype(np.int64)
    seconds = np.sort(rng.integers(start, stop, rows))
    label = rng.integers(CLASSES, size=rows)
    is_right = rng.random(rows) < np.where((label < 3) & (seconds > (start + stop) / 2), 0.65, 0.9)
    predicted = np.where(is_right, label, (label + rng.integers(1, CLASSES, rows)) % CLASSES)
    names = pa.array([f"species_{number:02}" for number in range(CLASSES)])
    columns = {
        "time": pa.array(seconds, pa.timestamp("s", "UTC")),
        "label": names.take(pa.array(label, mask=rng.random(rows) >= labelled)),
        "predicted": names.take(predicted),
        "confidence": np.round(1 / (1 + np.exp(-1.5 * is_right - rng.normal(size=rows))), 6),
    }
    if is_wide:
        number = pa.array(10**9 + rng.permutation(rows)).cast(pa.string())
        camera = pa.array([f"camera_{each:02}" for each in range(40)]).take(rng.integers(40, size=rows))
        columns["id"] = pc.binary_join_element_wise("r", number, "")
        columns["path"] = pc.binary_join_element_wise("images/", camera, "/", number, ".jpg", "")
        columns["camera"] = camera
    return pa.table(columns)


def write_log(file: Path, rows: int, labelled: float) -> None:
    log = make_log(rows, "wide" in file.name, labelled)
    if file.suffix == ".parquet":
        pyarrow.parquet.write_table(log, file)
    else:
        pyarrow.csv.write_csv(log, file, pyarrow.csv.WriteOptions(quoting_style="none"))


def run(command: list[str], _round: int) -> tuple[list[float], float, float]:
    """Return the plain accuracy by month that a command prints, its peak memory in GB, and its CPU time."""
    with TemporaryDirectory() as folder:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder)
        assert process.stdout
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    accuracies = [period["plain_accuracy"] for period in json.loads(printed)["periods"]]
    size_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return accuracies, size_bytes / 1e9, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", help="A Python that has NannyML. Without it, the audit runs alone.")
    parser.add_argument("--log", choices=LOGS, action="append", help="wide has an id, a path and a camera.")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--labelled", type=float, default=1, help="The share of rows that have a label.")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in options.log or LOGS:
        file = options.folder.resolve() / f"{options.rows}-{options.labelled:g}-{name}"
        if not file.exists():
            with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts at that of this process.
                pool.submit(write_log, file, options.rows, options.labelled).result()
        commands = {"vct107": [sys.executable, "-m", "vct107", "audit", str(file), "--json"]}
        if options.peer:
            script = Path(__file__).resolve().with_name("audit_log_peer.py")
            commands["NannyML"] = [str(Path(options.peer).absolute()), str(script), str(file)]
        results[name] = take_turns(
            {who: partial(run, each) for who, each in commands.items()}, options.rounds
        )
    for name, (timed, answers) in results.items():
        print(f"\n{name}, {options.rows:,} rows")
        timed.print(
            "NannyML" if options.peer else "vct107",
            peak_GB={who: f"{max(each[1] for each in found):.2f}" for who, found in answers.items()},
            CPU_seconds={who: f"{found[-1][2]:.1f}" for who, found in answers.items()},
        )
        ours, theirs = answers["vct107"][0][0], answers.get("NannyML", answers["vct107"])[0][0]
        # Where labels are missing, the audit narrows its estimate with the unlabelled rows.
        tolerance = 1e-9 if options.labelled == 1 else 0.01
        require(len(ours) == MONTHS and np.allclose(ours, theirs, rtol=0, atol=tolerance), "the accuracies")


if __name__ == "__main__":
    main()
