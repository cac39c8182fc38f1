"""Render the templates of Browse, in which users' text stays text."""

import json
import time

import jinja2

from vct107.utils.console import count, printable


def _as_shown(value: object) -> object:
    return printable(value) if type(value) is str else value  # A macro's markup has passed through here.


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vct107_app", "templates/browse"),
    autoescape=True,
    finalize=_as_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["count"] = count
# For an attribute that the page sends back. It must arrive as it is, so it is markup, which is not shortened.
_TEMPLATES.filters["data"] = lambda value: jinja2.filters.do_forceescape(json.dumps(value))
_TEMPLATES.filters["pair"] = lambda name: (name, name)  # An option that shows its own value.
_TEMPLATES.filters["time"] = lambda seconds: time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html.jinja").render(values)
