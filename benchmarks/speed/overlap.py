"""Time a build that embeds while it downloads, beside its two stages one after the other.

    python benchmarks/speed/overlap.py FOLDER [--photos 800] [--delay 0.5] [--cells 1] [--workers 1]

A loopback host answers each request after `--delay` seconds, and is asked by the default of 8 connections.
Whole commands are timed, each with its start, and those that embed with loading their model.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from timing import hardware, require, take_turns

from vct107.stages.base import BuildJob
from vct107.store.packs import EmbeddingPacks
from vct107.utils.console import print_table
from vct107.workspace.folder import WorkspaceFolder

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.hosts import Answer, Server

RECIPE = """\
periods = ["2010"]
source = {{kind = "manifest", path = "../urls.parquet"}}
embed = {{model = "{model}"}}
"""


def build(root: Path, asked: argparse.Namespace, flags: list[str], _: int) -> None:
    root.mkdir(exist_ok=True)
    (root / "vct107.toml").write_text(RECIPE.format(model=asked.model))
    command = [sys.executable, "-m", "vct107", "build", str(root), "--workers", str(asked.workers), *flags]
    subprocess.run(command, check=True)


def results(root: Path) -> list[object]:
    """Each cell's record of the embed stage, and the bytes of its embeddings."""
    job = BuildJob(WorkspaceFolder.open(root))
    found: list[object] = []
    for cell in job.workspace.cells():
        sha256s = cell.kept("embed", download=["sha256"])["sha256"].to_pylist()
        found += [cell.record("embed"), EmbeddingPacks(cell, job.encoder_spec.key).read(sha256s).tobytes()]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="JPEG files, at any depth")
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--photos", type=int, default=800)
    parser.add_argument("--delay", type=float, default=0.5)
    parser.add_argument("--cells", type=int, default=1)
    parser.add_argument("--workers", type=int, default=1)
    asked = parser.parse_args()
    paths = sorted(asked.folder.rglob("*.jpg"))
    photos = paths[:: max(1, len(paths) // asked.photos)][: asked.photos]
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        server.respond = lambda call: Answer(
            photos[int(Path(call.path).stem)].read_bytes(), delay_s=asked.delay
        )
        rows = [
            {"url": f"{server.url}/{n}.jpg", "label": f"class {n % asked.cells}", "uploaded": 2010}
            for n in range(len(photos))
        ]
        pq.write_table(pa.Table.from_pylist(rows), Path(folder, "urls.parquet"))
        apart, together = Path(folder, "apart"), Path(folder, "together")
        commands = {
            "download": partial(build, apart, asked, ["--until", "download"]),
            "embed": partial(build, apart, asked, ["--only", "embed"]),
            "both at once": partial(build, together, asked, ["--until", "embed"]),
        }
        seconds = {name: rounds[0] for name, rounds in take_turns(commands, rounds=1)[0].seconds.items()}
        require(results(apart) == results(together), "the tables or the embeddings differ")
    slower = max(seconds["download"], seconds["embed"])
    seconds["one after the other"] = seconds["download"] + seconds["embed"]
    print(hardware())
    table = [[name, f"{s:.1f}", f"{s / slower:.2f}"] for name, s in seconds.items()]
    print_table(["", "seconds", "times the slower stage"], table, align="lrr")


if __name__ == "__main__":
    main()
