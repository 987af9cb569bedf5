"""Every check, by the code that its reasons carry. Adding one is a file and a line here."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from oodguard._scoring.checks.contradiction import contradiction
from oodguard._scoring.checks.endings import aborted, cut_off, failed, no_answer
from oodguard._scoring.checks.false_step import false_step
from oodguard._scoring.checks.generic_reasoning import UsualContexts, generic_reasoning
from oodguard._scoring.checks.loop import loop
from oodguard._scoring.checks.refusal import refusal
from oodguard._trace.records import Reason, Trace

# Says what is wrong with a trace in one short line, or None if nothing is.
Check = Callable[[Trace], str | None]

CHECKS: Mapping[str, Check] = {
    "failed": failed,
    "aborted": aborted,
    "cut_off": cut_off,
    "no_answer": no_answer,
    "loop": loop,
    "refusal": refusal,
    "false_step": false_step,
    "contradiction": contradiction,
    "generic_reasoning": generic_reasoning,
}


def failed_checks(
    trace: Trace, *, answers_recorded: bool = False, contexts: UsualContexts | None = None
) -> list[Reason]:
    """One reason for each check that the trace fails.

    An absent answer is no failure, since many logs leave answers out. Where the log is known to
    hold them (`answers_recorded`), a reply that left other signs has a missing answer.
    """
    replied = trace.reasoning or trace.finish_reason or trace.output_tokens is not None
    if answers_recorded and trace.answer is None and replied:
        trace = replace(trace, answer="")
    elif not (replied or trace.answer is not None or trace.status != "ok"):
        return []  # Nothing is known of the reply.
    checks = CHECKS
    if contexts and trace.context:
        checks = {**CHECKS, "generic_reasoning": partial(generic_reasoning, usual=contexts)}
    return [
        Reason("check", code, message)
        for code, check in checks.items()
        if (message := check(trace))
    ]
