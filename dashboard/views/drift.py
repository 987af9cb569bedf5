"""Any period against the baseline."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from kit import charts
from kit.keeping import kept, started
from kit.markup import (
    bar,
    empty,
    faint,
    heading,
    link,
    notice,
    pill,
    show,
    small_print,
    table,
    together,
)
from kit.page import Page, choose_app, choose_span, header
from kit.words import during, p_value, share, when
from oodguard._core.documents.blocks import Tone
from oodguard._core.formatting import number, plain
from oodguard._core.span import Span
from oodguard._drift.charting import MapPoint
from oodguard._drift.comparison import Comparison, TopicShare
from oodguard._drift.window.results import Cluster
from oodguard._drift.window.verdict import Distances
from oodguard._server.dashboard.backend import Backend

_LISTED = 12
_NOTHING_SCORED = empty(
    "No scored traffic in this period",
    "Choose a longer period. If the app has no baseline, fit one under Baselines.",
)
_TONES: dict[str, Tone] = {"drift": "warning", "stable": "good", "insufficient_data": "plain"}
_TEST_NAMES = {"mmd": "MMD", "kl": "KL divergence"}
_KINDS = {"Baseline": charts.GREY, "Not flagged": charts.BLUE, "Flagged": charts.AMBER}


def draw(backend: Backend) -> None:
    with header("Drift"):
        app = choose_app(backend)
        span = choose_span(backend, app, "7d")
    timeline = backend.timeline(app, span)
    if not timeline.counts["scored"]:
        show(_NOTHING_SCORED)
        return
    # What takes seconds is filled in once the rest is on the screen.
    for_the_verdict, period = st.empty(), span.period
    testing = started(backend, ("drift", app, period), lambda: backend.compare(app, period))
    show(heading("Flagged, by axis", during(span)))
    charts.flags_by_axis(timeline)
    for_the_verdict.html(notice("Testing the period against the baseline…"))
    # Kept, so that a click on the map, or coming back to it, costs nothing.
    _distances(
        span, kept(backend, ("distances", app, period), lambda: backend.distances(app, span))
    )
    _map(kept(backend, ("map", app, period), lambda: backend.embedding_map(app, period)))
    if (comparison := testing.result()) is None:
        for_the_verdict.html(_NOTHING_SCORED)
        return
    verdict = notice(comparison.outcome, _TONES[comparison.result.verdict])
    for_the_verdict.html(verdict + small_print(*comparison.result.notes))
    if clusters := comparison.result.clusters:
        show(heading("Topics that changed"), _clusters(app, clusters))
    show(heading("Tests"), _tests(comparison))
    show(
        heading("The baseline's topics", "a new topic counts to the nearest"),
        _topics(comparison.topic_shares()),
    )


def _distances(span: Span, measured: Sequence[tuple[Span, Distances]]) -> None:
    titles = {"mmd": "MMD", "wasserstein": "Wasserstein distance"}
    for column, (name, title) in zip(st.columns(2, gap="medium"), titles.items(), strict=True):
        rows = [
            {
                "time": charts.middle(step.since, step.until),
                "value": distance.value,
                "limit": distance.no_drift_limit,
                "beyond": distance.value > distance.no_drift_limit,
                "From": when(step.since),
                "Distance": number(distance.value, "number"),
                "By chance": f"up to {number(distance.no_drift_limit, 'number')}",
            }
            for step, found in measured
            for distance in [getattr(found, name)]
        ]
        with column:
            show(heading(title, "of the prompts. Grey: 19 times in 20 with no drift"))
            if not rows:
                show(small_print("Too few distinct prompts to measure over time."))
                continue
            values = charts.line(rows, charts.amount("value", "~f"), "Distance", "By chance")
            chance = charts.band(rows, charts.amount("limit", "~f"))
            charts.draw(span, [chance, *values], f"{title} over time", 160)


def _map(points: Sequence[MapPoint]) -> None:
    left, right = st.columns([3, 2], gap="medium")
    with left:
        show(heading("Map of the prompts", "a sample; like ones lie together"))
        if not points:
            show(small_print("Too few prompts to map."))
            return
        chosen: Any = st.vega_lite_chart(
            spec=_map_spec(points), height=420, on_select="rerun", key="map", alt="A map of prompts"
        )
    area, clicked = chosen.selection.get("area"), chosen.selection.get("point")
    keys = {each.get("key") for each in clicked or ()}
    picked = [p for p in points if p.key and (_inside(p, area) if area else p.key in keys)]
    listed = picked if area or picked else [point for point in points if point.flagged]
    with right:
        rows = [
            (
                link(plain(p.prompt), "traces", key=p.key),
                pill("flagged", "warning") if p.flagged else "",
            )
            for p in listed[:_LISTED]
        ]
        title = "Selected" if area or picked else "Flagged on the map"
        show(
            heading(title, f"{len(rows)} of {len(listed)}"),
            table(["*Prompt", ">"], rows, filling=True) if rows else None,
            small_print("Click a point, or drag over several, to list their traces."),
        )


def _inside(point: MapPoint, area: dict[str, list[float]]) -> bool:
    return all(min(area[n]) <= getattr(point, n) <= max(area[n]) for n in "xy" if n in area)


def _map_spec(points: Sequence[MapPoint]) -> charts.Spec:
    rows = [
        {
            "x": point.x,
            "y": point.y,
            "key": point.key or 0,
            "Prompt": plain(point.prompt, 200),
            "Kind": "Flagged" if point.flagged else "Not flagged" if point.key else "Baseline",
        }
        for point in sorted(points, key=lambda point: point.flagged)
    ]
    place = {"type": "quantitative", "axis": None, "scale": {"zero": False, "padding": 10}}
    colours = {"domain": list(_KINDS), "range": list(_KINDS.values())}
    return charts.layer(
        rows,
        {"type": "circle", "size": 34, "cursor": "pointer"},
        x={"field": "x"} | place,
        y={"field": "y"} | place,
        color={"field": "Kind", "scale": colours, "legend": {"orient": "top", "title": None}},
        opacity={"condition": {"test": "datum.key", "value": 0.85}, "value": 0.4},
        tooltip=charts.tooltip("Kind", "Prompt"),
    ) | {
        "params": [
            {"name": "area", "select": "interval"},
            {"name": "point", "select": {"type": "point", "fields": ["key"]}},
        ]
    }


def _clusters(app: str, clusters: Sequence[Cluster]) -> str:
    rows = (
        (
            pill(each.kind, "warning" if each.kind == "new" else "plain"),
            plain(", ".join(each.keywords), 60),
            together(
                *(link(plain(e.prompt), "traces", app=app, id=e.id) for e in each.examples[:1])
            ),
            share(each.share),
            share(each.usual_share),
        )
        for each in clusters
    )
    return table(["Change", "Keywords", "*Example", ">Share", ">Usually"], rows)


def _tests(comparison: Comparison) -> str:
    rows = (
        (
            test.part.capitalize(),
            _TEST_NAMES.get(test.name) or test.name.replace("_", " ").capitalize(),
            test.message,
            p_value(test.p_value),
            pill("drift", "warning")
            if test.drift
            else faint("stable" if test.p_value else "size only"),
        )
        for test in comparison.result.tests
    )
    return table(["Part", "Test", "~Finding", ">p, corrected", ">"], rows)


def _topics(shares: Sequence[TopicShare]) -> str:
    widest = max((max(each.share, each.topic.share) for each in shares), default=1)
    rows = (
        (
            str(each.topic.index),
            plain(", ".join(each.topic.keywords)),
            bar(each.topic.share / widest) + share(each.topic.share),
            bar(each.share / widest) + share(each.share),
            share(each.flagged),
        )
        for each in shares
    )
    return table(["Topic", "*Keywords", "Baseline", "This period", ">Flagged"], rows)


PAGE = Page(title="Drift", path="drift", order=40, draw=draw)
