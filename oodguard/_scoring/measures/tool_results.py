"""Reads a tool's result for signs of failure. Few applications flag one, so the text must tell."""

import json
import re
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple

from oodguard._trace.history import ToolUse
from oodguard._trace.memo import holds_users_text

BRIEF = 200
"""In characters. An error says so within this many, and one that is named further in is data."""
# Longer JSON is a payload, which may well list errors of its own.
_LONGEST_JSON = 4_000
# Enough to tell errors apart, and few enough to leave out the ids and names that follow.
_WORDS_OF_A_KIND = 4


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.DOTALL)


_OF_THE_SERVICE = (
    r"timed?[ _-]?out|deadline[ _]?exceeded|unavailable|unreachable|overloaded|bad gateway"
    r"|internal[ _](?:server[ _])?error|connect(?:ion)? ?(?:error|refused|reset|closed|aborted)"
    r"|rate[ _-]?limit|too many requests|quota|unauthori[sz]ed|invalid[ _](?:api[ _])?(?:key|token)"
    r"|econn[a-z]+|etimedout|enotfound"
)
_STATUS_LINE = "|".join(rf"{s.value}\W+{re.escape(s.phrase)}" for s in HTTPStatus if s >= 400)
# Matched at the start. A bare "Error" is not enough, since a page may be about error handling.
_ERROR = _any_of(
    r"(?:(?:tool|api|http|mcp|server|internal|network|connection|request|execution)[ _]){0,2}"
    r"(?:error|exception|failed|failure|fatal)"
    r"(?: ?(?:[^\w ]|\d|$)| (?:to|with|while|when|occurred)\b| (?:in|code|\w+ing)\b[^:.]{0,60}:)",
    r"an? (?:\w+ )?error (?:has )?occurred|something went wrong|traceback \(most",
    r"(?:unable to|could ?n[o']t) (?:connect|reach|fetch|retrieve|execute|access|resolve)",
    r"(?-i:[\w.]+(?:Error|Exception|Timeout))(?:[:(]|$)",
    r"(?:http\S* |status\W*(?:code\W*)?)[45]\d\d\b|[45]\d\d (?:client|server) error",
    rf"(?:(?:!doctype|html)\b.*?)?(?:{_STATUS_LINE})",
    rf"(?:[a-z]+ ){{0,4}}(?:{_OF_THE_SERVICE})(?: exceeded| reached| error)?(?:[.:,!]|$| after)",
    r"upstream (?:connect|request)|no healthy upstream",  # Envoy, in front of many a service.
)
_OUTAGE = _any_of(
    _OF_THE_SERVICE, r"(?:^\W*|(?:http\S*|status|code|error)\W+)(?:5[0-2]\d|429|401)\b"
)
# Many tools return a dict, which their framework prints as Python does.
_PRINTED_ERROR = _any_of(
    r"\{[^{\[]*'(?:(?:error|exception)': (?!none|false|''|0\b|\[\]|\{\})|(?:ok|success)': false"
    r"|status(?:_code)?': '?(?:error|fail|[45]\d\d\b))"
)
_BAD_STATUS = _any_of(r"error|fail(?:ed|ure)?|[45]\d\d")
_STATUS_KEYS = frozenset({"status", "statuscode", "httpstatus"})
_ERROR_KEYS = frozenset({"error", "errors", "iserror", "exception", "errormessage", "errorcode"})
_NOTICE_KEYS = ("message", "msg", "detail", "reason")
_NOTHING = frozenset({"", "[]", "{}", "()", '""', "null", "none"})
_WORD = re.compile(r"\b[^\W\d_]+\b")
_QUOTED = re.compile(r"'[^']*'")
_STAMP = re.compile(r"\b(?=[a-f]*\d)[\da-f]+|\d+")


class Failure(NamedTuple):
    kind: str
    """Its first words, which are the same whatever ids and figures it names."""
    outage: bool
    """Whether the service is at fault, and not the arguments that it was given."""


def failure_of(use: ToolUse) -> Failure | None:
    """
    >>> failure_of(ToolUse("book", "{}", "Error: flight HAT030 is not free", False))
    Failure(kind='error flight is not', outage=False)
    >>> failure_of(ToolUse("book", "{}", '{"status": 503}', False)).outage
    True
    """
    return _failure(use.result[: _LONGEST_JSON + 1], use.error)


# Each later step of a run reads the same results again.
@holds_users_text
@lru_cache(maxsize=1_024)
def _failure(result: str, flagged: bool) -> Failure | None:
    opening, data = result[:BRIEF].strip(), _parsed(result)
    if isinstance(data, dict):
        says_so = any(_is_a_complaint(*item) for item in data.items())
    elif opening.startswith("{'"):
        says_so = bool(_PRINTED_ERROR.match(opening))
    else:
        # A list of records may start with any word.
        says_so = not isinstance(data, list) and bool(_ERROR.match(opening.lstrip("[<*\"'")))
    if not (flagged or says_so):
        return None
    words = _WORD.findall(opening if opening.startswith("{") else _QUOTED.sub("", opening))
    return Failure(" ".join(words[:_WORDS_OF_A_KIND]).lower(), bool(_OUTAGE.search(opening)))


def _is_a_complaint(key: object, value: object) -> bool:
    name = str(key).lower().replace("_", "")
    if name in _STATUS_KEYS:
        return bool(_BAD_STATUS.fullmatch(str(value)))
    return value is False if name in ("ok", "success") else name in _ERROR_KEYS and bool(value)


def is_empty(result: str) -> bool:
    """
    >>> is_empty('{"hits": [], "total": 0}'), is_empty('{"total": 0}'), is_empty("0")
    (True, False, False)
    """
    if len(result) > BRIEF:
        return result.isspace()
    values = [*data.values()] if isinstance(data := _parsed(result), dict) else []
    hollow = not any(values) and any(isinstance(each, list | None) for each in values)
    return hollow or result.strip().lower() in _NOTHING


def is_a_remark(result: str) -> bool:
    """Whether it is a few words and no data, as an error in any language is.

    >>> is_a_remark('{"hits": null, "message": "Later"}'), is_a_remark('{"id": 7, "message": "Hi"}')
    (True, False)
    """
    if len(result) > BRIEF:
        return False
    if not isinstance(data := _parsed(result), dict):
        return result.lstrip()[:1].isalpha()
    worded = any(isinstance(data.get(key), str) for key in _NOTICE_KEYS)
    return worded and (len(data) == 1 or any(each in (None, [], {}) for each in data.values()))


def gist(result: str) -> str:
    """Equal for results that differ only in their times and ids."""
    return _STAMP.sub("0", result[:BRIEF] + result[BRIEF:][-BRIEF:])


def _parsed(result: str) -> Any:
    if len(result) > _LONGEST_JSON or not result.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(result)
    except (ValueError, RecursionError):
        return None
