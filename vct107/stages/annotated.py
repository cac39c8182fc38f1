"""Lay out the annotators' work for the label stage, and turn their verdicts into outcomes."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, groupby
from typing import Any

from vct107.labels.aggregation import LabelAggregator
from vct107.labels.scorer import RelevanceScorer
from vct107.labels.verdict import id_in, image_key
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.labels.work_queue import WorkQueue
from vct107.labels.worklist import COLUMNS, PASSED_OVER, WORKLIST, AnnotationRules, Worklist
from vct107.maths import partition
from vct107.maths.partition import TEST, TRAIN, Candidate, lot
from vct107.maths.sized_split import SizedRules
from vct107.stages.base import BuildJob
from vct107.stages.candidates import Candidates
from vct107.store.cell import KEPT, PENDING, Cell, stage_table
from vct107.utils.console import count, some
from vct107.utils.scratch import Shelf
from vct107.workspace.ledger import Ledger, Sides

Row = dict[str, Any]
_Line = tuple[str, dict[str, Row]]  # A label, and by id the worklist's columns that say what is tested.

_LEFT_OUT = {"screened out": "screened_out", "too small": "class_too_small"}


def lay_out(
    job: BuildJob, cells: Sequence[Cell], log: VerdictLog, is_shared: Callable[[Row], bool]
) -> WorkQueue:
    """Write each cell's worklist, and index them.

    An image that `is_shared` with another cell gets no turn: a verdict there may reject it after its votes.
    """
    pool = Candidates(job, cells, "cluster")
    downloading = {cell.label for cell in cells if (record := cell.record("download")) and record.pending}
    rules = AnnotationRules.of(job.workspace, job.workspace.held_back, sorted(downloading))
    if isinstance(pool.rules, SizedRules):
        lines = _sized_lines(pool, pool.rules, partial(_still_in, job, log, rules, is_shared, pool.released))
    else:
        lines = _quota_lines(pool, pool.rules, cells)
    for label, line in lines:
        for cell in pool.cells_of[label]:
            described = {"cluster": ["cluster", "distance"], "collect": ["page_url", "attribution", "period"]}
            rows = cell.kept("cluster", download=["sha256"], **described).to_pylist()
            sides = _sides(cell, rows, pool.released)
            for place, row in enumerate(sorted(rows, key=lambda row: lot(job.recipe.seed, row["id"]))):
                row |= {"outcome": KEPT, "lot": place, "side": sides.get(row["id"])} | line.get(row["id"], {})
                if is_shared(row) or row["side"] == PASSED_OVER:
                    row["turn"] = None
            cell.write(WORKLIST, stage_table(rows, **COLUMNS), fingerprint="", photos_in=len(rows))
    return WorkIndex(job.workspace, log).rebuild(cells, rules, job.encoder_spec.key)


def _sides(cell: Cell, rows: list[Row], released: Sides) -> dict[str, str]:
    """Return by id the side of each of a cell's released images, and which a release has passed over."""
    sides = released.of_images(rows)
    if sides and cell.stamp(WORKLIST):
        earlier = cell.table(WORKLIST, ["id", "side"]).to_pylist()
        return {row["id"]: PASSED_OVER for row in earlier if row["side"] == PASSED_OVER} | sides
    return sides


def _quota_lines(pool: Candidates, rules: partition.Rules, cells: Sequence[Cell]) -> Iterator[_Line]:
    owners = (cell.kept("cluster", collect=["owner"])["owner"].drop_null().to_pylist() for cell in cells)
    photos_of = Counter(owner for of_cell in owners for owner in of_cell)
    owner_sides = pool.released.of_owners()
    for label in pool.cells_of:
        images = [image for of_cell in pool.of(label).values() for image in of_cell]
        line = partition.line_up(label, images, rules, pool.near, photos_of, owner_sides)
        yield label, {images[row].id: {"turn": turn} for turn, row in enumerate(line)}


def _sized_lines(
    pool: Candidates, rules: SizedRules, still_in: Callable[[Cell, list[Candidate]], list[Candidate]]
) -> Iterator[_Line]:
    """Split the images that are `still_in`. That test set is voted on, and reserves fill its gaps.

    Before any verdict that is all of them. Each later build plans again, and asks for more votes only where
    the images that have them no longer make a test set.
    """
    sizes: Counter[tuple[str, str]] = Counter()

    def hopeful(label: str) -> list[Candidate]:
        photos_in = pool.of(label)
        sizes.update((label, image.period) for images in photos_in.values() for image in images)
        return [image for cell, images in photos_in.items() for image in still_in(cell, images)]

    classes = Shelf((label, hopeful(label)) for label in pool.cells_of)
    split = pool.split_by_size(classes, rules)
    for label, images in classes.items():
        line: dict[str, Row] = {image.id: {"period_size": sizes[label, image.period]} for image in images}
        planned = [image.id for image, end in zip(images, split.outcomes[label], strict=True) if end == TEST]
        reserves = sorted(
            compress(images, split.reserves[label]), key=lambda p: (not p.voted, lot(rules.seed, p.id))
        )
        for turn, image_id in enumerate(planned + [image.id for image in reserves]):
            line[image_id] |= {"turn": turn, "planned": turn < len(planned)}
        yield label, line


def _still_in(
    job: BuildJob,
    log: VerdictLog,
    rules: AnnotationRules,
    is_shared: Callable[[Row], bool],
    released: Sides,
    cell: Cell,
    images: list[Candidate],
) -> list[Candidate]:
    """Return the images of a cell that no verdict has rejected, each marked if it has all its votes."""
    rows = cell.kept("cluster", download=["sha256"]).to_pylist()
    keys = [image_key(row["id"], row["sha256"]) for row in rows]
    sides = _sides(cell, rows, released)
    training = {key for key in keys if sides.get(id_in(key)) == TRAIN}
    unordered = Worklist(
        cell.label, cell.year, [keys], keys, test_order=[], planned=set(), parts=[], training=training
    )
    verdicts = log.in_effect(cell.label, cell.year, job.verdict_head[0])
    aggregator = LabelAggregator(unordered, verdicts, rules)
    rejected = {*filter(aggregator.has_verdict, keys)} - aggregator.drawn_from
    rejected |= aggregator.voted_down | aggregator.flagged
    return [
        image._replace(
            voted=key in aggregator.ballots,
            testable=not is_shared(row) and sides.get(image.id) != PASSED_OVER,
        )
        for image, row, key in zip(images, rows, keys, strict=True)
        if key not in rejected
    ]


def close_test_candidates(job: BuildJob, cells: Sequence[Cell]) -> None:
    """Enter the sides of a release in the worklists, and take all but its test images off the candidates.

    What the classifier rejected stays off, or its doubt would choose who fills a later gap. So does what a
    split that is sized to the data left out, which has no quota to fill.
    """
    for cell in cells:
        labelled = cell.table("label", ["id", "outcome"]).to_pylist()
        passed_over = {"unlikely"} if job.workspace.test_share is None else {"unlikely", KEPT}
        left_out = {row["id"]: PASSED_OVER for row in labelled if row["outcome"] in passed_over}
        sides = {row["id"]: row["side"] for row in cell.table("split", ["id", "side"]).to_pylist()}
        rows = cell.table(WORKLIST).to_pylist()
        for row in rows:
            row["side"] = sides.get(row["id"]) or row.get("side") or left_out.get(row["id"])
            if sides.get(row["id"]) != TEST:
                row["turn"] = None
        cell.write(WORKLIST, stage_table(rows, **COLUMNS), fingerprint="", photos_in=len(rows))
    with VerdictLog(job.workspace.store) as log:
        WorkIndex(job.workspace, log).refresh()


def outcomes(
    job: BuildJob, cells: Sequence[Cell], log: VerdictLog, work_queue: WorkQueue
) -> Iterator[list[Row]]:
    """Yield the rows of each cell, from the verdicts that there were when the build came to this stage."""
    scorer, head = RelevanceScorer(job.workspace, job.encoder_spec.key), job.verdict_head[0]
    ledger = Ledger(job.workspace).sides()
    for label, group in groupby(cells, lambda cell: cell.label):
        images = {cell: cell.kept(WORKLIST, worklist=["sha256"]).to_pylist() for cell in group}
        if reason := _LEFT_OUT.get(work_queue.status(label)):
            yield from ([row | {"outcome": reason} for row in rows] for rows in images.values())
            continue
        judged = [
            LabelAggregator(Worklist.read(c), log.in_effect(label, c.year, head), work_queue.rules)
            for c in images
        ]
        unlikely = scorer.unlikely(judged) if job.recipe.label.suggestions else set()
        is_partial = work_queue.status(label) == "screening" or label in work_queue.rules.held_back
        votes = not work_queue.falls_short(label)
        for rows, aggregator in zip(images.values(), judged, strict=True):
            sample, released = {*aggregator.sample} - unlikely, ledger.of("id", (row["id"] for row in rows))
            # Blind votes shield test candidates from the classifier. Where there are none, this does.
            is_unvoted = job.recipe.label.suggestions and work_queue.rules.agreement == 1
            candidates = {*aggregator.test_candidates()[0]} if is_unvoted else set()
            for row in rows:
                key = image_key(row["id"], row["sha256"])
                # A test set drawn from half of a cell's clusters would stay so for good.
                waits = (is_partial or bool(aggregator.rows)) and row["id"] not in released
                # A classifier that has learned more since a release must not thin out its test set.
                is_spared = key in candidates or released.get(row["id"]) == TEST
                is_unlikely, row["cleaned"] = key in unlikely and not is_spared, is_unvoted and not is_spared
                row |= _outcome(key, aggregator, waits or (votes and key in aggregator.wanted), is_unlikely)
                if key in aggregator.ballots:
                    row |= {"ballot": json.dumps(aggregator.ballots[key]), "sampled": key in sample}
            yield rows


def notes(work_queue: WorkQueue) -> list[str]:
    rules, said = work_queue.rules, []
    if out := [repr(label) for label in work_queue.classes if work_queue.status(label) == "screened out"]:
        said.append(
            f"Screening on {rules.screening_year} left out {count(len(out), 'class', 'classes')}: "
            f"{some(out)}. A higher label.keep_classes takes in the next best."
        )
    for label in (label for label in work_queue.classes if work_queue.status(label) == "too small"):
        years = some([f"{images:,} in {year}" for year, images in work_queue.short_years(label).items()])
        said.append(
            f"Dropped class '{label}': it has too few photos ({years}). A year needs {rules.test_per_year} "
            f"to test and {rules.min_train_per_year} to train. Lower those in [split], or change periods."
        )
    return said


def _outcome(key: str, aggregator: LabelAggregator, waits: bool, unlikely: bool) -> Row:
    if not aggregator.has_verdict(key):
        return {"outcome": PENDING}
    if key not in aggregator.accepted:
        return {"outcome": "not_the_class" if aggregator.seen.get(key) is False else "beyond_cut"}
    if waits:
        return {"outcome": PENDING}
    if key in aggregator.voted_down:
        return {"outcome": "voted_down"}
    if key in aggregator.ballots:
        return {"outcome": KEPT, "label_basis": "agreed"}
    if key in aggregator.seen or key in aggregator.votes:
        return {"outcome": KEPT, "label_basis": "seen"}
    return {"outcome": "unlikely"} if unlikely else {"outcome": KEPT, "label_basis": "inferred"}
