"""The command that probes traces."""

import typer

commands = typer.Typer()
