"""How 0.1.0 read a reply, which still names its row.

A row with no id is known by its reading, and a log by its first rows. So one marker that has been
recognised since would make a whole log look new.
"""

import re
from collections.abc import Mapping

from oodguard._ingest.rows import values
from oodguard._trace.payloads.draft import Draft, Reply
from oodguard._trace.payloads.fields import first_text
from oodguard._trace.payloads.reply import read_into, read_provided
from oodguard._trace.payloads.split import REASONING_KEYS, is_cut_off, split_prose

_KEYS = (
    *("reasoning", "reason", "thinking", "think", "thought", "thoughts"),
    *("chain_of_thought", "steps"),
)
_TAGS = re.compile(
    r"</?(?:(?:seed:)?think|thinking|thought|reason|reasoning|scratchpad|(?:final_)?answer)>"
    r"|THINK\]|<\|channel\|>",
    re.IGNORECASE,
)
_ANSWER_KEY = re.compile(r'"(?:final[_ ])?answer"\s*:', re.IGNORECASE)
_REASONING_KEY = re.compile(rf'"(?:{"|".join(_KEYS).replace("_", "[_ ]")})"\s*:', re.IGNORECASE)
_LAST_ELEMENT = re.compile(r"</(response|output)>\Z", re.IGNORECASE)
_CUT_OFF = frozenset(
    {"length", "limit", "incomplete", "max_tokens", "max_output_tokens", "max_completion_tokens"}
    | {"max_len", "max_length", "max_new_tokens", "max_predicted_tokens_reached", "model_length"}
    | {"context_length_reached", "model_context_window_exceeded"}
    | {"error_limit", "time_limit", "token_limit"}
)


def as_first_read(cell: object, reply: Reply, finish_reason: str | None) -> Reply:
    """`reply` is today's reading of the cell, and `finish_reason` is from a column."""
    if isinstance(cell, Mapping | list | tuple):
        finish_reason = None  # Only text is split by what a column says.
    is_cut = is_cut_off(reply.finish_reason or finish_reason)
    if reply.finish_reason and isinstance(cell, Mapping) and _has_newer_finish(cell):
        reply = reply._replace(finish_reason=None)
    was_cut = (reply.finish_reason or finish_reason or "").lower() in _CUT_OFF
    if reply.reasoning is not None:
        return _as_first_split(cell, reply, was_cut=was_cut)
    is_unsplit = is_cut and not was_cut and reply.reasoning_kind == "none"
    if is_unsplit and (parts := split_prose(reply.answer or "")):
        reasoning, answer = map(str.strip, parts)
        return reply._replace(reasoning=reasoning, reasoning_kind="raw", answer=answer)
    return reply


def _has_newer_finish(cell: Mapping[str, object]) -> bool:
    """Beside an application's own answer, only `finish_reason` was read."""
    is_newer = not cell.get("finish_reason") and first_text(cell, "stop_reason", "completionReason")
    return bool(is_newer) and not read_provided(cell, Draft())


def _as_first_split(cell: object, reply: Reply, *, was_cut: bool) -> Reply:
    text = draft.answer.text() if read_into(draft := Draft(), cell) else values.text(cell)
    if draft.written_reasoning.text() and isinstance(cell, Mapping):
        if cell.keys().isdisjoint(REASONING_KEYS) or not cell.keys().isdisjoint(_KEYS):
            return reply
    elif text == reply.answer or (_ANSWER_KEY.search(text) and _REASONING_KEY.search(text)):
        return reply
    if _TAGS.search(text):
        closing = _LAST_ELEMENT.search(text[-20:])
        is_unwrapped = closing and not (reply.answer or "").endswith(closing[0])
        start = text.rfind(f"<{closing[1]}>") if closing and is_unwrapped else -1
        return reply._replace(answer=text[start:]) if start >= 0 else reply
    if draft.reasoning.text():
        return reply._replace(answer=text)
    parts = None if was_cut else split_prose(text)
    if parts:
        return reply._replace(reasoning=parts[0].strip(), answer=parts[1].strip())
    return reply._replace(reasoning=None, reasoning_kind="none", answer=text)
