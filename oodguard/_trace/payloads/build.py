"""Joining a request and its reply into a trace."""

from typing import Any

from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.media import system_without_media, without_media
from oodguard._trace.payloads.request import Request
from oodguard._trace.records import Trace


def trace_fields(request: Request, reply: Reply) -> dict[str, Any]:
    """The fields of a `Trace` that a call itself tells, as JSON values. Some may be None."""
    fields: dict[str, Any] = {
        "prompt": without_media(request.prompt),
        "system": request.system and system_without_media(request.system),
        "reasoning": reply.reasoning,
        "reasoning_kind": reply.reasoning_kind,
        "answer": reply.answer and without_media(reply.answer),
        "model": reply.model or request.model,
        "finish_reason": reply.finish_reason,
        "status": reply.status,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "response_id": reply.id,
    }
    # Most calls have none of the rest, and each null would cost the spool time and room.
    if reply.tool_calls or reply.reasoning_tokens is not None or reply.cost is not None:
        fields["tool_calls"], fields["cost"] = reply.tool_calls, reply.cost
        fields["reasoning_tokens"] = reply.reasoning_tokens
    if reply.logprob_mean is not None:
        fields["logprob_mean"], fields["logprob_least"] = reply.logprob_mean, reply.logprob_least
    if request.history:
        fields["history"] = request.history
    if request.tools or request.passages or request.previous_response_id:
        fields["tools"], fields["passages"] = request.tools, request.passages
        fields["previous_response_id"] = request.previous_response_id
    return fields


def make_trace(request: Request, reply: Reply, **fields: Any) -> Trace:
    """A trace of the call. Any other field that is given, and is not None, wins."""
    given = {name: value for name, value in fields.items() if value is not None}
    return Trace(**trace_fields(request, reply) | given)
