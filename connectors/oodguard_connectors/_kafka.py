"""The `kafka` source: messages from topics, acknowledged only once they are stored."""

import hashlib
import json
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from oodguard import OodguardError, Trace
from oodguard.connectors import BadRow, Batch, MessageReader

log = logging.getLogger("oodguard.connectors.kafka")

# An idle source owes the worker a batch about once a second.
_POLL_SECONDS = 1.0
# By default a broker waits three seconds for a new group's other members.
_JOIN_SECONDS = 10.0
# A batch is one transaction, and is held in memory.
_BATCH_MESSAGES = 1_000
_BATCH_BYTES = 16 * 2**20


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
            raise OodguardError(
                "The Kafka connector needs the 'kafka' extra. "
                'In the oodguard checkout, run: pip install ".[kafka]"'
            ) from None
        self._kafka = confluent_kafka
        self._topics = [topics] if isinstance(topics, str) else topics
        self._reader = MessageReader(map)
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
            raise OodguardError(f"Kafka refuses its config: {error.args[0].str()}") from None
        try:
            consumer.subscribe(self._topics)
            joined_by = time.monotonic() + _JOIN_SECONDS
            while True:
                is_joining = not consumer.assignment() and time.monotonic() < joined_by
                messages = _poll(consumer, troubles)
                if is_joining and not (messages or troubles):
                    continue  # Joining a group takes seconds, and is not being idle.
                rows = [row for message in messages for row in _rows(self._reader, message)]
                if messages or not troubles:
                    yield self._reader.batch(rows) if messages else Batch()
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
                raise OodguardError(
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
    while len(messages) < _BATCH_MESSAGES and size < _BATCH_BYTES:
        left = deadline - time.monotonic()
        if left <= 0 or (message := consumer.poll(left)) is None:
            break
        if message.error():
            troubles.append(message.error())
        else:
            messages.append(message)
            size += len(message.value() or b"")
    return messages


def _rows(reader: MessageReader, message: Any) -> Iterator[Trace | BadRow]:
    source, offset = f"{message.topic()}[{message.partition()}]", message.offset()
    value = message.value() or b""
    # A schema registry's JSON serialiser leads with a zero byte and a four-byte schema id.
    rows = reader.rows(value[5:] if value[:1] == b"\0" else value, source, offset)
    for number, row in enumerate(rows):
        if isinstance(row, Trace):
            # Both are the same when the message is delivered again, which makes that a repeat.
            place = json.dumps([source, offset, number]).encode()
            own_id = hashlib.blake2b(place, digest_size=16).hexdigest()
            yield replace(row, id=row.id or own_id, time=row.time or _sent_at(message))
        else:
            yield row


def _sent_at(message: Any) -> datetime | None:
    _, milliseconds = message.timestamp()
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if 0 < milliseconds < 5e12 else None
