"""The leaderboard's web page: the answers, then the evidence, then the boards."""

from collections.abc import Sequence
from typing import NamedTuple

from vct107_bench.results.glossary import COMMON_TERMS
from vct107_bench.results.protocols import Protocol
from vct107_bench.results.sections import Section
from vct107_bench.results.templates import render_template

_OPEN_AT_FIRST = 2  # So many sections of the evidence are unfolded.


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
