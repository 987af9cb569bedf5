"""The `kafka` source: messages from topics, acknowledged only once they are stored."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from oodguard._trace.errors import InputError, MissingExtraError, UnavailableError
from oodguard._trace.records import Trace
from oodguard.connectors import BadRow, Batch
from oodguard_connectors._files.json_lines import parse_line
from oodguard_connectors._files.opening import STRAY_BYTES
from oodguard_connectors._formats.otlp import from_protobuf
from oodguard_connectors._rows.identity import digest
from oodguard_connectors._rows.limits import BATCH_CHARACTERS, BATCH_ROWS, LONGEST_ROW
from oodguard_connectors._rows.names import FieldMap
from oodguard_connectors._rows.reader import RowReader
from oodguard_connectors._rows.record import Record

log = logging.getLogger("oodguard.connectors.kafka")

_POLL_SECONDS = 1.0
_JOIN_SECONDS = 10.0


class KafkaSource:
    """Its position is the consumer group's, so several workers share the partitions."""

    def __init__(
        self,
        servers: str,
        topics: list[str] | str,
        group: str = "oodguard",
        map: dict[str, str] | None = None,  # noqa: A002
        config: dict[str, Any] | None = None,
    ) -> None:
        try:
            import confluent_kafka
        except ImportError:
            raise MissingExtraError("The Kafka connector", "kafka") from None
        self._kafka = confluent_kafka
        self._topics = [topics] if isinstance(topics, str) else topics
        self._field_map = FieldMap.of(map)
        self._config = {
            "auto.offset.reset": "earliest",
            **dict(_dotted(config or {})),
            "bootstrap.servers": servers,
            "group.id": group,
            # By default a message counts as read on delivery, and a crash would lose it.
            "enable.auto.commit": False,
        }

    def read(self, position: str | None = None) -> Iterator[Batch]:
        troubles: list[Any] = []
        try:
            consumer = self._kafka.Consumer(
                self._config | {"error_cb": troubles.append, "logger": log}
            )
        except self._kafka.KafkaException as error:
            raise InputError(f"Kafka refuses its config: {error.args[0].str()}") from None
        reader = RowReader(self._field_map)
        try:
            consumer.subscribe(self._topics)
            joined_by = time.monotonic() + _JOIN_SECONDS
            while True:
                is_joining = not consumer.assignment() and time.monotonic() < joined_by
                messages = _poll(consumer, troubles)
                if is_joining and not (messages or troubles):
                    continue  # Joining a group takes seconds, and is not being idle.
                rows = [row for message in messages for row in _rows(reader, message)]
                rows += reader.unpaired.leftovers()  # None can wait beyond the commit.
                notes = reader.notes(", ".join(self._topics))
                if messages or not troubles:
                    yield Batch(rows=rows, notes=notes) if messages else Batch()
                self._commit(consumer, messages)
                self._check(troubles)
        finally:
            consumer.close()

    def _commit(self, consumer: Any, messages: list[Any]) -> None:
        following = {(each.topic(), each.partition()): each.offset() + 1 for each in messages}
        offsets = [self._kafka.TopicPartition(*place, at) for place, at in following.items()]
        try:
            if offsets:
                consumer.commit(offsets=offsets, asynchronous=False)
        except self._kafka.KafkaException as error:
            # As in a rebalance. The messages come again, and the store knows them as repeats.
            log.warning("Offsets were not committed: %s", error.args[0].str())

    def _check(self, troubles: list[Any]) -> None:
        """The client retries for ever by itself. Raising is what lets `doctor` name the cause."""
        codes = self._kafka.KafkaError
        passing = (codes._TRANSPORT, codes._TIMED_OUT, codes._PARTITION_EOF, codes._RESOLVE)
        for error in troubles:
            if error.fatal() or error.code() not in passing:
                raise UnavailableError(
                    f"Kafka at {self._config['bootstrap.servers']}: {error.str()}. "
                    "Check the connector's servers, topics and config."
                )
        troubles.clear()


def _dotted(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `security.protocol` as nested tables."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _poll(consumer: Any, troubles: list[Any]) -> list[Any]:
    messages: list[Any] = []
    size, deadline = 0, time.monotonic() + _POLL_SECONDS
    while len(messages) < BATCH_ROWS and size < BATCH_CHARACTERS:
        left = deadline - time.monotonic()
        if left <= 0 or (message := consumer.poll(left)) is None:
            break
        if message.error():
            troubles.append(message.error())
        else:
            messages.append(message)
            size += len(message.value() or b"")
    return messages


def _records(value: bytes, offset: int) -> list[Record]:
    # The OpenTelemetry Collector writes protobuf by default, and an export's first byte is this.
    if value.startswith(b"\n") and len(value) <= LONGEST_ROW:
        with suppress(InputError):
            if export := from_protobuf(value):
                return [Record(export, offset)]
    # A schema registry's JSON serialiser leads with a zero byte and a four-byte schema id.
    text = (value[5:] if value[:1] == b"\0" else value).decode("utf-8", STRAY_BYTES)
    return parse_line(text, offset)


def _rows(reader: RowReader, message: Any) -> Iterator[Trace | BadRow]:
    source, offset = f"{message.topic()}[{message.partition()}]", message.offset()
    records = _records(message.value() or b"", offset)
    rows = (row for record in records for row in reader.rows(record, source))
    for number, row in enumerate(rows):
        if isinstance(row, Trace):
            # Both are the same when the message is delivered again, which makes that a repeat.
            own_id = digest(source, offset, number)
            yield replace(row, id=row.id or own_id, time=row.time or _sent_at(message))
        else:
            yield row


def _sent_at(message: Any) -> datetime | None:
    _, milliseconds = message.timestamp()
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if 0 < milliseconds < 5e12 else None
