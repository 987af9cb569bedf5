"""A measure is declared once, and is then scored, stored, monitored and explained."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import pytest

from oodguard._drift.watching import run_monitors
from oodguard._incidents import incidents
from oodguard._review.risk_model.features import all_features, prompt_features
from oodguard._scoring import baselines
from oodguard._scoring.assessing import assess, score_pending
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.measures.base import Excess, Measure, Scoring, Signal, Ticket, Watch
from oodguard._scoring.measures.registry import MEASURES, STAMP, declared_columns
from oodguard._trace.records import Period
from tests import traffic
from tests.scoring import hashed

START = datetime(2026, 1, 5, tzinfo=UTC)


def tokens(queries):
    return np.array([query.trace.input_tokens for query in queries], float)


def appetite(axis):
    return Measure(
        applies=lambda query: query.trace.input_tokens is not None,
        fit=lambda queries: float(np.median(tokens(queries))),
        measure=lambda usual, queries: {"appetite": tokens(queries) / usual},
        columns=("appetite",),
        for_risk=("appetite",),
        scorings={
            "greedy": Scoring(
                axis=axis,
                column="appetite",
                signal=Signal(0.1),
                explain=lambda usual, query: f"read {query.trace.input_tokens}, not {usual:.0f}",
            )
        },
        watches={"greedy": Watch(Excess(column="appetite", least=2), "greed", "reading twice")},
        tickets={"greed": Ticket("The model reads too much", "Put it on a diet.")},
    )


def opened(workspace, calls):
    timed = [replace(t, time=START + timedelta(seconds=3 * n)) for n, t in enumerate(calls)]
    traffic.store(workspace, timed)
    score_pending(workspace)
    while run_monitors(workspace):
        pass
    return incidents.list_incidents(workspace, None, Period())


def test_a_new_measure_takes_only_its_declaration(workspace, embedder, monkeypatch):
    monkeypatch.setitem(MEASURES, "appetite", appetite("appetite"))
    fitted = fit_baseline(traffic.usual(300, input_tokens=50), embedder)
    baselines.save(workspace, "default", fitted, "test traffic")
    usual, greedy = traffic.usual(30, 1, input_tokens=50), traffic.usual(40, 2, input_tokens=400)

    plain, scored = assess(workspace, "default", [usual[0], replace(usual[0], input_tokens=400)])
    assert scored.assessment.to_dict()["axes"]["appetite"]["p_value"] < 0.01
    assert scored.assessment.reasons[-1].message == "read 400, not 50"
    assert scored.assessment.score == plain.assessment.score
    assert "appetite" in all_features(scored).keys() - prompt_features(scored).keys()

    (incident,) = opened(workspace, usual + greedy)
    assert (incident.kind, incident.severity, incident.onset_row) == ("greed", "ticket", 31)
    assert incident.title == "The model reads too much"
    assert incident.evidence.size == "100% reading twice, usually 0%; 40 of 40"
    assert incident.evidence.next_step == "Put it on a diet."


def test_a_measure_on_the_reasoning_axis_raises_flags(monkeypatch):
    monkeypatch.setitem(MEASURES, "appetite", appetite("reasoning"))
    baseline = hashed.fit(traffic.usual(300, input_tokens=50))
    (found,) = hashed.assess(baseline, traffic.usual(1, 1, input_tokens=400))
    assert found.flagged
    assert found.reasons[0].code == "greedy"


def test_measures_give_only_the_columns_that_they_declare():
    calls = traffic.usual(100, latency=1.0, cost=0.1, context="Lives in Oslo, and keeps bees.")
    baseline = hashed.fit(calls)
    asked, answered = baseline.assess(
        [replace(calls[0], reasoning=None, answer=None, latency=None), calls[0]], hashed.HASHED
    )
    assert answered.features.keys() - asked.features.keys() <= declared_columns()
    assert json.loads(json.dumps(answered.features, allow_nan=False)) == answered.features
    assert prompt_features(asked) == prompt_features(answered)


def test_a_call_is_measured_again_only_by_another_fit():
    old, new = (hashed.fit(traffic.usual(200, seed)) for seed in (0, 1))
    calls = traffic.usual(5, 2)
    scored, fresh = (each.assess(calls, hashed.HASHED) for each in (old, new))
    assert old.measured(scored) == scored
    late = [replace(each, features={**each.features, "probe_flips": 1}) for each in scored]
    for again, expected in zip(new.measured(late), fresh, strict=True):
        assert again.features["probe_flips"] == 1
        for name in (STAMP, "reasoning_ratio", "reasoning_style"):
            assert again.features[name] == expected.features[name]


def test_a_new_summary_beside_a_token_count_is_lost_capture_and_no_page(workspace, embedder):
    def counted(count, seed, **fields):
        return traffic.usual(count, seed, reasoning_tokens=30, **fields)

    baselines.save(workspace, "default", fit_baseline(counted(300, 0), embedder), "test traffic")
    summaries = counted(120, 2, reasoning="**Adding**\n\nI'm summing!", reasoning_kind="summary")
    assert sum(each.assessment.flagged for each in assess(workspace, "default", summaries)) < 6
    found = opened(workspace, summaries)
    assert [(each.kind, each.severity) for each in found] == [("capture_lost", "ticket")]


def test_a_reason_quotes_no_word_of_another_users_reasoning():
    named = [
        replace(t, reasoning=t.reasoning.replace("two", "Zuzanna")) for t in traffic.usual(200)
    ]
    baseline = hashed.fit(named)
    found = hashed.assess(baseline, traffic.usual(20, 1))
    said = " ".join(r.message for each in found for r in each.reasons if r.code == "odd_reasoning")
    assert "does not" in said
    assert "Zuzanna" not in said


def served(count, seed, load=1.0, thoughts=1):
    """Latency follows the reply's length, with jitter."""
    rng, calls = Random(seed), traffic.usual(count, seed)
    calls = [replace(t, output_tokens=thoughts * rng.randint(50, 400)) for t in calls]
    return [
        replace(t, latency=load * (0.4 + t.output_tokens / 60) * rng.lognormvariate(0, 0.25))
        for t in calls
    ]


def test_latency_changes_no_score_and_no_flag():
    members, slow = served(400, 0), served(100, 1, load=10)
    timed = hashed.assess(hashed.fit(members), slow)
    untimed = hashed.assess(hashed.fit([replace(t, latency=None) for t in members]), slow)
    assert [(a.score, a.flagged) for a in timed] == [(a.score, a.flagged) for a in untimed]
    assert all(each.reasons[-1].code == "slow_reply" for each in timed)
    assert not any("latency" in each.axes for each in untimed)


@pytest.mark.parametrize(
    ("change", "kinds"),
    [({"load": 2}, []), ({"thoughts": 5}, []), ({"load": 3.3}, ["latency_drift"])],
)
def test_a_busy_hour_or_longer_replies_open_nothing(workspace, embedder, change, kinds):
    baselines.save(workspace, "default", fit_baseline(served(300, 0), embedder), "test traffic")
    found = opened(workspace, served(20, 1) + served(200, 2, **change))
    assert [(each.kind, each.severity) for each in found] == [(kind, "ticket") for kind in kinds]
