"""Answer the requests of Browse: store what a person did, and render the screen that they ask for."""

from functools import partial
from typing import Any

import pyarrow as pa

from vct107.labels.correction_log import CorrectionLog
from vct107.store.reasons import REASONS
from vct107.utils.console import shell_word
from vct107.utils.errors import InputError
from vct107_app.browse import galleries
from vct107_app.browse.built_images import BuiltImages
from vct107_app.browse.correcting import Corrector
from vct107_app.browse.galleries import Gallery
from vct107_app.browse.messages import BrowseRequest, Change, Fragment, Query
from vct107_app.browse.neighbours import default_scope, nearest
from vct107_app.browse.rendering import render
from vct107_app.browse.tiles import describe, outcome_name, tile_of
from vct107_app.review_service import ReviewService
from vct107_app.workspace_service import WorkspaceService

_VIEWS_OF_A_CLASS = {"images", "periods", "duplicates"}


class BrowseService:
    """Serve Browse for a workspace. Threads may share one."""

    def __init__(self, service: ReviewService) -> None:
        self._service, self._log = service, CorrectionLog(service.workspace)

    def handle(self, request: BrowseRequest) -> Fragment:
        """Store the request's action, if it has one, and return the screen. The action is on disk by then."""
        corrector = self.corrector(request.annotator)
        if request.action:
            if isinstance(request.action, Change):
                corrector.change(request.action)
            else:
                corrector.vote(request.action)
            corrector = self.corrector(request.annotator)
        query, values = self._screen(corrector, request.query)
        return Fragment(html=render("browse", query=query, **values), query=query.model_dump())

    def corrector(self, annotator: str) -> Corrector:
        """Return a person's view of the workspace as it is now."""
        service = self._service
        index = service.index if isinstance(service, WorkspaceService) else None
        built = BuiltImages(service.workspace, service.log, index, self._log.read())
        if not built.years:
            raise InputError(f"There is nothing to browse. Run `{self._build_command}`.")
        return Corrector(built, self._log, service.canonical_name(annotator), service.lead)

    @property
    def _build_command(self) -> str:
        return f"vct107 build {shell_word(self._service.workspace.root.absolute())}"

    def _screen(self, corrector: Corrector, query: Query) -> tuple[Query, dict[str, Any]]:
        """Return the query with its gaps filled, and the values of the template."""
        built = corrector.built
        label = query.label if query.label in built.years else min(built.years)
        period = query.period if query.period in built.periods else ""
        scope = query.scope or default_scope(built)
        query = query.model_copy(update={"label": label, "period": period, "scope": scope})
        if query.view in _VIEWS_OF_A_CLASS:
            gallery, counts = _of_class(built, built.of_class(label), query)
        else:
            gallery, counts = _of_workspace(corrector, query), galleries.uncollected_counts(built)
        opened = query.opened and built.find(query.opened)
        return query.model_copy(update={"page": gallery.page}), {
            "gallery": gallery,
            "outcomes": _outcome_options(query, counts),
            "opened": opened and tile_of(opened, corrector),
            "built": built,
            "corrector": corrector,
            "definitions": {entry.name: entry.definition for entry in built.workspace.recipe.classes},
            "has_uncollected": bool(galleries.uncollected_counts(built)),
            "command": self._build_command,
            "from_flickr": self._service.from_flickr,
            "reasons": REASONS,
            "tile_of": partial(tile_of, corrector=corrector),
            "describe": describe,
        }


def _of_class(built: BuiltImages, table: pa.Table, query: Query) -> tuple[Gallery, dict[str, int]]:
    """Return a screen of one class, and the number of images that each outcome would leave."""
    if query.view == "duplicates":
        return galleries.duplicates(built, galleries.filtered(table, query.period), query.page), {}
    table = galleries.filtered(table, query.period if query.view == "images" else "", query.side)
    choose = galleries.in_order if query.view == "images" else galleries.by_period
    gallery = choose(built, galleries.filtered(table, outcome=query.outcome), query.page)
    return gallery, galleries.outcome_counts(table)


def _outcome_options(query: Query, counts: dict[str, int]) -> list[tuple[str, str]]:
    """Return the values of the outcome filter with their texts. The chosen one stays, also without images."""
    options = {"": "Any"}
    if query.view != "uncollected":
        options[galleries.REJECTED] = (
            f"Rejected ({sum(n for name, n in counts.items() if name in REASONS):,})"
        )
    options |= {outcome: f"{outcome_name(outcome)} ({n:,})" for outcome, n in counts.items()}
    options.setdefault(query.outcome, f"{outcome_name(query.outcome)} (0)")
    return [*options.items()]


def _of_workspace(corrector: Corrector, query: Query) -> Gallery:
    built = corrector.built
    if query.view == "uncollected":
        return galleries.uncollected(built, query)
    if query.view == "corrections":
        return galleries.record(built, corrector.annotator, query.page)
    if query.view == "votes":
        images = corrector.vote_sheet()
    else:
        image = query.near and built.find(query.near)
        images = [image, *nearest(built, image, query.scope)] if image else []
    return Gallery([("", images)], len(images))
