"""Latency as the person on call meets it."""

from dataclasses import replace

import pytest

from tests import traffic
from tests.drift.support import collapsed, timed, work


@pytest.fixture
def fitted(run, tmp_path):
    def fitted(**fields):
        usual = traffic.write_log(tmp_path / "usual.jsonl", traffic.usual(200, **fields))
        run("baseline", "fit", usual)

    return fitted


def test_slow_calls_keep_no_page_open_after_a_rollback(fitted, workspace, run):
    fitted(latency=1.0)
    work(workspace, timed(replace(each, latency=9.0) for each in collapsed(60)))
    found = work(workspace, timed(traffic.usual(200, seed=3, latency=9.0), 60))
    by_kind = {each.kind: each for each in found}
    assert by_kind["reasoning_collapse"].resolution == "recovered"
    slow = by_kind["latency_drift"]
    assert (slow.severity, slow.resolved_at) == ("ticket", None)
    shown = " ".join(run("incident", "show", slow.id).out.split())
    assert "30 with slow_reply" in shown
    assert " Example " in shown


def test_score_names_a_slow_call_but_never_as_the_cause_of_a_flag(fitted, run, tmp_path):
    fitted(latency=1.0)
    calls = traffic.usual(3, seed=3, latency=9.0)
    calls[0] = replace(calls[0], prompt=traffic.ODD)
    said = run("score", traffic.write_log(tmp_path / "slow.jsonl", calls))
    assert said.out.count("latency: took 9.0 s") == 3
    assert "latency" not in (said.out + said.err).partition("By axis")[2].partition("\n")[0]


@pytest.mark.parametrize(("latency", "watched"), [(None, False), (1.0, True)])
def test_doctor_says_when_the_baseline_has_no_latency(fitted, workspace, run, latency, watched):
    fitted(latency=latency)
    work(workspace, timed(traffic.usual(3, seed=3, latency=1.0)))
    assert ("is not watched, since" not in " ".join(run("doctor").out.split())) == watched
