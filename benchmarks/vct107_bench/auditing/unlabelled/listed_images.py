"""Keep one dataset's labels from another that has the same ids, such as 0, 1, 2 and so on.

A spreadsheet rewrites the dates in a list, so what was listed is recorded beside it, as hashes.
"""

import json
from pathlib import Path, PurePath

from vct107.utils.errors import InputError
from vct107.utils.files import digest, write_json
from vct107_bench.auditing.table import AuditTable, Rows

LISTED_FILE = "listed.json"


def record_listed_images(out: Path, table: AuditTable, rows: Rows) -> None:
    if len(rows):
        write_json(
            out / LISTED_FILE, _read(out) | {digest(table.id[row]): _traits(table, row) for row in rows}
        )


def check_listed_images(out: Path, table: AuditTable, rows: Rows) -> None:
    """Refuse lists whose `rows` mostly had another date or file name when they were listed."""
    recorded = _read(out)
    differing = [row for row in rows if _differ(recorded.get(digest(table.id[row]), {}), _traits(table, row))]
    if 2 * len(differing) > len(rows):
        raise InputError(
            f"The lists of images to label in {out} are of other data: the id {table.id[differing[0]]!r} had "
            f"another date or file there than in {table.name}. Name another --out. If these are the same "
            f"images after all, delete {out / LISTED_FILE}."
        )


def _traits(table: AuditTable, row: int) -> dict[str, str]:
    traits = {"date": digest(table.date[row])}
    if path := table.path[row]:
        traits["file"] = digest(PurePath(path).name)
    return traits


def _differ(then: dict[str, str], now: dict[str, str]) -> bool:
    return any(then[name] != now[name] for name in then.keys() & now.keys())


def _read(out: Path) -> dict[str, dict[str, str]]:
    path = out / LISTED_FILE
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged. Delete it, and no label is lost.") from error
