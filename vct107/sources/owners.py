"""Give each owner one spelling, so that no owner's images get onto both sides of a split."""

import re

from vct107.sources.labels import case_key

_WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]0+")


class OwnerSpellings:
    """Join owners that differ only in case or spacing, or as 17 and 17.0.

    The first spelling stands for all, so rows that are added to a table change no earlier row's owner.
    """

    def __init__(self) -> None:
        self._first_spelling: dict[str, str] = {}

    def settled(self, owner: str) -> str:
        key = case_key(" ".join(without_decimals(owner).split()))
        return self._first_spelling.setdefault(key, owner)


def without_decimals(text: str) -> str:
    """Read 3.0 as 3. pandas writes a column of whole numbers that has a gap as floats."""
    whole = _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text
