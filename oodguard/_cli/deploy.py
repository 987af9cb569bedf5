"""The command that marks a deploy."""

from dataclasses import asdict
from typing import Annotated

import typer

from oodguard._cli.logged import log_command
from oodguard._cli.options import App, Json, open_workspace
from oodguard._cli.output import one_line, out, print_json, table, when
from oodguard._records import DEFAULT_APP, Period

commands = typer.Typer()


@commands.command()
def deploy(
    version: Annotated[
        str | None, typer.Argument(help="What was deployed: a tag, a commit, a model's name.")
    ] = None,
    app: App = DEFAULT_APP,
    note: Annotated[str | None, typer.Option(help="What changed.")] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="An ISO time, or an age such as 90m. By default, now."),
    ] = None,
    json: Json = False,
) -> None:
    """Mark a deploy of the watched system. With no version, list the markers."""
    from oodguard._usecases.deploys import mark_deploy
    from oodguard._usecases.periods import parse_moment

    if version is None:
        if note or time:
            raise typer.BadParameter("name the version that --note and --time describe")
        _list(app, json)
        return
    moment = parse_moment(time) if time else None
    with open_workspace() as workspace:
        marked = mark_deploy(workspace, app, version, time=moment, note=note)
    log_command("deploy", app=app, version=version)
    if json:
        print_json(marked.to_dict())
    else:
        verb = "Marked" if marked.added else "Already marked"
        out.print(f"{verb} {one_line(version)} in app '{app}' at {when(marked.deploy.time)}.")


def _list(app: str, json: bool) -> None:
    from oodguard._usecases.deploys import list_deploys

    with open_workspace() as workspace:
        stored = list_deploys(workspace, app, Period())
    if json:
        print_json([asdict(each) for each in stored])
    elif stored:
        rows = table("Time", "Version", "Note")
        for each in stored:
            rows.add_row(when(each.time), one_line(each.version), one_line(each.note or ""))
        out.print(rows)
    else:
        out.print(f"App '{app}' has no deploy markers. Add one with `oodguard deploy VERSION`.")
