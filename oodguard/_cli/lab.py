"""The command that runs the controlled experiment."""

import typer

commands = typer.Typer()
