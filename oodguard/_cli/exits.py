"""How a command ends when it is cut short. A CI gate must never read that as a finding."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from oodguard._cli.output import UNUSABLE, note
from oodguard._trace.errors import OodguardError

# What a shell reports for a program that SIGINT or SIGPIPE has ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


@contextmanager
def exit_codes() -> Iterator[None]:
    """Python ends a crash with 1, as Typer and Rich do a closed pipe and an abandoned prompt."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()  # A short result meets the closed pipe only now.
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):
            _leave_closed_pipe()
        if isinstance(stop.__context__, typer.Abort):
            by_user = isinstance(stop.__context__.__context__, KeyboardInterrupt)
            sys.exit(_INTERRUPTED if by_user else UNUSABLE)
        raise
    except BrokenPipeError:
        _leave_closed_pipe()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except OodguardError as error:
        note(f"Error: {error}")
        sys.exit(UNUSABLE)
    except Exception as error:
        note(f"{traceback.format_exc()}oodguard did not expect this error. Please report it.")
        raise SystemExit(UNUSABLE) from error


def _leave_closed_pipe() -> NoReturn:
    # Python flushes standard output once more as it exits, and would print that error.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(_PIPE_CLOSED)
