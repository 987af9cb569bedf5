"""Streams that are no provider's plain deltas: totals, frames, and an application's own events."""

import gzip
import json
import random
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oodguard._trace.payloads.providers import openai_chat
from oodguard._trace.payloads.stream import ReplyStream

THOUGHTS, TOKENS = ["Zürich is ", "an hour ", "ahead."], ["It", " lands", " at\n\n", "ten ✈."]
WORK, SAID = "".join(THOUGHTS), "".join(TOKENS)
SO_FAR = list(accumulate(TOKENS))


def read(chunks):
    stream = ReplyStream()
    for chunk in chunks:
        stream.add(chunk)
    assert stream.reply() == stream.reply()
    return stream.reply()


def parts(chunks):
    reply = read(chunks)
    return reply.reasoning, reply.answer


def delta(**fields):
    return {"id": "c1", "choices": [{"delta": fields}]}


@dataclass
class Partial:
    rationale: str = ""
    arrival: str | None = None
    stops: list[str] = field(default_factory=list)


ANSWERS = {
    "so far": SO_FAR,
    "so far, repeated": ["", "", *SO_FAR[:2], *SO_FAR[1:], SAID],
    "so far, with a cursor": [f"{each}▌" for each in SO_FAR],
    "so far, after a status": ["Looking it up...", *SO_FAR],
    "so far, then a note": [*SO_FAR, "Done"],
    "so far, by letter": list(accumulate(SAID * 9))[: len(SAID)],
    "so far, in a field": [{"text": each} for each in SO_FAR],
    "so far, with sources": [(each, ["timetable.pdf"]) for each in SO_FAR],
    "so far, as a chat": [[("user", "When?"), ("assistant", each)] for each in SO_FAR],
    "so far, beside its delta": [
        {"delta": a, "text": b} for a, b in zip(TOKENS, SO_FAR, strict=True)
    ],
    "so far, from a provider": [delta(content=each) for each in SO_FAR],
    "so far, in pairs": [[["Hi", "Hello"], ["When?", each]] for each in SO_FAR],
    "whole, while the rest fills in": [{"answer": SAID}, {"answer": SAID, "confidence": 0.9}],
    "deltas, then an end": [*TOKENS, "[DONE]"],
    "deltas beside an id": [("c-17", each) for each in TOKENS],
    "deltas deep inside": [{"delta": {"message": {"content": {"text": each}}}} for each in TOKENS],
    "deltas, then the whole": [*TOKENS, SAID],
    "one chunk, then the whole": [{"text": SAID}, {"done": True, "text": SAID}],
    "one response, then the whole": [{"response": SAID}, {"done": True, "response": SAID}],
    "deltas, the last one done": [{"token": x, "done": x is TOKENS[-1]} for x in TOKENS],
    "a status, then the answer": ["Looking it up...", {"answer": SAID}],
    "a status, then a closing answer": ["Looking it up...", {"type": "final", "answer": SAID}],
    "deltas, then sources": [*TOKENS, {"sources": ["timetable.pdf"]}, {"message": "Done"}],
    "deltas under any name": [{"message": "Looking"}, *({"t": x, "by": "m"} for x in TOKENS)],
    "deltas of an answer": [{"input": "When?"}, *({"answer": each} for each in TOKENS)],
    "deltas with their kind": [("status", "Looking"), *(("token", each) for each in TOKENS)],
}
EVENTS = {
    "provider's": [
        *(delta(reasoning_content=each) for each in THOUGHTS),
        *(delta(content=each) for each in TOKENS),
    ],
    "typed": [
        {"type": "status", "content": "Looking it up"},
        *({"type": "reasoning", "content": each} for each in THOUGHTS),
        {"type": "tool_result", "content": "10:00"},
        *({"type": "token", "content": each} for each in TOKENS),
        {"type": "done", "content": SAID},
    ],
    "Vercel's": [
        {"type": "start"},
        *({"type": "reasoning-delta", "id": "r", "delta": each} for each in THOUGHTS),
        *({"type": "text-delta", "id": "t", "delta": each} for each in TOKENS),
        {"type": "finish"},
    ],
    "named by field": [
        {"stage": "search", "message": "Looking it up"},
        *({"reasoning": each} for each in THOUGHTS),
        *({"token": each} for each in TOKENS),
        {"done": True, "answer": SAID},
    ],
    "nested": [
        *({"event": "thinking", "data": {"text": each}} for each in THOUGHTS),
        *({"event": "chunk", "data": {"text": each}} for each in TOKENS),
    ],
    "so far": [
        *({"reasoning": each, "answer": ""} for each in accumulate(THOUGHTS)),
        *({"reasoning": WORK, "answer": each} for each in SO_FAR),
    ],
    "so far, any names": [
        *({"thought": each} for each in accumulate(THOUGHTS)),
        *({"thought": WORK, "arrival": each} for each in SO_FAR),
    ],
    "only at the end": [
        {"type": "progress", "message": "Looking it up"},
        {"type": "final", "reasoning": WORK, "answer": SAID},
    ],
}
FRAMINGS = {
    "SSE": lambda lines: "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"]),
    "SSE with more": lambda lines: (
        ": hello\r\n\r\n" + "".join(f"id: 1\r\nevent: message\r\ndata:{x}\r\n\r\n" for x in lines)
    ),
    "SSE relayed": lambda lines: "".join(f"data: {line}\n" for line in lines),
    "NDJSON": lambda lines: "".join(f"{line}\n" for line in lines),
    "JSON run together": "".join,
}


@pytest.mark.parametrize("name", ANSWERS)
def test_each_piece_counts_once(name):
    assert parts(ANSWERS[name]) == (None, SAID)


@pytest.mark.parametrize("name", EVENTS)
def test_events_are_told_apart_in_every_framing(name):
    lines = [json.dumps(each, ensure_ascii=False) for each in EVENTS[name]]
    assert parts(EVENTS[name]) == (WORK, SAID)
    for framing in FRAMINGS.values():
        body = framing(lines)
        assert parts([body]) == parts(body.splitlines()) == (WORK, SAID)
        assert parts(line.encode() for line in body.splitlines() if line) == (WORK, SAID)


@given(
    st.sampled_from(list(EVENTS)),
    st.sampled_from(list(FRAMINGS)),
    st.sampled_from([str, str.encode, lambda body: gzip.compress(body.encode())]),
    st.data(),
)
def test_a_framed_stream_may_be_cut_anywhere(name, framing, form, data):
    body = form(FRAMINGS[framing]([json.dumps(x, ensure_ascii=False) for x in EVENTS[name]]))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(body)), max_size=40)) | {0, len(body)})
    assert parts(body[start:stop] for start, stop in pairwise(cuts)) == (WORK, SAID)


@pytest.mark.parametrize(
    "frames",
    [
        [f"data: {each}\n\n" for each in TOKENS],
        [f"data: {json.dumps(each)}\n\n" for each in SO_FAR],
        ["".join(f"data: {line}\n" for line in each.split("\n")) + "\n" for each in TOKENS],
        [
            "event: sources\ndata: timetable.pdf\n\n",
            *(f"event: token\ndata: {each}\n\n" for each in TOKENS),
            "event: end\ndata: Bye\n\n",
        ],
        [*(f"0:{json.dumps(each)}\n" for each in TOKENS), 'd:{"finishReason":"stop"}\n'],
        [{"event": "message", "data": each} for each in TOKENS],
    ],
)
def test_frames_of_plain_text(frames):
    assert parts(frames) == (None, SAID)


@pytest.mark.parametrize(
    "pieces",
    [
        ["1", "12"],
        ["no", "no", "no"],
        ["I am sorry. "] * 100,
        ["!", "!!"] * 100,
        ["data", ": 1\nname", ": x"],
        ["id: 7\n", "name: x\n\n"],
        ['{"', "city", '": "Rome"}'],
        ['{"', 'a": 1}\n{"', 'a": 2}\n'],
        [":", ")"],
    ],
    ids=lambda pieces: repr(pieces[:3]),
)
def test_what_only_looks_like_totals_or_frames_is_joined(pieces):
    assert read(pieces).answer == "".join(pieces).strip()


@given(st.lists(st.sampled_from(["the", " the", " then", " ", "\n", ".", " 1", " 12"]), min_size=9))
def test_totals_and_deltas_of_any_text_agree(tokens):
    tokens = ["So", " far", *tokens, " end"]
    assert parts(accumulate(tokens)) == parts(tokens) == (None, "".join(tokens))


def test_an_object_that_fills_in_is_its_last_state_even_if_it_is_one_object():
    def states(partial):
        for partial.rationale in accumulate(THOUGHTS):
            yield partial
        for partial.arrival in SO_FAR:
            yield partial
        partial.stops.append("Faro")
        yield partial

    reasoning, answer = parts(states(Partial()))
    assert (reasoning, json.loads(answer)) == (WORK, {"arrival": SAID, "stops": ["Faro"]})


def test_totals_take_no_more_room_than_a_few_of_them():
    stream, said = ReplyStream(), "word " * 5000
    for stop in range(5, len(said) + 1, 5):
        stream.add(said[:stop])
        assert stream.size < 40 * len(said)
    assert stream.reply().answer == said.strip()


@pytest.mark.parametrize(
    "chunks",
    [
        [{"city": "Rome"}, {"city": "Faro"}],
        [{"type": "status", "content": "Looking it up"}, {"type": "status", "content": "Found"}],
        ['{"city": "Rome"}\n', '{"city": "Faro"}\n'],
        ["event: step\ndata: Looking it up\n\n"],
        [("It is ", None), ("late.", None), (None, "At "), (None, "ten.")],
        [b"text, and then ", b"\xfe\xff"],
        [gzip.compress(b" " * 2**25)],
    ],
)
def test_a_stream_with_no_reply_to_be_found_has_no_answer(chunks):
    assert read(chunks).answer is None


@pytest.mark.parametrize("last", ["event: error\ndata: Timeout\n\n", 'data: {"error": "Slow"}\n\n'])
def test_an_error_frame_fails_the_call_and_keeps_the_text(last):
    reply = read(["data: It lands\n\n", last])
    assert (reply.status, reply.answer) == ("failed", "It lands")


def test_an_error_is_a_field_of_an_object_that_fills_in_and_else_an_event():
    bug = {"error": "Off by one", "line": 7, "fix": "Use <="}
    reply = read([{"error": "Off"}, {"error": "Off by one", "line": 7}, bug])
    assert (reply.status, json.loads(reply.answer)) == ("ok", bug)
    assert read([bug]).status == read([{"token": "It"}, bug]).status == "failed"


def test_a_closing_answer_does_not_hide_the_reasoning_in_the_text():
    assert parts([f"<think>{WORK}</think>", *TOKENS, {"answer": SAID}]) == (WORK, SAID)


def test_a_torn_last_frame_is_left_out():
    assert read(['data: {"token": "It"}\n\n', 'data: {"tok']).answer == "It"


@pytest.mark.parametrize("seed", range(20))
def test_the_short_cut_for_chunks_changes_nothing(seed, monkeypatch):
    rng = random.Random(seed)
    call = {"index": 0, "function": {"name": "add", "arguments": "{}"}}
    extras = [
        *({name: "Hm "} for name in ("reasoning", "reasoning_content", "refusal", "thinking")),
        *({"content": each} for each in (None, "", [{"type": "text", "text": "Yes "}])),
        *({"tool_calls": [call]}, {"role": "assistant"}, {"reasoning": "So ", "content": None}),
    ]
    choices = [{"index": 1}, {"finish_reason": "length"}, {"logprobs": {"content": [-0.5]}}]
    bodies = [{"usage": {"prompt_tokens": 3}}, {"model": "n"}, {"error": "No"}, {"id": None}]

    def chunk(number):
        delta, choice, body = (
            rng.choice(each) if rng.random() < 0.15 else {} for each in (extras, choices, bodies)
        )
        choice = {"index": 0, "delta": {"content": f"w{number} "} | delta} | choice
        return {"id": "c", "created": 1, "model": "m", "choices": [choice]} | body

    chunks = [*map(chunk, range(40))]
    quickly = read(chunks)
    monkeypatch.setattr(openai_chat, "read_usual_chunk", lambda *_: False)
    assert read(chunks) == quickly
