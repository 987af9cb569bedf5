"""Results go to standard output; progress and notes go to standard error."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Table

from oodguard._core.formatting import plain
from oodguard._trace.records import Advance

FINDING = 1
UNUSABLE = 2
TOO_LITTLE_DATA = 3

# Markup is off, so that a prompt holding "[red]" or ":smile:" stays as it was written.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def write_utf8() -> None:
    """Redirected on Windows, the streams take a code page that most of users' text is not in."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def printable(text: str) -> str:
    """Users' text, without the characters that would drive the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str, width: int = 100) -> str:
    return plain(text, width)


def when(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC" if time else "never"


def note(message: str) -> None:
    err.print(printable(message), soft_wrap=True)


def print_json(value: Any) -> None:
    """One line of JSON. A command prints one such document, in which a list is an array.

    Only those that stream a result for each trace call this repeatedly, which makes JSON Lines.
    """
    sys.stdout.write(_as_json(value) + "\n")


def print_json_array(values: Iterable[Any]) -> None:
    """As `print_json` of a list, without holding the list in memory."""
    sys.stdout.write("[")
    for number, value in enumerate(values):
        sys.stdout.write((", " if number else "") + _as_json(value))
    sys.stdout.write("]\n")


def _as_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, default=datetime.isoformat)


def table(*columns: str, title: str | None = None) -> Table:
    made = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for column in columns:
        made.add_column(column, overflow="fold")
    return made


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Advance]:
    """A bar for long work, drawn only on a terminal."""
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns,
        console=err,
        transient=True,
        disable=not err.is_terminal,
        redirect_stdout=out.is_terminal,
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda count: bar.advance(task, count)


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """A spinner for long work that cannot be counted, drawn only on a terminal."""
    with err.status(description) if err.is_terminal else nullcontext():
        yield
