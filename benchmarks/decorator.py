"""What the decorator adds to a call, beside tracers that carry the same content.

It is the part `calls` of `python -m benchmarks.sdk`.
"""

import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from inspect import isgeneratorfunction
from itertools import count
from types import GeneratorType
from typing import Any

# Most applications have it loaded, and the SDK then looks at each reply for a graph's state.
import langchain_core.messages  # noqa: F401
from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionMessage

import oodguard
from benchmarks.conversations import exchanges
from benchmarks.table import Row

Ask = Callable[..., Any]

REASONING = "From 9:40 to 12:40 is 180 minutes, and 25 more make 205. " * 8
POLICY = "".join(f"Rule {n}: ask for the booking; never guess a fare.\n" for n in range(400))
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": f"look_up_{n}",
            "description": "Finds a booking, and gives its flights, passengers and payments.",
            "parameters": {
                "type": "object",
                "properties": {
                    name: {"type": "string", "description": f"The {name}, as the user gave it."}
                    for name in ("booking", "surname", "date")
                },
                "required": ["booking"],
            },
        },
    }
    for n in range(14)
]
_chat_numbers = count()


def completion(answer: str) -> dict[str, Any]:
    message = {"role": "assistant", "reasoning_content": REASONING, "content": answer}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "reasoner",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": 31, "completion_tokens": 180, "total_tokens": 211},
    }


def words(answer: str) -> list[str]:
    return [f"{word} " for word in answer.split()]


def chunks(answer: str) -> list[ChatCompletionChunk]:
    whole = completion(answer) | {"object": "chat.completion.chunk"}
    deltas = [{"role": "assistant"}, *({"content": word} for word in words(answer))]
    parts: list[dict[str, Any]] = [
        *({"choices": [{"index": 0, "delta": delta}], "usage": None} for delta in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    ]
    return [ChatCompletionChunk.model_validate(whole | part) for part in parts]


@dataclass(frozen=True)
class Way:
    """One way to hold a chat. Unless it is text, the function takes messages."""

    reply: Callable[[str], object] = completion
    """What the function gives for an answer. A list is streamed."""
    kept: Callable[..., object] = dict
    """What the application makes of an answer for its history."""
    sent: Callable[[list[Any]], object] = lambda messages: messages
    system: str = "Be brief."
    beside: Mapping[str, object] = field(default_factory=dict)
    chats: int = 10
    at_once: bool = False
    """The chats take turns."""
    batch: int = 0
    """There is an export after so many calls. Else it is left to the tracer."""
    is_new: bool = False
    """The process has seen none of the earlier turns, as after a restart."""
    turns: tuple[int, ...] = (1, 200)


def _afresh(messages: list[Any]) -> object:
    return json.loads(json.dumps(messages))


WAYS = {
    "A chat": Way(),
    "Text in and out": Way(
        lambda answer: f"<think>{REASONING}</think>{answer}",
        sent=lambda messages: messages[-1]["content"],
        turns=(1,),
    ),
    "Parsed afresh": Way(sent=_afresh),
    "openai's objects": Way(
        lambda answer: ChatCompletion.model_validate(completion(answer)), ChatCompletionMessage
    ),
    "50 chats at once": Way(chats=50, at_once=True, turns=(200,)),
    "A 20 kB system prompt": Way(system=POLICY),
    "The same, parsed afresh": Way(system=POLICY, sent=_afresh),
    "A model named": Way(beside={"model": "reasoner"}, turns=(1,)),
    "A model and 14 tools named": Way(beside={"model": "reasoner", "tools": TOOLS}),
    "Exported after each call": Way(batch=1, chats=2),
    "10 at once, exported between turns": Way(batch=10, at_once=True),
    "New to the process": Way(is_new=True, chats=20, turns=(200,)),
    "A stream of text": Way(words),
    "A stream of openai's chunks": Way(chunks),
}
# Of each chat, so many first turns are timed, or the turns that lead up to a later one.
TIMED = 20


@dataclass(frozen=True)
class Tracer:
    decorate: Callable[[Ask], Ask]
    flush: Callable[[], object]


def opentelemetry(url: str) -> Tracer:
    """Written by hand, and so leaner than an instrumentor, which also rewrites each message."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint=f"{url}/v1/traces")))
    tracer = provider.get_tracer("benchmark")

    def decorate(function: Ask) -> Ask:
        def traced(messages: Any, **beside: Any) -> Any:
            with tracer.start_as_current_span("chat") as span:
                span.set_attribute("gen_ai.input.messages", _as_text(messages))
                for name, value in beside.items():
                    span.set_attribute(name, _as_text(value))
                reply = function(messages, **beside)
                span.set_attribute("gen_ai.output.messages", _as_text(reply))
                return reply

        def relayed(messages: Any) -> Iterator[Any]:
            with tracer.start_as_current_span("chat") as span:
                span.set_attribute("gen_ai.input.messages", _as_text(messages))
                whole = yield from _gathered(function(messages))
                span.set_attribute("gen_ai.output.messages", _as_text(whole))

        return relayed if isgeneratorfunction(function) else traced

    return Tracer(decorate, provider.force_flush)


_to_json = json.JSONEncoder(
    default=lambda kept: {"role": kept.role, "content": kept.content}
).encode


def _as_text(value: Any) -> str:
    if type(value) is str:
        return value
    return value.model_dump_json() if type(value) is ChatCompletion else _to_json(value)


def _gathered(stream: Iterable[Any]) -> Any:
    """Passes the chunks on, and returns what the SDK records of them."""
    said: list[str] = []
    thought: list[str] = []
    calls: list[object] = []
    facts: dict[str, object] = {}
    for chunk in stream:
        if isinstance(chunk, str):
            said.append(chunk)
        else:
            facts["id"], facts["model"] = chunk.id, chunk.model
            if chunk.usage:
                facts["usage"] = chunk.usage.model_dump()
            for choice in chunk.choices:
                delta = choice.delta
                if choice.finish_reason:
                    facts["finish_reason"] = choice.finish_reason
                if delta.content:
                    said.append(delta.content)
                if reasoning := delta.model_extra.get("reasoning_content"):
                    thought.append(reasoning)
                if delta.tool_calls:
                    calls += delta.tool_calls
        yield chunk
    whole = facts | {"content": "".join(said), "reasoning": "".join(thought), "tool_calls": calls}
    return whole if facts else whole["content"]


class _Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def sink() -> Iterator[str]:
    """Takes every export, in another process so that it costs the measured one nothing."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Sink) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.terminate()


class Chat:
    """It has had `done` turns. Each question is marked, so that no cache has met it."""

    def __init__(self, way: Way, done: int, place: int) -> None:
        self._way, self._name, self._place = way, next(_chat_numbers), place
        self._messages: list[Any] = [{"role": "system", "content": way.system}]
        for _ in range(done):
            self._messages.append(way.kept(role="assistant", content=self._asked()))

    def _asked(self) -> str:
        question, answer = exchanges()[self._place % len(exchanges())]
        self._place += 1
        self._messages.append({"role": "user", "content": f"{question} ({self._name})"})
        return answer

    def turn(self, ask: Ask, replies: list[object]) -> float:
        """Returns the seconds of CPU that the caller spent in the call."""
        answer = self._asked()
        replies.append(self._way.reply(answer))
        messages, beside = self._way.sent(self._messages), self._way.beside
        started = time.thread_time()
        if type(reply := ask(messages, **beside)) is GeneratorType:
            for _ in reply:
                pass
        seconds = time.thread_time() - started
        self._messages.append(self._way.kept(role="assistant", content=answer))
        return seconds


def one_round(tracer: Tracer, way: Way, turn: int) -> tuple[float, float]:
    """For each call, the caller's microseconds of CPU, and the whole process's with the export."""
    replies: list[Any] = []

    def answer(messages: Any) -> Any:
        return replies.pop()

    def offer(messages: Any, model: str, temperature: float = 1) -> Any:
        return replies.pop()

    def act(messages: Any, model: str, tools: object) -> Any:
        return replies.pop()

    def stream(messages: Any) -> Any:
        yield from replies.pop()

    function = (answer, offer, act)[len(way.beside)]
    ask = tracer.decorate(stream if type(way.reply("")) is list else function)
    if turn == 1:
        order = [Chat(way, 0, place) for place in range(way.chats * TIMED)]
    elif way.is_new:
        order = [Chat(way, turn - 1, place * turn) for place in range(way.chats)]
    else:
        chats = [Chat(way, turn - TIMED - 1, place * turn) for place in range(way.chats)]
        for chat in chats:  # The process has served its earlier turns.
            chat.turn(ask, replies)
        order = chats * TIMED if way.at_once else [chat for chat in chats for _ in range(TIMED)]
    tracer.flush()
    caller = flushing = 0.0
    elsewhere = time.thread_time() - time.process_time()
    for made, chat in enumerate(order, start=1):
        caller += chat.turn(ask, replies)
        if made % (way.batch or len(order)) == 0:
            flushing += _seconds(tracer.flush)
    elsewhere += time.process_time() - time.thread_time()
    return caller / len(order) * 1e6, (caller + flushing + elsewhere) / len(order) * 1e6


def _seconds(work: Callable[[], object]) -> float:
    started = time.thread_time()
    work()
    return time.thread_time() - started


def _flush() -> None:
    if not oodguard.flush(60):
        raise RuntimeError("The calls were not exported, so their time means nothing.")


def calls(rounds: int, only: str = "") -> Iterator[Row]:
    with sink() as url:
        os.environ["OODGUARD_URL"] = url
        sides = (
            Tracer(lambda function: function, lambda: None),
            Tracer(oodguard.watch, _flush),
            opentelemetry(url),
        )
        for name, way in WAYS.items():
            for turn in way.turns if only in name else ():
                times = [[one_round(side, way, turn) for side in sides] for _ in range(rounds)]
                yield _compared(f"{name}, turn {turn}", times)
        del os.environ["OODGUARD_URL"]


def _compared(measure: str, times: list[list[tuple[float, float]]]) -> Row:
    figures, met = [], True
    for clock in range(2):
        added = [
            (ours[clock] - bare[clock], peer[clock] - bare[clock]) for bare, ours, peer in times
        ]
        ratio = statistics.median(ours / peer for ours, peer in added)
        ours, peer = map(statistics.median, zip(*added, strict=True))
        figures.append(f"{ratio:.2f} ({ours:,.0f} against {peer:,.0f} µs)")
        met &= ratio <= 1
    return Row(measure, "; with the export, ".join(figures), "<= 1", met)
