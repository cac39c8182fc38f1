"""A file that was moved or renamed keeps its id, and with it its verdicts and its side of the split.

Where the source gives no ids, they come from the paths, and renaming a class's folder would change them all.
"""

import hashlib
import sqlite3

from vct107._errors import ImageError
from vct107._sources.base import id_of
from vct107._stages.base import Job


def keep_ids_of_moved_files(rows: sqlite3.Connection, job: Job) -> None:
    """Give each new file in the table `found` the id of a vanished file with the same content."""
    if not job.catalogue or not rows.execute("SELECT count(path) FROM found").fetchone()[0]:
        return
    rows.create_function("id_of", 1, id_of, deterministic=True)
    rows.execute("CREATE TABLE stored (id, origin, sha256, size_bytes)")
    rows.executemany(
        "INSERT INTO stored VALUES (?, ?, ?, ?)",
        ((file.id, file.origin, file.sha256, file.size_bytes) for file in job.catalogue.files()),
    )
    rows.execute(
        "CREATE TABLE vanished AS SELECT * FROM stored WHERE id IN "
        "(SELECT id FROM stored WHERE id NOT IN (SELECT id FROM found) AND id = id_of(origin))"
    )
    if rows.execute("SELECT count(*) FROM vanished").fetchone()[0]:
        _pass_on_ids(rows, job)
    rows.execute("DROP TABLE stored")
    rows.execute("DROP TABLE vanished")


def _pass_on_ids(rows: sqlite3.Connection, job: Job) -> None:
    for column in ("id", "origin", "size_bytes", "sha256"):
        rows.execute(f"CREATE INDEX vanished_by_{column} ON vanished ({column})")
    rows.execute(
        "CREATE TABLE newcomers AS SELECT rowid AS number, path, stamp FROM found "
        "WHERE path IS NOT NULL AND id NOT IN (SELECT id FROM stored) AND id = id_of(path)"
    )
    # Those that took over an id in an earlier build come first, so that no copy takes it from them.
    newcomers = rows.execute(
        "SELECT * FROM newcomers ORDER BY path NOT IN (SELECT origin FROM stored), number"
    )
    for number, path, stamp in newcomers:
        if (photo_id := _earlier_id(rows, job, path, stamp)) is not None:
            rows.execute("UPDATE found SET id = ? WHERE rowid = ?", (photo_id, number))
            rows.execute("DELETE FROM vanished WHERE id = ?", (photo_id,))


def _earlier_id(rows: sqlite3.Connection, job: Job, path: str, stamp: str | None) -> str | None:
    if known := rows.execute("SELECT id FROM vanished WHERE origin = ?", (path,)).fetchone():
        return str(known[0])
    # A stamp starts with the file's size. Only a file of the right size is read.
    same_size = "SELECT 1 FROM vanished WHERE size_bytes = CAST(? AS INTEGER) LIMIT 1"
    if not rows.execute(same_size, (stamp,)).fetchone():
        return None
    try:
        data = job.recipe.source.read_image(job.workspace.root, path, job.recipe.download.max_megabytes)
    except ImageError:
        return None  # The download stage tries it again, and records the reason.
    query = "SELECT id FROM vanished WHERE sha256 = ? ORDER BY origin"
    same = rows.execute(query, (hashlib.sha256(data).hexdigest(),)).fetchone()
    return str(same[0]) if same else None
