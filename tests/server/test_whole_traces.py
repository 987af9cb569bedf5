"""What one span of a trace means for the others: its secrets, its owner, its limits, its lock."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from oodguard._ingest.store import parts, steps
from tests import seams
from tests.seams import stored
from tests.server.otlp import TRACE_ID, call, log, post, span, timed
from tests.server.test_any_order import ELSEWHERE, said, score, tool

NAMING, REPEATING = "my password is tulip77 ok", "I used Tulip77."
WHY = {"gen_ai.evaluation.explanation": REPEATING}
BY_REPLY = {"gen_ai.response.id": "REPLY"}
NAMED_IN = {
    "a prompt": timed(said(1, prompt=NAMING, reply_id="REPLY"), 0, 1, 9),
    "a log": log(1, "gen_ai.user.message", 0.1, {"content": NAMING}),
    "a tool's result": timed(tool(1, NAMING), 0, 1, 8),
}
REPEATED_IN = {
    "a call": timed(said(2, REPEATING), 2, 3, 9),
    "a tool's result": timed(tool(2, REPEATING), 2, 3, 9),
    "a log": log(2, "gen_ai.user.message", 2, {"content": REPEATING}),
    "a score": score(1, "safe", 1, **WHY),
    "a score by the reply's id": score(None, "safe", 1, **WHY, **BY_REPLY),
    "an evaluator's own trace": score(3, "safe", 1, **WHY, **BY_REPLY)
    | {"traceId": "5B8E" + "e" * 28},
}
PAIRS = [("a prompt", each) for each in REPEATED_IN]
PAIRS += [("a log", "a call"), ("a tool's result", "a call")]


@pytest.mark.parametrize(("named", "repeated"), PAIRS)
def test_a_secret_goes_from_the_whole_trace_in_any_order(client, workspace, named, repeated):
    records = [NAMED_IN[named], REPEATED_IN[repeated]]
    for number, batches in enumerate([[records], *permutations([each] for each in records)]):
        written = json.dumps(batches).replace("5B8E", f"{number:04}").replace("REPLY", f"r{number}")
        for batch in json.loads(written):
            post(client, batch)
        assert not seams.rows_holding(workspace, "ulip77"), number
    assert seams.rows_holding(workspace, "I used [redacted:credential].") >= {
        "traces" if repeated == "a call" else "scores" if "sc" in repeated else "span_steps"
    }


def test_a_secret_leaves_other_traces_alone(client, workspace):
    post(client, [NAMED_IN["a prompt"], REPEATED_IN["a call"] | ELSEWHERE])
    assert REPEATING in [trace.answer for trace in stored(workspace)]


def run_of(user, trace, root=True):
    owner = [timed(span(9, {"user.id": user}), 0, 9)] * root
    records = [timed(tool(5, f"zqx of {user}"), 0, 1, 9), *owner]
    return [each | {"traceId": trace * 32} for each in records]


def test_forget_takes_only_its_subjects_waiting_steps(any_client, any_workspace, run):
    post(any_client, run_of("ann", "a") + run_of("bo", "b") + run_of("cy", "c", root=False))
    post(any_client, run_of("ann", "d", root=False))
    assert run("forget", "--user", "ann", "--yes").code == 0
    post(any_client, run_of("ann", "d")[1:])  # Only now is that trace known to be hers.
    assert not seams.rows_holding(any_workspace, "ann")
    post(any_client, [timed(said(1), 2, 3, 9, traceId=trace * 32) for trace in "bc"])
    results = {trace.history[-1]["content"] for trace in stored(any_workspace)}
    assert results == {"zqx of bo", "zqx of cy"}


def test_forget_finds_steps_by_their_stored_call(client, workspace, run):
    post(client, [timed(tool(5, "zqx"), 4, 5, 9), timed(said(1, reply_id="r"), 2, 3, 9)])
    post(client, [score(None, "safe", 1, **{"gen_ai.response.id": "r"}, **WHY)])
    assert run("forget", "--trace", stored(workspace)[0].id, "--yes").code == 0
    assert not seams.every_row(workspace)["span_steps"]


@pytest.mark.usefixtures("_on_postgres")
def test_only_those_of_one_trace_or_app_wait_for_each_other(client, workspace):
    post(client, [timed(said(1, **{"user.id": "ann"}), 0, 1)], app="own")
    with ThreadPoolExecutor(1) as pool:
        with workspace.database.write() as connection, steps.locked(connection, [TRACE_ID.lower()]):
            parts.lock(connection, "busy")
            same_trace = pool.submit(post, client, [timed(said(2, "No."), 2, 3)], app="other")
            post(client, [timed(said(3), 0, 1, **ELSEWHERE)], app="free")
            assert (len(stored(workspace, "free")), same_trace.done()) == (1, False)
        same_trace.result()
    assert not seams.every_row(workspace)["span_locks"]


def layer(number, system, answer, **more):
    stated = {"gen_ai.system_instructions": system} if system else {}
    return timed(
        said(number, answer, **stated, **more), number, 9 - number, number - 1, scope=f"t{number}"
    )


@pytest.mark.parametrize(
    ("layers", "system"),
    [
        ([layer(1, "Outer.", "Yes.", thought="Hm."), layer(2, "Inner.", "Yes.")], "Inner."),
        ([layer(1, "Outer.", "Yes."), layer(2, None, "Yes.")], "Outer."),
        ([layer(1, "Outer.", "Yes."), layer(2, None, "Yes.", prompt="Say yes.")], None),
        ([layer(n, text, "Yes.") for n, text in enumerate(["A.", "B.", "Inner."], 1)], "Inner."),
    ],
)
def test_the_system_prompt_is_that_of_the_layer_nearest_the_model(
    client, workspace, layers, system
):
    orders = [[layers], *permutations([each] for each in layers)]
    for number, batches in enumerate(orders):
        for batch in batches:
            post(
                client,
                [each | {"traceId": f"{number + 1:032x}"} for each in batch],
                app=f"a{number}",
            )
        assert {trace.system for trace in stored(workspace, f"a{number}")} == {system}, number


LONG = "The bridge is open until dusk. " * 20
CALLING = {"type": "tool_call", "name": "look", "arguments": {"where": LONG}}


def cut(name, reply, number=1):
    return timed(call(number, "Open?", **{name: json.dumps(reply)[:200]}), 0, 9)


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        (
            "gen_ai.output.messages",
            [{"role": "assistant", "parts": [{"type": "text", "content": LONG}]}],
        ),
        (
            "gen_ai.output.messages",
            [{"parts": [{"type": "text", "content": LONG}], "role": "assistant"}],
        ),
        (
            "output.value",
            {"id": "r", "choices": [{"message": {"role": "assistant", "content": LONG}}]},
        ),
        ("langfuse.observation.output", {"role": "assistant", "content": LONG}),
    ],
)
def test_a_reply_that_the_tracer_cut_keeps_its_start_and_says_so(client, workspace, name, reply):
    post(client, [cut(name, reply)])
    [trace] = stored(workspace)
    assert LONG.startswith(trace.answer)
    assert (len(trace.answer) > 100, trace.tags["oodguard.incomplete"]) == (True, "reply")
    post(client, [timed(said(2, LONG, prompt="Open?"), 1, 8, 1)])
    [trace] = stored(workspace)
    assert (trace.answer.strip(), "oodguard.incomplete" in trace.tags) == (LONG.strip(), False)


def test_a_cut_reply_with_no_prose_is_a_blind_spot(client, workspace):
    for _ in range(2):
        post(client, [cut("gen_ai.output.messages", [{"role": "assistant", "parts": [CALLING]}])])
    [trace] = stored(workspace)
    assert (trace.answer, trace.tool_calls, trace.tags["oodguard.incomplete"]) == (
        None,
        (),
        "reply",
    )
    assert seams.drops(workspace) == {("default", "unread_reply"): 1}
    assert "replies" in {spot.reason for spot in seams.status(workspace).blind_spots}


def test_json_that_the_model_itself_left_open_stays_its_answer(client, workspace):
    post(client, [cut("output.value", {"advice": LONG})])
    [trace] = stored(workspace)
    assert (trace.answer[:10], "oodguard.incomplete" in trace.tags) == ('{"advice":', False)
