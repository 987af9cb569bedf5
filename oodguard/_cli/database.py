"""Commands for the database itself."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oodguard._cli.options import Json, logged, open_workspace
from oodguard._cli.output import FINDING, note, out, print_json, progress

if TYPE_CHECKING:
    from oodguard._admin.store.copying import Copied

group = typer.Typer(help="Migrate, back up, restore and move the database.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(group, name="database")


@group.command()
def migrate(as_json: Json = False) -> None:
    """Bring the schema and the baselines up to this release now, not on their first use."""
    from oodguard._scoring.baselines import upgrade_all

    with open_workspace() as workspace:
        upgrade_all(workspace)
        location = workspace.database.location
    if as_json:
        print_json({"database": location})
    else:
        out.print(f"The database at {location} is up to date.", soft_wrap=True)


@group.command()
@logged("database.backup")
def backup(
    file: Annotated[Path, typer.Argument(help="A new file to write.")], as_json: Json = False
) -> None:
    """Write a consistent backup of SQLite or PostgreSQL, while oodguard keeps running.

    From a damaged SQLite file it saves all that can be read, lists the rest, and exits with 1.
    """
    from oodguard._admin.backups import back_up

    with open_workspace() as workspace, progress("Copying rows") as advance:
        copied = back_up(workspace, file, advance)
    _report(copied, str(file), as_json=as_json)


@group.command()
@logged("database.restore")
def restore(file: Annotated[Path, typer.Argument(help="A backup.")], as_json: Json = False) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup."""
    from oodguard._admin import backups

    with open_workspace() as workspace:
        with progress("Copying rows") as advance:
            copied = backups.restore(workspace, file, advance)
        _report(copied, workspace.database.location, as_json=as_json)


@group.command()
@logged("database.move")
def move(as_json: Json = False) -> None:
    """Copy the data folder's SQLite database into the empty one at `database_url`."""
    from oodguard._admin.backups import move_from_sqlite

    with open_workspace() as workspace:
        with progress("Copying rows") as advance:
            copied = move_from_sqlite(workspace, advance)
        _report(copied, workspace.database.location, as_json=as_json)


def _report(copied: Copied, target: str, *, as_json: bool) -> None:
    counts = {name: copied.rows[name] for name in ("traces", "baselines", "incidents", "verdicts")}
    if as_json:
        print_json({"to": target} | counts | {"lost": copied.lost})
    else:
        listed = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        rest = "all else that could be read" if copied.lost else "everything else"
        out.print(f"Copied {listed} and {rest} to {target}.", soft_wrap=True)
    if copied.lost:
        tables = ", ".join(
            f"{'some' if count is None else format(count, ',')} of {name}"
            for name, count in copied.lost.items()
        )
        note(
            f"The database is damaged, and these rows were left out: {tables}. The copy is sound, "
            "and can be restored in its place. Keep your earlier backups."
        )
        raise typer.Exit(FINDING)
