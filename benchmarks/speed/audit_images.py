"""Time `vct107 audit` from image files, beside embedding those files and nothing else.

python benchmarks/speed/audit_images.py arcade/manifest.csv

Each is a process of its own, with an empty cache. The manifest needs the columns `id` and `path`.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import require, take_turns

from vct107_bench.models.audit_file import AuditFile

EMBED_ALONE = """
import sys, numpy, vct107
backbone, listed, out = sys.argv[1:]
numpy.save(out, vct107.Encoder(backbone).encode(open(listed).read().splitlines()))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    path_of = pd.read_csv(options.manifest, dtype=str).drop_duplicates("id").set_index("id")["path"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def audit(number: int) -> AuditFile:
            out = folder / f"audit-{number}"
            command = [
                "-m",
                "vct107",
                "audit",
                options.manifest,
                "--backbone",
                options.backbone,
                "--out",
                out,
            ]
            subprocess.run([sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
            return AuditFile.read(out)

        def embed(number: int) -> np.ndarray:
            """Embed the images that the first audit kept."""
            files = [
                options.manifest.parent / path_of[each]
                for each in AuditFile.read(folder / "audit-0").metadata.ids
            ]
            (folder / "files.txt").write_text("\n".join(map(str, files)))
            command = ["-c", EMBED_ALONE, options.backbone, folder / "files.txt", folder / "alone.npy"]
            subprocess.run([sys.executable, *command], check=True)
            return np.load(folder / "alone.npy")

        timed, answers = take_turns({"audit": audit, "embedding alone": embed}, options.rounds)
        alone = answers["embedding alone"][0]
        print(f"{len(alone):,} images")
        timed.print("audit")
        require(np.allclose(answers["audit"][0].embeddings, alone, atol=1e-3), "the embeddings")


if __name__ == "__main__":
    main()
