"""Reading traces from files and from untidy records, without storing them."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from oodguard._core.batches import SAMPLE_BYTES, batches, size_of
from oodguard._ingest.files import source as _file
from oodguard._ingest.protocols import BadRow, Batch
from oodguard._ingest.rows.ids import RowIds
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.reader import RowReader
from oodguard._ingest.rows.record import Record
from oodguard._trace.records import Trace

# Records, however small. Parsed, each takes about a kilobyte beside its text.
_LOOKED_THROUGH = 100_000


def read_file(path: str, field_map: list[str] | None = None) -> Iterator[Batch]:
    """A path of "-" is standard input. Bad rows keep their place among the traces."""
    return read_files([path], field_map)


def read_files(paths: Iterable[str], field_map: list[str] | None = None) -> Iterator[Batch]:
    """Also joins requests in one file to their replies in another."""
    return _file.read_files(map(str, paths), FieldMap.parse(field_map))


def read_records(
    records: Iterable[Any], source: str, log: str | None = None
) -> Iterator[Trace | BadRow]:
    """From dicts, strings and traces. A bad row's `line` is its place among them, from 1.

    With a `log` key, a trace that has no id gets one that is the same each time they are read.
    """
    rows = _read_records(records, source)
    if log is None:
        return rows
    ids = RowIds(log)
    return (ids.named(row) if isinstance(row, Trace) else row for row in rows)


def _read_records(records: Iterable[Any], source: str) -> Iterator[Trace | BadRow]:
    at_hand = records
    if isinstance(records, Iterator):  # As in a pipe, only the first can be looked through twice.
        at_hand = next(batches(records, _LOOKED_THROUGH, _size, SAMPLE_BYTES), [])
        records = chain(at_hand, records)
    reader = RowReader(FieldMap(), all_records=lambda: map(Record, at_hand))
    for number, value in enumerate(records, start=1):
        if isinstance(value, Trace | BadRow):
            yield value
        else:
            yield from reader.rows(Record(value, number), source)
    yield from reader.unpaired.leftovers()


def _size(record: Any) -> int:
    if isinstance(record, Trace):
        return size_of(record)
    return len(record) if isinstance(record, str) else Record(record).size
