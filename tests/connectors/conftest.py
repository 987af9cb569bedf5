import pytest

from oodguard._ingest.following import source


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(source, "POLL_SECONDS", 0.02)


class Topic:
    """A topic on librdkafka's built-in mock cluster, which lives as long as its producer."""

    name = "calls"

    def __init__(self, kafka):
        self._producer = kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        [broker] = self._producer.list_topics(self.name, timeout=30).brokers.values()
        self.options = {
            "servers": f"{broker.host}:{broker.port}",
            "topics": self.name,
            # The mock lets a member rejoin only after about this long.
            "config": {"session": {"timeout": {"ms": 3000}}, "heartbeat.interval.ms": 300},
        }

    def send(self, content, partition=0):
        for message in content.splitlines():
            self._producer.produce(self.name, message, partition=partition)
        assert self._producer.flush(30) == 0

    def send_whole(self, message):
        self._producer.produce(self.name, message, partition=0)
        assert self._producer.flush(30) == 0


@pytest.fixture
def topic():
    return Topic(pytest.importorskip("confluent_kafka", reason="needs the kafka extra"))
