"""`AuditReport`, which `audit` returns."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from vct107.labels.audit_labels import IMAGES_FILE, JSON_FILE
from vct107.utils.files import write_bytes, write_json
from vct107_bench.ageing.verdict import Verdict
from vct107_bench.auditing.advice import Action, Advice, save_for_fit
from vct107_bench.auditing.config import AuditConfig
from vct107_bench.auditing.findings.examine import Findings
from vct107_bench.auditing.folder import REPORT_FILE, check_out, is_reached_by_remove, open_cache
from vct107_bench.auditing.report import summary, tables
from vct107_bench.auditing.report.galleries import draw_galleries
from vct107_bench.auditing.report.page import render_page
from vct107_bench.auditing.report.steps import Step, action_step, next_steps
from vct107_bench.auditing.table import Rows
from vct107_bench.auditing.unlabelled.findings import UnlabelledFindings
from vct107_bench.auditing.unlabelled.for_the_page import save_for_the_page
from vct107_bench.auditing.unlabelled.label_files import write_label_files
from vct107_bench.results.blocks import Block, Heading, print_blocks
from vct107_bench.utils.checks import PathLike, check_path

_PRINTED_CLASSES = 8


@dataclass(kw_only=True, eq=False, repr=False)
class AuditReport:
    """The answer of an audit, with its evidence and its advice.

    Attributes
    ----------
    verdict : {"ageing", "stable", "inconclusive"}
        The answer of this one audit.
    alarm : bool
        Whether it is "ageing" by a margin that allows for 24 monthly audits of growing data.
    summary : str
        The verdict with its grounds, as one paragraph to quote.
    out : Path
        The folder that it was last saved in, which the advice's commands name.
    """

    config: AuditConfig
    findings: Findings
    unlabelled: UnlabelledFindings | None
    advice: Advice
    sample: Rows  # The random images to label.
    out: Path

    @property
    def verdict(self) -> Verdict:
        return self.findings.verdict

    @property
    def alarm(self) -> bool:
        return self.findings.alarm

    @property
    def summary(self) -> str:
        return f"{summary.headline(self.findings)} {summary.paragraph(self.findings)}"

    def __repr__(self) -> str:
        return f"<AuditReport of {self.findings.scores.table.name!r}: {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """Return what `vct107 audit --json` prints. Accuracies and losses are fractions."""
        table, schedule = self.findings.scores.table, self.advice.schedule
        advice = [
            each.to_dict() | {"title": each.title, "command": self._step(each).command}
            for each in self.advice.actions
        ]
        return self.findings.to_dict() | {
            "summary": self.summary,
            "advice": advice,
            "schedule": schedule.to_dict() if schedule else None,
            "unlabelled": self.unlabelled.to_dict() if self.unlabelled else None,
            "left_out": table.left_out,
            "notes": table.notes,
        }

    def save(self, out: PathLike) -> Path:
        """Write `report.html`, `audit.json` and any lists of images to label into a folder.

        An earlier audit there is replaced, and labels in its lists are kept. It returns the page's path.
        """
        folder, table = check_path("out", out), self.findings.scores.table
        check_out(folder, self.config.data_folder)
        self.for_folder(folder)
        open_cache(folder)
        self.sample, chosen = write_label_files(folder, table, self.sample, self.advice.chosen)
        save_for_fit(table, self.advice, folder)
        self._save_for_the_page(chosen)
        write_json(folder / JSON_FILE, self.to_dict())
        write_bytes(folder / REPORT_FILE, self._page(chosen).encode())
        return folder / REPORT_FILE

    def print(self) -> None:
        """Print the answer, the next step and the main tables."""
        findings = self.findings
        blocks: list[Block] = [
            summary.headline(findings),
            summary.paragraph(findings),
            *summary.where(findings),
        ]
        blocks.append(Heading("What to do next"))
        for step in self._next_steps():
            blocks += [step.text, f"  {step.command}"]
        blocks += [Heading("Accuracy over time, with 95% intervals"), tables.periods_table(findings)]
        if worst := findings.classes[:_PRINTED_CLASSES]:
            title = "The classes" if worst == findings.classes else f"The {len(worst)} worst classes"
            blocks += [Heading(title), tables.classes_table(findings, worst)]
        if self.unlabelled:
            blocks += [Heading("Where labels are missing"), *self.unlabelled.blocks()]
        blocks += [Heading("What each action would gain"), tables.advice_table(self.advice.actions)]
        blocks += self.advice.notes
        if notes := summary.on_the_data(findings.scores.table):
            blocks += [Heading("How the data was read"), *notes]
        print_blocks(blocks)

    def for_folder(self, out: Path) -> Self:
        """Make the advice's commands name this folder."""
        self.out, self.advice = out, self.advice.for_folder(out)
        return self

    def _repr_html_(self) -> str:
        # A frame keeps the page's style from the notebook's.
        page = html.escape(self._page(self.advice.chosen))
        return f'<iframe srcdoc="{page}" sandbox style="width: 100%; height: 45rem; border: 0"></iframe>'

    def _save_for_the_page(self, chosen: Rows) -> None:
        if not self.config.images:
            (self.out / IMAGES_FILE).unlink(missing_ok=True)
            return
        rerun = self.config.command(self.out)
        retrain = next((each.command for each in self.advice.actions if each.labels_to_give), None) or rerun
        table = self.findings.scores.table
        save_for_the_page(
            table, {"sample": self.sample, "chosen": chosen}, {"sample": rerun, "chosen": retrain}, self.out
        )

    def _step(self, action: Action) -> Step:
        return action_step(action, self.config, self.out)

    def _next_steps(self) -> list[Step]:
        return next_steps(self.findings, self.advice, len(self.sample), self.config, self.out)

    def _page(self, chosen: Rows) -> str:
        workspace = self.findings.scores.table.workspace
        chosen = chosen if len(chosen) else self.advice.chosen
        return render_page(
            findings=self.findings,
            unlabelled=self.unlabelled,
            advice=self.advice,
            config=self.config,
            out=self.out,
            next_steps=self._next_steps(),
            actions=[(action, self._step(action)) for action in self.advice.actions],
            galleries=draw_galleries(self.findings, self.sample, chosen) if self.config.images else None,
            is_purged=workspace is not None and is_reached_by_remove(self.out, workspace),
        )
