"""Commands that bring traces in and out."""

import typer

commands = typer.Typer()
