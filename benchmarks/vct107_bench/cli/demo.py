"""The command `vct107 demo`."""

from pathlib import Path
from typing import Annotated

import typer

from vct107.utils.console import printable

_NEXT_STEPS = """\
These images were drawn and their drift was planted, so the scores say nothing about real photos.
To use your own, put them in a folder for each class, or list them in a CSV like {manifest}. Then:
  vct107 audit FOLDER-OR-CSV
Or, to build a dataset of them and benchmark it:
  vct107 init my-set --from FOLDER-OR-CSV"""


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The workspace to make.")] = Path("demo"),
) -> None:
    """Draw sample images, build a dataset of them, benchmark it and audit it. It needs no key or data.

    Example: vct107 demo my-demo
    """
    from vct107_bench.auditing.folder import REPORT_FILE
    from vct107_bench.demo.run import run_demo

    result = run_demo(folder)
    for results in result.results.values():
        results.print()
        print()
    result.leaderboard.print()
    print(f"\nThe leaderboards and all figures are in {printable(str(result.report))}\n")
    result.audit.print()
    print(f"\n{_NEXT_STEPS.format(manifest=printable(str(result.manifest)))}")
    print(f"\nOpen the audit's report in a browser: {printable(str(result.audit.out / REPORT_FILE))}")
