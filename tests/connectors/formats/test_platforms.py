"""Bedrock's invocation log, LangSmith's new API, and the feedback in tracers' exports."""

import json
from typing import get_args

import pytest

from oodguard.connectors import MessageReader
from tests.connectors.formats.samples import BEDROCK, LANGFUSE, LANGSMITH, REQUEST, RESPONSE, TIME
from tests.trace.test_providers import anthropic, bedrock


def read(record):
    return MessageReader().rows(json.dumps(record).encode(), "inbox")


def invoked(sent, returned, **more):
    sides = {"input": {"inputBodyJson": sent}, "output": {"outputBodyJson": returned}}
    return read(BEDROCK | sides | more)


LLAMA = "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n2 + 2?<|eot_id|>"


@pytest.mark.parametrize(
    ("sent", "returned", "finish"),
    [
        (
            {"messages": [{"role": "user", "content": [{"text": "2 + 2?"}]}]},
            bedrock()[0],
            "tool_use",
        ),
        (json.dumps(REQUEST), json.dumps(anthropic()[1]), "tool_use"),
        ({"prompt": LLAMA}, {"generation": "It is 4.", "stop_reason": "length"}, "length"),
        ({"prompt": LLAMA}, [{"generation": "It is"}, {"generation": " 4."}], None),
        ({"prompt": "2 + 2?"}, {"outputs": [{"text": "It is 4.", "stop_reason": "stop"}]}, "stop"),
        (
            {"inputText": "2 + 2?"},
            {"results": [{"outputText": "It is 4.", "completionReason": "FINISH"}]},
            "FINISH",
        ),
    ],
)
def test_bedrock_logs_each_models_own_bodies(sent, returned, finish):
    [call] = invoked(sent, returned)
    assert (call.prompt, call.answer, call.finish_reason) == ("2 + 2?", "It is 4.", finish)


def test_bedrocks_records_with_no_reply_or_no_prompt():
    assert invoked({"inputText": "a"}, {"embedding": [1]}, modelId="amazon.titan-embed-text") == []
    [failed] = invoked(REQUEST, None, errorCode="ThrottlingException")
    assert (failed.status, failed.answer) == ("failed", None)
    [large] = read(BEDROCK | {"input": {"inputBodyS3Path": "s3://logs/data/r1.json.gz"}})
    assert "on S3" in large.reason


def test_a_page_of_langsmiths_new_api_gives_its_model_calls_alone():
    types = pytest.importorskip("langsmith.types")
    runs = [
        types.Run(
            id="t1" if kind == "CHAIN" else kind,
            run_type=kind,
            trace_id="t1",
            thread_id="s1",
            start_time=TIME,
            inputs=REQUEST,
            outputs=RESPONSE,
            status="SUCCESS",
            metadata={"user_id": "u1"},
            completion_token_details={"raw": {"reasoning": 7}},
            feedback_stats={kind.lower(): {"n": 2, "avg": 0.5}, "mood": {"values": {"glad": 1}}},
        ).model_dump(mode="json", exclude_none=True)
        for kind in get_args(types.RunType)
    ]
    [call] = read({"items": runs, "next_cursor": None})
    assert (call.id, call.prompt, call.answer, call.time) == ("LLM", "2 + 2?", "4", TIME)
    assert (call.session, call.user, call.reasoning_tokens) == ("s1", "u1", 7)
    assert call.scores == {"llm": 0.5, "chain": 0.5}
    assert [row.id for run in runs for row in read(run)] == ["LLM"]


def test_langsmiths_new_statuses_and_fields_that_were_not_selected():
    run = LANGSMITH | {"run_type": "LLM", "outputs": None}
    assert read(run | {"status": "ERROR"})[0].status == "failed"
    assert read(run | {"status": "CANCELLED"})[0].finish_reason == "cancelled"
    assert "select the 'inputs'" in read({"id": "r1", "run_type": "LLM"})[0].reason


def test_langfuses_scores_go_to_their_observation_or_else_the_last():
    later = LANGFUSE | {"id": "o2", "startTime": "2026-03-01T12:00:09.000Z"}
    scores = [
        {"name": "tone", "value": 0.25, "dataType": "NUMERIC", "observationId": "o1"},
        {"name": "solved", "value": 1, "dataType": "BOOLEAN", "observationId": None},
        {"name": "mood", "value": 0, "stringValue": "glad", "dataType": "CATEGORICAL"},
    ]
    calls = read({"id": "t1", "observations": [later, LANGFUSE], "scores": scores})
    assert {call.id: call.scores for call in calls} == {"o1": {"tone": 0.25}, "o2": {"solved": 1}}
