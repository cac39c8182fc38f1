"""Running the whole product on images that it draws itself."""

import json
from dataclasses import dataclass
from pathlib import Path

import vct107
from vct107.utils.console import notice, shell_word
from vct107.utils.errors import InputError
from vct107.utils.files import write_bytes
from vct107.workspace.recipe import RECIPE_FILE
from vct107_bench.auditing.folder import check_out
from vct107_bench.auditing.report.result import AuditReport
from vct107_bench.auditing.run import audit
from vct107_bench.demo.drawing import PERIODS, draw_sample
from vct107_bench.results.collection import Results
from vct107_bench.results.leaderboard.formats import Leaderboard
from vct107_bench.results.leaderboard.overwrite_check import is_leaderboard
from vct107_bench.studies.loading import leaderboard
from vct107_bench.studies.runner import run_study
from vct107_bench.utils.checks import PathLike, check_path
from vct107_bench.utils.outputs import check_file

# By this line, a rerun knows the folder of an earlier demo.
_FIRST_LINE = "# Written by `vct107 demo`. Its pictures are drawn, not photographed."

_RECIPE = f"""{_FIRST_LINE}
name = "vct107 demo (drawn pictures)"
description = \"""The pictures are drawn by a program, not photographed. Their dates and owners are \\
made up, and their drift and copies are planted, so scores on them say nothing about \\
real photos.\"""
periods = {json.dumps(list(PERIODS))}

[source]
kind = "manifest"
path = "photos/manifest.csv"

[embed]
model = "facebook/dinov2-small"

[cluster]
k = 10

[label]
mode = "trusted"
"""


@dataclass(frozen=True)
class DemoResult:
    """The outputs of `run_demo`.

    Attributes
    ----------
    audit : AuditReport
        The audit of the first period's probe, which is saved in `results/audit`.
    results : dict of str to Results
        The records of the studies "temporal", "continual" and "drift".
    leaderboard : Leaderboard
        The ranking of the continual study's learners.
    report : Path
        The HTML file with all leaderboards and figures.
    manifest : Path
        The table that lists the drawn images.
    """

    audit: AuditReport
    results: dict[str, Results]
    leaderboard: Leaderboard
    report: Path
    manifest: Path


def run_demo(folder: PathLike = "demo") -> DemoResult:
    """Draw sample images, build a dataset of them, run three studies on it, and audit it.

    It needs no key and no data. The drift is planted, so the scores say nothing about real images.

    Parameters
    ----------
    folder : str or Path, default="demo"
        The workspace to make. It must be new, empty or an earlier demo's.

    Returns
    -------
    DemoResult
        The audit, the studies' results, and the path of their report.

    Examples
    --------
    >>> demo = run_demo("demo")
    >>> demo.results["temporal"].to_pandas()
    """
    folder = check_path("folder", folder)
    report, manifest = folder / "results" / "report.html", folder / "photos" / "manifest.csv"
    audit_folder = folder / "results" / "audit"
    _write_recipe(folder)
    check_file(report, "a report", is_leaderboard)
    check_out(audit_folder, None)
    if not manifest.exists():
        notice(f"Drawing images whose look drifts with the year into {shell_word(manifest.parent)}")
        draw_sample(manifest.parent)
    vct107.build(folder)
    results: dict[str, Results] = {
        "temporal": run_study("temporal", folder, preset="small", shots=[200, 2]),
        "continual": run_study("continual", folder, preset="small", shots=200),
        "drift": run_study("drift", folder, preset="small"),
    }
    leaderboard(folder).save(report)
    return DemoResult(
        audit=audit(folder, out=audit_folder),
        results=results,
        leaderboard=leaderboard(folder, study="continual"),
        report=report,
        manifest=manifest,
    )


def _write_recipe(folder: Path) -> None:
    """Write the recipe, in a folder that is new, empty or an earlier demo's."""
    recipe = folder / RECIPE_FILE
    if recipe.is_file() and recipe.read_bytes().startswith(_FIRST_LINE.encode()):
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use, and the demo overwrites nothing. Name a new folder.")
    write_bytes(recipe, _RECIPE.encode())
