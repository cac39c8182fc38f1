"""Compare the audit's estimates with those of other tools, on arcade and cars."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.definitions.label_budget.cases import PERIODS
from experiments.definitions.peers import few_labels, no_labels
from vct107.utils.files import write_json
from vct107_bench.auditing.reading import read_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="A Python that has nannyml and ppi-python.")
    parser.add_argument("out", type=Path, help="The JSON file for the results.")
    parser.add_argument("--data", type=Path, default="data", help="The folder with arcade/ and cars/.")
    arguments = parser.parse_args()
    measured: dict[str, float] = {}
    for dataset, periods in PERIODS.items():
        folder = arguments.data / dataset
        with TemporaryDirectory() as cache:
            table = read_table(
                folder / "manifest.csv",
                cache=Path(cache),
                embeddings=folder / "dinov2-small.npy",
                periods=periods,
            )
        found = no_labels.errors(table, arguments.python)
        for units in few_labels.UNITS:
            found |= few_labels.widths_and_coverage(table, units, arguments.python)
        measured |= {f"{dataset}/{name}": value for name, value in found.items()}
    write_json(arguments.out, measured)


if __name__ == "__main__":
    main()
