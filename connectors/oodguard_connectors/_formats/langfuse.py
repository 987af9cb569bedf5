"""Langfuse's observations: camelCase from the API and the UI, snake_case from blob storage."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from oodguard import Trace
from oodguard.connectors import LoggedCall
from oodguard_connectors._formats.reading import first, items, mapping, text, traces_of_each

_TYPES = frozenset(
    {"GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR"}
    | {"EMBEDDING", "GUARDRAIL"}
)
_COST = ("totalCost", "total_cost", "calculatedTotalCost")
# Among the attributes of a span, which Langfuse keeps in the metadata.
_REASONING_TOKENS = re.compile(r"\.(?:usage|token_count)\.[\w.]{0,30}(?:reasoning|thoughts)")


class LangfuseFormat:
    """An observation, a page of them from the API, or a trace with its observations."""

    def recognises(self, record: Mapping[str, Any]) -> bool:
        return any(map(_is_observation, _observations(record)))

    def traces(self, record: Mapping[str, Any]) -> Iterator[Trace]:
        parent = mapping(record.get("trace")) or record
        calls = [each for each in _observations(record) if _type(each) == "GENERATION"]
        # A score of the whole trace goes to the call that ended it.
        last = max(reversed(calls), key=lambda each: str(each.get("startTime")), default=parent)
        scores: dict[str, list[Mapping[str, Any]]] = {}
        listed = () if _is_observation(record) else items(parent.get("scores"))
        for score in map(mapping, listed):
            if score.get("dataType") != "CATEGORICAL":  # Its number is only a category's code.
                of = text(score.get("observationId") or last.get("id"))
                scores.setdefault(of, []).append(score)
        return traces_of_each(_call(c, parent, scores.get(text(c.get("id")))) for c in calls)


def _observations(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    if _is_observation(record):
        return [record]
    inner = first(record, "observation", "observations", "data")
    return [each for each in items(inner) or [inner] if isinstance(each, Mapping)]


def _is_observation(record: Mapping[str, Any]) -> bool:
    return (
        _type(record) in _TYPES
        and ("traceId" in record or "trace_id" in record)
        and ("startTime" in record or "start_time" in record)
    )


def _type(observation: Mapping[str, Any]) -> str:
    return text(observation.get("type")).strip().upper()


def _call(observation: Mapping[str, Any], parent: Mapping[str, Any], scores: object) -> LoggedCall:
    usage = mapping(first(observation, "usageDetails", "usage_details", "usage"))
    # Langfuse states 0 for a model that it has no price for.
    costs = mapping(first(observation, "costDetails", "cost_details"))
    metadata = mapping(observation.get("metadata"))
    attributes = mapping(metadata.get("attributes"))
    reasoned = (n for name, n in attributes.items() if _REASONING_TOKENS.search(text(name)))
    return LoggedCall(
        request=observation.get("input"),
        reply=observation.get("output"),
        no_prompt_hint="Export the 'io' fields too, and check the SDK's mask function.",
        id=observation.get("id"),
        time=first(observation, "startTime", "start_time"),
        end_time=first(observation, "endTime", "end_time"),
        model=first(observation, "model", "providedModelName", "provided_model_name"),
        failed=observation.get("level") == "ERROR",
        usage={"reasoning_tokens": next(reasoned, None), **usage},
        cost=first(costs, "total") or first(observation, *_COST) or None,
        tools=attributes.get("gen_ai.tool.definitions") or metadata.get("tools"),
        scores=scores or observation.get("scores"),
        session=first(observation, "sessionId", "session_id") or parent.get("sessionId"),
        user=first(observation, "userId", "user_id") or parent.get("userId"),
        tags={"trace_id": first(observation, "traceId", "trace_id")},
    )
