"""Writes a history, the tools on offer or a system prompt once in a segment or a request.

Each conversation is a numbered list that only grows. In place of its history a call has
`{"list": 7, "at": 40, "add": [...], "from": 2}`: these items go at place 40 of list 7, and the
history is that list from place 2 on. An edited history starts another list, and names a `base`
from which it takes each stretch that is written as `[start, stop]`.

A long system prompt is `{"shared": 8, "is": "..."}` the first time, and then `{"shared": 8}`.
"""

from collections.abc import Iterator, Mapping
from itertools import count, groupby, islice
from typing import Any

from oodguard._trace.payloads.media import LONG_SYSTEM
from oodguard._trace.records import FIELDS

Items = tuple[Mapping[str, Any], ...]

PACKED_FIELDS = ("history", "tools")
_NUMBERED_BY = {"history": "list", "tools": "list", "system": "shared"}
INCOMPLETE_TAG = "oodguard.incomplete"
"""Names a field of which a part was damaged, or was too large to keep."""

MOST_ITEMS = 4_000_000
"""In all the unpacked lists of a segment or a request. They share items, so each takes 8 bytes."""

# An agent in a loop ends each history alike, so the nearest match may be a step or two out.
_MOST_TRIES = 4
# A call adds a reply, and a prompt or some tools' results. A new conversation has no match at all.
_MOST_ADDED = 32
# So many characters of a shared text count as an item: a reader may have to go through each use.
_ITEM_CHARACTERS = 64

# No number comes twice, or damage could join one user's messages to another's.
_numbers = count()


class TooManyItemsError(ValueError):
    pass


def _mark(item: Mapping[str, Any]) -> object:
    calls = item.get("tool_calls")
    return item.get("content"), item.get("name"), str(calls) if calls else None


def _ending(items: Items, stop: int) -> object:
    """Tells most lists apart by the two items before `stop`. One alone is often just "OK"."""
    return _mark(items[stop - 1]), stop > 1 and _mark(items[stop - 2])


def has_long_system(body: dict[str, Any]) -> bool:
    return type(system := body.get("system")) is str and len(system) >= LONG_SYSTEM


class Packer:
    """Everything that it has packed must be written, in order, before it is used again."""

    def __init__(self) -> None:
        self._lists: dict[int, tuple[int, Items]] = {}
        """The last stretch that each was used for, after the place where that starts."""
        self._endings: dict[object, tuple[int, int]] = {}
        """The list and the place at which each of those stretches stopped."""
        self._systems: dict[str, int] = {}
        self.items = self.longest_system = 0
        self.restated = 0
        """How many items it has had to write out to start lists."""

    def pack(self, body: dict[str, Any]) -> dict[str, Any]:
        for name in PACKED_FIELDS:
            # A list is JSON that nobody has checked yet, and goes on as it came.
            if (items := body.get(name)) and type(items) is tuple:
                body = body | {name: self._packed(name, items)}
        return body | {"system": self._shared(body["system"])} if has_long_system(body) else body

    def _shared(self, system: str) -> dict[str, Any]:
        self.items += len(system) // _ITEM_CHARACTERS
        if system in self._systems:
            return {"shared": self._systems[system]}
        self.longest_system = max(self.longest_system, len(system))
        return {"shared": self._systems.setdefault(system, next(_numbers)), "is": system}

    def _packed(self, name: str, items: Items) -> dict[str, Any]:
        self.items += len(items)
        near = []
        for number, start in islice(self._alignments(name, items), _MOST_TRIES):
            first, known = self._lists[number]
            at = first + len(known)
            if first <= start < at and known[start - first :] == items[: at - start]:
                self._note(name, number, start, items)
                return {"list": number, "at": at, "add": items[at - start :], "from": start}
            near.append((number, start))
        return self._started(name, items, near)

    def _alignments(self, name: str, items: Items) -> Iterator[tuple[int, int]]:
        """A list that these may go on from, and the place in it of their first."""
        for stop in range(len(items), 0, -1)[: _MOST_ADDED if self._endings else 0]:
            if found := self._endings.get((name, _ending(items, stop))):
                yield found[0], found[1] - stop

    def _started(self, name: str, items: Items, near: list[tuple[int, int]]) -> dict[str, Any]:
        packed: dict[str, Any] = {"list": next(_numbers), "at": 0, "add": items, "from": 0}
        twins: list[Mapping[str, Any] | None] = []
        if near:
            tried = ((self._twins(items, *each), *each) for each in near)
            twins, packed["base"], start = min(tried, key=lambda each: each[0].count(None))
            packed["add"] = []
            for is_new, run in groupby(range(len(items)), lambda place: twins[place] is None):
                first, stop = (places := list(run))[0], places[-1] + 1
                packed["add"] += items[first:stop] if is_new else [(start + first, start + stop)]
            # The copies that are held already, so that many edits do not hold many of each.
            items = tuple(twin or item for twin, item in zip(twins, items, strict=True))
        self.restated += twins.count(None) if near else len(items)
        self._note(name, packed["list"], 0, items)
        return packed

    def _twins(self, items: Items, number: int, start: int) -> list[Mapping[str, Any] | None]:
        """For each item, the list's own copy if it has the same in that place."""
        first, known = self._lists[number]
        return [
            known[place] if 0 <= place < len(known) and known[place] == item else None
            for place, item in enumerate(items, start - first)
        ]

    def _note(self, name: str, number: int, start: int, items: Items) -> None:
        self._lists[number] = start, items
        self._endings[name, _ending(items, len(items))] = number, start + len(items)


def is_packed(body: object) -> bool:
    if isinstance(body, dict):
        for name, number in _NUMBERED_BY.items():
            if isinstance(packed := body.get(name), dict) and number in packed:
                return True
    return False


class Unpacker:
    """Gives tuples that share their items, each of which it has checked once."""

    def __init__(self) -> None:
        self._lists: dict[tuple[str, object], list[Mapping[str, Any] | None]] = {}
        """None stands for an item of a record that was lost."""
        self._systems: dict[int, str] = {}
        self._room = MOST_ITEMS

    def unpack(self, body: dict[str, Any]) -> dict[str, Any]:
        """Raises ValueError for what no Packer can have written."""
        whole = dict(body)
        for name in PACKED_FIELDS:
            if isinstance(packed := body.get(name), dict):
                items = self._unpacked(name, packed)
                whole[name] = tuple(filter(None, items))
                if len(whole[name]) < len(items):
                    _mark_incomplete(whole, name)
        if isinstance(packed := body.get("system"), dict):
            if (system := self._system(packed)) is None:
                del whole["system"]
                _mark_incomplete(whole, "system")
            else:
                whole["system"] = system
        return whole

    def _system(self, packed: dict[str, Any]) -> str | None:
        """None where the record that stated it was lost."""
        number, stated = packed.get("shared"), packed.get("is")
        if type(number) is not int or not (stated is None or type(stated) is str):
            raise ValueError("system is neither text nor packed as the SDK packs it")
        system = self._systems.setdefault(number, stated) if stated else self._systems.get(number)
        self._use(len(system or "") // _ITEM_CHARACTERS)
        return system

    def _unpacked(self, name: str, packed: dict[str, Any]) -> list[Mapping[str, Any] | None]:
        match {"base": None} | packed:
            case {
                "list": int(number),
                "at": int(at),
                "add": list(add),
                "from": int(start),
                "base": int() | None as base,
            } if 0 <= start <= at and (base is None or at == 0):
                known = self._lists.setdefault((name, number), [])
                if at >= len(known):
                    known += self._lost(at - len(known)) + self._added(name, add, base)
                    self._use(len(known) - start)
                    return known[start:]
        raise ValueError(f"{name} is neither a list nor packed as the SDK packs it")

    def _added(self, name: str, add: list[Any], base: int | None) -> list[Mapping[str, Any] | None]:
        added: list[Mapping[str, Any] | None] = []
        reached = 0  # No item is taken twice, so no list is larger than all that was read.
        fits = FIELDS[name].fits
        if base is None and fits(add):
            return add
        for each in add:
            match each:
                case [int(start), int(stop)] if base is not None and reached <= start < stop:
                    taken = self._lists.get((name, base), [])[start:stop]
                    added += taken + self._lost(stop - start - len(taken))
                    reached = stop
                case dict() if fits([each]):
                    added.append(each)
                case _:
                    raise ValueError(f"an item of the packed {name} has the wrong form")
        return added

    def _lost(self, items: int) -> list[Mapping[str, Any] | None]:
        self._use(items)
        return [None] * items

    def _use(self, items: int) -> None:
        if items > self._room:
            raise TooManyItemsError(f"over {MOST_ITEMS:,} messages, or as much in system prompts")
        self._room -= items


def _mark_incomplete(body: dict[str, Any], name: str) -> None:
    if isinstance(tags := body.get("tags", {}), dict):
        body["tags"] = tags | {INCOMPLETE_TAG: name}
