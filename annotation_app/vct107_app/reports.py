"""Render the views of progress and agreement, as HTML."""

import math

import jinja2

from vct107.labels.next_step import after_doubtful, why_no_release
from vct107.labels.progress import outstanding
from vct107.utils.console import printable
from vct107_app.progress import efforts, live_report, seconds_left, share_done, step_when_idle
from vct107_app.workspace_service import WorkspaceService


def _as_shown(value: object) -> object:
    if type(value) is str:  # Not a macro's markup, whose parts have passed through here.
        return printable(value)
    return f"{value:,}" if isinstance(value, int) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vct107_app"),
    autoescape=True,
    finalize=_as_shown,
    undefined=jinja2.StrictUndefined,
)


def progress(service: WorkspaceService) -> str:
    """Return the HTML of the Progress view."""
    work_queue, done = service.index.work_queue(), efforts(service.log)
    next_step = None if work_queue.open_work else step_when_idle(service.workspace, service.log, work_queue)
    return _TEMPLATES.get_template("progress.html.jinja").render(
        percent_done=math.floor(100 * share_done(work_queue)),
        shares=work_queue.share_votes(service.roster or sorted(service.log.annotators())),
        obstacle=why_no_release(work_queue),
        next_step=next_step,
        work_queue=work_queue,
        people={name: done[name] for name in dict.fromkeys([*service.roster, *sorted(done)])},
        time_left=_duration_text(seconds_left(work_queue, done)),
        outstanding=outstanding(work_queue, service.log, service.roster),
        ranked=sorted(work_queue.classes, key=lambda label: -work_queue.screening_score(label)),
    )


def agreement(service: WorkspaceService) -> str:
    """Return the HTML of the Agreement view."""
    work_queue = service.index.work_queue()
    return _TEMPLATES.get_template("agreement.html.jinja").render(
        report=live_report(work_queue),
        rules=work_queue.rules,
        cleaning=service.workspace.recipe.label.suggestions,
    )


def nothing_doubtful(service: WorkspaceService) -> str:
    """Return the HTML of the Doubtful view while no class has an image to offer."""
    step = after_doubtful(service.workspace, service.index.work_queue(), images_left=0)
    return _TEMPLATES.get_template("finished.html.jinja").render(next_step=step)


def noisiest_first(service: WorkspaceService) -> dict[str, str]:
    """Return a line on the wrong labels of each class that has images to review, most wrong first."""
    work_queue = service.index.work_queue()
    groups, lines, wrong = live_report(work_queue).classes, {}, {}
    for label, cells in work_queue.classes.items():
        accepted = sum(summary.accepted for summary in cells.values())
        has_offers = any(summary.reviewable for summary in cells.values())
        if has_offers and work_queue.status(label) in {"screening", "chosen"}:
            noise = groups[label].noise if label in groups else None
            wrong[label] = (accepted * noise.estimate if noise else 0, accepted)
            share = f"about {wrong[label][0]:,.0f} wrong of " if noise else ""
            lines[label] = f"{printable(label)}: {share}{accepted:,} accepted"
    return {label: lines[label] for label in sorted(lines, key=wrong.__getitem__, reverse=True)}


def _duration_text(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if not seconds:
        return "none"
    return f"{seconds / 3600:,.1f} h" if seconds >= 5400 else f"{max(1, seconds / 60):.0f} min"
