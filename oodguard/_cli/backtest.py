"""The command that replays a log through the monitors."""

import typer

commands = typer.Typer()
