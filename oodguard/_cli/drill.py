"""The command that asks which faults the monitors would catch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import App, BaselineVersion, FieldMap, Json, open_workspace
from oodguard._cli.output import FINDING, TOO_LITTLE_DATA, out, print_json, progress, table
from oodguard._core.formatting import counted, listed
from oodguard._trace.records import DEFAULT_APP

if TYPE_CHECKING:
    from collections.abc import Iterator

    from oodguard._drift.drill.drilling import Drill, Outcome
    from oodguard._drift.drill.replay import Alarm

commands = typer.Typer()

_EXIT_CODES = {"passed": 0, "failed": FINDING, "insufficient_data": TOO_LITTLE_DATA}


@commands.command()
def drill(
    file: Annotated[
        str | None, typer.Argument(help="A log of usual traffic. By default, the baseline's own.")
    ] = None,
    app: App = DEFAULT_APP,
    faults: Annotated[
        list[str] | None, typer.Option("--fault", metavar="NAME", help="Try only this fault.")
    ] = None,
    share: Annotated[
        float, typer.Option(min=0.05, max=1, help="The share of sessions that have the fault.")
    ] = 1.0,
    field_map: FieldMap = None,
    version: BaselineVersion = None,
    as_json: Json = False,
) -> None:
    """Put standard faults into held-out traffic, to see which the monitors would catch.

    Stores and sends nothing. Exits with 1 if a fault is missed, and 3 if there is too little
    traffic to say.
    """
    from oodguard._cli.files import read_traces
    from oodguard._drift.drill import drilling
    from oodguard._drift.drill.faults import FAULTS

    log = read_traces([file], field_map) if file else None
    with open_workspace() as workspace, progress("Drilling", len(faults or FAULTS)) as advance:
        result = drilling.drill(
            workspace, app, log, version=version, faults=faults or (), share=share, advance=advance
        )
    if as_json:
        print_json(result.to_dict())
    elif result.outcomes:
        _print(result)
    else:
        out.print(
            f"Too little data: a drill needs {drilling.LEAST_SESSIONS} sessions or single calls, "
            f"and has {result.sessions}. Name a log of usual traffic, or fit a larger baseline."
        )
    raise typer.Exit(_EXIT_CODES[result.verdict])


def _print(result: Drill) -> None:
    tried = [each for each in result.outcomes if each.alarms is not None]
    where = "every session" if result.share == 1 else f"{result.share:.0%} of sessions"
    rows = table("Fault", "Result", "After", title=f"Baseline {result.baseline}, faults in {where}")
    for each in tried:
        rows.add_row(
            each.fault.description, _result(each), _delay(each.alarm) if each.alarm else ""
        )
    if tried:
        out.print(rows)
    for line in _remarks(result, tried):
        out.print(line)


def _result(outcome: Outcome) -> str:
    if not outcome.alarm:
        return f"MISSED ({outcome.name})"
    told = f"{outcome.alarm.severity}: {outcome.alarm.kind}"
    return told if outcome.result == "caught" else f"{told}, not {outcome.fault.kind}"


def _delay(alarm: Alarm) -> str:
    sessions = f" in {counted(alarm.sessions, 'session')}" if alarm.sessions != alarm.calls else ""
    return counted(alarm.calls, "call") + sessions


def _remarks(result: Drill, tried: list[Outcome]) -> Iterator[str]:
    from oodguard._drift.drill.replay import sessions_played

    unwatched: dict[str, list[str]] = {}
    for each in result.outcomes:
        if each.alarms is None:
            unwatched.setdefault(each.fault.need.field, []).append(each.name)
    for field, names in unwatched.items():
        yield f"Not watched: {listed(names)}. If the app has it, record `{field}`."
    if kinds := sorted({each.kind for each in result.false_alarms}):
        yield f"With no fault, this traffic opens {listed(kinds)}. It is unlike the baseline's."
    caught = sum(each.alarm is not None for each in tried)
    yield (
        f"Caught {caught} of {counted(len(tried), 'fault')}, each replayed for "
        f"{sessions_played(result.share):,} sessions drawn from {result.sessions:,}."
        + (" A larger baseline sees more." if caught < len(tried) else "")
    )
