"""Calling the fallback after an answer that a second opinion disagrees with."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from oodguard._sdk import outbox, scope
from oodguard._sdk.call import Call, Recording
from oodguard._sdk.guard import Guard, Ruling
from oodguard._sdk.masking import masked
from oodguard._sdk.prompts import SENT_WITH_PROMPT
from oodguard._sdk.question import Question, Unanswered
from oodguard._sdk.results import follow, follow_awaited
from oodguard._sdk.safety import warn
from oodguard._trace.records import GUARD_TAG, Trace

Function = Callable[..., Any]
Doubt = tuple[bool, str | None]
"""Whether the opinion disagrees, and why there is none, if there is none."""

OPINION_TAG = "oodguard.second_opinion"
# Where the guard has no `timeout`. A check's one second is too short for a model to answer in.
_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Overruling:
    """The answer is recorded as any other, so that the monitors still see the doubtful ones.

    The fallback's is a second trace, and the one that `last_trace_id` then names.
    """

    call: Call
    recording: Recording
    guard: Guard
    ruling: Ruling
    function: Function
    fallback: Function

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.function(*args, **kwargs)
        asked = self._question(result)
        if not (tags := self._overruled(asked.ask() if isinstance(asked, Question) else asked)):
            return result
        second = self._second_call(tags, args, kwargs)
        entered = scope.running.set(second)
        try:
            return follow(second, self.fallback(*args, **kwargs))
        except BaseException as error:
            second.raised(error)
            raise
        finally:
            scope.running.reset(entered)
            self.call.id = second.id

    async def run_async(self, /, *args: Any, **kwargs: Any) -> Any:
        result = await self.function(*args, **kwargs)
        asked: Question[Doubt] | Doubt | Unanswered = self._question(result)
        if isinstance(asked, Question):
            asked = await asked.ask_async() if scope.in_event_loop() else asked.ask()
        if not (tags := self._overruled(asked)):
            return result
        second = self._second_call(tags, args, kwargs)
        try:
            return await follow_awaited(second, _awaited(partial(self.fallback, *args, **kwargs)))
        finally:
            self.call.id = second.id

    def _question(self, result: object) -> Question[Doubt] | Unanswered:
        reply = self.recording.replies.read(result, None)
        said = masked({"answer": reply.answer, "tool_calls": reply.tool_calls}, self.call.masks)
        if not (self.ruling.query and said and any(said.values()) and reply.status == "ok"):
            return Unanswered("unavailable", "there was no whole answer to check, as in a stream")
        self.call.returned(result)  # Now, as the wait is no part of the model's latency.
        query, timeout = self.ruling.query, self.guard.timeout
        seconds = _SECONDS if timeout is None else timeout - self.ruling.seconds
        if seconds <= 0:
            return Unanswered("timeout", "the check of the prompt took all of the timeout")
        fields = {name: getattr(query, name) for name in ("prompt", *SENT_WITH_PROMPT)} | said
        return Question(
            app=self.guard.app,
            answer_here=partial(_ask_here, self.guard.app, Trace(**fields), seconds),
            path="/v1/second-opinion",
            body={name: value for name, value in fields.items() if value} | {"timeout": seconds},
            read_answer=lambda body: (body["disagrees"], body["problem"]),
            timeout=seconds,
            lane="opinions",
        )

    def _overruled(self, answer: Doubt | Unanswered) -> dict[str, str] | None:
        """The tags of the fallback's call, or None if the answer stands."""
        disagrees, why = (False, answer.why) if isinstance(answer, Unanswered) else answer
        if not why:
            return {GUARD_TAG: "fallback", OPINION_TAG: "disagreed"} if disagrees else None
        outbox.count(self.guard.app, "unchecked_opinion")
        warn(f"A second opinion failed {'open' if self.guard.fail_open else 'closed'}: %s", why)
        return None if self.guard.fail_open else {GUARD_TAG: "failed_closed", OPINION_TAG: "none"}

    def _second_call(self, tags: dict[str, str], args: Any, kwargs: Any) -> Call:
        self.call.abandoned()  # If it gave a stream, which nobody will read now.
        second = Call(self.recording, args, kwargs)
        for name, value in tags.items():
            second.tag(name, value)
        return second


async def _awaited(function: Callable[[], Any]) -> Any:
    result = function()
    return await result if inspect.isawaitable(result) else result


def _ask_here(app: str, trace: Trace, seconds: float) -> Doubt:
    from oodguard._sdk.local import opinion_here  # Slow, so it counts against the deadline.

    return opinion_here(app, trace, seconds)
