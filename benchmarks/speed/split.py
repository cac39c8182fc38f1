"""CPU time of the split by quotas as the classes grow, when a third of them fall short.

    OMP_NUM_THREADS=1 python benchmarks/speed/split.py [--classes 50 100 200 400]

A class has five years of 100 synthetic images, of which 10 are tested and 65 must train. Owners post to many
classes. The baseline, which the tests keep as the definition, splits all classes anew after each drop.
"""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from timing import cpu_seconds, print_growth, require

from vct107.maths.partition import Candidate, Rules
from vct107.maths.quota_split import partition
from vct107.maths.similarity import rows_near, unit
from vct107.utils.scratch import Shelf

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.plain_split import plain_partition

IMAGES = 100
RULES = Rules(range(2010, 2015), test_per_year=10, min_train_per_year=65, owner_disjoint=True, seed=0)


def candidates(label: str, classes: int, rng: np.random.Generator) -> list[Candidate]:
    """Draw images in bursts of one owner. A few owners are in most classes, and most are in one or two."""
    images: list[Candidate] = []
    mean_burst = rng.uniform(1, 30)
    for year in RULES.years:
        owners = (rng.random(IMAGES) ** 3 * 50 * classes).astype(int)
        owners = np.repeat(owners, rng.geometric(1 / mean_burst, IMAGES))[:IMAGES]
        images += [Candidate(f"{label}-{year}-{n}", year, f"owner-{code}") for n, code in enumerate(owners)]
    return images


def run(size: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    labels = [f"class {code:04}" for code in range(size)]
    classes = Shelf((label, candidates(label, size, rng)) for label in labels)
    embeddings = unit(rng.standard_normal((IMAGES * len(RULES.years), 768), np.float32))
    embeddings[::100] = embeddings[1::100]  # So 2% of each class have a copy.
    questions = []

    def near(label: str, rows: Sequence[int], others: Sequence[int]) -> list[int]:
        questions.append(label)
        return rows_near(embeddings, rows, others, 0.9)

    seconds, result = cpu_seconds(partial(partition, classes, RULES, near, {}))
    print(f"{size} classes: {len(result.dropped)} dropped, {len(questions):,} searches for copies")
    plain_seconds, expected = cpu_seconds(partial(plain_partition, classes, RULES, near, {}))
    require(result == expected, f"the outcomes of {size} classes")
    return {"vct107": seconds, "all classes anew after each drop": plain_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--classes", type=int, nargs="+", default=[50, 100, 200, 400])
    print_growth({f"{size} classes": run(size) for size in parser.parse_args().classes})


if __name__ == "__main__":
    main()
