"""download: take each picture into the workspace, and decode it in full once."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial

from vct107._cell import Cell, Record
from vct107._console import Advance
from vct107._errors import ImageError
from vct107._images import Decoded, decode_once
from vct107._net.client import Client
from vct107._net.picture import ask_for_picture
from vct107._net.schedule import Scheduler, Task
from vct107._placeholders import Placeholders
from vct107._stages.base import Job, Made, Stage
from vct107._stages.intake import PACK_BYTES, Intake, Row, keeps_changed, limits_of, public_only
from vct107._threads import map_ahead

_THREADS = min(8, os.cpu_count() or 1)
_SAVE_EVERY_S = 30.0


def _run(job: Job, cells: Sequence[Cell], advance: Advance) -> Iterator[Made]:
    placeholders = Placeholders(job.workspace)
    with_urls = []
    for cell in cells:
        intake = Intake(job, cell)
        intake.adopt()
        files = intake.wanted_files()
        advance(len(intake.photos) - len(files) - len(intake.wanted_urls(placeholders)))
        for photo, result in zip(files, map_ahead(partial(_read, job), files, _THREADS), strict=True):
            intake.add(photo, result)
            advance(1)
        intake.save()
        if not intake.remote:
            yield Made(cell, intake.table(placeholders))
        else:
            with_urls.append(cell)
    if with_urls:
        placeholders.search_later()
    for intake in _download(job, with_urls, placeholders, advance):
        yield Made(intake.cell, intake.table(placeholders))


def _revise(job: Job, cells: Collection[Cell]) -> Iterator[Made]:
    """One picture under many URLs shows only once all cells are in."""
    placeholders = Placeholders(job.workspace)
    if placeholders.search_is_due:
        for cell in (cell for cell in placeholders.find() if cell in cells):
            yield Made(cell, Intake(job, cell).table(placeholders))
        placeholders.end_search()


def _download(
    job: Job, cells: Sequence[Cell], placeholders: Placeholders, advance: Advance
) -> Iterator[Intake]:
    """Ask for the URLs of all cells as one stream, and yield each cell once all of its have ended."""
    left: dict[Intake, int] = {}

    def tasks() -> Iterator[Task[tuple[Intake, Row]]]:
        for cell in cells:
            intake = Intake(job, cell)
            if wanted := intake.wanted_urls(placeholders):
                left[intake] = len(wanted)
                yield from (Task((intake, p), p["url"], intake.failed_before(p)) for p in wanted)
            else:
                settled.append(cell)

    settled: list[Cell] = []
    limits, saved_at = job.recipe.download, time.monotonic()
    client = Client(
        job.recipe.net,
        contact=job.recipe.source.contact,
        max_megabytes=limits.max_megabytes,
        public_only=public_only(job),
    )
    scheduler: Scheduler[tuple[Intake, Row], Decoded] = Scheduler(
        lambda url: ask_for_picture(client, url, limits.max_megapixels),
        job.recipe.net,
        job.hosts,
    )
    try:
        with closing(client):
            for ended in scheduler.run(tasks()):
                for (intake, photo), result in ended:
                    intake.add(photo, result)
                    left[intake] -= 1
                advance(len(ended))
                in_hand = sum(intake.bytes_in_hand for intake in left)
                if in_hand >= 2 * PACK_BYTES or time.monotonic() - saved_at >= _SAVE_EVERY_S:
                    _save(left)
                    saved_at = time.monotonic()
                for intake in [intake for intake, n in left.items() if not n]:
                    intake.save()
                    del left[intake]
                    yield intake
    except KeyboardInterrupt:
        _save(left)
        raise
    yield from (Intake(job, cell) for cell in settled)


def _save(intakes: Iterable[Intake]) -> None:
    for intake in intakes:
        intake.save()


def _read(job: Job, photo: Row) -> Decoded | ImageError:
    limits = job.recipe.download
    try:
        data = job.recipe.source.read_image(job.workspace.root, photo["path"], limits.max_megabytes)
        return decode_once(data, limits.max_megapixels)
    except ImageError as error:
        return ImageError(str(error), error.reason)  # Anew, so that no traceback holds on to the pixels.


def _tries_again(job: Job, record: Record) -> bool:
    return record.pending > 0 or (job.options.ask_again and record.kept < record.photos_in)


STAGE = Stage(
    "download", "cell", 2, lambda job: (limits_of(job), keeps_changed(job)), _run, _tries_again, _revise
)
