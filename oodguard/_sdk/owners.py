"""Finding whose call it is, its session and its user, among a function's arguments."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from oodguard._sdk.safety import report
from oodguard._trace.payloads.fields import dig, fields_of, is_a

# Of two that are given, the earlier wins.
_FIELDS = {
    **dict.fromkeys(("session_id", "sessionId", "conversation_id", "conversationId"), "session"),
    **dict.fromkeys(("thread_id", "threadId", "chat_id", "chatId", "session"), "session"),
    **dict.fromkeys(("user_id", "userId", "user"), "user"),
}
_PLAIN = frozenset({str, list})
"""A prompt or messages, with no ids inside."""
_SETTINGS = "config"
"""LangChain and LangGraph take the ids in its `configurable`."""
_LONGEST_ID = 200
"""Room for any key or address. What is longer is text, or a signed cookie."""


class OwnerFinder:
    """Looks at the arguments with the usual names, and inside the one that holds the prompt."""

    def __init__(
        self,
        parameters: Sequence[inspect.Parameter],
        positional: Sequence[str],
        holders: Iterable[str],
        prompt: object,
    ) -> None:
        names = {each.name for each in parameters}
        takes_any_name = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._holders = frozenset(holders)
        self._wanted = self._holders | {
            name for name in (*_FIELDS, _SETTINGS) if takes_any_name or name in names
        }
        self._places = [(at, name) for at, name in enumerate(positional) if name in self._wanted]
        self._is_alone = len(positional) == 1 and positional[0] not in _FIELDS
        self._prompt = prompt
        # A framework passes on a default such as "anonymous", which would make all calls one's.
        self._defaults = {each.name: _as_id(each.default) for each in parameters}

    def find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, str] | None:
        if self._is_alone and not kwargs and args and type(args[0]) in _PLAIN:
            return None
        ids: dict[str, object] = {}
        try:
            for at, name in self._places:
                if at < len(args) and (name in _FIELDS or type(args[at]) not in _PLAIN):
                    self._collect(name, args[at], ids)
            for name, value in kwargs.items() if kwargs else ():
                if name in self._wanted and (name in _FIELDS or type(value) not in _PLAIN):
                    self._collect(name, value, ids)
            return _owners(ids) if ids else None
        except Exception as error:
            report(error)
            return None

    def _collect(self, name: str, value: object, ids: dict[str, object]) -> None:
        if name in _FIELDS:
            if name != self._prompt and _as_id(value) != self._defaults.get(name):
                ids[name] = value
        else:
            fields = fields_of(value)
            if name == _SETTINGS:
                fields = fields_of(dig(fields, "configurable"))
            was_sent = _fields_set(value)
            for each in _FIELDS:
                if (found := fields.get(each)) is not None and each in (was_sent or _FIELDS):
                    ids.setdefault(each, found)


def _fields_set(body: Any) -> set[str] | None:
    """Those of a pydantic model that are not left at their defaults."""
    is_model = hasattr(type(body), "__pydantic_fields_set__")
    return body.__pydantic_fields_set__ if is_model else None


def _owners(ids: dict[str, object]) -> dict[str, str]:
    found = ((_FIELDS[name], _as_id(ids[name])) for name in reversed(_FIELDS) if name in ids)
    return {field: value for field, value in found if value}


def _as_id(value: object) -> str | None:
    """None for a database's `session`, a model's `user`, or a `user` that is what they said."""
    if type(value) is int or type(value).__name__ in ("UUID", "ObjectId"):
        return str(value)
    is_id = is_a(value, str) and len(value) <= _LONGEST_ID and len(value.split()) == 1
    return str(value) if is_id else None
