"""Decide whose images count as one unit of an interval."""

from dataclasses import replace

from vct107.utils.console import count
from vct107_bench.auditing.table import AuditTable
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.statistics.owners import MIN_OWNERS

_NEARLY_ALL = 0.9


def with_settled_owners(table: AuditTable) -> AuditTable:
    """Return the table without owners that are no sample, and with an owner for each repeated image."""
    if _has_standing_owners(table):
        owners = count(len(table.owner.distinct), "owner")
        note = (
            f"The same {owners} took the images throughout, so intervals count images, and owners are slices."
        )
        table = replace(
            table,
            owner=TextColumn.empty(len(table)),
            columns=table.columns | {"owner": table.owner},
            notes=[*table.notes, note],
        )
    if table.repeated_image is None:
        return table
    if rows := int((table.repeated_image.is_filled & ~table.owner.is_filled).sum()):
        note = f"{count(rows, 'row')} share an image with another, and are not taken as independent."
        table = replace(table, owner=table.owner.or_else(table.repeated_image), notes=[*table.notes, note])
    return table


def _has_standing_owners(table: AuditTable) -> bool:
    """Tell whether a few owners, such as fixed cameras, go on from the first period to the last.

    They are then all the owners there are, and no change can be put down to other owners.
    """
    if not 0 < len(table.owner.distinct) < MIN_OWNERS or len(table.periods) < 2:
        return False
    first, last = (
        set(table.owner.take(table.period == each).distinct) for each in (0, len(table.periods) - 1)
    )
    return bool(table.owner.is_in(first & last).sum() >= _NEARLY_ALL * table.owner.is_filled.sum())
