"""What every monitor promises."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard._drift.monitors.registry import monitors
from tests.drift.monitors import synthetic as s

CHANGES = {
    "inputs": (s.new_topic, "input_drift"),
    "crowding": (s.near_topic, "input_drift"),
    "mix": (s.one_topic, "input_drift"),
    "later_mix": (s.one_topic, "input_drift"),
    "collapse": (s.collapse, "reasoning_collapse"),
    "lengths": (s.runaway, "reasoning_drift"),
    "checks": (s.cut_off, "answer_drift"),
    "reasoning_style": (s.new_reasoning_style, "reasoning_drift"),
    "answer_style": (s.new_answer_style, "answer_drift"),
    "answer_layout": (s.new_answer_style, "answer_drift"),
    "later_reasoning_style": (s.new_reasoning_style, "reasoning_drift"),
    "later_answer_style": (s.new_answer_style, "answer_drift"),
    "generic": (s.generic, "generic_reasoning"),
    "latency": (s.slow, "latency_drift"),
    "cost": (s.setting("cost_ratio", 1), "cost_drift"),
    "model": (s.new_model, "model_swap"),
    "tool_failures": (s.setting("tool_failure", 3), "tool_failures"),
    "tool_results": (s.setting("result_key", 7), "tool_failures"),
    "agent_loop": (s.setting("tool_repeats", 3), "agent_loop"),
    "new_tools": (s.setting("new_tools", 1), "tool_drift"),
    "new_arguments": (s.setting("new_arguments", 1), "tool_drift"),
    "tool_order": (s.setting("tool_order", 2), "tool_drift"),
    "long_runs": (s.setting("run_steps", 9), "tool_drift"),
    "unused_tools": (s.setting("tools_unused", 1), "tool_drift"),
    "tools": (s.setting("first_use_slot", 0), "tool_drift"),
    "no_passages": (s.setting("passages_missing", 1), "retrieval_failure"),
    "answered_without_passages": (s.setting("passages_missing", 5), "retrieval_failure"),
    "irrelevant_passages": (s.setting("passages_irrelevant", 5), "retrieval_failure"),
    "duplicate_passages": (s.setting("passages_duplicated", 0.7), "retrieval_failure"),
    "same_passages": (s.stuck_passages, "retrieval_failure"),
    "ungrounded": (s.setting("answer_ungrounded", 0.9), "ungrounded_answers"),
    "capture": (s.hidden, "capture_lost"),
    "failures": (s.failure, "call_failures"),
    "collapse_on_changed": (s.collapse, "reasoning_collapse"),
    "checks_on_changed": (s.cut_off, "answer_drift"),
}

MONITORS = monitors()
pytestmark = pytest.mark.parametrize("name", MONITORS)


def feed(monitor, state, stream, watched=True):
    count = len(stream)
    return monitor.update(state, stream, np.full(count, watched), np.full(count, np.log(1e7)))


def with_change(name):
    return s.changed(s.untimed(s.calls(3_000)), slice(600, 1_500), CHANGES[name][0])


def test_it_goes_up_once_at_its_change_and_comes_down_after(name):
    up, down = feed(MONITORS[name].build(s.usual()), {}, with_change(name))
    assert MONITORS[name].symptoms[up.signal].kind == CHANGES[name][1]
    assert abs(up.onset_row - 601) <= 32
    assert up.onset_row <= up.row <= 1_200
    assert (down.signal, down.onset_row) == (up.signal, None)
    assert down.row > 1_500


@pytest.mark.parametrize("size", [12, 100, 2_000])
def test_usual_traffic_raises_nothing_whatever_the_baselines_size(name, size):
    assert feed(MONITORS[name].build(s.usual(size)), {}, s.untimed(s.calls(20_000))) == []


def test_calls_that_it_does_not_watch_raise_nothing(name):
    assert feed(MONITORS[name].build(s.usual()), {}, with_change(name), watched=False) == []


@settings(max_examples=5)
@given(cuts=st.lists(st.integers(0, 3_000), max_size=12))
def test_neither_batches_nor_a_trip_through_json_change_anything(name, cuts):
    monitor, stream, whole = MONITORS[name].build(s.usual()), with_change(name), {}
    expected, state, found = feed(monitor, whole, stream), {}, []
    for start, stop in pairwise([0, *sorted(cuts), 3_000]):
        found += feed(monitor, state, stream[start:stop])
        state = json.loads(json.dumps(state, allow_nan=False))
    assert found == expected
    assert state == whole


def test_its_state_does_not_grow(name):
    state = {}
    feed(MONITORS[name].build(s.usual()), state, s.calls(20_000))
    assert len(json.dumps(state)) < 20_000


def given_to(name, stream):
    return stream[MONITORS[name].reads(stream)]


def in_chats(name):
    seen = given_to(name, s.untimed(s.in_sessions([4] * 1_500, seed=99)))
    return MONITORS[name].build(replace(s.as_usual(seen), units=seen.sessions))


def test_a_change_in_many_sessions_raises_it_once(name):
    stream = s.untimed(s.in_sessions([4] * 1_500, at_once=20))
    stream = s.changed(stream, stream.sessions > 300, CHANGES[name][0])
    (up,) = feed(in_chats(name), {}, given_to(name, stream))
    assert up.row > 1_200


def test_a_few_long_sessions_raise_nothing_however_changed(name):
    stream = s.untimed(s.in_sessions([4] * 600 + [300] * 3 + [4] * 600, at_once=20))
    stream = s.changed(stream, np.isin(stream.sessions, [601, 602, 603]), CHANGES[name][0])
    assert feed(in_chats(name), {}, given_to(name, stream)) == []


def test_a_lasting_change_to_some_of_the_calls_raises_it_once_and_is_shown(name):
    # Half, but for the monitor that puts a slow half of the calls down to the provider's load.
    share, stream = (0.7 if name == "latency" else 0.5), s.untimed(s.calls(6_000))
    where = (stream.rows > 600) & (np.random.default_rng(0).random(6_000) < share)
    stream = s.changed(stream, where, CHANGES[name][0])
    (up,) = feed(MONITORS[name].build(s.usual()), {}, stream)
    assert 600 < up.row <= 2_000
    shown = MONITORS[name].symptoms[up.signal].shows(stream, stream[600:], s.usual().seen)
    assert shown[where].mean() > 0.5 > shown[~where].mean()


def test_columns_that_the_baseline_lacks_raise_nothing_when_they_appear(name):
    monitor = MONITORS[name].build(s.as_usual(s.without_columns(s.usual().seen)))
    assert monitor.is_blind != name.endswith("mix")  # A topic is no column: every call has one.
    assert feed(monitor, {}, s.changed(with_change(name), slice(None), usual_topics)) == []


def usual_topics(stream, where):
    stream.topics[where] = stream.rows[where] % s.TOPICS


def test_columns_that_vanish_raise_nothing_and_are_watched_when_they_return(name):
    monitor, state = MONITORS[name].build(s.usual()), {}
    stream = s.changed(s.untimed(s.calls(3_000)), slice(2_100, None), CHANGES[name][0])
    assert feed(monitor, state, stream[:600]) == []
    assert feed(monitor, state, s.without_columns(stream[600:1_800])) == []
    (up,) = feed(monitor, state, stream[1_800:])
    assert abs(up.onset_row - 2_101) <= 32


def test_a_signal_whose_column_has_vanished_does_not_stay_up_for_good(name):
    monitor, state, stream = MONITORS[name].build(s.usual()), {}, s.untimed(s.calls(12_000))
    (up,) = feed(monitor, state, s.changed(stream[:900], slice(None), CHANGES[name][0]))
    (down,) = feed(monitor, state, s.without_columns(stream[900:]))
    assert (down.signal, down.onset_row) == (up.signal, None)
