"""Fill the manual's generated blocks from the committed summaries.

A page marks a block by a comment that names an experiment and one of its tables, `commands` or `claims`:

    <!-- generated: ageing backbones -->
    <!-- end -->
"""

import re
from collections.abc import Mapping
from pathlib import Path

from experiments.experiment import Experiment
from experiments.summary import Summary
from vct107_bench.results.blocks import Table

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?s)<!-- generated: (?P<experiment>\S+) (?P<part>\S+) -->\n.*?<!-- end -->")


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def filled(page: str, experiments: Mapping[str, Experiment]) -> str:
    """Return a page's text with each generated block written anew."""

    def block(marked: re.Match[str]) -> str:
        content = _content(experiments[marked["experiment"]], marked["part"])
        return f"<!-- generated: {marked['experiment']} {marked['part']} -->\n{content}\n<!-- end -->"

    return BLOCK.sub(block, page)


def _content(experiment: Experiment, part: str) -> str:
    summary = Summary.read(experiment.name)
    if part == "claims":
        rows = [claim.row(summary) for claim in experiment.claims]
        return markdown(Table(["Claim", "Verdict", "Evidence"], rows, left=3))
    if part == "commands":
        commands = "\n".join(["```sh", *(summary or experiment).commands, "```"])
        return f"{commands}\n\nProcessor: {summary.processor}." if summary else commands
    lay_out = experiment.tables[part]
    return markdown(lay_out(summary)) if summary else "This experiment has not been run."


def markdown(table: Table) -> str:
    """Return a table whose cells are Markdown already, with proper minus signs."""
    alignments = ["---" if column < table.left else "--:" for column in range(len(table.header))]
    header, *rows = [f"| {' | '.join(cells)} |" for cells in (table.header, *table.rows)]
    text = "\n".join([header, f"|{'|'.join(alignments)}|", *rows])
    return re.sub(r"(?<=[ (])-(?=\d)", "\N{MINUS SIGN}", text)
