"""Define the JSON messages of Browse. The page sends what it wants to see, and gets it as HTML."""

from typing import Any, Literal

from pydantic import Field

from vct107.labels.verdict import FrozenModel, Items, Uid

IMAGES_PER_SCREEN = 30  # Flickr's terms allow no more.

View = Literal["images", "periods", "duplicates", "neighbours", "uncollected", "corrections", "votes"]


class ImageRef(FrozenModel):
    """Name an image by the cell that holds it, its id and its file."""

    label: str
    year: int
    id: str
    sha256: str | None  # None until it is downloaded.


class Query(FrozenModel):
    """Say what Browse shows. An empty filter lets every image pass."""

    view: View = "images"
    label: str = ""
    period: str = ""
    side: Literal["", "train", "test"] = ""
    outcome: str = ""
    page: int = Field(0, ge=0)
    near: ImageRef | None = None  # The image whose neighbours are shown.
    scope: Literal["", "class", "all"] = ""  # Where they are looked for.
    opened: ImageRef | None = None  # The image that is enlarged.


class Change(FrozenModel):
    """Ask to correct one image, or to take back the correction whose uid is `of`."""

    uid: Uid
    kind: Literal["strike", "relabel", "doubt", "undo"]
    image: ImageRef
    new_label: str | None = None
    of: Uid | None = None


class Votes(FrozenModel):
    """Hold the answer to a sheet of test images: those that it showed, and the places of the struck ones."""

    uid: Uid
    kind: Literal["votes"]
    images: Items[ImageRef] = Field(max_length=IMAGES_PER_SCREEN)
    struck: Items[int] = Field(default_factory=list)


class BrowseRequest(FrozenModel):
    """Describe one call from Browse. Sent twice, it has the effect of once."""

    annotator: str
    query: Query = Query()
    action: Change | Votes | None = Field(None, discriminator="kind")


class Fragment(FrozenModel):
    """Hold a view's HTML, and the query that it answers."""

    html: str
    query: dict[str, Any]
