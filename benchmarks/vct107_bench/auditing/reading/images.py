"""Give the selected rows their images and embeddings, and leave out those that lack a needed image."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vct107.encoder.spec import EncoderSpec
from vct107.utils.errors import ImageError, InputError
from vct107_bench.auditing.reading.downloads import download, reason_of
from vct107_bench.auditing.reading.embedding import DEFAULT_BACKBONE, CachedEncoder
from vct107_bench.auditing.reading.given_embeddings import GivenEmbeddings
from vct107_bench.auditing.reading.rows import FindReaders, Selection, SourceRows, texts
from vct107_bench.auditing.table import Readers
from vct107_bench.auditing.text_column import TextColumn
from vct107_bench.data.stores import Reader, Texts

_FILES_TO_TRY = 10_000


@dataclass(frozen=True, eq=False)
class _OnDemand:
    """The readers of some rows, of which each is looked for when it is asked for."""

    find: FindReaders
    rows: NDArray[np.int32]

    def __getitem__(self, row: int) -> Reader | None:
        return self.find(np.array([self.rows[row]]))[0]


class Images(NamedTuple):
    """What an `AuditTable` knows of its rows' images."""

    readers: Readers | None
    embeddings: NDArray[np.float32] | None = None
    encoder_spec: EncoderSpec | None = None
    sha256: Texts | None = None


@dataclass(frozen=True, kw_only=True)
class ImageLoader:
    """Takes the embeddings that the user or a workspace has, or else computes them where they are needed."""

    rows: SourceRows
    given: GivenEmbeddings | None
    has_model: bool
    backbone: str | None
    device: str
    contact: str | None
    cache: Path

    @property
    def must_embed(self) -> bool:
        if self.given:
            return False
        if self.rows.release:
            return self.backbone not in {None, self.rows.release.built.encoder.model}
        return not self.rows.is_log or self.backbone is not None

    @property
    def holds_embeddings(self) -> bool:
        return bool(self.must_embed or self.given or self.rows.release)

    def check(self) -> None:
        """Raise `InputError` if there is nothing to audit with."""
        if self.given and self.backbone:
            raise InputError("--embeddings and --backbone each give the embeddings. Leave out one.")
        if self.must_embed and self.rows.release:
            self.rows.release.built.require_images(f"--backbone {self.backbone}")
        if self.must_embed and not (self.rows.readers or self.rows["url"].is_filled.any()):
            ways = "--column path=NAME or --column url=NAME, or give --embeddings"
            if not (self.has_model or self.backbone):
                ways += ". For a log of predictions, add --column predicted=NAME"
            others = f" (other columns: {', '.join(self.rows.others):.400})" if self.rows.others else ""
            raise InputError(f"{self.rows.name} names no images{others}. Name their column with {ways}.")

    def load(self, selection: Selection) -> Images:
        if not self.holds_embeddings:
            return Images(self._found_on_demand(selection))
        readers, reasons = self._find(selection)
        if self.must_embed:
            return self._embed(selection, readers[self._leave_out(selection, reasons)])
        listed = readers.tolist() if pd.notna(readers).any() else None
        release = self.rows.release
        sha256 = texts(release.keys["sha256"].take(selection.rows).to_pylist()) if release else None
        if self.given:
            return Images(listed, self.given.read(selection.rows), self.given.spec(), sha256)
        assert release is not None
        embeddings = release.built.embeddings(release.keys.take(selection.rows))
        return Images(listed, embeddings, release.built.encoder, sha256)

    def _found_on_demand(self, selection: Selection) -> Readers | None:
        """Return a log's readers, unless a spread of its rows has no file. Its report shows only a few."""
        if self.rows.readers is None:
            return None
        rows = selection.rows.astype(np.int32)
        spread = np.unique(np.linspace(0, len(rows) - 1, _FILES_TO_TRY).astype(int))
        return _OnDemand(self.rows.readers, rows) if any(self.rows.readers(rows[spread])) else None

    def _find(self, selection: Selection) -> tuple[Texts, TextColumn]:
        """Return each row's reader, and the reason for each that has none."""
        wanted = selection.rows
        readers = texts(self.rows.readers(wanted) if self.rows.readers else [None] * len(wanted))
        reasons = texts([None if reader else "there is no file at its path" for reader in readers])
        remote = np.flatnonzero(pd.isna(readers) & self.rows["url"].take(wanted).is_filled)
        if len(remote) and (self.must_embed or self.has_model) and not self.rows.release:
            urls = self.rows["url"][wanted[remote]]
            results = download(
                list(dict.fromkeys(urls)),
                self.cache / "downloads",
                contact=self.contact,
                public_only=self.rows.public_hosts_only,
            )
            for row, url in zip(remote, urls, strict=True):
                result = results[url]
                readers[row], reasons[row] = (None, result) if isinstance(result, str) else (result, None)
        return readers, TextColumn.of(reasons)

    def _embed(self, selection: Selection, readers: Texts) -> Images:
        encoder = CachedEncoder(self.backbone or DEFAULT_BACKBONE, self.device, self.cache)
        checked = encoder.check(readers.tolist())
        reasons = TextColumn.of(reason_of(each) if isinstance(each, ImageError) else None for each in checked)
        stays = self._leave_out(selection, reasons)
        sha256, listed = texts(checked)[stays], readers[stays].tolist()
        return Images(listed, encoder.embed(self.rows.name, sha256.tolist(), listed), encoder.spec, sha256)

    def _leave_out(self, selection: Selection, reasons: TextColumn) -> NDArray[np.bool_]:
        example = self.rows["path"][selection.rows[0]]
        stays = selection.leave_out(reasons)
        if not stays.any():
            message = f"{self.rows.name} has no image that can be read ({selection.describe()})."
            if example and self.rows.image_folder:
                message += (
                    f" Paths such as {example!r:.100} were taken to start at {self.rows.image_folder}. "
                    "--image-folder changes that."
                )
            raise InputError(message)
        return stays
