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
# A function that makes more calls is taken for a service, such as a `main` or a worker's loop. One
# that was asked nothing is likelier to be one. A longer agent's calls are joined by their history.
_LONGEST_RUN, _LONGEST_UNPROMPTED_RUN = 1000, 100


class Run:
    """The session that a function gives to the calls inside it, while they may be one task's."""

    def __init__(self, session: str, room: int) -> None:
        self.session, self._room = session, room
        self._user: str | None = None

    def takes(self, user: str | None) -> bool:
        """Counts a call. Once it has refused one, it refuses all."""
        self._user = self._user or user
        self._room = self._room - 1 if user in (None, self._user) else -1
        return self._room >= 0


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
    _loss: str | None = None
    """Why it cannot be recorded. That is no loss if it turns out to be a host."""
    _runs: tuple[Run, ...] = ()
    """Those that it is part of, outermost first."""
    _own_run: Run | None = None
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
        stated = self._stated
        self.given = given = {**outer.given, **stated}
        if "tags" in outer.given:
            given["tags"] = outer.given["tags"] | stated.get("tags", {})
        if given.get("session", MADE_SESSION).startswith(MADE_SESSION) and "session" not in stated:
            given.pop("session", None)
            self._runs = outer._runs_taking(given.get("user"))
            if self._runs:
                given["session"] = self._runs[0].session
                outer.given = {**outer.given, "session": given["session"]}
        if host := next((each for each in outers if each.app == self.app), None):
            self.host, self.tags = host, host.tags
            self.masks += tuple(each for each in host.masks if each not in self.masks)
            if stated.get("passages") in (None, host._stated.get("passages")):
                self.passages = host.passages

    def _runs_taking(self, user: str | None) -> tuple[Run, ...]:
        """Of those around it, and its own."""
        if not self._own_run:
            room = _LONGEST_UNPROMPTED_RUN if self._loss else _LONGEST_RUN
            self._own_run = Run(MADE_SESSION + self._key, room)
        return tuple(run for run in (*self._runs, self._own_run) if run.takes(user))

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
