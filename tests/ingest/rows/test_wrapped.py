"""A call is read without flags, however deep a logger, a platform or Python put it."""

import contextlib
import csv
import io
import json
import re
import shlex
from datetime import UTC, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oodguard import Trace
from oodguard._ingest.rows.calls import calls_of
from oodguard._ingest.rows.ids import content_of
from oodguard._ingest.rows.reprs import from_repr
from oodguard._trace.errors import InputError
from oodguard.connectors import BadRow, LoggedCall, MessageReader
from tests import seams
from tests.connectors.formats.samples import BEDROCK, LANGFUSE, MESSAGES, REQUEST, RESPONSE, TIME
from tests.connectors.logs import lines, rows_in, write
from tests.trace.shapes import damaged

STAMP = "2026-03-01T12:00:00Z"
CALL = {"question": "2 + 2?", "reasoning": "Add.", "answer": "4", "session_id": "s1"}
TEXT = json.dumps(CALL)
SENT, RETURNED = json.dumps(REQUEST), json.dumps(RESPONSE)


def table(*rows):
    written = io.StringIO()
    writer = csv.DictWriter(written, dict.fromkeys(name for row in rows for name in row))
    writer.writeheader()
    writer.writerows(rows)
    return written.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, *flags):
        rows = rows_in(write(tmp_path / "log", content), *flags)
        return [c for row in rows for c in (calls_of(row) if isinstance(row, Trace) else [row])]

    return read


def docker(said, **more):
    return {"log": said, "stream": "stdout", "time": STAMP} | more


LOGURU = {"level": {"name": "INFO"}, "time": {"repr": "", "timestamp": TIME.timestamp()}}
ENVELOPES = {
    "docker": lines(docker(f"{TEXT}\n")),
    "docker, with a logger's words": lines(docker(f"INFO:app:call {CALL!r}\n")),
    "fluent bit around docker": lines(
        {"kubernetes": {"pod": "a"}, "msg": json.dumps(docker(TEXT))}
    ),
    "filebeat": lines({"@timestamp": STAMP, "input": {"type": "log"}, "message": TEXT}),
    "cloudwatch table": table({"@timestamp": "2026-03-01 12:00:00.000", "@message": TEXT}),
    "cloudwatch events": json.dumps({"events": [{"timestamp": STAMP, "message": TEXT}]}, indent=1),
    "cloud logging": lines({"timestamp": STAMP, "textPayload": TEXT}),
    "loguru's extra": lines({"text": "call\n", "record": LOGURU | {"extra": CALL}}),
    "loguru's message": lines({"text": f"INFO - {TEXT}\n", "record": LOGURU | {"message": TEXT}}),
    "an object of any name": lines({"ts": STAMP, "event": {"llm_call": CALL}}),
    "the inner time wins": lines({"timestamp": 1e9, "log": json.dumps(CALL | {"ts": STAMP})}),
    "twice encoded": json.dumps(json.dumps(CALL | {"ts": STAMP})),
    "python's logging": f"Starting up\n2026-03-01 12:00:00,000 INFO app: {TEXT}\n",
    "in colour": lines(docker(f"\x1b[32mINFO {TEXT}\x1b[0m\n")),
    "a table with tabs": f"ts\tline\n{STAMP}\t{TEXT}\n",
    "lambda": f"{STAMP}\t8f5\tINFO\t{TEXT}\n",
    "compose": f"app-1  | {json.dumps(CALL | {'ts': STAMP})}\n",
    "kubernetes": f"{STAMP} stdout F {TEXT}\n",
}


@pytest.mark.parametrize("name", ENVELOPES)
def test_a_call_inside_an_envelope(read, name):
    [call] = read(ENVELOPES[name])
    assert (call.prompt, call.reasoning, call.answer) == ("2 + 2?", "Add.", "4")
    assert (call.time, call.session) == (TIME, "s1")
    assert "2 + 2?" not in json.dumps(call.tags)


@pytest.mark.parametrize("record", [BEDROCK, LANGFUSE, {"request": REQUEST, "response": RESPONSE}])
def test_a_format_inside_an_envelope(read, record):
    [call] = read(table({"@timestamp": STAMP, "@message": json.dumps(record)}))
    assert (call.system, call.prompt, call.answer, call.time) == ("Be brief.", "2 + 2?", "4", TIME)


def test_a_prompt_that_ends_with_json_does_not_make_its_file_a_log(read):
    said = 'Parse this: {"prompt": "a"}'
    for log, *flags in [("prompt\n",), ("text\n", "prompt=text"), ("", "prompt=1")]:
        assert [call.prompt for call in read(log + said, *flags)] == [said]


def test_a_call_that_was_cut_short_in_its_envelope_is_named_so(read):
    _, torn = read(lines(docker(f"{TEXT}\n"), docker(TEXT[:40])))
    assert "the JSON in 'log' is not valid" in torn.reason


def test_map_reaches_inside_an_envelope(read):
    log = lines(docker(json.dumps({"q": "Why?", "who": "ann"}) + "\n", host="h1"))
    [call] = read(log, "prompt=q", "user=log.who", "persona=host")
    assert (call.prompt, call.user, call.persona, call.time) == ("Why?", "ann", "h1", TIME)


def test_a_long_line_that_the_runtime_cut_up_is_one_call(read):
    whole = json.dumps(CALL | {"reasoning": "Add. " * 8000})
    *pieces, last = (whole[at : at + 2**14] for at in range(0, len(whole), 2**14))
    noise = docker("slow\n", stream="stderr")
    by_docker = lines(*map(docker, pieces), noise, docker(f"{last}\n"))
    by_cri = "".join(f"{STAMP} stdout P {p}\n" for p in pieces) + f"{STAMP} stdout F {last}\n"
    for log in (by_docker, by_cri):
        assert [len(c.reasoning) for c in read(log) if isinstance(c, Trace)] == [40_000]


@pytest.mark.parametrize(
    "other",
    [
        docker("server started\n"),
        docker(json.dumps({"db": {"query": "SELECT 1"}}) + "\n"),
        {"msg": "served", "http": {"request": {"path": "/"}, "response": {"status": 200}}},
    ],
)
def test_other_lines_of_a_log_are_no_calls(read, other):
    assert [type(row) for row in read(lines(docker(f"{TEXT}\n"), other))] == [Trace, BadRow]


def test_an_object_beside_many_rows_is_not_taken_for_the_call(read):
    report = {"example": CALL, "rows": [{"prompt": "a"}, {"prompt": "b"}]}
    assert [call.prompt for call in read(json.dumps(report))] == ["a", "b"]


def sse(*deltas):
    chunks = ({"choices": [{"delta": delta, "finish_reason": "stop"}]} for delta in deltas)
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)


@pytest.mark.parametrize(
    "row",
    [
        {"input": SENT, "output": RETURNED},
        {"prompt": json.dumps(SENT), "completion": json.dumps(RETURNED)},
        {"query": repr(REQUEST), "response": repr(RESPONSE)},
        {"input": SENT, "output": sse({"reasoning": "Add."}, {"content": "4"})},
        {"full_request": SENT, "full_response": RETURNED},
        {"request_payload": json.dumps([SENT]), "response_payload": json.dumps([RETURNED])},
        {"sent": json.dumps({"body": SENT}), "got": json.dumps({"code": 200, "body": RETURNED})},
    ],
)
def test_bodies_are_known_by_their_shape(read, row):
    for log in (table(row), lines(row)):
        [call] = read(log)
        assert (call.system, call.prompt) == ("Be brief.", "2 + 2?")
        assert (call.reasoning, call.answer, call.model) == ("Add.", "4", "m")


def test_a_platforms_own_name_for_the_time(read):
    row = {"logging_time": "2026-03-01 12:00:00 UTC", "full_request": REQUEST, "request_id": 7}
    [call] = read(lines({"latency_time": 1.5} | row))
    assert (call.id, call.time, call.prompt, call.answer) == ("7", TIME, "2 + 2?", None)


@pytest.mark.parametrize(
    "said",
    ['{"question": "Why?"}', "{'name': 'Ann'}", "x='a' y='b'", "Point(x=1)", '["a", "b"]'],
)
def test_a_prompt_or_an_answer_that_is_only_data_stays_as_it_is(read, said):
    [call] = read(table({"input": said, "output": said}))
    assert (call.prompt, call.answer) == (said, said)


def test_what_python_prints_of_the_clients_objects(read):
    from anthropic.types import Message
    from openai.types.chat import ChatCompletion

    messages = pytest.importorskip("langchain_core.messages")
    gemini = pytest.importorskip("google.genai.types")
    asked = [messages.SystemMessage("Be brief."), messages.HumanMessage("It's 2 + 2?")]
    blocks = [{"type": "thinking", "thinking": "Add."}, {"type": "text", "text": "4"}]
    parts = [{"text": "Add.\n", "thought": True}, {"text": "4", "thought_signature": b"\x01"}]
    candidate = {"content": {"role": "model", "parts": parts}, "finish_reason": "STOP"}
    replies = [
        ChatCompletion.construct(**RESPONSE),
        Message.construct(role="assistant", content=blocks, stop_reason="end_turn"),
        messages.AIMessage("4", additional_kwargs={"reasoning_content": "Add."}),
        gemini.GenerateContentResponse(candidates=[candidate]),
    ]
    rows = [{"input": asked, "output": spell(each)} for each in replies for spell in (repr, str)]
    read_as = [(c.system, c.prompt, c.reasoning, c.answer) for c in read(table(*rows))]
    assert read_as == [("Be brief.", "It's 2 + 2?", "Add.", "4")] * 8


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(DATA)
def test_a_repr_gives_back_its_data(data):
    assert from_repr(repr({"a": data})) == {"a": data}


def test_a_repr_runs_nothing(tmp_path):
    from_repr(f"{{'a': open({str(tmp_path / 'made')!r}, 'w').close()}}")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "written",
    [
        "System: Be brief.\nHuman: Hi\nAI: Hello.\nHuman: Why\nnot?",
        "system: Be brief.\n\nuser: Hi\n\nassistant: Hello.\n\nuser: Why\nnot?\n\nassistant: ",
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>"
        "assistant\nHello.<|im_end|>\n<|im_start|>user\nWhy\nnot?<|im_end|>\n<|im_start|>assistant\n",
        "<|begin_of_text|>"
        + "<|eot_id|>".join(
            f"<|start_header_id|>{role}<|end_header_id|>\n\n{said}"
            for role, said in zip(
                ("system", "user", "assistant", "user", "assistant"),
                ("Be brief.", "Hi", "Hello.", "Why\nnot?", ""),
                strict=True,
            )
        ),
    ],
)
def test_a_chat_that_was_flattened(read, written):
    [row] = read(table({"prompt": written, "answer": "So."}))
    logged = (LoggedCall(request=each).trace() for each in (written, {"prompts": [written]}))
    for call in (row, *logged):
        assert (call.system, call.prompt) == ("Be brief.", "Why\nnot?")
        assert [each["content"] for each in call.history] == ["Hi", "Hello."]


@pytest.mark.parametrize(
    "written",
    [
        "System: Windows 11\nUser: ann\nIt will not start.",
        "User: Hi.\nAssistant: Go away.\n\nWas that rude?",
        "Rate this.\nUser: Hi.\nAssistant: Hello.\nUser: Bye.",
        "Model: X1 Carbon",
        "<|im_start|> is what, exactly?",
    ],
)
def test_text_that_only_has_such_labels_is_the_prompt(read, written):
    assert [call.prompt for call in read(lines({"prompt": written}))] == [written]


def test_a_whole_conversation_as_text(read):
    calls = read(
        lines({"conversation": "\n\nHuman: Hi\n\nAssistant: Yes?\n\nHuman: Why\n\nAI: So"})
    )
    assert [(call.prompt, call.answer) for call in calls] == [("Hi", "Yes?"), ("Why", "So")]


def test_a_row_that_was_stored_unopened_is_not_stored_again(run, workspace, tmp_path):
    row = {"id": "1", "time": STAMP, "input": "Human: Why?", "output": "So."}
    as_it_was = Trace(id="1", time=TIME, prompt="Human: Why?", answer="So.").to_dict()
    for name, each in {"old": as_it_was, "log": row}.items():
        assert run("ingest", write(tmp_path / name, lines(each))).code == 0
    assert [call.prompt for call in seams.stored(workspace)] == ["Human: Why?"]
    assert [call.prompt for call in MessageReader().rows(lines(row), "inbox")] == ["Why?"]


def xai_rows(total):
    def usage(given, made):
        counts = {f"{given}_tokens": 3, f"{made}_tokens": 9, "total_tokens": total}
        return {"usage": counts | {f"{made}_tokens_details": {"reasoning_tokens": 7}}}

    said = {"role": "assistant", "content": "So."}
    chat = {"choices": [{"message": said, "finish_reason": "stop"}]} | usage("prompt", "completion")
    output = [said | {"type": "message"}]
    responses = {"object": "response", "output": output} | usage("input", "output")
    for reply in (chat, responses):
        yield {"ts": STAMP, "prompt": "Why?", "response": reply}
        yield {"request": {"prompt": "Why?"}, "response": reply}
    yield {"request": {"prompt": "Why?"}, "response_sse": f"data: {json.dumps(chat)}\n\n"}


@pytest.mark.parametrize("rows", [*zip(xai_rows(None), xai_rows(19), strict=True)])
def test_counting_xais_reasoning_gives_its_row_no_other_id(read, rows):
    """Without a total, the count is read as 0.1.0 read it."""
    [as_it_was], [today] = (read(lines(row)) for row in rows)
    assert (as_it_was.output_tokens, today.output_tokens) == (9, 16)
    assert content_of(as_it_was) == content_of(today)


def span(kind, number, **attributes):
    start = pd.Timestamp(STAMP) + pd.Timedelta(seconds=number)
    return {
        "name": kind.title(),
        "span_kind": kind,
        "parent_id": None if kind == "CHAIN" else "0" * 15 + "9",
        "start_time": start,
        "end_time": start + pd.Timedelta(milliseconds=500),
        "status_code": "OK",
        "context.span_id": f"{number:016x}",
        "context.trace_id": "ab" * 16,
    } | {f"attributes.{name.replace('__', '.')}": value for name, value in attributes.items()}


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_phoenixs_table_of_spans(read, kind):
    def listed(*messages):
        return [{f"message.{name}": value for name, value in each.items()} for each in messages]

    frame = pd.DataFrame(
        [
            span("RETRIEVER", 1, retrieval__documents=[{"document.content": "Sums add up."}]),
            span(
                "LLM",
                2,
                llm__input_messages=listed(*MESSAGES),
                llm__output_messages=listed({"role": "assistant", "content": "4"}),
                llm__token_count__prompt=3,
                llm__model_name="m",
                session__id="s1",
            ),
            span("CHAIN", 9, input__value="2 + 2?", output__value="4"),
        ]
    )
    write_as = {
        "csv": frame.to_csv,
        "jsonl": lambda: frame.to_json(orient="records", lines=True, date_format="iso"),
        "parquet": frame.to_parquet,
    }
    [call] = read(write_as[kind]())
    assert (call.system, call.prompt, call.answer, call.model) == ("Be brief.", "2 + 2?", "4", "m")
    assert (call.session, call.input_tokens, call.latency) == ("s1", 3, 0.5)
    assert (call.time, call.passages) == (datetime(2026, 3, 1, 12, 0, 2, 0, UTC), ("Sums add up.",))


@settings(max_examples=60)
@given(data=st.data())
def test_damaged_envelopes_give_rows_and_raise_nothing(data):
    spanned = {"span_kind": "LLM", "start_time": STAMP, "attributes": {"input": {"value": SENT}}}
    wrapped = [docker(TEXT), {"a": {"b": REQUEST, "c": [RETURNED]}}, {"input": REQUEST}, spanned]
    record = data.draw(damaged(data.draw(st.sampled_from(wrapped))))
    rows = MessageReader().rows(json.dumps(record).encode(), "inbox")
    assert all(isinstance(row, Trace | BadRow) for row in rows)


SHORT, LONG = "What is two and two?", "Two and two make four, as anyone can count. Anything else?"
NAMES = [
    *[("utterance", "bot_text"), ("user_text", "gen"), ("customer_msg", "agent_msg"), ("q", "a")],
    *[("text", "reply"), ("src", "text"), ("Frage", "Antwort"), ("col_a", "col_b")],
    *[("body", "question_response"), ("theQuestion", "theAnswer"), ("title", "message")],
]


def hinted(read, content):
    """What comes of doing as the refusal says, if it names columns."""
    with pytest.raises(InputError) as refusal:
        read(content)
    flags = re.search(r"--map .*", str(refusal.value))
    pairs = shlex.split(flags[0])[1::2] if flags else []
    if not pairs or pairs[0] in ("prompt=COLUMN", "prompt=NUMBER"):
        return None
    with contextlib.suppress(InputError):
        return read(content, *pairs)
    raise AssertionError(f"{pairs} is refused too")


@pytest.mark.parametrize(("asked", "replied"), NAMES)
def test_a_hint_never_leads_to_a_misread(read, asked, replied):
    for prompt, answer in [(SHORT, LONG), (LONG, SHORT)]:
        pairs = [(asked, prompt), (replied, answer)]
        for row in ({"n": 1, **dict(pairs)}, dict(reversed(pairs))):
            for log in (table(row), lines(row), lines({"x": row}), lines(docker(json.dumps(row)))):
                for call in hinted(read, log) or ():
                    assert call.prompt == prompt
                    assert call.answer in (answer, None)


@pytest.mark.parametrize(
    "log",
    [
        lines(docker("Listening on port 80\n")),
        lines({"level": "info", "message": "the server has started"}),
        lines({"role": "assistant", "text": LONG}),
        lines({"id": 1, "generated": LONG}),
        lines({"id": 1, "raw": RESPONSE}),
        f'"{SHORT}","{LONG}"\n"Why so?","Because it is."\n',
    ],
)
def test_no_column_is_suggested_where_none_is_evidently_the_prompt(read, log):
    assert hinted(read, log) is None


def test_an_evident_hint_reads_both_sides(read):
    [call] = hinted(read, lines(docker(json.dumps({"user_text": SHORT, "bot_text": LONG}))))
    assert (call.prompt, call.answer, call.time) == (SHORT, LONG, TIME)
