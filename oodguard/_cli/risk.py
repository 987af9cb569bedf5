"""Commands for the risk model."""

import typer

commands = typer.Typer()
