import socket
import threading
from base64 import b64encode
from collections import Counter
from contextlib import closing
from itertools import islice

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from oodguard import OodguardError
from oodguard._core.settings.settings import load_settings
from oodguard._ingest import ingest
from oodguard._ingest.store import traces
from oodguard._trace.records import Period
from oodguard._wiring import workspace_for
from oodguard_connectors._kafka import KafkaSource
from tests.connectors.formats import samples
from tests.connectors.logs import lines
from tests.processes import wait_for


def committed(topic):
    from confluent_kafka import Consumer, TopicPartition

    config = {"bootstrap.servers": topic.options["servers"], "group.id": "oodguard"}
    with closing(Consumer(config)) as consumer:
        return consumer.committed([TopicPartition(topic.name, 0)], timeout=30)[0].offset


def test_an_offset_is_committed_only_once_its_batch_has_been_taken(topic):
    topic.send(lines("a"))
    options = topic.options | {"config": {"enable.auto.commit": True, "auto.commit.interval.ms": 1}}
    with closing(KafkaSource(**options).read()) as batches:
        [trace] = next(batch for batch in batches if batch.rows).rows
        assert trace.id
        assert trace.time
        assert committed(topic) < 0
        next(batches)
        assert committed(topic) == 1


def test_two_consumers_share_a_topic_and_one_takes_over(topic, postgres_url, monkeypatch):
    """The one that leaves has stored a batch and not committed its offsets, as if killed."""
    connector = {"type": "kafka", **topic.options}
    settings = load_settings(database_url=postgres_url, connectors={"calls": connector})
    stops = {name: threading.Event() for name in ("leaves", "stays")}
    sent, read, dying, store_rows = [], Counter(), threading.Event(), ingest.store_rows

    def counting(workspace, connection, app, rows):
        name = threading.current_thread().name
        read[name] += len(rows)
        if name == "leaves" and dying.is_set():
            stops[name].set()
        return store_rows(workspace, connection, app, rows)

    def send_to_each_partition():
        for partition in range(4):
            sent.append(f"call {len(sent)}")
            topic.send(lines(sent[-1]), partition)
        return True

    def stored():
        with workspace.database.read() as connection:
            return [each.trace.prompt for each in traces.stream(connection, "default", Period())]

    monkeypatch.setattr(ingest, "store_rows", counting)
    with workspace_for(settings) as workspace:
        assert stored() == []
        consumers = [
            threading.Thread(
                target=ingest.run_connector, args=(workspace, "calls", stop), name=name
            )
            for name, stop in stops.items()
        ]
        try:
            for consumer in consumers:
                consumer.start()
            wait_for(lambda: send_to_each_partition() and len(read) == 2, "both to read")
            dying.set()
            wait_for(lambda: send_to_each_partition() and stops["leaves"].is_set(), "one to leave")
            consumers[0].join()
            send_to_each_partition()
            wait_for(lambda: set(stored()) == set(sent), "the other to take over")
        finally:
            for stop, consumer in zip(stops.values(), consumers, strict=True):
                stop.set()
                consumer.join()
        assert sorted(stored()) == sorted(sent)
        assert read.total() > len(sent), "some messages must have come twice"


def test_the_collectors_protobuf_is_read_beside_json(topic):
    ids = {"traceId": b64encode(b"t" * 16).decode(), "spanId": b64encode(b"s" * 8).decode()}
    spans = samples.export(samples.span(samples.GENAI) | ids)
    export = ParseDict(spans, ExportTraceServiceRequest())
    for message in (export.SerializeToString(), b'\n{"prompt": "Why?"}'):
        topic.send_whole(message)
    with closing(KafkaSource(**topic.options).read()) as batches:
        rows = (row for batch in batches for row in batch.rows)
        assert [row.prompt for row in islice(rows, 2)] == ["2 + 2?", "Why?"]


def test_a_wrong_config_is_named(topic):
    with pytest.raises(OodguardError, match=r"no\.such\.thing"):
        next(KafkaSource(**topic.options | {"config": {"no.such.thing": 1}}).read())


@pytest.mark.usefixtures("topic")
def test_servers_that_do_not_answer_are_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        servers = "{}:{}".format(*deaf.getsockname())
        with pytest.raises(OodguardError, match=f"Kafka at {servers}"):
            list(islice(KafkaSource(servers, "calls").read(), 30))
