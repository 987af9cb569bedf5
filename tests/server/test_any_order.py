"""The same calls come of a trace's spans and logs, in whatever order and by whichever way."""

import json
import random
from itertools import permutations

import pytest

from oodguard import Trace
from oodguard._ingest.otlp import files
from oodguard._ingest.sources import read_records
from oodguard.connectors import MessageReader
from tests import seams, traffic
from tests.connectors.logs import lines, write
from tests.seams import stored
from tests.server.otlp import JSON, PROTOBUF, call, log, post, protobuf, request_of, span, timed

ASKED, ELSEWHERE = "Is the bridge open?", {"traceId": "c" * 32}
CHAT = [{"role": role, "content": "Go on."} for role in ("user", "assistant", "user")]
FAILED = {"status": {"code": 2}}
CHOICE = {"index": 0, "finish_reason": "stop", "message": {"content": "Yes."}}


def said(number, answer="Yes.", thought=None, reply_id=None, prompt=ASKED, **more):
    parts = [{"type": "reasoning", "content": thought}, {"type": "text", "content": answer}]
    if answer:
        more["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    return call(number, prompt, **more, **({"gen_ai.response.id": reply_id} if reply_id else {}))


def tool(number, result):
    fields = {"gen_ai.tool.name": "look", "gen_ai.tool.call.result": result}
    return span(number, {"gen_ai.operation.name": "execute_tool", **fields})


def score(number, name, value, **more):
    value = {"gen_ai.evaluation.score." + ("label" if isinstance(value, str) else "value"): value}
    return log(
        number, "gen_ai.evaluation.result", 9, **{"gen_ai.evaluation.name": name}, **value, **more
    )


def one(answer="Yes.", **more):
    return {"prompt": ASKED, "answer": answer, **more}


FULL = one(reasoning="No wind.")
STREAM_END = {"logfire.span_type": "log", "duration": "30"}
RUNS = {
    "nested": ([timed(said(1), 0, 3), timed(said(2, thought="No wind."), 1, 2, 1)], [FULL]),
    "nested, the outer fuller": (
        [timed(said(1, thought="No wind."), 0, 3), timed(said(2, reply_id="r"), 1, 2, 1)],
        [FULL | {"response_id": "r", "latency": 3}],
    ),
    "one reply's id in two traces": (
        [
            timed(said(1, reply_id="r"), 0, 3, scope="client"),
            timed(said(2, thought="No wind.", reply_id="r"), 5, 6, scope="proxy", **ELSEWHERE),
        ],
        [FULL],
    ),
    "two tracers at one moment": (
        [
            timed(said(1), 0, 3, 9, scope="chains"),
            timed(said(2, thought="No wind."), 1, 2, scope="client", **ELSEWHERE),
        ],
        [FULL],
    ),
    "a stream's request, and its end": (
        [timed(said(1, None), 0, 1), timed(said(2, **STREAM_END), 31, 31, **ELSEWHERE)],
        [one(latency=31)],
    ),
    "a layer with no content": ([timed(said(1), 0, 3), timed(call(2, None), 1, 2, 1)], [one()]),
    "samples": ([timed(said(n), 0, 3, 9) for n in (1, 2, 3)], [one()] * 3),
    "samples in two traces": (
        [timed(said(1), 0, 3), timed(said(2), 1, 2, **ELSEWHERE)],
        [one()] * 2,
    ),
    "a server that gives one id again": (
        [timed(said(1, reply_id="r"), 0, 1), timed(said(2, reply_id="r"), 2, 3, **ELSEWHERE)],
        [one()] * 2,
    ),
    "two tracers, one after the other": (
        [timed(said(1), 0, 1, scope="a"), timed(said(2), 2, 3, scope="b")],
        [one()] * 2,
    ),
    "two users at one moment": (
        [
            timed(said(1, **{"user.id": "ann"}), 0, 3, scope="a"),
            timed(said(2, **{"user.id": "bo"}), 1, 2, scope="b", **ELSEWHERE),
        ],
        [one(user="ann"), one(user="bo")],
    ),
    "a retry inside a layer": (
        [timed(said(1), 0, 9), timed(said(2, None), 1, 2, 1, **FAILED), timed(said(3), 3, 8, 1)],
        [one(None, status="failed"), one(status="ok")],
    ),
    "samples inside a layer": (
        [timed(said(1, "No."), 0, 9), timed(said(2), 1, 2, 1), timed(said(3, "No."), 1, 3, 1)],
        [one(), one("No.")],
    ),
    "a layer with a longer request around two calls": (
        [
            timed(said(2, "Hm.", prompt="Plan it."), 1, 2, 1),
            timed(said(3), 3, 9, 1),
            timed(said(1, **{"gen_ai.input.messages": json.dumps(CHAT)}), 0, 9),
        ],
        [one("Hm.", prompt="Plan it."), one(turns=[])],
    ),
    "a log for each message": (
        [
            log(1, "gen_ai.system.message", 0.1, {"content": "Be brief."}),
            log(1, "gen_ai.user.message", 0.2, {"content": "Hello"}),
            log(1, "gen_ai.assistant.message", 0.3, {"content": "Hi"}),
            log(1, "gen_ai.user.message", 0.4, {"content": ASKED}),
            log(1, "gen_ai.choice", 1.9, CHOICE),
            log(1, "", 1, "An ordinary line."),
            timed(call(1, None), 0, 2),
        ],
        [
            one(
                system="Be brief.",
                model="m",
                latency=2,
                finish_reason="stop",
                turns=["Hello", "Hi"],
            )
        ],
    ),
    "one log of the whole call": (
        [
            log(
                1,
                "gen_ai.client.inference.operation.details",
                2,
                **{
                    "gen_ai.input.messages": [{"role": "user", "parts": [{"text": ASKED}]}],
                    "gen_ai.output.messages": [{"role": "assistant", "parts": [{"text": "Yes."}]}],
                    "user.id": "ann",
                },
            ),
            timed(call(1, None), 0, 2),
        ],
        [one(user="ann", model="m", latency=2)],
    ),
    "only the reply in a log": (
        [log(1, "gen_ai.choice", 2, CHOICE), timed(said(1, None), 0, 2)],
        [one()],
    ),
    "tools, a retriever and a root": (
        [
            timed(tool(5, "Calm."), 0, 1, 9),
            timed(tool(6, "Dry."), 0.5, 1.5, 9),
            timed(
                span(7, {"mlflow.spanType": "RETRIEVER", "output.value": '["Shut in gales."]'}),
                1,
                2,
                9,
            ),
            timed(said(1), 3, 4, 9),
            timed(span(9, {"session.id": "s", "user.id": "ann"}), 0, 5),
        ],
        [
            one(
                session="s",
                user="ann",
                passages=("Shut in gales.",),
                turns=[ASKED, "", "Calm.", "Dry."],
            )
        ],
    ),
    "an agent names the session": (
        [
            timed(said(1), 1, 2, 8),
            timed(span(8, {}), 0, 3, 7),
            timed(span(7, {"session.id": "s"}), 0, 4, 9),
        ],
        [one(session="s")],
    ),
    "scores of either layer, and by the reply's id": (
        [
            timed(said(1), 0, 3),
            timed(said(2, reply_id="r"), 1, 2, 1),
            score(1, "polite", 4),
            score(2, "safe", "fail"),
            score(None, "short", 1, **{"gen_ai.response.id": "r"}),
        ],
        [one(scores={"polite": 4, "safe": 0, "short": 1})],
    ),
    "a score in an agent's span is of its last call": (
        [
            timed(said(1, "Hm."), 1, 2, 9),
            timed(said(2), 3, 4, 9),
            timed(
                span(9, {}),
                0,
                5,
                events=[score(9, "done", "pass") | {"name": "gen_ai.evaluation.result"}],
            ),
        ],
        [one("Hm.", scores={}), one(scores={"done": 1})],
    ),
}
# What an outer span says of those in it holds once they have come, as they do before it ends.
IN_ORDER = {"an agent names the session", "a score in an agent's span is of its last call"}


def assert_same(traces, wanted):
    def told(trace, fields):
        turns = [each["content"] for each in trace.history]
        return {name: turns if name == "turns" else getattr(trace, name) for name in fields}

    assert len(traces) == len(wanted), traces
    for each in wanted:
        assert [told(t, each) for t in traces].count(each) == wanted.count(each), traces


def orders(records):
    shuffled = random.Random(0).sample(records, len(records))
    return [*permutations(records)] if len(records) < 3 else [records, records[::-1], shuffled]


@pytest.mark.parametrize("name", RUNS)
def test_in_a_file(name):
    records, wanted = RUNS[name]
    for order in orders(records):
        assert_same([*read_records([request_of([each]) for each in order], "file")], wanted)


@pytest.mark.parametrize("name", RUNS)
def test_over_http(client, workspace, name):
    records, wanted = RUNS[name]
    apart = [records] if name in IN_ORDER else orders(records)[:2]
    for number, batches in enumerate([[records], *([[each] for each in order] for order in apart)]):
        # Each order is a trace and a reply of its own.
        written = (
            json.dumps(batches).replace("5B8E", f"{number:04}").replace("cccc", f"ccc{number}")
        )
        for batch in json.loads(
            written.replace('"r"', f'"r{number}"' if "score" in name else '"r"')
        ):
            post(client, batch, PROTOBUF if number % 2 else JSON, f"a{number}")
        assert_same(stored(workspace, f"a{number}"), wanted)
    assert not seams.every_row(workspace)["rejected"]


def test_on_either_database_a_retry_changes_nothing(any_client, any_workspace):
    for number, name in enumerate(["a log for each message", "tools, a retriever and a root"]):
        records, wanted = (
            json.loads(json.dumps(RUNS[name][0]).replace("5B8E", f"{number:04}")),
            RUNS[name][1],
        )
        for each in records[::-1] * 2:
            post(any_client, [each], app=f"a{number}")
        assert_same(stored(any_workspace, f"a{number}"), wanted)


def test_the_same_export_may_go_to_two_apps(client, workspace):
    for app in ("one", "two"):
        post(client, RUNS["nested"][0], app=app)
        assert_same(stored(workspace, app), [FULL])


def test_logs_in_one_file_meet_their_spans_in_another(run, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MOST_HELD", 2_000)
    ids = [{"traceId": f"{number:032x}"} for number in range(1, 21)]
    [logged, bare], wanted = RUNS["one log of the whole call"]
    paths = [
        write(tmp_path / name, lines(*(request_of([record | each]) for each in ids)))
        for name, record in (("logs.jsonl", logged), ("spans.jsonl", bare))
    ]
    for order in (paths, paths[::-1]):
        assert run("ingest", *order).code == 0
        assert_same(stored(workspace), wanted * 20)


def test_a_queue_adds_to_a_call_that_it_has_given_already(workspace):
    for name in ("nested", "one log of the whole call"):
        reader = MessageReader()
        for each in RUNS[name][0]:
            rows = reader.rows(protobuf([each | {"traceId": f"{len(name):032x}"}]), "queue")
            assert all(isinstance(row, Trace) for row in rows)
            traffic.store(workspace, rows, name)
        assert_same(stored(workspace, name), RUNS[name][1])
