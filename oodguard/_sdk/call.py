"""One watched call, from its arguments to its record."""

import hashlib
import os
import time
from dataclasses import dataclass
from typing import Any

from oodguard._sdk import outbox, pending_choices, scope, wire
from oodguard._sdk.masking import Mask, masked
from oodguard._sdk.nesting import Nestable
from oodguard._sdk.prompts import PromptFinder, query_of
from oodguard._sdk.replies import ReplyFinder, count_unread, is_unread
from oodguard._sdk.safety import place_of, report, shielded, warn
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.payloads.build import trace_fields
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.stream import ReplyStream
from oodguard._trace.records import UNREAD_TAG, Status, Trace

ERROR_TAG = "oodguard.error"

# More than any model writes. A stream that never ends must not fill the memory.
_MOST_CHUNKS = 1_000_000
_MOST_STREAMED = 64 * 2**20

_ONLY_A_PROMPT = Request("")[1:]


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


class Call(Nestable):
    """Recorded once, by whichever ending comes first. No method raises an Exception."""

    choices: pending_choices.CallChoices | None = None
    """The router's choices that this call acts on."""
    may_be_bypassed = False
    """Its stream may have been read unseen, so that a lack of chunks says nothing."""
    began = 0
    """In nanoseconds since 1970. It stays 0 for a call that is not to be recorded."""
    source: type | None = None
    """The class of its stream, to name if that cannot be read."""
    _request: Request | None = None
    _stream: ReplyStream | None = None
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
            # Only the class: a provider's message can quote the request, or a key.
            self.tag(ERROR_TAG, type(error).__name__)
            self._end("failed", time.perf_counter_ns(), error)
        else:
            self._end("aborted", self._last_chunk_at or time.perf_counter_ns())

    def add_chunk(self, chunk: object) -> None:
        if self.ended or not self.began:
            return
        self._chunks += 1
        self._last_chunk_at = time.perf_counter_ns()
        try:
            self._stream = self._stream or ReplyStream()
            self._stream.add(self._replies.picked(chunk) if self._replies.pick else chunk)
        except Exception as error:
            self._drop("sdk_error")
            report(error)
        if self._chunks > _MOST_CHUNKS or (self._stream and self._stream.size > _MOST_STREAMED):
            self._drop("too_large")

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

    def _end(self, status: Status | None, ended_at: int, result: object = None) -> None:
        if self.ended:
            return
        # The tasks that it started hold on to it, and should not to its texts.
        request, self._request, self.ended = self._request, None, True
        try:
            fields = None
            if request and self.began:
                fields = {"id": self.id, "time": self.began, **self.given}
                if ended_at:
                    fields["took"] = f"{ended_at - self._started_at}"
                if type(result) is str and not (self.masks or self.host or self._replies.pick):
                    # The spool's reader splits it.
                    fields["prompt"], fields["reply"] = request.prompt, without_media(result)
                    if request[1:] != _ONLY_A_PROMPT:
                        fields |= {name: each for name, each in request._asdict().items() if each}
                else:
                    fields |= self._told(request, status, result)
                if self.tags or self.choices or self.passages or self.retrieved:
                    self._add_own(fields, request)
            if not fields or self.masks or self.host or self.hosted or self.tags:
                fields = self._as_kept(fields, status)
            if fields:
                outbox.outbox().put(("call", self.app, fields))
        except Exception as error:
            outbox.count(self.app, "sdk_error")
            report(error)

    def _told(self, request: Request, status: Status | None, result: object) -> dict[str, Any]:
        """What the request and the reply say."""
        stream, self._stream = self._stream, None
        reply = self._replies.read(stream or result, request.model)
        fields = trace_fields(request, reply)
        fields["passages"] = fields["passages"] or self.given.get("passages")
        # A reader that stops once the model has finished has abandoned nothing.
        if status and (status == "failed" or (reply.status == "ok" and not reply.finish_reason)):
            fields["status"] = status
        elif is_unread(reply):
            self.tags = {**self.tags, **self._replies.unread_tags(stream or result, self.source)}
        return fields

    def _add_own(self, fields: dict[str, Any], request: Request) -> None:
        fields["passages"] = self.passages or fields.get("passages") or self.retrieved
        if self.tags:
            fields["tags"] = {**fields.get("tags", {}), **self.tags}
        if self.choices:
            self.choices.record(fields, request.prompt)

    def _as_kept(
        self, fields: dict[str, Any] | None, status: Status | None
    ) -> dict[str, Any] | None:
        """Masked. None for a call that is lost, is not sampled, or is stood for by those inside."""
        self._tell_host(fields)
        if self.hosted and not (fields and self.hosted.leaves_out(status, fields)):
            return None
        if not (fields and (fields := masked(fields, self.masks))):
            self._count_loss()
            return None
        if self.hosted:
            self._be_known_as(self._claim() or wire.new_id())
            fields["id"] = self.id
        if UNREAD_TAG in self.tags:
            count_unread(self.app, self.tags)
        return fields

    def _drop(self, reason: str) -> None:
        self.began, self._stream, self._loss = 0, None, reason
        self._end(None, 0)

    def _count_loss(self) -> None:
        if self._loss == "no_prompt":
            warn("Found no prompt in a call of app %r. Name it: watch(prompt=...).", self.app)
        if self._loss or self.began:
            outbox.count(self.app, self._loss or "mask_failed")


_take_choices = shielded(pending_choices.take)


def _chance(session: str) -> float:
    """From 0 up to 1. The same for a session in every process, and no use of `random`'s state."""
    return int.from_bytes(hashlib.sha256(session.encode(errors="replace")).digest()[:6]) / 2**48
