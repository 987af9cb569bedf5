"""The command that tests a window for drift."""

import typer

commands = typer.Typer()
