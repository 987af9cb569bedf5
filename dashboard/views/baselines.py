"""An app's baselines: what each holds, what a candidate would change, and which is active."""

from datetime import timedelta
from functools import partial

import streamlit as st

from kit.markup import (
    bar,
    empty,
    figures,
    heading,
    link,
    notice,
    pill,
    show,
    small_print,
    table,
    together,
)
from kit.page import (
    Page,
    choose_app,
    choose_days,
    days_of,
    header,
    lacking,
    linked_number,
    on_click,
    tell,
)
from kit.words import share, when
from oodguard._core.formatting import number, plain
from oodguard._core.settings.access import Role
from oodguard._drift.rebaselining import Change, Preview
from oodguard._scoring.store.baselines import BaselineInfo
from oodguard._server.dashboard.backend import Backend
from oodguard._server.dashboard.versions import Contents
from oodguard._trace.errors import OodguardError


def draw(backend: Backend) -> None:
    with header("Baselines"):
        app = choose_app(backend)
        _roll_back(backend, app)
        _fit(backend, app)
    every, active = backend.list_baselines(app)
    if not every:
        next_step = (
            "Fit a candidate to a period of usual traffic and activate it, or run "
            "`oodguard baseline fit FILE`. Left alone, the worker makes a provisional one."
        )
        show(empty("No baseline yet", next_step))
        return
    versions = [info.version for info in every]
    shown = next(v for v in (linked_number("version"), active, versions[-1]) if v in versions)
    show(_versions(every, active))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show(heading(f"Baseline {shown}", "active" if shown == active else "not active"))
        members = partial(backend.baseline_members, app, shown)
        st.download_button("Download", members, f"baseline-{shown}.jsonl", on_click="ignore")
        previewing = active not in (None, shown) and st.button("Preview", key=f"preview-{shown}")
        if shown != active:
            why_not = lacking(backend, Role.ADMIN)
            done = f"Baseline {shown} is active. Traces that are already scored keep their scores."
            st.button(
                "Activate",
                key=f"activate-{shown}",
                type="primary",
                disabled=bool(why_not),
                help=why_not,
                on_click=on_click(partial(backend.activate, app, shown), done),
            )
    if previewing:
        with st.spinner("Scoring recent traffic against both…"):
            _preview(backend.preview(app, shown))
    _contents(backend.baseline_contents(app, shown))


def _versions(every: list[BaselineInfo], active: int | None) -> str:
    rows = (
        (
            link(f"Baseline {info.version}", "baselines", app=info.app, version=info.version),
            together(
                pill("active", "good") if info.version == active else None,
                pill("provisional", "warning") if info.provisional else None,
            ),
            plain(info.source),
            number(info.size),
            share(info.flag_rate),
            when(info.created_at),
        )
        for info in reversed(every)
    )
    return table(["Version", "", "*Fitted to", ">Traces", ">Flags at most", ">Made"], rows)


def _roll_back(backend: Backend, app: str) -> None:
    if (previous := backend.previous_baseline(app)) is None:
        return

    def roll_back() -> None:
        # To the version on the button, even if someone has changed the active one since.
        backend.activate(app, previous)
        st.query_params.pop("version", None)

    why_not = lacking(backend, Role.ADMIN)
    st.button(
        f"Roll back to {previous}",
        disabled=bool(why_not),
        help=why_not,
        on_click=on_click(roll_back, f"Baseline {previous} is active again."),
    )


def _fit(backend: Backend, app: str) -> None:
    why_not, recent = (
        lacking(backend, Role.ADMIN),
        days_of(backend.latest_span(app, timedelta(days=7))),
    )
    with (
        st.popover("Fit a candidate", disabled=bool(why_not), help=why_not),
        st.form("fit", border=False),
    ):
        days = (recent["since"], recent["until"])
        span = choose_days("Usual traffic (UTC days)", days, "fit-days", labelled=True)
        with_incidents = st.checkbox("Accept its incidents as usual")
        if not (st.form_submit_button("Fit", type="primary") and span):
            return
        try:
            with st.spinner("Fitting. This can take minutes…"):
                info, notes = backend.fit_candidate(app, span.period, with_incidents=with_incidents)
        except OodguardError as error:
            show(notice(str(error), "alarm"))
            return
    tell(
        " ".join([f"Baseline {info.version} is a candidate. Preview it, then activate it.", *notes])
    )
    st.query_params["version"] = str(info.version)
    st.rerun()


def _preview(preview: Preview) -> None:
    tried = preview.traces
    show(
        figures(
            ("Flagged now", share(preview.flagged, tried), f"by baseline {preview.active}"),
            (
                "Would be flagged",
                share(preview.would_flag, tried),
                f"by baseline {preview.candidate}",
            ),
            ("No longer flagged", number(preview.stops.count), f"of {tried:,} traces"),
            ("Newly flagged", number(preview.starts.count), f"of {tried:,} traces"),
        )
    )
    show(
        small_print(*preview.notes),
        _change(preview.app, "No longer flagged", preview.stops),
        _change(preview.app, "Newly flagged", preview.starts),
    )


def _change(app: str, title: str, change: Change) -> str | None:
    rows = [
        (
            number(topic.count),
            plain(", ".join(topic.keywords), 50),
            link(plain(example.prompt), "traces", app=app, id=example.id),
            example.reason,
        )
        for topic in change.topics
        for example in topic.examples[:1]
    ]
    columns = [">Traces", "Keywords", "*Example", "~Flagged for"]
    return heading(title) + table(columns, rows) if rows else None


def _contents(contents: Contents) -> None:
    widest = max((topic.share for topic in contents.topics), default=1)
    topics = (
        (
            str(topic.index),
            bar(topic.share / widest) + share(topic.share),
            plain(", ".join(topic.keywords), 60),
            plain(next(iter(topic.examples), "")),
        )
        for topic in contents.topics
    )
    oddest = (
        (
            plain(each.trace.id or "", 40),
            plain(each.trace.prompt),
            "; ".join(reason.message for reason in each.assessment.reasons[:1]),
        )
        for each in contents.oddest
    )
    show(
        small_print(*contents.notes),
        table(["Topic", "Share", "Keywords", "*A typical prompt"], topics),
    )
    show(
        heading("Oddest members", "traffic like these counts as usual"),
        table(["Id", "*Prompt", "~Why"], oddest),
    )


PAGE = Page(title="Baselines", path="baselines", order=80, draw=draw)
