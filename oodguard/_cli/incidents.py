"""Commands for incidents."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from oodguard._cli.options import (
    AnyApp,
    Json,
    Limit,
    Since,
    Until,
    logged,
    login_name,
    open_workspace,
)
from oodguard._cli.output import one_line, out, print_json, printable, table, when
from oodguard._incidents.incident import Incident
from oodguard._trace.records import Period

if TYPE_CHECKING:
    from oodguard._incidents.incidents import AffectedTrace, Details

commands = typer.Typer()
group = typer.Typer(
    help="List incidents, read one, and acknowledge, silence or resolve it.", no_args_is_help=True
)
commands.add_typer(group, name="incident")

Id = Annotated[int, typer.Argument(metavar="ID", help="The incident's number.")]


@group.command("list")
def list_incidents(
    app: AnyApp = None,
    since: Since = None,
    until: Until = None,
    open_only: Annotated[bool, typer.Option("--open", help="Leave out resolved ones.")] = False,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List the incidents of every app, or of one: open ones first, then the newest."""
    from oodguard._incidents import incidents as use

    with open_workspace() as workspace:
        found = use.list_incidents(workspace, app, Period(since, until), open_only=open_only)
    now = datetime.now(UTC)
    if as_json:
        print_json([each.to_dict(now) for each in found[:limit]])
        return
    if not found:
        out.print("No open incidents." if open_only else "No incidents.")
        return
    several = len({each.app for each in found}) > 1
    rows = table("ID", "Kind", "State", "Onset (UTC)", "Answers", "Size")
    for column in rows.columns[:-1]:
        column.no_wrap = True
    for each in found[:limit]:
        state = each.severity if each.status(now) == "firing" else each.status(now)
        kind = f"{each.kind}\nin {one_line(each.app, 24)}" if several else each.kind
        onset, size = when(each.onset).removesuffix(" UTC"), each.evidence.size.partition(";")[0]
        style = "dim" if each.resolved_at else "bold red" if state == "page" else None
        rows.add_row(
            str(each.id),
            kind,
            state,
            onset,
            each.answers.finding.replace("_", " "),
            size,
            style=style,
        )
    out.print(rows)
    more = f"{len(found) - limit:,} more are not shown; raise --limit. " if found[limit:] else ""
    out.print(f"{more}Read one with `oodguard incident show {found[0].id}`.")


@group.command()
def show(incident_id: Id, as_json: Json = False) -> None:
    """Show what changed, when, the likely cause, examples and what to do."""
    from oodguard._incidents.incidents import details
    from oodguard._incidents.latest_calls import how_it_is_now

    with open_workspace() as workspace:
        found = details(workspace, incident_id)
        lately = how_it_is_now(workspace, found.incident)
    incident, now = found.incident, datetime.now(UTC)
    if as_json:
        print_json(found.to_dict(now))
        return
    facts = {
        "State": _state(incident, now),
        "Onset": f"{when(incident.onset)}; opened {when(incident.opened_at)}",
        "Now": lately or "",
    }
    # More would push the summary off the screen. The dashboard and --json have them all.
    print_incident(f"Incident {incident.id} in {incident.app}", found, facts, examples=2)


@group.command()
@logged("incident.acknowledge", "incident_id", "by")
def ack(
    incident_id: Id,
    by: Annotated[str | None, typer.Option(help="Who has it. By default, you.")] = None,
    as_json: Json = False,
) -> None:
    """Say that someone is on it. It still resolves by itself."""
    from oodguard._incidents.incidents import acknowledge

    with open_workspace() as workspace:
        _print_state(acknowledge(workspace, incident_id, by or login_name()), as_json)


@group.command()
@logged("incident.silence", "incident_id", "span", "off")
def silence(
    incident_id: Id,
    span: Annotated[
        str, typer.Option("--for", metavar="SPAN", help="How long, such as 90m or 7d.")
    ] = "4h",
    off: Annotated[bool, typer.Option("--off", help="End the silence now.")] = False,
    as_json: Json = False,
) -> None:
    """Stop its alerts for a time. It alerts again if it outlasts that, or gets worse."""
    from oodguard._core.periods import parse_span
    from oodguard._incidents import incidents as use

    with open_workspace() as workspace:
        _print_state(
            use.silence(workspace, incident_id, None if off else parse_span(span)), as_json
        )


@group.command()
@logged("incident.resolve", "incident_id")
def resolve(incident_id: Id, as_json: Json = False) -> None:
    """Close it now. If the change goes on, a new incident opens."""
    from oodguard._incidents import incidents as use

    with open_workspace() as workspace:
        _print_state(use.resolve(workspace, incident_id), as_json)


def print_incident(name: str, found: Details, facts: dict[str, str], examples: int = 5) -> None:
    from oodguard._incidents.nearby_deploys import deploy_in_words

    incident, evidence = found.incident, found.incident.evidence
    color = "red" if incident.severity == "page" else "yellow"
    heading = f" {name}: {incident.title} ({incident.kind})"
    out.print(Text.assemble((incident.severity.upper(), f"bold {color}"), (heading, "bold")))
    lines = facts | {
        "Size": evidence.size,
        "Answers": "\n".join([str(incident.answers), *map(str, incident.answers.comparisons[1:])]),
        "What moved": "\n".join(evidence.moved),
        "Involved": "\n".join(f"{k} {one_line(v, 200)}" for k, v in evidence.involved.items()),
        "Keywords": ", ".join(evidence.keywords),
        "Deploys": "\n".join(deploy_in_words(deploy, incident) for deploy in found.deploys),
        "Next step": incident.next_step,
    }
    out.print(_grid(lines))
    for example in found.examples[:examples]:
        out.print()
        out.print(_grid(_example_lines(example, incident.kind)))


def _example_lines(example: AffectedTrace, kind: str) -> dict[str, str]:
    parts = [*example.parts(kind)]
    lines = {"Example": one_line(example.trace.id or f"row {example.row}")}
    lines |= {f"  {label}": one_line(ours or "(none)", 200) for label, ours, _ in parts}
    lines["  reasons"] = "\n".join(one_line(reason, 200) for reason in example.reasons)
    if example.neighbor:
        lines |= {f"  usual {label}": one_line(usual or "(none)", 200) for label, _, usual in parts}
    return lines


def _grid(lines: dict[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in lines.items():
        if text:
            grid.add_row(label, printable(text))
    return grid


def _state(incident: Incident, now: datetime) -> str:
    match incident.status(now):
        case "resolved":
            how = str(incident.resolution).replace("_", " ")
            return f"resolved at {when(incident.resolved_at)} ({how})"
        case "silenced":
            return f"silenced until {when(incident.silenced_until)}"
        case "acknowledged":
            name = one_line(incident.acknowledged_by or "someone")
            return f"acknowledged by {name} at {when(incident.acknowledged_at)}"
        case _:
            return "firing"


def _print_state(incident: Incident, as_json: bool) -> None:
    now = datetime.now(UTC)
    if as_json:
        print_json(incident.to_dict(now))
    else:
        out.print(f"Incident {incident.id} is {_state(incident, now)}.")
