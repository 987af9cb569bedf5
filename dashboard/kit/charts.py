"""Charts, as Vega-Lite. Times are drawn in UTC, and the colours read on light and dark alike."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import streamlit as st

from kit.words import share, when
from oodguard._core.formatting import plain
from oodguard._core.span import Span
from oodguard._server.dashboard.timeline import TimeBucket, Timeline

Spec = dict[str, Any]

BLUE, GREEN, AMBER, RED, GREY = "#4674dd", "#2fa866", "#e08a1e", "#dd4f45", "#8a94a3"
AXIS_COLOURS = {"task": BLUE, "length": "#2ba596", "format": AMBER, "reasoning": "#a56bd6"}

_MARGINS = {
    "autosize": {"type": "none", "contains": "padding"},
    "padding": {"left": 46, "right": 14, "top": 22, "bottom": 28},
}
_LETTER = 6
"""About how wide one is in a label, in pixels."""
_BAND = {"type": "area", "interpolate": "step", "color": GREY, "opacity": 0.25, "line": False}


def draw(span: Span, layers: Sequence[Spec], alt: str, height: int) -> None:
    """Layers over one time axis. Charts above one another line up."""
    label = (
        "utcFormat(datum.value, utcseconds(datum.value) ? '%H:%M:%S' : "
        "utchours(datum.value) || utcminutes(datum.value) ? '%H:%M' : '%b %-d')"
    )
    x = {
        "type": "temporal",
        "scale": {"type": "utc", "domain": [_end(span.since), _end(span.until)], "nice": False},
        "axis": {
            "title": None,
            "labelExpr": label,
            "grid": False,
            "tickCount": 8,
        },
    }
    for layer in layers:
        layer["encoding"]["x"] = x | layer["encoding"].get("x", {"field": "time"})
    config = {
        "axisY": {"tickCount": 4, "title": None},
        "legend": {
            "orient": "top",
            "title": None,
            "offset": 4,
            "padding": 0,
            "symbolType": "stroke",
        },
    }
    st.vega_lite_chart(
        spec={"layer": list(layers), "config": config, **_MARGINS},
        width="stretch",
        height=height,
        alt=alt,
    )


def layer(rows: Sequence[Mapping[str, Any]], mark: Spec, **encoding: Any) -> Spec:
    return {"data": {"values": list(rows)}, "mark": mark, "encoding": encoding}


def amount(field: str, form: str = "~s") -> Spec:
    return {"field": field, "type": "quantitative", "axis": {"format": form}}


def tooltip(*fields: str) -> list[Spec]:
    """Vega shows these as text."""
    return [{"field": field, "type": "nominal"} for field in fields]


def stamp(time: datetime) -> float:
    return time.timestamp() * 1_000


def middle(start: datetime, end: datetime) -> float:
    return (stamp(start) + stamp(end)) / 2


def line(rows: Sequence[Mapping[str, Any]], y: Spec, *tips: str) -> list[Spec]:
    """With points, so that a step between two gaps shows and can be pointed at."""
    return [
        layer(rows, {"type": "line", "color": BLUE, "strokeWidth": 1.6}, y=y),
        layer(
            rows,
            {
                "type": "circle",
                "size": 26,
                "opacity": 1,
                "stroke": "transparent",
                "strokeWidth": 14,
            },
            y=y,
            color={"condition": {"test": "datum.beyond", "value": RED}, "value": BLUE},
            tooltip=tooltip("From", *tips),
        ),
    ]


def band(rows: Sequence[Mapping[str, Any]], y: Spec) -> Spec:
    return layer(rows, _BAND, y=y)


def flag_rate(timeline: Timeline, height: int = 250) -> None:
    rows = [_flag_row(step) for step in timeline.steps]
    layers = [
        *events(timeline, labelled=True),
        band(rows, amount("limit", "~%")),
        *line(rows, amount("rate", "~%"), "Flagged", "Expected"),
    ]
    draw(timeline.span, layers, "The flag rate against its expected band", height)


def volume(timeline: Timeline, height: int = 140) -> None:
    def row(step: TimeBucket) -> Spec:
        gap = (step.end - step.start) / 10
        ends = {"time": stamp(step.start + gap), "end": stamp(step.end - gap)}
        return ends | {"From": when(step.start), "Traces": step.counts["received"]}

    bars = layer(
        [row(step) for step in timeline.steps],
        {"type": "rect", "color": GREY, "opacity": 0.6},
        x2={"field": "end"},
        y=amount("Traces"),
        y2={"datum": 0},
        tooltip=tooltip("From", "Traces"),
    )
    draw(timeline.span, [*events(timeline), bars], "Traces over time", height)


def reasoning_length(timeline: Timeline, height: int = 140) -> None:
    rows = each_step(
        timeline, "Words", lambda step: _ratio(step, "reasoning_words", "with_reasoning")
    )
    layers = [*events(timeline), *line(rows, amount("Words"), "Words")]
    draw(timeline.span, layers, "Words of reasoning over time", height)


def failed_checks(timeline: Timeline, height: int) -> None:
    rows = each_step(timeline, "Share", lambda step: _ratio(step, "failed_check", "scored", 3))
    layers = [*events(timeline), *line(rows, amount("Share", "~%"), "Share")]
    draw(timeline.span, layers, "The share that failed a check", height)


def flags_by_axis(timeline: Timeline) -> None:
    rows = [
        {
            "time": middle(step.start, step.end),
            "From": when(step.start),
            "Axis": axis,
            "rate": step.counts[f"flagged.{axis}"] / scored if scored else None,
            "Flagged": share(step.counts[f"flagged.{axis}"], scored),
        }
        for step in timeline.steps
        for scored in [step.counts["scored"]]
        for axis in AXIS_COLOURS
    ]
    scale = {"domain": list(AXIS_COLOURS), "range": list(AXIS_COLOURS.values())}
    lines = layer(
        rows,
        {"type": "line", "strokeWidth": 1.6, "point": {"size": 12}},
        y=amount("rate", "~%"),
        color={"field": "Axis", "type": "nominal", "scale": scale},
        tooltip=tooltip("From", "Axis", "Flagged"),
    )
    draw(timeline.span, [lines], "The flag rate of each axis", 210)


def each_step(
    timeline: Timeline, name: str, measure: Callable[[TimeBucket], float | None]
) -> list[Spec]:
    return [
        {"time": middle(step.start, step.end), "From": when(step.start), name: measure(step)}
        for step in timeline.steps
    ]


def events(timeline: Timeline, *, labelled: bool = False) -> list[Spec]:
    """Incidents as shaded stretches, and deploys as dashed lines."""
    span, now = timeline.span, datetime.now(UTC)
    incidents = [
        {
            "time": stamp(max(incident.onset, span.since)),
            "end": stamp(min(incident.resolved_at or now, span.until)),
            "label": f"#{incident.id}",
            "page": incident.severity == "page",
            "Incident": f"#{incident.id} {incident.title}",
            "Onset": when(incident.onset),
        }
        for incident in timeline.incidents
    ]
    deploys: list[Spec] = [
        {
            "time": stamp(deploy.time),
            "label": plain(deploy.version, 14),
            "Deploy": plain(f"{deploy.version} {deploy.note or ''}", 200),
            "At": when(deploy.time),
        }
        for deploy in timeline.deploys
    ]
    tone = {"condition": {"test": "datum.page", "value": RED}, "value": AMBER}
    shade, rule = {"type": "rect", "opacity": 0.11}, {"type": "rule", "strokeDash": [3, 3]}
    text = {"type": "text", "align": "left", "baseline": "top", "dx": 4, "fontSize": 11}
    label = {"text": {"field": "label"}, "y": {"value": 0}}
    layers = [
        layer(
            incidents, shade, x2={"field": "end"}, color=tone, tooltip=tooltip("Incident", "Onset")
        ),
        layer(deploys, rule | {"color": GREY}, tooltip=tooltip("Deploy", "At")),
    ]
    if labelled and 1 < len(incidents) <= 20:
        layers.append(layer(incidents, text | {"dy": 4, "fontWeight": 600}, color=tone, **label))
    if labelled and len(deploys) <= 12:
        above = {"align": "center", "baseline": "bottom", "dx": 0, "dy": -3, "color": GREY}
        # Of labels that would overprint, the earlier stays. Each line still has its tooltip.
        length = stamp(span.until) - stamp(span.since)
        for earlier, later in pairwise(deploys):
            later["gap"] = (later["time"] - earlier["time"]) / length
        crowded = f"isValid(datum.gap) && datum.gap * width < {_LETTER} * length(datum.label)"
        hidden = {"condition": {"test": crowded, "value": 0}, "value": 1}
        layers.append(layer(deploys, text | above, opacity=hidden, **label))
    return [each for each in layers if each["data"]["values"]]


def _end(time: datetime) -> Spec:
    """Spelt out, because Streamlit's Vega cannot read a timestamp in a domain."""
    return {
        "year": time.year,
        "month": time.month,
        "date": time.day,
        "hours": time.hour,
        "minutes": time.minute,
        "seconds": time.second,
        "utc": True,
    }


def _flag_row(step: TimeBucket) -> Spec:
    flagged, scored, limit = step.counts["flagged"], step.counts["scored"], step.expected_limit
    return {
        "time": middle(step.start, step.end),
        "rate": flagged / scored if scored else None,
        "limit": limit,
        "beyond": limit is not None and flagged / scored > limit,
        "From": when(step.start),
        "Flagged": f"{share(flagged, scored)}, {flagged:,} of {scored:,}",
        "Expected": f"up to {share(limit)}",
    }


def _ratio(step: TimeBucket, part: str, whole: str, digits: int = 1) -> float | None:
    return round(step.counts[part] / step.counts[whole], digits) if step.counts[whole] else None
