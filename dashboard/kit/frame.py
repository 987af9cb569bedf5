"""Finding the pages, and what surrounds each of them."""

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import streamlit as st

import views
from kit.markup import empty, notice, pill, show, tag
from kit.page import NoAppError, Page
from oodguard._server.dashboard import visitors
from oodguard._server.dashboard.backend import Backend
from oodguard._trace.errors import OodguardError
from oodguard._version import __version__

_HERE = Path(__file__).parent
_FIRST_STEPS = (
    "Put `@oodguard.watch` on the function that calls your model, or load a log with "
    "`oodguard ingest FILE`. To look around first, run `oodguard demo`."
)


def pages() -> list[Page]:
    return sorted((module.PAGE for module in _views()), key=lambda page: page.order)


def trace_panels() -> list[Callable[[Backend, int], None]]:
    """What other pages have to add to a trace, given its key."""
    return [module.trace_panel for module in _views() if hasattr(module, "trace_panel")]


def draw(page: Page) -> None:
    # An icon from a file: Streamlit fetches its named page icons from another host.
    logo = str(_HERE / "logo.svg")
    st.set_page_config(f"{page.title} · oodguard", logo, "wide", run_every=page.refresh_seconds)
    st.logo(logo)
    st.html(_HERE / "style.css")
    backend = visitors.backend_for(st.context.cookies, st.session_state.get("alias"))
    body = st.container(key=f"page-{page.path}")
    try:
        _foot(backend)
        with body:
            page.draw(backend)
    except NoAppError:
        body.html(empty("No traces yet", _FIRST_STEPS))
    except OodguardError as error:
        body.html(notice(str(error), "alarm"))


def _views() -> list[ModuleType]:
    return [importlib.import_module(m.name) for m in pkgutil.iter_modules(views.__path__, "views.")]


def _foot(backend: Backend) -> None:
    person = backend.person
    sign_out = tag("form", tag("button", "Sign out"), method="post", action="logout")
    who = tag(
        "div",
        pill("simulated traffic") if backend.is_simulated() else None,
        tag("span", f"{person.name}, {person.role}") + sign_out if person.signed_in else None,
        kind="who",
    )
    about = (tag("span", text) for text in (f"oodguard {__version__}", "Times are in UTC"))
    show(tag("div", *about, who, kind="foot faint"))
