"""Reading one cell as the type that a field wants. Each reader raises `ValueError` if it cannot."""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache, partial
from statistics import fmean
from typing import Any, cast, get_args

from oodguard._ingest.rows.reprs import from_repr, is_collection
from oodguard._trace.declaration import TraceField, UserText
from oodguard._trace.errors import InputError
from oodguard._trace.history import Message
from oodguard._trace.payloads.fields import fields_of, first, from_json
from oodguard._trace.payloads.messages import message_of
from oodguard._trace.payloads.passages import read_passages
from oodguard._trace.payloads.request import messages_in
from oodguard._trace.payloads.tools import read_tools
from oodguard._trace.payloads.transcript import Transcript, speaker_of
from oodguard._trace.records import ReasoningKind, Status
from oodguard._trace.scores import MOST_SCORES, as_number, valid_scores

_NULLS = {"", "null", "none", "nil", "nan", "nat", "na", "n/a", "#n/a", "<na>", "\\n", "-"}
_TRUTHS = {
    **dict.fromkeys(
        ["true", "t", "yes", "y", "1", "1.0", "correct", "right", "pass", "passed", "✓", "✔", "✅"],
        True,
    ),
    **dict.fromkeys(
        [
            "false",
            "f",
            "no",
            "n",
            "0",
            "0.0",
            "incorrect",
            "wrong",
            "fail",
            "failed",
            "✗",
            "✘",
            "❌",
        ],
        False,
    ),
}
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(
        ["ok", "success", "succeeded", "successful", "completed", "complete", "done"], "ok"
    ),
    **dict.fromkeys(
        ["failed", "failure", "fail", "error", "errored", "exception", "timeout"], "failed"
    ),
    **dict.fromkeys(["aborted", "abandoned", "cancelled", "canceled", "interrupted"], "aborted"),
}
_GROUPED = re.compile(r"\d{1,3}(?:[,. ']\d{3}){1,4}")
_DURATION = re.compile(r"([\d., ']{0,30}\d(?:e[-+]?\d{1,3})?) ?([a-zμ]{0,12})")
_LONE_MARK = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_PER_SECOND = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e3),
    **dict.fromkeys(["us", "μs", "micros", "microseconds"], 1e6),
    **dict.fromkeys(["ns", "nanos", "nanoseconds"], 1e9),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
# A database that folds names makes one word of latencyMs.
_BEFORE_UNIT = re.compile(r"^.*(?:latency|duration|elapsed|time)")

_SCORE = ("value", "score", "avg")
_FORMULA = re.compile(r"'*+(?:[\t\r]|\s*+[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[-+]\d+(?:\.\d+)?")


def is_absent(value: object) -> bool:
    """None, or one of the things that pandas puts in its place."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_null(value: object) -> bool:
    """Absent, or spelt as absent. Not for prompts and answers, which may really be "None"."""
    if isinstance(value, str):
        return len(value) < 20 and value.strip().lower() in _NULLS
    return is_absent(value) or (isinstance(value, list | dict) and not value)


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain_value, skipkeys=True)


def _plain_value(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def structured(value: Any) -> Any:
    """The object or array that a cell holds as JSON text; any other value as it is."""
    return from_json(value) if isinstance(value, str) else value


def unquoted(value: Any) -> Any:
    """Also from Python's own spelling, in which pandas writes a list to CSV."""
    parsed = structured(value)
    return from_repr(parsed) if isinstance(parsed, str) and is_collection(parsed) else parsed


def revived(value: Any) -> Any:
    """Also an object from its `repr`, and JSON that was written as a JSON string."""
    if isinstance(value, str) and value.startswith(('"{', '"[')):
        with suppress(ValueError):
            value = json.loads(value)
    parsed = structured(value)
    return from_repr(parsed.strip()) if isinstance(parsed, str) else parsed


def listed(value: Any) -> Sequence[Any]:
    """The items of a cell that holds a list, or NumPy's array of one. Otherwise none."""
    parsed = value.tolist() if hasattr(value, "tolist") else unquoted(value)
    return parsed if isinstance(parsed, list | tuple) else ()


def text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, date):
        return value.isoformat()
    return to_json(value) if isinstance(value, bool | Mapping | list | tuple) else str(value)


def steps(value: object) -> str:
    """Reasoning, which some logs keep as a list of steps."""
    return "\n".join(map(text, value)) if isinstance(value, list | tuple) else text(value)


def label(value: object) -> str:
    """An id or a name. pandas turns the ids of a column with a gap into 1.0, 2.0."""
    if isinstance(value, Mapping) and (inner := value.get("id") or value.get("name")):
        value = inner
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return text(value).strip()


def count(value: object) -> int:
    spelt = unicodedata.normalize("NFKC", label(value)).removesuffix("tokens").strip()
    if isinstance(value, str) and _GROUPED.fullmatch(spelt):
        return int("".join(filter(str.isdigit, spelt)))
    with suppress(ValueError):
        if (amount := float(spelt.replace(",", "."))) >= 0 and amount.is_integer():
            return int(amount)
    raise ValueError("a whole number")


def seconds(value: object, column: str = "", *, semicolons: bool = False) -> float:
    """In the unit that the value names, or else the column, or else in seconds.

    `semicolons` part the cells of its table, as they do where a point may mark thousands.

    >>> seconds("1,5"), seconds("250 ms"), seconds(250, "tookMs"), seconds("1,250", "latency (ms)")
    (1.5, 0.25, 0.25, 1.25)
    """
    named = _per_second_in(column)
    if (type(value) is int or type(value) is float) and 0 <= value <= sys.float_info.max:
        return value / named
    spelt = unicodedata.normalize("NFKC", text(value)[:40]).strip().lower()
    with suppress(KeyError, ValueError):
        if found := _DURATION.fullmatch(spelt):
            per_second = _PER_SECOND[found[2]] if found[2] else named
            # Calls take thousands of milliseconds, but hardly thousands of seconds.
            marks = {",": "", ".": "."} if per_second > 1 else {".": "."}
            return _amount(found[1], {} if semicolons and per_second > 1 else marks) / per_second
    raise ValueError("a certain length of time, such as 1.25 or 1250 ms")


@lru_cache(maxsize=256)
def _per_second_in(column: str) -> float:
    last_word = "".join(_WORD.findall(column)[-1:]).lower()
    return _PER_SECOND.get(_BEFORE_UNIT.sub("", last_word), 1.0)


def _amount(digits: str, lone_marks: Mapping[str, str]) -> float:
    """`lone_marks` says what the mark in 1,250 or 1.250 stands for. Any other is a `KeyError`."""
    digits = re.sub("[ ']", "", digits)
    if lone := _LONE_MARK.fullmatch(digits):
        return number(digits.replace(lone[1], lone_marks[lone[1]]))
    # With marks of both kinds, the last is the decimal point.
    thousands = "," if digits.rfind(".") > digits.rfind(",") else "."
    return number(digits.replace(thousands, "").replace(",", "."))


def truth(value: object) -> bool:
    try:
        return _TRUTHS[_word(value)]
    except KeyError:
        raise ValueError("true or false") from None


def status(value: object) -> Status:
    word = _word(value)
    if re.fullmatch(r"[245]\d\d", word):
        return "ok" if word[0] == "2" else "aborted" if word == "499" else "failed"
    if word not in _STATUSES:
        raise ValueError("ok, failed or aborted")
    return _STATUSES[word]


def reasoning_kind(value: object) -> ReasoningKind:
    if _word(value) not in get_args(ReasoningKind):
        raise ValueError("raw, summary, hidden or none")
    return cast(ReasoningKind, _word(value))


def tool_calls(value: object) -> tuple[dict[str, str], ...]:
    calls = structured(value)
    if not (isinstance(calls, list | tuple) and all(isinstance(c, Mapping) for c in calls)):
        raise ValueError("a list of tool calls")
    functions = [c["function"] if isinstance(c.get("function"), Mapping) else c for c in calls]
    return tuple(
        {
            "name": text(function.get("name") or ""),
            "arguments": text(function.get("arguments", function.get("args", ""))),
        }
        for function in functions
    )


def messages(value: object) -> list[object]:
    """Those of a cell that holds a conversation. Otherwise none."""
    found = list(messages_in(listed(value)))
    return found if any(speaker_of(message_of(each)) for each in found) else []


def history(value: object) -> tuple[Message, ...]:
    if (given := messages(value)) or value == "[]":
        return Transcript(given).whole()
    raise ValueError("a list of messages")


def tools(value: object) -> tuple[dict[str, str], ...]:
    if (found := read_tools(listed(value))) or value == "[]":
        return found
    raise ValueError("a list of tools")


def passages(value: object) -> tuple[str, ...]:
    """A lone word is more likely a name or a number of documents than one's text."""
    is_one = isinstance(value, str) and (" " in value.strip() or not value.isascii())
    given = listed(value) or (unquoted(value) if is_one or isinstance(value, Mapping) else ())
    if (found := read_passages(given)) or value == "[]":
        return found
    raise ValueError("a list of texts or documents")


def money(value: object) -> float:
    """
    >>> money("$0.25"), money("1\N{NO-BREAK SPACE}250,5 €")
    (0.25, 1250.5)
    """
    with suppress(KeyError, ValueError):
        spelt = unicodedata.normalize("NFKC", label(value)).lower().removesuffix("usd")
        if (amount := _amount(spelt.strip("$€£¥ "), {".": "."})) >= 0:
            return amount
    raise ValueError("an amount, such as 0.0125")


def tags(value: object) -> dict[str, str]:
    """From a mapping, or from a list such as `["beta", "region:eu"]`."""
    given = structured(value)
    if isinstance(given, Mapping):
        return {str(name): text(each) for name, each in given.items() if not is_absent(each)}
    items = given if isinstance(given, list | tuple) else text(given).split(",")
    pairs = (re.split("[:=]", text(item).strip(), maxsplit=1) for item in items)
    return {name: rest[0].strip() if rest else "true" for name, *rest in pairs if name}


def number(value: object) -> float:
    with suppress(ValueError):
        if math.isfinite(amount := float(label(value))):
            return amount
    raise ValueError("a number")


def score(value: object) -> float:
    """A number, or a verdict as 1 or 0.

    >>> score("0,85"), score("85%"), score(True), score("fail")
    (0.85, 0.85, 1.0, 0.0)
    """
    if isinstance(value, str) and as_number(value) is None:
        spelt = unicodedata.normalize("NFKC", value[:40]).replace("\N{MINUS SIGN}", "-").strip()
        with suppress(KeyError, ValueError):
            value = _amount(spelt.removesuffix("%"), {".": "."}) / (100 if "%" in spelt else 1)
    if (amount := as_number(value)) is None:
        raise ValueError("a number, such as 1250 or 1.25")
    return amount


def scores(value: object) -> dict[str, float]:
    """From a mapping, or a list of objects that each have a name. What is no number is left out.

    >>> scores([{"name": "tone", "value": 1}, {"key": "tone", "score": 0}, {"name": "note"}])
    {'tone': 0.5}
    """
    given = unquoted(value)
    named: Iterable[tuple[object, object]] = (
        given.items() if isinstance(given, Mapping) else map(_named_score, listed(given))
    )
    found: dict[str, list[float]] = {}
    for name, stated in named:
        inner = first(stated, *_SCORE) if isinstance(stated, Mapping) else stated
        for each in inner if isinstance(inner, list) else [inner]:
            with suppress(ValueError):
                amount = score(each)
                found.setdefault(label(name or ""), []).append(amount)
    found.pop("", None)
    if not found and given != {}:
        raise ValueError('names with numbers, such as {"helpful": 0.9}')
    try:
        return valid_scores({name: fmean(each) for name, each in found.items()})
    except InputError:
        raise ValueError(f"up to {MOST_SCORES} scores with short names") from None


def _named_score(item: object) -> tuple[object, object]:
    if isinstance(item, tuple) and len(item) == 2:  # A Parquet map's entry.
        return item[0], item[1]
    return first(fields_of(item), "name", "key"), item


def reader_of(field: TraceField) -> Callable[[Any], Any]:
    """The field's own reader if it has one, or else that of its type."""
    by_name: dict[str, Callable[[Any], Any]] = {
        "reasoning": steps,
        "reasoning_kind": reasoning_kind,
        "status": status,
        "tool_calls": tool_calls,
        "tags": tags,
        "scores": scores,
        "latency": seconds,
        "cost": money,
        "history": history,
        "tools": tools,
        "passages": passages,
    }
    by_type: dict[object, Callable[[Any], Any]] = {
        str: text if isinstance(field.holds, UserText) else label,
        int: count,
        float: number,
        bool: truth,
    }
    return by_name.get(field.name) or by_type.get(field.type) or partial(as_declared, field)


def as_declared(field: TraceField, value: object) -> Any:
    if not field.fits(parsed := structured(value)):
        raise ValueError(f"what {field.name} holds")
    return tuple(parsed) if field.container is tuple else parsed


def _word(value: object) -> str:
    return label(value).lower().rstrip(".")


def defuse(cell: str) -> str:
    """
    >>> defuse("=1+1"), defuse("-5"), restore(defuse("'=1+1"))
    ("'=1+1", '-5', "'=1+1")
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def restore(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
