"""The verdict and the controls in plain sentences, for people to quote."""

from collections.abc import Mapping
from itertools import pairwise

from vct107_bench.ageing.losses import LOSSES, Losses
from vct107_bench.ageing.verdict import Verdict
from vct107_bench.results.blocks import points, with_interval
from vct107_bench.statistics.estimates import Estimate

OWNERS_UNKNOWN = (
    "Most images have no owner, so a change of photographers or subjects counts as ageing too. "
    "An owner column tells that from time."
)

# What each control takes away, and what that means for a model in use. {} is "mostly" or "in part".
_CAUSES = {
    "owners_apart": (
        "That loss comes {} from owners who are on both sides of the split. A deployed "
        "model falls short of such a score as soon as it meets new owners, so train it on more of them."
    ),
    "copies_removed": (
        "That loss comes {} from near copies on both sides of the split. A deployed model "
        "meets no copies of its training images, so it was never as good as it seemed."
    ),
    "matched": (
        "That loss comes {} from the last period's larger training set. More labels would "
        "help a deployed model, and they need not be recent."
    ),
}


def verdict_in_words(verdict: Verdict, losses: Losses, periods: tuple[str, str], tolerance: float) -> str:
    """Return the answer with both losses and their 95% intervals."""
    since_training, recoverable = losses.loss_since_training, losses.recoverable_loss
    answer = {
        "ageing": "Ageing.",
        "stable": f"Stable within {100 * tolerance:g} points.",
        "inconclusive": f"Inconclusive: it may be ageing, or stable within {100 * tolerance:g} points.",
    }[verdict]
    sentences = [
        answer,
        f"The linear probe of {periods[0]} scores {points(losses.accuracy_when_trained)}% in that period.",
        f"Its loss since training, by {periods[1]}, is {quoted(since_training)} points.",
        f"Its recoverable loss is {quoted(recoverable)} points: that is what a probe of {periods[1]} gains "
        "there, when both have as many labels.",
    ]
    if why := since_training.why_no_interval or recoverable.why_no_interval:
        sentences.append(f"There is no interval, since {why}.")
    elif verdict == "ageing" and _is_under(recoverable, tolerance):
        sentences.append("Later images are harder, and retraining on as many labels would not help.")
    elif verdict == "ageing" and since_training.value <= tolerance:
        sentences.append("Watching its accuracy would not have shown this.")
    if losses.is_guessing:
        sentences.append("The probe is at guessing level, so it has next to nothing to lose.")
    return " ".join(sentences)


def controls_in_words(steps: Mapping[str, Losses], tolerance: float) -> str | None:
    """Say what caused a clear loss of which the controls remove over half, if there is one."""
    raw = steps["raw"]
    for name in LOSSES:
        values = {step: getattr(losses, name).value for step, losses in steps.items()}
        removed = values["raw"] - max(0, values["matched"])
        interval = getattr(raw, name).interval()
        if interval and interval[0] > tolerance and removed > max(values["raw"] / 2, tolerance):
            falls = {after: values[before] - values[after] for before, after in pairwise(values)}
            cause = max(falls, key=falls.__getitem__)
            explanation = _CAUSES[cause].format("mostly" if falls[cause] > values["raw"] / 2 else "in part")
            return (
                f"Without the controls, the probe would seem to score {points(raw.accuracy_when_trained)}%, "
                f"and its {name.replace('_', ' ')} would be {points(values['raw'])} points. {explanation}"
            )
    return None


def quoted(loss: Estimate) -> str:
    """Format a loss in points, with its 95% interval if it has one."""
    return with_interval(loss.value, loss.interval(within=(-1, 1)))


def _is_under(loss: Estimate, tolerance: float) -> bool:
    interval = loss.interval()
    return interval is not None and interval[1] < tolerance
