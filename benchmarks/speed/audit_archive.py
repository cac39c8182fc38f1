"""Time `vct107 audit` on an archive of a million images, beside one of 20,000 of them.

PYTHONPATH=tests python benchmarks/speed/audit_archive.py archive

The images have 16 by 16 pixels, and the backbone is tiny and untrained. A real one would make the ratio that
of the images read. The files, which take 4 GB, stay in the folder for later runs.
"""

import argparse
import io
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image
from timing import require, take_turns
from transformers import AutoModel

from support.models import save_tiny_dinov2
from vct107 import Encoder

SMALL, YEARS, SIDE = 20_000, 8, 16
SHARES = np.geomspace(1, 100, 10) / np.geomspace(1, 100, 10).sum()


def write_archive(folder: Path, n_images: int) -> None:
    """Write images that are a class's pattern under noise, and list all of them and the first 20,000."""
    rng = np.random.default_rng(0)
    label = rng.choice(len(SHARES), n_images, p=SHARES)
    patterns = rng.integers(64, size=(len(SHARES), 3 * SIDE**2), dtype=np.uint8)
    Image.new("RGB", (SIDE, SIDE)).save(blank := io.BytesIO(), "BMP")
    header = blank.getvalue()[: -patterns.shape[1]]
    paths = [f"{row // 1000}/{row}.bmp" for row in range(n_images)]
    for row, path in enumerate(paths):
        if row % 1000 == 0:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            noise = rng.integers(192, size=(1000, patterns.shape[1]), dtype=np.uint8)
        (folder / path).write_bytes(header + (patterns[label[row]] + noise[row % 1000]).tobytes())
    rows = pd.DataFrame({"path": paths, "label": label, "date": 2016 + rng.integers(YEARS, size=n_images)})
    rows[:SMALL].to_csv(folder / "small.csv", index=False)
    rows.to_csv(folder / "large.csv", index=False)


def write_backbone(folder: Path, images: list[Path]) -> None:
    """Centre an untrained backbone on some images. Otherwise it would take all of them for near copies."""
    mean = Encoder(save_tiny_dinov2(folder, width=64)).encode(images).mean(axis=0)
    model = AutoModel.from_pretrained(folder)
    model.layernorm.bias.data -= torch.from_numpy(mean)
    model.save_pretrained(folder)


def audit(manifest: Path, backbone: Path, _round: int) -> list[dict]:
    with TemporaryDirectory() as out:
        options = ["--backbone", backbone, "--periods", "year", "--out", out, "--json"]
        printed = subprocess.check_output([sys.executable, "-m", "vct107", "audit", manifest, *options])
    return json.loads(printed)["periods"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    folder, backbone = options.folder / str(options.images), options.folder / "backbone"
    if not (folder / "large.csv").exists():
        write_archive(folder, options.images)
        write_backbone(backbone, sorted(folder.glob("0/*.bmp")))
    manifests = {
        f"{SMALL:,} images": folder / "small.csv",
        f"{options.images:,} images": folder / "large.csv",
    }
    timed, answers = take_turns(
        {name: partial(audit, each, backbone) for name, each in manifests.items()}, options.rounds
    )
    periods = {name: found[0] for name, found in answers.items()}
    timed.print(
        list(manifests)[1],
        read={name: f"{sum(each['read'] for each in found):,}" for name, found in periods.items()},
        last_interval={
            name: "{:.1%} to {:.1%}".format(*found[-1]["interval"]) for name, found in periods.items()
        },
    )
    for name, manifest in manifests.items():
        by_year = pd.read_csv(manifest).groupby("date").size().tolist()
        require([each["images"] for each in periods[name]] == by_year, f"the counts of {name}")


if __name__ == "__main__":
    main()
