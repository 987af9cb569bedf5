"""Commands for erasing data, and for the audit log."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import Json, Limit, Since, Until, log_command, open_workspace
from oodguard._cli.output import note, one_line, out, print_json, progress, table, when
from oodguard._trace.errors import InputError
from oodguard._trace.records import Period

if TYPE_CHECKING:
    from oodguard._admin.forget.erasing import Receipt

commands = typer.Typer()


@commands.command()
def forget(
    user: Annotated[str | None, typer.Option(help="Erase the traces with this `user`.")] = None,
    session: Annotated[
        str | None, typer.Option(help="Erase the traces with this `session`.")
    ] = None,
    trace: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase the traces with this id.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase. Without it, only count.")] = False,
    as_json: Json = False,
) -> None:
    """Erase a user, a session or a trace from all apps, for good."""
    from oodguard._admin.forget import erasing
    from oodguard._ingest.privacy.subject import KINDS

    given = zip(KINDS, (user, session, trace), strict=True)
    named = [(kind, name) for kind, name in given if name is not None]
    if len(named) != 1:
        raise InputError("Give exactly one of --user, --session and --trace.")
    with open_workspace() as workspace, progress("Erasing" if yes else "Counting"):
        receipt = erasing.forget(workspace, *named[0], dry=not yes)
    if yes:
        log_command("forget", by=receipt.by, **{what: n for what, n in receipt.counts.items() if n})
    if as_json:
        print_json(asdict(receipt))
    else:
        _print_receipt(receipt)
    if not yes:
        note("This was a dry run: nothing has changed. Add --yes to erase.")


@commands.command()
def activity(
    since: Since = None,
    until: Until = None,
    actor: Annotated[
        str | None, typer.Option(help="Only the entries of this person or token.")
    ] = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List who changed or exported what, newest first."""
    from oodguard._admin.activity import list_activity

    with open_workspace() as workspace:
        entries = list_activity(workspace, Period(since, until), actor, limit)
    if as_json:
        print_json([asdict(entry) for entry in entries])
    elif not entries:
        out.print("The audit log has no such entry.")
    else:
        rows = table("When", "Who", "Via", "Action", "Details")
        for entry in entries:
            details = one_line(", ".join(f"{k} {value}" for k, value in entry.details.items()), 400)
            rows.add_row(when(entry.time), one_line(entry.actor), entry.via, entry.action, details)
        out.print(rows)


def _print_receipt(receipt: Receipt) -> None:
    out.print(f"Forget by {receipt.by}, {when(receipt.time)}")
    for copy in receipt.datasets:
        where = f"{one_line(copy.path, 400)} ({when(copy.time)})"
        lines = ", ".join(map(str, copy.lines))
        out.print(f"Exported to {where}. Delete these lines yourself: {lines}.", soft_wrap=True)
    if not any(receipt.counts.values()):
        out.print(f"Nothing of that {receipt.by} is stored.")
        return
    rows = table("What", "To erase or clear of text" if receipt.dry_run else "Erased or cleared")
    for what, count in receipt.counts.items():
        rows.add_row(what.replace("_", " ").capitalize(), f"{count:,}")
    out.print(rows)
    for each in receipt.baselines:
        fate = ("to be " if receipt.dry_run else "") + ("refitted" if each.refitted else "erased")
        out.print(f"Baseline {each.version} of app '{each.app}': {fate}.")
    for line in receipt.notes:
        out.print(line, soft_wrap=True)
