"""Read and write the review queue, `store/review.parquet`: images that look mislabelled, worst first.

A study writes it, and can do so again. What people say of the images goes to the verdict log.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from vct107.labels.correction_log import CorrectionLog
from vct107.labels.verdict import Mark, id_in, image_key
from vct107.labels.verdict_log import IN_EFFECT, VerdictLog
from vct107.maths.partition import TRAIN
from vct107.utils.checksums import parquet_parts, write_parquet
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.ledger import Sides

QUEUE_FILE = "review.parquet"
TEXTS = "id", "sha256", "owner", "label", "page_url", "attribution"

# `resembles` is the likeliest class. A queue that an earlier version wrote lacks it.
_SCHEMA = pa.schema(
    dict.fromkeys(TEXTS, pa.string()) | {"year": pa.int32(), "doubt": pa.float32(), "resembles": pa.string()}
)
ImageRef = tuple[str, str]  # A label and a key.


def write_queue(store: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Replace the review queue. Each row has the `TEXTS`, a `year`, a `doubt` and what it `resembles`."""
    table = pa.Table.from_pylist([*rows], _SCHEMA).sort_by([("doubt", "descending"), ("id", "ascending")])
    write_parquet(store / QUEUE_FILE, _SCHEMA, [table])


def struck_before_the_split(store: Path, released: Sides) -> int:
    """Return how many images reviews have struck that could otherwise be test images now.

    Those are strikes from before a `--resplit`, or from a version that offered any image.
    """
    if not VerdictLog.exists(store):
        return 0
    with VerdictLog(store) as log:
        if not (struck := _struck_ids(log, "review")):
            return 0
        struck -= _struck_ids(log, "vote")
    return len(struck) - [*released.of("id", struck).values()].count(TRAIN)


def struck_in_reviews(store: Path) -> set[ImageRef]:
    """Return the images that reviews have struck, each under the label that the reviewer saw."""
    if not VerdictLog.exists(store):
        return set()
    with VerdictLog(store) as log:
        return _struck(log, "review")


def _struck_ids(log: VerdictLog, kind: str) -> set[str]:
    return {id_in(key) for _, key in _struck(log, kind)}


def _struck(log: VerdictLog, kind: str) -> set[ImageRef]:
    verdicts = log.select(f"kind = ? AND action = 'judge' AND marks LIKE '%N%' AND {IN_EFFECT}", kind)
    return {(v.label, key) for v in verdicts for key, mark in v.marked() if mark == Mark.NO}


class ReviewQueue:
    """Read the review queue, and tell which images are settled. One person's answer settles an image."""

    def __init__(self, workspace: WorkspaceFolder, log: VerdictLog) -> None:
        self._path, self._log = workspace.store / QUEUE_FILE, log
        self._corrections = CorrectionLog(workspace)
        self._read = lru_cache(1)(self._read_file)

    @property
    def photos(self) -> dict[ImageRef, dict[str, Any]]:
        """Return the queue's rows, in order.

        They are reread once a study or a removal has written the file.
        """
        status = self._path.stat() if self._path.exists() else None
        return self._read((status.st_ino, status.st_mtime_ns)) if status else {}

    def open(self) -> list[ImageRef]:
        """Return the images that nobody has judged, flagged or corrected, the most doubtful first."""
        settled = self._images_of_verdicts(
            "(kind = 'review' AND action = 'judge' OR action IN ('unsafe', 'no_consent'))"
        )
        corrections = self._corrections.read()
        return [image for image in self.photos if image not in settled and not corrections.takes_out(*image)]

    def skipped_by(self, annotator: str) -> dict[ImageRef, int]:
        """Return the images that a person skipped, each with the number of its latest skip."""
        return self._images_of_verdicts("kind = 'review' AND action = 'skip' AND annotator = ?", annotator)

    def _images_of_verdicts(self, condition: str, *values: object) -> dict[ImageRef, int]:
        """Return the images of the verdicts that meet a condition, each with its last one's number."""
        statement = (
            f"SELECT label, value, seq FROM verdicts, json_each(photos) WHERE {condition} AND {IN_EFFECT}"
        )
        return {(label, key): seq for label, key, seq in self._log.query(f"{statement} ORDER BY 3", *values)}

    def _read_file(self, stamp: object) -> dict[ImageRef, dict[str, Any]]:
        rows = (row for part in parquet_parts(self._path) for row in part.to_pylist())
        return {(row["label"], image_key(row["id"], row["sha256"])): row for row in rows}
