"""Signs of reasoning that has lost its way.

None is unusual by itself, so they are no measure, and cost nothing until there is a risk model.
"""

import re

from oodguard._scoring.text.words import both_ends
from oodguard._trace.records import Trace

# These bound the time, and hold the last sentence or two, where reasoning states its result.
_CHARACTERS_READ = 4_000
_CONCLUSION_CHARACTERS = 200
# Enough letters to tell most words apart, and few enough to join their endings.
_STEM = 5
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_TERM = re.compile(r"[^\W\d]+|[^\w\s]")
_LONG_DECIMAL = re.compile(r"\d\.\d{3}")
_DOUBT = re.compile(
    r"\b(?:however|but|wait|actually|assum\w+|approximate\w*|round\w*|probably|maybe|perhaps|"
    r"seems?|unclear|mistake|incorrect|impossible|cannot|can't|not (?:possible|sure|given))\b"
)


def stems(text: str) -> set[str]:
    """The first letters of each word, and each punctuation mark or symbol.

    >>> sorted(stems("Assuming, as assumed: 2"))
    [':', 'as', 'assum']
    """
    return {term[:_STEM] for term in _TERM.findall(_normalized(text))}


def straying(trace: Trace) -> dict[str, float]:
    """By the names that stored models know them by."""
    if not trace.reasoning:
        return {}
    reasoning, said = _normalized(trace.reasoning), stems(trace.reasoning)
    given = _numbers(_normalized(trace.prompt))
    signs = {
        "reasoning_doubts": float(len(_DOUBT.findall(reasoning))),
        "reasoning_own_words": len(said - stems(trace.prompt)) / max(len(said), 1),
        "reasoning_long_decimals": float(bool(_LONG_DECIMAL.search(reasoning))),
        "reasoning_unused_numbers": len(given - _numbers(reasoning)) / max(len(given), 1),
    }
    if trace.answer:
        answer, ending = _normalized(trace.answer), reasoning[-_CONCLUSION_CHARACTERS:]
        stated = _numbers(answer)
        concluded = stated <= _numbers(ending) if stated else answer.strip(" .'\"") in ending
        signs["answer_concluded"] = float(concluded)
        signs["answer_in_prompt"] = float(bool(stated) and stated <= given)
    return signs


def _normalized(text: str) -> str:
    return both_ends(text, _CHARACTERS_READ).casefold().replace(",", "")


def _numbers(text: str) -> set[float]:
    return set(map(float, _NUMBER.findall(text)))
