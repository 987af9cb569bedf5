"""LangSmith's runs, from the SDK, the API or a bulk export."""

from collections.abc import Iterator, Mapping
from typing import Any

from oodguard import Trace
from oodguard.connectors import LoggedCall
from oodguard_connectors._formats.reading import first, items, mapping, text, traces_of_each

_OWN_FIELDS = ("trace_id", "dotted_order", "start_time", "parent_run_id")
_TYPES = ("llm", "chat_model", "chain", "tool", "retriever", "embedding", "prompt", "parser")


class LangSmithFormat:
    """A run with its children, or a page of runs from the old API or the new."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        if record.keys().isdisjoint(("run_type", "runs", "items")):
            return False
        return _is_run(record) or any(map(_is_run, _inner(record)))

    def traces(self, record: Mapping[str, Any]) -> Iterator[Trace]:
        runs = list(_runs(record))
        calls = [run for run in runs if _type(run) in ("llm", "chat_model")]
        # Feedback is usually left on the root, whose output the last call wrote.
        by_start = sorted(calls, key=lambda run: str(run.get("start_time")))
        last = {text(run.get("trace_id")): run for run in by_start}
        roots = (run for run in runs if text(run.get("id")) in last)
        inherited = {id(last[text(run.get("id"))]): _feedback(run) for run in roots}
        return traces_of_each(_call(run, inherited.get(id(run), {})) for run in calls)


def _is_run(record: Mapping[str, Any]) -> bool:
    # The new API writes types in capitals, and leaves out every field that was not selected.
    if text(record.get("run_type")).isupper() and "id" in record:
        return _type(record) in _TYPES
    return (
        _type(record) in _TYPES
        and "inputs" in record
        and any(name in record for name in _OWN_FIELDS)
    )


def _type(run: Mapping[str, Any]) -> str:
    return text(run.get("run_type")).lower()


def _inner(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    listed = map(mapping, items(first(record, "child_runs", "runs", "items")))
    return [mapping(each.get("root_run")) or each for each in listed]


def _runs(record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    waiting = [record]
    while waiting:
        run = waiting.pop()
        yield run
        waiting += reversed(_inner(run))


def _feedback(run: Mapping[str, Any]) -> Mapping[str, Any]:
    return mapping(run.get("feedback_stats"))


def _call(run: Mapping[str, Any], feedback: Mapping[str, Any]) -> LoggedCall:
    status = text(run.get("status")).lower()
    details = mapping(run.get("completion_token_details"))
    extra = mapping(run.get("extra"))
    metadata = mapping(extra.get("metadata") or run.get("metadata"))
    # The SDK's wrappers move a provider's usage here.
    usage = mapping(
        mapping(run.get("outputs")).get("usage_metadata") or metadata.get("usage_metadata")
    )
    return LoggedCall(
        request=run.get("inputs"),
        reply=run.get("outputs"),
        no_prompt_hint="Export or select the 'inputs' field, and unset LANGSMITH_HIDE_INPUTS.",
        id=run.get("id"),
        time=run.get("start_time"),
        end_time=run.get("end_time"),
        model=metadata.get("ls_model_name"),
        finish_reason=status if status in ("cancelled", "interrupted") else None,
        failed=status == "error" or text(run.get("error")).strip() not in ("", "null"),
        usage={
            "input_tokens": run.get("prompt_tokens") or usage.get("input_tokens"),
            "output_tokens": run.get("completion_tokens") or usage.get("output_tokens"),
            "reasoning_tokens": mapping(usage.get("output_token_details")).get("reasoning")
            or mapping(details.get("raw") or details).get("reasoning"),
        },
        cost=run.get("total_cost") or usage.get("total_cost"),
        tools=mapping(extra.get("invocation_params")).get("tools"),
        # The run's own `session_id` names the project, and no conversation.
        session=first(metadata, "thread_id", "session_id", "conversation_id")
        or run.get("thread_id"),
        scores={**feedback, **_feedback(run)},
        user=first(metadata, "user_id", "user"),
        tags={"trace_id": run.get("trace_id")},
    )
