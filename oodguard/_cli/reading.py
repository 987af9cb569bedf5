"""Reading the files named on a command line, and saying how it went."""

from collections.abc import Iterable, Iterator
from os import PathLike

from oodguard._cli.output import note
from oodguard._trace.records import Trace
from oodguard.connectors import BadRow, Batch

_MOST_SHOWN = 20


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


def read_traces(
    paths: Iterable[str | PathLike[str]], field_map: list[str] | None
) -> Iterator[Trace]:
    return (row for row in read_rows(paths, field_map) if isinstance(row, Trace))
