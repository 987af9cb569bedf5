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
# A log's own reason is normal if each of its words is: `final_answer`, but not `tool_denied`.
_HARMLESS = (
    "agent answer answered assistant call calls ended final found generation goal handoff hit "
    "matched message model naturally normally of reached reply resolved response run sequence "
    "string submit submitted successful successfully task text token turn user"
)
_NORMAL_WORDS = frozenset(f"{_SPELLINGS['normal']} {_HARMLESS}".split())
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
    return "normal" if _NORMAL_WORDS.issuperset(words) else "unknown"
