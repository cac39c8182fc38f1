"""The commands `vct107 leaderboard` and `vct107 score`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from vct107.cli import Dir, JsonFlag
from vct107.utils.errors import InputError
from vct107_bench.cli.options import Classes, Device, Out, print_records


def leaderboard(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR", help="Workspaces, or folders of results.", show_default=False),
    ],
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show only the results of this study.")
    ] = None,
    format: Annotated[
        Literal["table", "markdown", "csv", "html", "json", "latex"] | None,
        typer.Option(
            metavar="NAME",
            help="Print or write it as table, markdown, csv, json, latex (with every study's tables) "
            "or html (with their figures too).",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write it to a .md, .csv, .html, .json or .tex file."),
    ] = None,
    tables: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each table to a LaTeX file in this folder.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write each figure to a file in this folder.")
    ] = None,
    figure_format: Annotated[
        Literal["pdf", "svg", "png"], typer.Option(help="The format of the files that --figures writes.")
    ] = "pdf",
    as_json: JsonFlag = False,
) -> None:
    """Rank the methods that studies have run, with 95% intervals.

    Example: vct107 leaderboard my-set --out report.html --figures paper/figures
    """
    if as_json and format not in {None, "json"}:
        raise InputError("Give --json or --format, not both.")
    if out and format == "table":
        raise InputError("--out needs a --format other than table.")
    from vct107_bench.studies import loading

    text_format = None if format == "table" else format
    if as_json:
        text_format = "json"
    board = loading.leaderboard(
        folders,
        study=study,
        out=out,
        format=text_format,
        tables=tables,
        figures=figures,
        figure_format=figure_format,
    )
    if out:
        return
    if text_format:
        print(board.render(text_format), end="")
    else:
        board.print()


def score(
    folder: Dir,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="A table with the columns id and predicted, and trained_on if each period has a model.",
            show_default=False,
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model", metavar="MODEL", help="Run this classifier on the test images, in place of FILE."
        ),
    ] = None,
    classes: Classes = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The name on the leaderboard. By default, the file's or model's."),
    ] = None,
    study: Annotated[
        Literal["temporal", "continual"],
        typer.Option(help="The study whose protocol the predictions followed."),
    ] = "temporal",
    seed: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="The number of this run, to enter several runs of one method."),
    ] = 0,
    out: Out = None,
    device: Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Score a classifier, or predictions that were made elsewhere, to join the leaderboard.

    Example: vct107 score my-set predictions.csv --method my-model
    """
    from vct107_bench.studies import outside_predictions

    results = outside_predictions.score(
        folder,
        file,
        model=model,
        classes=classes,
        method=method,
        study=study,
        seed=seed,
        out=out,
        device=device,
    )
    print_records(results.records, as_json)
