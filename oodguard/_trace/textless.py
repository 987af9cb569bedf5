"""A trace that keeps its figures and labels, and none of its words."""

from dataclasses import replace

from oodguard._trace.records import Trace

NOT_KEPT = "[not kept]"
OBSERVED = "observed."
"""Starts the names of features that hold what the monitors measured in text that has gone."""
# A longer value is free text.
LONGEST_LABEL = 64
ROUTED_PROMPT_TAGS = {"mode": "oodguard.mode.prompt", "persona": "oodguard.persona.prompt"}
"""These hold a user's words, however short they are."""


def has_text(trace: Trace) -> bool:
    return trace.prompt != NOT_KEPT


def label_tags(trace: Trace) -> dict[str, str]:
    """The tags that are not free text."""
    return {
        name: value
        for name, value in trace.tags.items()
        if len(value) <= LONGEST_LABEL and name not in ROUTED_PROMPT_TAGS.values()
    }


def without_text(trace: Trace) -> Trace:
    """It still shows whether there was reasoning, an answer or a tool call."""
    return replace(
        trace,
        prompt=NOT_KEPT,
        reasoning=trace.reasoning and NOT_KEPT,
        answer=trace.answer and NOT_KEPT,
        system=None,
        context=None,
        expected=None,
        persona=trace.persona if len(trace.persona or "") <= LONGEST_LABEL else None,
        tool_calls=tuple({**call, "arguments": NOT_KEPT} for call in trace.tool_calls),
        tags=label_tags(trace),
    )
