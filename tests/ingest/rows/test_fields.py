import json
from datetime import UTC, datetime

import pytest

from oodguard import Trace
from oodguard._ingest.sources import read_records
from tests import seams
from tests.connectors.logs import lines, notes_on, outline, rows_in, write

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Why?"},
    {"role": "assistant", "content": "<think>Hm.</think>So."},
]
CHATTED = {"system": "Be brief.", "reasoning": "Hm.", "answer": "So."}
COMPLETION = {"model": "m", "choices": [{"message": {"content": "So."}, "finish_reason": "stop"}]}
COMPLETED = {"answer": "So.", "model": "m", "finish_reason": "stop"}


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        (
            {" QUERY ": "Why?", "Thinking": "Hm.", "Output": 18},
            {"reasoning": "Hm.", "answer": "18"},
        ),
        ({"input": "Why?", "conversationId": 7.0, "User ID": "u"}, {"session": "7", "user": "u"}),
        (
            {"prompt": None, "question": "Why?", "model": "N/A", "answer": "None"},
            {"answer": "None"},
        ),
        ({"prompt": "Why?", "is_correct": "Wrong", "gold": 4}, {"correct": False, "expected": "4"}),
        ({"prompt": "Why?", "usage": {"prompt_tokens": "1,200"}}, {"input_tokens": 1200}),
        ({"prompt": "Why?", "reasoning_tokens": "1.2E+02"}, {"reasoning_tokens": 120}),
        ({"prompt": "Why?", "status": 503}, {"status": "failed"}),
        ({"prompt": "Why?", "error": {"type": "timeout"}}, {"status": "failed"}),
        ({"prompt": "Why?", "tags": ["beta", "eu:de"]}, {"tags": {"beta": "true", "eu": "de"}}),
        ({"prompt": "Why?", "correct": "B"}, {"tags": {"correct": "B"}}),
        ({"prompt": "Why?", "time": 1.25}, {"tags": {"time": "1.25"}}),
        ({"prompt": "Why?", "api_key": "sk-1", "Unnamed: 0": 3, "essay": "x" * 201}, {}),
        (
            {"prompt": "Why?", "metadata": {"session_id": "s", "plan": "pro"}},
            {"session": "s", "tags": {"plan": "pro"}},
        ),
        (
            {"prompt": "Why?", "Date": "31 Jan 2026", "Time": "2:30 PM"},
            {"time": datetime(2026, 1, 31, 14, 30, tzinfo=UTC)},
        ),
        ({"prompt": "Why?", "answer": "", "output": "So."}, {"answer": "So."}),
        (
            {"messages": [{"role": "Customer", "content": "Why?"}, CHAT[2]], "system": "Be brief."},
            CHATTED,
        ),
        ({"messages": CHAT}, CHATTED),
        ({"messages": json.dumps(CHAT)}, CHATTED),
        ({"messages": repr(CHAT)}, CHATTED),
        (CHAT, CHATTED),
        ("Why?", {}),
        ({"input": {"question": "Why?"}, "output": {"answer": "So."}}, {"answer": "So."}),
        ({"prompt": "Why?", "response": COMPLETION}, COMPLETED),
        ({"prompt": "Why?", "response": json.dumps(COMPLETION)}, COMPLETED),
        (
            {"prompt": "Why?", "response": {"reasoning": "Hm.", "answer": 4}},
            {"reasoning": "Hm.", "answer": "4"},
        ),
        (
            {"prompt": "Why?", "response": "<think>Add them up.</think>It is 4.", "answer": "4"},
            {"reasoning": "Add them up.", "answer": "4"},
        ),
        (
            {"prompt": "Why?", "reasoning": ["One.", "Two."], "answer": "Yes. The answer is 4."},
            {"reasoning": "One.\nTwo.", "answer": "Yes. The answer is 4."},
        ),
    ],
    ids=lambda value: str(value)[:50],
)
def test_usual_names_and_spellings(record, fields):
    assert list(read_records([record], "test")) == [Trace(prompt="Why?", **fields)]


@pytest.mark.parametrize("prompt", ['{"question": "Why?"}', "  WHY?\t\n", "None", "[1, 2]"])
def test_a_prompt_keeps_the_form_that_the_format_axis_looks_at(prompt):
    assert outline(read_records([{"input": prompt}], "test")) == [prompt]


def test_an_instruction_and_its_input_are_one_prompt():
    records = [
        {"instruction": "Translate.", "input": "Hund"},
        {"instruction": "Sing.", "input": ""},
    ]
    assert outline(read_records(records, "test")) == ["Translate.\n\nHund", "Sing."]


def test_map_reaches_nested_values_and_beats_usual_names(tmp_path):
    row = {"call": {"Turns": ["Hi", "Why?"]}, "prompt": "v2", "answer": "4", "out": "5", "ts": "?"}
    path = write(tmp_path / "a", lines(row))
    field_map = ["prompt=call.turns[-1]", "expected=answer", "answer=out", "time="]
    assert rows_in(path, *field_map) == [Trace(prompt="Why?", expected="4", answer="5")]


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("text", "FIELD=COLUMN"),
        ("promt=text", "Did you mean prompt"),
        ("text=prompt", "--map prompt=text"),
        ("answer=reponse", "no column 'reponse'.*'prompt', 'text'"),
        ("date_order=european", "dmy"),
        ("encoding=klingon", "not an encoding"),
        ("timezone=Berlin", "not a time zone"),
    ],
)
def test_a_wrong_map_is_explained(pair, message, tmp_path):
    with seams.refused(message):
        rows_in(write(tmp_path / "a", "prompt,text\na,b\n"), pair)


def test_it_says_what_it_took_and_what_it_doubted(tmp_path):
    notes = notes_on(write(tmp_path / "a", "Question,answer,region,correct\na,b,eu,maybe\n"))
    assert "took prompt from 'Question', answer, tags from 'region', 'correct'" in notes
    assert "'correct' in line 2: 'maybe' is not true or false" in notes


def test_it_says_once_where_a_mapped_path_leads_nowhere(tmp_path):
    rows = [{"prompt": "a", "body": body} for body in ('{"why": "b"}', '{"why": "cut', "{}")]
    path = write(tmp_path / "a", "".join(json.dumps(row) + "\n" for row in rows))
    notes = notes_on(path, "reasoning=body.why")
    assert "found no 'body.why' in line 2, so such rows have no reasoning" in notes
    assert notes.count("found no") == 1
