"""A trace that keeps its figures and labels, and none of its words."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from oodguard._trace.declaration import Label, rewritten
from oodguard._trace.memo import Memo
from oodguard._trace.records import FIELDS, TEXT_FIELDS, Trace, fields_holding

NOT_KEPT = "[not kept]"
# Room for a SHA-256 in hex. A longer value is taken for free text.
LONGEST_LABEL = 64
ROUTED_PROMPT_TAGS = {"mode": "oodguard.mode.prompt", "persona": "oodguard.persona.prompt"}
"""These hold a user's words, however short they are."""
_LABEL_FIELDS = fields_holding(Label)


def has_text(trace: Trace) -> bool:
    return trace.prompt != NOT_KEPT


def label_tags(trace: Trace) -> dict[str, str]:
    """The tags that are not free text."""
    return dict(_only_labels(trace.tags))


def without_text(trace: Trace) -> Trace:
    """It still shows whether there was reasoning, an answer or a tool call, and who spoke when."""
    kept: dict[str, Any] = {
        name: (_each_blanked if holds.shared else _blanked)(getattr(trace, name), holds.names)
        if holds.leaves_mark
        else FIELDS[name].absent
        for name, holds in TEXT_FIELDS.items()
    }
    kept |= {name: _only_labels(getattr(trace, name)) for name in _LABEL_FIELDS}
    kept["prompt"] = NOT_KEPT  # Even if it was empty, for `has_text`.
    return replace(trace, **kept)


def _blanked(value: Any, names: tuple[str, ...]) -> Any:
    return rewritten(value, lambda text: text and NOT_KEPT, names)


_each_blanked = Memo(_blanked)


def _only_labels(value: Any) -> Any:
    if isinstance(value, Mapping):
        worded = ROUTED_PROMPT_TAGS.values()
        return {k: v for k, v in value.items() if len(v) <= LONGEST_LABEL and k not in worded}
    return value if len(value or "") <= LONGEST_LABEL else None
