"""Whether two answers say the same, compared as what they are: numbers, dates, JSON or text."""

import ast
import json
import math
import re
import warnings
from dataclasses import dataclass, replace
from datetime import date
from fractions import Fraction
from typing import Any

import dateutil.parser

from oodguard._scoring.text.units import UNITS
from oodguard._scoring.text.words import NO_WORD_BEFORE, word_count

_LONGEST_PARSED = 100_000
_LONGEST_SENTENCE = 300
# In a script without spaces, more characters than this are a phrase and no label.
_LONGEST_LABEL = 4
LEAD_IN = re.compile(
    r"\b(?:answer|antwort|réponse|respuesta|resposta|risposta|ответ)"
    r"(?: (?:is|ist|lautet|est|es|é|è)\b:?| ?:)|答案(?:[是为為][：:]?|[：:])|答えは",
    re.IGNORECASE,
)
_WRAPPERS = (
    ("```json", "```"),
    ("```", "```"),
    ("\\boxed{", "}"),
    ("\\text{", "}"),
    ("\\(", "\\)"),
    *((mark, mark) for mark in ("**", "`", "$")),
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d{1,30})\}\{(\d{1,30})\}")
_NUMBER = re.compile(
    rf"{NO_WORD_BEFORE}(?<!\.)(?P<sign>-?)[$€£¥]?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,40})(?:\.\d{1,40})?|\.\d{1,40})"
    r"(?:/(?P<over>[1-9]\d{0,29})|(?P<power>e[-+]?\d{1,3}))?(?!\d)(?P<percent> ?%| percent)?"
)
# Beside a number, which stands here as #, these change its value, bound it, hedge it or deny it.
_QUALIFIER = re.compile(
    r"""[\\^√π*+<>≤≥≠±×÷|\[\]{}]|n['’]t\b
    |\b(?:not|never|or|hundred|thousand|million|billion|trillion|dozen|half|pi|sqrt|k|m|bn)\b
    |\b(?:than|least|most|over|under|above|below|up\ to|minus|negative|twice|root\ of)\ \#
    |\#(?:[inxyz]|\ squared|\ cubed|\ ?[-/]\ ?[nxyz])\b|\b[nxyz]\ ?[-/]\ ?\#|[a-z]\(\#\)
    |\b(?:nicht|oder|pas|ou|não|не|или|million\w+|millones|milliard\w*|тысяч\w*|миллион\w*)\b
    |[不没沒非或万萬亿億千百半倍负負]|[大小多少高低][于於]|至[少多]|超[过過]|以[上下]|分之|ない|ません
    """,
    re.VERBOSE,
)
_CURRENCY = re.compile("[$€£¥]")
# Not 03/04/2026, which is March in some countries and April in others.
_DATE = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d\d?"
    r"|(?:[a-z]{3,6}day, )?(?:DAY (?:of )?MONTH|MONTH DAY),? \d{4}".replace(
        "DAY", r"\d\d?(?:st|nd|rd|th)?"
    ).replace("MONTH", r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"),
    re.IGNORECASE,
)
_CHOICE = re.compile(r"(?:option |choice )?(?:\(([a-z])\)|([a-z])(?:$|[).:] |\)$))")
_YES_OR_NO = re.compile(
    r"(yes|true|no|false)(?:$|[,.!;:] |(?=(?: or | and |/)(?:yes|true|no|false)$))"
)
_LABEL = r"(?:option |choice )?\(?\b[a-z]\b\)?"
_LABELS = re.compile(
    rf"(?:both |either )?{_LABEL}(?:(?:,? (?:or|and) | ?[,/&] ?|(?<=\)) ?){_LABEL})+"
)
_OR_LABEL = re.compile(r"\b(?:or|maybe|perhaps|possibly) (?:option |choice )?\(?([a-z])(?:\)|$)")
_OR_TRUTH = re.compile(
    r"(?:\b(?:or|maybe|perhaps) |^\w+\W+(?:and )?)(yes|true|no|false)(?:$|[,.!;])"
)
_RETRACTED = re.compile(r"^\S+ is(?:n't| not| wrong| incorrect)|\b(?:wait|i mean)[,.!]")
_WORD = re.compile(r"\w+(?:-\w+)*")


def same_answer(first: str, second: str) -> bool | None:
    """None where it takes a reader to tell, as with most free text.

    >>> same_answer("The answer is $1,250.00.", "1250"), same_answer("(B) Paris", "C")
    (True, False)
    >>> same_answer('{"a": 1, "b": [2]}', '{"b": [2.0], "a": 1}')
    True
    >>> same_answer("Reset it in Settings.", "Open Settings and reset it.") is None
    True
    """
    first, second = _unwrapped(first), _unwrapped(second)
    if first == second:
        return True
    if not first or not second:
        return False
    for compare in (_as_data, _as_dates, _as_numbers, _as_choices):
        if (same := compare(first, second)) is not None:
            return same
    return _as_text(first, second)


def _unwrapped(answer: str) -> str:
    text = answer.strip()
    if not text.startswith(("{", "[", "```")):
        text = LEAD_IN.split(text)[-1].strip() or text
    for opening, closing in _WRAPPERS * 2:
        text = text.removesuffix(".").removesuffix("。") or text
        if len(text) > len(opening + closing) and text.startswith(opening):
            inner = text[len(opening) :]
            text = inner.removesuffix(closing).strip() if inner.endswith(closing) else text
    return text


def _as_data(first: str, second: str) -> bool | None:
    """JSON, or the same in Python's spelling."""
    one, other = _data(first), _data(second)
    if one is None or other is None:
        value, bare = (other, first) if one is None else (one, second)
        is_series = isinstance(value, list | tuple | set)
        return False if is_series and _NUMBER.fullmatch(bare) else None
    try:
        return _same_data(one, other)
    except (RecursionError, OverflowError):
        return None


def _data(text: str) -> Any:
    if text[0] not in "[{(\"'" or len(text) > _LONGEST_PARSED:
        return None
    for parse in (json.loads, _python_literal):
        try:
            value = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
            continue
        return value if isinstance(value, dict | list | tuple | set | str) else None
    return None


def _python_literal(text: str) -> Any:
    if len(text) > 10 * _LONGEST_SENTENCE:
        return None
    with warnings.catch_warnings(action="ignore"):  # Odd escapes would be quoted in the log.
        return ast.literal_eval(text)


def _same_data(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same_data(one[k], other[k]) for k in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same_data, one, other))
    if isinstance(one, bool) or isinstance(other, bool):
        return one is other
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other)
    return bool(one == other)


def _as_dates(first: str, second: str) -> bool | None:
    one, other = _date(first), _date(second)
    return one == other if one and other else None


def _date(text: str) -> date | None:
    try:
        return dateutil.parser.parse(text).date() if _DATE.fullmatch(text) else None
    except ValueError:
        return None


@dataclass(frozen=True, slots=True)
class _Number:
    value: Fraction
    decimals: int | None
    """None for a fraction or a power of ten, which is exact."""
    percent: bool
    currency: frozenset[str]
    words: frozenset[str]
    """What stands around it: a unit, or a sentence."""


def _as_numbers(first: str, second: str) -> bool | None:
    one, other = _only_number(first), _only_number(second)
    if not one or not other:
        return None
    if one.words and other.words and one.words != other.words:
        return _in_two_units(one, other)
    if one.currency and other.currency and one.currency != other.currency:
        return False
    if one.percent != other.percent:
        share, plain = (one, other) if one.percent else (other, one)
        if share.value == plain.value * 100:
            return True
    return one.value == other.value or _rounds(one, other) or _rounds(other, one)


def _in_two_units(one: _Number, other: _Number) -> bool | None:
    """None where other words differ: two sentences may differ in more than their number."""
    ours, theirs = (UNITS.get(" ".join(a.words - b.words)) for a, b in ((one, other), (other, one)))
    if not ours or not theirs:
        return None
    if ours.dimension != theirs.dimension:  # 1 year may be 365 days, but is never 1 day.
        return False if one.value == other.value else None
    converted = replace(other, value=other.value * theirs.size / ours.size, decimals=None)
    back = replace(one, value=one.value * ours.size / theirs.size, decimals=None)
    return one.value == converted.value or _rounds(one, converted) or _rounds(other, back)


def _only_number(text: str) -> _Number | None:
    if len(text) > _LONGEST_SENTENCE:
        return None
    text = text.casefold().replace("−", "-").replace("\\%", "%").replace("\\$", "$")
    text = _LATEX_FRACTION.sub(r"\1/\2", text).replace("$-", "-$")
    if not (found := _NUMBER.search(text)):
        return None
    rest = f"{text[: found.start()].replace('#', '')}#{text[found.end() :]}"
    if _QUALIFIER.search(rest) or any(map(str.isdigit, rest)):
        return None
    digits = found["digits"].replace(",", "")
    value = Fraction(found["sign"] + digits + (found["power"] or "")) / int(found["over"] or 1)
    decimals = None if found["over"] or found["power"] else len(digits.partition(".")[2])
    currency, words = frozenset(_CURRENCY.findall(found[0])), frozenset(_WORD.findall(rest))
    return _Number(value, decimals, bool(found["percent"]), currency, words)


def _rounds(short: _Number, long: _Number) -> bool:
    """0.33 stands for 1/3 or 0.333333, but 3.12 is another answer than 3.121."""
    if (
        not short.decimals
        or short.decimals < 2
        or (long.decimals is not None and long.decimals < 6)
    ):
        return False
    return abs(short.value - long.value) <= min(
        Fraction(1, 2 * 10**short.decimals), abs(long.value) / 50
    )


def _as_choices(first: str, second: str) -> bool | None:
    for read in (_truths, _labels):
        one, other = (read(text[:_LONGEST_SENTENCE].casefold()) for text in (first, second))
        if one and other:
            retracted = any(
                _RETRACTED.search(t[:_LONGEST_SENTENCE].casefold()) for t in (first, second)
            )
            return None if retracted else one == other
    return None


def _truths(text: str) -> set[bool]:
    """Both, for an answer that hedges."""
    found = _YES_OR_NO.match(text)
    return (
        {word in ("yes", "true") for word in (found[1], *_OR_TRUTH.findall(text))}
        if found
        else set()
    )


def _labels(text: str) -> set[str]:
    """Every choice that it offers, but not those that it only discusses."""
    if _LABELS.fullmatch(text):
        return set(re.findall(r"\b[a-z]\b", text))
    found = _CHOICE.match(text)
    return {found[1] or found[2], *_OR_LABEL.findall(text)} if found else set()


def _as_text(first: str, second: str) -> bool | None:
    one, other = (
        " ".join(t.casefold().split()).lstrip("\"'").rstrip("\"'.!") for t in (first, second)
    )
    if one == other:
        return True
    # Two single words are labels. Anything longer may be a paraphrase, and 7 may be "seven".
    labels = _is_label(one) and _is_label(other)
    return False if labels and one[0].isdigit() == other[0].isdigit() else None


def _is_label(text: str) -> bool:
    longest = 1 if text[:1].isdigit() else _LONGEST_LABEL
    return _WORD.fullmatch(text) is not None and word_count(text) <= longest
