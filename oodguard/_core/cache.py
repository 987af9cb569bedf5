"""The one cache of the server's side, bounded by bytes."""

import gc
import os
import sys
import threading
from collections.abc import Hashable
from operator import attrgetter, itemgetter
from random import Random
from types import FunctionType, ModuleType
from typing import Any, Generic, TypeVar

from cachetools import RRCache

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")

# About what a key and its places in the tables cost, so that many tiny entries are bounded too.
_OVERHEAD = 300
_CODE = (type, FunctionType, ModuleType)

# Of every cache. It is held across a fork, so that the child finds it free and each cache whole.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Cache(Generic[_Key, _Value]):
    """When it is full it drops entries at random. Safe to share among threads.

    Apps take turns, so the least recently used entry is the one that is needed next: dropping
    that would miss every time, from one app too many.

    >>> cache = Cache[str, str](most_bytes=1_000)
    >>> cache.put("a", "first", size=600), cache.put("b", "second", size=600)
    ('first', 'second')
    >>> cache.get("a"), cache.get("b")
    (None, 'second')
    """

    def __init__(self, most_bytes: int) -> None:
        self._entries: RRCache[_Key, tuple[_Value, int]] = _empty(most_bytes)

    @property
    def most_bytes(self) -> int:
        return int(self._entries.maxsize)

    @property
    def bytes(self) -> int:
        return int(self._entries.currsize)

    def get(self, key: _Key) -> _Value | None:
        with _lock:
            found = self._entries.get(key)
        return found[0] if found else None

    def put(self, key: _Key, value: _Value, size: int) -> _Value:
        """`size` is in bytes. A value that is larger than the whole cache is kept alone."""
        with _lock:
            self._entries[key] = value, min(size + _OVERHEAD, self.most_bytes)
        return value

    def pop(self, key: _Key) -> _Value | None:
        with _lock:
            found = self._entries.pop(key, None)
        return found[0] if found else None

    def clear(self) -> None:
        with _lock:
            self._entries.clear()

    cache_clear = clear  # As `holds_users_text` knows it.

    def resize(self, most_bytes: int) -> None:
        """Keeps as many entries as fit."""
        with _lock:
            if most_bytes != self.most_bytes:
                old, self._entries = self._entries, _empty(most_bytes)
                for key, (value, size) in old.items():
                    self._entries[key] = value, min(size, most_bytes)


def _empty(most_bytes: int) -> RRCache[Any, Any]:
    # Its own generator, since it may run inside a program that has seeded the shared one.
    return RRCache(most_bytes, choice=Random(0).choice, getsizeof=itemgetter(1))


def bytes_of(value: object) -> int:
    """With all that it holds, each thing once.

    >>> text = "x" * 10_000
    >>> 10_000 < bytes_of({"once": text, "again": [text]}) < 11_000
    True
    """
    seen, level, total = set[int](), [value], 0
    while level:
        new = {id(x): x for x in level if id(x) not in seen and not isinstance(x, _CODE)}
        seen.update(new)
        total += sum(map(sys.getsizeof, new.values()))
        # The collector does not know that a view of an array holds the array.
        arrays = (x for x in new.values() if type(x).__name__ == "ndarray")
        level = [*gc.get_referents(*new.values()), *map(attrgetter("base"), arrays)]
    return total
