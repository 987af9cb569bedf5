"""Telling a model's structured output from an error's body or a message that it resembles."""

import re
from typing import Any, Literal

from oodguard._trace.payloads.data import data_of, members_of
from oodguard._trace.payloads.draft import Draft
from oodguard._trace.payloads.fields import first, first_text, is_a, text
from oodguard._trace.payloads.messages import BLOCK_TYPES, role_of
from oodguard._trace.payloads.passages import PASSAGE_NAMES
from oodguard._trace.payloads.reply import WRAPPERS, is_error, read_provided
from oodguard._trace.payloads.split import ANSWER_KEYS, REASONING_KEYS, WORKING_KEYS

Sense = Literal["parsed", "unclear", "as it looks"]

_BOOKKEEPING = re.compile(
    r"ok|success|status|status_?[cC]ode|code|detail|errors?|time(?:stamp)?|latency|model|usage"
    r"|(?:.*_)?id|.*[a-z]Id|question|query|prompt|input"
)
# What an application adds to any result.
_ABOUT_THE_CALL = re.compile(
    r"text|content|type|kind|event|object|name|user|session|provider|service|backend|version|lang"
    r"|language|url|path|method|headers|meta|metadata|raw|delta|created|sources?|citations"
    r"|references|docs|context|history|(?:model|latency|duration|elapsed|time|cache).*"
    r"|.*(?:tokens|_at|_ms|_ids|_reason)",
    re.IGNORECASE,
)
_ABOUT_AN_ERROR = re.compile(
    r"message|msg|details|reason|description|title|instance|param|hint|cause|trace|traceback"
    r"|attempts?|done|(?:error|exception|stack|retr[yi]|doc).*",
    re.IGNORECASE,
)
# An `error` beside a place for the reply says why that place is empty.
_PLACES = frozenset({*ANSWER_KEYS, *WRAPPERS, "data"}) - {"message"}
# What a model writes when it is asked to find a mistake, in code, a text or a log.
_OF_A_FINDING = re.compile(
    r"(?:.*_)?(?:fix|correct|suggest|recommend|explan|diagnos|solution|patch|feedback|root_?cause"
    r"|severity|confidence|line|rule).*",
    re.IGNORECASE,
)
_OUTAGE = re.compile(
    r"time[d _-]*out|rate[ _-]?limit|quota|unavailable|overloaded|upstream|too many requests"
    r"|bad gateway|server error|api[ _]?key|unauthori[sz]ed|connection (?:refused|reset|error)"
    r"|try again|went wrong",
    re.IGNORECASE,
)
_LONGEST_ERROR = 500
_WORDS_ALONE = frozenset({"error", "type", "message"})


def sense_of(value: object) -> Sense:
    """
    >>> sense_of({"error": "Off by one", "line": 7, "fix": "<="}), sense_of({"error": "Timeout"})
    ('parsed', 'as it looks')
    """
    if not (members := members_of(value)):
        return "as it looks"
    sense = _of_an_error(value, members) if is_error(members) else _of_a_text(members)
    return "as it looks" if sense == "as it looks" or read_provided(members, Draft()) else sense


def is_bookkeeping(name: object) -> bool:
    return _BOOKKEEPING.fullmatch(text(name)) is not None


def says_it_failed(members: dict[Any, Any]) -> bool:
    return text(members.get("status")) == "error" or first(members, "success", "ok") is False


def _of_an_error(value: object, members: dict[Any, Any]) -> Sense:
    is_an_apis = "message" in (members_of(members.get("error")) or ())
    if is_an_apis or says_it_failed(members) or not _PLACES.isdisjoint(members):
        return "as it looks"
    own = [
        name
        for name, each in members.items()
        if _is_own(name) and not _ABOUT_AN_ERROR.fullmatch(name) and _is_set(each)
    ]
    # A class is a schema, as structured output has. A dict may say anything about a failure, so
    # it needs a field that a model would write.
    is_a_schema = not is_a(value, dict) and "Error" not in type(value).__name__
    if any(name in WORKING_KEYS for name in own) or (own and is_a_schema):
        return "parsed"
    if _is_a_services(members.get("error") or members.get("message")):
        return "as it looks"
    if len(own) > 1:
        return "parsed" if any(map(_OF_A_FINDING.fullmatch, own)) else "as it looks"
    return "unclear" if own or (is_a_schema and members.keys() <= _WORDS_ALONE) else "as it looks"


def _is_a_services(error: object) -> bool:
    return not is_a(error, (str, list)) or bool(_OUTAGE.search(text(error)[:_LONGEST_ERROR]))


def _of_a_text(members: dict[Any, Any]) -> Sense:
    """Numbers and objects beside a `text` are as likely to be measures of the call, or sources."""
    if not first_text(members, "content", "text") or first(members, *ANSWER_KEYS) is not None:
        return "as it looks"
    if role_of(members) or text(members.get("type")) in BLOCK_TYPES:
        return "as it looks"
    beside = (name for name in members if _is_own(name) and not name.startswith(REASONING_KEYS))
    return "parsed" if any(_is_words(data_of(members[name])) for name in beside) else "as it looks"


def _is_own(name: object) -> bool:
    if not is_a(name, str) or name in PASSAGE_NAMES:
        return False
    return not (is_bookkeeping(name) or _ABOUT_THE_CALL.fullmatch(name))


def _is_set(value: object) -> bool:
    return data_of(value) not in (None, "", [], {})


def _is_words(data: object) -> bool:
    return is_a(data, str) or (is_a(data, list) and any(is_a(each, str) for each in data))
