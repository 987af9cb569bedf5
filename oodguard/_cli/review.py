"""Commands for the review queue."""

import typer

commands = typer.Typer()
