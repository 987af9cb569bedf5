"""The page that an alert links to, and the list of incidents."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import streamlit as st

from kit import charts
from kit.evidence import incident_pills, incident_table
from kit.markup import (
    empty,
    facts,
    heading,
    lines,
    link,
    notice,
    passage,
    show,
    small_print,
    tag,
    together,
)
from kit.page import Page, choose_app, days_of, header, lacking, linked_number, on_click
from kit.words import when
from oodguard._core.settings.access import Role
from oodguard._core.span import Span
from oodguard._incidents.incident import ENDINGS, Incident
from oodguard._incidents.incidents import AffectedTrace, Details
from oodguard._incidents.nearby_deploys import deploy_in_words
from oodguard._server.dashboard.backend import Backend
from oodguard._server.dashboard.timeline import LONGEST, ZONE, Timeline
from oodguard._trace.records import Period

_SILENCES = {"1 hour": 1, "4 hours": 4, "1 day": 24, "1 week": 168}
_LISTED = 200
# Shown before the onset: a whole day's rhythm.
_CONTEXT = timedelta(hours=24)
# Calls that span longer are seen as well by the hour.
_CLOSE_UP = timedelta(hours=12)
# Fewer make no line.
_LEAST_HOURS = 3
# A log's times may be anything, and subtracting from the earliest would overflow.
_EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)


def draw(backend: Backend) -> None:
    if (incident_id := linked_number("id")) is None:
        _list(backend)
        return
    details = backend.incident(incident_id)
    incident, evidence = details.incident, details.incident.evidence
    where = together(
        link("Incidents", "incident", app=incident.app), f"#{incident.id}", between=" / "
    )
    with header(incident.title, incident_pills(incident), below=where):
        if not incident.resolved_at:
            _actions(backend, incident)
    left, right = st.columns([3, 2], gap="large")
    with left:
        show(
            tag("p", evidence.size, kind="lead"),
            lines(evidence.moved),
            tag("h3", "Answers") + tag("p", str(incident.answers)),
            lines([*map(str, incident.answers.comparisons[1:])]),
            tag("h3", "Now") + tag("p", now) if (now := backend.how_it_is_now(incident)) else None,
            None if incident.resolved_at else tag("h3", "Next step") + notice(incident.next_step),
        )
        show(_onward(incident))
    with right:
        show(_facts(details))
    _charts(backend, incident)
    if details.examples:
        show(heading("Examples", "each beside a usual trace with a similar prompt"))
    for example in details.examples:
        show(_example(incident, example))


def _list(backend: Backend) -> None:
    with header("Incidents"):
        app = choose_app(backend)
    if incidents := backend.list_incidents(app, Period()):
        cut = f"The newest {_LISTED} of {len(incidents):,}." if incidents[_LISTED:] else None
        show(incident_table(incidents[:_LISTED]), small_print(cut))
    else:
        show(
            empty(
                "No incidents",
                "One opens when the prompts, reasoning or answers change and stay changed. To see "
                "what an old log would have opened, run `oodguard backtest FILE`.",
            )
        )


def _actions(backend: Backend, incident: Incident) -> None:
    why_not, number = lacking(backend, Role.REVIEWER), incident.id
    button = partial(st.button, disabled=bool(why_not), help=why_not)
    if not incident.acknowledged_at:
        acknowledge = on_click(partial(backend.acknowledge, number), "Acknowledged.")
        button("Acknowledge", type="primary", on_click=acknowledge)
    if incident.status(datetime.now(UTC)) == "silenced":
        button(
            "End silence", on_click=on_click(partial(backend.silence, number, None), "Unsilenced.")
        )
    else:
        with st.popover("Silence", disabled=bool(why_not), help=why_not):
            for label, hours in _SILENCES.items():
                silence = partial(backend.silence, number, timedelta(hours=hours))
                button(label, width="stretch", on_click=on_click(silence, f"Silenced for {label}."))
    with st.popover("Resolve", disabled=bool(why_not), help=why_not):
        st.caption("If the change goes on, a new incident opens.")
        button("Resolve now", on_click=on_click(partial(backend.resolve, number), "Resolved."))


def _facts(details: Details) -> str:
    incident, near = details.incident, details.deploys
    deploys = [deploy_in_words(deploy, incident) for deploy in near]
    acknowledged = f"{when(incident.acknowledged_at)}, by {incident.acknowledged_by}"
    resolved = f"{when(incident.resolved_at)}, {ENDINGS[incident.resolution]}"
    silenced = incident.status(datetime.now(UTC)) == "silenced"
    return facts(
        {
            "App": link(incident.app, "", app=incident.app),
            "Onset": when(incident.onset),
            "Opened": when(incident.opened_at),
            "Acknowledged": acknowledged if incident.acknowledged_at else None,
            "Silenced until": when(incident.silenced_until) if silenced else None,
            "Resolved": resolved if incident.resolved_at else None,
            "Nearest deploy": deploys[0] if deploys else "None near",
            "Deploy's note": near[0].note if near else None,
            "Other deploys": "; ".join(deploys[1:]),
            **{
                f"Involved {name.replace('.', ' ', 1)}": value
                for name, value in incident.evidence.involved.items()
            },
            "Keywords": ", ".join(incident.evidence.keywords),
        }
    )


def _onward(incident: Incident) -> str:
    scope = {"app": incident.app} | days_of(_covering(incident, timedelta(0)))
    links = (
        link("Flagged traces", "traces", show="Flagged", **scope),
        link("Drift on these days", "drift", **scope),
        link("Review", "review", app=incident.app),
        link("Baselines", "baselines", app=incident.app),
    )
    return tag("p", together(*links, between="\N{EM SPACE}"))


def _charts(backend: Backend, incident: Incident) -> None:
    hours = backend.timeline(incident.app, _covering(incident, _CONTEXT))
    close_up = backend.close_up(incident)
    # On thin traffic the last calls span so long that the hours show the same.
    if close_up and close_up.span.until - close_up.span.since < _CLOSE_UP:
        _pair_of_charts(incident, close_up, by_hour=False)
        if sum(bool(step.counts) for step in hours.steps) < _LEAST_HOURS:
            return
    if hours.counts:
        _pair_of_charts(incident, replace(hours, incidents=[incident]), by_hour=True)


def _pair_of_charts(incident: Incident, timeline: Timeline, *, by_hour: bool) -> None:
    scope = "UTC" if by_hour else f"the last {timeline.counts['scored']:,} calls, UTC"
    left, right = st.columns(2, gap="large")
    with left:
        show(heading("Flag rate", f"against its expected band; {scope}"))
        charts.flag_rate(timeline, height=180)
    with right:
        if incident.kind.startswith("reasoning") and timeline.counts["with_reasoning"]:
            show(heading("Words of reasoning", f"the mean; {scope}"))
            charts.reasoning_length(timeline, height=180)
        elif by_hour:
            show(heading("Traces", scope))
            charts.volume(timeline, height=180)
        else:
            show(heading("Failed a check", scope))
            charts.failed_checks(timeline, height=180)


def _covering(incident: Incident, margin: timedelta) -> Span:
    now = datetime.now(UTC)
    start = min(max(incident.onset, _EARLIEST), now) - margin
    end = min((incident.resolved_at or now) + margin / 2, now, start + LONGEST / 2)
    return Span.covering(Period(start, max(end, start + margin + timedelta(seconds=1))), ZONE, now)


def _example(incident: Incident, example: AffectedTrace) -> str:
    def pair(label: str, ours: str | None, usual: str | None) -> str:
        sides = ((label.capitalize(), ours), (f"Usual {label}", usual))
        return tag("div", *(tag("div", passage(*side, "None")) for side in sides), kind="pair")

    opening = link("Open the trace", "traces", app=incident.app, id=example.trace.id)
    return tag(
        "div",
        tag("p", tag("span", " · ".join(example.reasons[:2])), opening, kind="faint"),
        *(pair(*part) for part in example.parts(incident.kind)),
        kind="example",
    )


PAGE = Page(title="Incidents", path="incident", order=20, draw=draw, refresh_seconds=60)
