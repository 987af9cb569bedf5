"""The command that replays a log through the monitors."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import typer

from oodguard._cli.incidents import print_incident
from oodguard._cli.options import App, BaselineVersion, FieldMap, Json, LogFile, open_workspace
from oodguard._cli.output import FINDING, TOO_LITTLE_DATA, out, print_json, progress, when
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Trace

if TYPE_CHECKING:
    from datetime import datetime

    from oodguard._drift.backtest import Backtest
    from oodguard._incidents.incidents import Details

commands = typer.Typer()

_EXIT_CODES = {"quiet": 0, "incidents": FINDING, "insufficient_data": TOO_LITTLE_DATA}
# Few, so that several incidents fit on a screen. `--json` has them all.
_EXAMPLES = 2


@commands.command()
def backtest(
    file: LogFile,
    app: App = DEFAULT_APP,
    field_map: FieldMap = None,
    version: BaselineVersion = None,
    as_json: Json = False,
) -> None:
    """Replay a log through the monitors, to see what would have paged. Stores and sends nothing.

    Exits with 1 if an incident would have opened, and 3 if the log is too short to say.
    """
    from oodguard._cli.files import read_calls
    from oodguard._drift import backtest as use

    rows = array("q")

    def log() -> Iterator[Trace | None]:
        for number, call in read_calls([file], field_map):
            rows.append(number)
            yield call if isinstance(call, Trace) else None

    with open_workspace() as workspace, progress("Replaying") as advance:
        result = use.backtest(workspace, app, log(), version=version, advance=advance)
    result = replace(result, incidents=tuple(_in_rows(each, rows) for each in result.incidents))
    if result.unread and not result.calls:
        raise InputError(f"No row of {file} could be read. Name its columns with --map.")
    if as_json:
        print_json(result.to_dict())
    else:
        _print(result, use.LEAST_UNITS)
    raise typer.Exit(_EXIT_CODES[result.verdict])


def _in_rows(found: Details, rows: Sequence[int]) -> Details:
    """The monitors count calls, and a row of the file may hold many."""
    from oodguard._incidents.incident import ROW_FIELDS

    def row_of(call: int | None) -> Any:
        return call and rows[call - 1]

    incident = found.incident
    places = {name: row_of(getattr(incident, name)) for name in ROW_FIELDS}
    examples = tuple(replace(example, row=row_of(example.row)) for example in found.examples)
    return replace(found, incident=replace(incident, **places), examples=examples)


def _print(result: Backtest, least_units: int) -> None:
    def place(row: int | None, time: datetime | None) -> str:
        return f"row {row:,}" + (f", {when(time)}" if result.timed else "")

    for number, found in enumerate(result.incidents, start=1):
        incident = found.incident
        end = incident.resolved_row
        facts = {
            "Onset": place(incident.onset_row, incident.onset),
            "Opened": place(incident.row, incident.opened_at),
            "Resolved": place(end, incident.resolved_at) if end else "not by the end of the log",
        }
        print_incident(f"Incident {number}", found, facts, _EXAMPLES)
        out.print()
    replayed = f"{result.calls:,} calls ({result.units:,} independent)"
    if result.verdict == "insufficient_data":
        out.print(f"Too little data: {replayed}. A replay needs {least_units} independent calls.")
        return
    pages = sum(found.incident.severity == "page" for found in result.incidents)
    counts = f"Pages: {pages:,}. Tickets: {len(result.incidents) - pages:,}."
    out.print(
        f"{counts if result.incidents else 'No incidents.'} Replayed {replayed} against baseline "
        f"{result.baseline}{'' if result.timed else ', at an assumed million calls a month'}."
    )
