"""A call's messages, where they are sent as logs, apart from its span."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from oodguard._ingest.otlp.conventions import genai
from oodguard._ingest.otlp.conventions.registry import find
from oodguard._ingest.otlp.layers import fuller, has_reply
from oodguard._ingest.otlp.spans import kind_of, logged_call
from oodguard._ingest.otlp.wire import Attributes, Record
from oodguard._ingest.rows.logged_call import mapping
from oodguard._trace.payloads.fields import from_json, items
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.transcript import Transcript
from oodguard._trace.records import MOST_ITEMS, Trace

# What Google's instrumentations write when they are told to capture nothing.
_ELIDED = "<elided>"


def time_of(log: Record) -> int:
    return log.time("timeUnixNano", "observedTimeUnixNano")


def fields_in(log: Record) -> Attributes:
    """The convention has moved an event's fields from its body to its attributes."""
    body = log.body
    return {**log.attributes, **(mapping(body) or ({"content": body} if body else {}))}


def is_content(log: Record) -> bool:
    if log.name in genai.MESSAGE_EVENTS or log.name == genai.CHOICE:
        return fields_in(log).get("content") != _ELIDED
    said = fields_in(log) if log.name.startswith("gen_ai.") else log.attributes
    return (genai.INPUT in said or genai.OUTPUT in said) and kind_of(said) != "other"


def by_call(logs: Iterable[Record]) -> Iterator[list[Record]]:
    """Those of one span, which may enclose several calls. A request after a reply starts one."""
    call: list[Record] = []
    for log in sorted(logs, key=lambda log: (time_of(log), log.name == genai.CHOICE)):
        if call and log.name != genai.CHOICE and call[-1].name not in genai.MESSAGE_EVENTS:
            yield call
            call = []
        call.append(log)
    if call:
        yield call


def said_in(logs: Sequence[Record]) -> Trace | None:
    """As `Content.said`. Raises ValueError if it cannot be read."""
    content = genai.event_content((log.name, fields_in(log)) for log in logs)
    record = replace(logs[0], attributes={**logs[0].attributes, **content})
    if any(isinstance(each, float) for each in items(_first(content).get("content"))[:1]):
        return None  # OpenLLMetry logs an embedding as a choice.
    messages = from_json(find(content, "request", "input"))
    if isinstance(messages, str):
        raise ValueError("the messages are not whole JSON. Raise the limit on a value's length.")
    transcript = Transcript(items(messages))
    system = "\n\n".join(filter(None, transcript.system)) or None
    request = Request("", system, history=transcript.whole()[-MOST_ITEMS:])
    return replace(logged_call(record, time=time_of(logs[0]) or None), request=request).trace()


def _first(content: Attributes) -> Any:
    return mapping(next(iter(items(content.get(genai.OUTPUT))), None))


def call_of(pieces: Sequence[Trace]) -> Trace:
    """From what a call's logs said, in order. Its prompt is empty until they have one."""
    transcript = Transcript(message for piece in pieces for message in piece.history)
    whole = pieces[0]
    for piece in pieces[1:]:
        whole = fuller(whole, piece)
    system = "\n\n".join(filter(None, (piece.system for piece in pieces))) or None
    history = transcript.history()[-MOST_ITEMS:]
    return replace(whole, prompt=transcript.prompt(), history=history, system=system, latency=None)


def in_calls(pieces: Iterable[Trace]) -> list[list[Trace]]:
    """As `by_call`, for those that came in several exports."""
    calls: list[list[Trace]] = []
    for piece in pieces:
        if not calls or ((piece.history or piece.system) and has_reply(calls[-1][-1])):
            calls.append([])
        calls[-1].append(piece)
    return calls
