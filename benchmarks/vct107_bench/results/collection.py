"""`Results`, which is what a study or a folder of records gives a Python user."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from vct107.utils.console import count, some
from vct107.utils.files import write_bytes
from vct107_bench.results.blocks import Block, Heading, Plot, Table, as_html_fragment, print_blocks
from vct107_bench.results.data_frames import records_frame
from vct107_bench.results.describing import marked_as_older, reports
from vct107_bench.results.figure_files import FigureFormat, check_format
from vct107_bench.results.latex import as_latex, is_our_latex
from vct107_bench.results.leaderboard.releases import Statuses, by_status
from vct107_bench.results.naming import distinct, file_name, shared_dataset, slug
from vct107_bench.results.protocols import Protocol
from vct107_bench.results.records import ResultRecord, hash_of_runs
from vct107_bench.results.sections import answers_first, sections_of
from vct107_bench.utils.outputs import check_file

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """Result records, with their tables and figures.

    `run_study`, `load_results` and `score` return one. It shows its tables and figures in a notebook.

    Parameters
    ----------
    records : iterable of ResultRecord
        The records. One that is there twice counts once.
    protocols : sequence of Protocol
        The protocols by which the records are reported.
    statuses : dict, optional
        For a release's id, whether it is "current" or "older". Older releases are marked as such.

    Attributes
    ----------
    records : list of ResultRecord
        A record for each method and seed.

    Examples
    --------
    >>> results = vct107_bench.load_results("my-set")
    >>> results.to_pandas().groupby("method")["mean"].mean()
    >>> results.save_figures("paper/figures", format="pdf")
    >>> results.save_tables("paper/tables")
    """

    def __init__(
        self, records: Iterable[ResultRecord], protocols: Sequence[Protocol], statuses: Statuses | None = None
    ) -> None:
        self.records = [*{(record.config_hash, record.seed): record for record in records}.values()]
        self.protocols = tuple(protocols)
        self.statuses = statuses or {}

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each record.

        Returns
        -------
        DataFrame
            The columns are `study`, `method`, `seed`, `dataset`, `backbone`, `protocol`, `protocol_version`,
            `release_id` and `release_status`, then one for each setting and one for each metric. Accuracies
            run from 0 to 1. A setting or metric that a record lacks is missing in its row.
        """
        return records_frame(self.records, self.statuses)

    def figures(self) -> dict[str, Figure]:
        """Draw the studies' figures.

        Returns
        -------
        dict of str to matplotlib.figure.Figure
            New figures, by names such as "temporal-gap-my-set-dinov2-small". Only where two would have the
            same name, each ends in a hash of its runs.
        """
        return {name: plot.figure() for name, plot in self._plots().items()}

    def save_figures(self, folder: str | Path, format: FigureFormat = "pdf") -> list[Path]:
        """Write the figures to a folder, under the names of `figures`.

        Parameters
        ----------
        folder : str or Path
            It is made if it is missing. An earlier figure of the same name is replaced, but no other file.
        format : {"pdf", "svg", "png"}, default="pdf"
            The format of the files.

        Returns
        -------
        list of Path
            The files.
        """
        check_format(format)
        plots = {Path(folder) / f"{name}.{format}": plot for name, plot in self._plots().items()}
        for path, plot in plots.items():
            plot.save(path)
        return [*plots]

    def to_latex(self) -> str:
        """Return every table of the studies as a LaTeX `tabular`, for the booktabs package."""
        return as_latex(self._blocks())

    def save_tables(self, folder: str | Path) -> list[Path]:
        """Write each table of the studies to a LaTeX file of its own, which a paper can input.

        Parameters
        ----------
        folder : str or Path
            It is made if it is missing. An earlier table of the same name is replaced, but no other file.

        Returns
        -------
        list of Path
            The files, with names such as "temporal-my-set-by-method.tex".
        """
        names, keys, tables = [], [], []
        for records, release, blocks in self._reports():
            heading: list[Block] = []
            for block in blocks:
                if isinstance(block, Heading):
                    heading = [block]
                elif isinstance(block, Table):
                    kind = block.name or (f"by-{block.header[0]}" if block.header[0] else "summary")
                    names.append(slug(records[0].study, shared_dataset(records), kind, release))
                    keys.append(hash_of_runs(records))
                    tables.append([*heading, block])
        return write_tables(Path(folder), dict(zip(distinct(names, keys), tables, strict=True)))

    def print(self) -> None:
        """Print the studies' tables, as their commands do."""
        print_blocks(self._blocks())

    def __repr__(self) -> str:
        studies = some([*dict.fromkeys(record.study for record in self.records)])
        return f"<Results: {count(len(self.records), 'record')} of {studies or 'no study'}>"

    def _repr_html_(self) -> str:
        return as_html_fragment([*self._blocks()] or ["There are no results."])

    def _reports(self) -> Iterator[tuple[list[ResultRecord], str, Iterable[Block]]]:
        """Yield each report's records, the part of a file's name that marks an older release, and blocks."""
        for status, group in by_status(self.records, self.statuses):
            for records, blocks in reports(group, self.protocols):
                if status == "older":
                    release = group[0].source_release
                    yield records, f"release-{release}", marked_as_older(blocks, release)
                else:
                    yield records, "", blocks

    def _blocks(self) -> Iterator[Block]:
        return answers_first(sections_of(block for _, _, blocks in self._reports() for block in blocks))

    def _plots(self) -> dict[str, Plot]:
        names, keys, plots = [], [], []
        for records, release, blocks in self._reports():
            for block in blocks:
                if isinstance(block, Plot):
                    names.append(file_name(f"{slug(records[0].study)}-{block.name}-{release}"))
                    keys.append(block.key or hash_of_runs(records))
                    plots.append(block)
        return dict(zip(distinct(names, keys), plots, strict=True))


def write_tables(folder: Path, tables: dict[str, list[Block]]) -> list[Path]:
    """Write a LaTeX file for each name, or none if one of them would replace a user's file."""
    paths = [folder / f"{name}.tex" for name in tables]
    for path in paths:
        check_file(path, "a table", is_our_latex)
    for path, blocks in zip(paths, tables.values(), strict=True):
        write_bytes(path, as_latex(blocks).encode())
    return paths
