"""What is recorded of a watched call once it has ended: one trace, a run's several, or none."""

import time
from enum import Enum
from itertools import compress
from typing import Any

from oodguard._sdk import outbox, pending_choices, steps, wire
from oodguard._sdk.hosted import Hosted, strays
from oodguard._sdk.masking import masked
from oodguard._sdk.nesting import Nestable
from oodguard._sdk.prompts import PromptFinder
from oodguard._sdk.replies import ReplyFinder, beside_the_echo, count_unread, is_unread
from oodguard._sdk.safety import report, warn
from oodguard._trace.history import MADE_SESSION
from oodguard._trace.payloads.build import trace_fields
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.fields import is_a
from oodguard._trace.payloads.frameworks.batch import Batch
from oodguard._trace.payloads.frameworks.steps import Reader, Step
from oodguard._trace.payloads.media import without_media
from oodguard._trace.payloads.request import Request
from oodguard._trace.payloads.stream import ReplyStream
from oodguard._trace.records import UNREAD_TAG, Status

ERROR_TAG = "oodguard.error"

NO_REQUEST = Request("")
_ONLY_A_PROMPT = NO_REQUEST[1:]


class Recordable(Nestable):
    choices: pending_choices.CallChoices | None = None
    """The router's choices that this call acts on."""
    began = 0
    """In nanoseconds since 1970. It stays 0 for a call that is not to be recorded."""
    source: type | None = None
    """The class of its stream, to name if that cannot be read."""
    unfinished: Any = None
    """A framework's result, which is read as it stands when the call ends."""
    encloses_caller = False
    """The caller's own code drives its run, so the calls that are made there are inside it."""
    by_client = False
    """A wrapped client made it."""
    _finder: PromptFinder
    _arguments: Any
    """Until it ends. Only the replies show whether they were the requests of a batch."""
    _replies: ReplyFinder
    _started_at: int
    _request: Request | None = None
    _stream: ReplyStream | None = None
    _run: Reader | None = None

    def failed_with(self, error: object) -> Status:
        # Only the class: a provider's message can quote the request, or a key.
        self.tags = {**self.tags, ERROR_TAG: type(error).__name__}
        return "failed"

    def _end(self, status: Status | None, ended_at: int, result: object = None) -> None:
        if self.ended:
            return
        # The tasks that it started hold on to it, and should not to its texts.
        request, self._request, self.ended = self._request, None, True
        try:
            fields = run = usual = None
            if type(result) is not str or self._run:
                is_whole = not (result is None or self._run or self._stream or self.unfinished)
                usual = self._replies.usual(result, request.model) if request and is_whole else None
                run = None if usual else self._finished_run(request, status, result)
            if run:
                request = request or self._begin_late(run)
                status = self.failed_with(run.error) if run.error else status
            if request and self.began:
                fields = self._record(request, status, ended_at, usual or result, run)
            if not fields or self.masks or self.outer or self.hosted or self.tags:
                fields = self._as_kept(fields, status, result)
            if fields:
                outbox.outbox().put(("call", self.app, fields))
        except Exception as error:
            outbox.count(self.app, "sdk_error")
            report(error)
        finally:
            self._arguments = None

    def _record(
        self,
        request: Request,
        status: Status | None,
        ended_at: int,
        result: object,
        run: Reader | None,
    ) -> dict[str, Any]:
        fields = {"id": self.id, "time": self.began, **self.given}
        if ended_at:
            fields["took"] = f"{ended_at - self._started_at}"
        is_compared = self.outer or self.hosted or strays.latest > self.began
        if type(result) is str and not (is_compared or self.masks or self._replies.pick):
            # The spool's reader splits it.
            fields["prompt"], fields["reply"] = request.prompt, without_media(result)
            if request[1:] != _ONLY_A_PROMPT:
                fields |= compress(zip(Request._fields, request, strict=True), request)
        elif type(result) is Reply and not (is_compared or self.by_client or "passages" in fields):
            fields |= trace_fields(request, result)
        else:
            fields |= self._told(request, status, result, run)
            if self.by_client and not self.host:
                strays.add(self.app, fields)
        if self.tags or self.choices or self.passages or self.retrieved:
            self._add_own(fields, request)
        return fields

    def _finished_run(
        self, request: Request | None, status: Status | None, result: object
    ) -> Reader | None:
        run, result = self._run, self.unfinished or result
        self._run = self.unfinished = None
        if self._replies.pick or not (self.began or self._loss == "no_prompt"):
            return None
        results = steps.runs_in(result)
        if type(result) is list and not (run or results) and Batch.knows(result):
            args, kwargs = self._arguments
            each = self._finder.find_each(args, kwargs, len(result))
            run, results = Batch(request or NO_REQUEST, self._start() / 1e9, each), (result,)
        if not (results or run):
            return None
        asked, failed = request or NO_REQUEST, status == "failed"
        return steps.finished(run, results, asked, self._start() / 1e9, self.app, failed=failed)

    def _start(self) -> int:
        return self.began or time.time_ns() - (time.perf_counter_ns() - self._started_at)

    def _begin_late(self, run: Reader) -> Request | None:
        """No argument held a prompt, but the run shows what it was asked."""
        if not run.steps:
            return None
        self.id, self.began, self._loss = self._key, self._start(), None
        if self.host:
            self._announce(self.host, has_prompt=True)
        return run.steps[0].request

    def _told(
        self, request: Request, status: Status | None, result: object, run: Reader | None
    ) -> dict[str, Any]:
        """What the request and the reply say."""
        stream, self._stream = self._stream, None
        if run:
            self.retrieved = run.passages or self.retrieved
            if run.steps:
                return self._told_by_steps(request, status, run.steps)
            status = None if run.complete and status == "aborted" else status
        reply = (run and run.reply) or self._replies.read(stream or result, request.model)
        if not (reply.finish_reason or self._replies.pick):  # A model's own echo stays.
            reply = beside_the_echo(result, reply, request.prompt.strip())
        fields = self._fields(request, reply, status)
        if not status and is_unread(reply):
            self.tags = {**self.tags, **self._replies.unread_tags(stream or result, self.source)}
        if strays.latest > self.began:
            self._adopt([fields])
        return fields

    def _fields(self, request: Request, reply: Reply, status: Status | None) -> dict[str, Any]:
        fields = trace_fields(request, reply)
        if "passages" in self.given:
            fields["passages"] = fields.get("passages") or self.given["passages"]
        # A reader that stops once the model has finished has abandoned nothing.
        if status and (status == "failed" or (reply.status == "ok" and not reply.finish_reason)):
            fields["status"] = status
        return fields

    def _told_by_steps(
        self, request: Request, status: Status | None, run: list[Step]
    ) -> dict[str, Any]:
        """A run's only call is this one. Others are recorded as if each had been watched."""
        told = [self._fields(*step[:2], None if step.finished else status) for step in run]
        self._adopt(told)
        if len(told) == 1 and not self.hosted and not (status == "failed" and run[0].finished):
            return told[0]
        hosted = self.hosted = self.hosted or Hosted()
        if hosted.by_client:
            # It sees more of a call that is cut short, and may have yet to close the last streams.
            new = hosted.unseen(
                [each for each, step in zip(told, run, strict=True) if step.finished]
            )
            new = new[: max(len(new) - len(hosted.open), 0)]
        else:
            new = hosted.unseen(told)
        self._keep_steps(hosted, new, request)
        return self._fields(request, Reply(model=request.model), status)

    def _keep_steps(self, hosted: Hosted, told: list[dict[str, Any]], request: Request) -> None:
        self.given = {"session": MADE_SESSION + self._key, **self.given}
        for place, step in enumerate(told):
            # Whoever took the id early, as from a stream, will have judged the final answer.
            self._be_known_as((step is told[-1] and self._claim()) or wire.new_id())
            # A run does not say when each call began. A microsecond apart, they stay in order.
            fields = {"id": self.id, "time": self.began + 1000 * place, **self.given, **step}
            self._add_own(fields, request)
            if fields["status"] != "failed" and "tags" in fields:
                fields["tags"] = {k: v for k, v in fields["tags"].items() if k != ERROR_TAG}
            hosted.add(fields)
            if kept := masked(fields, self.masks):
                outbox.outbox().put(("call", self.app, kept))
            else:
                self._count_loss()

    def _adopt(self, told: list[dict[str, Any]]) -> None:
        """Those that a wrapped client has recorded in a thread that knew nothing of this call."""
        for fields in () if self.by_client else told:
            if trace_id := strays.take(self.app, fields, self.began):
                self.hosted = self.hosted or Hosted()
                self.hosted.add(fields)
                self._be_known_as(trace_id)

    def _add_own(self, fields: dict[str, Any], request: Request) -> None:
        fields["passages"] = self.passages or fields.get("passages") or self.retrieved
        if self.tags:
            fields["tags"] = {**fields.get("tags", {}), **self.tags}
        if self.choices:
            self.choices.record(fields, request.prompt)

    def _as_kept(
        self, fields: dict[str, Any] | None, status: Status | None, result: object
    ) -> dict[str, Any] | None:
        """Masked. None for a call that is lost, is not sampled, or is stood for by those inside."""
        self._tell_host(fields)
        if self.hosted and is_a(result, (int, float, Enum)):  # Worked out from their answers.
            return None
        if self.hosted and not (fields and self.hosted.leaves_out(status, fields, self.handed)):
            return None
        if self.hosted and fields and not status and self._replies.canned.made(fields, result):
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
        self.began, self._stream, self._run, self._loss = 0, None, None, reason
        self._end(None, 0)

    def _count_loss(self) -> None:
        if self._loss == "no_prompt":
            warn("Found no prompt in a call of app %r. Name it: watch(prompt=...).", self.app)
        if self._loss or self.began:
            outbox.count(self.app, self._loss or "mask_failed")
