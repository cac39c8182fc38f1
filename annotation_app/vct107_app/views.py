"""Draw the Streamlit views of the page, and ask for the annotator's name.

Streamlit reads most texts as Markdown. So names and labels go only into select boxes, into the
sheet as data, and into templates that escape them.
"""

from collections.abc import Callable
from importlib.resources import files

import streamlit as st

from vct107.utils.errors import InputError, Vct107Error
from vct107.utils.files import digest
from vct107_app import reports
from vct107_app.browse.audit_service import AuditService
from vct107_app.browse.component import mount
from vct107_app.review_service import ReviewService
from vct107_app.service import AnnotationService
from vct107_app.workspace_service import WorkspaceService

_NAME = "annotator"
_TAB = "tab"


def show(service: AnnotationService) -> None:
    """Draw the page, with the views that this kind of service supports."""
    st.set_page_config(page_title=f"{service.name} · vct107", layout="wide")
    st.html(f"<style>{_read_asset('theme.css')}{_read_asset('page.css')}</style>")
    views: dict[str, Callable[[], None]] = {"Label": lambda: _sheet_view(service)}
    if isinstance(service, WorkspaceService):
        views["Doubtful"] = lambda: _doubtful_view(service)
        views["Progress"] = lambda: _auto_refresh(lambda: reports.progress(service))
        views["Agreement"] = lambda: _auto_refresh(lambda: reports.agreement(service))
    elif isinstance(service, ReviewService):
        del views["Label"]
    if isinstance(service, ReviewService) and service.queue.photos:
        views["Mislabelled"] = lambda: _sheet_view(service, mislabelled=True)
    if isinstance(service, ReviewService):
        views["Browse"] = lambda: _browse_view(service)
    views["History"] = lambda: _history_view(service)
    views["Name"] = lambda: _name_view(service, pages[0])
    pages = [st.Page(view, title=title, url_path=title.lower()) for title, view in views.items()]
    page = st.navigation(pages, position="top")
    try:
        if _mount_tab(service):
            page.run()
    except Vct107Error as error:
        st.text(f"Error: {error}")


def show_audit(service: AuditService) -> None:
    """Draw the page of an audit's folder, which has one view and asks for no name."""
    st.set_page_config(page_title="Images to label · vct107", layout="wide")
    st.html(f"<style>{_read_asset('theme.css')}{_read_asset('page.css')}</style>")
    tab = st.components.v2.component("vct107_tab", js=_read_asset("tab.js"))  # It tells of an outage.
    tab(data={}, key=_TAB, on_name_change=lambda: None)
    mount("audit", service.token)


def _browse_view(service: AnnotationService) -> None:
    if name := _remembered_name(service):
        mount("browse", service.token, annotator=name)
    elif _ask_name(service):
        st.rerun()


def _sheet_view(service: AnnotationService, review: str | None = None, mislabelled: bool = False) -> None:
    _mount_page(service, "work_page.js", ["sheet"], review=review, mislabelled=mislabelled)


def _history_view(service: AnnotationService) -> None:
    _mount_page(service, "history_page.js", ["sheet", "history"])


def _mount_page(service: AnnotationService, script: str, parts: list[str], **data: object) -> None:
    """Once the annotator has a name, run a script of `sheet/` on the HTML and CSS files named in `parts`."""
    if (name := _remembered_name(service)) is None:
        if _ask_name(service):
            st.rerun()
        return
    page = st.components.v2.component(
        f"vct107_{parts[-1]}",
        html="".join(_read_asset(f"{part}.html") for part in parts),
        css="".join(_read_asset(f"{part}.css") for part in parts),
        js=_read_asset("mount.js"),
    )
    data |= {"annotator": name, "script": script, "fromFlickr": service.from_flickr, "token": service.token}
    page(data=data, key=f"sheet-{digest(data)}")


def _doubtful_view(service: WorkspaceService) -> None:
    if "classes" not in st.session_state or not st.session_state.classes:
        st.session_state.classes = reports.noisiest_first(service)  # Once, so that it holds still.
    if not (classes := st.session_state.classes):
        st.html(reports.nothing_doubtful(service))
        return
    prompt = "Class, with the most wrong labels first"
    _sheet_view(service, st.selectbox(prompt, list(classes), format_func=classes.get, width=520))


def _auto_refresh(render: Callable[[], str]) -> None:
    st.fragment(lambda: st.html(render()), run_every=10)()


def _name_view(service: AnnotationService, then: st.Page) -> None:
    if _ask_name(service):
        st.switch_page(then)


def _mount_tab(service: AnnotationService) -> bool:
    """Mount tab.js, which keeps the name in the browser. Tell whether it has said which name it has."""
    st.query_params.pop(_NAME, None)  # Old links have one. It is their sender's, so it counts for nothing.
    remembered = st.session_state.get(_TAB, {}).get("name")
    tab = st.components.v2.component("vct107_tab", js=_read_asset("tab.js"))
    data = {"given": _remembered_name(service), "remembered": remembered}
    tab(data=data, key=_TAB, on_name_change=lambda: None)
    return remembered is not None


def _remembered_name(service: AnnotationService) -> str | None:
    """Return the name that was given in this session, or else the one that the browser's tab has kept."""
    kept = st.session_state.get(_TAB, {}).get("name")
    only = service.roster[0] if len(service.roster) == 1 else None
    try:
        name = service.canonical_name(only or st.session_state.get(_NAME) or kept or "")
    except InputError:  # None yet, or one from another workspace's roster.
        return None
    st.session_state[_NAME] = name
    return name


def _ask_name(service: AnnotationService) -> bool:
    """Ask for the annotator's name, and tell whether one was given."""
    with st.container(width=420):
        st.subheader("Who is annotating?", anchor=False)
        if service.roster:
            typed = st.selectbox("Your name", service.roster, index=None)
        else:
            typed = st.text_input("Your name", placeholder="Type it, and press Enter", max_chars=60)
        st.caption("It is stored with your verdicts, and stands in the data card. This browser remembers it.")
    if not typed:
        return False
    st.session_state[_NAME] = service.canonical_name(typed)
    return True


def _read_asset(name: str) -> str:
    return (files("vct107_app") / "sheet" / name).read_text(encoding="utf-8")
