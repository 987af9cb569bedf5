"""A request and its reply, recorded as they crossed the wire."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from oodguard import Trace
from oodguard.connectors import LoggedCall
from oodguard_connectors._formats.openai_batch import has_failed, reply_body
from oodguard_connectors._formats.reading import first, mapping

_STREAMS = ("response_sse", "response_ndjson", "response_events")
_FIELDS = frozenset({"request", "response", "model_id", *_STREAMS})
_REQUEST_MARKS = ("messages", "contents", "input", "prompt", "body")


class RecordingFormat:
    """`request`, and a JSON `response`, or one streamed as SSE, NDJSON or a list of events."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        if any(record.get(name) for name in _STREAMS):
            return True
        # With other columns it is a log of the user's own, and the row reader keeps them all.
        return (
            record.keys() <= _FIELDS
            and first(mapping(record.get("request")), *_REQUEST_MARKS) is not None
            and bool(mapping(record.get("response")))
        )

    def traces(self, record: Mapping[str, Any]) -> Iterator[Trace]:
        response = mapping(record.get("response"))
        is_batch_line = "custom_id" in response
        call = LoggedCall(
            reply=reply_body(response) if is_batch_line else response,
            stream=next(filter(None, map(record.get, _STREAMS)), None),
            no_prompt_hint="Record the request body under 'request'.",
            id=record.get("id"),
            time=first(record, "time", "timestamp"),
            model=record.get("model_id"),
            failed=is_batch_line and has_failed(response),
            session=first(record, "session", "session_id"),
            user=first(record, "user", "user_id"),
        )
        # A stream is often captured alone, and its reasoning and answer are still of use.
        yield (replace(call, request=record["request"]) if "request" in record else call).trace()
