"""Reading and writing the files that a command names, with errors that a user can mend."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from oodguard._cli.output import note
from oodguard._ingest.protocols import BadRow, Batch
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace

# Longer than any prompt. A file beyond it was named by mistake.
_LONGEST_TEXT = 2**20

# Enough bad rows to show what is wrong, without scrolling the result away.
_MOST_SHOWN = 20


def read_text(path: Path | None) -> str | None:
    """A small UTF-8 file, without the newline that editors add at the end."""
    if path is None:
        return None
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_TEXT + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"{path} has over {_LONGEST_TEXT:,} characters. Is it the right file?")
    return text.removesuffix("\n")


def check_writable(path: Path) -> None:
    """Call it before long or costly work, so that a mistyped path does not waste the result."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")


def write_text(path: Path, text: str) -> None:
    try:
        path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


class Commentary:
    """Prints notes and bad rows to standard error, without flooding it."""

    def __init__(self) -> None:
        self._bad_rows = 0

    def on(self, batch: Batch) -> None:
        for message in batch.notes:
            note(message)
        for row in batch.rows:
            if isinstance(row, BadRow):
                self._bad_rows += 1
                if self._bad_rows <= _MOST_SHOWN:
                    note(f"{place(row)}: {row.reason}")

    def close(self) -> None:
        if self._bad_rows > _MOST_SHOWN:
            note(f"... and {self._bad_rows - _MOST_SHOWN:,} more bad rows.")


def place(row: BadRow) -> str:
    return f"{row.source}, line {row.line}" if row.line else row.source


def read_rows(
    paths: Iterable[str | PathLike[str]], field_map: list[str] | None
) -> Iterator[Trace | BadRow]:
    """In order, with each bad row in its place."""
    from oodguard._ingest.sources import read_files

    commentary = Commentary()
    for batch in read_files(map(str, paths), field_map):
        commentary.on(batch)
        yield from batch.rows
    commentary.close()


def read_calls(
    paths: Iterable[str | PathLike[str]], field_map: list[str] | None
) -> Iterator[tuple[int, Trace | BadRow]]:
    """Each model call in the rows, with the number of its row."""
    from oodguard._ingest.rows.calls import numbered_calls

    return numbered_calls(read_rows(paths, field_map))


def read_traces(
    paths: Iterable[str | PathLike[str]], field_map: list[str] | None
) -> Iterator[Trace]:
    return (call for _, call in read_calls(paths, field_map) if isinstance(call, Trace))
