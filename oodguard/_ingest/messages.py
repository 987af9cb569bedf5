"""Reading what a source takes from a queue, a topic or a socket."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from oodguard._ingest.files.json_lines import parse_line
from oodguard._ingest.otlp import wire
from oodguard._ingest.protocols import BadRow, Batch
from oodguard._ingest.rows.names import FieldMap
from oodguard._ingest.rows.reader import RowReader
from oodguard._ingest.rows.record import LONGEST_ROW, Record
from oodguard._trace.errors import InputError
from oodguard._trace.records import Trace


class MessageReader:
    """Reads messages as `ingest` reads rows: by the usual names, by `map`, or by any format.

    >>> reader = MessageReader({"prompt": "q"})
    >>> [trace.prompt for trace in reader.rows(b'[{"q": "Why?"}, {"q": "How?"}]', "inbox")]
    ['Why?', 'How?']
    """

    def __init__(self, map: Mapping[str, str] | None = None) -> None:  # noqa: A002
        self._reader = RowReader(FieldMap.of(map))

    def rows(self, message: bytes, source: str, line: int | None = None) -> list[Trace | BadRow]:
        """From JSON, JSON Lines or OTLP's protobuf. `source` and `line` label its bad rows."""
        records = _records(message, line, self._reader.field_map)
        rows = [row for record in records for row in self._reader.rows(record, source)]
        return [*rows, *self._reader.unpaired.spans.leftovers()]

    def batch(self, rows: Iterable[Trace | BadRow], position: str | None = None) -> Batch:
        """With notes on how they were read, and with each `Half` that found no other.

        None can be left waiting, since what is committed is not read again.
        """
        every = [*rows, *self._reader.unpaired.leftovers()]
        return Batch(rows=every, notes=self._reader.notes.take(), position=position)


def _records(message: bytes, line: int | None, field_map: FieldMap) -> list[Record]:
    # The OpenTelemetry Collector writes protobuf by default, and an export's first byte is this.
    if message.startswith(b"\n") and len(message) <= LONGEST_ROW:
        for signal in (wire.SPANS, wire.LOGS):
            with suppress(InputError):
                # Logs may parse as spans, but then as spans with no ids.
                export = wire.decode(message, signal, protobuf=True)
                found = wire.records(export, signal)
                if signal is wire.LOGS or any("spanId" in each.fields for each in found):
                    return [Record(export, line)] if export else []
    return parse_line(field_map.decoded(message), line)
