"""Print the results of the pipeline's commands in the terminal."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vct107.utils.console import notice, print_table, printable, shell_word

_FETCH_STATES = ("released", "present", "missing", "changed", "pending")
_IMAGES_SHOWN = 40


def print_status(status: dict[str, Any]) -> None:
    if "stages" in status:  # A bundle has none.
        _print_stages(status)
    lines = [line for note in status["notes"] for line in note.split("\n")]
    print(*map(printable, lines), f"Next: {printable(status['next'])}", sep="\n")


def _print_stages(status: dict[str, Any]) -> None:
    rows = [
        [
            name,
            "done" if name in status["done"] else "to do",
            *(f"{stage[key]:,}" for key in ("in", "kept", "pending")),
            ", ".join(f"{n:,} {reason}" for reason, n in stage["rejected"].items()),
        ]
        for name, stage in status["stages"].items()
    ]
    print_table(["stage", "state", "in", "kept", "pending", "rejected"], rows, align="llrrrl")
    print()


def print_entries(entries: Iterator[dict[str, Any]], as_json: bool) -> None:
    """Print rejected or pending images as they come, since there may be millions."""
    if as_json:
        print("[", end="")
        for number, entry in enumerate(entries):
            print("," if number else "", json.dumps(entry), sep="\n", end="")
        print("\n]")
        return
    for entry in entries:
        detail = (
            f"cosine {entry['score']:.3f} to {entry['keeper']}" if "keeper" in entry else entry.get("detail")
        )
        fields = [entry[key] for key in ("stage", "reason", "label", "year", "id", "origin")]
        print(*(printable(str(field or "")) for field in [*fields, detail]), sep="\t")


def print_fetch_report(report: dict[str, Any], folder: Path) -> None:
    groups = [group for group in report["by_class_and_period"] if group["present"] < group["released"]]
    rows = [
        [group["label"], group["period"], *(f"{group[state]:,}" for state in _FETCH_STATES)]
        for group in [*groups, report | {"label": "all", "period": "all"}]
    ]
    print_table(["class", "period", *_FETCH_STATES], rows, align="llrrrrr")
    if lost := report["photos"]:
        columns = ["label", "period", "id", "reason", "url"]
        print()
        print_table(
            columns, [[row[name] or "" for name in columns] for row in lost[:_IMAGES_SHOWN]], align="lllll"
        )
    if len(lost) > _IMAGES_SHOWN:
        notice(f"`vct107 status {shell_word(folder)} --rejected` lists all {len(lost):,}.")
