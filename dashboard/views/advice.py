"""What to change: the mode, the length of the reasoning, the persona."""

import streamlit as st

from kit.documents import draw_section, grounds
from kit.keeping import kept
from kit.markup import empty, heading, show
from kit.page import Page, choose_app, header
from oodguard._core.periods import parse_span
from oodguard._server.dashboard.backend import Backend
from oodguard._trace.records import Period
from oodguard._tuning.advice.document import document_of

_ALL = "All time"
_FIRST, _NARROW = ("caveats", "next_steps"), ("length", "personas", "context")


def draw(backend: Backend) -> None:
    with header("Advice"):
        app = choose_app(backend)
        topic_tag = st.text_input(
            "Topic tag",
            key="topic_tag",
            bind="query-params",
            placeholder="Topics from the tag…",
            label_visibility="collapsed",
            width=190,
        ).strip()
        over = st.segmented_control(
            "Period",
            ["7d", "30d", "90d", _ALL],
            default=_ALL,
            required=True,
            key="over",
            bind="query-params",
            label_visibility="collapsed",
        )
    period = Period() if over == _ALL else backend.latest_span(app, parse_span(over)).period
    advice = kept(
        backend,
        ("advice", app, over, topic_tag),
        lambda: backend.advise(app, period, topic_tag or None),
        # With no verdict, someone is waiting for the first to show.
        worth_keeping=lambda found: found.basis.used,
    )
    document = document_of(advice)
    if advice.basis.used:
        show(heading(document.headline, document.subject), grounds(document))
    else:
        first, *more = (each.text for each in document.grounds)
        show(empty(first, " ".join(more)))
    # What qualifies the advice stands next to it, and the evidence follows.
    sections = sorted(document.sections, key=lambda each: each.key not in _FIRST)
    narrow = [each for each in sections if each.key in _NARROW]
    for section in sections:
        if section not in narrow:
            draw_section(document, section, app)
    columns = st.columns(2, gap="large") if len(narrow) > 1 else [st.container()]
    for index, section in enumerate(narrow):
        with columns[min(index, 1)]:
            draw_section(document, section, app)


PAGE = Page(title="Advice", path="advice", order=70, draw=draw)
