import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard._drift.episodes.engine import MonitorEngine
from oodguard._drift.monitors.crowding import CrowdingMonitor
from oodguard._drift.monitors.excess import ExcessMonitor
from oodguard._drift.monitors.mix import MixMonitor
from oodguard._drift.monitors.models import ModelMonitor
from oodguard._drift.monitors.registry import DAILY_SET_SHARE, RATINGS_SHARE, monitors
from oodguard._drift.monitors.rhythm import DAY, HOUR, WEEK
from oodguard._drift.monitors.style import StyleMonitor
from oodguard._scoring.measures.registry import MEASURES
from tests.drift.monitors import synthetic as s


def found(stream, **options):
    return [(e.kind, e.severity) for e in s.incidents(s.engine(**options).update({}, stream))]


@pytest.mark.parametrize("share", [0.01, 5])
def test_the_monitors_together_keep_to_the_budget(share, monkeypatch):
    rarities = []

    def note(self, state, units, watched, rarity):
        rarities.append(rarity[0])
        return []

    for detector in (CrowdingMonitor, ExcessMonitor, MixMonitor, ModelMonitor, StyleMonitor):
        monkeypatch.setattr(detector, "update", note)
    monkeypatch.setitem(MEASURES, "latency", replace(MEASURES["latency"], share=share))
    stream = s.untimed(s.in_sessions([3] * 600))
    MonitorEngine(s.as_usual(stream)).update({}, stream)
    assert len(rarities) == len(monitors())
    assert 1e6 * np.exp(-np.array(rarities)).sum() == pytest.approx(
        1 - DAILY_SET_SHARE - RATINGS_SHARE
    )


def test_a_change_on_several_axes_is_one_ticket_that_resolves():
    stream = s.changed(s.calls(3_000), slice(500, 1_500, 10), s.new_topic, s.new_format)
    (episode,) = s.incidents(s.engine().update({}, stream))
    assert (episode.kind, episode.severity) == ("input_drift", "ticket")
    assert {"inputs.task", "inputs.format"} <= set(episode.signals)
    assert 400 < episode.onset_row < episode.row < 620
    assert 1_500 < episode.resolved_row < 2_300


@pytest.mark.parametrize(
    ("change", "kind", "while_provisional"),
    [
        (s.collapse, "reasoning_collapse", "page"),
        (s.failure, "call_failures", "page"),
        (s.cut_off, "answer_drift", "page"),
        (s.runaway, "reasoning_drift", "ticket"),
        (s.new_answer_style, "answer_drift", "ticket"),
    ],
)
def test_harm_pages_and_only_drift_waits_for_a_settled_baseline(change, kind, while_provisional):
    stream = s.changed(s.calls(700), slice(500, None), change)
    assert found(stream) == [(kind, "page")]
    assert found(stream, provisional=True) == [(kind, while_provisional)]


def test_signs_that_begin_together_are_one_incident_and_one_piece_of_news():
    stream = s.changed(s.calls(700), slice(500, None), s.collapse, s.cut_off, s.new_answer_style)
    assert found(stream) == [("reasoning_collapse", "page")]
    assert not any(change.new_harm for change in s.engine().update({}, stream))


@pytest.mark.parametrize("after", [20, 100])
@pytest.mark.parametrize("harm", [s.cut_off, s.generic, s.setting("answer_ratio", 3)])
def test_a_harm_that_begins_during_a_collapse_is_news(harm, after):
    stream = s.changed(s.calls(900), slice(500, None), s.collapse)
    changes = s.engine().update({}, s.changed(stream, slice(500 + after, None), harm))
    (news,) = [change for change in changes if change.new_harm]
    assert (news.event, news.episode.number) == ("raised", 1)


def test_an_outage_has_its_own_incident_and_does_not_resolve_another():
    stream = s.changed(s.calls(6_000), slice(500, 530), s.collapse, s.new_reasoning_style)
    stream = s.changed(stream, slice(530, None), s.failure, s.setting("reasoning_ratio", np.nan))
    episodes = s.incidents(s.engine().update({}, stream))
    assert [(each.kind, each.resolved_row) for each in episodes] == [
        ("reasoning_collapse", None),
        ("call_failures", None),
    ]


@pytest.mark.parametrize(
    ("usually", "now", "within"), [(0, 1 / 8, 300), (0.05, 0.3, 300), (0.9, 1, 30)]
)
def test_failing_calls_page_when_they_pass_the_apps_own_rate(usually, now, within):
    engine = MonitorEngine(replace(s.usual(), failure_rate=usually))
    for seed in range(10):
        where = np.random.default_rng(seed).random(within) < now
        (episode,) = s.incidents(engine.update({}, s.changed(s.calls(within), where, s.failure)))
        assert (episode.kind, episode.severity) == ("call_failures", "page")


@pytest.mark.parametrize("usually", [0.005, 0.05, 0.2])
def test_an_apps_usual_failures_page_nobody(usually):
    where = np.random.default_rng(0).random(30_000) < usually
    engine = MonitorEngine(replace(s.usual(), failure_rate=usually))
    assert engine.update({}, s.changed(s.calls(30_000), where, s.failure)) == []


def test_a_slow_decay_is_one_incident_whose_kind_is_raised():
    stream = s.calls(3_000)
    stream.columns.whole["reasoning_ratio"][500:] -= np.linspace(0, 2, 2_500)
    changes = [c for c in s.engine().update({}, stream) if c.event != "joined"]
    assert [(c.event, c.episode.number, c.episode.kind) for c in changes] == [
        ("opened", 1, "reasoning_drift"),
        ("raised", 1, "reasoning_collapse"),
    ]


def test_harm_that_changed_inputs_explain_stays_a_ticket():
    topic = s.changed(s.calls(2_000), slice(500, None, 3), s.new_topic, s.collapse, s.cut_off)
    template = s.changed(s.calls(2_000), slice(500, None), s.new_format, s.collapse)
    assert found(topic) == [("input_drift", "ticket")]
    assert found(template) == [("reasoning_collapse", "ticket")]


def test_harm_to_familiar_prompts_pages_although_inputs_changed_too():
    stream = s.changed(s.calls(2_000), slice(500, None, 5), s.new_topic)
    assert found(s.changed(stream, slice(500, None), s.collapse)) == [
        ("reasoning_collapse", "page")
    ]


@pytest.mark.parametrize(
    ("first", "where"), [(s.new_topic, slice(300, None, 8)), (s.new_format, slice(300, None))]
)
def test_an_open_ticket_does_not_swallow_a_later_collapse(first, where):
    stream = s.changed(s.changed(s.calls(2_000), where, first), slice(1_500, None), s.collapse)
    assert found(stream) == [("input_drift", "ticket"), ("reasoning_collapse", "page")]


@pytest.mark.parametrize("change", [s.collapse, s.new_topic, s.cut_off, s.new_reasoning_style])
def test_a_large_change_that_is_rolled_back_resolves_within_120_calls(change):
    stream = s.changed(s.calls(2_000), slice(500, 1_500), change)
    (episode,) = s.incidents(s.engine().update({}, stream))
    assert 1_500 < episode.resolved_row <= 1_620


@pytest.mark.parametrize(("until", "resolves"), [(1_500, True), (None, False)])
def test_a_fainter_sign_ends_with_a_large_change_only_if_it_stopped_too(until, resolves):
    stream = s.changed(s.calls(1_620), slice(500, 1_500), s.collapse)
    (episode,) = s.incidents(
        s.engine().update({}, s.changed(stream, slice(500, until, 8), s.cut_off))
    )
    assert "checks.cut_off" in episode.signals
    assert (episode.resolved_row is not None) == resolves


@pytest.mark.parametrize("share", [0.2, 0.35, 0.5])
@pytest.mark.parametrize("change", [s.collapse, s.new_topic])
def test_a_large_lasting_change_does_not_flap(change, share):
    where = np.random.default_rng(0).random(20_000) < share
    changes = s.engine().update({}, s.changed(s.calls(20_000), where, change))
    assert "resolved" not in [each.event for each in changes]


def test_a_weak_lasting_change_does_not_flap():
    where = np.random.default_rng(0).random(60_000) < 0.04
    changes = s.engine().update({}, s.changed(s.calls(60_000), where, s.new_topic))
    assert [change.event for change in changes] == ["opened"]


def test_a_fault_that_comes_and_goes_soon_stays_open():
    stream = s.calls(30_000)
    assert len(found(s.changed(stream, stream.rows % 600 < 50, s.cut_off))) <= 3


@pytest.mark.parametrize("where", [slice(500, 1_400), slice(500, 4_500, 5), slice(500, 4_500, 40)])
@pytest.mark.parametrize("key", ["sessions", "prompts"])
def test_one_session_or_retry_storm_opens_nothing(key, where):
    stream = s.changed(s.calls(5_000), where, s.new_topic, s.cut_off)
    assert found(s.changed(stream, where, s.setting(key, 7))) == []


def test_an_endless_storm_of_a_few_prompts_opens_nothing():
    stream = s.changed(s.calls(4_000), slice(500, None), s.collapse)
    stream.prompts[500:] = np.arange(3_500) % 2 + 1
    assert found(stream) == []


@pytest.mark.parametrize(("key", "values"), [("sessions", 1), ("sessions", 4), ("prompts", 15)])
def test_constant_session_ids_or_a_few_stock_prompts_blind_nothing(key, values):
    stream = s.changed(s.calls(700), slice(500, None), s.collapse)
    stream = replace(stream, **{key: np.random.default_rng(0).integers(values, size=700) + 1})
    assert found(stream) == [("reasoning_collapse", "page")]


def test_an_app_that_only_ever_sent_prompts_has_lost_nothing():
    stream = s.changed(s.calls(700), slice(None), s.unrecorded)
    assert found(stream) == []
    stream.columns.whole["unrecorded"][:50] = 0
    assert found(stream) == [("capture_lost", "ticket")]


def test_replies_that_stop_being_recorded_are_a_ticket():
    stream = s.changed(s.calls(700), slice(500, None), s.unrecorded)
    assert found(stream) == [("capture_lost", "ticket")]


def with_rhythm(seen):
    """Nights and weekends each have their own topic, and nights have odder prompts."""
    night, weekend = seen.times % DAY < 6 * HOUR, (seen.times // DAY + 3) % 7 >= 5
    seen = s.changed(seen, weekend & (seen.rows % 3 > 0), s.setting("topics", 1))
    seen = s.changed(seen, night & (seen.rows % 4 > 0), s.one_topic)
    seen.columns.whole["axis.task"][night] *= 2.5
    return seen


def test_rhythms_that_the_baseline_covers_open_nothing():
    engine = MonitorEngine(s.as_usual(with_rhythm(s.calls(3_000, 99, seconds_apart=WEEK / 3_000))))
    stream = with_rhythm(s.calls(60_000, seconds_apart=WEEK / 60_000))
    assert engine.update({}, stream) == []
    (episode,) = s.incidents(
        engine.update({}, s.changed(stream, slice(3_000, 5_000), s.setting("topics", 4)))
    )
    assert episode.lead == "mix.mix"


def test_where_the_baseline_has_no_times_a_new_mix_must_outlast_a_weekend():
    stream = s.calls(20_000, seconds_apart=WEEK / 20_000)
    assert found(s.changed(stream, slice(2_000, 8_000), s.one_topic)) == []
    assert found(s.changed(stream, slice(2_000, None), s.one_topic)) == [("input_drift", "ticket")]


def test_a_dismissed_change_that_goes_on_opens_anew():
    stream, state = s.changed(s.calls(900), slice(500, None), s.collapse), {}
    s.engine().update(state, stream[:700])
    s.engine().dismiss(state, 1)
    assert [e.number for e in s.incidents(s.engine().update(state, stream[700:]))] == [2]


@settings(max_examples=10)
@given(st.lists(st.integers(0, 5_000), max_size=10))
def test_batches_and_restarts_change_nothing(cuts):
    stream = s.changed(s.calls(5_000, seconds_apart=30), slice(300, 1_500, 6), s.new_topic)
    stream = s.changed(stream, slice(2_500, 3_000), s.collapse, s.new_answer_style)
    stream.sessions[:] = stream.rows // 3 * (stream.rows % 7 < 3)
    stream.prompts[::9] = 5
    state, changes = {}, []
    for start, stop in pairwise([0, *sorted(cuts), 5_000]):
        changes += s.engine().update(state, stream[start:stop])
        state = json.loads(json.dumps(state, allow_nan=False))
    assert len(s.incidents(changes)) == 2
    assert changes == s.engine().update({}, stream)
