"""Render the jinja templates of any package of vct107_bench, so that users' text stays text."""

import base64
from functools import cache

import jinja2
from markupsafe import Markup

from vct107_bench.utils.text import without_controls


def render_template(name: str, /, **values: object) -> str:
    """Render a template, with every value escaped for HTML and its control characters spelled out.

    Parameters
    ----------
    name : str
        The template's path under `vct107_bench`. A template includes another by such a path too, as in
        ``{% include "results/page.css" %}``.
    **values
        The template's variables. The filter `base64` turns bytes into the text of a `data:` URL, and `kind`
        gives the name of a value's class.
    """
    return _environment().get_template(name).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("vct107_bench", "."),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda value: type(value).__name__
    return environment


def _as_text(value: object) -> object:
    """Spell out the control characters of a text. What a macro returns is HTML, and was cleaned already."""
    return without_controls(value) if isinstance(value, str) and not isinstance(value, Markup) else value
