"""The export stage writes the release.

It first enters the images in the ledger, the lasting record of each one's split. The `funnel`
counts what each earlier stage kept and rejected, for the data card.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vct107.labels.aggregation import Ballot
from vct107.labels.agreement_report import AgreementReport, CellVotes
from vct107.maths.agreement import Stratum
from vct107.release import card_edits
from vct107.release.croissant import keys_lacking
from vct107.release.labels import numbered_labels
from vct107.release.provenance import Provenance
from vct107.release.rows import holds_secrets, released_rows
from vct107.stages.annotated import close_test_candidates
from vct107.stages.base import BuildJob, Records, RunCells, Stage, StageStatus, chain
from vct107.stages.corrected import file_under_new_labels
from vct107.store.cell import Cell
from vct107.store.funnel import Funnel, StageCounts
from vct107.utils.console import count, notice
from vct107.utils.errors import Vct107Error
from vct107.utils.files import digest
from vct107.utils.periods import years_of
from vct107.workspace.ledger import Ledger
from vct107.workspace.other_columns import COLUMNS_FILE, write_columns
from vct107.workspace.recipe import TEST_SHARE
from vct107.workspace.release_index import Release

_VERSION = 3  # Part of the fingerprint: raising it makes every release out of date.
# The next build writes a release of an earlier edition again. The first had no checksum, named the annotators
# and published URLs' secrets. It counts as built meanwhile, unless it holds such a secret.
_EDITION = 2


class ExportStage(Stage):
    """This stage writes the release from the images that the split kept."""

    name = "export"

    def status(self, job: BuildJob, before: StageStatus, funnel: Funnel) -> StageStatus:
        state = _valid_state(job, before.records, funnel) if before.counts.done else None
        if state is None:
            return StageStatus(StageCounts(False, before.counts.kept, pending=before.counts.kept), {})
        return StageStatus(StageCounts(True, before.counts.kept, kept=state["photos"]), {})

    def update(self, job: BuildJob, before: StageStatus, funnel: Funnel, run_cells: RunCells) -> bool:
        if self.status(job, before, funnel).counts.done and not _is_due_again(job):
            _new_labels(job, before.records)  # A repair may have deleted what their cells held of them.
            return False
        _run(job, before.records, funnel)
        return True

    def conclude(self, job: BuildJob) -> None:
        notice(f"The release is in {job.workspace.release}")


STAGE = ExportStage()


def _valid_state(job: BuildJob, inputs: Records, funnel: Funnel) -> dict[str, Any] | None:
    """Return the record of the last export, if that is of this split and its files are all there."""
    state = job.workspace.read_state("export")
    if state is None or state["fingerprint"] != _fingerprint(job, inputs, funnel):
        return None
    if state.get("edition") != _EDITION and any(map(holds_secrets, inputs)):
        return None
    paths = [job.workspace.release / name for name in state["files"]]
    if state.get("other_columns"):
        paths.append(job.workspace.store / COLUMNS_FILE)
    if not all(path.is_file() for path in paths):
        return None
    # Git or a copy may have put an older index or card in their place.
    release = Release.read_own(job.workspace.release)
    if (release.paths, release.labels) != (state["files"], state["labels"]):
        return None
    data_paths, of_format_1 = (file.path for file in release.files), state.get("edition") != _EDITION
    return state if card_edits.is_current(job.workspace, data_paths, of_format_1=of_format_1) else None


def _run(job: BuildJob, inputs: Records, funnel: Funnel) -> None:
    from vct107.release.writer import write_release  # It imports `datasets`, which takes a second.

    if not (cells := [cell for cell, record in inputs.items() if record.kept]):
        raise Vct107Error(why_empty(funnel))
    for_ledger = {"collect": ["owner"], "download": ["sha256"], "split": ["side"]}
    Ledger(job.workspace).add((cell.kept("split", **for_ledger) for cell in cells), job.recipe.seed)
    origin = job.workspace.read_state("origin") if job.recipe.is_fetched else None
    present = {cell.label for cell in cells} | _new_labels(job, inputs)
    labels = origin["labels"] if origin else _labels(job, present)
    annotated_here = job.recipe.label.mode == "annotate" and not origin
    checks = _report(cells) if annotated_here else None
    provenance = Provenance(
        job.recipe,
        job.encoder_spec,
        funnel,
        labels,
        job.workspace.periods,
        inherited_id=origin["id"] if origin else None,
        checks=checks,
        is_corrected=bool(job.corrections.changes),
        has_own_split=job.workspace.has_own_split,
        without_images=sum(cell.kept("split", download=["width"])["width"].null_count for cell in cells),
    )
    if annotated_here:
        close_test_candidates(job, cells)

    def rows_of(period: str, side: str) -> Iterator[pa.Table]:
        published = job.recipe.export.columns
        return (
            released_rows(cell, period, side, published) for cell in cells if cell.year in years_of(period)
        )

    others = (cell.kept("split", collect=["other_columns"]) for cell in cells)
    other_columns = write_columns(job.workspace.store, others)
    release, facts = write_release(job.workspace, rows_of, funnel["split"].kept, provenance)
    if release.pixels:
        _warn_of_licenses(facts.licenses)
    if lacking := keys_lacking(job.recipe, facts.licenses):
        notice(
            f"export: before you publish it, set {', '.join(lacking)} in [export], for its Croissant file."
        )
    state = {
        "edition": _EDITION,
        "fingerprint": _fingerprint(job, inputs, funnel),
        **provenance.as_json(),
        "photos": sum(file.rows for file in release.files),
        "files": release.paths,
        "other_columns": other_columns,
    }
    job.workspace.write_state("export", state)


def _new_labels(job: BuildJob, inputs: Records) -> set[str]:
    """File the relabelled images under their new labels, and return those."""
    return file_under_new_labels(job, [*inputs]) if job.corrections.changes else set()


def _is_due_again(job: BuildJob) -> bool:
    """Tell whether a release that is up to date must be written again all the same."""
    return job.options.renumber or (job.workspace.read_state("export") or {}).get("edition") != _EDITION


def _labels(job: BuildJob, present: set[str]) -> list[str]:
    return sorted(present) if job.options.renumber else numbered_labels(job.workspace, present)


def why_empty(funnel: Funnel) -> str:
    """Return why a build whose split kept no image writes no release."""
    name, counts = next((name, counts) for name, counts in funnel.items() if not counts.kept)
    if "class_too_small" in counts.rejected:
        return (
            "No class has enough photos in every year, so no release was written. Lower split.test_per_year "
            f"or split.min_train_per_year, set split.test_share = {TEST_SHARE} instead of them, or change "
            "periods; `status` names each class and year."
        )
    return f"No photo is left after the {name} stage ({counts}), so no release was written."


def _fingerprint(job: BuildJob, inputs: Records, funnel: Funnel) -> str:
    # The card quotes the recipe and the counts of every stage.
    counts = {name: stage.as_json() for name, stage in funnel.items()}
    return digest(_VERSION, chain(inputs), job.recipe.model_dump(exclude_defaults=True), counts)


def _report(cells: list[Cell]) -> AgreementReport:
    classes = defaultdict(list)
    for cell in cells:
        voted = cell.table("label", ["ballot", "sampled"]).drop_null().to_pydict()
        ballots = [Ballot.from_json(ballot) for ballot in voted["ballot"]]
        sample = list(compress(ballots, voted["sampled"]))
        images = cell.kept("split", split=["side"], label=["label_basis"])
        unchecked = images.filter((pc.field("side") == "train") & (pc.field("label_basis") != "agreed"))
        stratum = Stratum(unchecked.num_rows, len(sample), sum(not ballot.agreed for ballot in sample))
        classes[cell.label].append(CellVotes(Counter(ballots).items(), stratum))
    return AgreementReport.of(classes)


def _warn_of_licenses(licenses: Mapping[str | None, int]) -> None:
    if n := sum(n for name, n in licenses.items() if name is None or "all rights reserved" in name.lower()):
        notice(
            f"export: the release holds the pixels of {count(n, 'photo')} with no licence to share. "
            "Publish it only if you have the right."
        )
