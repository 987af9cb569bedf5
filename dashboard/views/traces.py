"""Searching the traces, opening one, and trying a prompt."""

from functools import partial
from typing import Any

import streamlit as st
from markupsafe import Markup

from kit import evidence, frame
from kit.judging import evaluations, remark_boxes, second_opinion, verdict_buttons
from kit.markup import (
    empty,
    facts,
    faint,
    heading,
    lines,
    link,
    notice,
    passage,
    show,
    small_print,
    table,
    tag,
    together,
)
from kit.page import Page, choose_app, choose_span, header, linked_number, on_click, tell
from kit.words import during, share, when
from oodguard._core.formatting import plain
from oodguard._review.rules.sessions import transcript
from oodguard._scoring.store.search import Place, Search
from oodguard._server.dashboard.backend import Backend
from oodguard._server.dashboard.browsing import (
    EXPORT_REACH,
    LONGEST_SEARCH,
    MOST_EXPORTED,
    REACH,
    FoundTrace,
    SearchResults,
)
from oodguard._trace.errors import OodguardError
from oodguard._trace.records import Assessment
from oodguard._trace.verdicts import Verdict

_ONLY: dict[str, Any] = {"All": None, "Flagged": "flagged", "Failed a check": "failed_check"}
_EXACT = {"model": "Model", "session": "Session", "user": "User", "tag": "Tag, as name=value"}
_LONGEST_TRIED = 50_000


def draw(backend: Backend) -> None:
    if (key := linked_number("key")) is not None:
        _one(backend, backend.trace_by_key(key))
    elif trace_id := st.query_params.get("id"):
        _one(backend, backend.trace_by_id(trace_id, st.query_params.get("app")))
    else:
        _search(backend)


def _search(backend: Backend) -> None:
    with header("Traces"):
        app = choose_app(backend)
        span = choose_span(backend, app, "14d")
    with st.container(horizontal=True, vertical_alignment="center"):
        asked = Search(app=app, period=span.period, **_filters())
        _export(backend, asked)
    _try_a_prompt(backend, app)
    # Where each page so far began. Another search starts again from the newest.
    if st.session_state.get("asked") != asked:
        st.session_state.update(asked=asked, trail=[None])
    trail: list[Place | None] = st.session_state["trail"]
    results = backend.search_traces(asked, trail[-1])
    if results.found:
        show(_listing(results.found))
    else:
        further = (
            "Look further back, or narrow" if results.gave_up else "Widen the period, or change"
        )
        show(empty("No trace matches", f"{further} the search."))
    with st.container(horizontal=True, vertical_alignment="center"):
        show(small_print(f"Page {len(trail)}, newest first, of {during(span)}.", _reach(results)))
        st.button("Newer", disabled=len(trail) == 1, on_click=partial(_turn_to, trail[:-1]))
        st.button(
            "Look further" if results.gave_up else "Older",
            disabled=results.onward is None,
            on_click=partial(_turn_to, [*trail, results.onward]),
        )


def _turn_to(trail: list[Place | None]) -> None:
    st.session_state["trail"] = trail


def _filters() -> dict[str, Any]:
    box = partial(st.text_input, max_chars=LONGEST_SEARCH, bind="query-params")
    text = box(
        "Search",
        key="q",
        placeholder="Words in a call, its history or its passages, or an id",
        icon=":material/search:",
        label_visibility="collapsed",
    )
    only = st.segmented_control(
        "Show",
        list(_ONLY),
        default="All",
        required=True,
        key="show",
        bind="query-params",
        label_visibility="collapsed",
    )
    narrowed = any(st.query_params.get(name) for name in _EXACT)
    with st.popover(
        "Filtered" if narrowed else "Filter", icon=":material/filter_list:", key="filter"
    ):
        exact = {name: box(label, key=name) for name, label in _EXACT.items()}
    return {"text": text, "only": _ONLY[only], **exact}


def _export(backend: Backend, asked: Search) -> None:
    with st.popover("Export", icon=":material/download:"):
        st.caption(
            f"Up to {MOST_EXPORTED:,} matches among the newest {EXPORT_REACH:,} traces. "
            "For more, run `oodguard export`."
        )
        for label, form in (("CSV", "csv"), ("JSON Lines", "jsonl")):
            rows = partial(backend.export_traces, asked, form)  # type: ignore[arg-type]
            st.download_button(label, rows, f"traces.{form}", on_click="ignore", width="stretch")


def _reach(results: SearchResults) -> str | None:
    if not (results.gave_up and results.onward):
        return None
    return f"Looked through {REACH:,} traces, back to {when(results.onward.time)}."


def _listing(found: list[FoundTrace]) -> str:
    def row(each: FoundTrace) -> tuple[str, ...]:
        trace, assessment = each.trace, each.assessment
        return (
            when(trace.time, seconds=True),
            link(plain(trace.prompt, 200) or "(empty)", "traces", key=each.key),
            evidence.standing(assessment),
            plain(trace.model or "", 30),
            f"{assessment.score:.1f}" if assessment else "",
            share(assessment.risk if assessment else None),
        )

    columns = ["Time", "*Prompt", "", "Model", ">Score", ">Risk"]
    return table(columns, map(row, found), filling=True, listing=True)


def _try_a_prompt(backend: Backend, app: str) -> None:
    with st.expander("Try a prompt"):
        with st.form("try", border=False):
            prompt = st.text_area(
                "Prompt",
                max_chars=_LONGEST_TRIED,
                label_visibility="collapsed",
                placeholder="It is scored against the active baseline, and not stored.",
            )
            if not st.form_submit_button("Score it"):
                return
        try:
            assessment = backend.try_prompt(app, prompt)
        except OodguardError as error:
            show(notice(str(error), "warning"))
            return
        show(_in_a_sentence(assessment))
        left, right = st.columns([3, 2], gap="large")
        left.html(
            tag("div", evidence.reasons(assessment.reasons), evidence.nearest(assessment.neighbors))
        )
        right.html(evidence.scores(assessment))


def _in_a_sentence(assessment: Assessment) -> str:
    if assessment.flagged:
        return notice("Flagged: this is unlike the baseline.", "warning")
    return notice("Not flagged: this is like usual traffic.", "good")


def _one(backend: Backend, found: FoundTrace) -> None:
    trace, assessment = found.trace, found.assessment
    where = together(link("Traces", "traces", app=found.app), plain(trace.id or ""), between=" / ")
    judged = backend.verdicts_on(found.key)
    with header("Trace", evidence.standing(assessment), below=where):
        _judge(backend, found.key, history := judged.history)
    left, right = st.columns([3, 2], gap="large")
    with left:
        before = passage("Before this call", transcript(trace.history))
        show(before, evidence.exchange(trace), second_opinion(judged.second_opinion))
        remark_boxes(found.key)
        if judged.scores:
            show(evaluations(judged.scores))
        if history:
            show(heading("Verdicts"), _history(history))
    with right:
        if assessment:
            show(
                evidence.reasons(assessment.reasons),
                evidence.scores(assessment),
                _suspicion(assessment),
                evidence.nearest(assessment.neighbors),
                evidence.part_in_drift(assessment.shift),
            )
        show(tag("h3", "About"), _about(found))
    for panel in frame.trace_panels():
        panel(backend, found.key)


def _suspicion(assessment: Assessment) -> Markup:
    scale = faint("0 is an average call. It ranks likely wrong answers, and is no probability")
    why = lines(reason.message for reason in assessment.suspicion_reasons)
    return together(
        tag("h3", "Suspicion"),
        tag("p", f"{assessment.suspicion:+.1f}\N{EM SPACE}", scale),
        why if assessment.suspicion_reasons else None,
    )


def _judge(backend: Backend, key: int, history: tuple[Verdict, ...]) -> None:
    standing = [each for each in history if each.source == "review" and not each.undone_at]
    theirs = bool(standing) and standing[-1].author != backend.person.name
    with st.popover("Overrule" if theirs else "Give a verdict"):
        verdict_buttons(backend, key, overrule=theirs, keys=False, given=lambda _: tell("Saved."))
    if standing and not theirs:
        st.button("Undo my verdict", on_click=on_click(partial(backend.undo, key), "Undone."))


def _history(history: tuple[Verdict, ...]) -> str:
    def said(verdict: Verdict) -> str:
        words = (
            {True: "right", False: "wrong", None: None}[verdict.correct],
            "out of scope" if verdict.in_scope is False else None,
            f"undone {when(verdict.undone_at)}" if verdict.undone_at else None,
        )
        return ", ".join(filter(None, words))

    def remarks(verdict: Verdict) -> str:
        given = {"Answer": verdict.answer, "Reasoning": verdict.reasoning, "Note": verdict.note}
        return together(*(tag("p", f"{k}: {plain(v, 2_000)}") for k, v in given.items() if v))

    rows = ((when(v.time), plain(v.author, 40), said(v), remarks(v)) for v in history[::-1][:50])
    return table(["Time", "By", "Said", "~Remarks"], rows)


def _about(found: FoundTrace) -> str:
    trace = found.trace
    counts = {
        "in": trace.input_tokens,
        "out": trace.output_tokens,
        "reasoning": trace.reasoning_tokens,
    }

    def others(field: str) -> str | None:
        value = getattr(trace, field)
        return value and link(plain(value), "traces", app=found.app, period="90d", **{field: value})

    return facts(
        {
            "Time": when(trace.time, seconds=True),
            "App": found.app,
            "Model": others("model"),
            "Mode": trace.mode,
            "Persona": trace.persona,
            "Session": others("session"),
            "User": others("user"),
            "Ended": ", ".join(filter(None, (trace.status, trace.finish_reason))),
            "Latency": None if trace.latency is None else f"{trace.latency:,.2f} s",
            "Tokens": ", ".join(f"{n:,} {name}" for name, n in counts.items() if n is not None),
            "Tags": evidence.tags(trace),
        }
    )


PAGE = Page(title="Traces", path="traces", order=50, draw=draw)
