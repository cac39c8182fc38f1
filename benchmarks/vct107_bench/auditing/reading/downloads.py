"""Download a table's URLs into the audit's cache, with a build's limits and manners."""

import random
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from vct107.net.checker import Checker
from vct107.net.client import Client
from vct107.net.failure_diagnosis import Witnesses
from vct107.net.hosts import Hosts
from vct107.net.image_download import ask_for_image
from vct107.net.pauses import Pauses
from vct107.net.schedule import Scheduler, Task
from vct107.net.settings import NetSettings
from vct107.store.cell import Cell
from vct107.store.locks import SystemLock
from vct107.store.packs import IMAGES_PER_PACK, ImagePacks, StoredImage, read_packed_image
from vct107.store.reasons import REASONS
from vct107.utils.console import progress
from vct107.utils.errors import ImageError
from vct107.utils.files import digest
from vct107.utils.images import MAX_MEGABYTES, MAX_MEGAPIXELS, Decoded
from vct107.utils.url_secrets import without_secrets
from vct107.workspace.placeholders import URLS_OF_A_PLACEHOLDER
from vct107_bench.data.stores import Reader

_MAX_BYTES_IN_HAND = 64_000_000
_SAMPLED_URLS = 1000


def download(
    urls: list[str], folder: Path, *, contact: str | None, public_only: bool
) -> dict[str, Reader | str]:
    """Return for each URL the reader of its image, or else why it has none. Only new URLs are asked for."""
    folder.mkdir(parents=True, exist_ok=True)
    packs = ImagePacks(Cell(label="", year=0, folder=folder))
    with SystemLock(folder / "downloads.lock"):
        stored = packs.arrivals()
        results: dict[str, Reader | str] = {}
        if new := [url for url in urls if digest(url) not in stored]:
            client = Client(
                NetSettings(), contact=contact, max_megabytes=MAX_MEGABYTES, public_only=public_only
            )
            with closing(client):
                results |= _download_new(new, client, packs, Pauses(folder), has_images=bool(stored))
            stored = packs.arrivals()
    sha256s = {url: stored[digest(url)].sha256 for url in urls if url not in results}
    copies = Counter(sha256s.values())
    for url, sha256 in sha256s.items():
        if copies[sha256] >= URLS_OF_A_PLACEHOLDER:
            results[url] = reason_of(ImageError("", "placeholder"))
        else:
            results[url] = partial(read_packed_image, *packs.place(sha256))
    return results


def reason_of(error: ImageError) -> str:
    """Return why an image is left out, in the words of a build's reasons."""
    meaning = REASONS[error.reason].meaning
    return meaning[0].lower() + meaning[1:].removesuffix(".")


def _download_new(
    urls: list[str], client: Client, packs: ImagePacks, pauses: Pauses, *, has_images: bool
) -> dict[str, str]:
    """Store the images that arrive, and return the reason for each URL that gave none."""
    sample = random.Random(0).sample(urls, min(len(urls), _SAMPLED_URLS))
    witnesses = Witnesses(client, lambda: sample, lambda: has_images)
    checker = Checker(MAX_MEGAPIXELS)
    ask = partial(witnesses.ask, partial(ask_for_image, client, checker))
    scheduler: Scheduler[str, Decoded] = Scheduler(ask, NetSettings(), Hosts(NetSettings(), pauses))
    failures: dict[str, str] = {}
    in_hand: list[tuple[StoredImage, bytes]] = []
    try:
        with closing(checker), progress("download", len(urls)) as advance:
            for ended in scheduler.run(Task(url, url) for url in urls):
                for url, result in ended:
                    if isinstance(result, Decoded):
                        in_hand.append((_stored(url, result), result.data))
                    elif isinstance(result, ImageError):
                        failures[url] = reason_of(result)
                    else:
                        failures[url] = "its host did not answer, and the next run asks again"
                advance(len(ended))
                size_bytes = sum(len(data) for _, data in in_hand)
                if len(in_hand) >= IMAGES_PER_PACK or size_bytes >= _MAX_BYTES_IN_HAND:
                    packs.add(in_hand)
                    in_hand = []
    finally:
        if in_hand:
            packs.add(in_hand)
    return failures


def _stored(url: str, image: Decoded) -> StoredImage:
    return StoredImage(
        id=digest(url),
        origin=without_secrets(url),
        owner=None,
        stamp=None,
        sha256=image.sha256,
        width=image.width,
        height=image.height,
        size_bytes=len(image.data),
    )
