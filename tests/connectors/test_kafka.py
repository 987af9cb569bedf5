import socket
from contextlib import closing
from itertools import islice

import pytest

from oodguard._errors import InputError, UnavailableError
from oodguard_connectors._kafka import KafkaSource
from tests.connectors.logs import lines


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


def test_a_wrong_config_is_named(topic):
    with pytest.raises(InputError, match=r"no\.such\.thing"):
        next(KafkaSource(**topic.options | {"config": {"no.such.thing": 1}}).read())


@pytest.mark.usefixtures("topic")
def test_servers_that_do_not_answer_are_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        servers = "{}:{}".format(*deaf.getsockname())
        with pytest.raises(UnavailableError, match=f"Kafka at {servers}"):
            list(islice(KafkaSource(servers, "calls").read(), 30))
