"""Define the base class of sources that call a search API, with stored replies, limits and retries."""

import json
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator

from vct107.net.api import Api, CallFailedError
from vct107.net.client import Client, Reply, RetryableError, host_of
from vct107.net.pauses import CallLog, Limit, Pauses
from vct107.sources.base import Photo, Request, Source, text_of
from vct107.sources.documents import REPLY_MEGABYTES
from vct107.sources.query import parse_search
from vct107.sources.replies import Replies
from vct107.store.tombstones import Tombstones, stand_in
from vct107.utils.console import progress
from vct107.utils.errors import ImageError, Vct107Error
from vct107.utils.settings import Count, Name
from vct107.utils.url_secrets import without_secrets

Row = dict[str, Any]
Parameters = Mapping[str, str | int]


def _http_url(url: str) -> str:
    try:
        host_of(url)
    except ImageError as error:
        raise ValueError(str(error).replace("its URL", "it")) from error
    return url


HttpUrl = Annotated[Name, AfterValidator(_http_url)]


class Page(NamedTuple):
    """Describe one parsed page of search results."""

    document: dict[str, Any]
    rows: list[Row]  # The objects inside `document`, in the order of relevance.


FetchPage = Callable[[Parameters], Page]


class Service(Source):
    """A service is a source that searches a web API.

    Its rows depend on the stored replies alone, so collecting again costs no call.
    """

    searches = True
    incidental = Source.incidental | {"endpoint", "calls_per_hour"}
    rows_per_call: ClassVar[int]

    per_year: Count = 3000
    endpoint: HttpUrl
    size: int  # Of the images, in pixels.

    @property
    @abstractmethod
    def limits(self) -> list[Limit]:
        """Return the rate limits that its calls must keep."""

    @abstractmethod
    def send(self, client: Client, parameters: Parameters) -> bytes:
        """Make one call, and return a body that is fit to be stored."""

    @classmethod
    @abstractmethod
    def read(cls, body: bytes) -> Page:
        """Parse a reply. Raise `RetryableError` for a failure that may pass, and else `CallFailedError`."""

    @classmethod
    @abstractmethod
    def identify(cls, row: Row) -> dict[str, str | None]:
        """Return a row's `id` and `owner`."""

    @abstractmethod
    def search(self, fetch_page: FetchPage, text: str, year: int) -> Iterator[Row]:
        """Yield a year's rows. Iteration stops at the quota, so fetch a page only when it is needed."""

    @abstractmethod
    def photo(self, row: Row, label: str, year: int, request: Request) -> Photo:
        """Convert a row of a reply to a `Photo`, with a `fault` if it is not what was asked for."""

    def photos(self, request: Request) -> Iterator[Photo]:
        cells = [cell for cell in product(request.searches, request.years) if not request.is_full(*cell)]
        client = Client(request.net, contact=self.contact, max_megabytes=REPLY_MEGABYTES)
        calls = CallLog(request.store / f"calls-{self.kind}.json", self.limits)
        api = Api(host_of(self.endpoint), request.net, calls, Pauses(request.store))
        with closing(client), progress("collect", len(cells)) as advance:
            for label, year in cells:
                fetch_page = partial(self._fetch_page, request, api, client, f"{label!r} in {year}")
                for row in self.search(fetch_page, str(parse_search(request.searches[label])), year):
                    if removed := text_of(row.get("removed")):
                        yield Photo(label, removed, None, fault="removed")
                    else:
                        yield self.photo(row, label, year, request)
                    if request.is_full(label, year):
                        break
                advance(1)

    def outlook(self, store: Path, text: str, year: int) -> tuple[int, int]:
        """Estimate from the stored replies how many more calls a search needs, and its most images."""
        needs_calls = False

        def stored(parameters: Parameters) -> Page:
            nonlocal needs_calls
            reply = Replies(store).get(self.kind, parameters)
            needs_calls |= reply is None
            return self._page(Replies(store), parameters, reply.body if reply else b"")

        rows = sum(1 for _ in islice(self.search(stored, str(parse_search(text)), year), self.per_year))
        if needs_calls:
            return math.ceil((self.per_year - rows) / self.rows_per_call), self.per_year
        return 0, rows

    @classmethod
    def key(cls, row: Row) -> str | None:
        """Return a key that tells rows apart, and is the same before and after a row's removal."""
        photo_id = text_of(row.get("removed")) or cls.identify(row)["id"]
        return stand_in(photo_id) if photo_id else None

    @classmethod
    def is_removed(cls, row: Row, tombstones: Tombstones) -> bool:
        return tombstones.cover(cls.identify(row))

    @classmethod
    def without_removed(cls, body: bytes, tombstones: Tombstones) -> bytes:
        """Return a reply with a stub for each removed image's row, so that paging stays the same."""
        page = cls.read(body)
        removed = [row for row in page.rows if cls.is_removed(row, tombstones)]
        for row in removed:
            stub = {"removed": cls.key(row) or stand_in(""), "index": row.get("index")}
            row.clear()
            row.update(stub)
        return json.dumps(page.document).encode() if removed else body

    def _fetch_page(
        self, request: Request, api: Api, client: Client, search_name: str, parameters: Parameters
    ) -> Page:
        """Return a page from the stored replies, or else call the API and store its reply."""
        replies = Replies(request.store)
        stored = replies.get(self.kind, parameters)
        if stored is not None and (
            not request.ask_again or self._page(replies, parameters, stored.body).rows
        ):
            body = stored.body
        else:
            try:
                body = api.call(
                    lambda: self.without_removed(self.send(client, parameters), request.tombstones)
                )
            except CallFailedError as error:
                if not request.write_off:
                    raise Vct107Error(
                        f"collect: the search for {search_name} failed ({error}). "
                        "The replies so far are kept. "
                        "Run the command again to go on, or add --write-off to go on without the rest of it."
                    ) from None
                body = b""
            replies.add(self.kind, parameters, body)
        if not body:
            request.written_off.append(search_name)
        return self._page(replies, parameters, body)

    def _page(self, replies: Replies, parameters: Parameters, body: bytes) -> Page:
        """Parse a stored body. Only one that could be parsed was ever stored, so a failure means damage."""
        try:
            return self.read(body) if body else Page({}, [])
        except (RetryableError, Vct107Error) as error:
            raise replies.damaged(self.kind, parameters) from error

    def body_of(self, reply: Reply) -> bytes:
        """Return the body of a reply, or raise unless its status is 200."""
        if reply.status_code != 200:
            raise Vct107Error(
                f"{without_secrets(self.endpoint)} answers HTTP {reply.status_code}. Check source.endpoint "
                "and source.contact. The replies so far are kept."
            )
        return reply.content
