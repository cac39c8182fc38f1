"""Turn records into the headings, sentences, tables and plots of their protocols' reports."""

from collections.abc import Iterable, Iterator, Sequence
from pkgutil import resolve_name

from vct107_bench.results.blocks import Block, Heading, Spread, Table
from vct107_bench.results.glossary import metric_terms
from vct107_bench.results.protocols import Protocol, protocol_of
from vct107_bench.results.records import ResultRecord, grouped
from vct107_bench.results.sections import answers_first, sections_of


def describe(records: Iterable[ResultRecord], protocols: Sequence[Protocol]) -> Iterator[Block]:
    """Yield the answers of each protocol's report, in the order of `protocols`, and then their evidence."""
    return answers_first(sections_of(block for _, blocks in reports(records, protocols) for block in blocks))


def reports(
    records: Iterable[ResultRecord], protocols: Sequence[Protocol]
) -> Iterator[tuple[list[ResultRecord], Iterable[Block]]]:
    """Yield each group of records that is reported together, with its report."""
    groups = grouped(records, lambda record: (record.study, record.protocol))
    for own in sorted(groups, key=lambda group: _position(group[0], protocols)):
        protocol = protocol_of(own[0], protocols)
        report = resolve_name(protocol.report) if isinstance(protocol.report, str) else protocol.report
        parts = [own] if protocol.across_datasets else grouped(own, lambda record: record.comparison_key)
        for part in parts:
            yield part, _introduced(report(part) if report else _metric_report(part, protocol), protocol)


def marked_as_older(blocks: Iterable[Block], release: str | None) -> Iterator[Block]:
    """Say in each heading that the blocks are about an older release."""
    for block in blocks:
        yield Heading(f"{block.text} (older release {release})") if isinstance(block, Heading) else block


def _introduced(blocks: Iterable[Block], protocol: Protocol) -> Iterator[Block]:
    """Put a report's answers under their headings, and say before its first evidence what was done."""
    sections = sections_of(blocks)
    if sections and protocol.about:
        sections[0].evidence.insert(0, protocol.about)
    for section in sections:
        yield from section.blocks()


def _position(record: ResultRecord, protocols: Sequence[Protocol]) -> int:
    protocol = protocol_of(record, protocols)
    return protocols.index(protocol) if protocol in protocols else len(protocols)


def _metric_report(records: Sequence[ResultRecord], protocol: Protocol) -> Iterator[Block]:
    """Report a protocol that brings no report: a row for each method, and a column for each metric."""
    stored = [*dict.fromkeys(name for record in records for name in record.metrics)]
    names = [name for name in protocol.metrics if name in stored]
    in_percent = [name for name in names if name not in protocol.unscaled]
    names, title = names or stored, protocol.title or f"Results of {records[0].study}"
    rows = []
    for run in grouped(records, lambda record: record.config_hash):
        cells = [_cell(run, name, in_percent=name in in_percent) for name in names]
        rows.append([run[0].title, str(len(run)), *cells])
    yield Heading(f"{title} on {records[0].dataset} ({protocol.name})")
    yield "Each figure is a mean, ± the standard deviation across seeds."
    header = [protocol.column(name) if name in in_percent else protocol.term(name).title for name in names]
    yield Table(["method", "seeds", *header], rows)
    yield metric_terms(protocol, names)


def _cell(run: Sequence[ResultRecord], metric: str, *, in_percent: bool) -> str:
    if any(metric not in record.metrics for record in run):
        return ""
    spread = Spread.of(record.metrics[metric] for record in run)
    if in_percent:
        return str(spread)
    return f"{spread.mean:z.4g}" + ("" if spread.sd is None else f" ± {spread.sd:.2g}")
