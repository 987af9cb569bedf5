"""A document's parts on a page. The page decides where each goes."""

import json
from dataclasses import asdict

import streamlit as st
from markupsafe import Markup

from kit import charts
from kit.markup import (
    Part,
    bar,
    facts,
    faint,
    figures,
    heading,
    lines,
    link,
    notice,
    show,
    table,
    tag,
    together,
    with_commands,
)
from oodguard._core.documents.blocks import (
    Bars,
    Block,
    Chart,
    Document,
    Examples,
    Facts,
    Figures,
    Folded,
    Items,
    Range,
    Section,
    Sentence,
    Table,
)
from oodguard._core.formatting import labelled, number, plain


def grounds(document: Document) -> Markup:
    said = (with_commands(labelled(each.label, each.text)) for each in document.grounds)
    return together(*(tag("p", line, kind="lead") for line in said))


def written(document: Document, section: Section, app: str) -> Markup:
    """Without its charts, which cannot stand inside HTML."""
    blocks = (_block(document, block, app) for block in section.blocks)
    return heading(section.title, section.gist) + together(*blocks)


def draw_section(document: Document, section: Section, app: str) -> None:
    """Its charts come straight under the heading."""
    drawn = [block for block in section.blocks if isinstance(block, Chart)]
    if not drawn:
        show(tag("section", written(document, section, app)))
        return
    show(heading(section.title, section.gist))
    for chart in drawn:
        _draw_chart(chart)
    show(*(_block(document, block, app) for block in section.blocks))


def _block(document: Document, block: Block, app: str) -> Part:
    match block:
        case Sentence():
            return tag("p", with_commands(block.text), kind="faint" if block.aside else None)
        case Items(tone="plain"):
            return lines(map(with_commands, block.lines))
        case Items():
            return notice(" ".join(block.lines), block.tone)
        case Facts():
            return facts(dict(block.pairs))
        case Figures():
            return _figures(block, document.last)
        case Table():
            return _table(block)
        case Folded():
            return tag("details", tag("summary", block.title), *map(_table, block.tables))
        case Bars():
            return _bars(block, document.as_table(block))
        case Examples():
            return _examples(block, app)
    return None


def _figures(block: Figures, last: str) -> Markup:
    return figures(
        *(
            (f.label, number(f.value, f.unit), f"{number(f.previous, f.unit)} {last}")
            for f in block.figures
        )
    )


def _table(block: Table) -> Markup:
    first, *others = block.columns
    columns = [f"~{first}", *((">" if block.numeric else "~") + name for name in others)]
    rows = [[*row] for row in block.rows]
    if block.ranges:
        columns.insert(1, " to ".join(block.ranges.ends))
        for row, drawn in zip(rows, block.ranges.rows, strict=True):
            row.insert(1, together(*map(_range, filter(None, drawn))))
    return together(block.title and tag("h3", block.title), table(columns, rows))


def _range(drawn: Range) -> Markup:
    whisker = tag("span", style=f"left: {drawn.low:.1%}; width: {drawn.high - drawn.low:.1%}")
    point = tag("span", style=f"left: {drawn.value:.1%}")
    return tag("span", whisker, point, kind=f"range {drawn.tone}")


def _bars(block: Bars, numbers: Table) -> Markup:
    rows = (
        (label, bar(length, each.tone), *values)
        for (label, *values), each, (length, _) in zip(
            numbers.rows, block.bars, block.lengths(), strict=True
        )
    )
    return table([f"~{block.title}", "", *(f">{name}" for name in numbers.columns[1:])], rows)


def _examples(block: Examples, app: str) -> Markup:
    quotes = (link(f"“{plain(q.text)}”", "traces", app=app, id=q.trace_id) for q in block.quotes)
    said = [*map(with_commands, block.lines), faint(", ".join(block.keywords)), *quotes]
    return tag("div", tag("b", block.title), lines(said), kind=f"quoted {block.tone}")


def _draw_chart(chart: Chart) -> None:
    places, labels = zip(*chart.ticks, strict=True)
    named = f"{json.dumps(labels)}[indexof({json.dumps(places)}, datum.value)]"
    axis = {"values": places, "labelExpr": named, "labelFlush": False, "grid": False}
    x = {"field": "x", "type": "quantitative", "scale": {"domain": [0, 1]}, "axis": axis}
    y = charts.amount("value", "~%") | {"scale": {"zero": False}}
    good = {"test": "datum.tone == 'good'", "value": charts.GREEN}
    whisker = {"type": "rule", "color": charts.GREY}
    stroke = {"type": "line", "color": charts.BLUE, "strokeWidth": 1.6}
    dot = {"type": "circle", "size": 70, "opacity": 1}
    layers = []
    for series in chart.series:
        marks = [{"x": at} | asdict(mark) for at, mark in series.marks]
        layers += [
            charts.layer(marks, whisker, x=x, y=y | {"field": "low"}, y2={"field": "high"}),
            charts.layer(
                [{"x": at, "value": value} for at, value in series.line], stroke, x=x, y=y
            ),
            charts.layer(marks, dot, x=x, y=y, color={"condition": good, "value": charts.BLUE}),
        ]
    spec = {"layer": layers, "config": {"axis": {"title": None}, "axisY": {"tickCount": 4}}}
    st.vega_lite_chart(spec=spec, width="stretch", height=190, alt=chart.title)
