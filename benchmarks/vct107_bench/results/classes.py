"""The one order in which every report lists classes, so that a reader finds a class in the same place."""

import re
from collections.abc import Iterable


def in_class_order(labels: Iterable[str]) -> list[str]:
    """Sort labels by the alphabet, whatever their case, and the numbers in them by size.

    Examples
    --------
    >>> in_class_order(["class 10", "Van", "class 2"])
    ['class 2', 'class 10', 'Van']
    """

    def key(label: str) -> tuple[str, str]:
        return re.sub("[0-9]+", lambda number: number[0].zfill(20), label.casefold()), label

    return sorted(labels, key=key)
