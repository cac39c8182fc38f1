"""`Leaderboard`, and its forms: a table in a terminal, a DataFrame, Markdown, CSV, JSON, HTML and LaTeX."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from vct107.utils.console import count, notice, some
from vct107.utils.errors import InputError
from vct107.utils.files import digest, file_sha256, write_bytes
from vct107_bench.results.blocks import Block, Heading, as_html_fragment, as_markdown, print_blocks
from vct107_bench.results.collection import Results, write_tables
from vct107_bench.results.data_frames import boards_frame
from vct107_bench.results.describing import marked_as_older, reports
from vct107_bench.results.latex import as_latex
from vct107_bench.results.leaderboard.boards import Board, rank
from vct107_bench.results.leaderboard.overwrite_check import is_leaderboard, may_hold_edits, sealed
from vct107_bench.results.leaderboard.releases import by_status
from vct107_bench.results.leaderboard.rendering import board_blocks, boards_as_csv
from vct107_bench.results.naming import distinct, slug
from vct107_bench.results.page import Part, as_page, summary_of
from vct107_bench.results.protocols import Protocol, protocol_of
from vct107_bench.results.sections import answers_first, sections_of
from vct107_bench.utils.outputs import check_file

if TYPE_CHECKING:
    import pandas as pd

Format = Literal["markdown", "csv", "html", "json", "latex"]

_FORMAT_OF: dict[str, Format] = {
    ".md": "markdown",
    ".csv": "csv",
    ".html": "html",
    ".json": "json",
    ".tex": "latex",
}


class Leaderboard:
    """The methods of some results, ranked on a board for each protocol and release.

    `leaderboard` returns one. It shows its tables in a notebook.

    Parameters
    ----------
    results : Results
        The records to rank.

    Attributes
    ----------
    boards : list of Board
        The boards, with those of current releases first. Each has its `entries` from the highest score down.
    results : Results
        The records that were ranked.

    Examples
    --------
    >>> board = vct107_bench.leaderboard("my-set")
    >>> board.to_pandas()[["rank", "method", "mean", "mean_low", "mean_high"]]
    >>> board.save("leaderboard.tex")
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self._releases = []
        for status, records in by_status(results.records, results.statuses):
            boards = rank(records, results.protocols)
            for board in boards:
                board.release_status = status
            self._releases.append((status, records, boards))
        self.boards = [board for _, _, boards in self._releases for board in boards]

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each ranked method.

        Returns
        -------
        DataFrame
            The columns are the board's `study`, `dataset`, `protocol`, `protocol_version`, `release_id`,
            `release_status` and `ranked_by`, the entry's `rank`, `method`, `backbone`, `seeds` and settings,
            and each metric's mean. Where they are known, `<metric>_sd` is the standard deviation across
            seeds, and `<metric>_low` and `<metric>_high` are the 95% interval. An entry at guessing level has
            no `rank`, and `at_guessing_level` is true.
        """
        return boards_frame(self.boards)

    def render(self, format: Format) -> str:
        """Return the leaderboard as text.

        Parameters
        ----------
        format : {"markdown", "csv", "html", "json", "latex"}
            HTML also has every study's tables and figures, and LaTeX every study's tables.

        Returns
        -------
        str
            What `save` would write.
        """
        _check_format(format)
        if format == "markdown":
            return sealed(as_markdown(self._blocks(with_all_reports=False)))
        if format == "html":
            return sealed(self._page())
        if format == "latex":
            return as_latex(self._blocks(with_all_reports=True))
        if format == "csv":
            return boards_as_csv(self.boards)
        return json.dumps([board.model_dump() for board in self.boards], indent=1) + "\n"

    def save(self, path: str | Path, format: Format | None = None) -> None:
        """Write the leaderboard to a file. It replaces an earlier leaderboard, but no other file.

        Parameters
        ----------
        path : str or Path
            The file.
        format : {"markdown", "csv", "html", "json", "latex"}, optional
            By default, it follows from the file's ending: .md, .csv, .html, .json or .tex.
        """
        path = Path(path)
        format = format_for(path, format)
        # Without the byte order mark, a spreadsheet reads CSV in the local code page.
        content = self.render(format).encode("utf-8-sig" if format == "csv" else "utf-8")
        if path.exists() and may_hold_edits(earlier := path.read_bytes()):
            write_bytes(kept := path.with_stem(f"{path.stem}-{file_sha256(path)[:8]}"), earlier)
            notice(f"An earlier version wrote {path}, and you may have added to it. It is kept as {kept}.")
        write_bytes(path, content)

    def save_tables(self, folder: str | Path) -> list[Path]:
        """Write each board to a LaTeX file of its own, which a paper can input.

        Parameters
        ----------
        folder : str or Path
            It is made if it is missing. An earlier table of the same name is replaced, but no other file.

        Returns
        -------
        list of Path
            The files, with names such as "leaderboard-temporal-my-set.tex".
        """
        names, keys = [], []
        for board in self.boards:
            release = f"release-{board.release_id}" if board.release_status == "older" else ""
            names.append(slug("leaderboard", board.study, board.dataset, release))
            keys.append(slug(board.protocol, digest(board.protocol_version, board.release_id)[:10]))
        tables = [[*self._board_blocks(board)] for board in self.boards]
        return write_tables(Path(folder), dict(zip(distinct(names, keys), tables, strict=True)))

    def print(self) -> None:
        """Print the studies' answers and the boards, as `vct107 leaderboard` does."""
        print_blocks(self._blocks(with_all_reports=False))

    def __repr__(self) -> str:
        entries = sum(len(board.entries) for board in self.boards)
        return f"<Leaderboard: {count(entries, 'entry', 'entries')} on {count(len(self.boards), 'board')}>"

    def _repr_html_(self) -> str:
        return as_html_fragment(block for board in self.boards for block in self._board_blocks(board))

    def _blocks(self, *, with_all_reports: bool) -> Iterator[Block]:
        """Yield the studies' answers, the boards, and the reports of the protocols without one, or of all."""
        parts = self._parts()
        if not self.boards:
            yield from answers_first([part.section for part in parts])
            return
        summary = {anchor: part for anchor, part in summary_of(parts).items() if not part.is_board}
        for part in summary.values():
            yield from part.section.blocks(evidence=False)
        if summary:
            yield Heading("The evidence")
        for part in sorted(parts, key=lambda part: (part.is_older, not part.is_board)):
            if with_all_reports or part.is_board or not part.protocol.ranked:
                yield from part.section.blocks(answers=part.anchor not in summary)

    def _page(self) -> str:
        datasets = some([*dict.fromkeys(record.dataset for record in self.results.records)])
        return as_page(f"What the studies found on {datasets}" if datasets else "Results", self._parts())

    def _parts(self) -> list[Part]:
        """Return each release's reports, and then its boards."""
        parts: list[Part] = []
        for status, records, boards in self._releases:
            found: list[tuple[Iterable[Block], Protocol, bool]] = []
            for own, blocks in reports(records, self.results.protocols):
                marked = marked_as_older(blocks, records[0].source_release) if status == "older" else blocks
                found.append((marked, protocol_of(own[0], self.results.protocols), False))
            found += [(self._board_blocks(board), board.rules, True) for board in boards]
            for blocks, protocol, is_board in found:
                for section in sections_of(blocks):
                    parts.append(
                        Part(f"part-{len(parts) + 1}", section, protocol, is_board, status == "older")
                    )
        return parts

    def _board_blocks(self, board: Board) -> Iterator[Block]:
        versions = {other.protocol_version for other in self.boards if other.protocol == board.protocol}
        return board_blocks(board, with_version=len(versions) > 1)


def format_for(path: Path, format: Format | None) -> Format:
    """Return the format in which to write a leaderboard to `path`, or refuse the path."""
    format = format or _FORMAT_OF.get(path.suffix.lower())
    if format is None:
        raise InputError(
            f"{path} should end in {', '.join(_FORMAT_OF)}, or have a --format other than table."
        )
    _check_format(format)
    check_file(path, "a leaderboard", is_leaderboard)
    return format


def _check_format(format: str) -> None:
    if format not in get_args(Format):
        raise InputError(f"The format should be one of {', '.join(get_args(Format))}, not {format!r}.")
