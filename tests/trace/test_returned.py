"""What a function returns whole: tuples, envelopes and parsed objects."""

import json
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import NamedTuple

import pydantic
import pytest

from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.returned import read_returned

WORK, SAID = "Rome is an hour ahead of Lisbon.", "It lands at ten."
COMPLETION = {
    "id": "c1",
    "choices": [{"message": {"reasoning": WORK, "content": SAID}, "finish_reason": "stop"}],
}
CHAT = [{"role": "user", "content": "When?"}, {"role": "assistant", "content": SAID}]


def parts(value):
    reply = read_returned(value)
    return reply.reasoning, reply.answer


@pytest.mark.parametrize(
    "value",
    [
        (SAID,),
        (SAID, ["timetable.pdf", "Flights leave hourly."]),
        (SAID, [{"page_content": "Flights leave hourly."}]),
        (SAID, {"text": "Flights leave hourly.", "score": 0.4}),
        (SAID, {"total_tokens": 31}, 0.2),
        (SAID, "llama-3.3", "stop"),
        (SAID, CHAT),
        (["timetable.pdf"], SAID),
        ("7c9e6679-7425", SAID),
        (True, SAID),
        ("", CHAT),
        ("", [["Hi", "Hello"], ["When?", SAID]]),
        tuple(CHAT),
        ("assistant", SAID),
        [SAID, ["timetable.pdf"]],
        ({"reply": SAID}, 201, {"X-Model": "m"}),
        {"success": True, "message": "OK", "data": {"response": SAID}},
        {"code": 0, "data": SAID},
        {"statusCode": 200, "headers": {}, "body": json.dumps({"answer": SAID})},
        {"bot_response": SAID, "conversation_id": "c7"},
        {"writer": {"messages": CHAT}},
        json.dumps({"output": SAID}).encode(),
        {"inputTextTokenCount": 3, "results": [{"outputText": SAID}]},
    ],
    ids=repr,
)
def test_the_reply_is_one_member_and_nothing_is_glued_to_it(value):
    assert parts(value) == (None, SAID)


@pytest.mark.parametrize(
    "value",
    [
        (SAID, COMPLETION),
        (COMPLETION, ["timetable.pdf"]),
        ({"thinking": WORK, "answer": SAID}, "from the cache"),
        {"llm": COMPLETION, "documents": ["Flights leave hourly."]},
        {"chainOfThought": WORK, "arrival": SAID},
        {"result": {"scratchpad": WORK, "arrival": SAID}},
        {"id": 7, "triage": {"reasoning": WORK, "arrival": SAID}},
        {"rationale": WORK, "source": "timetable.pdf", "content": SAID},
        json.dumps(COMPLETION),
    ],
    ids=repr,
)
def test_the_member_with_the_reasoning_wins(value):
    assert parts(value) == (WORK, SAID)


class Urgency(Enum):
    HIGH = 3


class Booking(pydantic.BaseModel):
    rationale: str
    day: date
    urgency: Urgency
    seats: list[str]
    note: str | None = None


@dataclass(slots=True)
class Stop:
    text: str
    minutes: int


@dataclass
class LogLine:
    type: str
    message: str


class Bug(pydantic.BaseModel):
    error: str
    line: int


class Verdict(NamedTuple):
    thought: str
    late: bool


def test_a_parsed_object_reads_as_the_text_that_it_was_parsed_from():
    booking = Booking(rationale=WORK, day=date(2027, 1, 2), urgency=3, seats=["4A"])
    assert read_returned(booking) == read_reply(booking.model_dump_json())
    reasoning, answer = parts(booking)
    assert reasoning == WORK
    assert json.loads(answer) == {"day": "2027-01-02", "urgency": 3, "seats": ["4A"], "note": None}


@pytest.mark.parametrize(
    ("value", "reasoning", "answer"),
    [
        (Verdict(WORK, True), WORK, "true"),
        ({"reasoning": ["a", "b"], "gate": 7, "row": 2}, "a\nb", '{"gate": 7, "row": 2}'),
        ({"city": "Rome", "reason": "Work"}, None, '{"city": "Rome", "reason": "Work"}'),
        ({"answer": Stop("Faro", 5)}, None, '{"text": "Faro", "minutes": 5}'),
        ([Stop("Faro", 5)] * 2, None, json.dumps([{"text": "Faro", "minutes": 5}] * 2)),
        (Urgency.HIGH, None, "3"),
        (pydantic.RootModel[list[int]]([4, 7]), None, "[4, 7]"),
        ({"query": "select 1"}, None, '{"query": "select 1"}'),
        ({"gate": 7, "access_token": "hunter2"}, None, '{"gate": 7}'),
        ({"thought": WORK, "error": "E4", "gate": 7}, WORK, '{"error": "E4", "gate": 7}'),
        ({"question": "Gate?", "choices": ["A", "B"], "answer": "B"}, None, "B"),
        ({"choices": ["A", "B"]}, None, '{"choices": ["A", "B"]}'),
        ({"name": "Ada", "role": "model"}, None, '{"name": "Ada", "role": "model"}'),
        ({"role": "assistant", "content": ""}, None, ""),
        (("", []), None, ""),
    ],
    ids=repr,
)
def test_fields_may_have_any_names(value, reasoning, answer):
    assert parts(value) == (reasoning, answer)


@pytest.mark.parametrize(
    "value",
    [
        (WORK, SAID),
        (WORK, "10"),
        (None, "The provider is down."),
        ("", "The provider is down."),
        [COMPLETION, TimeoutError(), COMPLETION | {"id": "c2"}],
        {"error": "E4", "gate": 7},
        LogLine("error", "The disk is full."),
        (False, "Too many requests."),
        (),
        {},
        {"ok": True, "job_id": "j1", "question": "When?"},
        {"object": "list", "data": [{"embedding": [0.1]}], "usage": {"total_tokens": 3}},
        {"answer": None, "sources": ["timetable.pdf"]},
        {"rows": iter([SAID])},
        {"result": object(), "note": "See the result."},
        CHAT[:1],
    ],
    ids=lambda value: repr(value).partition(" at 0x")[0],
)
def test_what_cannot_be_told_is_not_guessed(value):
    assert parts(value) == (None, None)


def test_a_cycle_or_a_vast_object_is_given_up():
    cycle, doubling = {}, ["x"]
    cycle["data"] = cycle["self"] = cycle
    for _ in range(60):
        doubling = [doubling, doubling]
    assert parts(cycle) == parts({"tree": doubling}) == (None, None)


@pytest.mark.parametrize(
    "written",
    [
        {"error": "Off by one", "line": 0, "fix": "Use <="},
        {"type": "error", "message": "The disk is full.", "severity": 2, "component": "db"},
        {"error": "He go", "correction": "He goes", "kind_of_mistake": "agreement"},
        {"title": "Arrival", "content": SAID},
        {"sentiment": "calm", "text": SAID},
        {"text": SAID, "hashtags": ["rome"]},
    ],
    ids=repr,
)
def test_a_field_with_a_familiar_name_does_not_hide_the_others(written):
    for value in (written, {"result": written}, {"data": written}, (written, 200)):
        assert read_returned(value) == read_reply(json.dumps(written))
    assert read_returned([written]) == read_reply(json.dumps([written]))


def test_a_schema_with_an_error_is_an_answer():
    bug = Bug(error="Off by one", line=7)
    assert read_returned(bug) == read_reply(json.dumps(bug.model_dump()))


def test_what_is_said_about_the_call_is_left_beside_its_text():
    about = {"model": "m", "provider": "p", "sources": ["a.pdf"], "took": 0.2, "created_at": "now"}
    assert parts({"text": SAID, **about}) == (None, SAID)


@pytest.mark.parametrize(
    "value",
    [
        {"statusCode": 502, "body": "No"},
        ({"error": "No"}, 500),
        {"type": "error", "error": {"type": "overloaded_error"}, "request_id": "r1"},
        {"type": "error", "message": "No", "code": 429, "retry_after": 3},
        {"error": {"message": "No"}, "region": "eu", "tier": "free"},
        {"error": "invalid_grant", "error_description": "No", "error_uri": "/help"},
        {"timestamp": 1, "status": 500, "error": "No", "path": "/ask"},
        {"error": "No", "answer": None, "topic": "flights", "route": "search"},
        {"error": "No", "success": False, "region": "eu", "tier": "free"},
        {"result": {"error": "No"}},
        {"error": "No", "region": "eu", "tier": "free"},
        {"error": "The model did not reply.", "queue": "billing", "shard": 3, "tenant": "acme"},
        {"error": True, "stage": "rerank", "suggestion": "Ask later."},
        {"error": "Upstream timed out", "severity": "high", "component": "llm"},
        {"error": "Rate limit reached", "region": "eu"},
        {"type": "error", "message": "No", "region": "eu", "tier": "free"},
    ],
    ids=repr,
)
def test_an_error_is_a_failed_call(value):
    assert read_returned(value).status == "failed"
