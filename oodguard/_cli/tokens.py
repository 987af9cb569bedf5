"""Commands for API tokens."""

import typer

commands = typer.Typer()
