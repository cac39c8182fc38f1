"""Map the splits that a dataset's makers gave it to our two sides, train and test."""

import re
from collections.abc import Iterable

from vct107.sources.base import Request

_SPELLINGS = {
    "train": ("train", "training", "trn", "trainval"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "tst", "eval", "evaluation", "holdout"),
}
_SPLIT_OF = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}

SPLITS = tuple(_SPELLINGS)


def split_named(name: str) -> str | None:
    """Return "train", "validation" or "test" for one of its usual spellings, and otherwise None."""
    return _SPLIT_OF.get("".join(c for c in name.lower() if c not in " -_").removesuffix("set"))


def split_in_name(name: str) -> str | None:
    """Return the split that a name stands for, also as one of its words, as in `seg_test` or `train2017`."""
    splits = {split_named(word) for word in re.findall("[a-z]+", name.lower())} - {None}
    return splits.pop() if len(splits) == 1 else split_named(name)


def sides_of(names: Iterable[str], request: Request) -> dict[str, str]:
    """Return "train" or "test" for each name that is a split. Validation is the test set if none is."""
    splits = {name: split for name in names if (split := split_named(name))}
    validation = "train" if "test" in splits.values() else "test"
    if "validation" in splits.values():
        request.notes.append(
            "The source's validation images are in the training set."
            if validation == "train"
            else "The source has no test split, so its validation images are the test set."
        )
    return {name: validation if split == "validation" else split for name, split in splits.items()}
