"""Describe the annotation work that is left, for `vct107 status` and the page."""

import time

from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_queue import WorkQueue
from vct107.utils.console import count


def outstanding(work_queue: WorkQueue, log: VerdictLog, roster: list[str]) -> list[str]:
    """Return a line for the open rows, one for shared votes, and one for each person's own work."""
    lines = []
    if work_queue.rows_open:
        rows = count(work_queue.rows_open, "cluster row")
        if not work_queue.screening_is_over:
            rows += f" of {work_queue.rules.screening_year}, for screening"
        lines.append(f"anyone: {rows}")
    people = roster or sorted(log.annotators())
    shares = work_queue.share_votes(people)
    if shares.shared:
        lines.append(f"{', '.join(shares.sharers)} to share: {count(shares.shared, 'blind vote')}")
    statement = "SELECT annotator, count(*) FROM leases WHERE hold = 'bundle' AND until > ? GROUP BY 1"
    bundled = dict(log.query(statement, time.time()))
    for name in people:
        left = []
        if votes := shares.own[name]:
            left.append(count(votes, "blind vote"))
        if name in bundled:
            left.append(f"{count(bundled[name], 'sheet')} in a bundle")
        if left:
            lines.append(f"{name}: {', '.join(left)}")
    lacking = [wanted.votes - len({*people} - {*wanted.barred}) for wanted in work_queue.wanted]
    if (missing := max(lacking, default=0)) > 0:
        lines.append(f"{count(missing, 'more person', 'more people')}: blind votes, or lower label.agreement")
    return lines
