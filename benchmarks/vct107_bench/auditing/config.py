"""The options of an audit, checked before any work starts, and the command that repeats it."""

import os
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

from vct107.utils.console import shell_word
from vct107.utils.errors import InputError
from vct107_bench.ageing.verdict import DEFAULT_TOLERANCE_POINTS
from vct107_bench.auditing.advice import DEFAULT_RETRAIN_COST_POINTS
from vct107_bench.auditing.sample import DEFAULT_MAX_IMAGES
from vct107_bench.utils.checks import as_list, check_integer, check_range

DEFAULT_BUDGET = 100
MAX_BUDGET = 10_000
_FEWEST_IMAGES = 300


@dataclass(frozen=True, kw_only=True, eq=False)
class AuditConfig:
    """The arguments of `audit`, which describes them. Each is named as its flag is."""

    data: Any
    model: Any = None
    embeddings: Any = None
    periods: Any = "auto"
    column: Mapping[str, str] | None = None
    trained_until: Any = None
    classes: Any = None
    tolerance: float = DEFAULT_TOLERANCE_POINTS
    budget: int = DEFAULT_BUDGET
    retrain_cost: float = DEFAULT_RETRAIN_COST_POINTS
    max_images: int = DEFAULT_MAX_IMAGES
    images: bool = True
    backbone: str | None = None
    device: str = "auto"
    seed: int = 0
    sheet: str | None = None
    encoding: str = "utf-8"
    date_order: Any = None
    image_folder: Any = None
    dataset_config: str | None = None
    contact: str | None = None

    def __post_init__(self) -> None:
        check_range("tolerance", self.tolerance, 0.1, 50)
        check_range("retrain_cost", self.retrain_cost, 0, 1000)
        check_integer("budget", self.budget, 0, MAX_BUDGET)
        check_integer("max_images", self.max_images, _FEWEST_IMAGES)
        check_integer("seed", self.seed, 0)

    @property
    def data_folder(self) -> Path | None:
        """The folder that the data is, if it is one."""
        if _is_path(self.data) and (path := Path(self.data).expanduser()).is_dir():
            return path.resolve()
        return None

    def command(self, out: Path) -> str:
        """Return the shell command that runs this audit again. A capital word stands for what is no file."""
        words = ["vct107", "audit", _path_word(self.data, "DATA")]
        for option in fields(self):
            value, flag = getattr(self, option.name), f"--{option.name.replace('_', '-')}"
            if option.default is MISSING or value is None:
                continue
            if option.name in {"model", "embeddings", "image_folder"}:
                words += [flag, _path_word(value, option.name.upper())]
            elif option.name == "column":
                words += [word for pair in value.items() for word in (flag, "=".join(pair))]
            elif option.name == "images":
                words += [] if value else ["--no-images"]
            elif (text := _as_text(value)) != _as_text(option.default):
                words += [flag, text]
        return " ".join(map(shell_word, [*words, "--out", _path_word(out, "DIR")]))


def read_columns(column: object) -> dict[str, str] | None:
    """Return the data's heading for each of our roles, from a mapping or texts such as "owner=camera"."""
    if column is None or isinstance(column, Mapping):
        return {str(ours): str(theirs or "") for ours, theirs in column.items()} if column else None
    columns: dict[str, str] = {}
    for pair in as_list(column):
        ours, equals, theirs = str(pair).partition("=")
        if not equals:
            raise InputError(f"--column takes OURS=THEIRS, as in owner=camera, and not {pair!r}.")
        if columns.setdefault(ours.strip(), theirs.strip()) != theirs.strip():
            raise InputError(f"--column names two columns for {ours.strip()}. Leave out one.")
    return columns or None


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _path_word(value: Any, stand_in: str) -> str:
    path = os.fspath(value) if _is_path(value) else stand_in
    return f"./{path}" if path.startswith("-") else str(path)


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return ",".join(map(str, as_list(value)))
