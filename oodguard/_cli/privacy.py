"""Commands for erasing data, and for the audit log."""

import typer

commands = typer.Typer()
