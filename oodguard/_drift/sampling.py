"""The rows of a window that are tested."""

import heapq
import random
import zlib
from collections.abc import Iterable
from itertools import chain, islice
from typing import TypeVar

_Row = TypeVar("_Row")

MOST_ROWS = 5_000
"""Enough for 2,000 distinct prompts, the most that a test compares, even where many repeat."""


def sample_window(
    rows: Iterable[tuple[_Row, str | None]], most: int = MOST_ROWS
) -> tuple[list[_Row], int]:
    """From rows with their sessions: those to test, in order, and how many there were.

    Up to `most` are all kept. Of more, every session has the same chance however long it is, as
    in a baseline's units, and gives one of its turns. A row without a session is one of its own.
    Memory does not grow with the stream.
    """
    stream = iter(rows)
    head = list(islice(stream, most + 1))
    if len(head) <= most:
        return [row for row, _ in head], len(head)
    rng = random.Random(0)
    kept: dict[float, tuple[float, int, _Row]] = {}
    last_in_line: list[float] = []
    count, cut_off = 0, 1.0
    for count, (row, session) in enumerate(chain(head, stream), 1):
        place = _place_in_line(session) if session else rng.random()
        if place >= cut_off:
            continue
        turn = (rng.random(), count, row)
        if place in kept:
            kept[place] = min(kept[place], turn)
            continue
        kept[place] = turn
        heapq.heappush(last_in_line, -place)
        if len(kept) > most:
            cut_off = -heapq.heappop(last_in_line)
            del kept[cut_off]
    return [row for _, _, row in sorted(kept.values(), key=lambda turn: turn[1])], count


def _place_in_line(session: str) -> float:
    # Quicker than a cryptographic hash. The multiplier breaks up its linearity.
    return zlib.crc32(session.encode(errors="replace")) * 0x9E3779B1 % 2**32 / 2**32
