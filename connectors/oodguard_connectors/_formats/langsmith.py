"""LangSmith's runs, from the SDK, the API or a bulk export."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodguard import Trace
from oodguard.connectors import LoggedCall
from oodguard_connectors._formats.reading import first, items, mapping, text, traces_of_each

_OWN_FIELDS = ("trace_id", "dotted_order", "start_time", "parent_run_id")
_TYPES = ("llm", "chat_model", "chain", "tool", "retriever", "embedding", "prompt", "parser")


class LangSmithFormat:
    """A run with its children, or a page of runs from the API."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        return _is_run(record) or any(_is_run(mapping(run)) for run in items(record.get("runs")))

    def traces(self, record: Mapping[str, Any]) -> Iterator[Trace]:
        return traces_of_each(
            _call(run) for run in _runs(record) if run.get("run_type") in ("llm", "chat_model")
        )


def _is_run(record: Mapping[str, Any]) -> bool:
    return (
        record.get("run_type") in _TYPES
        and "inputs" in record
        and any(name in record for name in _OWN_FIELDS)
    )


def _runs(record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    waiting = [record]
    while waiting:
        run = waiting.pop()
        yield run
        waiting += map(mapping, reversed(items(first(run, "child_runs", "runs"))))


def _call(run: Mapping[str, Any]) -> LoggedCall:
    extra = mapping(run.get("extra"))
    metadata = mapping(extra.get("metadata"))
    # The SDK's wrappers move a provider's usage here.
    usage = mapping(
        mapping(run.get("outputs")).get("usage_metadata") or metadata.get("usage_metadata")
    )
    return LoggedCall(
        request=run.get("inputs"),
        reply=run.get("outputs"),
        no_prompt_hint="Export the 'inputs' field, and unset LANGSMITH_HIDE_INPUTS.",
        id=run.get("id"),
        time=run.get("start_time"),
        end_time=run.get("end_time"),
        model=metadata.get("ls_model_name"),
        failed=text(run.get("error")).strip() not in ("", "null"),
        usage={
            "input_tokens": run.get("prompt_tokens") or usage.get("input_tokens"),
            "output_tokens": run.get("completion_tokens") or usage.get("output_tokens"),
            "reasoning_tokens": mapping(usage.get("output_token_details")).get("reasoning")
            or mapping(run.get("completion_token_details")).get("reasoning"),
        },
        cost=run.get("total_cost") or usage.get("total_cost"),
        tools=mapping(extra.get("invocation_params")).get("tools"),
        # The run's own `session_id` names the project, and no conversation.
        session=first(metadata, "thread_id", "session_id", "conversation_id"),
        user=first(metadata, "user_id", "user"),
        tags={"trace_id": run.get("trace_id")},
    )
