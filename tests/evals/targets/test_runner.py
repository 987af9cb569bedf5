import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from oodguard._evals.targets.calls import Failure, TargetCall, call_for
from oodguard._evals.targets.store import replies, spending
from oodguard._evals.targets.store.spending import Spending
from oodguard._ingest.store import traces
from tests import traffic
from tests.evals.targets.server import HANG, RATE_LIMIT, Fault, add_up
from tests.processes import Port


def calls(count, start=0):
    return [TargetCall(str(number)) for number in range(start, start + count)]


def told(outcomes):
    return [each.code if isinstance(each, Failure) else each.answer for each in outcomes]


def spent(workspace, name):
    with workspace.database.read() as connection:
        return spending.on(connection, name, datetime.now(UTC).date())


def test_calls_overlap_and_come_back_in_order(connect, model):
    together = threading.Barrier(4, timeout=60)
    model.reply = lambda seen: (together.wait(), add_up(seen))[1]
    assert told(connect(concurrency=4).run(calls(8))) == list("01234567")


def test_the_pace_and_a_retry_after_are_kept(connect, model):
    times = []

    def fault(number, _):
        times.append(time.monotonic())
        return number == 1 and Fault(429, headers={"retry-after": "0.3"})

    model.fault, runner, start = (
        fault,
        connect(concurrency=1, calls_per_minute=600),
        time.monotonic(),
    )
    runner.run(calls(4))
    assert times[1] - times[0] >= 0.3
    assert times[4] - start >= 0.3 + 3 * 0.1


def test_replies_are_cached_by_target_call_and_repeat(any_workspace, connect, model):
    asked = [
        TargetCall("1"),
        TargetCall("1"),
        TargetCall("1", repeat=1),
        TargetCall("2", owner=None),
    ]
    first = connect().run(asked)
    assert (connect().cost(asked).calls, len(model.requests)) == (1, 3)
    assert told(connect().run(asked)) == told(first) == ["1", "1", "1", "2"]
    assert len(model.requests) == 4
    for changed in ({"fresh": True}, {"model": "other"}, {"temperature": 0.5}, {"cache_hours": 0}):
        assert connect(**changed).cost(asked).calls == 3


def test_passing_faults_are_retried_and_paid_for(workspace, connect, model):
    faults = {1: RATE_LIMIT, 2: Fault(503), 3: Fault(502)}
    model.fault = lambda number, _: faults.get(number)
    assert told(connect().run(calls(1))) == ["0"]
    # Only the 502 may have been written and charged for, so its reservation stands.
    assert spent(workspace, model.url) == Spending(calls=4, tokens=(1 + 128 + 100) + 15)


@pytest.mark.parametrize("written", [5, 905], ids=["xai", "openai"])
def test_reasoning_tokens_count_once_against_the_cap_wherever_they_lie(
    workspace, connect, model, written
):
    usage = {"prompt_tokens": 10, "completion_tokens": written, "total_tokens": 915}
    usage["completion_tokens_details"] = {"reasoning_tokens": 900}
    choice = {"message": {"content": "4"}, "finish_reason": "stop"}
    model.fault = lambda *_: Fault(200, json.dumps({"choices": [choice], "usage": usage}).encode())
    outcomes = connect(concurrency=1, daily_tokens=2_000).run(calls(4))
    assert told(outcomes) == ["4", "4", "capped", "capped"]
    assert spent(workspace, model.url) == Spending(calls=2, tokens=1_830)


def test_one_refused_call_is_not_retried_and_stops_no_other(connect, model):
    model.fault = lambda _, seen: seen.prompt == "1" and Fault(400)
    assert told(connect().run(calls(3))) == ["0", "refused", "2"]
    assert len(model.requests) == 3


def test_a_run_of_calls_that_are_refused_for_their_own_faults_stops_no_other(connect, model):
    model.fault = lambda _, seen: seen.prompt.startswith("1") and Fault(400)
    assert told(connect(concurrency=1).run(calls(11, start=10))) == ["refused"] * 10 + ["20"]


@pytest.mark.parametrize(
    ("fault", "most_sent"),
    [
        (Fault(400), 4),
        (Fault(401), 1),
        (Fault(500), 6),
        (Fault(429, headers={"retry-after": "86400"}), 1),
    ],
)
def test_a_target_that_cannot_be_used_is_left_alone(connect, model, fault, most_sent):
    model.fault = lambda *_: fault
    runner = connect(concurrency=1, retries=1)
    assert all(isinstance(outcome, Failure) for outcome in runner.run(calls(50)))
    assert runner.halted
    assert len(model.requests) == most_sent


def test_a_target_that_is_not_listening_costs_nothing(workspace, connect):
    with Port() as port:
        assert set(told(connect(port.url).run(calls(9)))) == {"unavailable"}
        assert spent(workspace, port.url) == Spending(0, 0)


def test_runners_share_one_cap(any_workspace, connect, model):
    model.fault = lambda number, _: number % 4 == 0 and RATE_LIMIT
    runners = [connect(daily_calls=25) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: runners[n].run(calls(30, start=100 * n)), range(3)))
    assert len(model.requests) == spent(any_workspace, model.url).calls == 25
    assert told(connect(daily_calls=25).run([TargetCall("new")])) == ["capped"]


def test_the_token_cap_is_neither_passed_nor_wasted(workspace, connect, model):
    outcomes = told(connect(daily_tokens=500, concurrency=8).run(calls(40, start=10)))
    # A call reserves 230 tokens and uses 15.
    assert 40 - outcomes.count("capped") == (500 - 230) // 15 + 1
    assert spent(workspace, model.url).tokens <= 500


def test_a_time_out_keeps_its_reservation(workspace, connect, model):
    model.fault = lambda *_: HANG
    assert told(connect(timeout_seconds=0.2, daily_tokens=500).run(calls(1))) == ["capped"]
    assert spent(workspace, model.url) == Spending(calls=2, tokens=2 * 229)


def test_cached_replies_go_with_their_trace(any_workspace, connect, model):
    def delete(*_):
        with any_workspace.database.write() as connection:
            connection.execute(traces.table.delete())

    def owners():
        with any_workspace.database.read() as connection:
            return connection.execute(sa.select(replies.table.c.trace, replies.table.c.user)).all()

    (trace,) = traffic.usual(1, user="ana")
    traffic.store(any_workspace, [trace])
    connect().run([call_for(trace, key=1), call_for(trace)])
    assert set(owners()) == {(1, "ana"), (None, "ana")}

    model.fault = delete  # While the next call is in flight.
    assert told(connect(fresh=True).run([call_for(trace, key=1)])) == [trace.answer]
    assert owners() == [(None, "ana")]
