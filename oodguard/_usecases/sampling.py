"""Uniform samples of traffic, in flat memory, that keep conversations whole."""

import hashlib
import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

# A longer session is drawn in runs of this many calls, so that one constant id does no harm.
_RUN = 50
_MOST_OPEN_SESSIONS = 50_000


class _Call(Protocol):
    @property
    def session(self) -> str | None: ...


C = TypeVar("C", bound=_Call)


def uniform(calls: Iterable[C], size: int, name: Callable[[C], str] | None = None) -> list[C]:
    """Up to `size` of them, in the order given. The same calls give the same sample.

    A call with no session is drawn by its `name`, or else by its place. With names, a sample of
    a sample and of more calls is still uniform over them all.
    """
    seen: OrderedDict[str, int] = OrderedDict()

    def drawn() -> Iterator[tuple[bytes, int, C]]:
        for row, call in enumerate(calls):
            if call.session:
                seen[call.session] = count = seen.pop(call.session, -1) + 1
                if len(seen) > _MOST_OPEN_SESSIONS:
                    seen.popitem(last=False)
                lot = f"{count // _RUN} of {call.session}"
            else:
                lot = name(call) if name else str(row)
            yield hashlib.blake2b(lot.encode(errors="replace"), digest_size=8).digest(), row, call

    return [call for *_, call in sorted(heapq.nsmallest(size, drawn()), key=lambda draw: draw[1])]
