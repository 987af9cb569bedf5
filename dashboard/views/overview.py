"""Every app's state, and one app's time line."""

from dataclasses import replace

import streamlit as st

from kit import charts
from kit.evidence import incident_table, incident_tone
from kit.markup import (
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
    toned,
)
from kit.page import Page, choose_app, choose_span, header
from kit.words import ago, during, share, when
from oodguard._admin.status import AppStatus, Status
from oodguard._core.formatting import counted, number, plain
from oodguard._server.dashboard.backend import Backend
from oodguard._server.dashboard.timeline import BAND, Timeline, expected_limit

_LISTED = 10


def draw(backend: Backend) -> None:
    with header("Overview"):
        app = choose_app(backend)
        span = choose_span(backend, app, "14d")
    status, timeline = backend.status(), backend.timeline(app, span)
    if backend.is_simulated():
        status = _as_if_running(status)
    show(_problems(status), _apps(status), heading(app, during(span)))
    if not timeline.counts:
        show(empty("No traffic in this period", "Choose a longer one, or run `oodguard doctor`."))
        return
    show(_figures(backend, app, timeline))
    _charts(timeline)
    _events(timeline)


def _as_if_running(status: Status) -> Status:
    """The demo has no worker, and needs none."""
    apps = [
        replace(app, blind_spots=[spot for spot in app.blind_spots if spot.reason != "worker"])
        for app in status.apps
    ]
    return replace(status, worker_running=True, apps=apps)


def _problems(status: Status) -> str:
    problems = status.problems
    if not status.worker_running:
        problems.append(
            f"No worker is running (last seen: {ago(status.worker_seen)}), so nothing is scored "
            "and no alert is sent. Start one with `oodguard serve` or `oodguard worker`."
        )
    return together(*(notice(problem, "warning") for problem in problems))


def _apps(status: Status) -> str:
    def urgency(app: AppStatus) -> tuple[bool, bool, bool]:
        paged = any(each.severity == "page" for each in app.incidents)
        return not paged, not app.incidents, app.baseline is not None and not app.blind_spots

    rows = (
        (
            link(app.app, "", app=app.app),
            _state(app),
            number(app.last_day["received"]),
            _flagged(app),
            toned(share(app.scored_share), "plain" if app.scored_share in (1, None) else "warning"),
            number(app.backlog.waiting),
            ago(app.last_received),
        )
        for app in sorted(status.apps, key=urgency)
    )
    day = [">Traces, 24 h", ">Flagged, 24 h"]
    return table(["App", "~State", *day, ">Scored now", ">Unscored", ">Last received"], rows)


def _state(app: AppStatus) -> str:
    if app.incidents:
        worst = max(app.incidents, key=lambda each: (each.severity == "page", each.onset))
        more = f" and {len(app.incidents) - 1} more" if app.incidents[1:] else None
        title = link(worst.title, "incident", id=worst.id)
        return together(pill(worst.severity, incident_tone(worst)), title, more)
    if app.baseline is None:
        return together(pill("no baseline"), link(app.state.capitalize(), "baselines", app=app.app))
    if app.blind_spots:
        return together(pill("unknown", "warning"), app.state.capitalize())
    return together(pill("ok", "good"), app.state.capitalize())


def _flagged(app: AppStatus) -> str:
    flagged, scored = app.last_day["flagged"], app.last_day["scored"]
    limit = expected_limit(scored, app.baseline.flag_rate if app.baseline else None)
    return toned(
        share(flagged, scored), "warning" if limit and flagged / scored > limit else "plain"
    )


def _figures(backend: Backend, app: str, timeline: Timeline) -> str:
    counts, period = timeline.counts, timeline.span.period
    errors, queue = backend.error_rates(app, period).overall, backend.queue_state(app, period)
    promise = f"usually up to {share(timeline.flag_rate)}" if timeline.flag_rate else "no baseline"
    interval = f"{share(errors.low)} to {share(errors.high)}, at 95%"
    return figures(
        ("Traces", number(counts["received"]), link("Search", "traces", app=app)),
        ("Flagged", share(counts["flagged"], counts["scored"]), promise),
        (
            "Failed a check",
            share(counts["failed_check"], counts["scored"]),
            counted(counts["failed_check"], "trace"),
        ),
        (
            "Wrong answers",
            share(errors.rate),
            "known once items are reviewed" if errors.rate is None else interval,
        ),
        ("To review", number(queue.waiting), link("Review", "review", app=app)),
    )


def _charts(timeline: Timeline) -> None:
    legend = f"Grey: where {BAND:.0%} of quiet traffic stays. Shaded: incidents. Dashed: deploys."
    show(heading("Flag rate", legend))
    if timeline.counts["scored"]:
        charts.flag_rate(timeline, height=230)
    else:
        show(empty("Nothing is scored yet", "Scoring starts once there is an active baseline."))
    left, right = st.columns(2, gap="medium")
    with left:
        show(heading("Traces"))
        charts.volume(timeline)
    with right:
        show(heading("Words of reasoning", "the mean, where there is any"))
        if timeline.counts["with_reasoning"]:
            charts.reasoning_length(timeline)
        else:
            show(small_print("No scored trace in this period has reasoning text."))


def _events(timeline: Timeline) -> None:
    incidents, deploys = timeline.incidents[::-1], timeline.deploys[::-1]
    rows = ((plain(d.version, 60), plain(d.note or ""), when(d.time)) for d in deploys[:_LISTED])
    show(
        heading("Incidents", link("All", "incident")),
        incident_table(incidents[:_LISTED]) if incidents else small_print("None in this period."),
    )
    show(
        heading("Deploys"),
        table(["Version", "~Note", ">Time"], rows)
        if deploys
        else small_print("None in this period. Mark yours with the command: oodguard deploy mark"),
    )


PAGE = Page(title="Overview", path="", order=10, draw=draw, refresh_seconds=60)
