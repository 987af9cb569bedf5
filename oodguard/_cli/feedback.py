"""The command that stores feedback."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.files import Commentary
from oodguard._cli.options import AnyApp, Json, logged, open_workspace
from oodguard._cli.output import UNUSABLE, note, out, print_json
from oodguard._ingest.protocols import BadRow, Batch
from oodguard._trace.errors import InputError
from oodguard._trace.verdicts import APPLICATION, feedback_in

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace
    from oodguard._ingest.intake import RowCounts

commands = typer.Typer()


@commands.command()
@logged("feedback", "app")
def feedback(
    file: Annotated[
        str | None,
        typer.Argument(help="Rows that each name a trace or a session; - is standard input."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME", help="A column of scores. Can be repeated."),
    ] = None,
    trace: Annotated[str | None, typer.Option(metavar="ID", help="The trace to rate.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="The session to rate.")] = None,
    scores: Annotated[
        list[str] | None,
        typer.Option("--score", metavar="NAME=NUMBER", help="Its score. Can be repeated."),
    ] = None,
    correct: Annotated[
        bool | None, typer.Option("--right/--wrong", help="Is its answer right?")
    ] = None,
    app: AnyApp = None,
    as_json: Json = False,
) -> None:
    """Store your own evaluations' scores, or verdicts, for traces that are here or yet to come."""
    from oodguard._review.scores import NO_ROOM
    from oodguard._review.verdicts import record_entries

    if sum(map(bool, (file, trace, session))) != 1:
        raise typer.BadParameter("give one of FILE, --trace ID and --session ID")
    if bool(file) == bool(scores or correct is not None) or (columns and not file):
        raise typer.BadParameter(
            "give --score, --right or --wrong with --trace or --session, and --column with FILE"
        )
    with open_workspace() as workspace:
        if file:
            counts, unread = _from_file(workspace, file, columns or (), app)
        else:
            said = {"trace_id": trace, "session": session, "correct": correct, "app": app}
            given = {name: value for name, value in said.items() if value is not None}
            sent = {"time": datetime.now(UTC), "author": APPLICATION, "scores": _pairs(scores)}
            counts, unread = record_entries(workspace, [feedback_in(given | sent)]), 0
    if counts.rejected:
        note(NO_ROOM)
    rejected = counts.rejected + unread
    if as_json:
        print_json(asdict(counts) | {"rejected": rejected})
    else:
        out.print(f"Added {counts.added:,}, repeated {counts.repeated:,}, rejected {rejected:,}.")
    if rejected and not (counts.added or counts.repeated):
        raise typer.Exit(UNUSABLE)


def _pairs(given: Sequence[str] | None) -> dict[str, str]:
    pairs = [each.rpartition("=") for each in given or ()]
    if not all(name and value for name, _, value in pairs):
        raise typer.BadParameter("--score takes NAME=NUMBER, as in --score helpful=0.9")
    return {name: value for name, _, value in pairs}


def _from_file(
    workspace: Workspace, path: str, columns: Sequence[str], app: str | None
) -> tuple[RowCounts, int]:
    """What became of the rows that were read, and how many were not."""
    from oodguard._ingest.files.sniffing import records_in
    from oodguard._ingest.files.source import source_name
    from oodguard._ingest.intake import RowCounts
    from oodguard._ingest.rows.feedback import feedback_of, names_a_trace
    from oodguard._ingest.rows.names import FieldMap
    from oodguard._ingest.rows.record import in_chunks
    from oodguard._review.verdicts import record_entries

    counts, unread, commentary, now = RowCounts(), 0, Commentary(), datetime.now(UTC)
    name = source_name(path)
    try:
        for chunk in in_chunks(records_in(path, FieldMap(), names_a_trace, note)):
            entries, bad = [], []
            for record in chunk:
                try:
                    entries.append(feedback_of(record, columns, app, now))
                except InputError as error:
                    bad.append(BadRow(source=name, line=record.line, reason=str(error), text=""))
            commentary.on(Batch(rows=[*bad]))
            counts, unread = counts + record_entries(workspace, entries), unread + len(bad)
    except InputError as error:
        raise InputError(f"Cannot read {name}: {error}") from None
    commentary.close()
    return counts, unread
