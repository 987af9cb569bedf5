"""The whole of a call is kept, and a history that is sent again is written once."""

import copy
import json
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from openai.types.chat import ChatCompletion, ChatCompletionMessage
from pydantic import PrivateAttr

import oodguard
from oodguard import Assessment
from oodguard._ingest.spool import drain_spool
from oodguard._sdk import resent, segments, wire, writer
from oodguard._trace import memo
from oodguard._trace.payloads.request import read_request
from tests import seams
from tests.sdk.support import PATIENCE, drops, only_trace, spool_files, spool_text, take_all, traces

ask = oodguard.watch(lambda messages, tools=None: "an answer")
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds a secret."}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '"secret"'}}
COMPLETION = {"id": "r2", "object": "chat.completion", "created": 1, "model": "m", "choices": []}


def said(role, content):
    return {"role": role, "content": content}


def chat(turns, name="a", function=ask, window=None):
    """Yields after each call. No reply is in the history, so each text there counts once."""
    messages = []
    for turn in range(turns):
        messages.append(said("user", f"{name} asks {turn}"))
        function([said("system", f"Turn {turn}."), *messages[-window if window else 0 :]])
        messages.append(said("assistant", f"{name} hears {turn}. " + "So it is. " * 20))
        yield


def lengths(found):
    return [len(trace.history) for trace in found]


def test_a_step_keeps_its_history_tools_and_ids_under_the_mask():
    @oodguard.watch(mask=lambda text: text.replace("secret", "*"))
    def step(messages, tools, previous_response_id, documents):
        return COMPLETION | {"usage": {"cost": 0.002}}

    failed = {"type": "tool_result", "tool_use_id": "c1", "content": "no secret", "is_error": True}
    messages = [said("user", "A secret?"), {"role": "assistant", "tool_calls": [CALL]}]
    step([*messages, said("user", [failed])], TOOLS, "r1", [Document("One secret.")])
    trace = only_trace()
    assert [message["content"] for message in trace.history] == ["A *?", "", "no *"]
    assert (trace.history[-1]["name"], trace.history[-1]["error"]) == ("find", True)
    assert trace.tools == ({"name": "find", "description": "Finds a *."},)
    assert (trace.prompt, trace.passages, trace.cost) == ("A *?", ("One *.",), 0.002)
    assert (trace.previous_response_id, trace.response_id) == ("r1", "r2")
    assert "secret" not in spool_text()


def test_a_step_that_only_returns_results_is_a_trace():
    respond = oodguard.watch(lambda **request: "Sunny.")
    respond(
        input=[{"type": "function_call_output", "call_id": "c1", "output": "21 C"}],
        previous_response_id="r1",
    )
    assert (only_trace().history[0]["content"], only_trace().previous_response_id) == ("21 C", "r1")


def test_litellms_cost_is_read_from_its_private_attribute():
    class ModelResponse(ChatCompletion):
        _hidden_params: dict = PrivateAttr(default_factory=lambda: {"response_cost": 0.5})

    oodguard.watch(lambda prompt: ModelResponse(**COMPLETION))("Why?")
    assert only_trace().cost == 0.5


@pytest.mark.parametrize("name", ["passages", "contexts", "documents", "retrieved_contexts"])
def test_passages_come_from_an_argument_and_an_iterator_is_left_alone(name):
    answer = oodguard.watch(lambda question, **more: "".join(map(str, more[name])))
    answer("Why?", **{name: ["One.", (Document("Two."), 0.9), {"node": {"text": "Three."}}]})
    assert answer("Why?", **{name: iter(["One."])}) == "One."
    assert [trace.passages for trace in traces()] == [("One.", "Two.", "Three."), ()]


def test_passages_come_from_a_block_around_the_call_or_inside_it():
    @oodguard.watch
    def answer(question):
        with oodguard.context(passages=[Document("Inside.")]):
            return "an answer"

    with oodguard.context(passages=(found := ["Around."])):
        found.clear()
        ask("Why?")
    answer("Why?")
    ask("Why?")
    assert [trace.passages for trace in traces()] == [("Around.",), ("Inside.",), ()]


def test_documents_alone_are_the_prompt():
    oodguard.watch(lambda documents, style: "Short.")(["A long text."], 2)
    assert (only_trace().prompt, only_trace().passages) == ("A long text.", ())


@pytest.mark.parametrize(
    "earlier",
    [
        [["Hi", "Hello"]] * 8,
        [said("user", "Hi"), said("assistant", "Hello")] * 8 + [("user", "So?")],
    ],
)
def test_a_history_may_be_an_argument_beside_the_question(earlier):
    for _ in range(2):
        oodguard.watch(lambda message, history: "an answer")("So?", earlier)
    assert lengths(traces()) == [16, 16]


def test_what_was_sent_is_kept_though_the_function_changes_it():
    @oodguard.watch
    def stream(messages):
        messages[0]["content"] = "changed"
        messages[1]["tool_calls"].clear()
        messages.append(said("assistant", "added"))
        yield "an answer"

    messages = [said("user", "Hi"), {"role": "assistant", "tool_calls": [CALL]}, said("tool", "7")]
    expected = read_request(messages).history
    list(stream(messages))
    assert only_trace().history == expected


@dataclass
class Turn:
    role: str
    content: str


def _turn(rng, spelling):
    word, call_id = rng.choice(["yes", "no", f"word {rng.random()}"]), f"c{rng.randrange(3)}"
    call = copy.deepcopy(CALL) | {"id": call_id}
    result = said("tool", word) | {"tool_call_id": call_id}
    step = rng.random() < 0.4
    if spelling == "langchain":
        asked = AIMessage("", tool_calls=[{"name": "find", "args": {"q": word}, "id": call_id}])
        steps = [asked, ToolMessage(word, tool_call_id=call_id)]
        return steps if step else [AIMessage("OK"), HumanMessage(word)]
    if spelling == "objects":
        asked = ChatCompletionMessage(role="assistant", tool_calls=[call])
        return [asked, result] if step else [Turn("assistant", "OK"), Turn("user", word)]
    asked = {"role": "assistant", "tool_calls": [call]}
    return [asked, result] if step else [said("assistant", "OK"), said("user", word)]


def _edit(rng, messages):
    place = rng.randrange(1, len(messages))
    stored = messages[place] if isinstance(messages[place], dict) else vars(messages[place])
    match rng.randrange(7), stored.get("tool_calls"):
        case 0, [{"args": arguments}]:
            arguments["q"] = "edited"
        case 0, [{"function": function}]:
            function["arguments"] = "{}"
        case 0, [call]:
            call.function.arguments = "{}"
        case 1, _:
            stored["content"] = "edited"
        case 2, _:
            del messages[1:place]
        case 3, _:
            del messages[place + 1 :]
        case 4, _:
            messages.insert(place, said("system", "A reminder."))
        case 5, _:
            messages[:] = copy.deepcopy(messages)
        case _:
            messages[0] = said("system", f"It is {rng.random()}.")


@pytest.mark.parametrize("spelling", ["dicts", "objects", "langchain"])
@pytest.mark.parametrize("mask", [None, str.upper])
def test_however_histories_are_edited_each_call_has_its_own(spelling, mask, monkeypatch):
    monkeypatch.setattr(writer, "_SEGMENT_BYTES", 15_000)
    rng, expected = random.Random(0), []
    watched = oodguard.watch(mask=mask)(lambda messages: "an answer")
    chats = [[said("system", "Be brief."), said("user", "Hi")] for _ in range(3)]
    taken = []
    for turn in range(120):
        if turn > 60 and rng.random() < 0.7:  # From here on, as in a slow chat.
            taken += [oodguard.Trace.from_dict(record.body) for record in take_all()]
        messages = rng.choice(chats)
        if rng.random() < 0.3:
            _edit(rng, messages)
        messages += _turn(rng, spelling)
        watched(messages)
        request = read_request(messages)
        expected.append([request.prompt, request.system, request.history])
    found = [[trace.prompt, trace.system, trace.history] for trace in taken + traces()]
    assert json.dumps(found).upper() == json.dumps(expected).upper()
    assert not mask or "word" not in spool_text()
    assert len(taken) > 100


@pytest.mark.parametrize("window", [None, 21])
def test_each_message_is_written_once_among_chats_on_many_threads(window):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: list(chat(40, name, window=window)), "abcd"))
    assert spool_text().count(" hears ") == 4 * 39
    assert all(
        {message["content"][0] for message in trace.history} <= {trace.prompt[0]}
        for trace in traces()
    )
    assert max(lengths(traces())) == (window or 79) - 1


POLICY = "Never guess a fare; ask. " * 800


def test_a_long_system_prompt_is_masked_written_and_sent_once(workspace, server, monkeypatch):
    monkeypatch.setattr("oodguard._sdk.shipper._INTERVAL", PATIENCE)
    seen = []
    watched = oodguard.watch(mask=lambda text: seen.append(text) or text)(lambda messages: "So.")
    ask("Hi") and oodguard.flush(PATIENCE)
    systems = [POLICY, "Be brief.", POLICY + "!", f"{POLICY} data:image/png;base64,{'A' * 99}"] * 5
    for system in systems:
        watched(json.loads(json.dumps([said("system", system), said("user", "Why?")])))
    assert spool_text().count(POLICY) == sum(POLICY in text for text in seen) == 3
    assert oodguard.flush(PATIENCE)
    assert json.dumps(server.accepted).count(POLICY) == 3
    for body in server.accepted:
        assert seams.api_client(workspace).post("/v1/ingest", json=body).json()["rejected"] == 0
    expected = [*systems[:3], f"{POLICY} [image]"] * 5
    assert [trace.system for trace in seams.stored(workspace)] == [None, *expected]


def test_calls_say_so_where_the_line_with_their_system_prompt_is_lost():
    for question in "ab":
        ask([said("system", POLICY), said("user", question)])
    [path] = spool_files()
    path.write_bytes(b"#" + path.read_bytes()[1:])
    assert (only_trace().system, only_trace().tags) == (None, {"oodguard.incomplete": "system"})


def test_a_tool_whose_definition_is_edited_is_read_again():
    tools = copy.deepcopy(TOOLS)
    for description in ("One.", "One.", "Two."):
        tools[0]["function"]["description"] = description
        ask("Why?", tools)
    assert [trace.tools[0]["description"] for trace in traces()] == ["One.", "One.", "Two."]


def test_a_message_is_masked_once():
    seen = []
    list(chat(50, function=oodguard.watch(mask=lambda t: seen.append(t) or t)(lambda messages: "")))
    assert sum(" hears 10." in text for text in seen) == 1


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(memo, "_MOST_BYTES", 200_000)
    tracemalloc.start()
    for number in range(100):
        resent.transcribe([said("user", f"{number} {n} " + "x" * 5000) for n in range(12)])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 700_000


def test_damage_costs_later_calls_only_the_messages_of_the_line_that_is_lost():
    list(chat(6))
    path = spool_files()[-1]
    lines = path.read_bytes().splitlines(keepends=True)
    lines[2] = bytes(len(lines[2]))
    path.write_bytes(b"".join(lines))
    assert (lengths(traces()), drops()) == ([0, 2, 4, 6, 8], {"unreadable": 1})
    marked = [trace.tags.get("oodguard.incomplete") for trace in traces()]
    assert marked == [None, None, None, "history", "history"]


def test_a_segment_stands_alone_when_those_before_it_and_part_of_it_are_gone():
    turns = chat(9)
    for _ in range(4):
        next(turns)
    for path in spool_files():
        with segments.claim(path) as segment:
            segment.keep_only([])
    list(turns)
    with segments.claim(spool_files()[0]) as segment:
        segment.keep_only(segment.read()[2:])
    assert lengths(traces()) == [12, 14, 16]
    assert not any(trace.tags for trace in traces())


def test_a_call_that_the_spool_had_no_room_for_leaves_no_gap(monkeypatch):
    monkeypatch.setenv("OODGUARD_SPOOL_MB", "0.05")
    messages = [said("user", "Hi"), said("assistant", "Hello"), said("user", "So?")]
    for question in ("small", "x" * 100_000, "small"):
        messages[-1:] = [said("user", "And?"), said("assistant", "Yes."), said("user", question)]
        ask(messages)
    assert (lengths(traces()), drops()) == ([4, 8], {"spool_full": 1})


def test_a_history_that_is_too_large_loses_its_start_and_says_so(monkeypatch):
    monkeypatch.setattr(wire, "LARGEST_RECORD", 5000)
    ask([said(role, f"{n} " + "x" * 500) for n in range(8) for role in ("assistant", "user")])
    assert only_trace().history[-1]["content"].startswith("7 ")
    assert only_trace().tags == {"oodguard.incomplete": "history"}


def test_only_a_segment_that_an_older_worker_would_spoil_has_the_new_version():
    ask("Why?")
    ask("Why?", TOOLS)
    assert [path.suffixes[0] for path in spool_files()] == [".v1", ".v2"]


def test_the_server_is_sent_each_message_once_and_stores_what_the_worker_would(
    workspace, server, monkeypatch
):
    with_tools = oodguard.watch(app="sent")(lambda messages, tools=TOOLS: "an answer")
    with monkeypatch.context() as patch:
        patch.setattr("oodguard._sdk.shipper._INTERVAL", PATIENCE)
        with_tools("Hi") and oodguard.flush(PATIENCE)
        list(chat(20, function=with_tools))
        assert oodguard.flush(PATIENCE)
    assert json.dumps(server.accepted).count(" hears ") == 19
    for body in server.accepted:
        assert seams.api_client(workspace).post("/v1/ingest", json=body).json()["rejected"] == 0
    monkeypatch.delenv("OODGUARD_URL")
    list(chat(20, function=oodguard.watch(lambda messages, tools=TOOLS: "an answer")))
    drain_spool(workspace)
    sent, drained = (
        {trace.prompt: (trace.history, trace.tools) for trace in seams.stored(workspace, app)}
        for app in ("sent", "default")
    )
    assert sent.pop("Hi")
    assert sent == drained
    assert len(sent["a asks 19"][0]) == 38


@pytest.mark.parametrize("damage", [None, (b" hears", b"\0\0"), (b'"role"', b"role")])
def test_a_long_history_that_is_shipped_after_each_turn(workspace, server, monkeypatch, damage):
    monkeypatch.setattr("oodguard._sdk.shipper._INTERVAL", PATIENCE)
    client = seams.api_client(workspace)

    def relay(path, body):
        assert client.post(path, json=body).is_success

    server.respond = relay
    ask("Hi") and oodguard.flush(PATIENCE)
    for turn, _ in enumerate(chat(9, name='a,"history":{"add":[')):
        if damage and turn == 7:
            [path] = spool_files()
            path.write_bytes(path.read_bytes().replace(*damage, 1))
        assert oodguard.flush(PATIENCE)
    found = seams.stored(workspace)[1:]
    assert lengths(found) == [2 * turn for turn in range(9) if not (damage and turn == 7)]
    assert all(trace.history == found[-1].history[: len(trace.history)] for trace in found)
    assert [each["reason"] for each in server.received("drops")] == ["unreadable"] * bool(damage)


@pytest.mark.parametrize(
    "packed",
    [
        {"at": -1},
        {"add": [{"role": "user"}]},
        {"add": [[0, 1]]},
        {"base": 1, "add": [[0, 1], [0, 1]]},
        {"from": 5},
    ],
)
def test_the_server_sets_aside_a_row_that_is_packed_wrongly(workspace, packed):
    history = {"list": 1, "at": 0, "from": 0, "add": [said("user", "Hi")]}
    rows = [{"prompt": "a", "history": each} for each in (history, history | {"list": 2} | packed)]
    receipt = seams.api_client(workspace).post("/v1/ingest", json=rows).json()
    assert (receipt["added"], receipt["errors"][0]["row"]) == (1, 2)


def test_the_server_refuses_a_batch_that_names_a_long_text_without_end(workspace):
    rows = [{"prompt": "a", "system": {"shared": 1}}] * 3000
    rows[0] = {"prompt": "a", "system": {"shared": 1, "is": "x" * 100_000}}
    assert seams.api_client(workspace).post("/v1/ingest", json=rows).status_code == 422


def test_the_server_refuses_a_batch_that_unpacks_without_end(workspace):
    row = {"prompt": "a", "history": {"list": 1, "at": 10**12, "from": 0, "add": []}}
    assert seams.api_client(workspace).post("/v1/ingest", json=[row]).status_code == 422


def test_a_check_and_a_guard_see_the_history_and_the_passages(server):
    passed = Assessment(id=None, baseline=1, score=0, p_value=1, flagged=False).to_dict()
    server.respond = lambda path, body: (200, passed) if path == "/v1/check" else None
    messages = [said("user", "Two cities?"), said("assistant", "A, B"), said("user", "The second?")]
    guard = oodguard.watch(fallback=print, mask=str.upper, timeout=PATIENCE)
    with oodguard.context(passages=["On B."]):
        oodguard.check(messages, timeout=PATIENCE)
        guard(lambda messages: "an answer")(messages)
    bodies = [body for path, _, body in server.requests if path == "/v1/check"]
    found = [(body["history"][0]["content"], body["passages"]) for body in bodies]
    assert found == [("Two cities?", ["On B."]), ("TWO CITIES?", ["ON B."])]
