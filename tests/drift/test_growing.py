"""Days of traffic through the worker's own steps. Words are hashed, to spare the model's time."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._core.settings.settings import load_settings
from oodguard._drift import growing, monitoring
from oodguard._drift.growing import DailyRhythm
from oodguard._drift.watching import run_monitors
from oodguard._incidents.store import incidents
from oodguard._scoring import baselines
from oodguard._scoring.assessing import score_pending
from oodguard._scoring.conformal.drawing import uniform
from oodguard._scoring.warm_up import WarmUp
from oodguard._trace.records import Period
from tests.scoring.hashed import HASHED
from tests.traffic import fit, store, usual

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
HOUR = timedelta(hours=1)


class Service:
    def __init__(self, workspace, calls_an_hour=12, **settings):
        workspace.settings = load_settings(baseline={"warm_up": 120, **settings})
        workspace.embedder = HASHED
        self.workspace, self.rate, self.hour = workspace, calls_an_hour, 0
        self.jobs = [WarmUp(), score_pending, run_monitors, growing.Growth(), run_monitors]

    def run(self, hours, change=lambda trace: trace):
        for hour in range(self.hour, self.hour + hours):
            calls = usual(self.rate, seed=hour)
            times = (START + (hour + n / self.rate) * HOUR for n in range(self.rate))
            timed = (replace(call, time=time) for call, time in zip(calls, times, strict=True))
            store(self.workspace, map(change, timed))
        self.hour += hours
        for job in self.jobs:
            while job(self.workspace):
                pass
        return self

    @property
    def active(self):
        return baselines.active_baseline(self.workspace, "default")

    @property
    def incidents(self):
        with self.workspace.database.read() as connection:
            found = incidents.during(connection, "default", Period())
        return [each for each in found if each.onset_row]


def collapsed(trace):
    return replace(trace, reasoning="Sum.")


def off_topic(trace):
    rng = random.Random(trace.id)
    words = rng.choices(["refund", "parcel", "late", "my", "order", "cancel", "please"], k=9)
    return replace(trace, prompt=" ".join(words))


def test_it_grows_in_a_few_steps_until_it_covers_a_week_and_then_settles(workspace):
    service = Service(workspace, max_size=700)
    for _ in range(9):
        assert service.run(22).active.provisional
    settled = service.run(24).active
    assert not settled.provisional
    assert 3 <= settled.version <= 5
    by_day = Counter((member.time - START).days for member in settled.fitted.members)
    assert (by_day.total(), service.incidents) == (700, [])
    assert all(70 <= by_day[day] <= 130 for day in range(7))
    newest = max(member.time for member in settled.fitted.members)
    assert newest <= START + (service.hour - 500 / service.rate) * HOUR
    assert service.run(24).active.version == settled.version


def test_one_that_is_full_of_text_grows_only_with_the_time_that_it_covers(workspace):
    def long(trace):
        return replace(trace, expected=f"{trace.id:>10000}")

    service = Service(workspace, max_megabytes=1).run(10, long)
    assert 85 <= service.active.info.size <= 100
    second = service.run(80, long).active
    assert (second.version, service.run(10, long).active.version) == (2, 2)
    assert 85 <= second.info.size <= 100
    assert max(member.time for member in second.fitted.members) > START + 30 * HOUR


@pytest.mark.slow
def test_it_waits_while_an_incident_is_open_and_never_takes_in_its_traffic(any_workspace):
    service = Service(any_workspace).run(50).run(55, collapsed)
    (incident,) = service.incidents
    assert (incident.resolved_at, service.active.version) == (None, 1)
    members = service.run(75).active.fitted.members
    assert service.active.version == 2
    assert max(member.time for member in members) > service.incidents[0].resolved_at
    assert "Sum." not in {member.reasoning for member in members}


def test_a_slow_provider_does_not_keep_it_provisional(workspace):
    service = Service(workspace).run(12, lambda t: replace(t, latency=1.0))
    service.run(20, lambda t: replace(t, latency=4.0))
    assert [(each.kind, each.resolved_at) for each in service.incidents] == [
        ("latency_drift", None)
    ]
    assert service.run(40, lambda t: replace(t, latency=4.0)).active.version == 2


def test_it_waits_until_the_monitors_have_told_what_a_late_log_shows(workspace, monkeypatch):
    monkeypatch.setattr(monitoring, "_BATCH", 900)
    service = Service(workspace).run(10)
    service.jobs = [score_pending]
    service.run(80, collapsed)
    run_monitors(workspace)
    assert (service.incidents, growing.Growth()(workspace)) == ([], 0)


def test_a_fault_that_is_too_new_for_an_alarm_is_held_back(workspace):
    service = Service(workspace).run(10)
    service.run(60, lambda t: off_topic(t) if t.id in ("60-0", "65-0") else t)
    assert (service.active.version, service.incidents) == (2, [])
    assert all(member.prompt.endswith("?") for member in service.active.fitted.members)


def test_the_nights_own_prompts_are_learned_once_they_have_come_twice(workspace):
    def by_night(trace):
        return off_topic(trace) if trace.time.hour < 6 else trace

    service = Service(workspace, calls_an_hour=24).run(30, by_night)
    assert {each.kind for each in service.incidents} == {"input_drift"}
    assert all(member.time.hour >= 6 for member in service.active.fitted.members)
    service.run(24, by_night)
    assert any(member.time.hour < 6 for member in service.active.fitted.members)
    before = len(service.incidents)
    service.run(24, by_night)
    assert [each.resolved_at is None for each in service.incidents] == [False] * before


@pytest.mark.parametrize(
    ("odd_hours", "is_rhythm"),
    [
        ([*range(10, 16), *range(34, 40), *range(58, 64)], True),
        (range(10, 16), False),  # Once.
        (range(2, 50), False),  # With no end in between.
        ([*range(34, 40), *range(58, 64)], False),  # New on the second day.
        ([*range(10, 16), *range(40, 46)], False),  # At other hours.
    ],
)
def test_a_rhythm_is_there_from_the_first_day_and_comes_back(odd_hours, is_rhythm):
    totals = {
        START + hour * HOUR: Counter(scored=200, flagged=80 if hour in odd_hours else 2)
        for hour in range(72)
    }
    expected = set() if is_rhythm else {START + hour * HOUR for hour in odd_hours}
    assert DailyRhythm(totals, 0.01).exceptions == expected


@pytest.mark.parametrize("choose", ["use", "rollback"])
def test_a_version_that_was_chosen_is_never_replaced(workspace, choose):
    service = Service(workspace).run(70)
    assert service.active.version == 2
    getattr(baselines, choose)(workspace, "default", *([2] if choose == "use" else []))
    chosen = service.active
    assert not chosen.provisional
    assert service.run(40).active.version == chosen.version


def test_a_baseline_that_is_fitted_meanwhile_stays(workspace, monkeypatch):
    fit_sample = baselines.fit_sample

    def overtaken(*arguments):
        fit(workspace)
        return fit_sample(*arguments)

    service = Service(workspace).run(10)
    service.jobs.pop()
    monkeypatch.setattr(baselines, "fit_sample", overtaken)
    assert service.run(60).active.info.source == "test traffic"
    assert len(baselines.list_baselines(workspace, "default")[0]) == 2


@given(st.lists(st.none() | st.integers(0, 30), max_size=120), st.integers(1, 150))
def test_a_sample_keeps_the_order_and_cuts_at_most_one_session(sessions, size):
    calls = [Trace(prompt=str(n), session=s and str(s)) for n, s in enumerate(sessions)]
    kept = uniform(calls, size)
    assert kept == [call for call in calls if call in kept]
    assert len(kept) == min(size, len(calls))
    whole, taken = (Counter(c.session for c in each if c.session) for each in (calls, kept))
    assert sum(count < whole[name] <= 50 for name, count in taken.items()) <= 1


def test_one_endless_session_is_still_sampled_throughout():
    kept = uniform((Trace(prompt=str(n), session="same") for n in range(40_000)), 10_000)
    quarters = Counter(int(t.prompt) // 10_000 for t in kept)
    # It is drawn in 40 runs, so a quarter's count has a standard deviation of 600.
    assert all(1_000 <= quarters[n] <= 4_000 for n in range(4))
