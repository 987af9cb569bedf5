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
from oodguard._sdk.safety import place_of, report, shielded, warn
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.payloads.build import trace_fields
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.providers.openai_chat import litellm_cost
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.stream import ReplyStream
from oodguard._trace.records import Status, Trace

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


class Call(Nestable):
    """Recorded once, by whichever ending comes first. No method raises an Exception."""

    __slots__ = (
        *("_chunks", "_last_chunk_at", "_loss", "_owners", "_pid", "_request", "_started_at"),
        *("_stream", "_time", "choices", "may_be_bypassed"),
    )

    def __init__(
        self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any], guarded: bool
    ) -> None:
        self._key = key = wire.new_id()
        self._unclaimed = [key]
        self._stated = self.given = stated = scope.current_fields.get()
        self.app, self.masks, self.tags = recording.app, recording.masks, scope.NOTHING
        self.passages, self.retrieved = stated.get("passages", ()), ()
        self.id = self.outer = self.host = self.hosted = None
        self.ended = False
        self._request: Request | None = None
        self._stream: ReplyStream | None = None
        self._pid: int | None = None
        self._time = self._chunks = self._owners = self._last_chunk_at = 0
        """`_time` stays 0 for a call that is not to be recorded."""
        self._loss: str | None = None
        """Why it cannot be. That is no loss if it turns out to be a host."""
        self.may_be_bypassed = False
        """Its stream may have been read unseen, so that a lack of chunks says nothing."""
        self.choices: pending_choices.CallChoices | None = None
        """The router's choices that this call acts on."""
        if scope.running.get():
            self._join()
        sampled = not scope.probing.get() and (
            recording.sample >= 1
            or _chance(self.given.get("session") or MADE_SESSION + key) < recording.sample
        )
        if sampled or guarded or pending_choices.in_use or recording.finder.takes_passages:
            # Now, because many functions add their reply to the messages that they were given.
            try:
                self._request = request = recording.finder.find(args, kwargs)
            except Exception as error:
                request = None
                warn("Reading the prompt failed, so the call is dropped: %s", place_of(error))
            if request and request.passages:
                self.passages = request.passages
            if sampled and request:
                self.id, self._time = key, time.time_ns()
            elif sampled:
                self._loss = "no_prompt"
        if self.host:
            self._announce(self.host, has_prompt=not self._loss)
        if pending_choices.in_use:
            prompt = self._request.prompt if self._request else ""
            hosts = self.host and self.host.choices
            self.choices = _take_choices(self.app, (*args, *kwargs.values()), prompt, hosts or ())
        scope.remember(self.id, self.app)
        self._started_at = time.perf_counter_ns()

    @property
    def is_recorded(self) -> bool:
        return self._time > 0

    def query(self) -> Trace | None:
        """What a guard is to check: masked, as the baseline's traffic was."""
        texts = self._request and masked(query_of(self._request, self.passages), self.masks)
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
            self._end("failed", time.perf_counter_ns())
        else:
            self._end("aborted", self._last_chunk_at or time.perf_counter_ns())

    def add_chunk(self, chunk: object) -> None:
        if self.ended or not self._time:
            return
        self._chunks += 1
        self._last_chunk_at = time.perf_counter_ns()
        try:
            self._stream = self._stream or ReplyStream()
            self._stream.add(chunk)
        except Exception as error:
            self._drop("sdk_error")
            report(error)
        if self._chunks > _MOST_CHUNKS or (self._stream and self._stream.size > _MOST_STREAMED):
            self._drop("too_large")

    def stream_ended(self) -> None:
        self._end(
            None, time.perf_counter_ns(), None if self._stream or self.may_be_bypassed else ""
        )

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
        self.ended = True
        # The tasks that it started hold on to it, and should not to its texts.
        request, self._request = self._request, None
        try:
            fields = self._fields(request, status, result) if request and self._time else None
            if self.host:
                self._tell_host(fields)
            if self.hosted and not (fields and self.hosted.leaves_out(status, fields)):
                return
            if fields is None or (self.masks and not (fields := masked(fields, self.masks))):
                self._count_loss()
                return
            if self.hosted:
                self._be_known_as(self._claim() or wire.new_id())
            fields["id"] = self.id
            if ended_at:
                fields["took"] = str(ended_at - self._started_at)
            outbox.outbox().put(("call", self.app, fields))
        except Exception as error:
            outbox.count(self.app, "sdk_error")
            report(error)

    def _fields(self, request: Request, status: Status | None, result: object) -> dict[str, Any]:
        fields = {"id": None, "time": self._time, **self.given}
        if self.tags:
            fields["tags"] = {**fields.get("tags", {}), **self.tags}
        if self.choices:
            self.choices.record(fields, request.prompt)
        if type(result) is str and not (self.masks or self.host):
            fields["prompt"], fields["reply"] = request.prompt, without_media(result)
            if request[1:] != _ONLY_A_PROMPT:
                fields |= {name: value for name, value in request._asdict().items() if value}
        else:
            reply = self._reply(result, request.model)
            for name, value in trace_fields(request, reply).items():
                if value is not None and value != ():
                    fields[name] = value
            # A reader that stops once the model has finished has abandoned nothing.
            if status == "failed" or (status and reply.status == "ok" and not reply.finish_reason):
                fields["status"] = status
        if passages := self.passages or self.retrieved:
            fields["passages"] = passages
        return fields

    def _reply(self, result: object, model: str | None) -> Reply:
        stream, self._stream = self._stream, None
        try:
            if stream:
                return stream.reply(model)
            reply = read_reply(result, model)
            cost = None if type(result) is dict else litellm_cost(result)
            return reply if cost is None else reply._replace(cost=cost)
        except Exception as error:  # The prompt alone is still worth scoring.
            if not self.hosted:
                warn(
                    "A call is recorded without its reply, a %s: %s", type(result), place_of(error)
                )
            return Reply(model=model)

    def _drop(self, reason: str) -> None:
        self._time, self._stream, self._loss = 0, None, reason
        self._end(None, 0)

    def _count_loss(self) -> None:
        if self._loss == "no_prompt":
            warn("Found no prompt in a call of app %r. Name it: watch(prompt=...).", self.app)
        if self._loss or self._time:
            outbox.count(self.app, self._loss or "mask_failed")


_take_choices = shielded(pending_choices.take)


def _chance(session: str) -> float:
    """From 0 up to 1. The same for a session in every process, and no use of `random`'s state."""
    return int.from_bytes(hashlib.sha256(session.encode(errors="replace")).digest()[:6]) / 2**48
