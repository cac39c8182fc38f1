"""What several commands share: options, and the printing of records."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from vct107_bench.results.records import ResultRecord

Device = Annotated[
    str, typer.Option(metavar="NAME", help="Where networks and heavy algebra run: auto, cpu, cuda or cuda:N.")
]
Classes = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES",
        help="The names of the model's outputs in order, if it has none: a,b,c or a file of one name a line.",
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The folder for the results, instead of the workspace's own."),
]


def print_records(records: Sequence["ResultRecord"], as_json: bool) -> None:
    """Print the records' tables, or the records themselves without their predictions."""
    from vct107_bench.results.blocks import print_blocks
    from vct107_bench.studies.reports import describe

    if as_json:
        print(json.dumps([record.model_dump(exclude={"predictions"}) for record in records], indent=1))
    else:
        print_blocks(describe(records))
