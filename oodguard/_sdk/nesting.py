"""Watched calls inside a watched call. They share a session, and stand for the outer one.

A call's host is the nearest one around it of the same app. A function that hosts a call is no model
call itself, unless its reply is none of theirs. One of another app always is, for that app has
nothing else to show for it.
"""

from collections.abc import Mapping
from typing import Any, Self

from oodguard._sdk import scope
from oodguard._sdk.hosted import Hosted
from oodguard._sdk.masking import Mask
from oodguard._trace.history import MADE_SESSION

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
    handed: str | None = None
    """The answer of the latest call of another app inside it, which it may only pass on."""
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

    def _tell_host(self, trace: dict[str, Any] | None) -> None:
        """Of how it ended. None where it is not recorded."""
        if trace and self.outer and self.outer is not self.host:  # It is of another app.
            self.outer.handed = trace.get("answer")
        if not (self.host and (hosted := self.host.hosted) and self in hosted.open):
            return
        if inner := self.hosted:
            hosted.merge(inner)
        elif trace is None:
            hosted.unrecorded = True
        if trace:
            hosted.add(trace)
        hosted.open.discard(self)
