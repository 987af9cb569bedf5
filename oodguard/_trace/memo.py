"""Doing the work on a text once, although later calls bring it again. Bounded by bytes."""

from collections.abc import Callable, Hashable
from functools import wraps
from sys import getsizeof
from typing import Any, Generic, NamedTuple, ParamSpec, Protocol, TypeVar
from weakref import WeakSet

_Value = TypeVar("_Value")
_Given = ParamSpec("_Given")

# About a hundred conversations that each fill a context window of 32,000 tokens.
_MOST_BYTES = 16 * 2**20
# What an entry costs beside its text, so that a great many tiny ones are bounded too.
_OVERHEAD = 300
# A call adds a reply, and a prompt or some tools' results. One that adds more is worked whole.
_MOST_ADDED = 64


class _Clearable(Protocol):
    def cache_clear(self) -> None: ...


_Cache = TypeVar("_Cache", bound=_Clearable)
_of_users_text: "WeakSet[_Clearable]" = WeakSet()


def holds_users_text(cache: _Cache) -> _Cache:
    """Marks a cache for `clear_users_text`."""
    _of_users_text.add(cache)
    return cache


def clear_users_text() -> None:
    for cache in [*_of_users_text]:
        cache.cache_clear()


class Recent(Generic[_Value]):
    """A cache in two generations. It needs no lock: a race between threads only loses an entry."""

    def __init__(self) -> None:
        self._young: dict[Hashable, tuple[_Value, int]] = {}
        self._old: dict[Hashable, tuple[_Value, int]] = {}
        self._size = 0
        holds_users_text(self)

    def cache_clear(self) -> None:
        self._old, self._young, self._size = {}, {}, 0

    def get(self, key: Hashable) -> _Value | None:
        found = self._young.get(key) or self._old.get(key)
        return found[0] if found else None

    def take(self, key: Hashable) -> tuple[_Value, int] | None:
        """Takes it out, with its size. No other thread can take it too."""
        if found := self._young.pop(key, None):
            self._size -= found[1]
        found = found or self._old.pop(key, None)
        return found and (found[0], found[1] - _OVERHEAD)

    def put(self, key: Hashable, value: _Value, size: int) -> None:
        self.discard(key)
        if self._size > _MOST_BYTES:
            self._old, self._young, self._size = self._young, {}, 0
        self._young[key] = value, size + _OVERHEAD
        self._size += size + _OVERHEAD

    def discard(self, key: Hashable) -> None:
        self._size -= self._young.pop(key, (None, 0))[1]


def memoised(work: Callable[_Given, _Value]) -> Callable[_Given, _Value]:
    """An `lru_cache` for a function of texts that may be long, whose result is about as large."""
    done = Recent[tuple[_Value]]()

    @wraps(work)
    def recalled(*given: _Given.args, **named: _Given.kwargs) -> _Value:
        if not (found := done.get(key := (*given, *named.items()))):
            found = (work(*given, **named),)
            done.put(key, found, 2 * sum(map(getsizeof, key)))
        return found[0]

    return recalled


class _Done(NamedTuple):
    items: tuple[Any, ...]
    results: tuple[Any, ...]
    sizes: tuple[int, ...]


class Memo(Generic[_Value]):
    """Maps a pure function over a list, but for the items with which an earlier list ended.

    Those are only compared, which Python does at the speed of C.

    >>> shout = Memo(lambda word: print(word, end=" ") or word.upper())
    >>> shout(("a", "b", "c")), shout(("a", "b", "c", "d")), shout(("c", "d", "e"))
    a b c d e (('A', 'B', 'C'), ('A', 'B', 'C', 'D'), ('C', 'D', 'E'))
    """

    def __init__(self, work: Callable[..., _Value]) -> None:
        self._work, self._done = work, Recent[_Done]()

    def __call__(self, items: tuple[Any, ...], *arguments: Hashable) -> tuple[_Value, ...]:
        if not items:
            return ()
        items = tuple(items)
        known, results, sizes = self._known_start(items, arguments)
        new = items[len(known) :]
        results += tuple(self._work(each, *arguments) for each in new)
        sizes += tuple(_bytes_in(each) + _OVERHEAD for each in new)
        done = _Done(items, results, sizes)
        self._done.put((arguments, _end(items, len(items))), done, sum(sizes))
        return results

    def _known_start(self, items: tuple[Any, ...], arguments: Hashable) -> _Done:
        for length in range(len(items), max(len(items) - _MOST_ADDED, 0), -1):
            key = arguments, _end(items, length)
            if (done := self._done.get(key)) and done.items[-length:] == items[:length]:
                self._done.discard(key)  # The longer list takes its place.
                return _Done._make(each[-length:] for each in done)
        return _Done((), (), ())


def _bytes_in(item: Any) -> int:
    if isinstance(item, str):
        return getsizeof(item)
    return sum(map(getsizeof, item.values())) + sum(map(_bytes_in, item.get("tool_calls") or ()))


def _end(items: tuple[Any, ...], length: int) -> Hashable:
    """Its last two items, since one alone is often "yes" or an empty result."""
    return _mark(items[length - 1]), length > 1 and _mark(items[length - 2])


def _mark(item: Any) -> Hashable:
    if isinstance(item, str):
        return item
    return item.get("content"), item.get("tool_call_id"), item.get("name")
