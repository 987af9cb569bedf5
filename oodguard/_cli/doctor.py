"""The command that checks the set-up."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer
from rich.table import Table
from rich.text import Text

from oodguard._cli.options import Json
from oodguard._cli.output import FINDING, TOO_LITTLE_DATA, out, print_json, printable

if TYPE_CHECKING:
    from oodguard._admin.doctor.examine import Diagnosis

commands = typer.Typer()

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red", "unknown": "yellow"}
_VERDICTS = {
    "ok": (0, "Nothing is wrong."),
    "problems": (FINDING, "Mend the problems from the top: one may cause those below it."),
    "insufficient_data": (TOO_LITTLE_DATA, "Nothing is broken, but no call has arrived yet."),
}


@commands.command()
def doctor(as_json: Json = False) -> None:
    """Check the set-up, and say why nothing is arriving. Run it where the service runs, too.

    Exits with 1 for a problem, and 3 if no call has arrived yet and nothing else is wrong.
    """
    from oodguard._admin.doctor.examine import examine

    diagnosis = examine()
    code, summary = _VERDICTS[diagnosis.verdict]
    if not (code or diagnosis.watches_all):
        summary = "Nothing is broken, but not everything is being watched: see the notes."
    if as_json:
        print_json(diagnosis.to_dict())
    else:
        out.print(_findings(diagnosis))
        out.print(f"\n{summary}")
    raise typer.Exit(code)


def _findings(diagnosis: Diagnosis) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for check, finding in diagnosis.findings:
        text = Text(printable(finding.message))
        if finding.mend:
            text.append(f"\n{printable(finding.mend)}", "bold")
        grid.add_row(Text(finding.state, _STYLES[finding.state]), check.replace("_", " "), text)
    return grid
