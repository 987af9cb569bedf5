"""The command that gates a deploy."""

import typer

commands = typer.Typer()
