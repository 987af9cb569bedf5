"""The stored reports, and one on the last seven days."""

from collections.abc import Mapping
from functools import partial

import streamlit as st

from kit.markup import (
    Tone,
    bar,
    empty,
    faint,
    figures,
    heading,
    lines,
    link,
    pill,
    show,
    table,
    tag,
    together,
    with_commands,
)
from kit.page import Page, choose_app, header, linked_number
from kit.words import when
from oodguard._core.documents.blocks import Bars, Block, Examples, Figures, Sentence, Table
from oodguard._core.formatting import as_table, number, plain
from oodguard._reports.report import HEADLINES, Report
from oodguard._server.dashboard.backend import Backend
from oodguard._trace.records import Period

_LISTED = 60
_FILES = {"html": ("HTML", "html"), "markdown": ("Markdown", "md"), "json": ("JSON", "json")}
_TONES: Mapping[str, Tone] = {"needs_action": "alarm", "changed": "warning", "steady": "good"}


def draw(backend: Backend) -> None:
    if (report_id := linked_number("id")) is not None:
        _report(backend, backend.stored_report(report_id))
    elif app := st.query_params.get("now"):
        with st.spinner("Writing the report…"):
            report = backend.report_on(app, Period())
        _report(backend, report)
    else:
        _list(backend)


def _list(backend: Backend) -> None:
    with header("Reports"):
        app = choose_app(backend)
    fresh = tag(
        "p",
        link("Report on the last seven days", "reports", now=app),
        " ",
        faint("It is not stored or sent."),
    )
    rows = [
        (
            link(f"Report {info.id}", "reports", id=info.id),
            pill(HEADLINES[info.verdict], _TONES.get(info.verdict, "plain")),
            f"{when(info.since)} to {when(info.until)}",
            when(info.created_at),
        )
        for info in backend.list_reports(app, _LISTED)
    ]
    if rows:
        show(table(["Report", "Verdict", "*Period", ">Written"], rows))
    else:
        show(empty("No report yet", "`oodguard serve` writes one each week, after a first week."))
    show(fresh)


def _report(backend: Backend, report: Report) -> None:
    back = link("Reports", "reports", app=report.app)
    where = together(back, report.app, report.span.describe(), between=" / ")
    verdict = pill(report.headline, _TONES.get(report.verdict, "plain"))
    with header(report.title, verdict, below=where):
        for form, (label, ending) in _FILES.items():
            name = f"report-{report.until:%Y-%m-%d}.{ending}"
            written = partial(backend.export_report, report, form)
            st.download_button(label, written, name, on_click="ignore", icon=":material/download:")
    sections = (
        tag("section", heading(section.title), *(_block(report, each) for each in section.blocks))
        for section in report.sections
    )
    summary = (tag("p", with_commands(sentence), kind="lead") for sentence in report.summary)
    show(*summary, tag("div", *sections, kind="report"))


def _block(report: Report, block: Block) -> str:
    match block:
        case Sentence():
            return tag("p", with_commands(block.text), kind="faint" if block.aside else None)
        case Figures():
            last = report.span.last
            return figures(
                *(
                    (f.label, number(f.value, f.unit), f"{number(f.previous, f.unit)} {last}")
                    for f in block.figures
                )
            )
        case Table():
            return tag("h3", block.title) + table([f"~{c}" for c in block.columns], block.rows)
        case Bars():
            return _bars(report, block)
        case Examples():
            return _examples(report, block)


def _bars(report: Report, block: Bars) -> str:
    written = as_table(block, report.span)
    rows = (
        (label, bar(length, each.tone), *values)
        for (label, *values), each, (length, _) in zip(
            written.rows, block.bars, block.lengths(), strict=True
        )
    )
    return table([f"~{block.title}", "", *(f">{name}" for name in written.columns[1:])], rows)


def _examples(report: Report, block: Examples) -> str:
    quotes = (
        link(f"“{plain(quote.text)}”", "traces", app=report.app, id=quote.trace_id)
        for quote in block.quotes
    )
    said = [*map(with_commands, block.lines), faint(", ".join(block.keywords)), *quotes]
    return tag("div", tag("b", block.title), lines(said), kind=f"quoted {block.tone}")


PAGE = Page(title="Reports", path="reports", order=90, draw=draw)
