"""Every turn of a session is evidence, and a whole session is worth no more than one call."""

import json
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.monitors.bets import STEPS_A_NAT, Bets
from oodguard._drift.monitors.registry import monitors
from oodguard._drift.monitors.turns import is_drawn
from oodguard._scoring.measures.base import Excess
from tests.drift.monitors import synthetic as s
from tests.drift.monitors.synthetic import in_sessions


@cache
def chat_engine():
    seen = s.untimed(in_sessions([4] * 1_500, seed=99))
    return MonitorEngine(replace(s.as_usual(seen), units=seen.sessions))


@pytest.mark.parametrize("at_once", [1, 30])
@pytest.mark.parametrize(("length", "first_bad"), [(2, 2), (4, 2), (12, 10), (60, 10), (60, 40)])
@pytest.mark.parametrize(
    ("harm", "kind"),
    [(s.collapse, "reasoning_collapse"), (s.cut_off, "answer_drift"), (s.new_topic, "input_drift")],
)
def test_harm_in_later_turns_opens_one_lasting_incident(harm, kind, length, first_bad, at_once):
    stream = in_sessions(
        [length] * (90 if (first_bad, at_once) == (40, 1) else 30), at_once=at_once
    )
    changes = chat_engine().update({}, s.changed(stream, stream.turns >= first_bad, harm))
    assert [(each.kind, each.resolved_row) for each in s.incidents(changes)] == [(kind, None)]


@pytest.mark.parametrize(
    ("change", "signal"),
    [
        (s.new_reasoning_style, "later_reasoning_style.reasoning_style"),
        (s.one_topic, "later_mix.mix"),
    ],
)
def test_another_style_or_mix_in_later_turns_is_seen(change, signal):
    stream = s.untimed(in_sessions([4] * 1_000))
    (episode,) = s.incidents(chat_engine().update({}, s.changed(stream, stream.turns > 1, change)))
    assert episode.lead == signal


def test_turns_that_differ_from_the_first_in_the_baseline_too_open_nothing():
    def with_habits(seen):
        seen = s.changed(seen, seen.turns == 1, s.new_answer_style, s.one_topic)
        return s.changed(seen, (seen.turns == 2) & (seen.sessions % 4 == 0), s.cut_off)

    usual = with_habits(s.untimed(in_sessions([6] * 600, seed=99)))
    engine = MonitorEngine(replace(s.as_usual(usual), units=usual.sessions))
    assert engine.update({}, with_habits(s.untimed(in_sessions([6] * 2_000, at_once=500)))) == []


def test_an_agents_steps_count_although_they_share_a_prompt():
    stream = in_sessions([8] * 30)
    stream = replace(s.changed(stream, stream.turns > 2, s.failure), prompts=stream.sessions)
    assert [each.kind for each in s.incidents(s.engine().update({}, stream))] == ["call_failures"]


@pytest.mark.parametrize("length", [5, 40, 400])
def test_four_sessions_that_are_bad_throughout_open_nothing(length):
    stream = in_sessions([1] * 200 + [length] * 4)
    stream = s.changed(stream, slice(200, None), s.collapse, s.cut_off, s.new_answer_style)
    assert chat_engine().update({}, stream) == []
    unread = s.changed(stream, stream.turns % 3 > 0, s.setting("reasoning_ratio", np.nan))
    assert chat_engine().update({}, unread) == []


@pytest.mark.parametrize("turn", [40, 150])
@pytest.mark.parametrize("harm", [s.failure, s.collapse])
def test_harm_that_strikes_deep_in_long_sessions_pages_at_once(harm, turn):
    stream = in_sessions([200] * 20, at_once=20)
    opened, *_ = chat_engine().update({}, s.changed(stream, stream.turns >= turn, harm))
    assert opened.episode.severity == "page"
    assert 0 < opened.row - 20 * (turn - 1) <= 60


@pytest.mark.parametrize(("length", "within"), [(4, 300), (12, 320), (30, 700)])
def test_an_eighth_of_calls_failing_pages_however_few_sessions_the_baseline_has(length, within):
    seen = s.changed(
        in_sessions([length] * (1_000 // length)), slice(None), *[s.setting(c, 0) for c in s.CHECKS]
    )
    engine = MonitorEngine(replace(s.as_usual(seen), units=seen.sessions))
    for seed in range(5):
        stream = in_sessions([length] * 100, seed, at_once=20)[:within]
        where = np.random.default_rng(seed).random(within) < 1 / 8
        (episode,) = s.incidents(engine.update({}, s.changed(stream, where, s.failure)))
        assert episode.kind == "call_failures"


def test_a_rare_session_that_goes_deep_and_astray_never_adds_up():
    stream = in_sessions(([4] * 1_500 + [40]) * 24)
    stream = s.changed(stream, stream.turns > 25, s.new_topic)
    monitor, count = monitors()["inputs"].build(s.usual(1_000)), len(stream)
    assert monitor.update({}, stream, np.ones(count, bool), np.full(count, np.log(1e6))) == []


def test_mending_only_the_first_turns_resolves_nothing():
    stream = in_sessions([4] * 400)
    stream = s.changed(stream, (stream.rows <= 400) | (stream.turns > 1), s.collapse)
    (episode,) = s.incidents(chat_engine().update({}, stream))
    assert episode.resolved_row is None


def test_sessions_that_open_alike_are_still_as_many_units():
    stream, state = in_sessions([3] * 50), {}
    s.engine().update(state, s.changed(stream, stream.turns == 1, s.setting("prompts", 7)))
    assert state["turns"]["units"] == 50


def test_one_long_usual_session_does_not_resolve_an_incident():
    stream = in_sessions([1] * 30 + [300])
    (episode,) = s.incidents(s.engine().update({}, s.changed(stream, slice(30), s.collapse)))
    assert episode.resolved_row is None


@pytest.mark.parametrize("dependence", ["independent", "alike", "one in each", "in bursts"])
@pytest.mark.parametrize("length", [10, 60])
@pytest.mark.parametrize("start", [0, 3])
def test_any_run_of_a_sessions_turns_is_a_fair_bet(dependence, length, start):
    count, rate, rng = 4_000, 0.05, np.random.default_rng(0)
    draws = {
        "independent": rng.random((count, length)),
        "alike": np.repeat((np.arange(count)[:, None] + 0.5) / count, length, axis=1),
        "one in each": ((np.arange(count)[:, None] + 0.5) / count + np.arange(length) * rate) % 1,
        "in bursts": np.repeat(rng.random((count, length // 5)), 5, axis=1),
    }[dependence]
    bets = Bets(np.array([0, 1 / rate]), Excess(column="", most_gain=20), share=1)
    steps = bets.steps({}, (draws < rate).ravel().astype(int), in_sessions([length] * count))
    wealth = np.exp(steps.reshape(-1, count, length)[:, :, start:].sum(axis=2) / STEPS_A_NAT)
    error = wealth.std(axis=1) / np.sqrt(count) * (dependence in ("independent", "in bursts"))
    assert (wealth.mean(axis=1) <= 1.001 + 3 * error).all()


@pytest.mark.parametrize("alike", [True, False])
@pytest.mark.parametrize("name", ["inputs", "lengths"])
def test_false_alarms_keep_to_the_allowance_with_very_unequal_sessions(name, alike):
    between, calls, alarms = 5_000, 0, 0
    for seed in range(12):
        lengths = 1 + np.random.default_rng(seed).pareto(1, 800).clip(max=900).astype(int)
        stream = in_sessions(lengths, seed, at_once=20)
        if alike:
            stream = replace(stream, columns=stream.columns.take(stream.sessions - 1))
        monitor, count = monitors()[name].build(s.usual(1_000, seed=100 + seed)), len(stream)
        found = monitor.update({}, stream, np.ones(count, bool), np.full(count, np.log(between)))
        calls, alarms = calls + count, alarms + sum(each.onset_row is not None for each in found)
    assert alarms <= calls / between


def test_one_later_turn_of_a_session_is_drawn_and_any_may_be():
    stream = in_sessions([30] * 2_000)
    drawn = stream[is_drawn(stream.sessions, stream.turns)]
    assert len(set(drawn.sessions)) == len(drawn)
    shares = np.bincount(drawn.turns)[:6] / 2_000
    assert shares == pytest.approx([0, 0, 1 / 2, 1 / 6, 1 / 12, 1 / 20], abs=0.01)


@settings(max_examples=5)
@given(st.lists(st.integers(0, 7_000), max_size=8))
def test_batches_and_restarts_change_nothing(cuts):
    stream = in_sessions([1, 3, 10, 56] * 100, at_once=25)
    stream = s.changed(stream, (stream.rows > 5_500) & (stream.turns > 8), s.collapse)
    state, whole, changes = {}, {}, []
    for start, stop in pairwise([0, *sorted(cuts), 7_000]):
        changes += chat_engine().update(state, stream[start:stop])
        state = json.loads(json.dumps(state, allow_nan=False))
    assert changes == chat_engine().update(whole, stream) != []
    assert state["monitors"] == whole["monitors"]
