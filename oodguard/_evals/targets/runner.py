"""Making many calls: concurrent, paced, retried, cached and capped."""

import hashlib
import json
import random
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import date
from queue import Empty, SimpleQueue
from typing import Protocol

from oodguard._core.settings.probes import TargetSettings
from oodguard._evals.targets.calls import (
    Failure,
    Outcome,
    Owner,
    TargetCall,
    fault_in,
    says_something,
)
from oodguard._evals.targets.cost import Cost, cost_of, most_tokens, used_tokens
from oodguard._evals.targets.target import AttemptError, RephrasedError, Target, shown
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Advance

# As in OpenAI's and Anthropic's own clients.
_FIRST_WAIT_SECONDS = 0.5
# Rate limits are by the minute. A server that asks for longer is out of quota.
_LONGEST_WAIT_SECONDS = 120
# One or two may be the fault of their prompts.
_FAILURES_IN_A_ROW = 3
_PLAIN_CALL = TargetCall("What is 2 + 2?")
_STOPPED = Failure("stopped", "the run was stopped")


@dataclass(frozen=True, slots=True)
class Reservation:
    day: date
    tokens: int


class Ledger(Protocol):
    """Where replies and spending outlive the process."""

    def cached(self, digests: Collection[str]) -> Mapping[str, Reply]: ...

    def redacted(self, reply: Reply, call: TargetCall) -> Reply:
        """Callers get this too, or a fresh reply would seem to differ from a kept one."""

    def reserve(self, tokens: int) -> Reservation | None:
        """Spends one call and the tokens, for good, or returns None if they pass today's cap."""

    def cap_in_words(self) -> str: ...

    def settle(
        self,
        reservation: Reservation,
        calls: int,
        tokens: int,
        keep: tuple[str, Owner, Reply] | None = None,
    ) -> None:
        """Replaces the reservation by what was really used, and keeps the reply with it."""


class Runner:
    """Once the target is found capped, denied or away, later calls fail at once: see `halted`."""

    def __init__(
        self, name: str, settings: TargetSettings, target: Target, ledger: Ledger, scope: str = ""
    ) -> None:
        self.name = name
        self.shown_name = shown(name)
        self.settings = settings
        self.identity = target.identity
        self.lacks = target.lacks
        self.halted: Failure | None = None
        self.sent = 0
        """Requests made so far, retries included."""
        self._target, self._ledger, self._scope = target, ledger, scope
        remote = settings.type != "python"
        self._threads = settings.concurrency or (4 if remote else 1)
        self._gap = 60 / (settings.calls_per_minute or (600 if remote else float("inf")))
        self._changed = threading.Condition()
        self._next_start = self._paused_until = 0.0
        self._in_flight = self._failures = self._refusals = 0
        self._doubt_at = _FAILURES_IN_A_ROW
        self._answered: TargetCall | None = None
        self._refuses_all = False

    def cost(self, calls: Sequence[TargetCall]) -> Cost:
        """What `run` would spend, without retries. Sends nothing."""
        calls = [call for call in calls if not self.lacks(call)]
        distinct = {self.digest(call): call for call in calls}
        cached = self._ledger.cached(distinct.keys())
        unsent = [call for digest, call in distinct.items() if digest not in cached]
        return cost_of(unsent, len(calls) - len(unsent), self.settings)

    def run(self, calls: Sequence[TargetCall], advance: Advance | None = None) -> list[Outcome]:
        """An outcome for each call, in order. Each reply is kept as soon as it comes."""
        digests = [self.digest(call) for call in calls]
        outcomes: dict[str, Outcome] = dict(self._ledger.cached(set(digests)))
        by_digest = dict(zip(digests, calls, strict=True))
        self._answered = self._answered or next(map(by_digest.get, outcomes), None)
        for digest, call in by_digest.items():
            if why := self.lacks(call):
                outcomes[digest] = Failure("refused", f"not sent, because {why}")
        unsent = {digest: call for digest, call in by_digest.items() if digest not in outcomes}
        advance = advance or (lambda _: None)
        advance(len(calls) - len(unsent))
        waiting: SimpleQueue[tuple[str, TargetCall]] = SimpleQueue()
        done: SimpleQueue[tuple[str, Outcome | BaseException]] = SimpleQueue()
        for item in unsent.items():
            waiting.put(item)
        # Daemon threads, unlike a pool's, let Ctrl-C end the process while a request hangs.
        for _ in range(min(self._threads, len(unsent))):
            threading.Thread(target=self._work, args=(waiting, done), daemon=True).start()
        try:
            for _ in unsent:
                digest, outcome = done.get()
                if isinstance(outcome, BaseException):
                    raise outcome
                outcomes[digest] = outcome
                advance(1)
        except BaseException:
            self.halt(_STOPPED)
            raise
        if self._refuses_all and self.halted:  # Then no refusal was about its own call.
            outcomes |= {d: self.halted for d in unsent if not says_something(outcomes[d])}
        return [outcomes[digest] for digest in digests]

    def halt(self, failure: Failure) -> None:
        with self._changed:
            self.halted = self.halted or failure
            self._changed.notify_all()

    def digest(self, call: TargetCall) -> str:
        """What its reply is cached under."""
        plain = call.prompt, call.system, call.reasoning, call.repeat
        rest = call.before, call.after, call.tools, call.passages, call.needs_tools
        # Parts that a call does not use leave its digest, and so what has been paid for, alone.
        spelt = [*plain, call.owner and astuple(call.owner), *(rest if any(rest) else ())]
        parts = json.dumps([self.identity, self._scope, spelt])
        return hashlib.blake2b(parts.encode(), digest_size=16).hexdigest()

    def _work(
        self,
        waiting: SimpleQueue[tuple[str, TargetCall]],
        done: SimpleQueue[tuple[str, Outcome | BaseException]],
    ) -> None:
        while True:
            try:
                digest, call = waiting.get_nowait()
            except Empty:
                return
            try:
                outcome = self._with_retries(digest, call)
                self._weigh(call, outcome)
                done.put((digest, outcome))
            except BaseException as error:
                done.put((digest, error))

    def _weigh(self, call: TargetCall, outcome: Outcome) -> None:
        """Refusals and empty replies may be the calls' fault or the target's. A control tells."""
        with self._changed:
            if says_something(outcome):
                self._answered, self._refusals = call, 0
                return
            if not _is_refusal(outcome):
                return
            self._refusals += 1
            if self._refusals != self._doubt_at:
                return
            self._doubt_at *= 2
        control = self._with_retries("", replace(self._answered or _PLAIN_CALL, owner=None))
        if _is_refusal(control):
            self._refuses_all = True
            self.halt(Failure("denied", f"it meets every call with {fault_in(control)}"))

    def _with_retries(self, digest: str, call: TargetCall) -> Outcome:
        attempts = 0
        while not (halted := self._await_turn()):
            try:
                return self._attempt(digest, call)
            except RephrasedError:
                continue
            except AttemptError as error:
                backoff = min(_FIRST_WAIT_SECONDS * 2**attempts, 30) * random.uniform(0.5, 1)
                wait = error.retry_after or backoff
                attempts += 1
                if (
                    error.failure.code != "unavailable"
                    or attempts > self.settings.retries
                    or wait > _LONGEST_WAIT_SECONDS
                ):
                    return self._give_up(error.failure, at_once=wait > _LONGEST_WAIT_SECONDS)
                until = time.monotonic() + wait
                if error.retry_after is not None:  # A rate limit is meant for every thread.
                    self._paused_until = max(self._paused_until, until)
                self._rest(until)
        return halted

    def _attempt(self, digest: str, call: TargetCall) -> Reply:
        reservation = self._reserve(most_tokens(call, self.settings))
        try:
            reply = self._ledger.redacted(self._target.ask(call), call)
            # Empty replies from a target that is broken must not outlive its mending.
            trusted = self._answered or says_something(reply)
            keep = (digest, call.owner, reply) if call.owner and trusted else None
            self._ledger.settle(reservation, 1, used_tokens(call, reply), keep)
        except AttemptError as error:
            if error.spent != "unknown":
                self._ledger.settle(reservation, int(error.spent == "call"), 0)
            raise
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()
        self._failures = 0
        return reply

    def _reserve(self, tokens: int) -> Reservation:
        with self._changed:
            while not (reservation := self._ledger.reserve(tokens)):
                # Calls in flight hold the most that they could use, and will give much back.
                if not self._in_flight:
                    cap = self._ledger.cap_in_words()
                    message = f"another call, of up to {tokens:,} tokens, would pass {cap}"
                    raise AttemptError("capped", message, "nothing")
                self._changed.wait()
            self._in_flight += 1
            self.sent += 1
            return reservation

    def _give_up(self, failure: Failure, *, at_once: bool) -> Failure:
        self._failures += failure.code == "unavailable"
        if at_once or failure.code in ("capped", "denied") or self._failures >= _FAILURES_IN_A_ROW:
            self.halt(failure)
        return failure

    def _await_turn(self) -> Failure | None:
        with self._changed:
            while not self.halted:
                wait = max(self._next_start, self._paused_until) - time.monotonic()
                if wait <= 0:
                    self._next_start = time.monotonic() + self._gap
                    return None
                self._changed.wait(wait)
            return self.halted

    def _rest(self, until: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.halted, until - time.monotonic())


def _is_refusal(outcome: Outcome) -> bool:
    return (
        outcome.code == "refused" if isinstance(outcome, Failure) else not says_something(outcome)
    )
