"""A chat sends all its messages with each call. Only those that are new are read and masked.

What is kept of a conversation is used only where the messages still equal a copy of those that it
was made from. So an application may edit or trim its list as it likes, and only loses the speed.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import is_dataclass
from enum import Enum
from types import NoneType, SimpleNamespace
from typing import Any

from oodguard._sdk.packing import ending
from oodguard._trace.payloads.fields import fields_of, is_a
from oodguard._trace.payloads.messages import message_of, role_of
from oodguard._trace.payloads.transcript import Transcript

# The last messages are read afresh each time. Applications take the passages out of the last
# question once it is answered, and move Anthropic's `cache_control` along the last two.
_UNSETTLED = 3
# Up to here, reading them all takes no longer than finding what was kept.
_FEW = 6
# In characters. It is the application's memory: two generations, each of about 100 long chats.
_GENERATION = 16_000_000
# What the dicts and lists around a message's text take, in bytes.
_OVERHEAD = 500


class _Recent:
    """Forgets what has not been put back for a generation. It needs no lock, so none can hang."""

    def __init__(self) -> None:
        self._young: dict[Hashable, tuple[int, Any]] = {}
        self._old: dict[Hashable, tuple[int, Any]] = {}
        self._size = 0

    def take(self, key: Hashable) -> tuple[int, Any] | None:
        """Its size and value. No other thread has it now, so it may be changed."""
        if found := self._young.pop(key, None):
            self._size -= found[0]
        return found or self._old.pop(key, None)

    def put(self, key: Hashable, size: int, value: object) -> None:
        if size <= _GENERATION:
            if self._size + size > _GENERATION:
                self._old, self._young, self._size = self._young, {}, 0
            self._young[key] = size, value
            self._size += size


_recent = _Recent()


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
        return Transcript(messages_in(listed))
    transcript.system[:0] = Transcript(listed[:lead]).system if lead else ()
    transcript.extend(messages_in(listed[max(lead, len(listed) - _UNSETTLED) :]))
    return transcript


def _settled(
    values: list[object], messages_in: Callable[[Sequence[object]], Iterable[object]]
) -> Transcript:
    size, copies, transcript = 0, [], Transcript()
    # Both from the last message backwards, as far as the search has had to go.
    new: list[object] = []
    texts: list[tuple[str | bytes, ...]] = []
    for stop in range(len(values), 0, -1):
        for value in reversed(values[max(stop - 2, 0) : len(values) - len(new)]):
            new.append(_copy(value, found := []))
            texts.append(tuple(found))
        key = (messages_in, stop, *texts[len(values) - stop :])
        if kept := _recent.take(key):
            if kept[1][0] == values[:stop]:
                size, (copies, transcript) = kept
                break
            _recent.put(key, *kept)
    added = len(values) - len(copies)
    transcript.extend(messages_in(values[len(copies) :]))
    copies += reversed(new[:added])
    size += sum(_OVERHEAD + sum(map(len, each)) for each in texts[:added])
    resumed = transcript.copy()
    if not transcript.loose:  # Those are the application's own objects.
        _recent.put((messages_in, len(values), *texts[:2]), size, (copies, transcript))
    return resumed


def _copy(value: Any, texts: list[str | bytes]) -> object:
    """Equal to the value for as long as that is unchanged. It shares only what cannot change."""
    kind = type(value)
    if kind is str or kind is bytes:
        texts.append(value)
        return value
    if kind is dict:
        return {name: _copy(each, texts) for name, each in value.items()}
    if kind is list or kind is tuple:
        return kind([_copy(each, texts) for each in value])
    if kind in (NoneType, bool, int, float) or is_a(value, (Enum, str)):
        return value
    state = vars if kind is SimpleNamespace or is_dataclass(kind) else fields_of
    if not is_a(stored := state(value), dict) or not stored:
        raise TypeError
    return _ObjectCopy(kind, state, _copy(dict(stored), texts))


class _ObjectCopy:
    """Of a client's message. It compares what that has stored, and runs none of its code."""

    __slots__ = ("_kind", "_state", "_stored")

    def __init__(self, kind: type, state: Callable[[Any], object], stored: object) -> None:
        self._kind, self._state, self._stored = kind, state, stored

    def __eq__(self, other: object) -> bool:
        return type(other) is self._kind and self._stored == self._state(other)

    __hash__ = None  # type: ignore[assignment]


def masked_history(
    history: tuple[Any, ...], masks: Sequence[object], mask_all: Callable[[Any], tuple[Any, ...]]
) -> tuple[Any, ...]:
    """Gives what `mask_all(history)` would. `masks` are the functions that it applies."""
    if len(history) <= _FEW:
        return mask_all(history)
    by = tuple(map(id, masks))  # A mask need not be hashable.
    size, masked = 0, tuple[Any, ...]()
    for stop in range(len(history), 0, -1):
        if kept := _recent.take(key := (by, stop, ending(history, stop))):
            if kept[1][0] == history[:stop]:
                size, (_, masked, _) = kept
                break
            _recent.put(key, *kept)
    new = history[len(masked) :]
    masked += mask_all(new)
    size += 2 * sum(_OVERHEAD + len(each["content"]) + _calls_size(each) for each in new)
    # The masks are held too, so that no other can come to have the same id.
    _recent.put((by, len(history), ending(history, len(history))), size, (history, masked, masks))
    return masked


def _calls_size(message: Any) -> int:
    return sum(len(call["arguments"]) for call in message.get("tool_calls", ()))
