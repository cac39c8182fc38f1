"""What is kept of an experiment's records: its measurements by name, and how they were made."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from vct107_bench.results.blocks import points
from vct107_bench.statistics.estimates import Estimate, Interval

SUMMARIES = Path(__file__).parent / "summaries"

Show = Callable[[float], str]  # Formats a number.


class Measurement(BaseModel):
    """A measured number with its 95% interval, if it has one. Accuracies are fractions."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    value: float
    interval: Interval | None = None

    @classmethod
    def of(cls, estimate: Estimate | None, within: Interval = (-1, 1)) -> Self:
        """Return an estimate with its interval, which is cut to the values that are possible."""
        if estimate is None:
            raise ValueError("The records do not give this estimate.")
        return cls.between(estimate.value, estimate.interval(within=within))

    @classmethod
    def between(cls, value: float, interval: Sequence[float] | None) -> Self:
        """Return a value with its interval, both cut to the six digits that a summary keeps."""
        if interval is None:
            return cls(value=_rounded(value))
        return cls(value=_rounded(value), interval=(_rounded(interval[0]), _rounded(interval[1])))

    @classmethod
    def exact(cls, value: float) -> Self:
        """Return a number that no chance enters, such as a count of parameters."""
        return cls.between(value, (value, value))

    def text(self, show: Show = points) -> str:
        """Format the value, with its interval unless it is exact. By default, in points."""
        if self.interval is None or self.interval == (self.value, self.value):
            return show(self.value)
        low, high = (_as_an_end(end, show) for end in self.interval)
        return f"{show(self.value)} ({low} to {high})"


Findings = dict[str, Measurement | str]  # A text is a finding in words, such as a verdict.


class Summary(BaseModel):
    """An experiment's findings, with the commands and the processor that gave them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    commands: tuple[str, ...]
    processor: str
    findings: Findings

    def measurement(self, name: str) -> Measurement:
        finding = self.findings[name]
        if isinstance(finding, str):
            raise TypeError(f"{name} is a text, and no measurement.")
        return finding

    def text(self, name: str, show: Show = points) -> str:
        """Format a finding for a table. By default, a measurement is in points."""
        finding = self.findings[name]
        return finding if isinstance(finding, str) else finding.text(show)

    def write(self, experiment: str) -> None:
        """Store the summary with a line for each finding, so that a rerun's diff is easy to read."""
        stored = self.model_dump(exclude_none=True)
        lines = [f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in stored.pop("findings").items()]
        head = json.dumps(stored, indent=1).removesuffix("\n}")
        findings = ",\n".join(lines)
        text = f'{head},\n "findings": {{\n{findings}\n }}\n}}\n'
        (SUMMARIES / f"{experiment}.json").write_text(text, encoding="utf-8")

    @classmethod
    def read(cls, experiment: str) -> Self | None:
        """Return an experiment's committed summary, or None if it has not been run."""
        path = SUMMARIES / f"{experiment}.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None


def _as_an_end(end: float, show: Show) -> str:
    """Format an end of an interval, so that rounding does not hide on which side of zero it is."""
    if end and show(end) == show(0):
        return "just over 0" if end > 0 else "just under 0"
    return show(end)


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
