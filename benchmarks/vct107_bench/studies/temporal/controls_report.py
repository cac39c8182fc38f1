"""The report of the verdict on ageing, and of the controls behind it."""

from collections.abc import Iterator, Sequence
from typing import Literal

from vct107.utils.console import count, some
from vct107_bench.ageing.losses import LOSSES
from vct107_bench.results.blocks import Answer, Block, Heading, Table, Terms, points, with_interval
from vct107_bench.results.glossary import metric_terms
from vct107_bench.results.records import ResultRecord
from vct107_bench.studies.temporal.protocols import CONTROLS

_STEPS = {
    "raw": "none: split at random",
    "owners_apart": "owners kept apart",
    "copies_removed": "and copies removed",
    "matched": "and training sets matched",
}
_FIRST_VERSION_WITH_A_VERDICT = 3
_TONES: dict[str, Literal["good", "bad"]] = {"stable": "good", "ageing": "bad"}
_NOTE = (
    "A linear probe is a simple classifier on a fixed pretrained network. Points are percentage points of "
    "accuracy, in which each class weighs the same, and a loss below 0 is a gain. In brackets is the 95% "
    "interval."
)
_STEP_TERMS = {
    "owners kept apart": "No photographer or other source has images in both training and test.",
    "copies removed": "An image that nearly repeats an earlier one is left out.",
    "training sets matched": "The two periods' models get as many images, of as many owners.",
}


def report(records: Sequence[ResultRecord]) -> Iterator[Block]:
    """Yield each record's verdict, and then the losses under each control."""
    for record in records:
        yield Heading(f"Is it ageing? {record.dataset}, {record.backbone}")
        if record.protocol_version < _FIRST_VERSION_WITH_A_VERDICT:
            yield from _drops(record)
            continue
        yield Answer(
            record.details["finding"], _NOTE, _TONES.get(record.details.get("verdict", ""), "unsure")
        )
        if record.details["controls"]:
            yield from _controls(record)


def _controls(record: ResultRecord) -> Iterator[Block]:
    details, rows = record.details, []
    for step, losses in details["controls"].items():
        # Only the last step's intervals are valid: before it, images that are alike count as independent.
        intervals = [losses[name]["interval"] if step == "matched" else None for name in LOSSES]
        values = [losses[name]["value"] for name in LOSSES]
        rows.append([_STEPS[step], *map(with_interval, values, intervals)])
    yield Table(["control", *map(CONTROLS.column, LOSSES)], rows)
    yield metric_terms(CONTROLS, LOSSES)
    yield Terms(_STEP_TERMS)
    yield (
        f"These are points of balanced accuracy. The probes, of up to {record.settings['shots']:,} images a "
        f"class, are cross-validated on {count(details['photos'], 'image')} of the classes that both periods "
        f"have, of which {details['copies']:,} are copies."
    )
    if details.get("recoverable_loss", {}).get("interval"):
        yield "The 95% intervals count the drawing of both the test and the training owners."
    if details["too_few_owners"]:
        yield f"Left out, for having under two owners in a period: {some(details['too_few_owners'])}."
    if details["ownerless"]:
        yield f"Each of {count(details['ownerless'], 'image')} without an owner counts as another person's."


def _drops(record: ResultRecord) -> Iterator[Block]:
    """Yield what a record of an earlier protocol holds: the drop of a ridge probe under each control."""
    yield Answer("This record has no verdict. For one, run `vct107 bench temporal` again.", tone="unsure")
    rows = [
        [name.removeprefix("drop_").replace("_", " "), points(value)]
        for name, value in record.metrics.items()
        if name.startswith("drop_")
    ]
    if rows:
        yield Table(["control", "drop of a ridge probe, in points"], rows)
