"""The reasoning makes no use of what is known of the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from oodguard._scoring.checks.endings import calls_a_tool, ending
from oodguard._scoring.text.context_use import Contexts, ContextUse
from oodguard._trace.records import Trace, answered_by_fallback

# Enough to tell which terms most users share, and then whether most reasoning uses the rest.
_MOST_READ = 1_000
_LEAST_TO_TELL = 10


@dataclass(frozen=True, slots=True)
class UsualContexts:
    """What a baseline says of its users' contexts."""

    known: Contexts
    usually_used: bool
    """Some apps send a profile with every call, though few questions turn on it."""

    @classmethod
    def of(cls, members: Sequence[Trace]) -> Self:
        sample = [*members[:: len(members) // _MOST_READ + 1]]
        known = Contexts.of(member.context for member in sample)
        generic = [use.generic for member in sample if (use := finished_use(member, known))]
        return cls(known, len(generic) < _LEAST_TO_TELL or 2 * sum(generic) <= len(generic))


def generic_reasoning(trace: Trace, usual: UsualContexts | None = None) -> str | None:
    """The message has counts and none of the context's words, which are personal."""
    if not trace.context or (usual and not usual.usually_used):
        return None
    use = finished_use(trace, usual.known if usual else Contexts())
    if not use or not use.generic:
        return None
    if not use.mentioned:
        terms = "1 distinctive term" if use.terms == 1 else f"{use.terms:,} distinctive terms"
        return f"the reasoning mentions nothing from the user's context ({terms})"
    return (
        f"the reasoning fits other users' contexts about as well as this user's: it mentions "
        f"{use.mentioned:,} of its {use.terms:,} distinctive terms"
    )


def finished_use(trace: Trace, contexts: Contexts) -> ContextUse | None:
    """Reasoning that was stopped early, or that stops for a tool, may come to the user later."""
    if trace.status != "ok" or ending(trace) or calls_a_tool(trace) or answered_by_fallback(trace):
        return None
    return contexts.use(trace)
