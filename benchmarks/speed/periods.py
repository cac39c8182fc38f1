"""CPU time of `bench drift` as the periods grow, and of the leaderboard's page as the records do.

    OMP_NUM_THREADS=1 python benchmarks/speed/periods.py [--periods 10 40] [--records 100 500]

Five classes have 25 synthetic embeddings a month, and each month is a period. The study takes all four
distances, in the small preset. The records are four seeds each of made-up temporal runs over 20 periods.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from synthetic import World
from timing import cpu_seconds, print_growth, require

import vct107
import vct107_bench
from vct107.workspace.release_reader import ReleaseReader
from vct107_bench.data.periods import comparable
from vct107_bench.data.readers.release import read_release
from vct107_bench.results.scoring import scored
from vct107_bench.studies.period_study import blank_record
from vct107_bench.studies.temporal.protocols import PERIOD_MATRIX

CLASSES, IMAGES, SEEDS, PERIODS_OF_RECORDS = 5, 25, 4, 20
RECIPE = """\
periods = "month"
source = {kind = "manifest", path = "manifest.csv", embeddings = "embeddings.npy"}
label = {mode = "trusted"}
"""


def build(root: Path, periods: int) -> Path:
    world, n = World(CLASSES), CLASSES * IMAGES * periods
    embeddings, labels = zip(*(world.sample(IMAGES, period) for period in range(periods)), strict=True)
    months = [f"{2020 + period // 12}-{period % 12 + 1:02}-15" for period in range(periods)]
    rows = {
        "id": [f"image-{row}" for row in range(n)],
        "label": [f"class {code}" for code in np.concatenate(labels)],
        "uploaded": np.repeat(months, CLASSES * IMAGES),
        "owner": [f"owner-{owner}" for owner in world.rng.integers(n, size=n)],
    }
    root.mkdir()
    (root / "vct107.toml").write_text(RECIPE)
    pd.DataFrame(rows).to_csv(root / "manifest.csv", index=False)
    np.save(root / "embeddings.npy", np.concatenate(embeddings))
    vct107.build(root)
    return root


def drift(root: Path) -> dict[str, float]:
    seconds, results = cpu_seconds(partial(vct107_bench.run_study, "drift", root, preset="small"))
    print(f"{root.name}: {len(results.records[0].details['classes']):,} comparisons")
    return {"bench drift": seconds}


def write_records(root: Path, results: Path, records: int) -> None:
    dataset, rng = comparable(read_release(ReleaseReader(root))), np.random.default_rng(0)
    shape = len(dataset.periods), len(dataset.test)
    for run, accuracy in enumerate(rng.uniform(0.5, 0.9, records // SEEDS)):
        for seed in range(SEEDS):
            is_known = rng.random(shape) < accuracy
            predicted = np.where(is_known, dataset.test.label, rng.integers(CLASSES, size=shape))
            blank = blank_record(dataset, PERIOD_MATRIX, method=f"probe-{run}", seed=seed, settings={})
            blank.model_copy(update=scored(dataset, list(predicted), PERIOD_MATRIX)).write(results)


def report(results: Path, records: int) -> dict[str, float]:
    ranking_seconds, board = cpu_seconds(partial(vct107_bench.leaderboard, results))
    require(len(board.boards[0].entries) == records // SEEDS, "the board lacks entries")
    page_seconds, page = cpu_seconds(partial(board.render, "html"))
    print(f"{records} records: the page has {len(page.encode()) / 1e6:.2f} MB")
    return {"reading and ranking": ranking_seconds, "the HTML page": page_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--periods", type=int, nargs="*", default=[10, 40])
    parser.add_argument("--records", type=int, nargs="*", default=[100, 500])
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        drift(build(folder / "warm-up", 2))  # Imports would count towards the first size.
        if asked.periods:
            print_growth({f"{n} periods": drift(build(folder / f"{n}-periods", n)) for n in asked.periods})
        if asked.records:
            root = build(folder / "reported", PERIODS_OF_RECORDS)
            for n in asked.records:
                write_records(root, folder / f"{n}-records", n)
            print_growth({f"{n} records": report(folder / f"{n}-records", n) for n in asked.records})


if __name__ == "__main__":
    main()
