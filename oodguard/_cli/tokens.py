"""Commands for API tokens."""

from dataclasses import asdict
from typing import Annotated

import typer

from oodguard._cli.options import Json, logged, open_workspace
from oodguard._cli.output import note, out, print_json, table, when
from oodguard._core.settings.access import Scope

commands = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Make, list and revoke API tokens.")
commands.add_typer(token, name="token")

Name = Annotated[str, typer.Argument(help="Who holds the token, such as a service's name.")]
_SDK_SCOPES = (Scope.INGEST, Scope.CHECK, Scope.FEEDBACK)


@token.command()
@logged("token.create", "name")
def create(
    name: Name,
    scopes: Annotated[
        list[Scope] | None,
        typer.Option(
            "--scope",
            help="What it may do; repeat for several. By default ingest, check and feedback.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a token and print its secret, once."""
    from oodguard._admin.tokens import create_token, tokens_in_use

    with open_workspace() as workspace:
        first = not tokens_in_use(workspace)
        made, secret = create_token(workspace, name, scopes or _SDK_SCOPES)
    if as_json:
        print_json(asdict(made) | {"token": secret})
    else:
        typer.echo(secret)
    note(f"Made '{name}' for {', '.join(made.scopes)}. Keep the secret: it is not shown again.")
    if first:
        note("From now on the server asks every client for a token, also on loopback.")


@token.command("list")
def list_(as_json: Json = False) -> None:
    """List the tokens, without their secrets."""
    from oodguard._admin.tokens import list_tokens

    with open_workspace() as workspace:
        stored = list_tokens(workspace)
    if as_json:
        print_json([asdict(each) for each in stored])
    elif stored:
        rows = table("Name", "Scopes", "Made", "Revoked")
        for each in stored:
            revoked = when(each.revoked_at) if each.revoked_at else ""
            rows.add_row(each.name, ", ".join(each.scopes), when(each.created_at), revoked)
        out.print(rows)
    else:
        out.print("There are no tokens. Make one with `oodguard token create NAME`.")


@token.command()
@logged("token.revoke", "name")
def revoke(name: Name, as_json: Json = False) -> None:
    """Revoke a token. Running servers refuse it from their next request."""
    from oodguard._admin.tokens import revoke_token

    with open_workspace() as workspace:
        revoked = revoke_token(workspace, name)
    if as_json:
        print_json(asdict(revoked))
    else:
        out.print(f"Revoked '{name}'.")
