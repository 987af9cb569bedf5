"""Making anyone's text, ids and counts fit for both databases."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from itertools import compress
from typing import Any

from oodguard._trace.memo import Memo
from oodguard._trace.payloads.fields import WithReasoning
from oodguard._trace.records import SHARED_FIELDS, TRACE_FIELDS, Trace, field_values
from oodguard._trace.scores import as_number

# PostgreSQL refuses NUL, and neither database can encode half a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# An id is indexed, and PostgreSQL cannot index a long value.
_LONGEST_ID = 500
_INDEXED = ("response_id", "previous_response_id")
# Past this, a reader of JSON that has only floats rounds it.
_LARGEST_COUNT = 2**53


def storable_trace(trace: Trace) -> Trace:
    """The calls of a session come out sharing their messages, even if each came with copies."""
    changes: dict[str, Any] = {}
    values = field_values(trace)
    for name, raw in compress(zip(TRACE_FIELDS, values, strict=True), values):
        if type(raw) is datetime or (type(raw) is str and name not in _INDEXED and _is_plain(raw)):
            continue
        if name in SHARED_FIELDS:
            changes[name] = _each_storable(raw)
        elif name == "scores":  # Names are indexed, and a whole number below 0 is no bad count.
            numbers = ((storable_id(key), as_number(value)) for key, value in raw.items())
            changes[name] = {key: value for key, value in numbers if value is not None}
        elif type(raw) is WithReasoning:
            changes[name] = int(raw)
        elif (clean := (storable_id if name in _INDEXED else _storable)(raw)) != raw:
            changes[name] = clean
    return replace(trace, **changes) if changes else trace


def storable_text(text: str) -> str:
    if _is_plain(text):
        return text
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text.replace("\x00", ""))


def _is_plain(text: str) -> bool:
    if not text.isascii():
        try:
            text.encode()  # Far quicker than a search for half a surrogate pair.
        except UnicodeEncodeError:
            return False
    return "\x00" not in text


def storable_id(text: str) -> str:
    text = storable_text(text)
    return text if len(text.encode()) <= _LONGEST_ID else digest(text).hex()


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return storable_text(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int):
        return value if 0 <= value < _LARGEST_COUNT else None
    if isinstance(value, Mapping):
        return {_storable(key): _storable(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(_storable, value))
    return value


_each_storable = Memo(_storable)


def digest(value: object) -> bytes:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=16).digest()
