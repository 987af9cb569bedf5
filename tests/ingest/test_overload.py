"""The queue under more traffic than its workers can score, on a simulated clock."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from oodguard import Trace
from oodguard._core.store import apps
from oodguard._ingest import overload
from oodguard._ingest.store import deferred, pending, tombstones, traces

START = datetime.now(UTC)
PACE = 20
"""Traces a second, and so a batch."""


@dataclass
class Queue:
    """Each `second`, calls arrive and then every worker claims and finishes a batch."""

    connection: sa.Connection
    rng: random.Random = field(default_factory=lambda: random.Random(0))
    clock: int = 0
    calls: dict = field(default_factory=dict)
    """By key, the second at which it came and its session."""
    drawn: dict = field(default_factory=dict)
    """By key, the second at which it was scored."""

    @property
    def now(self):
        return START + timedelta(seconds=self.clock)

    def add(self, sessions):
        given = {
            self.rng.randbytes(16): Trace(id="same", prompt="Hi", time=self.now, session=session)
            for session in sessions
        }
        keys = traces.add(self.connection, "app", given, self.now)
        pending.add(self.connection, keys.values())
        self.calls |= {key: (self.clock, given[name].session) for name, key in keys.items()}
        return sorted(keys.values())

    def second(self, sessions, workers=1):
        self.add(sessions)
        self.clock += 1
        abandoned = self.now - timedelta(seconds=30)
        for _ in range(workers):
            keys = overload.claim_sample(
                self.connection, "app", PACE, 6 * PACE, self.now, abandoned
            )
            self.drawn |= dict.fromkeys(pending.finish(self.connection, keys), self.clock)

    def run(self, seconds, load, workers=1):
        for _ in range(seconds):
            self.second([None] * round(load * PACE), workers)

    def share(self, since, until):
        keys = [key for key, (came, _) in self.calls.items() if since <= came < until]
        return sum(key in self.drawn for key in keys) / len(keys)

    def longest_wait(self):
        return max(at - self.calls[key][0] for key, at in self.drawn.items())


def opened(workspace):
    with workspace.database.write() as connection:
        apps.ensure(connection, "app", START)
        connection.execute(tombstones.hash_key.delete())
        connection.execute(tombstones.hash_key.insert(), {"id": 1, "secret": b"0", "erasures": 0})
        yield Queue(connection)


@pytest.fixture
def queue(workspace):
    yield from opened(workspace)


@pytest.fixture
def any_queue(any_workspace):
    yield from opened(any_workspace)


def test_the_share_follows_the_load_and_the_workers(queue):
    queue.run(10, load=0.9)
    queue.run(50, load=5)
    assert overload.scored_share(queue.connection, "app", queue.now) < 0.5
    queue.run(45, load=5, workers=3)
    queue.run(30, load=0.5)
    assert queue.share(0, 10) == queue.share(114, 135) == 1
    assert queue.share(22, 42) == pytest.approx(1 / 5, abs=0.04)
    assert queue.share(70, 90) == pytest.approx(3 / 5, abs=0.06)
    assert queue.longest_wait() <= 25
    backlog = pending.backlog(queue.connection, "app")
    assert backlog.deferred == backlog.waiting == len(queue.calls) - len(queue.drawn)


def test_sessions_are_drawn_whole_and_whatever_their_length(queue):
    due = defaultdict(list)
    for second in range(90):
        for n in range(20):
            for turn in range(2 if n % 2 else 8):
                due[second + 2 * turn].append(f"{n % 2} {second} {n}")
        queue.second(due[second])
    fates = defaultdict(list)
    for key, (_, session) in queue.calls.items():
        if 25 <= int(session.split()[1]) < 55:
            fates[session].append(key in queue.drawn)
    touched = [each for each in fates.values() if any(each)]
    assert sum(map(all, touched)) >= 0.97 * len(touched)
    for length in (2, 8):
        share = sum(len(each) == length for each in touched) / (len(fates) / 2)
        assert share == pytest.approx(1 / 5, abs=0.06)


def test_a_worker_that_comes_back_is_current_at_once(any_queue, monkeypatch):
    queue = any_queue
    monkeypatch.setattr(overload, "_MOST_PASSED", 100)
    queue.add([None] * 400)
    queue.clock = 3_600
    fresh = queue.add(["one", "two"] * 3 * PACE)
    queue.second([])
    assert sorted(queue.drawn) == fresh[:PACE]
    assert pending.backlog(queue.connection, "app").deferred == 100


def test_the_newest_traces_are_never_deferred_and_no_older_one_follows(any_queue, monkeypatch):
    monkeypatch.setattr(overload, "_MOST_PASSED", 15)
    keys = any_queue.add([None] * 200)
    any_queue.clock = 3_600
    any_queue.run(7, load=0)
    assert sorted(any_queue.drawn) == keys[-6 * PACE :]
    assert overload.scored_share(any_queue.connection, "app", any_queue.now) == 0.6


def test_an_endless_session_is_drawn_by_the_call(queue, monkeypatch):
    monkeypatch.setattr(deferred, "LONGEST_SESSION", 50)
    for _ in range(50):
        queue.second(["worker-1"] * 5 * PACE)
    assert all(0.03 < queue.share(at, at + 2) < 0.4 for at in range(14, 30, 2))


def test_a_call_that_was_held_for_its_reply_has_the_same_chance(queue):
    held = []
    for _ in range(75):
        held += (late := queue.add([None] * 5))
        pending.hold(queue.connection, late, queue.now)
        queue.second([None] * 95)
    settled = held[5 * 5 : 5 * 40]
    assert sum(key in queue.drawn for key in settled) / len(settled) == pytest.approx(0.2, abs=0.1)


def test_a_sessions_earlier_calls_are_counted_by_their_part(any_queue):
    keys = any_queue.add(["a", "b", "a", None, "a", "c", "a", "b", None, "d" * 600, "d" * 600])
    pending.defer(any_queue.connection, [keys[2], keys[3], keys[6]])
    found = deferred.earlier_calls(any_queue.connection, "app", [*keys[4:9], keys[10]])
    assert found == {"a": (2, 1), "b": (1, 0)}
    assert deferred.earlier_calls(any_queue.connection, "another", keys[4:]) == {}


def test_a_claim_takes_as_many_steps_however_many_wait(queue, monkeypatch):
    monkeypatch.setattr(overload, "_MOST_PASSED", 100)

    def steps_behind(count):
        pending.defer(queue.connection, queue.add(map(str, range(count))))
        queue.add([None] * count)
        queue.clock += 3_600
        queue.add(f"{count} {n % 100}" for n in range(300))
        queue.clock += 15
        steps = []
        queue.connection.connection.set_progress_handler(lambda: steps.append(1), 10)
        queue.second([])
        assert pending.apps_waiting(queue.connection, "live")
        queue.connection.connection.set_progress_handler(None, 1)
        return len(steps)

    assert 1.3 * steps_behind(150) > steps_behind(3_000)


def test_a_bounded_count_takes_as_many_steps_however_many_wait(queue):
    def steps_behind(count):
        pending.defer(queue.connection, queue.add([None] * count))
        steps = []
        queue.connection.connection.set_progress_handler(lambda: steps.append(1), 10)
        assert pending.backlog(queue.connection, "app", most=20).deferred == 20
        assert pending.set_aside_reasons(queue.connection, "app", 3) == []
        queue.connection.connection.set_progress_handler(None, 1)
        return len(steps)

    assert 1.3 * steps_behind(30) > steps_behind(1_000)


def test_a_trace_that_was_queued_again_can_be_deferred_again(any_queue):
    connection, keys = any_queue.connection, any_queue.add([None] * 2)
    pending.defer(connection, keys)
    pending.add(connection, pending.finish(connection, keys))
    pending.defer(connection, keys)
    assert pending.backlog(connection, "app").deferred == 2
