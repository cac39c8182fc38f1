"""The download stage takes each image into the workspace, and decodes it in full once."""

import os
import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial

from vct107.net.checker import Checker
from vct107.net.client import Client
from vct107.net.failure_diagnosis import Witnesses
from vct107.net.image_download import ask_for_image
from vct107.net.schedule import Scheduler, Task
from vct107.stages.base import BuildJob, StageOutput, TableStage
from vct107.stages.download_state import PACK_BYTES, CellDownload, Row, keeps_changed, limits_of, public_only
from vct107.store.cell import PENDING, Cell, StageRecord
from vct107.store.failures import read_failures, write_failures
from vct107.store.packs import IMAGES_PER_PACK, ImagePacks
from vct107.utils.console import Advance
from vct107.utils.errors import ImageError, Vct107Error
from vct107.utils.images import Decoded, decode_once
from vct107.utils.threads import map_ahead
from vct107.workspace.placeholders import Placeholders

_THREADS = min(8, os.cpu_count() or 1)
_SAVE_EVERY_S = 30.0
_SMALLEST_PACK = 16
_SAMPLED_CELLS = _SAMPLED_URLS = 50
# Earlier versions gave up URLs with these words for a malformed proxy variable, a password in the URL, or
# a proxy's login. Today no URL is given up with them, so each is asked once more.
_WRONGLY_LOST = {
    ("bad_url", "its URL cannot be read"),
    ("bad_url", "its URL holds a user name or a password"),
    ("refused", "HTTP 407"),
}

OnStored = Callable[[Cell, set[str]], None]


def take_in(
    job: BuildJob, cells: Sequence[Cell], advance: Advance, on_stored: OnStored | None = None
) -> Iterator[StageOutput]:
    """Take in the cells' images, and yield each cell's table once it is whole.

    Before that, `on_stored` hears of the downloads that are on disk and can be used, by their SHA-256.
    """
    placeholders = Placeholders(job.workspace)
    with_urls = []
    for cell in cells:
        intake = CellDownload(job, cell)
        intake.adopt()
        if intake.remote:
            intake = _reopened(job, intake)
        files = intake.wanted_files()
        advance(len(intake.photos) - len(files) - len(intake.wanted_urls(placeholders)))
        _read_files(job, intake, files, advance)
        if not intake.remote:
            yield StageOutput(cell, intake.table(placeholders))
        else:
            with_urls.append(cell)
    if with_urls:
        placeholders.search_later()
    for intake in _download(job, with_urls, placeholders, advance, on_stored):
        yield StageOutput(intake.cell, intake.table(placeholders))


def _read_files(job: BuildJob, intake: CellDownload, files: Sequence[Row], advance: Advance) -> None:
    try:
        for image, result in zip(files, map_ahead(partial(_read, job), files, _THREADS), strict=True):
            intake.add(image, result)
            advance(1)
    except (KeyboardInterrupt, Vct107Error):
        intake.save()
        raise
    intake.save()


def _reopened(job: BuildJob, intake: CellDownload) -> CellDownload:
    """Return the intake with its wrongly lost URLs pending again."""
    intake.save()
    losses = read_failures(intake.cell)
    wrong = {key: loss for key, loss in losses.items() if (loss.outcome, loss.detail) in _WRONGLY_LOST}
    if not wrong:
        return intake
    pending = {key: loss._replace(outcome=PENDING, asked=False) for key, loss in wrong.items()}
    write_failures(intake.cell, losses | pending)
    return CellDownload(job, intake.cell)


def _revise(job: BuildJob, cells: Collection[Cell]) -> Iterator[StageOutput]:
    """Yield new tables for the cells that hold a placeholder, which shows only once all cells are in."""
    placeholders = Placeholders(job.workspace)
    if placeholders.search_is_due:
        for cell in (cell for cell in placeholders.find() if cell in cells):
            yield StageOutput(cell, CellDownload(job, cell).table(placeholders))
        placeholders.end_search()


def _download(
    job: BuildJob,
    cells: Sequence[Cell],
    placeholders: Placeholders,
    advance: Advance,
    on_stored: OnStored | None,
) -> Iterator[CellDownload]:
    """Ask for the URLs of all cells as one stream, and yield each cell once all of its have ended."""
    left: dict[CellDownload, int] = {}

    def tasks() -> Iterator[Task[tuple[CellDownload, Row]]]:
        for cell in cells:
            intake = CellDownload(job, cell)
            if wanted := intake.wanted_urls(placeholders):
                left[intake] = len(wanted)
                yield from (Task((intake, p), p["url"], intake.failed_before(p)) for p in wanted)
            else:
                settled.append(cell)

    settled: list[Cell] = []
    limits, saved_at, n_ended = job.recipe.download, time.monotonic(), 0
    client = Client(
        job.recipe.net,
        contact=job.recipe.source.contact,
        max_megabytes=limits.max_megabytes,
        public_only=public_only(job),
    )
    witnesses = Witnesses(client, partial(_sample_of_urls, job), partial(_has_images, job))
    checker = Checker(limits.max_megapixels)
    ask = partial(witnesses.ask, partial(ask_for_image, client, checker))
    scheduler: Scheduler[tuple[CellDownload, Row], Decoded] = Scheduler(ask, job.recipe.net, job.hosts)
    try:
        with closing(client), closing(checker):
            for ended in scheduler.run(tasks()):
                for (intake, image), result in ended:
                    intake.add(image, result)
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
                if on_stored:
                    n_ended += len(ended)
                    _hand_over(left, _pack_size(n_ended, sum(left.values())), placeholders, on_stored)
    except (KeyboardInterrupt, Vct107Error):
        _save(left)
        raise
    yield from (CellDownload(job, cell) for cell in settled)


def _pack_size(n_ended: int, n_left: int) -> int:
    """Return a size that is small at both ends of a download, where the encoder waits for a pack."""
    return max(_SMALLEST_PACK, min(n_ended // 8, n_left // 8, IMAGES_PER_PACK))


def _hand_over(
    intakes: Iterable[CellDownload], pack_size: int, placeholders: Placeholders, on_stored: OnStored
) -> None:
    for intake in intakes:
        if intake.images_in_hand >= pack_size:
            intake.save()
        if sha256s := intake.newly_stored(placeholders):
            on_stored(intake.cell, sha256s)


def _sample_of_urls(job: BuildJob) -> list[str]:
    """Return some URLs of the whole dataset, the same in every run and worker."""
    rng, cells, urls = random.Random(0), job.workspace.cells(), []
    for cell in rng.sample(cells, min(len(cells), _SAMPLED_CELLS)):
        images = cell.kept("collect", collect=["path", "url"]).to_pylist()
        remote = [image["url"] for image in images if image["url"] and not image["path"]]
        urls += rng.sample(remote, min(len(remote), _SAMPLED_URLS))
    rng.shuffle(urls)
    return urls


def _has_images(job: BuildJob) -> bool:
    return any(ImagePacks(cell).arrivals() for cell in job.workspace.cells())


def _save(intakes: Iterable[CellDownload]) -> None:
    for intake in intakes:
        intake.save()


def _read(job: BuildJob, image: Row) -> Decoded | ImageError:
    limits = job.recipe.download
    try:
        data = job.recipe.source.read_image(job.workspace.root, image["path"], limits.max_megabytes)
        return decode_once(data, limits.max_megapixels)
    except ImageError as error:
        return ImageError(str(error), error.reason)  # Anew, so that no traceback holds on to the pixels.


def _tries_again(job: BuildJob, record: StageRecord) -> bool:
    if record.pending > 0 or (job.options.ask_again and record.kept < record.photos_in):
        return True
    return _may_be_wrong(record) and record.digest in _tables_with_wrong_losses(job)


def _may_be_wrong(record: StageRecord) -> bool:
    return any(outcome in record.outcomes for outcome, _ in _WRONGLY_LOST)


@lru_cache(1)
def _tables_with_wrong_losses(job: BuildJob) -> set[str]:
    digests = set()
    for cell in job.workspace.cells():
        if (record := cell.record("download")) and _may_be_wrong(record):
            rows = cell.table("download", ["outcome", "detail"]).drop_null().to_pylist()
            if any((row["outcome"], row["detail"]) in _WRONGLY_LOST for row in rows):
                digests.add(record.digest)
    return digests


STAGE = TableStage(
    "download", "cell", 2, lambda job: (limits_of(job), keeps_changed(job)), take_in, _tries_again, _revise
)
