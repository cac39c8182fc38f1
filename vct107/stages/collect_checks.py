"""Say what is wrong with a collection, or will disappoint, before any image is fetched."""

import posixpath
import sqlite3
from itertools import product

from vct107.sources.manifest import Manifest
from vct107.stages.base import BuildJob
from vct107.stages.collect_sort import Sorted, reasons_in
from vct107.stages.screening import HeldBack
from vct107.store.cell import Cell
from vct107.store.packs import ImagePacks
from vct107.utils.console import count, notice, shell_word, some
from vct107.utils.errors import InputError
from vct107.utils.periods import years_in
from vct107.utils.url_secrets import public_id
from vct107.workspace.census import Census
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import RECIPE_FILE, Recipe

_DATE_BASES = {"folder": "folders", "exif": "EXIF", "name": "file names"}


def check(rows: sqlite3.Connection, workspace: WorkspaceFolder, first_time: bool) -> None:
    """Refuse a source of which nothing can be used: the recipe or the manifest is then wrong."""
    at_hand = "coalesce(stamp, embedding_row) IS NOT NULL OR path IS NULL"
    kept, found, path = rows.execute(f"SELECT count(*), sum({at_hand}), min(path) FROM kept").fetchone()
    if not kept:
        first, last = rows.execute("SELECT min(year), max(year) FROM rejected").fetchone()
        nothing = "the searches found nothing" if workspace.recipe.source.searches else "it is empty"
        reasons = ", ".join(f"{n:,} {reason}" for reason, n in reasons_in(rows).items()) or nothing
        years = f" Its photos are from {first} to {last}." if first else ""
        advice = "Set periods, and classes if you list them, to match it."
        if first and not workspace.recipe.source.searches:
            advice += f' With periods = "auto", its dates decide. By year, it has:\n\n{_by_year(rows)}'
        raise InputError(
            f"{workspace.root / RECIPE_FILE}: no photo of the source can be used ({reasons}).{years} {advice}"
        )
    if not found and first_time:
        folder = workspace.recipe.source.base_folder(workspace.root)
        raise InputError(
            f"None of the manifest's pictures exists, such as {folder / path}. "
            "Correct the paths: a relative one starts at the manifest's folder, or at source.image_folder."
        )
    source = workspace.recipe.source
    if isinstance(source, Manifest):
        query = "SELECT id, min(owner), max(owner) FROM kept GROUP BY id HAVING min(owner) != max(owner)"
        if contested := rows.execute(query).fetchone():
            image_id, one, other = contested
            raise InputError(
                f"{source.location(workspace.root)}: the id {image_id!r} has two owners, {one!r} and "
                f"{other!r}. An id names one photo across all labels: make ids unique, or drop the column."
            )


def _by_year(rows: sqlite3.Connection) -> str:
    counts = rows.execute("SELECT label, year, count(*) FROM rejected WHERE year GROUP BY 1, 2").fetchall()
    census = Census(sorted({str(year) for _, year, _ in counts}))
    for label, year, n in counts:
        census.by_year[label, year] = census.by_period[label, str(year)] = n
    return census.table()


def notes(found: Sorted, dates: dict[str, int]) -> list[str]:
    """Return what `status` and the data card must say of the collection."""
    said = [*found.request.notes]
    if written_off := [*dict.fromkeys(found.request.written_off)]:
        said.append(
            f"Searches that kept failing were written off: {some(written_off)}. --ask-again takes them up."
        )
    if held_back := found.held_back.labels:
        said.append(
            f"Searched in {found.held_back.screening_year} alone, unless screening chooses them: "
            f"{count(len(held_back), 'class', 'classes')}."
        )
    if dates:
        counts = (f"{dates.get(basis, 0):,} from {name}" for basis, name in _DATE_BASES.items())
        said.append(f"Dates: {', '.join(counts)}.")
    if found.choice:
        said.append(f"The periods were chosen from the dates: {', '.join(found.periods)}.")
        if unsettled := [period for period in found.periods if period not in found.choice.settled]:
            said.append(
                f"Too small to compare so far, and free to change as the data grows: {some(unsettled)}."
            )
    return said


def check_what_is_gone(rows: sqlite3.Connection, job: BuildJob) -> None:
    """Tell of the images that the source no longer lists. Call it before the cells are written anew.

    Rows leave a table only when someone edits it. But a folder also vanishes when its disk is not mounted, so
    once there is a release, a whole folder or class that has gone stops the build.
    """
    gone = _gone(rows, job)
    if len(gone) > 1 and _may_be_unmounted(job):
        listed = rows.execute("SELECT label, path FROM kept UNION ALL SELECT label, path FROM rejected")
        emptied = {_place(job, label, path) for (label, _), path in gone.items()}
        emptied -= {_place(job, label, path) for label, path in listed}
        if emptied and not job.accepts_loss("folders"):
            raise InputError(
                f"The source no longer has any image of {some(sorted(map(repr, emptied)))}, and the release "
                f"would lose {count(len(gone), 'image')}. If a disk is not mounted, mount it. To go on "
                f"without them, run `vct107 build {shell_word(job.workspace.root)} --accept-loss`."
            )
    _say(
        f"the source no longer lists {count(len(gone), 'photo')}, which the release loses, under the labels",
        sorted({repr(label) for label, _ in gone}),
    )


def _gone(rows: sqlite3.Connection, job: BuildJob) -> dict[tuple[str, str], str | None]:
    """Return, by label and id, the path of each collected image that the source no longer lists at all."""
    gone: dict[tuple[str, str], str | None] = {}
    for cell in job.workspace.cells():
        query = "SELECT id FROM kept WHERE label = ? AND year = ?"
        now = {image_id for (image_id,) in rows.execute(query, (cell.label, cell.year))}
        gone |= {
            (cell.label, i): path
            for i, path in _paths_in(cell).items()
            if i not in now and public_id(i) not in now
        }
    if not gone:
        return {}
    listed = rows.execute("SELECT id FROM kept UNION ALL SELECT id FROM rejected")
    unlisted = {image_id for _, image_id in gone if not job.tombstones.cover({"id": image_id})}
    unlisted.difference_update(image_id for (image_id,) in listed)
    return {key: path for key, path in gone.items() if key[1] in unlisted}


def _paths_in(cell: Cell) -> dict[str, str | None]:
    """Return the path of each image that a cell had, by id.

    If the cell's own table was damaged, its packs still know what it had.
    """
    if cell.record("collect"):
        return dict(zip(*cell.kept("collect", collect=["path"]).to_pydict().values(), strict=True))
    ids = {*cell.table("download", ["id"])["id"].to_pylist()} if cell.record("download") else set()
    return {arrival.id: arrival.origin for arrival in ImagePacks(cell).all_arrivals() if arrival.id in ids}


def _place(job: BuildJob, label: str, path: str | None) -> str:
    """Return what vanishes as a whole: an image's folder, or in a dataset its class."""
    return posixpath.dirname(path) if job.recipe.source.kind == "folder" and path else label


def _may_be_unmounted(job: BuildJob) -> bool:
    return job.recipe.source.kind in {"folder", "huggingface"} and bool(job.workspace.read_state("export"))


def advise(rows: sqlite3.Connection, recipe: Recipe, found: Sorted) -> None:
    """Say now what would otherwise come as a surprise after hours of embedding."""
    rejected = reasons_in(rows)
    if "coarse_date" in rejected:
        notice(
            f"collect: {count(rejected['coarse_date'], 'photo')} left out, with a date too coarse for the "
            "periods. Whole years as periods would take them."
        )
    if ownerless := rows.execute("SELECT count(*) FROM kept WHERE owner IS NULL").fetchone()[0]:
        notice(f"collect: no owner is known for {count(ownerless, 'photo')}, so each is its own owner.")
    if "over_quota" in rejected:
        notice(
            f"collect: {count(rejected['over_quota'], 'photo')} left out. Raise source.per_year to take them."
        )
    differing = rows.execute(
        "SELECT DISTINCT r.id FROM rejected r JOIN kept k USING (label, id) WHERE r.outcome = 'repeated' "
        "AND (r.path IS NOT k.path OR r.url IS NOT k.url OR r.uploaded != k.uploaded)"
    )
    _say(
        "the first row is kept of ids that are repeated with another file or date",
        [repr(i) for (i,) in differing],
    )
    if not recipe.is_fetched:
        _advise_on_counts(rows, recipe, years_in(found.periods), found.held_back)


def _advise_on_counts(
    rows: sqlite3.Connection, recipe: Recipe, years: list[int], held_back: HeldBack
) -> None:
    found = {
        (label, year): n
        for label, year, n in rows.execute("SELECT label, year, count(*) FROM kept GROUP BY 1, 2")
    }
    labels = [entry.name for entry in recipe.classes] or sorted({label for label, _ in found})
    images = {cell: found.get(cell, 0) for cell in product(labels, years) if not held_back.covers(*cell)}
    if recipe.source.searches and (quota := recipe.source.per_year):
        short = [f"{label!r} in {year} ({n:,})" for (label, year), n in images.items() if n < quota]
        _say(
            f"{len(short):,} of {count(len(images), 'search', 'searches')} fell short of {quota:,} photos",
            short,
        )
    if recipe.split.test_share or rows.execute("SELECT count(released_side) FROM kept").fetchone()[0]:
        return
    needed = recipe.split.test_per_year + recipe.split.min_train_per_year
    _say(
        f"classes with under {needed} photos (split.test_per_year + split.min_train_per_year) in some year "
        "will be dropped",
        [*dict.fromkeys(repr(label) for (label, _), n in images.items() if n < needed)],
    )


def _say(message: str, examples: list[str]) -> None:
    if examples:
        notice(f"collect: {message}: {some(examples)}.")
