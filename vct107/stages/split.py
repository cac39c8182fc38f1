"""The split stage draws each class's test images, and keeps training apart from them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from vct107.labels.review import struck_before_the_split
from vct107.maths.partition import TEST, TRAIN, Candidate, Partition, Rules, Shortfall
from vct107.maths.quota_split import partition
from vct107.maths.sized_split import SizedRules, SizedSplit
from vct107.stages.base import BuildJob, StageOutput, TableStage
from vct107.stages.candidates import Candidates
from vct107.stages.corrected import CorrectedSplit
from vct107.stages.readiness import prepare_to_split
from vct107.store.cell import KEPT, PENDING, Cell, stage_table
from vct107.store.funnel import add_up
from vct107.store.reasons import JUDGED_WRONG, REASONS
from vct107.utils.console import Advance, count, some
from vct107.utils.scratch import Shelf
from vct107.workspace.ledger import Ledger, Sides

_YEARS_NAMED = 4


def _settings(job: BuildJob) -> object:
    recipe = job.recipe
    # The ledger's rows are no input: they grow only by what this stage decided.
    ledger = Ledger(job.workspace).number
    split = recipe.split.model_dump(exclude_none=True)
    settings = split, recipe.dedup.leak_threshold, recipe.periods, recipe.seed, ledger
    return (*settings, job.corrections.fingerprint) if job.corrections else settings


def _run(job: BuildJob, cells: Sequence[Cell], advance: Advance) -> Iterator[StageOutput]:
    pool = Candidates(job, cells, "label")
    rules, cells_of = pool.rules, pool.cells_of
    classes = Shelf(
        (label, [image for cell, found in pool.of(label).items() for image in _testable(job, cell, found)])
        for label in cells_of
    )
    if isinstance(rules, SizedRules):
        sized = pool.split_by_size(classes, rules)
        outcomes, notes_of = sized.outcomes, {cells[0].label: _sized_notes(job, sized, bool(pool.released))}
    else:
        rules = replace(rules, struck={(c.label, c.year): _struck(c, pool.released) for c in cells})
        result = partition(classes, rules, pool.near, pool.released.of_owners())
        outcomes = result.outcomes
        notes_of = {
            label: _notes(label, result, group, rules, released=bool(pool.released))
            for label, group in cells_of.items()
        }
    corrected = CorrectedSplit(job, classes, outcomes)
    notes_of[cells[0].label] += _seed_notes(job) + _review_notes(job, pool.released)
    notes_of[cells[0].label] += corrected.notes(_test_images_judged_out(cells, pool.released))
    for label, group in cells_of.items():
        ends, notes = list(zip(classes[label], outcomes[label], strict=True)), notes_of.get(label, [])
        for cell in group:
            rows = [
                {"id": image.id}
                | ({"outcome": KEPT, "side": end} if end in {TRAIN, TEST} else {"outcome": end})
                | corrected.changes.get((label, image.id), {})
                for image, end in ends
                if image.year == cell.year
            ]
            yield StageOutput(cell, _table(rows), notes if cell is group[0] else ())
            advance(len(rows))


def _struck(cell: Cell, released: Sides) -> int:
    """Return how many of a cell's released training images a review or the classifier has rejected since."""
    return _rejected_since(cell, released, TRAIN, {"not_the_class", "unlikely"})


def _test_images_judged_out(cells: Sequence[Cell], released: Sides) -> int:
    """Return how many released test images later verdicts have taken out, as by a change in History."""
    return sum(_rejected_since(cell, released, TEST, {*JUDGED_WRONG, "flagged"}) for cell in cells)


def _rejected_since(cell: Cell, released: Sides, side: str, reasons: set[str]) -> int:
    if not released:
        return 0
    rows = cell.table("label", ["id", "outcome"]).to_pylist()
    ids = [row["id"] for row in rows if row["outcome"] in reasons]
    return [*released.of("id", ids).values()].count(side)


def _table(rows: list[dict[str, Any]]) -> pa.Table:
    """Return a cell's table. It has `new_label` and `new_topic` only if an image was relabelled."""
    columns = ["side", "new_label", "new_topic"] if any("new_label" in row for row in rows) else ["side"]
    return stage_table(rows, **dict.fromkeys(columns, pa.string()))


def _testable(job: BuildJob, cell: Cell, images: list[Candidate]) -> list[Candidate]:
    """Mark the candidates that may be test images.

    Where there are blind votes, only images that passed them may be tested on. Without them, only those
    that were drawn before the classifier cleaned the rest.
    """
    if job.recipe.label.mode == "trusted":
        return images
    if job.recipe.label.agreement == 1:
        cleaned = cell.kept("label", label=["cleaned"])["cleaned"].to_pylist()
        return [image._replace(testable=not yes) for image, yes in zip(images, cleaned, strict=True)]
    bases = cell.kept("label", label=["label_basis"])["label_basis"].to_pylist()
    return [image._replace(testable=basis == "agreed") for image, basis in zip(images, bases, strict=True)]


def _sized_notes(job: BuildJob, split: SizedSplit, released: bool) -> list[str]:
    def named(strata: list[tuple[str, str]]) -> str:
        return some([f"'{label}' in {period}" for label, period in strata])

    notes = []
    if job.workspace.has_own_split:
        notes.append("The source's own split is kept.")
        if job.recipe.split.sets_quotas:
            notes[-1] += " The quotas of [split] do not apply to it."
        if split.sharing_owners:
            notes.append(f"It has test images whose owners also train: {named(split.sharing_owners)}.")
    else:
        if split.parted:
            notes.append(
                f"Split image by image, with an owner on both sides: {named(split.parted)}. There were too "
                "few owners to keep apart, or an earlier release had placed the images. Accuracy within such "
                "a period may come partly from recognising the owner."
            )
        if others := sorted({*split.sharing_owners} - {*split.parted}):
            notes.append(f"Test images whose owner trains in another class or period: {named(others)}.")
    advice = " What was released keeps its side; --resplit draws afresh." if released else ""
    for side, strata in (("test", split.untested), ("training", split.untrained)):
        if strata:
            notes.append(f"There are no {side} images of {named(strata)}.{advice}")
    return notes


def _notes(label: str, result: Partition, cells: Sequence[Cell], rules: Rules, released: bool) -> list[str]:
    if short := result.short_of_test.get(label):
        years = _some([f"{year.test} in {year.year}" for year in short])
        return [
            f"Class '{label}' has fewer than {rules.test_per_year} test photos ({years}), because what was "
            "released for training stays there. Build with --resplit to draw the split afresh."
        ]
    labelled = add_up(record.outcomes for cell in cells if (record := cell.record("label")))
    if not (short := result.dropped.get(label)) or labelled.keys() & {"screened_out", "class_too_small"}:
        return []  # The label stage tells of those.
    if PENDING in labelled:
        return [f"Left out class '{label}' for now: {count(labelled[PENDING], 'photo')} of it lack verdicts."]
    needed = rules.test_per_year + rules.min_train_per_year
    years = _some(
        [
            f"{year.year} has {count(year.photos, 'photo')}"
            + (f", which give {year.test} to test and {year.train} to train" if year.photos >= needed else "")
            for year in short
        ]
    )
    note = (
        f"Dropped class '{label}': {years}. A year needs {rules.test_per_year} to test and "
        f"{rules.min_train_per_year} to train. Lower split.test_per_year or split.min_train_per_year, "
        "or change periods."
    )
    if any(year.photos >= needed for year in short):
        note += " Keeping test and training apart cost the rest: see "
        if rules.owner_disjoint:
            note += "split.owner_disjoint and "
        note += "dedup.leak_threshold"
        note += ", or build with --resplit." if released else "."
    return [note + _earlier_losses(cells, short)]


def _seed_notes(job: BuildJob) -> list[str]:
    if (first := Ledger(job.workspace).seed) in {None, job.recipe.seed}:
        return []
    return [
        f"Released photos keep the sides that seed {first} gave them, so seed {job.recipe.seed} decides "
        "only for new ones. Build with --resplit to draw the split afresh."
    ]


def _review_notes(job: BuildJob, released: Sides) -> list[str]:
    if not (struck := struck_before_the_split(job.workspace.store, released)):
        return []
    return [
        f"Reviewers struck {count(struck, 'photo')} that a model doubted, and that this split could have "
        "tested on. The test set lacks such hard cases, which flatters every model."
    ]


def _earlier_losses(cells: Sequence[Cell], short: Sequence[Shortfall]) -> str:
    """Name the stage at fault, where one took more images from the short years than it left."""
    lost: Counter[str] = Counter()
    for cell in cells:
        for stage in ("download", "embed", "dedup", "cluster", "label"):
            if cell.year in {year.year for year in short} and (record := cell.record(stage)):
                lost.update({reason: n for reason, n in record.outcomes.items() if reason in REASONS})
    for reason, n in lost.most_common(1):
        if n > sum(year.photos for year in short):
            setting = f" (see {REASONS[reason].setting})" if REASONS[reason].setting else ""
            return f" Before the split, those years lost {count(n, 'photo')} as {reason}{setting}."
    return ""


def _some(years: list[str]) -> str:
    named = years[:_YEARS_NAMED]
    if more := len(years) - len(named):
        named.append(f"{count(more, 'more year')} short")
    return "; ".join(named)


STAGE = TableStage("split", "workspace", 1, _settings, _run, get_ready=prepare_to_split)
