"""What a page is, and the controls and habits that pages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import streamlit as st

from kit.markup import Part, notice, show, small_print, tag
from oodguard._core.documents.blocks import Tone
from oodguard._core.periods import parse_span
from oodguard._core.settings.access import Role
from oodguard._core.span import Span
from oodguard._server.dashboard.backend import Backend
from oodguard._server.dashboard.timeline import ZONE
from oodguard._trace.errors import InputError, OodguardError
from oodguard._trace.records import DEFAULT_APP

_LENGTHS = ("24h", "7d", "14d", "30d", "90d")
_BY_DATE = "Dates"
_NEWS = "news"


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    title: str
    path: str
    """As in links. The first page has none."""
    order: int
    draw: Callable[[Backend], None]
    refresh_seconds: int | None = None


class NoAppError(OodguardError):
    """Nothing has been stored yet."""


@contextmanager
def header(*title: Part, below: Part = None) -> Iterator[None]:
    """The title, with the block's controls on its right, and then the outcome of the last click."""
    with st.container(horizontal=True, vertical_alignment="center"):
        show(tag("h1", *title), below and small_print(below))
        yield
    # Always an element, so that what follows keeps its place and is not drawn afresh.
    slot = st.empty()
    if news := st.session_state.pop(_NEWS, None):
        slot.html(notice(*news))


def tell(text: str, tone: Tone = "good") -> None:
    """Shown under the header at the next drawing."""
    st.session_state[_NEWS] = (text, tone)


def on_click(action: Callable[[], object], done: str | None = None) -> Callable[[], None]:
    """A callback that says how it went, where a refusal would otherwise replace the page."""

    def callback() -> None:
        try:
            action()
        except OodguardError as error:
            tell(str(error), "alarm")
        else:
            if done:
                tell(done)

    return callback


def lacking(backend: Backend, role: Role) -> str | None:
    """A tooltip for a button that this person may not press."""
    return None if backend.may(role) else f"This takes the role {role}."


def choose_app(backend: Backend) -> str:
    names = backend.app_names()
    if not names:
        raise NoAppError
    # A selectbox shows its options as plain text, unlike pills and radio buttons.
    return st.selectbox(
        "App",
        names,
        names.index(DEFAULT_APP) if DEFAULT_APP in names else 0,
        key="app",
        bind="query-params",
        persist_state="session",
        label_visibility="collapsed",
        icon=":material/apps:",
        width=190,
    )


def choose_span(backend: Backend, app: str, default: str) -> Span:
    linked = _linked_days()
    chosen = st.segmented_control(
        "Period",
        [*_LENGTHS, _BY_DATE],
        default=_BY_DATE if linked else default,
        required=True,
        key="period",
        bind="query-params",
        label_visibility="collapsed",
    )
    recent = backend.latest_span(app, parse_span(default if chosen == _BY_DATE else chosen))
    if chosen != _BY_DATE:
        return recent
    days = choose_days("Days (UTC)", linked or (recent.since.date(), recent.until.date()), "days")
    return days or recent


def choose_days(
    label: str, default: tuple[date, date], key: str, *, labelled: bool = False
) -> Span | None:
    days = st.date_input(
        label,
        default,
        min_value=min(default[0], date(2000, 1, 1)),
        key=key,
        format="YYYY-MM-DD",
        label_visibility="visible" if labelled else "collapsed",
        width=230,
    )
    if not days:
        return None
    first, last = (datetime.combine(day, time(), UTC) for day in (days[0], days[-1]))
    return Span(first, last + timedelta(days=1), ZONE)


def days_of(span: Span) -> dict[str, date]:
    """For a link to a page that should open on that period."""
    return {"since": span.since.date(), "until": (span.until - timedelta(microseconds=1)).date()}


def linked_number(name: str) -> int | None:
    """A whole number from the page's address."""
    text = st.query_params.get(name)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InputError(f"This link is damaged: its {name} should be a whole number.")
    return int(text)


def _linked_days() -> tuple[date, date] | None:
    try:
        first, last = sorted(date.fromisoformat(st.query_params[end]) for end in ("since", "until"))
    except (KeyError, ValueError):
        return None
    return (first, last) if first.year > 1900 and last.year < datetime.now(UTC).year + 5 else None
