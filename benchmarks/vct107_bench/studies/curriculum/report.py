"""Report what the order of examples, and of tasks, changed."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from vct107.utils.console import count
from vct107_bench.results.blocks import Answer, Block, Heading, with_interval
from vct107_bench.results.comparing import Records, compared, paired_difference, spread_of
from vct107_bench.results.records import grouped
from vct107_bench.statistics.estimates import LEVEL, Interval
from vct107_bench.studies.curriculum.protocols import EXAMPLE_ORDER, TASK_ORDER, TASK_PATH


def report_examples(records: Records) -> Iterator[Block]:
    """Compare each order of the examples with plain training."""
    for group in _comparable_groups(records):
        score = group[0].settings.get("score")
        by = f", by {score}" if score else ""
        yield Heading(f"The order of examples{by}: {group[0].backbone} on {group[0].dataset}")
        yield from compared(group, EXAMPLE_ORDER, "plain")
        yield _learning_rates(group)


def report_tasks(records: Records) -> Iterator[Block]:
    """Compare each order of the earlier tasks with training on the target alone."""
    for group in _comparable_groups(records):
        yield Heading(f"The order of tasks before {group[0].dataset}, with {group[0].backbone}")
        yield from compared(group, TASK_ORDER, "target alone")
        orders = grouped((r for r in group if r.method != "target alone"), lambda record: record.method)
        yield from map(Answer, _widest_gap(orders))


def report_path(records: Records) -> Iterator[Block]:
    """Compare each path from the source to the target with direct fine-tuning."""
    for group in _comparable_groups(records):
        source = group[0].settings["source"]
        yield Heading(f"The path from {source} to {group[0].dataset}, with {group[0].backbone}")
        yield from compared(group, TASK_PATH, "direct")
        yield _learning_rates(group)


def _comparable_groups(records: Records) -> list[Records]:
    """Group the records that share a network and all settings."""
    return list(grouped(records, lambda record: (record.backbone, *record.settings.values())))


def _learning_rates(records: Records) -> str:
    """Return a sentence with the learning rate that was chosen for each method."""
    rates = {record.method: record.details["rate"] for record in records}
    return f"Learning rates: {', '.join(f'{method} {rate:g}' for method, rate in rates.items())}."


def _widest_gap(orders: Sequence[Records]) -> Iterator[str]:
    """Say whether any two orders differ, by the paired difference of each two.

    The widest of many gaps is wide by chance alone, so the pairs share the level (Bonferroni's correction).
    """
    ranked = sorted(orders, key=lambda order: -spread_of(order).mean)
    pairs = list(combinations(ranked, 2))
    gaps: list[tuple[str, float, Interval]] = []
    for better, worse in pairs:
        gap = paired_difference(better, worse)
        if gap is None:
            return
        if (interval := gap.interval(LEVEL / len(pairs))) is None:
            yield f"Whether the orders differ is not tested, since {gap.why_no_interval}."
            return
        gaps.append((f"{better[0].method} leads {worse[0].method} by", gap.value, interval))
    if not gaps:
        return
    shown = [(lead, value, interval) for lead, value, interval in gaps if interval[0] > 0]
    lead, value, interval = max(shown or gaps, key=lambda gap: gap[1])
    verdict = "The order matters" if shown else "These images and seeds cannot tell whether the order matters"
    yield (
        f"{verdict}: {lead} {with_interval(value, interval)} points, with a 95% interval that is corrected "
        f"for {count(len(pairs), 'pair')} of orders."
    )
