"""Commands for reports."""

from __future__ import annotations

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.files import check_writable, write_text
from oodguard._cli.options import (
    AnyApp,
    Json,
    Limit,
    Since,
    Until,
    log_command,
    logged,
    open_workspace,
)
from oodguard._cli.output import note, out, print_json, progress, table, when
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace
    from oodguard._reports.report import Report
    from oodguard._reports.store import ReportInfo

group = typer.Typer()
commands = typer.Typer()
commands.add_typer(group, name="report")


class Form(StrEnum):
    html = "html"
    markdown = "markdown"
    json = "json"


_BY_SUFFIX = {
    "": Form.html,
    ".html": Form.html,
    ".htm": Form.html,
    ".md": Form.markdown,
    ".markdown": Form.markdown,
    ".txt": Form.markdown,
    ".json": Form.json,
}

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write to a .html, .md or .json file."),
]
Format = Annotated[
    Form | None, typer.Option("--format", help="By default, it follows from the file's name.")
]


@group.callback(invoke_without_command=True)
def report(
    context: typer.Context,
    app: AnyApp = None,
    since: Since = None,
    until: Until = None,
    output: Output = None,
    form: Format = None,
    send: Annotated[
        bool, typer.Option("--send", help="Also store it and send it, as the weekly one is.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Report on the last seven days, or another period, beside the period before it."""
    if command := context.invoked_subcommand:
        if any((since, until, output, form, send, as_json)):
            raise InputError(f"Put the options after `{command}`.")
        context.obj = app
        return
    from oodguard._ingest.tombstones import erasures_so_far
    from oodguard._reports.writing import report_on

    form = _form_for(output, form, as_json=as_json)
    with open_workspace() as workspace:
        erasures = erasures_so_far(workspace)
        with progress("Writing the report"):
            written = report_on(workspace, app, Period(since, until))
        log_command("report.export", app=written.app, since=since, until=until, send=send)
        _deliver(written, output, form, as_json=as_json)
        if send:
            _send(workspace, written, erasures)


@group.command("list")
def list_stored(
    context: typer.Context,
    app: AnyApp = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the stored reports, newest first."""
    from oodguard._reports.report import HEADLINES
    from oodguard._reports.sending import list_reports

    with open_workspace() as workspace:
        stored = list_reports(workspace, app or context.obj, limit)
    if as_json:
        print_json([_described(info) for info in stored])
    elif not stored:
        out.print("No report is stored yet. The worker writes one each week; so does `--send`.")
    else:
        listing = table("Id", "App", "From", "Until", "Verdict")
        for info in stored:
            period = when(info.since), when(info.until)
            listing.add_row(str(info.id), info.app, *period, HEADLINES[info.verdict])
        out.print(listing)


def _described(info: ReportInfo) -> dict[str, object]:
    described = asdict(info)
    described["scheduled"] = described.pop("run") is not None
    return described


@group.command()
@logged("report.export", "report_id", first=True)
def show(
    report_id: Annotated[int, typer.Argument(metavar="ID", help="From `report list`.")],
    output: Output = None,
    form: Format = None,
    as_json: Json = False,
) -> None:
    """Show a stored report, or write it to a file."""
    from oodguard._reports.sending import stored_report

    form = _form_for(output, form, as_json=as_json)
    with open_workspace() as workspace:
        _deliver(stored_report(workspace, report_id), output, form, as_json=as_json)


def _form_for(output: Path | None, form: Form | None, *, as_json: bool) -> Form | None:
    """The form that the options ask for, or None for the terminal view."""
    if output is None or output == Path("-"):
        if as_json and form not in (None, Form.json):
            raise InputError("--json and --format both claim standard output. Add --output FILE.")
        return Form.json if as_json else form
    check_writable(output)
    if as_json and not output.suffix:
        return form or Form.json
    if form := form or _BY_SUFFIX.get(output.suffix.lower()):
        return form
    raise InputError(f"End {output.name} in .html, .md or .json, or choose with --format.")


def _deliver(written: Report, output: Path | None, form: Form | None, *, as_json: bool) -> None:
    from oodguard._core.documents.terminal import print_conclusion, print_sections
    from oodguard._reports import forms

    if form is None:
        print_conclusion(out, written.document)
        print_sections(out, written.document)
        return
    text = forms.FORMS[form](written)
    if output is None or output == Path("-"):
        sys.stdout.buffer.write(text.encode())
        return
    write_text(output, text)
    if as_json:
        print_json(forms.as_json(written))
    else:
        print_conclusion(out, written.document)
    note(f"Wrote {output}.")


def _send(workspace: Workspace, written: Report, erasures: int) -> None:
    from oodguard._incidents.alerts import deliver_due
    from oodguard._reports.sending import publish

    report_id = publish(workspace, written, erasures=erasures)
    deliver_due(workspace)
    note(f"Stored as report {report_id}. `oodguard alert list` shows where it went.")
