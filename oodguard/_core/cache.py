"""The one cache of the server's side, bounded by bytes."""

import os
import threading
from collections.abc import Hashable
from operator import itemgetter
from random import Random
from typing import Generic, TypeVar

from cachetools import RRCache

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")

# About what a key and its places in the tables cost, so that many tiny entries are bounded too.
_OVERHEAD = 300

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
        # Its own generator, since it may run inside a program that has seeded the shared one.
        self._entries: RRCache[_Key, tuple[_Value, int]] = RRCache(
            most_bytes, choice=Random(0).choice, getsizeof=itemgetter(1)
        )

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
