"""Watched calls inside a watched call. They share a session, and stand for the outer one.

A call's host is the nearest one around it of the same app. A function that hosts a call is no model
call itself. One of another app still is, for that app has nothing else to show for it.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from oodguard._sdk import scope
from oodguard._sdk.masking import Mask
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.records import Status

# A host returns one of its latest replies, and may itself be a loop that runs for days.
_REPLIES_KEPT = 256


class Hosted:
    """What a host has seen of its calls."""

    def __init__(self) -> None:
        self.open: set[object] = set()
        self.replies: deque[int] = deque(maxlen=_REPLIES_KEPT)
        """Hashes of their answers, and of the provider's ids."""
        self.failed = False
        self.unrecorded = False

    def leaves_out(self, status: Status | None, trace: Mapping[str, Any]) -> bool:
        """Whether the host ended in a way that none of them shows."""
        if self.unrecorded:
            return False
        if status == "failed":
            return not self.failed
        # A provider's reply that none of them got, so the host asked a model too.
        is_new = not any(each in self.replies for each in _marks(trace))
        return is_new and bool(trace.get("response_id")) and not (status or self.open)


def _marks(trace: Mapping[str, Any]) -> list[int]:
    return [hash(trace[name]) for name in ("response_id", "answer") if trace.get(name)]


class Nestable:
    """The part of a call that the calls around it and inside it read and change."""

    app: str
    masks: tuple[Mask, ...]
    _key: str
    _unclaimed: list[str]
    """Its id, until a trace has that. A list, of which only one thread can take the last."""
    _stated: Mapping[str, Any]
    """What `context` said when it began."""
    given: Mapping[str, Any]
    """That, over what the calls around it were given."""
    # Most calls never change these, and so spend no time on them.
    id: str | None = None
    """For `last_trace_id`. A host's is that of its latest call."""
    ended = False
    outer: Self | None = None
    host: Self | None = None
    hosted: Hosted | None = None
    tags: Mapping[str, str] = scope.NOTHING
    passages: tuple[str, ...] = ()
    """From its arguments, or its host's. Those from `context` are in `given`."""
    retrieved: tuple[str, ...] = ()
    """What a `context` block inside it has named as passages."""

    def _join(self) -> None:
        """A generator runs long after the blocks around its call have ended, hence the merging."""
        outers: list[Self] = list(scope.running_calls())
        if not outers:
            return
        outer = self.outer = outers[0]
        outer.given = {"session": MADE_SESSION + outer._key, **outer.given}
        stated = self._stated
        self.given = {**outer.given, **stated}
        if "tags" in outer.given:
            self.given["tags"] = outer.given["tags"] | stated.get("tags", {})
        if host := next((each for each in outers if each.app == self.app), None):
            self.host, self.tags = host, host.tags
            self.masks += tuple(each for each in host.masks if each not in self.masks)
            if stated.get("passages") in (None, host._stated.get("passages")):
                self.passages = host.passages

    def _announce(self, host: Self, *, has_prompt: bool) -> None:
        """Tells its hosts that it has begun, once it is known whether it is recorded."""
        if not has_prompt:  # Then it is no call of theirs, though it may host some.
            self._unclaimed = host._unclaimed
            return
        call = self
        while call.host:
            # Made first, so that no thread can come between the test and the store.
            hosted = Hosted()
            call.host.hosted = hosted = call.host.hosted or hosted
            hosted.open.add(call)
            call = call.host
        if self.id:
            # The application may have taken the host's id for feedback, so some trace must have it.
            self._unclaimed = [host._claim() or self.id]
        self._be_known_as(self.id and self._unclaimed[0])

    def _be_known_as(self, trace_id: str | None) -> None:
        call: Nestable | None = self
        while call:
            call.id, call = trace_id, call.host

    def _claim(self) -> str | None:
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def _tell_host(self, trace: Mapping[str, Any] | None) -> None:
        """Of how it ended. None where it is not recorded."""
        if not (self.host and (hosted := self.host.hosted) and self in hosted.open):
            return
        if inner := self.hosted:
            hosted.replies += inner.replies.copy()
            hosted.failed |= inner.failed
            hosted.unrecorded |= inner.unrecorded
        elif trace is None:
            hosted.unrecorded = True
        if trace:
            hosted.replies += _marks(trace)
            hosted.failed |= trace.get("status") == "failed"
        hosted.open.discard(self)
