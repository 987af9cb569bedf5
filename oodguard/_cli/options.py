"""What many commands share: options, the workspace that they open, and the audit log's entry."""

from __future__ import annotations

import getpass
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, ParamSpec

import typer

from oodguard._trace.errors import InputError
from oodguard._trace.records import valid_app_name

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace

_WHEN = "a date, an ISO time (UTC unless it has a zone), or an age such as 90m, 24h or 7d"
EngineName = Annotated[
    Literal["local", "ray"],
    typer.Option(help="Work in this process, or on Ray: the cluster at RAY_ADDRESS, if it is set."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")]
LogFile = Annotated[str, typer.Argument(help="A log, or - for standard input.")]
BaselineVersion = Annotated[
    int | None,
    typer.Option("--baseline", metavar="VERSION", help="Use this baseline, not the active one."),
]
FieldMap = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=COLUMN", help="Read a field from a named column."),
]

_P = ParamSpec("_P")


def open_workspace(**flags: Any) -> Workspace:
    """The user's workspace. `flags` override settings, as in `drift={"level": level}`."""
    from oodguard._core.settings.settings import load_settings
    from oodguard._wiring import workspace_for

    return workspace_for(load_settings(**flags))


def parse_when(text: str) -> datetime:
    from oodguard._core.periods import parse_moment

    try:
        return parse_moment(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def _in_order(
    context: typer.Context, option: typer.CallbackParam, moment: datetime | None
) -> datetime | None:
    """Runs for each end of a period, since either may be parsed last."""
    ends = {**context.params, option.name: moment}
    if (since := ends.get("since")) and (until := ends.get("until")) and since >= until:
        raise InputError("--since must be before --until.")
    return moment


def _app_name(name: str | None) -> str | None:
    return name if name is None else valid_app_name(name)


_APP = typer.Option(
    "--app", envvar="OODGUARD_APP", callback=_app_name, help="The app: a named stream of traffic."
)

App = Annotated[str, _APP]
AnyApp = Annotated[str | None, _APP]
Since = Annotated[
    datetime | None,
    typer.Option(parser=parse_when, callback=_in_order, metavar="WHEN", help=f"From: {_WHEN}."),
]
Until = Annotated[
    datetime | None,
    typer.Option(
        parser=parse_when, callback=_in_order, metavar="WHEN", help="Up to, as for --since."
    ),
]


def logged(
    action: str, *shown: str, first: bool = False
) -> Callable[[Callable[_P, None]], Callable[_P, None]]:
    """`shown` names the options to enter. `first` is for an export, which may be cut short."""

    def decorate(command: Callable[_P, None]) -> Callable[_P, None]:
        @wraps(command)
        def run(*args: _P.args, **kwargs: _P.kwargs) -> None:
            details = {name: kwargs[name] for name in shown}
            if first:
                log_command(action, **details)
                return command(*args, **kwargs)
            try:
                command(*args, **kwargs)
            except typer.Exit:  # It did a part of its work, and has said so.
                log_command(action, **details)
                raise
            return log_command(action, **details)

        return run

    return decorate


def log_command(action: str, /, **details: object) -> None:
    from oodguard._admin.activity import log_action

    with open_workspace() as workspace:
        log_action(workspace, "cli", login_name(), action, **details)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
