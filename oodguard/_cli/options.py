"""Options that many commands share, and what they open."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from oodguard._trace.errors import InputError
from oodguard._trace.records import valid_app_name

if TYPE_CHECKING:
    from oodguard._core.workspace import Workspace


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


_WHEN = "a date, an ISO time (UTC unless it has a zone), or an age such as 90m, 24h or 7d"
_APP = typer.Option(
    "--app", envvar="OODGUARD_APP", callback=_app_name, help="The app: a named stream of traffic."
)

App = Annotated[str, _APP]
AnyApp = Annotated[str | None, _APP]
EngineName = Annotated[
    Literal["local", "ray"],
    typer.Option(help="Work in this process, or on Ray: the cluster at RAY_ADDRESS, if it is set."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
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
