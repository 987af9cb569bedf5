"""The review queue. Nothing here may tell a flagged item from one of the blind sample."""

from datetime import UTC, datetime
from functools import partial

import streamlit as st

from kit import evidence
from kit.judging import evaluations, remark_boxes, second_opinion, verdict_buttons
from kit.markup import (
    empty,
    facts,
    figures,
    heading,
    link,
    notice,
    passage,
    show,
    small_print,
    table,
    tag,
)
from kit.page import Page, choose_app, choose_span, header, lacking, on_click
from kit.words import ago, during, share, when
from oodguard._core.formatting import counted, number, plain
from oodguard._core.settings.access import Role
from oodguard._review.rules.error_rates import Estimates, Rate
from oodguard._review.rules.filters import Filter
from oodguard._review.rules.sessions import transcript
from oodguard._review.store.queue import Item
from oodguard._server.dashboard.backend import Backend

_LISTED = 100
_GIVEN = "given"


def draw(backend: Backend) -> None:
    views = {"Next item": _next_item, "Queue": _queue, "Results": _results}
    with header("Review"):
        view = st.segmented_control(
            "View",
            list(views),
            default="Next item" if backend.may(Role.REVIEWER) else "Queue",
            required=True,
            key="view",
            bind="query-params",
            label_visibility="collapsed",
        )
        wanted = _filter(backend, choose_app(backend))
    views[view](backend, wanted)


def _filter(backend: Backend, app: str) -> Filter:
    def typed(label: str, key: str, hint: str) -> str | None:
        box = st.text_input(label, key=key, placeholder=hint, max_chars=200, bind="query-params")
        return box.strip() or None

    narrowed = any(st.query_params.get(key) for key in ("topic", "tag", "assignee"))
    with st.popover(
        "Filtered" if narrowed else "Filter", icon=":material/filter_list:", key="filter"
    ):
        wanted = Filter(
            app=app,
            topic=typed("Topic", "topic", "a number or a keyword"),
            tag=typed("Tag", "tag", "name=value"),
            assignee=typed("Assigned to", "assignee", "a name"),
        )
        if not backend.person.signed_in:
            help_ = "With no login, a name keeps two reviewers apart."
            st.text_input("Reviewing as", key="alias", help=help_, persist_state="session")
    return wanted


def _next_item(backend: Backend, wanted: Filter) -> None:
    if not backend.may(Role.REVIEWER):
        show(empty("Reviewing takes the role reviewer", "Ask an admin, or look at the queue."))
        return
    case, given = backend.next_item(wanted), st.session_state.setdefault(_GIVEN, [])

    def undo() -> None:
        backend.undo(given.pop()[0] if given else None)

    with st.container(horizontal=True, vertical_alignment="center"):
        if case:
            key = case.item.key
            verdict_buttons(backend, key, given=lambda label: given.append((key, label)))
        st.space("stretch")
        if case:
            skip = on_click(partial(backend.skip, key))
            st.button("Skip", key=f"skip-{key}", shortcut="S", on_click=skip)
        st.button("Undo", key="undo", shortcut="U", on_click=on_click(undo))
    waiting = len(backend.queue(wanted))
    last = link(f"Last: {given[-1][1].lower()}.", "traces", key=given[-1][0]) if given else None
    show(
        small_print(
            f"{waiting:,} waiting. As {backend.person.name}, you have judged {len(given):,}.", last
        )
    )
    if case is None:
        show(_nothing_to_do(waiting))
        return
    left, right = st.columns([3, 2], gap="large")
    with left:
        whole = "This is the session's most suspect call. Your verdict is on all of the session."
        show(
            small_print(whole if case.trace.session else None),
            passage("Before this call", transcript(case.before)),
            evidence.exchange(case.trace),
            second_opinion(case.second_opinion),
            passage("After this call", transcript(case.after)),
            evaluations(case.scores),
        )
        remark_boxes(key)
    with right:
        trace = case.trace
        about = {"Item": f"#{key}", "Time": when(trace.time), "Model": trace.model}
        about |= {"Session": plain(trace.session, 100)} if trace.session else {}
        show(
            evidence.reasons(case.reasons, "What stands out most"),
            evidence.nearest(case.neighbors),
            evidence.part_in_drift(case.shift),
            tag("h3", "About"),
            facts(about | {"Topic": _topic(case.item), "Tags": evidence.tags(trace)}),
            small_print("Some items are a random sample of usual traffic. You are not told which."),
        )


def _nothing_to_do(waiting: int) -> str:
    if waiting:
        return empty(
            "Nothing is left for you",
            "What waits is held by or assigned to someone else, or you skipped it. See the queue.",
        )
    return empty(
        "The queue is empty",
        "The worker adds flagged traces and a random sample as traffic is scored, up to "
        "`review.daily_budget` a day. Clear any filter, or see what verdicts show under Results.",
    )


def _queue(backend: Backend, wanted: Filter) -> None:
    items, now = backend.queue(wanted), datetime.now(UTC)
    if not items:
        show(_nothing_to_do(0))
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        oldest = ago(min(item.added_at for item in items))
        show(small_print(f"{counted(len(items), 'item')}. The oldest was added {oldest}."))
        _assigning(backend, wanted)
    rows = (
        (
            f"#{item.key}",
            plain(item.prompt),
            _topic(item),
            plain(item.assignee or "", 40),
            plain(item.holder(now) or "", 40),
            when(item.added_at),
        )
        for item in items[:_LISTED]
    )
    cut = f"The first {_LISTED} are listed." if items[_LISTED:] else None
    columns = ["Item", "*Prompt", "Topic", "Assigned to", "Held by", ">Added"]
    show(table(columns, rows), small_print(cut))


def _assigning(backend: Backend, wanted: Filter) -> None:
    def assign() -> None:
        backend.assign(st.session_state["assign-to"].strip() or None, wanted)

    why_not = lacking(backend, Role.REVIEWER)
    with (
        st.popover("Assign these", disabled=bool(why_not), help=why_not),
        st.form("assign", border=False),
    ):
        st.text_input("To", key="assign-to", placeholder="empty for anyone", max_chars=200)
        st.form_submit_button("Assign", on_click=on_click(assign, "Assigned."))


def _results(backend: Backend, wanted: Filter) -> None:
    app = wanted.app or ""
    title, controls = st.columns([1, 1], vertical_alignment="center")
    with controls, st.container(horizontal=True, horizontal_alignment="right"):
        span = choose_span(backend, app, "30d")
    with title:
        show(
            heading("Do the flags find wrong answers?"), small_print(f"All of {app},", during(span))
        )
    rates = backend.error_rates(app, span.period)
    show(notice(rates.finding, "warning" if rates.flags_predict == "no" else "plain"))
    show(
        figures(
            _rate("Wrong, of all traffic", rates.overall),
            _rate("Wrong, of flagged", rates.flagged),
            _rate("Wrong, of unflagged", rates.unflagged),
        )
    )
    show(small_print("Intervals are at 95%.", *rates.notes), _judges(rates), _risk(backend, app))
    if reviewed := backend.queue(wanted, reviewed=True, limit=20):
        rows = (
            (link(plain(item.prompt), "traces", key=item.key), _topic(item), when(item.reviewed_at))
            for item in reviewed
        )
        show(heading("Last reviewed"), table(["*Prompt", "Topic", ">Reviewed"], rows))


def _rate(label: str, rate: Rate) -> tuple[str, str, str]:
    interval = "" if rate.rate is None else f"{share(rate.low)} to {share(rate.high)}; "
    return label, share(rate.rate), interval + counted(rate.judged, "verdict")


def _judges(rates: Estimates) -> str | None:
    if not rates.judges:
        return None
    return heading("Judges") + tag("div", *(tag("p", str(each)) for each in rates.judges))


def _risk(backend: Backend, app: str) -> str:
    stored = backend.risk_model(app)
    if stored is None:
        return heading("Risk") + small_print(
            "Not learned yet. Give more verdicts, right and wrong."
        )
    rows = (
        (
            name,
            "In use" if each.used else "Not in use",
            each.why,
            *(number(n, "number") for n in (each.auroc, each.score_auroc, each.calibration_error)),
        )
        for name, each in (
            ("With the reply", stored.model.full),
            ("Prompt alone", stored.model.prompt),
        )
    )
    columns = ["Model", "State", "~Why", ">AUROC", ">Plain score's", ">Calibration error"]
    fitted = f"version {stored.version}, fitted {when(stored.created_at)}"
    return heading("Risk", fitted) + table(columns, rows)


def _topic(item: Item) -> str:
    return plain(f"{item.topic}: {', '.join(item.keywords[:3])}", 40)


PAGE = Page(title="Review", path="review", order=30, draw=draw)
