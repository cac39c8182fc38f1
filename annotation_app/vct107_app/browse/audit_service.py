"""Serve the images that an audit asks to have labelled, one at a time."""

from functools import lru_cache
from pathlib import Path

from pydantic import Field

from vct107.labels.audit_labels import (
    IMAGES_FILE,
    ImagesToLabel,
    ListName,
    read_page_labels,
    store_page_label,
)
from vct107.labels.verdict import FrozenModel, Uid
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.settings import clean_text
from vct107_app.browse.messages import Fragment
from vct107_app.browse.rendering import render


class AuditQuery(FrozenModel):
    """Say which image of which list is shown. By default it is the first that has no answer."""

    list: ListName | None = None
    place: int | None = Field(None, ge=0)
    opened: None = None  # The page sends it for every view.


class GivenLabel(FrozenModel):
    """Hold the answer for one image. An empty label says that the person cannot tell."""

    uid: Uid
    key: str
    label: str = Field(max_length=1000)


class AuditRequest(FrozenModel):
    """Describe one call from the page. Sent twice, it has the effect of once."""

    query: AuditQuery = AuditQuery()
    action: GivenLabel | None = None


class AuditService:
    """Serve an audit's folder. The page follows a new audit there without a restart."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, f"the audit in {folder}"
        self.token = digest(str(folder.resolve()))
        self._read = lru_cache(1)(lambda stamp: ImagesToLabel.read(folder))
        self._images()  # These two refuse a folder that cannot be served.
        read_page_labels(folder)

    def handle(self, request: AuditRequest) -> Fragment:
        """Store the request's label, if it has one, and return the next screen."""
        images, place = self._images(), request.query.place
        if given := request.action:
            if given.key not in images.jpegs:
                raise InputError("The audit no longer asks for this image. Reload the page.")
            store_page_label(self.folder, given.key, _spelled(given.label, self._classes(images)))
            place = None if place is None else place + 1
        labels = read_page_labels(self.folder)
        lists = {name: keys for name, keys in images.keys.items() if keys}
        name = request.query.list if request.query.list in lists else next(iter(lists))
        keys = lists[name]
        # Nobody can go past an image without an answer, so the sample is random wherever they stop.
        first_open = next((n for n, key in enumerate(keys) if key not in labels), len(keys))
        place = first_open if place is None else min(place, first_open)
        html = render(
            "audit",
            name=name,
            lists=lists,
            place=place,
            first_open=first_open,
            labels=labels,
            images=images,
            classes=self._classes(images),
        )
        return Fragment(html=html, query={"list": name, "place": None if place == first_open else place})

    def image(self, key: str) -> bytes | None:
        return self._images().jpegs.get(key)

    def _images(self) -> ImagesToLabel:
        path = self.folder / IMAGES_FILE
        status = path.stat() if path.exists() else None
        return self._read(status and (status.st_ino, status.st_mtime_ns))

    def _classes(self, images: ImagesToLabel) -> list[str]:
        """Return the audit's classes, and then the new ones. So no class changes its key on the keyboard."""
        return [*dict.fromkeys([*images.classes, *filter(None, read_page_labels(self.folder).values())])]


def _spelled(label: str, classes: list[str]) -> str:
    """Return a typed label as the class that it means, or as a new one."""
    if label in classes:
        return label
    label = " ".join(clean_text(label).split())
    return next((name for name in classes if name.casefold() == label.casefold()), label)
