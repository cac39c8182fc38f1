"""A person who calls Browse as its page does, and reads the HTML that comes back."""

import json
import uuid
from contextlib import contextmanager
from html.parser import HTMLParser

from vct107_app.browse.messages import BrowseRequest
from vct107_app.browse.service import BrowseService
from vct107_app.exchange import open_service


class Seen(HTMLParser):
    """The pictures, actions, links and text of a screen."""

    def __init__(self, fragment):
        super().__init__()
        self.query, self.html = fragment.query, fragment.html
        self.pictures, self.actions, self.links, self.tags, self._texts = [], [], [], set(), []
        self.feed(fragment.html)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        if tag == "img":
            self.pictures.append(attributes["alt"])
        if "href" in attributes:
            self.links.append(attributes["href"])
        if "data-do" in attributes:
            self.actions.append(json.loads(attributes["data-do"]))

    def handle_data(self, text):
        self._texts.append(text)

    def action(self, kind):
        return next(action for action in self.actions if action["kind"] == kind)


def ref(row):
    """Of a released row, which must be under its source's label."""
    return {name: row[name] for name in ("label", "year", "id", "sha256")}


class Browser:
    def __init__(self, service, name):
        self.service, self.name = BrowseService(service), name

    def look(self, action=None, **query):
        action = action and {"uid": str(uuid.uuid4())} | action
        request = BrowseRequest.model_validate({"annotator": self.name, "query": query, "action": action})
        return Seen(self.service.handle(request))

    def all_pictures(self, **query):
        """Of every screen, none of which may have over 30."""
        pictures, page = [], 0
        while (seen := self.look(page=page, **query)).query["page"] == page:
            assert len(seen.pictures) <= 30
            pictures, page = pictures + seen.pictures, page + 1
        return pictures

    def correct(self, kind, row, **fields):
        return self.look({"kind": kind, "image": ref(row)} | fields, opened=ref(row))

    def take_back(self, row):
        return self.look(self.look(opened=ref(row)).action("undo"), opened=ref(row))

    def vote(self, struck=()):
        """Strike some ids on the sheet of doubted photos. Returns the ids that it showed."""
        seen = self.look(view="votes")
        places = [place for place, photo in enumerate(seen.pictures) if photo in struck]
        self.look(seen.action("votes") | {"struck": places}, view="votes")
        return seen.pictures


@contextmanager
def browsing(root, name, *others):
    service = open_service(root)
    with service.log:
        people = [Browser(service, each) for each in (name, *others)]
        yield people if others else people[0]
