"""Joining a request and its reply into a trace."""

from typing import Any

from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.request import Request
from oodguard._trace.records import Trace


def trace_fields(request: Request, reply: Reply) -> dict[str, Any]:
    """The fields of a `Trace` that a call itself tells, as JSON values."""
    return {
        "prompt": without_media(request.prompt),
        "system": request.system and without_media(request.system),
        "reasoning": reply.reasoning,
        "reasoning_kind": reply.reasoning_kind,
        "reasoning_tokens": reply.reasoning_tokens,
        "answer": reply.answer and without_media(reply.answer),
        "model": reply.model or request.model,
        "finish_reason": reply.finish_reason,
        "status": reply.status,
        "tool_calls": reply.tool_calls,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cost": reply.cost,
        "logprob_mean": reply.logprob_mean,
        "logprob_least": reply.logprob_least,
        "history": request.history,
        "tools": request.tools,
        "passages": request.passages,
        "response_id": reply.id,
        "previous_response_id": request.previous_response_id,
    }


def make_trace(request: Request, reply: Reply, **fields: Any) -> Trace:
    """A trace of the call. Any other field that is given, and is not None, wins."""
    given = {name: value for name, value in fields.items() if value is not None}
    return Trace(**trace_fields(request, reply) | given)
