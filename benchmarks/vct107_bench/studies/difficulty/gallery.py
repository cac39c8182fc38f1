"""Write a gallery of the clearest images of each kind of difficulty, and a CSV file of all examples."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from vct107.utils.files import write_bytes
from vct107.utils.url_secrets import without_secrets
from vct107_bench.data.images import LabelledImages
from vct107_bench.difficulty import KINDS
from vct107_bench.results.blocks import Plot, wrapped
from vct107_bench.results.records import OF_PHOTOS
from vct107_bench.studies.difficulty.profile import DifficultyProfile, Floats, mean_where
from vct107_bench.utils.outputs import check_file
from vct107_bench.utils.text import as_plain_csv

_IMAGES_PER_KIND = 10
_HEADER = [
    "id",
    "label",
    "period",
    "kind",
    "depth_in_training",
    "depth_held_out",
    "held_out_accuracy",
    "origin",
]
# For each of `KINDS`: whether its depth is high (1) or low (-1), in training and when held out.
_DEPTH_SIGNS = dict(zip(KINDS, [(-1, -1), (1, -1), (-1, 1), (1, 1)], strict=True))


def write_examples(
    profile: DifficultyProfile, examples: LabelledImages, origins: Mapping[str, str], results: Path
) -> Path:
    """Write the CSV file and the gallery, and return the path that they share, without a suffix.

    `origins` has, by id, the file or URL that an image came from.
    """
    path = results / profile.first.study / f"{OF_PHOTOS}-{profile.first.stem}"
    _write_csv(profile, origins, path.with_suffix(".csv"))
    Plot(path.name, "", partial(_gallery_figure, profile, examples)).save(path.with_suffix(".png"))
    return path


def _write_csv(profile: DifficultyProfile, origins: Mapping[str, str], path: Path) -> None:
    """Write a row for each example. An existing file is only replaced if it has the same header."""
    examples = profile.examples
    rows = zip(
        examples.id,
        examples.label,
        examples.period,
        profile.kinds,
        _cells(profile.train_depth),
        _cells(profile.held_out_depth),
        _cells(mean_where(profile.correct, ~profile.is_trained)),
        [without_secrets(origins.get(image_id, "")) for image_id in examples.id],
        strict=True,
    )
    header = as_plain_csv(_HEADER, []).encode()
    check_file(path, "a list of examples", lambda content: content.startswith(header))
    write_bytes(path, as_plain_csv(_HEADER, rows).encode())


def _cells(values: Floats) -> list[float | str]:
    return ["" if np.isnan(value) else round(value, 3) for value in values.tolist()]


def _gallery_figure(profile: DifficultyProfile, examples: LabelledImages) -> Figure:
    """Draw a row of images for each kind, each with its label and its commonest held-out prediction."""
    more_lines = max(wrapped(label, 16).count("\n") for label in set(profile.examples.label))
    height = 6.4 + 2 * 0.14 * more_lines * len(KINDS)  # In inches. Each image has two names below it.
    figure = Figure(figsize=(1.15 * _IMAGES_PER_KIND, height), layout="constrained")
    figure.suptitle("The clearest of each kind: its label → what most networks say without it")
    index_of = {image_id: index for index, image_id in enumerate(examples.id)}
    panels = figure.subfigures(len(KINDS), 1, squeeze=False)[:, 0]
    for kind, panel in zip(KINDS, panels, strict=True):
        rows = _clearest_first(profile, kind)
        panel.suptitle(f"{kind} ({len(rows):,})", fontweight="bold")
        for column, row in enumerate(rows[:_IMAGES_PER_KIND], start=1):
            held_out_predictions = profile.predicted[~profile.is_trained[:, row], row]
            prediction = Counter(held_out_predictions).most_common(1)[0][0]
            axes = panel.add_subplot(1, _IMAGES_PER_KIND, column, xticks=[], yticks=[])
            axes.imshow(examples.image(index_of[profile.examples.id[row]]).resize((128, 128)))
            names = wrapped(profile.examples.label[row], 16), wrapped(prediction, 16)
            axes.set_xlabel("\n→ ".join(names), fontsize=8)
    return figure


def _clearest_first(profile: DifficultyProfile, kind: str) -> NDArray[np.intp]:
    """Return the indices of a kind's examples, starting with those whose two depths are most extreme."""
    rows = np.flatnonzero(profile.kinds == kind)
    train_sign, held_out_sign = _DEPTH_SIGNS[kind]
    clarity = train_sign * profile.train_depth[rows] + held_out_sign * profile.held_out_depth[rows]
    return rows[np.argsort(-clarity, kind="stable")]
