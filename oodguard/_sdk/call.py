"""One watched call, from its arguments to its record."""

import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from oodguard._sdk import outbox, pending_choices, scope, wire
from oodguard._sdk.choice import PROMPT_TAG
from oodguard._sdk.prompts import PromptFinder
from oodguard._sdk.safety import place_of, report, shielded, warn
from oodguard._trace.declaration import rewritten
from oodguard._trace.payloads.build import trace_fields
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.reply import Reply, read_reply
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.stream import ReplyStream
from oodguard._trace.records import TEXT_FIELDS, Status, Trace

Mask = Callable[[str], str]

ERROR_TAG = "oodguard.error"

# More than any model writes. A stream that never ends must not fill the memory.
_MOST_CHUNKS = 1_000_000
_MOST_STREAMED = 64 * 2**20


@dataclass(frozen=True, slots=True)
class Recording:
    """How one function's calls are recorded."""

    app: str
    finder: PromptFinder
    sample: float
    mask: Mask | None


class Call:
    """Recorded once, by whichever ending comes first. No method raises an Exception."""

    __slots__ = (
        "_chunks",
        "_fields",
        "_last_chunk_at",
        "_owners",
        "_pid",
        "_recording",
        "_request",
        "_started_at",
        "_stream",
        "choices",
        "id",
        "may_be_bypassed",
    )

    def __init__(
        self, recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any], guarded: bool
    ) -> None:
        self._recording = recording
        self._fields: dict[str, Any] | None = None
        """What is known before the reply. None once nothing is left to record."""
        self._request: Request | None = None
        self._stream: ReplyStream | None = None
        self._chunks = 0
        self.may_be_bypassed = False
        """Its stream may have been read unseen, so that a lack of chunks says nothing."""
        self._pid: int | None = None
        self.id: str | None = None
        self._owners = 0
        given = scope.current_fields.get({})
        sampled = not scope.probing.get() and (
            recording.sample >= 1 or _chance(given.get("session")) < recording.sample
        )
        if sampled or guarded:
            # Now, because many functions add their reply to the messages that they were given.
            self._request = self._find_prompt(args, kwargs)
        if sampled and self._request:
            self.id = wire.new_id()
            self._fields = {"id": self.id, "time": time.time_ns(), **given}
        elif sampled:
            outbox.count(recording.app, "no_prompt")
        self.choices: pending_choices.CallChoices | None = None
        """The router's choices that this call acts on."""
        if pending_choices.in_use:
            if not (sampled or guarded):  # To know which choice it uses up.
                self._request = self._find_prompt(args, kwargs)
            prompt = self._request.prompt if self._request else ""
            self.choices = _take_choices(recording.app, (*args, *kwargs.values()), prompt)
        scope.remember(self.id, recording.app)
        self._last_chunk_at = 0
        self._started_at = time.perf_counter_ns()

    @property
    def app(self) -> str:
        return self._recording.app

    def remember(self, in_task: bool = False) -> None:
        scope.remember(self.id, self._recording.app, in_task)

    def query(self) -> Trace | None:
        """What a guard is to check: masked, as the baseline's traffic was."""
        if not self._request:
            return None
        texts = self._masked({"prompt": self._request.prompt, "system": self._request.system})
        return Trace(**texts) if texts else None

    def restart_clock(self) -> None:
        """A guard's check is no part of the model's latency."""
        self._started_at = time.perf_counter_ns()

    def tag(self, name: str, value: str) -> None:
        if self._fields is not None:
            self._fields["tags"] = self._fields.get("tags", {}) | {name: value}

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
        if self._fields is None:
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

    def _find_prompt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request | None:
        try:
            if request := self._recording.finder.find(args, kwargs):
                return request
            warn(
                "Found no prompt in a call of app %r. Name it: watch(prompt=...).",
                self._recording.app,
            )
        except Exception as error:
            warn("Reading the prompt failed, so the call is dropped: %s", place_of(error))
        return None

    def _end(self, status: Status | None, ended_at: int, result: object = None) -> None:
        fields, self._fields = self._fields, None
        if fields is None or (request := self._request) is None:
            return
        if ended_at:
            fields["took"] = str(ended_at - self._started_at)
        try:
            if self.choices:
                self.choices.record(fields, request.prompt)
            if type(result) is str and self._recording.mask is None:
                fields["prompt"], fields["reply"] = request.prompt, without_media(result)
                if request.system or request.model:
                    fields["system"], fields["model"] = request.system, request.model
            elif (fields := self._finished(fields, request, status, result)) is None:
                self._drop("mask_failed")
                return
            outbox.outbox().put(("call", self._recording.app, fields))
        except Exception as error:
            self._drop("sdk_error")
            report(error)

    def _finished(
        self, fields: dict[str, Any], request: Request, status: Status | None, result: object
    ) -> dict[str, Any] | None:
        reply = self._reply(result, request.model)
        fields |= trace_fields(request, reply)
        # A reader that stops once the model has finished has abandoned nothing.
        if status == "failed" or (status and reply.status == "ok" and not reply.finish_reason):
            fields["status"] = status
        return self._masked(fields)

    def _reply(self, result: object, model: str | None) -> Reply:
        stream, self._stream = self._stream, None
        try:
            return stream.reply(model) if stream else read_reply(result, model)
        except Exception as error:  # The prompt alone is still worth scoring.
            warn("A call is recorded without its reply, a %s: %s", type(result), place_of(error))
            return Reply(model=model)

    def _masked(self, fields: dict[str, Any]) -> dict[str, Any] | None:
        mask = self._recording.mask
        if mask is None:
            return fields
        try:
            texts = {
                name: rewritten(fields[name], partial(_apply, mask), holds.names)
                for name, holds in TEXT_FIELDS.items()
                if fields.get(name)
            }
            tags = fields.get("tags", {})
            routed = {tag: _apply(mask, tags[tag]) for tag in PROMPT_TAG.values() if tag in tags}
        except Exception as error:
            warn("The mask failed, so the call is dropped: %s", place_of(error))
            return None
        return fields | texts | ({"tags": tags | routed} if routed else {})

    def _drop(self, reason: str) -> None:
        self._fields = self._stream = None
        outbox.count(self._recording.app, reason)


_take_choices = shielded(pending_choices.take)


def _apply(mask: Mask, text: str) -> str:
    masked = mask(text)
    if not isinstance(masked, str):
        raise TypeError("a mask must return text")
    return masked


def _chance(session: str | None) -> float:
    """From 0 up to 1. The same for a session in every process, and no use of `random`'s state."""
    seed = session.encode(errors="replace") if session else os.urandom(8)
    return int.from_bytes(hashlib.sha256(seed).digest()[:6]) / 2**48
