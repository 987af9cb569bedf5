"""A turn with no text is recorded as its own turn, by every way in, and without its bytes."""

import base64
import json

import pytest
from google.genai import types
from langchain_core.messages import AIMessage, HumanMessage

import oodguard
from oodguard._ingest.sources import read_records
from oodguard._sdk import outbox
from oodguard._trace.payloads.reply import read_reply
from oodguard._trace.payloads.request import read_request
from tests.sdk.support import only_trace, spool_text

PNG = b"\x89PNG\r\n" + bytes(range(200))
DATA = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{DATA}"
IMAGE = {"type": "image_url", "image_url": {"url": URL}}
EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def said(*parts, key="content"):
    return {"role": "user", key: list(parts)}


TURNS = {
    "openai": (said(IMAGE, IMAGE), "[image] [image]"),
    "openai with blank text": (said({"type": "text", "text": " "}, IMAGE), "[image]"),
    "openai audio": (said({"type": "input_audio", "input_audio": {"data": DATA}}), "[audio]"),
    "openai file": (said({"type": "file", "file": {"file_data": DATA}}), "[file]"),
    "responses": (said({"type": "input_image", "image_url": URL}), "[image]"),
    "responses file": (said({"type": "input_file", "file_id": "f1"}), "[file]"),
    "anthropic": (said({"type": "image", "source": {"data": DATA}}), "[image]"),
    "anthropic pdf": (said({"type": "document", "source": {"data": DATA}}), "[file]"),
    "bedrock": (said({"video": {"format": "mp4", "source": {"bytes": DATA}}}), "[video]"),
    "bedrock, cached and guarded": (
        said({"guardContent": {"image": {"source": {"bytes": DATA}}}}, {"cachePoint": {}}),
        "[image]",
    ),
    "qwen": (said({"image": URL}, {"audio": "a.wav"}), "[image] [audio]"),
    "vllm": (said({"type": "image_embeds", "image_embeds": DATA}), "[image]"),
    "gemini": (
        said({"inlineData": {"mimeType": "audio/wav", "data": DATA}}, key="parts"),
        "[audio]",
    ),
    "ollama": ({"role": "user", "content": "", "images": [DATA]}, "[image]"),
    "genai": (said({"type": "blob", "modality": "image", "content": DATA}, key="parts"), "[image]"),
    "vercel": (said({"type": "file", "mediaType": "image/png", "data": DATA}), "[image]"),
    "inlined": ({"role": "user", "content": f"What is {URL} ?"}, "What is [image] ?"),
}


def span(attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": pairs}]}]}]}


def read(record):
    [trace] = read_records([record], "a test")
    assert DATA not in repr(trace)
    return trace.prompt


@pytest.mark.parametrize("earlier", [[], EARLIER], ids=["first", "later"])
@pytest.mark.parametrize("name", TURNS)
def test_in_the_decorator_in_files_and_in_spans(name, earlier, home):
    turn, prompt = TURNS[name]
    messages = [*earlier, turn]
    oodguard.watch(lambda messages: "A cat.")(messages)
    outbox.close_all()
    assert only_trace().prompt == prompt
    assert DATA not in spool_text()
    assert read({"messages": messages, "answer": "A cat."}) == prompt
    assert read(span({"gen_ai.input.messages": json.dumps(messages)})) == prompt


@pytest.mark.parametrize(
    ("prefix", "last"),
    [
        ("gen_ai.prompt.{}.", {"content": json.dumps([IMAGE])}),
        ("llm.input_messages.{}.message.", {"content": json.dumps([IMAGE])}),
        ("llm.input_messages.{}.message.", {"contents.0.message_content.type": "image"}),
    ],
)
def test_in_flattened_attributes(prefix, last):
    messages = enumerate([*EARLIER, {"role": "user"} | last])
    flat = {
        prefix.format(n) + key: each for n, message in messages for key, each in message.items()
    }
    assert read(span(flat)) == "[image]"


def test_in_clients_own_objects():
    part = types.Part.from_bytes(data=PNG, mime_type="image/png")
    earlier = [types.UserContent("Hi"), types.ModelContent("Hello")]
    block = {"type": "image", "base64": DATA, "mime_type": "image/png"}
    for request in (
        {"contents": part},
        {"contents": [part]},
        {"contents": [*earlier, part]},
        {"contents": [*earlier, types.UserContent([part])]},
        {"contents": [types.File(uri="files/1", mime_type="image/png")]},
        [HumanMessage("Hi"), AIMessage("Hello"), HumanMessage([block])],
        {"prompt": "", "images": [DATA]},
        PNG,
    ):
        assert read_request(request).prompt == "[image]"


RESULT = {"type": "tool_result", "content": [IMAGE]}


@pytest.mark.parametrize(
    ("later", "prompt"),
    [
        ([said("Why?"), said(IMAGE)], "Why?"),
        ([said(RESULT)], "Hi"),
        ([said(RESULT, IMAGE)], "Hi"),
        ([said(IMAGE), {"role": "assistant", "content": None}, said(RESULT)], "[image]"),
        ([said()], "[empty]"),
        ([said(IMAGE), EARLIER[1], {"role": "user", "content": ""}], "[empty]"),
    ],
)
def test_where_a_turn_begins(later, prompt):
    assert read_request([*EARLIER, *later]).prompt == prompt


def test_a_reply_of_media_is_not_stored_and_is_no_empty_answer():
    drawn = {"candidates": [{"content": {"parts": [{"inlineData": {"data": DATA}}]}}]}
    spoken = {"choices": [{"message": {"content": None, "audio": {"data": DATA}}}]}
    assert (read_reply(drawn).answer, read_reply(spoken).answer) == (None, None)
    call = {"role": "assistant", "tool_calls": [{"name": "look", "args": {"at": URL}}]}
    assert read_reply(call).tool_calls[0]["arguments"] == '{"at": "[image]"}'
