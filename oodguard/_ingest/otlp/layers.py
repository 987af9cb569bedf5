"""Telling one call that two tracers recorded from two calls that look alike.

Retries and samples look alike, but one tracer records them, side by side. Layers enclose one
another, or name the same reply, or are different tracers' records of the same words and moment.
"""

import hashlib
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from oodguard._core.copying import copy_with
from oodguard._ingest.otlp.steps import Key, Layer
from oodguard._ingest.privacy.redaction import may_stand_for
from oodguard._sdk.packing import INCOMPLETE_TAG
from oodguard._trace.records import FIELDS, Trace, stated_session

Encloses = Callable[[Layer, Layer], bool]

FARTHEST = 120 * 10**9
"""Nanoseconds between two layers that do not overlap, for hosts whose clocks differ."""
# Given to a span that states no end.
_INSTANT = 10**9
# Seconds. Some tracers' clocks count no finer, and a trace's time is rounded too.
_TICK = 0.001
# Spans with the same prompt that are compared on each side, or a load test would be quadratic.
_NEAREST = 32
# Characters. A tracer may cut a long text short.
_COMPARED = 200
# LangChain gives a reply these where it has not seen the provider's id.
_RUN_IDS = ("run-", "lc_run-")
SETTING = ("system", "tools")
"""A span around a call often has the agent's, which are not all that the model was sent."""
CUT_REPLY = {INCOMPLETE_TAG: "reply"}
_REQUEST = ("prompt", "history")
_REPLY = ("answer", "tool_calls")


def has_reply(trace: Trace) -> bool:
    return trace.answer is not None or bool(trace.tool_calls)


def is_cut(trace: Trace) -> bool:
    return CUT_REPLY.items() <= trace.tags.items()


def fullness(trace: Trace) -> tuple[int, ...]:
    said = len(trace.tool_calls), len(trace.answer or "")
    return any(said), not is_cut(trace), bool(trace.reasoning), has_reply(trace), *said


def _request_size(trace: Trace) -> tuple[int, ...]:
    told = sum(bool(each["content"]) + each.get("error", 0) for each in trace.history)
    return bool(trace.prompt), len(trace.history), told


def _asks_within(inner: Trace, outer: Trace) -> bool:
    """Whether it put another prompt to the model while the other ran, as a chain's calls do."""
    if not (inner.time and outer.time and inner.latency and outer.latency):
        return False
    delay = (inner.time - outer.time).total_seconds()
    if delay < 0 or inner.latency >= outer.latency or delay + inner.latency > outer.latency + _TICK:
        return False
    # One may be the other cut short, or as it was stored.
    one, other = inner.prompt, outer.prompt
    is_same = other.startswith(one) or may_stand_for(one, other) or may_stand_for(other, one)
    return not is_same


def fuller(known: Trace, new: Trace) -> Trace:
    """One call from two records of it: the fuller, and whatever only the other has.

    >>> merged = fuller(Trace(prompt="Why?", model="m"), Trace(prompt="Why?", answer="So."))
    >>> merged.model, merged.answer
    ('m', 'So.')
    """
    best, other = (new, known) if fullness(new) > fullness(known) else (known, new)
    asking = new if _request_size(new) > _request_size(known) else known
    inner = known if _asks_within(known, new) else new if _asks_within(new, known) else None
    lacking = (n for n, each in FIELDS.items() if getattr(best, n) == each.absent)
    changes = {name: getattr(other, name) for name in lacking if name not in _REPLY}
    changes |= {name: getattr(inner or asking, name) for name in _REQUEST}
    for name in SETTING:  # The assembly leaves them out of a layer that is further out.
        changes[name] = getattr(inner or (new if getattr(new, name) else known), name)
    if "reasoning" in changes and other.reasoning:
        changes["reasoning_kind"] = other.reasoning_kind
    timed = [(each.time, each.latency) for each in (known, new) if each.time]
    start = min((time for time, _ in timed), default=None)
    ends = [time + timedelta(seconds=took) for time, took in timed if took is not None]
    changes["id"], changes["time"] = known.id, start
    changes["latency"] = (max(ends) - start).total_seconds() if ends and start else None
    changes["session"] = (
        stated_session(known) or stated_session(new) or known.session or new.session
    )
    changes["passages"] = new.passages or known.passages
    changes["tags"], changes["scores"] = {**new.tags, **known.tags}, {**known.scores, **new.scores}
    if is_cut(other) and has_reply(best) and not is_cut(best):
        changes["tags"].pop(INCOMPLETE_TAG)
    return replace(best, **changes)


def described(layer: Layer, trace: Trace, secret: bytes) -> Layer:
    """With what is compared of its call, which has been read."""
    reply = (*(call["name"] for call in trace.tool_calls), trace.answer or "")
    return copy_with(
        layer,
        unread=None,
        asked=asked_in(trace, secret),
        answered="" if is_cut(trace) else _digest(secret, *reply),
        model=trace.model,
        response_id=None if (trace.response_id or "").startswith(_RUN_IDS) else trace.response_id,
        failed=trace.status == "failed",
        own_messages=len(trace.history),
        own_passages=bool(trace.passages),
        states=tuple(name for name in SETTING if getattr(trace, name)),
    )


def asked_in(trace: Trace, secret: bytes) -> str:
    return _digest(secret, trace.prompt.rstrip()[-_COMPARED:])


def _digest(secret: bytes, *texts: str) -> str:
    # Without its spaces, since a framework writes a parsed reply's JSON in its own way.
    said = "".join("".join(text[: 4 * _COMPARED] for text in texts).split())[:_COMPARED]
    data = said.encode(errors="replace")
    return said and hashlib.blake2b(data, key=secret, digest_size=8).hexdigest()


class Layers:
    """Model spans, by what their twins share with them."""

    def __init__(self) -> None:
        self._by_key: dict[Key, Layer] = {}
        self._alike: dict[str, list[tuple[int, Key]]] = defaultdict(list)
        self._calls: dict[str, set[Key]] = defaultdict(set)

    def put(self, layer: Layer) -> None:
        self.drop(layer.key)
        self._by_key[layer.key] = layer
        for mark in _marks(layer):
            insort(self._alike[mark], (layer.start, layer.key))
        if layer.call:
            self._calls[layer.call].add(layer.key)

    def drop(self, key: Key) -> None:
        if (layer := self._by_key.pop(key, None)) is None:
            return
        for mark in _marks(layer):
            alike = self._alike[mark]
            del alike[bisect_left(alike, (layer.start, key))]
            if not alike:
                del self._alike[mark]
        if layer.call:
            self._calls[layer.call].discard(key)
            if not self._calls[layer.call]:
                del self._calls[layer.call]

    def near(self, start: int, *marks: str) -> Iterator[Layer]:
        """Those with that prompt's digest or that reply's id."""
        for mark in marks:
            alike = self._alike.get(mark, [])
            at = bisect_left(alike, (start, ("", "")))
            yield from (
                self._by_key[key] for _, key in alike[max(at - _NEAREST, 0) : at + _NEAREST]
            )

    def alike(self, layer: Layer) -> Iterator[Layer]:
        return self.near(layer.start, *_marks(layer))

    def beside(self, layer: Layer) -> list[Layer]:
        """The other layers of its call."""
        return [
            self._by_key[key] for key in self._calls.get(layer.call or "", ()) if key != layer.key
        ]

    def call_of(self, layer: Layer, kin: Iterable[Key], encloses: Encloses) -> str | None:
        """The call that it is another layer of. `kin` are the spans above it and below."""
        others = (*self.alike(layer), *filter(None, map(self._by_key.get, kin)))
        ranked = [
            (rank, other.call)
            for other in others
            if other.call and other.app == layer.app and (rank := _rank(layer, other, encloses))
        ]
        for _, call in sorted(ranked, reverse=True):
            members = map(self._by_key.__getitem__, self._calls[call])
            if not any(_are_two(layer, each, encloses) for each in members):
                return call
        return None


def _marks(layer: Layer) -> list[str]:
    return [mark for mark in (layer.asked, layer.response_id) if mark]


def _rank(a: Layer, b: Layer, encloses: Encloses) -> tuple[int, ...]:
    """What speaks for their being one call, weightiest first. Nothing if too little does."""
    gap = max(a.start, b.start) - min(_end(a), _end(b))
    same_id = bool(a.response_id) and a.response_id == b.response_id
    same_prompt = not (a.asked and b.asked) or a.asked == b.asked
    same_reply = bool(a.answered) and a.answered == b.answered
    if is_nested := encloses(a, b) or encloses(b, a):
        holds = same_id or same_prompt or same_reply
    elif same_id:
        # Test servers and caches give one id again, but then to one tracer, or later.
        holds = (same_prompt or same_reply) and gap <= (0 if a.tracer == b.tracer else FARTHEST)
    else:
        holds = bool(a.asked) and a.asked == b.asked and _coincide(a, b, gap)
    return (same_id, is_nested, same_reply, -abs(a.start - b.start)) if holds else ()


def _coincide(a: Layer, b: Layer, gap: int) -> bool:
    """Whether spans with one prompt, and nothing else to tie them, were of one moment."""
    is_apart = a.trace_id != b.trace_id
    if _differ(a.response_id, b.response_id) or (is_apart and a.parent_id and b.parent_id):
        return False
    if (
        _differ(a.session, b.session)
        or _differ(a.user, b.user)
        or (is_apart and a.service != b.service)
    ):
        return False
    if a.model and b.model and a.model not in b.model and b.model not in a.model:
        return False
    if a.ends_stream != b.ends_stream and not (b if a.ends_stream else a).answered:
        return gap <= FARTHEST
    return gap <= 0 and (
        a.tracer != b.tracer or (is_apart and bool(a.answered) != bool(b.answered))
    )


def _are_two(a: Layer, b: Layer, encloses: Encloses) -> bool:
    """Whether they cannot be one call, whatever other layers say."""
    if a.key == b.key:
        return False
    same_id = bool(a.response_id) and a.response_id == b.response_id
    if _differ(a.answered, b.answered) and not same_id:
        return True
    if a.failed != b.failed:  # An attempt that failed is a call of its own, within the next's.
        failed, other = (a, b) if a.failed else (b, a)
        if not (
            encloses(failed, other)
            or same_id
            or failed.start < other.start < other.end <= failed.end
        ):
            return True
    if a.tracer != b.tracer or encloses(a, b) or encloses(b, a):
        return False
    if a.trace_id == b.trace_id:
        return a.parent_id == b.parent_id or not same_id
    return not same_id and bool(a.answered) == bool(b.answered)


def _end(layer: Layer) -> int:
    return layer.end if layer.end > layer.start else layer.start + _INSTANT


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other) and one != other
