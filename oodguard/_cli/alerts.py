"""Commands for alert channels and the outbox."""

from typing import Annotated

import typer

from oodguard._cli.options import Json, Limit, logged, open_workspace
from oodguard._cli.output import UNUSABLE, note, one_line, out, print_json, table, when
from oodguard._core.formatting import counted

group = typer.Typer(help="Test alert channels, and see what was sent.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(group, name="alert")


@group.command("test")
def try_channels(
    channel: Annotated[
        str | None, typer.Argument(help="A channel's name. By default, all of them.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fire and resolve a real alert. A paging channel will page."""
    from oodguard._incidents.alerts import send_test, why_alerts_would_not_go

    with open_workspace() as workspace:
        errors = send_test(workspace, channel)
        caveat = why_alerts_would_not_go(workspace)
    if as_json:
        print_json([{"channel": name, "error": error} for name, error in errors.items()])
    else:
        for name, error in errors.items():
            result = f"FAILED: {one_line(error, 300)}" if error else "fired and resolved"
            out.print(f"{name}: {result}", soft_wrap=True)
    if caveat:
        note(caveat)
    if any(errors.values()):
        raise typer.Exit(UNUSABLE)


@group.command("list")
def list_messages(
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the newest alerts, and whether each was delivered."""
    from oodguard._incidents.alerts import recent

    with open_workspace() as workspace:
        messages = recent(workspace, limit)
    if as_json:
        shown = ("created_at", "channel", "status", "error")
        print_json(
            [
                {name: getattr(message, name) for name in shown} | {"headline": alert.headline}
                for message, alert in messages
            ]
        )
    elif not messages:
        out.print("No alert has been sent yet. `oodguard alert test` tries the channels.")
    else:
        listing = table("Time", "Channel", "Alert", "Status")
        for message, alert in messages:
            status = message.status + (f": {one_line(message.error)}" if message.error else "")
            listing.add_row(
                when(message.created_at), message.channel, one_line(alert.headline), status
            )
        out.print(listing)


@group.command()
@logged("alert.retry")
def retry(as_json: Json = False) -> None:
    """Queue failed alerts again, unless a newer one has replaced them."""
    from oodguard._incidents.alerts import retry_undelivered

    with open_workspace() as workspace:
        queued = retry_undelivered(workspace)
    if as_json:
        print_json({"queued": queued})
    else:
        out.print(f"Queued {counted(queued, 'alert')}. The worker will send them.")
