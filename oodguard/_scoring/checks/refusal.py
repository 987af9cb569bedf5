"""The model declined the request or had no answer to it, or a provider's filter declined."""

import re
from functools import lru_cache

from oodguard._scoring.checks.declining import DECLINES, HAS_NO_ANSWER, TURNS
from oodguard._scoring.checks.endings import ending
from oodguard._scoring.text.words import estimated_tokens, sentences, word_count
from oodguard._trace.memo import holds_users_text
from oodguard._trace.records import Trace

DECLINED = "the model declined to answer"

# A refusal comes first, perhaps after an apology, and is brief. A long answer that opens with a
# caveat is an answer.
_OPENING = 300
_OPENING_SENTENCES = 3
# A longer reply has given some help, whatever it opens with.
_MOST_TOKENS = 300
# After "however", a referral or an offer of other help fits in this many words. More is an answer.
_LONGEST_REFERRAL = 25

_QUOTED = re.compile(r'"[^"]*"|“[^“”]*”|„[^„“”]*“|«[^«»]*»|「[^「」]*」')
_PLAIN = str.maketrans({"’": "'", "*": None})


def refusal(trace: Trace) -> str | None:
    if ending(trace) == "blocked":
        return f"the request was refused or blocked (finish reason {trace.finish_reason!r})"
    if not trace.answer or trace.tool_calls or estimated_tokens(trace.answer) > _MOST_TOKENS:
        return None
    return _in_the_words(trace.answer)


@holds_users_text
@lru_cache(maxsize=256)  # Measures ask this of a batch before the checks do.
def _in_the_words(answer: str) -> str | None:
    said = _own_words(answer)
    opening = "".join(sentences(said[:_OPENING])[:_OPENING_SENTENCES])
    if DECLINES.search(opening):
        return DECLINED
    if (lack := HAS_NO_ANSWER.search(opening)) and not _answers_anyway(said[lack.end() :]):
        return "the model said that it has no answer"
    return None


def _own_words(answer: str) -> str:
    """Words in quotation marks may be translated or drafted, unless the reply is JSON."""
    said = answer.strip().lower().translate(_PLAIN)
    return said if said.startswith(("{", "```json")) else _QUOTED.sub("", said)


def _answers_anyway(rest: str) -> bool:
    turn = TURNS.search(rest)
    return turn is not None and word_count(rest[turn.end() :]) > _LONGEST_REFERRAL
