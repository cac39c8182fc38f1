"""Write tables as LaTeX for the booktabs package. Names from users' data never become commands."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from vct107_bench.results.blocks import Answer, Block, Detail, Heading, Table, Terms
from vct107_bench.utils.text import without_controls

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a row, the line break before would take these as its argument.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")
_MINUS = re.compile(r"(?<![^ (])-(?=[0-9])")
_SEAL = "% Written by vct107, for \\usepackage{{booktabs}}: {}\n"


def as_latex(blocks: Iterable[Block]) -> str:
    """Return a `tabular` for each table, with the headings and sentences between them as comments."""
    parts = []
    for block in blocks:
        if isinstance(block, Table):
            parts.append(_tabular(block))
        elif isinstance(block, Heading | Detail):
            parts.append(f"%% {without_controls(block.text)}\n")
        elif isinstance(block, Answer):
            parts.append(f"% {without_controls(block.text)}\n")
        elif isinstance(block, Terms):
            parts += [f"% {without_controls(line)}\n" for line in block.lines()]
        elif isinstance(block, str):
            parts.append(f"% {without_controls(block)}\n")
    return _sealed("\n".join(parts))


def is_our_latex(content: bytes) -> bool:
    """Tell whether a file holds tables that vct107 wrote and nobody changed."""
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return _sealed(text.partition("\n")[2]) == text


def _sealed(text: str) -> str:
    return _SEAL.format(hashlib.sha256(text.encode()).hexdigest()[:16]) + text


def _tabular(table: Table) -> str:
    columns = "l" * table.left + "r" * (len(table.header) - table.left)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", _row(table.header, len(columns)), r"\midrule"]
    lines += [_row(row, table.left) for row in table.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _row(cells: Sequence[str], text_columns: int) -> str:
    """Return a row. After the first `text_columns` cells, a hyphen before a number is a minus sign."""
    texts = [_LIGATURE.sub(r"\1{}", without_controls(cell).translate(_ESCAPES)) for cell in cells]
    numbers = [_MINUS.sub("$-$", text) for text in texts[text_columns:]]
    return " & ".join([*texts[:text_columns], *numbers]) + r" \\"
