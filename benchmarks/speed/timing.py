"""What the scripts here share: taking turns with the peers, and the table of ratios."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from vct107.utils.console import notice, print_table

_Answer = TypeVar("_Answer")


class Timed(NamedTuple):
    seconds: dict[str, list[float]]  # By name, for each round.

    def ratios(self, name: str, peer: str) -> list[float]:
        """How many times as fast as `peer`, round by round."""
        return [theirs / ours for theirs, ours in zip(self.seconds[peer], self.seconds[name], strict=True)]

    def print(self, peer: str, **columns: Mapping[str, str]) -> None:
        """Medians of the rounds, with the range of the ratio. `columns` has further texts by name."""
        rows = []
        for name, seconds in self.seconds.items():
            ratios = self.ratios(name, peer)
            ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            rows.append(
                [name, f"{statistics.median(seconds):.4g}", ratio, *(c[name] for c in columns.values())]
            )
        header = ["", "seconds", f"times as fast as {peer}", *(name.replace("_", " ") for name in columns)]
        print(hardware())
        print_table(header, rows, align="l" + "r" * (len(header) - 1))


def take_turns(
    contenders: Mapping[str, Callable[[int], _Answer]], rounds: int
) -> tuple[Timed, dict[str, list[_Answer]]]:
    """Call each with each round's number. The order reverses, so that a machine's drift favours none."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    answers: dict[str, list[_Answer]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            started = time.perf_counter()
            answers[name].append(contenders[name](number))
            seconds[name].append(time.perf_counter() - started)
        notice(f"round {number + 1}: " + ", ".join(f"{name} {s[-1]:.3g} s" for name, s in seconds.items()))
    return Timed(seconds), answers


def cpu_seconds(work: Callable[[], _Answer]) -> tuple[float, _Answer]:
    """Return the CPU time that this process spends on some work, and the answer."""
    started = time.process_time()
    answer = work()
    return time.process_time() - started, answer


def print_growth(seconds_by_size: Mapping[str, Mapping[str, float]]) -> None:
    """Print each step's CPU time at each size, and the last size's over the first's."""
    runs = list(seconds_by_size.values())
    rows = [
        [step, *(f"{run[step]:.2f} s" for run in runs), f"{runs[-1][step] / runs[0][step]:.1f}"]
        for step in runs[0]
    ]
    print(hardware())
    print_table(["CPU time", *seconds_by_size, "times as long"], rows, align="l" + "r" * (len(runs) + 1))


def require(agrees: bool, what: str) -> None:
    if not agrees:
        raise SystemExit(f"The answers disagree: {what}.")


def hardware() -> str:
    """Ask torch in another process where faiss is a peer, since macOS aborts one that loads both."""
    if "faiss" in sys.modules:
        return subprocess.check_output([sys.executable, __file__], text=True).strip()
    import torch

    has = torch.cpu.get_capabilities()
    known = [name for name in ("avx2", "avx512_f", "avx512_vnni", "avx512_bf16", "amx_bf16") if has.get(name)]
    return f"{has.get('cpu_name')} ({', '.join(known)}), {torch.get_num_threads()} threads"


if __name__ == "__main__":
    print(hardware())
