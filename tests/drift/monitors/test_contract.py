"""What every monitor promises."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard._drift.monitors.registry import MONITORS
from tests.drift.monitors import synthetic as s

CHANGES = {
    "inputs": (s.new_topic, "input_drift"),
    "mix": (s.one_topic, "input_drift"),
    "later_mix": (s.one_topic, "input_drift"),
    "collapse": (s.collapse, "reasoning_collapse"),
    "lengths": (s.runaway, "reasoning_drift"),
    "checks": (s.cut_off, "answer_drift"),
    "reasoning_style": (s.new_reasoning_style, "reasoning_drift"),
    "answer_style": (s.new_answer_style, "answer_drift"),
    "later_reasoning_style": (s.new_reasoning_style, "reasoning_drift"),
    "later_answer_style": (s.new_answer_style, "answer_drift"),
    "generic": (s.generic, "generic_reasoning"),
    "capture": (s.hidden, "capture_lost"),
    "failures": (s.failure, "call_failures"),
    "collapse_on_changed": (s.collapse, "reasoning_collapse"),
    "checks_on_changed": (s.cut_off, "answer_drift"),
}

pytestmark = pytest.mark.parametrize("name", MONITORS)


def feed(monitor, state, stream, watched=True):
    count = len(stream)
    return monitor.update(state, stream, np.full(count, watched), np.full(count, np.log(1e7)))


def with_change(name):
    return s.changed(s.untimed(s.calls(3_000)), slice(600, 1_500), CHANGES[name][0])


def test_it_goes_up_once_at_its_change_and_comes_down_after(name):
    up, down = feed(MONITORS[name].build(s.usual()), {}, with_change(name))
    assert up.kind == CHANGES[name][1]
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
