"""Reading one span: what kind it is, and the model call or the supply that it records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import pydantic_core

from oodguard._core.copying import copy_with
from oodguard._ingest.otlp.conventions.openinference import MASK
from oodguard._ingest.otlp.conventions.registry import CONVENTIONS, find, stated
from oodguard._ingest.otlp.layers import CUT_REPLY
from oodguard._ingest.otlp.wire import Attributes, Record
from oodguard._ingest.rows.logged_call import LoggedCall, label, mapping
from oodguard._sdk.packing import INCOMPLETE_TAG
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.payloads.draft import arguments_text
from oodguard._trace.payloads.fields import as_json, count, dig, from_json, items, text
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.messages import content_of, role_of
from oodguard._trace.payloads.passages import read_passages
from oodguard._trace.records import Trace, past_limit

Kind = Literal["model", "tool", "retriever", "reranker", "other"]

_GENERATING = (
    *("llm", "generation", "chat", "chat_model", "completion", "text_completion", "response"),
    *("responses", "generate_content", "generate_content_stream", "anthropic_messages"),
)
_KINDS: dict[str, Kind] = dict.fromkeys(_GENERATING, "model")
# LiteLLM gives the name of its function, and its proxy calls the async ones: `acompletion`.
_KINDS |= {f"a{name}": "model" for name in _GENERATING}
_KINDS |= {"execute_tool": "tool", "tool": "tool", "reranker": "reranker"}
_KINDS |= {"retrieval": "retriever", "retriever": "retriever"}
# These carry much the same attributes as a model call. The list of operations is open.
_NO_CALL = re.compile(
    "agent|chain|workflow|task|prompt|parser|embed|rank|vector|memory|guardrail|evaluat|moderat"
    "|image|video|audio|speech|transcri|batch|count|tool|pending|^(?:span|event)$"
)
_MODEL_WORDS = frozenset({"model", "model_name", "model_id"})
_CALL_WORDS = frozenset(
    {"prompt", "prompts", "messages", "completion"}
    | {"prompt_tokens", "completion_tokens", "input_tokens", "output_tokens"}
)
_MARKS = ("gen_ai.prompt", "gen_ai.request.model", "llm.model_name")
_TOKENS = ("input_tokens", "output_tokens", "reasoning_tokens", "total_tokens")
_ERROR = (2, "2", "STATUS_CODE_ERROR")
# A message or a provider's body, by a key near its start, and not JSON that the model wrote.
_WRAPPED = re.compile(
    r'[\[\s]*\{.{0,1000}?"(?:role"\s*:\s*"(?:assistant|model)"|object"\s*:\s*"response"'
    r'|(?:parts|choices|candidates|generations)"\s*:\s*\[)',
    re.DOTALL,
)
_NO_PROMPT_HINT = (
    "Turn on content capture in the tracer (OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, "
    "TRACELOOP_TRACE_CONTENT or OPENINFERENCE_HIDE_INPUTS), and export its logs to /v1/logs."
)
_CUT = (
    "the tracer dropped the last messages, at its limit on a span's attributes. Raise "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."
)


def kind_of(attributes: Attributes) -> Kind:
    """A span that states no known kind is a model call if it looks like one in any way."""
    for _, word in stated(attributes, "kind"):
        if kind := _KINDS.get(word := text(word).lower()):
            return kind
        if _NO_CALL.search(word):
            return "other"
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if any(name in attributes for name in _MARKS) or find(attributes, "request"):
        return "model"
    words = {name.rpartition(".")[2] for name in attributes}
    return "model" if words & _MODEL_WORDS and words & _CALL_WORDS else "other"


def has_failed(span: Record) -> bool:
    return dig(span.fields, "status", "code") in _ERROR or bool(span.attributes.get("error.type"))


def service_of(record: Record) -> str | None:
    name = label(record.resource.get("service.name"))
    return None if name is None or name.startswith("unknown_service") else name


def logged_call(record: Record, **known: Any) -> LoggedCall:
    """All but the request."""
    attributes, has_ids = record.attributes, record.trace_id and record.span_id
    facts = ("system", "model", "finish_reason", "cost", "tools", "response_id", "session", "user")
    given = {fact: known[fact] if fact in known else find(attributes, fact) for fact in facts}
    given["session"] = given["session"] or (has_ids and f"{MADE_SESSION}{record.trace_id}")
    reply = find(attributes, "reply", "output")
    start = _start_of_cut(reply)
    return LoggedCall(
        reply=reply if start is None else _readable(start),
        usage={name: find(attributes, name) for name in _TOKENS},
        failed=has_failed(record),
        tags={
            "trace_id": record.trace_id,
            "span_id": record.span_id,
            "service": service_of(record),
            **({} if start is None else CUT_REPLY),
        },
        no_prompt_hint=_NO_PROMPT_HINT,
        **known | given,
    )


def _start_of_cut(reply: object) -> object:
    """What is there of a reply whose JSON ends early, at the tracer's limit on a value's length."""
    if isinstance(reply, str) and _WRAPPED.match(reply) and from_json(reply) is reply:
        with suppress(ValueError):
            return pydantic_core.from_json(reply, allow_partial="trailing-strings")
    return None


def _readable(start: object) -> dict[str, str | None] | None:
    """Only prose. Part of a tool's arguments, or of JSON, would look like the model's mistake."""
    said = LoggedCall(reply=start).trace()
    if not said.answer or said.answer.lstrip().startswith(("{", "[", "```")):
        return None
    return {"role": "assistant", "content": said.answer, "reasoning": said.reasoning}


def with_request(span: Record, call: LoggedCall) -> tuple[str, Trace]:
    """The call, after the name of its request's convention. Raises ValueError if none is read."""
    problem = None
    for convention, request, is_whole in _requests(span):
        try:
            trace = copy_with(call, request=request).trace()
        except ValueError as error:
            problem = problem or error
            if MASK in span.attributes.values():  # What was hidden is not taken from elsewhere.
                break
        else:
            if why := past_limit(trace):
                raise ValueError(why)
            if not is_whole or (trace.answer is None and _is_cut(span)):
                trace = replace(trace, tags={INCOMPLETE_TAG: "attributes", **trace.tags})
            return convention, trace
    raise problem or ValueError(f"the call has no user message with text. {_NO_PROMPT_HINT}")


def _requests(span: Record) -> Iterator[tuple[str, object, bool]]:
    """Each copy of the request, best first, and whether it is sure to be whole.

    A tracer keeps 128 attributes by default, and a long chat that is flattened takes more.
    """
    attributes = span.attributes
    copies = stated(attributes, "request", "input")
    prefix = _is_cut(span) and _flattened_under(attributes)
    if not prefix:
        yield from ((convention.name, request, True) for convention, request in copies)
        return
    (convention, flat), *others = [*copies] or [(CONVENTIONS[0], [])]
    for each, request in others:
        if isinstance(from_json(request), dict | list):  # Text may be only a part of it.
            yield each.name, request, True
    if convention.flattened == prefix and _may_lack_its_end(attributes, prefix, flat):
        raise ValueError(_CUT)
    yield convention.name, flat, convention.flattened != prefix


def _is_cut(span: Record) -> bool:
    return bool(count(span.fields.get("droppedAttributesCount")))


def _flattened_under(attributes: Attributes) -> str | None:
    prefixes = filter(None, (each.flattened for each in CONVENTIONS))
    return next((p for p in prefixes if any(name.startswith(p) for name in attributes)), None)


def _may_lack_its_end(attributes: Attributes, prefix: str, messages: object) -> bool:
    """Some SDKs drop the attributes that were set first, and others those set last."""
    last = mapping([None, *items(messages)][-1])
    if role_of(last) not in ("user", "tool") or not content_of(last):
        return True
    places = [name.removeprefix(prefix).partition(".")[0] for name in attributes]
    highest = max(filter(str.isdecimal, places), key=lambda place: (len(place), place))
    # At the end of what was kept, it is the last if the earliest were dropped.
    return places[0] == highest or (places[-1] == highest and "0" in places)


def supplied(span: Record, kind: Kind) -> dict[str, Any]:
    """What a tool's or a retriever's span says, by the fields of a Supply."""
    attributes = span.attributes
    if kind != "tool":
        written = from_json(find(attributes, "documents", "output"))
        found = read_passages(items(mapping(written).get("documents") or written))
        return {"kind": kind, "passages": tuple(each for each in found if each != MASK)}
    result, failed = find(attributes, "output"), has_failed(span)
    if failed and result is None:
        result = dig(span.fields, "status", "message") or attributes.get("error.type")
    name = span.name.removeprefix("execute_tool ").removesuffix(".tool")
    return {
        "kind": kind,
        "name": text(find(attributes, "tool_name")) or name,
        "call_id": text(find(attributes, "tool_call_id")),
        "arguments": arguments_text(as_json(find(attributes, "input"))),
        "result": without_media(as_json(result)),
        "error": failed,
    }
