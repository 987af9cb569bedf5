"""What is particular to recordings, Batch files, LiteLLM, Langfuse and LangSmith."""

import json

import pytest

from oodguard import Trace
from oodguard.connectors import BadRow
from tests.conftest import shared_path
from tests.connectors.formats import samples
from tests.connectors.formats.samples import LANGFUSE, LANGSMITH, LITELLM, REQUEST, RESPONSE
from tests.connectors.formats.test_contract import read, write
from tests.trace.recordings import assert_as_expected, names


@pytest.fixture
def rows(tmp_path):
    return lambda *records: read(write(tmp_path / "log.jsonl", records))


@pytest.mark.parametrize("name", names())
def test_recordings(name):
    [row] = read(shared_path(f"payloads/{name}.json"))
    assert_as_expected(name, row)
    assert row.status == ("failed" if name.endswith("error") else "ok")


def test_a_recorded_stream_that_breaks_off_is_aborted(rows):
    body = 'data: {"choices": [{"delta":\ndata: {"content": "So\u2028far"}}]}\n\ndata: {"choi'
    [trace] = rows({"request": REQUEST, "response_sse": body})
    assert (trace.status, trace.answer) == ("aborted", "So\u2028far")


def test_batch_files_are_joined_in_any_order(tmp_path, run):
    asked = [samples.BATCH_INPUT | {"custom_id": key} for key in "abc"]
    asked.append(asked[0] | {"custom_id": "d", "url": "/v1/embeddings", "body": {"input": "x"}})
    answered = [
        samples.BATCH_OUTPUT
        | {"custom_id": "d", "response": {"status_code": 200, "body": {"data": []}}},
        samples.BATCH_OUTPUT | {"custom_id": "c", "response": None, "error": {"code": "expired"}},
        samples.BATCH_OUTPUT | {"custom_id": "b", "response": {"status_code": 429, "body": {}}},
        samples.BATCH_OUTPUT | {"custom_id": "a"},
    ]
    run("ingest", write(tmp_path / "out.jsonl", answered), write(tmp_path / "in.jsonl", asked))
    stored = {
        row["id"]: (row["prompt"], row["answer"], row["status"]) for row in run("export").json_lines
    }
    assert stored == {
        "a": ("2 + 2?", "4", "ok"),
        "b": ("2 + 2?", None, "failed"),
        "c": ("2 + 2?", None, "failed"),
    }


@pytest.mark.parametrize(
    ("asked", "answered"), [({"model": "m"}, RESPONSE), (REQUEST, RESPONSE | {"choices": None})]
)
def test_a_batch_body_with_no_prompt_or_reply_is_not_taken_for_one(rows, asked, answered):
    found = rows(
        samples.BATCH_INPUT | {"body": asked},
        samples.BATCH_OUTPUT | {"response": {"status_code": 200, "body": answered}},
    )
    assert "not a readable openai-batch record" in found[0].reason
    assert not any("{" in row.prompt + (row.answer or "") for row in found if type(row) is Trace)


@pytest.mark.parametrize(
    "record",
    [
        LITELLM | {"call_type": "aembedding"},
        LANGFUSE | {"type": "SPAN"},
        LANGSMITH | {"run_type": "chain"},
    ],
)
def test_other_work_is_skipped_and_is_not_bad(record, rows):
    assert rows(record) == []


@pytest.mark.parametrize(
    "record",
    [
        LITELLM | {"status": "failure", "response": {}},
        LANGFUSE | {"level": "ERROR", "output": None},
        LANGSMITH | {"error": "Timeout", "outputs": None},
    ],
)
def test_a_failed_call_is_kept(record, rows):
    [trace] = rows(record)
    assert (trace.status, trace.answer) == ("failed", None)


@pytest.mark.parametrize(
    ("record", "mend"),
    [
        (LITELLM | {"messages": [{"role": "user", "content": "redacted-by-litellm"}]}, "turn_off"),
        (LITELLM | {"messages": "{}"}, "store_prompts_in_spend_logs"),
        (LANGFUSE | {"input": None}, "'io' fields"),
        (LANGFUSE | {"input": LANGFUSE["input"][:-9]}, "raise its limit"),
        (LANGFUSE | {"startTime": "01/03/2026 12:00"}, "Write it like"),
        (LANGSMITH | {"inputs": {}}, "LANGSMITH_HIDE_INPUTS"),
    ],
)
def test_an_unreadable_call_is_reported_with_its_mend(record, mend, rows):
    _, row = rows(LANGFUSE, record)
    assert isinstance(row, BadRow)
    assert mend in row.reason


@pytest.mark.parametrize("response", [{"text": "redacted-by-litellm"}, LANGFUSE["output"][:-9]])
def test_a_masked_or_torn_answer_was_not_recorded(response, rows):
    [trace] = rows(LITELLM | {"response": response})
    assert trace.answer is None


def test_reasoning_that_is_masked_block_by_block_is_hidden(rows):
    item = {"type": "reasoning", "summary": [{"text": "redacted-by-litellm"}] * 2}
    [trace] = rows(LITELLM | {"response": {"output": [item]}})
    assert (trace.reasoning, trace.reasoning_kind) == (None, "hidden")


def test_litellms_mark_for_a_shortened_string_is_not_scored(rows):
    cut = "Why... (litellm_truncated skipped 900 chars. Set `A_LIMIT`.) ...now?"
    [trace] = rows(LITELLM | {"call_type": "allm_passthrough_route", "messages": [["user", cut]]})
    assert (trace.prompt, trace.tags["truncated"]) == ("Why … now?", "true")


def test_litellm_spend_log(rows):
    [trace] = rows(
        {"request_id": "r1", "call_type": "acompletion", "spend": 0.1, "model": "m"}
        | {"startTime": "2026-03-01 12:00:00", "messages": {}, "cache_hit": "True"}
        | {"proxy_server_request": REQUEST, "response": RESPONSE}
    )
    assert (trace.id, trace.prompt, trace.answer) == ("r1", "2 + 2?", "4")
    assert trace.tags == {"cache_hit": "true"}


def test_langfuse_blob_export_is_in_snake_case(rows):
    [trace] = rows(
        {"id": "o1", "trace_id": "t1", "type": "GENERATION", "provided_model_name": "m"}
        | {"start_time": "2026-03-01 12:00:00.000000", "input": "2 + 2?", "output": "4"}
        | {"usage_details": {"output": 2, "output_reasoning_tokens": 7}, "session_id": "s1"}
    )
    assert (trace.time, trace.model, trace.session) == (samples.TIME, "m", "s1")
    assert (trace.reasoning_kind, trace.reasoning_tokens, trace.output_tokens) == ("hidden", 7, 9)


@pytest.mark.parametrize("written", ['{"city": "Paris"}', "[1, 2]", '["a"]', "[]", '[{"a": 1}]'])
def test_text_that_is_json_stays_as_written(written, rows):
    [trace] = rows(LANGFUSE | {"input": '{"topic": "cats"}', "output": written})
    assert (trace.prompt, trace.answer) == ('{"topic": "cats"}', written)


@pytest.mark.parametrize(
    "record",
    [
        {"data": [LANGFUSE | {"type": "SPAN"}, LANGFUSE], "meta": {}},
        {"trace": {"sessionId": "s1"}, "observations": [LANGFUSE | {"sessionId": None}]},
        {"runs": [LANGSMITH], "cursors": {}},
        LANGSMITH | {"run_type": "chain", "child_runs": [LANGSMITH]},
    ],
)
def test_pages_and_trees(record, rows):
    [trace] = rows(record)
    assert (trace.answer, trace.session) == ("4", "s1")


def test_one_bad_call_does_not_sink_its_page(rows):
    found = rows({"data": [LANGFUSE | {"input": None}, LANGFUSE]})
    assert sorted(type(row).__name__ for row in found) == ["BadRow", "Trace"]


def test_a_run_from_langchains_own_tracer(rows):
    pytest.importorskip("langchain_core")
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

    answer = AIMessage("4", additional_kwargs={"reasoning_content": "Add."})
    tracer = RunCollectorCallbackHandler(_schema_format="original+chat")
    config = {"callbacks": [tracer], "metadata": {"thread_id": "s1"}}
    GenericFakeChatModel(messages=iter([answer])).invoke(samples.MESSAGES, config)
    [run] = tracer.traced_runs
    [trace] = rows(json.loads(json.dumps(run.model_dump(), default=str)))
    assert (trace.system, trace.prompt) == ("Be brief.", "2 + 2?")
    assert (trace.reasoning, trace.answer) == ("Add.", "4")
    assert (trace.id, trace.time, trace.session) == (str(run.id), run.start_time, "s1")


def test_a_pair_with_columns_of_its_own_keeps_them(rows):
    [trace] = rows({"request": REQUEST, "response": RESPONSE, "correct": True})
    assert (trace.prompt, trace.reasoning, trace.correct) == ("2 + 2?", "Add.", True)


EARLIER = [{"role": "user", "content": "1 + 1?"}, {"role": "assistant", "content": "2"}]
CHAT = [*EARLIER, *samples.MESSAGES[1:]]
OFFERED = {"tools": [{"type": "function", "function": {"name": "add"}}]}


@pytest.mark.parametrize(
    "record",
    [
        LITELLM | {"messages": CHAT, "response_cost": 0.25, "model_parameters": OFFERED},
        LANGFUSE | {"input": json.dumps({"messages": CHAT} | OFFERED), "totalCost": 0.25},
        LANGFUSE | {"input": CHAT, "metadata": OFFERED, "cost_details": '{"total": 0.25}'},
        LANGSMITH
        | {"inputs": {"messages": [CHAT]}, "total_cost": "0.25"}
        | {"extra": {"invocation_params": OFFERED}},
        {"request": {"messages": CHAT} | OFFERED, "response": RESPONSE | {"usage": {"cost": 0.25}}},
    ],
)
def test_the_history_the_tools_and_the_cost_are_kept(rows, record):
    [trace] = rows(record)
    assert (trace.history, trace.tools, trace.cost) == ((*EARLIER,), ({"name": "add"},), 0.25)


@pytest.mark.parametrize("cost", [0, -1, "free", "nan", True, [1]])
def test_what_is_no_cost_is_left_out(rows, cost):
    assert rows(LITELLM | {"response_cost": cost})[0].cost is None
