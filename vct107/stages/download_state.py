"""Track one cell during the download stage: what it still wants, and what became of each image."""

import posixpath
from typing import Any

import pyarrow as pa

from vct107.net.client import RetryableError
from vct107.net.schedule import NotAskedError, SilentHostError
from vct107.sources.embeddings import sha256_without_image
from vct107.sources.release import Fetched
from vct107.stages.base import BuildJob
from vct107.store.cell import KEPT, PENDING, Cell, stage_table
from vct107.store.failures import DownloadFailure, read_failures, write_failures
from vct107.store.packs import IMAGES_PER_PACK, ImagePacks, PackRow, StoredImage
from vct107.utils.errors import ImageError
from vct107.utils.files import digest
from vct107.utils.images import Decoded, check_pixels, check_size
from vct107.workspace.catalogue import Catalogue
from vct107.workspace.placeholders import Placeholders

PACK_BYTES = 64_000_000

_COLUMNS = {"sha256": pa.string(), "width": pa.int64(), "height": pa.int64(), "detail": pa.string()}
_DECIDED_BY_LIMITS = {"too_many_bytes", "too_many_pixels", "private_address"}
_WRONG_FILE = {"placeholder", "changed"}

Row = dict[str, Any]


def public_only(job: BuildJob) -> bool:
    return job.recipe.source.asks_public_hosts_only(job.workspace.root)


def limits_of(job: BuildJob) -> str:
    return digest(job.recipe.download.max_megapixels, job.recipe.download.max_megabytes, public_only(job))


def keeps_changed(job: BuildJob) -> bool:
    return isinstance(job.recipe.source, Fetched) and job.recipe.source.keep_changed


def _can_do_without(image: Row) -> bool:
    """Tell whether a row brings its own embedding, and has neither a file nor a URL to ask."""
    has_image = image["stamp"] if image["path"] else image["url"]
    return bool(image["embedding_sha256"]) and not has_image


def _earlier_arrival(image: Row, catalogue: Catalogue) -> StoredImage | None:
    """Return what came from an image's origin, if it is still the same file.

    For a file that has gone, its path is enough, and so is its id together with its name.
    """
    found = catalogue.from_origin(image["path"] or image["url"])
    if not image["path"] or image["stamp"]:
        return next((arrival for arrival in found if arrival.stamp == image["stamp"]), None)
    name = posixpath.basename(image["path"])
    found += [other for other in catalogue.with_id(image["id"]) if posixpath.basename(other.origin) == name]
    return min(found, key=lambda arrival: arrival.id != image["id"], default=None)


class CellDownload:
    """Track the state of one cell during the download stage."""

    def __init__(self, job: BuildJob, cell: Cell) -> None:
        self.cell, self._job, self._limits = cell, job, limits_of(job)
        columns = ["path", "stamp", "url", "owner", "released_sha256", "embedding_sha256"]
        self.photos: list[Row] = cell.kept("collect", collect=columns).to_pylist()
        self._packs = ImagePacks(cell)
        arrivals = self._packs.arrivals().values()
        self._arrivals = {held.id: held for held in arrivals if held.sha256 in self._packs.places}
        self._losses = read_failures(cell)
        self._pack: list[tuple[StoredImage, bytes | PackRow]] = []
        self.bytes_in_hand = 0
        self._unreported: list[Row] = []

    @property
    def images_in_hand(self) -> int:
        return len(self._pack)

    @property
    def remote(self) -> list[Row]:
        return [image for image in self.photos if image["url"] and not image["path"]]

    def adopt(self) -> None:
        """Take over an image that the workspace has under another label, year or id, without reading it."""
        catalogue = self._job.catalogue
        if not catalogue:
            return
        for image in (image for image in self.photos if not self._arrival(image)):
            origin = image["path"] or image["url"]
            arrival = _earlier_arrival(image, catalogue)
            if arrival and (place := catalogue.place_of(arrival.sha256)):
                self._take(arrival._replace(id=image["id"], origin=origin, owner=image["owner"]), place)
            elif not (image["path"] or image["id"] in self._losses) and (
                loss := catalogue.failure_of(origin)
            ):
                self._losses[image["id"]] = loss._replace(owner=image["owner"])

    def wanted_files(self) -> list[Row]:
        files = (image for image in self.photos if image["path"] and not _can_do_without(image))
        return [image for image in files if not self._arrival(image)]

    def wanted_urls(self, placeholders: Placeholders) -> list[Row]:
        remote = self.remote
        if not self._job.options.ask_again:
            return [image for image in remote if not self._arrival(image) and not self._is_dead(image)]
        return [
            image
            for image in remote
            if not self._arrival(image) or self._row(image, placeholders)["outcome"] in _WRONG_FILE
        ]

    def failed_before(self, image: Row) -> bool:
        return (loss := self._losses.get(image["id"])) is not None and loss.asked

    def add(self, image: Row, result: Decoded | ImageError | RetryableError) -> None:
        origin = image["path"] or image["url"]
        if isinstance(result, Decoded) and self._job.tombstones.cover({"sha256": result.sha256}):
            result = ImageError("the same picture was removed", "removed")
        if isinstance(result, ImageError) and result.reason == "missing_file" and self._adopt_gone(image):
            return
        if not isinstance(result, Decoded):
            asked = not isinstance(result, NotAskedError) or self.failed_before(image)
            self._losses[image["id"]] = DownloadFailure(
                origin, image["owner"], self._outcome(result), str(result), self._limits, asked
            )
            return
        data, sha256, width, height = result
        arrival = StoredImage(
            image["id"], origin, image["owner"], image["stamp"], sha256, width, height, len(data)
        )
        self._unreported.append(image)
        catalogue = self._job.catalogue
        self._take(arrival, (catalogue.place_of(sha256) if catalogue else None) or data)

    def newly_stored(self, placeholders: Placeholders) -> set[str]:
        """Return the SHA-256 of the added images that have reached the disk since the last call, if kept."""
        n_stored = len(self._unreported) - len(self._pack)
        if n_stored <= 0:
            return set()
        rows = [self._row(image, placeholders) for image in self._unreported[:n_stored]]
        del self._unreported[:n_stored]
        return {row["sha256"] for row in rows if row["outcome"] == KEPT}

    def _adopt_gone(self, image: Row) -> bool:
        """Keep the stored image of a file that has gone since it was collected. Tell whether there is one."""
        catalogue = self._job.catalogue
        arrival = _earlier_arrival(image | {"stamp": None}, catalogue) if catalogue else None
        if not (arrival and (place := catalogue.place_of(arrival.sha256))):
            return False
        known_as = {
            "id": image["id"],
            "origin": image["path"],
            "owner": image["owner"],
            "stamp": image["stamp"],
        }
        self._take(arrival._replace(**known_as), place)
        return True

    def _take(self, arrival: StoredImage, content: bytes | PackRow) -> None:
        self._arrivals[arrival.id] = arrival
        self._losses.pop(arrival.id, None)
        self._pack.append((arrival, content))
        if isinstance(content, bytes):
            self.bytes_in_hand += len(content)
        if len(self._pack) == IMAGES_PER_PACK or self.bytes_in_hand >= PACK_BYTES:
            self.save()

    def save(self) -> None:
        if self._pack:
            self._packs.add(self._pack)
            self._pack, self.bytes_in_hand = [], 0
        write_failures(self.cell, self._losses)

    def table(self, placeholders: Placeholders) -> pa.Table:
        return stage_table([self._row(image, placeholders) for image in self.photos], **_COLUMNS)

    def _outcome(self, error: ImageError | RetryableError) -> str:
        if isinstance(error, ImageError):
            return error.reason
        spared = isinstance(error, NotAskedError) and not isinstance(error, SilentHostError)
        return "unreachable" if self._job.options.write_off and not spared else PENDING

    def _arrival(self, image: Row) -> StoredImage | None:
        """Return the stored image of a row, if it still holds.

        A file that changed is taken again; one that has gone stays as it was taken.
        """
        arrival = self._arrivals.get(image["id"])
        if arrival is None or arrival.origin != (image["path"] or image["url"]):
            return None
        return arrival if image["stamp"] in {None, arrival.stamp} else None

    def _is_dead(self, image: Row) -> bool:
        loss = self._losses.get(image["id"])
        if loss is None or loss.origin != image["url"] or loss.outcome == PENDING:
            return False
        return loss.outcome not in _DECIDED_BY_LIMITS or loss.limits == self._limits

    def _row(self, image: Row, placeholders: Placeholders) -> Row:
        if (arrival := self._arrival(image)) is None:
            if _can_do_without(image):
                sha256 = sha256_without_image(image["id"], image["embedding_sha256"])
                return {"id": image["id"], "outcome": KEPT, "sha256": sha256}
            loss = self._losses[image["id"]]
            return {"id": image["id"], "outcome": loss.outcome, "detail": loss.detail}
        try:
            self._check(image, arrival, placeholders)
        except ImageError as error:
            return {"id": image["id"], "outcome": error.reason, "detail": str(error)}
        return arrival._asdict() | {"outcome": KEPT}

    def _check(self, image: Row, arrival: StoredImage, placeholders: Placeholders) -> None:
        limits = self._job.recipe.download  # It may have been stored under higher ones.
        check_size(arrival.size_bytes, limits.max_megabytes)
        check_pixels(arrival.width, arrival.height, limits.max_megapixels)
        if image["path"] or arrival.sha256 == image["released_sha256"]:
            return
        if arrival.sha256 in placeholders:
            raise ImageError("many URLs give this same picture", "placeholder")
        if image["released_sha256"] and not keeps_changed(self._job):
            raise ImageError("its SHA-256 is not the release's", "changed")
