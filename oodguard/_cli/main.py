"""The `oodguard` command."""

from typing import Annotated

import typer

from oodguard._cli import (
    accounts,
    advise,
    alerts,
    audit,
    backtest,
    baseline,
    database,
    dataset,
    demo,
    deploy,
    doctor,
    drift,
    drill,
    feedback,
    incidents,
    ingest,
    judge,
    lab,
    privacy,
    probe,
    report,
    review,
    risk,
    route,
    score,
    serve,
    status,
    tokens,
)
from oodguard._cli.exits import exit_codes
from oodguard._cli.output import write_utf8
from oodguard._core.logs import log_to_stderr
from oodguard._version import __version__

# Tracebacks stay plain: the pretty kind can print local variables, which may hold secrets.
cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_PANELS = {
    "Score a log": (demo, baseline, score, drift, ingest, backtest, drill),
    "Watch live traffic": (serve, status, doctor, incidents, alerts, deploy, report),
    "Find wrong answers": (review, feedback, judge, risk, probe, audit, lab),
    "Decide what to do": (advise, route, dataset),
    "Administer": (tokens, accounts, privacy, database),
}
for panel, modules in _PANELS.items():
    for module in modules:
        for each in (*module.commands.registered_commands, *module.commands.registered_groups):
            each.rich_help_panel = panel
        cli.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"oodguard {__version__}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Watch a chain-of-thought system for queries unlike those it was proven on."""


def main(arguments: list[str] | None = None) -> None:
    write_utf8()
    log_to_stderr()
    with exit_codes():
        cli(arguments, prog_name="oodguard")
