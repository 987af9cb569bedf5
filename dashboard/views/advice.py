"""What to change: the mode, the length of the reasoning, the persona."""

import streamlit as st

from kit import charts
from kit.keeping import kept
from kit.markup import (
    Tone,
    empty,
    heading,
    lines,
    notice,
    pill,
    show,
    small_print,
    table,
    tag,
    with_commands,
)
from kit.page import Page, choose_app, header
from oodguard._core.documents.blocks import Table
from oodguard._core.formatting import counted
from oodguard._core.intervals import Bounds
from oodguard._core.periods import parse_span
from oodguard._server.dashboard.backend import Backend
from oodguard._trace.records import Period
from oodguard._tuning.advice.analysis import display
from oodguard._tuning.advice.analysis.actions import actions, next_steps
from oodguard._tuning.advice.analysis.caveats import caveats
from oodguard._tuning.advice.analysis.display import Part
from oodguard._tuning.advice.analysis.length import LengthResult
from oodguard._tuning.advice.analysis.result import Advice

_ALL = "All time"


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
    if advice.basis.used:
        _show_actions(advice)
    else:
        show(empty(actions(advice)[0], " ".join([*caveats(advice), *next_steps(advice)])))
    _show_part(display.modes_part(advice))
    if topics := display.topics_part(advice):
        _show_part(topics, _by_topic(advice, *topics.tables))
    length = display.length_part(advice.length)
    others = (display.personas_part(advice.personas), display.context_part(advice))
    left, right = st.columns(2, gap="large") if length and any(others) else (st.container(),) * 2
    if length and advice.length:
        with left:
            show(heading(length.title, length.finding))
            _draw_length(advice.length)
            show(_table(length.tables[0]), small_print(length.small_print))
    with right:
        for part in others:
            _show_part(part)


def _show_actions(advice: Advice) -> None:
    first, *more = actions(advice)
    show(
        heading("What to do", f"from {counted(advice.basis.used, 'verdict')}"),
        *(tag("p", sentence, kind="lead") for sentence in (tag("b", first), *more)),
    )
    if notes := caveats(advice):
        show(notice(" ".join(notes), "warning"))
    show(lines(map(with_commands, next_steps(advice))))


def _show_part(part: Part | None, body: str | None = None) -> None:
    if part:
        tables = body or tag("div", *map(_table, part.tables), kind="abreast")
        show(
            heading(part.title, part.finding), tables, small_print(with_commands(part.small_print))
        )


def _table(written: Table) -> str:
    first, *others = written.columns
    return table([f"~{first}", *(f">{name}" for name in others)], written.rows)


def _by_topic(advice: Advice, written: Table, more: Table | None = None) -> str:
    """The page is wide enough to set the terminal's two tables side by side."""
    leader = advice.overall.leader
    ranked = display.ranked_topics(advice)
    leads = [display.lead_in(each, leader) for each in ranked]
    scale = max(abs(end) for lead in leads if lead for end in lead[1]) if any(leads) else 1
    rows = []
    for (*cells, verdict), each, lead in zip(written.rows, ranked, leads, strict=True):
        tone: Tone = (
            "good" if each.best_mode == leader else "warning" if each.best_mode else "plain"
        )
        rows.append((*cells, lead and _range(*lead, scale, tone), pill(verdict, tone)))
    topic, *numbers, best = written.columns
    columns = [f"~{topic}", *(f">{name}" for name in numbers), "", best]
    if more:
        columns += [f">{name}" for name in more.columns[1:]]
        rows = [(*row, *extra[1:]) for row, extra in zip(rows, more.rows, strict=True)]
    return table(columns, rows)


def _range(value: float, interval: Bounds, scale: float, tone: Tone) -> str:
    """A point and its interval, with 0 in the middle."""
    at, low, high = (0.5 + each / scale / 2 for each in (value, *interval))
    whisker = tag("span", style=f"left: {low:.1%}; width: {high - low:.1%}")
    return tag("span", whisker, tag("span", style=f"left: {at:.1%}"), kind=f"range {tone}")


def _draw_length(length: LengthResult) -> None:
    best = length.best_range
    rows = [
        {
            "Tokens": "{:,} to {:,}".format(*band.tokens),
            "accuracy": band.adjusted,
            "low": band.adjusted_interval[0],
            "high": band.adjusted_interval[1],
            "best": bool(best and best[0] <= band.tokens[0] and band.tokens[1] <= best[1]),
        }
        for band in length.bands
    ]
    axis = {"labelAngle": 0, "labelFlush": False}
    x = {"field": "Tokens", "type": "ordinal", "sort": None, "axis": axis}
    y = charts.amount("accuracy", "~%") | {"scale": {"zero": False}}
    colour = {"condition": {"test": "datum.best", "value": charts.GREEN}, "value": charts.BLUE}
    whisker = {"type": "rule", "color": charts.GREY}
    layers = [
        charts.layer(rows, whisker, x=x, y=y | {"field": "low"}, y2={"field": "high"}),
        charts.layer(rows, {"type": "line", "color": charts.BLUE, "strokeWidth": 1.6}, x=x, y=y),
        charts.layer(rows, {"type": "circle", "size": 70, "opacity": 1}, x=x, y=y, color=colour),
    ]
    config = {"axis": {"title": None}, "axisY": {"tickCount": 4}}
    st.vega_lite_chart(
        spec={"layer": layers, "config": config},
        width="stretch",
        height=190,
        alt="Accuracy at equal difficulty, by tokens of reasoning",
    )


PAGE = Page(title="Advice", path="advice", order=70, draw=draw)
