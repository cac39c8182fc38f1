"""CPU time of `build` and `fit` as the classes grow tenfold, with as many images in each.

    OMP_NUM_THREADS=1 python benchmarks/speed/classes.py [--classes 100 1000] [--learners accumulate ncm]

A class has two years of 12 synthetic embeddings, and no pictures. An owner has three images on average.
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

IMAGES, YEARS = 12, [2012, 2020]
RECIPE = f"""\
periods = {[str(year) for year in YEARS]}
source = {{kind = "manifest", path = "manifest.csv", embeddings = "embeddings.npy"}}
label = {{mode = "trusted"}}
"""


def write_source(root: Path, classes: int) -> None:
    world = World(classes)
    embeddings, labels = zip(*(world.sample(IMAGES, period) for period in range(len(YEARS))), strict=True)
    n = classes * IMAGES * len(YEARS)
    rows = {
        "id": [f"image-{row}" for row in range(n)],
        "label": [f"class {code:04}" for code in np.concatenate(labels)],
        "uploaded": np.repeat(YEARS, classes * IMAGES),
        "owner": [f"owner-{owner}" for owner in world.rng.integers(n // 3, size=n)],
    }
    root.mkdir()
    (root / "vct107.toml").write_text(RECIPE)
    pd.DataFrame(rows).to_csv(root / "manifest.csv", index=False)
    np.save(root / "embeddings.npy", np.concatenate(embeddings))


def run(classes: int, learners: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder) / "workspace"
        write_source(root, classes)
        seconds = {}
        seconds["build"], _ = cpu_seconds(partial(vct107.build, root))
        for learner in learners:
            fit = partial(vct107_bench.fit, root, root / f"{learner}.npz", learner=learner)
            seconds[f"fit --learner {learner}"], fitted = cpu_seconds(fit)
            require(len(fitted.new_classes) == classes, f"the model has {len(fitted.new_classes)} classes")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--classes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--learners", nargs="*", default=["accumulate", "ncm"])
    asked = parser.parse_args()
    run(3, asked.learners)  # Imports would count towards the first size, and flatter the ratio.
    print_growth({f"{classes:,} classes": run(classes, asked.learners) for classes in asked.classes})


if __name__ == "__main__":
    main()
