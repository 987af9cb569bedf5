"""An agent's faults are flagged with their reasons, and open incidents that name the tool."""

import json
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._drift.episodes.describe import describe
from oodguard._drift.episodes.tracker import Tracker
from oodguard._scoring.conformal.archive import from_bytes, to_bytes
from oodguard._scoring.conformal.fitting import fit_baseline
from oodguard._scoring.measures.tool_results import failure_of
from oodguard._trace.history import ToolUse
from tests import agents, traffic
from tests.scoring.hashed import HASHED

OUTAGES = [
    "503 Service Unavailable",
    "HTTP 502",
    "HTTP/1.1 429 Too Many Requests",
    "Error code: 401",
    "500 Server Error: Internal Server Error for url: https://example.com",
    "<!DOCTYPE html>\n<html><head><title>502 Bad Gateway</title>",
    "requests.exceptions.ConnectionError: refused",
    "The request timed out after 30 s",
    "upstream connect error or disconnect/reset before headers",
    "Rate limit exceeded. Try again later.",
    '{"status_code": 503}',
    '{"error": {"message": "upstream unavailable"}}',
    "{'ok': False, 'reason': 'quota'}",
]
REJECTIONS = [
    "Error: the gift card has only 500 left",
    "Error executing query: Unknown column 'age'",
    "[ERROR] no such order",
    "Failed to parse the date",
    "KeyError: 'order'",
    "Traceback (most recent call last):\n  File",
    "404 Not Found",
    '{"success": false}',
    '{"isError": true, "content": []}',
]
SOUND = [
    "503",
    "404.0",
    "500 apples are in stock",
    "Error handling in Rust is explicit",
    "Failure is the subject of this book",
    "The log shows: Error: disk full",
    '{"error": null, "errors": [], "status": "shipped"}',
    '{"rows": [{"status": "failed"}]}',
    '["error: one line of a log"]',
    "[('error',), ('warning',)]",
    "{'error': None, 'rows': [{'ok': False}]}",
    "Seat 12 is unavailable, but 14 is free",
]


@pytest.mark.parametrize("result", [*OUTAGES, *REJECTIONS, *SOUND])
def test_a_result_is_read_for_what_it_is(result):
    failure = failure_of(ToolUse("track", "{}", result, False))
    expected = None if result in SOUND else result in OUTAGES
    assert (failure and failure.outage) == expected
    assert failure_of(ToolUse("track", "{}", result, True))


@pytest.fixture(scope="module")
def baseline():
    return from_bytes(to_bytes(fit_baseline(agents.runs(120), HASHED)))


def assess(baseline, calls):
    return [each.assessment for each in baseline.assess(calls, HASHED)]


def incidents(baseline, calls):
    """The kind of each, and the tools that it names."""
    tracker = Tracker("shop", 1, baseline, budget=1, provisional=False)
    scored = dict(enumerate(baseline.assess(calls, HASHED), 1))
    episodes = {each.episode.number: each.episode for each in tracker.read({}, scored)}
    return [
        (each.kind, describe(each, scored, tracker.observer)[2].involved.get("tool", ""))
        for each in episodes.values()
    ]


def test_every_step_counts_and_a_run_stays_whole(baseline):
    fit, held = (
        [baseline.members[row].session for row in rows]
        for rows in (baseline.fit_rows, baseline.calibration_rows)
    )
    assert len(fit) + len(held) == len(baseline.members) == len(baseline.usual.members)
    assert not set(fit) & set(held)
    assert not baseline.stock_prompts


def test_a_few_long_runs_are_no_stock_of_prompts():
    assert not fit_baseline(agents.runs(12, **agents.stuck("track")), HASHED).stock_prompts


def test_usual_runs_with_their_errors_are_quiet(baseline):
    calls = agents.runs(80, 1_000)
    found = assess(baseline, calls)
    assert sum(each.flagged for each in found) <= baseline.flag_rate * len(calls)
    assert [r for each in found for r in each.reasons if r.axis == "check"] == []
    assert incidents(baseline, calls) == []


def test_the_axis_is_null_where_no_tool_is_in_play(baseline):
    step, plain = assess(baseline, [agents.run(999)[1], Trace(prompt="Hello", answer="Hi")])
    assert step.axes["tools"]
    assert plain.axes["tools"] is None


def test_checks_of_a_final_answer_spare_a_step(baseline):
    step = replace(agents.run(999)[1], context=traffic.personal(1, seed=1)[0].context)
    step = replace(
        step, reasoning=traffic.usual(1)[0].reasoning + " So the answer is 4.", answer="9"
    )
    found = assess(baseline, [step, replace(step, tool_calls=())])
    checks = [{r.code for r in each.reasons if r.axis == "check"} for each in found]
    assert checks == [set(), {"contradiction", "generic_reasoning"}]


def flagging_errors(calls):
    def flagged(message):
        return message | {"error": True} if message.get("name") == "find_order" else message

    return [replace(call, history=tuple(map(flagged, call.history))) for call in calls]


def notice_from(broken):
    def result(tool, given, rng):
        notice = {"order": None, "message": "warming up", "request": rng.random()}
        return json.dumps(notice) if tool == broken else agents.usual_result(tool, given, rng)

    return result


FAULTS = {
    "one tool is down": (agents.returning("HTTP 503", "find_order"), "tool_failures", "find_order"),
    "a tool finds nothing": (agents.returning("[]", "find_order"), "tool_failures", "find_order"),
    "in German": (agents.returning("Dienst gestört", "find_order"), "tool_failures", "find_order"),
    "a notice in JSON": (
        {"result": notice_from("find_order")},
        "tool_failures",
        "find_order",
    ),
    "a call repeats": (agents.stuck("track"), "agent_loop", "track"),
    "a cycle": (agents.stuck("track", "stock"), "agent_loop", "stock, track"),
    "a new tool": (agents.planning("find_order", "trace"), "tool_drift", "trace"),
    "another order": (agents.planning("track", "find_order"), "tool_drift", "find_order, track"),
    "no tools": (agents.planning(), "tool_drift", ""),
}


@pytest.mark.parametrize(("changes", "kind", "tools"), FAULTS.values(), ids=FAULTS)
def test_a_fault_opens_its_kind_within_25_runs_and_names_the_tool(baseline, changes, kind, tools):
    ((found, named),) = incidents(baseline, agents.runs(25, 1_000, **changes))
    assert (found, sorted(named.partition(":")[0].split(", "))) == (kind, tools.split(", "))


def test_a_failure_that_is_only_flagged_is_seen(baseline):
    ((kind, named),) = incidents(baseline, flagging_errors(agents.runs(25, 1_000)))
    assert (kind, named.partition(":")[0]) == ("tool_failures", "find_order")


@pytest.mark.slow
def test_a_late_tool_that_often_finds_nothing_is_seen_to_break_within_20_uses():
    def finding(tool, given, rng):
        return "[]" if tool == "search" and rng.random() < 0.4 else json.dumps(rng.random())

    def plan(rng):
        return ["a", "b", "c", *["search"] * (rng.random() < 0.3)]

    baseline = fit_baseline(agents.runs(110, plan=plan, result=finding), HASHED)
    calls = agents.runs(100, 1_000, plan=plan, **agents.returning("HTTP 503", "search"))
    uses = [n for n, c in enumerate(calls) if c.history and c.history[-1]["name"] == "search"]
    assert [kind for kind, _ in incidents(baseline, calls[: uses[20]])] == ["tool_failures"]


def test_a_tool_that_only_one_run_has_is_no_part_of_the_usual_mix():
    once = agents.runs(30, plan=lambda rng: ["find_order", f"sheet_{rng.randrange(10**9)}"])
    columns = fit_baseline(once, HASHED).usual.columns
    assert {slot for slot in columns["first_use_slot"].tolist() if slot >= 0} == {0}


def test_one_stale_result_for_every_run_is_a_failure(baseline):
    calls = agents.runs(60, 1_000, **agents.returning('{"order": 7, "weight": 1}', "find_order"))
    ((kind, named),) = incidents(baseline, calls)
    assert (kind, named.partition(":")[0]) == ("tool_failures", "find_order")


def test_retries_of_a_broken_tool_are_named_for_the_tool(baseline):
    changes = agents.stuck("track") | agents.returning("HTTP 503")
    assert [kind for kind, _ in incidents(baseline, agents.runs(25, 1_000, **changes))] == [
        "tool_failures"
    ]


def test_a_name_that_may_be_a_users_words_is_not_told(baseline):
    calls = agents.runs(25, 1_000, **agents.planning("write to ana@example.com"))
    assert incidents(baseline, calls) == [("tool_drift", "")]


def test_polling_is_no_loop_where_it_is_the_habit():
    def polling(rng):
        return ["find_order", *["status"] * rng.randint(2, 6)]

    habit = {"plan": polling} | agents.returning("pending", "status")
    baseline = fit_baseline(agents.runs(40, **habit), HASHED)
    assert incidents(baseline, agents.runs(40, 1_000, **habit)) == []


def test_a_call_reads_only_the_end_of_its_history(baseline):
    class Unread(dict):
        def __getitem__(self, key):
            raise AssertionError("an early message was read")

    call = agents.run(999, **agents.planning(*["track"] * 60))[-2]
    long = replace(call, history=(*call.history[:3], *[Unread()] * 10, *call.history[3:]))
    (found,) = assess(baseline, [long])
    assert "repeated_call" in [reason.code for reason in found.reasons]


@given(name=st.text(max_size=80), arguments=st.text(), result=st.text())
@example(name="track", arguments='{"a": ' * 5_000, result="{" + "(" * 3_000)
@example(name="", arguments='{"a": 1' + "0" * 5_000 + "}", result="{[]: 1, '\ud800\0'}")
@example(name="track", arguments='{"a": NaN}', result="{'error': '\\d'}")
def test_any_tool_is_measured_and_explained(baseline, name, arguments, result):
    made = ({"name": name, "arguments": arguments},)
    history = (
        {"role": "assistant", "content": "", "tool_calls": made},
        {"role": "tool", "content": result},
    )
    (found,) = assess(baseline, [Trace(prompt="Where is it?", history=history, tool_calls=made)])
    assert found.axes["tools"]
    assert all(reason.message.isprintable() for reason in found.reasons)
