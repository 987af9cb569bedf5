"""Bounding what is held at once by bytes as well as by rows, since one call may have megabytes."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from operator import attrgetter, itemgetter, methodcaller
from sys import getsizeof
from typing import Any, TypeVar

from oodguard._trace.declaration import Label, UserText, rewritten, texts_in
from oodguard._trace.records import SHARED_FIELDS, Trace, fields_holding

_Row = TypeVar("_Row")

BATCH_BYTES = 16 * 2**20
"""Only rows of tens of kilobytes reach it, and several such batches may be held at once."""
SAMPLE_BYTES = 100 * 10**6
"""For traffic that is held to be looked at. It is as much as a baseline keeps by default."""

_TEXTS = fields_holding(UserText, Label)
_texts_of = attrgetter(*_TEXTS)
_values_of, _calls_in = methodcaller("values"), methodcaller("get", "tool_calls")
# A shorter text is not worth its entry in a `Pool`.
_LONG = 256
# What CPython takes for a place in a tuple, and for a small dict.
_POINTER, _DICT = 8, 184


def batches(
    rows: Iterable[_Row], most_rows: int, size: Callable[[_Row], int], most_bytes: int = BATCH_BYTES
) -> Iterator[list[_Row]]:
    """A batch ends with the row that fills it, so none is read ahead and none is too large.

    >>> [*batches(["a", "b", "c", "long one", "long too", "d"], 3, len, most_bytes=5)]
    [['a', 'b', 'c'], ['long one'], ['long too'], ['d']]
    """
    batch, held = [], 0
    for row in rows:
        batch.append(row)
        held += size(row)
        if len(batch) >= most_rows or held >= most_bytes:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def size_of(trace: Trace) -> int:
    """The bytes that its texts take in memory, if it shares none of them."""
    return sum(map(_size, filter(None, _texts_of(trace))))


def _size(value: Any) -> int:
    """A history may have thousands of messages, so they are not walked in Python."""
    if isinstance(value, str):
        return getsizeof(value)
    items = (value,) if isinstance(value, Mapping) else value
    if isinstance(items[0], str):
        return sum(map(getsizeof, items))
    calls = chain.from_iterable(filter(None, map(_calls_in, items)))
    return sum(map(getsizeof, chain.from_iterable(map(_values_of, chain(items, calls)))))


class Pool:
    """Makes traces share their long texts and their lists' items, and counts each of those once.

    >>> pool, rules = Pool(), [Trace(prompt=p, system="Be kind. " * 1_000) for p in "ab"]
    >>> first, second = map(pool.add, rules)
    >>> first.system is second.system, pool.size // 1_000
    (True, 9)
    """

    def __init__(self) -> None:
        self.size = 0
        """In bytes."""
        self._texts: dict[str, str] = {}
        self._items: dict[Hashable, Any] = {}
        # Of those items, so that a history that is shared already is passed at the speed of C.
        self._ids: set[int] = set()

    def add(self, trace: Trace) -> Trace:
        """An equal trace, to be held in its place."""
        changes: dict[str, Any] = {}
        for name, value in filter(itemgetter(1), zip(_TEXTS, _texts_of(trace), strict=True)):
            if name in SHARED_FIELDS:
                changes[name] = self._list(value)
            elif not isinstance(value, str):
                self.size += _size(value)
            elif (ours := self._text(value)) is not value:
                changes[name] = ours
        return replace(trace, **changes) if changes else trace

    @property
    def is_full(self) -> bool:
        return self.size > SAMPLE_BYTES

    def _list(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        self.size += _POINTER * len(items)
        if not (others := set(map(id, items)) - self._ids):
            return items
        return tuple([self._item(each) if id(each) in others else each for each in items])

    def _item(self, item: Any) -> Any:
        if isinstance(item, str):
            return self._text(item)
        if (ours := self._items.get(_content(item))) is None:
            ours = rewritten(item, self._text)
            if all(a is b for (_, a), (_, b) in zip(texts_in(ours), texts_in(item), strict=True)):
                ours = item  # The later calls of its session are likely to bring this very one.
            self._items[_content(ours)] = ours
            self._ids.add(id(ours))
            self.size += _DICT
        return ours

    def _text(self, text: str) -> str:
        if len(text) >= _LONG:
            if ours := self._texts.get(text):
                return ours
            self._texts[text] = text
        self.size += getsizeof(text)
        return text


def as_many_as_fit(rows: Iterable[_Row], pooled: Callable[[Pool, _Row], _Row]) -> list[_Row]:
    """The first rows, up to the one that fills a sample. No later one is read."""
    pool, kept = Pool(), []
    for row in rows:
        kept.append(pooled(pool, row))
        if pool.is_full:
            break
    return kept


def scattered(number: int) -> int:
    """A key that sorts numbers into an order unrelated to their own, and always the same one."""
    return number * 0x9E3779B97F4A7C15 % 2**64  # Fibonacci hashing, so any first few are spread.


def _content(item: Mapping[str, Any]) -> Hashable:
    return *texts_in(item), *item, item.get("error")
