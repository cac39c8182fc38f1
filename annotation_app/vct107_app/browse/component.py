"""Mount a view whose HTML the server renders into the Streamlit page."""

from importlib.resources import files

import streamlit as st

from vct107.utils.files import digest

_HTML = '<main><p id="problem" role="alert"></p><div id="content"></div></main>'


def mount(route: str, token: str, **sender: str) -> None:
    """Show what `/api/<route>` renders. Each request has the fields of `sender`."""
    css, js = ((files(__package__) / f"fragment.{end}").read_text(encoding="utf-8") for end in ("css", "js"))
    component = st.components.v2.component("vct107_fragment", html=_HTML, css=css, js=js)
    data = {"route": route, "token": token, "sender": sender}
    component(data=data, key=f"fragment-{digest(data)}")
