"""Each kind of incident, from traffic that opens it. Alert routes and runbooks are keyed by it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from oodguard import Trace
from tests import agents, seams, traffic
from tests.evals.probes.support import model, set_up, work
from tests.scoring import retrieving

RESTYLED = (
    "**Step 1:** I count {0}!\n\n**Step 2:** I check `{0}` - done! "
    "I am sure of it, as I went over each one twice."
)
CHANGES = {
    "input_drift": lambda t: Trace(prompt=f"Why is planet {t.id} so cold in winter?"),
    "reasoning_collapse": lambda t: replace(t, reasoning="Just add them."),
    "reasoning_drift": lambda t: replace(t, reasoning=RESTYLED.format(t.answer)),
    "answer_drift": lambda t: replace(t, finish_reason="length"),
    "call_failures": lambda t: Trace(prompt=t.prompt, status="failed"),
    "capture_lost": lambda t: Trace(prompt=t.prompt, answer=t.answer),
}


@pytest.fixture
def backtest(run, tmp_path):
    def backtest(calls):
        found = run("backtest", traffic.write_log(tmp_path / "log.jsonl", calls), "--json").json
        return [(each["kind"], each["severity"]) for each in found["incidents"]]

    return backtest


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_opens_its_kind(fitted_home, backtest, kind):
    severity = "ticket" if kind in ("input_drift", "capture_lost") else "page"
    assert backtest(map(CHANGES[kind], traffic.usual(100, seed=2))) == [(kind, severity)]


def test_generic_reasoning(run, backtest, tmp_path):
    calls = traffic.personal(300, seed=0)
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", calls))
    later = traffic.personal(60, seed=1)
    mixed_up = [replace(t, context=calls[n].context) for n, t in enumerate(later)]
    assert backtest(mixed_up) == [("generic_reasoning", "page")]


def test_the_kinds_of_an_agent(run, backtest, tmp_path):
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", agents.runs(80)))
    for changes, expected in [
        (agents.returning("503 Service Unavailable"), ("tool_failures", "page")),
        (agents.stuck("track"), ("agent_loop", "page")),
        (agents.planning("search", "follow"), ("tool_drift", "ticket")),
    ]:
        assert backtest(agents.runs(20, 1_000, **changes)) == [expected]


def test_latency_and_cost_drift(run, backtest, tmp_path):
    usual = {"latency": 1.0, "cost": 0.002}
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", traffic.usual(200, **usual)))
    for name, value in usual.items():
        tripled = traffic.usual(60, seed=1, **usual | {name: 3 * value})
        assert backtest(tripled) == [(f"{name}_drift", "ticket")]


def test_score_drift_and_wrong_answers(run, backtest, tmp_path):
    usual = {"scores": {"helpful": 1}, "correct": True}
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", traffic.usual(200, **usual)))
    for changed, expected in [
        ({"scores": {"helpful": 0}}, ("score_drift", "ticket")),
        ({"correct": False}, ("wrong_answers", "page")),
    ]:
        assert backtest(traffic.usual(30, seed=1, **usual | changed)) == [expected]


@pytest.mark.slow
@pytest.mark.parametrize("place", [replace, partial(retrieving.pasted, layout="labels")])
def test_retrieval_failure_and_ungrounded_answers(run, backtest, tmp_path, place):
    usual, later = retrieving.calls(80), retrieving.calls(40, seed=1)
    run("baseline", "fit", traffic.write_log(tmp_path / "usual.jsonl", map(place, usual)))
    assert backtest(map(place, later)) == []
    stuck = {"stuck": lambda call: replace(call, passages=later[0].passages)}
    for name, fault in (retrieving.FAULTS | stuck).items():
        kind = "ungrounded_answers" if name == "unsupported_answer" else "retrieval_failure"
        assert backtest(map(place, map(fault, later))) == [(kind, "page")], name


# No command can set the clock, so the kinds that take hours or days go through the seams.


@pytest.fixture
def kinds(run):
    return lambda: [each["kind"] for each in run("incident", "list", "--json").json]


def test_backlog(fitted_home, workspace, kinds):
    traffic.store(workspace, traffic.usual(3))
    seams.monitor(workspace, datetime.now(UTC) + timedelta(hours=1))
    assert kinds() == ["backlog"]


def test_no_data(fitted_home, workspace, kinds):
    start = datetime.now(UTC) - timedelta(hours=5)
    calls = traffic.usual(170)
    traffic.store(
        workspace, [replace(t, time=start + timedelta(minutes=n)) for n, t in enumerate(calls)]
    )
    seams.received_on_time(workspace)
    seams.score(workspace)
    while seams.monitor(workspace):
        pass
    assert kinds() == ["no_data"]


def test_model_swap(workspace, kinds):
    set_up(workspace, daily_set=6)
    for day, offset in enumerate([0, 0, 1]):
        model.offset = offset
        work(workspace, day)
    assert kinds() == ["model_swap"]
