"""The options of `load_model` that every kind of outside model takes, and the messages that they share."""

from typing import NamedTuple

from vct107.utils.errors import InputError
from vct107_bench.models.outside.preprocessing import Preprocessing

LOAD_IT_YOURSELF = "If you trust it, load it in Python, and pass the module with its transform as the model."


class LoadOptions(NamedTuple):
    """The device, and what the caller gives in place of the model's own preprocessing and class names."""

    device: str
    preprocessing: Preprocessing | None
    classes: list[str] | None


def no_head(name: str, evidence: str) -> InputError:
    return InputError(
        f"{name} is a backbone without a trained head: {evidence}. Name a classifier, or make one of it "
        "with `vct107 fit --backbone` or `vct107 finetune --model`."
    )
