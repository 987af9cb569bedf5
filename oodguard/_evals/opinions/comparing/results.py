"""Finding the result in a reply, of the type that the other answer has."""

import json
import re
from collections.abc import Mapping
from typing import Any

from oodguard._scoring.text.answers import LEAD_IN, same_answer
from oodguard._scoring.text.words import NO_WORD_BEFORE, sentences

BRIEF = 200
"""Characters: a sentence or two."""

MATHS = re.compile(r"\$\$?([^$\n]{1,200})\$\$?|\\[(\[](.{1,200}?)\\[)\]]", re.DOTALL)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_BOLD = re.compile(r"\*\*([^*\n]{1,60})\*\*")
_CODE = re.compile(r"```\w*\n(.{1,2000}?)\n?```|`([^`\n]{1,500})`", re.DOTALL)
_NUMBER = re.compile(rf"{NO_WORD_BEFORE}(?<!\.)-?\d+(?:,\d{{3}})*(?:\.\d+)?(?:/\d+)?%?")
_SPELT = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve"),
)
_OWN_LABEL = re.compile(r"(?:[Oo]ption |[Cc]hoice )?\(?([A-Za-z])(?:$|[).:](?: |$))")
_CITED_LABEL = re.compile(r"(?:[Oo]ption|[Cc]hoice) \(?([A-Z])\b|\(([A-Z])\)|\*\*([A-Z])[.):*]")
# A result stands at the end of a reply, or else at its start.
_END = 2_000
# Characters that leave room for "(A) or (D)", and none for a reason.
_HEDGE = 30


def stated(reply: str) -> str:
    r"""What it marks as its result, or else all of it.

    >>> stated(r"So it is \boxed{\frac{1}{2}} of the cake."), stated("Add up.\n**Answer:** 7")
    ('\\frac{1}{2}', '7')
    """
    text, end = reply.strip(), reply[-_END:]
    if text.startswith(("{", "[", "```", "'", '"')):
        return text
    if boxed := _BOXED.findall(end):
        text = boxed[-1]
    elif len(parts := LEAD_IN.split(end)) > 1:
        line = parts[-1].strip("*: \n").partition("\n\n")[0]
        if len(first := opening(line).strip()) <= _HEDGE and first.endswith("."):
            line = first if numbers_in(first) and "\n2. " not in line else line
        text = line if 0 < len(line) <= BRIEF else text
    if wrapped := _BOLD.fullmatch(text.removesuffix(".")) or MATHS.fullmatch(text.rstrip(".*")):
        text = "".join(wrapped.groups("")).strip()
    spelt = text.casefold().removesuffix(".")
    return str(_SPELT.index(spelt)) if spelt in _SPELT else text


def opening(text: str) -> str:
    return next(iter(sentences(text[:_END])), "")


def closing(text: str) -> str:
    """Its last sentence, or the formula that is set apart at its end."""
    end = text[-_END:].rstrip()
    if end.endswith("\\]") and "\\[" in end:
        return end[end.rindex("\\[") :]
    return next(reversed(sentences(end)), "")


def numbers_in(text: str) -> list[str]:
    return [number.replace(",", "") for number in _NUMBER.findall(text.replace("\\", ""))]


def number_in(reply: str, question: str) -> str | None:
    """The one that a worked reply comes to: in bold, or last. Numbers of the question give way.

    >>> number_in("Each day 9 * 2 = 18. So she makes $126 in 7 days.", "What does she make in 7?")
    '126'
    """
    end = reply[-_END:]
    last = next((each for each in reversed(sentences(end)) if _NUMBER.search(each)), "")
    bold = [each for each in _BOLD.findall(end) if len(numbers_in(each)) == 1]
    bold = [each for each in bold if each in last or each in opening(reply)]
    bold = [each for each in bold if not each.lower().startswith("step")]
    worked, equals, result = (bold[-1] if bold else last).rpartition("=")
    found = numbers_in(result) or numbers_in(worked)
    if equals and numbers_in(result):
        return found[0]
    given = set(numbers_in(question[-_END:]))
    return next(reversed([each for each in found if each not in given] or found), None)


def choice_in(reply: str, options: Mapping[str, str]) -> str | None:
    """The label of the one option that it names, by label or by its words."""
    if len(reply) <= _HEDGE and len({*_CITED_LABEL.findall(reply)}) > 1:
        return None
    if (own := _OWN_LABEL.match(reply)) and own[1].upper() in options:
        return own[1].upper()
    exact = [label for label, words in options.items() if same_answer(reply, words)]
    for part in (closing(reply), opening(reply)):
        cited = {"".join(groups) for groups in _CITED_LABEL.findall(part)} & options.keys()
        quoted = {label for label, words in options.items() if mentions(part, words)}
        if len(named := set(exact) or cited or quoted) == 1:
            return named.pop()
    return None


def json_in(reply: str) -> Any:
    """The object, or list of objects or texts, that it is or has in a fence, if any."""
    fenced = reply.partition("```")[2].partition("```")[0].removeprefix("json")
    for text in (reply, fenced):
        try:
            value = json.loads(text, parse_constant=str)
        except (ValueError, RecursionError):
            continue
        held = value[0] if value and isinstance(value, list) else None
        if isinstance(value, dict) or isinstance(held, dict | str):
            return value
    return None


def literal_in(reply: str) -> str:
    """The code that it ends on, without an assertion around it."""
    spans = _CODE.findall(reply[-_END:])
    code = "".join(spans[-1]).strip() if spans else reply
    return code.rpartition("==")[2].strip() if re.match(r"assert |\w+\(.*\) ==", code) else code


def mentions(text: str, words: str) -> bool:
    wanted = re.escape(words.strip(" .!\"'*").casefold())
    return bool(wanted and re.search(rf"{NO_WORD_BEFORE}{wanted}(?![a-z\d])", text.casefold()))
