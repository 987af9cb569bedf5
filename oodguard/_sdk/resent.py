"""A chat sends all its messages with each call. Only those that are new are read.
So it is with the tools on offer.

What is kept of a conversation is used only where the messages still equal a copy of those that it
was made from. So an application may edit or trim its list as it likes, and only loses the speed.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from enum import Enum
from itertools import chain
from operator import attrgetter
from types import NoneType, SimpleNamespace
from typing import Any

from oodguard._trace.memo import Recent
from oodguard._trace.payloads.fields import is_a
from oodguard._trace.payloads.messages import message_of, role_of
from oodguard._trace.payloads.request import ListReaders
from oodguard._trace.payloads.tools import read_tools
from oodguard._trace.payloads.transcript import Transcript

# The last messages are read afresh each time. Applications take the passages out of the last
# question once it is answered, and move Anthropic's `cache_control` along the last two.
_UNSETTLED = 3
# Up to here, reading them all takes no longer than finding what was kept.
_FEW = 6
# How far back what was kept may end: 32 turns that went to a service's other processes.
_MOST_SOUGHT = 64
# What the dicts and lists around a message's text take, in bytes.
_OVERHEAD = 500

_KEYS = {name: name for name in ("role", "content")}
_pydantic_state = attrgetter("__dict__", "__pydantic_extra__")

_recent = Recent[tuple[list[object], Transcript]]()
"""Copies of a conversation's settled messages, and their transcript."""
_stops = Recent[int]()
"""How many there were, by the hash of the last two's texts."""
_tools = Recent[tuple[object, tuple[dict[str, str], ...]]]()
"""By its name, a copy of a tool's definition, and what was read from it."""


def transcribe(
    values: Sequence[object], messages_in: Callable[[Sequence[object]], Iterable[object]] = iter
) -> Transcript:
    """Gives what `Transcript(messages_in(values))` would."""
    if len(values) <= _FEW:
        return Transcript(messages_in(values))
    listed = list(values)
    lead = 0  # The system's messages, which often state the time or hold the passages.
    while lead < _FEW and role_of(message_of(listed[lead])) == "system":
        lead += 1
    try:
        transcript = _settled(listed[lead:-_UNSETTLED], messages_in)
    except Exception:  # Something in them cannot be copied, or compared.
        transcript = None
    if transcript is None:
        return Transcript(messages_in(listed))
    transcript.system[:0] = Transcript(listed[:lead]).system if lead else ()
    transcript.extend(messages_in(listed[max(lead, len(listed) - _UNSETTLED) :]))
    return transcript


def _settled(
    values: list[object], messages_in: Callable[[Sequence[object]], Iterable[object]]
) -> Transcript | None:
    """None for a window that slides, of which nothing could be used again."""
    size, copies, transcript = 0, list[object](), Transcript()
    # Both from the last message backwards, as far as the search has had to go.
    new: list[object] = []
    texts: list[tuple[str | bytes, ...]] = []
    for stop in range(len(values), 0, -1)[:_MOST_SOUGHT]:
        for value in reversed(values[max(stop - 2, 0) : len(values) - len(new)]):
            new.append(_copy(value, found := list[str | bytes]()))
            texts.append(tuple(found))
        ending = (*texts[len(values) - stop :],)
        key = (messages_in, stop, ending)
        if kept := _recent.take(key):
            if kept[0][0] == values[:stop]:
                (copies, transcript), size = kept
                break
            _recent.put(key, *kept)
        elif stop < len(values) and (_stops.get(hash(ending)) or 0) > stop:
            _stops.discard(hash(ending))
            _stops.put(hash((*texts[:2],)), len(values), 0)
            return None
    _stops.put(hash((*texts[:2],)), len(values), 0)
    added = len(values) - len(copies)
    transcript.extend(messages_in(values[len(copies) :]))
    unsought = list[str | bytes]()
    copies += [_copy(value, unsought) for value in values[len(copies) : len(values) - len(new)]]
    copies += reversed(new[:added])
    size += _OVERHEAD * added + sum(map(len, chain(unsought, *texts[:added])))
    resumed = transcript.copy()
    if not transcript.loose:  # Those are the application's own objects.
        _recent.put((messages_in, len(values), (*texts[:2],)), (copies, transcript), size)
    return resumed


def offered(tools: Any) -> tuple[dict[str, str], ...]:
    """Gives what `read_tools` would."""
    if type(tools) is not list:
        return read_tools(tools)
    found: list[dict[str, str]] = []
    for tool in tools:
        try:
            found += _read_tool(tool) if type(tool) is dict else read_tools([tool])
        except Exception:  # Something in it cannot be copied, or compared.
            found += read_tools([tool])
    return tuple(found)


def _read_tool(tool: dict[str, Any]) -> tuple[dict[str, str], ...]:
    inner = tool.get("function") or tool.get("toolSpec")
    name = (inner if type(inner) is dict else tool).get("name")
    if (kept := _tools.get(name)) and kept[0] == tool:
        return kept[1]
    kept = _copy(tool, texts := list[str | bytes]()), read_tools([tool])
    _tools.put(name, kept, sum(_OVERHEAD + len(each) for each in texts))
    return kept[1]


RESENT = ListReaders(transcribe, offered)


def _copy(value: Any, texts: list[str | bytes]) -> object:
    """Equal to the value for as long as that is unchanged. It shares only what cannot change."""
    kind = type(value)
    if kind is str or kind is bytes:
        texts.append(value)
        return value
    if kind is dict:
        role, said = value.get("role"), value.get("content")
        if len(value) == 2 and type(role) is str and type(said) is str:
            texts += role, said
            return {"role": role, "content": said}
        # Parsed JSON has its own copy of each key, and those would be slower to compare with.
        return {_KEYS.get(name, name): _copy(each, texts) for name, each in value.items()}
    if kind is list or kind is tuple:
        return kind([_copy(each, texts) for each in value])
    if kind in (NoneType, bool, int, float) or is_a(value, (Enum, str)):
        return value
    if hasattr(kind, "__pydantic_fields_set__"):
        return _ObjectCopy(kind, _pydantic_state, _copy(_pydantic_state(value), texts))
    if kind is SimpleNamespace or is_dataclass(kind):
        return _ObjectCopy(kind, vars, _copy(vars(value), texts))
    if issubclass(kind, dict):
        return _copy(dict(value), texts)
    raise TypeError


class _ObjectCopy:
    """Of a client's message. It compares what that has stored, and runs none of its code."""

    __slots__ = ("_kind", "_state", "_stored")

    def __init__(self, kind: type, state: Callable[[Any], object], stored: object) -> None:
        self._kind, self._state, self._stored = kind, state, stored

    def __eq__(self, other: object) -> bool:
        return type(other) is self._kind and self._stored == self._state(other)

    __hash__ = None  # type: ignore[assignment]
