"""The rows of a window that are tested."""

import heapq
import random
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import TypeVar

from oodguard._core.batches import SAMPLE_BYTES, Pool

_Row = TypeVar("_Row")

MOST_ROWS = 5_000
"""Enough for 2,000 distinct prompts, the most that a test compares, even where many repeat."""
# The rest is room for later rows, so that the pool is not filled anew at each.
_REFILLED_TO = 0.9


def sample_window(
    rows: Iterable[tuple[_Row, str | None]],
    most: int = MOST_ROWS,
    pooled: Callable[[Pool, _Row], _Row] = lambda pool, row: row,
) -> tuple[list[_Row], int]:
    """From rows with their sessions: those to test, in order, and how many there were.

    Up to `most` are all kept, unless they fill the pool. Of more, every session has the same chance
    however long it is, as in a baseline's units, and gives one of its turns. A row without a
    session is one of its own. Memory does not grow with the stream.
    """
    stream, pool, head = iter(rows), Pool(), deque[tuple[_Row, str | None]]()
    for row, session in stream:
        head.append((pooled(pool, row), session))
        if len(head) > most or pool.is_full:
            break
    else:
        return [row for row, _ in head], len(head)
    rng, pool = random.Random(0), Pool()
    kept: dict[float, tuple[float, int, _Row]] = {}
    last_in_line: list[float] = []
    count, cut_off = 0, 1.0
    emptying = (head.popleft() for _ in range(len(head)))
    for count, (row, session) in enumerate(chain(emptying, stream), 1):
        place = _place_in_line(session) if session else rng.random()
        if place >= cut_off:
            continue
        turn = rng.random()
        if place not in kept:
            heapq.heappush(last_in_line, -place)
        elif kept[place][0] <= turn:
            continue
        kept[place] = turn, count, pooled(pool, row)
        if pool.is_full:  # It also holds rows that have since been dropped.
            pool, most = _refilled([kept[each][2] for each in sorted(kept)], most, pooled)
        while len(kept) > most:
            cut_off = -heapq.heappop(last_in_line)
            del kept[cut_off]
    return [row for _, _, row in sorted(kept.values(), key=lambda turn: turn[1])], count


def _refilled(
    line: Sequence[_Row], most: int, pooled: Callable[[Pool, _Row], _Row]
) -> tuple[Pool, int]:
    """A pool of the first in line, and how many rows may be kept from now on."""
    pool = Pool()
    for count, row in enumerate(line, 1):
        pooled(pool, row)
        if pool.size > _REFILLED_TO * SAMPLE_BYTES:
            return pool, count
    return pool, most


def _place_in_line(session: str) -> float:
    # Quicker than a cryptographic hash. The multiplier breaks up its linearity.
    return zlib.crc32(session.encode(errors="replace")) * 0x9E3779B1 % 2**32 / 2**32
