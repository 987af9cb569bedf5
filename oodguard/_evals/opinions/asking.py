"""Asking a target each call's request once, and judging what it says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from oodguard._core.storable import storable_text
from oodguard._evals.opinions.comparing.rules import Comparison, compare
from oodguard._evals.probes.stability.agreement import Agreement
from oodguard._evals.probes.stability.probing import obstacle
from oodguard._evals.targets.calls import Failure, Outcome, TargetCall, answer_of, probe_call
from oodguard._evals.targets.runner import Runner
from oodguard._scoring.checks.refusal import DECLINED, refusal
from oodguard._scoring.opinion import SecondOpinion
from oodguard._trace.payloads.draft import Reply
from oodguard._trace.payloads.endings import ending_of
from oodguard._trace.records import Trace

# Characters: about what a reviewer is shown of a text. Of reasoning, the end says most.
_LONGEST_KEPT = 8_000
_SPOILED = {
    "limit": "its reply was cut off at max_tokens",
    "blocked": "its reply was blocked",
    "error": "its reply ended in an error",
    "aborted": "its reply was broken off",
}


class Asked(NamedTuple):
    opinion: SecondOpinion
    final: bool = True
    """False where the same call may work later."""


def call_of(trace: Trace, runner: Runner, key: int | None = None) -> TargetCall | str:
    """The request to send, or why there is none."""
    if trace.status != "ok" or not answer_of(trace).strip():
        return "it has no answer to compare"
    call = probe_call(trace, key)
    return obstacle(trace) or runner.lacks(call) or call


def ask(
    traces: Sequence[Trace], calls: Sequence[TargetCall | str], runner: Runner, same: Agreement
) -> list[Asked]:
    """For traces that are redacted, as the replies will be. `calls` are from `call_of`."""
    outcomes = iter(runner.run([call for call in calls if isinstance(call, TargetCall)]))
    none = SecondOpinion(target=runner.shown_name)
    return [
        Asked(replace(none, problem=f"not asked, because {call}"))
        if isinstance(call, str)
        else _judged(none, trace, next(outcomes), same)
        for trace, call in zip(traces, calls, strict=True)
    ]


def _judged(none: SecondOpinion, trace: Trace, outcome: Outcome, same: Agreement) -> Asked:
    if isinstance(outcome, Failure):
        # The provider's own words come after the colon. They may quote anyone's prompt.
        problem = storable_text(outcome.message.partition(": ")[0])
        return Asked(replace(none, problem=problem), final=outcome.code == "refused")
    said = replace(
        none,
        model=outcome.model and storable_text(outcome.model),
        answer=storable_text(answer_of(outcome)[:_LONGEST_KEPT]),
        reasoning=outcome.reasoning and storable_text(outcome.reasoning[-_LONGEST_KEPT:]),
    )
    if isinstance(found := _compared(trace, outcome, same), str):
        return Asked(replace(said, problem=found))
    if found.disagreement is None:
        return Asked(replace(said, problem="its reply holds no answer of that type"))
    return Asked(replace(said, compared_as=found.type, disagreement=round(found.disagreement, 4)))


def _compared(trace: Trace, reply: Reply, same: Agreement) -> Comparison | str:
    """Or why the reply is no opinion. That the passages hold no answer is one; a refusal is not."""
    if spoiled := _SPOILED.get(ending_of(reply.finish_reason)):
        return spoiled
    if not (answer := answer_of(reply)).strip():
        return "its reply was empty"
    ours = refusal(trace)
    theirs = refusal(Trace(prompt="", answer=reply.answer, tool_calls=reply.tool_calls))
    if theirs == DECLINED and not ours:
        return "it declined to answer"
    if ours or theirs:
        return Comparison("text", float(not (ours and theirs)))
    return compare(trace.prompt, answer_of(trace), answer, same)
