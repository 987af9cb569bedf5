from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._ingest.intake import RowCounts
from oodguard._ingest.store import pending, totals, traces
from oodguard._trace.records import Period
from tests import seams, traffic

NOON = datetime(2026, 3, 29, 12, 30, 15, 250, tzinfo=UTC)


def store(workspace, *incoming, app="default"):
    return traffic.store(workspace, incoming, app)


def stored(workspace, period=Period(), app="default"):  # noqa: B008
    with workspace.database.read() as connection:
        return [each.trace for each in traces.stream(connection, app, period)]


def test_every_field_comes_back_as_it_went_in(any_workspace):
    trace = Trace(
        id="t1",
        time=NOON.astimezone(timezone(timedelta(hours=-7))),
        prompt="Wie spät ist es? 🕛",
        system="Be brief.",
        reasoning="Look at the clock.",
        reasoning_kind="summary",
        reasoning_tokens=0,
        answer="",
        model="m",
        mode="cot",
        persona="clerk",
        context="Lives in Bonn.",
        session="s",
        user="u",
        finish_reason="tool_calls",
        status="aborted",
        tool_calls=({"name": "clock", "arguments": "{}"},),
        input_tokens=3,
        output_tokens=2**40,
        tags={"region": "eu"},
        expected="Mittag",
        correct=False,
    )
    store(any_workspace, trace)
    assert stored(any_workspace) == [trace]


def test_a_repeat_adds_nothing(any_workspace):
    timed, untimed = Trace(id="1", time=NOON, prompt="a"), Trace(id="2", prompt="b")
    assert store(any_workspace, timed, untimed, timed) == RowCounts(added=2, repeated=1)
    assert store(any_workspace, untimed, timed) == RowCounts(added=0, repeated=2)
    assert store(any_workspace, *stored(any_workspace)) == RowCounts(added=0, repeated=2)
    with any_workspace.database.read() as connection:
        assert pending.backlog(connection, "default").waiting == 2
        assert totals.summed(connection, "default", Period()) == {"received": 2}


def test_an_id_used_again_for_another_call_is_a_new_trace(any_workspace):
    first = Trace(id="1", time=NOON, prompt="a")
    others = [replace(first, prompt="b"), replace(first, time=NOON + timedelta(days=1))]
    assert store(any_workspace, first, *others, replace(first, model="other")).added == 4
    assert store(any_workspace, first, app="another").added == 1


@pytest.mark.parametrize("time", [NOON, None])
def test_steps_that_share_an_id_and_a_time_are_told_apart(any_workspace, time):
    first = Trace(id="run", time=time, prompt="Book it.")
    calls = [
        ("search", "{}"),
        ("book", "{}"),
        ("book", "password=hunter22"),
        ("book", "pwd=tulip7"),
    ]
    steps = [replace(first, tool_calls=({"name": n, "arguments": a},)) for n, a in calls]
    steps += [first, *(replace(first, **{n: "x"}) for n in ("system", "session", "user"))]
    assert [store(any_workspace, step).added for step in steps] == [1] * 8
    annotated = replace(first, tags={"seen": "yes"}, correct=True)
    assert store(any_workspace, *steps, *stored(any_workspace), annotated).added == 0


def test_a_trace_from_the_future_is_stored_as_of_now(any_workspace):
    now = datetime.now(UTC)
    far, near = (Trace(id="1", time=now + timedelta(hours=n), prompt="a") for n in (87_600, 14))
    assert store(any_workspace, far, near).added == 2
    redated, kept = stored(any_workspace)
    assert kept == near
    assert now <= redated.time <= datetime.now(UTC)
    assert redated.tags == {"oodguard.stated_time": far.time.isoformat()}
    assert store(any_workspace, far, redated).added == 0


def test_a_trace_with_no_id_or_time_gets_both(any_workspace):
    before = datetime.now(UTC)
    assert store(any_workspace, Trace(prompt="a"), Trace(prompt="a")).added == 2
    first, second = stored(any_workspace)
    assert first.id != second.id
    assert before <= first.time <= datetime.now(UTC)


def test_writers_that_race_store_each_trace_once(any_workspace):
    batch = [Trace(id=str(n), prompt="a") for n in range(200)]
    any_workspace.database  # noqa: B018
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda order: store(any_workspace, *batch[::order]), [1, -1, 1, -1])
        )
    assert sum(result.added for result in results) == len(stored(any_workspace)) == 200


any_text = st.text(st.characters() | st.sampled_from("\x00\ud800\udfff"), min_size=1, max_size=600)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text=any_text, count=st.integers())
def test_no_value_sinks_a_batch(any_workspace, text, count):
    odd = Trace(id=text * 20, prompt=text, user=text, tags={text: text}, input_tokens=count)
    admitted = store(any_workspace, odd, Trace(prompt="fine"))
    assert admitted.added + admitted.repeated == 2
    assert "\x00" not in stored(any_workspace)[-2].prompt


def test_a_period_holds_its_start_and_not_its_end(any_workspace):
    hours = [NOON + timedelta(hours=n) for n in range(3)]
    store(any_workspace, *(Trace(time=hour, prompt="a") for hour in reversed(hours)))
    assert [t.time for t in stored(any_workspace, Period(hours[0], hours[2]))] == hours[:2]


def test_an_unusable_app_name_is_refused(workspace):
    with seams.refused("cannot name an app"):
        store(workspace, Trace(prompt="a"), app="<b>")
