"""Which live traces go first when the workers are behind.

Each session has a random *patience*. The queue is worked in order, and a call whose patience is
less than the queue's *lag* is deferred. The longer the lag, the fewer sessions stay, so it settles
where the sample is what the workers can score. That needs no count of workers and no stored share.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from oodguard._ingest.sessions.linking import made_session
from oodguard._ingest.store import deferred, parts, pending
from oodguard._ingest.store.deferred import Earlier
from oodguard._ingest.store.pending import Waiting
from oodguard._trace.records import Period

# In seconds. Up to this lag every session stays, so a pause of a few batches defers nothing.
_LEAST_PATIENCE = 8
# Each such step of the lag leaves one session in e: a fifth at 18 seconds, a hundredth at 36.
_MEAN_EXTRA = 6
# The lag swings by a batch's time, which must not move a session in and out of the sample.
_LEAN = 3
MOST_PATIENCE = timedelta(seconds=45)
"""Longer than `pending.hold` keeps a call back, and short enough to page within a minute."""

# So many are passed over for one claim, to keep its transaction short.
_MOST_PASSED = 5_000
# A page's lag is its median, so it must hold many more than the few calls that were held back.
_LEAST_PAGE = 64
# The share is of so much of the latest traffic: enough to be steady, and little enough to follow.
_SHARE_SPAN, _SHARE_TRACES = timedelta(minutes=1), 10_000


def patience(secret: bytes, call: Waiting, earlier: Earlier) -> float:
    """In seconds. The draw is keyed, so no choice of ids or text can steer it."""
    # A call with no session may yet become the first of one, which is then named after it.
    name = call.session if call.session and not earlier.is_endless else made_session(call.identity)
    digest = hashlib.blake2b(name.encode(errors="replace"), key=secret, digest_size=6).digest()
    draw = (int.from_bytes(digest) + 1) / 256 ** len(digest)
    seconds = _LEAST_PATIENCE - _MEAN_EXTRA * math.log(draw)
    if not earlier.calls or earlier.is_endless:
        return seconds
    return seconds - _LEAN if earlier.deferred else seconds + _LEAN


def claim_sample(
    connection: Connection,
    app: str,
    limit: int,
    spared: int,
    now: datetime,
    abandoned_before: datetime,
) -> dict[int, int]:
    """As `pending.claim` for live traces. The newest `spared` are never deferred.

    So an app keeps all its traces while it has few, and the end of a burst is read in full.
    """
    last = pending.newest_but(connection, app, spared, abandoned_before)
    if not (last or pending.has_waiting(connection, app, ["deferred"])):
        return pending.claim(connection, app, limit, now, abandoned_before, ["live"])
    # After an outage millions may be past all patience. They are skipped, and marked by and by.
    stale, _ = pending.last_received_before(connection, app, now - MOST_PATIENCE) or (0, None)
    # Never back into what has been skipped, or the monitors would read time in reverse.
    start = max(min(stale, last), pending.newest_deferred(connection, app, stale))
    pending.defer_up_to(connection, app, start, _MOST_PASSED, abandoned_before)

    kept: list[int] = []
    passed: list[int] = []
    line = pending.line(connection, app, start, max(limit, _LEAST_PAGE), abandoned_before)
    for key, stays in _drawn(connection, app, line, now):
        (kept if stays or key > last else passed).append(key)
        if len(kept) == limit or len(passed) == _MOST_PASSED:
            break
    pending.defer(connection, passed)
    return pending.take(connection, kept, now)


def scored_share(connection: Connection, app: str, now: datetime) -> float | None:
    """Of the app's latest live traces, less those whose turn is still to come. None with none."""
    next_up = pending.since(connection, app, ["live"])
    until = max(next_up, now - MOST_PATIENCE) if next_up else now
    if not (last := pending.last_received_before(connection, app, until)):
        return None
    any_waits = next_up or pending.has_waiting(connection, app, ["deferred"])
    latest, most = Period(last[1] - _SHARE_SPAN, until), _SHARE_TRACES if any_waits else 1
    received, waiting = pending.among_received(connection, app, latest, most)
    return 1 - waiting / received if received else None


def _drawn(
    connection: Connection, app: str, line: Iterator[Sequence[Waiting]], now: datetime
) -> Iterator[tuple[int, bool]]:
    """Each call's key, and whether it stays. One that a dead worker had claimed does."""
    secret = parts.app_key(connection, app)
    for page in line:
        # Not each call's own age: one that waited for its reply would seldom be drawn.
        lag = (now - sorted(call.received for call in page)[len(page) // 2]).total_seconds()
        if lag <= _LEAST_PATIENCE - _LEAN:
            yield from ((call.key, True) for call in page)
            continue
        earlier = deferred.earlier_calls(connection, app, [c.key for c in page if c.session])
        for call in page:
            before = earlier.get(call.session or "", Earlier())
            yield call.key, bool(call.claims) or lag <= patience(secret, call, before)
