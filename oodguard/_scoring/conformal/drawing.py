"""Uniform samples of traffic, in flat memory, that keep conversations whole.

Calls are drawn in lots: a session, a run of a very long one, or a call that has none. A hash of its
name gives each lot its place in a line, and a sample is the front of that line. So a lot's length
has no say in whether it is drawn, and the same calls give the same sample.
"""

import hashlib
import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from sys import getsizeof
from typing import Protocol, TypeVar

from oodguard._core.batches import Pool
from oodguard._trace.records import Trace

# A session is drawn whole unless it would be more than a fortieth of the sample, and 50 calls. Then
# it is drawn in runs, so that one constant id still gives a sample from all over the log.
_LEAST_RUNS, _SHORTEST_RUN = 40, 50
# Of a sample's bytes. A run ends at this share too, and so much room is left for the last lot:
# to pass over one that does not fit would count against the long ones.
_LARGEST_LOT = 0.1
# However large they are. Thirty calls always make a baseline, and some may have failed.
_LEAST_CALLS = 40
# It bounds memory. A session that falls out starts its count again, and so stays in its first run.
_MOST_OPEN_SESSIONS = 50_000
# Calls are held up to this many times the sample, so that they are seldom sorted.
_SLACK = 1.25
# A call adds a reply, and a prompt or some tools' results.
_ADDED_MESSAGES = 4


class _Call(Protocol):
    @property
    def session(self) -> str | None: ...


C = TypeVar("C", bound=_Call)
_Placed = tuple[bytes, int, C]
"""A call, after its lot's place in the line and its own row."""


@dataclass(frozen=True, slots=True)
class Drawn:
    traces: list[Trace]
    """In the order given. They hold a repeated text once."""
    given: int
    notes: tuple[str, ...]
    """For the user, if any were left out."""


def uniform(calls: Iterable[C], size: int, name: Callable[[C], str] | None = None) -> list[C]:
    """Up to `size` of them, in the order given.

    A call with no session is drawn by its `name`, or else by its place. With names, a sample of
    a sample and of more calls is still uniform over them all.
    """
    return _in_order(heapq.nsmallest(size, _placed(calls, size, name)))


def draw(
    traces: Iterable[Trace],
    size: int,
    megabytes: float,
    *,
    name: Callable[[Trace], str] | None = None,
    prepare: Callable[[Trace], Trace] = lambda trace: trace,
) -> Drawn:
    """As `uniform`, and within so many megabytes of text. Only what may be kept is prepared."""
    most_bytes = megabytes * 1e6
    front, count = _Front(size, most_bytes), 0
    for lot, row, trace in _placed(traces, size, name, _texts, _LARGEST_LOT * most_bytes):
        count += 1
        if front.reaches(lot, row):
            front.add(lot, row, prepare(trace))
    kept = _in_order(front.finished())
    if len(kept) == count:
        return Drawn(kept, count, ())
    why = (
        f"the {megabytes:,g} MB of text of baseline.max_megabytes"
        if len(kept) < size
        else f"the {size:,} of baseline.max_size"
    )
    note = f"Kept a random {len(kept):,} of {count:,} traces, a session at a time, within {why}."
    return Drawn(kept, count, (note,))


class _Front:
    """The first calls in the line, of those that have come so far."""

    def __init__(self, size: int, most_bytes: float) -> None:
        self._most_bytes, self._is_full = most_bytes, False
        self._size, self._pool = size, Pool()
        self._calls: list[_Placed[Trace]] = []
        self._end: tuple[bytes, int] | None = None

    def reaches(self, lot: bytes, row: int) -> bool:
        return not self._end or (lot, row) < self._end

    def add(self, lot: bytes, row: int, trace: Trace) -> None:
        self._calls.append((lot, row, self._pool.add(trace)))
        if len(self._calls) > _SLACK * self._size or self._pool.size > self._most_bytes:
            self._shorten()

    def finished(self) -> list[_Placed[Trace]]:
        if self._is_full or len(self._calls) > self._size:
            self._shorten()
        return self._calls

    def _shorten(self) -> None:
        line, self._calls, self._pool = sorted(self._calls), [], Pool()
        # Calls that are within the bound all stay, so that a refit loses none.
        room = self._most_bytes * (1 - _LARGEST_LOT * self._is_full)
        for lot, row, trace in line:
            count = len(self._calls)
            goes_on = count and lot == self._calls[-1][0]
            limit = self._most_bytes if goes_on else room
            if count == self._size or (count >= _LEAST_CALLS and self._pool.size > limit):
                self._end = lot, row
                break
            self._calls.append((lot, row, self._pool.add(trace)))
        if self._pool.size > self._most_bytes and not self._is_full:
            self._is_full = True
            self._shorten()


def _placed(
    calls: Iterable[C],
    size: int,
    name: Callable[[C], str] | None,
    texts: Callable[[C], list[str]] = lambda call: [],
    longest: float = 1,
) -> Iterator[_Placed[C]]:
    """A run ends once it has `longest` bytes of `texts` that the call before did not have."""
    sessions: OrderedDict[str, _Run] = OrderedDict()
    most_calls = max(size // _LEAST_RUNS, _SHORTEST_RUN)
    for row, call in enumerate(calls):
        if call.session:
            sessions[call.session] = run = sessions.pop(call.session, None) or _Run()
            if len(sessions) > _MOST_OPEN_SESSIONS:
                sessions.popitem(last=False)
            if run.calls == most_calls or run.bytes >= longest:
                run.number, run.calls, run.bytes = run.number + 1, 0, 0
            run.add(texts(call))
            lot = f"{run.number} of {call.session}"
        else:
            lot = name(call) if name else str(row)
        yield hashlib.blake2b(lot.encode(errors="replace"), digest_size=8).digest(), row, call


@dataclass(slots=True)
class _Run:
    number: int = 0
    calls: int = 0
    bytes: int = 0
    last: tuple[int, ...] = ()
    """The hashes of the latest call's texts."""

    def add(self, texts: list[str]) -> None:
        known = set(self.last)
        self.calls += 1
        self.bytes += sum(getsizeof(text) for text in texts if hash(text) not in known)
        self.last = tuple(map(hash, texts))


def _texts(call: Trace) -> list[str]:
    own = (call.prompt, call.system, call.context, call.reasoning, call.answer)
    added = (message["content"] for message in call.history[-_ADDED_MESSAGES:])
    return [*filter(None, own), *added, "".join(call.passages)]


def _in_order(placed: Iterable[_Placed[C]]) -> list[C]:
    return [call for *_, call in sorted(placed, key=itemgetter(1))]
