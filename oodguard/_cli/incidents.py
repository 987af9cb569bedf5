"""Commands for incidents."""

import typer

commands = typer.Typer()
