"""Enters commands in the audit log."""

import getpass
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import typer

from oodguard._cli.options import open_workspace

_P = ParamSpec("_P")


def logged(
    action: str, *shown: str, first: bool = False
) -> Callable[[Callable[_P, None]], Callable[_P, None]]:
    """`shown` names the options to enter. `first` is for an export, which may be cut short."""

    def decorate(command: Callable[_P, None]) -> Callable[_P, None]:
        @wraps(command)
        def run(*args: _P.args, **kwargs: _P.kwargs) -> None:
            details = {name: kwargs[name] for name in shown}
            if first:
                log_command(action, **details)
                return command(*args, **kwargs)
            try:
                command(*args, **kwargs)
            except typer.Exit:  # It did a part of its work, and has said so.
                log_command(action, **details)
                raise
            return log_command(action, **details)

        return run

    return decorate


def log_command(action: str, /, **details: object) -> None:
    from oodguard._admin.activity import log_action

    with open_workspace() as workspace:
        log_action(workspace, "cli", login_name(), action, **details)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
