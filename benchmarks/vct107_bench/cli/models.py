"""The commands `vct107 fit`, `predict`, `monitor` and `export`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from vct107.cli import JsonFlag
from vct107.utils.console import notice, shell_word
from vct107_bench.cli.options import Classes, Device

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="The model's file.", show_default=False)]
AnyModel = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A file of fit, an adapter, a transformers or timm classifier (folder or Hub name), or ONNX.",
        show_default=False,
    ),
]
MovedBackbone = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Load a local backbone from this folder, if it has moved."),
]


def fit(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A workspace, an audit's folder, or a folder with a folder for each class.",
            show_default=False,
        ),
    ],
    model: ModelFile,
    learner: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="How a new model learns each period, such as ncm or ranpac. The default, accumulate, "
            "retrains a linear probe on all images so far.",
        ),
    ] = None,
    period: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Learn only this period, or learn class folders under this name. May be repeated.",
        ),
    ] = None,
    shots: Annotated[
        int,
        typer.Option(
            min=1, metavar="N", help="Learn at most N images per class and period of a workspace or audit."
        ),
    ] = 200,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The Hub name or folder that embeds a new model's images. For an existing model, the "
            "folder that its backbone has moved to.",
        ),
    ] = None,
    device: Device = "auto",
    chosen: Annotated[
        bool,
        typer.Option(
            "--chosen",
            help="Adapt a new model to an audit's latest period, with the labels of its chosen images.",
        ),
    ] = False,
) -> None:
    """Save a classifier or, if MODEL exists, update it with the images and classes that it lacks.

    Example: vct107 fit my-set model.npz --period 2007-2009
    """
    from vct107_bench.models.fit import fit
    from vct107_bench.results.blocks import print_blocks

    result = fit(
        data,
        model,
        learner=learner,
        period=period,
        shots=shots,
        backbone=backbone,
        device=device,
        chosen=chosen,
    )
    print_blocks(result.report)
    if not result.images:
        notice(f"{model} has nothing more to learn from {data}, and stays as it is.")
        return
    notice(f"{model} has learned {', '.join(result.new_periods) or 'the new images'}.")
    if result.reads_images:
        notice(f"Next: vct107 predict {shell_word(model)} FOLDER")
    else:
        notice(
            "It learned precomputed embeddings, so it takes only workspaces or audits of those, not images."
        )


def predict(
    model: AnyModel,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", help="A folder with images at any depth, or one image.", show_default=False
        ),
    ],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column with the probability of each class.")
    ] = False,
    classes: Classes = None,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Label a folder's images, as CSV with the columns path, label, problem and confidence.

    Example: vct107 predict model.npz photos/ > labels.csv
    """
    from vct107_bench.models.predict import predict
    from vct107_bench.utils.text import as_plain_csv, without_controls

    table = predict(
        model, folder, probabilities=probabilities, classes=classes, backbone=backbone, device=device
    )
    predictions = table.round(6).astype(object).where(table.notna(), None)
    if as_json:
        print(json.dumps(predictions.to_dict("records"), indent=1))
    else:
        header = [without_controls(name) for name in predictions.columns]
        print(as_plain_csv(header, predictions.to_numpy().tolist()), end="")


def monitor(
    model: AnyModel,
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A folder of new images, or a workspace.", show_default=False),
    ],
    period: Annotated[
        str | None, typer.Option(metavar="NAME", help="Test this period of a workspace, instead of its last.")
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Compare with this folder or workspace of earlier images. A model that fit did not make "
            "needs it, unless DATA is a workspace.",
        ),
    ] = None,
    reference_period: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Compare with this period, instead of the model's own or the first."
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The Hub name or folder that embeds that reference and DATA."),
    ] = None,
    classes: Classes = None,
    by_owner: Annotated[
        bool, typer.Option("--by-owner", help="Treat each folder in DATA as one photographer's images.")
    ] = False,
    budget: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Choose N images to label, from the drifted classes first."),
    ] = 0,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Rank a model's classes by how far new, unlabelled images have drifted from those that it learned.

    Example: vct107 monitor model.npz photos/ --budget 100
    """
    from vct107_bench.models.monitor import monitor
    from vct107_bench.results.blocks import print_blocks

    result = monitor(
        model,
        data,
        period=period,
        reference=reference,
        reference_period=reference_period,
        encoder=encoder,
        classes=classes,
        by_owner=by_owner,
        budget=budget,
        backbone=backbone,
        device=device,
    )
    if as_json:
        print(json.dumps([asdict(entry) for entry in result.classes], indent=1))
    else:
        print_blocks(result.report())


def export(
    model: AnyModel,
    out: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="A new folder, or a new .onnx file.", show_default=False),
    ],
    format: Annotated[
        Literal["transformers", "onnx"] | None,
        typer.Option(metavar="NAME", help="Write transformers or onnx. By default, onnx if OUT ends so."),
    ] = None,
    classes: Classes = None,
    backbone: MovedBackbone = None,
) -> None:
    """Write a model as a plain transformers folder or as ONNX, with its class names and preprocessing.

    Example: vct107 export model.npz my-classifier
    """
    from vct107_bench.models.exporting.export import export

    export(model, out, format=format, classes=classes, backbone=backbone)
    notice(f"Wrote {out}, which gives the model's scores and runs without vct107.")
