"""A request and its reply, recorded as they crossed the wire."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from oodguard._trace.payloads.fields import first, from_json, items, text
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.wire import events_in
from oodguard._trace.records import Trace
from oodguard_connectors._formats.logged import LoggedCall, mapping
from oodguard_connectors._formats.openai_batch import has_failed, reply_body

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
        events = _events(record)
        response = mapping(record.get("response"))
        is_batch_line = "custom_id" in response
        trace = LoggedCall(
            # A stream is often captured alone, and its reasoning and answer are still of use.
            request=record.get("request", Request("")),
            reply=events or (reply_body(response) if is_batch_line else response),
            no_prompt_mend="Record the request body under 'request'.",
            id=record.get("id"),
            time=first(record, "time", "timestamp"),
            model=record.get("model_id"),
            failed=is_batch_line and has_failed(response),
            session=first(record, "session", "session_id"),
            user=first(record, "user", "user_id"),
        ).trace()
        broke_off = events and trace.status == "ok" and trace.finish_reason is None
        yield replace(trace, status="aborted") if broke_off else trace


def _events(record: Mapping[str, Any]) -> list[object]:
    if body := text(record.get("response_sse")) or text(record.get("response_ndjson")):
        return list(events_in(body))
    return list(items(from_json(record.get("response_events"))))
