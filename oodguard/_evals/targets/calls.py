"""One question to a model, and what may come of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeGuard

from oodguard._trace.payloads.draft import Reply
from oodguard._trace.records import Trace

FailureCode = Literal["capped", "unavailable", "denied", "refused", "stopped"]


@dataclass(frozen=True, slots=True)
class Owner:
    """Whose text a call holds, so that its cached reply can be erased with theirs."""

    key: int | None = None
    """The stored trace's key. Rows of files and baselines have none."""
    trace_id: str | None = None
    session: str | None = None
    user: str | None = None


@dataclass(frozen=True, slots=True)
class TargetCall:
    prompt: str
    system: str | None = None
    reasoning: str | None = None
    """If given, the model takes this as its own reasoning, and adds only the answer."""
    repeat: int = 0
    """Calls that differ only in this are sampled apart, and cached apart."""
    owner: Owner | None = Owner()
    """None keeps the reply out of the cache."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A call that brought no reply. It is never a changed or a wrong answer."""

    code: FailureCode
    """`refused` is about this call alone. After any other, the same call may work later."""
    message: str


Outcome = Reply | Failure
Ask = Callable[[Sequence[TargetCall]], Sequence[Outcome]]
"""Makes the calls, and gives their outcomes in the same order."""


def says_something(outcome: Outcome) -> TypeGuard[Reply]:
    return isinstance(outcome, Reply) and any(
        (outcome.answer, outcome.reasoning, outcome.tool_calls)
    )


def fault_in(outcome: Outcome) -> str:
    """Of one that says nothing. The target's own words, if any, come after a colon."""
    return outcome.message if isinstance(outcome, Failure) else "an empty reply"


def call_for(trace: Trace, key: int | None = None) -> TargetCall:
    """The trace's own question. A context that is in neither prompt joins the system prompt."""
    system = trace.system
    if trace.context and trace.context not in trace.prompt and trace.context not in (system or ""):
        system = "\n\n".join(filter(None, (system, trace.context)))
    return TargetCall(trace.prompt, system, owner=Owner(key, trace.id, trace.session, trace.user))
