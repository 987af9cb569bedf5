"""What waits for its other part, and what a late part does to a call that is stored."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from oodguard._admin.rescoring import rescore_revised
from oodguard._ingest.tracing import expire_steps
from oodguard._scoring.assessing import score_in_turn
from tests import seams, traffic
from tests.connectors.logs import lines, write
from tests.seams import stored
from tests.server.otlp import both_encodings, call, decoded, log, post, request_of, timed

CARD = "4242 4242 4242 4242"
BARE = timed(call(1, None), 0, 2)


def asked(text="zqx?", number=1):
    return log(number, "gen_ai.user.message", 0.1, {"content": text})


def replied(text="So.", number=1):
    return log(number, "gen_ai.choice", 1.9, {"index": 0, "message": {"content": text}})


def later(**delay):
    return datetime.now(UTC) + timedelta(**delay)


def test_each_unread_span_is_counted_and_named_until_its_logs_come(client, workspace, run):
    spans = [timed(call(n, None), 0, 2, name="ask", scope="acme.tracer") for n in (1, 2)]
    for _ in range(2):
        partial = post(client, spans).json()["partialSuccess"]
    assert partial["rejectedSpans"] == "2"
    for told in (partial["errorMessage"], run("doctor").out):
        assert "span 'ask' of acme.tracer" in " ".join(told.split())
    assert len(seams.every_row(workspace)["rejected"]) == 2
    post(client, [asked(), replied()])
    assert (len(stored(workspace)), len(seams.every_row(workspace)["rejected"])) == (1, 1)


@both_encodings
def test_logs_that_cannot_be_used_are_a_partial_success(client, encoding):
    no_number = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.label": "warm"}
    logs = [asked(number=None), log(1, "gen_ai.evaluation.result", 1, **no_number), log(2, "x", 1)]
    reply = decoded(post(client, logs, encoding), encoding, ExportLogsServiceResponse)
    assert reply.partial_success.rejected_log_records == 2


def test_logs_that_are_sent_as_spans_are_refused(client):
    reply = client.post("/v1/traces", json=request_of([asked()]))
    assert (reply.status_code, "/v1/logs" in reply.json()["message"]) == (400, True)


@both_encodings
def test_an_export_of_logs_may_be_larger_than_a_body(connect, workspace, encoding):
    client = connect(server={"max_body_bytes": 4_000})
    post(client, [asked("x" * 3_000), replied("y" * 3_000)], encoding)
    post(client, [BARE])
    assert [(len(t.prompt), len(t.answer)) for t in stored(workspace)] == [(3_000, 3_000)]


def test_logs_whose_span_never_comes_are_a_call_all_the_same(any_client, any_workspace):
    embedding = log(2, "gen_ai.choice", 1, {"message": {"content": [0.5]}})
    value = embedding["body"]["kvlistValue"]["values"][0]["value"]["kvlistValue"]["values"][0]
    value["value"] = {"arrayValue": {"values": [{"doubleValue": 0.5}]}}
    post(any_client, [asked(f"zqx {CARD}"), replied(), asked("To embed", 2), embedding])
    assert seams.rows_holding(any_workspace, "zqx [redacted:card]") == {"span_steps"}
    assert expire_steps(any_workspace) == 0
    expire_steps(any_workspace, later(minutes=1))
    post(any_client, [BARE])
    assert [(t.answer, t.model) for t in stored(any_workspace)] == [("So.", "m")]
    expire_steps(any_workspace, later(hours=2))
    assert not seams.every_row(any_workspace)["span_steps"]


@pytest.mark.parametrize("first", ["the same", "its request"])
def test_a_second_record_of_a_call_brings_no_secret_back(run, workspace, tmp_path, first):
    secret = "Xk29fjQ8zzPlm40aaB7c9dd"
    reply = [{"role": "assistant", "parts": [{"type": "text", "content": f"Noted {secret}"}]}]
    request = call(1, f"my password is {secret} ok")
    whole = call(1, f"my password is {secret} ok", **{"gen_ai.output.messages": json.dumps(reply)})
    for span in (whole if first == "the same" else request, whole):
        assert run("ingest", write(tmp_path / "a.jsonl", lines(request_of([span])))).code == 0
    assert [each.answer for each in stored(workspace)] == ["Noted [redacted:credential]"]
    assert not seams.rows_holding(workspace, secret)


@pytest.mark.parametrize("in_span", [None, "prompt", "reply", "no span"])
def test_a_password_that_only_the_prompt_names_goes_from_a_reply_sent_apart(
    client, workspace, in_span
):
    prompt, reply = "my password is tulip77 ok", "Noted: Tulip77, not 77tulip."
    output = {"gen_ai.output.messages": json.dumps([{"role": "assistant", "content": reply}])}

    def records(n):
        return {
            None: [asked(prompt, n), replied(reply, n), call(n, None)],
            "prompt": [call(n, prompt), replied(reply, n)],
            "reply": [asked(prompt, n), call(n, None, **output)],
            "no span": [asked(prompt, n), replied(reply, n)],
        }[in_span]

    orders = [*permutations(range(len(records(1))))]
    for number, order in enumerate(orders, start=1):
        for place in order:
            post(client, [records(number)[place] | {"traceId": f"{number:032x}"}], app=f"a{number}")
    expire_steps(workspace, later(minutes=1))
    for number in range(1, len(orders) + 1):
        [trace] = stored(workspace, f"a{number}")
        assert trace.answer == "Noted: [redacted:credential], not 77tulip."
    assert not seams.rows_holding(workspace, "ulip77")


def test_a_reply_that_is_too_costly_to_search_for_a_password_goes_whole(client, workspace):
    for each in (asked("my password is tulip77 ok"), replied("7pilut7" * 5_000), BARE):
        post(client, [each])
    assert [trace.answer for trace in stored(workspace)] == ["[redacted:text]"]


@pytest.mark.parametrize("completion", ["9", "103"])
def test_reasoning_tokens_are_counted_once_in_a_spans_output(client, workspace, completion):
    counts = {"prompt": "32", "completion": completion, "total": "135"}
    counts["completion_details.reasoning"] = "94"
    usage = [{"key": f"llm.token_count.{k}", "value": {"intValue": n}} for k, n in counts.items()]
    span = call(1, "Why?")
    post(client, [span | {"attributes": span["attributes"] + usage}])
    assert [trace.output_tokens for trace in stored(workspace)] == [103]


def test_layers_that_space_a_reply_differently_are_one_call(client, workspace):
    def layer(number, text, **more):
        reply = json.dumps([{"role": "assistant", "content": text}])
        return timed(call(number, "Sum?", **{"gen_ai.output.messages": reply}), 0, 2, **more)

    post(client, [layer(1, '{"sum":4}', scope="framework"), layer(2, '{"sum": 4}', parent=1)])
    assert len(stored(workspace)) == 1


def test_a_span_and_its_logs_may_come_at_once(any_client, any_workspace):
    batches = [b for n in range(1, 7) for b in ([timed(call(n, None), 0, 2)], [asked(number=n)])]
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda batch: post(any_client, batch), batches)]
    assert len(stored(any_workspace)) == 6


def test_without_text_logs_go_once_their_call_has_them(connect, workspace):
    client = connect(privacy={"keep_text": False})
    for each in (asked(), BARE, replied()):
        post(client, [each])
    assert [(t.prompt, t.answer) for t in stored(workspace)] == [("zqx?", "So.")]
    assert "span_steps" not in seams.rows_holding(workspace, "zqx")


def test_what_comes_late_does_not_bring_a_forgotten_call_back(client, workspace, run, home):
    own = timed(call(1, "zqx?", **{"user.id": "ann"}), 0, 2)
    post(client, [own, asked("zqx, too", 2)])
    assert run("forget", "--user", "ann", "--yes").code == 0
    post(client, [own, replied()])
    assert not stored(workspace)
    assert seams.files_holding(home, "zqx") == []


@pytest.mark.slow
def test_a_call_waits_for_its_reply_and_is_scored_again_if_that_is_late(client, workspace):
    traffic.fit(workspace)
    post(client, [timed(call(n, "What is 2 + 2?"), 0, 2) for n in (1, 2)])
    assert score_in_turn(workspace) == 0
    post(client, [replied("4")])
    assert (score_in_turn(workspace), rescore_revised(workspace)) == (1, 0)
    seams.score(workspace)
    post(client, [replied("", 2)])
    assert [rescore_revised(workspace), rescore_revised(workspace)] == [1, 0]
    first, second = sorted(seams.every_row(workspace)["assessments"], key=lambda row: row.position)
    assert (first.failed_check, second.failed_check) == (False, True)


def test_a_file_adds_nothing_twice_however_its_spans_are_now_read(run, workspace, tmp_path):
    path = write(tmp_path / "spans.jsonl", lines(request_of([timed(call(1, "Why?"), 0, 2)])))
    run("ingest", path)
    [trace] = stored(workspace)
    as_once_read = traffic.usual(1, id=trace.id, time=trace.time)
    traffic.store(workspace, as_once_read, "old")
    run("ingest", path, "--app", "old")
    assert len(stored(workspace, "old")) == 1
