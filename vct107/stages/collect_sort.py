"""Sort a source's rows into those that are kept, each with its period, and those that are rejected."""

import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from vct107.maths.auto_periods import Choice, choose_periods, extend_periods, whole_units
from vct107.maths.partition import lot
from vct107.sources.base import Photo, Request, credit
from vct107.sources.public import public_photo
from vct107.stages.base import BuildJob
from vct107.stages.collect_ids import keep_ids_of_moved_files
from vct107.stages.screening import HeldBack, to_hold_back
from vct107.store.cell import KEPT, stage_table
from vct107.store.tombstones import stand_in
from vct107.utils.console import notice
from vct107.utils.periods import Calendar, years_in
from vct107.workspace.ledger import Ledger
from vct107.workspace.recipe import TEST_SHARE

_COLUMNS = {name: pa.string() for name in Photo._fields if name not in {"id", "fault"}}
_COLUMNS |= {"year": pa.int32(), "period": pa.string()}
_NAMES = ["id", "outcome", *_COLUMNS]
_VALUES = f"VALUES ({', '.join('?' * len(_NAMES))})"
_FIELDS = ", ".join(Photo._fields)

SCHEMA = stage_table([], **_COLUMNS).schema
# Any other outcome is a fault that the source found.
SORTING_OUTCOMES = {
    KEPT,
    "unlisted_label",
    "no_date",
    "coarse_date",
    "outside_periods",
    "repeated",
    "over_quota",
    "over_owner_cap",
}


class Sorted(NamedTuple):
    """Hold what sorting found, beside the tables `kept` and `rejected`."""

    photos_in: int
    periods: list[str]
    choice: Choice | None  # How "auto" came to those periods.
    request: Request  # With what the source had to say.
    held_back: HeldBack


def sort_into(
    rows: sqlite3.Connection, job: BuildJob, photos_for: Callable[[Request], Iterable[Photo]] | None = None
) -> Sorted:
    """Put each of the source's images, or those of `photos_for`, into a new table `kept` or `rejected`.

    A nameless SQLite database spills to disk, so memory does not grow with the source.
    """
    recipe, held_back = job.recipe, to_hold_back(job.workspace)
    sorter = _Sorter(rows, job, held_back)
    request = Request(
        job.workspace.root,
        searches={entry.name: entry.search or entry.name for entry in recipe.classes},
        years=years_in(recipe.listed_periods),
        net=recipe.net,
        tombstones=job.tombstones,
        is_full=sorter.is_full,
        write_off=job.options.write_off,
        ask_again=job.options.ask_again,
        from_format_1=job.workspace.from_format_1,
    )
    photos, periods, choice = (photos_for or recipe.source.photos)(request), recipe.listed_periods, None
    photos = (public_photo(photo, request) for photo in photos if not held_back.covers_photo(photo))
    if not (recipe.source.searches or recipe.is_fetched):  # A search goes on only while its cell has room.
        rows.execute(f"CREATE TABLE found ({_FIELDS})")
        rows.executemany(f"INSERT INTO found VALUES ({', '.join('?' * len(Photo._fields))})", photos)
        keep_ids_of_moved_files(rows, job)
        _pass_over_sides_in_format_1(rows, job)
        if not periods:
            periods, choice = _periods_from_data(rows, job)
        photos = _in_turn(rows, job)
    calendar, photos_in = Calendar(periods), 0
    for photo in photos:
        sorter.add(photo, calendar)
        photos_in += 1
    rows.execute("DROP TABLE IF EXISTS found")
    rows.execute("CREATE INDEX cells ON kept (label, year, id)")
    if not recipe.listed_periods:  # A period that was chosen earlier may have lost its images.
        in_use = {period for (period,) in rows.execute("SELECT DISTINCT period FROM kept")}
        periods = [period for period in periods if period in in_use]
    return Sorted(photos_in, periods, choice, request, held_back)


def reasons_in(rows: sqlite3.Connection) -> dict[str, int]:
    return dict(rows.execute("SELECT outcome, count(*) FROM rejected GROUP BY 1"))


def cell_tables(rows: sqlite3.Connection) -> Iterator[tuple[str, int, pa.Table]]:
    """Yield the label, the year and the kept rows of each cell."""
    for label, year in rows.execute("SELECT DISTINCT label, year FROM kept ORDER BY 1, 2").fetchall():
        query = "SELECT * FROM kept WHERE label = ? AND year = ? ORDER BY id"
        yield label, year, _table(rows.execute(query, (label, year)))


def tables_of(rows: sqlite3.Connection, name: str) -> Iterator[pa.Table]:
    cursor = rows.execute(f"SELECT * FROM {name}")
    while (table := _table(islice(cursor, 20_000))).num_rows:
        yield table


def as_removed(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return all that stays of a removed image's row: enough to count it."""
    return dict.fromkeys(_NAMES) | {"id": stand_in(row["id"]), "outcome": "removed", "label": row["label"]}


def _periods_from_data(rows: sqlite3.Connection, job: BuildJob) -> tuple[list[str], Choice | None]:
    listed, rule = {entry.name for entry in job.recipe.classes}, job.recipe.periods
    query = "SELECT label, substr(uploaded, 1, 7), count(*) FROM found WHERE uploaded AND fault IS NULL"
    counts = {
        (label, date): n
        for label, date, n in rows.execute(f"{query} GROUP BY 1, 2")
        if label in listed or not listed
    }
    if isinstance(rule, list) or not counts:
        return [], None
    if per_year := job.recipe.source.per_year:
        counts = _capped(counts, per_year)
    if rule != "auto":
        return whole_units(counts, rule), None
    # Until there is a release, no result depends on the periods, and the data may still be mended.
    earlier = job.workspace.read_state("export") and job.workspace.read_state("periods")
    choice = extend_periods(counts, Choice(**earlier)) if earlier else choose_periods(counts)
    return choice.periods, choice


def _capped(counts: dict[tuple[str, str], int], per_year: int) -> dict[tuple[str, str], int]:
    """Return about how many images of each label and date `per_year` will leave."""
    in_year: Counter[tuple[str, str]] = Counter()
    for (label, date), n in counts.items():
        in_year[label, date[:4]] += n
    return {
        (label, date): math.ceil(n * min(1, per_year / in_year[label, date[:4]]))
        for (label, date), n in counts.items()
    }


def _in_turn(rows: sqlite3.Connection, job: BuildJob) -> Iterator[Photo]:
    """Yield the rows in the order in which they may take a place under `per_year` and `per_owner`.

    The months of a year take turns, and within a month released rows come first, and then a lot decides.
    Format 1 took the first rows.
    """
    source, query = job.recipe.source, f"SELECT {_FIELDS} FROM found ORDER BY rowid"
    if (source.per_year or source.per_owner) and not job.workspace.from_format_1:
        rows.execute("CREATE TABLE released (id PRIMARY KEY)")
        rows.executemany("INSERT OR IGNORE INTO released VALUES (?)", zip(Ledger(job.workspace).ids()))
        rows.create_function("lot", 1, lambda photo_id: lot(job.recipe.seed, photo_id))
        query = f"""
            SELECT {_FIELDS} FROM (
                SELECT *, lot(id) AS drawn,
                    row_number() OVER (PARTITION BY label, id ORDER BY rowid) AS repeat,
                    row_number() OVER (
                        PARTITION BY label, substr(uploaded, 1, 7) ORDER BY id NOT IN released, lot(id)
                    ) AS turn
                FROM found
            ) ORDER BY repeat, turn, id NOT IN released, drawn
        """
    return map(Photo._make, rows.execute(query))


class _Sorter:
    def __init__(self, rows: sqlite3.Connection, job: BuildJob, held_back: HeldBack) -> None:
        self._rows, self._source, self._tombstones = rows, job.recipe.source, job.tombstones
        self._held_back = held_back
        self._topic_of = {entry.name: entry.topic for entry in job.recipe.classes}
        self._periods_are_listed = bool(job.recipe.listed_periods)
        self._taken: Counter[tuple[str, int]] = Counter()
        rows.execute(f"CREATE TABLE kept ({', '.join(_NAMES)}, PRIMARY KEY (label, id))")
        rows.execute(f"CREATE TABLE rejected ({', '.join(_NAMES)})")
        if self._source.per_owner:
            rows.execute("CREATE INDEX owners ON kept (label, year, owner)")

    def is_full(self, label: str, year: int) -> bool:
        if self._held_back.covers(label, year):
            return True
        return self._source.per_year is not None and self._taken[label, year] >= self._source.per_year

    def add(self, photo: Photo, calendar: Calendar) -> None:
        row: dict[str, Any] = photo._asdict() | {"year": None, "period": None}
        if photo.uploaded:
            row |= {"year": int(photo.uploaded[:4]), "period": calendar.period_of(photo.uploaded)}
        row["topic"] = self._topic_of.get(photo.label) or photo.topic
        link = photo.page_url or photo.url
        row["attribution"] = photo.attribution or credit(None, photo.owner, photo.license, link)
        if photo.fault == "removed" or self._tombstones.cover(row | {"sha256": photo.embedding_sha256}):
            row = as_removed(row)
        else:
            row["outcome"] = photo.fault or self._outcome(row, calendar)
        if row["outcome"] == KEPT:
            self._taken[row["label"], row["year"]] += 1
        elif row["outcome"] == "coarse_date":
            row["detail"] = f"it is dated only {photo.uploaded}"
        table = "kept" if row["outcome"] == KEPT else "rejected"
        self._rows.execute(f"INSERT INTO {table} {_VALUES}", [row[name] for name in _NAMES])

    def _outcome(self, row: dict[str, Any], calendar: Calendar) -> str:
        def kept(condition: str) -> int:
            query = f"SELECT count(*) FROM kept WHERE label = :label AND {condition}"
            return int(self._rows.execute(query, row).fetchone()[0])

        if self._topic_of and row["label"] not in self._topic_of:
            return "unlisted_label"
        if not row["uploaded"]:
            return "no_date"
        if row["period"] is None:
            # Periods that come from the data leave out only the dates that they are too fine for.
            is_coarse = calendar.touches(row["uploaded"]) or not self._periods_are_listed
            return "coarse_date" if is_coarse else "outside_periods"
        if kept("id = :id"):
            return "repeated"
        if self.is_full(row["label"], row["year"]):
            return "over_quota"
        if self._source.per_owner and kept("year = :year AND owner = :owner") >= self._source.per_owner:
            return "over_owner_cap"
        return KEPT


def _pass_over_sides_in_format_1(rows: sqlite3.Connection, job: BuildJob) -> None:
    """Ignore the source's split where the workspace has its own.

    A workspace of format 1 drew its own split, and goes on so until its recipe sets `test_share`.
    """
    if not job.workspace.from_format_1 or job.recipe.split.test_share:
        return
    if rows.execute("UPDATE found SET released_side = NULL WHERE released_side IS NOT NULL").rowcount:
        notice(
            "collect: this workspace keeps drawing its own split. To obey the source's, set "
            f"split.test_share = {TEST_SHARE} instead of the quotas, and build with --resplit."
        )


def _table(rows: Iterable[tuple[Any, ...]]) -> pa.Table:
    columns = list(zip(*rows, strict=True))
    return pa.table(columns, schema=SCHEMA) if columns else SCHEMA.empty_table()
