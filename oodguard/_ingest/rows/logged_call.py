"""A call as another tool logged it, and its way into a trace."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from oodguard._ingest.rows import values
from oodguard._ingest.rows.bodies import reply_body, request_body
from oodguard._ingest.rows.times import parse_time
from oodguard._trace.payloads.build import make_trace
from oodguard._trace.payloads.draft import Draft, Reply
from oodguard._trace.payloads.fields import (
    amount,
    as_json,
    count,
    first,
    from_json,
    items,
    text,
    total,
)
from oodguard._trace.payloads.passages import read_passages
from oodguard._trace.payloads.providers.openai_chat import with_reasoning
from oodguard._trace.payloads.reply import read_into
from oodguard._trace.payloads.request import Request, read_request
from oodguard._trace.payloads.tools import read_tools
from oodguard._trace.payloads.wire import events_in
from oodguard._trace.records import Trace

_MASKS = frozenset(
    {"redacted-by-litellm", "__redacted__", "[redacted]", "<redacted>", "redacted", "[masked]"}
    | {"<fully masked due to failed mask function>"}
)
_LONGEST_MASK = max(map(len, _MASKS))
# A message that starts with this many masks is taken as masked, and not split further.
_MOST_MASKED_BLOCKS = 100
_MESSAGES_START = re.compile(r'\[{0,2}\s*\{\s*"(?:role|messages|choices)"')
_NOTHING: tuple[object, ...] = (None, "", "null", {}, [])
_NOT_ASKED = Request("")


@dataclass(frozen=True, slots=True, kw_only=True)
class LoggedCall:
    """Values as they stand in a record: of any type, and perhaps JSON in a string.

    What the reply itself says of its model, finish and counts wins over what is logged beside it.

    >>> call = LoggedCall(request='[{"role": "user", "content": "Why?"}]', reply="So.", id=7)
    >>> call.trace().prompt, call.trace().answer, call.trace().id
    ('Why?', 'So.', '7')
    """

    request: object = _NOT_ASKED
    """Text, messages or a request's body. Leave it out for a reply that was recorded alone."""
    reply: object = None
    """Text, a message or a provider's body."""
    stream: object = None
    """In place of `reply`: a list of events, or their text as SSE or NDJSON."""
    id: object = None
    time: object = None
    end_time: object = None
    system: str | None = None
    model: object = None
    finish_reason: object = None
    failed: bool = False
    usage: object = None
    """An object of token counts, such as `input_tokens`, `output_tokens`, `reasoning_tokens`."""
    cost: object = None
    tools: object = None
    """The definitions of those on offer, where they are logged beside the request."""
    passages: object = None
    response_id: object = None
    """The provider's id of the reply, where that is logged beside it."""
    scores: object = None
    """What evaluations made of the reply: names with numbers, or objects with both."""
    session: object = None
    user: object = None
    tags: Mapping[str, object] = field(default_factory=dict)
    no_prompt_hint: str = "Have the tool record prompts."
    """How to make this tool record prompts, for the error that says there is none."""

    def trace(self) -> Trace:
        """Raises ValueError if the prompt is absent or masked, or the time cannot be read."""
        request, events = self._request(), _events(self.stream)
        reply = self._reply(events or self.reply, text(self.model) or request.model)
        broke_off = events and reply.status == "ok" and reply.finish_reason is None
        system, start = self.system or request.system, _time_of(self.time)
        return make_trace(
            request._replace(system=None if _is_masked(system) else system),
            reply,
            id=label(self.id) or reply.id,
            time=start or _created(reply),
            latency=_latency(start, self.end_time),
            cost=amount(self.cost),
            tools=request.tools or read_tools([*map(from_json, items(from_json(self.tools)))]),
            passages=request.passages or read_passages(from_json(self.passages)),
            response_id=reply.id or label(self.response_id),
            status="aborted" if broke_off else None,
            scores=_scores(self.scores),
            session=label(self.session),
            user=label(self.user),
            tags={name: tag for name, value in self.tags.items() if (tag := label(value))},
        )

    def _request(self) -> Request:
        if isinstance(self.request, Request):
            return self.request
        value = request_body(self.request) or from_json(self.request)
        if _is_torn(value):
            raise ValueError(
                "the messages are not whole JSON. If the tracer cut them short, raise its limit "
                "on the length of a value."
            )
        try:
            request = None if value in _NOTHING else read_request(value)
        except ValueError:
            # A prompt may itself be data, such as the variables of a template.
            written = as_json(self.request)
            request = None if '"role"' in written or '"messages"' in written else Request(written)
        if request is None or not request.prompt.strip():
            raise ValueError(f"the call has no user message with text. {self.no_prompt_hint}")
        if _is_masked(request.prompt):
            raise ValueError(f"the prompt is masked. {self.no_prompt_hint}")
        return request

    def _reply(self, logged: object, model: str | None) -> Reply:
        draft = Draft()
        value = from_json(logged)
        if isinstance(value, str) and (body := reply_body(value)):
            logged = value = body
        recorded = (value not in _NOTHING or logged == "[]") and not _is_torn(value)
        if isinstance(logged, str) and not any(map(mapping, items(value) or [value])):
            value = logged  # A list that holds no message is what the model wrote.
        if recorded and not read_into(draft, value):
            draft.answer.add(as_json(logged))
        draft.failed |= self.failed
        draft.finish_reason = draft.finish_reason or text(self.finish_reason) or None
        for name, tokens in token_counts(mapping(self.usage)).items():
            if getattr(draft, name) is None:
                setattr(draft, name, tokens)
        reply = draft.reply(model)
        if _is_masked(reply.reasoning):
            reply = reply._replace(reasoning=None, reasoning_kind="hidden")
        return reply if recorded and not _is_masked(reply.answer) else reply._replace(answer=None)


def token_counts(usage: Mapping[str, Any]) -> dict[str, int | None]:
    """By the field of a trace.

    Langfuse takes cached and reasoning tokens out of `input` and `output`, to price them. Its
    OpenAI wrapper sends the provider's own counts, which include those.
    """

    def sum_of(side: str, *whole: str) -> int | None:
        parts = (value for name, value in usage.items() if text(name).startswith(f"{side}_"))
        return total(first(usage, *whole)) or total(usage.get(side), *parts)

    details = mapping(first(usage, "completion_tokens_details", "output_tokens_details"))
    reasoning = first(usage, "output_reasoning", "output_reasoning_tokens")
    reasoning = reasoning or first({**usage, **details}, "reasoning_tokens")
    given = sum_of("input", "prompt_tokens", "input_tokens")
    produced = sum_of("output", "completion_tokens", "output_tokens")
    return {
        "input_tokens": given,
        "output_tokens": with_reasoning(usage, given, produced, reasoning),
        "reasoning_tokens": count(reasoning),
    }


def mapping(value: object) -> Mapping[str, Any]:
    """An object that may be JSON in a string. Empty if it is neither."""
    value = from_json(value)
    return value if isinstance(value, Mapping) else {}


def label(value: object) -> str | None:
    """An id or a name as text."""
    if value is None or isinstance(value, (Mapping, list, bool)):
        return None
    return None if (written := str(value).strip()) in ("", "null") else written


def _scores(stated: object) -> dict[str, float] | None:
    try:
        return values.scores(stated) if stated else None
    except ValueError:  # Feedback is often only words.
        return None


def _events(stream: object) -> list[object]:
    parsed = from_json(stream)
    return list(
        events_in(stream) if isinstance(stream, str) and not items(parsed) else items(parsed)
    )


def _time_of(value: object) -> datetime | None:
    try:
        return None if value in _NOTHING else parse_time(value)
    except ValueError:
        # The row reader's own mends are --map options, which do not reach inside a format.
        raise ValueError(
            f"{str(value)[:60]!r} is not a certain time. Write it like 2026-01-31T14:30:00Z"
        ) from None


def _created(reply: Reply) -> datetime | None:
    """When the provider says it replied. Local servers often state 0, which is no time."""
    try:
        return _time_of(reply.created)
    except ValueError:
        return None


def _latency(start: datetime | None, end_time: object) -> float | None:
    """A call is worth keeping though its end is missing, unreadable or before its start."""
    try:
        end = _time_of(end_time)
    except ValueError:
        return None
    return (end - start).total_seconds() if start and end and start <= end else None


def _is_torn(value: object) -> bool:
    """Whether this is JSON messages that would not parse, and so no text that anyone wrote."""
    return isinstance(value, str) and _MESSAGES_START.match(value) is not None


def _is_masked(content: str | None) -> bool:
    """Each block of a message is masked on its own."""
    blocks = content.split("\n\n", _MOST_MASKED_BLOCKS)[:_MOST_MASKED_BLOCKS] if content else [""]
    return all(len(block) <= _LONGEST_MASK and block.lower() in _MASKS for block in blocks)
