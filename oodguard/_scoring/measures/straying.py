"""Signs of reasoning that has lost its way. None is unusual by itself, so only risk reads them."""

import re
from collections.abc import Sequence

import numpy as np

from oodguard._scoring.measures.base import Measure
from oodguard._scoring.measures.table import Columns
from oodguard._scoring.prompts.query import Query
from oodguard._scoring.text.words import both_ends
from oodguard._trace.records import Trace

_COLUMNS = (
    "reasoning_doubts",
    "reasoning_own_words",
    "reasoning_long_decimals",
    "reasoning_unused_numbers",
    "answer_concluded",
    "answer_in_prompt",
)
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


def _measure(_: None, queries: Sequence[Query]) -> Columns:
    signs = np.array([_signs(query.trace) for query in queries], dtype=float)
    return dict(zip(_COLUMNS, signs.T, strict=True))


def _signs(trace: Trace) -> tuple[float, ...]:
    reasoning, said = _normalized(trace.reasoning or ""), stems(trace.reasoning or "")
    given = _numbers(_normalized(trace.prompt))
    answer, ending = _normalized(trace.answer or ""), reasoning[-_CONCLUSION_CHARACTERS:]
    stated = _numbers(answer)
    concluded = stated <= _numbers(ending) if stated else answer.strip(" .'\"") in ending
    return (
        len(_DOUBT.findall(reasoning)),
        len(said - stems(trace.prompt)) / max(len(said), 1),
        bool(_LONG_DECIMAL.search(reasoning)),
        len(given - _numbers(reasoning)) / max(len(given), 1),
        concluded if trace.answer else np.nan,
        bool(stated) and stated <= given if trace.answer else np.nan,
    )


def _normalized(text: str) -> str:
    return both_ends(text, _CHARACTERS_READ).casefold().replace(",", "")


def _numbers(text: str) -> set[float]:
    return set(map(float, _NUMBER.findall(text)))


STRAYING = Measure(
    applies=lambda query: bool(query.trace.reasoning),
    fit=lambda queries: None,
    measure=_measure,
    columns=_COLUMNS,
    for_risk=_COLUMNS,
)
