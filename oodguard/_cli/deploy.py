"""Commands for deploy markers."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from oodguard._cli.options import App, Json, Limit, Since, Until, logged, open_workspace, parse_when
from oodguard._cli.output import one_line, out, print_json, table, when
from oodguard._trace.records import DEFAULT_APP, Period

group = typer.Typer(
    help="Mark deploys, so that an incident can name the nearest.", no_args_is_help=True
)
commands = typer.Typer()
commands.add_typer(group, name="deploy")


@group.command()
@logged("deploy.mark", "app", "version")
def mark(
    version: Annotated[
        str, typer.Argument(help="What was deployed: a tag, a commit, a model's name.")
    ],
    app: App = DEFAULT_APP,
    note: Annotated[str | None, typer.Option(help="What changed.")] = None,
    time: Annotated[
        datetime | None,
        typer.Option(
            parser=parse_when,
            metavar="WHEN",
            help="An ISO time, or an age such as 90m. By default, now.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Mark a deploy of the watched system."""
    from oodguard._incidents.deploys import mark_deploy

    with open_workspace() as workspace:
        marked = mark_deploy(workspace, app, version, time=time, note=note)
    if as_json:
        print_json(marked.to_dict())
    else:
        verb = "Marked" if marked.added else "Already marked"
        out.print(f"{verb} {one_line(version)} in app '{app}' at {when(marked.deploy.time)}.")


@group.command("list")
def list_markers(
    app: App = DEFAULT_APP,
    since: Since = None,
    until: Until = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List an app's deploy markers, newest first."""
    from oodguard._incidents.deploys import list_deploys

    with open_workspace() as workspace:
        stored = list_deploys(workspace, app, Period(since, until))[::-1][:limit]
    if as_json:
        print_json([asdict(each) for each in stored])
    elif stored:
        rows = table("Time", "Version", "Note")
        for each in stored:
            rows.add_row(when(each.time), one_line(each.version), one_line(each.note or ""))
        out.print(rows)
    else:
        then = " in that period" if since or until else ""
        out.print(f"App '{app}' has no deploy markers{then}. See `oodguard deploy mark --help`.")
