"""What each provider's finish reason means."""

import re
from functools import lru_cache
from typing import Literal

Ending = Literal["normal", "limit", "blocked", "error", "aborted", "unknown"]

_SPELLINGS: dict[Ending, str] = {
    "normal": "stop stopped stop_sequence stop_word stop_string stop_token stop_criteria_met word "
    "end end_turn end_of_turn end_of_text eos eos_token eos_found endoftext natural normal "
    "finish finished complete completed done ok success succeeded idle load unload "
    "tool tool_call tool_calls tool_use function_call requires_action pause_turn compaction "
    # These say only that no reason was given.
    "none null unknown unspecified",
    "limit": "length limit incomplete truncated max_tokens max_output_tokens max_completion_tokens "
    "max_len max_length max_new_tokens max_predicted_tokens_reached model_length max_context "
    "context_length_reached model_context_window_exceeded error_limit time_limit token_limit "
    "max_messages reasoning_deadline_exceeded budget_exceeded too_many_tool_calls repetition "
    "continuation requires_continuation",
    "blocked": "blocklist content_filter content_filtered error_toxic escalation jailbreak "
    "guardrail_intervened image_prohibited_content image_recitation image_safety language "
    "model_armor prohibited_content pup_limited_disabled recitation refusal safety sensitive spii "
    "blocked_reason_unspecified",
    "error": "error failed other image_other no_image timeout server_timeout network_error "
    "insufficient_system_resource malformed_function_call malformed_model_output "
    "malformed_response malformed_tool_use missing_thought_signature schema_enforcement_failed "
    "unexpected_tool_call",
    "aborted": "abort aborted cancel canceled cancelled interrupted steered user_cancel",
}
_ENDINGS = {
    name.replace("_", ""): ending for ending, names in _SPELLINGS.items() for name in names.split()
}
# A reason that is in no list is read by its words: the first of these with a start of one.
_STEMS: dict[Ending, tuple[str, ...]] = {
    "aborted": ("abort", "cancel", "interrupt", "disconnect", "kill"),
    "blocked": ("block", "filter", "safety", "moderat", "prohibit", "refus", "censor", "violat"),
    "error": ("err", "fail", "exception", "crash", "malform", "invalid", "timeout", "overload"),
    "limit": ("max", "limit", "length", "trunc", "exceed", "exhaust", "overflow", "incomplete"),
}
_DONE = ("finish", "complet", "done")
_NOT = frozenset({"no", "not", "non", "without", "within", "under"})
# Logs hold enums as "FinishReason.STOP", "FINISH_REASON_STOP", "<Reason.STOP: 1>", "['stop']".
_CODE = re.compile(
    r"""(?:<(?=\w+\.)|\[?["'])?(?:\w{1,40}\.){0,3}(?:(?:finish|stop)?_?reason(?!ing)_?)?"""
    r"""([a-z][a-z_ -]{1,60})(?:["']\]?|: \S+>)?""",
    re.IGNORECASE,
)
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")
# LangChain joins the reasons of a stream's chunks, where a gateway states one twice: "stopstop".
_REPEATED = re.compile(r"(.+?)\1*")
_LONGEST = 80


def ending_of(finish_reason: str | None) -> Ending:
    """What is no code at all, such as the stop sequence that vLLM states, is a normal end.

    An unknown one is no sign of a fault: servers and applications name normal ends as they like.

    >>> ending_of("FinishReason.MAX_TOKENS"), ending_of("melted"), ending_of("</s>")
    ('limit', 'unknown', 'normal')
    """
    return _meaning(finish_reason) if finish_reason and len(finish_reason) <= _LONGEST else "normal"


@lru_cache(maxsize=256)
def _meaning(reason: str) -> Ending:
    if not (code := _CODE.fullmatch(reason.strip())):
        return "normal"
    words = [word.lower() for word in _WORD.findall(code[1])]
    if (whole := _REPEATED.fullmatch("".join(words))) and whole[1] in _ENDINGS:
        return _ENDINGS[whole[1]]
    if not _NOT.isdisjoint(words):  # `not_finished` is an early end, and `no_error` is none.
        return "limit" if words[0] == "not" and words[-1].startswith(_DONE) else "unknown"
    if words[0] in ("rate", "quota"):  # That limit refuses a call, and cuts no reply short.
        return "error"
    found = (name for name, stems in _STEMS.items() if any(x.startswith(stems) for x in words))
    return next(found, "unknown")
