"""Arrange the blocks of reports so that the answers come before the evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from vct107_bench.results.blocks import Answer, Block, Detail, Heading


@dataclass
class Section:
    """A heading with all that follows it: its answers, its main evidence, and its details."""

    title: str
    answers: list[Answer] = field(default_factory=list)
    evidence: list[Block] = field(default_factory=list)
    details: list[tuple[Detail, list[Block]]] = field(default_factory=list)

    def blocks(self, *, answers: bool = True, evidence: bool = True) -> Iterator[Block]:
        """Yield the heading, and then the answers, the evidence or both."""
        if self.title:
            yield Heading(self.title)
        if answers:
            yield from self.answers
        if evidence:
            yield from self.evidence
            for detail, blocks in self.details:
                yield detail
                yield from blocks


def sections_of(blocks: Iterable[Block]) -> list[Section]:
    """Cut blocks at their headings. Those before the first heading form a section without a title."""
    sections: list[Section] = []
    for block in blocks:
        if isinstance(block, Heading):
            sections.append(Section(block.text))
            continue
        if not sections:
            sections.append(Section(""))
        section = sections[-1]
        if isinstance(block, Answer):
            section.answers.append(block)
        elif isinstance(block, Detail):
            section.details.append((block, []))
        elif section.details:
            section.details[-1][1].append(block)
        else:
            section.evidence.append(block)
    return sections


def answers_first(sections: Sequence[Section]) -> Iterator[Block]:
    """Yield the answers of all sections, and then their evidence."""
    if not any(section.answers for section in sections[1:]):
        for section in sections:
            yield from section.blocks()
        return
    for section in sections:
        if section.answers:
            yield from section.blocks(evidence=False)
    yield Heading("The evidence")
    for section in sections:
        if section.evidence or section.details:
            yield from section.blocks(answers=False)
