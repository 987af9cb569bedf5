"""Commands for the dashboard's local accounts."""

from __future__ import annotations

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oodguard._cli.options import Json, logged, open_workspace
from oodguard._cli.output import note, out, print_json, table, when
from oodguard._core.settings.access import Role

if TYPE_CHECKING:
    from oodguard._admin.store.accounts import Account

commands = typer.Typer()
account = typer.Typer(no_args_is_help=True, help="Manage who can sign in to the dashboard.")
commands.add_typer(account, name="account")

Name = Annotated[str, typer.Argument(help="The name to sign in with.")]
_ROLES = "A viewer reads; a reviewer also judges and handles incidents; an admin sets baselines."


@account.command()
@logged("account.add", "name", "role")
def add(
    name: Name,
    role: Annotated[Role, typer.Option(help=_ROLES)] = Role.VIEWER,
    as_json: Json = False,
) -> None:
    """Make an account. The password is asked for, or read from standard input."""
    from oodguard._admin.accounts import add_account, list_accounts

    with open_workspace() as workspace:
        first = not list_accounts(workspace)
        made = add_account(workspace, name, role, _read_password())
    _report(made, f"Made '{made.name}', with the role {made.role}.", as_json)
    if first:
        note("From now on the dashboard asks everyone to sign in, also on loopback.")


@account.command("list")
def list_(as_json: Json = False) -> None:
    """List the accounts."""
    from oodguard._admin.accounts import list_accounts

    with open_workspace() as workspace:
        stored = [_facts(each) for each in list_accounts(workspace)]
    if as_json:
        print_json(stored)
    elif stored:
        rows = table("Name", "Role", "Made", "Locked until")
        for each in stored:
            locked = when(each["locked_until"]) if each["locked_until"] else ""
            rows.add_row(each["name"], each["role"], when(each["created_at"]), locked)
        out.print(rows)
    else:
        out.print("There are no accounts. Make one with `oodguard account add NAME --role admin`.")


@account.command()
@logged("account.role", "name", "role")
def role(
    name: Name, role: Annotated[Role, typer.Argument(help=_ROLES)], as_json: Json = False
) -> None:
    """Change a role. It applies from that person's next click."""
    from oodguard._admin.accounts import set_role

    with open_workspace() as workspace:
        changed = set_role(workspace, name, role)
    _report(changed, f"'{changed.name}' now has the role {changed.role}.", as_json)


@account.command()
@logged("account.password", "name")
def password(name: Name, as_json: Json = False) -> None:
    """Set a new password, and sign the account out everywhere."""
    from oodguard._admin.accounts import set_password

    with open_workspace() as workspace:
        changed = set_password(workspace, name, _read_password())
    _report(changed, f"'{changed.name}' has a new password.", as_json)


@account.command()
@logged("account.unlock", "name")
def unlock(name: Name, as_json: Json = False) -> None:
    """End a lock-out early."""
    from oodguard._admin import accounts

    with open_workspace() as workspace:
        changed = accounts.unlock(workspace, name)
    _report(changed, f"'{changed.name}' can sign in again.", as_json)


@account.command()
@logged("account.remove", "name")
def remove(name: Name, as_json: Json = False) -> None:
    """Remove an account, and sign it out everywhere. Its verdicts stay."""
    from oodguard._admin.accounts import remove_account

    with open_workspace() as workspace:
        removed = remove_account(workspace, name)
    _report(removed, f"Removed '{removed.name}'.", as_json)


def _read_password() -> str:
    """Never from an argument, which other users of the machine can see."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def _facts(stored: Account) -> dict[str, Any]:
    until = stored.locked_until
    return {
        "name": stored.name,
        "role": stored.role,
        "created_at": stored.created_at,
        "locked_until": until if until and until > datetime.now(UTC) else None,
    }


def _report(changed: Account, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(_facts(changed))
    else:
        out.print(sentence)
