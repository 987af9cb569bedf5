"""LiteLLM's standard logging payload, and the rows of its proxy's spend log."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from oodguard import Trace
from oodguard.connectors import LoggedCall, from_json
from oodguard_connectors._formats.reading import first, mapping, text

_OWN_FIELDS = (
    "call_type",
    "response_cost",
    "spend",
    "cache_hit",
    "model_group",
    "api_base",
    "hidden_params",
)
# Parts of the call types that ask a model for text, such as `acompletion` and `aresponses`.
_GENERATING = re.compile("completion|responses|messages|generate_content|pass_?through", re.I)
# What the spend log leaves in place of the middle of a long string.
_CUT = re.compile(r"\.\.\. \(litellm_truncated [^()]{0,400}\)(?: \.\.\.)?")


class LiteLLMFormat:
    def recognises(self, record: Mapping[str, Any]) -> bool:
        return (
            "startTime" in record
            and ("messages" in record or "proxy_server_request" in record)
            and any(name in record for name in _OWN_FIELDS)
        )

    def traces(self, record: Mapping[str, Any]) -> Iterator[Trace]:
        call_type = text(record.get("call_type"))
        if call_type and not _GENERATING.search(call_type):
            return
        metadata = mapping(record.get("metadata"))
        failed = text(record.get("status") or metadata.get("status")) == "failure"
        trace = LoggedCall(
            # The spend log leaves `messages` empty, and holds the whole request instead.
            request=from_json(record.get("messages")) or _proxied(record, metadata),
            reply=record.get("response"),
            no_prompt_hint="Unset turn_off_message_logging, or set store_prompts_in_spend_logs.",
            id=first(record, "id", "request_id"),
            time=record["startTime"],
            end_time=record.get("endTime"),
            model=record.get("model"),
            failed=failed,
            usage={n: record.get(n) or None for n in ("prompt_tokens", "completion_tokens")},
            # A failure, an answer from the cache and a model with no price are all logged at 0.
            cost=first(record, "response_cost", "spend") or None,
            tools=mapping(record.get("model_parameters")).get("tools"),
            session=record.get("session_id") or metadata.get("session_id"),
            user=record.get("end_user") or metadata.get("user_api_key_end_user_id"),
            tags={
                "trace_id": record.get("trace_id"),
                "cache_hit": "true" if record.get("cache_hit") in (True, "True", "true") else None,
            },
        ).trace()
        yield _without_cut_marks(trace)


def _without_cut_marks(trace: Trace) -> Trace:
    """The mark is a paragraph of LiteLLM's own, which would be scored as if it had been written."""
    cut: dict[str, Any] = {
        name: _CUT.sub(" … ", written)
        for name in ("prompt", "system", "reasoning", "answer")
        if (written := getattr(trace, name)) and _CUT.search(written)
    }
    if any(_CUT.search(message["content"]) for message in trace.history):
        cut["history"] = tuple(
            {**message, "content": _CUT.sub(" … ", message["content"])} for message in trace.history
        )
    return replace(trace, **cut, tags={**trace.tags, "truncated": "true"}) if cut else trace


def _proxied(record: Mapping[str, Any], metadata: Mapping[str, Any]) -> object:
    return record.get("proxy_server_request") or metadata.get("proxy_server_request")
