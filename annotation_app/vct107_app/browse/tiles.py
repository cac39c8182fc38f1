"""Put an image's outcome and corrections into words, as one person may see them."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from vct107.labels.corrections import Correction
from vct107.labels.verdict import hash_in
from vct107.store.cell import KEPT, PENDING
from vct107.store.reasons import REASONS
from vct107.utils.url_secrets import without_secrets
from vct107_app.browse.built_images import OUT_BY_CORRECTION, RELABELLED, Image, ref_of
from vct107_app.browse.correcting import Corrector

_SIDES = {"train": "Training", "test": "Test"}
_NAMES = {KEPT: "In the dataset", PENDING: "Waiting", RELABELLED: "Given another label"}
_VOTE_STATUS = {
    "open": "Sent to a blind vote.",
    "confirmed": "Doubted, and confirmed by a blind vote.",
    "voted_down": "Doubted, and voted down.",
}


class Tile(NamedTuple):
    """Hold all that the page shows of one image."""

    image: Image
    ref: dict[str, object]
    url: str | None  # None where there is no picture.
    page_url: str | None
    kind: str  # "train", "test", "waiting" or "out", for its colour.
    outcome: str  # In a word or two.
    reason: str  # In a sentence.
    remark: str  # On its corrections.
    side: str | None  # If it can be corrected.
    can_be_doubted: bool
    is_struck: bool
    to_undo: Correction | None


def outcome_name(outcome: str) -> str:
    return _NAMES.get(outcome, outcome.replace("_", " ").capitalize())


def describe(entry: Correction) -> str:
    """Return what a correction did, in a few words."""
    words = {"strike": "Struck", "doubt": "Sent to a blind vote", "yes": "Voted yes", "no": "Voted no"}
    return words.get(entry.action, f"Relabelled as {entry.new_label}")


def tile_of(image: Image, corrector: Corrector) -> Tile:
    corrections, viewer = corrector.built.corrections, corrector.annotator
    key, outcome = (image["id"], image["sha256"]), image["outcome"]
    change, doubt = corrections.changes.get(key), corrections.doubts.get(key)
    if doubt and corrections.may_vote(viewer, doubt):
        doubt = None  # A voter must not know which images are doubted.
    latest = doubt or change
    may_undo = latest and corrections.may_undo(viewer, latest, corrector.lead)
    path = f"/api/images/{image['year']}/{hash_in(image['sha256'] or '')}"
    is_on_the_web = re.match(r"(?i)https?://", image["page_url"] or "")  # Any other link could be a script.
    return Tile(
        image=image,
        ref=ref_of(image).model_dump(),
        url=f"{path}?{urlencode({'label': image['source_label']})}" if image["width"] else None,
        page_url=without_secrets(image["page_url"]) if is_on_the_web else None,
        kind={KEPT: image["side"], PENDING: "waiting"}.get(outcome, "out"),
        outcome=_SIDES[image["side"]] if outcome == KEPT else outcome_name(outcome),
        reason=_reason(image),
        remark=_VOTE_STATUS[corrections.status(doubt)] if doubt else _remark(image, change),
        side=corrector.side_of(image),
        can_be_doubted=doubt is None,
        is_struck=change is not None and change.action == "strike",
        to_undo=latest if may_undo else None,
    )


def _reason(image: Image) -> str:
    if image["outcome"] == RELABELLED:
        return f"It is released as {image['label']}."
    if image["outcome"] == PENDING:
        return "It waits for verdicts, votes or the next build."
    return "" if image["outcome"] == KEPT else REASONS[image["outcome"]].meaning


def _remark(image: Image, change: Correction | None) -> str:
    """Say what stands on an image's record, and whether a build has yet to take that in."""
    is_struck, is_moved = image["outcome"] == "struck", image["label"] != image["source_label"]
    if change is None:
        return "Taken back, from the next build." if is_struck or is_moved else ""
    said, is_in = f"{describe(change)} by {change.annotator}", image["outcome"] in {KEPT, RELABELLED}
    is_built = (
        is_struck if change.action == "strike" else change.new_label == image["label"] and not is_struck
    )
    if not is_built and (is_in or image["outcome"] in OUT_BY_CORRECTION):
        return f"{said}, from the next build."
    if change.action == "relabel" and image["outcome"] in REASONS:
        return f"{said}, but left out of the release."
    return f"{said}."
