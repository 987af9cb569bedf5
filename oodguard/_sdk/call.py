"""One watched call, from its arguments to its record."""

import hashlib
import os
import time
from dataclasses import dataclass
from typing import Any

from oodguard._sdk import outbox, pending_choices, scope, steps, wire
from oodguard._sdk.ending import NO_REQUEST, Recordable
from oodguard._sdk.masking import Mask, masked
from oodguard._sdk.prompts import PromptFinder, query_of
from oodguard._sdk.replies import ReplyFinder
from oodguard._sdk.safety import place_of, report, shielded, warn
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.payloads.stream import ReplyStream
from oodguard._trace.records import Trace

# More than any model writes. A stream that never ends must not fill the memory.
_MOST_CHUNKS = 1_000_000
_MOST_STREAMED = 64 * 2**20


@dataclass(frozen=True, slots=True)
class Recording:
    """How one function's calls are recorded."""

    app: str
    finder: PromptFinder
    sample: float
    masks: tuple[Mask, ...]
    always_read: bool
    """Even a call that is not sampled is checked by a guard, and hands its passages down."""
    replies: ReplyFinder


class Call(Recordable):
    """Recorded once, by whichever ending comes first. No method raises an Exception."""

    may_be_bypassed = False
    """Its stream may have been read unseen, so that a lack of chunks says nothing."""
    _plain_chunks: type = str
    """A class that need not be looked at again for being a framework's."""
    _pid: int | None = None
    _chunks = _owners = _last_chunk_at = 0

    def __init__(self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._key = key = wire.new_id()
        self._unclaimed = [key]
        stated = scope.stated()
        if owners := recording.finder.owners(args, kwargs):
            stated = {**owners, **stated}
        self._stated = self.given = stated
        self.app, self.masks, self._replies = recording.app, recording.masks, recording.replies
        self.sample, self._finder, self._arguments = (
            recording.sample,
            recording.finder,
            (args, kwargs),
        )
        if scope.running.get():
            self._join()
        sampled = not scope.probing.get() and (
            recording.sample >= 1
            or _chance(self.given.get("session") or MADE_SESSION + key) < recording.sample
        )
        request = None
        if sampled or recording.always_read or pending_choices.in_use:
            try:
                # Now, because many functions add their reply to the messages that they were given.
                self._request = request = recording.finder.find(args, kwargs)
            except Exception as error:
                warn("Reading the prompt failed, so the call is dropped: %s", place_of(error))
        if request:
            self.passages = request.passages or self.passages
            if sampled:
                self.id, self.began = key, time.time_ns()
        elif sampled:
            self._loss = "no_prompt"
        if self.host:
            self._announce(self.host, has_prompt=not self._loss)
        if pending_choices.in_use:
            prompt, hosts = request.prompt if request else "", self.host and self.host.choices
            self.choices = _take_choices(self.app, (*args, *kwargs.values()), prompt, hosts or ())
        scope.remember(self.id, self.app)
        self._started_at = time.perf_counter_ns()

    def query(self) -> Trace | None:
        """What a guard is to check: masked, as the baseline's traffic was."""
        passages = self.passages or self.given.get("passages", ())
        texts = self._request and masked(query_of(self._request, passages), self.masks)
        return Trace(**texts) if texts else None

    def restart_clock(self) -> None:
        """A guard's check is no part of the model's latency."""
        self._started_at = time.perf_counter_ns()

    def tag(self, name: str, value: str) -> None:
        self.tags = {**self.tags, name: value}

    def returned(self, result: object) -> None:
        self._end(None, time.perf_counter_ns(), result)

    def raised(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self._end(self.failed_with(error), time.perf_counter_ns(), error)
        else:
            self._end("aborted", self._last_chunk_at or time.perf_counter_ns())

    def add_chunk(self, chunk: object) -> None:
        if self.ended or not self.began:
            return
        self._chunks += 1
        self._last_chunk_at = time.perf_counter_ns()
        stream = self._stream = self._stream or ReplyStream()
        try:
            if self._replies.pick:
                stream.add(self._replies.picked(chunk))
            elif type(chunk) is self._plain_chunks or not self._is_a_frameworks(chunk):
                stream.add(chunk)
        except Exception as error:
            self._drop("sdk_error")
            report(error)
        if self._chunks > _MOST_CHUNKS or stream.size > _MOST_STREAMED:
            self._drop("too_large")

    def _is_a_frameworks(self, chunk: object) -> bool:
        run = steps.reading(self._run, chunk, self._request or NO_REQUEST, self.began / 1e9)
        self._run = run or self._run
        if not run and type(chunk) not in (dict, tuple):  # LangGraph's are known by their content.
            self._plain_chunks = type(chunk)
        return run is not None

    def stream_ended(self) -> None:
        if not (self._stream or self.may_be_bypassed):
            self._stream = ReplyStream()
            self._stream.add("")  # The model said nothing, which is not the same as nothing read.
        self._end(None, time.perf_counter_ns())

    def abandoned(self) -> None:
        # Not now: a stream may be closed or collected long after its reader left.
        unseen = self.may_be_bypassed and not self._stream
        self._end(None if unseen else "aborted", self._last_chunk_at)

    def owner_added(self) -> None:
        self._pid = self._pid or os.getpid()
        self._owners += 1
        outbox.open_streams.add(self.abandoned)

    def owner_gone(self) -> None:
        self._owners -= 1
        # A forked child drops its copy of a stream that its parent may still be reading.
        if not self._owners and self._pid == os.getpid():
            outbox.open_streams.discard(self.abandoned)
            self.abandoned()


_take_choices = shielded(pending_choices.take)


def _chance(session: str) -> float:
    """From 0 up to 1. The same for a session in every process, and no use of `random`'s state."""
    return int.from_bytes(hashlib.sha256(session.encode(errors="replace")).digest()[:6]) / 2**48
