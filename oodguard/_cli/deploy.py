"""The command that marks a deploy."""

import typer

commands = typer.Typer()
