"""Commands that bring traces in and out."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.files import Commentary
from oodguard._cli.options import (
    App,
    EngineName,
    FieldMap,
    Json,
    Since,
    Until,
    logged,
    open_workspace,
)
from oodguard._cli.output import (
    UNUSABLE,
    note,
    one_line,
    out,
    print_json,
    print_json_array,
    printable,
    progress,
    table,
)
from oodguard._core.formatting import counted
from oodguard._ingest.protocols import Batch
from oodguard._trace.records import DEFAULT_APP, Period

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace
    from oodguard._ingest.intake import RowCounts
    from oodguard._scoring.engines.local import Engine

commands = typer.Typer()
rejected = typer.Typer(no_args_is_help=True, help="List, retry or clear rows that were not read.")
commands.add_typer(rejected, name="rejected")

Score = Annotated[bool, typer.Option(help="Score the new traces now, if the app has a baseline.")]

# About a screen.
_MOST_LISTED = 50


@commands.command()
@logged("ingest", "app")
def ingest(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="JSON Lines, JSON, CSV, TSV or Parquet, gzipped or not; - is standard input.",
        ),
    ],
    app: App = DEFAULT_APP,
    field_map: FieldMap = None,
    score: Score = True,
    engine: EngineName = "local",
    as_json: Json = False,
) -> None:
    """Store the traces in files. Rows that are already stored are not added again."""
    from oodguard._ingest.ingest import ingest_files
    from oodguard._scoring.bulk import open_engine

    commentary = Commentary()
    with (
        open_workspace() as workspace,
        open_engine(workspace, engine) if score else nullcontext() as opened,
    ):
        with progress("Reading") as advance:

            def on_batch(batch: Batch) -> None:
                commentary.on(batch)
                advance(len(batch.rows))

            result = ingest_files(workspace, app, files, field_map, on_batch)
        commentary.close()
        for error in result.errors:
            note(f"Error: {error}")
        stored = result.counts.added + result.counts.repeated
        if stored or not result.errors:
            _finish(workspace, app, result.counts, opened, as_json=as_json)
    if result.errors or (result.counts.rejected and not stored):
        raise typer.Exit(UNUSABLE)


@commands.command()
@logged("traces.export", "app", "since", "until", first=True)
def export(
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Only flagged traces.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON Lines (the default).")
    ] = False,
) -> None:
    """Print stored traces with their assessments, oldest first."""
    from oodguard._admin import export

    if as_csv and as_json:
        raise typer.BadParameter("choose one of --csv and --json.")
    with open_workspace() as workspace:
        rows = export.stored_traces(workspace, app, Period(since, until), flagged_only=flagged)
        if not as_csv:
            for trace, assessment in rows:
                print_json(export.as_json(trace, assessment))
            return
        for line in export.csv_lines(rows):
            sys.stdout.buffer.write((printable(line) if out.is_terminal else line).encode())


@rejected.command("list")
def list_rejected(app: App = DEFAULT_APP, as_json: Json = False) -> None:
    """Show each kept row with its place and the reason."""
    from oodguard._ingest.rejected import every_rejected

    with open_workspace() as workspace:
        rows = every_rejected(workspace, app)
        if as_json:
            keys = ("time", "source", "line", "reason", "text")
            print_json_array({key: getattr(row, key) for key in keys} for row in rows)
            return
        shown = table("Source", "Line", "Reason", "Row")
        for row in islice(rows, _MOST_LISTED):
            cells = (row.source, str(row.line or ""), row.reason, one_line(row.text, 80))
            shown.add_row(*map(printable, cells))
        out.print(shown if shown.row_count else "No rejected rows.")
        if more := sum(1 for _ in rows):
            out.print(f"... and {more:,} more. --json prints them all.")


@rejected.command()
@logged("rejected.retry", "app")
def retry(
    app: App = DEFAULT_APP, field_map: FieldMap = None, score: Score = True, as_json: Json = False
) -> None:
    """Read the kept rows again, with a --map or after installing a connector."""
    from oodguard._ingest.rejected import retry_rejected
    from oodguard._scoring.bulk import open_engine

    with open_workspace() as workspace, open_engine(workspace, "local") as engine:
        counts = retry_rejected(workspace, app, field_map)
        _finish(workspace, app, counts, engine if score else None, as_json=as_json)


@rejected.command()
@logged("rejected.clear", "app")
def clear(app: App = DEFAULT_APP, as_json: Json = False) -> None:
    """Delete the kept rows."""
    from oodguard._ingest.rejected import clear_rejected

    with open_workspace() as workspace:
        cleared = clear_rejected(workspace, app)
    if as_json:
        print_json({"app": app, "cleared": cleared})
    else:
        out.print(f"Cleared {counted(cleared, 'rejected row')}.")


def _finish(
    workspace: Workspace, app: str, counts: RowCounts, engine: Engine | None, *, as_json: bool
) -> None:
    """Says what was stored, before the scoring that may take long or fail."""
    from oodguard._core.formatting import app_flag
    from oodguard._ingest.ingest import waiting_to_be_scored
    from oodguard._scoring.bulk import score_waiting

    in_app = app_flag(app)
    if not as_json:
        repeats = f"; {counts.repeated:,} already stored" if counts.repeated else ""
        out.print(f"Added {counted(counts.added, 'trace')} to {app!r}{repeats}.", soft_wrap=True)
        if counts.rejected:
            kept = counted(counts.rejected, "bad row")
            out.print(f"Kept {kept}. See: oodguard rejected list{in_app}", soft_wrap=True)
    waiting = waiting_to_be_scored(workspace, app) if engine else 0
    scored = 0
    if engine and waiting:
        with progress("Scoring", waiting) as advance:
            scored = score_waiting(workspace, engine, app, advance)
    if as_json:
        print_json({"app": app, **asdict(counts), "scored": scored})
    elif scored:
        out.print(
            f"Scored {counted(scored, 'trace')}. See: oodguard status{in_app}", soft_wrap=True
        )
    elif waiting is None and counts.added:
        note(f"They will be scored once there is a baseline: oodguard baseline fit{in_app}")
