"""The command `vct107 audit`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vct107.cli import JsonFlag
from vct107.utils.console import notice
from vct107_bench.cli.options import Device

ALARM_STATUS = 3  # 1 and 2 are those of a failure and of wrong input.


def _option(metavar: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=panel)


def _reading(metavar: str, help: str) -> Any:
    return _option(metavar, help, "Reading the data")


def audit(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="Dated images: class folders, a table, a Hugging Face dataset or a workspace. Or a log: a "
            "table with the columns date, label and predicted.",
            show_default=False,
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="A classifier of transformers or timm, an ONNX file, an adapter or a file of `fit`. Without "
            "a model or a log, a probe of the first period is audited.",
        ),
    ] = None,
    trained_until: Annotated[
        str | None,
        _option("DATE", "The model may have learned the images up to then, so they are not scored."),
    ] = None,
    embeddings: Annotated[
        Path | None, _option("FILE.npy", "An embedding for each row of the table, so that none is computed.")
    ] = None,
    periods: Annotated[
        str, _option("HOW", "auto, year, quarter, month, or a list such as 2019-2021,2022,2023.")
    ] = "auto",
    tolerance: Annotated[float, _option("POINTS", "The loss of accuracy that the verdict accepts.")] = 2,
    budget: Annotated[int, _option("N", "The number of images that you would label.")] = 100,
    retrain_cost: Annotated[
        float, _option("POINTS", "The accuracy, for one period, that one retraining is worth to you.")
    ] = 2,
    max_images: Annotated[
        int, _option("N", "Of more images than this, read only a sample. A log's rows all count.")
    ] = 30_000,
    out: Annotated[
        Path, _option("DIR", "The folder for the report, the cache and the images to label.")
    ] = Path("audit"),
    images: Annotated[bool, typer.Option(help="Show some of the data's images in the report.")] = True,
    fail_on: Annotated[
        Literal["ageing"] | None,
        _option(
            "ageing", f"Exit with {ALARM_STATUS} if it ages, by a margin that allows for monthly reruns."
        ),
    ] = None,
    as_json: JsonFlag = False,
    backbone: Annotated[
        str | None, _option("NAME", "Embed the images with this model, instead of facebook/dinov2-small.")
    ] = None,
    device: Device = "auto",
    seed: Annotated[int, _option("N", "The seed of the folds and of the images to label.")] = 0,
    column: Annotated[
        list[str] | None, _reading("OURS=THEIRS", "Name a column, as in owner=camera. May be repeated.")
    ] = None,
    classes: Annotated[
        str | None, _reading("NAMES", "The names of the class numbers: a,b,c or a file of one name a line.")
    ] = None,
    image_folder: Annotated[Path | None, _reading("DIR", "Where the table's paths start.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        _reading("ORDER", "dmy, mdy or ymd, for dates such as 03/04/2010."),
    ] = None,
    encoding: Annotated[str, _reading("NAME", "That of a text file, such as cp1252.")] = "utf-8",
    sheet: Annotated[str | None, _reading("NAME", "The sheet of a workbook.")] = None,
    dataset_config: Annotated[str | None, _reading("NAME", "The config of a Hugging Face dataset.")] = None,
    contact: Annotated[
        str | None, _reading("ADDRESS", "Your address, for hosts that ask who downloads their images.")
    ] = None,
) -> None:
    """Find out whether your model is ageing, since when, on which classes, and what to do.

    Example: vct107 audit photos.csv --model my-classifier/ --trained-until 2021
    """
    from vct107_bench.auditing.folder import REPORT_FILE
    from vct107_bench.auditing.run import audit

    report = audit(
        data,
        model=model,
        embeddings=embeddings,
        periods=periods,
        column=column,
        trained_until=trained_until,
        tolerance=tolerance,
        budget=budget,
        retrain_cost=retrain_cost,
        max_images=max_images,
        out=out,
        images=images,
        classes=classes,
        backbone=backbone,
        device=device,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        date_order=date_order,
        image_folder=image_folder,
        dataset_config=dataset_config,
        contact=contact,
    )
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
    else:
        report.print()
    notice(f"\nThe whole report is {out / REPORT_FILE}")
    if fail_on and report.alarm:
        raise typer.Exit(ALARM_STATUS)
    if fail_on and report.verdict == "ageing":
        notice(
            "The exit status is 0: among monthly reruns, a loss that is no clearer than this may be chance."
        )
