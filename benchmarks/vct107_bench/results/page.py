"""The leaderboard's web page: the answers, then the evidence, then the boards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vct107.utils.console import count
from vct107_bench.results.blocks import Block, Plot
from vct107_bench.results.glossary import COMMON_TERMS
from vct107_bench.results.protocols import Protocol
from vct107_bench.results.sections import Section
from vct107_bench.results.templates import render_template

_OPEN_AT_FIRST = 2  # So many sections of the evidence are unfolded.
_MOST_FIGURES_IN_A_ROW, _MOST_FIGURES = 12, 60  # Under one title, and on the whole page.


class Part(NamedTuple):
    """A section of a study's report or a board, with what decides where it is shown."""

    anchor: str
    section: Section
    protocol: Protocol
    is_board: bool
    is_older: bool  # Whether it is about an older release.


def summary_of(parts: Sequence[Part]) -> dict[str, Part]:
    """Return by anchor the parts whose answers come first. A board stands in for a report that gives none.

    The answers on older releases are left out, unless there are no others.
    """
    answering = [part for part in parts if part.section.answers]
    answering = [part for part in answering if not part.is_older] or answering
    reported = [part.protocol for part in answering if not part.is_board]
    return {part.anchor: part for part in answering if not part.is_board or part.protocol not in reported}


def as_page(title: str, parts: Sequence[Part]) -> str:
    """Return a web page that has its figures inside, and no script."""
    parts = _with_fewer_figures(parts)
    chapters = {
        "The evidence": [part for part in parts if not part.is_older and not part.is_board],
        "Which method scores best?": [part for part in parts if not part.is_older and part.is_board],
        "Results on older releases of the data": [part for part in parts if part.is_older],
    }
    return render_template(
        "results/report.html.jinja",
        title=title,
        summary=summary_of(parts),
        terms=COMMON_TERMS,
        chapters={heading: own for heading, own in chapters.items() if own},
        unfolded=[part.anchor for part in parts[:_OPEN_AT_FIRST]],
    )


def _with_fewer_figures(parts: Sequence[Part]) -> list[Part]:
    """Leave out the figures past the limits. Current releases go first, and the first under each title."""
    ranked = []
    for part in parts:
        for blocks in [part.section.evidence, *(blocks for _, blocks in part.section.details)]:
            plots = [block for block in blocks if isinstance(block, Plot)][:_MOST_FIGURES_IN_A_ROW]
            ranked += [((part.is_older, position), plot) for position, plot in enumerate(plots)]
    shown = {id(plot) for _, plot in sorted(ranked, key=lambda pair: pair[0])[:_MOST_FIGURES]}

    def shortened(blocks: list[Block]) -> list[Block]:
        kept = [block for block in blocks if not isinstance(block, Plot) or id(block) in shown]
        if left_out := len(blocks) - len(kept):
            kept.append(
                f"To stay small, the page leaves out {count(left_out, 'figure')} here. "
                "The leaderboard's --figures option writes every one."
            )
        return kept

    def of_section(section: Section) -> Section:
        details = [(detail, shortened(blocks)) for detail, blocks in section.details]
        return replace(section, evidence=shortened(section.evidence), details=details)

    return [part._replace(section=of_section(part.section)) for part in parts]
