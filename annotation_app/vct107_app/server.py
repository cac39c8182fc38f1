"""Run the web server: Streamlit for the views, and routes of our own for verdicts, images and scripts.

A verdict does not travel as a widget's event, because Streamlit may merge those or cut their rerun short.
It is a request whose reply says that it is on disk, and which the page repeats until it gets one.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.resources import files
from typing import TypeVar
from urllib.parse import urlsplit

import streamlit as st
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from vct107.utils.console import notice
from vct107.utils.errors import InputError, Vct107Error
from vct107_app import messages
from vct107_app.browse.audit_service import AuditRequest, AuditService
from vct107_app.browse.messages import BrowseRequest
from vct107_app.browse.service import BrowseService
from vct107_app.history import change_answer, list_answers
from vct107_app.lease_clock import HEARTBEAT_S
from vct107_app.review_service import ReviewService
from vct107_app.service import AnnotationService
from vct107_app.views import show, show_audit

_Message = TypeVar("_Message", bound=BaseModel)

_ADDRESS = "127.0.0.1"
_HOSTS = [_ADDRESS, "localhost"]
_PORTS = range(8501, 8601)
_MAX_REQUEST_BYTES = 20_000_000  # A request names the images of two clusters, in some 30 bytes each.
# These win over a user's own Streamlit settings.
_CONFIG = {
    "server.address": _ADDRESS,
    "server.allowedHosts": _HOSTS,
    "server.baseUrlPath": "",
    "server.headless": True,
    "server.showEmailPrompt": False,
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": False,
    "logger.hideWelcomeMessage": True,
    # With a section for each, Streamlit follows the browser's preference, as theme.css does.
    "theme.light.primaryColor": "#1f6fd0",
    "theme.light.textColor": "#31333f",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f0f2f6",
    "theme.dark.primaryColor": "#5b9ff0",
    "theme.dark.textColor": "#fafafa",
    "theme.dark.backgroundColor": "#0e1117",
    "theme.dark.secondaryBackgroundColor": "#262730",
}


def serve(service: AnnotationService | AuditService, port: int | None) -> None:
    """Serve the page on 127.0.0.1 until Ctrl-C. Without a `port`, take the first free one from 8501."""
    port = _free_port(port)

    def views() -> None:
        if isinstance(service, AuditService):
            show_audit(service)
        else:
            show(service)

    @asynccontextmanager
    async def lifespan(app: st.App) -> AsyncIterator[None]:
        notice(
            f"Open http://{_ADDRESS}:{port} to annotate {service.name}. Ctrl-C stops it, and loses nothing."
        )
        heartbeat = None if isinstance(service, AuditService) else asyncio.create_task(_beat(service))
        yield
        if heartbeat:
            heartbeat.cancel()

    if isinstance(service, AuditService):
        routes = _audit_routes(service)
    else:
        service.warm_up()
        routes = _routes(service)
    guards = [
        Middleware(TrustedHostMiddleware, allowed_hosts=_HOSTS, www_redirect=False),
        Middleware(_SameOrigin),
    ]
    st.App(views, routes=routes, middleware=guards, lifespan=lifespan).run(
        config=_CONFIG | {"server.port": port}
    )


async def _beat(service: AnnotationService) -> None:
    while True:
        with suppress(Vct107Error, OSError):  # Requests fail alike, and say why. It counts as an outage.
            await run_in_threadpool(service.lease_clock.beat)
        await asyncio.sleep(HEARTBEAT_S)


def _json_route(
    service: AnnotationService | AuditService,
    path: str,
    message: type[_Message],
    reply: Callable[[_Message], BaseModel],
) -> Route:
    """Return a route that takes one kind of message, and sends what `reply` returns for it."""

    async def handle_request(request: Request) -> Response:
        if request.query_params.get("token", service.token) != service.token:
            return PlainTextResponse(
                f"This port now serves {service.name}, from another folder. "
                "Serve the first again, or reload.",
                503,
            )
        try:
            response = await run_in_threadpool(reply, message.model_validate_json(await request.body()))
        except (InputError, ValidationError) as error:
            return PlainTextResponse(str(error), 400)
        except (Vct107Error, OSError) as error:
            return PlainTextResponse(str(error), 503)
        return Response(response.model_dump_json(), media_type="application/json")

    return Route(path, handle_request, methods=["POST"], max_body_size=_MAX_REQUEST_BYTES)


def _image_route(path: str, jpeg_for: Callable[[Request], bytes | None]) -> Route:
    def send_image(request: Request) -> Response:
        try:
            data = jpeg_for(request)
        except (Vct107Error, OSError) as error:
            return PlainTextResponse(str(error), 503)
        if data is None:
            return PlainTextResponse("There is no such picture.", 404)
        # No copy stays in the browser's cache, where `remove` could not reach it.
        headers = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
        return Response(data, media_type="image/jpeg", headers=headers)

    return Route(path, send_image)


def _audit_routes(service: AuditService) -> list[Route]:
    return [
        _json_route(service, "/api/audit", AuditRequest, service.handle),
        _image_route("/api/audit/images/{key}", lambda request: service.image(request.path_params["key"])),
    ]


def _browse_routes(service: AnnotationService) -> list[Route]:
    if not isinstance(service, ReviewService):  # A bundle has no dataset to browse.
        return []
    return [_json_route(service, "/api/browse", BrowseRequest, BrowseService(service).handle)]


def _routes(service: AnnotationService) -> list[Route]:
    def jpeg_for(request: Request) -> bytes | None:
        route = request.path_params
        return service.image(request.query_params.get("label", ""), route["year"], route["hash"])

    return [
        *_browse_routes(service),
        _json_route(service, "/api/request", messages.Request, service.handle),
        _json_route(service, "/api/history", messages.HistoryRequest, partial(list_answers, service)),
        _json_route(service, "/api/change", messages.ChangeRequest, partial(change_answer, service)),
        Route("/api/scripts/{name}", _send_script),
        _image_route("/api/images/{year:int}/{hash}", jpeg_for),
    ]


def _send_script(request: Request) -> Response:
    """Serve one of the sheet's modules. They import each other, which Streamlit's inline scripts cannot."""
    for script in (files("vct107_app") / "sheet").iterdir():
        if script.name == request.path_params["name"] and script.name.endswith(".js"):
            headers = {"Cache-Control": "no-cache"}  # An upgrade changes them under the same names.
            return Response(script.read_bytes(), media_type="text/javascript", headers=headers)
    return PlainTextResponse("There is no such script.", 404)


class _SameOrigin:
    """Refuse other origins, since any site that an annotator has open could call this port."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        is_foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
        app = PlainTextResponse("Only this server's own page may call it.", 403) if is_foreign else self._app
        await app(scope, receive, send)


def _free_port(requested: int | None) -> int:
    for port in [requested] if requested else _PORTS:
        try:
            socket.create_server((_ADDRESS, port)).close()
        except OSError as error:
            problem = error.strerror
        else:
            return port
    raise InputError(f"Port {port} cannot be used: {problem}. Choose another with --port.")
