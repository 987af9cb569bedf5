"""Reads a reply for signs that its reasoning has lost its way. Suspicion and risk share them.

Stored risk models name what these functions find, so they keep their meanings.
"""

import re

from oodguard._scoring.text.words import both_ends

# It holds the last sentence or two, where reasoning states its result.
_CONCLUSION_CHARACTERS = 200
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_PLAIN_NUMBER = re.compile(
    r"[$€£]?(-?)[$€£]?\d[\d,]{0,40}(\.\d{1,40}|/\d{1,40})?(?:%| [^\d]{1,30})?"
)
_LONG_DECIMAL = re.compile(r"\.(?<=\d\.)\d{3}")
_DOUBT = re.compile(
    r"\b(?:however|but|wait|actually|assum\w+|approximate\w*|round\w*|probably|maybe|perhaps|"
    r"seems?|unclear|mistake|incorrect|impossible|cannot|can't|not (?:possible|sure|given))\b"
)


def normalized(text: str) -> str:
    """What the functions below take: a bounded part, in lower case and without commas."""
    return both_ends(text).casefold().replace(",", "")


def numbers(text: str) -> set[float]:
    return set(map(float, _NUMBER.findall(text)))


def doubts(text: str) -> int:
    """
    >>> doubts("wait that seems wrong"), doubts("the waiter has butter")
    (2, 0)
    """
    return len(_DOUBT.findall(text))


def has_long_decimal(text: str) -> bool:
    return bool(_LONG_DECIMAL.search(text))


def unused_share(given: set[float], reasoning: str) -> float:
    return len(given - numbers(reasoning)) / len(given) if given else 0.0


def concludes(reasoning: str, answer: str) -> bool:
    """
    >>> concludes("so she has 12.0 left", "$12"), concludes("so she has 12 left", "21")
    (True, False)
    """
    ending, stated = reasoning[-_CONCLUSION_CHARACTERS:], numbers(answer)
    return stated <= numbers(ending) if stated else answer.strip(" .'\"") in ending


def answer_kind(answer: str | None) -> str:
    """
    >>> [answer_kind(each) for each in ("$1,200.00", "-3", "2.5 kg", "Paris", "")]
    ['whole', 'negative', 'fraction', 'text', 'none']
    """
    if not answer:
        return "none"
    if not (number := _PLAIN_NUMBER.fullmatch(answer.strip())):
        return "text"
    if number[1]:
        return "negative"
    return "fraction" if (number[2] or "").strip(".0") else "whole"
