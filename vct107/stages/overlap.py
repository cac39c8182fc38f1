"""Embed images while others are still being downloaded.

The download runs on a thread of its own, and never waits for the encoder: what has arrived waits on disk.
The encoder keeps the caller's thread, which holds torch's settings and is the one that Ctrl-C reaches.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from vct107.stages import download, embed
from vct107.stages.base import BuildJob, Records
from vct107.store.cell import Cell
from vct107.utils.console import Advance
from vct107.utils.errors import Vct107Error
from vct107.workspace.embeddings import embed_missing


def download_and_embed(
    job: BuildJob, cells: Sequence[Cell], inputs: Records, on_downloaded: Advance, on_embedded: Advance
) -> None:
    """Bring the download stage up to date in `cells`, and meanwhile embed what it has stored.

    A job that is alone returns soon after the download, and leaves the rest to the embed stage. A shared one
    embeds all, while other processes have their turn with the host. If either half fails, both store what
    they have in hand and end.
    """
    downloader = _Downloader(job, cells, inputs, on_downloaded)
    embedder = _Embedder(job, downloader, on_embedded)
    try:
        downloader.start()
        for cell, sha256s in downloader.arrivals(to_the_last=job.is_shared):
            if sha256s is None:
                embedder.embed_cell(cell)
            else:
                embedder.embed_images(cell, sha256s)
    finally:
        downloader.stop()


class _StoppedError(Vct107Error):
    """The embedding has ended, so the download must too."""


class _Downloader(threading.Thread):
    """Run the download stage, and note what it has stored."""

    def __init__(self, job: BuildJob, cells: Sequence[Cell], inputs: Records, advance: Advance) -> None:
        super().__init__(name="download", daemon=True)
        self._job, self._cells, self._inputs, self._advance = job, cells, inputs, advance
        # A finished cell has None, since its table lists its images. So a backlog takes almost no memory.
        self._waiting: dict[Cell, set[str] | None] = {}
        self._changed = threading.Condition()
        self._must_stop = self._has_ended = False
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            for output in download.take_in(self._job, self._cells, self._advance_or_stop, self._note_images):
                download.STAGE.store(self._job, [output], {output.cell: self._inputs[output.cell]})
                with self._changed:
                    self._waiting[output.cell] = None
                    self._changed.notify()
        except BaseException as error:  # noqa: BLE001 - The caller's thread raises it.
            self._error = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify()

    def arrivals(self, *, to_the_last: bool) -> Iterator[tuple[Cell, set[str] | None]]:
        """Yield a cell with the SHA-256 of its new images, or with None once its table is written."""
        while True:
            with self._changed:
                while not (self._waiting or self._has_ended):
                    self._changed.wait(1)  # On Windows, Ctrl-C does not end a wait.
                self.raise_its_error()
                if self._has_ended and not (to_the_last and self._waiting):
                    return
                cell = next(iter(self._waiting))
                sha256s = self._waiting.pop(cell)
            yield cell, sha256s

    def raise_its_error(self) -> None:
        if self._error:
            raise self._error

    def stop(self) -> None:
        """Wait until the download has stored what it has in hand. It looks up at least once a second."""
        self._must_stop = True
        if self.is_alive():
            self.join()

    def _advance_or_stop(self, n: int) -> None:
        if self._must_stop:
            raise _StoppedError
        self._advance(n)

    def _note_images(self, cell: Cell, sha256s: set[str]) -> None:
        with self._changed:
            self._waiting[cell] = sha256s.union(self._waiting.get(cell) or ())
            self._changed.notify()


class _Embedder:
    """Embed what the download has stored, and count each image once."""

    def __init__(self, job: BuildJob, downloader: _Downloader, advance: Advance) -> None:
        self._job, self._downloader, self._advance = job, downloader, advance
        self._counted_early: Counter[Cell] = Counter()

    def embed_images(self, cell: Cell, sha256s: set[str]) -> None:
        """Embed some images of a cell that is still being downloaded."""
        job = self._job
        # On a GPU, an embedding's last bits may depend on its batch, so the order of arrival must not count.
        if job.encoder_spec.device == "cpu":
            key = job.encoder_spec.key
            embed_missing(cell, sha256s, key, lambda: job.pinned.encoder, self._count, job.catalogue)
            self._counted_early[cell] += len(sha256s)

    def embed_cell(self, cell: Cell) -> None:
        """Run the embed stage on a cell whose download has ended."""
        record, counted = cell.record("download"), self._counted_early.pop(cell, 0)
        assert record is not None

        def count_the_rest(n: int) -> None:
            nonlocal counted
            self._count(max(0, n - counted))
            counted = max(0, counted - n)

        # No model is loaded for a cell without images.
        if record.kept and embed.STAGE.to_do(self._job, {cell: record}):
            embed.STAGE.store(self._job, embed.STAGE.run(self._job, [cell], count_the_rest), {cell: record})
        else:
            count_the_rest(record.kept)
        count_the_rest(record.photos_in - record.kept)

    def _count(self, n: int) -> None:
        self._downloader.raise_its_error()
        self._advance(n)
