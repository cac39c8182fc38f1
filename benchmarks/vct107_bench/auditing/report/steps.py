"""What to do next, as sentences with their commands."""

from pathlib import Path
from typing import NamedTuple

from vct107.utils.console import count
from vct107_bench.auditing.advice import DO_NOTHING, Action, Advice
from vct107_bench.auditing.findings.examine import Findings
from vct107_bench.auditing.report.tables import gain_in_words
from vct107_bench.data.label_lists import CHOSEN_FILE, SAMPLE_FILE


class Step(NamedTuple):
    text: str
    command: str


def action_step(action: Action, rerun: str, out: Path) -> Step:
    """Return one action in words. `rerun` is the command of this audit."""
    if action.action == DO_NOTHING:
        return Step(f"{action.title}, and audit it again as data comes in.", f"{rerun} --fail-on ageing")
    sentences = [f"{action.title}."]
    if action.gain:
        sentences.append(f"In a replay of your own history, that gained {gain_in_words(action)} points.")
    if action.labels_to_give:
        sentences.append(f"Type their labels into {out / CHOSEN_FILE} first.")
    if not action.command:
        sentences.append("Then audit it again.")
    return Step(" ".join(sentences), action.command or rerun)


def next_steps(findings: Findings, advice: Advice, sampled: int, rerun: str, out: Path) -> list[Step]:
    """Return the best action, and to label the `sampled` random images if the verdict waits for them."""
    best = advice.actions[0]
    step = action_step(best, rerun, out)
    if best.action == DO_NOTHING and findings.verdict == "ageing":
        step = step._replace(text=f"No fix that was tried is shown to help. {step.text}")
    elif best.action != DO_NOTHING and findings.verdict != "ageing" and best.gain:
        step = step._replace(text=f"{step.text} That is worth having whether or not the model ages.")

    lacks_latest = findings.scores.last != len(findings.periods) - 1
    if not sampled or not (lacks_latest or findings.verdict == "inconclusive"):
        return [step]
    labelling = Step(
        f"Label the {count(sampled, 'random image')} in {out / SAMPLE_FILE}, to measure how the model does "
        "now. Then audit it again.",
        rerun,
    )
    # Without a gain to show, an action has to wait until the labels say that the model needs it.
    if best.action == DO_NOTHING or (best.gain is None and findings.verdict != "ageing"):
        return [labelling]
    return [step, labelling]
