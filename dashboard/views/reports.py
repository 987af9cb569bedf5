"""The stored reports, and one on the last seven days."""

from functools import partial

import streamlit as st

from kit.documents import grounds, written
from kit.markup import (
    empty,
    faint,
    link,
    pill,
    show,
    table,
    tag,
    together,
)
from kit.page import Page, choose_app, header, linked_number
from kit.words import when
from oodguard._reports.report import HEADLINES, TONES, Report
from oodguard._server.dashboard.backend import Backend
from oodguard._trace.records import Period

_LISTED = 60
_FILES = {"html": ("HTML", "html"), "markdown": ("Markdown", "md"), "json": ("JSON", "json")}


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
            pill(HEADLINES[info.verdict], TONES[info.verdict]),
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
    document = report.document
    with header(report.title, pill(document.headline, document.tone), below=where):
        for form, (label, ending) in _FILES.items():
            name = f"report-{report.until:%Y-%m-%d}.{ending}"
            export = partial(backend.export_report, report, form)
            st.download_button(label, export, name, on_click="ignore", icon=":material/download:")
    sections = (tag("section", written(document, each, report.app)) for each in document.sections)
    show(grounds(document), tag("div", *sections, kind="report"))


PAGE = Page(title="Reports", path="reports", order=90, draw=draw)
