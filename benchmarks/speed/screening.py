"""Time a build that screens first, beside one that fetches every year of every class, from a loopback Flickr.

    python benchmarks/speed/screening.py [--classes 14] [--keep 4] [--photos 6]

The defaults keep the thesis's proportions: ten years, and two classes in seven. Simulated annotators accept
every image, and their time is included. The images are noise, and dinov2-small embeds them.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from timing import require, take_turns

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.annotation import ROSTER, work
from support.hosts import Server
from support.services import KEY, SECRET, World, shots
from support.sources import workspace_on
from support.workspaces import build, released, write_recipe

YEARS = range(2011, 2021)


def to_release(world: World, keep: int, screens_first: bool, _: int) -> tuple[list[dict[str, Any]], int]:
    """Build and label in turn, and return the release's rows and the number of downloads."""
    world.server.log.clear()
    with tempfile.TemporaryDirectory() as folder:
        root = workspace_on(
            "flickr",
            Path(folder),
            world,
            label={"mode": "annotate", "annotators": ROSTER, "suggestions": False, "screening_year": 2020},
            cluster={"k": 1},
            dedup={"threshold": 1, "other_owner_threshold": 1, "leak_threshold": 1},
        )
        if not screens_first:
            build(root, "collect")  # Without `keep_classes`, nothing is held back.
        build(write_recipe(root, label={"keep_classes": keep}))
        while work(root, says=lambda name, sheet, key: True):
            build(root)
        return released(root), len(world.server.calls("/pictures/"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--classes", type=int, default=14)
    parser.add_argument("--keep", type=int, default=4)
    parser.add_argument("--photos", type=int, default=6, help="of each class and year, from 5 to 100")
    parser.add_argument("--rounds", type=int, default=2)
    asked = parser.parse_args()
    os.environ.update(FLICKR_API_KEY=KEY, FLICKR_API_SECRET=SECRET)
    with Server() as server:
        world = World(server, shots([f"class{n}" for n in range(asked.classes)], YEARS, asked.photos))
        ways = {"screening first": True, "everything": False}
        contenders = {name: partial(to_release, world, asked.keep, first) for name, first in ways.items()}
        timed, answers = take_turns(contenders, asked.rounds)
    (screened, _), (whole, _) = (runs[0] for runs in answers.values())
    require(bool(whole) and screened == whole, "the releases differ")
    timed.print("everything", downloads={name: f"{runs[0][1]:,}" for name, runs in answers.items()})


if __name__ == "__main__":
    main()
