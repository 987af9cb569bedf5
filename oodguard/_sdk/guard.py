"""Scoring a prompt before the model is called."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from oodguard._sdk import environment, outbox
from oodguard._sdk.prompts import SENT_WITH_PROMPT, query_of, read_prompt
from oodguard._sdk.safety import warn
from oodguard._sdk.scope import in_event_loop, stated
from oodguard._trace.errors import InputError
from oodguard._trace.records import DEFAULT_APP, Assessment, Reason, Trace, valid_app_name

if TYPE_CHECKING:
    from oodguard._sdk.question import Question, Unanswered


class Ruling(NamedTuple):
    assessment: Assessment
    outcome: Literal["passed", "fallback", "failed_open", "failed_closed"]
    query: Trace | None = None
    seconds: float = 0.0
    """That the check took, which a second opinion then has less of."""


@dataclass(frozen=True, slots=True)
class Guard:
    app: str
    timeout: float | None
    fail_open: bool

    def __post_init__(self) -> None:
        valid_app_name(self.app)
        check_timeout(self.timeout)

    def rule(self, query: Trace | None) -> Ruling:
        if query is None:
            return self._unchecked("no_prompt", "there was no prompt to check")
        began = time.monotonic()
        return self._ruling(query, began, self._question(query).ask())

    async def rule_async(self, query: Trace | None) -> Ruling:
        if query is None or not in_event_loop():
            return self.rule(query)
        began = time.monotonic()
        return self._ruling(query, began, await self._question(query).ask_async())

    def _question(self, query: Trace) -> Question[Assessment]:
        from oodguard._sdk.question import Question

        return Question(
            app=self.app,
            answer_here=partial(_assess_here, self.app, query),
            path="/v1/check",
            body={"prompt": query.prompt}
            | {name: sent for name in SENT_WITH_PROMPT if (sent := getattr(query, name))},
            read_answer=Assessment.from_dict,
            timeout=self.timeout,
        )

    def _ruling(self, query: Trace, began: float, answer: Assessment | Unanswered) -> Ruling:
        if isinstance(answer, Assessment):
            ruling = Ruling(answer, "fallback" if answer.flagged else "passed")
        else:
            ruling = self._unchecked(answer.code, answer.why)
        return ruling._replace(query=query, seconds=time.monotonic() - began)

    def _unchecked(self, code: str, why: str) -> Ruling:
        outbox.count(self.app, f"unchecked_{code}")
        warn(f"A check failed {'open' if self.fail_open else 'closed'} ({code}): %s", why)
        assessment = _unassessed(why, flagged=not self.fail_open)
        return Ruling(assessment, "failed_open" if self.fail_open else "failed_closed")


def check(
    prompt: object, *, app: str = DEFAULT_APP, timeout: float | None = None, fail_open: bool = True
) -> Assessment:
    """Assesses a prompt, as text or chat messages, against the app's baseline. Stores nothing.

    The earlier messages are assessed with it, as are the passages of a `context` block around it.

    `timeout` is in seconds. By default it is one, but the first check may take longer, to load
    the model. A check that cannot be made raises nothing: it is counted, and gives an assessment
    with no `baseline` and the reason `unchecked`, flagged only if `fail_open` is False.
    """
    guard = Guard(app, timeout, fail_open)
    if environment.disabled():
        return _unassessed("OODGUARD_DISABLED is set", flagged=False)
    request, passages = read_prompt(prompt), stated().get("passages", ())
    return guard.rule(request and Trace(**query_of(request, passages))).assessment


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not 0 <= timeout <= threading.TIMEOUT_MAX:
        raise InputError("timeout must be a number of seconds, 0 or more.")


def _assess_here(app: str, query: Trace) -> Assessment:
    from oodguard._sdk.local import assess_here  # Slow, so it counts against the deadline.

    return assess_here(app, query)


def _unassessed(why: str, *, flagged: bool) -> Assessment:
    reason = Reason("check", "unchecked", f"Not checked: {why}")
    return Assessment(
        id=None, baseline=None, score=0.0, p_value=1.0, flagged=flagged, reasons=(reason,)
    )
