"""Joining requests to replies that were recorded apart."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace

from oodguard._ingest.otlp.files import HeldSpans
from oodguard._ingest.protocols import BadRow, Half
from oodguard._ingest.rows.scratch import Scratch
from oodguard._trace.records import Trace


class Unpaired:
    """The halves that still wait for their other half, and spans for the rest of their trace."""

    def __init__(self) -> None:
        self._kept = Scratch()
        self._halves = 0
        self.spans = HeldSpans()

    @property
    def waiting(self) -> bool:
        return bool(self._halves or self.spans)

    def join(self, half: Half, origin: BadRow) -> Trace | None:
        """The whole trace, once both halves are in. `origin` is where this one was read."""
        other_side = "reply" if half.side == "request" else "request"
        waiting = self._kept.pop(f"{other_side} {half.key}")
        if waiting is None:
            kept = asdict(origin) if half.side == "reply" else None
            self._kept.push(f"{half.side} {half.key}", json.dumps([half.trace.to_dict(), kept]))
            self._halves += 1
            return None
        self._halves -= 1
        other = Trace.from_dict(json.loads(waiting)[0])
        return _whole(half.trace, other) if half.side == "request" else _whole(other, half.trace)

    def leftovers(self) -> Iterator[Trace | BadRow]:
        """A lone request is a trace with no reply. A lone reply has no prompt to be one with."""
        yield from self.spans.leftovers()
        for waiting in self._kept.drain():
            self._halves -= 1
            trace, origin = json.loads(waiting)
            if origin is None:
                yield Trace.from_dict(trace)
            else:
                reason = "this reply has no request. Ingest its input file together with it"
                yield replace(BadRow(**origin), reason=reason)


def _whole(request: Trace, reply: Trace) -> Trace:
    stated = {name: value for name, value in reply.to_dict().items() if value is not None}
    tags = {**request.tags, **reply.tags}
    return Trace.from_dict(request.to_dict() | stated | {"prompt": request.prompt, "tags": tags})
