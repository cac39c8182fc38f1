"""The audit's web page: one file without scripts, whose first screen has the answer and the next step."""

import math
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from vct107_bench.auditing.advice import Action, Advice
from vct107_bench.auditing.config import AuditConfig
from vct107_bench.auditing.findings.examine import Findings
from vct107_bench.auditing.report import summary, tables
from vct107_bench.auditing.report.chart import accuracy_chart
from vct107_bench.auditing.report.galleries import Galleries
from vct107_bench.auditing.report.steps import Step
from vct107_bench.auditing.unlabelled.findings import UnlabelledFindings
from vct107_bench.data.label_lists import CHOSEN_FILE, SAMPLE_FILE
from vct107_bench.results.blocks import as_html_fragment
from vct107_bench.results.templates import render_template

_FEW_IMAGES = 5  # A cell of the map with fewer says next to nothing.


class Cell(NamedTuple):
    """One class in one period. `shade` is a class of the style sheet."""

    text: str
    shade: str
    images: int


def render_page(
    *,
    findings: Findings,
    unlabelled: UnlabelledFindings | None,
    advice: Advice,
    config: AuditConfig,
    out: Path,
    next_steps: list[Step],
    actions: list[tuple[Action, Step]],
    galleries: Galleries | None,
    is_purged: bool,
) -> str:
    """Return the page. `is_purged` says that `vct107 remove` reaches the folder `out`."""
    scores = findings.scores
    periods = [index for index, rows in enumerate(scores.rows) if len(rows) and index >= scores.baseline]
    return render_template(
        "auditing/report/page.html.jinja",
        findings=findings,
        table=scores.table,
        model=_model_in_words(findings, config),
        first=scores.table.periods[scores.baseline],
        last=None if scores.last is None else scores.table.periods[scores.last],
        chart=accuracy_chart(findings, unlabelled.estimates if unlabelled else {}),
        map_periods=[scores.table.periods[index] for index in periods],
        map_rows=[
            (each.label, [_cell(findings, i, each.index) for i in periods]) for each in findings.classes
        ],
        few_images=_FEW_IMAGES,
        show=lambda blocks: Markup(as_html_fragment(blocks)),
        summary=summary,
        tables=tables,
        unlabelled=unlabelled,
        advice=advice,
        config=config,
        command=config.command(out),
        sample_file=str(out / SAMPLE_FILE),
        chosen_file=str(out / CHOSEN_FILE),
        next_steps=next_steps,
        actions=actions,
        galleries=galleries,
        is_purged=is_purged,
    )


def _model_in_words(findings: Findings, config: AuditConfig) -> str:
    scores = findings.scores
    if scores.repeats:
        return f"a simple classifier trained on {scores.table.periods[scores.baseline]}"
    if config.model is None:
        return "the model behind this log"
    return f"the model {Path(config.model).name}" if isinstance(config.model, str | Path) else "your model"


def _cell(findings: Findings, period: int, label: int) -> Cell:
    accuracy = float(findings.scores.class_accuracies[period, label])
    images = int(findings.scores.counts[period, label])
    if math.isnan(accuracy):
        return Cell("", "none", 0)
    shade = "few" if images < _FEW_IMAGES else f"right-{min(int(5 * accuracy), 4)}"
    return Cell(f"{100 * accuracy:.0f}", shade, images)
