"""Download one image, and decide what the host's answer means for it."""

import hashlib
import re
from collections.abc import Iterable
from urllib.parse import urljoin, urlsplit

from requests.sessions import SessionRedirectMixin

from vct107.net.checker import Checker
from vct107.net.client import Client, Reply, RetryableError
from vct107.net.schedule import Redirect
from vct107.utils.errors import ImageError
from vct107.utils.images import Decoded
from vct107.utils.url_secrets import split_login

_PLACEHOLDER_PATH = re.compile(r"/(photo_unavailable\w*\.\w+|removed\.png)$")  # Flickr's, and Imgur's.
_PLACEHOLDER_MD5 = "880a7a58e05d3e83797f27573bb6d35c"  # Flickr's "this photo is no longer available".


def ask_for_image(client: Client, checker: Checker, url: str) -> Decoded | Redirect:
    """Download and decode an image, or return where it is redirected.

    It raises `ImageError` with the reason to reject the image, or `RetryableError`.
    """
    reply = client.request("GET", url)
    status = reply.status_code
    if status in {404, 410}:
        raise ImageError(f"HTTP {status}", "gone")
    if status < 400 and opts_out(reply.headers.getlist("X-Robots-Tag")):
        raise ImageError("its X-Robots-Tag forbids use for AI", "opted_out")
    if status in {301, 302, 303, 307, 308} and "Location" in reply.headers:
        return _redirect(url, reply.headers["Location"])
    if not 200 <= status < 300:
        raise ImageError(f"HTTP {status}", "refused")
    if hashlib.md5(reply.content, usedforsecurity=False).hexdigest() == _PLACEHOLDER_MD5:
        raise ImageError("it is Flickr's placeholder", "placeholder")
    try:
        return checker.decode(reply.content)
    except ImageError as error:
        if error.reason == "damaged" and not _is_known_complete(reply):
            final_error = ImageError(str(error), error.reason)
            raise RetryableError("the body may be cut short", final_error=final_error) from None
        raise


def opts_out(robots_tags: Iterable[str]) -> bool:
    """Tell whether the headers say noai or noimageai to all or to us. `bot: a, b` is for that bot alone."""
    for header in robots_tags:
        agent = "*"
        for rule in header.lower().split(","):
            named = re.match(r"\s*(?!max-|unavailable_after)([a-z*][\w*.-]*)\s*:", rule)
            agent = named[1] if named else agent
            if agent in {"*", "vct107"} and re.search(r"\bno(image)?ai\b", rule):
                return True
    return False


def _redirect(url: str, location: str) -> Redirect:
    url, login = split_login(url)
    try:
        # HTTP headers are read as Latin-1, and hosts write UTF-8 into this one.
        target = urljoin(url, location.encode("latin-1").decode())
        path = urlsplit(target).path
        # As in requests, the login goes on only to the host that it was given for.
        if login and not split_login(target)[1] and not SessionRedirectMixin().should_strip_auth(url, target):
            target = target.replace("//", f"//{login}@", 1)
    except ValueError as error:
        raise ImageError("it is redirected to a URL that cannot be read", "bad_url") from error
    if _PLACEHOLDER_PATH.search(path):
        raise ImageError("it is redirected to a placeholder", "placeholder")
    return Redirect(target)


def _is_known_complete(reply: Reply) -> bool:
    """Tell whether the body has a length or chunks. Without, a dropped connection looks like its end."""
    return (
        "Content-Length" in reply.headers or "chunked" in reply.headers.get("Transfer-Encoding", "").lower()
    )
